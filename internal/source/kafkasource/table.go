package kafkasource

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/sql/shape"
)

const (
	maxFits      = 1024
	afreshRemedy = "and read the topics afresh after tailrace reset"
)

// Table is what a source knows of a table. A change makes a new one.
type Table struct {
	Schema *tailrace.Schema `json:"schema"`
	// Columns has an entry for each of the schema's.
	Columns []column `json:"columns"`
	// Topic, Versioned and Described are those of the table's first message.
	Topic     string `json:"topic"`
	Versioned bool   `json:"versioned,omitempty"`
	Described bool   `json:"described,omitempty"`
	// Lineage and Since are those of the message that the columns were last taken from.
	Lineage int64         `json:"lineage,omitempty"`
	Since   formats.Stamp `json:"since,omitzero"`
	// Dropped says when each ID was last found gone, where IDs are only names.
	Dropped   map[string]formats.Stamp `json:"dropped,omitempty"`
	Truncated formats.Stamp            `json:"truncated,omitzero"`
	Truncates uint64                   `json:"truncates,omitempty"`
	// Scattered says that other topics have had its messages too.
	Scattered bool `json:"scattered,omitempty"`
	// Options are those that its rows were made under.
	Options options `json:"options,omitzero"`
	// Attempt names its copy, for as long as that goes on, and Copies counts them.
	Attempt string `json:"attempt,omitempty"`
	Copies  int    `json:"copies,omitempty"`
	// Reason says why it is copied, or why a copy is Due. It is Stopped where it takes no messages until then.
	Reason  string `json:"reason,omitempty"`
	Due     bool   `json:"due,omitempty"`
	Stopped bool   `json:"stopped,omitempty"`

	// plan is nil where there are no options, and output is the schema that leaves the source.
	plan          *shape.Plan
	output        *tailrace.Schema
	fits          map[fitKey]*fit
	text, scratch []byte
}

type column struct {
	ID string `json:"id"`
	// Fill is the text for a message that lacks the column, or nil for NULL.
	Fill []byte `json:"fill"`
	// Guessed says that the type is only that of JSON values, and Unknown that those have all been null.
	Guessed bool `json:"guessed,omitempty"`
	Unknown bool `json:"unknown,omitempty"`
}

type fitKey struct {
	shape                  *formats.Shape
	older, newer, deleting bool
}

// A fit says how the messages of a shape go into a table: by fields, which has the field of each column or -1; or only
// after the table has become next. Sources is nil where no column changes by that.
type fit struct {
	fields  []int
	next    *Table
	sources []tailrace.ColumnSource
}

func (t *Table) keyNames() (names []string) {
	for _, i := range t.Schema.Key {
		names = append(names, t.Schema.Columns[i].Name)
	}
	return names
}

func (t *Table) fit(s *formats.Shape, c *formats.Change) (*fit, error) {
	key := fitKey{s, c.Stamp.Before(t.Since), t.Since.Before(c.Stamp), c.Op == tailrace.Delete}
	if known := t.fits[key]; known != nil {
		return known, nil
	}
	f := &fit{fields: t.match(s)}
	same := len(s.Key) == len(t.Schema.Key) && !slices.ContainsFunc(t.Schema.Key, func(i int) bool { return !slices.Contains(s.Key, f.fields[i]) })
	switch {
	case len(s.Key) == 0:
		return nil, errors.New("the message has no key, without which a repeat cannot be told from a new row: declare the table's key, or exclude it")
	case !same && len(t.Columns) > 0:
		return nil, fmt.Errorf("its key is no longer (%s): declare the column as renamed if it was, or else write the table to a new topic %s",
			strings.Join(t.keyNames(), ", "), afreshRemedy)
	case !key.deleting:
		if err := t.evolve(f, key, c.Stamp); err != nil || f.next != nil {
			return f, err
		}
	}
	if t.fits == nil || len(t.fits) >= maxFits {
		t.fits = map[fitKey]*fit{}
	}
	t.fits[key] = f
	return f, nil
}

// match finds the field of each column. Only within one writer's lineage do different IDs mean different columns.
func (t *Table) match(s *formats.Shape) []int {
	fields := make([]int, len(t.Columns))
	for i, c := range t.Columns {
		fields[i] = -1
		if s.Lineage == t.Lineage {
			fields[i] = slices.IndexFunc(s.Fields, func(f formats.Field) bool { return f.ID == c.ID })
		}
	}
	for i, c := range t.Schema.Columns {
		at := slices.IndexFunc(s.Fields, func(f formats.Field) bool { return strings.EqualFold(f.Name, c.Name) })
		if fields[i] < 0 && (s.Lineage == 0 || s.Lineage != t.Lineage) && !slices.Contains(fields, at) {
			fields[i] = at
		}
	}
	return fields
}

// evolve sets f.next if the table has to change. A newer shape that is complete gives it its columns; any other can
// only add to them and widen them.
func (t *Table) evolve(f *fit, key fitKey, stamp formats.Stamp) error {
	s, first := key.shape, len(t.Columns) == 0
	adopt := first || s.Complete && (key.newer || s.Lineage != 0 && !key.older)
	type pair struct{ column, field int }
	var pairs []pair
	for i := 0; i < len(t.Columns) && !adopt; i++ {
		pairs = append(pairs, pair{i, f.fields[i]})
	}
	for i, field := range s.Fields {
		_, dropped := t.Dropped[field.ID]
		gone := key.older && (s.Lineage != 0 || dropped) || t.Schema.Index(field.Name) >= 0
		if from := slices.Index(f.fields, i); adopt || from < 0 && !gone {
			pairs = append(pairs, pair{from, i})
		}
	}
	next, schema := *t, *t.Schema
	next.Schema, next.Columns, next.Dropped, schema.Columns, schema.Key = &schema, nil, maps.Clone(t.Dropped), nil, nil
	var sources []tailrace.ColumnSource
	moved := len(pairs) != len(t.Columns)
	for i, p := range pairs {
		typ, c, source, err := t.combine(p.column, s, p.field, adopt)
		if err != nil {
			return err
		}
		schema.Columns, next.Columns, sources = append(schema.Columns, typ), append(next.Columns, c), append(sources, source)
		moved = moved || source.From != i
	}
	keyFields := s.Key
	if !first {
		keyFields = nil
		for _, i := range t.Schema.Key {
			keyFields = append(keyFields, f.fields[i])
		}
	}
	for _, field := range keyFields {
		schema.Key = append(schema.Key, slices.IndexFunc(pairs, func(p pair) bool { return p.field == field }))
	}
	for i, c := range t.Columns {
		if !adopt || f.fields[i] >= 0 || s.Lineage != 0 {
			continue
		}
		for _, p := range pairs {
			if name := s.Fields[p.field].Name; p.column < 0 && !s.Fields[p.field].Vouched {
				return fmt.Errorf("column %q has gone and %q has come, which may be a rename: declare renamed: {%[2]s: %[3]s} if it is, "+
					"or renamed: {%[2]s: %[2]s} if it is not", t.Schema.Columns[i].Name, name, c.ID)
			}
		}
		if next.Dropped == nil {
			next.Dropped = map[string]formats.Stamp{}
		}
		next.Dropped[c.ID] = stamp
	}
	if moved || !slices.Equal(schema.Columns, t.Schema.Columns) {
		f.next, f.sources = &next, sources
	} else {
		next.Schema = t.Schema
		if adopt && s.Lineage != 0 && key.newer {
			f.next = &next
		}
	}
	if adopt {
		next.Lineage, next.Since = s.Lineage, stamp
	}
	return nil
}

// combine returns the column that holds both the table's column i and a shape's field, either of which may be -1.
func (t *Table) combine(i int, s *formats.Shape, field int, adopt bool) (typ tailrace.Column, c column, source tailrace.ColumnSource, err error) {
	source.From = i
	if field < 0 {
		typ, c = t.Schema.Columns[i], t.Columns[i]
		typ.Nullable = typ.Nullable || c.Fill == nil
		return typ, c, source, nil
	}
	f := s.Fields[field]
	if i < 0 || t.Columns[i].Unknown && f.Kind != "" {
		typ, c = f.Column, column{ID: f.ID, Fill: f.Fill, Guessed: f.Guessed, Unknown: f.Kind == ""}
		source = tailrace.ColumnSource{From: -1, Null: f.Fill == nil}
		typ.Kind, typ.Nullable = cmp.Or(f.Kind, tailrace.Text), f.Nullable || source.Null && len(t.Columns) > 0
		if f.Fill != nil {
			source.Fill, err = typ.Parse(nil, f.Fill, time.UTC)
		}
		return typ, c, source, err
	}
	typ, c = t.Schema.Columns[i], t.Columns[i]
	if f.Kind != "" {
		wide, ok := widen(typ, f.Column, c.Guessed, f.Guessed)
		if !ok {
			return typ, c, source, fmt.Errorf("column %q has changed from %s to %s, which only its source can do to the rows so far: declare a type "+
				"that holds both, such as text, %s", f.Name, formats.TypeName(typ), formats.TypeName(f.Column), afreshRemedy)
		}
		wide.Name, wide.Nullable = typ.Name, typ.Nullable || f.Nullable
		typ = wide
	}
	if adopt {
		typ.Name = f.Name
		if s.Lineage != t.Lineage {
			c.ID = f.ID
		}
	}
	return typ, c, source, nil
}

// append adds a row, or nothing if it fails, and returns the columns whose values the message omits. A delete needs only
// its key, and no row needs what the options do not read.
func (t *Table) append(rows *tailrace.Rows, row *formats.Row, fields []int, c *formats.Change, version uint64) (size int, omitted []int, _ error) {
	for i, field := range fields {
		typ := &t.Schema.Columns[i]
		if when, dropped := t.Dropped[t.Columns[i].ID]; dropped && !c.Tombstone && c.Stamp.Before(when) {
			field = -1 // the value belongs to an earlier column of this name
		}
		text, null := t.Columns[i].Fill, t.Columns[i].Fill == nil
		var err error
		if field >= 0 {
			t.text, null, err = row.Text(t.text[:0], field)
			text = t.text
		}
		switch {
		case field >= 0 && row.Omitted(field), c.Moved && typ.Width() == 0 && !slices.Contains(t.Schema.Key, i):
			omitted, null, err = append(omitted, i), true, nil
		case err != nil:
		case null && !typ.Nullable:
			err = fmt.Errorf("column %q is null, which its schema forbids", typ.Name)
		case null:
		case typ.Kind == tailrace.Float64 && field >= 0 && row.Fields[field].Kind == tailrace.Int64 && len(text) > floatDigits:
			err = fmt.Errorf("column %q has held floats, and would round %s: declare its type %s", typ.Name, text, afreshRemedy)
		default:
			t.scratch, err = typ.Parse(t.scratch[:0], text, time.UTC)
		}
		if err != nil && (c.Op != tailrace.Delete && t.reads(i) || slices.Contains(t.Schema.Key, i)) {
			rows.Truncate(rows.Len())
			return 0, nil, err
		}
		rows.Columns[i].Append(typ, t.scratch, null || err != nil)
		size += max(len(text), 8)
	}
	rows.Ops, rows.Versions = append(rows.Ops, c.Op), append(rows.Versions, version)
	return size, omitted, nil
}
