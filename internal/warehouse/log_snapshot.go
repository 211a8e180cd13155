package warehouse

import (
	"context"
	"fmt"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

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
	m := &snapshotMaker{era: l.era(at), head: head, bsn: bsn}
	last := m.era[len(m.era)-1]
	if last == l.Current() {
		m.rows = l.Rows
	}
	m.Storage = *last.Storage
	m.Table, m.mine = SnapshotName(store.Pipeline, name), f.shardSQL(m.shardSQL(m.neutral(), l.Shards))
	if err := m.make(ctx, store); err != nil {
		return nil, fmt.Errorf("read %s as of BSN %d: %w", l.Name, bsn, err)
	}
	return &Snapshot{Storage: &m.Storage, Parts: m.parts}, nil
}

// snapshotMaker fills a storage with the rows as of a BSN that meet the condition mine.
type snapshotMaker struct {
	Storage
	era  []*Segment
	head *Head
	bsn  uint64
	// rows is nil where the era has ended.
	rows *Storage
	mine string
	// parts is set once it has a clone.
	parts string
}

func (m *snapshotMaker) make(ctx context.Context, store *progress.Store) error {
	usual, err := readDefaults(ctx, store)
	if err != nil {
		return err
	}
	shards, err := store.Cluster.Shards(ctx)
	if err != nil {
		return err
	}
	ddl, comment := store.DDL.Serial("tailrace-"+m.Table.Table), Stamp{Format: format, Pipeline: store.Pipeline}.String()
	err = ddl.Create(ctx, chddl.Replace, m.Table, chddl.Table{
		Columns: "n UInt64, live UInt8, version UInt64" + m.segmentColumns(), OrderBy: "n", Scratch: true,
		Settings: usual.shortLived(), Comment: comment,
	})
	if err != nil {
		return err
	}
	if m.clones(usual) {
		if err := m.clone(ctx, ddl, comment); err != nil {
			return err
		}
	}
	return store.Cluster.Each(ctx, func(shard *cluster.Shard) error {
		return m.fill(ctx, ddl.On(shard), fmt.Sprintf("row_number() OVER () * %d + %d", len(shards), shard.Number))
	})
}

// fill does the work of one shard, whose rows get numbers that no other's do.
func (m *snapshotMaker) fill(ctx context.Context, shard chddl.Server, number string) error {
	table, values, names := chconn.QuoteName(m.Table), m.segmentValues(), strings.Join(m.neutral(), ", ")
	into := fmt.Sprintf("INSERT INTO %s (n, live, version, %s) SELECT %s", table, strings.Join(values, ", "), number)
	later := fmt.Sprintf("bsn > %d AND %s", m.bsn, m.head.complete())
	if m.keyless() {
		signed := fmt.Sprintf("SELECT %s, if(%s, 1, -1) AS `$side` FROM %s", names, retracts, recordsSQL(m.era, later))
		if m.rows != nil {
			signed += " UNION ALL " + m.rows.keylessSQL(named(m.rows.storedValues(), m.neutral())+", 1", fmt.Sprint(m.head.Through))
		}
		return shard.Exec(ctx, into+fmt.Sprintf(", 1, 0, %[1]s FROM (SELECT %[1]s, "+
			"arrayJoin(range(greatest(sum(`$side`), 0))) FROM (%s) GROUP BY %[1]s) WHERE %[3]s", names, signed, m.mine)+spillSettings)
	}
	later += fmt.Sprintf(" OR version > %d", m.head.Through)
	if m.Schema.Upserts {
		later = fmt.Sprintf("bsn > %d", m.bsn)
	}
	if m.rows != nil && m.parts == "" {
		err := shard.Exec(ctx, into+fmt.Sprintf(", 1, `$version`, %s FROM (SELECT %s AS `$version`, %s FROM %s) WHERE %s",
			names, VersionColumn, named(m.rows.storedValues(), m.neutral()), m.rows.LiveRows(), m.mine)+copySettings)
		if err != nil {
			return err
		}
	}
	changed, err := shard.Query(ctx, "SELECT '' FROM "+recordsSQL(m.era, later)+" LIMIT 1")
	if len(changed) == 0 {
		return err
	}
	return shard.Exec(ctx,
		into+fmt.Sprintf(" + %d, %s, greatest(version, 1) - 1, %s FROM %s WHERE %s",
			correction, retracts, names, m.firstRecordsSQL(recordsSQL(m.era, later)), m.mine)+spillSettings,
		fmt.Sprintf("DELETE FROM %s WHERE n < %d AND (%s) IN (SELECT %[3]s FROM %[1]s WHERE n >= %[2]d)", table, correction, m.matchKey(values)))
}

// SnapshotName returns the table that holds a pipeline's snapshot of some name.
func SnapshotName(pipeline, name string) tailrace.Name {
	return tailrace.Name{Database: progress.Database, Table: "fill_" + progress.Digest(pipeline, name)}
}

// Read returns a page of up to limit further rows, the snapshot after them, and whether that may have more.
func (f Snapshot) Read(ctx context.Context, shards *cluster.Cluster, limit int) (_ *tailrace.Rows, _ *Snapshot, more bool, _ error) {
	return f.read(ctx, shards, f.Storage, f.Storage.segmentValues(), limit)
}

func (f Snapshot) read(ctx context.Context, shards *cluster.Cluster, as *Storage, values []string, limit int) (*tailrace.Rows, *Snapshot, bool, error) {
	read, inClone := f.readOwn, f.Parts != "" && f.After < correction
	if inClone {
		read = f.readClone
	}
	rows, numbers, more, err := read(ctx, shards, as, values, limit)
	if err != nil {
		return nil, nil, false, err
	} else if inClone && rows.Len() == 0 {
		f.After = correction
		return f.read(ctx, shards, as, values, limit)
	}
	rows.Versions = numbers[1]
	if rows.Len() > 0 {
		f.After = numbers[0][rows.Len()-1]
	}
	return rows, &f, more || inClone, nil
}

func (f Snapshot) readOwn(ctx context.Context, shards *cluster.Cluster, as *Storage, values []string, limit int) (*tailrace.Rows, [][]uint64, bool, error) {
	return as.readPage(ctx, shards, values, []string{"n", "version"},
		fmt.Sprintf("FROM %s WHERE n > %d AND live", chconn.QuoteName(f.Storage.Table), f.After), 1, limit, oneThread)
}
