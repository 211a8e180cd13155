package layer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// building is a build that is under way.
type building struct {
	running
	// asOf has the inputs at the step, until they have been read.
	asOf *snapshots
}

// await passes over steps until a unit that is waiting can be built at one.
func (r *reader) await(ctx context.Context) (idle bool, _ error) {
	c := &r.cursor
	if c.Want == 0 { // no writer has begun a step that did not exist when this was decided
		c.Want = max(r.steps.newest().N, c.Step, r.version>>countBits) + 1
		r.placeAtHeads()
		r.batch()
	}
	n := r.horizon()
	if c.State == Waiting && n >= c.Want && n > c.Step {
		s, err := r.steps.get(ctx, r.store, n)
		if err != nil {
			return false, err
		} else if s != nil && r.Spec.Refreshed() {
			return r.beginRefresh(ctx, s)
		} else if s != nil && r.current(s) && r.unaltered(s) {
			return false, r.begin(ctx, s)
		}
	}
	if n > c.Step && (n < c.Want || time.Since(r.passed) > passEvery) {
		c.passOver(n)
		r.placeAtHeads()
		r.passed = time.Now()
	}
	return true, nil
}

// unaltered reports whether the inputs still have the schemas that they had at a step. If not, a later one will come.
func (r *reader) unaltered(s *step) bool {
	return !slices.ContainsFunc(r.names, func(name tailrace.Name) bool {
		log := r.logs[name]
		if c := r.upstream[name]; c != nil {
			return log == nil || c.Built > s.N
		}
		return log == nil || !log.Fed || log.Current().ID != s.Positions[name.String()].Segment
	})
}

func (r *reader) begin(ctx context.Context, s *step) error {
	b, err := r.bindInputs(r.cursor.KeyByIndex)
	if err != nil {
		return err
	}
	if err := r.recordLineage(ctx, b); err != nil {
		return err
	}
	places := map[string]warehouse.ReaderPlace{}
	for name, log := range r.logs {
		m := s.Positions[name.String()]
		if c := r.upstream[name]; c != nil {
			m = endOf(log)
			if c.Ran > s.N {
				if m.BSN, err = log.LastBefore(ctx, r.store.Cluster, log.Head, 0, firstVersion(s.N+1)); err != nil {
					return err
				}
			}
		}
		place := m.place()
		place.Erasures = log.Erasures
		places[name.String()] = place
	}
	r.state.close(r.log)
	if err := r.state.open(r.store.Pipeline, r.Unit, b.Plan); err != nil {
		return err
	} else if err := r.state.machine.Reset(); err != nil {
		return fmt.Errorf("clear the layer's state: %w", err)
	}
	if _, err := r.tickTo(s); err != nil {
		return err
	}
	r.bound, r.cursor.Plan, r.cursor.Logs, r.cursor.Clock = b, b.fingerprint(), places, r.state.shown
	r.beginCopy(s)
	if !r.Spec.Refreshed() {
		r.building.asOf = &snapshots{store: r.store, peers: r.peers(), owner: r.cursor.Build, inputs: b.Plan.Inputs, places: places}
	}
	return nil
}

// beginCopy starts to give the sink the unit's rows as of a step.
func (r *reader) beginCopy(s *step) {
	c := &r.cursor
	c.passOver(s.N - 1)
	c.State, c.Build, c.Builds = Building, strings.ToLower(rand.Text()[:12]), c.Builds+1
	r.version, r.building = firstVersion(s.N), &building{running: running{step: s}}
	r.emit(tailrace.Event{Kind: tailrace.BeginCopy, Version: r.version, Schema: r.bound.Schema, Attempt: c.Build, Reason: c.Reason})
}

// build does a batch's worth of a build.
func (r *reader) build(ctx context.Context) error {
	b, c := r.building, &r.cursor
	for until := time.Now().Add(batchTime); b.asOf != nil; {
		input, rows, err := b.asOf.next(ctx)
		if errors.Is(err, errAltered) {
			return rebuildError{err}
		} else if err != nil {
			return err
		} else if rows == nil {
			b.asOf = nil
			break
		} else if err := r.state.apply(input, rows); err != nil {
			return err
		}
		c.Read, c.Total = c.Read+uint64(rows.Len()), b.asOf.total
		if time.Now().After(until) {
			r.batch()
			return nil
		}
	}
	if r.Spec.Refreshed() { // whose faults no step can mend, so that they stop it
		if err := r.runQuery(ctx); err != nil {
			return err
		}
	} else if err := r.settle(); err != nil {
		return err
	} else if c.Fault != "" {
		return r.holdBuild(b.step)
	}
	more, err := r.drain(&b.running)
	r.batch()
	if err != nil || more {
		return err
	}
	// The rows of a table with no key came as changes, and none from a reading.
	r.emit(tailrace.Event{Kind: tailrace.EndCopy, Version: lastVersion(b.N), Attempt: c.Build, Read: 1, Since: firstVersion(b.N)})
	r.endReading()
	if c.Reason != refreshReason {
		r.log.Info("a layer is built", "rows", b.count)
	}
	c.State, c.Reason = Live, ""
	c.Step, c.Ran, c.Built, c.Time = b.N, b.N, b.N, b.Time
	return nil
}

// endReading turns from a build to the records that follow it.
func (r *reader) endReading() {
	c := &r.cursor
	r.building, r.inputs, c.Want, c.Read, c.Total = nil, []*input{}, 0, 0, 0
	for i, used := range r.bound.Plan.Inputs {
		r.inputs = append(r.inputs, newInput(i, used, c.Logs[used.Name.String()].BSN))
	}
}

// abandon ends the build that is under way, if any.
func (r *reader) abandon() {
	if r.building != nil && r.building.asOf != nil {
		r.building.asOf.close()
	}
	r.building = nil
}
