package check

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/source"
	"github.com/tailrace-io/tailrace/internal/state/finding"
	"github.com/tailrace-io/tailrace/internal/warehouse"
	"github.com/tailrace-io/tailrace/internal/warehouse/layer"
)

// checkLayers plans the layers over the sources' tables, and returns them as tables. Listed says that those are all.
// Results has the schemas of the queries in ClickHouse's SQL, as far as they are known.
func checkLayers(p *finding.Part, c *config.Config, tables []*table, listed bool, results map[tailrace.Name]*tailrace.Schema) (
	layers []*table, _ map[tailrace.Name]control.Planned,
) {
	schemas, indexes := inputsOf(tables)
	maps.Copy(schemas, results)
	byName, names := byTarget(tables), []string{}
	for _, t := range tables {
		names = append(names, t.Target.String())
	}
	for _, l := range c.Layers {
		names = append(names, l.Name.String())
	}
	for _, l := range c.Layers {
		for _, input := range l.Reads {
			of, historic := warehouse.HistoryOf(input)
			if c.PeerOf(input) != nil { // whose own check reports it
				continue
			} else if historic && byName[input] == nil && (byName[of] != nil || c.Layers.Find(of) != nil) {
				if layoutOf(c, of).History == nil {
					p.Add(finding.Problem, l.Name.String(), "it reads %s, but %s has no history; give it history: true under tables", input, of)
				}
			} else if byName[input] == nil && c.Layers.Find(input) == nil {
				unknownInput(p, l, input, tables, names, listed)
			} else if err := unreadable(c, input, byName[input]); err != "" {
				p.Add(finding.Problem, l.Name.String(), "it cannot read %s, %s", input, err)
			}
		}
	}
	planned := control.PlanLayers(c.Layers, schemas, indexes)
	p.Summary = fmt.Sprint(len(c.Layers), " defined")
	for _, l := range c.Layers {
		if err := planned[l.Name].Problem; err != nil {
			p.TableErrors(l.Name, err)
		} else if _, asked := results[l.ResultName()]; l.Refreshed() && !asked {
			p.Add(finding.Warning, l.Name.String(), "its query is checked only once the warehouse has all that it reads, as are the layers that read it")
		}
		found := source.Found{Origin: l.Name, Target: l.Name, Schema: schemas[l.Name]}
		layers = append(layers, &table{Found: found, source: l.Own().Stream(), layer: true})
	}
	return layers, planned
}

// describeQueries asks the warehouse for the schemas of the queries in ClickHouse's SQL. That of a faulty one is nil.
func (w *warehouseCheck) describeQueries(ctx context.Context, p *finding.Part, tables []*table) map[tailrace.Name]*tailrace.Schema {
	results, own := map[tailrace.Name]*tailrace.Schema{}, byTarget(tables)
	for _, l := range w.config.Layers {
		if !l.Refreshed() || w.pipeline == nil || !w.usable {
			continue
		}
		result, err := l.Describe(ctx, w.pipeline.Store.Pool)
		if err == nil {
			results[l.ResultName()] = result.Schema
		} else if !chconn.Missing(err) || !slices.ContainsFunc(l.Mentions(), func(name tailrace.Name) bool {
			return (own[name] != nil || w.config.Layers.Find(name) != nil) && w.isToCome(ctx, name)
		}) {
			results[l.ResultName()] = nil
			p.TableErrors(l.Name, err)
		}
	}
	return results
}

// isToCome reports whether a table is yet to be made in the warehouse.
func (w *warehouseCheck) isToCome(ctx context.Context, name tailrace.Name) bool {
	found, err := warehouse.Lookup(ctx, w.pipeline.Store.Cluster, name)
	return err == nil && len(found) == 0
}

func byTarget(tables []*table) map[tailrace.Name][]*table {
	byName := map[tailrace.Name][]*table{}
	for _, t := range tables {
		byName[t.Target] = append(byName[t.Target], t)
	}
	return byName
}

// inputsOf returns the schemas under which layers read some tables, and their further unique indexes.
func inputsOf(tables []*table) (_ map[tailrace.Name]*tailrace.Schema, indexes []catalog.Unique) {
	var labels []catalog.Labels
	for _, t := range tables {
		indexes, labels = append(indexes, t.Unique...), append(labels, t.Labels...)
	}
	schemas := map[tailrace.Name]*tailrace.Schema{}
	for name, members := range byTarget(tables) {
		schemas[name] = members[len(members)-1].Schema
		if schema, err := loggedSchema(members, name); err == nil {
			schemas[name] = schema
		}
	}
	return catalog.WithLabels(schemas, labels), indexes
}

func unknownInput(p *finding.Part, l *layer.Layer, input tailrace.Name, tables []*table, names []string, listed bool) {
	routed := slices.IndexFunc(tables, func(t *table) bool { return t.Origin == input })
	it := cmp.Or(l.File, "it")
	switch {
	case routed >= 0:
		p.Add(finding.Problem, l.Name.String(), "%s reads %s, but layers go by the name after routing; write %s", it, input, tables[routed].Target)
	case listed:
		p.Add(finding.Problem, l.Name.String(), "%s reads %s, which is neither a selected table nor a layer (the nearest is %s); "+
			"correct the name, or add the table to a source's tables", it, input, rules.Nearest(input.String(), names))
	default:
		p.Add(finding.Warning, l.Name.String(), "it reads %s, which is not known yet, so its columns are checked only once that appears", input)
	}
}

// unreadable returns why no layer can read a table, whose members are given unless it is a layer, or "".
func unreadable(c *config.Config, name tailrace.Name, members []*table) string {
	if layoutOf(c, name).Tiering.DeleteAfter > 0 {
		return "whose rows expire by delete_after with no change in its changelog; remove delete_after there, and give it to the layer"
	}
	if _, err := loggedSchema(members, name); err != nil {
		return "which can have no changelog: " + err.Error()
	}
	return ""
}

func layoutOf(c *config.Config, name tailrace.Name) rules.Layout {
	if of, err := rules.CompilePerTable(c.Layouts); err == nil {
		return of(name)
	}
	return rules.Layout{}
}
