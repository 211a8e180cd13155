// Package derive drives an operator that makes one table from the history of another, and makes it durable over a
// changelog without recording what it holds. That is in an [operate.Scratch], which lasts for one generation.
//
// The operator chooses the cursor that the sink records: one from which the changelog's reader gives it all that it
// needs again. Beside that cursor is recorded how far the output had come. After a restart the input is replayed up to
// there with the output silenced, so nothing partial is ever written.
//
// Output is made transaction by transaction, so it does not depend on where batches were cut: whatever a crashed run
// wrote and did not record is written again. Versions are counted from the stream's generation, so the later run wins.
package derive

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/sql/cascade"
	"github.com/tailrace-io/tailrace/internal/sql/operate"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// Log reads the cursors of a changelog's reader.
type Log interface {
	// Reached returns the BSN of a cursor, and whether existing rows are still to come. It reports false for the
	// cursor of any other source.
	Reached(cursor []byte) (bsn uint64, filling, ok bool)
	// Refill returns the cursor that gives the whole table as of the same BSN, and then its changes.
	Refill(cursor []byte) ([]byte, error)
}

// Operator is what is derived. It lives for one generation of one stream.
type Operator interface {
	// Resume takes the state that Hold returned, and Resumed says that the replay is over.
	Resume(state []byte) error
	Resumed()
	// Row takes a change. The time of its commit is zero for an existing row.
	Row(r *tailrace.Rows, row int, committed time.Time) error
	// Commit ends a transaction, or the existing rows.
	Commit(committed time.Time) error
	// Settle comes between transactions, once a batch.
	Settle(caughtUp bool) error
	// Event takes a Create, Alter, Truncate or Drop.
	Event(e *tailrace.Event) error
	// Hold takes the cursors before and after a batch, and returns the one to record, with a small state.
	Hold(before, after []byte) (cursor []byte, state any, err error)
}

// Config describes a transform.
type Config struct {
	// Name is the transform's, for errors, and Spec all that must stay the same from one run to the next.
	Name, Spec string
	// Limit is the bytes of state that stay in memory, and the most that one transaction may take.
	Limit int
	// Reloads says that the operator can write its result anew, from the table as of any BSN.
	Reloads bool
	Log     Log
	Recall  func(stream string) (*progress.Stream, error)
}

// saved is recorded under the cursor's key "transform".
type saved struct {
	Spec string `json:"spec"`
	// Through is the position that the output has reached.
	Through uint64          `json:"through"`
	State   json.RawMessage `json:"state,omitempty"`
}

const stateKey = "transform"

// Afresh is the remedy where recorded results cannot be carried on.
const Afresh = "to start afresh, drop the result's table and give the source another name"

// UseChangelog is the remedy where a source cannot give the history.
const UseChangelog = "write the table with clickhouseio.WriteChangelogs, and read it with changelogio.Read"

// stream is one generation of a derived stream.
type stream struct {
	Config
	out   *Output
	state *operate.Scratch
	op    Operator

	changelog bool
	origin    tailrace.Name
	// cursor is the source's after the last batch, and recorded the one that was passed on with it.
	cursor, recorded []byte
	through          uint64
	// filling says that a table has been started, and its existing rows are not through.
	filling bool
	// pending holds the rows of a transaction whose commit has not come.
	pending     []*tailrace.Rows
	pendingSize int
}

var shard = regexp.MustCompile(`/\d+$`)

// NewOperator makes the operator of a generation. It need not ask its state for errors.
type NewOperator func(*Output, *operate.Scratch) (Operator, error)

// open starts at the first batch of a generation.
func open(c Config, first *tailrace.Batch, state *operate.Scratch, operator NewOperator) (_ *stream, err error) {
	s := &stream{Config: c, out: NewOutput(first.Stream, first.Generation, first.From), state: state}
	_, _, s.changelog = c.Log.Reached(first.Checkpoint.Cursor)
	resumes := first.From.Version > 0
	switch {
	case shard.MatchString(first.Stream):
		return nil, s.fatal(first, errors.New("this branch has only a share of the table's rows; read it with a parallelism of 1"))
	case resumes && !s.changelog:
		return nil, s.fatal(first, errors.New("the source resumes, and cannot give the history again; "+UseChangelog))
	}
	s.op, err = operator(s.out, state)
	if err != nil || !resumes {
		return s, err
	}
	recorded, err := c.Recall(first.Stream)
	if err != nil {
		return nil, err
	}
	return s, s.fatal(first, s.resume(recorded, first.From))
}

func (s *stream) resume(recorded *progress.Stream, from tailrace.Position) error {
	var cursor struct{ Transform *saved }
	switch err := json.Unmarshal(recorded.Source, &cursor); {
	case recorded.Position.Version != from.Version:
		return errors.New("the source does not start from the progress that it was given; give both the same")
	case err != nil || cursor.Transform == nil:
		return errors.New("the source's progress was recorded without it; " + Afresh)
	case cursor.Transform.Spec != s.Spec:
		return fmt.Errorf("its results were made as %s, and not as %s; %s", cursor.Transform.Spec, s.Spec, Afresh)
	}
	s.recorded, s.cursor, s.through = recorded.Source, recorded.Source, cursor.Transform.Through
	var bsn uint64
	bsn, s.filling, _ = s.Log.Reached(s.cursor)
	s.out.Silent = position(bsn, s.filling) < s.through
	return s.op.Resume(cursor.Transform.State)
}

// position numbers the places in a changelog: after a transaction, and after any existing rows that are as of it.
func position(bsn uint64, filling bool) uint64 {
	if filling {
		return 2 * bsn
	}
	return 2*bsn + 1
}

func (s *stream) fatal(b *tailrace.Batch, err error) error { return Failure(s.Name, b, s.state, err) }

// take takes the next batch, and returns one or more.
func (s *stream) take(b *tailrace.Batch) ([]tailrace.Batch, error) {
	cursor, err := s.process(b)
	if err := s.fatal(b, err); err != nil {
		return nil, err
	}
	batches := s.out.Finish(b, s.recorded, cursor)
	s.recorded = cursor
	return batches, nil
}

func (s *stream) process(b *tailrace.Batch) ([]byte, error) {
	if err := errors.Join(cascade.Refuse(b), flow.RefuseOmissions(b, nil)); err != nil {
		return nil, err
	}
	bsn, filling, _ := s.Log.Reached(b.Checkpoint.Cursor)
	if was, _, _ := s.Log.Reached(s.cursor); s.out.Silent && s.filling && bsn != was && !s.Reloads {
		return nil, fmt.Errorf("the table can no longer be read as of BSN %d; %s", was, Afresh)
	}
	if err := s.rows(b, filling); err != nil {
		return nil, err
	}
	if err := s.boundary(b, bsn, filling && (s.filling || len(b.Events) == 0)); err != nil {
		return nil, err
	}
	for i := range b.Events {
		if err := s.event(&b.Events[i]); err != nil {
			return nil, err
		}
	}
	if len(b.Events) > 0 {
		s.filling = true
		if err := s.boundary(b, bsn, filling); err != nil {
			return nil, err
		}
	}
	return s.hold(b.Checkpoint.Cursor, position(bsn, s.filling))
}

// boundary ends the existing rows if they are through, and the replay if it is.
func (s *stream) boundary(b *tailrace.Batch, bsn uint64, filling bool) error {
	if s.filling && !filling {
		s.replayUpTo(position(bsn, false))
		if err := s.commit(tailrace.Commit{BSN: bsn}); err != nil {
			return err
		}
	}
	s.filling = filling
	s.replayUpTo(position(bsn, filling) + 1)
	if filling || s.out.Silent {
		return nil
	}
	err := s.op.Settle(b.CaughtUp && !b.Partial)
	s.out.Commit(tailrace.Commit{Time: b.To.Time, BSN: bsn})
	return err
}

// replayUpTo ends the replay if a position has not been reached before.
func (s *stream) replayUpTo(position uint64) {
	if s.out.Silent && position > s.through {
		s.op.Resumed()
		s.out.Silent = false
	}
}

func (s *stream) event(e *tailrace.Event) error {
	if err := s.only(e.Origin); err != nil {
		return err
	}
	switch e.Kind {
	case tailrace.Create, tailrace.Alter, tailrace.Truncate, tailrace.Drop:
		return s.op.Event(e)
	case tailrace.Stop:
		return fmt.Errorf("%s has stopped: %s", e.Origin, e.Reason)
	}
	return fmt.Errorf("it cannot follow the %s of %s; %s", e.Kind, e.Origin, UseChangelog)
}

func (s *stream) only(origin tailrace.Name) error {
	if s.origin != (tailrace.Name{}) && s.origin != origin {
		return fmt.Errorf("it takes one table, and the source has %s and %s; give it a source of its own", s.origin, origin)
	}
	s.origin = origin
	return nil
}

func (s *stream) hold(after []byte, through uint64) ([]byte, error) {
	held, state, err := s.op.Hold(s.cursor, after)
	s.cursor = after
	if err != nil || !s.changelog {
		return after, err
	}
	if s.out.Silent {
		return s.recorded, nil
	}
	var given, fields map[string]json.RawMessage
	if err := json.Unmarshal(after, &given); err != nil || given[stateKey] != nil {
		return nil, errors.New("it comes after another transform that needs history; write that one's result to a table with a changelog, and read that")
	}
	if err := json.Unmarshal(held, &fields); err != nil {
		return nil, fmt.Errorf("rows came before the event that starts their table: %w", err)
	}
	fields[stateKey] = progress.Encode(saved{s.Spec, through, progress.Encode(state)})
	return progress.Encode(fields), nil
}
