package mysqlsource

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/memlimit"
	"github.com/tailrace-io/tailrace/internal/mysql/binlog"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// ErrFiles marks any error of a source that reads files, where waiting cures nothing.
var ErrFiles = errors.New("replay binlog files")

// tendEvery paces what a session does beside reading the log.
const tendEvery = 15 * time.Millisecond

// alertFor is how long after a change a session keeps its pace, so that a run which has caught up ends at once.
const alertFor = time.Second

// core is what most parts of a session work on.
type core struct {
	*upstream
	pos    *position
	tables *tableSet
	out    *outbox
}

// session reads the log from one recorded position until the first fault, on a goroutine of its own, so that it
// decodes the next batch while the sink writes the last. It hands each event to its parts, gives them their turns at
// each transaction boundary, and sends the batches.
//
// A part calls only those that newSession makes before it, and may end the batch only if it is given flush. An event
// is sent before any later row is decoded.
type session struct {
	core
	cancel   context.CancelFunc
	done     chan struct{}
	store    *progress.Store
	nextTend time.Time

	stop         *stopPoint
	copies       *copies
	pages        *pages
	repairs      *repairs
	ancestry     *ancestry
	transactions *transactions
	inbox        *inbox
	watch        *watch
	audit        *audit
	watermark    *watermark
}

func newSession(ctx context.Context, source *Source, store *progress.Store) *session {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	c := core{upstream: source.upstream(ctx, nil), out: newOutbox()}
	c.pos = &position{upstream: c.upstream, out: c.out}
	c.tables = newTableSet(c.pos, c.out)
	s := &session{core: c, cancel: cancel, store: store}
	flush := func() error { return s.flush(false) }

	s.stop = &stopPoint{upstream: c.upstream, pos: c.pos}
	s.copies = &copies{core: c, stop: s.stop}
	s.pages = &pages{core: c, copies: s.copies, flush: flush}
	s.repairs = &repairs{core: c, flush: flush, waiting: map[string]*repair{}}
	s.ancestry = &ancestry{core: c, parents: map[tailrace.Name]Parent{}}
	cascades := &cascades{core: c, ancestry: s.ancestry, repairs: s.repairs}
	rows := &rowEvents{core: c, ancestry: s.ancestry, cascades: cascades, flush: flush, bindings: map[uint64]*binding{}}
	indirect := &indirection{core: c, through: map[tailrace.Name]string{}, asked: map[string]*tailrace.Position{}}
	statements := &statements{core: c, ancestry: s.ancestry, pages: s.pages, indirect: indirect, flush: flush}
	s.transactions = &transactions{
		core: c, stop: s.stop, copies: s.copies, rows: rows, statements: statements, flush: flush, prepared: map[string]*binlog.Spool{},
	}
	s.inbox = &inbox{core: c, store: store, copies: s.copies, pages: s.pages, repairs: s.repairs}
	s.watch = &watch{core: c, flush: flush}
	s.audit = &audit{core: c, ancestry: s.ancestry, rows: rows, indirect: indirect, statements: statements}
	s.watermark = &watermark{core: c}
	return s
}

func (s *session) connect() (err error) {
	if !s.Files() {
		s.server, err = s.Connect(s.ctx)
	}
	return err
}

func (s *session) start(generation uint64, recorded *Recorded) {
	s.out.generation, s.out.from, s.done = generation, recorded.Position, make(chan struct{})
	go func() {
		defer close(s.done)
		sessions.Add(1)
		defer sessions.Add(-1)
		err := s.resume(recorded)
		if err == nil {
			err = s.follow()
		}
		if s.Files() && !errors.Is(err, flow.ErrEnded) {
			err = fmt.Errorf("%w: %w", ErrFiles, err)
		}
		s.out.fail(err)
	}()
}

func (s *session) close() {
	s.cancel()
	if s.done != nil {
		<-s.done
	}
	if s.server != nil {
		s.server.Quit()
	}
	if s.pos.reader != nil {
		s.pos.reader.Close()
	}
	s.pages.close()
	s.transactions.close()
}

func (s *session) follow() error {
	for quiet := false; s.ctx.Err() == nil; {
		e, err := s.pos.reader.Next(s.patience(quiet))
		if errors.Is(err, io.EOF) {
			if s.pos.txn.begun {
				return fmt.Errorf("the log ends within the transaction after %s; copy its last file again, or stop before that",
					s.pos.at.Snapshot())
			}
			return s.end(true)
		}
		quiet = e == nil
		if err == nil && !quiet {
			err = s.transactions.handle(e)
		}
		if errors.Is(err, errAtStop) {
			return s.end(true)
		}
		if err == nil && !s.pos.txn.begun {
			err = s.between(quiet)
		}
		if err != nil {
			return err
		}
	}
	return s.ctx.Err()
}

// patience is how long to wait for an event before seeing to other things.
func (s *session) patience(quiet bool) time.Duration {
	switch {
	case s.out.pending && !quiet:
		return 3 * time.Millisecond
	case s.out.pending || s.copies.active || s.inbox.busy || time.Since(s.out.changed) < alertFor:
		return 15 * time.Millisecond
	}
	return 150 * time.Millisecond
}

// between does all that may be done only at a transaction boundary.
func (s *session) between(quiet bool) error {
	now := time.Now()
	if quiet || now.After(s.nextTend) {
		if s.store.Stopping() {
			return s.end(false)
		}
		if err := s.tend(now, quiet); err != nil {
			return err
		}
	}
	if err := s.pages.readNext(now); err != nil {
		return err
	}
	if err := s.settle(); err != nil {
		return err
	}
	if s.stop.reached(now, quiet) && !s.tables.unfinished() {
		return s.end(true)
	}
	if s.out.due(now, quiet, s.Source) {
		return s.flush(quiet)
	}
	return nil
}

// tend sees to the news from the progress store and from the server.
func (s *session) tend(now time.Time, quiet bool) error {
	s.nextTend = now.Add(tendEvery)
	if err := s.inbox.poll(); err != nil || s.server == nil {
		return err
	}
	if err := s.watch.look(now); err != nil {
		return err
	}
	if err := s.watermark.look(now); err != nil {
		return err
	}
	return s.audit.run(now, quiet)
}

// settle runs the waits that are over, and acts on the requests for copies.
func (s *session) settle() error {
	for {
		if err := s.copies.beginRequested(); err != nil {
			return err
		}
		then := s.pos.nextDue()
		if then == nil {
			return nil
		}
		if err := then(); err != nil {
			return err
		}
	}
}

func (s *session) end(reachedStop bool) error {
	s.out.ended = reachedStop
	if reachedStop {
		s.log.Info("reached the end", "position", s.pos.at.Snapshot().String())
	}
	if err := s.flush(reachedStop); err != nil {
		return err
	}
	return flow.ErrEnded
}

// flush sends what has been collected, waiting for the consumer if need be.
func (s *session) flush(caughtUp bool) error {
	o := s.out
	s.pos.at.Version = max(s.pos.at.Version, s.pos.boundaryVersion())
	batch := &tailrace.Batch{
		Stream: s.Name, Generation: o.generation, Seq: o.seq, From: o.from, To: s.pos.at.Snapshot(),
		Partial: s.pos.txn.begun, CaughtUp: caughtUp, Ended: o.ended, Commits: o.commits, Watermark: s.watermark.at,
	}
	o.rooms = make(map[*table]Room, len(o.builders))
	for _, b := range o.builders {
		b.table.builder, o.rooms[b.table] = nil, Measure(b.rows).times(o.growth(s.Source))
		rows, err := b.plan.Apply(b.rows)
		if err != nil {
			if s.tables.byName[b.table.Origin] == b.table {
				o.tears = append(o.tears, tailrace.Tear{Origin: b.table.Origin, After: o.from.Version})
				s.tables.stop(b.table, fmt.Sprintf("%v; mend its where or set, and run again", err), false)
			}
		} else if rows.Len() > 0 {
			s.repairs.noteChanged(rows)
			batch.Rows = append(batch.Rows, rows)
		}
	}
	for _, c := range o.cascades {
		batch.Cascades = append(batch.Cascades, *c)
	}
	batch.Tears, o.tears = o.tears, nil
	if batch.Partial {
		batch.PartialTime = s.pos.txn.Time
	}
	if err := s.pages.complete(batch); err != nil {
		return err
	}
	batch.Events, batch.Checkpoint.Cursor = o.events, progress.Encode(s.pos.cursor)
	if o.tablesChanged {
		recorded, err := s.recordedTables()
		if err != nil {
			return err
		}
		batch.Checkpoint.Tables = progress.Encode(recorded)
	}
	select {
	case o.batches <- batch:
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
	if o.size > 2*s.BatchBytes { // the consumer has finished with the batch before
		memlimit.Collect()
	}
	o.seq, o.from, o.sent, o.caughtUp = o.seq+1, batch.To, time.Now(), caughtUp
	if o.pending || o.tablesChanged {
		o.changed = o.sent
	}
	o.pending, o.tablesChanged, o.builders, o.size, o.cascades, o.commits, o.events = false, false, nil, 0, nil, nil, nil
	return nil
}

func (s *session) recordedTables() (_ Tables, err error) {
	recorded := Tables{Run: s.store.Run, Tables: s.tables.recorded(), Unique: s.tables.unique(), Labels: s.tables.labels(), Databases: s.tables.databases}
	recorded.Ancestry, err = s.ancestry.relate()
	return recorded, err
}
