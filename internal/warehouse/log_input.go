package warehouse

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// narrowed returns a storage with only the columns of a schema, and their part of all, which names the fields of s.
func (s *Storage) narrowed(to *tailrace.Schema, all []string) (_ *Storage, values []string, _ error) {
	narrow, fields, columns := *s, s.dataFields(), s.Columns()
	narrow.Schema = to
	for _, c := range to.Columns {
		at := slices.Index(s.Schema.Columns, c)
		if at < 0 {
			return nil, nil, fmt.Errorf("%s %w %q", s.Schema.Name, ErrNoColumn, c.Name)
		}
		for _, f := range columns[at].fields() {
			values = append(values, all[slices.Index(fields, f)])
		}
	}
	return &narrow, values, nil
}

// ErrNoColumn says that a column which was asked for is absent, or of another type.
var ErrNoColumn = errors.New("did not always have the column")

// ReadColumns is [Segment.ReadRecords] for the columns of a schema, with no filter, and without shards and times.
func (g *Segment) ReadColumns(ctx context.Context, store *progress.Store, head *Head, only *tailrace.Schema, span RecordRange, limit int) (*Records, error) {
	narrow, values, err := g.narrowed(only, g.segmentValues())
	if err != nil {
		return nil, err
	}
	if records := recentOf(store).page(g, head, only, span, limit); records != nil {
		return records, nil
	}
	records, _, err := narrow.readRecords(ctx, store.Cluster, values, head.within(span), limit, oneThread)
	return records, err
}

// LastBefore returns the last published BSN before any record of at least a version, in a log whose versions rise.
// That is known not to be below from.
func (l *Log) LastBefore(ctx context.Context, shards *cluster.Cluster, head *Head, from, version uint64) (uint64, error) {
	last := head.Max
	for _, g := range l.Segments {
		rows, err := shards.Query(ctx, fmt.Sprintf("SELECT toString(bsn) FROM %s WHERE bsn > %d AND version >= %d AND %s ORDER BY bsn LIMIT 1",
			chconn.QuoteName(g.Table), from, version, head.complete()))
		if err != nil {
			return 0, err
		}
		for _, row := range rows {
			last = min(last, number(row[0])-1)
		}
	}
	return last, nil
}

// ReadColumns is [Snapshot.Read] for the columns of a schema.
func (f Snapshot) ReadColumns(ctx context.Context, shards *cluster.Cluster, only *tailrace.Schema, limit int) (*tailrace.Rows, *Snapshot, error) {
	narrow, values, err := f.Storage.narrowed(only, f.Storage.segmentValues())
	if err != nil {
		return nil, nil, err
	}
	rows, rest, _, err := f.read(ctx, shards, narrow, values, limit)
	return rows, rest, err
}

// Count returns the number of the snapshot's rows.
func (f Snapshot) Count(ctx context.Context, shards *cluster.Cluster) (n uint64, _ error) {
	rows, err := shards.Query(ctx, "SELECT toString(countIf(live)) FROM "+chconn.QuoteName(f.Storage.Table))
	for _, row := range rows {
		n += number(row[0])
	}
	return n, err
}
