package warehouse

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/numeric"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// Type is one of the ClickHouse types that Tailrace uses.
type Type struct {
	// Base is the name without arguments, such as Int32 or Decimal.
	Base             string
	Precision, Scale int
	Zone             string
	Nullable, Low    bool
}

const (
	stringType   = "String"
	decimalType  = "Decimal"
	dateType     = "Date32"
	dateTimeType = "DateTime64"
)

// String returns the type as ClickHouse writes it.
func (t Type) String() string {
	text := t.Base
	switch t.Base {
	case decimalType:
		text = fmt.Sprintf("Decimal(%d, %d)", t.Precision, t.Scale)
	case dateTimeType:
		text = fmt.Sprintf("DateTime64(%d, %s)", t.Scale, chconn.Literal(t.Zone))
	}
	if t.Nullable {
		text = "Nullable(" + text + ")"
	}
	if t.Low {
		text = "LowCardinality(" + text + ")"
	}
	return text
}

var typeSyntax = regexp.MustCompile(`^(LowCardinality\()?(Nullable\()?` +
	`(?:(U?Int(?:8|16|32|64|128|256)|Float(?:32|64)|String|Date32)|Decimal\((\d\d?),(\d\d?)\)|DateTime64\((\d),'([\w/+-]+)'\))(\)*)$`)

func parseType(text string) (t Type, ok bool) {
	m := typeSyntax.FindStringSubmatch(strings.ReplaceAll(text, " ", ""))
	if m == nil || len(m[8]) != strings.Count(m[1]+m[2], "(") {
		return t, false
	}
	t = Type{Low: m[1] != "", Nullable: m[2] != "", Base: m[3], Zone: m[7]}
	t.Precision, _ = strconv.Atoi(m[4])
	t.Scale, _ = strconv.Atoi(m[5] + m[6])
	switch {
	case m[4] != "":
		t.Base = decimalType
		return t, t.Precision >= max(t.Scale, 1) && t.Precision <= 76
	case m[6] != "":
		t.Base = dateTimeType
	}
	return t, t.Scale <= 6
}

func errType(text string) error {
	return fmt.Errorf("the type %q may not hold every value; use String, LowCardinality(String), or a wider Int, UInt, "+
		"Float or Decimal(p, s)", text)
}

var plainTypes = map[tailrace.Kind]string{
	tailrace.Int8: "Int8", tailrace.Int16: "Int16", tailrace.Int32: "Int32", tailrace.Int64: "Int64",
	tailrace.Uint8: "UInt8", tailrace.Uint16: "UInt16", tailrace.Uint32: "UInt32", tailrace.Uint64: "UInt64",
	tailrace.Float32: "Float32", tailrace.Float64: "Float64", tailrace.Bit: "UInt64", tailrace.Year: "UInt16",
	tailrace.Date: dateType, tailrace.Time: "Int64",
}

// naturalType returns the type of a column that no option overrides.
func naturalType(c tailrace.Column, zone string) Type {
	t := Type{Base: plainTypes[c.Kind], Nullable: c.Nullable, Low: c.Kind == tailrace.Enum}
	switch {
	case c.Kind == tailrace.Decimal:
		t.Base, t.Precision, t.Scale = decimalType, c.Precision, c.Scale
	case c.Kind == tailrace.DateTime:
		t.Base, t.Scale, t.Zone = dateTimeType, c.Scale, "UTC"
	case c.Kind == tailrace.Timestamp:
		t.Base, t.Scale, t.Zone = dateTimeType, c.Scale, zone
	case t.Base == "":
		t.Base = stringType
	}
	return t
}

func (t Type) isDate() bool { return t.Base == dateType || t.Base == dateTimeType }

func (t Type) isInteger() bool { return integerTypes[t.Base].Valid() && !t.Nullable }

var integerTypes = map[string]numeric.Type{}

func init() {
	for bits := 8; bits <= 256; bits *= 2 {
		integerTypes[fmt.Sprint("Int", bits)], integerTypes[fmt.Sprint("UInt", bits)] = numeric.Integer(bits, true), numeric.Integer(bits, false)
	}
}

// numeric returns the zero type for any but an integer or a decimal.
func (t Type) numeric() numeric.Type {
	if t.Base == decimalType {
		return numeric.Decimal(t.Precision, t.Scale)
	}
	return integerTypes[t.Base]
}

// holds reports whether a cast to t keeps every value of another type, NULL aside.
func (t Type) holds(o Type) bool {
	switch {
	case t.numeric().Valid():
		return t.numeric().Holds(o.numeric())
	case t.Base == dateTimeType:
		return (o.Base == t.Base && t.Scale >= o.Scale) || (o.Base == dateType && t.Scale == 0 && t.Zone == wideDate.Zone)
	case t.Base == stringType && integerTypes[o.Base].Valid(), t.Base == "Float64" && o.Base == "Float32":
		return true
	}
	return t.Base == o.Base
}

// commonType returns a type that holds the values of two others. Where both would do, it is like the second.
func commonType(a, b Type) (Type, bool) {
	candidates := []Type{b, a, {Base: "Int16"}, {Base: "Int32"}, {Base: "Int64"}, {Base: "Int128"}}
	if a.numeric().Valid() && b.numeric().Valid() {
		common := numeric.Common(a.numeric(), b.numeric())
		candidates = append(candidates, Type{Base: decimalType, Precision: min(common.Precision, 76), Scale: common.Scale})
	}
	for _, t := range candidates {
		if t.holds(a) && t.holds(b) {
			t.Nullable, t.Low = a.Nullable || b.Nullable, a.Low && t.Base == stringType
			return t, true
		}
	}
	return Type{}, false
}
