package progress

import (
	"context"
	"fmt"
	"time"

	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

const pruneEvery = time.Hour

// keepPruned prunes the store until ctx ends. Nothing depends on its success.
func (s *Store) keepPruned(ctx context.Context) {
	for ctx.Err() == nil {
		_ = s.backend.prune(ctx)
		_ = retry.Sleep(ctx, pruneEvery)
	}
}

// prune has nothing to do, since the file forgets old removals as it is rewritten.
func (folder) prune(context.Context) error { return nil }

// prune deletes what the removals of over a day ago hide, and only then the removals. The server deletes a part at a
// time, so by one statement, or by the TTL that the first release gave the table, a key could come back.
func (s clickHouse) prune(ctx context.Context) error {
	if err := s.Cluster.Prune(ctx); err != nil {
		return err
	}
	name, mine := chconn.QuoteName(table), "pipeline = "+chconn.Literal(s.Pipeline)
	expiring, err := s.Pool.Query(ctx, "SELECT name FROM system.tables WHERE database = '"+Database+"' AND name = '"+table.Table+"' AND engine_full LIKE '% TTL %'")
	if len(expiring) > 0 {
		err = s.Pool.Exec(ctx, "", "ALTER TABLE "+name+" REMOVE TTL")
	}
	for err == nil {
		var old [][]string
		old, err = s.Pool.Query(ctx, "SELECT key, toString(revision) FROM "+name+" FINAL WHERE "+mine+
			" AND value = '' AND updated < now() - INTERVAL 1 DAY LIMIT 10000")
		if len(old) == 0 {
			break
		}
		keys := chconn.List(old, func(row []string) string { return chconn.Literal(row[0]) })
		revisions := chconn.List(old, func(row []string) string { return "toUInt64(" + row[1] + ")" })
		for _, comparison := range []string{"<", "="} {
			err = s.Pool.Exec(ctx, "", fmt.Sprintf("ALTER TABLE %s DELETE WHERE %s AND key IN (%s) AND revision %s transform(key, [%[3]s], [%[5]s], toUInt64(0))",
				name, mine, keys, comparison, revisions))
			if err != nil {
				break
			}
		}
	}
	return err
}
