package warehouse

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/tailrace-io/tailrace"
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
	e, release := in.encoder()
	defer release()
	if to.keyless() {
		return in.insertKeyless(ctx, e, t, rows)
	}
	// The old image of an update is needed only as a tombstone where the row was.
	if old := count(rows.Ops, tailrace.UpdateBefore); old > 0 && !to.moves() {
		keep := make([]int, 0, rows.Len()-old)
		for i, op := range rows.Ops {
			if op != tailrace.UpdateBefore {
				keep = append(keep, i)
			}
		}
		rows = rows.Select(keep)
	}
	return in.insertDealt(ctx, to.Table, to, to.markChanges(e.block(to, rows)))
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
