package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/source"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse/layer"
)

const (
	// startGrace is how long a run that has just been started may take to show itself.
	startGrace = 5 * time.Second
	ownerEvery = 500 * time.Millisecond
	// ownPause is the longest between two looks at a run in this process, whose writes end the pause.
	ownPause = 500 * time.Millisecond
)

// ErrStopped says that a table has stopped, so that waiting for it is of no use.
var ErrStopped = errors.New("has stopped")

// WaitOptions narrow a Wait.
type WaitOptions struct {
	// GTID is what to wait for, in place of all that the sources have committed.
	GTID  string
	Names []string
	// Own says that the run waited for is this process's, whose writes need not be polled for.
	Own bool
	// Comparing says that a table which is known to differ from its source is no error.
	Comparing bool
	// Ended is closed when this Pipeline's own run has ended, after which nothing more can be waited for.
	Ended <-chan struct{}
}

// Wait returns once all that the sources had committed when it was called can be read in the warehouse. When ctx ends
// first, the error says what it was waiting for.
func (p *Pipeline) Wait(ctx context.Context, o WaitOptions) error {
	w := &waiter{Pipeline: p, WaitOptions: o, began: time.Now(), goals: map[string]*source.Goal{}, peers: map[string]*awaitedPeer{}}
	w.named = slices.DeleteFunc(slices.Clone(p.Config.Outputs), func(out config.Output) bool { return !slices.Contains(o.Names, out.Name) })
	w.chooseLayers()
	pause := 20 * time.Millisecond
	if o.Own {
		pause = ownPause
	}
	pending := "the warehouse"
	if p.direct() {
		pending = "the sources"
	}
	for {
		ended := false
		select {
		case <-o.Ended:
			ended, pause = true, 0
		default:
		}
		view, err := p.Store.View(ctx, pause)
		if err == nil {
			var now string
			w.tables = 0
			now, err = w.pending(ctx, view)
			if now == "" && err == nil {
				return w.differing(view)
			} else if err == nil {
				pending = now
			}
		}
		switch {
		case ctx.Err() != nil:
			return fmt.Errorf("%w, still waiting for %s", context.Cause(ctx), pending)
		case errors.Is(err, ErrStopped), errors.Is(err, ErrNoSuchName), progress.Final(err), p.refused(err):
			return err
		case ended:
			return errors.Join(fmt.Errorf("the run ended while waiting for %s", pending), err)
		case err != nil:
			pending = fmt.Sprintf("a server (%v)", err)
			_ = retry.Sleep(ctx, 200*time.Millisecond)
		default:
			_ = retry.Sleep(ctx, time.Duration(w.tables)*restPerTable)
			p.Store.Await(ctx, view, pause)
		}
		if !o.Own {
			pause = min(max(20*time.Millisecond, time.Since(w.began)/10), 250*time.Millisecond)
		}
	}
}

// refused reports whether a server has turned the account down, which waiting does not cure.
func (p *Pipeline) refused(err error) bool {
	const clickHouseAuthenticationFailed = 516
	return chconn.Code(err) == clickHouseAuthenticationFailed || slices.ContainsFunc(p.Sources, func(s *source.Source) bool { return s.Kind.Refused(err) })
}

// restPerTable spaces the looks at progress, each of which goes through all tables, so that they take a fixed share of a core.
const restPerTable = 500 * time.Microsecond

type waiter struct {
	*Pipeline
	WaitOptions
	began time.Time
	// tables counts those that the last look has gone through.
	tables int
	// goals and peers are by the name of the source.
	goals map[string]*source.Goal
	peers map[string]*awaitedPeer
	// heads has those of the changelogs once the tables were ready.
	heads map[tailrace.Name]uint64
	// named has the outputs among Names.
	named []config.Output
	// layers has those that are waited for, with the ones that they read.
	layers   layer.Graph
	observer *layer.Observer
	// timed says that some of them read the clock.
	timed bool
	// refreshed has those that have been asked to run their query again.
	refreshed layer.Graph

	// unknown has the names that no source has claimed in this round, and asked says that some source was waited for.
	unknown []string
	asked   bool

	owner     *progress.Lease
	ownerSeen time.Time
}

// pending returns the first thing that is not ready, or "".
func (w *waiter) pending(ctx context.Context, view *progress.View) (_ string, err error) {
	for _, s := range w.Sources {
		if s.Kind.Listing != source.Defined {
			continue
		}
		if _, err := w.goal(ctx, s); err != nil { // whose tables say which names are its own
			return "", err
		}
	}
	if w.Own {
		w.owner = &progress.Lease{Run: w.Store.Run}
	} else if time.Since(w.ownerSeen) > ownerEvery {
		if w.owner, err = w.Store.Owner(ctx); err != nil {
			return "", err
		}
		w.ownerSeen = time.Now()
	}
	w.unknown, w.asked = slices.Clone(w.Names), false
	w.claim(func(name string) bool {
		return slices.ContainsFunc(w.named, func(o config.Output) bool { return o.Name == name })
	})
	if pending, err := w.pendingPeers(ctx); pending != "" || err != nil {
		return pending, err
	}
	var stopped []error
	for _, s := range w.Sources {
		pending, err := w.pendingSource(ctx, view, s)
		if pending != "" || err != nil && !errors.Is(err, ErrStopped) {
			return pending, err
		}
		stopped = append(stopped, err)
	}
	if len(w.unknown) > 0 && errors.Join(stopped...) == nil {
		return "", noSuchName(w.unknown[0])
	}
	if !w.asked {
		clear(w.goals)
		return "a source to have " + w.GTID, nil
	}
	if view, err = w.Store.AddPeers(ctx, view, ownPause, w.Config.PeerPipelines()); err != nil {
		return "", err
	}
	pending, err := w.pendingLayers(ctx, view)
	if pending != "" || err != nil && !errors.Is(err, ErrStopped) {
		return pending, err
	}
	stopped = append(stopped, err)
	pending, err = w.pendingOutputs(view)
	if pending != "" {
		return pending, nil
	}
	return "", errors.Join(append(stopped, err)...)
}

// claim notes the names that a source has.
func (w *waiter) claim(here func(name string) bool) { w.unknown = slices.DeleteFunc(w.unknown, here) }

func (w *waiter) concerns(stream string, origin, target tailrace.Name) bool {
	return len(w.Names) == 0 || slices.ContainsFunc(w.Names, func(name string) bool { return Named(name, origin, target) }) ||
		slices.ContainsFunc(w.namedFor(stream), func(o config.Output) bool { return o.Sends(target) })
}

// lastErrorOf returns what the branches of a stream keep failing at, to end a sentence with.
func lastErrorOf(view *progress.View, stream string) string {
	for _, record := range view.Under(progress.LastErrorPrefix(stream)) {
		if last, err := progress.Decode[progress.LastError](record); err == nil {
			return " (" + last.Error + ")"
		}
	}
	return ""
}
