package warehouse

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// logWriter writes the records of a stream's changelogs, and makes their segments and views.
type logWriter struct {
	*owner
	state    *streamState
	objects  *objects
	inserter *inserter
	// passes is by a changelog's ID, and begun is the number that this generation has begun.
	passes map[string]*pass
	begun  uint64
	// sharedMade says that what all changelogs share is known to exist.
	sharedMade bool
}

// pass is a run of transactions that are written one after another. written counts the records of the one that is open.
type pass struct{ number, written uint64 }

func (w *logWriter) newPass() *pass {
	w.begun++
	return &pass{number: w.generation<<32 | w.begun}
}

// logPlace is how far a changelog has been written: its last complete BSN, the version of that, and the number of records after it.
type logPlace struct{ last, through, written uint64 }

// addition is the records that one batch adds to a changelog.
type addition struct {
	log     *Log
	segment *Segment
	pass    *pass
	bucket  uint32
	// whole is the version up to which transactions are not torn.
	whole uint64
	// It goes on from one place, and number finds the other.
	from, to logPlace
	failure  error
	// What number gave the records of a member, among those of the others.
	bsns, numbers []uint64
	times         []byte
}

func newAddition(l *Log, g *Segment, p *pass, from logPlace) *addition {
	return &addition{log: l, segment: g, pass: p, bucket: l.bucket(), whole: math.MaxUint64, from: from}
}

func (w *logWriter) newAddition(l *Log) *addition {
	if w.passes[l.ID] == nil {
		w.passes[l.ID] = w.newPass()
	}
	p, head := w.passes[l.ID], w.state.heads[l.ID]
	return newAddition(l, l.Current(), p, logPlace{head.last(), head.Through, p.written})
}

// additions begins an addition for each table that has rows in a batch, or a transaction that the batch may complete.
func (w *logWriter) additions(b *tailrace.Batch) map[tailrace.Name]*addition {
	if len(w.state.logs) == 0 {
		return nil
	}
	all := map[tailrace.Name]*addition{}
	for _, l := range w.state.logs {
		if l.Rows != nil && l.Rows.Union {
			w.unionAdditions(all, l, b)
			continue
		} else if l.Rows == nil || w.state.logOf(w.state.tables[l.Rows.Schema.Origin]) != l {
			delete(w.passes, l.ID)
			continue
		}
		a := w.newAddition(l)
		for _, tear := range b.Tears {
			if tear.Origin == l.Rows.Schema.Origin {
				a.whole = min(a.whole, tear.After)
			}
		}
		a.number(b, nil)
		all[l.Rows.Schema.Origin] = a
	}
	return all
}

// bucket returns the start of the present period. Records are removed a period at a time.
func (l *Log) bucket() uint32 {
	period := int64(max(l.Options.Lifetime/8, time.Second) / time.Second)
	return uint32(time.Now().Unix() / period * period)
}

// number gives each of a table's rows its BSN, its number within that, and its commit time.
func (a *addition) number(b *tailrace.Batch, versions []uint64) (bsns, numbers []uint64, times []byte) {
	a.to = a.from
	at, commits := &a.to, b.Commits
	if n := len(versions); len(commits) == 0 && !b.Partial { // a source that tells of no transactions
		commits = []tailrace.Commit{{Version: at.through, Time: b.To.Time}}
		if n > 0 {
			commits[0].Version = slices.Max(versions)
		}
	}
	commit := func() {
		if at.written > 0 && commits[0].Version <= a.whole {
			*at = logPlace{last: at.last + 1, through: max(at.through, commits[0].Version)}
		}
		commits = commits[1:]
	}
	bsns, numbers, times = make([]uint64, 0, len(versions)), make([]uint64, 0, len(versions)), make([]byte, 0, 8*len(versions))
	for _, version := range versions {
		for len(commits) > 0 && commits[0].Version < version {
			commit()
		}
		committed := b.PartialTime
		if len(commits) > 0 {
			committed = commits[0].Time
		}
		if committed.IsZero() {
			committed = time.Now()
		}
		bsns, numbers = append(bsns, at.last+1), append(numbers, at.written)
		times = binary.LittleEndian.AppendUint64(times, uint64(committed.UnixMicro()))
		at.written++
	}
	if len(commits) > 0 {
		commit()
	}
	return bsns, numbers, times
}

// appendRecords inserts the records of some rows. Sent twice, they are the same records.
func (w *logWriter) appendRecords(ctx context.Context, a *addition, to *Storage, b *tailrace.Batch, rows *tailrace.Rows) error {
	rows = a.log.loggedRows(rows)
	segment, of, bsns, numbers, times := a.segment, to, a.bsns, a.numbers, a.times
	if !segment.Union {
		of = segment.Storage
		bsns, numbers, times = a.number(b, rows.Versions)
	}
	if rows.Len() == 0 {
		return nil
	}
	err := w.inserter.insertPieces(ctx, segment.Table, of, rows, func(e *encoder, piece *tailrace.Rows, from int) []chconn.Column {
		n := piece.Len()
		return append(e.records(segment, to, piece),
			chconn.Numbers("bsn", bsns[from:][:n]...), chconn.Numbers("n", numbers[from:][:n]...),
			chconn.Column{Name: "time", Type: "DateTime64(6, 'UTC')", Rows: n, Data: times[8*from:][:8*n]},
			chconn.Column{Name: "pass", Type: "UInt64", Rows: n, Data: bytes.Repeat(binary.LittleEndian.AppendUint64(nil, a.pass.number), n)},
			chconn.Column{Name: "bucket", Type: "UInt32", Rows: n, Data: bytes.Repeat(binary.LittleEndian.AppendUint32(nil, a.bucket), n)})
	})
	if err == nil {
		recentOf(w.store).keep(a, rows, bsns, numbers, times)
	}
	return err
}

// records returns the columns of a segment that come from a table's rows.
func (e *encoder) records(segment *Segment, to *Storage, rows *tailrace.Rows) (block []chconn.Column) {
	counting := e.altered // the table's own insert counts its dates
	e.altered = nil
	if segment.Union {
		block = e.memberRecords(segment, to, rows)
	} else {
		block = e.data(segment.Storage, rows)
		for i, name := range segment.segmentValues() {
			block[i].Name = name
		}
	}
	e.altered = counting
	ops := make([]byte, rows.Len())
	for i, op := range rows.Ops {
		ops[i] = byte(op)
	}
	return append(block, chconn.Numbers("version", rows.Versions...), chconn.Column{Name: "op", Type: "UInt8", Rows: len(ops), Data: ops})
}

// loggedRows returns those of some rows that get a record.
func (l *Log) loggedRows(rows *tailrace.Rows) *tailrace.Rows {
	if l.Options.RowDeduplicate && rows.Validate() == nil {
		return withoutIdleUpdates(rows)
	}
	return rows
}

func withoutIdleUpdates(rows *tailrace.Rows) *tailrace.Rows {
	same := func(row int) bool {
		for i, c := range rows.Schema.Columns {
			if v := &rows.Columns[i]; v.Null(row) != v.Null(row+1) || !bytes.Equal(v.Cell(c.Width(), row), v.Cell(c.Width(), row+1)) {
				return false
			}
		}
		return true
	}
	keep := make([]int, 0, rows.Len())
	for row := 0; row < rows.Len(); row++ {
		if rows.Ops[row] == tailrace.UpdateBefore && row+1 < rows.Len() && same(row) {
			row++
		} else {
			keep = append(keep, row)
		}
	}
	if len(keep) == rows.Len() {
		return rows
	}
	return rows.Select(keep)
}

// completeAdditions notes the transactions that a batch has completed, now that its rows are stored. It returns the
// tasks that take upserts from their records into their table: a replay would derive other images for them, so they
// must be complete before the table has them.
func (w *logWriter) completeAdditions(all map[tailrace.Name]*addition) (tasks []task) {
	for origin, a := range all {
		t, head := w.state.tables[origin], w.state.heads[a.log.ID]
		switch {
		case a.failure != nil:
			a.log.Broken, w.state.changed = a.failure.Error(), true
		case t.Halted || a.log.Broken != "":
			delete(w.passes, a.log.ID)
		default:
			a.pass.written = a.to.written
			if a.whole != math.MaxUint64 {
				delete(w.passes, a.log.ID)
			}
			if a.to.last == head.last() {
				continue
			}
			if t.Live.Schema.Upserts {
				tasks = append(tasks, task{
					Origins: []tailrace.Name{origin}, Failure: progress.Halt, Names: []tailrace.Name{a.log.Name},
					Actions: []action{recordsToRows(a, head.last(), t.Live)},
				})
			}
			head.advance(a.pass.number, a.to.last, a.to.through)
		}
	}
	return tasks
}

func recordsToRows(a *addition, after uint64, to *Storage) action {
	where := fmt.Sprintf("bsn > %d AND pass = %d", after, a.pass.number)
	if !to.moves() {
		where += " AND op != 1"
	}
	names, values := to.storedValues(), to.segmentValues()
	if to.Tiering().Column != "" {
		names, values = append(names, chconn.Quote(changeColumn)), append(values, "1")
	}
	return sql("INSERT INTO %s (%s, %s, %s) SELECT %s, if(%s, -1, 1), version FROM %s WHERE %s",
		chconn.QuoteName(to.Table), strings.Join(names, ", "), SignColumn, VersionColumn,
		strings.Join(values, ", "), retracts, chconn.QuoteName(a.segment.Table), where)
}
