package warehouse

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/sequence"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// parallelInserts is the number of tables that are written at once. A small insert mostly waits for its syncs.
const parallelInserts = 16

// stream is the writer of one generation of one stream. It takes each batch through its parts, in the order that keeps
// the tables exact.
type stream struct {
	*owner
	sink      *Sink
	gate      sequence.Gate
	abandoned bool
	// behind gives the outcome of a batch that is being written in the background, which alone may touch the parts
	// below. It is nil where there is none. ahead is the forecast for the batch after that.
	behind chan error
	ahead  map[tailrace.Name]forecast

	state     *streamState
	objects   *objects
	inserter  *inserter
	logWriter *logWriter
	merger    *merger
	executor  *executor
	cascader  *cascader
	auditor   *auditor
	settler   *settler
	expiry    *expiry
	pacer     *pacer
	upkeep    *upkeep
}

func newStream(w *Writer, name string, generation uint64) *stream {
	o, names := &owner{w.server, name, generation, w.store.Reporter(name, "writer")}, new(sync.Mutex)
	s := &stream{owner: o, sink: w.Sink, inserter: w.inserter}
	s.objects = &objects{o, w.store.DDL.Serial("tailrace-ddl-" + w.store.Pipeline + "-" + name), map[tailrace.Name]bool{}}
	s.settler = &settler{owner: o, timing: w.timing, tables: map[tailrace.Name]*settledTable{}}
	s.state = &streamState{owner: o, altered: w.inserter.altered}
	s.logWriter = &logWriter{owner: o, state: s.state, objects: s.objects, inserter: s.inserter, passes: map[string]*pass{}}
	s.merger = &merger{owner: o, state: s.state, objects: s.objects, settler: s.settler, untidy: map[tailrace.Name]*Storage{}}
	s.executor = &executor{owner: o, state: s.state, objects: s.objects, merger: s.merger, logWriter: s.logWriter, settler: s.settler, names: names}
	s.cascader = &cascader{
		owner: o, state: s.state, inserter: s.inserter, logWriter: s.logWriter,
		outcomes: newNotes(s.objects, "cascades_"), postponed: newNotes(s.objects, "postponed_"), missed: map[string]bool{},
	}
	s.auditor = &auditor{owner: o, state: s.state, objects: s.objects, merger: s.merger, logWriter: s.logWriter, settler: s.settler}
	s.expiry = &expiry{lastRound: map[string]time.Time{}}
	s.pacer = &pacer{owner: o, state: s.state, written: map[tailrace.Name]bool{}}
	s.upkeep = &upkeep{owner: o, state: s.state, auditor: s.auditor, settler: s.settler, timing: w.timing, opened: w.opened, names: names}
	return s
}

// newPlanner returns a planner for a batch that ends at a position, with the tasks that its rows have called for.
func (s *stream) newPlanner(end tailrace.Position, tasks []task) *planner {
	return &planner{
		Sink: s.sink, streamState: s.state, objects: s.objects, inserter: s.inserter, merger: s.merger, logWriter: s.logWriter,
		expiry: s.expiry, journal: tasks, time: end.Time, binlog: end.File != "" || end.ByGTID,
	}
}

// close ends the stream's upkeep. The stream may be nil.
func (s *stream) close() {
	if s != nil {
		s.upkeep.close()
	}
}

// start writes a batch, but returns early from one that has had a head start.
func (s *stream) start(ctx context.Context, b *tailrace.Batch) error {
	starts := headStarts{}
	s.startEarly(ctx, b, starts, func(origin tailrace.Name) forecast { return s.ahead[origin] })
	if err := s.flush(); err != nil {
		starts.abort()
		return err
	}
	s.confirm(starts)
	s.startEarly(ctx, b, starts, s.forecastOf)
	s.ahead = starts.after()
	if len(s.ahead) == 0 {
		return s.write(ctx, b, starts)
	}
	behind := make(chan error, 1)
	s.behind = behind
	go func() { behind <- s.write(ctx, b, starts) }()
	return nil
}

// unlessGivenUp returns the error of a batch, unless the run is stopping. The stream then ignores all later ones.
func (s *stream) unlessGivenUp(err error) error {
	if errors.Is(err, errGivenUp) {
		s.abandoned = true
		return nil
	}
	return err
}

// flush waits for the batch that is being written in the background, if there is one.
func (s *stream) flush() (err error) {
	if s.behind != nil {
		err, s.behind, s.ahead = <-s.behind, nil, nil
	}
	return err
}

func (s *stream) write(ctx context.Context, b *tailrace.Batch, starts headStarts) error {
	defer starts.abort()
	if s.state.recorded == nil {
		if err := s.open(ctx, b); err != nil {
			return err
		}
	}
	if err := s.retry(ctx, func() error { return s.auditor.findReplaced(ctx, b) }); err != nil {
		return err
	}
	if err := s.fitDates(ctx, b); err != nil {
		return err
	}
	tasks, err := s.writeRows(ctx, b, starts)
	if err != nil {
		return err
	}
	missed, err := s.cascader.completeCopies(ctx, b)
	if err != nil {
		return err
	}
	journal, err := s.newPlanner(b.To, tasks).plan(ctx, b)
	if err != nil {
		return err
	}
	journal = append(journal, s.cascader.refusals(missed)...)
	r := s.state.recorded
	r.Stream = s.store.StreamAfter(b)
	r.Digest = s.sink.Digest()
	if b.Checkpoint.Tables != nil {
		r.source, s.state.changed = b.Checkpoint.Tables, true
	}
	if len(journal) > 0 || s.state.changed {
		r.Journal, r.Done, s.state.changed = journal, 0, true
	}
	changed := s.state.changed
	if err := s.state.record(ctx); err != nil {
		return err
	}
	if err := s.executor.runJournal(ctx); err != nil {
		return err
	}
	if err := s.cascader.dropSpentNotes(ctx, b); err != nil {
		return err
	}
	s.upkeep.update(ctx, changed)
	return s.pacer.pace(ctx, b)
}

// writeRows stores a batch's changes, with those that cascade from them, and returns the tasks that they call for.
func (s *stream) writeRows(ctx context.Context, b *tailrace.Batch, starts headStarts) (tasks []task, _ error) {
	b, err := s.withOmitted(ctx, b)
	if err != nil {
		return nil, err
	}
	f := s.cascader.newFinder()
	if err := f.loseContradicted(ctx, b); err != nil {
		return nil, err
	}
	for b != nil {
		part, rest, err := s.cascader.weave(ctx, b, f)
		if err != nil {
			return nil, err
		}
		if part, err = s.withHistories(ctx, part); err != nil {
			return nil, err
		}
		additions := s.logWriter.additions(part)
		if err := s.insertAll(ctx, part, additions, starts); err != nil {
			return nil, err
		}
		tasks, b = append(tasks, s.logWriter.completeAdditions(additions)...), rest
	}
	return tasks, nil
}

// open starts from recorded progress, which must be where the source started.
func (s *stream) open(ctx context.Context, first *tailrace.Batch) error {
	var recorded *Recorded
	err := s.retry(ctx, func() error {
		view, err := s.store.View(ctx, 0)
		if err == nil {
			recorded, err = Recall(view, s.name)
		}
		if err == nil {
			err = s.cascader.open(ctx)
		}
		if err != nil {
			return err
		}
		return s.identify(ctx)
	})
	if err != nil {
		return err
	}
	if err := s.retry(ctx, func() error { return s.owns(ctx, ownedFor) }); err != nil {
		return err
	}
	if err := s.store.Cached().CheckFirst(first); err != nil {
		return err
	}
	if at := recorded.Stream.Position; at.Version != first.From.Version {
		return fmt.Errorf("source %s starts from %s, but the warehouse is at %s; give Read and Write the same progress",
			s.name, first.From, at)
	}
	s.state.load(recorded)
	s.state.changed = true
	if recorded.Changes == nil {
		recorded.Changes = map[string]uint64{}
	}
	for _, l := range recorded.Logs {
		s.sink.configureLog(l)
	}
	for _, t := range s.state.tables {
		if t.Live != nil && t.Live.Member != "" {
			s.merger.touch(t.Live)
		}
	}
	if err := s.executor.runJournal(ctx); err != nil {
		return err
	}
	if err := s.awaitPolicies(ctx); err != nil {
		return err
	}
	if err := s.retry(ctx, func() error { return s.auditor.findMissing(ctx) }); err != nil {
		return err
	}
	if first.From.Version > 0 && first.From.Server != first.To.Server {
		return s.auditor.findUnrecorded(ctx, first.From)
	}
	return nil
}

// insertAll writes the rows of each table.
func (s *stream) insertAll(ctx context.Context, b *tailrace.Batch, additions map[tailrace.Name]*addition, starts headStarts) error {
	all := b.Rows
	done, failures := make([]bool, len(all)), make([]error, len(all))
	err := s.retry(ctx, func() error {
		if err := s.owns(ctx, ownedFor); err != nil {
			return err
		}
		var group errgroup.Group
		group.SetLimit(parallelInserts)
		for i, rows := range all {
			if t := s.state.tables[rows.Schema.Origin]; !done[i] && t.target() != nil && rows.Len() > 0 {
				group.Go(func() error {
					stored, err := starts[t.Origin].finish(additions[t.Origin])
					if !stored && err == nil {
						err = s.apply(ctx, t, additions[t.Origin], b, rows)
					}
					if err != nil && !permanent(err) {
						return fmt.Errorf("write %s: %w", rows.Schema.Name, err)
					}
					done[i], failures[i] = true, err
					return nil
				})
			}
		}
		return group.Wait()
	})
	if err != nil {
		return err
	}
	for i, rows := range all {
		t := s.state.tables[rows.Schema.Origin]
		if t == nil {
			return fmt.Errorf("source %s: rows of %s came before any event that starts the table", s.name, rows.Schema.Origin)
		} else if failures[i] != nil {
			if t.Attempt == "" {
				s.state.breakUnion(t.Live, "the warehouse refused its rows")
			}
			s.state.refuse(t, progress.Again, fmt.Sprintf("the warehouse refused its rows: %v", failures[i]))
		} else if done[i] {
			changes := rows.Len() - count(rows.Ops, tailrace.UpdateBefore)
			s.settler.count(t.target().Table, changes)
			if t.History == nil {
				s.state.recorded.Changes[t.Origin.String()] += uint64(changes)
			}
		}
	}
	return nil
}

// apply writes one table's rows, and their records first.
func (s *stream) apply(ctx context.Context, t *Table, a *addition, b *tailrace.Batch, rows *tailrace.Rows) (err error) {
	to := t.target()
	if err := fits(to, rows); err != nil {
		return err
	}
	if to.Schema.Upserts && !to.keyless() && (a != nil || to.moves()) {
		if rows, err = s.inserter.trueImages(ctx, to, rows); err != nil {
			return err
		}
	}
	if a != nil {
		if err := s.logWriter.appendRecords(ctx, a, to, b, rows); permanent(err) {
			a.failure = err
		} else if err != nil || to.Schema.Upserts {
			return err
		}
	}
	if rows.Len() == 0 {
		return nil
	}
	if t.History != nil && !to.Schema.Upserts {
		rows = withEarlierOldImages(rows)
	}
	return s.inserter.insert(ctx, t, rows)
}

// awaitPolicies holds the stream while a policy is missing. A task that needs one, once in the journal, would hold it
// even after the configuration was mended.
func (s *stream) awaitPolicies(ctx context.Context) error {
	return s.retry(ctx, func() error {
		lacking, err := s.sink.CheckPolicies(ctx, s.store.Cluster)
		if denied(err) {
			return nil
		}
		return errors.Join(append(lacking, err)...)
	})
}
