package layer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// Peer is another pipeline in the warehouse, some of whose tables and layers are read in place.
type Peer struct {
	Pipeline string
	// Selects is given a name in the warehouse.
	Selects func(tailrace.Name) bool
}

// NewPeer checks what a pipeline, which goes by the name own, is to read of another.
func NewPeer(own, pipeline string, tables, exclude []string) (Peer, error) {
	if err := progress.CheckName(pipeline); err != nil {
		return Peer{}, err
	} else if pipeline == own {
		return Peer{}, fmt.Errorf("%q is this pipeline's own name; give each of the two pipelines a name of its own", own)
	}
	matcher, err := rules.Selection{Tables: tables, Exclude: exclude}.Compile()
	return Peer{pipeline, func(name tailrace.Name) bool {
		_, _, selected := matcher.Route(name)
		return selected
	}}, err
}

// Reads returns what the layers read of peers.
func (g Graph) Reads() progress.Reads {
	reads := progress.Reads{}
	for _, l := range g {
		for _, input := range l.Units[0].Inputs {
			if input.Peer != "" && !slices.Contains(reads[input.Peer], input.Name) {
				reads[input.Peer] = append(reads[input.Peer], input.Name)
			}
		}
	}
	return reads
}

// peers returns those that a unit reads.
func (u *Unit) peers() (names []string) {
	for _, input := range u.Inputs {
		if input.Peer != "" && !slices.Contains(names, input.Peer) {
			names = append(names, input.Peer)
		}
	}
	return names
}

// PeerTable is a table or a layer that a peer keeps.
type PeerTable struct {
	Name tailrace.Name
	// Stream is the one that writes it.
	Stream string
	// Log is nil where it has no changelog, and Coming then says that it may get one when its first copy ends.
	Log    *warehouse.LogStatus
	Coming bool
}

// Catalog is what a peer keeps, as of one view of its progress.
type Catalog struct {
	Tables map[tailrace.Name]*PeerTable
	// Starting says that some of its sources are yet to start or are copying, and so may not have told all of their tables.
	Starting bool

	pipeline string
	view     *progress.View
}

// ReadCatalog returns what a view of a peer's own progress says that it keeps.
func ReadCatalog(pipeline string, view *progress.View) (*Catalog, error) {
	c := &Catalog{Tables: map[tailrace.Name]*PeerTable{}, Starting: len(view.Streams()) == 0, pipeline: pipeline, view: view}
	for _, stream := range view.Streams() {
		recorded, _, err := view.Stream(stream)
		if err != nil {
			return nil, err
		}
		tables, err := warehouse.ReadTables(view, stream)
		if err != nil {
			return nil, err
		}
		if stream != StepStream && !IsStream(stream) {
			copying := slices.ContainsFunc(tables, func(t *warehouse.Table) bool { return t.Live == nil && t.Attempt != "" })
			c.Starting = c.Starting || recorded.Position.Version == 0 || copying
		}
		if name, isLayer := strings.CutPrefix(stream, layerStreams); isLayer && len(tables) == 0 {
			database, table, _ := strings.Cut(name, ".")
			c.add(tailrace.Name{Database: database, Table: table}, stream, true)
		}
		for _, t := range tables {
			if stored := cmp.Or(t.Live, t.Shadow); stored != nil && !t.Detached && stored.Schema.Name.Database != progress.Database {
				c.add(stored.Schema.Name, stream, t.Attempt != "" || recorded.Busy)
			}
		}
	}
	logs, err := logsWhere(view, func(name tailrace.Name) bool { return c.Tables[name] != nil })
	for name, log := range logs {
		c.Tables[name].Log = log
	}
	return c, err
}

func (c *Catalog) add(name tailrace.Name, stream string, coming bool) {
	if other := c.Tables[name]; other != nil { // another member of a merged table
		coming = coming || other.Coming
	}
	c.Tables[name] = &PeerTable{Name: name, Stream: stream, Coming: coming}
}

// Missing returns an error if the warehouse does not have the pipeline.
func (c *Catalog) Missing() error {
	if c.view.HasRun() {
		return nil
	}
	return fmt.Errorf("there is no pipeline %q in this warehouse; correct the name, or run that pipeline first", c.pipeline)
}

// Check returns why no layer can read a table, unless waiting may cure that.
func (c *Catalog) Check(name tailrace.Name) error {
	switch t := c.Tables[name]; {
	case c.Missing() != nil:
		return c.Missing()
	case t == nil && c.Starting:
	case t == nil:
		var names []string
		for other := range maps.Keys(c.Tables) {
			names = append(names, other.String())
		}
		slices.Sort(names)
		return fmt.Errorf("pipeline %q has no table or layer %s (the nearest is %s); correct the name, or add it to that pipeline",
			c.pipeline, name, cmp.Or(rules.Nearest(name.String(), names), "none"))
	case t.Log == nil && !t.Coming:
		return fmt.Errorf("pipeline %q keeps no changelog of %s; add tables: {%[2]s: {changelog: true}} to its configuration, "+
			"or name the table in its clickhouseio.WriteChangelogs, and start it again", c.pipeline, name)
	case t.Log != nil && t.Log.Rows != nil && t.Log.Rows.Tiering().DeleteAfter > 0:
		return fmt.Errorf("the rows of %s expire by delete_after with no change in its changelog; remove delete_after in pipeline %q",
			name, c.pipeline)
	}
	return nil
}

// Hindrance says why a table is not current, or returns "". Permanent says that waiting does not help.
func (c *Catalog) Hindrance(name tailrace.Name) (_ string, permanent bool, _ error) {
	if problem := c.Check(name); problem != nil {
		return problem.Error(), true, nil
	}
	t := c.Tables[name]
	if t != nil && IsStream(t.Stream) {
		switch at, err := recall(c.view, t.Stream); {
		case err != nil:
			return "", false, err
		case at.Fault != "" || at.State == Stopped:
			return fmt.Sprintf("its input %s has stopped in pipeline %q: %s", name, c.pipeline, cmp.Or(at.Fault, at.Reason)), true, nil
		case at.State != Live || at.Ran < at.Step:
			return fmt.Sprintf("its input %s is being built in pipeline %q, or waits for its own inputs", name, c.pipeline), false, nil
		}
	}
	if t == nil || t.Log == nil {
		return fmt.Sprintf("its input %s is being copied", name), false, nil
	}
	return NewObserver().Hindrance(c.view, []tailrace.Name{name})
}

// Feeds returns the streams of the peer's sources and layers that some tables are made from, however indirectly.
func (c *Catalog) Feeds(names []tailrace.Name) ([]string, error) {
	writers := map[string]string{}
	for _, stream := range c.view.Streams() {
		logs, err := warehouse.ReadLogs(c.view, stream)
		if err != nil {
			return nil, err
		}
		for _, log := range logs {
			if writers[log.Name.String()] == "" || log.Fed {
				writers[log.Name.String()] = stream
			}
		}
	}
	var streams []string
	add := func(stream string) {
		if stream != "" && !slices.Contains(streams, stream) {
			streams = append(streams, stream)
		}
	}
	for _, name := range names {
		if t := c.Tables[name]; t != nil {
			add(t.Stream)
		}
	}
	for i := 0; i < len(streams); i++ {
		if !IsStream(streams[i]) {
			continue
		}
		at, err := recall(c.view, streams[i])
		if err != nil {
			return nil, err
		}
		for input := range at.Logs {
			add(writers[input])
		}
	}
	slices.Sort(streams)
	return streams, nil
}

// Lagging returns one of some layers of a peer that has yet to take in all that the peer's tables had at the first call,
// or whose clock is before a moment; or nil. An observer serves one peer.
func (o *Observer) Lagging(c *Catalog, names []tailrace.Name, at time.Time) (*PeerTable, error) {
	ticked, err := o.Ticked(c.view, at)
	if err != nil {
		return nil, err
	}
	var stepped []tailrace.Name
	for name := range c.Tables {
		if _, included := o.steps.newest().Positions[name.String()]; included {
			stepped = append(stepped, name)
		}
	}
	for _, name := range names {
		t := c.Tables[name]
		if t == nil || !IsStream(t.Stream) {
			continue
		} else if !ticked {
			return t, nil
		}
		goal, err := o.Goal(c.view, stepped)
		if err != nil {
			return nil, err
		}
		if at, err := recall(c.view, t.Stream); err != nil || goal == 0 || at.Ran < goal {
			return t, err
		}
	}
	return nil, nil
}
