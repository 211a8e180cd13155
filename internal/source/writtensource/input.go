package writtensource

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// InputSuffix ends the name of the table that takes a written table's statements.
const InputSuffix = "$input"

// InputName returns the name of a table's input.
func InputName(table tailrace.Name) tailrace.Name {
	return tailrace.Name{Database: table.Database, Table: table.Table + InputSuffix}
}

// The columns that a client may name beside the table's own. They are ephemeral, so that an INSERT with no list of
// columns does not have them.
const (
	actionColumn  = "_action"
	columnsColumn = "_columns"
)

var reserved = []string{actionColumn, columnsColumn, "_block_number", "_block_offset", "_row_exists"}

// action is what a row of the input asks for.
type action byte

const (
	upsert action = iota
	// update changes a row only if there is one.
	update
	remove
	// mark is a statement of the reader's own, which changes nothing.
	mark
)

const actionType = "Enum8('upsert' = 0, 'update' = 1, 'delete' = 2, 'mark' = 3)"

// hiddenColumns keep what the ephemeral ones were given, and tell statements apart. The id of a query does not do that
// alone, since a client may choose it, and use it again. Nor does now64, which each thread of an insert reads for itself.
const hiddenColumns = actionColumn + " " + actionType + " EPHEMERAL 'upsert', " + columnsColumn + " Array(String) EPHEMERAL [], " +
	"`$action` UInt8 MATERIALIZED toUInt8(" + actionColumn + "), `$columns` Array(String) MATERIALIZED " + columnsColumn + ", " +
	"`$time` Int64 MATERIALIZED toUnixTimestamp64Micro(now64(6)) CODEC(Delta, LZ4), " +
	"`$statement` LowCardinality(String) MATERIALIZED concat(toString(if(toUUIDOrNull(queryID()) IS NULL, " +
	"toUnixTimestamp64Micro(now64(6)), toInt64(initialQueryStartTime()))), ' ', queryID())"

// queryOf returns the id of the query in a value of $statement.
func queryOf(statement string) string {
	_, id, _ := strings.Cut(statement, " ")
	return id
}

// A constraint is named by a sentence, which is what a client is told when it breaks it.
type constraint struct{ name, check string }

func (c constraint) String() string { return chconn.Quote(c.name) + " CHECK " + c.check }

const namesColumns = columnsColumn + " must name columns of the table"

// constraints keep out of the input what the table could not take, since nobody is left to tell once it is in.
func constraints(s *tailrace.Schema) []constraint {
	names := chconn.List(s.Columns, func(c tailrace.Column) string { return chconn.Literal(c.Name) })
	all := []constraint{{namesColumns, "hasAll([" + names + "], `$columns`)"}}
	if len(s.Key) == 0 {
		all = append(all, constraint{"a table with no key only appends", fmt.Sprintf("`$action` IN (%d, %d)", upsert, mark)})
	}
	for i, c := range s.Columns {
		add := func(rule, check string) {
			all = append(all, constraint{c.Name + " " + rule, fmt.Sprintf(check, chconn.Quote(c.Name))})
		}
		if slices.Contains(s.Key, i) {
			add("is in the key, and needs a value", "%s IS NOT NULL OR `$action` = "+fmt.Sprint(mark))
		}
		switch c.Kind {
		case tailrace.Text, tailrace.Enum, tailrace.Set:
			add("must be UTF-8", "ifNull(isValidUTF8(%s), 1)")
		case tailrace.JSON:
			add("must be JSON", "ifNull(isValidJSON(%s), 1)")
		case tailrace.Timestamp:
			if c.Nullable {
				add("cannot be the first instant of 1970, which stands for no time", "ifNull(toUnixTimestamp64Micro(%s) != 0, 1)")
			}
		}
	}
	return all
}

// inputColumn defines a column of the input. One of the key takes NULL, so that leaving it out breaks a constraint.
func inputColumn(s *tailrace.Schema, i int, zone string) string {
	c := s.Columns[i]
	c.Nullable = c.Nullable || slices.Contains(s.Key, i)
	return chconn.Quote(c.Name) + " " + inputType(c, zone)
}

// stamp is the comment by which the warehouse knows whose an object is.
type stamp struct {
	Format   int    `json:"tailrace"`
	Pipeline string `json:"pipeline"`
	Source   string `json:"source,omitempty"`
}

func stampOf(pipeline, source string) string {
	return string(progress.Encode(stamp{1, pipeline, source}))
}

// objects says which of a table's objects exist.
type objects struct{ view, rows, input bool }

// findObjects also reports whether all that exist are the source's own.
func findObjects(ctx context.Context, store *progress.Store, source string, name tailrace.Name) (found objects, own bool, _ error) {
	suffixes := map[string]*bool{"": &found.view, "$rows": &found.rows, InputSuffix: &found.input}
	rows, err := store.Pool.Query(ctx, fmt.Sprintf("SELECT name, JSONExtractString(comment, 'pipeline'), JSONExtractString(comment, 'source') "+
		"FROM system.tables WHERE database = %s AND name IN (%s, %[2]s || '$rows', %[2]s || '%s')",
		chconn.Literal(name.Database), chconn.Literal(name.Table), InputSuffix))
	own = true
	for _, row := range rows {
		*suffixes[strings.TrimPrefix(row[0], name.Table)] = true
		own = own && row[1] == store.Pipeline && row[2] == source
	}
	return found, own, err
}

// ErrReplicas refuses written tables where an insert that is under way on one replica cannot be seen from another.
var ErrReplicas = errors.New("written tables cannot be kept on a cluster with replicas; declare them in a pipeline on a cluster without any")

// makeInput creates a table's input, or gives the one that exists the schema's columns.
func (r *reader) makeInput(ctx context.Context, s *tailrace.Schema, exists bool) error {
	if shape, err := r.store.Cluster.Shape(ctx); err != nil {
		return err
	} else if shape.Replicated {
		return ErrReplicas
	}
	var columns, commands []string
	place := "FIRST"
	for i, c := range s.Columns {
		column := inputColumn(s, i, r.config.Zone)
		columns = append(columns, column)
		commands = append(commands, "ADD COLUMN IF NOT EXISTS "+column, "MODIFY COLUMN "+column+" "+place)
		place = "AFTER " + chconn.Quote(c.Name)
	}
	columns, commands = append(columns, hiddenColumns), append(commands, "DROP CONSTRAINT IF EXISTS "+chconn.Quote(namesColumns))
	for _, c := range constraints(s) {
		columns, commands = append(columns, "CONSTRAINT "+c.String()), append(commands, "ADD CONSTRAINT IF NOT EXISTS "+c.String())
	}
	ddl, input := r.store.DDL.First(), InputName(s.Name)
	if exists {
		return ddl.Exec(ctx, chddl.Alter(input, commands...))
	}
	settings := ddl.Settings()
	settings["enable_block_number_column"], settings["enable_block_offset_column"] = "1", "1"
	settings["non_replicated_deduplication_window"] = "0" // whatever the server's default, since equal statements both count
	if err := ddl.Exec(ctx, "CREATE DATABASE IF NOT EXISTS "+chconn.Quote(input.Database)+" COMMENT "+chconn.Literal(stampOf(r.store.Pipeline, ""))); err != nil {
		return err
	}
	return ddl.Create(ctx, chddl.Refuse, input, chddl.Table{
		Columns: strings.Join(columns, ", "), OrderBy: "tuple()", Settings: settings, Comment: stampOf(r.store.Pipeline, r.config.Name),
	})
}

// Insert adds one statement to a table's input, whole or not at all. The rows may have only some of the table's columns,
// and then leave the others as they are. An Insert is an upsert, and an UpdateAfter changes only a row that exists.
func Insert(ctx context.Context, pool *chconn.Pool, table *tailrace.Schema, rows *tailrace.Rows) error {
	block, err := encode(rows)
	if err != nil {
		return err
	}
	n := rows.Len()
	actions := chconn.Column{Name: actionColumn, Type: actionType, Rows: n}
	asks := [...]action{tailrace.Insert: upsert, tailrace.UpdateAfter: update, tailrace.Delete: remove}
	for _, op := range rows.Ops {
		actions.Data = append(actions.Data, byte(asks[op]))
	}
	if given := rows.Schema.Columns; len(given) < len(table.Columns) {
		block = append(block, repeatNames(given, n))
	}
	return pool.Insert(ctx, InputName(table.Name), append(block, actions)...)
}

// repeatNames returns the column that names the same columns in each of n rows.
func repeatNames(columns []tailrace.Column, n int) chconn.Column {
	ends := make([]uint64, n)
	for row := range ends {
		ends[row] = uint64((row + 1) * len(columns))
	}
	data := append(chconn.Numbers("", ends...).Data, slices.Repeat(chconn.Strings("", names(columns)...).Data, n)...)
	return chconn.Column{Name: columnsColumn, Type: "Array(String)", Rows: n, Data: data}
}
