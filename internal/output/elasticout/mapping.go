package elasticout

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
)

type object = map[string]any

// mapping is what matters here of an index's.
type mapping struct {
	Meta             map[string]json.RawMessage `json:"_meta"`
	Dynamic          any
	DynamicTemplates []json.RawMessage `json:"dynamic_templates"`
	Properties       map[string]struct {
		Type      string
		Relations map[string]any
	}
}

// markName is the member of _meta that holds a mark.
const markName = "tailrace"

// mark says that an index was written to under a name that a template made of a row.
type mark struct {
	Format   int    `json:"format"`
	Template string `json:"template"`
	Name     string `json:"name"`
}

// mappings returns those of the indexes behind a name or a pattern.
func (c *client) mappings(ctx context.Context, name string) (all []mapping, _ error) {
	var answer map[string]struct{ Mappings mapping }
	if err := c.call(ctx, http.MethodGet, "/"+url.PathEscape(name)+"/_mapping", nil, &answer); err != nil {
		return nil, err
	}
	for _, index := range slices.Sorted(maps.Keys(answer)) {
		if err := refuseLater("the index "+index, answer[index].Mappings.Meta[markName]); err != nil {
			return nil, err
		}
		all = append(all, answer[index].Mappings)
	}
	return all, nil
}

// prepare comes before each request, since the server would make a missing index with no mapping, and an alias may have
// come to stand for another.
func (t *table) prepare(ctx context.Context, index string) error {
	identity, told, err := t.identity(ctx, index)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if was, ready := t.ready[index]; !ready || was != identity {
		if err := t.create(ctx, index); err != nil {
			return err
		}
		if identity, told, err = t.identity(ctx, index); err != nil {
			return err
		}
	}
	t.ready[index] = identity
	if told {
		t.seen[index] = identity
	}
	return nil
}

// create makes an index if it is missing, and maps the fields that neither the user nor an index template has.
func (t *table) create(ctx context.Context, index string) error {
	path := "/" + url.PathEscape(index)
	all, err := t.mappings(ctx, index)
	if failureOf(err).Status == http.StatusNotFound {
		err = t.call(ctx, http.MethodPut, path, nil, nil)
		if err == nil || failureOf(err).Type == "resource_already_exists_exception" {
			all, err = t.mappings(ctx, index)
		}
	}
	if err == nil && len(all) > 1 { // only one of them would take the updates and deletes
		err = fmt.Errorf("it stands for %d indexes, and old documents would stay in all but one: point the alias at a single index, which is then filled again", len(all))
	} else if err == nil && len(all) == 1 {
		err = t.extend(ctx, path+"/_mapping", index, all[0])
	}
	if failureOf(err).Status == http.StatusForbidden && Denied(err) {
		slog.Warn("an output's account may not map its index, so the server will guess the types of new fields", "index", index, "cause", err)
	} else if err != nil {
		return fmt.Errorf("prepare the index %s: %w", index, err)
	}
	return nil
}

func (t *table) extend(ctx context.Context, path, index string, have mapping) error {
	properties, err := t.joinMapping(have)
	if err != nil {
		return err
	}
	add := func(name string, field object) {
		if _, mapped := have.Properties[name]; !mapped && field != nil {
			properties[name] = field
		}
	}
	if t.Upsert {
		add(ownersField, object{"type": "object", "enabled": false})
	}
	for _, i := range t.columns {
		if c := t.schema.Columns[i]; (have.Dynamic == nil || fmt.Sprint(have.Dynamic) == "true") && len(have.DynamicTemplates) == 0 && !strings.Contains(c.Name, ".") {
			add(c.Name, fieldFor(c))
		}
	}
	body := object{"properties": properties}
	if _, fixed := t.index.Fixed(); !fixed {
		meta := object{markName: mark{1, t.Index, index}}
		for name, value := range have.Meta {
			if name != markName {
				meta[name] = value
			}
		}
		body["_meta"] = meta
	} else if len(properties) == 0 {
		return nil
	}
	err = t.call(ctx, http.MethodPut, path, body, nil)
	if failureOf(err).Type == "mapper_parsing_exception" { // before Elasticsearch 7.10 and OpenSearch 2.8
		for _, field := range properties {
			if field["type"] == "unsigned_long" {
				field["type"] = "keyword"
			}
		}
		err = t.call(ctx, http.MethodPut, path, body, nil)
	}
	return err
}

// fieldFor returns a mapping that takes all the values of a column, which a guess from the first would not. A JSON
// column is left to the server.
func fieldFor(c tailrace.Column) object {
	name := "long"
	switch c.Kind {
	case tailrace.JSON:
		return nil
	case tailrace.Text, tailrace.Enum, tailrace.Set:
		return object{"type": "text", "fields": object{"keyword": object{"type": "keyword", "ignore_above": 256}}}
	case tailrace.Uint64:
		name = "unsigned_long"
	case tailrace.Bit:
		if c.Precision == 64 {
			name = "unsigned_long"
		}
	case tailrace.Decimal:
		if c.Scale > 0 || c.Precision > 18 {
			name = "double"
		}
	case tailrace.Float32:
		name = "float"
	case tailrace.Float64:
		name = "double"
	case tailrace.Date, tailrace.DateTime, tailrace.Timestamp:
		name = "date"
	case tailrace.Time:
		name = "keyword"
	case tailrace.Bytes, tailrace.Geometry:
		name = "binary"
	}
	return object{"type": name}
}

// joinMapping returns the join field, if it lacks some of this table's children. A change must repeat all relations.
func (t *table) joinMapping(have mapping) (map[string]object, error) {
	j, properties := t.Join, map[string]object{}
	if j.Field == "" {
		return properties, nil
	}
	relations, known := map[string][]string{}, false
	for parent, children := range have.Properties[j.Field].Relations {
		list, several := children.([]any)
		if !several {
			list = []any{children}
		}
		for _, child := range list {
			relations[parent] = append(relations[parent], fmt.Sprint(child))
		}
		known = known || j.Parent == "" && parent == j.Name || slices.Contains(relations[parent], j.Name)
	}
	if !known && (j.Parent != "" || len(j.Children) == 0) {
		return nil, fmt.Errorf("its join field %q has no relation with %q yet: name the children in the join of the parent's output, or map the field", j.Field, j.Name)
	}
	for _, child := range j.Children {
		if !slices.Contains(relations[j.Name], child) {
			relations[j.Name] = append(relations[j.Name], child)
			properties[j.Field] = object{"type": "join", "relations": relations}
		}
	}
	return properties, nil
}
