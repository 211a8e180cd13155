package warehouse

import (
	"context"
	"fmt"
	"slices"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// Spread moves a pipeline's rows to their shards if the warehouse has grown, with no copy from the source. It may be
// repeated after any failure. The store's run must hold the lease, and no branch may be running.
//
// A stream's views are away while its rows move, since they would show some twice or not at all.
func Spread(ctx context.Context, store *progress.Store) error {
	return store.Grow(ctx, func() error {
		for _, stream := range store.Cached().Streams() {
			if recorded, err := Recall(store.Cached(), stream); err != nil {
				return err
			} else if len(recorded.Tables.Tables)+len(recorded.Histories)+len(recorded.Logs)+len(recorded.Dropped) == 0 {
				continue
			}
			if err := amend(ctx, store, stream, func(p *planner) error { return p.spread(ctx) }); err != nil {
				return err
			}
		}
		return DropSnapshots(ctx, store)
	})
}

// spreadTable is a table whose rows have a storage's fields under some names.
type spreadTable struct {
	*Storage
	names []string
}

// spreadTables returns each table that holds the stream's rows, and each view of them.
func (p *planner) spreadTables() (tables []spreadTable, views map[tailrace.Name]*Storage) {
	views = map[tailrace.Name]*Storage{}
	for _, t := range p.sorted() {
		for _, s := range t.storages() {
			tables = append(tables, spreadTable{s, s.storedValues()})
		}
		if t.Live != nil {
			views[t.Live.Schema.Name] = t.Live
		}
	}
	for _, d := range p.recorded.Dropped {
		tables, views[d.view()] = append(tables, spreadTable{d.Storage, d.Storage.storedValues()}), nil
	}
	for _, l := range p.sortedLogs() {
		for _, g := range l.Segments {
			tables = append(tables, spreadTable{g.Storage, g.segmentValues()})
		}
		if !l.Viewless {
			views[BinlogName(l.Name)] = nil
		}
	}
	return tables, views
}

func (p *planner) spread(ctx context.Context) error {
	tables, views := p.spreadTables()
	p.dropMirrors()
	for _, t := range tables {
		if err := p.objects.copyDefinition(ctx, t.Storage); err != nil {
			return fmt.Errorf("make %s on every shard: %w", t.Table, err)
		}
	}
	for name, of := range views {
		if err := p.objects.drop(ctx, of, name); err != nil {
			return err
		}
	}
	for _, t := range tables {
		if err := p.objects.moveRows(ctx, t); err != nil {
			return fmt.Errorf("move the rows of %s: %w", t.Table, err)
		}
	}
	for _, t := range p.sorted() {
		switch {
		case t.Live == nil:
		case t.Live.Member != "":
			p.merger.touch(t.Live)
		default:
			p.add(t, t.Live.Schema.Name, "", action{View: t.Live})
		}
	}
	for _, h := range p.histories() {
		p.showAt(h)
	}
	for _, l := range p.sortedLogs() {
		p.addLog(l, logAction{})
	}
	for _, d := range p.recorded.Dropped {
		if err := p.objects.showDropped(ctx, d); err != nil && !permanent(err) {
			return err
		}
	}
	return p.logWriter.makeShared(ctx)
}

// copyDefinition gives a table of the first shard to those that lack it. One that has been dropped by hand is left to the audit.
func (o *objects) copyDefinition(ctx context.Context, st *Storage) error {
	rows, err := o.store.Pool.Query(ctx, fmt.Sprintf("SELECT create_table_query FROM system.tables WHERE database = %s AND name = %s "+
		"SETTINGS show_table_uuid_in_table_create_query_if_not_nil = 0", chconn.Literal(st.Table.Database), chconn.Literal(st.Table.Table)))
	if err != nil || len(rows) == 0 {
		return err
	}
	return o.inTurn(ctx, func(o *objects) error {
		found, err := Lookup(ctx, o.ddl, st.Table)
		if stamp, exists := found[st.Table]; exists && stamp.Pipeline != o.store.Pipeline {
			return o.stamp(st).Claim(st.Table, stamp)
		} else if exists || err != nil {
			return err
		}
		return o.ddl.Exec(ctx, o.createDatabaseSQL(st.Table.Database), rows[0][0])
	})
}

// moveRows has each shard fetch its rows from the others, and only then has those delete them.
func (o *objects) moveRows(ctx context.Context, t spreadTable) error {
	all := o.store.Cluster
	shards, err := all.Shards(ctx)
	if err != nil || len(shards) == 1 {
		return err
	}
	stored, err := storedFields(ctx, o.ddl.First(), t.Table)
	if err != nil || len(stored) == 0 {
		return err
	}
	var placing []field
	for _, i := range t.placing() {
		at := slices.IndexFunc(stored, func(f field) bool { return f.quoted() == t.names[i] || f.name == t.names[i] })
		if at < 0 {
			return fmt.Errorf("it has lost the column %s; resync the table before you add shards", t.names[i])
		}
		placing = append(placing, stored[at])
	}
	place, table := placeSQL(placing, len(shards)), chconn.QuoteName(t.Table)
	// This waits for the deletion of an earlier try, halfway through which a shard may have a row without its tombstone.
	if err := o.ddl.Exec(ctx, chddl.Alter(t.Table, "DELETE WHERE 0")); err != nil {
		return err
	}
	err = all.Each(ctx, func(shard *cluster.Shard) error {
		return o.ddl.On(shard).Exec(ctx, fmt.Sprintf("INSERT INTO %s SELECT * FROM %s FINAL WHERE %s = %d AND shardNum() != %d "+
			"SETTINGS parallel_distributed_insert_select = 0", table, all.Whole(t.Table), place, shard.Number, shard.Number+1))
	})
	if err != nil {
		return err
	}
	return all.Each(ctx, func(shard *cluster.Shard) error {
		return o.ddl.On(shard).Exec(ctx, chddl.Alter(t.Table, fmt.Sprintf("DELETE WHERE %s != %d", place, shard.Number)))
	})
}
