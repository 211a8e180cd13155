package embedded

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// userVariable makes the test binary a second user of the data folder that it names.
const userVariable = "TAILRACE_TEST_USER"

// library is the installed engine, for tests that change where it is looked for.
var library string

func TestMain(m *testing.M) {
	usualPorts = ports{} // leave ClickHouse's own ports to whoever uses this machine
	if dir := os.Getenv(userVariable); dir != "" {
		if err := attachUntilEOF(dir); err != nil {
			log.Fatal(err)
		}
		return
	}
	program, err := Find(context.Background())
	library = program.Path
	if err != nil || !program.Library {
		if library, err = Install(context.Background(), InstallOptions{}); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}

func attachUntilEOF(dir string) error {
	e, err := Attach(context.Background(), dir, Options{})
	if err != nil {
		return err
	}
	fmt.Println(e.HTTPAddr())
	_, err = io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, e.Close())
}

// An otherUser is another process that attaches, in a process group of its own.
type otherUser struct {
	cmd    *exec.Cmd
	input  io.Closer
	output *bufio.Reader
}

func startUser(t *testing.T, dir string) otherUser {
	t.Helper()
	cmd, err := selfCommand(userVariable + "=" + dir)
	must(t, err)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	input, err := cmd.StdinPipe()
	must(t, err)
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = input.Close(), cmd.Wait() })
	return otherUser{cmd, input, bufio.NewReader(output)}
}

// addr waits until the user is attached, and returns the engine's HTTP address.
func (u otherUser) addr(t *testing.T) string {
	t.Helper()
	line, err := u.output.ReadString('\n')
	must(t, err)
	return strings.TrimSpace(line)
}

func (u otherUser) leave(t *testing.T) {
	t.Helper()
	must(t, errors.Join(u.input.Close(), u.cmd.Wait()))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func attach(t testing.TB, dir string) *Engine {
	t.Helper()
	e, err := Attach(t.Context(), dir, Options{})
	must(t, err)
	t.Cleanup(func() { must(t, e.Close()) })
	return e
}

func pid(t *testing.T, e *Engine) int {
	t.Helper()
	pid, err := e.PID()
	must(t, err)
	return pid
}

// tryQuery runs a statement as the owner.
func tryQuery(e *Engine, sql string, headers ...string) (string, error) {
	password, err := ownerPassword(string(e.folder))
	if err != nil {
		return "", err
	}
	return post(e.HTTPAddr(), sql, append(headers, "X-ClickHouse-User: "+User, "X-ClickHouse-Key: "+password)...)
}

func post(addr, sql string, headers ...string) (string, error) {
	request, err := http.NewRequest(http.MethodPost, "http://"+addr, strings.NewReader(sql))
	if err != nil {
		return "", err
	}
	request.Close = true
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", response.Status, body)
	}
	return strings.TrimSpace(string(body)), err
}

func query(t *testing.T, e *Engine, sql string) string {
	t.Helper()
	result, err := tryQuery(e, sql)
	must(t, err)
	return result
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func running(t *testing.T, dir string) (alive bool) {
	t.Helper()
	f := folder(filepath.Join(dir, subfolder))
	must(t, f.inGate(t.Context(), func() (err error) {
		alive, err = f.alive()
		return err
	}))
	return alive
}

// awaitRevival waits until a process other than old answers at the engine's address.
func awaitRevival(t *testing.T, e *Engine, old int) {
	t.Helper()
	eventually(t, "the engine is back", func() bool {
		if current, err := e.PID(); err != nil || current == old {
			return false
		}
		_, err := tryQuery(e, "SELECT 1")
		return err == nil
	})
}

func killAndAwaitRevival(t *testing.T, e *Engine) {
	t.Helper()
	old := pid(t, e)
	must(t, syscall.Kill(old, syscall.SIGKILL))
	awaitRevival(t, e, old)
}
