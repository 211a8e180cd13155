package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace/internal/base/daemon"
)

// ClusterName is what the servers of a [Cluster] call it.
const ClusterName = "analytics"

// replicasVariable gives each shard that many replicas. They are run by the clickhouse program on PATH, since the embedded
// engine takes no insert into a Replicated table.
const replicasVariable = "TAILRACE_TEST_REPLICAS"

// A Cluster is several ClickHouse servers and their ZooKeeper.
type Cluster struct {
	// Servers has the first replica of each shard, and then any further ones.
	Servers []*ClickHouseServer
	Keeper  ZooKeeperServer
	// ClaimReplicas has the embedded engines name a port for fetches after the next Reshape. They then pass for servers that
	// replicate, though they take no insert into a Replicated table.
	ClaimReplicas bool
	// ClaimCloud has them pass for ClickHouse Cloud after the next Reshape. They still share nothing but ZooKeeper.
	ClaimCloud bool
	shards     int
}

// ClickHouseCluster starts one that lasts until the test ends. It fails the test if it cannot.
func ClickHouseCluster(t testing.TB, shards int, opts ...ClickHouseOption) *Cluster {
	t.Helper()
	c, err := StartCluster(t.Context(), shards, opts...)
	return untilTestEnds(t, c, err)
}

// StartCluster starts one and waits until it answers. The context bounds only the start; the caller must call Close.
func StartCluster(ctx context.Context, shards int, opts ...ClickHouseOption) (*Cluster, error) {
	c := &Cluster{shards: shards}
	if err := c.start(ctx, opts); err != nil {
		return nil, errors.Join(fmt.Errorf("start a cluster: %w", err), c.Close())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, opts []ClickHouseOption) error {
	replicas, err := strconv.Atoi(cmp.Or(os.Getenv(replicasVariable), "1"))
	if err != nil {
		return fmt.Errorf("%s: %w", replicasVariable, err)
	}
	if err := c.Keeper.start(ctx); err != nil {
		return err
	}
	ports, err := daemon.UnusedPorts(c.shards * replicas)
	if err != nil {
		return err
	}
	var addresses []string
	for _, port := range ports {
		addresses = append(addresses, daemon.Loopback(port))
	}
	for _, port := range ports {
		s := newClickHouse(opts)
		s.server.TCPPort, s.server.Storage, s.replica = port, c.config(port, c.Shards(addresses)), replicas > 1
		c.Servers = append(c.Servers, s)
		if err := s.start(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Shards returns the cluster's first shape for [Cluster.Reshape], given an address for each server.
func (c *Cluster) Shards(addresses []string) []string {
	shards := slices.Clone(addresses[:c.shards])
	for i, address := range addresses[c.shards:] {
		shards[i%c.shards] += "," + address
	}
	return shards
}

// Reshape restarts the servers as a cluster of some shards. Each is the addresses of its replicas, with commas between.
func (c *Cluster) Reshape(ctx context.Context, shards ...string) (err error) {
	for _, s := range c.Servers {
		s.server.Storage = c.config(s.server.TCPPort, shards)
		err = errors.Join(err, s.Restart(ctx))
	}
	return err
}

// Replace gives the files of the only shard's server to one with another port, and so another identity.
func (c *Cluster) Replace(ctx context.Context) error {
	s := c.Servers[0]
	s.Kill()
	port, err := daemon.UnusedPort()
	if err != nil {
		return err
	}
	s.server.TCPPort, s.server.Storage = port, c.config(port, []string{daemon.Loopback(port)})
	return s.Restart(ctx)
}

func (c *Cluster) config(port int, shards []string) []byte {
	var listed strings.Builder
	for _, shard := range shards {
		listed.WriteString("<shard><internal_replication>true</internal_replication>")
		for address := range strings.SplitSeq(shard, ",") {
			host, port, _ := net.SplitHostPort(address) // or else the server refuses the file
			fmt.Fprintf(&listed, "<replica><host>%s</host><port>%s</port></replica>", host, port)
		}
		listed.WriteString("</shard>")
	}
	claim := ""
	if c.ClaimReplicas {
		claim = "<interserver_http_port>9009</interserver_http_port>" // the engine does not open it
	}
	if c.ClaimCloud {
		claim += "<profiles><default><cloud_mode>1</cloud_mode></default></profiles>"
	}
	return fmt.Appendf(nil, `<clickhouse>
  <tcp_port>%d</tcp_port>
  <zookeeper><node><host>127.0.0.1</host><port>%d</port></node></zookeeper>
  <keeper_map_path_prefix>/keeper_map</keeper_map_path_prefix>
  <macros><replica>r%[1]d</replica></macros>
  <remote_servers><%[3]s>%[4]s</%[3]s></remote_servers>%[5]s
</clickhouse>`, port, c.Keeper.port, ClusterName, listed.String(), claim)
}

// replicaCommand runs the files of the embedded engine under a real server, which also lets replicas fetch from it.
func (s *ClickHouseServer) replicaCommand() (*exec.Cmd, error) {
	port, err := daemon.UnusedPort()
	cmd := exec.Command("clickhouse", "server", "--config-file=config.xml", "--", "--path="+filepath.Join(s.Dir(), "data"),
		"--listen_host=127.0.0.1", fmt.Sprint("--http_port=", s.server.HTTPPort), "--interserver_http_host=127.0.0.1",
		fmt.Sprint("--interserver_http_port=", port), "--logger.console=1", "--logger.level=warning", "--send_crash_reports.enabled=0")
	cmd.Dir = s.Dir()
	cmd.Env = append(os.Environ(), "CLICKHOUSE_WATCHDOG_ENABLE=0", "AWS_EC2_METADATA_DISABLED=true", "TZ="+cmp.Or(s.server.TimeZone, "UTC"))
	return cmd, cmp.Or(cmd.Err, err)
}

// Close kills the servers and removes their folders.
func (c *Cluster) Close() (err error) {
	for _, s := range c.Servers {
		err = errors.Join(err, s.Close())
	}
	return errors.Join(err, c.Keeper.daemon.Close())
}
