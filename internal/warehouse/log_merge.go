package warehouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// A table that is merged from one stream has one changelog, whose Rows is the union of its members. Their changes are
// numbered together, and whatever replaces a member's rows is published as a difference of that member alone.
//
// The other members go on while one is stopped or copied, and publish past its versions. So that one must leave no
// record unpublished, nor any published whose row it lacks. Where it would, the changelog starts anew.

// membersOf returns the stream's members of a merged table, and whether another is in its first copy.
func (s *streamState) membersOf(name tailrace.Name) (members []*Storage, arriving bool) {
	for _, t := range s.sorted() {
		if t.Live != nil && t.Live.Member != "" && t.Live.Schema.Name == name {
			members = append(members, t.Live)
		} else if t.Shadow != nil && t.Shadow.Schema.Name == name {
			arriving = true
		}
	}
	return members, arriving
}

// errSeveralSources is why a table has no changelog that a stream could keep.
var errSeveralSources = errors.New("it is merged from several sources; give each source's table a name of its own")

// shared reports whether another stream is known to write a table too.
func (s *streamState) shared(name tailrace.Name) bool {
	view := s.store.Cached()
	for _, record := range view.Under(progress.TablesKey("")) {
		other := strings.TrimPrefix(record.Key, progress.TablesKey(""))
		if other == s.name {
			continue
		}
		tables, _ := ReadTables(view, other) // its own writer reports an error
		for _, t := range tables {
			if theirs := cmp.Or(t.Shadow, t.Live); theirs != nil && theirs.Schema.Name == name {
				return true
			}
		}
	}
	return false
}

// loggedAs returns the storage that a table's changelog would start with, or nil while that must wait.
func (s *streamState) loggedAs(table *Storage) (*Storage, error) {
	if err := table.Loggable(); err != nil || table.Member == "" {
		return table, err
	} else if s.shared(table.Schema.Name) {
		return nil, errSeveralSources
	}
	members, arriving := s.membersOf(table.Schema.Name)
	if arriving {
		return nil, nil
	}
	return unionStorage(nil, members)
}

// unionAdditions adds an addition for each member of a log's table that has rows in a batch, or else for any one.
func (w *logWriter) unionAdditions(all map[tailrace.Name]*addition, l *Log, b *tailrace.Batch) {
	if w.state.shared(l.Name) && l.Broken == "" {
		l.Broken, w.state.changed = errSeveralSources.Error(), true
	}
	for _, tear := range b.Tears {
		if t := w.state.tables[tear.Origin]; w.state.logOf(t) == l {
			w.state.breakUnion(t.Live, "the source gave only a part of a transaction")
		}
	}
	type record struct {
		version uint64
		origin  tailrace.Name
	}
	var records []record
	for _, rows := range b.Rows {
		if w.state.logOf(w.state.tables[rows.Schema.Origin]) == l {
			for _, version := range l.loggedRows(rows).Versions {
				records = append(records, record{version, rows.Schema.Origin})
			}
		}
	}
	slices.SortStableFunc(records, func(a, b record) int { return cmp.Compare(a.version, b.version) })
	versions := make([]uint64, len(records))
	for i, r := range records {
		versions[i] = r.version
	}
	shared := w.newAddition(l)
	bsns, numbers, times := shared.number(b, versions)
	join := func(origin tailrace.Name) *addition {
		if all[origin] == nil {
			own := *shared
			all[origin] = &own
		}
		return all[origin]
	}
	for i, r := range records {
		a := join(r.origin)
		a.bsns, a.numbers, a.times = append(a.bsns, bsns[i]), append(a.numbers, numbers[i]), append(a.times, times[8*i:8*i+8]...)
	}
	if len(records) > 0 || shared.pass.written == 0 {
		return
	}
	for origin, t := range w.state.tables {
		if w.state.logOf(t) == l {
			join(origin)
			return
		}
	}
	delete(w.passes, l.ID)
}

// memberRecords returns a member's rows as the columns of a union's segment. Those that it lacks are left out.
func (e *encoder) memberRecords(g *Segment, member *Storage, rows *tailrace.Rows) []chconn.Column {
	block, fields, names := append(e.data(member, rows), member.memberColumn(rows.Len())), g.dataFields(), g.segmentValues()
	for i := range block {
		if at := slices.IndexFunc(fields, func(f field) bool { return f.name == block[i].Name }); at >= 0 {
			block[i].Name = names[at]
		}
	}
	return block
}

// unionLog returns the changelog that a member belongs to, or is about to.
func (p *planner) unionLog(member *Storage) *Log {
	if member == nil || member.Member == "" {
		return nil
	} else if l := p.workingLog(member.Schema.Name); l != nil && (l.Rows == nil || l.Rows.Union) {
		return l
	}
	return nil
}

// memberChange says what becomes of a member.
type memberChange struct {
	// gone says that it leaves the table.
	gone bool
	// replaced says that its rows give way to those of filled, or to none. Where only is set, those that meet it do.
	replaced bool
	filled   *Storage
	only     string
}

// logMember follows a change to a member, given as it is to be, before the table has it.
func (p *planner) logMember(member *Storage, c memberChange) {
	l := p.unionLog(member)
	if l == nil {
		return
	}
	members, _ := p.membersOf(l.Name)
	members = slices.DeleteFunc(members, func(o *Storage) bool { return o.Member == member.Member })
	if !c.gone {
		members = append(members, member)
	}
	if len(members) == 0 {
		p.logReplace(l.Name, nil, nil)
		return
	}
	whole, err := unionStorage(l.Rows, members)
	if err = cmp.Or(err, member.Loggable()); err != nil {
		p.breakUnion(member, err.Error())
		return
	}
	var before, after string
	if last := l.Current().Storage; l.Rows == nil {
		p.logReplace(l.Name, nil, whole)
	} else {
		values := l.Rows.storedValues()
		if !last.alike(whole) {
			sources := byName(last.Schema, whole.Schema)
			derived, linked := p.calendar.derive(last, whole, sources)
			if !linked {
				p.breakUnion(member, "its key or its types have changed")
				return
			}
			values = converted(last, values, derived)
			p.addSegment(l, whole, sources, derived, false)
		}
		// Records that are not published may be any member's.
		names := whole.neutral()
		before = fmt.Sprintf("SELECT * FROM (%s) WHERE %s = %s", l.publishedSQL(values, cmp.Or(c.only, member.Filter())),
			names[len(names)-1], chconn.Literal(member.Member))
	}
	cause := causeTruncate
	if c.filled != nil {
		after, cause = whole.memberRows(member.Member, c.filled), causeDifference
	}
	l.Rows = whole
	if c.replaced {
		p.logDifference(l, before, after, c.filled, cause)
	}
}

// logPause comes before a member stops taking changes.
func (p *planner) logPause(t *Table) {
	if l := p.unionLog(t.Live); l != nil && p.logOf(t) == l {
		p.addLog(l, logAction{Paused: t.Live.Member})
	}
}

func (w *logWriter) checkPaused(ctx context.Context, l *Log, member string) error {
	for _, g := range l.Segments {
		if !g.Union || g.First == 0 {
			continue
		}
		values := g.segmentValues()
		rows, err := w.store.Cluster.Query(ctx, fmt.Sprintf("SELECT '' FROM %s WHERE version > %d AND %s = %s LIMIT 1",
			chconn.QuoteName(g.Table), w.state.heads[l.ID].Through, values[len(values)-1], chconn.Literal(member)))
		if err != nil {
			return err
		} else if len(rows) > 0 {
			l.Broken, w.state.changed = member+": it stopped in the middle of a transaction", true
		}
	}
	return nil
}
