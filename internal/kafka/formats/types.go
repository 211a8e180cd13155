package formats

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
)

// maxDigits is the most that a Decimal has.
const maxDigits = 76

var typeSyntax = regexp.MustCompile(`^([a-z]+) *(?:\( *(\d{1,9}) *(?:, *(\d{1,2}) *)?\))?( +unsigned)?$`)

// typeWords gives MySQL's words for each kind. The first is the one that we write.
var typeWords = map[tailrace.Kind]string{
	tailrace.Int8: "tinyint bool boolean", tailrace.Int16: "smallint", tailrace.Int32: "int integer mediumint", tailrace.Int64: "bigint",
	tailrace.Float32: "float", tailrace.Float64: "double", tailrace.Decimal: "decimal numeric", tailrace.Bit: "bit",
	tailrace.Year: "year", tailrace.Date: "date", tailrace.DateTime: "datetime", tailrace.Timestamp: "timestamp", tailrace.Time: "time",
	tailrace.Text: "text char varchar tinytext mediumtext longtext", tailrace.Enum: "enum", tailrace.Set: "set", tailrace.JSON: "json",
	tailrace.Bytes: "blob binary varbinary tinyblob mediumblob longblob", tailrace.Geometry: "geometry point linestring polygon",
}

// ParseType reads a type in MySQL's words, such as decimal(12,2) or bigint unsigned.
func ParseType(text string) (c tailrace.Column, _ error) {
	m := typeSyntax.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	for kind, words := range typeWords {
		if m != nil && strings.Contains(" "+words+" ", " "+m[1]+" ") {
			c.Kind = kind
		}
	}
	ok := c.Kind != ""
	if ok {
		first, _ := strconv.Atoi(m[2])
		second, _ := strconv.Atoi(m[3])
		switch c.Kind {
		case tailrace.Int8, tailrace.Int16, tailrace.Int32, tailrace.Int64:
			if m[4] != "" {
				c.Kind = "u" + c.Kind
			}
		case tailrace.Decimal:
			c.Precision, c.Scale = cmp.Or(first, 10), second
			ok = c.Precision <= maxDigits && c.Scale <= c.Precision
		case tailrace.Bit:
			c.Precision, ok = cmp.Or(first, 1), first <= 64
		case tailrace.DateTime, tailrace.Timestamp, tailrace.Time:
			c.Scale, ok = first, first <= 6
		}
	}
	if !ok {
		return tailrace.Column{}, fmt.Errorf("%.80q is not a MySQL type: write one as in int unsigned, decimal(12,2), datetime(3) or enum", text)
	}
	return c, nil
}

// TypeName is the inverse of [ParseType].
func TypeName(c tailrace.Column) string {
	signed, unsigned := strings.CutPrefix(string(c.Kind), "u")
	word, _, _ := strings.Cut(typeWords[tailrace.Kind(signed)], " ")
	switch c.Kind {
	case tailrace.Decimal:
		return fmt.Sprintf("%s(%d,%d)", word, c.Precision, c.Scale)
	case tailrace.Bit:
		return fmt.Sprintf("%s(%d)", word, c.Precision)
	case tailrace.DateTime, tailrace.Timestamp, tailrace.Time:
		return fmt.Sprintf("%s(%d)", word, c.Scale)
	}
	if unsigned {
		return word + " unsigned"
	}
	return word
}

// Text returns a cell as text that [tailrace.Column.Parse] reads in UTC, for its own type or any wider one. It is not nil.
func Text(c tailrace.Column, cell []byte) []byte {
	if c.Kind == tailrace.Float32 {
		return strconv.AppendFloat(nil, float64(math.Float32frombits(binary.LittleEndian.Uint32(cell))), 'g', -1, 64)
	}
	return c.AppendText([]byte{}, cell, time.UTC)
}

// wire is how a value is written in JSON.
type wire uint8

const (
	plainWire    wire = iota // a number, a boolean or a string that is the value's text
	quotedWire               // the same, which we write as a string
	nestedWire               // the JSON itself
	float32Wire              // the digits of a FLOAT
	booleanWire              // true or false
	bytesWire                // base64
	decimalWire              // base64 of the unscaled value, big-endian
	bitsWire                 // base64, little-endian
	daysWire                 // since 1970
	millisWire               // since 1970, or since midnight
	microsWire               // likewise
	nanosWire                // likewise
	zonedWire                // RFC 3339
	geometryWire             // an object with wkb and srid
	variableWire             // an object with a scale, and a value as in decimalWire
	latinWire                // a string with a character for each byte
	localWire                // a TIMESTAMP's text in some zone
	listWire                 // an array of a SET's members
)

// ownWires says where a format differs from Debezium's. Canal quotes all the rest.
var ownWires = map[string]map[tailrace.Kind]wire{
	Syncer: {
		tailrace.Int64: quotedWire, tailrace.Uint64: quotedWire, tailrace.Uint32: quotedWire, tailrace.Bit: quotedWire, tailrace.Decimal: plainWire,
		tailrace.Date: quotedWire, tailrace.Time: quotedWire, tailrace.DateTime: millisWire, tailrace.Timestamp: millisWire,
		tailrace.JSON: nestedWire, tailrace.Geometry: bytesWire,
	},
	Maxwell: {
		tailrace.Bit: plainWire, tailrace.Decimal: plainWire,
		tailrace.Date: quotedWire, tailrace.Time: quotedWire, tailrace.DateTime: quotedWire, tailrace.Timestamp: quotedWire,
		tailrace.Set: listWire, tailrace.JSON: nestedWire, tailrace.Geometry: bytesWire,
	},
	Canal: {tailrace.Timestamp: localWire, tailrace.Bytes: latinWire, tailrace.Geometry: latinWire},
}

// wireOf returns how a format writes a column, with Debezium's default settings but for those named.
func wireOf(format string, c tailrace.Column, decimalStrings bool) wire {
	if own, differs := ownWires[format][c.Kind]; differs {
		return own
	} else if format == Canal {
		return quotedWire
	}
	switch c.Kind {
	case tailrace.Float32:
		return float32Wire
	case tailrace.Decimal:
		return choose(decimalStrings, quotedWire, decimalWire)
	case tailrace.Bit:
		return choose(c.Precision == 1, booleanWire, bitsWire)
	case tailrace.Date:
		return daysWire
	case tailrace.DateTime:
		return choose(c.Scale <= 3, millisWire, microsWire)
	case tailrace.Timestamp:
		return zonedWire
	case tailrace.Time:
		return microsWire
	case tailrace.Bytes:
		return bytesWire
	case tailrace.Geometry:
		return geometryWire
	}
	return choose(c.Width() == 0, quotedWire, plainWire)
}

func choose[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
