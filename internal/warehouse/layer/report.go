package layer

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// Observer reads the state of layers from outside. It is not safe for concurrent use.
type Observer struct {
	steps steps
	// wanted has the tables' ends when [Observer.Goal] was first called, and goal is the step that was found for them.
	wanted map[tailrace.Name]position
	goal   uint64
}

// NewObserver returns an observer.
func NewObserver() *Observer { return &Observer{wanted: map[tailrace.Name]position{}} }

// Report is the recorded state of a layer, over all of its units.
type Report struct {
	// State is "" where a unit has not been started with its present definition. Reason says why it is built, what it
	// waits for, or why it has stopped.
	State  State
	Reason string
	// Held says that it has stopped for a row, and goes on by itself once that is mended.
	Held bool
	// Refreshing says that it is being built only because its time has come.
	Refreshing bool
	// Step is the last that all units have run or passed over, and Ran the last that the layer's table shows.
	Step, Ran uint64
	// Built is the step of its last build.
	Built uint64
	// Behind is the number of steps that it has yet to run, or 0 if those only move the clock. Time is that of Ran.
	Behind uint64
	Time   time.Time
	Builds int
	// Read and Total count the input rows of a build, and Bytes is the size of the state.
	Read, Total, Bytes uint64
}

// Report returns the state of a layer.
func (o *Observer) Report(view *progress.View, l *Layer) (r Report, _ error) {
	if err := o.steps.update(view); err != nil {
		return r, err
	}
	rank := map[State]int{Live: 1, Waiting: 2, Building: 3, "": 4, Stopped: 5}
	r.State, r.Step = Live, o.steps.newest().N
	var furthest uint64
	for _, u := range l.Units {
		c, err := recall(view, u.Stream())
		if err != nil {
			return r, err
		}
		outdated, err := u.lacksLabels(view, &c)
		if err != nil {
			return r, err
		}
		switch {
		case c.Digest != u.digest():
			c.State, c.Reason, c.Fault = "", "", ""
		case c.Fault != "":
			c.State, c.Reason = Stopped, c.Fault+"; it goes on by itself once that is mended"
		case c.State == Live && c.Ran < c.Step:
			c.State, c.Reason = Waiting, "an input is not current"
		case c.State == Live && outdated:
			c.State, c.Reason = Waiting, "the labels of an input's ENUM or SET have changed"
		}
		if rank[c.State] > rank[r.State] {
			r.State, r.Reason, r.Held, r.Refreshing = c.State, c.Reason, c.Fault != "", c.Reason == refreshReason
		}
		furthest = max(furthest, c.Step)
		r.Step, r.Ran, r.Time, r.Builds = min(r.Step, c.Step), c.Ran, c.Time, c.Builds
		r.Read, r.Total, r.Bytes, r.Built = r.Read+c.Read, r.Total+c.Total, r.Bytes+c.Bytes, max(r.Built, c.Built)
	}
	r.Behind = o.steps.newest().N - r.Step
	if s := within(o.steps.Tail, r.Step); s != nil && furthest == r.Step && !s.Clock.IsZero() && maps.Equal(s.Positions, o.steps.newest().Positions) {
		r.Behind = 0
	}
	if r.State != Waiting {
		return r, nil
	}
	hindrance, _, err := o.Hindrance(view, l.Reads)
	r.Reason = cmp.Or(hindrance, r.Reason)
	return r, err
}

// Rebuild says why a run would build a layer, given the schemas and indexes that its inputs will have, or returns "".
func (l *Layer) Rebuild(view *progress.View, schemas map[tailrace.Name]*tailrace.Schema, indexes []catalog.Unique) (string, error) {
	u := l.Units[0]
	c, err := recall(view, u.Stream())
	if err != nil {
		return "", err
	} else if reason := c.rebuildAtStart(u); reason != "" {
		return reason, nil
	}
	b, err := c.rebind(func(keyByIndex bool) (*Bound, error) { return u.bind(schemas, indexes, keyByIndex) })
	if err != nil || b.fingerprint() == c.Plan {
		return "", nil //nolint:nilerr // the checks report why it cannot be planned
	}
	return "its plan has changed", nil
}

// Hindrance says which of some tables is not current and why, or returns "". Permanent says that waiting does not help.
func (o *Observer) Hindrance(view *progress.View, tables []tailrace.Name) (_ string, permanent bool, _ error) {
	logs, err := findLogs(view, tables...)
	if err != nil {
		return "", false, err
	}
	for _, name := range tables {
		switch log := logs[name]; {
		case log == nil:
			return fmt.Sprintf("its input %s has no changelog: it does not exist, is not copied yet, or cannot have one", name), true, nil
		case log.Busy || log.Copying || log.Fed && !isCurrent(log):
			if !isCurrent(log) {
				return fmt.Sprintf("its input %s is being copied", name), false, nil
			}
		case log.Incomplete:
			return fmt.Sprintf("its input %s began without its existing rows, as start asked; copy them with tailrace resync %[1]s", name), true, nil
		case log.Rows == nil:
			return fmt.Sprintf("its input %s has been dropped", name), true, nil
		case !log.Fed:
			return fmt.Sprintf("its input %s has stopped", name), true, nil
		}
	}
	return "", false, nil
}

// Ticked reports whether there is a step at which the clocks of all layers show what they should at a moment, or later.
func (o *Observer) Ticked(view *progress.View, at time.Time) (bool, error) {
	err := o.steps.update(view)
	until := o.steps.newest().Until
	return until.IsZero() || until.After(at), err
}

// Goal returns a step that holds all that some tables had at the first call, or 0 while there is none.
func (o *Observer) Goal(view *progress.View, tables []tailrace.Name) (uint64, error) {
	if o.goal > 0 {
		return o.goal, nil
	}
	logs, err := findLogs(view, tables...)
	if err == nil {
		err = o.steps.update(view)
	}
	if err != nil {
		return 0, err
	}
	newest, reached := o.steps.newest(), true
	for name, log := range logs {
		if o.wanted[name].Log != log.ID {
			o.wanted[name] = endOf(log)
		}
		m := newest.Positions[name.String()]
		reached = reached && !log.Busy && (!log.Fed && !log.Copying && m == position{} ||
			log.Fed && m.Log == log.ID && m.BSN >= o.wanted[name].BSN && m.Segment == log.Current().ID)
	}
	if reached {
		o.goal = newest.N
	}
	return o.goal, nil
}

// Schemas returns the definitions of those of some tables that have a changelog.
func (o *Observer) Schemas(view *progress.View, tables []tailrace.Name) (map[tailrace.Name]*tailrace.Schema, error) {
	logs, err := findLogs(view, tables...)
	return schemas(logs), err
}
