package mysqlsource

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/sql/shape"
)

// batchEvery paces batches under a steady load. Each costs the warehouse a part for every table that it touches.
const batchEvery = 125 * time.Millisecond

// outbox collects the next batch, and hands it to the consumer. While the consumer is busy the batch grows, up to a
// limit at which the reader waits; so batches are small when they can be and large when they must, and memory is
// bounded.
type outbox struct {
	batches chan *tailrace.Batch
	err     error
	hungry  atomic.Bool

	generation, seq uint64
	from            tailrace.Position
	// sent is when the last batch went, and changed the last that had anything to record.
	sent, changed time.Time
	pace          *rate.Limiter
	// rooms has the tables of the last batch only, so that what is reserved stays within the size of one.
	rooms map[*table]Room

	// pending says that there is something to record, and tablesChanged that the tables' state is part of it.
	pending, tablesChanged bool
	caughtUp, ended        bool
	builders               []*builder
	size                   int
	cascades               []*tailrace.Cascade
	commits                []tailrace.Commit
	tears                  []tailrace.Tear
	events                 []tailrace.Event
}

// builder holds one table's rows, as they were decoded.
type builder struct {
	table *table
	plan  *shape.Plan
	rows  *tailrace.Rows
}

func newOutbox() *outbox {
	return &outbox{batches: make(chan *tailrace.Batch), pace: rate.NewLimiter(rate.Every(batchEvery), 8)}
}

func (o *outbox) take(ctx context.Context, wait time.Duration) (*tailrace.Batch, error) {
	o.hungry.Store(true)
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case batch, more := <-o.batches:
		o.hungry.Store(false)
		if !more {
			return nil, o.err
		}
		return batch, nil
	case <-timer.C:
		return nil, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (o *outbox) fail(err error) {
	o.err = err
	close(o.batches)
}

// due reports whether the batch should go now, at a transaction boundary.
func (o *outbox) due(now time.Time, quiet bool, source *Source) bool {
	age, heartbeat := now.Sub(o.sent), source.Heartbeat
	switch {
	case o.tablesChanged || o.size >= source.mostBytes():
		return true
	case !o.hungry.Load():
		return false
	case o.size >= source.BatchBytes:
		return true
	case !o.pending:
		return quiet && (age >= heartbeat || (!o.caughtUp && age >= batchEvery))
	case quiet || age >= batchEvery:
		return o.pace.AllowN(now, 1)
	}
	return false
}

// growth is how many times larger the next batch may be. After one that has grown while its consumer was busy, it is likely to
// reach the limit, and buffers that got there step by step would leave several times their size in garbage.
func (o *outbox) growth(source *Source) float64 {
	if o.size < source.BatchBytes*5/4 {
		return 1
	}
	return max(1, float64(source.mostBytes())/float64(o.size))
}

// rowsOf returns where a table's rows go, with room for as many as it had last time.
func (o *outbox) rowsOf(t *table) *tailrace.Rows {
	if t.builder == nil {
		rows := tailrace.NewRows(t.plan.Input)
		o.rooms[t].Reserve(rows)
		t.builder = &builder{t, t.plan, rows}
		o.builders = append(o.builders, t.builder)
	}
	return t.builder.rows
}

// sessions counts those of this process that are open.
var sessions atomic.Int64

// mostBytes is the size at which a batch is cut although its consumer is busy.
func (s *Source) mostBytes() int {
	if !s.BatchGrows {
		return s.BatchBytes
	}
	return max(s.BatchBytes, backlogBytes/int(max(sessions.Load(), 1)))
}
