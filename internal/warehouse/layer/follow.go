package layer

import (
	"context"
	"fmt"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/sql/operate"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

const (
	// batchBytes is the size of a batch. Readers of the table see a step of up to half that at once.
	batchBytes = 16 << 20
	// batchTime is how long steps are gathered into a batch while there are more to run.
	batchTime = time.Second
	// longestHold is how long a unit keeps its place in its inputs while one of them has stopped or is gone, or
	// has a row that cannot be computed.
	longestHold = time.Hour
)

// running is a step that has been begun.
type running struct {
	*step
	// fed is the number of inputs that have given all of their part, and changed says that any had rows.
	fed     int
	changed bool
	// count is the number of rows that it has emitted.
	count uint64
}

// follow runs steps.
func (r *reader) follow(ctx context.Context) (idle bool, _ error) {
	if err := r.adapt(ctx); err != nil {
		return false, err
	}
	if r.running == nil && r.out == nil {
		unrecorded, err := r.commit()
		r.yielded = unrecorded && !r.yielded
		if err != nil || r.yielded {
			return false, err
		}
	}
	for until := time.Now().Add(batchTime); time.Now().Before(until) && r.room() > batchBytes/2; {
		if r.running == nil {
			if r.cursor.Step >= r.horizon() {
				return true, nil
			}
			s, err := r.steps.get(ctx, r.store, r.cursor.Step+1)
			if err != nil {
				return false, err
			} else if s == nil {
				return false, rebuildFor("the steps that it had yet to run are gone")
			}
			r.batch()
			if !r.current(s) || r.overtaken(s) {
				r.cursor.passOver(s.N)
				if r.heldTooLong() {
					return false, rebuildFor("an input has not been current for %s", longestHold)
				}
				continue
			}
			r.running, r.held = &running{step: s}, time.Time{}
		}
		if err := r.run(ctx, r.running); err != nil || r.open || r.building != nil {
			return false, err
		}
	}
	return false, nil
}

// heldTooLong reports whether the unit should give up waiting for an input, and let the others' records expire.
func (r *reader) heldTooLong() bool {
	coming := r.held.IsZero()
	for name, log := range r.logs {
		coming = coming || log.Copying || r.upstream[name] != nil && r.upstream[name].State == Building
	}
	if coming {
		r.held = time.Now()
	}
	return time.Since(r.held) > longestHold
}

// room returns how many more bytes the batch may take.
func (r *reader) room() int {
	if r.out == nil || len(r.out.Rows) == 0 {
		return batchBytes
	}
	return batchBytes - r.out.Rows[0].Size()
}

// adapt makes sure that the plan holds for the inputs as they are now, and that the state is at the cursor.
func (r *reader) adapt(ctx context.Context) error {
	for _, input := range r.Inputs {
		name := input.Name
		if log := r.logs[name]; log == nil || log.ID != r.cursor.Logs[name.String()].Log {
			return rebuildFor("the changelog of %s has started anew", name)
		} else if c := r.upstream[name]; c != nil && c.Refused > r.cursor.Step {
			return rebuildFor("the warehouse has refused rows of %s", name)
		} else if input.Peer != "" && log.Erasures != r.cursor.Logs[name.String()].Erasures {
			return rebuildFor("pipeline %q has erased hidden values from %s", input.Peer, name)
		}
	}
	if r.bound == nil || r.inputsAltered() {
		b, err := r.cursor.rebind(r.bindInputs)
		if err != nil {
			return err
		}
		for _, used := range b.Plan.Inputs {
			if !keeps(r.logs[used.Name].Log, r.cursor.Logs[used.Name.String()].Segment, used) {
				return rebuildFor("columns of %s that it uses have changed", used.Name)
			}
		}
		if b.fingerprint() != r.cursor.Plan {
			return rebuildFor("its plan has changed")
		}
		if err := r.recordLineage(ctx, b); err != nil {
			return err
		}
		for name, log := range r.logs {
			place := r.cursor.Logs[name.String()]
			place.Segment = log.Current().ID
			r.cursor.Logs[name.String()] = place
		}
		if r.bound == nil {
			r.bound = b
		}
	}
	if r.inputs == nil {
		return r.restore(ctx)
	}
	return nil
}

// run does a page's worth of a step, and ends it if that was the last.
func (r *reader) run(ctx context.Context, s *running) error {
	if moved, err := r.tickTo(s.step); moved {
		s.changed = true
		return err
	}
	for ; s.fed < len(r.inputs); s.fed++ {
		in := r.inputs[s.fed]
		to, log := bound{r.logs[in.schema.Name].Head.Max, lastVersion(s.N)}, r.logs[in.schema.Name]
		if r.upstream[in.schema.Name] == nil {
			m := s.Positions[in.schema.Name.String()]
			to = atBSN(m.BSN)
			if m.Log != log.ID {
				return rebuildFor("the changelog of %s has started anew", in.schema.Name)
			}
		}
		rows, err := r.take(ctx, in, to)
		if err != nil {
			return err
		} else if rows != nil {
			s.changed = true
			return r.state.apply(in.index, rows)
		}
	}
	if s.changed {
		if err := r.settle(); err != nil {
			return err
		}
	}
	switch {
	case r.cursor.Fault != "":
		return r.hold(s.step)
	case r.cursor.State != Live:
		r.resumeBuild(s.step)
		return nil
	case s.changed:
		more, err := r.drain(s)
		if err != nil && !r.open && s.count > 0 { // the table is to stay at the last step
			r.out.Rows[0].Truncate(r.out.Rows[0].Len() - int(s.count))
		}
		if err != nil || more {
			r.open, r.batch().PartialTime = r.open || more, s.Time
			return err
		}
	}
	r.batch()
	if s.count > 0 {
		r.out.Commits = append(r.out.Commits, tailrace.Commit{Version: lastVersion(s.N), Time: s.Time})
	}
	r.placeAtInputs()
	r.cursor.Step, r.cursor.Ran, r.cursor.Time, r.running, r.open = s.N, s.N, s.Time, nil, false
	return nil
}

// drain adds a step's output to the batch, and reports whether there is more than that has room for.
func (r *reader) drain(s *running) (more bool, _ error) {
	for more = true; more && r.room() > 0; {
		rows, rest, err := r.state.drain(pageBytes)
		more = rest
		if err == nil && rows != nil && rows.Len() > 0 {
			err = r.add(s, rows)
		}
		if err != nil {
			return false, err
		}
	}
	return more, nil
}

// add gives some of a step's output its versions, and puts it into the batch.
func (r *reader) add(s *running, output *tailrace.Rows) error {
	rows, err := r.bound.finish(output)
	if err != nil || rows.Len() == 0 {
		return err
	}
	// The first two versions are left for the start of a build, and the last two for its difference.
	first, keyless := firstVersion(s.N)+2, len(rows.Schema.Key) == 0
	if keyless && first+s.count+uint64(rows.Len()) > lastVersion(s.N)-2 {
		return fmt.Errorf("%w: a layer with no key can change at most %d rows at once: give it a key", operate.ErrData, 1<<countBits-5)
	}
	for i, op := range rows.Ops {
		switch {
		case keyless: // a version is all that tells duplicates apart
			rows.Versions[i] = first + s.count + uint64(i)
		case op.Retracts():
			rows.Versions[i] = first
		default:
			rows.Versions[i] = first + 1
		}
	}
	s.count += uint64(rows.Len())
	if b := r.batch(); len(b.Rows) == 0 {
		b.Rows = []*tailrace.Rows{tailrace.NewRows(rows.Schema)}
	}
	warehouse.Extend(r.out.Rows[0], rows)
	return nil
}
