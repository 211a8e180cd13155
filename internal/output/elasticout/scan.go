package elasticout

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/output/deliver"
	"github.com/tailrace-io/tailrace/internal/output/inventory"
)

const (
	pageHits = 500
	// keepScroll is how long the server keeps a scan's snapshot between two pages.
	keepScroll = "5m"
)

// hit is a document. Its source is decoded only to its first level.
type hit struct {
	ID      string                     `json:"_id"`
	Routing string                     `json:"_routing"`
	Source  map[string]json.RawMessage `json:"_source"`
}

// scroll calls found for each document of an index, if that exists. Source is what a search takes as _source.
func (c *client) scroll(ctx context.Context, index string, source any, found func(*hit) error) error {
	path := "/" + url.PathEscape(index)
	if err := c.call(ctx, http.MethodPost, path+"/_refresh", nil, nil); failureOf(err).Status == http.StatusNotFound {
		return nil
	} else if err != nil {
		return fmt.Errorf("refresh the index %s: %w", index, err)
	}
	var id string
	defer func() {
		if id != "" && ctx.Err() == nil { // otherwise it expires
			_ = c.call(ctx, http.MethodDelete, "/_search/scroll", object{"scroll_id": id}, nil)
		}
	}()
	path, body := path+"/_search?scroll="+keepScroll, object{"size": pageHits, "sort": "_doc", "_source": source}
	for {
		var page struct {
			ID       string                          `json:"_scroll_id"`
			TimedOut bool                            `json:"timed_out"`
			Shards   struct{ Total, Successful int } `json:"_shards"`
			Hits     struct{ Hits []*hit }
		}
		if err := c.call(ctx, http.MethodPost, path, body, &page); err != nil {
			return fmt.Errorf("read the index %s: %w", index, err)
		}
		id = page.ID
		if page.TimedOut || page.Shards.Successful < page.Shards.Total {
			return fmt.Errorf("read the index %s: only %d of its %d shards answered in time", index, page.Shards.Successful, page.Shards.Total)
		}
		if len(page.Hits.Hits) == 0 {
			return nil
		}
		for _, h := range page.Hits.Hits {
			if err := found(h); err != nil {
				return err
			}
		}
		path, body = "/_search/scroll", object{"scroll": keepScroll, "scroll_id": id}
	}
}

// indexes returns those that a table is or was written to. An index that only matches the template is not among them.
func (t *table) indexes(ctx context.Context) ([]string, error) {
	if name, fixed := t.index.Fixed(); fixed {
		return []string{name}, nil
	}
	pattern := strings.NewReplacer("{database}", t.schema.Name.Database, "{table}", t.schema.Name.Table).Replace(t.Index)
	all, err := t.mappings(ctx, strings.ToLower(inventory.Placeholder.ReplaceAllString(pattern, "*")))
	names := slices.Collect(maps.Keys(t.ready))
	for _, m := range all {
		var found mark
		if json.Unmarshal(m.Meta[markName], &found) == nil && found.Format == 1 && found.Template == t.Index {
			names = append(names, found.Name)
		}
	}
	return names, err
}

// walk calls found for the documents in the indexes of some tables. An upserted one comes once for each of the tables
// that own fields of it.
func (d *destination) walk(ctx context.Context, tables []*table, source any, found func(key []byte, h *hit, foreign bool) error) error {
	var indexes, own []string
	for _, t := range tables {
		names, err := t.indexes(ctx)
		if err != nil {
			return err
		}
		indexes, own = append(indexes, names...), append(own, t.owner)
	}
	slices.Sort(indexes)
	for _, index := range slices.Compact(indexes) {
		err := d.scroll(ctx, index, source, func(h *hit) error {
			key := "\x00" + index + "\x00" + h.Routing + "\x00" + h.ID
			if !d.Upsert {
				return found([]byte(key), h, d.foreign(h))
			}
			if err := refuseLater("the document "+h.ID+" of "+index, h.Source[ownersField]); err != nil {
				return err
			}
			var marks owners
			_ = json.Unmarshal(h.Source[ownersField], &marks) // another program's document has none
			for _, o := range marks.Owners {
				if len(o.Fields) > 0 && slices.Contains(own, o.Name) {
					if err := found([]byte(o.Name+key), h, false); err != nil {
						return err
					}
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// foreign reports whether a document has another name in the join, or an id that another writer might give.
func (d *destination) foreign(h *hit) bool {
	if raw := h.Source[d.Join.Field]; d.Join.Field != "" && raw != nil {
		var join struct{ Name string }
		if json.Unmarshal(raw, &join.Name) == nil || json.Unmarshal(raw, &join) == nil {
			if join.Name != d.Join.Name {
				return true
			}
		}
	}
	id := strings.NewReplacer("{", "(", "}", ")").Replace(h.ID) // so that it has no placeholder
	return slices.ContainsFunc(d.Foreign, func(template string) bool { return inventory.Overlap(id, template) })
}

// Scan implements [deliver.Sweeper].
func (d *destination) Scan(ctx context.Context, tables []deliver.Table, found func(key, handle []byte) error) error {
	var own []*table
	for _, each := range tables {
		if t, ok := each.(*table); ok {
			own = append(own, t)
		}
	}
	fields := []string{ownersField}
	if d.Join.Field != "" {
		fields = append(fields, d.Join.Field)
	}
	return d.walk(ctx, own, fields, func(key []byte, _ *hit, foreign bool) error {
		if foreign {
			return nil
		}
		return found(key, key)
	})
}

// Expect implements [inventory.Inspector].
func (d *destination) Expect(_ context.Context, schema *tailrace.Schema) (inventory.Expect, error) {
	t, err := d.newTable(schema)
	if err != nil {
		return nil, fmt.Errorf("%s %w: %w", schema.Name, inventory.ErrUnfit, err)
	}
	d.inspected = append(d.inspected, t)
	return func(rows *tailrace.Rows, row int) (*inventory.Item, error) {
		key, err := t.AppendKey(nil, rows, row)
		if err != nil {
			return nil, err
		}
		document, err := t.appendDocument(nil, rows, row)
		if err != nil {
			return nil, err
		}
		var source map[string]json.RawMessage
		if err := json.Unmarshal(document, &source); err != nil {
			return nil, err
		}
		t.ready[string(placeOf(key).index)] = ""
		return d.item(key, source), nil
	}, nil
}

// Items implements [inventory.Inspector].
func (d *destination) Items(ctx context.Context, found func(*inventory.Item) error) error {
	return d.walk(ctx, d.inspected, true, func(key []byte, h *hit, foreign bool) error {
		item := d.item(key, h.Source)
		item.Foreign = foreign
		return found(item)
	})
}

func (d *destination) item(key []byte, source map[string]json.RawMessage) *inventory.Item {
	at, item := placeOf(key), &inventory.Item{Key: key}
	if strings.Contains(d.Index, "{") {
		item.Label = append(item.Label, inventory.Field{Name: "_index", Value: at.index})
	}
	item.Label = append(item.Label, inventory.Field{Name: "_id", Value: at.id})
	if len(at.routing) > 0 {
		item.Label = append(item.Label, inventory.Field{Name: "_routing", Value: at.routing})
	}
	for _, name := range slices.Sorted(maps.Keys(source)) {
		value := inventory.Canonical(source[name], d.Upsert)
		item.Fields = append(item.Fields, inventory.Field{Name: name, Value: value, Null: string(value) == "null"})
	}
	return item
}
