package changelog

import (
	"context"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

func (r *Reader) snapshotTable(log string) tailrace.Name {
	return warehouse.SnapshotName(r.store.Pipeline, r.Stream+"/"+log)
}

// backfill gives out a table's rows as of the place, from a table that it first makes of them.
func (r *Reader) backfill(ctx context.Context, entry Entry, place *warehouse.ReaderPlace) (*tailrace.Batch, error) {
	if place.Snapshot.Storage == nil {
		return r.makeSnapshot(ctx, entry, place)
	}
	rows, rest, more, err := place.Snapshot.Read(ctx, r.store.Cluster, r.pageRows(entry.Name))
	if chconn.Missing(err) {
		place.Snapshot = &warehouse.Snapshot{}
		return r.makeSnapshot(ctx, entry, place)
	} else if err != nil {
		return nil, err
	}
	place.Snapshot = rest
	if !more {
		place.Snapshot, r.spent[place.Log] = nil, rest.Storage.Table
	}
	return &tailrace.Batch{Rows: r.deliver(entry.Name, rows, &place.Count)}, nil
}

func (r *Reader) makeSnapshot(ctx context.Context, entry Entry, place *warehouse.ReaderPlace) (*tailrace.Batch, error) {
	if entry.Busy || !entry.Readable() {
		return nil, nil
	}
	// The rows come in the last schema, so the records to follow must too.
	last := entry.Current()
	if r.Start != AsOf && (last.First > place.BSN+1 || place.BSN < entry.Head.Min-1) {
		place.BSN = entry.Head.Max
	}
	delete(r.spent, place.Log)
	snapshot, err := entry.MakeSnapshot(ctx, r.store, entry.Head, place.BSN, r.Filter, r.Stream+"/"+entry.ID)
	entries, listErr := r.directory.List(ctx, 0, r.selects)
	if listErr != nil {
		return nil, listErr
	}
	if now := entries[entry.Name]; now.Log == nil || string(progress.Encode(now.Log)) != string(progress.Encode(entry.Log)) {
		return nil, nil // the table was altered or replaced meanwhile
	} else if expired := now.Holds(place.BSN, place.BSN); expired != nil && r.Start == AsOf {
		return nil, r.stop(entry, expired)
	} else if err != nil || expired != nil {
		return nil, err
	}
	place.Snapshot = snapshot
	delete(r.cursor.Due, entry.Name.String())
	b := announce(last, nil, place)
	b.Events[0].Schema = schemaOf(snapshot.Storage.Schema)
	return b, nil
}

// dropSpent removes the snapshots whose end has been recorded. One that is still missed is made again.
func (r *Reader) dropSpent(ctx context.Context) {
	if len(r.spent) == 0 {
		return
	}
	recorded, _ := recordedCursor(r.store.Cached(), r.Stream) // which then has nothing
	for _, place := range recorded.Logs {
		if table, spent := r.spent[place.Log]; spent && place.Snapshot == nil && warehouse.DropSnapshot(ctx, r.store, table) == nil {
			delete(r.spent, place.Log)
		}
	}
}
