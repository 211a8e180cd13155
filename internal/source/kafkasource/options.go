package kafkasource

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/sql/shape"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// options are a table's columns, exclude_columns, where and set, with the zone of their expressions.
type options struct {
	Shape rules.Shape `json:"shape"`
	Zone  string      `json:"zone,omitempty"`
}

func (o options) equal(other options) bool { return progress.Digest(o) == progress.Digest(other) }

// optionsOf returns those that the configuration gives a name.
func (s *Source) optionsOf(name tailrace.Name) options {
	o := options{Shape: s.shape(name)}
	if o.Shape.Where != "" || len(o.Shape.Set) > 0 {
		o.Zone = s.Zone
	}
	return o
}

func (o options) compile(schema *tailrace.Schema) (*shape.Plan, error) {
	zone, err := time.LoadLocation(o.Zone)
	if err != nil {
		return nil, err
	}
	return shape.CompileSchema(schema, o.Shape, zone)
}

// prepare plans the table's options for its columns.
func (t *Table) prepare() (err error) {
	t.fits, t.plan, t.output = nil, nil, t.Schema
	if t.Options.equal(options{}) {
		return nil
	}
	if t.plan, err = t.Options.compile(t.Schema); err != nil {
		return err
	}
	output := *t.plan.Output
	output.Origin, output.Upserts, t.output = t.Schema.Origin, true, &output
	return nil
}

func (t *Table) reads(column int) bool {
	return t.plan == nil || slices.Contains(t.plan.Inputs, column)
}

// alterTo returns where the output's columns come from once the table has become next, given the same of its own columns.
// That is nil if its rows cannot tell. It is an error if a column that was hidden would show under a new name.
func (t *Table) alterTo(next *Table, sources []tailrace.ColumnSource) ([]tailrace.ColumnSource, error) {
	if t.plan == nil && next.plan == nil {
		return sources, nil
	}
	before, beforeErr := t.Options.compile(t.Schema)
	after, afterErr := next.Options.compile(next.Schema)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return nil, err
	}
	if exposed := shape.Exposes(before, after, sources); len(exposed) > 0 && t.Options.equal(next.Options) {
		return nil, fmt.Errorf("a hidden column has been renamed to %q: hide that name too", exposed)
	}
	shaped, derivable := shape.Alter(before, after, sources)
	if !derivable || t.Options.Zone != next.Options.Zone && t.Options.Zone != "" && next.Options.Zone != "" {
		return nil, nil
	}
	return shaped, nil
}

// appendShaped adds what the options make of one change. A row that fails where is deleted, since it may have passed before.
func (t *Table) appendShaped(to, one *tailrace.Rows) error {
	shaped, op := tailrace.NewRows(t.output), one.Ops[0]
	if op != tailrace.Delete {
		var err error
		if shaped, err = t.plan.ApplyWhole(one); err != nil {
			return err
		}
	}
	for i := range to.Columns {
		column := &t.output.Columns[i]
		switch {
		case shaped.Len() > 0:
			to.Columns[i].Append(column, shaped.Columns[i].Cell(column.Width(), 0), shaped.Columns[i].Null(0))
		case slices.Contains(t.output.Key, i):
			v := &one.Columns[t.Schema.Index(column.Name)]
			to.Columns[i].Append(column, v.Cell(column.Width(), 0), v.Null(0))
		default:
			to.Columns[i].Append(column, nil, true)
		}
	}
	if shaped.Len() == 0 {
		op = tailrace.Delete
	}
	to.Ops, to.Versions = append(to.Ops, op), append(to.Versions, one.Versions[0])
	return nil
}

// keptOf returns the names of those of some omitted columns that the sink has to look up. It is an error if the options
// need one now: an expression cannot wait for it, and a row that enters where has no earlier one.
func (t *Table) keptOf(omitted []int, op tailrace.Op) (names []string, _ error) {
	for _, i := range omitted {
		name := t.Schema.Columns[i].Name
		switch {
		case !t.reads(i):
		case t.plan == nil || t.Options.Shape.Where == "" && !t.plan.Computes(i):
			names = append(names, name)
		case op != tailrace.Delete:
			return nil, fmt.Errorf("the message lacks the unchanged value of %q, which where and set cannot do without: %s", name, flow.OmittedRemedy)
		}
	}
	return names, nil
}
