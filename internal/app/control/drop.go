package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
	"github.com/tailrace-io/tailrace/internal/warehouse/layer"
)

// ErrNoLeftover says that drop was given a name that it must not or cannot remove.
var ErrNoLeftover = errors.New("is not left over")

// Drop removes the leftovers that go by a name, and a table's changelog and history with it, unless confirm returns an error. It
// returns what that was.
func (p *Pipeline) Drop(ctx context.Context, name string, confirm func([]Leftover) error) ([]Leftover, error) {
	chosen, err := p.leftoversNamed(ctx, name)
	if err != nil {
		return nil, err
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("%s %w; drop removes only what the configuration no longer has, which tailrace status lists", name, ErrNoLeftover)
	}
	if err := confirm(chosen); err != nil {
		return nil, err
	}
	// The changelog goes first, or else it would get a delete for every row.
	for _, l := range slices.Backward(chosen) {
		if err := p.drop(ctx, l); err != nil {
			return nil, fmt.Errorf("drop %s: %w", l.Name, err)
		}
	}
	left, err := p.leftoversNamed(ctx, name)
	if err == nil && len(left) > 0 {
		err = fmt.Errorf("%s: %w", left[0].Name, errStillRun)
	}
	return chosen, err
}

var errStillRun = errors.New("the run that is alive still has it; start the pipeline again with this configuration, or stop it")

func (p *Pipeline) leftoversNamed(ctx context.Context, name string) (chosen []Leftover, _ error) {
	view, err := p.Store.View(ctx, 0)
	if err != nil {
		return nil, err
	}
	all, err := p.leftovers(view)
	if err != nil {
		return nil, err
	}
	unrecorded, err := p.unrecordedLayers(ctx, view)
	for _, l := range append(all, unrecorded...) {
		ofChosen := slices.ContainsFunc(chosen, func(table Leftover) bool { return table.Name == l.table.String() })
		attached := l.Kind == changelogKind || l.Kind == historyKind
		if l.Name == name || Named(name, l.drop.Origin, l.table) && !attached || ofChosen && attached {
			chosen = append(chosen, l)
		}
	}
	return chosen, err
}

// drop leaves a stream that a live run writes to its writer. Any other it changes itself: as a part of that run, or
// else under a lease of its own.
func (p *Pipeline) drop(ctx context.Context, l Leftover) error {
	if l.stream == "" {
		return p.Store.DDL.DropSync(ctx, l.table, warehouse.RowsName(l.table))
	}
	selections, err := p.selections()
	if err != nil {
		return err
	}
	owner, err := p.Store.Owner(ctx)
	if err != nil {
		return err
	}
	recorded, _, err := p.Store.Cached().Stream(l.stream)
	if err != nil {
		return err
	}
	at := p.Store.Progress
	switch {
	case owner == nil:
		at = progress.Describe(at.Pipeline, p.Store.Place)
	case recorded.Run == owner.Run && selections[l.stream] == nil:
		return errStillRun
	case selections[l.stream] != nil && (!recorded.Ended || recorded.Run != owner.Run):
		return p.askToDrop(ctx, l)
	default:
		at.Run = owner.Run
	}
	store, err := progress.Open(at)
	if err != nil {
		return err
	}
	defer store.Close()
	if owner == nil {
		if err := store.Acquire(ctx, false); err != nil {
			return err
		}
		defer func() { _ = store.End(ctx) }() // or else the lease runs out by itself
	}
	if err := l.drop.Apply(ctx, store, l.stream); err != nil || l.Kind != "layer" {
		return err
	}
	return errors.Join(layer.Forget(ctx, store, l.stream), layer.RemoveState(p.Config.LayerDir(), p.Config.Name, l.stream))
}

// askToDrop waits until a stream's writer has served a request. It takes that back if the run ends first.
func (p *Pipeline) askToDrop(ctx context.Context, l Leftover) error {
	request := l.drop.Request(l.stream)
	if err := p.Store.Put(ctx, request); err != nil {
		return err
	}
	for retry.Sleep(ctx, 100*time.Millisecond) == nil {
		owner, err := p.Store.Owner(ctx)
		if err != nil {
			return err
		}
		view := p.Store.Cached()
		recorded, _, err := view.Stream(l.stream)
		switch {
		case err != nil || view.Get(request.Key) == nil && !recorded.Busy:
			return err
		case owner == nil:
			return errors.Join(p.Store.Put(ctx, request.Removal()), p.drop(ctx, l))
		}
	}
	return fmt.Errorf("%w; the run drops it when its source next writes%s", context.Cause(ctx), lastErrorOf(p.Store.Cached(), l.stream))
}
