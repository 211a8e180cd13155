package warehouse

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// rekeyed is set in the number of a version that was opened under another key, and that number is then a hash of both.
const rekeyed = 1 << 63

// revision fills a history's new table from its present one, whatever columns that has. Columns are matched by name.
type revision struct {
	Into *Storage `json:"into"`
	// Closes says that the open versions are to become the rows of Table, or none if that is nil.
	Closes bool     `json:"closes,omitempty"`
	Table  *Storage `json:"table,omitempty"`
	// At is when versions are closed and opened, by the change with the number Version.
	At      time.Time `json:"at"`
	Version uint64    `json:"version"`
}

func (x *executor) revise(ctx context.Context, shard *objects, r *revision) error {
	present := RowsName(r.Into.Schema.Name)
	if _, err := shard.claim(ctx, nil, present); err != nil {
		return err
	}
	fields, err := storedFields(ctx, shard.ddl, present)
	if err != nil {
		return err
	}
	sorted, err := shard.ddl.Query(ctx, fmt.Sprintf("SELECT name FROM system.columns WHERE database = %s AND table = %s AND is_in_sorting_key",
		chconn.Literal(present.Database), chconn.Literal(present.Table)))
	if err != nil {
		return err
	}
	if h := x.state.tables[r.Into.Schema.Origin]; len(fields) == 0 && h != nil && h.History.Since.Before(r.At) { // it was dropped by hand
		h.History.Since, x.state.changed = r.At, true
	}
	statements := []string{"TRUNCATE TABLE " + chconn.QuoteName(r.Into.Table)}
	for _, query := range r.queries(fields, slices.Concat(sorted...)) {
		statements = append(statements, fmt.Sprintf("INSERT INTO %s (%s, %s, %s) SELECT *, 1 FROM (%s)%s", chconn.QuoteName(r.Into.Table),
			strings.Join(r.Into.storedValues(), ", "), VersionColumn, SignColumn, query, spillSettings))
	}
	return shard.ddl.Exec(ctx, statements...)
}

// The history's own fields in these queries, after the table's. Each time has a hidden field, which is 0.
const ownFields = 6

// queries returns those that together give each field and the version of the new table's rows. The present table has
// some fields, or none if it is missing, and is sorted by some.
func (r *revision) queries(present []field, sortKey []string) []string {
	fields := r.Into.dataFields()
	values := r.Into.neutral()[:len(fields)-ownFields]
	list, at := strings.Join(values, ", "), instantLiteral(r.At)
	// Upserts have no number that is above all earlier ones, so theirs is that of the row, raised by one.
	number := fmt.Sprintf("toUInt64(%d)", r.Version)
	if r.Into.Schema.Upserts {
		number = "`$version` + 1"
	}
	var rows string
	if r.Table != nil {
		stored := r.Table.storedValues()
		for i := range stored {
			stored[i] = cast(stored[i], fields[i].typ)
		}
		rows = fmt.Sprintf("SELECT %s, %s AS `$from`, toUInt64(0) AS `$opened`, %s AS `$version`, 1 AS `$side` FROM %s",
			named(stored, values), at, VersionColumn, r.Table.LiveRows())
	}
	if len(present) == 0 && rows == "" {
		return nil
	} else if len(present) == 0 {
		return []string{fmt.Sprintf("SELECT %s, `$from`, 0 AS `$1`, NULL, 0 AS `$2`, 0 AS `$3`, %s AS `$4`, %[2]s AS `$5` FROM (%[3]s)", list, number, rows)}
	}

	sameKey, opened := r.keepsKey(present, sortKey), openedColumn
	if !sameKey {
		opened = fmt.Sprintf("bitOr(cityHash64(toString(tuple(%s))), %d)", chconn.List(sortKey, chconn.Quote), uint64(rekeyed))
	}
	versions := func(more, condition string) string {
		return fmt.Sprintf("SELECT %s, %s AS `$from`, %s AS `$opened`, %s AS `$version`, %s FROM %s FINAL WHERE %s = 1 AND %s",
			named(conformed(present, fields[:len(values)]), values), validFromColumn, opened, VersionColumn, more,
			chconn.QuoteName(RowsName(r.Into.Schema.Name)), SignColumn, condition)
	}
	kept := func(condition string) string {
		return fmt.Sprintf("SELECT %s, `$from`, 0 AS `$1`, %s, 0 AS `$2`, %s, `$opened`, `$version` FROM (%s)",
			list, validToColumn, deletedColumn, versions(validToColumn+", "+deletedColumn, condition))
	}
	if !r.Closes && sameKey {
		return []string{kept("1")}
	}
	sides := versions("0 AS `$side`", "isNull("+validToColumn+")")
	if rows != "" {
		sides += " UNION ALL " + rows
	}
	key := r.Into.keyOf(r.Into.neutral())
	compared := fmt.Sprintf("SELECT *, max(`$from`) OVER w AS `$last`, max(`$side`) OVER w AS `$present`, "+
		"count() OVER w = 2 AND sum(`$side`) OVER w = 1 AND min(`$hash`) OVER w = max(`$hash`) OVER w AND %t AS `$stays` "+
		"FROM (SELECT *, sipHash128(toString(tuple(%s))) AS `$hash` FROM (%s)) WINDOW w AS (PARTITION BY %s)",
		sameKey, list, sides, strings.Join(key[:len(key)-1], ", "))
	return []string{kept("isNotNull(" + validToColumn + ")"), fmt.Sprintf("WITH greatest(`$last`, %s) AS `$at`, `$side` = 0 AND NOT `$stays` AS `$ends` "+
		"SELECT %s, if(`$side`, `$at`, `$from`), 0 AS `$1`, if(`$ends`, `$at`, NULL), 0 AS `$2`, `$ends` AND NOT `$present` AND %t, "+
		"if(`$side`, %[4]s, `$opened`), if(`$stays`, `$version`, %[4]s) FROM (%[5]s) WHERE NOT (`$side` AND `$stays`)",
		at, list, r.Closes, number, compared)}
}

// keepsKey reports whether the versions in a table that has some fields, and is sorted by some, stay apart in the new one.
func (r *revision) keepsKey(present []field, sortKey []string) bool {
	key := r.Into.keyFields()
	return len(key) == len(sortKey) && !slices.ContainsFunc(key, func(want field) bool {
		return !slices.Contains(sortKey, want.name) ||
			!slices.ContainsFunc(present, func(have field) bool { return have.name == want.name && want.typ.holds(have.typ) })
	})
}

// conformed returns the values that a table with some fields has for others, by name. One is empty where the table has no
// such field, or the type cannot hold it.
func conformed(have, want []field) (values []string) {
	for _, f := range want {
		value := emptySQL(f.typ)
		if i := slices.IndexFunc(have, func(h field) bool { return h.name == f.name }); i >= 0 {
			value = convertSQL(f.quoted(), have[i].typ, f.typ)
		}
		values = append(values, value)
	}
	return values
}
