package layer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/sql/query"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

const (
	// MaxShards is the most shards that a layer may have.
	MaxShards = 64
	// DefaultMemory is what the caches and buffers of a layer, or of a shard, may take.
	DefaultMemory = 128 << 20
	// sharedMemory is the most that all units with no memory of their own take together, unless that leaves each too little.
	sharedMemory = 1 << 30
	// MinMemory is the least that they can do with.
	MinMemory = 16 << 20
)

// Spec defines a layer.
type Spec struct {
	query.Definition
	// File names that of its SQL, if it has one of its own.
	File string `json:"file,omitempty"`
	// Asserts says in words what is so while the layer is empty. It is set only for one that is meant to be.
	Asserts string `json:"asserts,omitempty"`
	// Shape is applied to the query's result.
	Shape rules.Shape `json:"shape,omitzero"`
	// Shards and Memory are 0 for their defaults.
	Shards int `json:"shards,omitempty"`
	Memory int `json:"memory,omitempty"`
	// Refresh, where it is set, says that SQL is ClickHouse's, and how long after one run of it the next is due.
	Refresh time.Duration `json:"refresh,omitempty"`
}

// Unit is one branch: a layer, one of its shards, or what gathers those. It travels with a job as JSON.
type Unit struct {
	Spec Spec   `json:"spec"`
	Zone string `json:"zone"`
	// Shard counts from 1, and is 0 for the unit that writes the layer's own table.
	Shard int `json:"shard,omitempty"`
	// Table is what it writes.
	Table  tailrace.Name `json:"table"`
	Inputs []Input       `json:"inputs"`
	// Memory is what its caches and buffers may take.
	Memory int `json:"memory,omitempty"`
}

// Input is a table that a unit reads.
type Input struct {
	Name tailrace.Name `json:"name"`
	// Stream is that of the unit which writes it, or "" for a source's table and for all that a peer has.
	Stream string `json:"stream,omitempty"`
	// Peer names the pipeline that writes it, if that is another.
	Peer string `json:"peer,omitempty"`
}

const (
	layerStreams = "layer:"
	shardStreams = "shard:"
)

// Stream returns the name of the unit's progress, which no source can have.
func (u *Unit) Stream() string {
	if u.Shard > 0 {
		return fmt.Sprintf("%s%d:%s", shardStreams, u.Shard, u.Spec.Name)
	}
	return layerStreams + u.Spec.Name.String()
}

func (u *Unit) gathers() bool { return u.Shard == 0 && u.Spec.Shards > 1 }

// digest sums up all that decides the unit's rows, beside its inputs.
func (u *Unit) digest() string {
	d := u.Spec.Definition
	if u.Spec.Refreshed() {
		return progress.Digest(d, u.Spec.Shape, u.Zone)
	} else if u.Spec.File != "" {
		d.SQL = query.Bare(d.SQL)
	}
	return progress.Digest(d, u.Spec.Shape, max(u.Spec.Shards, 1), u.Zone, u.Inputs)
}

// Layer is a Spec whose inputs are known.
type Layer struct {
	Spec
	// Reads names the tables and layers that its query does.
	Reads []tailrace.Name
	// Units has its shards, if any, and last the unit that writes its table.
	Units []*Unit
}

// after returns the names that it may read, whether or not it follows their changes.
func (l *Layer) after() []tailrace.Name {
	names := slices.Concat(l.Reads, l.Mentions())
	for i := range names {
		names[i], _ = warehouse.HistoryOf(names[i])
	}
	return names
}

// Own returns the unit that writes the layer's table.
func (l *Layer) Own() *Unit { return l.Units[len(l.Units)-1] }

// Streams returns the names of its units' progress.
func (l *Layer) Streams() (streams []string) {
	for _, u := range l.Units {
		streams = append(streams, u.Stream())
	}
	return streams
}

// Graph is the layers of a pipeline, each after those that it reads.
type Graph []*Layer

// Arrange checks all that can be told of some layers without their tables, and reports the problems together. An
// input that is none of these layers is read from the first peer that selects it, or else is the pipeline's own.
func Arrange(pipeline, zone string, specs []Spec, peers ...Peer) (Graph, error) {
	var (
		all      Graph
		problems []error
	)
	for _, spec := range specs {
		l := &Layer{Spec: spec}
		err := spec.Check()
		l.Reads, _ = spec.Inputs()
		if other := all.Find(spec.Name); other != nil {
			err = errors.New("two layers have this name: rename one")
			err = other.Locate(spec.Locate(err))
		}
		all = append(all, l)
		if err != nil {
			problems = append(problems, fmt.Errorf("layer %s: %w", spec.Name, err))
		}
	}
	var sorted Graph
	for i := 0; i < len(all) && len(problems) == 0; i++ {
		if err := all.place(all[i], nil, &sorted); err != nil {
			problems = append(problems, err)
		}
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	for _, l := range sorted {
		l.Units = sorted.units(l, pipeline, zone, peers)
	}
	sorted.shareMemory()
	return sorted, nil
}

// Locate puts the name of the layer's file, if it has one, before an error.
func (s Spec) Locate(err error) error {
	if err == nil || s.File == "" {
		return err
	}
	return fmt.Errorf("%s: %w", s.File, err)
}

// Check returns what can be told to be wrong without the columns of any table.
func (s Spec) Check() error {
	switch name := s.Name; {
	case name.Database == "" || name.Table == "" || strings.ContainsAny(name.String(), "/$\x00"):
		return errors.New("a layer's name is database.table, without / and $, as in dws.daily_revenue")
	case s.Shards < 0 || s.Shards > MaxShards:
		return fmt.Errorf("it can have 1 to %d shards", MaxShards)
	case s.Memory != 0 && s.Memory < MinMemory:
		return fmt.Errorf("it needs at least %d MB of memory", MinMemory>>20)
	case s.Tick != 0 && (s.Tick < MinTick || s.Tick > MaxTick || s.Tick%time.Second != 0):
		return fmt.Errorf("its tick is %s: give it whole seconds, from 1s to 24h", s.Tick)
	}
	_, err := s.Inputs()
	return err
}

// place appends a layer to sorted, after those that it reads. The path is the layers that wait for it.
func (g Graph) place(l *Layer, path []string, sorted *Graph) error {
	if at := slices.Index(path, l.Name.String()); at >= 0 {
		return fmt.Errorf("layer %s: it reads itself (%s reads %s): make one of these read the tables instead",
			l.Name, strings.Join(path[at:], " reads "), l.Name)
	} else if slices.Contains(*sorted, l) {
		return nil
	}
	for _, name := range l.after() {
		if input := g.Find(name); input != nil {
			if err := g.place(input, append(path, l.Name.String()), sorted); err != nil {
				return err
			}
		}
	}
	*sorted = append(*sorted, l)
	return nil
}

func (g Graph) units(l *Layer, pipeline, zone string, peers []Peer) (units []*Unit) {
	var inputs, parts []Input
	for _, name := range l.Reads {
		input := Input{Name: name}
		name, _ = warehouse.HistoryOf(name) // which is written with its table
		if upstream := g.Find(name); upstream != nil {
			input.Stream = upstream.Own().Stream()
		} else if i := slices.IndexFunc(peers, func(p Peer) bool { return p.Selects(name) }); i >= 0 {
			input.Peer = peers[i].Pipeline
		}
		inputs = append(inputs, input)
	}
	if l.Shards < 2 {
		return []*Unit{{Spec: l.Spec, Zone: zone, Table: l.Name, Inputs: inputs}}
	}
	for shard := 1; shard <= l.Shards; shard++ {
		table := tailrace.Name{Database: progress.Database, Table: fmt.Sprintf("shard_%s_%d", progress.Digest(pipeline, l.Name), shard)}
		u := &Unit{Spec: l.Spec, Zone: zone, Shard: shard, Table: table, Inputs: inputs}
		units, parts = append(units, u), append(parts, Input{Name: table, Stream: u.Stream()})
	}
	return append(units, &Unit{Spec: l.Spec, Zone: zone, Table: l.Name, Inputs: parts})
}

// Find returns the layer that has a name, or nil.
func (g Graph) Find(name tailrace.Name) *Layer {
	if i := slices.IndexFunc(g, func(l *Layer) bool { return l.Name == name }); i >= 0 {
		return g[i]
	}
	return nil
}

// Upstream returns the layers that are chosen, and all that those read, however indirectly.
func (g Graph) Upstream(chosen func(tailrace.Name) bool) Graph {
	var found Graph
	for _, l := range slices.Backward(g) {
		if chosen(l.Name) || slices.ContainsFunc(found, func(reader *Layer) bool { return slices.Contains(reader.after(), l.Name) }) {
			found = append(found, l)
		}
	}
	slices.Reverse(found)
	return found
}

// Tables returns all that the layers read but one another: the sources' tables, and what peers have.
func (g Graph) Tables() []tailrace.Name { return g.tables(func(Input) bool { return true }) }

// ownTables is [Graph.Tables] without those of peers.
func (g Graph) ownTables() []tailrace.Name {
	return g.tables(func(in Input) bool { return in.Peer == "" })
}

func (g Graph) tables(keep func(Input) bool) (tables []tailrace.Name) {
	for _, l := range g {
		for _, input := range l.Units[0].Inputs {
			if input.Stream == "" && keep(input) {
				tables = append(tables, input.Name)
			}
		}
	}
	slices.SortFunc(tables, tailrace.Name.Compare)
	return slices.Compact(tables)
}

// Logged returns patterns for the layers and their inputs, which all need a changelog.
func (g Graph) Logged() (patterns []string) {
	for _, l := range g {
		patterns = append(patterns, rules.Only(l.Name))
		if history := warehouse.HistoryName(l.Name); slices.ContainsFunc(g, func(reader *Layer) bool { return slices.Contains(reader.Reads, history) }) {
			patterns = append(patterns, rules.Only(history))
		}
	}
	for _, name := range g.ownTables() {
		patterns = append(patterns, rules.Only(name))
	}
	return patterns
}

// shareMemory gives each unit its own memory, or else its share of what all have.
func (g Graph) shareMemory() {
	var sharing []*Unit
	for _, l := range g {
		for _, u := range l.Units {
			u.Memory = u.Spec.Memory
			if u.Memory == 0 {
				sharing = append(sharing, u)
			}
		}
	}
	for _, u := range sharing {
		u.Memory = min(max(sharedMemory/len(sharing), MinMemory), DefaultMemory)
	}
}
