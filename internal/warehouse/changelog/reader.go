package changelog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

const (
	// A page is as many rows as take about pageBytes, judging by the last.
	pageBytes    = 8 << 20
	firstPage    = 256
	maxPageRows  = 100_000
	pollInterval = 250 * time.Millisecond
)

// Start is where a reader begins with a table that it has no place in.
type Start string

// The starts. After and AsOf begin at Config.BSN, the second with the table's rows.
const (
	WholeTable Start = ""
	Earliest   Start = "earliest"
	Latest     Start = "latest"
	After      Start = "after"
	AsOf       Start = "as_of"
)

// Config describes one reader. It travels with a job as JSON.
type Config struct {
	Progress tailrace.Progress      `json:"progress"`
	Stream   string                 `json:"stream"`
	Tables   []string               `json:"tables"`
	Start    Start                  `json:"start,omitempty"`
	BSN      uint64                 `json:"bsn,omitempty"`
	Filter   warehouse.RecordFilter `json:"filter,omitzero"`
	// Through, where it is set, ends the reading of one table at that BSN.
	Through *uint64 `json:"through,omitempty"`
}

// Reader yields the batches of the changelogs that match some patterns, a table at a time, taking turns.
type Reader struct {
	Config
	// Records has the numbers of the last batch's rows, unless they were not records.
	Records *warehouse.Records

	store     *progress.Store
	directory *Directory
	matcher   *rules.Matcher
	cursor    cursor
	// begun says that the configured start has been used. A log that appears later is read from its beginning.
	begun bool
	turn  tailrace.Name
	limit map[tailrace.Name]int
	// pace, where it is set, is the most rows that the sink takes in good time.
	pace int
	open *openTransaction
	time time.Time
	// spent holds the snapshots that have been read, until that is recorded.
	spent map[string]tailrace.Name
}

// Open returns a source that goes on from recorded progress, and pins what it has yet to read.
func Open(c Config) (*flow.Source, error) {
	return flow.NewSource(c.Progress, c.Stream, func(ctx context.Context, store *progress.Store, start flow.Start) (flow.Reader, error) {
		if err := checkParallelism(store.Cached(), c.Stream); err != nil {
			return nil, err
		}
		pin := progress.LatestRecord(warehouse.PinPrefix+c.Stream, warehouse.Pin{Tables: c.Tables})
		if err := store.Put(ctx, pin); err != nil {
			return nil, err
		}
		r, err := NewReader(c, store, start.Cursor)
		if err != nil {
			return nil, err
		}
		r.pace = firstPage
		return &readAhead{reader: r}, nil
	})
}

// NewReader returns a reader that goes on from a batch's cursor, or from its configured start.
func NewReader(c Config, store *progress.Store, cursor []byte) (*Reader, error) {
	matcher, err := rules.Selection{Tables: c.Tables}.Compile()
	if err != nil {
		return nil, err
	}
	r := &Reader{
		Config: c, store: store, directory: NewDirectory(store), matcher: matcher,
		limit: map[tailrace.Name]int{}, spent: map[string]tailrace.Name{},
	}
	if len(cursor) > 0 {
		if err := json.Unmarshal(cursor, &r.cursor); err != nil {
			return nil, progress.Damaged(progress.StreamKey(c.Stream), err)
		}
		r.begun = true
	}
	if r.cursor.Logs == nil {
		r.cursor.Logs = map[string]warehouse.ReaderPlace{}
	}
	return r, nil
}

// Close ends the reader. A snapshot that is not finished stays for the next.
func (r *Reader) Close() { r.directory.Close() }

// Discard removes the snapshots of a reader whose progress nobody records.
func (r *Reader) Discard(ctx context.Context) (err error) {
	for _, place := range r.cursor.Logs {
		r.spent[place.Log] = r.snapshotTable(place.Log)
	}
	for _, table := range r.spent {
		err = errors.Join(err, warehouse.DropSnapshot(ctx, r.store, table))
	}
	return err
}

// Next returns the next batch. When there is nothing to read it waits, and returns an empty one that is CaughtUp.
func (r *Reader) Next(ctx context.Context, wait time.Duration) (*tailrace.Batch, error) {
	seen := r.store.Cached()
	b, err := r.next(ctx)
	if b != nil && b.CaughtUp && r.Through != nil {
		return nil, io.EOF
	} else if err == nil && (b == nil || b.CaughtUp) {
		r.dropSpent(ctx)
		r.store.Await(ctx, seen, min(wait, pollInterval))
		b, err = r.next(ctx)
	}
	if b != nil {
		b.To.Time, b.Checkpoint.Cursor = r.time, progress.Encode(r.cursor)
	}
	return b, err
}

func (r *Reader) next(ctx context.Context) (*tailrace.Batch, error) {
	maxAge := pollInterval
	if !r.begun {
		maxAge = 0
	}
	entries, err := r.directory.List(ctx, maxAge, r.selects)
	if err != nil {
		return nil, err
	}
	names := r.selected(entries)
	if err := r.place(names, entries); err != nil {
		return nil, err
	}
	r.endRefill(names)
	r.Records = nil
	if r.open != nil {
		entry, found := entries[r.turn]
		if !found {
			return nil, fmt.Errorf("%w: the changelog of %s was dropped while it was being read", flow.ErrFatal, r.turn)
		}
		return r.read(ctx, entry)
	}
	first, _ := slices.BinarySearchFunc(names, r.turn, func(name, last tailrace.Name) int { return 2*name.Compare(last) - 1 })
	waiting := false
	for i := range names {
		entry := entries[names[(first+i)%len(names)]]
		r.turn = entry.Name
		if b, err := r.read(ctx, entry); b != nil || err != nil {
			return b, err
		}
		waiting = waiting || r.filling(entry.Name)
	}
	if waiting {
		return nil, nil
	}
	return &tailrace.Batch{CaughtUp: true, Watermark: watermark(names, entries)}, nil
}

// watermark returns a time before which nothing more will be committed to some changelogs, or the zero time.
func watermark(names []tailrace.Name, entries map[tailrace.Name]Entry) (least time.Time) {
	for i, name := range names {
		entry := entries[name]
		if entry.Busy || entry.Copying {
			return time.Time{}
		}
		if i == 0 || entry.Watermark.Before(least) {
			least = entry.Watermark
		}
	}
	return least
}

func (r *Reader) selects(name tailrace.Name) bool {
	_, _, selected := r.matcher.Route(name)
	return selected
}

func (r *Reader) selected(entries map[tailrace.Name]Entry) []tailrace.Name {
	return slices.DeleteFunc(slices.SortedFunc(maps.Keys(entries), tailrace.Name.Compare), func(name tailrace.Name) bool {
		return !r.selects(name) || entries[name].OfHistory && !slices.Contains(r.Tables, rules.Only(name))
	})
}

// place gives each new changelog a place in the cursor, all at once, so that the first batch records them all.
func (r *Reader) place(names []tailrace.Name, entries map[tailrace.Name]Entry) error {
	fresh, places := !r.begun, map[string]warehouse.ReaderPlace{}
	for _, name := range names {
		entry := entries[name]
		place, known := r.cursor.Logs[name.String()]
		if known && place.Log == entry.ID {
			continue
		} else if known && !place.Gone && !r.cursor.Due[name.String()] {
			return r.stop(entry, fmt.Errorf("the changelog of %s has started anew, so changes are missing; %s", name, remedy(r.Stream)))
		}
		place = warehouse.ReaderPlace{Log: entry.ID, BSN: entry.Head.Min - 1}
		switch {
		case fresh && (r.Start == After || r.Start == AsOf):
			place.BSN = r.BSN
		case fresh && r.Start != Earliest:
			place.BSN = entry.Head.Max
		}
		if err := entry.Holds(place.BSN, place.BSN); err != nil {
			return r.stop(entry, err)
		}
		if r.Start == WholeTable || r.Start == AsOf {
			place.Snapshot = &warehouse.Snapshot{}
		}
		places[name.String()] = place
	}
	maps.Copy(r.cursor.Logs, places)
	r.begun = true
	return nil
}

// stop marks an error that no retry cures. It ends the run, unless that would take the changelog's own writer with it.
func (r *Reader) stop(entry Entry, err error) error {
	if entry.Own {
		return fmt.Errorf("%w: %w", flow.ErrHalt, err)
	}
	return fmt.Errorf("%w: %w", flow.ErrFatal, err)
}

// read returns a table's next batch, or nil if it has none now.
func (r *Reader) read(ctx context.Context, entry Entry) (b *tailrace.Batch, err error) {
	place := r.cursor.Logs[entry.Name.String()]
	r.startDue(entry, &place)
	if place.Snapshot != nil {
		b, err = r.backfill(ctx, entry, &place)
	} else {
		b, err = r.follow(ctx, entry, &place)
	}
	if err != nil {
		return nil, err
	}
	place.Gone = entry.Rows == nil && !entry.Busy && place.BSN == entry.Head.Max
	r.cursor.Logs[entry.Name.String()] = place
	return b, nil
}

func (r *Reader) pageRows(name tailrace.Name) int {
	return min(cmp.Or(r.limit[name], firstPage), max(cmp.Or(r.pace, maxPageRows), firstPage))
}

// deliver makes rows the reader's own, and sizes the table's next page by them.
func (r *Reader) deliver(name tailrace.Name, rows *tailrace.Rows, count *uint64) []*tailrace.Rows {
	if rows.Len() == 0 {
		return nil
	}
	r.limit[name] = max(2, min(maxPageRows, 8*r.pageRows(name), pageBytes/(rows.Size()/rows.Len()+1))) // an update has two
	rows.Schema = schemaOf(rows.Schema)
	if len(rows.Schema.Key) == 0 {
		// The records of a difference share their versions, and here a version is all that tells duplicates apart.
		for i := range rows.Versions {
			*count++
			rows.Versions[i] = *count
		}
	}
	return []*tailrace.Rows{rows}
}

// schemaOf returns a stored schema as readers get it: the table is its own origin, and its images are true.
func schemaOf(stored *tailrace.Schema) *tailrace.Schema {
	return &tailrace.Schema{Name: stored.Name, Origin: stored.Name, Columns: stored.Columns, Key: stored.Key}
}
