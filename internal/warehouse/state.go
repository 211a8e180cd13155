package warehouse

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// Table is the recorded state of one source table in the warehouse.
type Table struct {
	Origin tailrace.Name `json:"origin"`
	// Live is what readers see. Shadow, where set, takes the changes in its place until a copy ends.
	Live    *Storage `json:"live,omitempty"`
	Shadow  *Storage `json:"shadow,omitempty"`
	Attempt string   `json:"attempt,omitempty"`
	// Replayed says that its last copy is made of past changes, which its history has had.
	Replayed bool `json:"replayed,omitempty"`
	// Whole says that it began with all of its rows, so that a delete always finds one.
	Whole bool `json:"whole,omitempty"`
	// Incomplete says that it is known to lack rows, so that its records may take back some that it never had.
	Incomplete bool `json:"incomplete,omitempty"`
	// Detached says that it is halted because its source no longer selects it.
	Detached bool `json:"detached,omitempty"`
	// Halted says that it takes no changes until it is copied again.
	Halted bool `json:"halted,omitempty"`
	// Doubts has the keys of the requests to repair what cascades may have left behind in its last copy.
	Doubts []string `json:"doubts,omitempty"`

	// History is set where it is no table of the source's, but the history of one.
	History *History `json:"history,omitempty"`

	// copied is the version at which this writer ended its last copy.
	copied uint64
}

// target returns where the table's changes go, or nil.
func (t *Table) target() *Storage {
	switch {
	case t == nil || t.Halted:
		return nil
	case t.Shadow != nil:
		return t.Shadow
	}
	return t.Live
}

// settled reports whether a table, which may be nil, takes changes and is not being copied.
func (t *Table) settled() bool { return t.target() != nil && t.Attempt == "" }

// Tables is the large part of a writer's record.
type Tables struct {
	Tables []*Table `json:"tables"`
	// Histories are written as tables are, but no source knows of them.
	Histories []*Table   `json:"histories,omitempty"`
	Logs      []*Log     `json:"changelogs,omitempty"`
	Dropped   []*Dropped `json:"dropped,omitempty"`
	// Mirrors are the whole copies that the shards have.
	Mirrors []mirror `json:"mirrors,omitempty"`
	// Journal holds the tasks that the last events called for.
	Journal []task `json:"journal,omitempty"`
}

// Counters is the small part of a writer's record.
type Counters struct {
	// Digest is that of the configuration in force.
	Digest string `json:"digest"`
	// Done is the number of the journal's tasks that have run.
	Done int `json:"steps,omitempty"`
	// Heads has an entry for each of the Logs, in their order.
	Heads []*Head `json:"logs,omitempty"`
	// Changes counts the inserts, updates and deletes that were applied, by the table's name at the source.
	Changes map[string]uint64 `json:"changes,omitempty"`
}

// Recorded is all that the progress store holds of a stream's writer.
type Recorded struct {
	Stream progress.Stream
	Counters
	Tables
	// source is the large part of the source's checkpoint.
	source []byte
}

// Recall reads a writer's state. It is the caller's own.
func Recall(v *progress.View, name string) (*Recorded, error) {
	stream, tables, err := v.Stream(name)
	if err != nil {
		return nil, err
	}
	r := &Recorded{Stream: *stream, source: tables.Source}
	if err := r.decode(stream.Sink, tables.Sink); err != nil {
		return nil, progress.Damaged(progress.TablesKey(name), err)
	}
	return r, nil
}

func (r *Recorded) decode(counters, tables []byte) error {
	if len(tables) == 0 {
		return nil
	}
	if err := errors.Join(json.Unmarshal(counters, &r.Counters), json.Unmarshal(tables, &r.Tables)); err != nil {
		return err
	}
	if r.Done < 0 || r.Done > len(r.Journal) {
		return errors.New("its journal is cut short")
	}
	if err := r.check(); err != nil {
		return err
	}
	return r.checkHeads(r.Heads)
}

var errIncompleteLog = errors.New("a changelog's state is incomplete")

// checkHeads returns an error unless there is a head for each of the changelogs, which have been checked.
func (r *Tables) checkHeads(heads []*Head) error {
	if !slices.EqualFunc(r.Logs, heads, func(l *Log, h *Head) bool { return h != nil && h.ID == l.ID && len(h.Passes) == len(h.Lasts) }) {
		return errIncompleteLog
	}
	return nil
}

// check returns an error if what was decoded does not hold together.
func (r *Tables) check() error {
	for _, l := range r.Logs {
		if l == nil || len(l.Segments) == 0 || l.Shards < 1 || l.Rows != nil && l.Rows.Schema.Validate() != nil ||
			slices.ContainsFunc(l.Segments, func(g *Segment) bool { return g == nil || g.Storage == nil || g.Schema.Validate() != nil }) {
			return errIncompleteLog
		}
	}
	var storages []*Storage
	if slices.Contains(r.Dropped, nil) || slices.ContainsFunc(r.Histories, func(h *Table) bool { return h == nil || h.History == nil || h.Live == nil }) {
		return errors.New("a table's state is incomplete")
	}
	for _, t := range slices.Concat(r.Tables, r.Histories) {
		if t == nil || (t.Shadow != nil && t.Attempt == "") {
			return errors.New("a table's state is incomplete")
		}
		storages = append(storages, t.Live, t.Shadow)
	}
	for _, st := range r.Journal {
		if len(st.Names) == 0 {
			return errors.New("a step of its journal names no table")
		}
		for _, a := range st.Actions {
			storages = append(storages, a.Claim, a.Make, a.View, a.Grow)
		}
	}
	for _, s := range storages {
		if s == nil {
			continue
		}
		if err := s.Schema.Validate(); err != nil {
			return err
		}
	}
	return nil
}

// Table returns the table with a name at the source, or nil.
func (r *Recorded) Table(origin tailrace.Name) *Table {
	for _, t := range r.Tables.Tables {
		if t.Origin == origin {
			return t
		}
	}
	return nil
}
