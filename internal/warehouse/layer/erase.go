package layer

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/sql/plan"
	"github.com/tailrace-io/tailrace/internal/state/hidden"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// lineage gives, by a column of a unit's table, those of its inputs that any of its definitions has computed it from.
// Under stateColumn it has all that they have used, whose values the state may hold.
type lineage map[string][]plan.InputColumn

const (
	stateColumn = ""
	// anyColumn stands for all of an input's.
	anyColumn = ""
)

func lineageKey(stream string) string { return "lineage/" + stream }

func (l lineage) add(column string, from []plan.InputColumn) {
	for _, c := range from {
		if !slices.Contains(l[column], c) {
			l[column] = append(slices.Clip(l[column]), c)
		}
	}
}

// recordLineage comes before a plan is given any row.
func (r *reader) recordLineage(ctx context.Context, b *Bound) error {
	recorded, err := progress.Decode[lineage](r.store.Cached().Get(lineageKey(r.Stream())))
	if err != nil {
		return err
	}
	l := lineage{}
	maps.Copy(l, *recorded)
	for _, input := range b.Plan.Inputs {
		for _, c := range input.Columns {
			l.add(stateColumn, []plan.InputColumn{{Table: input.Name, Column: c.Name}})
		}
	}
	for i, from := range b.Plan.Lineage() {
		l.add(b.Plan.Schema.Columns[i].Name, from)
	}
	for _, table := range r.Spec.Mentions() {
		for column := range l {
			l.add(column, []plan.InputColumn{{Table: table, Column: anyColumn}})
		}
	}
	for _, a := range r.Spec.Shape.Set {
		l.add(a.Column, l[stateColumn])
	}
	if maps.EqualFunc(l, *recorded, slices.Equal) {
		return nil
	}
	return r.store.Put(ctx, progress.LatestRecord(lineageKey(r.Stream()), l))
}

// Erase removes from all layers, also those that have left the configuration, what they made of columns that have been
// erased, and adds that to erased. Those layers are built again. Root is the folder of all layers' state. The store's
// run must hold the lease, and have no branch yet.
func Erase(ctx context.Context, store *progress.Store, root string, erased map[tailrace.Name]warehouse.Erased) error {
	view, err := store.View(ctx, 0)
	if err != nil {
		return err
	}
	// A unit comes up again whenever one of its inputs has lost more.
	for done, again := map[string]int{}, true; again; {
		again = false
		for _, stream := range slices.DeleteFunc(view.Streams(), func(name string) bool { return !IsStream(name) }) {
			erasures, size, err := derivedFrom(view, stream, erased)
			if err != nil {
				return err
			} else if size == done[stream] {
				continue
			}
			if err := warehouse.Erase(ctx, store, stream, erasures, erased); err != nil {
				return err
			}
			if err := RemoveState(root, store.Pipeline, stream); err != nil {
				return err
			}
			done[stream], again = size, true
		}
	}
	return nil
}

// RemoveState removes the state of the unit that writes a stream. Root is the folder of all layers' state.
func RemoveState(root, pipeline, stream string) error {
	return os.RemoveAll(filepath.Join(StateDir(root, pipeline), progress.Digest(stream)))
}

// derivedFrom returns what a unit must erase, and a size that grows with that. It is 0 if the unit has used nothing that
// is erased.
func derivedFrom(view *progress.View, stream string, erased map[tailrace.Name]warehouse.Erased) (erasures []hidden.Erasure, size int, _ error) {
	written, err := warehouse.Recall(view, stream)
	if err != nil {
		return nil, 0, err
	}
	tainted, err := taint(view, stream, erased)
	if err != nil || !tainted(stateColumn) {
		return nil, 0, err
	}
	for origin, columns := range written.StoredColumns() {
		columns = slices.DeleteFunc(columns, func(c string) bool { return !tainted(c) })
		erasures, size = append(erasures, hidden.Erasure{Origin: origin, Columns: columns}), size+1+len(columns)
	}
	return erasures, size, nil
}

// taint returns a test of whether a column of a unit may have been made of something that is erased.
func taint(view *progress.View, stream string, erased map[tailrace.Name]warehouse.Erased) (func(column string) bool, error) {
	record := view.Get(lineageKey(stream))
	if record == nil { // it was built by an earlier version, so that only its inputs are known
		c, err := recall(view, stream)
		reads := slices.ContainsFunc(slices.Collect(maps.Keys(erased)), func(table tailrace.Name) bool {
			_, read := c.Logs[table.String()]
			return read
		})
		return func(string) bool { return reads }, err
	}
	l, err := progress.Decode[lineage](record)
	return func(column string) bool {
		return slices.ContainsFunc((*l)[column], func(from plan.InputColumn) bool {
			e := erased[from.Table]
			if from.Column == anyColumn {
				return e.Emptied || len(e.Columns) > 0
			}
			return e.Emptied && column == stateColumn || slices.ContainsFunc(e.Columns, func(c string) bool { return strings.EqualFold(c, from.Column) })
		})
	}, err
}
