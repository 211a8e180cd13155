package control

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/source/writtensource"
	"github.com/tailrace-io/tailrace/internal/state/hidden"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
	"github.com/tailrace-io/tailrace/internal/warehouse/layer"
)

// Belongings is what a pipeline has in the warehouse.
type Belongings struct {
	Objects []tailrace.Name
	// Databases are those that it made, and that hold nothing else.
	Databases []string
	Progress  bool
}

// Empty reports whether there is nothing.
func (b Belongings) Empty() bool { return len(b.Objects)+len(b.Databases) == 0 && !b.Progress }

// Written returns the written tables among the objects, which cannot be copied again.
func (b Belongings) Written() (tables []tailrace.Name) {
	for _, name := range b.Objects {
		table, isInput := strings.CutSuffix(name.Table, writtensource.InputSuffix)
		if isInput && !slices.Contains(b.Objects, warehouse.RowsName(name)) { // or else a source has a table of that name
			tables = append(tables, tailrace.Name{Database: name.Database, Table: table})
		}
	}
	return tables
}

func (p *Pipeline) belongings(ctx context.Context) (b Belongings, err error) {
	view, err := p.Store.View(ctx, 0)
	if err != nil {
		return b, err
	}
	b.Progress = slices.ContainsFunc(view.Under(""), func(r *progress.Record) bool { return r.Key != hidden.Key })
	if p.direct() {
		return b, nil
	}
	b.Objects, b.Databases, err = warehouse.Inventory(ctx, p.Store.Cluster, p.Config.Name)
	return b, err
}

// keepMemory returns the keys of the records that outlast a reset: that of what has been hidden, if anything has.
func (p *Pipeline) keepMemory(ctx context.Context) ([]string, error) {
	view := p.Store.Cached()
	m, err := p.memory(view)
	if err != nil {
		// A reset is the remedy for damaged progress.
		slog.Warn("what the pipeline has hidden cannot be read, and is forgotten", "error", err)
		return nil, nil
	}
	if !m.Hides() {
		return nil, nil
	}
	return []string{hidden.Key}, p.Store.Put(ctx, (&hidden.Memory{Gates: m.Gates}).Record(view))
}

// Reset drops what the pipeline has in the warehouse, unless confirm returns an error, and returns what that was. It
// holds the lease meanwhile, so that no run can start.
func (p *Pipeline) Reset(ctx context.Context, confirm func(Belongings) error) (Belongings, error) {
	p.Store.AllowReset()
	if b, err := p.belongings(ctx); err != nil {
		return b, err
	} else if b.Empty() && p.direct() {
		return b, nil
	} else if b.Empty() {
		return b, p.Store.Cluster.Forget(ctx)
	}
	if err := p.Store.Acquire(ctx, false); errors.Is(err, progress.ErrRunning) {
		return Belongings{}, fmt.Errorf("pipeline %q is running; end it first with tailrace stop", p.Config.Name)
	} else if err != nil {
		return Belongings{}, err
	}
	b, err := p.belongings(ctx)
	if err == nil {
		err = confirm(b)
	}
	if err != nil {
		return b, err
	}
	kept, err := p.keepMemory(ctx)
	if err != nil {
		return b, err
	}
	// Progress goes first: if this is interrupted, a run copies afresh, and does not resume into tables that are gone.
	if err := p.Store.Erase(ctx, kept...); err != nil {
		return b, fmt.Errorf("erase the progress: %w", err)
	} else if p.direct() {
		return b, nil
	}
	if err := errors.Join(os.RemoveAll(layer.StateDir(p.Config.LayerDir(), p.Config.Name)), p.Config.ForgetLayers()); err != nil {
		return b, fmt.Errorf("remove the layers' state: %w", err)
	}
	if err := p.Store.DDL.DropSync(ctx, b.Objects...); err != nil {
		return b, err
	}
	// Someone may have put a table into a database while the question was open.
	_, empty, err := warehouse.Inventory(ctx, p.Store.Cluster, p.Config.Name)
	if err != nil {
		return b, err
	}
	b.Databases = slices.DeleteFunc(b.Databases, func(name string) bool { return !slices.Contains(empty, name) })
	for _, name := range b.Databases {
		if err := p.Store.DDL.Exec(ctx, "DROP DATABASE IF EXISTS "+chconn.Quote(name)+" SYNC"); err != nil {
			return b, fmt.Errorf("drop the database %s: %w", name, err)
		}
	}
	return b, p.Store.Cluster.Forget(ctx)
}
