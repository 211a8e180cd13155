package control

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// muteWithin is how soon a run shows that the warehouse refuses its writes too. Only then does it look for a signal.
const muteWithin = 15 * time.Second

// Stop asks the run that is alive to drain, and waits until it has ended. It reports whether there was one.
func (p *Pipeline) Stop(ctx context.Context) (bool, error) {
	asked, err := p.Store.Holder(ctx)
	if err != nil {
		return false, err
	} else if asked == nil {
		return false, p.Store.StopSilent(ctx)
	}
	refused := p.Store.RequestStop(ctx, asked.Run)
	if refused != nil {
		refused = fmt.Errorf("process %d on %s cannot be asked to stop, so send it SIGTERM: %w", asked.PID, asked.Host, refused)
		if p.direct() {
			return false, refused
		}
		release, err := p.Store.SignalStop(ctx, asked.Run)
		if err != nil {
			return false, refused
		}
		defer release()
	}
	for began := time.Now(); retry.Sleep(ctx, 50*time.Millisecond) == nil; {
		owner, err := p.Store.Holder(ctx)
		if progress.Final(err) {
			return false, err
		} else if owner != nil && owner.Run != asked.Run && owner.First != "" && owner.First == asked.First { // a reload has come between
			_, err := p.Stop(ctx)
			return err == nil, err
		} else if err == nil && (owner == nil || owner.Run != asked.Run) {
			return true, nil
		} else if err == nil && refused != nil && !owner.Mute && time.Since(began) > muteWithin {
			return false, refused
		}
	}
	return false, fmt.Errorf("%w: process %d on %s has been asked to stop, and has not ended yet", context.Cause(ctx), asked.PID, asked.Host)
}

// Resync asks for every table that goes by a name to be copied again, and returns their names at their sources.
func (p *Pipeline) Resync(ctx context.Context, name string) ([]string, error) {
	view, err := p.Store.View(ctx, 0)
	if err != nil {
		return nil, err
	}
	origins, requests, err := p.resyncTables(view, name)
	if err != nil {
		return nil, err
	}
	layers, builds := p.resyncLayer(name)
	outputs, refills := p.resyncOutput(name)
	origins, requests = slices.Concat(origins, layers, outputs), slices.Concat(requests, builds, refills)
	if len(requests) == 0 && len(origins) == 0 {
		return nil, p.NotOwn(name)
	}
	if p.direct() { // a table has a reader for each output
		origins = slices.Compact(slices.Sorted(slices.Values(origins)))
	}
	return origins, p.Store.Put(ctx, requests...)
}

// resyncTables returns the tables that go by a name, as they are called at their sources, and the requests to copy them again.
func (p *Pipeline) resyncTables(view *progress.View, name string) (origins []string, requests []*progress.Record, _ error) {
	for _, s := range p.Sources {
		recorded, err := s.Recorded(view)
		if err != nil {
			return nil, nil, err
		}
		output, _ := FeedOf(s.Name)
		for _, t := range recorded.Tables {
			// An output's name stands for all that its reader has, but only a table's own lets a hidden column through.
			named := Named(name, t.Origin, t.Target) || output != "" && name == output && !t.Exposes
			if _, selected := s.Route(t.Origin); !selected || !named {
				continue
			}
			if t.NoCopy != "" {
				return nil, nil, fmt.Errorf("%s %s", t.Origin, t.NoCopy)
			}
			origins = append(origins, t.Origin.String())
			requests = append(requests, progress.Request{Kind: progress.Resync, Origin: t.Origin}.Record(s.Name))
		}
	}
	return origins, requests, nil
}
