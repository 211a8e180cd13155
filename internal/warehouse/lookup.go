package warehouse

import (
	"context"
	"fmt"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
)

// LookUp returns the live rows with some keys, as their source gave them, of a table whose key is one column of text.
func (s *Storage) LookUp(ctx context.Context, shards *cluster.Cluster, keys []string) (*tailrace.Rows, error) {
	values := s.storedValues()
	list := chconn.List(keys, func(key string) string { return fmt.Sprintf("x'%x'", key) })
	rows, _, err := s.read(ctx, shards, values, nil, fmt.Sprintf("FROM %s AND %s IN (%s)", s.LiveRows(), s.keyOf(values)[0], list))
	return rows, err
}
