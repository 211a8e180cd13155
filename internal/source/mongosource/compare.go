package mongosource

import (
	"cmp"
	"context"
	"encoding/hex"
	"maps"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
)

// Page is some of a collection's rows.
type Page struct {
	Rows *tailrace.Rows
	// Read counts the documents, of which where may have left some out.
	Read int
	// Last stands for the last of them, and is nil at the end of the collection.
	Last []string
}

// Documents reads up to a number of documents after the Last of a page, or from the start. They are no older than the call.
func (s *Server) Documents(ctx context.Context, plan *Plan, after []string, limit int) (_ *Page, err error) {
	p := &part{table: Table{Status: tablestate.Status{Origin: plan.Schema.Origin}, plan: plan}}
	if after != nil {
		if p.After, err = hex.DecodeString(after[0]); err != nil {
			return nil, err
		}
	}
	if p.at, err = s.Head(ctx); err != nil {
		return nil, err
	}
	if err := p.read(ctx, s, limit); err != nil || p.unfit != nil {
		return nil, cmp.Or(err, p.unfit)
	}
	page := &Page{Rows: p.rows, Read: int(p.Rows)}
	if p.Until == 0 {
		page.Last = []string{hex.EncodeToString(p.After)}
	}
	return page, nil
}

// Absent returns those of some keys that no row of a collection has. It leaves out a key that cannot be looked for.
func (s *Server) Absent(ctx context.Context, plan *Plan, keys []string) ([]string, error) {
	head, err := s.Head(ctx)
	if err != nil {
		return nil, err
	}
	sought := map[string]bson.RawValue{}
	for _, key := range keys {
		if id, ok := idOf(key); ok {
			sought[key] = id
		}
	}
	absent := maps.Clone(sought)
	// A reply may not hold all of the documents.
	for before := 0; len(sought) > 0 && len(sought) != before; {
		before = len(sought)
		filter := bson.M{IDColumn: bson.M{"$in": slices.Collect(maps.Values(sought))}}
		documents, _, err := s.find(ctx, readpref.Primary(), plan.Schema.Origin, filter, len(sought), head)
		if err != nil {
			return nil, err
		}
		changes := make([]change, len(documents))
		for i, document := range documents {
			changes[i] = change{document: document, fresh: true}
			if changes[i].key, err = keyOf(document.Lookup(IDColumn)); err != nil {
				return nil, err
			}
			delete(sought, changes[i].key)
		}
		rows, err := plan.rows(changes)
		if err != nil {
			return nil, err
		}
		for row := range rows.Len() {
			delete(absent, string(rows.Columns[0].Cell(0, row)))
		}
	}
	return slices.Collect(maps.Keys(absent)), nil
}

// Changed gives the key of each change to a collection from a cluster time until now. It reports false where that is
// not all: where the collection itself has changed, or the oplog no longer tells.
func (s *Server) Changed(ctx context.Context, name tailrace.Name, after Time, each func(key string)) (complete bool, _ error) {
	head, err := s.Head(ctx)
	if err != nil {
		return false, err
	}
	changes, err := s.newStream(nil, after)
	if err != nil {
		return false, err
	}
	defer changes.close()
	for changes.after < head {
		if err := changes.fetch(ctx, 20*time.Millisecond); hasCode(err, codeHistoryLost) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		for _, t := range changes.queue {
			for _, e := range t.events {
				switch {
				case e.name != name && e.to != name:
				case !e.ofDocument():
					return false, nil
				default:
					key, err := keyOf(e.id)
					if err != nil {
						return false, err
					}
					each(key)
				}
			}
			if t.outgrown[name] {
				return false, nil
			}
		}
		changes.queue = nil
	}
	return true, nil
}
