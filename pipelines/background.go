package pipelines

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tailrace-io/tailrace/internal/app/check"
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/app/verify"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// built has the configuration of each pipeline that [Build] has made, until [Run] takes it.
var built sync.Map

// startConfigured does what new shards and a configuration ask of this process, before and beside the job. It needs the
// lease, since a run that is refused, or stands by, must take nothing from the one that lives.
func (r *runConfig) startConfigured(ctx context.Context, p *beam.Pipeline, store *progress.Store) (stop func(), _ error) {
	found, configured := built.LoadAndDelete(p)
	if err := warehouse.Spread(ctx, store); err != nil {
		return nil, err
	}
	if !configured {
		return func() {}, nil
	}
	c := found.(*config.Config)
	running, err := control.OfRun(c, store)
	if err != nil {
		return nil, err
	}
	tasks := []func(context.Context){running.ExpireLeftovers}
	if len(c.Outputs) > 0 && !c.Warehouse.None {
		witness, err := store.Witness(ctx, witnessFolders(c), refills(c))
		if err != nil {
			return nil, fmt.Errorf("look for a restore of the warehouse: %w", err)
		}
		tasks = append(tasks, witness.Keep)
	}
	if err := r.keepHidden(ctx, running); err != nil {
		return nil, err
	}
	if !c.Verify.Off && !c.Warehouse.None {
		tasks = append(tasks, func(ctx context.Context) { verify.Background(ctx, running) })
	}
	job, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var ended sync.WaitGroup
	for _, task := range tasks {
		ended.Go(func() { task(job) })
	}
	return func() {
		cancel()
		ended.Wait()
	}, nil
}

// keepHidden refuses a configuration that reveals anything by a slip, and erases what it hides anew.
func (r *runConfig) keepHidden(ctx context.Context, p *control.Pipeline) error {
	if r.program.Survey != nil {
		return p.Prepare(ctx, r.program.Survey, r.reveal)
	}
	report, err := check.Run(ctx, p.Config, p, nil)
	if err != nil {
		return err
	}
	report.Reveal(r.reveal)
	if err := report.Slips(); err != nil {
		return fmt.Errorf("cannot start: %w", err)
	}
	return p.Prepare(ctx, report.Survey, r.reveal)
}

// witnessFolders returns two, since data_dir may be in the backup too, and a container's cache does not last.
func witnessFolders(c *config.Config) []string {
	cache, err := os.UserCacheDir()
	if err != nil {
		return []string{c.DataDir}
	}
	return []string{c.DataDir, filepath.Join(cache, "tailrace")}
}

// refills returns the requests to fill the outputs again, but for those that are to get only changes.
func refills(c *config.Config) (requests []*progress.Record) {
	for _, o := range c.Outputs {
		if o.Start != rules.Initial {
			continue
		}
		for _, stream := range o.Streams() {
			requests = append(requests, progress.Request{Kind: progress.Refill}.Record(stream))
		}
	}
	return requests
}
