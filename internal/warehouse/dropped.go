package warehouse

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// usualKeepDropped is how long the rows of a DROP or TRUNCATE are kept, unless an option says otherwise.
const usualKeepDropped = 24 * time.Hour

// Dropped is the rows that a table had before its last DROP or TRUNCATE that removed any.
type Dropped struct {
	// Storage has the table's own schema, and a table that shares the files which that had.
	Storage *Storage  `json:"storage"`
	Until   time.Time `json:"until"`
}

func (d *Dropped) view() tailrace.Name { return suffixed(d.Storage.Schema.Name, "$dropped") }

func (p *planner) keepDropped(t *Table) {
	if t.Live == nil {
		return
	}
	kept, keep := *t.Live, usualKeepDropped
	if chosen := p.Layout(kept.Schema.Name).KeepDropped; chosen != nil {
		keep = *chosen
	}
	kept.Table = tailrace.Name{Database: progress.Database, Table: "dropped_" + newID()}
	d := &Dropped{&kept, time.Now().Add(keep)}
	if keep > 0 && p.tableNamed(d.view()) == nil && checkNameLength(suffixed(kept.Schema.Name, "d")) == nil {
		p.add(t, kept.Schema.Name, "", action{Rescue: d})
	}
}

// rescue links a table's parts into another, which takes no time and no space until they are removed from the first.
func (x *executor) rescue(ctx context.Context, d *Dropped) error {
	st := d.Storage
	from, to := chconn.QuoteName(RowsName(st.Schema.Name)), chconn.QuoteName(st.Table)
	if _, err := x.objects.claim(ctx, st, RowsName(st.Schema.Name)); err != nil {
		return err
	}
	rows, err := x.store.Cluster.Query(ctx, fmt.Sprintf("SELECT '' FROM %s WHERE %s = 1 AND %s LIMIT 1", from, SignColumn, st.Filter()))
	if err != nil || len(rows) == 0 {
		return err
	}
	err = x.objects.ddl.Create(ctx, chddl.Replace, st.Table, chddl.Table{Like: RowsName(st.Schema.Name), Comment: x.objects.stamp(nil).String()})
	if err != nil {
		return err
	}
	err = x.objects.ddl.InTurn(ctx, func(shard chddl.Server) error {
		// Servers before 24.10 cannot attach all partitions at once.
		partitions, err := shard.Query(ctx, "SELECT DISTINCT _partition_id FROM "+from)
		for _, id := range partitions {
			if err == nil {
				err = shard.Exec(ctx, "ALTER TABLE "+to+" ATTACH PARTITION ID "+chconn.Literal(id[0])+" FROM "+from)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := x.objects.showDropped(ctx, d); err != nil {
		return err
	}
	r := x.state.recorded
	if i := slices.IndexFunc(r.Dropped, func(earlier *Dropped) bool { return earlier.view() == d.view() }); i >= 0 {
		if earlier := r.Dropped[i].Storage.Table; earlier != st.Table {
			err = x.objects.drop(ctx, nil, earlier)
		}
		r.Dropped = slices.Delete(r.Dropped, i, i+1)
	}
	r.Dropped, x.state.changed = append(r.Dropped, d), true
	return err
}

func (o *objects) showDropped(ctx context.Context, d *Dropped) error {
	st := d.Storage
	return o.showBeside(ctx, st.Schema.Name, d.view(), selectSQL(st.viewColumns(), st.AllLiveRows(o.store.Cluster))+o.defaults.viewSettings(false))
}

func (p *planner) expireDropped() {
	p.recorded.Dropped = slices.DeleteFunc(p.recorded.Dropped, func(d *Dropped) bool {
		if time.Now().Before(d.Until) {
			return false
		}
		objects := []tailrace.Name{d.Storage.Table}
		if p.tableNamed(d.view()) == nil {
			objects = append(objects, d.view())
		}
		// Before all else, which may give the view newer rows.
		p.journal = slices.Insert(p.journal, 0, task{Names: []tailrace.Name{d.Storage.Schema.Name}, Actions: []action{{Drop: objects}}})
		return true
	})
}
