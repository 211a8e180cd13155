package flow

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// PollEvery is how often the progress store is read for what other processes wrote.
const PollEvery = 500 * time.Millisecond

// ErrEnded is how a [Feed] says that it is finished for good, which an io.EOF from a connection is not.
var ErrEnded = errors.New("the stream has ended")

// Feed is what a [Loop] reads from.
type Feed struct {
	Stream string
	// Lane names a branch that works beside the stream's reader. It is empty for the reader, whose end is the stream's.
	Lane string
	// Read returns the next batch, or nil when there is none within wait. After an error that is neither ErrEnded,
	// ErrHalt nor fatal it is called again, a little later each time, until it has called [Loop.Recovered].
	Read func(ctx context.Context, wait time.Duration) (*tailrace.Batch, error)
	// Fatal returns what to end the run with for an error of Read, or nil if the run can go on.
	Fatal func(context.Context, error) error
	// Drains says that Read is still called once the run has been asked to stop, until it returns an error.
	Drains bool
}

// Loop is what every branch that reads has in common: it outlasts faults, shows them in the pipeline's status, and
// ends when the run is asked to stop. It never waits longer than its caller allows, even between attempts.
type Loop struct {
	feed      Feed
	store     *progress.Store
	reporter  *progress.Reporter
	backoff   retry.Backoff
	notBefore time.Time
	halted    bool
	// partial says that the last batch ended within a transaction, and gave that the last call returned it.
	partial, gave bool
}

// NewLoop returns a loop. The store stays the caller's.
func NewLoop(store *progress.Store, feed Feed) *Loop {
	return &Loop{feed: feed, store: store, reporter: store.Reporter(feed.Stream, cmp.Or(feed.Lane, "reader"))}
}

// Next returns the next batch, nil when there is none within wait, or io.EOF at the end.
func (l *Loop) Next(ctx context.Context, wait time.Duration) (*tailrace.Batch, error) {
	l.store.Poll(ctx, PollEvery)
	pause := time.Until(l.notBefore)
	resting := !l.partial && l.store.Cached().Paused(l.feed.Stream)
	gave := l.gave
	l.gave = false
	switch {
	case gave && (resting || l.store.Stopping() && !l.feed.Drains): // a sink finishes its batch once there is no other
		return nil, nil
	case l.store.Stopping() && (!l.feed.Drains || l.halted || resting || pause > 0):
		return nil, l.finish(ctx)
	case resting:
		if l.feed.Lane == "" {
			_ = l.store.Rest(ctx, l.feed.Stream) // the next call tries again
		}
		return nil, retry.Sleep(ctx, min(wait, PollEvery))
	case l.halted:
		return nil, retry.Sleep(ctx, wait)
	case pause > 0:
		return nil, retry.Sleep(ctx, min(pause, wait))
	}
	batch, err := l.feed.Read(ctx, wait)
	if err != nil {
		return nil, l.failed(ctx, err)
	} else if batch != nil {
		l.partial, l.gave = batch.Partial, true
	}
	return batch, nil
}

// failed returns nil for an error that the loop outlasts.
func (l *Loop) failed(ctx context.Context, err error) error {
	if errors.Is(err, ErrEnded) {
		return l.finish(ctx)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if fatal := l.feed.Fatal(ctx, err); fatal != nil {
		return fatal
	}
	if errors.Is(err, ErrHalt) {
		l.halted = halt(ctx, l.store, l.feed.Stream, err) == nil
	} else {
		l.reporter.Failed(ctx, err)
	}
	l.notBefore = time.Now().Add(l.backoff.Next())
	return nil
}

// Recovered is how the feed says that it works, which a call that gives no error need not show.
func (l *Loop) Recovered(ctx context.Context) {
	l.backoff = retry.Backoff{}
	l.reporter.Recovered(ctx)
}

func (l *Loop) finish(ctx context.Context) error {
	if l.feed.Lane == "" {
		_ = l.store.SetFinished(ctx, l.feed.Stream, true) // or else the lease runs out by itself
	}
	return io.EOF
}
