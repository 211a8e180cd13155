package warehouse

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// planner brings the tables' state to where events lead, and notes the tasks that bring the warehouse there.
type planner struct {
	*Sink
	*streamState
	objects   *objects
	inserter  *inserter
	merger    *merger
	logWriter *logWriter
	expiry    *expiry

	journal []task
	// version is that of the event being planned, and reshaped lists the changelogs whose view must be made anew.
	version  uint64
	reshaped []*Log
	// time is when the source committed the batch's last transaction, if it says so.
	time time.Time
	// binlog says that the stream is MySQL's, which can copy any of its tables.
	binlog bool
}

// plan returns the tasks so far, and those that a batch calls for.
func (p *planner) plan(ctx context.Context, b *tailrace.Batch) ([]task, error) {
	for events := b.Events; len(events) > 0; events = events[1:] {
		e := events[0]
		if e.Schema != nil {
			if err := e.Schema.Validate(); err != nil {
				return nil, err
			}
		}
		p.changed, p.version = true, e.Version
		switch t := p.tables[e.Origin]; {
		case e.Kind == tailrace.Create || e.Kind == tailrace.BeginCopy:
			p.begin(e)
		case e.Kind == tailrace.Rename:
			n := 1
			for n < len(events) && events[n].Kind == tailrace.Rename && events[n].Version == e.Version {
				n++
			}
			p.rename(events[:n])
			events = events[n-1:]
		case t == nil:
		case e.Kind == tailrace.Drop:
			slog.Info("applying a DROP", "source", p.name, "table", t.Origin.String(), "position", b.To.String())
			p.keepDropped(t)
			p.remove(t)
		case e.Kind == tailrace.Stop:
			p.logPause(t)
			p.abandonCopy(t)
			t.Halted, t.Detached = true, e.Detached
		case e.Kind == tailrace.Resume:
			t.Halted, t.Detached = false, false
		case t.target() == nil:
		case e.Kind == tailrace.EndCopy:
			if err := p.fitCopy(ctx, t, e, b.Events[:len(b.Events)-len(events)]); err != nil {
				return nil, err
			}
			p.endCopy(t, e)
		case e.Kind == tailrace.Truncate:
			slog.Info("applying a TRUNCATE", "source", p.name, "table", t.Origin.String(), "position", b.To.String())
			p.keepDropped(t)
			p.truncate(t, e)
		case e.Kind == tailrace.Alter:
			before := t.Live
			p.alter(t, e)
			p.logAlter(before, t.Live, e.Sources)
			p.alterHistory(t, before, e)
		case e.Kind == tailrace.Repair:
			if err := p.repair(ctx, t, e); err != nil {
				return nil, err
			}
		default:
			return nil, fmt.Errorf("source %s: an event is of the unknown kind %q", p.name, e.Kind)
		}
	}
	p.refuseUnrepaired(b.Events)
	if err := p.takeDrops(max(p.version, b.To.Version)); err != nil {
		return nil, err
	}
	p.changed = p.changed || slices.ContainsFunc(p.recorded.Logs, func(l *Log) bool { return l.Broken != "" })
	p.version = max(p.version, b.To.Version)
	if p.changed {
		p.syncHistories(b)
		for _, t := range p.sorted() {
			before := t.Live
			p.relayout(t)
			if t.Live != before {
				p.logAlter(before, t.Live, unchanged(t.Live.Schema))
			}
		}
		p.syncLogs(b.Seq == 0)
	}
	p.syncMirrors()
	p.expireHistories(b)
	p.expireDropped()
	p.expireLogs(ctx)
	return p.journal, nil
}

// add notes a task for a table. Should it fail for good, the source is asked for what failure says.
func (p *planner) add(t *Table, name tailrace.Name, failure progress.RequestKind, actions ...action) {
	p.journal = append(p.journal, task{
		Origins: []tailrace.Name{t.Origin}, Failure: failure, Names: []tailrace.Name{name}, Actions: actions,
	})
}

// storage returns how a table is to be stored under its public name.
func (p *planner) storage(schema *tailrace.Schema, floor uint64) (*Storage, error) {
	s := p.Storage(p.name, schema)
	s.Floor = floor
	if err := p.checkLogName(schema.Name); err != nil {
		return nil, err
	}
	for _, other := range p.tables {
		for _, theirs := range []*Storage{other.Live, other.Shadow} {
			if theirs == nil || other.Origin == schema.Origin {
				continue
			}
			if name := theirs.Schema.Name; name == s.Table || RowsName(name) == schema.Name ||
				(name == schema.Name && (!schema.Merged || !theirs.Schema.Merged)) {
				return nil, fmt.Errorf("the name %s %w by %s; set merge on the routes of both, or give one another name",
					schema.Name, ErrTaken, other.Origin)
			}
		}
	}
	return s, s.Validate()
}

// Storage returns how a table of a source would be stored under its public name.
func (s *Sink) Storage(source string, schema *tailrace.Schema) *Storage {
	st := &Storage{Table: RowsName(schema.Name), ID: newID(), Schema: schema, Layout: s.layoutOf(schema), Zone: s.Zone}
	if schema.Merged {
		st.Member = source + "." + schema.Origin.String()
	}
	return st
}

func (p *planner) begin(e tailrace.Event) {
	t := p.tables[e.Origin]
	if t == nil {
		t = &Table{Origin: e.Origin}
		p.tables[e.Origin] = t
	}
	p.logPause(t)
	p.abandonCopy(t)
	t.Attempt, t.Halted, t.Whole = e.Attempt, false, e.Kind == tailrace.BeginCopy
	t.Incomplete, t.Replayed, t.Detached, t.Doubts = e.Incomplete, e.Replay, false, nil
	s, err := p.storage(e.Schema, e.Version)
	if err != nil {
		p.refuse(t, progress.Halt, err.Error())
		return
	}
	name := e.Schema.Name
	p.startDates(s, t.Live, e)
	switch {
	case e.Kind == tailrace.BeginCopy && (t.Live != nil || s.Member != "" || s.keyless()):
		t.Shadow = s.aside(p.defaults)
		t.Shadow.Staged = s.Member != "" || s.keyless()
		if t.Live == nil || t.Live.Table != s.Table {
			p.add(t, name, progress.Halt, action{Claim: s})
		}
		p.add(t, t.Shadow.Table, progress.Halt, action{Make: t.Shadow})
	case s.Member != "":
		p.replace(t, s, func() {
			p.logMember(s, memberChange{replaced: t.Live != nil})
			p.add(t, name, progress.Halt, action{Claim: s}, action{Grow: s}, s.deleteMember("1"))
		})
	default:
		if e.Kind == tailrace.Create {
			p.logReplace(name, nil, s)
		}
		p.replace(t, s, func() { p.add(t, name, progress.Halt, action{Claim: s}, action{Make: s}, action{View: s}) })
	}
}

// replace makes a storage the table's live one by some tasks, and removes the last if those have not.
func (p *planner) replace(t *Table, next *Storage, tasks func()) {
	old := t.Live
	if old != nil && old.Table == next.Table && (old.Member == "") != (next.Member == "") {
		p.retire(t, old)
	}
	tasks()
	if old != nil && old.Table != next.Table {
		p.retire(t, old)
	}
	t.Live = next
	if next.Member != "" {
		p.merger.touch(next)
	}
}

func (p *planner) retire(t *Table, s *Storage) {
	if s.Member == "" {
		p.logReplace(s.Schema.Name, nil, nil)
		p.add(t, s.Schema.Name, "", action{Drop: []tailrace.Name{s.Schema.Name, s.Table}})
		return
	}
	p.merger.touch(s)
	p.logMember(s, memberChange{gone: true, replaced: true})
	p.add(t, s.Schema.Name, "", action{Claim: s}, s.deleteMember("1"))
}

func (p *planner) abandonCopy(t *Table) {
	if t.Shadow != nil {
		p.add(t, t.Shadow.Table, "", action{Drop: []tailrace.Name{t.Shadow.Table}})
	}
	t.Shadow, t.Attempt = nil, ""
}

func (p *planner) remove(t *Table) {
	p.abandonCopy(t)
	if t.Live != nil {
		p.retire(t, t.Live)
	}
	delete(p.tables, t.Origin)
	delete(p.recorded.Changes, t.Origin.String())
}

func (p *planner) endCopy(t *Table, e tailrace.Event) {
	if e.Attempt != t.Attempt || t.Halted {
		return
	}
	copied := t.Shadow
	t.Shadow, t.Attempt, t.copied = nil, "", e.Version
	switch {
	case copied == nil:
		p.logReplace(t.Live.Schema.Name, t.Live, t.Live)
	case copied.Schema.Merged:
		p.publishMember(t, copied, e.Version, progress.Halt)
	case copied.keyless():
		final := copied.aside(p.defaults)
		final.Staged = false
		p.add(t, copied.Schema.Name, progress.Halt, action{Make: final}, action{SQL: netKeyless(copied, final, e)})
		p.logReplace(final.Schema.Name, final, final.public())
		p.swapIn(t, final, progress.Halt)
		p.add(t, copied.Schema.Name, "", action{Drop: []tailrace.Name{copied.Table}})
	default:
		p.logReplace(copied.Schema.Name, copied, copied.public())
		p.swapIn(t, copied, progress.Halt)
	}
}

// swapIn shows readers a table that was filled out of their sight.
func (p *planner) swapIn(t *Table, filled *Storage, failure progress.RequestKind) {
	live, aside := filled.public(), []tailrace.Name{filled.Table}
	p.readyToReplace(t, filled)
	if old := t.Live; old != nil {
		p.add(t, live.Table, "", action{Tune: &tuning{Storage: filled, Was: old.Layout, Like: old.Table}})
	}
	p.replace(t, live, func() {
		p.add(t, live.Schema.Name, failure, action{Claim: live}, action{Move: &move{filled.ID, live.Table, aside}}, action{View: live})
	})
	// After a failure too; but not in one task with the move, which looks for the table under this name.
	p.add(t, filled.Table, "", action{Drop: aside})
}

// tableNamed returns the table that readers find under a name, or will once it has been copied; or nil.
func (p *planner) tableNamed(name tailrace.Name) (found *Table) {
	for _, t := range p.tables {
		named := slices.ContainsFunc(t.storages(), func(s *Storage) bool { return s.Schema.Name == name })
		if named && (found == nil || found.Halted) {
			found = t
		}
	}
	return found
}

func (p *planner) truncate(t *Table, e tailrace.Event) {
	s := *t.Live
	s.Floor, t.Live, t.Whole, t.Incomplete = e.Version, &s, true, false
	if s.Member != "" {
		p.logMember(&s, memberChange{replaced: true})
		p.add(t, s.Schema.Name, progress.Again, action{Claim: &s}, s.deleteMember("1"))
		return
	}
	p.logReplace(s.Schema.Name, nil, &s)
	p.add(t, s.Schema.Name, progress.Again, action{Claim: &s}, action{View: &s}, sql("TRUNCATE TABLE %s", chconn.QuoteName(s.Table)))
}

func (p *planner) rename(events []tailrace.Event) {
	moving := make([]*Table, len(events))
	for _, e := range events {
		p.readyToReplace(p.tables[e.Origin], p.tables[e.From].target())
	}
	for i, e := range events {
		moving[i] = p.tables[e.From]
		p.widenForLog(moving[i], e.Schema.Name)
		delete(p.tables, e.From)
		if !slices.ContainsFunc(events, func(o tailrace.Event) bool { return o.Origin == e.From }) {
			delete(p.recorded.Changes, e.From.String())
		}
	}
	all := task{Failure: progress.Again}
	var (
		among, vacated []tailrace.Name
		arrived        []*Storage
	)
	for i, e := range events {
		switch replaced := p.tables[e.Origin]; {
		case replaced == nil:
		case replaced.Live != nil && replaced.Live.Member == "" && replaced.Live.Schema.Name == e.Schema.Name:
			p.abandonCopy(replaced) // the move takes its place, so that readers never find the name empty
			vacated = append(vacated, e.Schema.Name, replaced.Live.Table)
		default:
			p.remove(replaced)
		}
		t, old := &Table{Origin: e.Origin}, moving[i]
		p.tables[e.Origin] = t
		if old != nil && old.Live != nil {
			all.Names = append(all.Names, old.Live.Schema.Name)
			among, vacated = append(among, old.Live.Table), append(vacated, old.Live.Schema.Name, old.Live.Table)
		}
		if _, err := p.storage(e.Schema, 0); err != nil {
			p.refuse(t, progress.Halt, err.Error())
		} else if old.target() == nil {
			p.refuse(t, progress.Again, "it was renamed while it was not being written")
		} else {
			s := *old.Live
			s.Schema = e.Schema
			t.Live, t.Whole, t.Incomplete, t.Doubts, t.copied = s.public(), old.Whole, old.Incomplete, old.Doubts, old.copied
			p.logReplace(e.Schema.Name, old.Live, t.Live)
			arrived, all.Origins, all.Names = append(arrived, t.Live), append(all.Origins, e.Origin), append(all.Names, e.Schema.Name)
		}
	}
	var moves, views []action
	for _, s := range arrived {
		all.Actions = append(all.Actions, action{Claim: s})
		moves, views = append(moves, action{Move: &move{s.ID, s.Table, among}}), append(views, action{View: s})
		vacated = slices.DeleteFunc(vacated, func(n tailrace.Name) bool { return n == s.Table || n == s.Schema.Name })
	}
	for _, name := range vacated {
		p.logReplace(name, nil, nil)
	}
	all.Actions = slices.Concat(all.Actions, moves, views)
	if len(arrived) > 0 {
		p.journal = append(p.journal, all)
	}
	if len(vacated) > 0 {
		p.journal = append(p.journal, task{Names: vacated, Actions: []action{{Drop: vacated}}})
	}
}
