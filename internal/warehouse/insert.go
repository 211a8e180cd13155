package warehouse

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// inserter writes rows into their tables. It is safe for concurrent use.
type inserter struct {
	*server
	encoders sync.Pool
	altered  *alterations
}

// encoder lends an encoder. The server must have been identified.
func (in *inserter) encoder() (_ *encoder, release func()) {
	e, reused := in.encoders.Get().(*encoder)
	if !reused {
		e = &encoder{calendar: in.calendar, altered: in.altered.add}
	}
	e.reset()
	return e, func() { in.encoders.Put(e) }
}

func (in *inserter) insert(ctx context.Context, t *Table, rows *tailrace.Rows) error {
	to := t.target()
	if to.keyless() {
		e, release := in.encoder()
		defer release()
		return in.insertKeyless(ctx, e, t, rows)
	}
	return in.insertPieces(ctx, to.Table, to, rows, to.encodeRows)
}

// pieceEncoder returns the block for a piece of some rows, given the index of its first.
type pieceEncoder func(e *encoder, piece *tailrace.Rows, from int) []chconn.Column

// encodeRows is the [pieceEncoder] of a table with a key.
func (s *Storage) encodeRows(e *encoder, piece *tailrace.Rows, _ int) []chconn.Column {
	if !s.moves() { // or else the old image of an update is needed, as a tombstone where the row was
		piece = withoutOldImages(piece)
	}
	return s.markChanges(e.block(s, piece))
}

// pieceBytes is about how much of a large insert is encoded and sent at a time.
const pieceBytes = 1 << 20

// insertPieces inserts some rows as one block, without ever holding that.
func (in *inserter) insertPieces(ctx context.Context, table tailrace.Name, of *Storage, rows *tailrace.Rows, encode pieceEncoder) error {
	if rows.Size() >= 2*pieceBytes {
		var inserts dealing
		err := in.sendPieces(ctx, &inserts, table, of, rows, encode)
		if err == nil {
			err = inserts.finish()
		}
		inserts.abort()
		if !chconn.MayBeViews(err) {
			return err
		}
	}
	e, release := in.encoder()
	defer release()
	return in.insertDealt(ctx, table, of, encode(e, rows, 0))
}

// sendPieces begins some inserts, and sends them rows that the server holds until they are finished.
func (in *inserter) sendPieces(ctx context.Context, inserts *dealing, table tailrace.Name, of *Storage, rows *tailrace.Rows, encode pieceEncoder) (err error) {
	e, release := in.encoder()
	defer release()
	for from, each := 0, rows.Len()/max(rows.Size()/pieceBytes, 1)+1; from < rows.Len() && err == nil; from += each {
		e.reset()
		if block := encode(e, Cut(rows, from, min(from+each, rows.Len())), from); block[0].Rows > 0 {
			_, err = in.dealOn(ctx, inserts, table, of, block, chconn.AsOneBlock...)
		}
	}
	return err
}

// Cut returns at least one row, from one index up to another. They share the memory of the others, and cannot grow into it.
func Cut(rows *tailrace.Rows, from, to int) *tailrace.Rows {
	piece := tailrace.NewRows(rows.Schema)
	piece.Ops, piece.Versions = rows.Ops[from:to:to], rows.Versions[from:to:to]
	for i, c := range rows.Schema.Columns {
		whole, part := &rows.Columns[i], &piece.Columns[i]
		if len(whole.Nulls) > 0 {
			part.Nulls = whole.Nulls[from:to:to]
		}
		if width := c.Width(); width > 0 {
			part.Data = slices.Clip(whole.Data[from*width : to*width])
			continue
		}
		var start uint32
		if from > 0 {
			start = whole.Ends[from-1]
		}
		part.Data, part.Ends = slices.Clip(whole.Data[start:whole.Ends[to-1]]), make([]uint32, to-from)
		for row := range part.Ends {
			part.Ends[row] = whole.Ends[from+row] - start
		}
	}
	return piece
}

func withoutOldImages(rows *tailrace.Rows) *tailrace.Rows {
	old := count(rows.Ops, tailrace.UpdateBefore)
	if old == 0 {
		return rows
	}
	keep := make([]int, 0, rows.Len()-old)
	for i, op := range rows.Ops {
		if op != tailrace.UpdateBefore {
			keep = append(keep, i)
		}
	}
	return rows.Select(keep)
}

func count(ops []tailrace.Op, op tailrace.Op) (n int) {
	for _, o := range ops {
		if o == op {
			n++
		}
	}
	return n
}

// fits checks rows that may have come through a user's transform.
func fits(to *Storage, rows *tailrace.Rows) error {
	if !slices.Equal(rows.Schema.Columns, to.Schema.Columns) {
		return fmt.Errorf("rows %w under another schema than the table's last event gave", errUnfit)
	}
	if err := rows.Validate(); err != nil {
		return fmt.Errorf("rows %w: %w", errUnfit, err)
	}
	return nil
}
