package changelog

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// askLimit is how long the changelogs of one stream may take to tell their times.
const askLimit = time.Second

// Waiting reports whether some changelogs have records that a stream has yet to record, and returns the commit time of
// the oldest. That leaves out a changelog which does not answer, since DDL may take a segment away at any moment.
func Waiting(ctx context.Context, store *progress.Store, view *progress.View, stream string, reads func(tailrace.Name) bool) (oldest time.Time, waits bool, _ error) {
	cursor, err := recordedCursor(view, stream)
	if err != nil {
		return oldest, false, err
	}
	entries, err := Entries(view)
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	var (
		group errgroup.Group
		mu    sync.Mutex
	)
	group.SetLimit(4)
	for name, entry := range entries {
		place := cursor.Logs[name.String()]
		if !reads(name) || place.Log != entry.ID || place.BSN >= entry.Head.Max {
			continue
		}
		waits = true
		group.Go(func() error {
			at, err := entry.TimeAfter(ctx, store.Cluster, entry.Head, place.BSN)
			mu.Lock()
			defer mu.Unlock()
			if !at.IsZero() && (oldest.IsZero() || at.Before(oldest)) {
				oldest = at
			}
			return err
		})
	}
	_ = group.Wait()
	return oldest, waits, err
}
