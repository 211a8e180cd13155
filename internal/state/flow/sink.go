package flow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/base/sequence"
	"github.com/tailrace-io/tailrace/internal/sql/cascade"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// Destination is the part of a sink that knows its system.
type Destination interface {
	// Deliver returns nil once the batch has been acknowledged. After an error it is given the same batch again,
	// unless that is an ErrHalt or an ErrFatal. Its context ends soon after the run is asked to stop.
	Deliver(ctx context.Context, b *tailrace.Batch) error
	Close()
}

// Accountant is a Destination that keeps its own record of a stream, which starts with [Counters].
type Accountant interface {
	// Account returns what to record with the batch of a stream that was delivered last.
	Account(stream string) any
}

// Counters is what a Sink records of a stream, as [progress.Stream.Sink].
type Counters struct {
	Delivered uint64 `json:"delivered"`
}

// drainTime is how long a delivery may go on once the run has been asked to stop.
const drainTime = 3 * time.Second

// Sink gives the batches of any number of streams to a Destination.
type Sink struct {
	store   *progress.Store
	to      Destination
	streams map[string]*sinkStream
}

type sinkStream struct {
	gate sequence.Gate
	// over says that a batch was not delivered, so that no later one may be.
	over     bool
	opened   bool
	counters Counters
	reporter *progress.Reporter
}

// NewSink returns a sink, which owns the destination.
func NewSink(at tailrace.Progress, to Destination) (*Sink, error) {
	store, err := progress.Open(at)
	if err != nil {
		return nil, err
	}
	return &Sink{store: store, to: to, streams: map[string]*sinkStream{}}, nil
}

// Close ends the sink.
func (s *Sink) Close() error {
	s.to.Close()
	s.store.Close()
	return nil
}

// Write delivers a batch and records it. While the destination is down, or after it has refused the batch for good,
// Write holds the source back until the run ends.
func (s *Sink) Write(ctx context.Context, b *tailrace.Batch) error {
	st := s.streams[b.Stream]
	if st == nil || (b.Copy == nil && st.gate.Generation < b.Generation) {
		st = &sinkStream{gate: sequence.Gate{Generation: b.Generation}, reporter: s.store.Reporter(b.Stream, "writer")}
		s.streams[b.Stream] = st
	}
	if st.over {
		return nil
	}
	if b.Copy == nil {
		admitted, err := st.gate.Admit(b)
		if err != nil {
			return fmt.Errorf("%w; put transforms.Order before the sink", err)
		}
		if !admitted {
			return nil
		}
	}
	draining, release := UntilStopped(ctx, s.store, drainTime)
	defer release()
	err := st.retry(draining, func() error { return s.deliver(draining, st, b) })
	if err == nil {
		err = st.retry(draining, func() error { return s.record(draining, st, b) })
	}
	if errors.Is(err, ErrHalt) {
		if st.retry(draining, func() error { return halt(draining, s.store, b.Stream, err) }) == nil {
			<-draining.Done()
		}
	}
	st.over = err != nil
	if draining.Err() != nil {
		return ctx.Err() // the next run repeats the batch
	}
	return err
}

// UntilStopped returns a context that ends some time after the run has been asked to stop.
func UntilStopped(parent context.Context, store *progress.Store, after time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	go func() {
		for retry.Sleep(ctx, 200*time.Millisecond) == nil {
			store.Poll(ctx, PollEvery)
			if store.Stopping() {
				_ = retry.Sleep(ctx, after) // either way it is time
				cancel()
			}
		}
	}()
	return ctx, cancel
}

func (st *sinkStream) retry(ctx context.Context, do func() error) error {
	err := retry.Policy{Permanent: Permanent, Failed: st.reporter.Failed}.Do(ctx, do)
	if err == nil {
		st.reporter.Recovered(ctx)
	}
	return err
}

func (s *Sink) deliver(ctx context.Context, st *sinkStream, b *tailrace.Batch) error {
	if b.Copy != nil {
		return s.to.Deliver(ctx, b)
	}
	if err := errors.Join(cascade.Refuse(b), RefuseOmissions(b, nil)); err != nil {
		return fmt.Errorf("%s %w: %w", b.Stream, ErrFatal, err)
	}
	if !st.opened {
		view, err := s.store.View(ctx, 0)
		if err != nil {
			return err
		}
		if err := view.CheckFirst(b); err != nil {
			return err
		}
		recorded, _, err := view.Stream(b.Stream)
		if err != nil {
			return err
		}
		if recorded.Position.Version != b.From.Version {
			return fmt.Errorf("%s %w: it does not start from recorded progress; give each sink a source of its own, with the same progress",
				b.Stream, ErrFatal)
		}
		_ = json.Unmarshal(recorded.Sink, &st.counters) // there are none at first
		st.opened = true
	}
	if err := s.store.Owns(ctx, b.Stream, st.gate.Generation, 4*PollEvery); err != nil {
		return err
	}
	return s.to.Deliver(ctx, b)
}

func (s *Sink) record(ctx context.Context, st *sinkStream, b *tailrace.Batch) error {
	if part := b.Copy; part != nil {
		if part.Done == nil {
			return nil
		}
		return s.store.Put(ctx, &progress.Record{Key: progress.CopyKey(b.Stream, part.Attempt, part.Slice), Revision: part.Range, Value: part.Done})
	}
	counters, revision := st.counters, progress.Revision(b.Generation, b.Seq+1)
	for _, rows := range b.Rows {
		for _, op := range rows.Ops {
			if op != tailrace.UpdateBefore {
				counters.Delivered++
			}
		}
	}
	var account any = counters
	if accountant, own := s.to.(Accountant); own {
		account = accountant.Account(b.Stream)
	}
	stream := s.store.StreamAfter(b)
	stream.Sink = progress.Encode(account)
	records := []*progress.Record{progress.NewRecord(progress.StreamKey(b.Stream), revision, stream)}
	if b.Checkpoint.Tables != nil {
		records = append(records, progress.NewRecord(progress.TablesKey(b.Stream), revision, progress.Tables{Source: b.Checkpoint.Tables}))
	}
	err := s.store.Put(ctx, records...)
	if err == nil {
		st.counters = counters
	}
	return err
}
