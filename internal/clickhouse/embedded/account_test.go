package embedded

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

func queryNatively(t *testing.T, server tailrace.Server, sql string) ([][]string, error) {
	t.Helper()
	to, err := endpoint.Parse(server)
	must(t, err)
	pool := chconn.New(to)
	defer pool.Close()
	return pool.Query(t.Context(), sql)
}

func TestOnlyTheOwnerGetsIn(t *testing.T) {
	dir := t.TempDir()
	e := attach(t, dir)
	password, err := ownerPassword(string(e.folder))
	must(t, err)
	for range 2 {
		_, err := queryNatively(t, e.Server(), "SELECT currentUser()")
		must(t, err)
		for _, account := range []string{"default", "default:guess", User, User + ":guess"} {
			if _, err := queryNatively(t, tailrace.Server{URL: "clickhouse://" + account + "@" + e.Addr()}, "SELECT 'in'"); chconn.Code(err) == 0 {
				t.Errorf("%s was not refused by the native protocol: %v", account, err)
			}
			user, key, _ := strings.Cut(account, ":")
			_, err := post(e.HTTPAddr(), "SELECT 'in'", "X-ClickHouse-User: "+user, "X-ClickHouse-Key: "+key)
			wantError(t, err, "DB::Exception")
		}
		for _, path := range []string{"", "/?session_id=a"} {
			_, err = post(e.HTTPAddr()+path, "SELECT 'in'")
			wantError(t, err, "DB::Exception")
		}
		killAndAwaitRevival(t, e)
	}

	info, err := os.Stat(e.Server().PasswordFile)
	must(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Errorf("the password file's mode is %v", info.Mode())
	}
	shown, err := exec.CommandContext(t.Context(), "ps", "eww", "-p", strconv.Itoa(pid(t, e))).Output()
	must(t, err)
	for _, log := range []string{outputLog, "engine.log"} {
		text, _ := os.ReadFile(e.folder.path(log)) // it is made with its first line
		shown = append(shown, text...)
	}
	if strings.Contains(string(shown)+e.Directions(), password) {
		t.Errorf("the password shows in:\n%s\n%s", shown, e.Directions())
	}
	if again, _ := ownerPassword(string(e.folder)); again != password {
		t.Error("a restart has changed the password")
	}

	must(t, os.Remove(e.Server().PasswordFile))
	_, err = Attach(t.Context(), dir, Options{})
	wantError(t, err, "end every command")
	must(t, e.Close())
	query(t, attach(t, dir), "SELECT 1")
}

// The release ran its engine open, and made everything as the user default.
func TestDataOfAnOpenEngineOpens(t *testing.T) {
	dir := t.TempDir()
	program, err := Find(t.Context())
	must(t, err)
	free, err := ports{}.try()
	must(t, err)
	s := Server{Program: program, Dir: dir + "/" + subfolder, TCPPort: free.TCP, HTTPPort: free.HTTP, Open: true}
	must(t, os.Mkdir(s.Dir, 0o700))
	cmd, stop, err := s.Command()
	must(t, err)
	defer func() { _ = stop.Close() }()
	must(t, cmd.Start())
	eventually(t, "the engine listens", s.Listening)
	for _, sql := range []string{
		"CREATE DATABASE d", "CREATE TABLE d.t (n UInt64) ENGINE MergeTree ORDER BY n", "CREATE VIEW d.v AS SELECT * FROM d.t",
		"CREATE MATERIALIZED VIEW d.m ENGINE MergeTree ORDER BY n AS SELECT * FROM d.t", "INSERT INTO d.t SELECT 1",
	} {
		_, err := post(loopback(free.HTTP), sql)
		must(t, err)
	}
	must(t, stop.Close())
	_ = cmd.Wait()

	e := attach(t, dir)
	query(t, e, "INSERT INTO d.t SELECT 2")
	if got := query(t, e, "SELECT (SELECT sum(n) FROM d.v), (SELECT sum(n) FROM d.m)"); got != "3\t3" {
		t.Errorf("the views give %q", got)
	}
}
