// Package pipelines runs Beam pipelines that use Tailrace's transforms, and builds them from a configuration file.
package pipelines

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/beam/element"
	"github.com/tailrace-io/tailrace/internal/beam/pump"
	"github.com/tailrace-io/tailrace/internal/beam/runner"
	"github.com/tailrace-io/tailrace/internal/source/mysqlsource"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

const (
	// drainLimit is how long a local pipeline may take to drain before it is interrupted.
	drainLimit = 20 * time.Second
	// farewell is how long the last word to the warehouse may take.
	farewell = 3 * time.Second
)

// Init must be the first call in main or TestMain, in place of beam.Init. In a process that a cluster started as its
// worker, it does not return.
func Init() { runner.Init() }

// Run runs a pipeline as the run that a progress names, with the settings that its runner needs. It returns when the
// sources have ended, or have drained after ctx ended or tailrace stop asked. It refuses to start while another run
// of the pipeline lives. A job that fails is started again from recorded progress, unless that cannot help or no
// source has any.
//
// Before it connects, it refuses mistakes in the wiring, such as a branch with no sink or with two. Only under Run can a
// ReadChanges see that it may resume.
func Run(ctx context.Context, p *beam.Pipeline, at tailrace.Progress, opts ...RunOption) error {
	var c runConfig
	for _, opt := range opts {
		opt(&c)
	}
	if err := c.Validate(); err != nil {
		return err
	}
	graph, err := pump.GraphOf(p)
	if err != nil {
		return err
	}
	if err := errors.Join(graph.Check(), element.Settle(graph)); err != nil {
		return err
	}
	if err := element.CheckDirect(graph); err != nil && c.Direct() {
		return err
	}
	cluster := c.Cluster()
	if cluster && progress.InFolder(at) {
		return errors.New("the progress is kept in a folder, which a cluster's workers do not share; run in this process, or use a warehouse")
	}
	if err := progress.Portable(at); err != nil && c.RemoteWorkers() {
		return err
	}
	if c.StockImage() && progress.NeedsSecrets(at) {
		return errors.New("workers read passwords from their own variables and files, and Beam's stock image has none of yours; " +
			"name an image that has them, with --sdk_container_image on Dataflow or --environment_config on Flink")
	}
	store, err := progress.Open(at)
	if err != nil {
		return err
	}
	defer store.Close()
	store.AllowGrowth()
	if _, configured := built.Load(p); !configured { // which has checks of its own
		if err := graph.Survey(ctx); err != nil {
			return err
		}
	}
	if err := acquire(ctx, store, cluster, c.standby); err != nil || ctx.Err() != nil {
		return err
	}
	stopBackground, err := c.startConfigured(ctx, p, store)
	if err != nil {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
		defer cancel()
		_ = store.End(last) // or else the lease runs out by itself
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	defer stopBackground()
	if c.program.Started != nil {
		c.program.Started()
	}
	job, interrupt := context.WithCancel(context.WithoutCancel(ctx))
	defer interrupt()
	defer context.AfterFunc(ctx, func() { drain(job, store, cluster, interrupt) })()
	err = supervise(job, p, store, c.Options, graph.Resumes())
	stopBackground()
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
	defer cancel()
	if c.Async && err == nil {
		_ = store.Submitted(last) // or else a job that is slow to start can be replaced before it does
		return nil
	}
	if cluster && err != nil {
		_ = store.RequestStop(last, at.Run) // the job may be running without us
	}
	if err == nil {
		store.Poll(last, 0)
		err = store.Failure()
	}
	_ = store.End(last) // or else the lease runs out by itself
	return err
}

// acquire returns nil without the lease only when ctx has ended.
func acquire(ctx context.Context, store *progress.Store, cluster, standby bool) error {
	for said := ""; ; {
		err := store.Acquire(ctx, cluster)
		if ctx.Err() != nil {
			return nil
		}
		if err == nil || !standby || (progress.Final(err) && !errors.Is(err, progress.ErrRunning)) {
			return err
		}
		if errors.Is(err, progress.ErrRunning) {
			err = fmt.Errorf("pipeline %q %w", store.Pipeline, progress.ErrRunning)
		}
		if err.Error() != said {
			said = err.Error()
			slog.Info("standing by", "cause", said)
		}
		for owner := true; owner && retry.Sleep(ctx, 500*time.Millisecond) == nil; {
			lease, _ := store.Owner(ctx) // Acquire meets the same error
			owner = lease != nil || store.AwaitsAnother()
		}
	}
}

func drain(job context.Context, store *progress.Store, cluster bool, interrupt func()) {
	if !cluster {
		store.Drain()
		if retry.Sleep(job, drainLimit) == nil {
			slog.Warn("the pipeline did not drain in time; the next run repeats what was not recorded")
			interrupt()
		}
		return
	}
	for backoff := (retry.Backoff{}); store.RequestStop(job, store.Run) != nil && retry.Sleep(job, backoff.Next()) == nil; {
		slog.Warn("cannot reach the warehouse to stop the job; will try again")
	}
}

func supervise(ctx context.Context, p *beam.Pipeline, store *progress.Store, o runner.Options, resumes bool) error {
	var backoff retry.Backoff
	for {
		began := time.Now()
		err := runner.RunWith(ctx, p, o, store)
		switch {
		case err == nil || ctx.Err() != nil:
			return nil
		case !resumes || o.Cluster() || progress.Final(err) || errors.Is(err, mysqlsource.ErrStart) ||
			errors.Is(err, mysqlsource.ErrFiles) || errors.Is(err, flow.ErrFatal) || store.Stopping():
			return err
		case time.Since(began) > time.Minute:
			backoff = retry.Backoff{}
		}
		slog.Error("the job failed, and will start again", "error", err)
		if retry.Sleep(ctx, backoff.Next()) != nil || store.Stopping() {
			return err
		}
	}
}
