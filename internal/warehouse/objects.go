package warehouse

import (
	"context"
	"fmt"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
)

// objects makes, moves and drops a stream's tables and views, and touches none whose stamp is another's.
type objects struct {
	*owner
	// ddl runs one statement of the stream's at a time, whichever process sends it.
	ddl chddl.Server
	// settledViews has those that a query may have found settled.
	settledViews map[tailrace.Name]bool
}

// on returns the same objects on the shards of a server.
func (o *objects) on(ddl chddl.Server) *objects { return &objects{o.owner, ddl, o.settledViews} }

// inTurn calls a function for the objects of one shard after another.
func (o *objects) inTurn(ctx context.Context, do func(*objects) error) error {
	return o.ddl.InTurn(ctx, func(shard chddl.Server) error { return do(o.on(shard)) })
}

// stamp returns the comment for a storage's objects.
func (o *objects) stamp(st *Storage) Stamp {
	if st != nil && st.Member != "" {
		return Stamp{Format: format, Pipeline: o.store.Pipeline}
	}
	return StampOf(o.store.Pipeline, o.name)
}

// claim returns the stamps of those of some objects that exist, or an error if one of them is not the storage's.
func (o *objects) claim(ctx context.Context, st *Storage, names ...tailrace.Name) (map[tailrace.Name]Stamp, error) {
	found, err := Lookup(ctx, o.ddl, names...)
	for _, name := range names {
		if stamp, exists := found[name]; exists && err == nil {
			err = o.stamp(st).Claim(name, stamp)
		}
	}
	return found, err
}

// makeDatabase checks that a storage's public names are free or ours, and makes their database.
func (o *objects) makeDatabase(ctx context.Context, st *Storage) error {
	view := st.Schema.Name
	return o.inTurn(ctx, func(o *objects) error {
		if found, err := o.claim(ctx, st, view, RowsName(view)); err != nil || len(found) > 0 {
			return err
		}
		if err := o.checkDatabase(ctx, view.Database); err != nil {
			return err
		}
		return o.ddl.Exec(ctx, o.createDatabaseSQL(view.Database))
	})
}

// checkDatabase refuses one that only the written replica would have.
func (o *objects) checkDatabase(ctx context.Context, name string) error {
	if o.defaults.service == "" {
		return nil
	}
	rows, err := o.ddl.Query(ctx, "SELECT any(engine) FROM system.databases WHERE name = "+chconn.Literal(name))
	if err != nil {
		return err
	} else if err := o.defaults.service.CheckDatabase(name, rows[0][0]); err != nil {
		return fmt.Errorf("rows %w, since %w", errUnfit, err)
	}
	return nil
}

func (o *objects) createDatabaseSQL(name string) string {
	return "CREATE DATABASE IF NOT EXISTS " + chconn.Quote(name) + " COMMENT " + chconn.Literal(Stamp{Format: format, Pipeline: o.store.Pipeline}.String())
}

// makeTable creates a storage's table, in place of one of ours that has the name and another ID.
func (o *objects) makeTable(ctx context.Context, st *Storage) error {
	stamp := o.stamp(st)
	stamp.ID = st.ID
	if err := o.createTable(ctx, st, st.definition(st.dataFields(), o.defaults, stamp)); err != nil {
		return err
	}
	return o.tune(ctx, &tuning{Storage: st})
}

// createTable replaces only what it has just seen to be ours, so that of two sources that want a free name, one fails.
func (o *objects) createTable(ctx context.Context, st *Storage, definition chddl.Table) error {
	return o.inTurn(ctx, func(o *objects) error {
		found, err := o.claim(ctx, st, st.Table)
		switch stamp, exists := found[st.Table]; {
		case err != nil || exists && stamp.ID == st.ID:
			return err
		case exists:
			return o.ddl.Create(ctx, chddl.Replace, st.Table, definition)
		}
		return o.ddl.Create(ctx, chddl.Refuse, st.Table, definition)
	})
}

func (o *objects) move(ctx context.Context, m *move) error {
	return o.inTurn(ctx, func(o *objects) error { return o.moveOnShard(ctx, m) })
}

func (o *objects) moveOnShard(ctx context.Context, m *move) error {
	found, err := o.claim(ctx, nil, append([]tailrace.Name{m.To}, m.Among...)...)
	if err != nil || found[m.To].ID == m.ID {
		return err
	}
	for name, stamp := range found {
		if _, occupied := found[m.To]; stamp.ID == m.ID && occupied {
			return o.ddl.Exec(ctx, chddl.Exchange(name, m.To))
		} else if stamp.ID == m.ID {
			return o.ddl.Exec(ctx, "RENAME TABLE "+chconn.QuoteName(name)+" TO "+chconn.QuoteName(m.To))
		}
	}
	return fmt.Errorf("rows %w, since the table that was to become %s is gone", errUnfit, m.To)
}

func (o *objects) drop(ctx context.Context, st *Storage, names ...tailrace.Name) error {
	return o.inTurn(ctx, func(o *objects) error {
		found, err := Lookup(ctx, o.ddl, names...)
		for _, name := range names {
			if stamp, exists := found[name]; err == nil && exists && o.stamp(st).Claim(name, stamp) == nil {
				err = o.ddl.Drop(ctx, name)
			}
		}
		return err
	})
}
