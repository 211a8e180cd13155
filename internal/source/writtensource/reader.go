package writtensource

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
)

const (
	// The inputs are looked at often just after a statement, and less often the longer they have been quiet.
	shortestPause, longestPause = 10 * time.Millisecond, 200 * time.Millisecond
	// heldEvery is how often a reader that waits for a statement to end shows that it is alive.
	heldEvery = 2 * time.Second
)

type reader struct {
	cursor
	config Config
	store  *progress.Store
	// version is the stream's, and given the cursor of the last batch. That is nil before the first.
	version uint64
	given   []byte
	// caughtUp is the last time before which no statement was left to read.
	givenAt, caughtUp time.Time
	pause             time.Duration

	// checked has the tables whose input is known to be the one that was last read.
	checked map[tailrace.Name]bool
	// ready has each table's next statements that are known to be over, so that a backlog is not listed for every batch.
	ready map[tailrace.Name][]statement
	// large is a statement of which only some pages have been given.
	large *paging
	// turn is the index of the table to look at first.
	turn   int
	tidied time.Time
}

func newReader(c Config, store *progress.Store, start flow.Start) (*reader, error) {
	recorded, settled, err := recall(store.Cached(), c.Name)
	if settled {
		clear(recorded.Undo)
	}
	return &reader{
		config: c, cursor: recorded, store: store, version: start.Position.Version,
		checked: map[tailrace.Name]bool{}, ready: map[tailrace.Name][]statement{},
	}, err
}

func (r *reader) Close() {}

// Serve stops a table that the warehouse no longer writes. What the last batch had for it is read again when it goes on.
func (r *reader) Serve(_ context.Context, request *progress.Request) error {
	name := request.Origin.String()
	t, known := r.Tables[name]
	if !known || t.State == tablestate.Detached {
		return nil
	}
	refused := request.Kind != progress.Resync && request.Reason != tablestate.LeftReason
	if before, changed := r.Undo[name]; changed && refused {
		t.Schema, t.Zone, t.Read = before.Schema, before.Zone, before.Read
	}
	if r.large != nil && r.large.table.Origin == t.Origin {
		r.large = nil
	}
	if refused {
		r.stop(t, request.Reason+"; mend that and start the pipeline again")
	} else {
		t.Detach(request.Reason)
		r.Tables[name] = t
	}
	delete(r.Undo, name)
	delete(r.ready, t.Origin)
	return nil
}

func (r *reader) stop(t table, reason string) tailrace.Event {
	slog.Error("a written table has stopped, and its statements wait in its input", "table", t.Origin.String(), "cause", reason)
	event := t.Stop(t.Read, reason, false)
	r.Tables[t.Origin.String()] = t
	return event
}

func (r *reader) Next(ctx context.Context, wait time.Duration) (*tailrace.Batch, error) {
	view := r.store.Cached()
	recorded, _, err := view.Stream(r.config.Name)
	switch {
	case err != nil:
		return nil, err
	case r.given != nil && (recorded.Busy || !bytes.Equal(recorded.Source, r.given)):
		r.store.Await(ctx, view, wait)
		return nil, nil
	case r.given == nil || len(view.Under(progress.RequestPrefix(r.config.Name))) > 0:
		// An empty batch has the writer finish what the last run left, and lets a request that was served be removed.
		r.Turn++
		return r.give(&tailrace.Batch{Partial: r.large != nil}), nil
	}
	clear(r.Undo)
	var b *tailrace.Batch
	switch {
	case r.Reconciled != r.store.Run:
		b, err = r.reconcile(ctx)
	case r.large != nil:
		b, err = r.nextPage(ctx, r.large)
	default:
		b, err = r.poll(ctx, wait)
	}
	if b == nil || err != nil {
		return nil, err
	}
	return r.give(b), nil
}

func (r *reader) give(b *tailrace.Batch) *tailrace.Batch {
	r.version++
	for _, c := range b.Commits {
		r.version, b.To.Time = max(r.version, c.Version), c.Time
	}
	if b.CaughtUp {
		b.To.Time = r.caughtUp
	}
	r.given, r.givenAt = progress.Encode(r.cursor), time.Now()
	b.To.Version, b.Checkpoint.Cursor = r.version, r.given
	return b
}

// poll returns the next statements of one table. The tables take turns, and one that fails leaves the others theirs.
func (r *reader) poll(ctx context.Context, wait time.Duration) (*tailrace.Batch, error) {
	began := time.Now()
	extents, err := measure(ctx, r.store.Pool, r.config.Tables)
	if err != nil {
		return nil, fmt.Errorf("look for statements: %w", err)
	}
	r.tidy(ctx, extents)
	held, failures := false, []error{}
	for range r.config.Tables {
		r.turn = (r.turn + 1) % len(r.config.Tables)
		name := r.config.Tables[r.turn].Name
		t, last := r.Tables[name.String()], extents[name].last
		if t.State != tablestate.Live || r.checked[name] && last == t.Read.Block {
			continue
		}
		b, waiting, err := r.readTable(ctx, t, last)
		if b != nil {
			r.pause = 0
			return b, nil
		}
		if chconn.Missing(err) {
			err = fmt.Errorf("%w; if it was dropped, start the pipeline again", err)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("read %s: %w", InputName(name), err))
		}
		held = held || waiting
	}
	if len(failures) > 0 {
		return nil, errors.Join(failures...)
	}
	r.pause = min(max(r.pause+r.pause/4, shortestPause), longestPause)
	if err := retry.Sleep(ctx, min(r.pause, wait)); err != nil || held && time.Since(r.givenAt) < heldEvery {
		return nil, err
	}
	if !held {
		r.caughtUp = began
	}
	return &tailrace.Batch{CaughtUp: !held}, nil
}
