package warehouse

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// derivation says how one field of an altered table comes from the old table.
type derivation struct {
	field
	// from is the old field, whose name is empty for one that is added.
	from field
	// value is its value in a SELECT over the old table.
	value string
	// mend is set where that is more than a cast of from. It is given from cast to the new type, and the old hidden column.
	mend func(value, raw string) string
	raw  field
}

// derive returns a derivation for each of the new storage's dataFields, or false if only the source knows the values.
func (c *Calendar) derive(before, after *Storage, sources []tailrace.ColumnSource) ([]derivation, bool) {
	if len(sources) != len(after.Schema.Columns) {
		return nil, false
	}
	var all []derivation
	old := before.Columns()
	for i, column := range after.Columns() {
		source, fields := sources[i], column.fields()
		if source.From < 0 {
			for f, literal := range c.literals(column, after.Zone, source.Fill, source.Null) {
				all = append(all, derivation{field: fields[f], value: literal})
			}
			continue
		}
		was := old[source.From]
		sameText := was.Kind == column.Kind && was.Scale == column.Scale && (before.Zone == after.Zone || was.Kind != tailrace.Timestamp)
		// A year prints with four digits and a time is kept as a number, so neither becomes text by a cast.
		castsAsItPrints := column.Type.Base != stringType || (was.Kind != tailrace.Year && was.Kind != tailrace.Time) || was.AsText
		if !column.Type.holds(was.Type) || (was.Nullable && !column.Nullable) || (was.AsText && !sameText) || !castsAsItPrints ||
			(was.Raw != "" && was.Kind != column.Kind) || (was.Type.Nullable && !column.Type.Nullable) {
			return nil, false
		}
		for f, from := range was.fields() {
			// By way of its own type, since a merged table may keep it in a wider one.
			d := derivation{field: fields[f], from: from, value: cast(cast(from.quoted(), from.typ), fields[f].typ)}
			if was.Raw != "" && before.Fitted != after.Fitted {
				d.mend, d.raw = c.mender(column, f), was.fields()[1]
				d.value = d.mend(d.value, d.raw.quoted())
			}
			all = append(all, d)
		}
	}
	return all, true
}

// mender returns the mend of the first or second field of a date column.
func (c *Calendar) mender(column Column, field int) func(value, raw string) string {
	if field == 0 {
		return func(date, raw string) string { return c.mendedSQL(column, date, raw) }
	}
	return func(_, raw string) string { return "if(" + c.heldSQL(column, raw) + ", 0, " + raw + ")" }
}

func (p *planner) alter(t *Table, e tailrace.Event) {
	before, after := t.Live, *t.Live
	after.Schema, after.Layout = e.Schema, p.layoutOf(e.Schema)
	if err := after.Validate(); err != nil || len(e.Sources) != len(e.Schema.Columns) {
		p.refuse(t, progress.Halt, fmt.Sprintf("after an ALTER, %v", err))
		return
	}
	if err := p.calendar.admitAltered(before, &after, e.Sources); err != nil {
		p.refuse(t, progress.Halt, err.Error())
		return
	}
	derived, ok := p.calendar.derive(before, &after, e.Sources)
	switch {
	case p.refetch(t, &after):
	case !ok:
		p.refuse(t, progress.Again, "an ALTER changed a column's type in a way that the warehouse cannot repeat")
	case p.store.Cluster.Name() != "" && !keepsPlaces(before, &after, derived):
		p.refuse(t, progress.Again, "an ALTER changed its key, by which its rows are spread over the shards")
	case after.Member != "":
		p.alterMember(t, &after, derived, e.Version)
	case progress.Digest(before.Layout) == progress.Digest(after.Layout) && inPlace(before, &after, derived):
		p.alterInPlace(t, &after, derived)
	default:
		p.rebuild(t, &after, derived)
	}
}

func dropped(before *Storage, derived []derivation) []field {
	return slices.DeleteFunc(before.dataFields(), func(f field) bool {
		return slices.ContainsFunc(derived, func(d derivation) bool { return d.from == f })
	})
}

// inPlace reports whether ALTER TABLE can make the change. It cannot touch what rows are sorted by, which in a table
// with no key is every column.
func inPlace(before, after *Storage, derived []derivation) bool {
	if before.keyless() || !slices.Equal(before.sortKey(), after.sortKey()) {
		return false
	}
	return !slices.ContainsFunc(dropped(before, derived), func(f field) bool { return before.pinned(f.name) }) &&
		!slices.ContainsFunc(derived, func(d derivation) bool {
			return d.from.name != "" && (d.mend != nil || (d.from != d.field && before.pinned(d.from.name)))
		})
}

// alterInPlace takes a task for each kind of change, since a name that one frees may be taken by the next.
func (p *planner) alterInPlace(t *Table, after *Storage, derived []derivation) {
	before := t.Live
	var park, rename, modify, add []string
	place := "FIRST"
	for i, d := range derived {
		switch {
		case d.from.name == "":
			// The default is never changed, and every insert names the column: it is what old rows show, for good.
			add = append(add, fmt.Sprintf("ADD COLUMN IF NOT EXISTS %s DEFAULT %s %s", d.field, d.value, place))
		case d.from.name != d.name:
			from := d.from.quoted()
			if slices.ContainsFunc(derived, func(o derivation) bool { return o.name == d.from.name || o.from.name == d.name }) {
				from = chconn.Quote(fmt.Sprintf("$renamed%d", i))
				park = append(park, fmt.Sprintf("RENAME COLUMN IF EXISTS %s TO %s", d.from.quoted(), from))
			}
			rename = append(rename, fmt.Sprintf("RENAME COLUMN IF EXISTS %s TO %s", from, d.quoted()))
		}
		if d.from.name != "" && d.from.typ != d.typ {
			modify = append(modify, "MODIFY COLUMN "+d.String())
		}
		place = "AFTER " + d.quoted()
	}
	alter := func(commands ...string) {
		if len(commands) > 0 {
			p.add(t, after.Schema.Name, progress.Again, action{Claim: after}, action{SQL: chddl.Alter(after.Table, commands...)})
		}
	}
	if gone := dropped(before, derived); len(gone) > 0 {
		kept, schema := *before, *before.Schema
		schema.Columns = slices.DeleteFunc(slices.Clone(schema.Columns), func(c tailrace.Column) bool {
			return slices.ContainsFunc(gone, func(f field) bool { return f.name == storedName(c.Name) })
		})
		kept.Schema, schema.Key = &schema, nil
		unindex := &tuning{Storage: &kept}
		for _, f := range gone {
			unindex.Without = append(unindex.Without, f.name)
		}
		kept.Layout.Indexes, kept.Layout.Codecs = nil, nil
		p.add(t, after.Schema.Name, progress.Again, action{Claim: after}, action{View: &kept}, action{Tune: unindex}, action{SQL: chddl.Alter(after.Table,
			chconn.List(gone, func(f field) string { return "DROP COLUMN IF EXISTS " + f.quoted() }))})
	}
	alter(park...)
	alter(rename...)
	alter(modify...)
	alter(add...)
	// A view keeps the types that it was made with, and would cut wider values short.
	p.add(t, after.Schema.Name, progress.Again, action{View: after}, action{Tune: &tuning{Storage: after}})
	t.Live = after
}

// copyRows returns the statement that fills one storage from another, with the given sign and version.
func copyRows(from, to *Storage, derived []derivation, version string) action {
	names, values := chconn.List(derived, derivation.quoted), chconn.List(derived, func(d derivation) string { return d.value })
	if to.keyless() {
		names, values = names+", "+rowColumn, values+", "+rowColumn
	}
	if to.keyless() && to.Staged {
		names, values = names+", "+readColumn, values+", "+readColumn
	}
	if to.Member != "" {
		names, values = names+", "+MemberColumn, values+", "+chconn.Literal(to.Member)
	}
	rows := chconn.QuoteName(from.Table) + " FINAL WHERE " + from.Filter() + from.unexpired()
	if from.Schema.Merged { // a member is replaced whole, and its tombstones may lack columns
		rows = from.LiveRows()
	}
	return sql("INSERT INTO %s (%s, %s, %s) SELECT %s, %[3]s, %[6]s FROM %s",
		chconn.QuoteName(to.Table), names, SignColumn, VersionColumn, values, version, rows)
}

// rebuild makes the table anew within the warehouse, with no copy from the source.
func (p *planner) rebuild(t *Table, after *Storage, derived []derivation) {
	next := after.aside(p.defaults)
	p.add(t, after.Schema.Name, progress.Again, action{Make: next}, copyRows(t.Live, next, derived, VersionColumn))
	p.swapIn(t, next, progress.Again)
}

// unchanged returns the sources of a table whose columns all stay.
func unchanged(schema *tailrace.Schema) []tailrace.ColumnSource {
	sources := make([]tailrace.ColumnSource, len(schema.Columns))
	for i := range sources {
		sources[i].From = i
	}
	return sources
}

// laidOut returns a storage under the sink's options, and whether those leave its columns, order and settings as they are.
func (s *Sink) laidOut(live *Storage) (after Storage, sameTable bool) {
	after = *live
	after.Layout, after.Zone = s.layoutOf(after.Schema), s.Zone
	zoned := after.Layout.Tiering.Column != "" ||
		slices.ContainsFunc(after.Schema.Columns, func(c tailrace.Column) bool { return c.Kind == tailrace.Timestamp })
	return after, slices.Equal(live.Columns(), after.Columns()) && (live.Zone == after.Zone || !zoned) && slices.Equal(live.Layout.OrderBy, after.Layout.OrderBy) &&
		live.Layout.PartitionBy == after.Layout.PartitionBy && maps.Equal(live.Layout.Settings, after.Layout.Settings)
}

// Relayout tells what the sink's options will do to a table: have it copied from its source, or rewrite it in the warehouse.
func (s *Sink) Relayout(live *Storage, calendar *Calendar) (copied, rewritten bool) {
	after, sameTable := s.laidOut(live)
	if sameTable && (live.Layout.Tiering == after.Layout.Tiering || onlyAges(live, &after)) || after.Validate() != nil {
		return false, false
	}
	_, derivable := calendar.derive(live, &after, unchanged(after.Schema))
	copied = !derivable || revives(live, &after)
	return copied, !copied
}

// relayout applies options that have changed since a table was made, or that its new name has.
func (p *planner) relayout(t *Table) {
	if !t.settled() {
		return
	}
	after, sameTable := p.laidOut(t.Live)
	sameRows := sameTable && t.Live.Layout.Tiering == after.Layout.Tiering
	if sameRows && progress.Digest(t.Live.Layout) == progress.Digest(after.Layout) {
		return
	}
	if err := after.Validate(); err != nil {
		p.refuse(t, progress.Halt, err.Error())
		return
	}
	switch derived, ok := p.calendar.derive(t.Live, &after, unchanged(after.Schema)); {
	case sameRows:
		p.retune(t, &after)
	case p.refetch(t, &after):
	case sameTable && onlyAges(t.Live, &after):
		p.retune(t, &after)
		p.changeAges(t, &after)
	case !ok:
		p.refuse(t, progress.Again, "its types have changed")
	case after.Member != "":
		p.retune(t, &after)
		p.growMember(t, &after)
	default:
		p.rebuild(t, &after, derived)
	}
}
