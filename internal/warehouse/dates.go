package warehouse

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/cell"
)

const microsPerDay = 24 * 3600 * 1e6

// Span is the first and last microsecond that a date type holds.
type Span struct{ First, Last int64 }

func years(first, last int) Span {
	return Span{
		time.Date(first, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro(),
		time.Date(last+1, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro() - 1,
	}
}

// The years that both types hold on every server.
const firstUsualYear, lastUsualYear = 1900, 2299

// Calendar says which dates a server's types hold.
type Calendar struct{ Date, DateTime Span }

// ReadCalendar asks the shards, since the range has grown with ClickHouse's versions.
func ReadCalendar(ctx context.Context, shards querier) (*Calendar, error) {
	// The OrNull forms of these would not do: toDateTime64OrNull gives 1970 for a year that the type holds.
	rows, err := shards.Query(ctx, "SELECT toString(toDate32('1000-01-01')), toString(toDateTime64('1000-01-01 00:00:00', 0, 'UTC'))")
	if err != nil {
		return nil, fmt.Errorf("ask which dates the warehouse holds: %w", err)
	}
	usual := years(firstUsualYear, lastUsualYear)
	c := &Calendar{years(1, 9999), years(0, 9999)}
	for _, row := range rows {
		if row[0] != "1000-01-01" {
			c.Date = usual
		}
		if row[1] != "1000-01-01 00:00:00" {
			c.DateTime = usual
		}
	}
	return c, nil
}

// Span returns what a date type holds.
func (c *Calendar) Span(t Type) Span {
	if t.Base == dateType {
		return c.Date
	}
	return c.DateTime
}

// micros returns the instant that stands for a date in a column. It is exact unless it was clamped, and 0 and not valid
// for a zero or impossible date.
func (c *Calendar) micros(column *Column, value int64) (micros int64, exact, valid bool) {
	valid = value != 0
	if column.Kind != tailrace.Timestamp {
		var t time.Time
		t, valid = tailrace.Civil(value).Time()
		value = t.UnixMicro()
	}
	if !valid {
		return 0, false, false
	}
	span := c.Span(column.Type)
	micros = min(max(value, span.First), span.Last)
	return micros, micros == value, true
}

// sourceValue is the inverse of micros.
func sourceValue(kind tailrace.Kind, micros int64) int64 {
	if kind == tailrace.Timestamp {
		return micros
	}
	return int64(cell.CivilOf(time.UnixMicro(micros).UTC()))
}

// encodeDates returns a date column's ticks and NULLs, the hidden column beside it, and how many of the dates readers
// will never see. Unless clamp is set, a real date that the type lacks is mended when its copy ends.
func (e *encoder) encodeDates(c *Column, v *tailrace.Vector, rows int, clamp bool) (ticks, nulls, raw []byte, altered int) {
	unit, width := int64(math.Pow10(6-c.Type.Scale)), 8
	if c.Type.Base == dateType {
		unit, width = microsPerDay, 4
	}
	ticks, raw = e.buffer(rows*width), e.buffer(rows*8)
	if c.Type.Nullable {
		nulls = e.buffer(rows)[:rows]
		clear(nulls[copy(nulls, v.Nulls):])
	}
	for row := range rows {
		micros, hidden := int64(0), int64(0)
		if !v.Null(row) {
			value := int64(binary.LittleEndian.Uint64(v.Data[8*row:]))
			var exact, valid bool
			micros, exact, valid = e.calendar.micros(c, value)
			if !exact {
				hidden = value + 1
			}
			if !valid || (!exact && clamp) {
				altered++
			}
			if !valid && c.Type.Nullable {
				nulls[row] = 1
			}
		}
		raw = binary.LittleEndian.AppendUint64(raw, uint64(hidden))
		if width == 4 {
			ticks = binary.LittleEndian.AppendUint32(ticks, uint32(micros/unit))
		} else {
			ticks = binary.LittleEndian.AppendUint64(ticks, uint64(micros/unit))
		}
	}
	return ticks, nulls, raw, altered
}

// instantSQL returns a stored DATE as a DateTime64, whichever of its two types it has. In a merged table that may be
// the wider one, whatever the member's own.
func instantSQL(date string) string { return "toDateTime64(" + date + ", 0, 'UTC')" }

// civilSQL has expressions for the fields of the [tailrace.Civil] in a hidden column.
type civilSQL struct{ year, month, day, hour, minute, second, micro string }

func unpack(raw string) civilSQL {
	bits := func(from, n int) string {
		return fmt.Sprintf("bitAnd(bitShiftRight(%s - 1, %d), %d)", raw, from, 1<<n-1)
	}
	return civilSQL{"intDiv(" + bits(46, 17) + ", 13)", "(" + bits(46, 17) + " % 13)", bits(41, 5), bits(36, 5), bits(30, 6), bits(24, 6), bits(0, 24)}
}

// micros returns the instant of a real date. The server's functions know only the usual years, so it moves the date
// there and back by cycles of 400, which the calendar repeats.
func (c civilSQL) micros() string {
	days := fmt.Sprintf("toInt64(toInt32(makeDate32(1900 + (%s + 100) %% 400, %s, %s))) + (intDiv(%[1]s + 100, 400) - 5) * 146097", c.year, c.month, c.day)
	return fmt.Sprintf("toInt64(((%s) * 86400 + %s * 3600 + %s * 60 + %s) * 1000000 + %s)", days, c.hour, c.minute, c.second, c.micro)
}

// HiddenSQL returns the text of the date in a hidden column that is not 0, as the source prints it with six decimals,
// and the condition that it is a real one. The text of a TIMESTAMP is its microseconds.
func (c Column) HiddenSQL(raw string) (text, possible string) {
	if c.Kind == tailrace.Timestamp {
		return "toString(" + raw + " - 1)", "(" + raw + " != 1)"
	}
	d := unpack(raw)
	pad := func(x string, n int) string { return fmt.Sprintf("leftPad(toString(%s), %d, '0')", x, n) }
	parts := []string{pad(d.year, 4), "'-'", pad(d.month, 2), "'-'", pad(d.day, 2)}
	if c.Kind == tailrace.DateTime {
		parts = append(parts, "' '", pad(d.hour, 2), "':'", pad(d.minute, 2), "':'", pad(d.second, 2), "'.'", pad(d.micro, 6))
	}
	return "concat(" + strings.Join(parts, ", ") + ")", fmt.Sprintf(
		"(%[3]s > 0 AND %[3]s <= [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][%[2]s + 1] + "+
			"(%[2]s = 2 AND %[1]s %% 4 = 0 AND (%[1]s %% 100 != 0 OR %[1]s %% 400 = 0)))", d.year, d.month, d.day)
}

// heldSQL returns the condition that a hidden column has a real date which the column's type can hold.
func (c *Calendar) heldSQL(column Column, raw string) string {
	_, possible := column.HiddenSQL(raw)
	span := c.Span(column.Type)
	return fmt.Sprintf("(%s != 0 AND %s AND %[1]s - 1 BETWEEN %[3]d AND %d)",
		raw, possible, sourceValue(column.Kind, span.First), sourceValue(column.Kind, span.Last))
}

// mendedSQL returns what a column shows for a date that was stored under a narrower type, given its value cast to the
// present one and its hidden column.
func (c *Calendar) mendedSQL(column Column, date, raw string) string {
	micros := unpack(raw).micros()
	if column.Kind == tailrace.Timestamp {
		micros = raw + " - 1"
	}
	if column.Type.Nullable {
		_, possible := column.HiddenSQL(raw)
		date = fmt.Sprintf("if(%s != 0 AND NOT %s, NULL, %s)", raw, possible, date)
	}
	shown := cast("fromUnixTimestamp64Micro("+micros+", 'UTC')", column.Type)
	return cast(fmt.Sprintf("if(%s, %s, %s)", c.heldSQL(column, raw), shown, date), column.Type)
}
