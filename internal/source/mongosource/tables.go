package mongosource

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
)

// listing is the collections that a server had at some time up to at. Once the stream has come so far, it holds for
// every name that no event has touched since it was made; the events have settled the others.
type listing struct {
	collections []Collection
	at          Time
	touched     map[tailrace.Name]bool
}

func (s *Server) list(ctx context.Context) (*listing, error) {
	all, err := s.Collections(ctx)
	if err != nil {
		return nil, err
	}
	l := &listing{collections: slices.DeleteFunc(all, func(c Collection) bool { return !c.Followed() }), touched: map[tailrace.Name]bool{}}
	l.at, err = s.Head(ctx)
	return l, err
}

// due reports whether the listing, which may be nil, can be used.
func (l *listing) due(through Time) bool { return l != nil && through >= l.at }

func (l *listing) touch(name tailrace.Name) {
	if l != nil {
		l.touched[name] = true
	}
}

// reconcile makes the tables those of the listing.
func (r *reader) reconcile() {
	r.convert()
	l, listed := r.listing, map[tailrace.Name]bool{}
	for _, c := range l.collections {
		listed[c.Name] = true
	}
	for _, t := range r.sorted() {
		if !listed[t.Origin] && !l.touched[t.Origin] {
			r.drop(t)
		}
	}
	for _, c := range l.collections {
		switch t := r.tables[c.Name]; {
		case l.touched[c.Name]:
		case t != nil && t.Missing, t == nil && (r.Start.Mode == rules.Initial || r.Gap):
			r.copy(r.add(c.Name, c.uuid), "")
		case t == nil:
			r.create(r.add(c.Name, c.uuid))
		case t.UUID != c.uuid:
			if t.UUID != "" && t.followed() {
				r.again(t, "the server has another collection under its name")
			}
			t.UUID, r.tablesDiffer = c.uuid, true
		}
	}
	r.listing, r.Listed, r.Gap, r.moved = nil, true, false, true
}

// reconfigure brings a recorded table under the configuration of a new run.
func (r *reader) reconfigure(t *Table) {
	target, selected := r.Route(t.Origin)
	switch {
	case !selected && t.State != tablestate.Detached:
		detached := t.Detach("")
		detached.Reason = "it is no longer selected"
		r.announce(t, detached)
	case !selected, t.Hold, t.Missing:
	case !t.followed():
		t.UUID = ""
		r.renew(t, "it has missed changes")
	default:
		if options := t.Options; r.prepare(t) && (t.Options != options || t.Target != target) {
			r.renew(t, "its options have changed")
		}
	}
}

// takeCreations starts the tables of the collections that a transaction creates. Views have no UUID.
func (r *reader) takeCreations(t *transaction) {
	for _, e := range t.events {
		if e.op != opCreate || e.uuid == "" {
			continue
		}
		if _, selected := r.Route(e.name); selected && (r.tables[e.name] == nil || r.tables[e.name].UUID != e.uuid) {
			r.convert()
			r.listing.touch(e.name)
			if r.server.sharded { // it may be one that has moved, with its documents
				r.again(r.add(e.name, e.uuid), movedReason)
				continue
			}
			r.create(r.add(e.name, e.uuid))
			r.tables[e.name].Exact = t.wall
		}
	}
}

const movedReason = "it has been made, resharded or moved"

// moves returns the new UUIDs under which a transaction changes collections of a sharded cluster.
func (r *reader) moves(t *transaction) (moved map[*Table]string) {
	for i := 0; i < len(t.events) && r.server.sharded; i++ {
		e := &t.events[i]
		if table := r.tables[e.name]; e.ofDocument() && table.followed() && r.tableOf(e) == nil {
			if moved == nil {
				moved = map[*Table]string{}
			}
			moved[table] = e.uuid
		}
	}
	return moved
}

func (r *reader) takeMoves(t *transaction) {
	for table, uuid := range r.moves(t) {
		r.convert()
		r.listing.touch(table.Origin)
		table.UUID = uuid
		r.again(table, movedReason)
	}
}

// takeEvents follows what else a transaction does to whole collections.
func (r *reader) takeEvents(t *transaction) {
	if t.plain() {
		return
	}
	r.convert()
	for name := range t.outgrown {
		if table := r.tables[name]; table.followed() {
			r.again(table, r.outgrownReason())
		}
	}
	for _, e := range t.events {
		switch e.op {
		case opDrop:
			r.listing.touch(e.name)
			r.drop(r.tables[e.name])
		case opRename:
			r.listing.touch(e.name)
			r.listing.touch(e.to)
			r.rename(r.tables[e.name], e.to, e.uuid)
		}
	}
}

// rename moves a table, which may be nil, if its rows are right for the new name. Otherwise that is copied.
func (r *reader) rename(from *Table, name tailrace.Name, uuid string) {
	if _, selected := r.Route(name); !selected {
		r.drop(from)
		return
	}
	to := r.add(name, uuid)
	plan, err := r.Plan(name)
	if from == nil || from.State != tablestate.Live || r.Ahead[from.Origin.String()] >= r.Through || r.server.wire < wire70 ||
		err != nil || plan.options != from.Options || to.State == tablestate.Copying || r.direct {
		r.drop(from)
		r.again(to, "another collection was renamed to it")
		return
	}
	delete(r.tables, from.Origin)
	*to = *from
	to.Origin, to.Target, to.UUID, to.plan = name, plan.Schema.Name, uuid, plan
	r.announce(to, tailrace.Event{Kind: tailrace.Rename, From: from.Origin, Schema: plan.Schema})
}

// add returns the table of a collection, which it makes if there is none.
func (r *reader) add(origin tailrace.Name, uuid string) *Table {
	if r.tables[origin] == nil {
		target, _ := r.Route(origin)
		r.tables[origin] = &Table{Status: tablestate.Status{Origin: origin, Target: target}}
	}
	r.tables[origin].UUID, r.tablesDiffer = uuid, true
	return r.tables[origin]
}

// announce adds an event. The table's changes must have been converted.
func (r *reader) announce(t *Table, e tailrace.Event) uint64 {
	e.Origin, e.Version = t.Origin, r.nextVersion(r.Through)
	r.batch.Events, r.tablesDiffer = append(r.batch.Events, e), true
	if e.Kind != tailrace.BeginCopy {
		delete(r.Copies, t.Attempt)
	}
	return e.Version
}

// prepare gives a table its plan, or stops it.
func (r *reader) prepare(t *Table) bool {
	t.Missing = false
	plan, err := r.Plan(t.Origin)
	if err == nil {
		err = r.names.Take(t.Origin, plan.Schema.Name)
	}
	if err != nil {
		r.stop(t, err.Error(), false)
		return false
	}
	t.plan, t.Options = plan, plan.options
	return true
}

func (r *reader) create(t *Table) {
	if r.prepare(t) {
		delete(r.Copies, t.Attempt)
		t.Target = t.plan.Schema.Name
		r.announce(t, t.Create(t.plan.Schema))
	}
}

// resyncReason is the one for a copy that no lost change calls for.
const resyncReason = "resync was asked for"

func (r *reader) copy(t *Table, reason string) {
	missed := t.State != tablestate.Live || reason != resyncReason
	if !r.prepare(t) {
		return
	}
	if t.Published {
		slog.Warn("copying a collection again", "table", t.Origin.String(), "cause", reason)
	}
	if r.direct { // its rows are seen at once
		r.recopied, t.Published = r.recopied || t.Published, true
	}
	delete(r.Copies, t.Attempt)
	t.Target = t.plan.Schema.Name
	e := t.BeginCopy(t.plan.Schema, rand.Text(), reason)
	e.Missed = missed
	t.Version = r.announce(t, e)
}

// again copies a table, unless readers have seen it and the source is set to stop it instead.
func (r *reader) again(t *Table, reason string) {
	if t.Published && r.Copy.Again == rules.AgainStop {
		r.stop(t, fmt.Sprintf("%s; run tailrace resync %s%s", reason, t.Target, tablestate.Caveat(r.Copy.Apart)), true)
	} else {
		r.copy(t, reason)
	}
}

func (r *reader) stop(t *Table, reason string, hold bool) {
	slog.Error("a collection has stopped", "table", t.Origin.String(), "cause", reason)
	r.announce(t, t.Stop(r.Through, reason, hold))
}

// fail stops a table whose documents cannot be made rows, and takes its part of a copy out of the batch.
func (r *reader) fail(t *Table, cause error) {
	delete(r.rows, t)
	r.stop(t, fmt.Sprintf("%v; mend the document or the options, and run tailrace resync %s", cause, t.Target), false)
}

// drop removes a table, which may be nil. One that is no longer selected stays as it was.
func (r *reader) drop(t *Table) {
	if t != nil && t.State != tablestate.Detached {
		r.announce(t, tailrace.Event{Kind: tailrace.Drop})
		r.names.Release(t.Origin)
		delete(r.tables, t.Origin)
	}
}
