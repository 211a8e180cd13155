package control

import (
	"fmt"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
	"github.com/tailrace-io/tailrace/internal/warehouse/layer"
)

// Planned is a layer's plan, or why it has none. It has neither where the schema of an input is not known.
type Planned struct {
	*layer.Bound
	Problem error
}

// PlanLayers plans each layer over the schemas and indexes of some tables, and adds the layers' own schemas.
func PlanLayers(g layer.Graph, schemas map[tailrace.Name]*tailrace.Schema, indexes []catalog.Unique) map[tailrace.Name]Planned {
	planned := map[tailrace.Name]Planned{}
	for _, l := range g {
		known := !l.Refreshed() || schemas[l.ResultName()] != nil
		for _, input := range l.Reads {
			AddHistory(schemas, input)
			known = known && schemas[input] != nil
		}
		delete(schemas, l.Name)
		if !known {
			continue
		}
		bound, err := l.Bind(schemas, indexes)
		planned[l.Name] = Planned{bound, err}
		if err == nil {
			schemas[l.Name] = bound.Schema
		}
	}
	return planned
}

// PlanRecorded plans a layer over its inputs as the warehouse has them.
func (p *Pipeline) PlanRecorded(view *progress.View, l *layer.Layer) (Planned, error) {
	needed := p.Config.Layers.Upstream(func(name tailrace.Name) bool { return name == l.Name })
	schemas, err := layer.NewObserver().Schemas(view, needed.Tables())
	if err != nil {
		return Planned{}, err
	}
	indexes, labels, err := layer.Details(view, needed.Tables())
	return PlanLayers(needed, catalog.WithLabels(schemas, labels), indexes)[l.Name], err
}

// AddHistory adds the schema of a name, if that is missing and the history of one of some tables.
func AddHistory(schemas map[tailrace.Name]*tailrace.Schema, name tailrace.Name) {
	if of, named := warehouse.HistoryOf(name); named && schemas[of] != nil && schemas[name] == nil {
		if history, err := warehouse.HistorySchema(schemas[of]); err == nil {
			history.Origin, schemas[name] = name, history
		}
	}
}

// FindLayer returns the layer that goes by a name.
func FindLayer(g layer.Graph, name string) (*layer.Layer, error) {
	var names []string
	for _, l := range g {
		names = append(names, l.Name.String())
		if l.Name.String() == name {
			return l, nil
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s is not a layer: the configuration has none", name)
	}
	return nil, fmt.Errorf("%s is not a layer of this configuration; the nearest is %s", name, rules.Nearest(name, names))
}
