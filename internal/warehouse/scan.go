package warehouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// Stored returns the tables and layers that readers see whole, in a view and in those of its peers. A merged table is
// among them only if it has a changelog, which gives its members one schema.
func Stored(all *progress.View) (map[tailrace.Name]*Storage, error) {
	stored := map[tailrace.Name]*Storage{}
	for _, view := range all.Pipelines() {
		for _, stream := range view.Streams() {
			large, err := progress.Decode[largeRecord](view.Get(progress.TablesKey(stream)))
			if err != nil {
				return nil, err
			}
			for _, t := range slices.Concat(large.Tables.Tables, large.Histories) {
				if t.Live != nil && t.Live.Member == "" && !t.Detached && !t.Incomplete && (t.Attempt == "" || t.Shadow != nil) {
					stored[t.Live.Schema.Name] = t.Live
				}
			}
			for _, l := range large.logs {
				if l.Fed && l.Rows.Union {
					stored[l.Name] = l.Rows
				}
			}
		}
	}
	return stored, nil
}

// Scan gives a function the table's present rows, with the columns of a schema, in pieces that it must not keep.
func (s *Storage) Scan(ctx context.Context, shards *cluster.Cluster, only *tailrace.Schema, each func(*tailrace.Rows) error) error {
	narrow, values, err := s.narrowed(only, s.storedValues())
	if err != nil {
		return err
	}
	list, widths := narrow.selectList(values)
	query := fmt.Sprintf("SELECT %s FROM %s SETTINGS max_block_size = %d", strings.Join(list, ", "), s.LiveRows(), pageBlockRows)
	take := func(vectors []tailrace.Vector, n int) error {
		rows, err := narrow.rowsOf(vectors, n)
		if err != nil {
			return err
		}
		return each(rows)
	}
	return shards.InTurn(ctx, func(shard *cluster.Shard) error { return shard.Scan(ctx, query, widths, take) })
}
