package warehouse

import (
	"context"
	"fmt"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/state/progress"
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
	BSNs, Numbers []uint64
	// Shards is nil where the records come from a writer in the same run.
	Shards []uint64
	// Times are commit times, in microseconds.
	Times []uint64
	// More says that the page was full, so that records may have been left out.
	More bool
}

// recordOrder is how many of their numbers put records in order: the BSN, and the number within that.
const recordOrder = 2

// RecordRange is the records from the one numbered First within a BSN, through another BSN.
type RecordRange struct{ BSN, First, Through uint64 }

// ReadRecords returns a page of up to limit records of a segment.
func (g *Segment) ReadRecords(ctx context.Context, store *progress.Store, head *Head, f RecordFilter, span RecordRange, limit int) (*Records, error) {
	if len(f.Shards)+len(f.Ops) == 0 && f.Branches <= 1 {
		if records := recentOf(store).page(g, head, g.Schema, span, limit); records != nil {
			return records, nil
		}
	}
	where := head.within(span) + " AND " + f.shardSQL("shard")
	if len(f.Ops) > 0 {
		where += " AND op IN (" + chconn.List(f.Ops, func(op tailrace.Op) string { return fmt.Sprint(uint8(op)) }) + ")"
	}
	if f.SkipTruncates {
		where += fmt.Sprintf(" AND cause != %d", causeTruncate)
	}
	records, extra, err := g.readRecords(ctx, store.Cluster, g.segmentValues(), where, limit, "", "shard", "toUnixTimestamp64Micro(time)")
	if err == nil {
		records.Shards, records.Times = extra[0], extra[1]
	}
	return records, err
}

// within returns the condition that a record is complete, and lies in a range.
func (h *Head) within(s RecordRange) string {
	return fmt.Sprintf("(bsn > %d OR bsn = %[1]d AND n >= %d) AND bsn <= %d AND %s", s.BSN, s.First, s.Through, h.complete())
}

// readRecords returns a page from the storage of a segment, and the values of some further numbers.
func (s *Storage) readRecords(ctx context.Context, shards *cluster.Cluster, values []string, where string, limit int, settings string, extra ...string) (
	*Records, [][]uint64, error,
) {
	read := func(final string) (*tailrace.Rows, [][]uint64, bool, error) {
		return s.readPage(ctx, shards, values, append([]string{"bsn", "n", "op", "version"}, extra...),
			"FROM "+chconn.QuoteName(s.Table)+final+" WHERE "+where, recordOrder, limit, settings)
	}
	rows, numbers, more, err := read("") // FINAL costs a third more, and is needed only after an insert was sent twice
	if err == nil && repeats(numbers[0], numbers[1]) {
		rows, numbers, more, err = read(" FINAL")
	}
	if err != nil {
		return nil, nil, err
	}
	rows.Versions = numbers[3]
	for i, op := range numbers[2] {
		rows.Ops[i] = tailrace.Op(op)
	}
	return &Records{Rows: rows, BSNs: numbers[0], Numbers: numbers[1], More: more}, numbers[4:], nil
}

// repeats reports whether any record, of some that are in order, is there twice.
func repeats(bsns, numbers []uint64) bool {
	for i := 1; i < len(bsns); i++ {
		if numbers[i] == numbers[i-1] && bsns[i] == bsns[i-1] {
			return true
		}
	}
	return false
}
