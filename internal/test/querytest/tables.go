// Package querytest generates tables, changes to them and layers over them from a seed, and compares a layer's rows
// with MySQL's answer to the same SELECT.
//
// The comparison is exact but for what MySQL leaves open: the spelling that stands for a group of equal texts, the order
// of JSON_ARRAYAGG, and the last bits of a sum of floats. A column that is open in one of these ways is used further
// only where the choice cannot show, and every ROW_NUMBER has an order without ties.
package querytest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
)

// Generator makes one seed's tables, transactions and layers.
type Generator struct {
	random           *rand.Rand
	database, target string
	// collation is that of all text that has several spellings.
	collation string
	tables    []table
	// layers has the results so far, which later layers may read.
	layers []relation
	// ticks has the choices of the clock, which are apart so that moving it changes no other.
	ticks *rand.Rand
	// names counts aliases, and with holds the WITH clause of the query that is being made.
	names int
	with  []string
	ctes  []relation
	nesting
	// subqueries counts those of the layer that is being made.
	subqueries int
	// respelt has the present layer's tests with IN, each with another way to write it.
	respelt [][2]string
}

type table struct {
	name   string
	fields []field
	// key is the number of leading fields that make the primary key.
	key int
}

type field struct {
	column
	model   tailrace.Column
	sqlType string
	values  []string
}

// New returns a generator of tables in one database, and of layers in another.
func New(seed uint64, database, layers string) *Generator {
	g := &Generator{random: rand.New(rand.NewPCG(seed, 6)), ticks: rand.New(rand.NewPCG(seed, 7)), database: database, target: layers}
	g.collation = []string{"utf8mb4_0900_ai_ci", "utf8mb4_general_ci", "utf8mb4_0900_ai_ci", "utf8mb4_unicode_ci", "utf8mb4_bin"}[seed%5]
	of := func(name string, s sort, link, sqlType string, model tailrace.Column, values ...string) field {
		model.Name, model.Nullable = name, slices.Contains(values, "NULL")
		return field{column{sql: name, sort: s, link: link}, model, sqlType, values}
	}
	kind := func(k tailrace.Kind) tailrace.Column { return tailrace.Column{Kind: k} }
	numbers := func(n int, more ...string) []string {
		for i := range n {
			more = append(more, fmt.Sprint(i+1))
		}
		return more
	}
	words := func(name, link string, values ...string) field {
		return of(name, text, link, "VARCHAR(20) COLLATE "+g.collation, tailrace.Column{Kind: tailrace.Text, Collation: g.collation}, values...)
	}
	money := func(name string) field {
		c := tailrace.Column{Kind: tailrace.Decimal, Precision: pick(g, 9, 12, 20), Scale: pick(g, 2, 2, 3, 5)}
		return of(name, decimal, "", fmt.Sprintf("DECIMAL(%d,%d)", c.Precision, c.Scale), c,
			"NULL", "0", "0.01", "0.1", "1", "2", "2.5", "-2.5", "19.99", "33.33333", "100", "-40.05", "1234.5678")
	}
	// The instants lie around midnight in UTC and in Shanghai.
	moments := []string{
		"NULL", "'2026-01-31 15:59:59'", "'2026-01-31 16:00:00'", "'2026-01-31 23:59:59'", "'2026-02-01 00:00:00'",
		"'2026-02-01 00:20:00.25'", "'2026-02-01 16:30:00'", "'2025-12-31 20:00:00'", "'2026-03-01 07:05:00'",
	}
	skus := []string{"'ab-1'", "'AB-1'", "'áb-1'", "'cd-2'", "'Cd-2'", "'cd-2 '", "'ef-3'", "'gh-4'"}
	const plain = "utf8mb4_0900_ai_ci"
	g.tables = []table{
		{"customers", []field{
			of("customer_id", integer, "customer", "INT", kind(tailrace.Int32), numbers(12)...),
			words("name", "", "'Ann'", "'ann'", "'Änn'", "'Bo'", `'b"o'`, "'Émile'", "'emile'"),
			words("region", "region", "NULL", "'north'", "'North'", "'NÖRTH'", "'south'", "'Söuth'", "'south '", "'east'", "''"),
			of("tier", enum, "", "ENUM('silver','gold','bronze') COLLATE "+plain,
				tailrace.Column{Kind: tailrace.Enum, Collation: plain, Labels: `["silver","gold","bronze"]`},
				"NULL", "'silver'", "'gold'", "'bronze'"),
			of("born", year, "", "YEAR", kind(tailrace.Year), "NULL", "1980", "1999", "2001"),
			of("flags", bit, "", "BIT(4)", tailrace.Column{Kind: tailrace.Bit, Precision: 4}, "NULL", "0", "1", "5", "15"),
			of("joined", date, "day", "DATE", kind(tailrace.Date), "NULL", "'2026-01-31'", "'2026-02-01'", "'2024-02-29'"),
			of("referrer", integer, "customer", "INT", kind(tailrace.Int32), numbers(6, "NULL", "NULL")...),
		}, 1},
		{"orders", []field{
			of("order_id", integer, "order", "BIGINT", kind(tailrace.Int64), numbers(24)...),
			of("customer_id", integer, "customer", "INT", kind(tailrace.Int32), numbers(13, "NULL")...),
			words("status", "", "'paid'", "'PAID'", "'paid '", "'open'", "'Öpen'", "'refunded'"),
			money("total"),
			of("rate", double, "", "DOUBLE", kind(tailrace.Float64), "NULL", "0.1", "0.25", "1.1", "-3.7", "1000.001"),
			of("placed", moment, "moment", "TIMESTAMP", kind(tailrace.Timestamp), moments...),
			of("shipped", moment, "moment", "DATETIME(3)", tailrace.Column{Kind: tailrace.DateTime, Scale: 3}, moments...),
			of("attrs", document, "", "JSON", kind(tailrace.JSON), "NULL", `'{}'`, `'{"via": "web", "n": 1}'`, `'{"via": "app", "n": 2, "tags": ["é"]}'`),
		}, 1},
		{"items", []field{
			of("order_id", integer, "order", "INT UNSIGNED", kind(tailrace.Uint32), numbers(16)...),
			of("line", integer, "", "SMALLINT UNSIGNED", kind(tailrace.Uint16), numbers(2)...),
			words("sku", "sku", append(skus, "NULL")...),
			of("quantity", integer, "", "TINYINT", kind(tailrace.Int8), numbers(7, "0")...),
			money("price"),
		}, 2},
		{"products", []field{
			words("sku", "sku", skus...),
			words("origin", "region", "NULL", "'north'", "'SOUTH'", "'west'"),
			of("weight", double, "", "FLOAT", kind(tailrace.Float32), "NULL", "0.5", "1.25", "12"),
		}, 1},
		{"visits", []field{
			of("customer_id", integer, "customer", "SMALLINT", kind(tailrace.Int16), numbers(4, "NULL")...),
			words("region", "region", "NULL", "'north'", "'North'", "'east'"),
			of("seen", moment, "moment", "TIMESTAMP(3)", tailrace.Column{Kind: tailrace.Timestamp, Scale: 3}, moments[:6]...),
		}, 0},
	}
	return g
}

// uniqueIndexes has the columns of each table's further unique index. One of those of customers can be NULL.
var uniqueIndexes = map[string][]string{"customers": {"name", "referrer"}, "items": {"order_id", "quantity"}}

func pick[T any](g *Generator, from ...T) T { return from[g.random.IntN(len(from))] }

// chance reports true once in n times.
func (g *Generator) chance(n int) bool { return g.random.IntN(n) == 0 }

// Schemas returns the tables in the data model.
func (g *Generator) Schemas() (schemas []*tailrace.Schema) {
	for _, t := range g.tables {
		name := tailrace.Name{Database: g.database, Table: t.name}
		s := &tailrace.Schema{Name: name, Origin: name}
		for i, f := range t.fields {
			s.Columns = append(s.Columns, f.model)
			if i < t.key {
				s.Key = append(s.Key, i)
			}
		}
		schemas = append(schemas, s)
	}
	return schemas
}

// Indexes returns the tables' unique indexes beside their keys.
func (g *Generator) Indexes() (indexes []catalog.Unique) {
	for _, t := range g.tables {
		if columns := uniqueIndexes[t.name]; columns != nil {
			indexes = append(indexes, catalog.Unique{Table: tailrace.Name{Database: g.database, Table: t.name}, Columns: columns})
		}
	}
	return indexes
}

// Create returns a script that makes both databases and the tables, and gives each table some rows.
func (g *Generator) Create() string {
	script := fmt.Sprintf("CREATE DATABASE IF NOT EXISTS %s; CREATE DATABASE IF NOT EXISTS %s;\n", g.database, g.target)
	for _, t := range g.tables {
		var parts, key []string
		for i, f := range t.fields {
			parts = append(parts, f.sql+" "+f.sqlType+map[bool]string{true: " NULL", false: " NOT NULL"}[f.model.Nullable])
			if i < t.key {
				key = append(key, f.sql)
			}
		}
		if key != nil {
			parts = append(parts, "PRIMARY KEY ("+strings.Join(key, ", ")+")")
		}
		if columns := uniqueIndexes[t.name]; columns != nil {
			parts = append(parts, "UNIQUE ("+strings.Join(columns, ", ")+")")
		}
		script += fmt.Sprintf("CREATE TABLE %s.%s (%s);\n%s;\n", g.database, t.name, strings.Join(parts, ", "), g.insert("INSERT IGNORE", t, 16))
	}
	return "SET time_zone = '+00:00';\n" + script
}

func (g *Generator) insert(verb string, t table, rows int) string {
	tuples := make([]string, rows)
	for i := range tuples {
		var values []string
		for _, f := range t.fields {
			values = append(values, pick(g, f.values...))
		}
		tuples[i] = "(" + strings.Join(values, ", ") + ")"
	}
	return fmt.Sprintf("%s INTO %s.%s VALUES %s", verb, g.database, t.name, strings.Join(tuples, ", "))
}

// Transaction returns a script with one transaction, of inserts, deletes, and updates of any column, the key's too.
// Now and then it empties a table.
func (g *Generator) Transaction() string {
	statements := []string{"SET time_zone = '+00:00'", "BEGIN"}
	for range 1 + g.random.IntN(5) {
		t := pick(g, g.tables...)
		name, by, set := g.database+"."+t.name, t.fields[g.random.IntN(2)], pick(g, t.fields...)
		where := fmt.Sprintf(" WHERE %s <=> %s", by.sql, pick(g, by.values...))
		var statement string
		switch n := g.random.IntN(60); {
		case n == 0:
			statement = "DELETE FROM " + name
		case n < 12:
			statement = "DELETE FROM " + name + where + pick(g, "", " LIMIT 1")
		case n < 36:
			statement = fmt.Sprintf("UPDATE IGNORE %s SET %s = %s%s%s", name, set.sql, pick(g, set.values...), where, pick(g, "", " LIMIT 2"))
		default:
			statement = g.insert(pick(g, "INSERT IGNORE", "REPLACE"), t, 1+g.random.IntN(3))
		}
		statements = append(statements, statement)
	}
	return strings.Join(append(statements, "COMMIT"), ";\n")
}
