package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace/internal/base/daemon"
	"github.com/tailrace-io/tailrace/internal/base/fetch"
)

const postgresVersion = "18.6"

// A PostgresServer is a running PostgreSQL with logical decoding. The user postgres has no password.
type PostgresServer struct {
	daemon daemon.Daemon
	bin    string
	// Port is on loopback.
	Port int
}

// Postgres starts a server that lasts until the test ends. It fails the test if it cannot.
func Postgres(t testing.TB) *PostgresServer {
	t.Helper()
	s := &PostgresServer{}
	err := s.start(t.Context())
	if err != nil {
		err = errors.Join(fmt.Errorf("start PostgreSQL: %w", err), s.Close())
	}
	return untilTestEnds(t, s, err)
}

func (s *PostgresServer) start(ctx context.Context) error {
	dir, err := fetch.Conda(ctx, "postgresql-"+postgresVersion, "postgresql="+postgresVersion)
	if err != nil {
		return err
	}
	s.bin = filepath.Join(dir, "bin")
	s.Port, err = daemon.UnusedPort()
	if err := errors.Join(err, s.daemon.UseDir("")); err != nil {
		return err
	}
	data := filepath.Join(s.daemon.Dir(), "data")
	if _, err := fetch.Run(s.command(ctx, "initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--locale=C", data)); err != nil {
		return err
	}
	cmd := s.command(context.WithoutCancel(ctx), "postgres", "-D", data, "--port="+strconv.Itoa(s.Port), "--listen_addresses=127.0.0.1",
		"--unix_socket_directories=", "--wal_level=logical", "--fsync=off", "--timezone=UTC", "--shared_buffers=16MB", "--dynamic_shared_memory_type=mmap")
	return s.daemon.Launch(ctx, cmd, func(ctx context.Context) error { _, err := s.Query(ctx, "SELECT 1"); return err })
}

// command hides from a program that it is root's, which it refuses.
func (s *PostgresServer) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	if os.Geteuid() != 0 {
		return exec.CommandContext(ctx, filepath.Join(s.bin, program), args...)
	}
	return exec.CommandContext(ctx, "unshare", append([]string{"--map-user=" + nobody, "--map-group=" + nobody, filepath.Join(s.bin, program)}, args...)...)
}

// Query runs some statements, and returns their rows as lines, with tabs between the values and \N for NULL.
func (s *PostgresServer) Query(ctx context.Context, script string) (string, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(s.bin, "psql"), "--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--field-separator=\t",
		`--pset=null=\N`, "--set=ON_ERROR_STOP=1", "--host=127.0.0.1", "--port="+strconv.Itoa(s.Port), "--username=postgres")
	cmd.Stdin = strings.NewReader(script)
	out, err := fetch.Run(cmd)
	return strings.TrimSuffix(out, "\n"), err
}

// Close ends the server and removes its folder.
func (s *PostgresServer) Close() error { return s.daemon.Close() }
