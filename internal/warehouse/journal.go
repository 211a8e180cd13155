package warehouse

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// task is a list of actions that can be run again from its start, as long as no later task has touched its names.
type task struct {
	// Origins are the tables that it is for. If it fails for good, the source is asked for Failure.
	Origins []tailrace.Name      `json:"origins,omitempty"`
	Failure progress.RequestKind `json:"failure,omitempty"`
	// Names are the names at the destination that it concerns.
	Names   []tailrace.Name `json:"names"`
	Actions []action        `json:"actions"`
	// Refusal, in the place of actions, says why the tables are to be copied again.
	Refusal string `json:"refusal,omitempty"`
}

// action is one thing to do in the warehouse. Exactly one field is set.
type action struct {
	SQL string `json:"sql,omitempty"`
	// Claim checks that a storage's public names are free or ours, and makes their database.
	Claim *Storage `json:"claim,omitempty"`
	// Make creates a table, in place of one of ours that has the name and another ID.
	Make *Storage `json:"make,omitempty"`
	// Create replaces a table of the warehouse's own database that holds no rows yet.
	Create *creation `json:"create,omitempty"`
	// View creates or replaces a storage's view.
	View *Storage `json:"view,omitempty"`
	Move *move    `json:"move,omitempty"`
	// Drop drops those of some objects that are ours.
	Drop []tailrace.Name `json:"drop,omitempty"`
	// Delete removes some rows of a table, with all their versions.
	Delete *deletion `json:"delete,omitempty"`
	// Grow makes a merged table hold a member's columns.
	Grow *Storage   `json:"grow,omitempty"`
	Log  *logAction `json:"log,omitempty"`
	Tune *tuning    `json:"tune,omitempty"`
	// Mirror makes the whole copies of a table anew.
	Mirror *Storage `json:"mirror,omitempty"`
	// Rescue keeps the rows of a table that is about to lose them.
	Rescue *Dropped `json:"rescue,omitempty"`
	// Revise fills a history's new table, and At creates or replaces the view of a table at a time, given its history's origin.
	Revise *revision      `json:"revise,omitempty"`
	At     *tailrace.Name `json:"at,omitempty"`
}

type creation struct {
	Name  tailrace.Name `json:"name"`
	Table chddl.Table   `json:"table"`
}

// move gives a name to the table that has an ID and one of some names. What had the name gets that table's.
type move struct {
	ID    string          `json:"id"`
	To    tailrace.Name   `json:"to"`
	Among []tailrace.Name `json:"among"`
}

func sql(format string, args ...any) action { return action{SQL: fmt.Sprintf(format, args...)} }

// executor carries out a stream's journal.
type executor struct {
	*owner
	state     *streamState
	objects   *objects
	merger    *merger
	logWriter *logWriter
	settler   *settler
	// names is held meanwhile, since a name may pass to another table.
	names *sync.Mutex
}

// runJournal carries out the tasks that have not run. It records how far it is only where a task must not be
// followed by a repetition of an earlier one, so that one record serves the creation of hundreds of tables.
func (x *executor) runJournal(ctx context.Context) error {
	r := x.state.recorded
	x.names.Lock()
	defer x.names.Unlock()
	defer x.merger.unlock()
	busy, checked, unrecorded := r.Done < len(r.Journal), false, map[tailrace.Name]bool{}
	if busy {
		x.settler.follow(x.state.sorted(), false)
	}
	for r.Done < len(r.Journal) {
		next := r.Journal[r.Done]
		if x.state.changed || slices.ContainsFunc(next.Names, func(n tailrace.Name) bool { return unrecorded[n] }) {
			if err := x.state.record(ctx); err != nil {
				return err
			}
			checked, unrecorded = false, map[tailrace.Name]bool{}
		}
		if err := x.runTask(ctx, next, checked); err != nil {
			return err
		}
		for _, name := range next.Names {
			unrecorded[name] = true
		}
		r.Done, checked = r.Done+1, true
	}
	if err := x.retry(ctx, func() error { return x.merger.tidyAll(ctx) }); permanent(err) {
		slog.Warn("a merged table keeps columns or types that its members no longer need", "source", x.name, "error", err)
	} else if err != nil {
		return err
	}
	if !busy {
		return nil
	}
	return x.state.record(ctx)
}

func (x *executor) runTask(ctx context.Context, st task, checked bool) error {
	if st.Refusal != "" {
		x.state.refuse(x.state.tables[st.Origins[0]], progress.Again, st.Refusal)
		return nil
	}
	if st.Failure != "" && !slices.ContainsFunc(st.Origins, func(n tailrace.Name) bool { return x.state.tables[n] == nil || !x.state.tables[n].Halted }) {
		x.state.breakLogs(st, errors.New("its table has stopped in the middle of a change"))
		return nil
	}
	err := x.retry(ctx, func() error {
		maxAge := ownedFor
		if !checked {
			maxAge = 0
		}
		checked = false
		for _, a := range st.Actions {
			if err := x.owns(ctx, maxAge); err != nil {
				return err
			}
			if err := x.run(ctx, a); err != nil {
				return fmt.Errorf("change %s: %w", st.Names[0], err)
			}
			maxAge = ownedFor
		}
		return nil
	})
	if !permanent(err) {
		return err
	}
	x.state.breakLogs(st, err)
	if st.Failure == "" {
		slog.Warn("something was left behind in the warehouse", "source", x.name, "error", err)
		return nil
	}
	for _, origin := range st.Origins {
		if t := x.state.tables[origin]; t != nil {
			x.state.refuse(t, st.Failure, err.Error())
		}
	}
	return nil
}

func (x *executor) run(ctx context.Context, a action) error {
	switch {
	case a.Claim != nil:
		return x.objects.makeDatabase(ctx, a.Claim)
	case a.Make != nil:
		return x.objects.makeTable(ctx, a.Make)
	case a.Create != nil:
		return x.objects.ddl.Create(ctx, chddl.Replace, a.Create.Name, a.Create.Table)
	case a.View != nil:
		return x.objects.showTable(ctx, a.View, a.View.viewSQL(x.store.Cluster, false), false)
	case a.Move != nil:
		return x.objects.move(ctx, a.Move)
	case a.Drop != nil:
		return x.objects.drop(ctx, nil, a.Drop...)
	case a.Delete != nil:
		return x.objects.deleteRows(ctx, a.Delete)
	case a.Grow != nil:
		return x.merger.grow(ctx, a.Grow)
	case a.Log != nil:
		return x.logWriter.run(ctx, a.Log)
	case a.Tune != nil:
		return x.objects.tune(ctx, a.Tune)
	case a.Mirror != nil:
		return x.objects.mirror(ctx, a.Mirror)
	case a.Rescue != nil:
		return x.rescue(ctx, a.Rescue)
	case a.Revise != nil:
		return x.objects.inTurn(ctx, func(shard *objects) error { return x.revise(ctx, shard, a.Revise) })
	case a.At != nil:
		return x.objects.showAt(ctx, x.state.tables[*a.At])
	}
	return x.objects.ddl.Exec(ctx, a.SQL)
}
