package layer

import (
	"context"
	"errors"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

const (
	// A page is as many rows as take about pageBytes, judging by the last.
	pageBytes   = 4 << 20
	firstPage   = 2048
	maxPageRows = 100_000
)

// bound is where a step ends in a changelog: at a BSN or at a version, whichever comes first.
type bound struct{ bsn, version uint64 }

func atBSN(bsn uint64) bound { return bound{bsn, math.MaxUint64} }

// input reads one changelog for a plan. It reads ahead, so that many small steps cost one query.
type input struct {
	// index is its place among the plan's inputs, and schema has the columns that the plan uses.
	index  int
	schema *tailrace.Schema
	// given is the BSN of the last record that was given out.
	given uint64
	// Every record before the one numbered first within the BSN next has been read. Those of page from at on wait.
	next, first uint64
	page        *warehouse.Records
	at          int
	limit       int
	// ahead gives the next page, where that is already being read.
	ahead <-chan readPage
}

// readPage is the outcome of reading some records, up to a BSN at most.
type readPage struct {
	*warehouse.Records
	through uint64
	err     error
}

func newInput(index int, schema *tailrace.Schema, after uint64) *input {
	return &input{index: index, schema: schema, given: after, next: after + 1, limit: firstPage}
}

// take returns some more of the records up to a bound, or nil after the last. After an error it can be called again.
func (r *reader) take(ctx context.Context, in *input, to bound) (*tailrace.Rows, error) {
	for in.page == nil {
		if in.next > to.bsn {
			return nil, nil
		} else if err := r.turnPage(ctx, in); err != nil {
			return nil, err
		}
	}
	page, from := in.page, in.at
	in.at += sort.Search(page.Len()-from, func(i int) bool { return page.BSNs[from+i] > to.bsn || page.Versions[from+i] > to.version })
	if in.at == from {
		return nil, nil
	}
	in.given = page.BSNs[in.at-1]
	if in.at == page.Len() {
		in.page = nil
	}
	return warehouse.Cut(page.Rows, from, in.at), nil
}

// beginPage starts to read the input's next page.
func (r *reader) beginPage(ctx context.Context, in *input) {
	log, read := r.logs[in.schema.Name], make(chan readPage, 1)
	through, at := log.Head.Max, 0
	for at+1 < len(log.Segments) && log.Segments[at+1].First <= in.next {
		at++
	}
	if at+1 < len(log.Segments) {
		through = log.Segments[at+1].First - 1
	}
	in.ahead = read
	go func(in input) {
		if in.next > through {
			read <- readPage{err: rebuildFor("the changelog of %s has lost records", log.Name)}
			return
		}
		page, err := log.Segments[at].ReadColumns(ctx, r.store, log.Head, in.schema, warehouse.RecordRange{BSN: in.next, First: in.first, Through: through}, in.limit)
		read <- readPage{page, through, err}
	}(*in)
}

func (r *reader) turnPage(ctx context.Context, in *input) error {
	name := in.schema.Name
	if in.ahead == nil {
		r.beginPage(ctx, in)
	}
	log, page := r.logs[name], <-in.ahead
	in.ahead = nil
	if errors.Is(page.err, warehouse.ErrNoColumn) {
		return rebuildError{page.err}
	} else if page.err != nil {
		return page.err
	}
	// A writer removes records seconds after it has said that they have expired.
	view, err := r.store.ViewWithPeers(ctx, time.Second, r.peers())
	if err != nil {
		return err
	}
	logs, err := findLogs(view, name)
	if err != nil {
		return err
	} else if now := logs[name]; now == nil || now.ID != log.ID || in.next < now.Head.Min {
		return rebuildFor("records of %s that it had yet to read have expired", name)
	}
	n := page.Len()
	in.next, in.first = page.through+1, 0
	if page.More {
		in.next, in.first = page.BSNs[n-1], page.Numbers[n-1]+1
	}
	if n > 0 {
		in.page, in.at, in.limit = page.Records, 0, pageRows(page.Rows, in.limit)
	}
	if page.More {
		r.beginPage(ctx, in)
	}
	return nil
}

// pageRows returns the limit for the page after one.
func pageRows(rows *tailrace.Rows, limit int) int {
	return max(1, min(maxPageRows, 8*limit, pageBytes/(rows.Size()/rows.Len()+1)))
}

// keeps reports whether the columns that a plan uses, and the key, mean the same in every segment from one on.
func keeps(log *warehouse.Log, from string, used *tailrace.Schema) bool {
	at := slices.IndexFunc(log.Segments, func(g *warehouse.Segment) bool { return g.ID == from })
	if at < 0 {
		return false
	}
	for i, g := range log.Segments[at+1:] {
		before := log.Segments[at+i].Schema
		if !slices.EqualFunc(before.Key, g.Schema.Key, func(a, b int) bool { return before.Columns[a].Name == g.Schema.Columns[b].Name }) {
			return false
		}
		for _, c := range used.Columns {
			if now := g.Schema.Index(c.Name); now < 0 || g.Schema.Columns[now] != c || g.Sources != nil && g.Sources[now].From != before.Index(c.Name) {
				return false
			}
		}
	}
	return true
}
