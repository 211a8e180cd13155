// Package cell turns the Go values of a [tailrace.Change] back into column buffers, and compares them.
package cell

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/tailrace-io/tailrace"
)

// Append is the inverse of [tailrace.Column.Value], for a value other than nil. It also takes Go's other types of
// number, a bool for an integer, and a time.Time for the date that its own clock shows. It never rounds or clamps.
func Append(dst []byte, c *tailrace.Column, value any) ([]byte, error) {
	out, ok := appendValue(dst, c, value)
	if !ok {
		return dst, fmt.Errorf("column %q, of type %s, cannot hold the %T %.80v", c.Name, TypeName(*c), value, fmt.Sprint(value))
	}
	return out, nil
}

func appendValue(dst []byte, c *tailrace.Column, value any) ([]byte, bool) {
	parse := func(text []byte) ([]byte, bool) {
		out, err := c.Parse(dst, text, time.UTC)
		return out, err == nil
	}
	var digits [24]byte
	switch v := value.(type) {
	case tailrace.Civil:
		hour, minute, second, micro := v.Clock()
		year, _, _ := v.Date()
		fits := c.Kind == tailrace.DateTime && hasScale(int64(micro), c.Scale) || c.Kind == tailrace.Date && hour|minute|second|micro == 0
		return binary.LittleEndian.AppendUint64(dst, uint64(v)), fits && v >= 0 && year <= 9999
	case time.Time:
		if v.Nanosecond()%1000 != 0 {
			return nil, false
		} else if c.Kind != tailrace.Timestamp {
			return appendValue(dst, c, CivilOf(v))
		} else if v.IsZero() {
			return binary.LittleEndian.AppendUint64(dst, 0), true
		}
		return binary.LittleEndian.AppendUint64(dst, uint64(v.UnixMicro())), v.UnixMicro() != 0 && hasScale(v.UnixMicro(), c.Scale)
	case time.Duration:
		return binary.LittleEndian.AppendUint64(dst, uint64(v.Microseconds())),
			c.Kind == tailrace.Time && v%time.Microsecond == 0 && hasScale(v.Microseconds(), c.Scale)
	}
	switch v := reflect.ValueOf(value); {
	case v.CanInt() && IsExact(c.Kind):
		return parse(strconv.AppendInt(digits[:0], v.Int(), 10))
	case v.CanUint() && IsExact(c.Kind):
		return parse(strconv.AppendUint(digits[:0], v.Uint(), 10))
	case v.Kind() == reflect.Bool && IsExact(c.Kind) && v.Bool():
		return parse([]byte("1"))
	case v.Kind() == reflect.Bool && IsExact(c.Kind):
		return parse([]byte("0"))
	case v.CanFloat() && c.Kind == tailrace.Float64:
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(v.Float())), true
	case v.CanFloat() && c.Kind == tailrace.Float32:
		narrow := float32(v.Float())
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(narrow)), float64(narrow) == v.Float()
	case v.Kind() == reflect.String && c.Kind == tailrace.Decimal:
		return parse([]byte(v.String()))
	case v.Kind() == reflect.String && c.Width() == 0:
		return append(dst, v.String()...), IsBinary(c.Kind) || utf8.ValidString(v.String())
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8 && c.Width() == 0:
		return append(dst, v.Bytes()...), IsBinary(c.Kind) || utf8.Valid(v.Bytes())
	}
	return nil, false
}

func hasScale(micros int64, scale int) bool {
	return micros%int64(math.Pow10(6-min(scale, 6))) == 0
}

// CivilOf returns what a time's own clock shows.
func CivilOf(t time.Time) tailrace.Civil {
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	return tailrace.NewCivil(year, int(month), day, hour, minute, second, t.Nanosecond()/1000)
}

// IsExact reports whether a kind is an integer or a decimal.
func IsExact(k tailrace.Kind) bool {
	switch k {
	case tailrace.Int8, tailrace.Int16, tailrace.Int32, tailrace.Int64, tailrace.Uint8, tailrace.Uint16, tailrace.Uint32,
		tailrace.Uint64, tailrace.Bit, tailrace.Year, tailrace.Decimal:
		return true
	}
	return false
}

// IsFloat reports whether a kind is a floating-point number.
func IsFloat(k tailrace.Kind) bool { return k == tailrace.Float32 || k == tailrace.Float64 }

// IsBinary reports whether a kind holds raw bytes.
func IsBinary(k tailrace.Kind) bool { return k == tailrace.Bytes || k == tailrace.Geometry }

// TypeName returns a column's kind with its sizes, such as decimal(10,2).
func TypeName(c tailrace.Column) string {
	switch {
	case c.Kind == tailrace.Decimal:
		return fmt.Sprintf("decimal(%d,%d)", c.Precision, c.Scale)
	case c.Kind == tailrace.Bit:
		return fmt.Sprintf("bit(%d)", c.Precision)
	case c.Scale > 0:
		return fmt.Sprintf("%s(%d)", c.Kind, c.Scale)
	}
	return string(c.Kind)
}

// Push adds a value, or nil for NULL, to a vector.
func Push(v *tailrace.Vector, c *tailrace.Column, value any) error {
	if value == nil {
		if !c.Nullable {
			return fmt.Errorf("column %q cannot hold NULL", c.Name)
		}
		v.Append(c, nil, true)
		return nil
	}
	data, err := Append(v.Data, c, value)
	if err == nil {
		v.Data = data
		v.Append(c, nil, false)
	}
	return err
}

// AddRow adds a row. After an error the rows are as they were.
func AddRow(r *tailrace.Rows, op tailrace.Op, version uint64, values []any) error {
	if len(values) != len(r.Columns) {
		return fmt.Errorf("%s has %d columns, but a row has %d values", r.Schema.Name, len(r.Columns), len(values))
	}
	for i, value := range values {
		if err := Push(&r.Columns[i], &r.Schema.Columns[i], value); err != nil {
			r.Truncate(r.Len())
			return fmt.Errorf("%s: %w", r.Schema.Name, err)
		}
	}
	r.Ops, r.Versions = append(r.Ops, op), append(r.Versions, version)
	return nil
}

// At returns one value of some rows, or nil for NULL.
func At(r *tailrace.Rows, column, row int) any {
	c, v := &r.Schema.Columns[column], &r.Columns[column]
	if v.Null(row) {
		return nil
	}
	return c.Value(v.Cell(c.Width(), row))
}
