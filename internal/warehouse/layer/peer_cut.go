package layer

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
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// readersEvery is how often a sequencer looks for other pipelines that read its layers.
const readersEvery = 2 * time.Second

// peerCutter finds the positions of what is read of one peer, for the sequencer.
type peerCutter struct {
	store  *progress.Store
	tables []tailrace.Name
	steps  steps
	// ends has where the last step that was asked about ends in each of the peer's layers.
	ends map[tailrace.Name]stepEnd
}

type stepEnd struct {
	step uint64
	position
}

// cut adds the peer's tables to the step after last. They stay as they were, all of them, while there is no later cut.
func (p *peerCutter) cut(ctx context.Context, view *progress.View, last, next *step) error {
	found, err := p.find(ctx, view)
	if err != nil {
		return err
	}
	if found == nil || slices.ContainsFunc(p.tables, func(name tailrace.Name) bool {
		return found.Positions[name.String()].before(last.Positions[name.String()])
	}) {
		found = last
	}
	for _, name := range p.tables {
		if at, included := found.Positions[name.String()]; included {
			next.Positions[name.String()] = at
			if at != last.Positions[name.String()] && found.Time.After(next.Time) {
				next.Time = found.Time
			}
		}
	}
	return nil
}

// find returns the latest cut that a view of the peer shows, or nil while its writers are busy.
func (p *peerCutter) find(ctx context.Context, view *progress.View) (*step, error) {
	logs, err := findLogs(view, p.tables...)
	if err != nil {
		return nil, err
	}
	heads, layers := &step{Positions: map[string]position{}}, map[tailrace.Name]*cursor{}
	for name, log := range logs {
		c, err := recall(view, layerStreams+name.String())
		switch {
		case err != nil || log.Busy:
			return nil, err
		case !isCurrent(log):
		case c.State == "":
			heads.Positions[name.String()] = endOf(log)
			if log.Time.After(heads.Time) {
				heads.Time = log.Time
			}
		case c.State == Live:
			layers[name] = &c
		}
	}
	if len(layers) == 0 {
		return heads, nil
	}
	n := slices.MinFunc(slices.Collect(maps.Values(layers)), func(a, b *cursor) int { return int(a.Step - b.Step) }).Step
	cut, err := p.tablesAt(ctx, view, n, heads)
	if cut == nil {
		return nil, err
	}
	for name, c := range layers {
		if c.Built > n {
			return nil, nil
		} else if c.passedOver(n) {
			continue
		}
		if cut.Positions[name.String()], err = p.layerAt(ctx, logs[name], c, n); err != nil {
			return nil, err
		}
	}
	return cut, nil
}

// tablesAt returns the tables at one of the peer's steps, or nil if that is not to be had. Where none of the step's tables
// has moved since, the heads will do, which also have the tables that the peer does not yet know to be read.
func (p *peerCutter) tablesAt(ctx context.Context, view *progress.View, n uint64, heads *step) (*step, error) {
	if err := p.steps.update(view); err != nil || replaced(view, StepStream) || n > p.steps.newest().N {
		return nil, err
	}
	p.steps.chunk = nil // after a reset of the peer, its numbers stand for other steps
	s, err := p.steps.get(ctx, p.store, n)
	if s == nil {
		return nil, err
	}
	logs, err := logsWhere(view, func(name tailrace.Name) bool { return s.Positions[name.String()] != position{} })
	if err != nil {
		return nil, err
	}
	for name, log := range logs {
		if log.Busy || !isCurrent(log) || endOf(log) != s.Positions[name.String()] {
			return &step{Time: s.Time, Positions: maps.Clone(s.Positions)}, nil
		}
	}
	if s.Time.After(heads.Time) {
		heads.Time = s.Time
	}
	return heads, nil
}

// layerAt returns where a step that a layer has run ends in its changelog.
func (p *peerCutter) layerAt(ctx context.Context, log *warehouse.LogStatus, c *cursor, n uint64) (_ position, err error) {
	at, known := endOf(log), p.ends[log.Name]
	if known.Log != log.ID || known.step > n {
		known = stepEnd{}
	}
	switch {
	case c.Ran <= n:
	case known.step == n:
		at.BSN = known.BSN
	default:
		if at.BSN, err = log.LastBefore(ctx, p.store.Cluster, log.Head, known.BSN, firstVersion(n+1)); err != nil {
			return at, err
		}
	}
	p.ends[log.Name] = stepEnd{n, at}
	return at, nil
}

// before reports whether a position is behind another in the same changelog.
func (m position) before(other position) bool { return m.Log == other.Log && m.BSN < other.BSN }

// cutPeers adds the tables of all peers to the next step.
func (s *sequencer) cutPeers(ctx context.Context, last, next *step) error {
	for _, p := range s.peers {
		view, err := p.store.View(ctx, pollInterval)
		if err == nil {
			err = p.cut(ctx, view, last, next)
		}
		if err == nil {
			err = s.checkPeer(view, p, next)
		}
		if err != nil {
			return fmt.Errorf("read pipeline %q: %w", p.store.Pipeline, err)
		}
	}
	return nil
}

// checkPeer reports the tables of a peer that have been in no step of this run, and will not be.
func (s *sequencer) checkPeer(view *progress.View, p *peerCutter, next *step) error {
	var problems []error
	for _, name := range p.tables {
		if s.judged[name] {
			continue
		}
		catalog, err := ReadCatalog(p.store.Pipeline, view)
		if err != nil {
			return err
		}
		problem := catalog.Check(name)
		_, included := next.Positions[name.String()]
		s.judged[name] = included || problem != nil
		if !slices.ContainsFunc(problems, func(other error) bool { return fmt.Sprint(other) == fmt.Sprint(problem) }) {
			problems = append(problems, problem)
		}
	}
	return s.mistake(errors.Join(problems...))
}

// checkOwn reports the tables that are taken for this pipeline's own, and belong to another.
func (s *sequencer) checkOwn(ctx context.Context) error {
	stamps, err := warehouse.Lookup(ctx, s.store.Cluster, s.Tables...)
	if err != nil {
		return err
	}
	var problems []error
	for _, name := range s.Tables {
		if other := stamps[name].Pipeline; other != "" && other != s.store.Pipeline {
			problems = append(problems, fmt.Errorf("a layer reads %s, which belongs to pipeline %q; "+
				"say so with transforms.LayersOver(%[2]q, %[3]q), or with a source whose url is pipeline://%[2]s", name, other, rules.Only(name)))
		}
	}
	return s.mistake(errors.Join(problems...))
}

// mistake ends a pipeline none of whose layers has ever been built. In any other it holds up only the layers concerned.
func (s *sequencer) mistake(problem error) error {
	if problem == nil {
		return nil
	}
	for _, stream := range s.Streams {
		if c, err := recall(s.store.Cached(), stream); err != nil || c.Built > 0 {
			slog.Error("a layer cannot read its input", "cause", problem)
			return err
		}
	}
	return fmt.Errorf("%w: %w", flow.ErrFatal, problem)
}

// lend finds the tables that other pipelines read beside a layer of this one. Steps include them, so that those pipelines
// can read both at one cut.
func (s *sequencer) lend(ctx context.Context) error {
	if time.Since(s.lentAt) < readersEvery {
		return nil
	}
	readers, err := s.store.Readers(ctx)
	if err != nil {
		return err
	}
	isLayer := func(name tailrace.Name) bool { return slices.Contains(s.Streams, layerStreams+name.String()) }
	s.lent, s.lentAt = nil, time.Now()
	for _, tables := range readers {
		if slices.ContainsFunc(tables, isLayer) {
			s.lent = append(s.lent, slices.DeleteFunc(tables, isLayer)...)
		}
	}
	return nil
}
