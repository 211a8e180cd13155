package e2etest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// A Run is a process of the program in the background.
type Run struct {
	p    *Pipeline
	cmd  *exec.Cmd
	log  string
	done chan struct{}
	// checks says that the command is run, which begins with checks.
	checks bool
}

// Start begins tailrace run with the given flags, and does not wait for anything.
func (p *Pipeline) Start(flags ...string) *Run {
	p.t.Helper()
	return p.Spawn(append([]string{"run"}, flags...)...)
}

// Spawn is [Pipeline.Start] for any command.
func (p *Pipeline) Spawn(args ...string) *Run {
	p.t.Helper()
	log, err := os.CreateTemp(p.Dir, "run*.log")
	p.check(err)
	r := &Run{p: p, cmd: p.Cmd(context.Background(), args...), log: log.Name(), done: make(chan struct{}), checks: args[0] == "run"}
	r.cmd.Stdout, r.cmd.Stderr = log, log
	p.check(r.cmd.Start())
	go func() {
		_ = r.cmd.Wait() // Exit reports the status
		close(r.done)
	}()
	p.runs.add(r)
	p.check(log.Close())
	return r
}

// CatchUp runs the pipeline with --until-caught-up, which has to succeed.
func (p *Pipeline) CatchUp() *Run {
	p.t.Helper()
	r := p.Start("--until-caught-up")
	r.succeed()
	return r
}

// Logs returns the output so far of all the pipeline's runs.
func (p *Pipeline) Logs() string {
	var all strings.Builder
	for _, r := range p.runs.list() {
		all.WriteString(r.Log())
	}
	return all.String()
}

// PID returns the id of the process.
func (r *Run) PID() int { return r.cmd.Process.Pid }

// Log returns the standard output and error so far.
func (r *Run) Log() string {
	text, err := os.ReadFile(r.log)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// WaitLog waits until the log holds a text.
func (r *Run) WaitLog(text string) {
	r.p.t.Helper()
	Eventually(r.p.t, func() error {
		exited := r.Exited()
		if strings.Contains(r.Log(), r.p.Expand(text)) {
			return nil
		}
		if exited {
			r.p.t.Fatalf("the run ended without logging %q", text)
		}
		return fmt.Errorf("the log lacks %q", text)
	})
}

// waitBegun waits until a tailrace run is past its checks, or has ended.
func (r *Run) waitBegun() {
	r.p.t.Helper()
	Eventually(r.p.t, func() error {
		if log := r.Log(); r.checks && !r.Exited() && !strings.Contains(log, "the run has begun") && !strings.Contains(log, "standing by") {
			return errors.New("the run has not begun")
		}
		return nil
	})
}

// Exited reports whether the process has ended.
func (r *Run) Exited() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// Signal sends a signal, unless the process has ended.
func (r *Run) Signal(signal os.Signal) { _ = r.cmd.Process.Signal(signal) }

// Kill ends the process with SIGKILL, and waits until it is gone.
func (r *Run) Kill() {
	r.Signal(syscall.SIGKILL)
	<-r.done
}

// Terminate sends SIGTERM, after which the process has to exit with status 0.
func (r *Run) Terminate() {
	r.p.t.Helper()
	r.Signal(syscall.SIGTERM)
	r.succeed()
}

// Exit waits for the process to end, and returns its exit status, or -1 after a signal.
func (r *Run) Exit() int {
	r.p.t.Helper()
	select {
	case <-r.done:
	case <-time.After(Patience):
		r.p.t.Fatalf("%v still runs after %v", r.cmd.Args[1:], Patience)
	}
	return r.cmd.ProcessState.ExitCode()
}

func (r *Run) succeed() {
	r.p.t.Helper()
	if code := r.Exit(); code != 0 {
		r.p.t.Fatalf("%v ended with status %d", r.cmd.Args[1:], code)
	}
}

// runs are those of one pipeline, oldest first.
type runs struct {
	mu  sync.Mutex
	all []*Run
}

func (rs *runs) add(r *Run) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.all = append(rs.all, r)
}

func (rs *runs) list() []*Run {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return slices.Clone(rs.all)
}

func (rs *runs) latest() *Run {
	if all := rs.list(); len(all) > 0 {
		return all[len(all)-1]
	}
	return nil
}

func (rs *runs) idle() bool {
	return !slices.ContainsFunc(rs.list(), func(r *Run) bool { return !r.Exited() })
}

func (rs *runs) end(t testing.TB) {
	const shown = 16 << 10
	for i, r := range rs.list() {
		r.Kill()
		if log := r.Log(); t.Failed() {
			t.Logf("end of the log of process %d, %v:\n%s", i+1, r.cmd.Args[1:], log[max(0, len(log)-shown):])
		}
	}
}
