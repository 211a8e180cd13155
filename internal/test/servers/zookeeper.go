package servers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace/internal/base/daemon"
)

const zooKeeperVersion = "3.9.6"

// A ZooKeeperServer is a running Apache ZooKeeper, which serves ClickHouse as its Keeper.
type ZooKeeperServer struct {
	daemon     daemon.Daemon
	java, jars string
	port       int
}

func (s *ZooKeeperServer) start(ctx context.Context) (err error) {
	s.java, s.jars, err = InstallJars(ctx, "zookeeper-"+zooKeeperVersion, "org.apache.zookeeper:zookeeper:"+zooKeeperVersion,
		"io.dropwizard.metrics:metrics-core:4.1.12.1", "org.xerial.snappy:snappy-java:1.1.10.5")
	if err != nil {
		return err
	}
	if err := s.daemon.UseDir(""); err != nil {
		return err
	}
	if s.port, err = daemon.UnusedPort(); err != nil {
		return err
	}
	config := fmt.Sprintf("dataDir=./data\nclientPortAddress=127.0.0.1\nclientPort=%d\nadmin.enableServer=false\npreAllocSize=1024\n", s.port)
	if err := os.WriteFile(filepath.Join(s.daemon.Dir(), "zoo.cfg"), []byte(config), 0o600); err != nil {
		return err
	}
	return s.Restart(ctx)
}

// Kill ends the server with SIGKILL, and waits until it is gone.
func (s *ZooKeeperServer) Kill() { s.daemon.Kill() }

// Restart kills the server if it is running, and starts it on the same port with the same data.
func (s *ZooKeeperServer) Restart(ctx context.Context) error {
	s.Kill()
	cmd := javaCommand(context.WithoutCancel(ctx), s.java, s.jars, s.daemon.Dir(), "org.apache.zookeeper.server.ZooKeeperServerMain", "zoo.cfg")
	return s.daemon.Launch(ctx, cmd, s.serving)
}

// serving asks, since the server accepts connections before it serves.
func (s *ZooKeeperServer) serving(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", daemon.Loopback(s.port))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(time.Second)) // one that comes too early is never answered
	if _, err := io.WriteString(conn, "srvr"); err != nil {
		return err
	}
	answer, err := io.ReadAll(conn)
	if !strings.Contains(string(answer), "Mode: ") {
		return errors.Join(err, fmt.Errorf("it answers %q", answer))
	}
	return nil
}
