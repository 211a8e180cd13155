package mysqlout

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/cell"
	"github.com/tailrace-io/tailrace/internal/base/numeric"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/mysql/mysqlconn"
	"github.com/tailrace-io/tailrace/internal/state/flow"
)

const (
	// mark is the comment of the tables that are made here. Only their existing columns are ever changed.
	mark       = markPrefix + "1"
	markPrefix = "tailrace output, format "
	// These collations compare bytes, trailing spaces included.
	exactMySQL, exactMariaDB = "utf8mb4_0900_bin", "utf8mb4_nopad_bin"
	// keyBytes is the most that InnoDB indexes, and fixedBytes the most that a column of fixed width takes of it.
	keyBytes, fixedBytes = 3072, 32
	// ddlTimeout allows for an ALTER that rebuilds a large table.
	ddlTimeout = 24 * time.Hour
)

var typeNames = map[tailrace.Kind]string{
	tailrace.Int8: "TINYINT", tailrace.Int16: "SMALLINT", tailrace.Int32: "INT", tailrace.Int64: "BIGINT",
	tailrace.Uint8: "TINYINT UNSIGNED", tailrace.Uint16: "SMALLINT UNSIGNED", tailrace.Uint32: "INT UNSIGNED",
	tailrace.Uint64: "BIGINT UNSIGNED", tailrace.Float32: "FLOAT", tailrace.Float64: "DOUBLE", tailrace.Year: "YEAR",
	tailrace.Date: "DATE", tailrace.Text: "LONGTEXT", tailrace.Enum: "VARCHAR(255)", tailrace.Set: "TEXT",
	tailrace.JSON: "JSON", tailrace.Bytes: "LONGBLOB", tailrace.Geometry: "GEOMETRY",
}

// typeFor returns the type that holds a column's values. The data model has no lengths, so text gets the longest.
func typeFor(c tailrace.Column) string {
	switch c.Kind {
	case tailrace.Decimal:
		return fmt.Sprintf("DECIMAL(%d,%d)", min(c.Precision, 65), min(c.Scale, 30))
	case tailrace.Bit:
		return fmt.Sprintf("BIT(%d)", c.Precision)
	case tailrace.DateTime, tailrace.Timestamp, tailrace.Time:
		return fmt.Sprintf("%s(%d)", strings.ToUpper(string(c.Kind)), c.Scale)
	}
	return typeNames[c.Kind]
}

func define(name, columnType string, nullable bool) string {
	if nullable {
		return catalog.Quote(name) + " " + columnType + " NULL"
	}
	return catalog.Quote(name) + " " + columnType + " NOT NULL"
}

func (t *table) createStatement(mariaDB bool) string {
	room, varying, exact := keyBytes, 0, exactMySQL
	var key, columns []string
	for _, i := range t.key {
		key = append(key, catalog.Quote(t.schema.Columns[i].Name))
		if t.schema.Columns[i].Width() == 0 {
			varying++
		} else {
			room -= fixedBytes
		}
	}
	if mariaDB {
		exact = exactMariaDB
	}
	for i, c := range t.schema.Columns {
		columnType := typeFor(c)
		if keyed := slices.Contains(t.key, i); keyed && cell.IsBinary(c.Kind) {
			columnType = fmt.Sprintf("VARBINARY(%d)", room/varying)
		} else if keyed && c.Width() == 0 {
			columnType = fmt.Sprintf("VARCHAR(%d) COLLATE %s", room/varying/4, exact)
		}
		columns = append(columns, define(c.Name, columnType, c.Nullable))
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s, PRIMARY KEY (%s) COMMENT '%s') ENGINE=InnoDB ROW_FORMAT=DYNAMIC DEFAULT CHARSET=utf8mb4 COMMENT='%s'",
		catalog.QuoteName(t.name), strings.Join(columns, ", "), strings.Join(key, ", "), rand.Text(), mark)
}

// identify notes what tells the target from others that have had its name: one that was made here has a random comment on its key.
func (t *table) identify(ctx context.Context, conn *mysqlconn.Conn) error {
	identity, err := conn.Value(ctx, fmt.Sprintf("SELECT CONCAT('key ', COALESCE(MAX(index_comment), '')) FROM information_schema.statistics "+
		"WHERE table_schema = %s AND table_name = %s AND index_name = 'PRIMARY'", catalog.Literal(t.name.Database), catalog.Literal(t.name.Table)))
	if err == nil {
		t.seen.Store(t.name.String(), identity)
	}
	return err
}

// prepare creates the target, or brings it up to the schema, and returns its definition.
func (t *table) prepare(ctx context.Context, conn *mysqlconn.Conn) (*target, error) {
	// Without it a TIMESTAMP NOT NULL would be given the time of each update.
	const explicit = "SET explicit_defaults_for_timestamp = 1"
	run := func(statement string) error {
		defer func(usual time.Duration) { conn.Timeout = usual }(conn.Timeout)
		conn.Timeout = ddlTimeout
		_ = conn.Exec(ctx, explicit) // older versions of MariaDB have it only as a global
		if err := conn.Exec(ctx, statement); err != nil {
			return fmt.Errorf("%w; grant what it takes, or run it yourself: %s", err, statement)
		}
		slog.Info("changed the target of an output", "statement", statement)
		return nil
	}
	def, err := describe(ctx, conn, t.name)
	if isMissing(err) {
		err = run(t.createStatement(conn.MariaDB()))
		if mysqlconn.Code(err) == mysql.ER_BAD_DB_ERROR {
			if err = run("CREATE DATABASE IF NOT EXISTS " + catalog.Quote(t.name.Database)); err == nil {
				err = run(t.createStatement(conn.MariaDB()))
			}
		}
		if err == nil {
			def, err = describe(ctx, conn, t.name)
		}
	}
	if err != nil {
		return nil, err
	}
	if err := def.checkKey(t.keyNames()); err != nil {
		return nil, err
	}
	if err := t.identify(ctx, conn); err != nil {
		return nil, err
	}
	comment, err := conn.Value(ctx, fmt.Sprintf("SELECT table_comment FROM information_schema.tables WHERE table_schema = %s AND table_name = %s",
		catalog.Literal(t.name.Database), catalog.Literal(t.name.Table)))
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(comment, markPrefix) && comment != mark {
		return nil, fmt.Errorf("%w: the table was made by a newer Tailrace; upgrade this one", flow.ErrHalt)
	}
	changes := t.alterations(def, comment == mark)
	if len(changes) == 0 {
		return def, nil
	}
	if err := run("ALTER TABLE " + catalog.QuoteName(t.name) + " " + strings.Join(changes, ", ")); err != nil {
		return nil, err
	}
	return describe(ctx, conn, t.name)
}

// alterations adds the columns that a target lacks. In one that was made here it also widens types, and lets NULL into
// the columns that may now have it or that are no longer sent. Nothing is dropped.
func (t *table) alterations(def *target, own bool) (changes []string) {
	for _, c := range t.schema.Columns {
		if def.Column(c.Name) < 0 {
			changes = append(changes, "ADD COLUMN "+define(c.Name, typeFor(c), true))
		}
	}
	for i, have := range def.Columns {
		if !own || have.Generated || have.AutoIncrement {
			continue
		}
		columnType, nullable := def.types[i], true
		if have.Collation != "" {
			columnType += " COLLATE " + have.Collation
		}
		wider := false
		if at := t.schema.Index(have.Name); at >= 0 {
			want := t.schema.Columns[at]
			nullable = have.Nullable || want.Nullable
			wider = holds(want, have.Model()) && !holds(have.Model(), want) && (want.Width() > 0 || !slices.Contains(t.key, at))
			if wider {
				columnType = typeFor(want)
			}
		}
		if wider || nullable != have.Nullable {
			changes = append(changes, "MODIFY COLUMN "+define(have.Name, columnType, nullable))
		}
	}
	return changes
}

// holds reports whether a has room for all the values of b, lengths of text aside.
func holds(a, b tailrace.Column) bool {
	limited := func(c tailrace.Column) numeric.Type { return numeric.Decimal(min(c.Precision, 65), min(c.Scale, 30)) }
	switch {
	case a.Kind == tailrace.Decimal && b.Kind == tailrace.Decimal:
		return limited(a).Holds(limited(b))
	case a.Kind == b.Kind:
		return a.Scale >= b.Scale && a.Precision >= b.Precision
	case numeric.IsInteger(a.Kind) && numeric.IsInteger(b.Kind):
		return numeric.Of(a).Holds(numeric.Of(b))
	}
	return a.Kind == tailrace.Text && !cell.IsBinary(b.Kind) || a.Kind == tailrace.Float64 && b.Kind == tailrace.Float32 ||
		a.Kind == tailrace.DateTime && b.Kind == tailrace.Date
}
