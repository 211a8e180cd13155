package formats

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tailrace-io/tailrace"
)

// connectSchema is Kafka Connect's schema, with its fields in the order in which Connect writes them.
type connectSchema struct {
	Type       string          `json:"type"`
	Fields     []connectSchema `json:"fields,omitempty"`
	Optional   bool            `json:"optional"`
	Name       string          `json:"name,omitempty"`
	Version    int             `json:"version,omitempty"`
	Parameters parameters      `json:"parameters,omitzero"`
	Default    json.RawMessage `json:"default,omitempty"`
	Field      string          `json:"field,omitempty"`
	// fill is the JSON of a column's [Past.Fill].
	fill string
}

type parameters struct {
	Scale     string `json:"scale,omitempty"`
	Precision string `json:"connect.decimal.precision,omitempty"`
	Length    string `json:"length,omitempty"`
	// Name is the column's, where Avro does not allow it.
	Name string `json:"tailrace.name,omitempty"`
	// Type is the column's in MySQL's words. The others are those of a [History], with Fill in base64.
	Type    string  `json:"tailrace.type,omitempty"`
	ID      string  `json:"tailrace.id,omitempty"`
	Fill    *string `json:"tailrace.fill,omitempty"`
	Lineage int64   `json:"tailrace.lineage,omitempty,string"`
	Since   int64   `json:"tailrace.since,omitempty,string"`
}

const connectDecimal = "org.apache.kafka.connect.data.Decimal"

// A meaning ties a type of Connect's to ours.
type meaning struct {
	typ, name string
	kind      tailrace.Kind
	wire      wire
	scale     int
}

// meanings is read in both directions, and the first that fits wins.
var meanings = []meaning{
	{"int8", "", tailrace.Int8, plainWire, 0},
	{"int16", "", tailrace.Int16, plainWire, 0},
	{"int32", "", tailrace.Int32, plainWire, 0},
	{"int64", "", tailrace.Int64, plainWire, 0},
	{"int16", "", tailrace.Uint8, plainWire, 0},
	{"int32", "", tailrace.Uint16, plainWire, 0},
	{"int64", "", tailrace.Uint32, plainWire, 0},
	{"float", "", tailrace.Float32, float32Wire, 0},
	{"double", "", tailrace.Float64, plainWire, 0},
	{"boolean", "", tailrace.Bit, booleanWire, 0},
	{"string", "", tailrace.Text, quotedWire, 0},
	{"string", "", tailrace.Decimal, quotedWire, 0},
	{"bytes", "", tailrace.Bytes, bytesWire, 0},
	{"bytes", connectDecimal, tailrace.Decimal, decimalWire, 0},
	{"bytes", connectDecimal, tailrace.Uint64, decimalWire, 0},
	{"struct", variableDecimal, tailrace.Decimal, variableWire, 0},
	{"bytes", "io.debezium.data.Bits", tailrace.Bit, bitsWire, 0},
	{"string", "io.debezium.data.Enum", tailrace.Enum, quotedWire, 0},
	{"string", "io.debezium.data.EnumSet", tailrace.Set, quotedWire, 0},
	{"string", "io.debezium.data.Json", tailrace.JSON, quotedWire, 0},
	{"struct", "io.debezium.data.geometry.Geometry", tailrace.Geometry, geometryWire, 0},
	{"struct", "io.debezium.data.geometry.Point", tailrace.Geometry, geometryWire, 0},
	{"int32", "io.debezium.time.Year", tailrace.Year, plainWire, 0},
	{"int32", "io.debezium.time.Date", tailrace.Date, daysWire, 0},
	{"int64", "io.debezium.time.Timestamp", tailrace.DateTime, millisWire, 3},
	{"int64", "io.debezium.time.MicroTimestamp", tailrace.DateTime, microsWire, 6},
	{"int64", "io.debezium.time.NanoTimestamp", tailrace.DateTime, nanosWire, 6},
	{"string", "io.debezium.time.ZonedTimestamp", tailrace.Timestamp, zonedWire, 6},
	{"int32", "io.debezium.time.Time", tailrace.Time, millisWire, 3},
	{"int64", "io.debezium.time.MicroTime", tailrace.Time, microsWire, 6},
	{"int64", "io.debezium.time.NanoTime", tailrace.Time, nanosWire, 6},
	{"int32", "org.apache.kafka.connect.data.Date", tailrace.Date, daysWire, 0},
	{"int32", "org.apache.kafka.connect.data.Time", tailrace.Time, millisWire, 3},
	{"int64", "org.apache.kafka.connect.data.Timestamp", tailrace.DateTime, millisWire, 3},
}

// describe returns a field as Debezium would.
func (f *Field) describe() connectSchema {
	m := meanings[slices.IndexFunc(meanings, func(m meaning) bool { return m.kind == f.Kind && m.wire == f.wire })]
	s := connectSchema{Type: m.typ, Optional: f.Nullable, Name: m.name, Version: choose(m.name == "", 0, 1), Field: f.Name}
	switch f.wire {
	case decimalWire:
		s.Parameters.Scale, s.Parameters.Precision = strconv.Itoa(f.Scale), strconv.Itoa(cmp.Or(f.Precision, 20))
	case bitsWire:
		s.Parameters.Length = strconv.Itoa(f.Precision)
	case geometryWire:
		s.Fields = []connectSchema{{Type: "bytes", Field: "wkb"}, {Type: "int32", Optional: true, Field: "srid"}}
	}
	return s
}

// schemas returns those of keys and values. A key has nothing of ours, which would move it to another partition.
func (e *Encoder) schemas(topic string, h History) (key, value connectSchema) {
	key = connectSchema{Type: "struct", Name: topic + ".Key"}
	for _, i := range e.schema.Key {
		key.Fields = append(key.Fields, e.fields[i].describe())
	}
	before := connectSchema{Type: "struct", Optional: true, Name: topic + ".Value", Field: "before"}
	for _, f := range e.fields {
		s := f.describe()
		s.Parameters.Type, s.Parameters.ID = TypeName(f.Column), choose(f.ID == f.Name, "", f.ID)
		if f.Fill != nil {
			s.Parameters.Fill, s.fill = new(base64.StdEncoding.EncodeToString(f.Fill)), f.fillJSON()
		}
		before.Fields = append(before.Fields, s)
	}
	after := before
	after.Field = "after"
	structure := func(field, name, members string) connectSchema {
		s := connectSchema{Type: "struct", Name: name, Version: 1, Field: field}
		for member := range strings.FieldsSeq(members) {
			name, typ, _ := strings.Cut(member, ":")
			s.Fields = append(s.Fields, connectSchema{Type: strings.TrimSuffix(typ, "?"), Optional: strings.HasSuffix(typ, "?"), Field: name})
		}
		return s
	}
	source := structure("source", "io.tailrace.Source", "version:string connector:string name:string db:string table:string? "+
		"server_id:int64 file:string pos:int64 row:int32 snapshot:string? ts_ms:int64 bsn:int64")
	transaction := structure("transaction", "event.block", "id:string total_order:int64 data_collection_order:int64")
	transaction.Optional = true
	value = structure("", topic+".Envelope", "op:string ts_ms:int64?")
	value.Fields = append([]connectSchema{before, after, source, transaction}, value.Fields...)
	value.Parameters = parameters{Lineage: h.Lineage, Since: h.Since}
	return key, value
}

// start returns what precedes a payload of the schema.
func (s *connectSchema) start() []byte {
	b := bytes.NewBufferString(`{"schema":`)
	encoder := json.NewEncoder(b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // it holds nothing that could fail
	return append(bytes.TrimSpace(b.Bytes()), `,"payload":`...)
}

// epoch matches the default that Debezium gives to a column whose own is CURRENT_TIMESTAMP.
var epoch = regexp.MustCompile(`^(0|"1970-01-01T00:00:00(\.0+)?Z")$`)

// field is the inverse of [Field.describe]. A type that has no meaning here stays as it came.
func (s *connectSchema) field(declared string, postgres bool) (Field, error) {
	at := slices.IndexFunc(meanings, func(m meaning) bool { return m.typ == s.Type && m.name == s.Name })
	if at < 0 {
		at = slices.IndexFunc(meanings, func(m meaning) bool { return m.typ == s.Type && m.name == "" })
	}
	m := meaning{kind: tailrace.JSON, wire: nestedWire}
	if at >= 0 {
		m = meanings[at]
	}
	f, p := Field{Column: tailrace.Column{Kind: m.kind, Scale: m.scale}, wire: m.wire}, s.Parameters
	var err error
	switch {
	case m.wire == decimalWire:
		precision, _ := strconv.Atoi(cmp.Or(p.Precision, "65"))
		f.scale, err = strconv.Atoi(p.Scale)
		// PostgreSQL has wider ones, and scales below 0. A value that does not fit is refused when it comes.
		f.Precision, f.Scale = min(max(precision-min(f.scale, 0), f.scale, 1), maxDigits), min(max(f.scale, 0), maxDigits)
	case m.wire == variableWire:
		f.Column, err = ParseType("decimal" + widestDecimal)
	case m.kind == tailrace.Bit:
		length, _ := strconv.Atoi(cmp.Or(p.Length, choose(m.wire == bitsWire, "64", "1")))
		f.Precision = min(max(length, 1), 64)
	}
	if typ := cmp.Or(declared, p.Type); err == nil && typ != "" {
		f.Column, err = ParseType(typ)
	}
	if postgres {
		f.forPostgres()
	}
	f.Name, f.Nullable, f.ID = s.Field, s.Optional, cmp.Or(p.ID, s.Field)
	switch fill := gjson.ParseBytes(s.Default); {
	case err != nil:
	case s.Field == "":
		err = errors.New("it has no name")
	case p.Fill != nil:
		f.Fill, err = base64.StdEncoding.AppendDecode([]byte{}, []byte(*p.Fill))
	case fill.Type != gjson.Null && (m.kind != tailrace.DateTime && m.kind != tailrace.Timestamp || !epoch.MatchString(fill.Raw)):
		f.Fill, err = f.appendText([]byte{}, fill)
	}
	if err != nil {
		return f, fmt.Errorf("the schema of column %q: %w", s.Field, err)
	}
	return f, nil
}
