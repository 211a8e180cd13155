package warehouse

import (
	"context"
	"fmt"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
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
	BSNs, Numbers, Shards []uint64
	// Times are commit times, in microseconds.
	Times []uint64
	// More says that the page was full, so that records may have been left out.
	More bool
}

// ReadRecords returns a page of up to limit records of a segment, from the one numbered first within a BSN, through another BSN.
func (g *Segment) ReadRecords(ctx context.Context, pool *chconn.Pool, head *Head, f RecordFilter, bsn, first, through uint64, limit int) (*Records, error) {
	where := fmt.Sprintf("(bsn > %d OR bsn = %[1]d AND n >= %d) AND bsn <= %d AND %s AND %s", bsn, first, through, head.complete(), f.shardSQL("shard"))
	if len(f.Ops) > 0 {
		where += " AND op IN (" + chconn.List(f.Ops, func(op tailrace.Op) string { return fmt.Sprint(uint8(op)) }) + ")"
	}
	if f.SkipTruncates {
		where += fmt.Sprintf(" AND cause != %d", causeTruncate)
	}
	rows, numbers, more, err := g.readPage(ctx, pool, g.segmentValues(), []string{"bsn", "n", "shard", "toUnixTimestamp64Micro(time)", "op", "version"},
		fmt.Sprintf("FROM %s FINAL WHERE %s ORDER BY bsn, n", chconn.QuoteName(g.Table), where), limit, "")
	if err != nil {
		return nil, err
	}
	rows.Versions = numbers[5]
	for i, op := range numbers[4] {
		rows.Ops[i] = tailrace.Op(op)
	}
	return &Records{Rows: rows, BSNs: numbers[0], Numbers: numbers[1], Shards: numbers[2], Times: numbers[3], More: more}, nil
}

// correction is where the numbers start of a snapshot's rows that come from records.
const correction = 1 << 62

// copySettings let the server write the parts of a snapshot while it reads on.
const copySettings = " SETTINGS min_insert_block_size_bytes = 64000000, max_insert_threads = 2"

// MakeSnapshot makes a table of the rows that the log's table had at a BSN, in the last schema of that time's era. It is
// right unless the table was altered or replaced meanwhile, which the caller must check. The name, which is the
// caller's own, may have been used before.
//
// The table is read first, and its records afterwards. So every change that the first reading saw has its record in
// the second, and each such key gets its first old image, or goes if its first record is an insert.
func (l *Log) MakeSnapshot(ctx context.Context, store *progress.Store, head *Head, bsn uint64, f RecordFilter, name string) (*Snapshot, error) {
	at := len(l.Segments) - 1
	for at > 0 && bsn < head.Max && l.Segments[at].First > bsn {
		at--
	}
	era := l.era(at)
	last, rows := era[len(era)-1], l.Rows
	if last != l.Current() {
		rows = nil
	}
	usual, err := readDefaults(ctx, store)
	if err != nil {
		return nil, err
	}
	snapshot := *last.Storage
	snapshot.Table = SnapshotName(store.Pipeline, name)
	table, values, names := chconn.QuoteName(snapshot.Table), snapshot.segmentValues(), strings.Join(snapshot.neutral(), ", ")
	into := fmt.Sprintf("INSERT INTO %s (n, live, version, %s) ", table, strings.Join(values, ", "))
	mine, key := f.shardSQL(snapshot.shardSQL(snapshot.neutral(), l.Shards)), snapshot.matchKey(values)
	statements := []string{"CREATE OR REPLACE TABLE " + table + " " + store.DDL.Definition(chddl.Table{
		Columns: "n UInt64, live UInt8, version UInt64" + snapshot.segmentColumns(), OrderBy: "n",
		Settings: usual.shortLived(), Comment: Stamp{Format: format, Pipeline: store.Pipeline}.String(),
	})}
	later := fmt.Sprintf("bsn > %d AND %s", bsn, head.complete())
	var corrections []string
	if snapshot.keyless() {
		signed := fmt.Sprintf("SELECT %s, if(%s, 1, -1) AS `$side` FROM %s", names, retracts, recordsSQL(era, later))
		if rows != nil {
			signed += " UNION ALL " + rows.keylessSQL(named(rows.storedValues(), snapshot.neutral())+", 1", fmt.Sprint(head.Through))
		}
		statements = append(statements, into+fmt.Sprintf("SELECT row_number() OVER (), 1, 0, %[1]s FROM (SELECT %[1]s, "+
			"arrayJoin(range(greatest(sum(`$side`), 0))) FROM (%s) GROUP BY %[1]s) WHERE %[3]s", names, signed, mine)+spillSettings)
	} else {
		later += fmt.Sprintf(" OR version > %d", head.Through)
		if snapshot.Schema.Upserts {
			later = fmt.Sprintf("bsn > %d", bsn)
		}
		if rows != nil {
			statements = append(statements, into+fmt.Sprintf("SELECT row_number() OVER (), 1, `$version`, %s FROM (SELECT %s AS `$version`, %s FROM %s) WHERE %s",
				names, VersionColumn, named(rows.storedValues(), snapshot.neutral()), rows.LiveRows(), mine)+copySettings)
		}
		corrections = append(corrections,
			into+fmt.Sprintf("SELECT %d + row_number() OVER (), %s, greatest(version, 1) - 1, %s FROM %s WHERE %s",
				correction, retracts, names, snapshot.firstRecordsSQL(recordsSQL(era, later)), mine)+spillSettings,
			fmt.Sprintf("DELETE FROM %s WHERE n < %d AND (%s) IN (SELECT %[3]s FROM %[1]s WHERE n >= %[2]d)", table, correction, key))
	}
	ddl := store.DDL.Serial("tailrace-" + snapshot.Table.Table)
	var changed [][]string
	err = ddl.Exec(ctx, statements...)
	if err == nil && corrections != nil {
		changed, err = store.Pool.Query(ctx, "SELECT '' FROM "+recordsSQL(era, later)+" LIMIT 1")
	}
	if len(changed) > 0 {
		err = ddl.Exec(ctx, corrections...)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s as of BSN %d: %w", l.Name, bsn, err)
	}
	return &Snapshot{Storage: &snapshot}, nil
}

// SnapshotName returns the table that holds a pipeline's snapshot of some name.
func SnapshotName(pipeline, name string) tailrace.Name {
	return tailrace.Name{Database: progress.Database, Table: "fill_" + progress.Digest(pipeline, name)}
}

// Read returns a page of up to limit further rows, the snapshot after them, and whether that may have more.
func (f Snapshot) Read(ctx context.Context, pool *chconn.Pool, limit int) (_ *tailrace.Rows, _ *Snapshot, more bool, _ error) {
	return f.read(ctx, pool, f.Storage, f.Storage.segmentValues(), limit)
}

func (f Snapshot) read(ctx context.Context, pool *chconn.Pool, as *Storage, values []string, limit int) (*tailrace.Rows, *Snapshot, bool, error) {
	rows, numbers, more, err := as.readPage(ctx, pool, values, []string{"n", "version"},
		fmt.Sprintf("FROM %s WHERE n > %d AND live ORDER BY n", chconn.QuoteName(f.Storage.Table), f.After), limit, oneThread)
	if err != nil {
		return nil, nil, false, err
	}
	rows.Versions = numbers[1]
	if rows.Len() > 0 {
		f.After = numbers[0][rows.Len()-1]
	}
	return rows, &f, more, nil
}
