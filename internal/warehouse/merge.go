package warehouse

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// A merged table is shared by members that may belong to several streams, and be altered one after another. Its
// columns only ever grow before a member writes: each is Nullable, unless rows are sorted by it, and wide enough for
// every member. The view narrows them again once all members agree. Whatever else happens to a member is done to its
// rows alone, by writing them anew under one version and deleting those with another.

// merger changes the merged tables that a stream has members in.
type merger struct {
	*owner
	state   *streamState
	objects *objects
	settler *settler
	// untidy holds a member of each table whose members have changed.
	untidy map[tailrace.Name]*Storage
	lock   *chconn.Lock
}

func (m *merger) touch(member *Storage) {
	m.untidy[member.Table] = member
}

func (m *merger) unlock() {
	if m.lock != nil {
		m.lock.Release()
		m.lock = nil
	}
}

// acquire keeps the pipeline's other writers from changing merged tables, until the journal is done.
func (m *merger) acquire(ctx context.Context) (err error) {
	if m.lock == nil || m.lock.Lost() {
		m.lock, err = m.store.DDL.Lock(ctx, "tailrace-merge-"+m.store.Pipeline)
	}
	return err
}

func (s *Storage) deleteMember(condition string) action {
	return s.deleteWhere(s.Filter() + " AND " + condition)
}

// publishMember replaces a member's rows with those that were staged.
func (p *planner) publishMember(t *Table, staged *Storage, version uint64, failure progress.RequestKind) {
	live, text := p.Storage(p.name, staged.Schema), strconv.FormatUint(version, 10)
	live.Layout.Types, live.Zone, live.Wide, live.Fitted = staged.Layout.Types, staged.Zone, staged.Wide, staged.Fitted
	derived, _ := p.calendar.derive(staged, live, unchanged(live.Schema))
	p.replace(t, live, func() {
		p.logMember(live, memberChange{replaced: true, filled: staged})
		p.add(t, live.Schema.Name, failure, action{Claim: live}, action{Grow: live},
			copyRows(staged, live, derived, text), live.deleteMember(VersionColumn+" != "+text))
	})
	p.add(t, live.Schema.Name, "", action{Drop: []tailrace.Name{staged.Table}})
}

func (p *planner) alterMember(t *Table, after *Storage, derived []derivation, version uint64) {
	rewrite := len(dropped(t.Live, derived)) > 0 || slices.ContainsFunc(derived, func(d derivation) bool {
		if d.from.name == "" {
			return d.value != cast("NULL", d.typ)
		}
		return d.mend != nil || d.from.name != d.name
	})
	if !rewrite {
		p.growMember(t, after)
		return
	}
	staged := after.aside(p.defaults)
	staged.Staged, staged.Floor = true, 0
	p.add(t, after.Schema.Name, progress.Again, action{Make: staged}, copyRows(t.Live, staged, derived, VersionColumn))
	p.publishMember(t, staged, version, progress.Again)
}

// growMember gives a member other columns or options, under which its rows stay as they are.
func (p *planner) growMember(t *Table, after *Storage) {
	p.logMember(after, memberChange{})
	p.replace(t, after, func() { p.add(t, after.Schema.Name, progress.Halt, action{Grow: after}) })
}

// union returns the fields that hold both what a table has and a member's columns.
func union(have []field, member *Storage) ([]field, error) {
	fields := slices.Clone(have)
	for _, c := range member.Columns() {
		for _, f := range c.fields() {
			f.typ.Nullable = f.typ.Nullable || (f.name == c.Stored && !member.pinned(f.name))
			i := slices.IndexFunc(fields, func(h field) bool { return h.name == f.name })
			if i < 0 {
				fields = append(fields, f)
				continue
			}
			common, ok := commonType(fields[i].typ, f.typ)
			if !ok {
				return nil, fmt.Errorf("column %q %w as %s beside the %s of the other members; alter those alike and resync, "+
					"or give it one type with `types`",
					c.Name, errUnfit, f.typ, fields[i].typ)
			}
			fields[i].typ = common
		}
	}
	return fields, nil
}

func (m *merger) grow(ctx context.Context, member *Storage) error {
	if err := m.acquire(ctx); err != nil {
		return err
	}
	m.touch(member)
	var (
		fields  []field
		changed bool
	)
	err := m.objects.inTurn(ctx, func(o *objects) error {
		want, grown, err := m.growTable(ctx, o, member)
		fields, changed = want, changed || grown
		return err
	})
	if err != nil || !changed {
		return err
	}
	members, _, err := m.members(ctx, member)
	if err != nil {
		return err
	}
	return m.objects.showTable(ctx, member, mergedView(m.store.Cluster, append(members, member), fields, false, false), false)
}

// growTable does the work of one shard. It returns the table's fields, and whether it has changed the table.
func (m *merger) growTable(ctx context.Context, o *objects, member *Storage) (_ []field, grown bool, _ error) {
	spare := m.defaults.spare(member.Table, "merge_"+progress.Digest(m.store.Pipeline, member.Table))
	found, err := o.claim(ctx, member, member.Table, member.Schema.Name, spare)
	if err != nil {
		return nil, false, err
	}
	o.noteView(member.Schema.Name, found[member.Schema.Name])
	stamp := o.stamp(member)
	stamp.Key = member.keyDigest()
	stamp.Layout = progress.Digest(member.Layout.OrderBy, member.Layout.PartitionBy, member.Layout.Settings)
	if tiering := member.Tiering(); tiering != (rules.Tiering{}) {
		stamp.Layout = progress.Digest(stamp.Layout, tiering, member.Zone)
	}
	was, exists := found[member.Table]
	if !exists {
		if err := m.recopyMembers(ctx, member); err != nil {
			return nil, false, err
		}
	}
	if _, left := found[spare]; left {
		if err := o.drain(ctx, spare, member.Table); err != nil {
			return nil, false, err
		}
	}
	have, err := storedFields(ctx, o.ddl, member.Table)
	if err != nil {
		return nil, false, err
	}
	want, err := union(have, member)
	if exists && was.Key != stamp.Key {
		err = fmt.Errorf("rows %w under another key than the other members'; alter those alike and resync, "+
			"or give the table a route of its own", errUnfit)
	}
	if err != nil {
		if err := m.dropOutgrown(ctx, o.ddl, member, err); err != nil {
			return nil, false, err
		}
		return m.growTable(ctx, o, member)
	}
	var commands []string
	rebuild := was.Layout != stamp.Layout
	for i, f := range want {
		if i >= len(have) {
			commands = append(commands, "ADD COLUMN "+f.String())
		} else if f != have[i] {
			commands, rebuild = append(commands, "MODIFY COLUMN "+f.String()), rebuild || member.pinned(f.name)
		}
	}
	switch definition := member.definition(want, m.defaults, stamp); {
	case !exists:
		err = o.ddl.Create(ctx, chddl.Refuse, member.Table, definition)
	case rebuild:
		err = o.rebuild(ctx, member, spare, definition)
	case len(commands) > 0:
		err = o.ddl.Exec(ctx, chddl.Alter(member.Table, commands...))
	default:
		return want, false, nil
	}
	if err == nil {
		err = o.tune(ctx, &tuning{Storage: member})
	}
	return want, true, err
}

// rebuild replaces a table that other streams go on writing to. What they wrote to the old one meanwhile is
// brought over afterwards, which versions make harmless.
func (o *objects) rebuild(ctx context.Context, member *Storage, spare tailrace.Name, definition chddl.Table) error {
	table, next := member.Table, *member
	next.Table = spare
	if err := o.ddl.Create(ctx, chddl.Refuse, spare, definition); err != nil {
		return err
	}
	if err := o.tune(ctx, &tuning{Storage: &next, Like: table}); err != nil {
		return err
	}
	if o.settledViews[member.Schema.Name] { // which is replaced only afterwards
		if err := o.ddl.Exec(ctx, chddl.Alter(spare, addState)); err != nil {
			return err
		}
	}
	if err := o.pour(ctx, table, spare); err != nil {
		return err
	}
	if err := o.ddl.Exec(ctx, chddl.Exchange(spare, table)); err != nil {
		return err
	}
	return o.drain(ctx, spare, table)
}

func (o *objects) pour(ctx context.Context, from, to tailrace.Name) error {
	source, err := storedFields(ctx, o.ddl, from)
	if err != nil {
		return err
	}
	target, err := storedFields(ctx, o.ddl, to)
	if err != nil {
		return err
	}
	source = slices.DeleteFunc(source, func(f field) bool {
		return !slices.ContainsFunc(target, func(t field) bool { return t.name == f.name })
	})
	names := chconn.List(source, field.quoted) + ", " + MemberColumn + ", " + SignColumn + ", " + VersionColumn
	return o.ddl.Exec(ctx, fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s FINAL", chconn.QuoteName(to), names, chconn.QuoteName(from)))
}

// drain empties the spare table into the live one, once the inserts that began before now are over. That is right
// on whichever side of the exchange a crash left it.
func (o *objects) drain(ctx context.Context, spare, table tailrace.Name) error {
	if err := o.ddl.AwaitInserts(ctx, table); err != nil {
		return err
	}
	if err := o.pour(ctx, spare, table); err != nil {
		return err
	}
	return o.ddl.Exec(ctx, "DROP TABLE "+chconn.QuoteName(spare))
}
