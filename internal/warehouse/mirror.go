package warehouse

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// A small table can have a mirror: a plain table with all its rows on each shard, so that a join with it needs no other
// server. The spread table stays the truth. The mirror is made anew from it after each batch that has changed it, by a
// task, and so before anyone is told that the batch is there.

// mirror says what a table's mirror was last made from.
type mirror struct {
	Name tailrace.Name `json:"name"`
	// Storage is an ID, and Changes the table's count of them.
	Storage string `json:"storage"`
	Changes uint64 `json:"changes"`
}

func mirrorName(view tailrace.Name) tailrace.Name { return suffixed(view, "$whole") }

// syncMirrors follows all other tasks for the tables. A table that is stopped or being copied keeps the mirror that it has.
func (p *planner) syncMirrors() {
	had := p.recorded.Mirrors
	if len(had) == 0 && !p.changed {
		return
	}
	var (
		mirrors []mirror
		stale   []*Table
	)
	for _, t := range p.sorted() {
		if t.Live == nil || !t.Live.Layout.Whole {
			continue
		}
		m := mirror{mirrorName(t.Live.Schema.Name), t.Live.ID, p.recorded.Changes[t.Origin.String()]}
		if t.Halted || t.Attempt != "" {
			if slices.ContainsFunc(had, m.sameName) {
				mirrors = append(mirrors, mirror{Name: m.Name})
			}
			continue
		}
		mirrors = append(mirrors, m)
		if !slices.Contains(had, m) || slices.ContainsFunc(p.journal, func(st task) bool { return slices.Contains(st.Origins, t.Origin) }) {
			stale = append(stale, t)
		}
	}
	p.recorded.Mirrors = slices.DeleteFunc(slices.Clone(had), func(m mirror) bool { return slices.ContainsFunc(mirrors, m.sameName) })
	p.dropMirrors()
	p.recorded.Mirrors = mirrors
	for _, t := range stale {
		p.add(t, mirrorName(t.Live.Schema.Name), progress.Halt, action{Mirror: t.Live})
	}
}

func (m mirror) sameName(other mirror) bool { return m.Name == other.Name }

// dropMirrors drops all that are recorded. Those that are still wanted are made again.
func (p *planner) dropMirrors() {
	for _, m := range p.recorded.Mirrors {
		names := []tailrace.Name{m.Name}
		p.journal = append(p.journal, task{Names: names, Actions: []action{{Drop: names}}})
	}
	p.recorded.Mirrors = nil
}

// mirror fills a new table on each shard, and gives it the mirror's name.
func (o *objects) mirror(ctx context.Context, st *Storage) error {
	name, stamp := mirrorName(st.Schema.Name), o.stamp(nil)
	spare := o.defaults.spare(name, "copy_"+progress.Digest(name))
	columns := append(st.viewColumns(), viewColumn{"$version", "stored." + VersionColumn})
	query := selectSQL(columns, st.shownRows(o.store.Cluster, nil, false)+st.withoutStandIns())
	described, err := o.store.Pool.Query(ctx, "DESCRIBE ("+query+")")
	if err != nil {
		return err
	}
	stamp.ID = newID()
	err = o.ddl.Create(ctx, chddl.Replace, spare, chddl.Table{
		Columns: chconn.List(described, func(row []string) string { return chconn.Quote(row[0]) + " " + row[1] }),
		OrderBy: "tuple()", Settings: o.ddl.Settings(), Comment: stamp.String(),
	})
	if err != nil {
		return err
	}
	if err := o.ddl.Exec(ctx, "INSERT INTO "+chconn.QuoteName(spare)+" "+query+" SETTINGS parallel_distributed_insert_select = 0"); err != nil {
		return err
	}
	if err := o.checkMirror(ctx, st, spare); err != nil {
		return err
	}
	if err := o.move(ctx, &move{stamp.ID, name, []tailrace.Name{spare}}); err != nil {
		return err
	}
	return o.ddl.DropSync(ctx, spare)
}

// checkMirror compares each copy with the written replicas, since the server may have read another that was behind.
func (o *objects) checkMirror(ctx context.Context, st *Storage, mirror tailrace.Name) error {
	const sumSQL = "SELECT sum(intHash64(%s)) FROM %s"
	parts, err := o.ddl.Query(ctx, fmt.Sprintf(sumSQL, VersionColumn, st.LiveRows()+st.withoutStandIns()))
	if err != nil {
		return err
	}
	var want uint64
	for _, row := range parts {
		want += number(row[0])
	}
	copies, err := o.ddl.Query(ctx, fmt.Sprintf(sumSQL, "`$version`", chconn.QuoteName(mirror)))
	if slices.ContainsFunc(copies, func(row []string) bool { return number(row[0]) != want }) {
		return errors.New("a replica that was read is behind")
	}
	return err
}
