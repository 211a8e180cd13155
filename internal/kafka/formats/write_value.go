package formats

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/text/encoding/charmap"

	"github.com/tailrace-io/tailrace"
)

// appendValue appends a cell as JSON, and reports whether that holds all of it.
func (f *Field) appendValue(dst, cell []byte) (_ []byte, exact bool) {
	switch f.wire {
	case quotedWire:
		if f.Width() == 0 {
			return appendString(dst, cell), true
		}
		return append(f.AppendText(append(dst, '"'), cell, time.UTC), '"'), true
	case nestedWire:
		// MySQL takes an empty value in a column that was added as NOT NULL for null.
		return append(dst, choose(len(cell) == 0, []byte("null"), cell)...), len(cell) > 0
	case latinWire:
		return appendLatin(dst, cell), true
	case localWire:
		return append(f.AppendText(append(dst, '"'), cell, f.zone), '"'), f.zone == time.UTC
	case listWire:
		dst = append(dst, '[')
		for member := range bytes.SplitSeq(cell, []byte(",")) {
			if len(cell) > 0 {
				dst = append(appendString(dst, member), ',')
			}
		}
		return closeWith(dst, ']'), true
	case booleanWire:
		return strconv.AppendBool(dst, cell[0] != 0), true
	case bytesWire:
		return appendBase64(dst, cell), true
	case bitsWire:
		return appendBase64(dst, cell[:(f.Precision+7)/8]), true
	case decimalWire:
		var widest [32]byte
		return appendBase64(dst, shortestBigEndian(append(widest[:0], cell...), f.Kind == tailrace.Uint64)), true
	case geometryWire:
		if len(cell) < 4 {
			return append(dst, `{"wkb":"","srid":null}`...), false
		}
		dst = append(appendBase64(append(dst, `{"wkb":`...), cell[4:]), `,"srid":`...)
		if srid := binary.LittleEndian.Uint32(cell); srid != 0 {
			return append(strconv.AppendInt(dst, int64(int32(srid)), 10), '}'), true
		}
		return append(dst, "null}"...), true
	case daysWire, millisWire, microsWire, zonedWire:
		return f.appendTime(dst, int64(binary.LittleEndian.Uint64(cell)))
	}
	start := len(dst)
	switch f.Kind {
	case tailrace.Year:
		return strconv.AppendUint(dst, uint64(binary.LittleEndian.Uint16(cell)), 10), true
	case tailrace.Float32, tailrace.Float64:
		// A reader with no schema tells a float by its point.
		dst = f.AppendText(dst, cell, time.UTC)
		if !bytes.ContainsAny(dst[start:], ".e") {
			dst = append(dst, ".0"...)
		}
		return dst, true
	}
	return f.AppendText(dst, cell, time.UTC), true
}

// appendTime writes a date that no calendar has as Debezium does: as null, or as 1970 where NULL is not allowed.
func (f *Field) appendTime(dst []byte, n int64) (_ []byte, exact bool) {
	if f.Kind == tailrace.Time {
		return strconv.AppendInt(dst, n, 10), true
	}
	t, exact := time.UnixMicro(n).UTC(), n != 0
	if f.Kind != tailrace.Timestamp {
		t, exact = tailrace.Civil(n).Time()
	}
	if !exact {
		t = time.Unix(0, 0).UTC()
		if f.Nullable {
			return append(dst, "null"...), false
		}
	}
	switch f.wire {
	case daysWire:
		return strconv.AppendInt(dst, t.Unix()/86400, 10), exact
	case millisWire:
		return strconv.AppendInt(dst, t.UnixMilli(), 10), exact && t.Nanosecond()%1e6 == 0
	case microsWire:
		return strconv.AppendInt(dst, t.UnixMicro(), 10), exact
	}
	layout := `"2006-01-02T15:04:05` + ".000000"[:choose(f.Scale == 0, 0, min(f.Scale, 6)+1)] + `Z"`
	return t.AppendFormat(dst, layout), exact
}

// shortestBigEndian turns a little-endian number, in place, into what Java's BigInteger.toByteArray gives.
func shortestBigEndian(b []byte, unsigned bool) []byte {
	if unsigned {
		b = append(b, 0)
	}
	slices.Reverse(b)
	for len(b) > 1 && (b[0] == 0 && b[1] < 0x80 || b[0] == 0xff && b[1] >= 0x80) {
		b = b[1:]
	}
	return b
}

// appendLatin appends bytes as the string that ISO 8859-1 reads them as.
func appendLatin(dst, data []byte) []byte {
	text, _ := charmap.ISO8859_1.NewDecoder().Bytes(data) // every byte has a character
	return appendString(dst, text)
}

func appendBase64(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}

// appendString escapes exactly what Jackson does, which Go's encoders do not. A key that Debezium would spell
// differently would go to another partition.
func appendString[T string | []byte](dst []byte, text T) []byte {
	dst = append(dst, '"')
	for i := 0; i < len(text); i++ {
		start := i
		for i < len(text) && !escaped[text[i]] {
			i++
		}
		dst = append(dst, text[start:i]...)
		if i == len(text) {
			break
		}
		b := text[i]
		if short := bytes.IndexByte([]byte("\"\\\b\t\n\f\r"), b); short >= 0 {
			dst = append(dst, '\\', `"\btnfr`[short])
		} else {
			dst = fmt.Appendf(dst, `\u%04X`, b)
		}
	}
	return append(dst, '"')
}

var escaped = func() (is [256]bool) {
	for b := range is {
		is[b] = b < ' ' || b == '"' || b == '\\'
	}
	return is
}()
