package formats

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tailrace-io/tailrace"
)

// Change is one of a message, of which only the envelope has been read.
type Change struct {
	// Origin is the zero Name for a tombstone that does not say.
	Origin tailrace.Name
	// Database is PostgreSQL's, whose Origin has the name of a schema in its place.
	Database string
	// Op is Insert, UpdateAfter or Delete. It has no meaning where Truncate is set.
	Op                  tailrace.Op
	Truncate, Tombstone bool
	// Moved says that a Delete is of a row that goes on under another key.
	Moved bool
	// Versioned says that the message has our Version, and Described that it has Debezium's schema.
	Version              uint64
	Versioned, Described bool
	Stamp                Stamp
	// Time is that of the commit, if the message says.
	Time time.Time
	// Next is the message's next change, which has another key.
	Next *Change

	// made is when the writer says that it made the message, in milliseconds, and stored when Kafka says so.
	made   int64
	stored time.Time

	row, key, oldKey, exact gjson.Result
	// keyNames is set by the formats that name the key's columns in the value. The id is syncer's, and types Canal's.
	keyNames  []string
	id, types gjson.Result
	schema    *described
}

// Precedes reports whether a change comes before one in another partition. The source's log tells, unless the two were
// made far apart: a writer that restarts goes back in that log, and all that it sent before is earlier still.
func (c *Change) Precedes(o *Change) bool {
	const apart = 1000 // milliseconds, which is less than a restart takes
	placed := c.Stamp != Stamp{} && o.Stamp != Stamp{}
	switch {
	case c.made != 0 && o.made != 0 && max(c.made-o.made, o.made-c.made) > apart:
		return c.made < o.made
	case placed && (c.Stamp.Before(o.Stamp) || o.Stamp.Before(c.Stamp)):
		return c.Stamp.Before(o.Stamp)
	}
	return c.stored.Before(o.stored)
}

// Decoder reads messages. Only calls of [Decoder.Open] may run side by side.
type Decoder struct {
	format         string
	decimalStrings bool
	declared       func(origin tailrace.Name) Declared
	registered     map[uint32]*avroSchema
	shapes         map[shapeKey]*Shape
	signature      []byte

	mu      sync.Mutex
	schemas map[string]*described
}

// NewDecoder returns a decoder for a format. DecimalStrings says how declared decimals come where there is no schema.
func NewDecoder(format string, decimalStrings bool, declared func(origin tailrace.Name) Declared) *Decoder {
	return &Decoder{
		format: format, decimalStrings: decimalStrings, declared: declared,
		registered: map[uint32]*avroSchema{}, shapes: map[shapeKey]*Shape{}, schemas: map[string]*described{},
	}
}

// maxNesting is far more than the 100 levels that MySQL's JSON has.
const maxNesting = 1000

// parse reads JSON. The validator recurses, so depth is checked first where there could be too much.
func parse(data []byte) (gjson.Result, bool) {
	text := string(data)
	if strings.Count(text, "[")+strings.Count(text, "{") > maxNesting {
		depth, quoted := 0, false
		for i := 0; i < len(text); i++ {
			switch b := text[i]; {
			case b == '\\':
				i++
			case b == '"':
				quoted = !quoted
			case quoted:
			case b == ']' || b == '}':
				depth--
			case b == '[' || b == '{':
				depth++
				if depth > maxNesting {
					return gjson.Result{}, false
				}
			}
		}
	}
	return gjson.Parse(text), gjson.Valid(text)
}

// Open reads a message's envelope. It returns nil for one that changes no row, such as a heartbeat or DDL.
func (d *Decoder) Open(m Message) (c *Change, err error) {
	c = &Change{Versioned: m.Version != nil, Tombstone: m.Value == nil, Moved: m.NewKey != nil, stored: m.Time}
	if c.Versioned {
		if c.Version, err = strconv.ParseUint(string(m.Version), 10, 64); err != nil {
			return nil, fmt.Errorf("its version %.40q is not a number", m.Version)
		}
	}
	if m.Exact != nil {
		var ok bool
		c.exact, ok = parse(m.Exact)
		if !ok || !c.exact.IsObject() {
			return nil, errors.New("its header of exact values is not a JSON object")
		}
	}
	if oldKey, ok := parse(m.OldKey); ok {
		c.oldKey, _ = unwrap(oldKey)
	}
	keySchema, err := d.readKey(c, m.Key)
	if err != nil {
		return nil, err
	}
	if c.Tombstone {
		table, _ := parse(m.Table)
		c.Origin, c.Op = tailrace.Name{Database: table.Get("0").Str, Table: table.Get("1").Str}, tailrace.Delete
		c.row, c.id = c.key, gjson.Result{Type: gjson.String, Str: string(m.Key)}
		c.schema, err = d.describe(keySchema, false)
		return c, err
	}
	if c, err = d.readValue(c, m.Value); err != nil {
		return nil, err
	}
	for each := c; each != nil; each = each.Next {
		if err := each.complete(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// readKey leaves the key unset where it is no object of the key's columns.
func (d *Decoder) readKey(c *Change, data []byte) (schema gjson.Result, err error) {
	if d.format == Avro && framed(data) {
		c.key, schema, err = d.fromAvro(data)
		return schema, err
	}
	switch key, ok := parse(data); {
	case !ok, d.format == Syncer:
	case d.format == Maxwell:
		c.key = maxwellKey(key)
	default:
		c.key, schema = unwrap(key)
	}
	return schema, nil
}

func (d *Decoder) readValue(c *Change, data []byte) (*Change, error) {
	if d.format == Avro {
		payload, schema, err := d.fromAvro(data)
		if err != nil {
			return nil, err
		}
		return d.openDebezium(c, payload, schema)
	}
	value, ok := parse(data)
	switch {
	case framed(data):
		return nil, errors.New("it looks like Avro: give the source format: avro, and its registry")
	case !ok || !value.IsObject():
		return nil, fmt.Errorf("it is not a JSON object: it starts %.40q", data)
	case d.format == Syncer:
		return c, c.openSyncer(value)
	case d.format == Canal:
		return d.openCanal(c, value)
	case d.format == Maxwell:
		return d.openMaxwell(c, value)
	}
	payload, schema := unwrap(value)
	return d.openDebezium(c, payload, schema)
}

// complete checks what all formats must say, and puts our own order in place of any other.
func (c *Change) complete() error {
	switch {
	case c.Origin.Database == "" || c.Origin.Table == "":
		return errors.New("it names no database and table")
	case !c.Truncate && !c.row.IsObject():
		return errors.New("it holds no row")
	case c.Versioned && c.schema != nil && c.schema.since != 0:
		c.Stamp, c.made = Stamp{Time: uint64(c.schema.since)}, 0
	case c.Versioned:
		c.Stamp, c.made = Stamp{Time: c.Version}, 0
	}
	return nil
}

// committedAt notes the source's time, in milliseconds since 1970.
func (c *Change) committedAt(millis int64) {
	millis = min(max(millis, 0), 1<<47)
	c.Time, c.Stamp.Time = time.UnixMilli(millis), uint64(millis)*1000
}

// binlogPlace returns a [Stamp.Place].
func binlogPlace(file string, position uint64) uint64 {
	number, _ := strconv.ParseUint(file[strings.LastIndex(file, ".")+1:], 10, 64)
	return number<<40 | position
}
