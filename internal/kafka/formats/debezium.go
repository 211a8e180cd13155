package formats

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/tailrace-io/tailrace"
)

// unwrap takes apart what Connect wrote with its schema. Anything else is its own payload.
func unwrap(v gjson.Result) (payload, schema gjson.Result) {
	members := 0
	for name, member := range v.ForEach {
		members++
		switch name.Str {
		case "payload":
			payload = member
		case "schema":
			schema = member
		}
	}
	if members != 2 || !payload.Exists() || !schema.IsObject() && schema.Raw != "null" {
		return v, gjson.Result{}
	}
	return payload, schema
}

func (d *Decoder) openDebezium(c *Change, payload, schema gjson.Result) (_ *Change, err error) {
	var op, before, source gjson.Result
	members, notice := 0, false
	for name, member := range payload.ForEach {
		members++
		switch name.Str {
		case "op":
			op = member
		case "before":
			before = member
		case "after":
			c.row = member
		case "source":
			source = member
		case "ts_ms":
			c.made = member.Int()
		case "ddl", "data_collections":
			notice = true
		}
	}
	switch op.Str {
	case "r", "c":
	case "u":
		c.Op = tailrace.UpdateAfter
	case "d":
		c.Op, c.row = tailrace.Delete, choose(before.IsObject(), before, c.key)
	case "t":
		c.Truncate = true
	case "m":
		return nil, nil
	default:
		if !op.Exists() && (notice || members == 1 && payload.Get("ts_ms").Exists()) {
			return nil, nil
		}
		return nil, errors.New(`it is not Debezium's envelope, since it has no known "op"`)
	}
	if err := c.readSource(source); err != nil {
		return nil, err
	}
	if c.schema, err = d.describe(schema, true); err != nil {
		return nil, err
	}
	c.Described = c.schema != nil
	return chain(d.withOldKey(c, before)), nil
}

func (c *Change) readSource(source gjson.Result) error {
	var (
		connector, schema, file string
		position, lsn           uint64
	)
	for name, member := range source.ForEach {
		switch name.Str {
		case "connector":
			connector = member.Str
		case "db":
			c.Origin.Database = member.Str
		case "schema":
			schema = member.Str
		case "table":
			c.Origin.Table = member.Str
		case "ts_ms":
			c.committedAt(member.Int())
		case "server_id":
			c.Stamp.Server = member.Uint()
		case "file":
			file = member.Str
		case "pos":
			position = member.Uint()
		case "lsn":
			lsn = member.Uint()
		}
	}
	switch connector {
	case "", "mysql", "mariadb", "tailrace":
		c.Stamp.Place = binlogPlace(file, position)
	case "postgresql":
		c.Database, c.Origin.Database, c.Stamp.Place = c.Origin.Database, schema, lsn
	default:
		return fmt.Errorf("it comes from Debezium's connector %.40q, whose order and types are not known here: "+
			"read only the topics of its connectors mysql, mariadb and postgresql", connector)
	}
	return nil
}

func (e *Encoder) debezium(b []byte, m *Message, it Item) []byte {
	b = append(append(b, e.valueStart...), `{"before":`...)
	switch {
	case it.Op == tailrace.Delete:
		b = append(e.appendRow(b, it.Rows, it.Row, e.all, m), `,"after":null`...)
	case it.Before >= 0:
		b = e.appendRow(append(e.appendRow(b, it.Rows, it.Before, e.all, nil), `,"after":`...), it.Rows, it.Row, e.all, m)
	default:
		b = e.appendRow(append(b, `null,"after":`...), it.Rows, it.Row, e.all, m)
	}
	snapshot := it.Snapshot && it.Op == tailrace.Insert
	b = append(append(b, e.source...), choose(snapshot, `"true","ts_ms":`, `"false","ts_ms":`)...)
	b = append(strconv.AppendInt(b, it.Commit.Time.UnixMilli(), 10), `,"bsn":`...)
	b = append(strconv.AppendUint(b, it.Commit.BSN, 10), `},"transaction":null,"op":"`...)
	b = append(append(b, choose(snapshot, 'r', "cuud"[it.Op])), `","ts_ms":`...)
	return append(append(strconv.AppendInt(b, it.Sent.UnixMilli(), 10), '}'), e.end...)
}
