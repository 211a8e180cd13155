package shape

import (
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
)

// CompileSchema is [Compile] for rows that come from no table of MySQL. They keep their name.
func CompileSchema(schema *tailrace.Schema, s rules.Shape, zone *time.Location) (*Plan, error) {
	def := &catalog.Table{Name: schema.Name, Key: schema.Key}
	for _, c := range schema.Columns {
		def.Columns = append(def.Columns, define(c))
	}
	return Compile(def, schema.Name, false, s, zone)
}

var mysqlTypes = map[tailrace.Kind]catalog.Type{
	tailrace.Int8: catalog.TinyInt, tailrace.Int16: catalog.SmallInt, tailrace.Int32: catalog.Int, tailrace.Int64: catalog.BigInt,
	tailrace.Float32: catalog.Float, tailrace.Float64: catalog.Double, tailrace.Bytes: catalog.Blob,
}

// define returns a MySQL column that has a column's values. The other kinds have the names of their types.
func define(c tailrace.Column) catalog.Column {
	kind, unsigned := strings.CutPrefix(string(c.Kind), "u")
	def := catalog.Column{
		Name: c.Name, Type: catalog.Type(kind), Unsigned: unsigned, Nullable: c.Nullable,
		Length: int64(c.Precision), Scale: c.Scale, Collation: c.Collation,
	}
	if other, differs := mysqlTypes[tailrace.Kind(kind)]; differs {
		def.Type = other
	}
	if c.Collation == "" && (c.Kind == tailrace.Text || c.Kind == tailrace.Enum || c.Kind == tailrace.Set) {
		def.Collation = "utf8mb4_0900_bin"
	}
	def.Charset, _, _ = strings.Cut(def.Collation, "_")
	return def
}

// Computes reports whether an expression of set reads the table's column with some index.
func (p *Plan) Computes(column int) bool {
	return slices.ContainsFunc(p.outputs, func(o output) bool { return o.formula != nil && slices.Contains(o.formula.uses, column) })
}

// ApplyWhole is [Plan.Apply] for rows that have all of the table's columns.
func (p *Plan) ApplyWhole(rows *tailrace.Rows) (*tailrace.Rows, error) {
	in := &tailrace.Rows{Schema: p.Input, Ops: rows.Ops, Versions: rows.Versions}
	for _, i := range p.Inputs {
		in.Columns = append(in.Columns, rows.Columns[i])
	}
	return p.Apply(in)
}
