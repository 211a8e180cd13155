package warehouse

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// Writer is one sink. It takes the batches of any number of streams and lanes, one at a time.
type Writer struct {
	*Sink
	*server
	inserter *inserter
	opened   time.Time
	timing   timing

	streams map[string]*stream
	copies  *copySink
}

// Open returns a writer, which connects when it is first given a batch.
func Open(c Config) (*Writer, error) {
	sink, err := c.Compile()
	if err != nil {
		return nil, err
	}
	store, err := progress.Open(c.Progress)
	if err != nil {
		return nil, err
	}
	return newWriter(sink, store), nil
}

func newWriter(sink *Sink, store *progress.Store) *Writer {
	w := &Writer{Sink: sink, server: &server{store: store, now: time.Now}, opened: time.Now(), timing: usualTiming, streams: map[string]*stream{}}
	w.inserter = &inserter{server: w.server, altered: &alterations{store: store, branch: sink.Branch}}
	w.copies = newCopySink(w.inserter, sink.Branch)
	return w
}

// Close ends the writer.
func (w *Writer) Close() error {
	err := w.Flush()
	for _, s := range w.streams {
		s.close()
	}
	w.copies.close()
	w.store.Close()
	return err
}

// Write applies a batch and records it. It waits out a warehouse that is down or refusing.
func (w *Writer) Write(ctx context.Context, b *tailrace.Batch) error {
	if err := w.Start(ctx, b); err != nil {
		return err
	}
	return w.Flush()
}

// Start is [Writer.Write], but may return before a large batch is recorded. The next call then gives its error.
func (w *Writer) Start(ctx context.Context, b *tailrace.Batch) error {
	s := w.streams[b.Stream]
	if b.Copy != nil || s == nil || s.generation != b.Generation || s.behind == nil {
		if err := w.Flush(); err != nil {
			return err
		}
	}
	if b.Copy != nil {
		return w.copies.write(ctx, b)
	}
	if s == nil || s.generation < b.Generation {
		s.close()
		s = newStream(w, b.Stream, b.Generation)
		w.streams[b.Stream] = s
	}
	if s.abandoned {
		return nil
	}
	admitted, err := s.gate.Admit(b)
	if err != nil {
		return fmt.Errorf("source %w; no transform before the sink may drop or reorder batches", err)
	}
	if !admitted {
		return nil
	}
	return s.unlessGivenUp(s.start(ctx, b))
}

// Flush waits until every batch that was started is recorded.
func (w *Writer) Flush() (err error) {
	for _, s := range w.streams {
		err = errors.Join(err, s.unlessGivenUp(s.flush()))
	}
	return err
}
