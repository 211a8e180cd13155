package warehouse

import (
	"context"
	"fmt"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// notes is a table of batches that a writer keeps for itself or its successor. It exists only while it is needed.
type notes struct {
	*objects
	table  tailrace.Name
	exists bool
	// made is when this writer made it, and last the highest version that any of its notes covers.
	made time.Time
	last uint64
}

// entry is one of the notes: a batch about the versions up to last.
type entry struct {
	*tailrace.Batch
	last uint64
}

func newNotes(o *objects, prefix string) *notes {
	return &notes{objects: o.on(o.ddl.First()), table: tailrace.Name{Database: progress.Database, Table: prefix + progress.Digest(o.store.Pipeline, o.name)}}
}

// findNotes looks for some tables of one stream's notes.
func findNotes(ctx context.Context, all ...*notes) error {
	var names []tailrace.Name
	for _, n := range all {
		names = append(names, n.table)
	}
	found, err := all[0].claim(ctx, nil, names...)
	if err != nil {
		return err
	}
	for _, n := range all {
		_, n.exists = found[n.table]
		n.last = 0
		if !n.exists {
			continue
		}
		rows, err := n.store.Pool.Query(ctx, "SELECT toString(max(last)) FROM "+chconn.QuoteName(n.table))
		if err != nil {
			return err
		}
		n.last = number(rows[0][0])
	}
	return nil
}

// put stores a batch under the attempt at a copy that it is for, if any.
func (n *notes) put(ctx context.Context, attempt string, last uint64, b *tailrace.Batch) error {
	encoded, err := b.MarshalBinary()
	if err != nil {
		return err
	}
	return n.retry(ctx, func() error {
		if err := n.owns(ctx, ownedFor); err != nil {
			return err
		}
		if !n.exists {
			err := n.ddl.Create(ctx, chddl.Keep, n.table, chddl.Table{
				Columns: "attempt String, last UInt64, batch String", Replacing: true, OrderBy: "(attempt, last)",
				Settings: n.defaults.shortLived(), Comment: n.stamp(nil).String(),
			})
			if err != nil {
				return fmt.Errorf("make %s: %w", n.table, err)
			}
			n.exists, n.made = true, time.Now()
		}
		n.last = max(n.last, last)
		return n.store.Pool.Insert(ctx, n.table, chconn.Strings("attempt", attempt), chconn.Numbers("last", last), chconn.Strings("batch", string(encoded)))
	})
}

// read returns up to limit notes of an attempt that end from one version to another, in order.
func (n *notes) read(ctx context.Context, attempt string, from, to uint64, limit int) (found []entry, _ error) {
	var rows [][]string
	err := n.retry(ctx, func() (err error) {
		rows, err = n.store.Pool.Query(ctx, fmt.Sprintf("SELECT toString(last), batch FROM %s WHERE attempt = %s AND last IN "+
			"(SELECT DISTINCT last FROM %[1]s WHERE attempt = %[2]s AND last BETWEEN %d AND %d ORDER BY last LIMIT %d) ORDER BY last LIMIT 1 BY last",
			chconn.QuoteName(n.table), chconn.Literal(attempt), from, to, limit))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", n.table, err)
	}
	for _, row := range rows {
		next := entry{new(tailrace.Batch), number(row[0])}
		if err := next.UnmarshalBinary([]byte(row[1])); err != nil {
			return nil, fmt.Errorf("read %s: %w", n.table, err)
		}
		found = append(found, next)
	}
	return found, nil
}

func (n *notes) drop(ctx context.Context) error {
	return n.retry(ctx, func() error {
		if err := n.owns(ctx, ownedFor); err != nil {
			return err
		}
		n.exists, n.last = false, 0
		return n.ddl.DropSync(ctx, n.table)
	})
}
