package warehouse

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// withHistories returns a batch that also has what its changes do to histories.
func (s *stream) withHistories(ctx context.Context, b *tailrace.Batch) (*tailrace.Batch, error) {
	if len(s.state.recorded.Histories) == 0 {
		return b, nil
	}
	whole := *b
	whole.Rows, whole.Tears = slices.Clone(b.Rows), slices.Clone(b.Tears)
	for _, rows := range b.Rows {
		t := s.state.tables[rows.Schema.Origin]
		h := s.state.historyOf(t)
		if h == nil || rows.Len() == 0 || t.Replayed && t.Attempt != "" || fits(t.target(), rows) != nil {
			continue
		}
		var latest map[string]*version
		err := s.retry(ctx, func() (err error) {
			latest, err = latestVersions(ctx, s.server, h.Live, rows)
			return err
		})
		if permanent(err) {
			s.state.refuse(h, progress.Again, err.Error())
		} else if err != nil {
			return nil, err
		} else {
			whole.Rows = append(whole.Rows, versionsOf(b, rows, h.Live.Schema, latest))
		}
	}
	// A history's changelog publishes nothing while its table is not current. The revision that ends this has it all.
	for _, h := range s.state.recorded.Histories {
		if of := s.state.tables[h.History.Of]; of != nil && !of.settled() {
			whole.Tears = append(whole.Tears, tailrace.Tear{Origin: h.Origin})
		}
		for _, tear := range b.Tears {
			if tear.Origin == h.History.Of {
				whole.Tears = append(whole.Tears, tailrace.Tear{Origin: h.Origin, After: tear.After})
			}
		}
	}
	return &whole, nil
}

// version is one of a row. Its values are those of a row among some, and its times are in microseconds.
type version struct {
	rows     *tailrace.Rows
	row      int
	from, to int64
	open     bool
	// opened is the number of the change that opened it, and changed that of the last which it has had.
	opened, changed uint64
}

// latestVersions returns the latest version before some changes, for each of their keys that has any. Upserts come in no
// order, so for them it is the latest of all.
func latestVersions(ctx context.Context, s *server, history *Storage, changes *tailrace.Rows) (map[string]*version, error) {
	n, first := len(changes.Columns), changes.Versions[0]
	if changes.Schema.Upserts {
		first = rekeyed
	}
	byRow := *history
	byRow.Schema = &tailrace.Schema{Columns: history.Schema.Columns[:n], Key: changes.Schema.Key}
	stored, numbers, err := history.read(ctx, s.store.Cluster, history.storedValues(), []string{VersionColumn},
		fmt.Sprintf("FROM %s FINAL WHERE %s AND %s AND %s < %d ORDER BY %[4]s DESC LIMIT 1 BY %[6]s", chconn.QuoteName(history.Table),
			history.counts(), byRow.amongSent(), openedColumn, first, strings.Join(byRow.keyOf(byRow.storedValues()), ", ")),
		(&encoder{calendar: s.calendar}).keys(&byRow, changes)...)
	if err != nil {
		return nil, err
	}
	latest, keys := map[string]*version{}, &tailrace.Rows{Schema: byRow.Schema, Columns: stored.Columns}
	for row := range stored.Len() {
		integer := func(column int) uint64 { return binary.LittleEndian.Uint64(stored.Columns[n+column].Cell(8, row)) }
		v := &version{rows: stored, row: row, from: int64(integer(0)), to: int64(integer(1)), opened: integer(3), changed: numbers[0][row]}
		v.open = stored.Columns[n+1].Null(row) || v.changed >= first // which an earlier try has closed
		latest[string(keys.AppendKey(nil, row))] = v
	}
	return latest, nil
}

// versionsOf returns the changes of a history that follow from a table's, given the latest versions before them.
func versionsOf(b *tailrace.Batch, changes *tailrace.Rows, history *tailrace.Schema, latest map[string]*version) *tailrace.Rows {
	out := tailrace.NewRows(history)
	for row, op := range changes.Ops {
		key, number := string(changes.AppendKey(nil, row)), changes.Versions[row]
		last, at := latest[key], commitTime(b, number).UnixMicro()
		switch {
		case op == tailrace.UpdateBefore && row+1 < changes.Len() && string(changes.AppendKey(nil, row+1)) == key:
			continue
		case last == nil:
		case changes.Schema.Upserts && number <= last.changed, last.open && !op.Retracts() && last.equals(changes, row):
			continue
		case last.open:
			at = max(at, last.from) // a source's clock may go back
			last.append(out, tailrace.UpdateBefore, number, false)
			last.to, last.open, last.changed = at, false, number
			last.append(out, tailrace.UpdateAfter, number, op.Retracts())
		default:
			at = max(at, last.to)
		}
		if !op.Retracts() {
			latest[key] = &version{rows: changes, row: row, from: at, open: true, opened: number, changed: number}
			latest[key].append(out, tailrace.Insert, number, false)
		}
	}
	return out
}

// commitTime returns when the change with some version was committed, as far as its source says.
func commitTime(b *tailrace.Batch, version uint64) time.Time {
	if i := sort.Search(len(b.Commits), func(i int) bool { return b.Commits[i].Version >= version }); i < len(b.Commits) && !b.Commits[i].Time.IsZero() {
		return b.Commits[i].Time
	}
	return cmp.Or(b.PartialTime, b.To.Time, time.Now())
}

func (v *version) equals(rows *tailrace.Rows, row int) bool {
	for i, c := range rows.Schema.Columns {
		own, other := &v.rows.Columns[i], &rows.Columns[i]
		if own.Null(v.row) != other.Null(row) || !other.Null(row) && !bytes.Equal(own.Cell(c.Width(), v.row), other.Cell(c.Width(), row)) {
			return false
		}
	}
	return true
}

func (v *version) append(to *tailrace.Rows, op tailrace.Op, number uint64, deleted bool) {
	to.Ops, to.Versions = append(to.Ops, op), append(to.Versions, number)
	columns, n := to.Schema.Columns, len(to.Columns)-len(historyColumns)
	for i := range n {
		to.Columns[i].Append(&columns[i], v.rows.Columns[i].Cell(columns[i].Width(), v.row), v.rows.Columns[i].Null(v.row))
	}
	own := []uint64{uint64(v.from), uint64(v.to), 0, v.opened}
	if deleted {
		own[2] = 1
	}
	for i, value := range own {
		c := &columns[n+i]
		to.Columns[n+i].Append(c, binary.LittleEndian.AppendUint64(nil, value)[:c.Width()], c.Nullable && v.open)
	}
}

// withEarlierOldImages lowers the version of each old image. As a tombstone in another partition, it must lose to the new one.
func withEarlierOldImages(rows *tailrace.Rows) *tailrace.Rows {
	lowered := *rows
	lowered.Versions = slices.Clone(rows.Versions)
	for i, op := range rows.Ops {
		if op == tailrace.UpdateBefore {
			lowered.Versions[i]--
		}
	}
	return &lowered
}
