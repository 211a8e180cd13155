package mysqlout

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/output/deliver"
	"github.com/tailrace-io/tailrace/internal/state/flow"
)

// destination has a session for each lane. Between sends, the first serves for everything else.
type destination struct {
	Spec
	zone     *time.Location
	sessions []*session
	// tables has the latest for each table of the output.
	tables map[tailrace.Name]*table
	// seen has the identities of the targets that have been prepared, until they are asked for.
	seen sync.Map
}

// Identities implements [deliver.Watched]. Writes to a table that has been dropped fail, until a start makes it again.
func (d *destination) Identities(context.Context, []string) (map[string]string, error) {
	seen := map[string]string{}
	for name, identity := range d.seen.Range {
		seen[fmt.Sprint(name)] = fmt.Sprint(identity)
		d.seen.CompareAndDelete(name, identity)
	}
	return seen, nil
}

func (s Spec) open(env deliver.Env) *destination {
	d := &destination{Spec: s, zone: env.Zone, tables: map[tailrace.Name]*table{}}
	for range max(env.Lanes, 1) {
		d.sessions = append(d.sessions, &session{to: s.Endpoint})
	}
	return d
}

func (d *destination) Close() {
	for _, s := range d.sessions {
		s.close()
	}
}

func (d *destination) Table(ctx context.Context, schema *tailrace.Schema) (deliver.Table, error) {
	t, err := d.newTable(schema)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", flow.ErrHalt, schema.Name, err)
	}
	s := d.sessions[0]
	if err := s.do(ctx, func() error { return t.bind(ctx, s, true) }); err != nil {
		return nil, fmt.Errorf("prepare %s in MySQL: %w", t.name, err)
	}
	d.tables[schema.Name], t.serial = t, t.binding.Load().target.entangled(schema, t.keyNames())
	return t, nil
}

// table writes one schema to its target.
type table struct {
	*destination
	schema *tailrace.Schema
	name   tailrace.Name
	key    []int
	// prefix starts each key.
	prefix  []byte
	serial  bool
	binding atomic.Pointer[binding]
}

func (d *destination) newTable(schema *tailrace.Schema) (_ *table, err error) {
	t := &table{destination: d, schema: schema, name: d.Target(schema.Name)}
	if t.key, err = d.KeyOf(schema); err != nil {
		return nil, err
	}
	for from, other := range d.tables {
		if from != schema.Name && other.name == t.name && !slices.EqualFunc(other.keyNames(), t.keyNames(), strings.EqualFold) {
			return nil, fmt.Errorf("%s goes to %s too, and has another key: give each a table of its own, with {table}", from, t.name)
		}
	}
	t.prefix = []byte(catalog.QuoteName(t.name))
	return t, nil
}

func (t *table) keyNames() (names []string) {
	for _, i := range t.key {
		names = append(names, t.schema.Columns[i].Name)
	}
	return names
}

func (t *table) Serial() bool { return t.serial }

// AppendKey goes by the row's own bytes. Keys that only the target's collation makes equal are different rows, of
// which the later is refused.
func (t *table) AppendKey(dst []byte, rows *tailrace.Rows, row int) ([]byte, error) {
	dst = append(dst, t.prefix...)
	var scratch [64]byte
	for _, i := range t.key {
		c := &t.schema.Columns[i]
		dst = appendKeyPart(dst, c.AppendText(scratch[:0], rows.Columns[i].Cell(c.Width(), row), time.UTC))
	}
	return dst, nil
}

func appendKeyPart(dst, text []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// binding is how a schema is written to a target as it was defined at one time.
type binding struct {
	target       *target
	read         time.Time
	columns, key []*column
	// others has the quoted names of the target's own columns, which hold values and are not written.
	others []string
	// insert and update are the start and the end of an upsert.
	insert, update string
}

// bind reads the target's definition, after bringing it up to the schema if alter is set.
func (t *table) bind(ctx context.Context, s *session, alter bool) (err error) {
	b := &binding{read: time.Now()}
	if alter {
		b.target, err = t.prepare(ctx, s.Conn)
	} else if b.target, err = describe(ctx, s.Conn, t.name); err == nil {
		err = b.target.checkKey(t.keyNames())
	}
	if err != nil {
		return err
	}
	b.key = make([]*column, len(t.key))
	for i, from := range t.schema.Columns {
		c := &column{index: i, quoted: catalog.Quote(from.Name), conversion: newConversion(from, from, t.zone)}
		if at := b.target.Column(from.Name); at >= 0 { // else the server says that it is missing
			c.def = b.target.Columns[at]
			c.conversion = newConversion(from, c.def.Model(), t.zone)
		}
		if at := slices.Index(t.key, i); at >= 0 {
			b.key[at], c.back = c, new(newConversion(c.to, from, t.zone))
		}
		if !c.def.Generated {
			b.columns = append(b.columns, c)
		}
	}
	for _, c := range b.target.Columns {
		if !c.Generated && t.schema.Index(c.Name) < 0 {
			b.others = append(b.others, catalog.Quote(c.Name))
		}
	}
	b.compose()
	t.binding.Store(b)
	return nil
}

func (b *binding) compose() {
	var names, same, assignments []string
	for _, c := range b.key {
		same = append(same, c.exact(c.quoted)+"<=>"+c.exact("VALUES("+c.quoted+")"))
	}
	// The sum overflows, and so fails the statement, where the row that is met has another key.
	assignments = append(assignments, fmt.Sprintf("%s=IF(~0+(NOT (%s)),%[1]s,%[1]s)", b.key[0].quoted, strings.Join(same, " AND ")))
	for _, c := range b.columns {
		names = append(names, c.quoted)
		if c.back == nil {
			assignments = append(assignments, c.quoted+"=VALUES("+c.quoted+")")
		}
	}
	b.insert = "INSERT INTO " + catalog.QuoteName(b.target.Name) + " (" + strings.Join(names, ",")
	b.update = " ON DUPLICATE KEY UPDATE " + strings.Join(assignments, ",")
}

// appendValues appends the literals of a row, with commas between.
func (b *binding) appendValues(dst []byte, rows *tailrace.Rows, row int) ([]byte, error) {
	for n, c := range b.columns {
		if n > 0 {
			dst = append(dst, ',')
		}
		v := &rows.Columns[c.index]
		if v.Null(row) {
			dst = append(dst, "NULL"...)
			continue
		}
		var err error
		if dst, err = c.appendCell(dst, v.Cell(c.from.Width(), row), c.appendLiteral); err != nil {
			return dst, err
		}
	}
	return dst, nil
}

// appendMatch appends the condition for a row's key.
func (b *binding) appendMatch(dst []byte, rows *tailrace.Rows, row int) (_ []byte, err error) {
	for n, c := range b.key {
		if n > 0 {
			dst = append(dst, " AND "...)
		}
		if dst, err = c.appendCell(dst, rows.Columns[c.index].Cell(c.from.Width(), row), c.appendMatch); err != nil {
			break
		}
	}
	return dst, err
}

// appendCell appends what sql makes of a cell's text, which it keeps in the space behind dst meanwhile.
func (c *column) appendCell(dst, value []byte, sql func(dst, text []byte) []byte) ([]byte, error) {
	out, err := c.appendText(dst, value)
	if err != nil {
		return dst, err
	}
	start, end := len(dst), len(out)
	out = sql(out, out[start:end:end])
	return append(out[:start], out[end:]...), nil
}
