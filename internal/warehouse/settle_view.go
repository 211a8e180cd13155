package warehouse

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// The view of a settled table reads it several times: for the current rows, for the keys of the unsettled ones, and for
// the latest version under each of those keys. These reads must agree, and the server does not see to that. It can give
// them one snapshot, but not where a profile turns that off, and never within a view that reads as its definer, be that
// ours or a user's on top of it.
//
// So the view lists the table's parts before those reads, and again after them. Parts never change, and one that is gone
// never comes back. If all of the first list are still there, every read has had them all, and it looks at no other. If
// not, since a merge or a mutation has just ended, the view reads with FINAL, as it does while too much is unsettled.
//
// That rests on one order: the server resolves a query's FROM before its WHERE, and a UNION from left to right, and takes
// a table's snapshot or works out a scalar as it comes to it. The first branch has no rows, and only makes the first list
// come first. The old interpreter has another order, and gets FINAL.

// mostUnsettled is the number of rows from which a query would rather merge the table than look them up.
const mostUnsettled = 250_000

// settledView is that query. GLOBAL only keeps the server from testing the keys before the reader's own conditions.
const settledView = `SELECT * FROM (
  SELECT {empty} WHERE ignore({before})
  UNION ALL
  SELECT {columns} FROM {table} WHERE if({recent}.1 = 0, {current}, {current} AND ({key}) GLOBAL NOT IN {keys})
  UNION ALL
  SELECT {columns} FROM (
    SELECT * FROM {table} WHERE {listed} AND {version} >= {recent}.2 AND ({key}) IN {keys}
    ORDER BY {version} DESC, _block_number DESC, _part_offset DESC LIMIT 1 BY {sortKey}
  ) WHERE {counts}
) WHERE {agreed}
UNION ALL
SELECT {columns} FROM {table} FINAL WHERE NOT ({agreed}) AND {counts}`

// settledSQL returns a query of the rows that FINAL would leave, in a table that has some fields.
func (s *Storage) settledSQL(fields []field) string {
	table, key := chconn.QuoteName(s.Table), strings.Join(s.sortValues(fields), ", ")
	unsettled := stateIs(stateUnsettled)
	// The server works out a scalar once, wherever its text stands. So the two lists differ in theirs.
	const parts = "(SELECT groupArray(_part) FROM %s WHERE _part_offset %s SETTINGS apply_deleted_mask = 0, apply_mutations_on_fly = 0, final = 0)"
	before, after := fmt.Sprintf(parts, table, "= 0"), fmt.Sprintf(parts, table, "< 1")
	recent := fmt.Sprintf("(SELECT (count(), min(%s)) FROM %s WHERE %s)", VersionColumn, table, unsettled)
	listed := fmt.Sprintf("%s.1 BETWEEN 1 AND %d AND has(%s, _part)", recent, mostUnsettled, before)
	if s.Member != "" {
		fields = append(slices.Clip(fields), field{MemberColumn, Type{Base: stringType, Low: true}})
	}
	// These are no constants, with which the server might work out a reader's expression, and fail.
	empty := chconn.List(fields, func(f field) string { return "materialize(" + emptySQL(f.typ) + ") AS " + f.quoted() })
	return strings.NewReplacer(
		"{before}", before, "{recent}", recent, "{table}", table, "{columns}", chconn.List(fields, field.quoted), "{empty}", empty, "{version}", VersionColumn,
		"{key}", key, "{sortKey}", chconn.List(s.sortKey(), chconn.Quote), "{counts}", s.counts(), "{listed}", listed,
		"{current}", stateIs(stateCurrent),
		"{keys}", fmt.Sprintf("(SELECT %s FROM %s WHERE %s AND %s)", key, table, listed, unsettled),
		"{agreed}", fmt.Sprintf("%s.1 <= %d AND notEmpty(%s) AND hasAll(%s, %[3]s) AND getSetting('enable_analyzer')", recent, mostUnsettled, before, after),
	).Replace(settledView)
}
