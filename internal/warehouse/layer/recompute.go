package layer

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/sql/operate"
	"github.com/tailrace-io/tailrace/internal/sql/plan"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// ErrUnsettled says that a layer or an input was being built or altered, so that it is worth asking again.
var ErrUnsettled = errors.New("it or one of its inputs was being built or altered")

// Recompute runs a layer's query afresh over its inputs, as of the last step that its table shows. It gives found the
// changes that lead from that result to the table, and returns the number of rows in the result. Scratch is a folder
// for its state.
func (l *Layer) Recompute(ctx context.Context, store *progress.Store, scratch string, found func(*tailrace.Rows)) (rows uint64, err error) {
	logs, at, err := l.lastCut(ctx, store)
	if err != nil {
		return 0, err
	}
	c, err := recall(store.Cached(), l.Units[0].Stream())
	if err != nil {
		return 0, err
	}
	stored := logs[l.Name].Current().Schema
	b, err := l.bind(catalog.WithLabels(schemas(logs), c.Labels), c.Indexes, len(stored.Key) > 0)
	if err != nil {
		return 0, err
	}
	if !slices.Equal(stored.Columns, b.Schema.Columns) {
		return 0, ErrUnsettled
	}
	var machines [2]*operate.Machine
	for i, p := range []*plan.Plan{b.Plan, plan.Gather(b.Schema, []tailrace.Name{l.Name})} {
		dir, dirErr := os.MkdirTemp(scratch, "verify")
		if dirErr != nil {
			return 0, fmt.Errorf("make a folder for the comparison: %w", dirErr)
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
		if machines[i], err = operate.Open(dir, p, cmp.Or(l.Memory, DefaultMemory)); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, machines[i].Close()) }()
	}
	query, difference, places := machines[0], machines[1], at.Logs
	if err := query.Tick(at.Clock); err != nil {
		return 0, err
	}
	if err := feed(ctx, &snapshots{store: store, peers: l.Units[0].peers(), owner: rand.Text(), inputs: b.Plan.Inputs, places: places}, query); err != nil {
		return 0, err
	}
	err = drainAll(query, func(result *tailrace.Rows) (err error) {
		if result, err = b.finish(result); err != nil {
			return err
		}
		result.Ops, rows = slices.Repeat([]tailrace.Op{tailrace.Delete}, result.Len()), rows+uint64(result.Len())
		return difference.Apply(0, result)
	})
	if err == nil {
		err = feed(ctx, &snapshots{store: store, owner: rand.Text(), inputs: []*tailrace.Schema{b.Schema}, places: places}, difference)
	}
	if err == nil {
		err = drainAll(difference, func(changes *tailrace.Rows) error { found(changes); return nil })
	}
	return rows, err
}

// lastCut returns the changelogs of a layer and of what it reads, and a cursor with a place in each and the
// time, all at one step.
func (l *Layer) lastCut(ctx context.Context, store *progress.Store) (map[tailrace.Name]*warehouse.LogStatus, *cursor, error) {
	view, err := store.ViewWithPeers(ctx, 0, l.Units[0].peers())
	if err != nil {
		return nil, nil, err
	}
	logs, err := findLogs(view, append([]tailrace.Name{l.Name}, l.Reads...)...)
	if err != nil {
		return nil, nil, err
	}
	// The layer's own table is never ahead of a shard, so the first shard's step is the one to wait for.
	c, err := recall(view, l.Units[0].Stream())
	if err != nil {
		return nil, nil, err
	} else if c.State != Live || len(logs) != len(l.Reads)+1 {
		return nil, nil, ErrUnsettled
	}
	for inputs := c.Logs; ; {
		own, err := recall(view, l.Own().Stream())
		if err != nil {
			return nil, nil, err
		}
		found, err := findLogs(view, l.Name)
		log := found[l.Name]
		switch {
		case err != nil:
			return nil, nil, err
		case own.State != Live || log == nil || own.Step >= c.Ran && own.passedOver(c.Ran) || own.Built > c.Ran:
			return nil, nil, ErrUnsettled
		case own.Step >= c.Ran && !log.Busy:
			at := endOf(log)
			if own.Ran > c.Ran {
				at.BSN, err = log.LastBefore(ctx, store.Cluster, log.Head, 0, firstVersion(c.Ran+1))
			}
			logs[l.Name], c.Logs = log, map[string]warehouse.ReaderPlace{l.Name.String(): at.place()}
			maps.Copy(c.Logs, inputs)
			return logs, &c, err
		}
		if owner, err := store.Owner(ctx); err != nil || owner == nil {
			return nil, nil, cmp.Or(err, ErrUnsettled)
		}
		store.Await(ctx, view, pollInterval)
		if view, err = store.View(ctx, 0); err != nil {
			return nil, nil, err
		}
	}
}

func feed(ctx context.Context, from *snapshots, to *operate.Machine) error {
	defer from.close()
	for {
		input, rows, err := from.next(ctx)
		if errors.Is(err, errAltered) {
			return ErrUnsettled
		} else if err != nil || rows == nil {
			return err
		} else if err := to.Apply(input, rows); err != nil {
			return err
		}
	}
}

func drainAll(m *operate.Machine, use func(*tailrace.Rows) error) error {
	for more := true; more; {
		rows, rest, err := m.Drain(pageBytes)
		more = rest
		if err == nil && rows != nil && rows.Len() > 0 {
			err = use(rows)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
