package warehouse

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// A date column starts with the usual type, and is widened by the first date that this cannot show. The writer does
// that before it inserts the date, by a journal of its own at the position before the batch.
//
// Lanes cannot have a table altered under them. They write a stand-in, with the source's value in the hidden column,
// and the view leaves out such rows. When the copy ends the table is surveyed, and mended from its hidden columns if it
// has any stand-ins. So is a table whose Fitted is out of date: one that an earlier release wrote, or that was written
// under another server's calendar or with clamp_dates.

// widening says how a date column's type goes beyond the usual one.
type widening uint8

const (
	// zeroDates allows NULL in a column whose source does not.
	zeroDates widening = 1 << iota
	// farDates keeps a DATE as a wideDate.
	farDates
)

var wideDate = Type{Base: dateTimeType, Zone: "UTC"}

func (w widening) apply(t Type) Type {
	nullable := t.Nullable || w&zeroDates != 0
	if w&farDates != 0 && t.Base == dateType {
		t = wideDate
	}
	t.Nullable = nullable
	return t
}

// widen notes a widening, in a storage that nothing else refers to yet.
func (s *Storage) widen(column string, w widening) {
	if w&^s.Wide[column] != 0 {
		wide := map[string]widening{}
		maps.Copy(wide, s.Wide)
		wide[column] |= w
		s.Wide = wide
	}
}

// inherit gives the columns the widenings, but for some, that their names have in other storages. Any may be nil.
func (s *Storage) inherit(except widening, others ...*Storage) {
	for _, other := range others {
		if other == nil {
			continue
		}
		for _, c := range s.Schema.Columns {
			s.widen(c.Name, other.Wide[c.Name]&^except)
		}
	}
}

// startDates gives the storage that an event begins the types that its name has had. Under clamp_dates a copy is the
// way back to Date32.
func (p *planner) startDates(s, replaced *Storage, e tailrace.Event) {
	var except widening
	if s.Layout.ClampDates {
		except = farDates
	}
	s.inherit(except, replaced, p.logged(s.Schema.Name))
	if e.Kind == tailrace.Create {
		s.Fitted = p.fitted(p.calendar, s.Schema)
	}
}

// logged returns how the changelog of a name keeps its records, or nil. Its view has the types of its table, which
// must therefore be wide enough for them.
func (p *planner) logged(name tailrace.Name) *Storage {
	if l := p.workingLog(name); l != nil {
		return l.Current().Storage
	}
	return nil
}

// widenForLog readies a table for the changelog of a name that it is about to take.
func (p *planner) widenForLog(t *Table, name tailrace.Name) {
	if !t.settled() {
		return
	}
	after := *t.Live
	after.inherit(0, p.logged(name))
	if !slices.Equal(after.Columns(), t.Live.Columns()) {
		p.widenTable(t, &after, false)
	}
}

func (s *Storage) dateColumns() []Column {
	return slices.DeleteFunc(s.Columns(), func(c Column) bool { return c.Raw == "" })
}

// withoutStandIns returns the condition, after an AND, that keeps from readers the rows which may have yet to be mended.
func (s *Storage) withoutStandIns() (condition string) {
	if s.Fitted != "" {
		return ""
	}
	for _, c := range s.dateColumns() {
		condition += " AND " + chconn.Quote(c.Raw) + " = 0"
	}
	return condition
}

// admit widens a column for a date, or returns an error if no type holds it.
func (c *Calendar) admit(s *Storage, column *Column, value int64) error {
	_, exact, valid := c.micros(column, value)
	switch {
	case exact, !valid && column.Type.Nullable, valid && s.Layout.ClampDates:
		return nil
	case !valid:
		s.widen(column.Name, zeroDates)
		return nil
	}
	wide := Column{Column: column.Column, Type: farDates.apply(column.Type)}
	if _, exact, _ := c.micros(&wide, value); exact {
		s.widen(column.Name, farDates)
		return nil
	}
	return fmt.Errorf("column %q has the date %s, which no type of this ClickHouse holds; give the table `clamp_dates: true` for the "+
		"nearest date that it does, or `types: {%[1]s: String}` to keep the text, or upgrade ClickHouse",
		column.Name, column.Text(binary.LittleEndian.AppendUint64(nil, uint64(value)), locate(s.Zone)))
}

// usual reports, quickly, of most dates that every type holds them.
func usual(kind tailrace.Kind, value int64) bool {
	year, month, day := tailrace.Civil(value).Date()
	return kind != tailrace.Timestamp && year >= firstUsualYear && year <= lastUsualYear && month > 0 && day > 0 && day <= 28
}

// admitRows widens a storage for some rows, which may be nil. It leaves those that do not fit it for their insert to refuse.
func (c *Calendar) admitRows(s *Storage, rows *tailrace.Rows) error {
	for i, column := range s.Columns() {
		if column.Raw == "" || rows == nil || i >= len(rows.Columns) || rows.Schema.Columns[i].Kind != column.Kind {
			continue
		}
		if err := c.admitValues(s, column, &rows.Columns[i]); err != nil {
			return err
		}
	}
	return nil
}

func (c *Calendar) admitValues(s *Storage, column Column, v *tailrace.Vector) error {
	for row := range len(v.Data) / 8 {
		value := int64(binary.LittleEndian.Uint64(v.Data[8*row:]))
		if usual(column.Kind, value) || (row < len(v.Nulls) && v.Null(row)) {
			continue
		}
		if err := c.admit(s, &column, value); err != nil {
			return err
		}
	}
	return nil
}

// admitAltered gives an altered table the widenings of the columns that it keeps, and those that its defaults need.
func (c *Calendar) admitAltered(before, after *Storage, sources []tailrace.ColumnSource) error {
	after.Wide = nil
	for i, column := range after.Columns() {
		if source := sources[i]; source.From >= 0 {
			after.widen(column.Name, before.Wide[before.Schema.Columns[source.From].Name])
		} else if column.Raw != "" && !source.Null {
			if err := c.admit(after, &column, int64(binary.LittleEndian.Uint64(source.Fill))); err != nil {
				return err
			}
		}
	}
	return nil
}

// fitted returns the Fitted of a table that has no stand-ins under a server's calendar and the present options.
func (s *Sink) fitted(c *Calendar, schema *tailrace.Schema) string {
	return progress.Digest(c, s.layoutOf(schema).ClampDates)
}

// admitCascaded widens a table for the dates that a batch's cascades may give it.
func (c *Calendar) admitCascaded(s *Storage, origin tailrace.Name, cascades []tailrace.Cascade) error {
	for _, cascade := range cascades {
		for i, from := range cascade.Parent.Schema.Columns {
			for _, column := range s.dateColumns() {
				if column.Kind != from.Kind || !passesOn(cascade.Links, cascade.Parent.Schema.Origin, from.Name, origin, column.Name) {
					continue
				}
				if err := c.admitValues(s, column, &cascade.Parent.Columns[i]); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// passesOn reports whether an update of a parent's column can reach a child's, along some links.
func passesOn(links []tailrace.Link, parent tailrace.Name, referenced string, child tailrace.Name, column string) bool {
	for i, l := range links {
		at := slices.IndexFunc(l.References, func(name string) bool { return strings.EqualFold(name, referenced) })
		if l.Parent != parent || l.OnUpdate != tailrace.ActionCascade || at < 0 {
			continue
		}
		if l.Child == child && strings.EqualFold(l.Columns[at], column) ||
			passesOn(slices.Concat(links[:i], links[i+1:]), l.Child, l.Columns[at], child, column) {
			return true
		}
	}
	return false
}

// fitDates readies the tables for the dates of a batch, and mends those that are due.
func (s *stream) fitDates(ctx context.Context, b *tailrace.Batch) error {
	p := s.newPlanner(b.To, nil)
	p.version = s.state.recorded.Stream.Position.Version
	changes := map[tailrace.Name]*tailrace.Rows{}
	for _, rows := range b.Rows {
		changes[rows.Schema.Origin] = rows
	}
	dated := slices.DeleteFunc(slices.Clone(b.Cascades), func(c tailrace.Cascade) bool {
		return !slices.ContainsFunc(c.Parent.Schema.Columns, func(c tailrace.Column) bool { return naturalType(c, "").isDate() })
	})
	for origin, t := range s.state.tables {
		if t.History != nil {
			origin = t.History.Of
		}
		if !t.settled() || (b.Seq > 0 && t.Live.Fitted != "" && changes[origin] == nil && len(dated) == 0) {
			continue
		}
		err := p.fit(ctx, t, func(to *Storage) error {
			return errors.Join(p.calendar.admitRows(to, changes[origin]), p.calendar.admitCascaded(to, origin, dated))
		})
		if err != nil {
			return err
		}
	}
	if len(p.journal) == 0 {
		return nil
	}
	for _, l := range p.sortedLogs() {
		if slices.Contains(p.reshaped, l) {
			p.addLog(l, logAction{})
		}
	}
	s.state.recorded.Journal, s.state.recorded.Done = p.journal, 0
	err := s.executor.runJournal(ctx)
	s.state.changed = true // recording has cleared it, and the batch's own plan has yet to see it
	return err
}

// fitCopy mends a table whose copy an event ends. One that an earlier event of the batch concerns is not yet as planned,
// and is left for the next batch.
func (p *planner) fitCopy(ctx context.Context, t *Table, e tailrace.Event, earlier []tailrace.Event) error {
	if e.Attempt != t.Attempt || slices.ContainsFunc(earlier, func(o tailrace.Event) bool { return o.Origin == e.Origin }) {
		return nil
	}
	return p.fit(ctx, t, func(*Storage) error { return nil })
}

// fit widens a table as admit does, and for what it stores if that is due for a survey. Where no type will do, it stops
// the table.
func (p *planner) fit(ctx context.Context, t *Table, admit func(*Storage) error) (err error) {
	after, found := *t.target(), standIns{}
	after.Fitted, after.Layout.ClampDates = p.fitted(p.calendar, after.Schema), p.layoutOf(after.Schema).ClampDates
	due := t.target().Fitted != after.Fitted
	if due {
		err = p.retry(ctx, func() (err error) {
			found, err = p.survey(ctx, &after)
			return err
		})
	}
	if permanent(err) {
		p.stop(t, err)
		return nil
	} else if err != nil {
		return err
	}
	stale, err := found.admit(p.calendar, &after)
	switch err := errors.Join(err, admit(&after)); {
	case err != nil && !t.Whole && !p.binlog: // its source could not give the rows again, so the stream waits before them
		return p.retry(ctx, func() error { return fmt.Errorf("write %s: %w", after.Schema.Name, err) })
	case err != nil:
		p.stop(t, err)
		return nil
	case due && !stale:
		p.markFitted(t, &after)
	}
	if stale || !maps.Equal(t.target().Wide, after.Wide) {
		p.widenTable(t, &after, stale)
	}
	return nil
}

func (p *planner) stop(t *Table, cause error) {
	if t.Attempt == "" {
		p.breakUnion(t.Live, "it has stopped")
	}
	p.abandonCopy(t) // which its source has ended
	p.refuse(t, progress.Halt, cause.Error())
}

// markFitted notes that neither a table nor its changelog has anything to mend.
func (p *planner) markFitted(t *Table, after *Storage) {
	s, hidden := *t.target(), t.target().withoutStandIns() != ""
	s.Fitted, s.Layout, p.changed = after.Fitted, after.Layout, true
	if records := p.logged(s.Schema.Name); records != nil {
		records.Fitted = s.Fitted
	}
	if t.Shadow != nil {
		t.Shadow = &s
		return
	}
	t.Live = &s
	if hidden && s.Member == "" {
		p.add(t, s.Schema.Name, progress.Again, action{View: &s})
	}
}

// widenTable gives a table wider types. Where it is stale, its rows are mended on the way.
func (p *planner) widenTable(t *Table, after *Storage, stale bool) {
	before, name, sources := *t.target(), after.Schema.Name, unchanged(after.Schema)
	if stale {
		before.Fitted = ""
	}
	derived, _ := p.calendar.derive(&before, after, sources)
	p.changed = true
	if t.Shadow != nil {
		t.Shadow = after.aside(p.defaults)
		p.add(t, name, progress.Halt, action{Make: t.Shadow}, copyRows(&before, t.Shadow, derived, VersionColumn))
		p.add(t, name, "", action{Drop: []tailrace.Name{before.Table}})
		return
	}
	l := p.workingLog(name)
	var open *Segment
	if l != nil {
		open = l.Current()
	}
	switch {
	case after.Member != "" && stale:
		p.mendMember(t, after, derived)
	case after.Member != "":
		p.growMember(t, after)
	case inPlace(&before, after, derived):
		p.alterInPlace(t, after, derived)
	default:
		p.rebuild(t, after, derived)
	}
	p.logAlter(&before, t.Live, sources)
	if l != nil && l.Current() != open {
		p.carryOver(t, l, open)
	}
}

// mendMember writes a member's rows anew. Its changelog gets no difference, since no value of the source's has changed.
func (p *planner) mendMember(t *Table, after *Storage, derived []derivation) {
	staged, name, version := after.aside(p.defaults), after.Schema.Name, fmt.Sprint(p.version)
	staged.Staged, staged.Floor = true, 0
	p.add(t, name, progress.Again, action{Make: staged}, copyRows(t.Live, staged, derived, VersionColumn))
	p.growMember(t, after)
	// A stand-in may have this very version.
	outdated := VersionColumn + " != " + version
	for _, c := range after.dateColumns() {
		outdated += " OR " + p.calendar.heldSQL(c, chconn.Quote(c.Raw)) + " OR " + zeroStandInSQL(c, chconn.Quote(c.Stored), chconn.Quote(c.Raw))
	}
	same, _ := p.calendar.derive(staged, after, unchanged(after.Schema))
	p.add(t, name, progress.Again, copyRows(staged, after, same, version), after.deleteMember("("+outdated+")"))
	p.add(t, name, "", action{Drop: []tailrace.Name{staged.Table}})
}

// carryOver moves the transaction that is under way into a changelog's new segment, since readers look for each in one.
// It goes on in a new pass, so that its records in the old segment are never published.
func (p *planner) carryOver(t *Table, l *Log, from *Segment) {
	old := p.logWriter.passes[l.ID]
	if old == nil || old.written == 0 {
		return
	}
	next, to := p.logWriter.newPass(), l.Current()
	next.written, p.logWriter.passes[l.ID] = old.written, next
	const kept = "bsn, n, op, version, time, cause, bucket"
	p.add(t, l.Name, progress.Again, sql("INSERT INTO %s (%s, pass, %s) SELECT %[2]s, %[4]d, %s FROM %s WHERE bsn = %d AND pass = %d",
		chconn.QuoteName(to.Table), kept, strings.Join(to.segmentValues(), ", "), next.number, strings.Join(from.Show, ", "),
		chconn.QuoteName(from.Table), p.heads[l.ID].last()+1, old.number))
}
