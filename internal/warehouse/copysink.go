package warehouse

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// copySink writes the ranges that lanes read, each as one insert, and records those that arrived whole. It never
// retries: a lane reads again what it does not see recorded.
type copySink struct {
	*inserter
	branch string
	// ctx outlives the calls to write, as an insert does.
	ctx    context.Context
	cancel context.CancelFunc

	ranges    map[string]*copyRange
	reporters map[string]*progress.Reporter
	backoff   retry.Backoff
}

// copyRange is a range of which some batches have been sent.
type copyRange struct {
	stream, attempt string
	read, next      uint64
	rows            uint64
	inserts         dealing
}

func newCopySink(in *inserter, branch string) *copySink {
	ctx, cancel := context.WithCancel(context.Background())
	return &copySink{
		inserter: in, branch: branch, ctx: ctx, cancel: cancel,
		ranges: map[string]*copyRange{}, reporters: map[string]*progress.Reporter{},
	}
}

func (c *copySink) close() {
	c.cancel()
	for key := range c.ranges {
		c.abort(key)
	}
}

func (c *copySink) abort(key string) {
	if r := c.ranges[key]; r != nil {
		r.inserts.abort()
		delete(c.ranges, key)
	}
}

func (c *copySink) write(ctx context.Context, b *tailrace.Batch) error {
	defer context.AfterFunc(ctx, c.cancel)()
	key := progress.CopyKey(b.Stream, b.Copy.Attempt, b.Copy.Slice)
	if b.Seq == 0 {
		c.abort(key)
		c.ranges[key] = &copyRange{stream: b.Stream, attempt: b.Copy.Attempt, read: b.Copy.Read}
	}
	r := c.ranges[key]
	if r == nil || r.read != b.Copy.Read || r.next != b.Seq {
		return nil
	}
	r.next++
	t, err := c.tableOf(ctx, b.Stream, r.attempt, time.Hour, 0)
	if t != nil {
		err = c.send(ctx, key, r, t.target(), b)
	}
	if t == nil || err != nil || b.Copy.Done != nil {
		c.abort(key)
	}
	if c.reporters[b.Stream] == nil {
		c.reporters[b.Stream] = c.store.Reporter(b.Stream, "writer "+c.branch)
	}
	switch reporter := c.reporters[b.Stream]; {
	case progress.Final(err) || ctx.Err() != nil:
		return err
	case permanent(err) && t != nil:
		// The source passes this over if the table is gone because the copy was abandoned.
		halt := progress.Request{Kind: progress.Halt, Origin: t.Origin, Attempt: r.attempt, Reason: fmt.Sprintf("the warehouse refused its copy: %v", err)}
		_ = c.store.Put(ctx, halt.Record(b.Stream)) // or else the range is read, and refused, again
	case err != nil:
		reporter.Failed(ctx, fmt.Errorf("write a copy: %w", err))
		return retry.Sleep(ctx, min(c.backoff.Next(), time.Second))
	case b.Copy.Done != nil:
		c.backoff = retry.Backoff{}
		reporter.Recovered(ctx)
	}
	return nil
}

// tableOf returns the table that an attempt is copying, or nil if it has been abandoned. It looks in views of the
// given ages.
func (c *copySink) tableOf(ctx context.Context, stream, attempt string, maxAges ...time.Duration) (*Table, error) {
	for _, maxAge := range maxAges {
		view, err := c.store.View(ctx, maxAge)
		if err != nil {
			return nil, err
		}
		tables, err := ReadTables(view, stream)
		if err != nil {
			return nil, err
		}
		for key, r := range c.ranges {
			if r.stream == stream && r.attempt != attempt && copiedBy(tables, r.attempt) == nil {
				c.abort(key)
			}
		}
		if t := copiedBy(tables, attempt); t != nil {
			return t, c.identify(ctx)
		}
	}
	return nil, nil
}

func copiedBy(tables []*Table, attempt string) *Table {
	if i := slices.IndexFunc(tables, func(t *Table) bool { return t.Attempt == attempt && t.target() != nil }); i >= 0 {
		return tables[i]
	}
	return nil
}

// sendBlock adds to a range's inserts, and starts those that it must. A first copy goes to a public name, which a rename may
// have given to another table. That is recorded before it is done, so an attempt that still stands once the server has
// found the table has the right one.
func (c *copySink) sendBlock(ctx context.Context, r *copyRange, to *Storage, block []chconn.Column) error {
	begun, err := c.dealOn(c.ctx, &r.inserts, to.Table, to, block)
	if err != nil || !begun || to.Table != RowsName(to.Schema.Name) || to.Table.Database == progress.Database {
		return err
	}
	t, err := c.tableOf(ctx, r.stream, r.attempt, 0)
	if err == nil && t == nil {
		return fmt.Errorf("rows %w, since their copy was abandoned", errUnfit)
	}
	return err
}

func (c *copySink) send(ctx context.Context, key string, r *copyRange, to *Storage, b *tailrace.Batch) error {
	e, release := c.encoder()
	defer release()
	for _, rows := range b.Rows {
		if err := fits(to, rows); err != nil {
			return err
		} else if rows.Len() == 0 {
			continue
		}
		block := e.block(to, rows)
		if to.keyless() {
			numbers := make([]uint64, rows.Len())
			for i := range numbers {
				numbers[i] = r.rows + uint64(i)
			}
			block = append(block, chconn.Numbers(rowColumn, numbers...),
				chconn.Numbers(readColumn, slices.Repeat([]uint64{r.read}, rows.Len())...))
		}
		r.rows += uint64(rows.Len())
		if r.rows > backlogRate {
			noteRush()
		}
		if err := c.sendBlock(ctx, r, to, block); err != nil {
			return err
		}
	}
	if b.Copy.Done == nil {
		return nil
	}
	if err := r.inserts.finish(); err != nil {
		return err
	}
	return c.store.Put(ctx, append(c.altered.records(b.Stream), &progress.Record{Key: key, Revision: b.Copy.Range, Value: b.Copy.Done})...)
}
