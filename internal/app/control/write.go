package control

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/app/dml"
	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/source/writtensource"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
	"github.com/tailrace-io/tailrace/internal/warehouse/layer"
)

// Written is what became of a statement on a written table.
type Written struct {
	Rows int `json:"rows"`
	// Readable is false where no run is alive. The statement is then stored for the next.
	Readable bool `json:"readable"`
}

// ErrNotWritten says that a table is not Tailrace's, so that a statement on it is ClickHouse's business.
var ErrNotWritten = errors.New("is not a written table")

var errNotRunning = errors.New("the pipeline is not running")

// writtenSource returns the one that declares a table, or nil.
func (p *Pipeline) writtenSource(name tailrace.Name) *writtensource.Driver {
	for _, s := range p.Sources {
		if d, ok := s.Driver.(*writtensource.Driver); ok && d.Declared(name) != nil {
			return d
		}
	}
	return nil
}

// Write carries out a statement on a written table, and returns once it can be read there or no run is alive. Data is for
// a statement that wants some.
func (p *Pipeline) Write(ctx context.Context, st *dml.Statement, data string) (Written, error) {
	from := p.writtenSource(st.Table)
	if from == nil {
		return Written{}, p.whyNotWritten(ctx, st.Table)
	} else if st.Err != nil {
		return Written{}, st.Err
	}
	w := &tableWriter{Pipeline: p, source: from.Name, declared: from.Declared(st.Table), alive: time.Now()}
	rows, err := w.store(ctx, st, data)
	if errors.Is(err, writtensource.ErrStopped) {
		return Written{}, fmt.Errorf("nothing was written, since %w", err)
	} else if err != nil {
		return Written{}, fmt.Errorf("%s: %w", st.Table, err)
	}
	if rows > 0 {
		err = w.awaitInput(ctx)
	}
	if err != nil && !errors.Is(err, errNotRunning) {
		return Written{}, fmt.Errorf("the statement is stored, and must not be repeated, but cannot be read yet: %w", err)
	}
	return Written{rows, err == nil}, nil
}

func (p *Pipeline) whyNotWritten(ctx context.Context, name tailrace.Name) error {
	found, err := warehouse.Lookup(ctx, p.Store.Cluster, name)
	switch stamp := found[name]; {
	case err != nil:
		return err
	case stamp.Pipeline == "" || strings.Contains(name.Table, "$") || name.Database == progress.Database:
		return fmt.Errorf("%s %w", name, ErrNotWritten)
	case stamp.Pipeline != p.Config.Name:
		return fmt.Errorf("%s belongs to the pipeline %q, and only that can write it", name, stamp.Pipeline)
	case layer.IsStream(stamp.Source):
		return fmt.Errorf("%s is a layer, which always equals its SELECT: change the tables that it reads", name)
	}
	return fmt.Errorf("%s is replicated, or no longer declared, so it cannot be written here: change it at its source; "+
		"only the tables that a source with the url warehouse:// declares take INSERT, UPDATE and DELETE", name)
}

// tableWriter carries out one statement.
type tableWriter struct {
	*Pipeline
	source   string
	declared *tailrace.Schema
	// owner is the run that lived when that was last asked, and alive is when one last did, or the statement began.
	owner        *progress.Lease
	asked, alive time.Time
}

// store puts a statement into the table's input, and returns the number of its rows.
func (w *tableWriter) store(ctx context.Context, st *dml.Statement, data string) (int, error) {
	schema, err := w.awaitTable(ctx)
	if err != nil {
		return 0, err
	}
	if st.Op != tailrace.Insert {
		// Each of these sees what those before it have done, so that two which add to a value both count.
		lock, err := w.Store.DDL.Lock(ctx, "tailrace-sql-"+st.Table.String())
		if err != nil {
			return 0, err
		}
		defer lock.Release()
		if err := w.awaitInput(ctx); err != nil {
			return 0, fmt.Errorf("nothing was written, since UPDATE and DELETE must see the statements before them, and %w", err)
		}
	}
	zone, _ := time.LoadLocation(w.Config.TimeZone) // it has been loaded
	rows, err := st.Rows(ctx, dml.Target{Pool: w.Store.Pool, Schema: schema, Zone: zone}, data)
	if err != nil || rows.Len() == 0 {
		return 0, err
	}
	return rows.Len(), writtensource.Insert(ctx, w.Store.Pool, schema, rows)
}

// awaitTable returns the schema that the table has, once a run that is starting has compared it with its declaration.
func (w *tableWriter) awaitTable(ctx context.Context) (*tailrace.Schema, error) {
	s, err := w.await(ctx, func(s writtensource.Standing) bool {
		return w.declared.Equal(s.Schema) && s.Stopped == nil || w.owner != nil && s.Run == w.owner.Run && s.Settled
	})
	switch {
	case err != nil && !errors.Is(err, errNotRunning):
		return nil, err
	case s.Stopped != nil:
		return nil, s.Stopped
	case s.Schema == nil:
		return nil, errors.New("it has not been made yet: start tailrace run with this configuration")
	}
	return s.Schema, nil
}

// awaitInput returns once all that the input has now can be read in the table.
func (w *tableWriter) awaitInput(ctx context.Context) error {
	last, err := writtensource.LastBlock(ctx, w.Store, w.declared)
	if err != nil {
		return err
	}
	s, err := w.await(ctx, func(s writtensource.Standing) bool {
		return s.Settled && (s.Applied >= last || s.Stopped != nil || s.Schema == nil)
	})
	if err == nil && s.Applied < last {
		return fmt.Errorf("the table takes no statements now: %w", errors.Join(s.Stopped, errors.New("see tailrace status")))
	}
	return err
}

// await returns the table's standing once that is good enough, or with errNotRunning once no run has lived for a while.
func (w *tableWriter) await(ctx context.Context, enough func(writtensource.Standing) bool) (s writtensource.Standing, _ error) {
	for began := time.Now(); ; {
		view, err := w.Store.View(ctx, 0)
		if err == nil {
			s, err = writtensource.Recall(view, w.source, w.declared.Name)
		}
		if err == nil && enough(s) {
			return s, nil
		}
		if err == nil && time.Since(w.asked) > ownerEvery {
			w.owner, err = w.Store.Owner(ctx)
			w.asked = time.Now()
		}
		switch {
		case err != nil:
			return s, err
		case w.owner != nil && time.Since(w.owner.Since) > time.Minute && view.Get(progress.StreamKey(w.source)) == nil:
			return s, errors.New("the run that is alive does not have its source: start the pipeline again with this configuration")
		case w.owner != nil:
			w.alive = time.Now()
		case time.Since(w.alive) > startGrace:
			return s, errNotRunning
		}
		if err := retry.Sleep(ctx, min(max(10*time.Millisecond, time.Since(began)/10), 250*time.Millisecond)); err != nil {
			return s, err
		}
	}
}
