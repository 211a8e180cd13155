package changelog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// Span is a reading of one changelog that records no progress.
type Span struct {
	// Table is database.table.
	Table string `json:"table"`
	// After is the BSN to start after, or with AsOf the one to give the table's rows at. The default is the oldest.
	After *uint64 `json:"after,omitempty"`
	AsOf  bool    `json:"as_of,omitempty"`
	// Through is the last BSN. The default is the last that is published, or with Follow none.
	Through *uint64                `json:"through,omitempty"`
	Follow  bool                   `json:"follow,omitempty"`
	Filter  warehouse.RecordFilter `json:"filter,omitzero"`
	// AfterTime and ThroughTime, where they are set, stand for the last BSN that was committed by then.
	AfterTime   time.Time `json:"after_time,omitzero"`
	ThroughTime time.Time `json:"through_time,omitzero"`
}

// bsnAt returns the BSN that a time stands for, or else the one that is given.
func (s Span) bsnAt(ctx context.Context, store *progress.Store, entry Entry, at time.Time, given *uint64) (*uint64, error) {
	if at.IsZero() {
		return given, nil
	}
	bsn, known, err := entry.LastAt(ctx, store.Cluster, entry.Head, at)
	if err == nil && !known && (s.AsOf || entry.Head.Min > 1) {
		err = fmt.Errorf("%s %w: the changelog of %s does not reach back so far; give a later time, or a BSN from %d on",
			at.Format(time.RFC3339Nano), ErrRange, entry.Name, entry.Head.Min-1)
	}
	return &bsn, err
}

// Each calls a function with the span's batches, and with the records that their rows are, if they are.
func (s Span) Each(ctx context.Context, store *progress.Store, do func(*tailrace.Batch, *warehouse.Records) error) (err error) {
	directory := NewDirectory(store)
	entry, err := directory.Find(ctx, s.Table)
	directory.Close()
	if err != nil {
		return err
	}
	if s.After, err = s.bsnAt(ctx, store, entry, s.AfterTime, s.After); err != nil {
		return err
	}
	if s.Through, err = s.bsnAt(ctx, store, entry, s.ThroughTime, s.Through); err != nil {
		return err
	}
	c := Config{
		Stream: rand.Text(), Tables: []string{rules.Only(entry.Name)},
		Start: After, BSN: entry.Head.Min - 1, Filter: s.Filter, Through: s.Through,
	}
	if s.After != nil {
		c.BSN = *s.After
	}
	switch {
	case s.AsOf:
		c.Start, c.Through = AsOf, &c.BSN
	case c.Through == nil && !s.Follow:
		c.Through = &entry.Head.Max
	}
	if s.Follow {
		c.Through, err = nil, entry.Holds(c.BSN, c.BSN)
	} else {
		err = entry.Holds(c.BSN, *c.Through)
	}
	if err != nil {
		return err
	}
	for _, shard := range s.Filter.Shards {
		if shard < 0 || shard >= entry.Shards {
			return fmt.Errorf("shard %d %w: the changelog of %s has the shards 0 to %d", shard, ErrRange, entry.Name, entry.Shards-1)
		}
	}
	r, err := NewReader(c, store, nil)
	if err != nil {
		return err
	}
	defer r.Close()
	if s.AsOf {
		defer func() {
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
			defer cancel()
			err = errors.Join(err, r.Discard(last))
		}()
	}
	return r.each(ctx, s.Follow, do)
}

// each reads to the end. A reader that is patient waits out a warehouse that is down.
func (r *Reader) each(ctx context.Context, patient bool, do func(*tailrace.Batch, *warehouse.Records) error) error {
	policy := retry.Policy{
		Permanent: func(err error) bool {
			return !patient || err == io.EOF || ctx.Err() != nil || flow.Permanent(err) //nolint:errorlint // as below
		},
		Failed: func(_ context.Context, err error) { slog.Warn("will try again", "error", err) },
	}
	for ctx.Err() == nil {
		var b *tailrace.Batch
		err := policy.Do(ctx, func() (err error) { b, err = r.Next(ctx, time.Second); return err })
		if err == io.EOF { //nolint:errorlint // a wrapped one is a lost connection
			return nil
		}
		if err == nil && b != nil && !b.CaughtUp {
			err = do(b, r.Records)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}
