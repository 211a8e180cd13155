package warehouse

import (
	"context"
	"fmt"

	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
)

// RefuseLater returns an error if any object of a pipeline has a later format. It looks only in databases of the kind
// that Tailrace makes, since listing another may mean asking a remote server.
func RefuseLater(ctx context.Context, shards querier, pipeline string) error {
	found, err := stamps(ctx, shards, cluster.OurDatabases+fmt.Sprintf(" AND "+
		"JSONExtractString(comment, 'pipeline') = %s AND JSONExtractUInt(comment, 'tailrace') > %d LIMIT 1", chconn.Literal(pipeline), format))
	if err != nil {
		return fmt.Errorf("list the warehouse's tables: %w", err)
	}
	for name, stamp := range found {
		return fmt.Errorf("%s was made by a newer Tailrace; upgrade this one (format %d, where this one reads %d)", name, stamp.Format, format)
	}
	return nil
}
