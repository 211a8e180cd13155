package warehouse

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// auditor compares what the warehouse has with a stream's state.
type auditor struct {
	*owner
	state     *streamState
	objects   *objects
	merger    *merger
	logWriter *logWriter
	settler   *settler
}

// findMissing makes good what was dropped or replaced by hand while no writer ran. A view is made again, and a table is
// copied again. Otherwise that would show only at the table's next change.
func (a *auditor) findMissing(ctx context.Context) error {
	tables := slices.DeleteFunc(a.state.sorted(), func(t *Table) bool { return !t.settled() })
	if len(tables) == 0 {
		return nil
	}
	databases := map[string]bool{}
	for _, t := range tables {
		databases[t.Live.Table.Database] = true
	}
	found, err := a.onEveryShard(ctx, func(shard querier) (map[tailrace.Name]Stamp, error) {
		return stamps(ctx, shard, "database IN ("+chconn.List(slices.Sorted(maps.Keys(databases)), chconn.Literal)+")")
	})
	if err != nil {
		return fmt.Errorf("list the warehouse's tables: %w", err)
	}
	for _, l := range a.state.sortedLogs() {
		if view, exists := found[BinlogName(l.Name)]; exists && view.Definer != a.definer(RowsName(l.Name)) {
			if err := a.logWriter.run(ctx, &logAction{Name: l.Name, Log: l.ID}); err != nil && !permanent(err) {
				return err
			}
		}
	}
	return a.makeGood(ctx, tables, found)
}

// findReplaced is [auditor.findMissing] for the tables that a batch may change, which must not go into another's table,
// and for those that have just been settled.
func (a *auditor) findReplaced(ctx context.Context, b *tailrace.Batch) error {
	const lookedUpAtOnce = 200
	var written []*Table
	for _, rows := range b.Rows {
		if t := a.state.tables[rows.Schema.Origin]; t.settled() && rows.Len() > 0 {
			written = append(written, t)
		}
	}
	for _, c := range b.Cascades {
		for _, l := range c.Links {
			if t := a.state.tables[l.Child]; t.settled() && !slices.Contains(written, t) {
				written = append(written, t)
			}
		}
	}
	for _, t := range written {
		if h := a.state.historyOf(t); h.settled() {
			written = append(written, h)
		}
	}
	if news := a.settler.takeNews(); len(news) > 0 {
		for _, t := range a.state.tables {
			if t.settled() && news[t.Live.Table] && !slices.Contains(written, t) {
				written = append(written, t)
			}
		}
	}
	for tables := range slices.Chunk(written, lookedUpAtOnce) {
		var names []tailrace.Name
		for _, t := range tables {
			names = append(names, t.Live.Table, t.Live.Schema.Name)
		}
		found, err := a.onEveryShard(ctx, func(shard querier) (map[tailrace.Name]Stamp, error) { return Lookup(ctx, shard, names...) })
		if err != nil {
			return fmt.Errorf("list the warehouse's tables: %w", err)
		}
		if err := a.makeGood(ctx, tables, found); err != nil {
			return err
		}
	}
	return nil
}

// onEveryShard returns the objects that all shards have, under one stamp.
func (a *auditor) onEveryShard(ctx context.Context, find func(querier) (map[tailrace.Name]Stamp, error)) (map[tailrace.Name]Stamp, error) {
	all, err := cluster.Gather(ctx, a.store.Cluster, func(shard *cluster.Shard) (map[tailrace.Name]Stamp, error) { return find(shard) })
	if err != nil {
		return nil, err
	}
	for _, other := range all[1:] {
		maps.DeleteFunc(all[0], func(name tailrace.Name, stamp Stamp) bool {
			theirs, exists := other[name]
			return !exists || theirs != stamp
		})
	}
	return all[0], nil
}

// makeGood compares some tables with the objects that were found in the warehouse.
func (a *auditor) makeGood(ctx context.Context, tables []*Table, found map[tailrace.Name]Stamp) error {
	for _, t := range tables {
		live := t.Live
		stamp := found[live.Table]
		view, viewed := found[live.Schema.Name]
		settled := a.settler.wants(live, view.Settled)
		outdated := a.objects.stamp(live).Claim(live.Schema.Name, view) == nil && (view.Settled != settled || view.Definer != a.definer(live.Table))
		a.objects.noteView(live.Schema.Name, view)
		switch {
		case a.objects.stamp(live).Claim(live.Table, stamp) != nil, live.Member == "" && stamp.ID != live.ID:
			a.state.breakUnion(live, gone(live))
			a.state.refuse(t, progress.Again, gone(live))
		case viewed && !outdated:
		case live.Member != "":
			a.merger.touch(live)
		default:
			if err := a.owns(ctx, 0); err != nil {
				return err
			}
			if err := a.objects.showTable(ctx, live, live.viewSQL(a.store.Cluster, settled), settled); err != nil {
				return err
			}
		}
	}
	return nil
}

// findUnrecorded has the tables copied again that hold changes past the recorded position of a server that is gone.
// Its successor may never have had them, and would not give them the same versions.
func (a *auditor) findUnrecorded(ctx context.Context, recorded tailrace.Position) error {
	for _, t := range a.state.sorted() {
		if !t.settled() || t.History != nil {
			continue
		}
		var rows [][]string
		err := a.retry(ctx, func() (err error) {
			rows, err = a.store.Cluster.Query(ctx, fmt.Sprintf("SELECT '' FROM %s WHERE %s AND %s > %d LIMIT 1",
				chconn.QuoteName(t.Live.Table), t.Live.Filter(), VersionColumn, recorded.Version))
			return err
		})
		if err != nil && !permanent(err) {
			return err
		} else if err != nil || len(rows) > 0 {
			a.state.breakUnion(t.Live, "its server was replaced")
			a.state.refuse(t, progress.Again, "it holds changes from the last server that the new one may lack")
		}
	}
	return nil
}

func gone(s *Storage) string {
	return fmt.Sprintf("%s has been dropped or replaced in the warehouse", s.Table)
}
