package formats

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// AvroSchemas returns those that must be registered before an encoder of Avro is used. A table with no key has none for it.
func (e *Encoder) AvroSchemas() (key, value string) {
	text := func(s connectSchema) string {
		data, _ := json.Marshal(avroType(s, map[string]bool{})) // it holds nothing that could fail
		return string(data)
	}
	if len(e.schema.Key) > 0 {
		key = text(e.keySchema)
	}
	return key, text(e.valueSchema)
}

// Registered gives an encoder the IDs of its [Encoder.AvroSchemas].
func (e *Encoder) Registered(key, value int) { e.keyID, e.valueID = uint32(key), uint32(value) }

var notInAvroName = regexp.MustCompile(`\W`)

// avroName returns a name that Avro allows, as Debezium would make it.
func avroName(name string) string {
	if name == "" || name[0] >= '0' && name[0] <= '9' {
		name = "_" + name
	}
	return notInAvroName.ReplaceAllString(name, "_")
}

type object = map[string]any

var avroPrimitives = map[string]string{"int8": "int", "int16": "int", "int32": "int", "int64": "long"}

// avroType returns a type as Confluent's converter would give it. A record is defined once, and then only named.
func avroType(s connectSchema, defined map[string]bool) any {
	typ := object{"type": cmp.Or(avroPrimitives[s.Type], s.Type)}
	if s.Name != "" {
		typ["connect.name"] = s.Name
	}
	if s.Version != 0 {
		typ["connect.version"] = s.Version
	}
	if s.Parameters != (parameters{}) && (s.Type != "struct" || s.Field == "") {
		typ["connect.parameters"] = s.Parameters
	}
	switch {
	case s.Type == "int8" || s.Type == "int16":
		typ["connect.type"] = s.Type
	case s.Name == connectDecimal:
		typ["logicalType"], typ["scale"], typ["precision"] = "decimal", json.Number(s.Parameters.Scale), json.Number(s.Parameters.Precision)
	case s.Type == "struct":
		parts := strings.Split(s.Name, ".")
		for i := range parts {
			parts[i] = avroName(parts[i])
		}
		full := strings.Join(parts, ".")
		if defined[full] {
			return full
		}
		defined[full] = true
		typ["type"], typ["name"], typ["namespace"] = "record", parts[len(parts)-1], strings.Join(parts[:len(parts)-1], ".")
		typ["fields"] = avroFields(s.Fields, defined)
	case len(typ) == 1:
		return typ["type"]
	}
	return typ
}

// avroFields gives added and renamed columns what lets their schema read the messages from before.
func avroFields(all []connectSchema, defined map[string]bool) (fields []object) {
	taken := map[string]bool{}
	for _, s := range all {
		taken[s.Field] = true
	}
	for _, s := range all {
		name := avroName(s.Field)
		if name != s.Field {
			for n := 2; taken[name]; n++ {
				name = fmt.Sprintf("%s_%d", avroName(s.Field), n)
			}
			s.Parameters.Name, taken[name] = s.Field, true
		}
		field := object{"name": name, "type": avroType(s, defined)}
		if s.Type == "struct" && s.Parameters != (parameters{}) { // which differ between the columns of one type of record
			field["connect.parameters"] = s.Parameters
		}
		first, _, _ := strings.Cut(s.Parameters.ID, "@")
		if alias := avroName(first); first != "" && first != s.Field && !taken[alias] {
			field["aliases"], taken[alias] = []string{alias}, true
		}
		if s.Optional {
			field["type"], field["default"] = []any{"null", field["type"]}, nil
		} else if s.fill != "" {
			field["default"] = avroDefault(s, gjson.Parse(s.fill))
		}
		fields = append(fields, field)
	}
	return fields
}

// avroDefault turns a value in Connect's JSON into Avro's.
func avroDefault(s connectSchema, v gjson.Result) any {
	switch {
	case s.Optional:
		return nil
	case s.Type == "bytes":
		data, _ := base64.StdEncoding.DecodeString(v.Str) // we have just made it
		return json.RawMessage(appendLatin(nil, data))
	case s.Type == "struct":
		members := object{}
		for _, member := range s.Fields {
			members[member.Field] = avroDefault(member, v.Get(member.Field))
		}
		return members
	}
	return json.RawMessage(v.Raw)
}

// fillJSON returns what the rows from before a column hold in it, or "" for NULL.
func (f *Field) fillJSON() string {
	cell, err := f.Parse(nil, f.Fill, time.UTC)
	if f.Fill == nil || err != nil {
		return ""
	}
	text, _ := f.appendValue(nil, cell)
	return string(text)
}

// frame replaces the JSON that follows start with Avro, behind the ID of its schema.
func frame(b []byte, start int, id uint32, s *connectSchema) []byte {
	value := gjson.Parse(string(b[start:]))
	return appendAvro(binary.BigEndian.AppendUint32(append(b[:start], 0), id), s, value)
}

// appendAvro takes JSON that we have written, with its members in the order of the schema.
func appendAvro(dst []byte, s *connectSchema, v gjson.Result) []byte {
	if s.Optional && v.Type == gjson.Null {
		return binary.AppendVarint(dst, 0)
	} else if s.Optional {
		dst = binary.AppendVarint(dst, 1)
	}
	switch s.Type {
	case "struct":
		fields := s.Fields
		for _, member := range v.ForEach {
			dst, fields = appendAvro(dst, &fields[0], member), fields[1:]
		}
		return dst
	case "string":
		return append(binary.AppendVarint(dst, int64(len(v.Str))), v.Str...)
	case "bytes":
		data, _ := base64.StdEncoding.DecodeString(v.Str)
		return append(binary.AppendVarint(dst, int64(len(data))), data...)
	case "boolean":
		return append(dst, choose[byte](v.Bool(), 1, 0))
	case "float":
		n, _ := strconv.ParseFloat(v.Raw, 32)
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(n)))
	case "double":
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(v.Num))
	}
	return binary.AppendVarint(dst, v.Int())
}
