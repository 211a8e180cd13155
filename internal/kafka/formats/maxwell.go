package formats

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tailrace-io/tailrace"
)

// maxwellPrefix starts the names of the key's columns in a message's key.
const maxwellPrefix = "pk."

var maxwellOps = map[string]tailrace.Op{
	"insert": tailrace.Insert, "bootstrap-insert": tailrace.Insert, "update": tailrace.UpdateAfter, "delete": tailrace.Delete,
}

// maxwellKey returns an object of the key's columns, from a message's key in either of Maxwell's forms.
func maxwellKey(key gjson.Result) gjson.Result {
	var members []string
	for name, value := range key.ForEach {
		if column, ok := strings.CutPrefix(name.Str, maxwellPrefix); ok {
			members = append(members, string(appendString(nil, column))+":"+value.Raw)
		}
	}
	if key.IsArray() { // the database, the table, and an object for each column
		for _, column := range key.Get("2").Array() {
			for name, value := range column.ForEach {
				members = append(members, name.Raw+":"+value.Raw)
			}
		}
	}
	return gjson.Parse("{" + strings.Join(members, ",") + "}")
}

func (d *Decoder) openMaxwell(c *Change, value gjson.Result) (*Change, error) {
	members := value.Map()
	op, ofRow := maxwellOps[members["type"].Str]
	switch family, _, compound := strings.Cut(members["type"].Str, "-"); {
	case ofRow:
	case compound && (family == "bootstrap" || family == "table" || family == "database"):
		return nil, nil
	default:
		return nil, errors.New(`it is not Maxwell's message, since it has no known "type"`)
	}
	c.Op, c.row = op, members["data"]
	c.Origin = tailrace.Name{Database: members["database"].Str, Table: members["table"].Str}
	c.committedAt(min(members["ts"].Int(), 1<<47) * 1000)
	file, position, _ := strings.Cut(members["position"].Str, ":")
	offset, _ := strconv.ParseUint(position, 10, 64) // there is none by default
	c.Stamp.Server, c.Stamp.Place = members["server_id"].Uint(), binlogPlace(file, offset)
	for _, name := range members["primary_key_columns"].Array() {
		c.keyNames = append(c.keyNames, name.Str)
	}
	return chain(d.withOldKey(c, members["old"])), nil
}

func (e *Encoder) appendMaxwellKey(b []byte, rows *tailrace.Rows, row int) []byte {
	b = append(b, e.source...)
	for _, i := range e.schema.Key {
		b = append(appendString(append(b, ','), maxwellPrefix+strings.ToLower(e.fields[i].Name)), ':')
		if f, v := &e.fields[i], &rows.Columns[i]; v.Null(row) {
			b = append(b, "null"...)
		} else {
			b, _ = f.appendValue(b, v.Cell(f.Width(), row))
		}
	}
	return append(b, '}')
}

func (e *Encoder) maxwell(b []byte, m *Message, it Item) []byte {
	kind := [...]string{choose(it.Snapshot, "bootstrap-insert", "insert"), "update", "update", "delete"}[it.Op]
	b = fmt.Appendf(append(b, e.source...), `,"type":"%s","ts":%d,"xid":%d,"data":`, kind, it.Commit.Time.Unix(), it.Commit.BSN)
	b = e.appendRow(b, it.Rows, it.Row, e.all, m)
	if it.Before >= 0 {
		b = e.appendChanged(append(b, `,"old":`...), it)
	}
	return append(b, '}')
}
