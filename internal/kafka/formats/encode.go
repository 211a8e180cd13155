package formats

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
)

// Options say how messages are written.
type Options struct {
	Format string `json:"format"`
	// Bare leaves out Debezium's schema, and DecimalStrings writes its decimals as text.
	Bare           bool `json:"bare,omitempty"`
	DecimalStrings bool `json:"decimal_strings,omitempty"`
	// Before adds the old row to syncer's updates.
	Before bool `json:"before,omitempty"`
	// Tombstones follows each delete with a message that has no value.
	Tombstones bool `json:"tombstones,omitempty"`
	// Zone is that of Canal's TIMESTAMP values. The default is UTC.
	Zone *time.Location `json:"-"`
}

// Item is one change to write.
type Item struct {
	// Op is Insert, UpdateAfter or Delete.
	Op   tailrace.Op
	Rows *tailrace.Rows
	// Row is the new image, or the old one of a Delete. Before is the old image of an update, or -1.
	Row, Before int
	Commit      *tailrace.Commit
	// Snapshot says that the row existed before the stream began.
	Snapshot bool
	// Sent is when the message is made.
	Sent time.Time
}

// Encoder writes the rows of one schema.
type Encoder struct {
	Options
	schema *tailrace.Schema
	fields []Field
	// labels has each field's name and colon.
	labels [][]byte
	all    []int
	// keyStart and valueStart precede a payload that comes with its schema, and end follows it.
	keyStart, valueStart, end []byte
	// source is the part of a value that is always the same, and table is a tombstone's header.
	source, table []byte
	// The schemas are Debezium's, and have IDs in Avro.
	keySchema, valueSchema connectSchema
	keyID, valueID         uint32
	// keyName is syncer's field for the names of the key's columns.
	keyName []byte
}

// NewEncoder returns an encoder for messages to a topic, from a pipeline of the given name.
func NewEncoder(o Options, schema *tailrace.Schema, pipeline, topic string, h History) *Encoder {
	e := &Encoder{Options: o, schema: schema}
	withSchema := o.Format == Avro || o.Format == Debezium && !o.Bare
	for i, c := range schema.Columns {
		f := Field{Column: c, ID: c.Name, wire: wireOf(o.Format, c, o.DecimalStrings), zone: cmp.Or(o.Zone, time.UTC)}
		if withSchema && c.Kind == tailrace.Uint64 {
			f.wire = decimalWire // no integer of Connect's holds it
		}
		if at := slices.IndexFunc(h.Columns, func(p Past) bool { return p.Name == c.Name }); at >= 0 {
			f.ID, f.Fill = h.Columns[at].ID, h.Columns[at].Fill
		}
		e.fields, e.labels, e.all = append(e.fields, f), append(e.labels, append(appendString(nil, c.Name), ':')), append(e.all, i)
	}
	database, table := string(appendString(nil, schema.Name.Database)), string(appendString(nil, schema.Name.Table))
	e.table = []byte("[" + database + "," + table + "]")
	switch o.Format {
	case Canal:
		e.source = e.canalSource(database, table)
	case Maxwell:
		e.source = []byte(`{"database":` + database + `,"table":` + table)
	case Syncer:
		e.source = []byte(`,"repo":` + database + `,"entity":` + table)
		var names []string
		for _, i := range schema.Key {
			names = append(names, schema.Columns[i].Name)
		}
		e.keyName = appendString([]byte(`,"primaryKeyName":`), strings.Join(names, ","))
	default:
		e.source = []byte(`,"source":{"version":"1","connector":"tailrace","name":` + string(appendString(nil, pipeline)) +
			`,"db":` + database + `,"table":` + table + `,"server_id":0,"file":"","pos":0,"row":0,"snapshot":`)
	}
	if withSchema {
		e.keySchema, e.valueSchema = e.schemas(topic, h)
	}
	if withSchema && o.Format == Debezium {
		e.keyStart, e.valueStart, e.end = e.keySchema.start(), e.valueSchema.start(), []byte("}")
	}
	return e
}

// Encode appends the messages of a change to dst, and most of their bytes to an arena.
func (e *Encoder) Encode(dst []Message, arena []byte, it Item) ([]Message, []byte) {
	start := len(arena)
	arena = strconv.AppendUint(arena, it.Rows.Versions[it.Row], 10)
	m := Message{Version: slices.Clip(arena[start:])}
	start = len(arena)
	if len(e.schema.Key) > 0 {
		arena = e.appendKey(arena, it.Rows, it.Row)
		m.Key, start = slices.Clip(arena[start:]), len(arena)
	}
	switch e.Format {
	case Syncer:
		arena = e.syncer(arena, &m, it)
	case Canal:
		arena = e.canal(arena, &m, it)
	case Maxwell:
		arena = e.maxwell(arena, &m, it)
	case Avro:
		arena = frame(e.debezium(arena, &m, it), start, e.valueID, &e.valueSchema)
	default:
		arena = e.debezium(arena, &m, it)
	}
	m.Value = slices.Clip(arena[start:])
	if m.Exact != nil {
		m.Exact[0] = '{' // in place of the first comma
		m.Exact = append(m.Exact, '}')
	}
	dst = append(dst, m)
	if it.Op == tailrace.Delete && e.Tombstones && m.Key != nil {
		m.Value, m.Table = nil, e.table
		dst = append(dst, m)
	}
	return dst, arena
}

func (e *Encoder) appendKey(b []byte, rows *tailrace.Rows, row int) []byte {
	key := e.schema.Key
	f, v := &e.fields[key[0]], &rows.Columns[key[0]]
	switch {
	case e.Format == Debezium:
		return append(e.appendRow(append(b, e.keyStart...), rows, row, key, nil), e.end...)
	case e.Format == Avro:
		return frame(e.appendRow(b, rows, row, key, nil), len(b), e.keyID, &e.keySchema)
	case e.Format == Maxwell:
		return e.appendMaxwellKey(b, rows, row)
	case e.Format == Canal || len(key) > 1 || v.Null(row):
		return e.appendRow(b, rows, row, key, nil)
	case f.wire == bytesWire:
		return base64.StdEncoding.AppendEncode(b, v.Cell(f.Width(), row))
	}
	return f.AppendText(b, v.Cell(f.Width(), row), time.UTC)
}

// appendChanged appends the old values of the columns that an update has changed.
func (e *Encoder) appendChanged(dst []byte, it Item) []byte {
	changed := slices.DeleteFunc(slices.Clone(e.all), func(i int) bool {
		v, width := &it.Rows.Columns[i], e.fields[i].Width()
		return v.Null(it.Before) == v.Null(it.Row) && bytes.Equal(v.Cell(width, it.Before), v.Cell(width, it.Row))
	})
	return e.appendRow(dst, it.Rows, it.Before, changed, nil)
}

// appendRow appends some columns as an object. It notes in m, if there is one, the values that lost something.
func (e *Encoder) appendRow(dst []byte, rows *tailrace.Rows, row int, columns []int, m *Message) []byte {
	dst = append(dst, '{')
	first := len(dst)
	for _, i := range columns {
		f, v, start := &e.fields[i], &rows.Columns[i], len(dst)
		if start > first {
			dst = append(dst, ',')
		}
		dst = append(dst, e.labels[i]...)
		if v.Null(row) {
			dst = choose(e.Format == Syncer, dst[:start], append(dst, "null"...))
			continue
		}
		cell, exact := v.Cell(f.Width(), row), false
		dst, exact = f.appendValue(dst, cell)
		if e.Format == Maxwell && f.wire == nestedWire && string(cell) == "null" { // which reads as NULL
			exact = false
		}
		if !exact && m != nil {
			m.Exact = appendString(append(append(m.Exact, ','), e.labels[i]...), f.Text(cell, time.UTC))
		}
	}
	return append(dst, '}')
}
