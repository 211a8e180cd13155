package warehouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
)

// LastAt returns the last published BSN before any that was committed after a time. Known is false where the records
// that are kept do not reach back that far.
func (l *Log) LastAt(ctx context.Context, shards *cluster.Cluster, head *Head, at time.Time) (bsn uint64, known bool, _ error) {
	bsn = head.Max
	for _, g := range slices.Backward(l.Segments) {
		if g.First == 0 {
			continue
		}
		rows, err := shards.Query(ctx, fmt.Sprintf("SELECT toString(minIf(bsn, time > %s)) FROM %s WHERE bsn >= %d AND bsn <= %d AND %s",
			instantLiteral(at), chconn.QuoteName(g.Table), head.Min, head.Max, head.complete()))
		if err != nil {
			return 0, false, err
		}
		for _, row := range rows {
			if later := number(row[0]); later > 0 {
				bsn = min(bsn, later-1)
			}
		}
	}
	sinceBegun := !l.Begun.IsZero() && !at.Before(l.Begun)
	return bsn, bsn >= head.Min || sinceBegun && (head.Min == 1 || time.Since(at) < l.Options.Lifetime), nil
}

// TimeAfter returns the commit time of the first published record after a BSN, or the zero time if there is none.
func (l *Log) TimeAfter(ctx context.Context, shards *cluster.Cluster, head *Head, bsn uint64) (time.Time, error) {
	for i, g := range l.Segments {
		if later := l.Segments[i+1:]; g.First == 0 || len(later) > 0 && later[0].First > 0 && later[0].First <= bsn+1 {
			continue
		}
		rows, err := shards.Query(ctx, fmt.Sprintf("SELECT toString(toUnixTimestamp64Micro(time)), bsn FROM %s WHERE bsn > %d AND bsn <= %d AND %s "+
			"ORDER BY bsn LIMIT 1 SETTINGS max_threads = 1", chconn.QuoteName(g.Table), bsn, head.Max, head.complete()))
		if err != nil {
			return time.Time{}, err
		}
		if len(rows) > 0 {
			first := slices.MinFunc(rows, func(a, b []string) int { return cmp.Compare(number(a[1]), number(b[1])) })
			micros, err := strconv.ParseInt(first[0], 10, 64)
			return time.UnixMicro(micros), err
		}
	}
	return time.Time{}, nil
}
