package layer

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/sql/plan"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// A layer in ClickHouse's SQL has no inputs whose changes it could follow. It is built again on a schedule, from the
// result of its query, so its changelog gets each difference as any build's. In between, every step leaves it as it is.

const (
	// MinRefresh is the shortest time between two builds of such a layer.
	MinRefresh = time.Second
	// refreshReason is why it is built again.
	refreshReason = "its refresh is due"
)

// Refreshed reports whether the layer is in ClickHouse's SQL.
func (s Spec) Refreshed() bool { return s.Refresh > 0 }

// Inputs returns the tables whose changes the layer follows.
func (s Spec) Inputs() ([]tailrace.Name, error) {
	switch {
	case !s.Refreshed():
		return s.Definition.Inputs()
	case s.Window != nil || s.Shards > 1 || s.Tick != 0:
		return nil, errors.New("a layer in ClickHouse's SQL takes no window, shards or tick: remove them")
	}
	return nil, nil
}

var qualifiedName = regexp.MustCompile("(`[^`]+`|\"[^\"]+\"|[\\pL\\d_]+)\\s*\\.\\s*(`[^`]+`|\"[^\"]+\"|[\\pL\\d_]+)")

// Mentions returns the names in ClickHouse's SQL that may be those of tables. A changelog's stands for its table's.
func (s Spec) Mentions() (names []tailrace.Name) {
	if !s.Refreshed() {
		return nil
	}
	for _, m := range qualifiedName.FindAllStringSubmatch(s.SQL, -1) {
		table, _, _ := strings.Cut(strings.Trim(m[2], "`\""), "$")
		if name := (tailrace.Name{Database: strings.Trim(m[1], "`\""), Table: table}); name != s.Name && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// ResultName is the name under which [Layer.Bind] needs the schema of a query in ClickHouse's SQL.
func (s Spec) ResultName() tailrace.Name {
	return tailrace.Name{Database: s.Name.Database, Table: s.Name.Table + "$result"}
}

// Describe asks the warehouse for the columns of a query in ClickHouse's SQL.
func (s Spec) Describe(ctx context.Context, pool *chconn.Pool) (*warehouse.Result, error) {
	result, err := warehouse.Describe(ctx, pool, s.ResultName(), s.SQL)
	return result, s.Locate(err)
}

// bindResult returns the plan that passes a result on, and checks its key.
func (s Spec) bindResult(result *tailrace.Schema, zone *time.Location) (*plan.Plan, error) {
	if result == nil {
		return nil, errors.New("it is in ClickHouse's SQL, which only the warehouse can run: give its columns and rows, as for a table")
	}
	scan, err := plan.Scan(result)
	if err != nil {
		return nil, err
	}
	return plan.Finish(scan, plan.Options{Name: s.Name, Key: s.Key, Zone: zone})
}

// rest has a unit that is live or stopped go through the steps, until its refresh is due.
func (r *reader) rest(ctx context.Context) (idle bool, _ error) {
	c := &r.cursor
	if time.Since(c.Refreshed) >= r.Spec.Refresh {
		r.rebuild(refreshReason)
		return false, nil
	} else if c.State != Live {
		return r.await(ctx)
	}
	r.state.close(r.log)
	r.inputs = nil
	if newest := r.steps.newest(); newest.N > c.Step {
		c.Step, c.Ran = newest.N, newest.N
		r.batch()
	}
	return true, nil
}

// beginRefresh begins a build at a step, or else passes over that, and asks for another a second later.
func (r *reader) beginRefresh(ctx context.Context, s *step) (idle bool, _ error) {
	if time.Since(r.unready) < time.Second {
		return true, nil
	}
	if ready, err := r.describe(ctx); err != nil {
		return false, err
	} else if ready {
		return false, r.begin(ctx, s)
	}
	r.cursor.passOver(s.N)
	r.unready, r.cursor.Want = time.Now(), 0
	return true, nil
}

// describe finds the columns of the query, and reports whether all that it reads is there whole.
func (r *reader) describe(ctx context.Context) (ready bool, err error) {
	r.result, err = r.Spec.Describe(ctx, r.store.Pool)
	if chconn.Missing(err) {
		r.cursor.Reason = err.Error()
		return false, nil
	} else if err != nil {
		return false, r.queryFailed(err)
	}
	view, err := r.store.View(ctx, 0)
	if err != nil {
		return false, err
	}
	for _, stream := range view.Streams() {
		tables, err := warehouse.ReadTables(view, stream)
		if err != nil {
			return false, err
		}
		for _, t := range tables {
			if t.Live != nil && t.Attempt != "" && t.Shadow == nil && slices.Contains(r.Spec.Mentions(), t.Live.Schema.Name) {
				r.cursor.Reason = fmt.Sprintf("its input %s is being copied", t.Live.Schema.Name)
				return false, nil
			}
		}
	}
	return true, nil
}

// runQuery gives the operators the whole result, unless they have it.
func (r *reader) runQuery(ctx context.Context) error {
	result := r.result
	if result == nil {
		return nil
	}
	r.result = nil
	err := result.Scan(ctx, r.store.Pool, func(rows *tailrace.Rows) error {
		r.cursor.Read += uint64(rows.Len())
		return r.state.apply(0, rows)
	})
	r.cursor.Refreshed = time.Now()
	if err == nil || errors.Is(err, errState) {
		return err
	} else if chconn.Code(err) == 0 && !errors.Is(err, warehouse.ErrValue) || chconn.Missing(err) {
		return rebuildError{err} // the operators have a part of the rows
	}
	return r.queryFailed(r.Spec.Locate(err))
}

// queryFailed stops the unit until its next refresh, if the warehouse has answered.
func (r *reader) queryFailed(err error) error {
	if chconn.Code(err) == 0 && !errors.Is(err, warehouse.ErrValue) {
		return err
	}
	r.cursor.Refreshed = time.Now()
	return stopError{err}
}
