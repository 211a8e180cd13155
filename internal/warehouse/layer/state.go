package layer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/memlimit"
	"github.com/tailrace-io/tailrace/internal/sql/operate"
	"github.com/tailrace-io/tailrace/internal/sql/plan"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

const (
	// commitEvery is how often the state is brought up to recorded progress.
	commitEvery = time.Second
	// measureEvery is how often the files of an idle one are added up.
	measureEvery = 10 * time.Second
)

// StateDir returns the folder, within that of all layers, that holds the state of one pipeline's.
func StateDir(root, pipeline string) string { return filepath.Join(root, progress.Digest(pipeline)) }

// state is a unit's operators, and the folder that they keep their rows in.
type state struct {
	root    string
	lock    *flock.Flock
	machine *operate.Machine
	// memory is what has been reserved for it.
	memory int
	// committed is the time of the last commit.
	committed time.Time
	// measured is when its size was last taken, after the step measuredAt.
	measured   time.Time
	measuredAt uint64
	// shown is the last time that the machine has been told since it was opened.
	shown time.Time
}

// stamp says where some state is.
type stamp struct {
	Build string                           `json:"build"`
	Step  uint64                           `json:"step"`
	Logs  map[string]warehouse.ReaderPlace `json:"logs"`
}

// open takes the first of the unit's folders that is free. A worker that was replaced may still hold one.
func (s *state) open(pipeline string, u *Unit, p *plan.Plan) error {
	parent := filepath.Join(StateDir(s.root, pipeline), progress.Digest(u.Stream()))
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return fmt.Errorf("make the folder for the layer's state, which must be writable where the layer runs: %w", err)
	}
	for slot := 0; ; slot++ {
		dir := filepath.Join(parent, strconv.Itoa(slot))
		lock := flock.New(dir + ".lock")
		if free, err := lock.TryLock(); err != nil {
			return fmt.Errorf("lock the layer's state: %w", err)
		} else if !free {
			continue
		}
		s.memory = cmp.Or(u.Memory, DefaultMemory)
		machine, err := operate.Open(dir, p, s.memory)
		if err != nil {
			return errors.Join(fmt.Errorf("open the layer's state: %w", err), lock.Unlock())
		}
		if !p.Stateful() { // it has no caches, and only nets its output
			s.memory /= 4
		}
		memlimit.Reserve(s.memory)
		s.lock, s.machine, s.committed, s.shown = lock, machine, time.Time{}, time.Time{}
		return nil
	}
}

func (s *state) close(log *slog.Logger) {
	if s.machine == nil {
		return
	}
	if err := errors.Join(s.machine.Close(), s.lock.Unlock()); err != nil {
		log.Warn("the state of a layer was not closed cleanly", "error", err)
	}
	s.machine = nil
	memlimit.Reserve(-s.memory)
}

var errState = errors.New("its state has failed")

// broken says what follows from an error of the operators, which cannot be called again after it.
func broken(err error) error {
	if err == nil || errors.Is(err, operate.ErrData) {
		return err
	}
	return rebuildFor("%w: %w", errState, err)
}

func (s *state) apply(input int, rows *tailrace.Rows) error {
	return broken(s.machine.Apply(input, rows))
}

func (s *state) tick(now time.Time) error {
	s.shown = now
	return broken(s.machine.Tick(now))
}

func (s *state) drain(maxBytes int) (*tailrace.Rows, bool, error) {
	rows, more, err := s.machine.Drain(maxBytes)
	return rows, more, broken(err)
}

// commit stamps the state, which is between steps, if the sink has recorded that it got there. It reports whether only that is lacking.
func (r *reader) commit() (unrecorded bool, _ error) {
	s, c := &r.state, &r.cursor
	if c.Fault != "" || time.Since(s.committed) < commitEvery {
		return false, nil
	}
	recorded, err := recall(r.store.Cached(), r.Stream())
	if err != nil || recorded.Build != c.Build || recorded.Ran != c.Ran {
		return true, err
	}
	if err := s.machine.Commit(progress.Encode(stamp{c.Build, c.Ran, c.Logs})); err != nil {
		return false, broken(err)
	}
	s.committed = time.Now()
	if c.Ran != s.measuredAt || time.Since(s.measured) > measureEvery {
		c.Bytes, s.measuredAt, s.measured = s.machine.Size(), c.Ran, time.Now()
	}
	return false, nil
}

// restore opens the state, and rolls it forward to the cursor.
func (r *reader) restore(ctx context.Context) error {
	p, c := r.bound.Plan, &r.cursor
	r.state.close(r.log) // what an earlier try has applied is not committed
	if err := r.state.open(r.store.Pipeline, r.Unit, p); err != nil {
		return err
	}
	at := stamp{c.Build, c.Ran, c.Logs}
	if p.Stateful() {
		at = (stamp{})
		if json.Unmarshal(r.state.machine.Stamp(), &at) != nil || at.Build != c.Build || at.Step > c.Ran {
			return rebuildFor("its state is not on this machine, or was left in the middle of a step")
		}
	}
	if err := r.state.tick(c.Clock); err != nil {
		return err
	}
	inputs := make([]*input, len(p.Inputs))
	for i, used := range p.Inputs {
		inputs[i] = newInput(i, used, at.Logs[used.Name.String()].BSN)
		for to := atBSN(c.Logs[used.Name.String()].BSN); ; {
			rows, err := r.take(ctx, inputs[i], to)
			if err == nil && rows != nil {
				err = r.state.apply(i, rows)
			}
			if err != nil {
				return err
			} else if rows == nil {
				break
			}
		}
	}
	r.inputs = inputs
	return broken(r.state.machine.Discard())
}
