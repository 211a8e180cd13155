package warehouse

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// encoder turns rows into blocks. Numbers and decimals go as they are; the rest is made in buffers that are used
// again after reset.
type encoder struct {
	calendar *Calendar
	buffers  [][]byte
	used     int
	// altered is told of dates that were not stored as they are.
	altered func(table tailrace.Name, column string, count int)
}

func (e *encoder) reset() { e.used = 0 }

// buffer returns an empty buffer with room for size bytes.
func (e *encoder) buffer(size int) []byte {
	if e.used == len(e.buffers) {
		e.buffers = append(e.buffers, nil)
	}
	b := &e.buffers[e.used]
	e.used++
	if cap(*b) < size || cap(*b) > 4*size+1<<20 {
		*b = make([]byte, 0, size+size/8)
	}
	return (*b)[:0]
}

// data returns the columns for a storage's dataFields.
func (e *encoder) data(s *Storage, r *tailrace.Rows) []chconn.Column {
	n := r.Len()
	var block []chconn.Column
	for i, c := range s.Columns() {
		v, sent := &r.Columns[i], naturalType(c.Column, s.Zone)
		sent.Low = false
		column := chconn.Column{Name: c.Stored, Rows: n, Nulls: v.Nulls, Data: v.Data}
		var raw []byte
		switch {
		case c.AsText:
			sent = Type{Base: stringType, Nullable: c.Nullable}
			column.Data = e.encodeText(c.Column, v, n, s.Zone)
		case c.Raw != "":
			var altered int
			sent = c.Type
			column.Data, column.Nulls, raw, altered = e.encodeDates(&c, v, n, s.Layout.ClampDates)
			if altered > 0 && e.altered != nil {
				e.altered(s.Schema.Name, c.Name, altered)
			}
		case c.Width() == 0:
			column.Data = e.encodeStrings(v)
		}
		column.Type = sent.String()
		block = append(block, column)
		if c.Raw != "" {
			block = append(block, chconn.Column{Name: c.Raw, Type: "Int64", Rows: n, Data: raw})
		}
	}
	return block
}

// block returns the columns to insert, but for those of a table with no key.
func (e *encoder) block(s *Storage, r *tailrace.Rows) []chconn.Column {
	n := r.Len()
	signs, versions := e.buffer(n)[:n], e.buffer(8 * n)[:8*n]
	for row, op := range r.Ops {
		signs[row] = 1
		if op.Retracts() {
			signs[row] = 0xff
		}
		binary.LittleEndian.PutUint64(versions[8*row:], r.Versions[row])
	}
	block := append(e.data(s, r),
		chconn.Column{Name: SignColumn, Type: "Int8", Rows: n, Data: signs},
		chconn.Column{Name: VersionColumn, Type: "UInt64", Rows: n, Data: versions})
	if s.Member != "" {
		block = append(block, s.memberColumn(n))
	}
	return block
}

func (s *Storage) memberColumn(rows int) chconn.Column {
	member := chconn.Strings(MemberColumn, s.Member)
	member.Rows, member.Data = rows, bytes.Repeat(member.Data, rows)
	return member
}

func (e *encoder) encodeStrings(v *tailrace.Vector) []byte {
	out, start := e.buffer(len(v.Data)+2*len(v.Ends)+len(v.Data)/4096), uint32(0)
	for _, end := range v.Ends {
		out = append(binary.AppendUvarint(out, uint64(end-start)), v.Data[start:end]...)
		start = end
	}
	return out
}

func (e *encoder) encodeText(c tailrace.Column, v *tailrace.Vector, rows int, zone string) []byte {
	location, out := locate(zone), e.buffer(28*rows)
	for row := range rows {
		text := ""
		if !v.Null(row) {
			text = c.Text(v.Cell(c.Width(), row), location)
		}
		out = append(binary.AppendUvarint(out, uint64(len(text))), text...)
	}
	return out
}

// locate returns a zone that Compile has checked.
func locate(zone string) *time.Location {
	known, _ := locations.Load(zone)
	location, ok := known.(*time.Location)
	if !ok {
		location, _ = time.LoadLocation(zone)
		location = cmp.Or(location, time.UTC)
		locations.Store(zone, location)
	}
	return location
}

var locations sync.Map

// literals returns a constant for each of a column's fields, with exactly what inserting the cell would store.
func (c *Calendar) literals(column Column, zone string, cell []byte, null bool) []string {
	value, hidden := "NULL", int64(0)
	switch {
	case null:
	case column.AsText || column.Kind == tailrace.Decimal:
		value = chconn.Literal(column.Text(cell, locate(zone)))
	case column.Raw != "":
		source := int64(binary.LittleEndian.Uint64(cell))
		micros, exact, valid := c.micros(&column, source)
		if !exact {
			hidden = source + 1
		}
		if column.Type.Base == dateType && (valid || !column.Type.Nullable) {
			value = chconn.Literal(time.UnixMicro(micros).UTC().Format(time.DateOnly))
		} else if valid || !column.Type.Nullable {
			value = instantLiteral(time.UnixMicro(micros))
		}
	case column.Width() == 0:
		value = fmt.Sprintf("unhex('%x')", cell)
	default:
		value = fmt.Sprintf("reinterpretAs%s(unhex('%x'))", plainTypes[column.Kind], cell)
	}
	literals := []string{cast(value, column.Type), fmt.Sprintf("toInt64(%d)", hidden)}
	return slices.Clip(literals[:len(column.fields())])
}

func emptySQL(t Type) string {
	return cast("defaultValueOfTypeName("+chconn.Literal(t.String())+")", t)
}

// convertSQL returns a value in another type, which is empty where that cannot hold it.
func convertSQL(value string, from, to Type) string {
	if from == to {
		return value
	}
	plain := to
	plain.Nullable, plain.Low = false, false
	return cast(fmt.Sprintf("ifNull(accurateCastOrNull(toString(%s), %s), %s)", value, chconn.Literal(plain.String()), emptySQL(to)), to)
}

func instantLiteral(t time.Time) string {
	return fmt.Sprintf("fromUnixTimestamp64Micro(toInt64(%d), 'UTC')", t.UnixMicro())
}

func cast(expression string, to Type) string {
	return "CAST(" + expression + ", " + chconn.Literal(to.String()) + ")"
}
