package trial

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
	"github.com/tailrace-io/tailrace/internal/warehouse/layer"
)

// Preview gives emit the rows of a layer as the configuration defines it, beginning with an empty piece. It reads each
// table of the warehouse as it is at that moment, and writes nothing there.
func Preview(ctx context.Context, p *control.Pipeline, l *layer.Layer, emit func(*tailrace.Rows) error) (err error) {
	view, err := p.View(ctx, 0)
	if err != nil {
		return err
	}
	stored, err := warehouse.Stored(view)
	if err != nil {
		return err
	}
	current, err := currentLayers(view, p.Config.Layers)
	if err != nil {
		return err
	}
	needed := p.Config.Layers.Needed([]tailrace.Name{l.Name}, func(name tailrace.Name) bool { return name != l.Name && current[name] })
	all, inputs, err := findInputs(ctx, p, needed, stored)
	if err != nil {
		return err
	}
	indexes, labels, err := layer.Details(view, needed.Tables())
	if err != nil {
		return err
	}
	all = catalog.WithLabels(all, labels)
	trial, err := needed.Try(all, indexes)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, trial.Close()) }()
	for _, read := range inputs {
		if err := read(trial); err != nil {
			return err
		}
	}
	if err := emit(tailrace.NewRows(all[l.Name])); err != nil {
		return err
	}
	return trial.Step(time.Now(), func(rows *tailrace.Rows) error {
		if rows.Schema.Name != l.Name {
			return ctx.Err()
		}
		return emit(rows)
	})
}

// findInputs returns the schemas of what some layers read of the warehouse, and for each a function that gives it to a trial.
func findInputs(ctx context.Context, p *control.Pipeline, layers layer.Graph, stored map[tailrace.Name]*warehouse.Storage) (
	all schemas, inputs []func(*layer.Trial) error, _ error,
) {
	all = schemas{}
	for _, l := range layers {
		if l.Refreshed() {
			result, err := l.Describe(ctx, p.Store.Pool)
			if err != nil {
				return nil, nil, fmt.Errorf("layer %s: %w", l.Name, err)
			}
			all[l.ResultName()] = result.Schema
			inputs = append(inputs, func(t *layer.Trial) error { return result.Scan(ctx, p.Store.Pool, t.Apply) })
		}
		for _, name := range l.Reads {
			if layers.Find(name) != nil || all[name] != nil {
				continue
			} else if stored[name] == nil {
				return nil, nil, fmt.Errorf("layer %s reads %s, which is not whole in the warehouse; correct the name, "+
					"or have the pipeline copy it first, or use tailrace test", l.Name, name)
			}
			all[name] = &tailrace.Schema{Name: name, Origin: name, Columns: stored[name].Schema.Columns, Key: stored[name].Schema.Key}
			inputs = append(inputs, func(t *layer.Trial) error { return stored[name].Scan(ctx, p.Store.Cluster, t.Uses(all[name]), t.Apply) })
		}
	}
	return all, inputs, nil
}

// currentLayers finds those whose tables hold what the configuration defines, and so need not be computed.
func currentLayers(view *progress.View, layers layer.Graph) (map[tailrace.Name]bool, error) {
	current, observer := map[tailrace.Name]bool{}, layer.NewObserver()
	for _, l := range layers {
		report, err := observer.Report(view, l)
		if err != nil {
			return nil, err
		}
		current[l.Name] = report.State == layer.Live &&
			!slices.ContainsFunc(l.Reads, func(name tailrace.Name) bool { return layers.Find(name) != nil && !current[name] })
	}
	return current, nil
}
