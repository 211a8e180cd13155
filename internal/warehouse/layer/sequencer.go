package layer

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

const (
	// pollInterval is how soon what another process has recorded is seen.
	pollInterval = 200 * time.Millisecond
	// A step costs each layer a few inserts, so steps are at least stepEvery apart. While a layer that is at work
	// lags, they are slowStepEvery apart, since a larger step nets more.
	stepEvery     = 120 * time.Millisecond
	slowStepEvery = time.Second
	// heartbeat is how often an idle sequencer shows that it is alive.
	heartbeat = 5 * time.Second
)

// SequencerConfig describes the sequencer of a pipeline. It travels with a job as JSON.
type SequencerConfig struct {
	Progress tailrace.Progress `json:"progress"`
	// Tables has those of the pipeline's own sources.
	Tables  []tailrace.Name `json:"tables"`
	Streams []string        `json:"streams"`
	Reads   progress.Reads  `json:"reads,omitempty"`
	// Ticks has those of the layers that read the clock, and Zone is theirs.
	Ticks []time.Duration `json:"ticks,omitempty"`
	Zone  string          `json:"zone,omitempty"`
}

// Sequencer describes the branch that numbers the steps of the layers.
func (g Graph) Sequencer(at tailrace.Progress) SequencerConfig {
	c := SequencerConfig{Progress: at, Tables: g.ownTables(), Reads: g.Reads(), Ticks: g.ticks()}
	for _, l := range g {
		c.Streams, c.Zone = append(c.Streams, l.Streams()...), l.Own().Zone
	}
	return c
}

// OpenSequencer returns a source that records steps, and yields no batch.
func OpenSequencer(c SequencerConfig) (*flow.Source, error) {
	return flow.NewSource(c.Progress, StepStream, func(ctx context.Context, store *progress.Store, start flow.Start) (flow.Reader, error) {
		recorded, err := decodeLedger(start.Cursor)
		if err == nil {
			err = retire(ctx, store, c.Streams, c.Reads)
		}
		if err != nil {
			return nil, err
		}
		s := &sequencer{SequencerConfig: c, store: store, generation: store.Cached().Generation(StepStream), ledger: recorded, judged: map[tailrace.Name]bool{}}
		if s.clocks, err = newClocks(c.Zone, c.Ticks); err != nil {
			return nil, err
		}
		for _, name := range c.Reads.Peers() {
			s.peers = append(s.peers, &peerCutter{store: store.Peer(name), tables: c.Reads[name], ends: map[tailrace.Name]stepEnd{}})
		}
		return s, s.checkOwn(ctx)
	})
}

type sequencer struct {
	SequencerConfig
	store              *progress.Store
	generation, writes uint64
	ledger             ledger
	issued, sent       time.Time
	// unsent is a write that may or may not have arrived, and so must be repeated as it is.
	unsent []*progress.Record

	clocks []clock
	peers  []*peerCutter
	// judged has the peers' tables that have been found fit or unfit to be read.
	judged map[tailrace.Name]bool
	// lent has the tables that steps include for the sake of other pipelines, as of lentAt.
	lent   []tailrace.Name
	lentAt time.Time
}

func (s *sequencer) Close() {}

func (s *sequencer) Next(ctx context.Context, wait time.Duration) (*tailrace.Batch, error) {
	if s.unsent != nil {
		return nil, s.send(ctx)
	}
	if err := retry.Sleep(ctx, time.Until(s.issued.Add(stepEvery))); err != nil {
		return nil, err
	}
	if err := s.lend(ctx); err != nil {
		return nil, err
	}
	view, err := s.store.View(ctx, pollInterval)
	if err != nil {
		return nil, err
	}
	next, err := s.cut(ctx, view)
	if err != nil {
		return nil, err
	}
	newest := s.ledger.newest()
	needed, wanted, lagging := next.N, false, false
	for _, stream := range s.Streams {
		c, err := recall(view, stream)
		if err != nil {
			return nil, err
		} else if c.State != "" {
			needed, wanted = min(needed, c.Step+1), wanted || c.Want > newest.N
			lagging = lagging || c.State == Live && c.Step+4 < newest.N && time.Since(view.Get(progress.StreamKey(stream)).Updated) < heartbeat
		}
	}
	same := maps.Equal(next.Positions, newest.Positions) && next.Until.Equal(newest.Until)
	if !wanted && (same || lagging && time.Since(s.issued) < slowStepEvery) {
		if time.Since(s.sent) > heartbeat {
			return nil, s.record(ctx)
		}
		s.store.Await(ctx, view, min(wait, pollInterval))
		return nil, nil
	}
	s.issue(next, needed)
	return nil, s.record(ctx)
}

// cut returns the next step. The tables of a stream whose writer is busy stay as they were, all of them.
func (s *sequencer) cut(ctx context.Context, view *progress.View) (step, error) {
	newest := s.ledger.newest()
	next := step{N: newest.N + 1, Positions: map[string]position{}}
	logs, err := findLogs(view, slices.Concat(s.Tables, s.lent)...)
	if err != nil {
		return next, err
	}
	for name, log := range logs {
		before, had := newest.Positions[name.String()]
		switch {
		case log.Busy && had:
			next.Positions[name.String()] = before
		case !log.Busy && isCurrent(log):
			next.Positions[name.String()] = endOf(log)
			if endOf(log) != before && log.Time.After(next.Time) {
				next.Time = log.Time
			}
		}
	}
	err = s.cutPeers(ctx, &newest, &next)
	if next.Time.IsZero() {
		next.Time = time.Now().UTC()
	}
	s.setClock(&next, time.Now())
	return next, err
}

// issue adds a step to the ledger, lets go of those before the one that is needed, and archives what is too many.
func (s *sequencer) issue(next step, needed uint64) {
	l, revision := &s.ledger, progress.Revision(s.generation, s.writes+1)
	l.Tail, s.issued = append(l.Tail, next), time.Now()
	// The step before a layer's next stays too, since one that has yet to be built may start there.
	first := max(l.First, needed-1)
	for n := l.First / chunkSteps * chunkSteps; n+chunkSteps <= min(first, l.Tail[0].N) && l.First < l.Tail[0].N; n += chunkSteps {
		s.unsent = append(s.unsent, &progress.Record{Key: chunkKey(n), Revision: revision})
	}
	l.First, l.Tail = first, slices.DeleteFunc(l.Tail, func(old step) bool { return old.N < first })
	if len(l.Tail) > 2*chunkSteps {
		n := chunkSteps - l.Tail[0].N%chunkSteps
		s.unsent = append(s.unsent, progress.NewRecord(chunkKey(l.Tail[0].N), revision, l.Tail[:n]))
		l.Tail = slices.Clone(l.Tail[n:])
	}
}

// record writes the ledger, with whatever is to change in the archive.
func (s *sequencer) record(ctx context.Context) error {
	s.writes++
	newest := s.ledger.newest()
	s.unsent = append(s.unsent, progress.NewRecord(progress.StreamKey(StepStream), progress.Revision(s.generation, s.writes), progress.Stream{
		Run: s.store.Run, Position: tailrace.Position{Version: newest.N, Time: newest.Time}, Source: progress.Encode(s.ledger),
	}))
	return s.send(ctx)
}

func (s *sequencer) send(ctx context.Context) error {
	s.sent = time.Now()
	err := s.store.PutAndRead(ctx, s.unsent...)
	if err == nil {
		s.unsent = nil
	}
	return err
}
