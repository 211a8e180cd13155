// Package rowwise filters, maps and routes batches. It remembers nothing, and never changes the batch that it is given.
package rowwise

import (
	"fmt"
	"slices"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/state/flow"
)

// Step is something that is done to the tables that it matches, by their names at the source.
type Step struct {
	Matches func(origin tailrace.Name) bool
	// Rows maps rows. With keysOnly, their other columns have no meaning, and none may be left out.
	Rows func(r *tailrace.Rows, keysOnly bool) (*tailrace.Rows, error)
	// Event, where set, maps the Schema and the Sources of an event that has a schema.
	Event func(e *tailrace.Event) error
	// Overwrites, where set, says that the step computes some columns, and reports whether one is among them. Filters says
	// that it leaves rows out. A sink must know both to follow a cascade, since it does that without the step.
	Overwrites func(column string) bool
	Filters    bool
	// Multiplies says that a row becomes several, which a repair cannot find by the source's key.
	Multiplies bool
}

// Matcher compiles a pattern for tables.
func Matcher(pattern string) (func(tailrace.Name) bool, error) {
	return rules.CompilePerTable([]rules.PerTable[bool]{{Pattern: pattern, Options: true}})
}

// Apply returns the batch after the step. Its errors wrap flow.ErrFatal, since a replay would meet them again.
func (s Step) Apply(b tailrace.Batch) (tailrace.Batch, error) {
	if err := flow.RefuseOmissions(&b, s.Matches); err != nil {
		return b, Fatal(&b, err)
	}
	out := b
	out.Rows, out.Cascades = nil, s.Cascades(b.Cascades)
	for _, rows := range b.Rows {
		if s.Matches(rows.Schema.Origin) {
			var err error
			if rows, err = s.Rows(rows, false); err != nil {
				return out, Fatal(&b, err)
			}
		}
		if rows.Len() > 0 {
			out.Rows = append(out.Rows, rows)
		}
	}
	var err error
	if out.Events, err = s.Events(b.Events); err != nil {
		return out, Fatal(&b, err)
	}
	return out, nil
}

// Cascades notes in the links of some cascades what the step does to their tables.
func (s Step) Cascades(cascades []tailrace.Cascade) []tailrace.Cascade {
	cascades = slices.Clone(cascades)
	overwrites := func(columns []string) bool { return s.Overwrites != nil && slices.ContainsFunc(columns, s.Overwrites) }
	for i := range cascades {
		cascades[i].Links = slices.Clone(cascades[i].Links)
		for n := range cascades[i].Links {
			l := &cascades[i].Links[n]
			if s.Matches(l.Parent) && (s.Filters || overwrites(l.References)) {
				l.Untraced = "a transform filters or rewrites " + l.Parent.String()
			}
			if !s.Matches(l.Child) {
				continue
			}
			l.Filters, l.Computes = l.Filters || s.Filters, l.Computes || s.Overwrites != nil
			if overwrites(l.Columns) {
				l.Unmatched = "a transform rewrites " + l.Child.String()
			}
		}
	}
	return cascades
}

// Fatal returns the error that ends the run at a batch.
func Fatal(b *tailrace.Batch, cause error) error {
	if place := b.From.String(); place != "" {
		return fmt.Errorf("%s %w after %s: %w", b.Stream, flow.ErrFatal, place, cause)
	}
	return fmt.Errorf("%s %w: %w", b.Stream, flow.ErrFatal, cause)
}

// Events maps events. A table that a rename moves into or out of the step's reach holds rows of the wrong shape, so
// it is stopped first, which makes the sink ask for a new copy of it.
func (s Step) Events(events []tailrace.Event) (out []tailrace.Event, err error) {
	renamesBegin := 0
	for _, e := range events {
		matches := s.Matches(e.Origin)
		if e.Kind != tailrace.Rename {
			renamesBegin = len(out) + 1
		} else if matches != s.Matches(e.From) {
			out = slices.Insert(out, renamesBegin, tailrace.Event{
				Kind: tailrace.Stop, Origin: e.From, Version: e.Version,
				Reason: fmt.Sprintf("a transform applies to only one of its names, %s and %s", e.From, e.Origin),
			})
		}
		if matches && s.Multiplies && e.Kind == tailrace.Repair {
			e = tailrace.Event{Kind: tailrace.Stop, Origin: e.Origin, Version: e.Version, Reason: "some of its rows need repair, and a transform makes several of each"}
		}
		if matches {
			if err := s.event(&e); err != nil {
				return nil, err
			}
		}
		out = append(out, e)
	}
	return out, nil
}

func (s Step) event(e *tailrace.Event) (err error) {
	if e.Schema != nil && s.Event != nil {
		if err := s.Event(e); err != nil {
			return err
		}
	}
	if e.Keys != nil {
		if e.Keys, err = s.Rows(e.Keys, true); err != nil {
			return err
		}
	}
	if e.Rows != nil {
		e.Rows, err = s.Rows(e.Rows, false)
	}
	return err
}

// MendUpdates turns the halves of an update that do not belong together, because one is gone or the key has changed,
// into a delete and an insert. Rows whose indexes in origin are not adjacent were not adjacent before.
func MendUpdates(r *tailrace.Rows, origin []int) {
	var before, after []byte
	r.Ops = slices.Clone(r.Ops)
	for i := 0; i < len(r.Ops); i++ {
		switch r.Ops[i] {
		case tailrace.UpdateBefore:
			paired := i+1 < len(r.Ops) && r.Ops[i+1] == tailrace.UpdateAfter && (origin == nil || origin[i]+1 == origin[i+1])
			if paired && len(r.Schema.Key) > 0 {
				before, after = r.AppendKey(before[:0], i), r.AppendKey(after[:0], i+1)
				paired = string(before) == string(after)
			}
			if paired {
				i++
			} else {
				r.Ops[i] = tailrace.Delete
			}
		case tailrace.UpdateAfter:
			r.Ops[i] = tailrace.Insert
		}
	}
}

// call turns the panic of a user's function into an error.
func call[In, Out any](fn func(In) (Out, error), in In) (_ Out, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return fn(in)
}
