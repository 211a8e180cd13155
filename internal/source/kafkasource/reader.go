package kafkasource

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/kafka"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// batchBytes is the size of rows at which a batch is full.
const batchBytes = 8 << 20

type reader struct {
	*Source
	Cursor
	client  *kafka.Client
	decoder *formats.Decoder

	topics map[string][]*partition
	order  []string
	listed time.Time
	// round counts the fetches, and batches those that have been begun.
	round, batches uint64
	// failed is an error that waits for the batch that was gathered before it to be given.
	failed error

	tables     map[tailrace.Name]*Table
	origins    map[string][]tailrace.Name
	unselected map[string][]unselected
	// rewound says that the next batch has to record which of those are left.
	rewound bool
	// configured says that the recorded tables have been brought under this run's configuration.
	configured bool
	requests   []*progress.Request
	// due has the reason for each topic whose copy has yet to begin.
	due map[string]string
	gathered
}

// gathered is the batch in the making.
type gathered struct {
	batch tailrace.Batch
	rows  map[tailrace.Name]*tailrace.Rows
	// altered has the tables with an event in the batch, which can therefore take no more of their rows.
	altered      map[tailrace.Name]bool
	size, taken  int
	commit       tailrace.Commit
	tablesDiffer bool
	// late says that a partition which it has passed over has messages again.
	late bool
}

func newReader(s *Source, start flow.Start) (*reader, error) {
	recorded, err := decodeCheckpoint(s.Name, start.Checkpoint)
	if err != nil {
		return nil, err
	}
	r := &reader{
		Source: s, Cursor: recorded.Cursor, client: &kafka.Client{Endpoint: s.Endpoint},
		decoder: formats.NewDecoder(s.Format, s.DecimalStrings, s.declared),
		topics:  map[string][]*partition{}, tables: map[tailrace.Name]*Table{}, origins: recorded.Origins, unselected: recorded.Unselected,
		due: map[string]string{},
	}
	for _, t := range recorded.Tables.Tables {
		r.tables[t.Schema.Origin] = t
		if err := t.prepare(); err != nil {
			return nil, fmt.Errorf("%w: %w", flow.ErrHalt, err)
		}
	}
	r.rewindSelected()
	return r, nil
}

func (r *reader) Close() { r.client.Close() }

func (r *reader) Next(ctx context.Context, wait time.Duration) (*tailrace.Batch, error) {
	err := r.failed
	r.failed = nil
	if err == nil {
		r.gathered = gathered{rows: map[tailrace.Name]*tailrace.Rows{}, altered: map[tailrace.Name]bool{}}
		r.batches++
		err = r.gather(ctx, wait)
		if err == nil || r.taken+len(r.batch.Events) > 0 || r.tablesDiffer {
			r.failed = err
			return r.finish(), nil
		}
	}
	r.client.Close() // leaders may have moved, and a password changed
	r.listed = time.Time{}
	for _, partitions := range r.topics {
		for _, p := range partitions {
			p.doubted = true
		}
	}
	return nil, err
}

// gather fills a batch. Whatever goes back in a topic, or changes what versions are counted from, ends it.
func (r *reader) gather(ctx context.Context, wait time.Duration) error {
	rewinds := r.Rewinds
	if time.Since(r.listed) > listEvery {
		if err := r.list(ctx); err != nil {
			return err
		}
	}
	if err := r.attend(ctx); err != nil {
		return err
	}
	if len(r.topics)+len(r.due)+len(r.batch.Events) == 0 {
		r.batch.CaughtUp = true
		return retry.Sleep(ctx, wait)
	}
	for began, first := time.Now(), true; len(r.due) == 0 && r.Rewinds == rewinds; first = false {
		idle, err := r.drainAll(ctx)
		if err != nil {
			return err
		}
		if len(r.batch.Events)+len(r.due) > 0 || r.size >= batchBytes || r.late || !first && (idle || time.Since(began) > wait) {
			r.batch.CaughtUp = idle
			break
		}
		patience := time.Duration(0)
		if idle && r.taken == 0 {
			patience = wait
		}
		if err := r.fetch(ctx, patience); err != nil {
			return err
		}
	}
	if len(r.due) > 0 {
		r.batch.CaughtUp = false
		return r.beginCopies(ctx)
	}
	r.endCopies()
	return nil
}

// drainAll reports whether every partition has been read to its end.
func (r *reader) drainAll(ctx context.Context) (idle bool, _ error) {
	if err := r.open(ctx); err != nil {
		return false, err
	}
	idle = true
	for _, topic := range r.order {
		if err := r.drain(r.topics[topic]); err != nil {
			return false, err
		}
		idle = idle && !slices.ContainsFunc(r.topics[topic], func(p *partition) bool { return len(p.queue) > 0 || p.ended == 0 })
	}
	return idle, nil
}

// drain takes a topic's messages in their source's order, for as long as no partition can have an earlier one:
// an empty queue must have been found at its end after the message was fetched.
func (r *reader) drain(partitions []*partition) error {
	for r.size < batchBytes {
		first, certain, err := r.earliest(partitions)
		if first == nil || err != nil {
			return err
		}
		// Our own messages with their schema mean the same in any order.
		m := &first.queue[0]
		if certain <= first.filled && (!m.change.Versioned || !m.change.Described) {
			return nil
		}
		for _, p := range partitions {
			if len(p.queue) == 0 && !m.change.Versioned {
				p.overtaken = r.batches
			}
		}
		switch err := r.apply(first, m.change); {
		case errors.Is(err, errLater):
			return nil
		case err == nil && m.change.Next != nil:
			m.change = m.change.Next
			r.taken++
		default:
			if err := r.pass(first, err); err != nil {
				return err
			}
		}
	}
	return nil
}

// earliest returns the partition whose message comes first, if the batch can take one, and the oldest round in which an empty
// one was found at its end. It passes the messages that change nothing.
func (r *reader) earliest(partitions []*partition) (first *partition, certain uint64, _ error) {
	certain = r.round + 1
	for _, p := range partitions {
		for len(p.queue) > 0 && p.queue[0].change == nil {
			if err := r.pass(p, p.queue[0].err); err != nil {
				return nil, 0, err
			}
		}
		switch {
		case len(p.queue) == 0:
			certain = min(certain, p.ended)
		case p.overtaken == r.batches:
			r.late = true
			return nil, 0, nil
		case first == nil || p.queue[0].change.Precedes(first.queue[0].change):
			first = p
		}
	}
	return first, certain, nil
}

// pass moves on from a partition's first message, unless that could not be read and is not to be skipped.
func (r *reader) pass(p *partition, err error) error {
	if err != nil && !slices.Contains(r.Skip, p.place()) {
		return fmt.Errorf("%w at topic %s, partition %d, offset %d: %w; to leave this message out, add '%s' to the source's skip",
			flow.ErrHalt, p.topic, p.partition, p.next(), err, p.place())
	} else if err != nil {
		slog.Warn("leaving a message out, as skip says", "source", r.Name, "place", p.place(), "cause", err)
	}
	m := p.queue[0]
	p.Deleted, p.Time = 0, m.Time.UnixMilli()
	if m.change != nil && m.change.Op == tailrace.Delete && !m.change.Tombstone {
		p.Deleted = hashKey(m.Key)
	}
	p.queue[0] = incoming{}
	p.queue = p.queue[1:]
	r.taken++
	return nil
}

func (r *reader) noteOffsets() {
	for topic, partitions := range r.topics {
		for i, p := range partitions {
			r.Offsets[topic][i] = p.dealtWith()
		}
	}
}

func (r *reader) finish() *tailrace.Batch {
	b := r.batch
	b.Rows = slices.DeleteFunc(b.Rows, func(rows *tailrace.Rows) bool { return rows.Len() == 0 })
	if len(b.Rows) > 0 {
		if r.commit.Time.IsZero() {
			r.commit.Time = time.Now()
		}
		b.Commits, b.To.Time = []tailrace.Commit{r.commit}, r.commit.Time
	}
	if b.CaughtUp {
		b.To.Time = time.Now()
	}
	r.noteOffsets()
	b.Checkpoint.Cursor = progress.Encode(r.Cursor)
	if r.tablesDiffer || r.rewound {
		b.Checkpoint.Tables = progress.Encode(Tables{r.sorted(), r.origins, r.unselected})
		r.rewound = false
	}
	return &b
}
