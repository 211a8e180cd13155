package formats

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tailrace-io/tailrace"
)

const (
	// cacheLimit is the most schemas, and the most shapes, that a decoder remembers.
	cacheLimit = 2048
	maxColumns = 4096
)

// described is the schema of a row.
type described struct {
	fields         []connectSchema
	lineage, since int64
}

type shapeKey struct {
	origin    tailrace.Name
	schema    *described
	signature string
}

// Row is the values of a [Change]: the new row, or as much of the old one as a delete holds.
type Row struct {
	*Shape
	values []gjson.Result
	exact  map[string]gjson.Result
	// mayOmit says that a value may be a placeholder, and nullless that NULL is left out, so that null is JSON's own.
	mayOmit, nullless bool
}

// Text appends the [Text] of a field's value.
func (r *Row) Text(dst []byte, field int) (_ []byte, null bool, err error) {
	f, v := &r.Fields[field], r.values[field]
	// Where no type is known, the value stays as it came.
	if exact, ok := r.exact[f.Name]; ok && !f.Guessed {
		return append(dst, exact.Str...), false, nil
	}
	if !v.Exists() || v.Type == gjson.Null && (f.wire != nestedWire || !r.nullless) {
		return dst, true, nil
	}
	dst, err = f.appendText(dst, v)
	return dst, false, err
}

// describe reads the schema of an envelope, or else of a key. It returns nil where there is none.
func (d *Decoder) describe(schema gjson.Result, envelope bool) (*described, error) {
	if !schema.IsObject() {
		return nil, nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if known := d.schemas[schema.Raw]; known != nil {
		return known, nil
	}
	var s connectSchema
	if err := json.Unmarshal([]byte(schema.Raw), &s); err != nil {
		return nil, fmt.Errorf("its schema is not Kafka Connect's: %w", err)
	}
	found := &described{fields: s.Fields, lineage: s.Parameters.Lineage, since: s.Parameters.Since}
	if at := slices.IndexFunc(s.Fields, func(f connectSchema) bool { return f.Field == "after" }); envelope && at >= 0 {
		found.fields = s.Fields[at].Fields
	} else if envelope {
		return nil, fmt.Errorf("its schema has no field %q", "after")
	}
	if len(d.schemas) >= cacheLimit {
		clear(d.schemas)
	}
	d.schemas[strings.Clone(schema.Raw)] = found
	return found, nil
}

// Row reads the values of a change. A tombstone must have been given its Origin, and key names the table's key, for a
// format whose tombstones do not.
func (d *Decoder) Row(c *Change, key []string) (*Row, error) {
	var names []string
	r := &Row{nullless: d.format == Syncer}
	r.mayOmit = Enveloped(d.format) && !c.Versioned && (c.Op == tailrace.UpdateAfter || c.Op == tailrace.Insert && c.Database != "")
	for name, value := range c.row.ForEach {
		names, r.values = append(names, name.Str), append(r.values, value)
	}
	if c.exact.Exists() {
		r.exact = c.exact.Map()
	}
	if d.format == Syncer {
		names = r.addID(c, names, choose(c.keyNames == nil, key, c.keyNames))
	}
	if own := d.keyOf(c); own != nil || d.format != Syncer {
		key = own
	}
	if len(names) > maxColumns || c.schema != nil && len(c.schema.fields) > maxColumns {
		return nil, fmt.Errorf("it has more than %d columns", maxColumns)
	}
	// The signature tells apart any two messages whose shapes could differ.
	complete := d.format != Syncer && d.format != Maxwell && c.Op != tailrace.Delete // Maxwell too can leave NULL out
	d.signature = append(fmt.Appendf(d.signature[:0], "%t%q", complete, key), c.types.Raw...)
	for i, name := range names {
		d.signature = append(append(d.signature, name...), 0)
		if c.schema == nil {
			d.signature = append(append(d.signature, d.guess(c, r.values[i])...), 0)
		}
	}
	known := shapeKey{c.Origin, c.schema, string(d.signature)}
	r.Shape = d.shapes[known]
	if r.Shape == nil {
		var err error
		if r.Shape, err = d.shape(c, names, r.values, key); err != nil {
			return nil, err
		}
		r.Complete = complete
		if len(d.shapes) >= cacheLimit {
			clear(d.shapes)
		}
		known.origin = tailrace.Name{Database: strings.Clone(c.Origin.Database), Table: strings.Clone(c.Origin.Table)}
		d.shapes[known] = r.Shape
	}
	return r, nil
}

// addID adds the key's columns that syncer gives only as an id, and returns the names of all.
func (r *Row) addID(c *Change, names, key []string) []string {
	if len(key) == 1 && !slices.Contains(names, key[0]) && c.id.Exists() {
		r.values = slices.Insert(r.values, 0, c.id)
		return slices.Insert(names, 0, key[0])
	}
	if id, ok := parse([]byte(c.id.Str)); c.Tombstone && ok {
		for name, value := range id.ForEach {
			names, r.values = append(names, name.Str), append(r.values, value)
		}
	}
	return names
}

// guess returns a kind that holds a value as it came.
func (d *Decoder) guess(c *Change, v gjson.Result) tailrace.Kind {
	switch v.Type {
	case gjson.Null:
		return ""
	case gjson.True, gjson.False:
		return tailrace.Int8
	case gjson.JSON:
		return choose(c.Database != "" && isVariableDecimal(v), tailrace.Decimal, tailrace.JSON)
	case gjson.Number:
		if strings.ContainsAny(v.Raw, ".eE") { // the other formats write decimals so too
			return choose(Enveloped(d.format), tailrace.Float64, tailrace.Text)
		} else if _, err := strconv.ParseInt(v.Raw, 10, 64); err == nil {
			return tailrace.Int64
		}
	}
	return tailrace.Text
}

func (d *Decoder) shape(c *Change, names []string, values []gjson.Result, key []string) (*Shape, error) {
	declared, s, seen := d.declared(c.Origin), &Shape{}, map[string]int{}
	for i, name := range names {
		if _, repeated := seen[strings.ToLower(name)]; repeated || name == "" {
			return nil, fmt.Errorf("the name of its column %q is empty or repeated", name)
		}
		seen[strings.ToLower(name)], name = i, strings.Clone(name)
		f, err := d.field(c, name, declared.Types[name], values[i])
		if err != nil {
			return nil, err
		}
		f.ID, f.Vouched = cmp.Or(declared.Renamed[name], f.ID), declared.Renamed[name] != ""
		s.Fields = append(s.Fields, f)
	}
	if c.schema != nil {
		s.Lineage = c.schema.lineage
	}
	for _, name := range key {
		at, found := seen[strings.ToLower(name)]
		if !found {
			return nil, fmt.Errorf("it lacks the key's column %q", name)
		}
		s.Key, s.Fields[at].Nullable = append(s.Key, at), s.Fields[at].Nullable && c.schema != nil
	}
	return s, nil
}

// field describes a column by the best that is known: its declared type, the message's own, or its value.
func (d *Decoder) field(c *Change, name, declared string, value gjson.Result) (f Field, err error) {
	if c.schema != nil {
		at := slices.IndexFunc(c.schema.fields, func(f connectSchema) bool { return f.Field == name })
		if at < 0 {
			return f, fmt.Errorf("its column %q is not in its schema", name)
		}
		return c.schema.fields[at].field(declared, c.Database != "")
	}
	switch named := c.types.Get(gjson.Escape(name)); {
	case named.Exists():
		f = canalField(strings.Clone(named.Str), c.Versioned)
		if declared != "" {
			f.Column, err = ParseType(declared)
		}
	case declared != "":
		f.Column, err = ParseType(declared)
		f.wire, f.scale = wireOf(d.format, f.Column, d.decimalStrings), f.Scale
	case d.guess(c, value) == tailrace.Decimal:
		f.Column, err = ParseType("decimal" + widestDecimal)
	default:
		f.Kind, f.Guessed = d.guess(c, value), true
	}
	if d.guess(c, value) == tailrace.Decimal {
		f.wire = variableWire
	}
	if c.Database != "" {
		f.forPostgres()
	}
	f.Name, f.ID, f.Nullable = name, name, true
	return f, err
}
