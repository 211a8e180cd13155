package deliver

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse/changelog"
)

// watchEvery is how often the targets are looked at that no change has gone to.
const watchEvery = 4 * time.Second

// watch has the output filled again if a target is no longer the one that it has written to. The request is stored before
// the batch is recorded, so the output never counts as current in between.
func (s *stream) watch(ctx context.Context, b *tailrace.Batch) error {
	watched, ok := s.to.(Watched)
	if !ok {
		return nil
	}
	var others []string
	if time.Since(s.watchedAt) > watchEvery {
		others, s.watchedAt = slices.Collect(maps.Keys(s.account.Targets)), time.Now()
	}
	var found map[string]string
	if err := s.retry(ctx, func() (err error) { found, err = watched.Identities(ctx, others); return err }); err != nil {
		return err
	}
	if s.account.Targets == nil {
		s.account.Targets = map[string]string{}
	}
	var replaced []string
	for name, identity := range found {
		if known := s.account.Targets[name]; known != "" && identity != known {
			replaced = append(replaced, name)
		}
		s.account.Targets[name] = identity
	}
	maps.DeleteFunc(s.account.Targets, func(_, identity string) bool { return identity == "" })
	if len(replaced) == 0 {
		return nil
	}
	return s.askRefill(ctx, b, replaced)
}

func (s *stream) askRefill(ctx context.Context, b *tailrace.Batch, replaced []string) error {
	var requests []*progress.Record
	for _, origin := range s.account.Origins {
		requests = append(requests, progress.Request{Kind: progress.Resync, Origin: origin}.Record(s.Stream))
	}
	if _, _, logged := (changelog.Cursors{}).Reached(b.Checkpoint.Cursor); !s.direct && logged {
		requests = append(requests, progress.Request{Kind: changelog.Refill}.Record(s.Stream))
	} else if !s.direct {
		return fmt.Errorf("%w: %q has been removed or replaced, and only a changelog can fill it again; read one, or reset the pipeline", flow.ErrHalt, replaced)
	}
	slog.Warn("an output is filled again, since a target has been removed or replaced", "output", s.Stream, "targets", replaced)
	return s.retry(ctx, func() error { return s.Store.Put(ctx, requests...) })
}
