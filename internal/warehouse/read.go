package warehouse

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
)

// read returns the rows of all shards as their source gave them. Values has an expression for each of the storage's fields, and
// rest is the query from FROM on. Each of numbers is a further expression, whose values come back as integers. The rows are
// Inserts with no version.
func (s *Storage) read(ctx context.Context, shards *cluster.Cluster, values, numbers []string, rest string, sent ...chconn.Column) (
	*tailrace.Rows, [][]uint64, error,
) {
	parts, err := cluster.Gather(ctx, shards, func(shard *cluster.Shard) (part, error) {
		return s.readPart(ctx, &chconn.Page{Pool: shard.Pool, Bytes: math.MaxInt}, values, numbers, rest, sent...)
	})
	if err != nil {
		return nil, nil, err
	}
	all := joinParts(parts)
	return all.rows, all.numbers, nil
}

// part is what one shard has given.
type part struct {
	rows    *tailrace.Rows
	numbers [][]uint64
	// more says that rows may have been left out.
	more bool
}

// joinParts appends the others to the first.
func joinParts(parts []part) part {
	rows, numbers := parts[0].rows, parts[0].numbers
	for _, p := range parts[1:] {
		Extend(rows, p.rows)
		for i := range numbers {
			numbers[i] = append(numbers[i], p.numbers[i]...)
		}
	}
	return part{rows: rows, numbers: numbers}
}

// Extend appends rows to others of the same schema. It shares no buffer with the former.
func Extend(to, rows *tailrace.Rows) {
	to.Ops, to.Versions = append(to.Ops, rows.Ops...), append(to.Versions, rows.Versions...)
	for i := range rows.Columns {
		v, more := &to.Columns[i], &rows.Columns[i]
		for _, end := range more.Ends {
			v.Ends = append(v.Ends, uint32(len(v.Data))+end)
		}
		v.Data, v.Nulls = append(v.Data, more.Data...), append(v.Nulls, more.Nulls...)
	}
}

func (s *Storage) readPart(ctx context.Context, page *chconn.Page, values, numbers []string, rest string, sent ...chconn.Column) (part, error) {
	list, widths := s.selectList(values)
	for _, number := range numbers {
		list, widths = append(list, "toUInt64("+number+")"), append(widths, 8)
	}
	vectors, n, err := page.Read(ctx, "SELECT "+strings.Join(list, ", ")+" "+rest, widths, sent...)
	if err != nil {
		return part{}, err
	}
	integers := make([][]uint64, len(numbers))
	for i, v := range vectors[len(vectors)-len(numbers):] {
		integers[i] = make([]uint64, n)
		for row := range n {
			integers[i][row] = binary.LittleEndian.Uint64(v.Data[8*row:])
		}
	}
	rows, err := s.rowsOf(vectors, n)
	return part{rows: rows, numbers: integers}, err
}

// selectList returns what to select for the values of the storage's fields, and the bytes of each.
func (s *Storage) selectList(values []string) (list []string, widths []int) {
	for _, c := range s.Columns() {
		typ, value, width := naturalType(c.Column, s.Zone), values[len(list)], c.Width()
		typ.Low = false
		switch {
		case c.AsText:
			typ.Base, width = stringType, 0
		case c.Raw != "":
			if c.Kind == tailrace.Date {
				value = instantSQL(value)
			}
			typ.Base, value = "Int64", "toUnixTimestamp64Micro("+value+")"
			if !c.Nullable { // NULL stands for a zero date, which the hidden column has
				value = "ifNull(" + value + ", 0)"
			}
		}
		list, widths = append(list, cast(value, typ)), append(widths, width)
		if c.Raw != "" {
			list, widths = append(list, "toInt64("+values[len(list)]+")"), append(widths, 8)
		}
	}
	return list, widths
}

// rowsOf returns the rows in the result of a [Storage.selectList].
func (s *Storage) rowsOf(vectors []tailrace.Vector, n int) (_ *tailrace.Rows, err error) {
	rows := &tailrace.Rows{Schema: s.Schema, Ops: make([]tailrace.Op, n), Versions: make([]uint64, n)}
	for _, c := range s.Columns() {
		v := vectors[0]
		vectors = vectors[1:]
		switch {
		case c.AsText:
			if v, err = parseTexts(c.Column, &v, n, locate(s.Zone)); err != nil {
				return nil, fmt.Errorf("read column %q of %s: %w", c.Name, s.Schema.Name, err)
			}
		case c.Raw != "":
			restoreDates(c.Kind, &v, vectors[0].Data)
			vectors = vectors[1:]
		}
		rows.Columns = append(rows.Columns, v)
	}
	return rows, rows.Validate()
}

func parseTexts(c tailrace.Column, texts *tailrace.Vector, rows int, zone *time.Location) (v tailrace.Vector, err error) {
	var cell []byte
	for row := range rows {
		if !texts.Null(row) {
			if cell, err = c.Parse(cell[:0], texts.Cell(0, row), zone); err != nil {
				return v, err
			}
		}
		v.Append(&c, cell, texts.Null(row))
	}
	return v, nil
}

// restoreDates turns microseconds into the source's values, with the help of the hidden column.
func restoreDates(kind tailrace.Kind, v *tailrace.Vector, raw []byte) {
	for row := range len(raw) / 8 {
		cell := v.Data[8*row:]
		value := int64(binary.LittleEndian.Uint64(cell))
		switch hidden := int64(binary.LittleEndian.Uint64(raw[8*row:])); {
		case hidden != 0:
			value = hidden - 1
			if len(v.Nulls) > 0 {
				v.Nulls[row] = 0
			}
		case v.Null(row):
			value = 0
		default:
			value = sourceValue(kind, value)
		}
		binary.LittleEndian.PutUint64(cell, uint64(value))
	}
}
