package mongosource

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"github.com/tailrace-io/tailrace"
)

const (
	// lookupsPerBatch is the number of groups that the waiting transactions are cut into. So a stream that keeps up
	// gives every transaction by itself, and one that is behind needs few round trips.
	lookupsPerBatch = 8
	maxStride       = 1 << 16
	// idsPerLookup and idBytes limit one request.
	idsPerLookup = 10_000
	idBytes      = 4 << 20
)

var errOutgrown = errors.New("the documents take too much room")

// errTwins is for what only a sharded collection allows.
func errTwins(key string) error {
	return fmt.Errorf("two shards have a document with the _id %.200s", key)
}

// takeChanges moves transactions from the stream's queue into the batch, up to the first that makes an event.
func (r *reader) takeChanges(ctx context.Context) error {
	s := r.stream
	stride := (len(s.queue) + lookupsPerBatch - 1) / lookupsPerBatch
	for len(s.queue) > 0 && len(r.batch.Events) == 0 && r.size < 2*r.BatchBytes {
		first := s.queue[0]
		r.takeCreations(first)
		r.takeMoves(first)
		if len(r.batch.Events) > 0 {
			break // the transaction may go on to fill what it has created
		}
		group := s.queue[:1]
		if first.plain() && slices.ContainsFunc(first.events, func(e event) bool { return r.lacks(first, &e) }) {
			for len(group) < min(stride, r.stride, len(s.queue)) && s.queue[len(group)].plain() && len(r.moves(s.queue[len(group)])) == 0 {
				group = s.queue[:len(group)+1]
			}
		}
		switch err := r.takeGroup(ctx, group); {
		case errors.Is(err, errOutgrown) && len(group) > 1:
			r.stride = len(group) / 2
			continue
		case errors.Is(err, errOutgrown):
			first.outgrow()
			continue
		case err != nil:
			return err
		case len(group) == r.stride:
			r.stride = min(r.stride+1+r.stride/8, maxStride)
		}
		r.takeEvents(first)
		clear(group)
		s.queue = s.queue[len(group):]
	}
	return nil
}

// plain reports whether a transaction changes only documents.
func (t *transaction) plain() bool {
	return t.outgrown == nil && !slices.ContainsFunc(t.events, func(e event) bool { return !e.ofDocument() })
}

// tableOf returns the table that takes the change to a document, or nil.
func (r *reader) tableOf(e *event) *Table {
	if t := r.tables[e.name]; e.ofDocument() && t.followed() && (t.UUID == "" || t.UUID == e.uuid) {
		return t
	}
	return nil
}

// lacks reports whether an event's document must be looked up.
func (r *reader) lacks(t *transaction, e *event) bool {
	moves := e.spread && (e.op == opInsert || e.op == opDelete)
	return r.tableOf(e) != nil && (moves || e.document == nil && e.op != opDelete || len(r.Ahead) > 0 && t.at <= r.Ahead[e.name.String()])
}

// entry is a change whose document may yet have to be looked up.
type entry struct {
	change
	*event
	table   *Table
	lacking bool
}

// takeGroup adds the changes of some transactions to the batch as one commit, or does nothing if it fails.
func (r *reader) takeGroup(ctx context.Context, group []*transaction) (err error) {
	var entries []entry
	version, witness, lacking, last := r.Version, r.Witness, false, group[len(group)-1]
	for _, t := range group {
		if len(t.events)+t.dropped > 0 {
			version, witness = max(version, t.at.version())+2*uint64(t.dropped), t.at
		}
		for i := range t.events {
			e := &t.events[i]
			version += 2
			if r.tableOf(e) == nil {
				continue
			}
			next := entry{change{document: e.document, version: version, fresh: e.op == opInsert && !e.spread}, e, r.tables[e.name], r.lacks(t, e)}
			if next.key, err = keyOf(e.id); err != nil {
				return fmt.Errorf("%s %w: an _id: %w", e.name, ErrUnfit, err)
			}
			entries, lacking = append(entries, next), lacking || next.lacking
		}
	}
	if lacking {
		limit := r.TransactionBytes
		if len(group) > 1 {
			limit = min(limit, 2*r.BatchBytes)
		}
		if entries, err = r.lookUp(ctx, entries, last.at, limit); err != nil {
			return err
		}
	}
	for _, e := range entries {
		r.changes[e.table], r.size = append(r.changes[e.table], e.change), r.size+len(e.change.document)+eventBytes
	}
	r.Version = version
	if len(entries) > 0 {
		r.batch.Commits = append(r.batch.Commits, tailrace.Commit{Version: version, Time: last.wall})
	}
	r.reach(last)
	r.Witness = witness
	return nil
}

// lookUp completes entries with the documents as of a time. It drops those that lack one and are not their key's last.
func (r *reader) lookUp(ctx context.Context, entries []entry, at Time, room int) ([]entry, error) {
	wanted := map[*Table]map[string]*entry{}
	for i := range entries {
		e := &entries[i]
		if e.lacking && wanted[e.table] == nil {
			wanted[e.table] = map[string]*entry{}
		}
		if wanted[e.table][e.key] != nil {
			e.fresh = false // since what came before is dropped
		}
		delete(wanted[e.table], e.key)
		if e.lacking {
			e.change.document, wanted[e.table][e.key] = nil, e
			e.fresh = e.fresh && r.Ahead[e.name.String()] == 0
		}
	}
	for t, lacking := range wanted {
		for some := range slices.Chunk(slices.Collect(maps.Values(lacking)), idsPerLookup) {
			if err := r.fetchDocuments(ctx, t, some, at, &room); err != nil {
				return nil, err
			}
		}
	}
	kept := make([]entry, 0, len(entries))
	for i, e := range entries {
		// A document that is not found has gone since, as a later event will say.
		if !e.lacking || wanted[e.table][e.key] == &entries[i] && (e.change.document != nil || e.op == opDelete) {
			kept = append(kept, e)
		}
	}
	return kept, nil
}

// fetchDocuments gives entries of different keys their documents, where there are any, and takes their size from room.
func (r *reader) fetchDocuments(ctx context.Context, t *Table, entries []*entry, at Time, room *int) error {
	for name := t.Origin.String(); len(entries) > 0; {
		var ids bson.A
		asked := map[string]*entry{}
		for size := 0; len(ids) < len(entries) && size < idBytes; {
			e := entries[len(ids)]
			ids, asked[e.key], size = append(ids, e.id), e, size+len(e.id.Value)
		}
		documents, read, err := r.server.find(ctx, readpref.Primary(), t.Origin, bson.M{IDColumn: bson.M{"$in": ids}}, len(ids)+1, max(at, r.Ahead[name]))
		if err != nil {
			return err
		}
		if read > at {
			r.Ahead[name] = read
		}
		found := 0
		for _, document := range documents {
			if key, err := keyOf(document.Lookup(IDColumn)); err == nil && asked[key] != nil {
				if asked[key].change.document != nil {
					r.unfit[t] = errTwins(key)
				}
				asked[key].change.document, *room, found = document, *room-len(document), found+1
			}
		}
		switch {
		case *room < 0:
			return errOutgrown
		case found == 0:
			entries = entries[len(ids):]
		default: // the reply may have been full
			entries = slices.DeleteFunc(entries, func(e *entry) bool { return e.change.document != nil })
		}
	}
	return nil
}

// convert turns the batch's changes into rows. It stops a table for which that fails.
func (r *reader) convert() {
	for t, changes := range r.changes {
		rows, err := t.plan.rows(changes)
		switch earlier := r.rows[t]; {
		case r.unfit[t] != nil:
			r.fail(t, r.unfit[t])
		case err != nil:
			r.fail(t, err)
		case earlier != nil:
			appendRows(earlier, rows)
		default:
			r.rows[t] = rows
		}
	}
	clear(r.changes)
	clear(r.unfit)
}

func appendRows(to, from *tailrace.Rows) {
	to.Ops, to.Versions = append(to.Ops, from.Ops...), append(to.Versions, from.Versions...)
	for i := range to.Columns {
		column, v := &to.Schema.Columns[i], &from.Columns[i]
		for row := range from.Len() {
			to.Columns[i].Append(column, v.Cell(column.Width(), row), v.Null(row))
		}
	}
}

func (r *reader) outgrownReason() string {
	return "a transaction took more than " + humanize.IBytes(uint64(r.TransactionBytes)) + ", which transaction_size can raise"
}
