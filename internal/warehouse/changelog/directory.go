// Package changelog reads the changelogs that the warehouse's writers keep.
//
// A reader learns from a writer's progress which records are published, and only then asks for them. Records are never
// changed, and are removed only some time after progress has said so. So it needs no lock, and sees each record once.
package changelog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// listEvery is how often the warehouse is asked for its pipelines.
const listEvery = 3 * time.Second

// Entry is one changelog, as its writer last recorded it.
type Entry struct {
	warehouse.LogStatus
	// Own says that it is of the reader's pipeline.
	Own bool
}

// Directory finds the changelogs of every pipeline in a warehouse. It is not safe for concurrent use.
type Directory struct {
	own    *progress.Store
	others map[string]*progress.Store
	listed time.Time
}

// NewDirectory returns a directory of the warehouse that a store is in.
func NewDirectory(store *progress.Store) *Directory {
	return &Directory{own: store, others: map[string]*progress.Store{}}
}

// Close lets go of the other pipelines' stores.
func (d *Directory) Close() {
	for _, store := range d.others {
		store.Close()
	}
}

// List returns the changelogs as they were at most maxAge ago: all that are wanted, and some others. Another
// pipeline's progress is read only if it has one that is wanted.
func (d *Directory) List(ctx context.Context, maxAge time.Duration, wanted func(tailrace.Name) bool) (map[tailrace.Name]Entry, error) {
	if maxAge == 0 || time.Since(d.listed) > listEvery {
		rows, err := d.own.Pool.Query(ctx, "SELECT pipeline, head.1, head.2 FROM "+progress.Database+".progress FINAL "+
			"ARRAY JOIN JSONExtract(value, 'sink', 'logs', 'Array(Tuple(database String, table String))') AS head "+
			"WHERE startsWith(key, 'stream/') AND pipeline != "+chconn.Literal(d.own.Pipeline)+" SETTINGS max_threads = 1")
		if err != nil && !chconn.Missing(err) {
			return nil, fmt.Errorf("list the changelogs: %w", err)
		}
		for _, row := range rows {
			if name := row[0]; d.others[name] == nil && wanted(tailrace.Name{Database: row[1], Table: row[2]}) {
				if d.others[name], err = progress.Open(progress.Describe(name, d.own.Place)); err != nil {
					return nil, err
				}
			}
		}
		d.listed = time.Now()
	}
	entries := map[tailrace.Name]Entry{}
	for _, store := range append([]*progress.Store{d.own}, slices.Collect(maps.Values(d.others))...) {
		view, err := store.View(ctx, maxAge)
		if err == nil {
			err = collect(view, store == d.own, entries)
		}
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func collect(view *progress.View, own bool, into map[tailrace.Name]Entry) error {
	for _, stream := range view.Streams() {
		logs, err := warehouse.ReadLogs(view, stream)
		if err != nil {
			return err
		}
		for _, l := range logs {
			if l.Segments[0].First > 0 && l.Name.Database != progress.Database { // which has the shards of layers
				into[l.Name] = Entry{l, own}
			}
		}
	}
	return nil
}

var (
	// ErrNone says that a table has no changelog.
	ErrNone = errors.New("has no changelog")
	// ErrRange says that a changelog does not have the BSNs that were asked for.
	ErrRange = errors.New("is out of range")
)

// Find returns the changelog of the table that goes by database.table.
func (d *Directory) Find(ctx context.Context, table string) (Entry, error) {
	wanted := func(name tailrace.Name) bool {
		return name.String() == table || warehouse.BinlogName(name).String() == table
	}
	entries, err := d.List(ctx, 0, wanted)
	for name, entry := range entries {
		if wanted(name) {
			return entry, nil
		}
	}
	if err == nil {
		err = fmt.Errorf("%s %w; set changelog: true for it under tables, and run the pipeline until its first copy is done", table, ErrNone)
	}
	return Entry{}, err
}

// Holds returns an error unless the changelog has every BSN in (after, through].
func (e Entry) Holds(after, through uint64) error {
	switch {
	case after < e.Head.Min-1:
		return fmt.Errorf("BSN %d of %s %w: it has expired, and the oldest BSN left is %d; start from there, or from the whole table",
			after+1, e.Name, ErrRange, e.Head.Min)
	case max(after, through) > e.Head.Max:
		return fmt.Errorf("BSN %d of %s %w: the last that is published is %d", max(after, through), e.Name, ErrRange, e.Head.Max)
	case after > through:
		return fmt.Errorf("(%d, %d] %w: it ends before it starts", after, through, ErrRange)
	}
	return nil
}
