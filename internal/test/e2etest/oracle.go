package e2etest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace/internal/test/servers"
)

// An Oracle compares what MySQL returns with what ClickHouse returns. Its methods describe the differences in an error.
type Oracle struct {
	MySQL      *servers.MySQLServer
	ClickHouse *servers.ClickHouseServer
	// TimeZone is the configuration's, or empty for UTC.
	TimeZone string
}

// Compare checks that a database has the same tables on both sides, each with its $rows and with nothing left of
// other tables but their changelogs and dropped rows, which outlive them, and then compares each table.
func (o Oracle) Compare(ctx context.Context, database string) error {
	source, err := o.readMySQL(ctx, "SELECT table_name FROM information_schema.tables "+
		"WHERE table_schema = ? AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')", database)
	if err != nil {
		return err
	}
	target, err := o.readClickHouse(ctx, "SELECT name FROM system.tables WHERE database = "+quoteClickHouse(database, "'"))
	if err != nil {
		return err
	}
	var problems []error
	tables, objects := source.column(0), target.column(0)
	for _, object := range objects {
		if !strings.HasSuffix(object, "$binlog") && !strings.HasSuffix(object, "$dropped") &&
			!slices.ContainsFunc(tables, func(t string) bool { return object == t || strings.HasPrefix(object, t+"$") }) {
			problems = append(problems, fmt.Errorf("%s.%s is only in ClickHouse", database, object))
		}
	}
	for _, table := range tables {
		if slices.Contains(objects, table) && slices.Contains(objects, table+"$rows") {
			problems = append(problems, o.CompareTable(ctx, database, table, database, table))
		} else {
			problems = append(problems, fmt.Errorf("%s.%s or its $rows is not in ClickHouse", database, table))
		}
	}
	return errors.Join(problems...)
}

// CompareTable checks the names, order and types of a view's columns against a source table's, and then the rows.
func (o Oracle) CompareTable(ctx context.Context, database, table, toDatabase, toTable string) error {
	columns, err := o.readMySQL(ctx, "SELECT column_name, data_type, column_type, is_nullable, numeric_precision, "+
		"numeric_scale, datetime_precision FROM information_schema.columns "+
		"WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position", database, table)
	if err != nil {
		return err
	}
	var list, want, got []string
	for _, c := range columns.rows {
		list = append(list, quoteMySQL(c[0].String))
		want = append(want, c[0].String+" "+o.expectedType(c))
	}
	source, err := o.readMySQL(ctx, "SELECT "+strings.Join(list, ", ")+" FROM "+quoteMySQL(database)+"."+quoteMySQL(table))
	if err != nil {
		return err
	}
	target, err := o.readClickHouse(ctx, "SELECT * FROM "+quoteClickHouse(toDatabase, "`")+"."+quoteClickHouse(toTable, "`"))
	if err != nil {
		return err
	}
	for i, name := range target.names {
		got = append(got, name+" "+target.types[i])
		if i < len(want) && slices.Contains(o.widenedTypes(columns.rows[i]), target.types[i]) {
			want[i] = columns.rows[i][0].String + " " + target.types[i]
		}
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s.%s has the columns\n  %q, want\n  %q", toDatabase, toTable, got, want)
	}
	if err := compareRows(source, target); err != nil {
		return fmt.Errorf("%s.%s: %w", toDatabase, toTable, err)
	}
	return nil
}

var integerBits = map[string]string{"tinyint": "8", "smallint": "16", "mediumint": "32", "int": "32", "bigint": "64"}

// expectedType is the documented type table, for a row of CompareTable's query.
func (o Oracle) expectedType(column row) string {
	kind := column[1].String
	name := map[string]string{
		"float": "Float32", "double": "Float64", "bit": "UInt64", "year": "UInt16", "date": "Date32", "time": "Int64",
		"decimal":   fmt.Sprintf("Decimal(%s, %s)", column[4].String, column[5].String),
		"datetime":  fmt.Sprintf("DateTime64(%s, 'UTC')", column[6].String),
		"timestamp": fmt.Sprintf("DateTime64(%s, '%s')", column[6].String, cmp.Or(o.TimeZone, "UTC")),
	}[kind]
	if bits, ok := integerBits[kind]; ok {
		name = "Int" + bits
		if strings.Contains(column[2].String, "unsigned") {
			name = "U" + name
		}
	}
	name = cmp.Or(name, "String")
	if column[3].String == "YES" {
		name = "Nullable(" + name + ")"
	}
	if kind == "enum" {
		name = "LowCardinality(" + name + ")"
	}
	return name
}

// widenedTypes returns the further types that a date column may have, for dates that it has or once had.
func (o Oracle) widenedTypes(column row) []string {
	const wideDate = "DateTime64(0, 'UTC')"
	switch kind := column[1].String; {
	case kind == "date" && column[3].String == "YES":
		return []string{"Nullable(" + wideDate + ")"}
	case kind == "date":
		return []string{"Nullable(Date32)", wideDate, "Nullable(" + wideDate + ")"}
	case kind == "datetime" || kind == "timestamp":
		return []string{"Nullable(" + o.expectedType(column) + ")"}
	}
	return nil
}

// CompareQuery checks that two queries give the same multiset of rows. MySQL's runs in UTC. Numbers are compared by
// value, floats exactly or to their fixed decimals. Where ClickHouse's column is a date, a zero or impossible one must be NULL, and
// where it is an integer, TIME counts in microseconds.
func (o Oracle) CompareQuery(ctx context.Context, mysql, clickHouse string) error {
	source, err := o.readMySQL(ctx, mysql)
	if err != nil {
		return err
	}
	target, err := o.readClickHouse(ctx, clickHouse)
	if err != nil {
		return err
	}
	source.asPrinted()
	if len(source.types) != len(target.types) {
		return fmt.Errorf("MySQL gives the columns %q, and ClickHouse %q", source.names, target.names)
	}
	if err := compareRows(source, target); err != nil {
		return fmt.Errorf("%s: %w", clickHouse, err)
	}
	return nil
}

func compareRows(source, target result) error {
	surplus := map[string]int{}
	for _, r := range source.rows {
		for i := range r {
			r[i] = canonical(convert(r[i], source.types[i], target.types[i]), target.types[i])
		}
		surplus[r.String()]--
	}
	for _, r := range target.rows {
		for i := range r {
			r[i] = canonical(r[i], target.types[i])
		}
		surplus[r.String()]++
	}
	maps.DeleteFunc(surplus, func(_ string, n int) bool { return n == 0 })
	if len(surplus) == 0 {
		return nil
	}
	text := fmt.Sprintf("%d rows in MySQL and %d in ClickHouse, of %q; %d differ",
		len(source.rows), len(target.rows), target.names, len(surplus))
	for _, r := range slices.Sorted(maps.Keys(surplus))[:min(10, len(surplus))] {
		if n := surplus[r]; n > 0 {
			text += fmt.Sprintf("\n  %d more in ClickHouse: %.400s", n, r)
		} else {
			text += fmt.Sprintf("\n  %d more in MySQL:      %.400s", -n, r)
		}
	}
	return errors.New(text)
}
