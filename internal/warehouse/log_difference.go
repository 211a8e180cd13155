package warehouse

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// maxSlices is the most parts in which a difference is worked out. Each reads both tables once.
const maxSlices = 1024

// sliced narrows a query of a storage's rows, which may be "", to the keys of one slice of a difference.
func (s *Storage) sliced(rows string) string {
	if rows == "" {
		return ""
	}
	key := s.neutral()
	if !s.keyless() {
		key = s.keyOf(key)
	}
	return fmt.Sprintf("SELECT * FROM (%s) WHERE `$slices` = 1 OR cityHash64(toString(tuple(%s))) %% `$slices` = `$slice`", rows, strings.Join(key, ", "))
}

// writeDifference makes one transaction of a difference, unless it has no record. Each time that the server lacks the
// memory, the next try is in smaller slices.
func (w *logWriter) writeDifference(ctx context.Context, l *Log, g *Segment, a *logAction) error {
	head := w.state.heads[l.ID]
	d := &difference{logWriter: w, logAction: a, segment: g, through: head.Through, bsn: head.last() + 1, pass: w.newPass().number, bucket: l.bucket()}
	err := w.objects.ddl.InTurn(ctx, func(shard chddl.Server) error {
		d.shard, d.earlier = shard, d.written
		if a.slices == 0 {
			return d.write(ctx, g.Table, 0, spillSettings)
		}
		return d.writeSlices(ctx)
	})
	if proto.Error(chconn.Code(err)) == proto.ErrMemoryLimitExceeded && a.Reads != nil {
		a.slices = min(max(4*a.slices, 8), maxSlices)
	}
	if err == nil && d.written > 0 {
		head.advance(d.pass, d.bsn, a.Version)
	}
	return err
}

// difference is one try at writing one.
type difference struct {
	*logWriter
	*logAction
	segment            *Segment
	through, bsn, pass uint64
	bucket             uint32
	// written counts its records, and earlier those on the shards before the one that it is at.
	written, earlier uint64
	shard            chddl.Server
}

func (d *difference) write(ctx context.Context, into tailrace.Name, slice int, settings string) error {
	// An old image comes just before the version of the event, and a new one has it.
	err := d.shard.Exec(ctx, fmt.Sprintf("INSERT INTO %s (bsn, pass, version, time, cause, bucket, n, op, %s) "+
		"WITH toUInt64(%d) AS `$through`, %d AS `$slices`, %d AS `$slice` "+
		"SELECT %d, %d, toUInt64(%d) - (`$op` IN (1, 3)), %s, %d, %d, `$n` + %d, * EXCEPT `$n` FROM (%s)%s",
		chconn.QuoteName(into), strings.Join(d.segment.segmentValues(), ", "), d.through, max(d.slices, 1), slice,
		d.bsn, d.pass, max(d.Version, 1), instantLiteral(cmp.Or(d.Time, time.Now())), d.Cause, d.bucket, d.written, d.Difference, settings))
	if err != nil {
		return err
	}
	rows, err := d.shard.Query(ctx, fmt.Sprintf("SELECT toString(count()) FROM %s WHERE bsn = %d AND pass = %d", chconn.QuoteName(into), d.bsn, d.pass))
	if err == nil {
		d.written = d.earlier + number(rows[0][0])
	}
	return err
}

// writeSlices gathers the records aside, since each slice would read those of the others in the segment.
func (d *difference) writeSlices(ctx context.Context) error {
	const frugal = spillSettings + ", max_threads = 1, max_block_size = 1024, min_insert_block_size_bytes = 8000000"
	for _, table := range d.Reads {
		// FINAL holds a block of every part, and a merge is not under a query's limit. The user may lack the privilege.
		_ = d.shard.Exec(ctx, "OPTIMIZE TABLE "+chconn.QuoteName(table)+" FINAL SETTINGS optimize_skip_merged_partitions = 1")
	}
	aside := tailrace.Name{Database: progress.Database, Table: "copy_" + progress.Digest(d.segment.ID)}
	from, to := chconn.QuoteName(aside), chconn.QuoteName(d.segment.Table)
	if err := d.shard.Create(ctx, chddl.Replace, aside, chddl.Table{Like: d.segment.Table, Comment: d.objects.stamp(nil).String()}); err != nil {
		return err
	}
	for slice := range d.slices {
		if err := d.write(ctx, aside, slice, frugal); err != nil {
			return err
		}
	}
	return d.shard.Exec(ctx, "INSERT INTO "+to+" SELECT * FROM "+from+frugal, "DROP TABLE "+from)
}
