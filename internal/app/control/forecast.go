package control

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/source"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
	"github.com/tailrace-io/tailrace/internal/warehouse"
	"github.com/tailrace-io/tailrace/internal/warehouse/changelog"
	"github.com/tailrace-io/tailrace/internal/warehouse/layer"
)

// Action is one thing that a run would do.
type Action struct {
	// Action is copy, rewrite, build, rebuild, fill, erase, reveal or leave.
	Action string `json:"action"`
	Name   string `json:"name"`
	// Rows is about how many are read. It is nil where that is not known, or none are.
	Rows   *uint64 `json:"rows"`
	Reason string  `json:"reason"`
}

// forecast finds what a run of a configuration would do.
type forecast struct {
	config *config.Config
	// pipeline is nil, and view empty, where the warehouse is yet to be made.
	pipeline *Pipeline
	view     *progress.View
	actions  []Action
	// schemas and rows are those that the tables and layers will have, where they are known.
	schemas map[tailrace.Name]*tailrace.Schema
	rows    map[tailrace.Name]*uint64
	// names has all of them.
	names []tailrace.Name
	// indexes and labels are the details that the tables will have.
	indexes []catalog.Unique
	labels  []catalog.Labels
}

// Forecast returns what a run would do, given the tables that the checks have found of each source. It changes
// nothing. The pipeline is nil where the warehouse is yet to be made.
func Forecast(ctx context.Context, c *config.Config, p *Pipeline, found map[string][]*source.Found, survey Survey) ([]Action, error) {
	f := &forecast{
		config: c, pipeline: p, view: &progress.View{}, actions: []Action{},
		schemas: map[tailrace.Name]*tailrace.Schema{}, rows: map[tailrace.Name]*uint64{},
	}
	if err := f.readStored(ctx); err != nil {
		return nil, err
	}
	sources, err := readers(c).CompileSources(tailrace.Progress{})
	if err != nil {
		return nil, err
	}
	for _, s := range sources {
		_, from := FeedOf(s.Name)
		if err := f.addCopies(ctx, s, found[from]); err != nil {
			return nil, fmt.Errorf("source %s: %w", from, err)
		}
	}
	if err := errors.Join(f.addBuilds(), f.addRewrites(ctx), f.addFills(), f.addHidden(ctx, survey), f.addLeftovers()); err != nil {
		return nil, err
	}
	return slices.Compact(f.actions), nil
}

func (f *forecast) add(action, name string, rows *uint64, reason string) {
	f.actions = append(f.actions, Action{action, name, rows, reason})
}

// has reports whether something is to be done to a table or a layer.
func (f *forecast) has(name tailrace.Name) bool {
	return slices.ContainsFunc(f.actions, func(a Action) bool { return a.Name == name.String() })
}

func (f *forecast) stored() bool { return f.view.HasRun() && !f.config.Warehouse.None }

// readStored begins with the tables as they are.
func (f *forecast) readStored(ctx context.Context) (err error) {
	if f.pipeline == nil {
		return nil
	}
	f.view, err = f.pipeline.View(ctx, 0)
	if err != nil || f.config.Warehouse.None {
		return err
	}
	stored, err := warehouse.Stored(f.view)
	if err != nil {
		return err
	}
	if f.indexes, f.labels, err = layer.Details(f.view, f.config.Layers.Tables()); err != nil {
		return err
	}
	counts := map[tailrace.Name][]**uint64{}
	for name, s := range stored {
		f.schemas[name], counts[name] = s.Schema, []**uint64{new(*uint64)}
		if f.config.PeerOf(name) != nil {
			f.names = append(f.names, name)
		}
	}
	f.pipeline.countRows(ctx, counts)
	for name, count := range counts {
		f.rows[name] = *count[0]
	}
	return nil
}

func (f *forecast) addCopies(ctx context.Context, s *source.Source, tables []*source.Found) error {
	recorded, err := s.Recorded(f.view)
	if err != nil {
		return err
	}
	reasons := map[tailrace.Name]string{}
	for _, t := range tables {
		if _, selected := s.Route(t.Origin); !selected {
			continue
		}
		f.names = append(f.names, t.Target)
		if reason := copyReason(s, recorded, t.Origin); reason != "" {
			reasons[t.Origin] = reason
		}
		if !t.Merged && (reasons[t.Origin] != "" || f.schemas[t.Target] == nil) {
			f.schemas[t.Target] = t.Schema
			f.indexes = append(slices.DeleteFunc(f.indexes, func(x catalog.Unique) bool { return x.Table == t.Target }), t.Unique...)
			f.labels = append(slices.DeleteFunc(f.labels, func(x catalog.Labels) bool { return x.Table == t.Target }), t.Labels...)
		}
	}
	var estimates map[tailrace.Name]uint64
	origins := slices.SortedFunc(maps.Keys(reasons), tailrace.Name.Compare)
	if sizer, ok := s.Driver.(source.Sizer); ok && len(origins) > 0 {
		if estimates, err = sizer.Rows(ctx, origins); err != nil {
			return err
		}
	}
	for _, origin := range origins {
		target, _ := s.Route(origin)
		if rows, estimated := estimates[origin]; estimated && (f.rows[target] == nil || rows > *f.rows[target]) {
			f.rows[target] = &rows
		}
		if output, _ := FeedOf(s.Name); output != "" {
			reasons[origin] += ", for output " + output
		}
		f.add("copy", target.String(), f.rows[target], reasons[origin])
	}
	return nil
}

// copyReason says why a run would copy a table, or returns "".
func copyReason(s *source.Source, recorded *source.Recorded, origin tailrace.Name) string {
	at := slices.IndexFunc(recorded.Tables, func(t source.Table) bool { return t.Origin == origin && !t.Absent })
	switch {
	case recorded.Exempt != "" || !recorded.Begun && s.Start.Mode != rules.Initial:
		return ""
	case at < 0:
		return "first copy"
	}
	switch t := recorded.Tables[at]; {
	case t.State == tablestate.Detached:
		return "it is selected again"
	case t.Outdated:
		return "its route or options have changed"
	case t.State == tablestate.Stopped && !t.Hold:
		return "it had stopped"
	}
	return ""
}

func (f *forecast) addBuilds() error {
	schemas := catalog.WithLabels(f.schemas, f.labels)
	PlanLayers(f.config.Layers, schemas, f.indexes)
	for _, l := range f.config.Layers {
		f.names = append(f.names, l.Name)
		reason, err := l.Rebuild(f.view, schemas, f.indexes)
		if err != nil {
			return err
		} else if reason == "" {
			continue
		}
		action := "rebuild"
		if f.schemas[l.Name] == nil {
			action = "build"
		}
		f.add(action, l.Name.String(), f.total(l.Reads), reason)
	}
	return nil
}

// total returns the rows of some tables together, if all are known.
func (f *forecast) total(names []tailrace.Name) *uint64 {
	var total uint64
	for _, name := range names {
		if f.rows[name] == nil {
			return nil
		}
		total += *f.rows[name]
	}
	return &total
}

func (f *forecast) addRewrites(ctx context.Context) error {
	if !f.stored() {
		return nil
	}
	written, err := writers(f.view)
	if err != nil {
		return err
	}
	calendar, err := warehouse.ReadCalendar(ctx, f.pipeline.Store.Cluster)
	if err != nil {
		return err
	}
	for _, stream := range slices.Sorted(maps.Keys(written)) {
		for _, t := range written[stream].Tables.Tables {
			if t.Live == nil || f.has(t.Live.Schema.Name) || !slices.Contains(f.names, t.Live.Schema.Name) {
				continue
			}
			name := t.Live.Schema.Name
			if copied, rewritten := f.pipeline.Sink.Relayout(t.Live, calendar); copied {
				f.add("copy", name.String(), f.rows[name], "its types or its tiering have changed")
			} else if rewritten {
				f.add("rewrite", name.String(), f.rows[name], "its layout has changed")
			}
		}
	}
	return nil
}

func (f *forecast) addFills() error {
	if f.config.Warehouse.None { // each output has copies of its own
		return nil
	}
	names := slices.Compact(slices.SortedFunc(slices.Values(f.names), tailrace.Name.Compare))
	for _, o := range f.config.Outputs {
		read, err := changelog.Followed(f.view, o.Streams()[0])
		if err != nil {
			return err
		}
		for _, name := range names {
			if o.Start == rules.Initial && o.Sends(name) && !slices.Contains(read, name.String()) {
				f.add("fill", o.Name, f.rows[name], "it has yet to get "+name.String())
			}
		}
	}
	return nil
}

func (f *forecast) addHidden(ctx context.Context, survey Survey) error {
	if !f.view.HasRun() {
		return nil
	}
	review, err := f.pipeline.Review(ctx, survey)
	if err != nil {
		return err
	}
	erasures := f.pipeline.erasures(review)
	for _, stream := range slices.Sorted(maps.Keys(erasures)) {
		for _, e := range erasures[stream] {
			f.add("erase", e.Origin.String(), nil, "the stored values of "+strings.Join(e.Columns, ", ")+" are now hidden")
		}
	}
	for _, r := range review.Reveals {
		f.add("reveal", r.Name, nil, fmt.Sprintf("it %s, so this takes --reveal %s", r.Why, r.Name))
	}
	return nil
}

// addLeftovers adds those that the last run still kept current.
func (f *forecast) addLeftovers() error {
	if !f.stored() {
		return nil
	}
	left, err := f.pipeline.leftovers(f.view)
	for _, l := range left {
		if !l.settled {
			f.add("leave", l.Name, nil, l.Reason)
		}
	}
	for _, stream := range f.view.Streams() {
		name, _ := changelog.OutputOf(stream)
		if name != "" && f.view.Get(warehouse.PinPrefix+stream) != nil && !slices.ContainsFunc(f.config.Outputs, func(o config.Output) bool { return o.Name == name }) {
			f.add("leave", name, nil, "it has left the configuration, and its destination keeps what it has")
		}
	}
	return err
}
