package e2etest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// Patience is how long anything is waited for. The longest waits take over three minutes on two busy cores.
const Patience = 6 * time.Minute

// Eventually waits until the condition returns nil, and otherwise fails the test with its last error.
func Eventually(t testing.TB, condition func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := condition()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}

// Result is what a command left.
type Result struct {
	Stdout, Stderr string
	// Code is the exit status, or -1 after a signal.
	Code int
}

func (r Result) String() string {
	return fmt.Sprintf("exit status %d\nstdout: %s\nstderr: %s", r.Code, r.Stdout, r.Stderr)
}

// Cmd returns a command of the program that has not been started.
func (p *Pipeline) Cmd(ctx context.Context, args ...string) *exec.Cmd {
	p.t.Helper()
	cmd := exec.CommandContext(ctx, Binary(p.t))
	for _, arg := range args {
		cmd.Args = append(cmd.Args, p.Expand(arg))
	}
	cmd.Dir, cmd.WaitDelay = p.Dir, 5*time.Second
	cmd.Env = append(append(os.Environ(), p.raceEnv), p.Env...)
	dieWithParent(cmd)
	return cmd
}

// Command runs the program to its end, whatever its exit status.
func (p *Pipeline) Command(args ...string) Result {
	p.t.Helper()
	Binary(p.t) // building does not count against the time allowed
	ctx, cancel := context.WithTimeout(p.t.Context(), Patience+30*time.Second)
	defer cancel()
	cmd := p.Cmd(ctx, args...)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		p.t.Fatal(err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Must is [Pipeline.Command] for a command that has to succeed.
func (p *Pipeline) Must(args ...string) Result {
	p.t.Helper()
	result := p.Command(args...)
	if result.Code != 0 {
		p.t.Fatalf("tailrace %s: %v", strings.Join(args, " "), result)
	}
	return result
}

// Wait runs tailrace wait, which has to succeed. It gives up at once if the latest run fails meanwhile.
//
// It first lets that run begin. With nothing to catch up on, the command would not, and a fault or a signal that the
// test sends next could meet the run's checks.
func (p *Pipeline) Wait(args ...string) {
	p.t.Helper()
	ctx, cancel := context.WithCancel(p.t.Context())
	defer cancel()
	if run := p.runs.latest(); run != nil {
		run.waitBegun()
		go func() {
			select {
			case <-run.done:
				if run.cmd.ProcessState.ExitCode() > 0 && p.runs.idle() {
					cancel()
				}
			case <-ctx.Done():
			}
		}()
	}
	output, err := p.Cmd(ctx, append([]string{"wait", "--timeout", Patience.String()}, args...)...).CombinedOutput()
	if err != nil {
		p.t.Fatalf("tailrace wait: %v\n%s", err, output)
	}
}

// TableStatus is what tailrace status says of a table.
type TableStatus struct {
	Name       string `json:"name"`
	State      string `json:"state"`
	Copies     int    `json:"copies"`
	CopiedRows int64  `json:"copied_rows"`
	Error      string `json:"error"`
}

// Whole reports whether the table is live, or was when its source last ran.
func (s TableStatus) Whole() bool {
	return s.State == "live" || s.State == "idle" || s.State == "ended"
}

// Status returns the tables of tailrace status by name.
func (p *Pipeline) Status() map[string]TableStatus {
	p.t.Helper()
	tables, err := p.status()
	p.check(err)
	return tables
}

func (p *Pipeline) status() (map[string]TableStatus, error) {
	var status struct{ Tables []TableStatus }
	result := p.Command("status", "--json")
	if err := json.Unmarshal([]byte(result.Stdout), &status); err != nil {
		return nil, fmt.Errorf("tailrace status: %w; %v", err, result)
	}
	tables := map[string]TableStatus{}
	for _, table := range status.Tables {
		tables[table.Name] = table
	}
	return tables, nil
}

// WaitState waits until a table, named as database.table, is in a state, and returns its status.
func (p *Pipeline) WaitState(name, state string) (table TableStatus) {
	p.t.Helper()
	Eventually(p.t, func() error {
		tables, err := p.status()
		table = tables[p.Expand(name)]
		if table.State != state {
			return errors.Join(fmt.Errorf("%s is not %s: %+v", name, state, table), err)
		}
		return nil
	})
	return table
}
