package embedded

import (
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

func TestEngineOutlivesItsStarter(t *testing.T) {
	dir := t.TempDir()
	starter := startUser(t, dir)
	addr := starter.addr(t)
	e := attach(t, dir)
	if e.HTTPAddr() != addr {
		t.Fatalf("attached to %s, and the starter to %s", e.HTTPAddr(), addr)
	}
	first := pid(t, e)
	starter.leave(t)
	query(t, e, "SELECT 1")
	if pid(t, e) != first {
		t.Error("the engine was restarted when its starter left")
	}
	must(t, e.Close())
	if err := syscall.Kill(first, 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("the engine exists after the last Close: %v", err)
	}
	if _, err := os.Stat(e.folder.path("data/status")); err == nil {
		t.Error("the engine did not shut down in order")
	}
}

func TestSignalsMeantForAUserSpareTheEngine(t *testing.T) {
	dir := t.TempDir()
	starter := startUser(t, dir)
	starter.addr(t)
	e := attach(t, dir)
	first := pid(t, e)
	session, err := syscall.Getpgid(first)
	must(t, err)
	if session == starter.cmd.Process.Pid {
		t.Fatal("the engine is in its starter's process group")
	}
	must(t, syscall.Kill(-session, syscall.SIGTERM))
	must(t, syscall.Kill(-starter.cmd.Process.Pid, syscall.SIGKILL))
	_ = starter.cmd.Wait()
	query(t, e, "SELECT sleep(0.2)")
	if pid(t, e) != first {
		t.Error("the engine was restarted")
	}
}

func TestEngineEndsAfterItsLastUserIsKilled(t *testing.T) {
	dir := t.TempDir()
	user := startUser(t, dir)
	user.addr(t)
	must(t, user.cmd.Process.Kill())
	eventually(t, "the engine has ended", func() bool { return !running(t, dir) })
}

func TestUsersWhoStartTogetherShareOneEngine(t *testing.T) {
	dir := t.TempDir()
	users := make([]otherUser, 6)
	for i := range users {
		users[i] = startUser(t, dir)
	}
	first := users[0].addr(t)
	for _, user := range users[1:] {
		if addr := user.addr(t); addr != first {
			t.Errorf("attached to %s and to %s", first, addr)
		}
	}
	for _, user := range users {
		must(t, user.input.Close())
	}
	for _, user := range users {
		must(t, user.cmd.Wait())
	}
	if running(t, dir) {
		t.Error("the engine runs after all have left")
	}
}

func TestAttachWhileShuttingDown(t *testing.T) {
	dir := t.TempDir()
	leaving := attach(t, dir)
	old := pid(t, leaving)
	// An open connection draws the shutdown out.
	conn, err := net.Dial("tcp", leaving.Addr())
	must(t, err)
	defer func() { _ = conn.Close() }()
	query(t, leaving, "SELECT 1")
	closed := make(chan error)
	go func() { closed <- leaving.Close() }()
	eventually(t, "the engine has stopped listening", func() bool { return !answers(t.Context(), *leaving.ports.Load()) })
	e := attach(t, dir)
	must(t, <-closed)
	query(t, e, "SELECT 1")
	if pid(t, e) == old {
		t.Error("attached to the engine that was shutting down")
	}
}

// Whatever the others are doing, an engine serves a user from Attach until Close.
func TestUsersComeAndGo(t *testing.T) {
	dir := t.TempDir()
	var users sync.WaitGroup
	for seed := range uint64(3) {
		users.Go(func() {
			random := rand.New(rand.NewPCG(seed, 1))
			for range 10 {
				time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
				e, err := Attach(t.Context(), dir, Options{})
				if err == nil {
					_, err = tryQuery(e, "SELECT sleep(0.01)")
					err = errors.Join(err, e.Close())
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	users.Wait()
	if running(t, dir) {
		t.Error("the engine runs after all have left")
	}
}

func TestKilledEngineReturnsOnTheSamePorts(t *testing.T) {
	dir := t.TempDir()
	e := attach(t, dir)
	startUser(t, dir).addr(t)
	before := *e.ports.Load()
	killAndAwaitRevival(t, e)

	old := pid(t, e)
	keeper, err := syscall.Getpgid(old)
	must(t, err)
	must(t, syscall.Kill(keeper, syscall.SIGKILL))
	awaitRevival(t, e, old)

	must(t, syscall.Kill(pid(t, e), syscall.SIGKILL))
	late := attach(t, dir)
	query(t, late, "SELECT 1")
	if *e.ports.Load() != before || *late.ports.Load() != before {
		t.Errorf("the ports went from %v to %v and %v", before, *e.ports.Load(), *late.ports.Load())
	}
}

func TestStalePortsAreNotTrusted(t *testing.T) {
	var requests atomic.Int32
	stranger := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer stranger.Close()
	dir := t.TempDir()
	f := folder(filepath.Join(dir, subfolder))
	must(t, os.Mkdir(string(f), 0o755))
	must(t, os.WriteFile(f.path(readyMark), nil, 0o600))
	must(t, ports{HTTP: stranger.Listener.Addr().(*net.TCPAddr).Port}.write(string(f)))

	e := attach(t, dir)
	if got := query(t, e, "SELECT 6 * 7"); got != "42" || requests.Load() > 0 {
		t.Errorf("got %q, and the other server got %d requests", got, requests.Load())
	}
	info, err := os.Stat(string(f))
	must(t, err)
	if info.Mode().Perm() != 0o700 {
		t.Errorf("the folder's mode is %v", info.Mode())
	}
}

func TestLastPortsComeBeforeTheUsualOnes(t *testing.T) {
	defer func() { usualPorts = ports{} }()
	first, err := ports{}.try()
	must(t, err)
	dir := t.TempDir()
	usualPorts = first
	for range 2 {
		e := attach(t, dir)
		if got := *e.ports.Load(); got != first {
			t.Errorf("the ports are %v, want %v", got, first)
		}
		usualPorts, err = ports{}.try()
		must(t, errors.Join(err, e.Close()))
	}
}

func TestFailedStartShowsTheLog(t *testing.T) {
	dir := t.TempDir()
	broken := filepath.Join(dir, subfolder, "data", "metadata", "broken.sql")
	must(t, os.MkdirAll(filepath.Dir(broken), 0o700))
	must(t, os.WriteFile(broken, []byte("nonsense"), 0o600))
	_, err := Attach(t.Context(), dir, Options{})
	wantError(t, err, "did not start", outputLog, "Syntax error")
	t.Log(err)

	must(t, os.Remove(broken))
	query(t, attach(t, dir), "SELECT 1")
}

func BenchmarkAttach(b *testing.B) {
	b.Run("start and stop", func(b *testing.B) {
		dir := b.TempDir()
		var stopping time.Duration
		for b.Loop() {
			e := attach(b, dir)
			start := time.Now()
			must(b, e.Close())
			stopping += time.Since(start)
		}
		b.ReportMetric(float64(stopping.Milliseconds())/float64(b.N), "ms/stop")
	})
	b.Run("running", func(b *testing.B) {
		dir := b.TempDir()
		attach(b, dir)
		for b.Loop() {
			must(b, attach(b, dir).Close())
		}
	})
}
