package formats

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tailrace-io/tailrace"
)

var canalOps = map[string]tailrace.Op{"INSERT": tailrace.Insert, "INIT": tailrace.Insert, "UPDATE": tailrace.UpdateAfter, "DELETE": tailrace.Delete}

// openCanal reads a flat message, which has the rows of one binlog event.
func (d *Decoder) openCanal(c *Change, value gjson.Result) (*Change, error) {
	members := value.Map()
	c.Origin = tailrace.Name{Database: members["database"].Str, Table: members["table"].Str}
	c.made, c.types = members["ts"].Int(), members["mysqlType"]
	c.committedAt(members["es"].Int())
	op, ofRows := canalOps[members["type"].Str]
	switch {
	case members["type"].Str == "TRUNCATE":
		c.Truncate = true
		return c, nil
	case !members["isDdl"].IsBool() || members["type"].Type != gjson.String:
		return nil, errors.New(`it is not Canal's flat message, since it has no "type" and "isDdl"`)
	case !ofRows:
		return nil, nil
	case !members["data"].IsArray():
		return nil, errors.New("it holds no row")
	}
	c.Op = op
	for _, name := range members["pkNames"].Array() {
		c.keyNames = append(c.keyNames, name.Str)
	}
	var changes []*Change
	olds := members["old"].Array()
	for i, row := range members["data"].Array() {
		one, old := *c, gjson.Result{}
		one.row = row
		if i < len(olds) {
			old = olds[i]
		}
		changes = append(changes, d.withOldKey(&one, old)...)
	}
	return chain(d.lastOfEachKey(changes)), nil
}

var (
	// canalType leaves out what follows a type, such as zerofill.
	canalType   = regexp.MustCompile(`(?i)^(\w+)( *\([\d, ]+\))?( +unsigned)?`)
	canalMember = regexp.MustCompile(`'((?:[^']|'')*)'`)
)

// canalField returns the field for a type as Canal names it. One that is not known here stays text.
func canalField(text string, ours bool) Field {
	parts := canalType.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return Field{Column: tailrace.Column{Kind: tailrace.Text}}
	}
	if parts[2] == "" { // some writers of the format leave sizes out
		parts[2] = map[string]string{"decimal": widestDecimal, "bit": "(64)"}[parts[1]]
	}
	if parts[1] == "timestamp" && !ours { // it is in the zone of Canal's own machine, which the message does not name
		parts[1] = "datetime"
	}
	column, err := ParseType(strings.Join(parts[1:], ""))
	if err != nil {
		column.Kind = tailrace.Text
	}
	f := Field{Column: column, wire: wireOf(Canal, column, false)}
	for _, member := range canalMember.FindAllStringSubmatch(text, -1) {
		f.members = append(f.members, strings.ReplaceAll(member[1], "''", "'"))
	}
	return f
}

// appendMembers appends the text of an ENUM or a SET that comes as its number. Any other value is text already.
func (f *Field) appendMembers(dst []byte, value string) ([]byte, error) {
	n, err := strconv.ParseUint(value, 10, 64)
	if err != nil {
		return append(dst, value...), nil
	}
	var chosen []string
	for i, member := range f.members {
		if f.Kind == tailrace.Enum && n == uint64(i+1) || f.Kind == tailrace.Set && n>>i&1 == 1 {
			chosen = append(chosen, member)
		}
	}
	if n != 0 && len(chosen) == 0 {
		return dst, errValue
	}
	return append(dst, strings.Join(chosen, ",")...), nil
}

// jdbcTypes has the codes of java.sql.Types by which Canal describes each kind. It gives an unsigned one the next wider.
var jdbcTypes = map[tailrace.Kind]int{
	tailrace.Int8: -6, tailrace.Int16: 5, tailrace.Int32: 4, tailrace.Int64: -5,
	tailrace.Uint8: 5, tailrace.Uint16: 4, tailrace.Uint32: -5, tailrace.Uint64: 3,
	tailrace.Float32: 7, tailrace.Float64: 8, tailrace.Decimal: 3, tailrace.Bit: -7,
	tailrace.Year: 12, tailrace.Date: 91, tailrace.Time: 92, tailrace.DateTime: 93, tailrace.Timestamp: 93,
	tailrace.Text: 12, tailrace.Enum: 12, tailrace.Set: 12, tailrace.JSON: 12, tailrace.Bytes: 2004, tailrace.Geometry: -2,
}

// canalSource returns the members that are the same in all of a table's messages.
func (e *Encoder) canalSource(database, table string) []byte {
	var types, codes, key []string
	for i, f := range e.fields {
		types = append(types, fmt.Sprintf(`%s"%s"`, e.labels[i], TypeName(f.Column)))
		codes = append(codes, fmt.Sprintf("%s%d", e.labels[i], jdbcTypes[f.Kind]))
	}
	for _, i := range e.schema.Key {
		key = append(key, string(appendString(nil, e.fields[i].Name)))
	}
	return fmt.Appendf(nil, `,"database":%s,"table":%s,"pkNames":%s,"isDdl":false,"sql":"","mysqlType":{%s},"sqlType":{%s}`,
		database, table, choose(key == nil, "null", "["+strings.Join(key, ",")+"]"), strings.Join(types, ","), strings.Join(codes, ","))
}

func (e *Encoder) canal(b []byte, m *Message, it Item) []byte {
	b = append(e.appendRow(append(b, `{"data":[`...), it.Rows, it.Row, e.all, m), `],"old":`...)
	if it.Before >= 0 {
		b = append(e.appendChanged(append(b, '['), it), ']')
	} else {
		b = append(b, "null"...)
	}
	return fmt.Appendf(append(b, e.source...), `,"type":"%s","id":%d,"es":%d,"ts":%d}`,
		[...]string{"INSERT", "UPDATE", "UPDATE", "DELETE"}[it.Op], it.Commit.BSN, it.Commit.Time.UnixMilli(), it.Sent.UnixMilli())
}
