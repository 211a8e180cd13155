package progress

import (
	"context"
	"slices"
	"sync"
)

// grouper makes one insert of the writes that arrive while another is under way. An insert costs the server much the same
// whatever it holds, so a pipeline's cost then grows with its rate of change, and not with its number of streams.
type grouper struct {
	// turn holds a value while an insert is under way.
	turn chan struct{}

	mu      sync.Mutex
	waiting []*write
}

// write is the records of one caller. Its outcome is sent once they have been inserted with another's.
type write struct {
	records []*Record
	outcome chan error
}

func newGrouper() *grouper { return &grouper{turn: make(chan struct{}, 1)} }

// insert stores some records, all or none. After an error they may still arrive.
func (g *grouper) insert(ctx context.Context, to backend, records []*Record) error {
	own := &write{records, make(chan error, 1)}
	g.add(own)
	select {
	case err := <-own.outcome:
		return err
	case <-ctx.Done():
		g.withdraw(own)
		return ctx.Err()
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	}
	if len(own.outcome) > 0 {
		return <-own.outcome
	}
	group := g.takeAll()
	var all []*Record
	for _, w := range group {
		all = append(all, w.records...)
	}
	err := to.insert(ctx, all)
	for _, w := range group {
		if err != nil && ctx.Err() != nil && w != own { // only this caller has given up
			g.add(w)
		} else {
			w.outcome <- err
		}
	}
	return err
}

func (g *grouper) add(w *write) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting = append(g.waiting, w)
}

func (g *grouper) withdraw(w *write) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting = slices.DeleteFunc(g.waiting, func(other *write) bool { return other == w })
}

func (g *grouper) takeAll() (group []*write) {
	g.mu.Lock()
	defer g.mu.Unlock()
	group, g.waiting = g.waiting, nil
	return group
}
