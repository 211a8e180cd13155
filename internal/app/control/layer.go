package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
	"github.com/tailrace-io/tailrace/internal/warehouse"
	"github.com/tailrace-io/tailrace/internal/warehouse/changelog"
	"github.com/tailrace-io/tailrace/internal/warehouse/layer"
)

// LayerStatus is the state of one layer.
type LayerStatus struct {
	Name   string   `json:"name"`
	Inputs []string `json:"inputs"`
	// State is new, waiting, building, live, idle (no run lives), failing, stale, paused or stopped. Reason says why it is built, or what it waits for.
	State  string `json:"state"`
	Reason string `json:"reason"`
	// Step is the last that its table shows.
	Step uint64 `json:"step"`
	// Lag is in seconds, and counts from the sources' commits. It is nil where it is not known.
	Lag *float64 `json:"lag_seconds"`
	// Rows is nil where there is nothing to read, or they were not counted.
	Rows    *uint64 `json:"rows"`
	Changes uint64  `json:"changes"`
	MinBSN  *uint64 `json:"min_bsn"`
	MaxBSN  *uint64 `json:"max_bsn"`
	// Builds counts those that were begun. ReadRows and InputRows are about the one in progress.
	Builds     int         `json:"builds"`
	ReadRows   uint64      `json:"read_rows"`
	InputRows  uint64      `json:"input_rows"`
	StateBytes uint64      `json:"state_bytes"`
	LastErrors []LastError `json:"troubles"`
	Error      string      `json:"error"`
	// Refused is the fault of the definition in the file, in whose place the last good one runs.
	Refused string `json:"refused,omitempty"`
	// Assertion is set for a layer that is to stay empty.
	Assertion *Assertion `json:"assertion,omitempty"`
	// Streams names the progress of each of its branches.
	Streams []string `json:"-"`

	// view is the zero Name where readers have none.
	view tailrace.Name
}

// Edge says that a layer or an output reads a table or a layer.
type Edge struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// addLayers needs the status of the tables and the outputs.
func (s *Status) addLayers(view *progress.View, c *config.Config, owner *progress.Lease) error {
	entries, err := changelog.Entries(view)
	if err != nil {
		return err
	}
	observer, names := layer.NewObserver(), []tailrace.Name{}
	for _, t := range s.Tables {
		names = append(names, t.view)
		if t.State == string(tablestate.Stopped) && t.checked != nil { // it may never have had a view
			names = append(names, t.checked.Target)
		}
	}
	s.Layers, s.Edges = []LayerStatus{}, []Edge{}
	for _, l := range c.Layers {
		report, err := observer.Report(view, l)
		if err != nil {
			return err
		}
		status, err := layerStatus(view, l, report, owner)
		if err != nil {
			return err
		}
		status.Refused = c.Refused[l.Name].Fault
		for _, input := range status.Inputs {
			s.Edges = append(s.Edges, Edge{input, status.Name})
		}
		if entry, logged := entries[l.Name]; logged {
			status.MinBSN, status.MaxBSN = new(entry.Head.Min), new(entry.Head.Max)
		}
		s.Layers, names = append(s.Layers, status), append(names, l.Name)
	}
	slices.SortFunc(names, tailrace.Name.Compare)
	for _, name := range slices.Compact(names) {
		for _, o := range c.Outputs {
			if name != (tailrace.Name{}) && o.Sends(name) {
				s.Edges = append(s.Edges, Edge{name.String(), o.Name})
			}
		}
	}
	return nil
}

func layerStatus(view *progress.View, l *layer.Layer, r layer.Report, owner *progress.Lease) (LayerStatus, error) {
	s := LayerStatus{
		Name: l.Name.String(), State: cmp.Or(string(r.State), "new"), Reason: r.Reason, Step: r.Ran, Builds: r.Builds,
		ReadRows: r.Read, InputRows: r.Total, StateBytes: r.Bytes, Inputs: []string{}, LastErrors: []LastError{},
	}
	for _, name := range l.Reads {
		s.Inputs = append(s.Inputs, name.String())
	}
	s.Streams = l.Streams()
	stale := false
	for _, name := range append([]string{layer.StepStream}, s.Streams...) {
		stream, err := streamStatus(view, name, flowHeartbeat, owner)
		if err != nil {
			return s, err
		}
		s.LastErrors, stale = append(s.LastErrors, stream.LastErrors...), stale || stream.Stale
	}
	written, err := warehouse.Recall(view, l.Own().Stream())
	if err != nil {
		return s, err
	}
	s.Changes = written.Changes[s.Name]
	if written.Table(l.Name) != nil && written.Table(l.Name).Live != nil {
		s.view = l.Name
	}
	switch {
	case view.Paused(l.Own().Stream()):
		s.State, s.Reason, s.LastErrors = Paused, "", []LastError{}
	case r.State == layer.Stopped:
		s.Reason, s.Error = "", r.Reason
	case len(s.LastErrors) > 0:
		s.State = "failing"
	case stale && r.State != layer.Building: // one statement of a build may take long
		s.State = "stale"
	case owner != nil && r.Refreshing:
		s.State, s.Reason = string(layer.Live), ""
	case owner == nil && r.State == layer.Live:
		s.State = "idle"
	}
	return s, nil
}

// chooseLayers finds the layers that are waited for, and puts the tables that they read in place of their names.
func (w *waiter) chooseLayers() {
	w.observer = layer.NewObserver()
	w.layers = w.Config.Layers.Upstream(func(name tailrace.Name) bool {
		return len(w.Names) == 0 || slices.Contains(w.Names, name.String()) ||
			slices.ContainsFunc(w.named, func(o config.Output) bool { return o.Sends(name) })
	})
	w.timed = w.layers.ReadsClock()
	if len(w.Names) == 0 {
		return
	}
	w.Names = slices.DeleteFunc(slices.Clone(w.Names), func(name string) bool {
		return slices.ContainsFunc(w.layers, func(l *layer.Layer) bool { return l.Name.String() == name })
	})
	if slices.ContainsFunc(w.layers, func(l *layer.Layer) bool { return l.Refreshed() }) { // which may read any table
		w.Names = nil
		return
	}
	for _, table := range w.layers.Tables() {
		table, _ = warehouse.HistoryOf(table) // which is written with its table
		w.Names = append(w.Names, table.String())
	}
}

// pendingLayers is [waiter.pending] for the layers, once the tables have all that is waited for.
func (w *waiter) pendingLayers(ctx context.Context, view *progress.View) (string, error) {
	if len(w.layers) == 0 {
		return "", nil
	}
	if w.timed && (w.owner != nil || time.Since(w.began) < startGrace) { // with no run the clock stands still
		if ticked, err := w.observer.Ticked(view, w.began); err != nil || !ticked {
			return "the layers' clock" + lastErrorOf(view, layer.StepStream), err
		}
	}
	goal, err := w.observer.Goal(view, w.layers.Tables())
	if err != nil || goal == 0 {
		return "the layers' next step" + lastErrorOf(view, layer.StepStream), err
	}
	stopped := map[tailrace.Name]error{}
	var all []error
	for _, l := range w.layers {
		r, err := w.observer.Report(view, l)
		if err != nil {
			return "", err
		}
		if asked, err := w.refresh(ctx, view, l); asked || err != nil {
			return fmt.Sprintf("layer %s to be refreshed", l.Name), err
		}
		goal = max(goal, r.Built) // those that read it must have its new rows
		if i := slices.IndexFunc(l.Reads, func(name tailrace.Name) bool { return stopped[name] != nil }); i >= 0 {
			stopped[l.Name] = fmt.Errorf("layer %s %w with its input %s", l.Name, ErrStopped, l.Reads[i])
		} else if pending, err := w.pendingLayer(view, l, r, goal); errors.Is(err, ErrStopped) {
			stopped[l.Name] = err
		} else if pending != "" || err != nil {
			return fmt.Sprintf("layer %s, which %s", l.Name, pending), err
		}
		all = append(all, stopped[l.Name])
	}
	return "", errors.Join(all...)
}

// refresh asks once for a layer in ClickHouse's SQL to be computed again, and reports whether it has just done so.
func (w *waiter) refresh(ctx context.Context, view *progress.View, l *layer.Layer) (bool, error) {
	if !l.Refreshed() || w.owner == nil || slices.Contains(w.refreshed, l) || view.Paused(l.Own().Stream()) {
		return false, nil
	}
	_, requests := w.resyncLayer(l.Name.String())
	if err := w.Store.Put(ctx, requests...); err != nil {
		return false, err
	}
	w.refreshed = append(w.refreshed, l)
	return true, nil
}

func (w *waiter) pendingLayer(view *progress.View, l *layer.Layer, r layer.Report, goal uint64) (string, error) {
	if view.Paused(l.Own().Stream()) {
		return "", errPaused{"layer", l.Name.String()}
	}
	lastError := ""
	for _, u := range l.Units {
		written, err := warehouse.Recall(view, u.Stream())
		lastError = cmp.Or(lastError, lastErrorOf(view, u.Stream()))
		switch {
		case err != nil:
			return "", err
		case r.State == "" || w.owner != nil && written.Stream.Run != w.owner.Run || u.Shard == 0 && written.Digest != w.Sink.Digest():
			return "has not been started with this configuration" + lastError, nil
		case written.Stream.Busy || len(view.Under(progress.RequestPrefix(u.Stream()))) > 0:
			return "is being changed" + lastError, nil
		}
	}
	switch {
	case r.State == layer.Stopped && r.Step >= goal && (w.owner != nil || time.Since(w.began) > startGrace):
		if r.Held {
			return "", fmt.Errorf("layer %s %w: %s", l.Name, ErrStopped, r.Reason)
		}
		return "", fmt.Errorf("layer %s %w: %s; mend that, and run again or use tailrace resync %[1]s", l.Name, ErrStopped, r.Reason)
	case r.State == layer.Live && r.Ran >= goal:
		return "", nil
	case r.State == layer.Waiting:
		if hindrance, permanent, err := w.observer.Hindrance(view, l.Reads); err != nil {
			return "", err
		} else if permanent {
			return "", fmt.Errorf("layer %s %w: %s", l.Name, ErrStopped, hindrance)
		}
	case r.State == layer.Live:
		return fmt.Sprintf("is at step %d of %d%s", r.Ran, goal, lastError), nil
	}
	return fmt.Sprintf("is %s (%s)%s", r.State, r.Reason, lastError), nil
}

// resyncLayer returns the layer that goes by a name, and the requests to build it again.
func (p *Pipeline) resyncLayer(name string) (names []string, requests []*progress.Record) {
	for _, l := range p.Config.Layers {
		if l.Name.String() != name {
			continue
		}
		for _, u := range l.Units {
			requests = append(requests, progress.Request{Kind: progress.Resync, Origin: u.Table}.Record(u.Stream()))
		}
		names = append(names, name)
	}
	return names, requests
}
