package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/source"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// goal returns what a source had when it was first asked.
func (w *waiter) goal(ctx context.Context, s *source.Source) (*source.Goal, error) {
	if w.goals[s.Name] == nil {
		g, err := s.Goal(ctx, w.GTID)
		if err != nil {
			return nil, fmt.Errorf("source %s: %w", s.Name, err)
		}
		w.goals[s.Name] = g
	}
	return w.goals[s.Name], nil
}

// pendingSource returns the first thing of a source that is not ready, or "", and claims the names that are its own.
func (w *waiter) pendingSource(ctx context.Context, view *progress.View, s *source.Source) (string, error) {
	if w.GTID != "" && !s.Kind.GTIDs {
		return "", nil
	}
	recorded, err := s.Recorded(view)
	if err != nil || !w.awaits(s, recorded) {
		return "", err
	}
	w.tables += len(recorded.Tables)
	g, err := w.goal(ctx, s)
	if err != nil || g.Lacks && len(w.goals) > 1 {
		return "", err
	}
	w.asked = true
	pending, err := w.pendingStream(ctx, view, s, g, recorded)
	if pending == "" && err == nil {
		pending, err = w.pendingTable(ctx, view, s, g, recorded)
	}
	if pending != "" && w.owner == nil {
		pending += "; the pipeline is not running"
	}
	return pending, err
}

// awaits claims the names that are a source's own, and reports whether it may have anything that is waited for.
func (w *waiter) awaits(s *source.Source, recorded *source.Recorded) bool {
	g := cmp.Or(w.goals[s.Name], &source.Goal{})
	here := func(name string) bool {
		return slices.ContainsFunc(g.Tables, func(origin tailrace.Name) bool {
			target, _ := s.Route(origin)
			return Named(name, origin, target)
		}) || slices.ContainsFunc(recorded.Tables, func(t source.Table) bool {
			return t.State != tablestate.Detached && Named(name, t.Origin, t.Target)
		})
	}
	w.claim(here)
	switch {
	case len(w.Names) == 0 || len(w.namedFor(s.Name)) > 0 || slices.ContainsFunc(w.Names, here):
		return true
	case s.Kind.Listing == source.Defined:
		return !g.Listed
	}
	return len(w.unknown) > 0 // a name that no source has yet may be that of a table whose first rows are still to be read
}

func (w *waiter) pendingStream(ctx context.Context, view *progress.View, s *source.Source, g *source.Goal, recorded *source.Recorded) (string, error) {
	written, err := warehouse.Recall(view, s.Name)
	if err == nil {
		err = w.stopped(view, describe(s.Name), s.Name)
	}
	switch {
	case err != nil:
		return "", err
	case !recorded.Begun || w.owner != nil && recorded.Run != w.owner.Run:
		return describe(s.Name) + " to start" + lastErrorOf(view, s.Name), nil
	case recorded.Edited || w.outdated(written):
		return "a run with this configuration, which has changed since the pipeline was last started; use tailrace reload, or restart tailrace run", nil
	}
	if behind, err := g.Behind(ctx, view, w.owner != nil); err != nil || behind != "" {
		return describe(s.Name) + ", " + behind + lastErrorOf(view, s.Name), err
	}
	if written.Stream.Busy {
		return "the warehouse to follow the DDL of source " + s.Name + lastErrorOf(view, s.Name), nil
	}
	for _, record := range view.Under(progress.RequestPrefix(s.Name)) {
		request, err := progress.Decode[progress.Request](record)
		if err != nil {
			return "", err
		}
		if target, _ := s.Route(request.Origin); w.concerns(s.Name, request.Origin, target) {
			return fmt.Sprintf("the %s of %s to begin", request.Kind, request.Origin), nil
		}
	}
	return "", nil
}

func (w *waiter) pendingTable(ctx context.Context, view *progress.View, s *source.Source, g *source.Goal, recorded *source.Recorded) (string, error) {
	var stopped []error
	known := map[tailrace.Name]bool{}
	for _, t := range recorded.Tables {
		known[t.Origin] = !t.Absent
		switch {
		case !w.concerns(s.Name, t.Origin, t.Target) || t.State.Settled():
		case t.Paused:
			stopped = append(stopped, errPaused{"table", t.Target.String()})
		case t.State != tablestate.Stopped:
			return fmt.Sprintf("%s, which is %s%s", t.Origin, t.State, lastErrorOf(view, s.Name)), nil
		case w.owner == nil && !t.Hold && !recorded.Ended && time.Since(w.began) < startGrace:
			return t.Origin.String() + ", which " + t.Reason, nil // a new run tries it again
		default:
			stopped = append(stopped, tableStopped(s.Name, t.Origin, t.Reason))
		}
	}
	for _, origin := range g.Tables {
		if target, _ := s.Route(origin); !known[origin] && w.concerns(s.Name, origin, target) && w.GTID == "" && !recorded.Ended {
			return origin.String() + " to be noticed", g.Relist(ctx) // it may have been dropped since
		}
	}
	return "", errors.Join(stopped...)
}

// stopped returns an ErrStopped for a stream that is paused or has halted, unless a run may be about to try it again.
func (w *waiter) stopped(view *progress.View, what, stream string) error {
	if err := pausedStream(view, stream); err != nil {
		return err
	}
	cause, err := halted(view, stream, w.owner)
	if cause == "" || w.owner == nil && time.Since(w.began) < startGrace {
		return err
	}
	return fmt.Errorf("%s %w%s", what, ErrStopped, strings.TrimPrefix(cause, "stopped"))
}

func tableStopped(stream string, origin tailrace.Name, reason string) error {
	err := fmt.Errorf("%s %w%s", origin, ErrStopped, strings.TrimPrefix(reason, "stopped"))
	if output, _ := FeedOf(stream); output != "" {
		return fmt.Errorf("for output %s, %w", output, err)
	}
	return err
}

// outdated reports whether a stream's tables were last written with other options than the configuration has.
func (w *waiter) outdated(written *warehouse.Recorded) bool {
	return w.Sink != nil && written.Digest != w.Sink.Digest()
}
