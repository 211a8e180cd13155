package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/tailrace-io/tailrace/internal/base/fetch"
)

const (
	usersLockName  = "users.lock"
	engineLockName = "engine.lock"
	gateLockName   = "gate.lock"
	outputLog      = "output.log" // what the keeper and the engine print; the engine's own log is engine.log

	pollInterval = 5 * time.Millisecond
	startTries   = 3
)

// A folder is the absolute path of an engine's files. The package comment explains its locks.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) inGate(ctx context.Context, do func() error) error {
	gate := flock.New(f.path(gateLockName))
	if _, err := gate.TryLockContext(ctx, pollInterval); err != nil {
		return err
	}
	defer func() { _ = gate.Close() }()
	return do()
}

// claim returns engine.lock, locked, or nil if an engine is alive. Call it inside the gate.
func (f folder) claim() (*os.File, error) {
	file, err := os.OpenFile(f.path(engineLockName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, nil
	}
	return nil, fmt.Errorf("lock %s: %w", file.Name(), err)
}

// alive reports whether a keeper or an engine exists. Call it inside the gate.
func (f folder) alive() (bool, error) {
	lock := flock.New(f.path(engineLockName))
	defer func() { _ = lock.Close() }()
	free, err := lock.TryLock()
	return !free, err
}

// ensure returns the ports of the folder's engine once that answers, starting it if there is
// none: with some readers, and on the ports required, unless those are zero. The caller holds users.lock.
func (f folder) ensure(ctx context.Context, required ports, readers map[string]Reader) (ports, error) {
	for tries := 0; ; time.Sleep(pollInterval) {
		var current ports
		var listening bool
		err := f.inGate(ctx, func() error {
			lock, err := f.claim()
			if err != nil {
				return err
			}
			if lock == nil {
				listening = (Server{Dir: string(f)}).Listening()
				if listening {
					current, err = readPorts(string(f))
				}
				return err
			}
			defer func() { _ = lock.Close() }()
			// Another try helps if the engine was killed, or lost a race for a port.
			tries++
			if tries > startTries {
				return f.failure()
			}
			if err := f.writeReaders(readers); err != nil {
				return err
			}
			return f.start(ctx, lock, required, tries == startTries)
		})
		if err != nil {
			return ports{}, err
		}
		if listening && answers(ctx, current) {
			return current, nil
		}
	}
}

// start starts an engine under the lock that claim returned. Call it inside the gate.
func (f folder) start(ctx context.Context, lock *os.File, required ports, anyPorts bool) error {
	program, err := Find(ctx)
	if err != nil {
		return err
	}
	choices := []ports{usualPorts, {}}
	if last, err := readPorts(string(f)); err == nil {
		choices = append([]ports{last}, choices...)
	}
	if anyPorts {
		choices = []ports{{}}
	}
	for i, choice := range choices {
		choices[i] = ports{cmp.Or(required.TCP, choice.TCP), cmp.Or(required.HTTP, choice.HTTP)}
	}
	chosen, err := firstFree(choices...)
	if err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(f.path(readyMark)), chosen.write(string(f))); err != nil {
		return err
	}
	return startKeeper(Server{Program: program, Dir: string(f), TCPPort: chosen.TCP, HTTPPort: chosen.HTTP}, lock)
}

func (f folder) failure() error {
	output, err := os.ReadFile(f.path(outputLog))
	if err != nil {
		return err
	}
	return fmt.Errorf("it did not start; %s ends:\n%s", f.path(outputLog), fetch.LastLines(string(output)))
}

// answers tells a listening engine from one that was killed a moment ago, and still has its lock.
func answers(ctx context.Context, p ports) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, "http://"+loopback(p.HTTP)+"/ping", nil)
	if err != nil {
		return false
	}
	request.Close = true // an open connection would delay the engine's shutdown
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// awaitEnd waits until the engine has ended, unless somebody is attached. Call it inside the
// gate, lest two who leave together take each other's look at users.lock for an attachment.
func (f folder) awaitEnd(ctx context.Context) error {
	for ; ctx.Err() == nil; time.Sleep(pollInterval) {
		if alive, err := f.alive(); err != nil || !alive {
			return err
		}
		if attached, err := f.attached(); err != nil || attached {
			return err
		}
	}
	return ctx.Err()
}

// attached reports whether users.lock is shared: neither free, nor the keeper's.
func (f folder) attached() (bool, error) {
	users := flock.New(f.path(usersLockName))
	defer func() { _ = users.Close() }()
	if free, err := users.TryLock(); err != nil || free {
		return false, err
	}
	return users.TryRLock()
}
