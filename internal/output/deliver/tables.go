package deliver

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

func ownTable(kind string, owner ...any) tailrace.Name {
	return tailrace.Name{Database: progress.Database, Table: kind + "_" + progress.Digest(owner...)}
}

// create makes a table on the first shard, with the stamp by which reset finds it.
func create(ctx context.Context, store *progress.Store, mode chddl.Mode, table tailrace.Name, definition chddl.Table) error {
	definition.Settings, definition.Comment = store.DDL.Settings(), warehouse.Stamp{Format: format, Pipeline: store.Pipeline}.String()
	return store.DDL.First().Create(ctx, mode, table, definition)
}

// tableShelf is one stream's part of its pipeline's table of failures in the warehouse.
type tableShelf struct {
	store  *progress.Store
	stream string
	table  tailrace.Name
	made   bool
}

func (*tableShelf) close() {}

func (l *tableShelf) put(ctx context.Context, revision uint64, failures []Failure) error {
	if !l.made {
		if err := create(ctx, l.store, chddl.Keep, l.table, chddl.Table{
			Columns: "stream String, `table` String, version UInt64, revision UInt64, format UInt16, op String, row String, " +
				"reason String, key String, record String, time DateTime64(3, 'UTC') DEFAULT now64(3)",
			Replacing: true, Version: "revision", OrderBy: "(stream, `table`, version)",
		}); err != nil {
			return err
		}
		l.made = true
	}
	var (
		texts   [7][]string
		numbers [3][]uint64
	)
	for _, f := range failures {
		for i, text := range []string{l.stream, f.Table, f.Op, f.Row, f.Reason, f.key, f.record} {
			texts[i] = append(texts[i], text)
		}
		for i, n := range []uint64{f.Version, revision, format} {
			numbers[i] = append(numbers[i], n)
		}
	}
	var block []chconn.Column
	for i, name := range []string{"stream", "table", "op", "row", "reason", "key", "record"} {
		block = append(block, chconn.Strings(name, texts[i]...))
	}
	for i, name := range []string{"version", "revision", "format"} {
		block = append(block, chconn.Numbers(name, numbers[i]...))
	}
	return l.store.Pool.Insert(ctx, l.table, block...)
}

func (f failureFilter) sql() string {
	where := "op != ''"
	if f.table != "" {
		where += " AND `table` = " + chconn.Literal(f.table)
	}
	if f.through > 0 {
		where += fmt.Sprintf(" AND version BETWEEN %d AND %d", f.from, f.through)
	}
	if f.blocked {
		where += " AND startsWith(reason, " + chconn.Literal(blockedPrefix) + ")"
	}
	if f.upserts {
		where += " AND op != 'delete'"
	}
	return where
}

func (l *tableShelf) list(ctx context.Context, only failureFilter, whole bool) ([]Failure, error) {
	record := "''"
	if whole {
		record = "record"
	}
	rows, err := l.store.Pool.Query(ctx, fmt.Sprintf("SELECT `table`, toString(version), toString(format), op, row, reason, key, %s, "+
		"toString(toUnixTimestamp64Milli(time)), toString(length(record)) FROM %s FINAL WHERE stream = %s AND %s ORDER BY `table`, version",
		record, chconn.QuoteName(l.table), chconn.Literal(l.stream), only.sql()))
	if err != nil && !chconn.Missing(err) {
		return nil, fmt.Errorf("read the failure log: %w", err)
	}
	failures := make([]Failure, len(rows))
	for i, row := range rows {
		if stored := number(row[2]); stored > format {
			return nil, fmt.Errorf("%w (the failure log has format %d, where this one reads %d)", progress.ErrFormat, stored, format)
		}
		failures[i] = Failure{
			Table: row[0], Version: number(row[1]), Op: row[3], Row: row[4], Reason: row[5], key: row[6], record: row[7],
			Time: time.UnixMilli(int64(number(row[8]))).UTC(), size: int(number(row[9])),
		}
	}
	return failures, nil
}

// number reads what the server has printed of an unsigned column.
func number(text string) uint64 {
	n, _ := strconv.ParseUint(text, 10, 64)
	return n
}

// tableLedger keeps a refill's notes in a table of the warehouse.
type tableLedger struct {
	store *progress.Store
	table tailrace.Name
}

func (tableLedger) close() {}

func (l tableLedger) begin(ctx context.Context, _ uint64) error {
	return create(ctx, l.store, chddl.Replace, l.table, chddl.Table{Columns: "key String, kind UInt8, data String, at UInt64", OrderBy: "key"})
}

func (l tableLedger) write(ctx context.Context, n *notes) error {
	err := l.store.Pool.Insert(ctx, l.table,
		chconn.Strings("key", n.keys...), chconn.Numbers("kind", n.kinds...), chconn.Strings("data", n.data...), chconn.Numbers("at", n.at...))
	if chconn.Missing(err) {
		return nil
	}
	return err
}

func (l tableLedger) schemas(ctx context.Context) (schemas []string, _ error) {
	rows, err := l.store.Pool.Query(ctx, fmt.Sprintf("SELECT argMax(data, at) FROM %s WHERE kind = %d GROUP BY key ORDER BY key",
		chconn.QuoteName(l.table), noteSchema))
	if chconn.Missing(err) {
		return nil, nil
	}
	for _, row := range rows {
		schemas = append(schemas, row[0])
	}
	return schemas, err
}

func (l tableLedger) unsent(ctx context.Context, after string) (handles [][]byte, last string, _ error) {
	where := "1"
	if after != "" {
		where = "key > unhex(" + chconn.Literal(after) + ")"
	}
	rows, err := l.store.Pool.Query(ctx, fmt.Sprintf("SELECT hex(key), any(data) FROM %s WHERE kind != %d AND %s GROUP BY key HAVING max(kind) = %d "+
		"ORDER BY key LIMIT %d SETTINGS optimize_aggregation_in_order = 1", chconn.QuoteName(l.table), noteSchema, where, noteFound, sweepPage))
	for _, row := range rows {
		handles, last = append(handles, []byte(row[1])), row[0]
	}
	return handles, last, err
}

func (l tableLedger) drop(ctx context.Context) error {
	return l.store.DDL.DropSync(ctx, l.table)
}
