package upsert

import (
	"context"
	"fmt"
	"slices"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// makeRanks creates a table that keeps the last rank that was inserted for each key.
func (s *Sink) makeRanks(ctx context.Context) error {
	if s.ranksMade {
		return nil
	}
	ddl := s.store.DDL.First()
	err := ddl.Create(ctx, chddl.Keep, warehouse.RanksName(s.Table.Name), chddl.Table{
		Columns: "key String, run LowCardinality(String), rank String", Replacing: true, OrderBy: "key", Settings: ddl.Settings(),
		Comment: warehouse.StampOf(s.store.Pipeline, s.stream).String(),
	})
	s.ranksMade = err == nil
	return err
}

// admit returns those of a bundle's rows that no other has outranked, without their ranks, which it records.
func (s *Sink) admit(ctx context.Context, ranked *tailrace.Rows) (*tailrace.Rows, error) {
	if err := s.makeRanks(ctx); err != nil {
		return nil, err
	}
	last := len(ranked.Columns) - 1
	rows := &tailrace.Rows{Schema: s.Table, Ops: ranked.Ops, Versions: ranked.Versions, Columns: ranked.Columns[:last]}
	keys := make([]string, rows.Len())
	for row := range keys {
		keys[row] = string(rows.AppendKey(nil, row))
	}
	found, err := s.store.Pool.QueryWith(ctx, fmt.Sprintf("SELECT key, max(rank) FROM %s WHERE run = %s AND key IN (SELECT key FROM %s) GROUP BY key",
		chconn.QuoteName(warehouse.RanksName(s.Table.Name)), chconn.Literal(s.store.Run), chconn.External), chconn.Strings("key", keys...))
	if err != nil {
		return nil, err
	}
	highest := make(map[string]string, len(found))
	for _, row := range found {
		highest[row[0]] = row[1]
	}
	var (
		admitted         []int
		raised, raisedTo []string
	)
	for row, key := range keys {
		rank := string(ranked.Columns[last].Cell(0, row))
		if rank >= highest[key] {
			admitted = append(admitted, row)
		}
		if rank > highest[key] {
			raised, raisedTo = append(raised, key), append(raisedTo, rank)
		}
	}
	if len(raised) > 0 {
		err = s.store.Pool.Insert(ctx, warehouse.RanksName(s.Table.Name), chconn.Strings("key", raised...), chconn.Strings("rank", raisedTo...),
			chconn.Strings("run", slices.Repeat([]string{s.store.Run}, len(raised))...))
	}
	return rows.Select(admitted), err
}
