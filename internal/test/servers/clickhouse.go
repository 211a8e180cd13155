package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace/internal/base/daemon"
	"github.com/tailrace-io/tailrace/internal/clickhouse/embedded"
)

// A ClickHouseOption configures [ClickHouse] and [StartClickHouse].
type ClickHouseOption func(*embedded.Server)

// ClickHouseTimeZone sets the server's time zone, such as "Asia/Shanghai". The default is UTC.
func ClickHouseTimeZone(name string) ClickHouseOption {
	return func(s *embedded.Server) { s.TimeZone = name }
}

// ClickHouseUser adds a user with a password, beside the user default, who has none.
func ClickHouseUser(name, password string) ClickHouseOption {
	return func(s *embedded.Server) { s.Passwords[name] = password }
}

// ClickHouseDir keeps the server's files in dir, which outlives it and may be used again. The
// default is a temporary folder.
func ClickHouseDir(dir string) ClickHouseOption {
	return func(s *embedded.Server) { s.Dir = dir }
}

// ClickHouseStorage adds the disks and policies of some XML, such as tailrace storage config prints.
func ClickHouseStorage(xml string) ClickHouseOption {
	return func(s *embedded.Server) { s.Storage = []byte(xml) }
}

// A ClickHouseServer is a running ClickHouse: the engine of Tailrace's embedded warehouse.
type ClickHouseServer struct {
	daemon daemon.Daemon
	server embedded.Server
	// replica says that a real server takes the engine's place.
	replica bool
}

// ClickHouse starts a server that lasts until the test ends. It fails the test if it cannot.
func ClickHouse(t testing.TB, opts ...ClickHouseOption) *ClickHouseServer {
	t.Helper()
	s, err := StartClickHouse(t.Context(), opts...)
	return untilTestEnds(t, s, err)
}

// StartClickHouse starts a server and waits until it answers. The context bounds only the start;
// the caller must call Close.
func StartClickHouse(ctx context.Context, opts ...ClickHouseOption) (*ClickHouseServer, error) {
	s := newClickHouse(opts)
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start ClickHouse: %w", err), s.daemon.Close())
	}
	return s, nil
}

func newClickHouse(opts []ClickHouseOption) *ClickHouseServer {
	s := &ClickHouseServer{server: embedded.Server{Open: true, Passwords: map[string]string{}}}
	for _, opt := range opts {
		opt(&s.server)
	}
	return s
}

func (s *ClickHouseServer) start(ctx context.Context) (err error) {
	s.server.Program, err = embedded.Find(ctx)
	if errors.Is(err, embedded.ErrMissing) {
		s.server.Program.Library = true
		s.server.Program.Path, err = embedded.Install(ctx, embedded.InstallOptions{})
	}
	if err != nil {
		return err
	}
	if err := s.daemon.UseDir(s.server.Dir); err != nil {
		return err
	}
	s.server.Dir = s.daemon.Dir()
	ports, err := daemon.UnusedPorts(2)
	if err != nil {
		return err
	}
	s.server.TCPPort, s.server.HTTPPort = cmp.Or(s.server.TCPPort, ports[0]), ports[1]
	return s.launch(ctx)
}

func (s *ClickHouseServer) launch(ctx context.Context) error {
	cmd, input, err := s.server.Command()
	if err != nil {
		return err
	}
	s.daemon.AfterExit = func() { _ = input.Close() }
	if s.replica {
		if cmd, err = s.replicaCommand(); err != nil {
			return errors.Join(err, input.Close())
		}
	}
	return s.daemon.Launch(ctx, cmd, func(ctx context.Context) error {
		if !s.replica && !s.server.Listening() {
			return errors.New("not listening yet")
		}
		_, err := s.Query(ctx, "SELECT 1")
		return err
	})
}

// Addr returns the host and port of the native protocol.
func (s *ClickHouseServer) Addr() string { return daemon.Loopback(s.server.TCPPort) }

// HTTPAddr returns the host and port of the HTTP interface.
func (s *ClickHouseServer) HTTPAddr() string { return daemon.Loopback(s.server.HTTPPort) }

// Dir returns the folder of its files.
func (s *ClickHouseServer) Dir() string { return s.server.Dir }

// URL returns the server's address as a warehouse's url, for the user default.
func (s *ClickHouseServer) URL() string { return "clickhouse://default@" + s.Addr() }

// Query runs one statement and returns its output without the final line feed. The format is
// TabSeparated unless the statement names another.
func (s *ClickHouseServer) Query(ctx context.Context, sql string) (string, error) {
	// Without wait_end_of_query, a failure part-way through the result would come with status 200.
	address := "http://" + s.HTTPAddr() + "/?wait_end_of_query=1"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(sql))
	if err != nil {
		return "", err
	}
	request.Close = true // a kept connection would not outlast a restart
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return "", err
	}
	output := strings.TrimSuffix(string(body), "\n")
	if response.StatusCode != http.StatusOK {
		return "", errors.New(output)
	}
	return output, nil
}

// PID returns the id of the server's latest process, which ignores SIGTERM.
func (s *ClickHouseServer) PID() int { return s.daemon.PID() }

// Kill ends the server with SIGKILL, and waits until it is gone.
func (s *ClickHouseServer) Kill() { s.daemon.Kill() }

// Restart kills the server if it is running, and starts it on the same ports with the same data.
func (s *ClickHouseServer) Restart(ctx context.Context) error {
	s.Kill()
	if err := s.launch(ctx); err != nil {
		return fmt.Errorf("restart ClickHouse: %w", err)
	}
	return nil
}

// Close kills the server and removes its folder, unless that came from [ClickHouseDir]. It
// returns an error if the server had crashed.
func (s *ClickHouseServer) Close() error {
	s.Kill()
	if crash := s.daemon.Crash(); crash != nil {
		return errors.Join(fmt.Errorf("ClickHouse: %w", crash), s.daemon.Close())
	}
	return s.daemon.Close()
}
