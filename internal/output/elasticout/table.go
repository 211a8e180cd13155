package elasticout

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/output/deliver"
	"github.com/tailrace-io/tailrace/internal/state/flow"
)

const maxIDBytes = 512

type destination struct {
	Spec
	*client
	zone *time.Location
	// stream names the output among the owners of fields.
	stream string
	// limit is the size at which a request takes no further action. It falls when the server finds one too large.
	limit atomic.Int64
	// inspected has the tables that Expect was given.
	inspected []*table

	mu sync.Mutex
	// seen has the identities of the indexes that have been prepared or written to, until they are asked for.
	seen map[string]string
}

func (s Spec) open(env deliver.Env) (*destination, error) {
	c, err := newClient(s, env.Lanes)
	if err != nil {
		return nil, err
	}
	d := &destination{Spec: s, client: c, zone: env.Zone, stream: env.Stream, seen: map[string]string{}}
	if env.Store != nil {
		d.stream = env.Store.Pipeline + "/" + env.Stream
	}
	d.limit.Store(requestBytes)
	return d, nil
}

func (d *destination) Table(ctx context.Context, schema *tailrace.Schema) (deliver.Table, error) {
	t, err := d.newTable(schema)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", flow.ErrHalt, err)
	}
	if name, fixed := t.index.Fixed(); fixed {
		if err := t.prepare(ctx, name); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// Fits returns why the templates cannot be applied to a schema.
func (s Spec) Fits(schema *tailrace.Schema) error {
	_, err := (&destination{Spec: s, zone: time.UTC}).newTable(schema)
	return err
}

// table makes documents of the rows of one schema.
type table struct {
	*destination
	schema     *tailrace.Schema
	index      *deliver.Template
	id, parent idTemplate
	routing    idTemplate
	plain      *formats.Plain
	// columns are those that become fields.
	columns []int
	// owner is empty unless the table is upserted.
	owner string

	// ready has the identities of the indexes that have been prepared, or for an inspection those that rows belong in.
	ready map[string]string
}

// metaFields cannot be in a document's source.
var metaFields = []string{"_id", "_index", "_routing", "_source", "_version", "_seq_no", "_field_names", "_ignored", ownersField}

func (d *destination) newTable(schema *tailrace.Schema) (*table, error) {
	t := &table{destination: d, schema: schema, plain: formats.NewPlain(schema, d.zone), ready: map[string]string{}}
	t.plain.NullBadDates = true
	if d.Upsert {
		t.owner = d.stream + "/" + schema.Name.String()
	}
	var problems [4]error
	t.index, problems[0] = deliver.NewTemplate(d.Index, schema, d.zone, func(dst, text []byte) []byte { return append(dst, bytes.ToLower(text)...) })
	t.id, problems[1] = newID(d.ID, schema, d.zone)
	t.parent, problems[2] = newID(d.Join.Parent, schema, d.zone)
	if d.Routing == "" {
		t.routing = t.parent
	} else {
		t.routing, problems[3] = newID(d.Routing, schema, d.zone)
	}
	if err := errors.Join(problems[:]...); err != nil {
		return nil, err
	}
	if name, fixed := t.index.Fixed(); fixed {
		if err := t.checkName(name); err != nil {
			return nil, fmt.Errorf("%s: %w; give it another with index", schema.Name, err)
		}
	}
	for i, c := range schema.Columns {
		switch {
		case c.Name == "_id" && (strings.Contains(d.ID, "{_id}") || strings.Contains(d.ID, "{key}") && slices.Contains(schema.Key, i)):
		case slices.Contains(metaFields, c.Name) || c.Name == d.Join.Field:
			return nil, fmt.Errorf("the column %q of %s has the name of one of the document's own fields: give it another with rename", c.Name, schema.Name)
		default:
			t.columns = append(t.columns, i)
		}
	}
	return t, nil
}

func (t *table) checkName(index string) error {
	return checkName(index, strings.HasPrefix(t.Index, "."))
}

// place is where a document is. As a key, its parts follow one another, each but the last ended by a zero byte.
type place struct{ owner, index, routing, id []byte }

func placeOf(key []byte) (p place) {
	p.owner, key, _ = bytes.Cut(key, []byte{0})
	p.index, key, _ = bytes.Cut(key, []byte{0})
	p.routing, p.id, _ = bytes.Cut(key, []byte{0})
	return p
}

func (t *table) AppendKey(dst []byte, rows *tailrace.Rows, row int) (_ []byte, err error) {
	dst = append(append(dst, t.owner...), 0)
	start := len(dst)
	if dst, err = t.index.Append(dst, rows, row); err != nil {
		return dst, fmt.Errorf("index: %w", err)
	}
	if _, fixed := t.index.Fixed(); !fixed {
		if err := t.checkName(string(dst[start:])); err != nil {
			return dst, err
		}
	}
	start = len(dst) + 1
	dst, err = t.routing.append(append(dst, 0), rows, row)
	if err != nil || bytes.IndexByte(dst[start:], 0) >= 0 {
		return dst, fmt.Errorf("routing: %w", cmp.Or(err, errors.New("it holds a zero byte: route by another column")))
	}
	start = len(dst) + 1
	if dst, err = t.id.append(append(dst, 0), rows, row); err != nil {
		return dst, fmt.Errorf("id: %w", err)
	}
	if size := len(dst) - start; size == 0 || size > maxIDBytes {
		return dst, fmt.Errorf("the id takes %d bytes, and must take 1 to %d: give it a prefix, or use a hash that set computes", size, maxIDBytes)
	}
	return dst, nil
}

// appendDocument appends a row's document, on one line.
func (t *table) appendDocument(dst []byte, rows *tailrace.Rows, row int) ([]byte, error) {
	start := len(dst)
	dst = t.plain.AppendColumns(dst, rows, row, t.columns)
	for rest := dst[start:]; bytes.IndexByte(rest, '\n') >= 0; { // only as white space in a JSON column
		rest = rest[bytes.IndexByte(rest, '\n'):]
		rest[0] = ' '
	}
	if t.Join.Field != "" {
		dst = dst[:len(dst)-1]
		if len(t.columns) > 0 {
			dst = append(dst, ',')
		}
		dst = formats.AppendString(append(formats.AppendString(dst, []byte(t.Join.Field)), `:{"name":`...), []byte(t.Join.Name))
		if t.Join.Parent != "" {
			parent, err := t.parent.append(nil, rows, row)
			if err != nil {
				return dst[:start], fmt.Errorf("parent: %w", err)
			}
			dst = formats.AppendString(append(dst, `,"parent":`...), parent)
		}
		dst = append(dst, "}}"...)
	}
	if t.Upsert {
		dst = append(dst[:start], quoteLongNumbers(dst[start:])...)
	}
	return dst, nil
}
