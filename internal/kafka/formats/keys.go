package formats

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tailrace-io/tailrace"
)

// keyOf returns the names of the key's columns, as they are declared or as a change gives them.
func (d *Decoder) keyOf(c *Change) (names []string) {
	if declared := d.declared(c.Origin).Key; len(declared) > 0 {
		return declared
	} else if c.keyNames != nil || !c.key.IsObject() {
		return c.keyNames
	}
	for name := range c.key.ForEach {
		if !strings.HasPrefix(name.Str, "__dbz__") {
			names = append(names, name.Str)
		}
	}
	return names
}

// keyIn returns the JSON of an object with some columns, each from the last of some rows that has it.
func keyIn(names []string, rows ...gjson.Result) string {
	members := make([]string, len(names))
	for _, row := range rows {
		for name, value := range row.ForEach {
			if i := slices.IndexFunc(names, func(n string) bool { return strings.EqualFold(n, name.Str) }); i >= 0 {
				members[i] = name.Raw + ":" + value.Raw
			}
		}
	}
	return "{" + strings.Join(slices.DeleteFunc(members, func(member string) bool { return member == "" }), ",") + "}"
}

// withOldKey returns a change, after the delete of its old key if it is an update of that. Old may lack the columns that
// stay as they were.
func (d *Decoder) withOldKey(c *Change, old gjson.Result) []*Change {
	// Debezium does this itself for the key that it knows, as we do.
	if c.Op != tailrace.UpdateAfter || c.Versioned || !old.IsObject() || Enveloped(d.format) && len(d.declared(c.Origin).Key) == 0 {
		return []*Change{c}
	}
	key := d.keyOf(c)
	was := keyIn(key, c.row, old)
	if was == keyIn(key, c.row) {
		return []*Change{c}
	}
	gone := *c
	gone.Op, gone.row = tailrace.Delete, gjson.Parse(was)
	return []*Change{&gone, c}
}

// lastOfEachKey drops the changes that a later one replaces, since those of one message share a version.
func (d *Decoder) lastOfEachKey(changes []*Change) []*Change {
	if len(changes) < 2 {
		return changes
	}
	key, last, texts := d.keyOf(changes[0]), map[string]*Change{}, map[*Change]string{}
	for _, c := range changes {
		texts[c] = keyIn(key, c.row)
		last[texts[c]] = c
	}
	return slices.DeleteFunc(changes, func(c *Change) bool { return last[texts[c]] != c })
}

// chain links some changes, and returns the first or nil.
func chain(changes []*Change) (first *Change) {
	for _, c := range slices.Backward(changes) {
		c.Next, first = first, c
	}
	return first
}

// OldKey returns the delete of the key that an inserted row had before, or nil if the message does not say.
func (c *Change) OldKey() *Change {
	if !c.oldKey.IsObject() {
		return nil
	}
	gone := *c
	gone.Op, gone.row = tailrace.Delete, c.oldKey
	return &gone
}
