package warehouse

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// alterHistory follows an ALTER that a table has taken, whose storage was before.
func (p *planner) alterHistory(t *Table, before *Storage, e tailrace.Event) {
	h := p.historyOf(t)
	schema, err := HistorySchema(e.Schema)
	if h == nil || err != nil || !fitsHistory(h, before.Schema) {
		return
	}
	e.Schema, e.Sources = schema, slices.Clone(e.Sources)
	for i := range historyColumns {
		e.Sources = append(e.Sources, tailrace.ColumnSource{From: len(before.Schema.Columns) + i})
	}
	was := h.Live
	p.alter(h, e)
	p.logAlter(was, h.Live, e.Sources)
}

// syncHistories follows a batch's events: it begins the histories that the configuration asks for, and revises those whose
// table has been given other rows. One that has left the configuration goes on until it is dropped.
func (p *planner) syncHistories(b *tailrace.Batch) {
	last := map[tailrace.Name]tailrace.EventKind{}
	for _, e := range b.Events {
		if slices.Contains([]tailrace.EventKind{tailrace.Create, tailrace.Rename, tailrace.Truncate, tailrace.Drop, tailrace.EndCopy, tailrace.Repair}, e.Kind) {
			last[e.Origin], last[e.From] = e.Kind, e.Kind
		}
	}
	for _, h := range p.histories() {
		name, _ := HistoryOf(h.Live.Schema.Name)
		switch t := p.tableNamed(name); {
		case t == nil && last[h.History.Of] != "":
			p.revise(h, h.Live.Schema, &revision{Closes: true, At: p.eventTime(b, last[h.History.Of])})
		case t == nil:
		case t.Halted:
			h.History.Paused = cmp.Or(h.History.Paused, p.known(b))
		case t.target().Schema.Name == name:
			missed := slices.ContainsFunc(b.Events, func(e tailrace.Event) bool { return (e.Missed || e.Replay) && e.Origin == t.Origin })
			if missed && h.History.openGap(p.known(b)) {
				p.showAt(h)
			}
			h.History.Paused = time.Time{}
			p.followTable(h, t, b, last[t.Origin])
		}
		if b.Seq == 0 {
			p.showAt(h)
		}
	}
	for _, t := range p.sorted() {
		if t.settled() && t.History == nil && p.Layout(t.Live.Schema.Name).History != nil && p.tables[historyOrigin(t.Live.Schema.Name)] == nil {
			p.beginHistory(t, b, last[t.Origin])
		}
	}
}

// known returns a time up to which the stream had given every change when a batch ended. Its last transaction may be the
// one that a table could not take.
func (p *planner) known(b *tailrace.Batch) time.Time {
	if b.To.Time.After(b.From.Time) {
		return b.To.Time.Add(-time.Microsecond)
	} else if watermark := p.recorded.Stream.Watermark; watermark.After(b.From.Time) {
		return watermark
	}
	return cmp.Or(b.From.Time, time.Now())
}

// eventTime returns the time from which a table has been as an event left it. What a copy or a repair has found may have
// happened at any time before.
func (p *planner) eventTime(b *tailrace.Batch, kind tailrace.EventKind) time.Time {
	if kind == tailrace.EndCopy || kind == tailrace.Repair {
		return p.now()
	}
	return cmp.Or(b.To.Time, p.now())
}

// followTable revises a history if its table has other columns, or has been given other rows by the last of a batch's
// events, which may be none.
func (p *planner) followTable(h, t *Table, b *tailrace.Batch, last tailrace.EventKind) {
	at := p.eventTime(b, last)
	schema, err := HistorySchema(t.target().Schema)
	switch outdated := h.Halted || h.History.Unfit || !h.Live.Schema.Equal(schema) || h.History.Of != t.Origin; {
	case err != nil && !h.History.Unfit:
		slog.Error("a history ends here", "table", h.Live.Schema.Name.String(), "cause", err)
		h.History.Unfit = true
		h.History.openGap(p.known(b))
		p.showAt(h)
	case err != nil:
	case t.settled() && (outdated || last != ""):
		h.History.Of = t.Origin
		p.revise(h, schema, &revision{Table: t.Live, Closes: true, At: at})
	case outdated: // so that it takes the changes that come during the copy
		h.History.Of = t.Origin
		p.revise(h, schema, &revision{At: at})
	}
}

func (p *planner) beginHistory(t *Table, b *tailrace.Batch, last tailrace.EventKind) {
	schema, err := HistorySchema(t.Live.Schema)
	if err == nil {
		_, err = p.storage(schema, 0)
	}
	if err != nil {
		if b.Seq == 0 || last != "" {
			slog.Error("a table gets no history", "table", t.Origin.String(), "cause", err)
		}
		return
	}
	at := time.Now() // a table that was there before may be ahead of its stream, or behind its source
	if last == tailrace.Create {
		at = p.eventTime(b, last)
	}
	h := &Table{Origin: schema.Origin, Whole: true, History: &History{Of: t.Origin, Since: at}}
	p.tables[h.Origin] = h
	p.revise(h, schema, &revision{Table: t.Live, Closes: true, At: at})
}

// revise writes a history anew under a schema, and publishes the difference.
func (p *planner) revise(h *Table, schema *tailrace.Schema, r *revision) {
	next := p.Storage(p.name, schema).aside(p.defaults)
	next.inherit(0, h.Live, r.Table, p.logged(schema.Name))
	next.Fitted = p.fitted(p.calendar, schema)
	if r.Table != nil {
		next.Fitted = r.Table.Fitted
	}
	r.Into, r.Version = next, p.version
	h.Halted, h.History.Unfit = false, false
	if r.Closes {
		h.History.closeGap(r.At)
	}
	p.add(h, schema.Name, progress.Halt, action{Make: next}, action{Revise: r})
	p.logReplace(schema.Name, next, next.public())
	p.swapIn(h, next, progress.Halt)
	p.showAt(h)
}

func (p *planner) showAt(h *Table) {
	if p.tableNamed(atName(h)) == nil {
		p.add(h, atName(h), "", action{At: &h.Origin})
	}
}

// expireHistories deletes the versions that ended longer ago than their table's option keeps them. Unlike a TTL, that
// reaches the history's changelog, and so the layers that read it.
func (p *planner) expireHistories(b *tailrace.Batch) {
	for _, h := range p.recorded.Histories {
		name, _ := HistoryOf(h.Live.Schema.Name)
		options, of := p.Layout(name).History, p.tables[h.History.Of]
		if options == nil || options.Keep == 0 || b.Partial || p.tables[h.Origin] != h || !h.settled() || of != nil && !of.settled() {
			continue
		}
		since := time.Now().Add(-options.Keep)
		if since.Sub(h.History.Since) < min(options.Keep/8, 24*time.Hour) {
			continue
		}
		h.History.Since, p.changed = since, true
		h.History.Gaps = slices.DeleteFunc(h.History.Gaps, func(gap [2]time.Time) bool { return !gap[1].IsZero() && gap[1].Before(since) })
		p.showAt(h)
		live := h.Live
		ended := fmt.Sprintf("%s < %s", validToColumn, instantLiteral(since))
		if !live.Schema.Upserts { // a later version is not published
			ended += fmt.Sprintf(" AND %s <= %d", VersionColumn, p.version)
		}
		// The subquery spares the other rows' columns from being read.
		ended += fmt.Sprintf(" AND (%s) IN (SELECT %[1]s FROM %s WHERE %s)", live.matchKey(live.storedValues()), chconn.QuoteName(live.Table), ended)
		if l := p.logOf(h); l != nil {
			p.logDifference(l, live.neutralRows()+" AND "+ended, "", nil, causeDifference)
		}
		names := chconn.List(live.dataFields(), field.quoted)
		p.add(h, live.Schema.Name, progress.Again, sql("INSERT INTO %s (%s, %s, %s) SELECT %[2]s, -1, %[4]s FROM %s AND %s",
			chconn.QuoteName(live.Table), names, SignColumn, VersionColumn, live.LiveRows(), ended))
	}
}

func (p *planner) dropHistory(h *Table) {
	if l := p.logs[h.Live.Schema.Name]; l != nil {
		p.dropLog(l)
	}
	if p.tableNamed(atName(h)) == nil {
		p.add(h, atName(h), "", action{Drop: []tailrace.Name{atName(h)}})
	}
	p.remove(h)
}
