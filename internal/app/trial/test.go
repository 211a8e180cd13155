// Package trial runs layers apart from their pipeline: over rows that are given as text, or over the warehouse's.
package trial

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/app/check"
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/base/setting"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/transform/changetext"
	"github.com/tailrace-io/tailrace/internal/warehouse/layer"
)

type schemas = map[tailrace.Name]*tailrace.Schema

// Tester runs the tests of a configuration's layers. It is safe for concurrent use.
type Tester struct {
	layers   layer.Graph
	zone     *time.Location
	declared check.Declaration
}

// Outcome is that of one file.
type Outcome struct {
	File string `json:"file"`
	// Checked counts the expectations that were met.
	Checked  int       `json:"checked"`
	Failures []Failure `json:"failures"`
}

// Failure is an expectation that was not met, or what kept a test from running.
type Failure struct {
	setting.Problem
	// Difference has the rows that are missing, after a -, and those that were not expected, after a +.
	Difference []string `json:"difference,omitempty"`
}

// NewTester reads the schemas that the configuration's files declare.
func NewTester(ctx context.Context, c *config.Config) (t *Tester, err error) {
	t = &Tester{layers: c.Layers}
	if t.zone, err = time.LoadLocation(c.TimeZone); err == nil {
		t.declared, err = check.Declared(ctx, c)
	}
	return t, err
}

// Run runs the test in a file.
func (t *Tester) Run(path string) Outcome {
	o := Outcome{File: path, Failures: []Failure{}}
	text, err := setting.ReadText(path, path)
	if err == nil {
		err = t.run(text, &o)
	}
	if problems, ok := errors.AsType[setting.Problems](err); ok {
		o.Failures = append(o.Failures, Failure{Problem: problems[0]})
	} else if at, ok := errors.AsType[changetext.LineError](err); ok {
		o.Failures = append(o.Failures, Failure{Problem: text.Problem(at.Line, at.Error())})
	} else if err != nil {
		o.Failures = append(o.Failures, Failure{Problem: setting.Problem{File: path, Message: err.Error()}})
	}
	return o
}

func (t *Tester) run(text setting.Text, o *Outcome) (err error) {
	steps, given, err := (&changetext.Script{Zone: t.zone, Known: t.schemaOf}).Parse(text.Lines)
	if err != nil {
		return err
	}
	var wanted []tailrace.Name
	for _, step := range steps {
		if _, err := control.FindLayer(t.layers, step.Layer.String()); err != nil {
			return changetext.At(step.Line, err)
		} else if given[step.Layer] != nil {
			return changetext.At(step.Line, fmt.Errorf("the test itself gives the rows of %s: expect those of a layer that reads it", step.Layer))
		}
		wanted = append(wanted, step.Layer)
	}
	needed, all, err := t.needs(wanted, given)
	if err != nil {
		return err
	}
	trial, err := needed.Try(all, t.indexes(all))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, trial.Close()) }()
	var tables changetext.Tables
	for _, l := range needed {
		if err := tables.Apply(tailrace.Batch{Events: []tailrace.Event{{Kind: tailrace.Create, Origin: l.Name, Schema: all[l.Name]}}}); err != nil {
			return err
		}
	}
	for _, step := range steps {
		if err := runStep(trial, &tables, step); err != nil {
			return changetext.At(step.Line, err)
		}
		switch difference, err := step.Difference(all[step.Layer], &tables); {
		case err != nil:
			return err
		case len(difference) == 0:
			o.Checked++
		default:
			message := step.Layer.String() + " lacks the rows with -, and has those with +"
			o.Failures = append(o.Failures, Failure{setting.Problem{File: text.File, Line: step.Line, Message: message}, difference})
		}
	}
	return nil
}

// runStep gives a step's changes to the layers, and keeps both theirs and those in tables.
func runStep(trial *layer.Trial, tables *changetext.Tables, step changetext.Step) error {
	if err := tables.Apply(step.Batches...); err != nil {
		return fmt.Errorf("in the changes above, %w", err)
	}
	for _, b := range step.Batches {
		for _, rows := range b.Rows {
			if err := trial.Apply(rows); err != nil {
				return err
			}
		}
	}
	return trial.Step(step.Time, func(rows *tailrace.Rows) error { return tables.Apply(tailrace.Batch{Rows: []*tailrace.Rows{rows}}) })
}

// needs returns the layers that have to be computed for some, and the schemas of what else they read.
func (t *Tester) needs(wanted []tailrace.Name, given schemas) (layer.Graph, schemas, error) {
	all := maps.Clone(t.declared.Schemas)
	maps.Copy(all, given)
	needed := t.layers.Needed(wanted, func(name tailrace.Name) bool { return given[name] != nil })
	for _, l := range needed {
		for _, input := range l.Reads {
			control.AddHistory(all, input)
			if all[input] == nil && needed.Find(input) == nil {
				return nil, nil, fmt.Errorf("layer %s: %w", l.Name, t.unknown(input))
			}
		}
	}
	return needed, all, nil
}

// indexes returns those of the tables that a test has not given other columns.
func (t *Tester) indexes(all schemas) []catalog.Unique {
	return slices.DeleteFunc(slices.Clone(t.declared.Indexes), func(x catalog.Unique) bool {
		return !slices.Equal(all[x.Table].Columns, t.declared.Schemas[x.Table].Columns)
	})
}

// schemaOf is [changetext.Script.Known].
func (t *Tester) schemaOf(name tailrace.Name, given schemas) (*tailrace.Schema, error) {
	needed, all, err := t.needs([]tailrace.Name{name}, given)
	if err != nil {
		return nil, err
	}
	planned := control.PlanLayers(needed, all, t.indexes(all))
	for _, l := range needed {
		if err := planned[l.Name].Problem; err != nil {
			return nil, fmt.Errorf("layer %s: %w", l.Name, err)
		}
	}
	if all[name] == nil {
		return nil, t.unknown(name)
	}
	return all[name], nil
}

func (t *Tester) unknown(name tailrace.Name) error {
	var names []string
	for known := range t.declared.Schemas {
		names = append(names, known.String())
	}
	for _, l := range t.layers {
		names = append(names, l.Name.String())
	}
	slices.Sort(names)
	return fmt.Errorf("the columns of %s are not known (the nearest name is %s): correct it, or list them as in table %[1]s key=id id:int64 note:text?%[3]s",
		name, rules.Nearest(name.String(), names), strings.Join(append([]string{""}, t.declared.Problems...), "; "))
}
