package warehouse

import (
	"cmp"
	"context"
	"slices"

	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
)

// mergedView returns the SELECT of the members' columns, in the order of the member that has most. When narrow, a
// column that no member lacks or allows NULL in is shown as not Nullable.
func mergedView(shards *cluster.Cluster, members []*Storage, stored []field, narrow, settled bool) string {
	members = slices.Clone(members)
	slices.SortStableFunc(members, func(a, b *Storage) int { return cmp.Compare(len(b.Schema.Columns), len(a.Schema.Columns)) })
	var names []string
	required := map[string]int{}
	for _, member := range members {
		for _, c := range member.Columns() {
			if !slices.Contains(names, c.Name) {
				names = append(names, c.Name)
			}
			if !c.Type.Nullable {
				required[c.Name]++
			}
		}
	}
	var columns []viewColumn
	for _, name := range names {
		i := slices.IndexFunc(stored, func(f field) bool { return f.name == storedName(name) })
		if i < 0 {
			continue
		}
		column := viewColumn{name, storedExpression(name)}
		if narrow && required[name] == len(members) && stored[i].typ.Nullable {
			column.expression = "assumeNotNull(stored." + stored[i].quoted() + ")"
		}
		columns = append(columns, column)
	}
	columns = append(columns, viewColumn{MemberColumn, chconn.Quote(MemberColumn)})
	return selectSQL(columns, members[0].shownRows(shards, stored, settled))
}

// tidyAll narrows the views of merged tables, and drops the columns and tables that no member is left in. It leaves
// a table for later while another stream is changing it.
func (m *merger) tidyAll(ctx context.Context) error {
	for table, member := range m.untidy {
		if err := m.acquire(ctx); err != nil {
			return err
		}
		members, changing, err := m.members(ctx, member)
		if changing {
			continue
		}
		if err == nil {
			err = m.tidy(ctx, member, members)
		}
		if err == nil || permanent(err) {
			delete(m.untidy, table)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *merger) tidy(ctx context.Context, of *Storage, members []*Storage) error {
	if err := m.owns(ctx, ownedFor); err != nil {
		return err
	}
	if len(members) == 0 {
		return m.objects.drop(ctx, of, of.Schema.Name, of.Table)
	}
	if found, err := m.objects.claim(ctx, of, of.Table); err != nil || len(found) == 0 {
		return err
	}
	stored, err := storedFields(ctx, m.objects.ddl.First(), of.Table)
	if err != nil {
		return err
	}
	settled := m.settler.wants(of, false)
	if err := m.objects.showTable(ctx, of, mergedView(m.store.Cluster, members, stored, true, settled), settled); err != nil {
		return err
	}
	return m.objects.ddl.InTurn(ctx, func(shard chddl.Server) error { return dropUnused(ctx, shard, members) })
}

func dropUnused(ctx context.Context, shard chddl.Server, members []*Storage) error {
	unused, err := storedFields(ctx, shard, members[0].Table)
	for _, member := range members {
		for _, used := range member.dataFields() {
			unused = slices.DeleteFunc(unused, func(f field) bool { return f.name == used.name })
		}
	}
	if len(unused) == 0 {
		return err
	}
	return shard.Exec(ctx, chddl.Alter(members[0].Table, chconn.List(unused, func(f field) string { return "DROP COLUMN " + f.quoted() })))
}
