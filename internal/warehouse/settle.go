package warehouse

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// FINAL has every query merge the table. Settling does that work once, in the background, and notes the outcome in a
// hidden column: a row is inserted as unsettled, and later becomes current or superseded. The view shows the current
// rows, but for each key that has an unsettled row it finds the latest version itself, as FINAL would
// (settle_view.go).
//
// So the view equals FINAL as long as two things hold:
//
//   - A row is superseded only if it is a tombstone, or a merge would prefer another. That never stops being true.
//   - A key's latest row, even a tombstone, stays unsettled until all that it supersedes has been marked. That takes a
//     mutation of its own, since a mutation changes the parts one by one.
//
// Neither depends on who inserts, or when. A replay, a replaced writer and a copy all add unsettled rows, and a
// transaction appears with its insert. A settling that is broken off leaves both true.
//
// One settling is three mutations. The first stamps the unsettled rows, so that those which come later stay out of it,
// and so that two rows with one key and version can be told apart. The second marks all but the latest row under each
// of their keys. The third makes the rest of them current, or superseded if they are tombstones. Where two run at once,
// the later takes the rows over by stamping them again.
//
// Lightweight updates would be quicker, but up to ClickHouse 26.7 at least they can be lost in silence: when a mutation
// starts meanwhile (ClickHouse's issue 116686), and under some sizes of a read (117844).

const (
	stateColumn = "`$state`"
	stampColumn = "`$stamp`"
	// stateIndex lets the view pass over the parts that have no unsettled row and no late version.
	stateIndex = "`$unsettled`"

	stateCurrent, stateSuperseded, stateUnsettled = 0, 1, 2
	addState                                      = "ADD COLUMN IF NOT EXISTS " + stateColumn + " UInt8 DEFAULT 2"

	// mostLookedUp is the number of unsettled rows beyond which their keys are not held in memory.
	mostLookedUp = 1_000_000
	// supersededPrefix starts the name of the table in which a settling lists the rows to mark.
	supersededPrefix = "superseded_"
)

// stateIs is both a condition and an assignment.
func stateIs(state int) string { return fmt.Sprintf("%s = %d", stateColumn, state) }

// settling is one round of that on one table.
type settling struct {
	*owner
	*Storage
	// id is the high half of its stamps.
	id uint32
}

func (s *settling) run(ctx context.Context) error {
	stamped, err := s.mark(ctx)
	if err != nil || !stamped {
		return err
	}
	return s.mutate(ctx, fmt.Sprintf("%s = if(%s, %d, %d)", stateColumn, s.counts(), stateCurrent, stateSuperseded), s.stamped())
}

// mark makes the first two mutations, and reports whether there was a row to stamp.
func (s *settling) mark(ctx context.Context) (bool, error) {
	s.id = 1 + rand.Uint32N(1<<32-1)
	fields, err := storedFields(ctx, s.store.Pool, s.Table)
	if err != nil {
		return false, err
	}
	if err := s.prepare(ctx); err != nil {
		return false, err
	}
	unsettled := stateIs(stateUnsettled)
	rows, err := s.store.Pool.Query(ctx, "SELECT toString(count()) FROM "+chconn.QuoteName(s.Table)+" WHERE "+unsettled)
	if err != nil || rows[0][0] == "0" {
		return false, err
	}
	// Within a part, rows with one key and version are neighbours.
	stamp := fmt.Sprintf("%d + _block_number %% 16777216 * 256 + _part_offset %% 256", uint64(s.id)<<32)
	// The state is set too, since ClickHouse 25.8 cannot index it where it is only a default.
	if err := s.mutate(ctx, stampColumn+" = "+stamp+", "+unsettled, unsettled); err != nil {
		return false, err
	}
	return true, s.markSuperseded(ctx, s.sortValues(fields), number(rows[0][0]) <= mostLookedUp)
}

// prepare gives a table what only a settled one needs. All the rows that it has then are unsettled.
func (s *settling) prepare(ctx context.Context) error {
	rows, err := s.store.Pool.Query(ctx, fmt.Sprintf("SELECT '' FROM system.tables WHERE database = %s AND name = %s AND position(create_table_query, %s) > 0",
		chconn.Literal(s.Table.Database), chconn.Literal(s.Table.Table), chconn.Literal("INDEX "+stateIndex)))
	if err != nil || len(rows) > 0 {
		return err
	}
	return s.exec(ctx, chddl.Alter(s.Table,
		addState, "ADD COLUMN IF NOT EXISTS "+stampColumn+" UInt64 CODEC(Delta, LZ4)",
		"ADD INDEX IF NOT EXISTS "+stateIndex+" ("+stateColumn+", "+VersionColumn+") TYPE minmax GRANULARITY 1000000", "MATERIALIZE INDEX "+stateIndex))
}

func (s *settling) stamped() string {
	return fmt.Sprintf("%s AND bitShiftRight(%s, 32) = %d", stateIs(stateUnsettled), stampColumn, s.id)
}

// markSuperseded lists the rows first, since a mutation that fails would hold up all later ones. Few says that the
// stamped rows are.
func (s *settling) markSuperseded(ctx context.Context, values []string, few bool) error {
	table, key, sortKey := chconn.QuoteName(s.Table), strings.Join(values, ", "), chconn.List(s.sortKey(), chconn.Quote)
	keys := fmt.Sprintf("SELECT %s FROM %s WHERE %s", key, table, s.stamped())
	if !few {
		keys = fmt.Sprintf("SELECT %s FROM %s GROUP BY %s HAVING count() > 1 SETTINGS optimize_aggregation_in_order = 1", key, table, sortKey)
	}
	versions := fmt.Sprintf("SELECT %s, arraySort(groupArray((%s, _block_number, _part_offset, %s, %s))) AS `$rows` FROM %s WHERE (%s) IN (%s) GROUP BY %[1]s",
		sortKey, VersionColumn, stampColumn, stateColumn, table, key, keys)
	names := numbered("`$k%d`", len(values)+2)
	superseded := fmt.Sprintf("SELECT %s FROM (%s) ARRAY JOIN arrayFilter(r -> r.4 != 0 AND r.5 != %d, arrayPopBack(`$rows`)) AS `$row`",
		named(append(values, "`$row`.1", "`$row`.4"), names), versions, stateSuperseded)

	list := tailrace.Name{Database: progress.Database, Table: supersededPrefix + newID()}
	definition := chddl.Table{
		Replacing: true, OrderBy: "(" + strings.Join(names, ", ") + ")", Settings: s.store.DDL.Settings(), Comment: StampOf(s.store.Pipeline, s.name).String(),
		As: superseded + spillSettings,
	}
	err := s.exec(ctx, "CREATE TABLE "+chconn.QuoteName(list)+" "+definition.Definition())
	var listed [][]string
	if err == nil {
		listed, err = s.store.Pool.Query(ctx, "SELECT '' FROM "+chconn.QuoteName(list)+" LIMIT 1")
	}
	if len(listed) > 0 {
		err = s.mutate(ctx, stateIs(stateSuperseded), fmt.Sprintf("(%s, %s, %s) IN %s", key, VersionColumn, stampColumn, chconn.QuoteName(list)))
	}
	if len(listed) > 0 && err != nil { // a mutation may be left that needs it, so it waits for the sweep
		return err
	}
	return errors.Join(err, s.store.DDL.Drop(ctx, list))
}

// mutate returns once every part has been changed. One that fails is ended, since it would hold up all later ones.
func (s *settling) mutate(ctx context.Context, set, where string) error {
	err := s.exec(ctx, chddl.Alter(s.Table, "UPDATE "+set+" WHERE "+where))
	if err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	return errors.Join(err, s.store.DDL.EndMutations(ctx, fmt.Sprintf("database = %s AND table = %s AND position(command, '$stamp') > 0",
		chconn.Literal(s.Table.Database), chconn.Literal(s.Table.Table))))
}

// exec runs a statement unless the writer has been replaced, after which the name may be another table's.
func (s *settling) exec(ctx context.Context, statement string) error {
	if err := s.owns(ctx, 0); err != nil {
		return err
	}
	return s.store.DDL.Exec(ctx, statement)
}
