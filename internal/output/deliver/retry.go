package deliver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

func retryPrefix(stream string) string { return recordPrefix(stream) + "retry/" }

// RetryRequest returns a record that asks a running stream to send its failure log again. The stream looks for one
// with each batch, and removes it when it has done so.
func RetryRequest(stream string) *progress.Record {
	return progress.NewRecord(retryPrefix(stream)+rand.Text(), 1, true)
}

// Retry sends the failure log of a stream that is not running again. The store's run must own the pipeline.
func Retry(ctx context.Context, store *progress.Store, name string, o Options, spec Spec) error {
	generation, _, err := store.Claim(ctx, name)
	if err != nil {
		return err
	}
	s, err := openStream(ctx, store, name, generation, o, spec)
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.resend(ctx); err != nil || s.full() {
		return err
	}
	return flow.Resume(ctx, store, name)
}

func (s *stream) full() bool { return len(s.failures.keys) > s.options.FailureLimit() }

// attend serves the requests to retry, and waits for more while the failure log is too long.
func (s *stream) attend(ctx context.Context) error {
	const pollEvery = 500 * time.Millisecond
	for paused := false; ; {
		view := s.Store.Cached()
		var served []*progress.Record
		for _, request := range view.Under(retryPrefix(s.Stream)) {
			served = append(served, request.Removal())
		}
		var err error
		if len(served) > 0 {
			err = s.resend(ctx)
		}
		if err == nil && paused != s.full() {
			paused = !paused
			err = s.retry(ctx, func() error { return s.show(ctx, paused) })
		}
		if err == nil && len(served) > 0 {
			err = s.retry(ctx, func() error { return s.Store.Put(ctx, served...) })
		}
		if err != nil || !paused {
			return err
		}
		s.Store.Await(ctx, view, pollEvery)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		s.Store.Poll(ctx, pollEvery)
	}
}

func (s *stream) show(ctx context.Context, paused bool) error {
	if !paused {
		slog.Info("an output goes on, since its failure log is short enough again", "output", s.Stream)
		return flow.Resume(ctx, s.Store, s.Stream)
	}
	return flow.Pause(ctx, s.Store, s.Stream, fmt.Errorf("its failure log holds more records than max_failures, which is %d; "+
		"see tailrace failures list, mend the cause, and run tailrace failures retry", s.options.FailureLimit()))
}

// resend sends each record once more, one at a time. No newer change has been sent to its key, or it would be gone.
func (s *stream) resend(ctx context.Context) error {
	if err := s.sendBlocked(ctx); err != nil {
		return err
	}
	return s.eachFailure(ctx, failureFilter{}, func(some []Failure) (writes []Failure, _ error) {
		for _, f := range some {
			if _, known := s.failures.keys[f.id()]; !known { // a writer that was replaced has added it late
				writes = append(writes, f.id().removal())
				continue
			}
			t, c, err := s.reshape(ctx, &f)
			if err == nil && c != nil && c.Refusal == nil {
				c.Retry = clock()
				l := &lane{rest: []Change{*c}, limit: 1}
				err = s.run(ctx, t, l, new(atomic.Int64))
				if len(l.refused) > 0 {
					c = &l.refused[0]
				} else if err == nil {
					s.account.Delivered++
					s.resent[f.id()] = c.Retry
				}
			}
			if err != nil {
				return nil, err
			}
			if c == nil || c.Refusal == nil || errors.Is(c.Refusal, errNowhere) {
				f = f.id().removal()
			} else {
				f.Reason = c.Refusal.Error()
			}
			writes = append(writes, f)
		}
		return writes, nil
	})
}
