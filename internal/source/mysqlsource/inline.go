package mysqlsource

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/mysql/decode"
	"github.com/tailrace-io/tailrace/internal/sql/shape"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
)

// With no warehouse there are no versions to sort a copy and the log out afterwards, so the reader copies inline, a
// page of one table at a time. A page is read no earlier than the reader's position, and held until the reader has
// passed the end that the log had afterwards. Meanwhile each change to one of its keys is applied to it. The page is
// then exactly those rows at the reader's position, and takes its place in the stream there: no key ever goes back in
// time, and no deleted row returns.
//
// The table's changes go on throughout, and so does its DDL, which only has the page read again. A copy that somebody
// asks for therefore misses no change. Any other copy of a table that has given rows does, and may leave deleted rows
// at the destination, so it begins a [tablestate.Refill].

// The bounds of a page's rows. Within them a page takes about pageTime to deliver, for which the log has to wait.
const (
	leastPageRows, mostPageRows = 256, 50_000
	pageTime                    = time.Second
)

// Page is some rows of a table, in the order of its key.
type Page struct {
	// Rows has been shaped. Slice has how many were read for it, and where the next page starts.
	Rows *tailrace.Rows
	Slice
}

// Pager reads pages on a connection of its own.
type Pager interface {
	// Read gives up to limit rows after a key, which may be nil. An error that would come again is the page's Failure.
	Read(t *Table, plan *shape.Plan, after []string, limit int) (Page, error)
	// Close ends the connection, until the next Read.
	Close()
}

// Paging is how far the inline copy that is being read has come.
type Paging struct {
	Attempt string   `json:"attempt"`
	After   []string `json:"after,omitempty"`
	Rows    uint64   `json:"rows,omitempty"`
}

// Copied returns how many rows of an inline copy have been given.
func (p Paging) Copied(c *Copy) uint64 {
	if p.Attempt != c.Attempt {
		return 0
	}
	return p.Rows
}

// Inline makes the stream copy its tables itself, so that it needs no lanes. Call it before the first Next.
func (s *Stream) Inline(newPager func(context.Context, *Source) Pager) { s.source.newPager = newPager }

func (s *Source) inline() bool { return s.newPager != nil }

// Unpageable says why a table cannot be copied inline, or returns "".
func Unpageable(def *catalog.Table) string {
	if decode.Pageable(def) {
		return ""
	}
	return "with no warehouse, existing rows are read in the order of a key, and it has no key that MySQL can be paged by; " +
		"give it a primary key of numbers, dates or whole strings, or send only its changes, with start: latest on a new output"
}

// pages reads the copies of a session that has no lanes.
type pages struct {
	core
	copies *copies
	flush  func() error
	pager  Pager
	// held waits for the reader, and ready for the batch.
	held  *heldPage
	ready *tailrace.Rows
	// limit is the rows of the next page, which is not read before notBefore. began is when the last was.
	limit            int
	began, notBefore time.Time
}

type heldPage struct {
	Page
	table *table
	// images has, for each key of the page, the row that stands for it now. That of a deleted row has no rows.
	images map[string]image
}

type image struct {
	rows *tailrace.Rows
	row  int
}

// forget forgets what has been read of a table, since DDL may have changed its rows or their order.
func (p *pages) forget(t *table) {
	if held := p.held; held != nil && held.table == t {
		p.held = nil
	}
	if t.Attempt == p.pos.cursor.Paging.Attempt {
		p.pos.cursor.Paging = Paging{}
	}
}

// recopy copies a table from its first row again, while its changes go on.
func (p *pages) recopy(t *table, reason string) error {
	sizes, err := p.sizes([]tailrace.Name{t.Origin})
	if err == nil {
		t.Reason, t.unconfirmed = reason, true
		p.copies.begin(t, t.Def, sizes[t.Origin], true)
	}
	return err
}

// recopies reports whether a request is for [pages.recopyAsked].
func (p *pages) recopies(t *table, kind progress.RequestKind) bool {
	return p.inline() && p.tables.follows(t) && (kind == progress.Resync || kind == progress.Refill)
}

func (p *pages) recopyAsked(t *table, kind progress.RequestKind) error {
	if obstacle, err := p.copies.obstacle(); err != nil {
		return err
	} else if obstacle != "" {
		p.tables.stop(t, "its rows have to be sent again, and "+obstacle, false)
		return nil
	}
	if kind == progress.Resync {
		return p.recopy(t, "resync was asked for")
	}
	defer func(again bool) { p.copies.recopied = again }(p.copies.recopied) // it has lost no row, so there is nothing to remove
	return p.recopy(t, "an ALTER has changed its rows")
}

// nextTable returns the table that is being paged, or else the smallest that can be.
func (p *pages) nextTable() (next *table) {
	for _, t := range p.tables.byName {
		switch {
		case t.State != tablestate.Copying || t.requested || t.mute != nil:
		case t.Attempt == p.pos.cursor.Paging.Attempt:
			return t
		case next == nil || cmp.Or(cmp.Compare(t.Copy.Bytes, next.Copy.Bytes), t.Origin.Compare(next.Origin)) < 0:
			next = t
		}
	}
	return next
}

// readNext reads the next page, if one is due.
func (p *pages) readNext(now time.Time) error {
	if !p.inline() || p.server == nil || !p.copies.active || p.held != nil || p.out.tablesChanged || now.Before(p.notBefore) {
		return nil
	}
	t := p.nextTable()
	if t == nil {
		return nil
	}
	if t.Attempt != p.pos.cursor.Paging.Attempt {
		p.pos.cursor.Paging = Paging{Attempt: t.Attempt}
	}
	if p.pager == nil {
		p.pager = p.newPager(p.ctx, p.Source)
	}
	if err := p.pos.awaitVisible(); err != nil {
		return err
	}
	page, err := p.pager.Read(&t.Table, t.plan, p.pos.cursor.Paging.After, p.nextLimit(now))
	if err != nil {
		return err
	}
	if rate := p.Copy.RowsPerSecond; rate > 0 {
		p.notBefore = now.Add(time.Duration(page.Slice.Rows) * time.Second / time.Duration(rate))
	}
	held, attempt := &heldPage{page, t, make(map[string]image, page.Rows.Len())}, t.Copy
	for row := range page.Rows.Len() {
		held.images[string(page.Rows.AppendKey(nil, row))] = image{page.Rows, row}
	}
	p.held = held
	def := t.Def
	return p.pos.afterRead(func() error { return p.give(held, attempt, def) })
}

func (p *pages) nextLimit(now time.Time) int {
	if now.Sub(p.began) < pageTime/2 {
		p.limit *= 4
	} else if now.Sub(p.began) > 2*pageTime {
		p.limit /= 2
	}
	p.began, p.limit = now, min(max(p.limit, leastPageRows), mostPageRows)
	limit := min(p.limit, cmp.Or(p.Copy.RangeRows, p.limit))
	if rate := p.Copy.RowsPerSecond; rate > 0 {
		limit = min(limit, max(1, rate/4))
	}
	return limit
}

func (p *pages) close() {
	if p.pager != nil {
		p.pager.Close()
	}
}

// give sends a page in a batch of its own, unless something has happened to its table since it was read.
func (p *pages) give(held *heldPage, attempt *Copy, def *catalog.Table) error {
	if len(p.out.builders)+len(p.out.commits)+len(p.out.events) > 0 {
		if err := p.flush(); err != nil {
			return err
		}
	}
	t := held.table
	if p.held != held {
		return nil
	}
	p.held = nil
	if p.tables.byName[t.Origin] != t || t.Copy != attempt || t.Def != def || t.requested {
		return nil
	}
	rows := p.pos.cursor.Paging.Rows + held.Slice.Rows
	p.ready, p.pos.cursor.Paging = held.current(p.pos.version), Paging{attempt.Attempt, held.After, rows}
	if held.Done || held.Failure != "" {
		p.pos.cursor.Paging = Paging{}
		if err := p.copies.end(t, attempt, &CopyProgress{Rows: rows, Failure: held.Failure}); err != nil {
			return err
		} else if !p.tables.unfinished() {
			p.close()
		}
	}
	return p.flush()
}

// note applies changes to the page.
func (h *heldPage) note(changes *tailrace.Rows) {
	var key []byte
	for row, op := range changes.Ops {
		key = changes.AppendKey(key[:0], row)
		if _, paged := h.images[string(key)]; paged && op.Retracts() {
			h.images[string(key)] = image{}
		} else if paged {
			h.images[string(key)] = image{rows: changes.Select([]int{row})}
		}
	}
}

// current returns the page's rows as they are now.
func (h *heldPage) current(version uint64) *tailrace.Rows {
	out := tailrace.NewRows(h.Rows.Schema)
	Measure(h.Rows).Reserve(out)
	var key []byte
	for row := range h.Rows.Len() {
		key = h.Rows.AppendKey(key[:0], row)
		now := h.images[string(key)]
		if now.rows == nil {
			continue
		}
		out.Ops, out.Versions = append(out.Ops, tailrace.Insert), append(out.Versions, version)
		for i := range out.Columns {
			column, v := &out.Schema.Columns[i], &now.rows.Columns[i]
			out.Columns[i].Append(column, v.Cell(column.Width(), now.row), v.Null(now.row))
		}
	}
	return out
}

// complete completes a batch that has its rows from the log, and brings the cursor's refill up to date.
func (p *pages) complete(batch *tailrace.Batch) error {
	for _, rows := range batch.Rows {
		if p.held != nil && rows.Schema.Equal(p.held.Rows.Schema) {
			p.held.note(rows)
		}
	}
	if p.ready != nil && p.ready.Len() > 0 {
		batch.Rows = append(batch.Rows, p.ready)
	}
	p.ready = nil
	if p.copies.recopied && !p.Copy.Apart {
		for _, t := range p.tables.sorted() {
			if p.tables.follows(t) && !t.CopyBegins(p.out.events) {
				if err := p.recopy(t, tablestate.RefillReason); err != nil {
					return err
				}
			}
		}
		p.pos.cursor.BeginRefill()
	}
	p.copies.recopied = false
	if p.pos.cursor.Refilling {
		p.pos.cursor.Refilling = slices.ContainsFunc(p.tables.sorted(), (*table).HoldsRefill)
	}
	return nil
}
