package mongosource

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
)

// behindRounds is how many batches a stream that is behind gets for each that has parts of copies, so that the oplog
// does not run away from it.
const behindRounds = 4

// reading is the parts of some copies, which are read while the batch before them is written.
type reading struct {
	parts  []*part
	cancel context.CancelFunc
	done   chan struct{}
}

// part is the next stretch of one copy.
type part struct {
	// table is as it was when the reading began.
	table Table
	// Copy and at start as where the copy and the collection are, and end as where the part leaves them.
	Copy
	at   Time
	rows *tailrace.Rows
	// failure may pass, and unfit does not.
	failure, unfit error
}

// copying returns the tables that have documents left to read.
func (r *reader) copying() []*Table {
	var tables []*Table
	for _, t := range r.tables {
		if t.State == tablestate.Copying && r.Listed && r.Copies[t.Attempt].Until == 0 {
			tables = append(tables, t)
		}
	}
	slices.SortFunc(tables, func(a, b *Table) int { return a.Origin.Compare(b.Origin) })
	return tables
}

// readAhead starts to read the parts that the next batch begins with.
func (r *reader) readAhead(ctx context.Context, caughtUp bool) {
	tables := r.copying()
	r.rounds++
	if r.server == nil || r.reading != nil || len(tables) == 0 || time.Now().Before(r.paced) || !caughtUp && r.rounds < behindRounds {
		return
	}
	tables, limit := tables[:min(len(tables), r.Copy.Parallelism)], r.Copy.RangeRows
	if rate := r.Copy.RowsPerSecond; rate > 0 {
		limit = min(limit, max(rate/len(tables)/2, 1))
	}
	ctx, cancel := context.WithCancel(ctx)
	started, server := &reading{cancel: cancel, done: make(chan struct{})}, r.server
	var group sync.WaitGroup
	for _, t := range tables {
		p := &part{table: *t, Copy: r.Copies[t.Attempt], at: max(r.Through, r.Ahead[t.Origin.String()])}
		started.parts = append(started.parts, p)
		group.Go(func() { p.failure = p.read(ctx, server, limit) })
	}
	go func() {
		defer close(started.done)
		group.Wait()
	}()
	r.reading, r.rounds, r.paced = started, 0, time.Now()
}

func (p *part) read(ctx context.Context, server *Server, limit int) error {
	name := p.table.Origin
	if p.After == nil {
		estimate, err := server.client.Database(name.Database).Collection(name.Table).EstimatedDocumentCount(ctx)
		p.Estimate = uint64(max(estimate, 0))
		if err != nil {
			return err
		}
	}
	var changes []change
	for size := 0; len(changes) < limit && size < server.BatchBytes && p.Until == 0; {
		documents, at, err := server.scan(ctx, name, p.After, limit-len(changes), p.at)
		if err != nil {
			return err
		}
		p.at = at
		if len(documents) == 0 {
			p.Until = at
			break
		}
		for _, document := range documents {
			next := change{document: document, version: p.table.Version, fresh: true}
			next.key, p.unfit = keyOf(document.Lookup(IDColumn))
			if n := len(changes); p.unfit == nil && n > 0 && changes[n-1].key == next.key {
				p.unfit = errTwins(next.key)
			}
			if p.unfit != nil {
				return nil
			}
			changes, size = append(changes, next), size+len(document)
		}
		if p.After, err = bson.Marshal(bson.M{IDColumn: documents[len(documents)-1].Lookup(IDColumn)}); err != nil {
			return err
		}
	}
	p.Rows += uint64(len(changes))
	p.rows, p.unfit = p.table.plan.rows(changes)
	return nil
}

// takeParts adds what has been read of the copies to the batch, in which nothing else may be yet.
func (r *reader) takeParts() (failure error) {
	if r.reading == nil {
		return nil
	}
	<-r.reading.done
	r.reading.cancel()
	parts := r.reading.parts
	r.reading = nil
	for _, p := range parts {
		switch t := r.tables[p.table.Origin]; {
		case t == nil || t.State != tablestate.Copying || t.Attempt != p.table.Attempt:
		case p.failure != nil:
			failure, r.paced = p.failure, time.Now().Add(time.Second)
		case p.unfit != nil:
			r.fail(t, p.unfit)
		default:
			if rate := r.Copy.RowsPerSecond; rate > 0 {
				r.paced = r.paced.Add(time.Duration(p.Rows-r.Copies[t.Attempt].Rows) * time.Second / time.Duration(rate))
			}
			if p.at > r.Through {
				r.Ahead[t.Origin.String()] = p.at
			}
			r.rows[t], r.Copies[t.Attempt], r.moved = p.rows, p.Copy, true
		}
	}
	return failure
}

// endCopies ends those that have read everything, as of a time that the stream has reached.
func (r *reader) endCopies() {
	if len(r.Copies) == 0 {
		return
	}
	r.convert() // which may stop a table
	for _, t := range r.sorted() {
		if c := r.Copies[t.Attempt]; t.State == tablestate.Copying && c.Until != 0 && c.Until <= r.Through {
			slog.Info("copied a collection", "table", t.Origin.String(), "rows", c.Rows)
			r.announce(t, t.EndCopy())
		}
	}
}
