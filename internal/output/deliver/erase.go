package deliver

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// erasedReason takes the place of a destination's words, which may have quoted a value.
const erasedReason = "the reason has been erased with a hidden column; tailrace failures retry gives it anew"

// EraseFailures makes erased columns empty in the records of a failure log, and leaves no trace of their values. A
// record that would lose its key is removed. No branch may be writing the stream.
func EraseFailures(ctx context.Context, store *progress.Store, name string, erased map[tailrace.Name]warehouse.Erased) error {
	generation, _, err := store.Claim(ctx, name)
	if err != nil {
		return err
	}
	s := &stream{Env: Env{Store: store, Stream: name, Generation: generation}}
	s.outage.reporter, s.failures = store.Reporter(name, "destination"), newFailureLog(s.Env)
	defer s.failures.shelf.close()
	err = s.eachFailure(ctx, failureFilter{}, func(some []Failure) (writes []Failure, _ error) {
		for _, f := range some {
			s.failures.remember(&f)
			b, err := f.batch()
			if err != nil {
				return nil, err
			}
			if columns := erased[b.Rows[0].Schema.Origin].Columns; len(columns) > 0 {
				if f, err = f.without(b, columns); err != nil {
					return nil, err
				}
				writes = append(writes, f)
			}
		}
		return writes, nil
	})
	if err != nil {
		return err
	}
	return s.failures.shelf.compact(ctx)
}

// without returns the record, whose batch is given, with some columns empty.
func (f Failure) without(b *tailrace.Batch, columns []string) (Failure, error) {
	rows := b.Rows[0]
	for i := range rows.Schema.Columns {
		c := &rows.Schema.Columns[i]
		if !slices.ContainsFunc(columns, func(name string) bool { return strings.EqualFold(name, c.Name) }) {
			continue
		} else if slices.Contains(rows.Schema.Key, i) {
			return f.id().removal(), nil
		}
		cell := make([]byte, c.Width())
		if c.Kind == tailrace.JSON {
			cell = []byte("{}")
		}
		rows.Columns[i] = tailrace.Vector{}
		for range rows.Ops {
			rows.Columns[i].Append(c, cell, c.Nullable)
		}
	}
	record, err := b.MarshalBinary()
	// The destination's key may have been made of a value too. The output works it out again when it starts.
	f.record, f.Row, f.Reason, f.key = string(record), nameRow(rows, rows.Len()-1), erasedReason, ""
	return f, err
}

func (s fileShelf) compact(ctx context.Context) error {
	return progress.FromFile(s.records.Compact(ctx))
}

// compact writes the table anew, since a merge would leave the old parts on disk. That takes in every stream's records.
func (l *tableShelf) compact(ctx context.Context) error {
	table, spare, ddl := chconn.QuoteName(l.table), ownTable("failures", l.store.Pipeline, "spare"), l.store.DDL.First()
	if _, err := ddl.Query(ctx, "SELECT '' FROM "+table+" LIMIT 0"); chconn.Missing(err) { // nothing has ever failed
		return nil
	}
	err := ddl.DropSync(ctx, spare)
	if err == nil {
		err = create(ctx, l.store, chddl.Refuse, spare, chddl.Table{Like: l.table})
	}
	if err == nil {
		err = ddl.Exec(ctx, fmt.Sprintf("INSERT INTO %s SELECT * FROM %s FINAL", chconn.QuoteName(spare), table), chddl.Exchange(spare, l.table))
	}
	if err != nil {
		return fmt.Errorf("compact the failure log: %w", err)
	}
	return ddl.DropSync(ctx, spare)
}
