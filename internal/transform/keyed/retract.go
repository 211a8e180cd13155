package keyed

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/cell"
	"github.com/tailrace-io/tailrace/internal/base/sequence"
	"github.com/tailrace-io/tailrace/internal/sql/operate"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/transform/derive"
)

// Retractor turns the upserts of one stream into true images. Other tables pass as they are.
type Retractor struct {
	// Limit is the bytes of rows that stay in memory.
	Limit int
	Log   derive.Log

	gate   sequence.Gate
	state  *operate.Scratch
	tables map[tailrace.Name]*table
}

type table struct {
	schema *tailrace.Schema
	// floor is the version at which the table was last emptied.
	floor uint64
	// rows has the last version of each key. That of a deleted row has no values, and is remembered so that an old upsert
	// cannot bring it back.
	rows *operate.Map
}

// Process takes a batch, and returns nil for a repeat.
func (r *Retractor) Process(b tailrace.Batch) (*tailrace.Batch, error) {
	if b.Copy == nil {
		admitted, err := derive.Admit(&r.gate, &b)
		if !admitted {
			return nil, err
		}
		if b.Seq == 0 {
			r.forget()
		}
	}
	if r.state == nil {
		r.state, r.tables = operate.NewScratch(r.Limit), map[tailrace.Name]*table{}
	}
	if err := derive.Failure("transforms.Retract", &b, r.state, r.process(&b)); err != nil {
		r.Close()
		return nil, err
	}
	return &b, nil
}

// Close drops the stream's state.
func (r *Retractor) Close() {
	r.forget()
	r.gate = sequence.Gate{}
}

func (r *Retractor) forget() {
	if r.state != nil {
		r.state.Reset()
	}
	r.state, r.tables = nil, nil
}

var errCopy = errors.New("a copy's rows are spread over several branches; " + derive.UseChangelog)

func (r *Retractor) process(b *tailrace.Batch) error {
	if err := flow.RefuseOmissions(b, nil); err != nil {
		return err
	}
	if b.Copy == nil && b.Seq == 0 && b.From.Version > 0 {
		if _, _, changelog := r.Log.Reached(b.Checkpoint.Cursor); !changelog {
			return errors.New("the source resumes, and cannot give the earlier rows again; " + derive.UseChangelog + ", whose images are true")
		}
	}
	all := b.Rows
	b.Rows, b.Events = nil, slices.Clone(b.Events)
	made := map[*table]*tailrace.Rows{}
	for _, rows := range all {
		if !rows.Schema.Upserts {
			b.Rows = append(b.Rows, rows)
			continue
		} else if b.Copy != nil {
			return errCopy
		}
		t := r.tables[rows.Schema.Origin]
		if t == nil {
			return fmt.Errorf("rows of %s came before any event that starts the table", rows.Schema.Origin)
		}
		if made[t] == nil {
			made[t] = tailrace.NewRows(t.schema)
			b.Rows = append(b.Rows, made[t])
		}
		if err := t.apply(rows, made[t]); err != nil {
			return err
		}
	}
	b.Rows = slices.DeleteFunc(b.Rows, func(rows *tailrace.Rows) bool { return rows.Len() == 0 })
	for i := range b.Events {
		if err := r.event(&b.Events[i]); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) apply(in, out *tailrace.Rows) error {
	places := make([]int, len(in.Columns))
	for i, c := range in.Schema.Columns {
		places[i] = t.schema.Index(c.Name)
		if places[i] < 0 || cell.TypeName(c) != cell.TypeName(t.schema.Columns[places[i]]) {
			return fmt.Errorf("an upsert to %s has a column %q of type %s, which the table has not", t.schema.Name, c.Name, cell.TypeName(c))
		}
	}
	for _, k := range t.schema.Key {
		if !slices.Contains(places, k) {
			return fmt.Errorf("an upsert to %s lacks %q, which is part of its key", t.schema.Name, t.schema.Columns[k].Name)
		}
	}
	for row, op := range in.Ops {
		if op == tailrace.UpdateBefore {
			continue
		}
		values := make([]any, len(t.schema.Columns))
		for i, place := range places {
			values[place] = cell.At(in, i, row)
		}
		key, next := cell.Key(values, t.schema.Key), operate.Item{Number: in.Versions[row]}
		old, known := t.rows.Get(key, "")
		if known && next.Number <= old.Number || next.Number < t.floor {
			continue
		}
		for i, value := range old.Values {
			if !slices.Contains(places, i) {
				values[i] = value
			}
		}
		if op != tailrace.Delete {
			next.Values = values
		}
		if err := images(out, next.Number, old.Values, next.Values); err != nil {
			return fmt.Errorf("%s: %w", cell.Describe(tailrace.Change{Schema: t.schema, Values: values}), err)
		}
		t.rows.Put(key, "", next)
	}
	return nil
}

func images(out *tailrace.Rows, version uint64, before, after []any) error {
	switch {
	case before == nil && after == nil:
		return nil
	case before == nil:
		return cell.AddRow(out, tailrace.Insert, version, after)
	case after == nil:
		return cell.AddRow(out, tailrace.Delete, version, before)
	}
	return errors.Join(cell.AddRow(out, tailrace.UpdateBefore, version, before), cell.AddRow(out, tailrace.UpdateAfter, version, after))
}

func vouched(s *tailrace.Schema) *tailrace.Schema {
	out := *s
	out.Upserts = false
	return &out
}

func (r *Retractor) event(e *tailrace.Event) error {
	t, upserts := r.tables[e.Origin], e.Schema != nil && e.Schema.Upserts
	if upserts {
		e.Schema = vouched(e.Schema)
		if e.Before != nil {
			e.Before = vouched(e.Before)
		}
	}
	if t != nil && (e.Kind == tailrace.Create || e.Kind == tailrace.Drop || e.Kind == tailrace.Truncate) {
		t.rows.Clear()
	}
	switch {
	case !upserts && t == nil:
	case e.Kind == tailrace.Create && upserts && len(e.Schema.Key) == 0:
		return fmt.Errorf("%s has upserts, but no key", e.Origin)
	case e.Kind == tailrace.Create && upserts:
		r.tables[e.Origin] = &table{schema: e.Schema, floor: e.Version, rows: r.state.NewMap(e.Schema.Columns)}
	case e.Kind == tailrace.Create || e.Kind == tailrace.Drop:
		delete(r.tables, e.Origin)
	case e.Kind == tailrace.Truncate:
		t.floor = e.Version
	case e.Kind == tailrace.Alter && t != nil:
		return t.alter(e, r.state)
	case e.Kind != tailrace.Stop:
		return fmt.Errorf("it cannot follow the %s of %s; %s", e.Kind, e.Origin, derive.UseChangelog)
	}
	return nil
}

func (t *table) alter(e *tailrace.Event, state *operate.Scratch) (err error) {
	for _, k := range e.Schema.Key {
		from := e.Sources[k].From
		if from < 0 || t.schema.Columns[from].Scale != e.Schema.Columns[k].Scale && e.Schema.Columns[k].Kind == tailrace.Decimal {
			return fmt.Errorf("it cannot follow a change to the key of %s; %s", e.Origin, derive.UseChangelog)
		}
	}
	rows := state.NewMap(e.Schema.Columns)
	for key, item := range t.rows.All() {
		if item.Values != nil {
			item.Values, err = cell.Alter(item.Values, e)
		}
		if err != nil {
			return err
		}
		rows.Put(key, "", item)
	}
	t.rows.Clear()
	t.schema, t.rows = e.Schema, rows
	return nil
}
