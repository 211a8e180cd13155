package mongosource

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
)

const (
	// linger is how long a batch goes on taking changes from a stream that is current and keeps giving more.
	linger = 20 * time.Millisecond
	// unrecorded is more than the versions that one batch takes.
	unrecorded = 1 << 26
)

// reader makes batches. A batch has parts of copies as of the position before it, then transactions, and then events.
// Whatever can fail is done before the cursor moves, so a batch that an error cuts short is still a true one.
type reader struct {
	*Source
	Cursor
	tables map[tailrace.Name]*Table
	// wall is when the last transaction was committed.
	wall time.Time

	// These are nil while there is no connection.
	server  *Server
	stream  *stream
	listing *listing
	reading *reading

	// stride is the most transactions whose documents are looked up together.
	stride int
	// rounds counts the batches since a part of a copy was read, and paced is when the next may be.
	rounds int
	paced  time.Time
	// failed is an error that waits for the batch that was gathered before it to be given.
	failed error
	gathered
}

// gathered is the batch in the making.
type gathered struct {
	batch   tailrace.Batch
	rows    map[*Table]*tailrace.Rows
	changes map[*Table][]change
	// unfit has the tables that those changes cannot be applied to.
	unfit map[*Table]error
	size  int
	// moved says that the cursor has, and tablesDiffer that a table's state has changed.
	moved, tablesDiffer bool
	// recopied says that a table which has given an output rows is copied again.
	recopied bool
}

func newReader(s *Source, start flow.Start) (*reader, error) {
	recorded, err := decodeCheckpoint(s.Name, start.Checkpoint)
	if err != nil {
		return nil, err
	}
	r := &reader{Source: s, Cursor: recorded.Cursor, tables: map[tailrace.Name]*Table{}, wall: start.Position.Time, stride: maxStride}
	r.reset()
	r.Format, r.Cursor.Digest, r.Listed = format, s.Digest(), false
	targets := map[tailrace.Name]tailrace.Name{}
	for _, t := range recorded.Tables {
		r.tables[t.Origin] = t
		if target, selected := r.Route(t.Origin); selected && t.followed() {
			targets[t.Origin] = target
		}
	}
	r.names.Restore(targets)
	for _, t := range recorded.Tables {
		r.reconfigure(t)
	}
	return r, nil
}

func (r *reader) reset() {
	r.gathered = gathered{rows: map[*Table]*tailrace.Rows{}, changes: map[*Table][]change{}, unfit: map[*Table]error{}}
}

func (r *reader) Close() {
	if r.reading != nil {
		r.reading.cancel()
		<-r.reading.done
	}
	if r.stream != nil {
		r.stream.close()
	}
	if r.server != nil {
		r.server.Close()
	}
	r.server, r.stream, r.listing, r.reading = nil, nil, nil, nil
}

func (r *reader) Next(ctx context.Context, wait time.Duration) (*tailrace.Batch, error) {
	err := r.failed
	// A version that does not come from the stream is recorded before any row is counted from it.
	r.failed = nil
	if err == nil && len(r.batch.Events) == 0 && !r.moved {
		err = r.gather(ctx, wait)
	}
	if err != nil {
		r.Close() // the password may have changed, too
	}
	switch {
	case hasCode(err, codeHistoryLost, codeStreamFatal, codeInvalidResumeToken), errors.Is(err, errPutBack):
		err = r.restart(ctx, err)
	case errors.Is(err, ErrUnfit), errors.Is(err, tablestate.ErrOtherServer):
		err = fmt.Errorf("%w: %w", flow.ErrHalt, err)
	case Denied(err):
		err = fmt.Errorf("%w; give the account the role %s", err, r.Grant())
	}
	if err != nil && !r.moved && !r.tablesDiffer {
		return nil, err
	}
	r.failed = err
	batch := r.finish()
	r.readAhead(ctx, batch.CaughtUp)
	return batch, nil
}

func (r *reader) gather(ctx context.Context, wait time.Duration) error {
	if r.server == nil {
		if err := r.connect(ctx); err != nil || r.moved {
			return err
		}
	}
	if err := r.takeParts(); err != nil || len(r.batch.Events) > 0 {
		return err
	}
	if r.moved || r.listing.due(r.Through) {
		wait = 0
	} else if len(r.copying()) > 0 {
		wait = min(wait, time.Until(r.paced))
	}
	if err := r.fill(ctx, wait); err != nil {
		return err
	}
	if err := r.takeChanges(ctx); err != nil {
		return err
	}
	if r.listing.due(r.Through) {
		r.reconcile()
	}
	r.endCopies()
	r.batch.CaughtUp = r.stream.current && len(r.stream.queue) == 0 && (r.stream.open == nil || !r.stream.sharded)
	return nil
}

// fill reads the stream until it has a batch's worth, or all that there is.
func (r *reader) fill(ctx context.Context, wait time.Duration) error {
	s := r.stream
	if len(s.queue) > 0 {
		return nil
	}
	if s.open != nil && !s.sharded {
		wait = 0
	}
	for began := (time.Time{}); ; wait = 0 {
		if err := s.fetch(ctx, wait); err != nil {
			return err
		}
		if began.IsZero() {
			began = time.Now()
		}
		if s.drained || s.queued() >= r.BatchBytes || s.current && time.Since(began) > linger {
			return nil
		}
	}
}

func (r *reader) connect(ctx context.Context) (err error) {
	if r.server, err = r.Connect(ctx); err != nil {
		return err
	}
	from, first := r.Through, r.Through == 0
	if first {
		if from, err = r.server.First(ctx); err != nil {
			return err
		}
	}
	if r.listing, err = r.server.list(ctx); err != nil {
		return err
	}
	if err := r.meetServer(ctx); err != nil {
		return err
	}
	if !first {
		from = r.Through
	}
	if scope := progress.Digest(r.scope); scope != r.Scope {
		// A stream with other events may not know the token, and would count to other versions than a run that crashed.
		r.Scope, r.Token, r.Witness = scope, nil, 0
		if !first {
			r.Version, r.moved = max(r.Version, r.listing.at.version())+unrecorded, true
		}
	}
	if err := r.findWitness(ctx); err != nil {
		return err
	}
	r.stream, err = r.server.newStream(r.Token, from)
	if err != nil || !first {
		return err
	}
	// A start that the oplog no longer has must fail before it is recorded.
	if err := r.stream.fetch(ctx, 0); hasCode(err, codeHistoryLost) && r.Start.Mode == rules.AtTime {
		return fmt.Errorf("%w: the oplog does not reach back to %s; start at a later time, or at initial", flow.ErrHalt, r.Start.Time)
	} else if err != nil {
		return err
	}
	r.reach(&transaction{at: from, wall: from.Wall()})
	for _, c := range r.listing.collections {
		if r.Start.Mode != rules.Initial {
			r.create(r.add(c.Name, ""))
		}
	}
	return nil
}

// First returns the cluster time after which a source that has not begun takes changes.
func (s *Server) First(ctx context.Context) (Time, error) {
	if s.Start.Mode == rules.Earliest {
		return s.Oldest(ctx)
	}
	head, err := s.Head(ctx)
	if err != nil || s.Start.Mode != rules.AtTime {
		return head, err
	}
	if s.Start.Time.After(time.Now()) {
		return 0, fmt.Errorf("%w: the start, %s, has not come yet; give an earlier time", flow.ErrHalt, s.Start.Time)
	}
	return min(head, second(s.Start.Time)), nil
}

// restart goes on from the present, after the server has lost the place at which the stream was.
func (r *reader) restart(ctx context.Context, cause error) error {
	if r.Through == 0 {
		return cause
	}
	server, err := r.Connect(ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	head, err := server.Head(ctx)
	if err != nil {
		return err
	}
	slog.Warn("the change stream cannot be resumed", "source", r.Name, "cause", cause)
	reason := fmt.Sprintf("the oplog no longer has the changes after %s, %s (replSetResizeOplog makes it longer)",
		r.Through, r.Through.Wall().UTC().Format(time.RFC3339))
	if errors.Is(cause, errPutBack) {
		reason = cause.Error()
	}
	r.skipTo(head, reason)
	return nil
}

// skipTo moves the cursor past changes that cannot be read, and has every table copied again.
func (r *reader) skipTo(head Time, reason string) {
	r.reach(&transaction{at: head, wall: head.Wall()})
	r.Listed, r.Gap, r.Witness = false, true, 0
	clear(r.Ahead)
	for _, t := range r.sorted() {
		t.UUID, r.tablesDiffer = "", true
		if t.followed() {
			r.again(t, reason)
		}
	}
}

// reach moves the cursor to the end of a transaction.
func (r *reader) reach(t *transaction) {
	r.Through, r.Token, r.wall, r.moved = t.at, t.token, t.wall, true
}

// nextVersion leaves room for an old image below each version.
func (r *reader) nextVersion(at Time) uint64 {
	r.Version = max(r.Version+2, at.version())
	return r.Version
}

func (r *reader) sorted() []*Table {
	return slices.SortedFunc(maps.Values(r.tables), func(a, b *Table) int { return a.Origin.Compare(b.Origin) })
}

// Serve implements [flow.Server].
func (r *reader) Serve(_ context.Context, request *progress.Request) error {
	r.nextVersion(r.Through) // by which the request is known to have been recorded
	r.moved = true
	switch t := r.tables[request.Origin]; {
	case t == nil || t.State == tablestate.Detached || request.Attempt != "" && request.Attempt != t.Attempt:
	case request.Kind == progress.Resync || request.Kind == progress.Repair:
		r.copy(t, resyncReason)
	case request.Kind == progress.Resume:
		if t.Paused {
			r.copy(t, tablestate.ResumedReason)
		}
	case !t.followed():
	case request.Kind == progress.Pause:
		r.stop(t, tablestate.PausedReason, true)
		t.Paused = true
	case request.Kind == progress.Again:
		r.again(t, request.Reason)
	default:
		r.stop(t, request.Reason, false)
	}
	return nil
}

func (r *reader) finish() *tailrace.Batch {
	r.convert()
	r.followRefill()
	r.Version = max(r.Version, 1)
	maps.DeleteFunc(r.Ahead, func(_ string, until Time) bool { return until <= r.Through })
	b := r.batch
	for _, rows := range r.rows {
		if rows.Len() > 0 {
			b.Rows = append(b.Rows, rows)
		}
	}
	slices.SortFunc(b.Rows, func(x, y *tailrace.Rows) int { return x.Schema.Origin.Compare(y.Schema.Origin) })
	b.To = (tailrace.Position{Version: r.Version, Time: r.wall})
	if b.CaughtUp {
		b.To.Time = time.Now()
	}
	b.Checkpoint.Cursor = progress.Encode(r.Cursor)
	if r.tablesDiffer {
		b.Checkpoint.Tables = progress.Encode(r.sorted())
	}
	r.reset()
	return &b
}
