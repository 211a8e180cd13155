package warehouse

import (
	"context"
	"fmt"
	"slices"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// amongSent returns the condition that a stored row has one of the keys that are sent with the query.
func (s *Storage) amongSent() string {
	var sent []string
	for _, f := range s.keyFields() {
		sent = append(sent, cast(f.quoted(), f.typ))
	}
	return fmt.Sprintf("(%s) IN (SELECT %s FROM %s)", s.matchKey(s.storedValues()), s.nullSafe(sent), chconn.External)
}

// keys returns the keys of some rows, to be sent with a query.
func (e *encoder) keys(to *Storage, rows *tailrace.Rows) []chconn.Column {
	return slices.DeleteFunc(e.data(to, rows), func(c chconn.Column) bool {
		return !slices.ContainsFunc(to.keyFields(), func(f field) bool { return f.name == c.Name })
	})
}

// image is the last state of a key.
type image struct {
	rows    *tailrace.Rows
	row     int
	version uint64
	live    bool
}

// lastImages returns what a table has for the keys of some rows, deleted or not.
func (in *inserter) lastImages(ctx context.Context, to *Storage, rows *tailrace.Rows) (map[string]image, error) {
	e, release := in.encoder()
	defer release()
	stored, numbers, err := to.read(ctx, in.store.Cluster, to.storedValues(), []string{VersionColumn, SignColumn + " = 1"},
		fmt.Sprintf("FROM %s FINAL WHERE %s AND %s ORDER BY %s DESC, %s DESC LIMIT 1 BY %s",
			chconn.QuoteName(to.Table), to.Filter(), to.amongSent(), VersionColumn, SignColumn, to.matchKey(to.storedValues())), e.keys(to, rows)...)
	if err != nil {
		return nil, err
	}
	last := make(map[string]image, stored.Len())
	for row := range stored.Len() {
		last[string(stored.AppendKey(nil, row))] = image{stored, row, numbers[0][row], numbers[1][row] == 1}
	}
	return last, nil
}

// trueImages turns upserts into changes with true old images, by looking each key up in the table. It drops those
// that the table has had already.
func (in *inserter) trueImages(ctx context.Context, to *Storage, rows *tailrace.Rows) (*tailrace.Rows, error) {
	latest, err := in.lastImages(ctx, to, rows)
	if err != nil {
		return nil, err
	}
	out := tailrace.NewRows(rows.Schema)
	add := func(op tailrace.Op, of image, version uint64) {
		appendRow(out, op, version, func(*tailrace.Column) image { return of })
	}
	for row, op := range rows.Ops {
		key, next := string(rows.AppendKey(nil, row)), image{rows, row, rows.Versions[row], op != tailrace.Delete}
		old, known := latest[key]
		switch {
		case op == tailrace.UpdateBefore || (known && next.version <= old.version):
			continue
		case old.live && next.live:
			add(tailrace.UpdateBefore, old, next.version-1)
			add(tailrace.UpdateAfter, next, next.version)
		case old.live:
			add(tailrace.Delete, old, next.version)
		case next.live:
			add(tailrace.Insert, next, next.version)
		}
		latest[key] = next
	}
	return out, nil
}
