package warehouse

import (
	"context"
	"fmt"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
)

// RecordFilter selects some of a changelog's records. An empty list selects all.
type RecordFilter struct {
	Shards        []int         `json:"shards,omitempty"`
	Ops           []tailrace.Op `json:"ops,omitempty"`
	SkipTruncates bool          `json:"skip_truncates,omitempty"`
	// Branches, where it is above 1, keeps the shards that leave the remainder Branch.
	Branch   int `json:"lane,omitempty"`
	Branches int `json:"lanes,omitempty"`
}

func (f RecordFilter) shardSQL(shard string) string {
	condition := "1"
	if len(f.Shards) > 0 {
		condition += fmt.Sprintf(" AND (%s) IN (%s)", shard, chconn.List(f.Shards, func(n int) string { return fmt.Sprint(n) }))
	}
	if f.Branches > 1 {
		condition += fmt.Sprintf(" AND (%s) %% %d = %d", shard, f.Branches, f.Branch)
	}
	return condition
}

// Records are some records of a changelog, in order. Each list has an entry for each of the rows.
type Records struct {
	*tailrace.Rows
	BSNs, Numbers, Shards []uint64
	// Times are commit times, in microseconds.
	Times []uint64
	// More says that the page was full, so that records may have been left out.
	More bool
}

// recordOrder is how many of their numbers put records in order: the BSN, and the number within that.
const recordOrder = 2

// ReadRecords returns a page of up to limit records of a segment, from the one numbered first within a BSN, through another BSN.
func (g *Segment) ReadRecords(ctx context.Context, shards *cluster.Cluster, head *Head, f RecordFilter, bsn, first, through uint64, limit int) (*Records, error) {
	where := fmt.Sprintf("(bsn > %d OR bsn = %[1]d AND n >= %d) AND bsn <= %d AND %s AND %s", bsn, first, through, head.complete(), f.shardSQL("shard"))
	if len(f.Ops) > 0 {
		where += " AND op IN (" + chconn.List(f.Ops, func(op tailrace.Op) string { return fmt.Sprint(uint8(op)) }) + ")"
	}
	if f.SkipTruncates {
		where += fmt.Sprintf(" AND cause != %d", causeTruncate)
	}
	rows, numbers, more, err := g.readPage(ctx, shards, g.segmentValues(), []string{"bsn", "n", "shard", "toUnixTimestamp64Micro(time)", "op", "version"},
		fmt.Sprintf("FROM %s FINAL WHERE %s", chconn.QuoteName(g.Table), where), recordOrder, limit, "")
	if err != nil {
		return nil, err
	}
	rows.Versions = numbers[5]
	for i, op := range numbers[4] {
		rows.Ops[i] = tailrace.Op(op)
	}
	return &Records{Rows: rows, BSNs: numbers[0], Numbers: numbers[1], Shards: numbers[2], Times: numbers[3], More: more}, nil
}
