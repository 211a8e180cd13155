package warehouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
)

// A reader asks for as many rows as fill its page, judging by the last. Where they turn out wider, the page is cut at
// mostPageBytes, and the query is given up after the block that the server is sending.
const (
	mostPageBytes = 16 << 20
	pageBlockRows = 4096
)

// oneThread is a setting for a page.
const oneThread = ", max_threads = 1"

// readPage is [Storage.read] for about limit rows, in the order of the first few numbers. It reports whether more may follow them.
func (s *Storage) readPage(ctx context.Context, shards *cluster.Cluster, values, numbers []string, rest string, order, limit int, settings string) (
	_ *tailrace.Rows, _ [][]uint64, more bool, _ error,
) {
	all, err := shards.Shards(ctx)
	if err != nil {
		return nil, nil, false, err
	}
	limit = max(limit/len(all), min(limit, 2))
	rest += fmt.Sprintf(" ORDER BY %s LIMIT %d SETTINGS max_block_size = %d%s", strings.Join(numbers[:order], ", "), limit, pageBlockRows, settings)
	parts, err := cluster.Gather(ctx, shards, func(shard *cluster.Shard) (part, error) {
		page := &chconn.Page{Pool: shard.Pool, Bytes: mostPageBytes / len(all)}
		p, err := s.readPart(ctx, page, values, numbers, rest)
		p.more = err == nil && (page.Cut || p.rows.Len() == limit)
		return p, err
	})
	if err != nil {
		return nil, nil, false, err
	}
	page := mergeParts(parts, order)
	if page.more {
		noteRush()
	}
	return page.rows, page.numbers, page.more, nil
}

// mergeParts puts sorted parts in order, up to the last row of any that has more, since its next could come before the others'.
func mergeParts(parts []part, order int) part {
	if len(parts) == 1 {
		return parts[0]
	}
	type span struct {
		next, end int
		more      bool
	}
	var spans []*span
	end := 0
	for _, p := range parts {
		if n := p.rows.Len(); n > 0 {
			spans, end = append(spans, &span{end, end + n, p.more}), end+n
		}
	}
	all, chosen := joinParts(parts), make([]int, 0, end)
	for len(spans) > 0 && !all.more {
		first := slices.MinFunc(spans, func(a, b *span) (c int) {
			for _, column := range all.numbers[:order] {
				c = cmp.Or(c, cmp.Compare(column[a.next], column[b.next]))
			}
			return c
		})
		chosen = append(chosen, first.next)
		first.next++
		if first.next == first.end {
			all.more, spans = first.more, slices.DeleteFunc(spans, func(s *span) bool { return s == first })
		}
	}
	all.rows = all.rows.Select(chosen)
	for i, column := range all.numbers {
		all.numbers[i] = make([]uint64, len(chosen))
		for n, row := range chosen {
			all.numbers[i][n] = column[row]
		}
	}
	return all
}
