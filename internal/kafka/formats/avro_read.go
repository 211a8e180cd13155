package formats

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/hamba/avro/v2"
	"github.com/tidwall/gjson"
)

const (
	// frameBytes is the length of Confluent's frame: a zero, and the ID of a schema.
	frameBytes = 5
	// maxAvroBytes limits a value, and the JSON of a message.
	maxAvroBytes = 256 << 20
	// describedDepth reaches an envelope's columns, and ends a schema that refers to itself.
	describedDepth = 3
)

var avroLimits = avro.Config{MaxByteSliceSize: maxAvroBytes}.Freeze()

// avroSchema is one of a registry's.
type avroSchema struct {
	parsed avro.Schema
	// connect is the same as Kafka Connect would write it.
	connect gjson.Result
	// names has those of the fields whose columns are called otherwise.
	names map[*avro.Field]string
	err   error
}

func framed(data []byte) bool { return len(data) >= frameBytes && data[0] == 0 }

// Lacks returns the ID of a schema that must be given to [Decoder.Learn] before a message is opened, if there is one.
func (d *Decoder) Lacks(m Message) (id int, lacks bool) {
	for _, data := range [][]byte{m.Key, m.Value} {
		if d.format == Avro && framed(data) && d.registered[binary.BigEndian.Uint32(data[1:])] == nil {
			return int(binary.BigEndian.Uint32(data[1:])), true
		}
	}
	return 0, false
}

// Learn takes the text of a schema, or else why it cannot be had.
func (d *Decoder) Learn(id int, text string, err error) {
	s := &avroSchema{names: map[*avro.Field]string{}, err: err}
	if err == nil {
		s.parsed, s.err = avro.ParseWithCache(text, "", &avro.SchemaCache{})
	}
	if s.err == nil {
		var described []byte
		described, s.err = json.Marshal(s.describe(s.parsed, describedDepth))
		s.connect = gjson.ParseBytes(described)
	}
	d.registered[uint32(id)] = s
}

var (
	connectTypes = map[avro.Type]string{avro.Int: "int32", avro.Long: "int64", avro.Enum: "string", avro.Fixed: "bytes", avro.Record: "struct"}
	// logicalNames has Connect's names for Avro's own types, for a writer that gives no others.
	logicalNames = map[avro.LogicalType]string{
		avro.Decimal: connectDecimal, avro.Date: "io.debezium.time.Date",
		avro.TimeMillis: "io.debezium.time.Time", avro.TimeMicros: "io.debezium.time.MicroTime",
		avro.TimestampMillis: "io.debezium.time.Timestamp", avro.TimestampMicros: "io.debezium.time.MicroTimestamp",
		avro.LocalTimestampMillis: "io.debezium.time.Timestamp", avro.LocalTimestampMicros: "io.debezium.time.MicroTimestamp",
	}
)

// describe is the inverse of [avroType].
func (a *avroSchema) describe(s avro.Schema, depth int) connectSchema {
	switch s := s.(type) {
	case *avro.RefSchema:
		return a.describe(s.Schema(), depth)
	case *avro.UnionSchema:
		described := connectSchema{Type: "union"}
		if s.Nullable() {
			_, other := s.Indices()
			described = a.describe(s.Types()[other], depth)
		}
		described.Optional = true
		return described
	}
	described := connectSchema{Type: cmp.Or(connectTypes[s.Type()], string(s.Type())), Optional: s.Type() == avro.Null}
	if logical, ok := s.(avro.LogicalTypeSchema); ok && logical.Logical() != nil {
		described.Name = logicalNames[logical.Logical().Type()]
		if decimal, ok := logical.Logical().(*avro.DecimalLogicalSchema); ok {
			described.Parameters.Precision, described.Parameters.Scale = strconv.Itoa(decimal.Precision()), strconv.Itoa(decimal.Scale())
		}
	}
	if properties, ok := s.(avro.PropertySchema); ok {
		described.take(properties)
	}
	if record, ok := s.(*avro.RecordSchema); ok && depth > 0 {
		described.Name = cmp.Or(described.Name, record.FullName())
		for _, f := range record.Fields() {
			field := a.describe(f.Type(), depth-1)
			field.take(f)
			field.Field = cmp.Or(field.Parameters.Name, f.Name())
			field.Default, _ = json.Marshal(f.Default()) // one that JSON cannot hold counts as none
			a.names[f], described.Fields = field.Field, append(described.Fields, field)
		}
	}
	return described
}

// take adds what Confluent's converter notes of a type.
func (s *connectSchema) take(properties avro.PropertySchema) {
	for name, into := range map[string]any{"connect.name": &s.Name, "connect.type": &s.Type, "connect.parameters": &s.Parameters} {
		if text, err := json.Marshal(properties.Prop(name)); err == nil {
			_ = json.Unmarshal(text, into) // one of another form is not Connect's
		}
	}
}

// fromAvro returns a key or a value as Connect's JSON.
func (d *Decoder) fromAvro(data []byte) (payload, schema gjson.Result, _ error) {
	if !framed(data) {
		return payload, schema, fmt.Errorf("it is not Avro behind the ID of a schema: it starts %.40q", data)
	}
	id := binary.BigEndian.Uint32(data[1:])
	s := d.registered[id]
	if s.err != nil {
		return payload, schema, fmt.Errorf("its schema, with the ID %d: %w", id, s.err)
	}
	in := avro.NewReader(nil, 0, avro.WithReaderConfig(avroLimits)).Reset(data[frameBytes:])
	text := s.appendJSON(nil, in, s.parsed, maxNesting)
	if in.Error != nil {
		return payload, schema, fmt.Errorf("it does not fit its schema, with the ID %d, which may be of another registry: %w", id, in.Error)
	}
	return gjson.ParseBytes(text), s.connect, nil
}

// appendJSON reads one value. It leaves an error in the reader.
func (a *avroSchema) appendJSON(dst []byte, in *avro.Reader, s avro.Schema, depth int) []byte {
	if depth == 0 || len(dst) > maxAvroBytes {
		in.Error = errors.New("it is too deep or too large")
	}
	if in.Error != nil {
		return dst
	}
	switch s := s.(type) {
	case *avro.RefSchema:
		return a.appendJSON(dst, in, s.Schema(), depth-1)
	case *avro.UnionSchema:
		return a.appendJSON(dst, in, readChoice(in, s.Types()), depth-1)
	case *avro.EnumSchema:
		return appendString(dst, readChoice(in, s.Symbols()))
	case *avro.FixedSchema:
		data := make([]byte, min(max(s.Size(), 0), maxAvroBytes))
		in.Read(data)
		return appendBase64(dst, data)
	case *avro.RecordSchema:
		dst = append(dst, '{')
		for _, f := range s.Fields() {
			dst = append(appendString(dst, cmp.Or(a.names[f], f.Name())), ':')
			dst = append(a.appendJSON(dst, in, f.Type(), depth-1), ',')
		}
		return closeWith(dst, '}')
	case *avro.ArraySchema:
		dst = append(dst, '[')
		eachItem(in, func() { dst = append(a.appendJSON(dst, in, s.Items(), depth-1), ',') })
		return closeWith(dst, ']')
	case *avro.MapSchema:
		dst = append(dst, '{')
		eachItem(in, func() {
			dst = append(a.appendJSON(append(appendString(dst, in.ReadString()), ':'), in, s.Values(), depth-1), ',')
		})
		return closeWith(dst, '}')
	}
	return appendPrimitive(dst, in, s.Type())
}

func appendPrimitive(dst []byte, in *avro.Reader, typ avro.Type) []byte {
	switch typ {
	case avro.Boolean:
		return strconv.AppendBool(dst, in.ReadBool())
	case avro.Int, avro.Long:
		return strconv.AppendInt(dst, in.ReadLong(), 10)
	case avro.Float:
		return appendFloat(dst, float64(in.ReadFloat()), 32)
	case avro.Double:
		return appendFloat(dst, in.ReadDouble(), 64)
	case avro.String:
		return appendString(dst, in.ReadBytes())
	case avro.Bytes:
		return appendBase64(dst, in.ReadBytes())
	default:
		return append(dst, "null"...)
	}
}

// appendFloat quotes what JSON has no number for, as Connect does.
func appendFloat(dst []byte, n float64, bits int) []byte {
	if math.IsNaN(n) || math.IsInf(n, 0) {
		return appendString(dst, fmt.Sprint(n))
	}
	return strconv.AppendFloat(dst, n, 'g', -1, bits)
}

func readChoice[T any](in *avro.Reader, choices []T) (none T) {
	if i := in.ReadLong(); in.Error == nil && i >= 0 && i < int64(len(choices)) {
		return choices[i]
	}
	in.Error = cmp.Or(in.Error, errors.New("it chooses what its schema does not offer"))
	return none
}

func eachItem(in *avro.Reader, read func()) {
	for left, _ := in.ReadBlockHeader(); left > 0 && in.Error == nil; {
		read()
		left--
		if left == 0 {
			left, _ = in.ReadBlockHeader()
		}
	}
}

// closeWith ends an object or an array, each of whose items has a comma after it.
func closeWith(dst []byte, bracket byte) []byte {
	if dst[len(dst)-1] == ',' {
		dst = dst[:len(dst)-1]
	}
	return append(dst, bracket)
}
