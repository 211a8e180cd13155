package changelog

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// openTransaction is one that is larger than a page, and of which some records have been given out. The cursor stays
// before it.
type openTransaction struct {
	commit      tailrace.Commit
	next, count uint64
}

func (r *Reader) follow(ctx context.Context, entry Entry, place *warehouse.ReaderPlace) (*tailrace.Batch, error) {
	through := entry.Head.Max
	if r.Through != nil {
		through = min(through, *r.Through)
		if place.BSN >= through {
			return nil, nil
		}
	}
	if place.BSN < entry.Head.Min-1 {
		return nil, r.stop(entry, fmt.Errorf("%w: %s", entry.Holds(place.BSN, through), remedy(r.Stream)))
	}
	due := func(i int) bool {
		return i < len(entry.Segments) && entry.Segments[i].First > 0 && entry.Segments[i].First <= place.BSN+1
	}
	at := slices.IndexFunc(entry.Segments, func(g *warehouse.Segment) bool { return g.ID == place.Segment })
	switch {
	case at < 0:
		for at = 0; due(at + 1); {
			at++
		}
		return announce(entry.Segments[at], nil, place), nil
	case due(at + 1):
		return announce(entry.Segments[at+1], entry.Segments[at], place), nil
	case at+1 < len(entry.Segments) && entry.Segments[at+1].First > 0:
		through = min(through, entry.Segments[at+1].First-1)
	}
	if place.BSN >= through {
		return nil, nil
	}
	return r.page(ctx, entry, entry.Segments[at], through, place)
}

// announce returns the event that starts a segment.
func announce(g, before *warehouse.Segment, place *warehouse.ReaderPlace) *tailrace.Batch {
	e := tailrace.Event{Kind: tailrace.Create, Origin: g.Schema.Name, Schema: schemaOf(g.Schema)}
	place.Segment = g.ID
	if before != nil && g.Sources != nil {
		e.Kind, e.Before, e.Sources = tailrace.Alter, schemaOf(before.Schema), g.Sources
	}
	return &tailrace.Batch{Events: []tailrace.Event{e}}
}

func (r *Reader) page(ctx context.Context, entry Entry, g *warehouse.Segment, through uint64, place *warehouse.ReaderPlace) (*tailrace.Batch, error) {
	open, limit := openTransaction{count: place.Count}, r.pageRows(entry.Name)
	if r.open != nil {
		open, through = *r.open, place.BSN+1
	}
	records, err := g.ReadRecords(ctx, r.store, entry.Head, r.Filter, warehouse.RecordRange{BSN: place.BSN + 1, First: open.next, Through: through}, limit)
	if err == nil {
		err = r.stillKept(ctx, entry, place.BSN)
	}
	if err != nil {
		return nil, err
	}
	b, n := &tailrace.Batch{}, records.Len()
	if records.More { // the last transaction may go on
		last := records.BSNs[n-1]
		n, through = slices.Index(records.BSNs, last), last-1
		if n == 0 {
			b.Partial, n = true, records.Len()
			if records.Ops[n-1] == tailrace.UpdateBefore {
				n--
			}
		}
		records.Truncate(n)
	}
	count := open.count
	b.Rows, r.Records = r.deliver(entry.Name, records.Rows, &count), records
	if r.open != nil {
		b.Commits = []tailrace.Commit{open.commit}
	}
	for i, bsn := range records.BSNs[:n] {
		if len(b.Commits) == 0 || b.Commits[len(b.Commits)-1].BSN != bsn {
			b.Commits = append(b.Commits, tailrace.Commit{BSN: bsn, Time: time.UnixMicro(int64(records.Times[i])).UTC()})
		}
		commit := &b.Commits[len(b.Commits)-1]
		commit.Version = max(commit.Version, records.Versions[i])
	}
	place.BSN, r.open = through, nil
	if b.Partial {
		r.open = &openTransaction{commit: b.Commits[0], next: records.Numbers[n-1] + 1, count: count}
		b.PartialTime, b.PartialBSN, b.Commits = b.Commits[0].Time, b.Commits[0].BSN, nil
		return b, nil
	}
	place.Count = count
	if len(b.Commits) > 0 {
		r.time = b.Commits[len(b.Commits)-1].Time
	}
	return b, nil
}

// stillKept makes sure that no record after a BSN was removed before it was read, however long this process stood
// still since it looked. A writer removes records seconds after it has said that they have expired.
func (r *Reader) stillKept(ctx context.Context, entry Entry, bsn uint64) error {
	entries, err := r.directory.List(ctx, time.Second, r.selects)
	if now := entries[entry.Name]; err == nil && (now.Log == nil || now.ID != entry.ID) {
		return fmt.Errorf("the changelog of %s has been dropped", entry.Name)
	} else if err == nil && bsn < now.Head.Min-1 {
		return r.stop(entry, now.Holds(bsn, bsn))
	}
	return err
}
