package control

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/state/hidden"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
	"github.com/tailrace-io/tailrace/internal/warehouse"
	"github.com/tailrace-io/tailrace/internal/warehouse/layer"
)

// Leftover is something in the warehouse that the configuration no longer has.
type Leftover struct {
	// Name is what drop takes, and Kind is table, layer, history or changelog.
	Name   string `json:"name"`
	Kind   string `json:"kind"`
	Reason string `json:"reason"`
	// Expires is when a changelog goes by itself. It is nil for the rest, and until a run has found the changelog left.
	Expires *time.Time `json:"expires"`

	// table is its name in the warehouse, or that of its table. stream is "" where progress has no record of it.
	table  tailrace.Name
	stream string
	drop   warehouse.Drop
	// settled says that a run has already found it left over, or that it goes with its table.
	settled bool
}

const changelogKind, historyKind = "changelog", "history"

// selections returns, for each stream that the configuration has write to the warehouse, a test of the tables' names.
func (p *Pipeline) selections() (map[string]func(origin tailrace.Name) bool, error) {
	all := map[string]func(tailrace.Name) bool{}
	every := func(tailrace.Name) bool { return true }
	for _, g := range gates(p.Config) {
		if g.Kind != hidden.Source {
			continue
		}
		options, err := g.Rules.Options()
		if err != nil {
			return nil, err
		}
		all[g.Name] = func(origin tailrace.Name) bool { _, selected := options(origin); return selected }
	}
	for _, l := range p.Config.Layers {
		for _, u := range l.Units {
			all[u.Stream()] = every
		}
	}
	return all, nil
}

// leftovers returns those that progress has a record of.
func (p *Pipeline) leftovers(view *progress.View) ([]Leftover, error) {
	written, err := writers(view)
	if err != nil {
		return nil, err
	}
	selections, err := p.selections()
	if err != nil {
		return nil, err
	}
	all := []Leftover{}
	for _, stream := range slices.Sorted(maps.Keys(written)) {
		all = append(all, p.leftoversOf(stream, written[stream], selections[stream])...)
	}
	// The shards of layers go by themselves.
	return slices.DeleteFunc(all, func(l Leftover) bool { return l.table.Database == progress.Database }), nil
}

// leftoversOf returns those of one stream. Its test of names is nil if it has left the configuration.
func (p *Pipeline) leftoversOf(stream string, written *warehouse.Recorded, selects func(tailrace.Name) bool) (all []Leftover) {
	kept := map[tailrace.Name]bool{}
	for _, t := range written.Tables.Tables {
		stored := cmp.Or(t.Live, t.Shadow)
		if stored == nil {
			continue
		}
		l := Leftover{Name: stored.Schema.Name.String(), Kind: "table", table: stored.Schema.Name, stream: stream, drop: warehouse.Drop{Origin: t.Origin}}
		l.settled = t.Detached
		if stored.Schema.Merged {
			l.Name = t.Origin.String()
		}
		switch {
		case selects == nil && layer.IsStream(stream):
			l.Kind, l.Reason = "layer", "it has left the configuration"
		case selects == nil:
			l.Reason = "its source, " + stream + ", has left the configuration"
		case !selects(t.Origin):
			l.Reason = "the configuration no longer selects it"
		case t.Detached && !layer.IsStream(stream):
			l.Reason = "it is no longer replicated"
		default:
			kept[l.table] = true
			continue
		}
		all = append(all, l)
	}
	for _, h := range written.Histories {
		name := h.Live.Schema.Name
		of, _ := warehouse.HistoryOf(name)
		l := Leftover{Name: name.String(), Kind: historyKind, table: of, stream: stream, drop: warehouse.Drop{History: of}, settled: true}
		switch {
		case slices.ContainsFunc(all, func(table Leftover) bool { return table.table == of }):
			l.Reason = "its table is left over"
		case selects == nil || p.Sink.Layout(of).History == nil:
			l.Reason = "the configuration no longer asks for it"
		default:
			kept[name] = true
			continue
		}
		all = append(all, l)
	}
	for _, log := range written.Logs {
		l := Leftover{Name: warehouse.BinlogName(log.Name).String(), Kind: changelogKind, table: log.Name, stream: stream, drop: warehouse.Drop{Changelog: log.Name}}
		switch {
		case log.Rows != nil && !kept[log.Name]:
			l.Reason = "its table is left over"
		case selects == nil || !p.Sink.Changelog(log.Name).Enabled:
			l.Reason = "the configuration no longer asks for it"
		default:
			continue
		}
		if !log.Left.IsZero() {
			l.Expires = new(log.Expires())
		}
		l.settled = !log.Left.IsZero() || !kept[log.Name]
		all = append(all, l)
	}
	return all
}

// unrecordedLayers returns the layers that left the configuration under the first release, which forgot them.
func (p *Pipeline) unrecordedLayers(ctx context.Context, view *progress.View) (all []Leftover, _ error) {
	views, err := warehouse.Views(ctx, p.Store.Cluster, p.Config.Name)
	for _, name := range slices.SortedFunc(maps.Keys(views), tailrace.Name.Compare) {
		if stream := views[name]; layer.IsStream(stream) && view.Get(progress.StreamKey(stream)) == nil && p.Config.Layers.Find(name) == nil {
			all = append(all, Leftover{Name: name.String(), Kind: "layer", Reason: "it has left the configuration", table: name})
		}
	}
	return all, err
}

// addLeftovers also takes the tables out of a status that were left over and have been dropped.
func (p *Pipeline) addLeftovers(s *Status, view *progress.View) (err error) {
	s.Tables = slices.DeleteFunc(s.Tables, func(t TableStatus) bool {
		return !p.direct() && t.State == string(tablestate.Detached) && t.view == tailrace.Name{}
	})
	s.Leftovers, err = p.leftovers(view)
	return err
}

// tidy removes what outputs and layers that have left the configuration no longer need.
func (p *Pipeline) tidy(ctx context.Context) error {
	if p.direct() {
		return nil
	}
	if err := p.Unpin(ctx); err != nil {
		return err
	}
	if err := p.declareOutputs(ctx); err != nil {
		return err
	}
	return p.Config.Layers.Retire(ctx, p.Store, p.Config.LayerDir())
}

// ExpireLeftovers drops the changelogs of the sources and layers that have left the configuration, each when its time
// has come, which no branch would do. It returns when none is left, or ctx ends. The run must hold the lease.
func (p *Pipeline) ExpireLeftovers(ctx context.Context) {
	for !p.direct() {
		due, err := p.expireLeftovers(ctx)
		if err != nil && ctx.Err() == nil {
			slog.Warn("changelogs that have left the configuration stay for now", "error", err)
			due = []time.Time{time.Now().Add(time.Minute)}
		}
		if len(due) == 0 || retry.Sleep(ctx, time.Until(slices.MinFunc(due, time.Time.Compare))) != nil {
			return
		}
	}
}

func (p *Pipeline) expireLeftovers(ctx context.Context) (due []time.Time, _ error) {
	view, err := p.Store.View(ctx, 0)
	if err != nil {
		return nil, err
	}
	written, err := writers(view)
	if err != nil {
		return nil, err
	}
	selections, err := p.selections()
	if err != nil {
		return nil, err
	}
	for stream, recorded := range written {
		if selections[stream] != nil || len(recorded.Logs)+len(recorded.Dropped) == 0 {
			continue
		}
		times, err := warehouse.ExpireLeft(ctx, p.Store, stream)
		if err != nil {
			return nil, err
		}
		due = append(due, times...)
	}
	return due, nil
}
