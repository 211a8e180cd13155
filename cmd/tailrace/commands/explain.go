package commands

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/warehouse"
	"github.com/tailrace-io/tailrace/internal/warehouse/layer"
)

func init() { register(newExplainCommand) }

type explainCommand struct{ *app }

func newExplainCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "explain LAYER",
		Short: "Show a layer's plan, columns, key and the size of its state",
		Long: `Show a layer's plan, columns, key and the size of its state. It is planned over the sources' tables as they are now,
so it works before the first run too.`,
		Example:           `  tailrace explain dws.daily_revenue`,
		Args:              exactlyOne("the name of a layer, as in dws.daily_revenue"),
		ValidArgsFunction: a.complete(layerNames),
		RunE:              func(cmd *cobra.Command, args []string) error { return explainCommand{a}.Run(cmd.Context(), args[0]) },
	}
}

type explained struct {
	Name    string            `json:"name"`
	Columns []explainedColumn `json:"columns"`
	Key     []string          `json:"key"`
	Shards  int               `json:"shards"`
	Plan    string            `json:"plan"`
	// State is "new" before the first run.
	State      string `json:"state"`
	StateBytes uint64 `json:"state_bytes"`
}

type explainedColumn struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

func (c explainCommand) Run(ctx context.Context, name string) error {
	conf, err := c.load()
	if err != nil {
		return err
	}
	l, err := control.FindLayer(conf.Layers, name)
	if err != nil {
		return usageError{err}
	}
	report, p, err := inspect(ctx, conf)
	if err != nil {
		return err
	}
	defer p.Close()
	e := explained{Name: name, Key: []string{}, Shards: max(l.Shards, 1), State: "new"}
	planned := report.Layers[l.Name]
	if p != nil {
		if planned, err = e.addRecorded(ctx, p, l, planned); err != nil {
			return err
		}
	}
	if planned.Problem != nil {
		return fmt.Errorf("layer %s: %w", name, planned.Problem)
	} else if planned.Bound == nil {
		return fmt.Errorf("layer %s cannot be planned, since the columns of an input are not known; tailrace check says why", name)
	}
	sink, err := control.CompileSink(conf)
	if err != nil {
		return err
	}
	e.describe(planned.Bound, sink.Storage("", planned.Schema))
	return c.print(e, "%s", e.text())
}

// addRecorded takes the layer's state from progress, and its plan too if the sources could not give that.
func (e *explained) addRecorded(ctx context.Context, p *control.Pipeline, l *layer.Layer, planned control.Planned) (control.Planned, error) {
	view, err := p.View(ctx, 0)
	if err != nil {
		return planned, err
	}
	report, err := layer.NewObserver().Report(view, l)
	e.StateBytes = report.Bytes
	if report.State != "" {
		e.State = string(report.State)
	}
	if err != nil || planned != (control.Planned{}) {
		return planned, err
	}
	return p.PlanRecorded(view, l)
}

func (e *explained) describe(b *layer.Bound, stored *warehouse.Storage) {
	e.Plan = strings.TrimRight(b.Plan.Explain(), "\n")
	for _, c := range stored.Columns() {
		e.Columns = append(e.Columns, explainedColumn{c.Name, c.Type.String()})
	}
	for _, k := range b.Schema.Key {
		e.Key = append(e.Key, b.Schema.Columns[k].Name)
	}
}

func (e *explained) text() string {
	key := strings.Join(e.Key, ", ")
	if key == "" {
		key = "none: equal rows are kept as duplicates"
	}
	facts := [][]string{{"Layer", e.Name}, {"Key", key}, {"Shards", fmt.Sprint(e.Shards)}, {"State", e.State + ", " + formatBytes(e.StateBytes) + " on disk"}}
	columns := [][]string{{"COLUMN", "TYPE"}}
	for _, c := range e.Columns {
		columns = append(columns, []string{c.Name, c.Type})
	}
	return formatColumns(facts) + "\n\n" + formatColumns(columns) + "\n\n" + e.Plan
}
