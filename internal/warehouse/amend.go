package warehouse

import (
	"context"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
)

// amend changes the tables of a stream that no branch is writing. It takes the writer's place: it finishes the journal,
// and then records and carries out what plan adds. The store's run must hold the lease.
func amend(ctx context.Context, store *progress.Store, name string, plan func(*planner) error) error {
	generation, view, err := store.Claim(ctx, name)
	if err != nil {
		return err
	}
	w := newWriter(&Sink{}, store)
	defer w.copies.close()
	s := newStream(w, name, generation)
	defer s.merger.unlock()
	recorded, err := Recall(view, name)
	if err != nil {
		return err
	}
	s.state.load(recorded)
	if err := s.identify(ctx); err != nil {
		return err
	}
	if err := s.executor.runJournal(ctx); err != nil {
		return err
	}
	p := s.newPlanner(tailrace.Position{}, nil)
	p.version = recorded.Stream.Position.Version
	if err := plan(p); err != nil {
		return err
	}
	p.syncMirrors()
	recorded.Journal, recorded.Done, s.state.changed = p.journal, 0, true
	if err := s.state.record(ctx); err != nil {
		return err
	}
	return s.executor.runJournal(ctx)
}

// askAgain stops writing a table, and has its source give the rows again when that next runs.
func (p *planner) askAgain(t *Table, reason string) {
	kind := progress.Again
	if t.Attempt != "" { // the source would go on with its copy
		kind = progress.Resync
	}
	p.logPause(t)
	p.abandonCopy(t)
	p.refuse(t, kind, reason)
}

// Detach stops the tables of a stream that has left the configuration, so that nothing takes them for current. Should
// the stream come back, it is asked for their rows again.
func Detach(ctx context.Context, store *progress.Store, name string) error {
	return amend(ctx, store, name, func(p *planner) error {
		for _, t := range p.sorted() {
			if t.History == nil {
				p.askAgain(t, tablestate.LeftReason)
				t.Detached = true
			}
		}
		return nil
	})
}
