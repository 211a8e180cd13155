package commands

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"reflect"
	"sync"
	"time"

	"github.com/tailrace-io/tailrace/internal/app/check"
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/app/monitor"
	"github.com/tailrace-io/tailrace/internal/state/finding"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// A reload is a restart within the process. The new run is checked and built while the old one goes on, and is attached
// to the warehouse before the old one lets go. So it needs no other argument for exactness than a restart does.

func (c *runCommand) takesReloads() bool { return c.source == "" && !c.untilCaughtUp && !c.cluster() }

// reloader runs one run after another.
type reloader struct {
	*runCommand
	served  *monitor.Monitor
	hangups <-chan os.Signal
	// first is the name of the first run.
	first string
}

// run ends by stopping the monitor, and closing the last run.
func (l *reloader) run(ctx context.Context, current *readyRun) error {
	for {
		next, err := l.runUntilReload(ctx, current)
		if next == nil || err != nil || ctx.Err() != nil {
			l.served.Stop()
			current.close()
			next.close()
			return err
		}
		l.served.Watch(next.Pipeline)
		current.close()
		current = next
	}
}

// runUntilReload returns the run that is to follow, if that is why this one has ended.
func (l *reloader) runUntilReload(ctx context.Context, current *readyRun) (next *readyRun, err error) {
	current.Store.TakeReloads(progress.Reloading{File: current.conf.File, First: l.first})
	running, drain := context.WithCancel(ctx)
	var watching sync.WaitGroup
	unanswered := current.reload
	err = l.runCommand.run(running, current, current.launch(func() {
		if unanswered != nil {
			slog.Info("reloaded", "file", current.conf.File)
		}
		current.Answer(ctx, unanswered, nil)
		unanswered = nil
		watching.Go(func() {
			next = l.await(running, current)
			drain()
		})
	}))
	drain()
	watching.Wait()
	if err != nil {
		current.Answer(ctx, unanswered, fmt.Errorf("the run has ended: %w", err))
	}
	return next, err
}

// await returns the run for the first reload that is sound and changes anything, or nil once ctx has ended.
func (l *reloader) await(ctx context.Context, current *readyRun) *readyRun {
	for {
		asked := &control.Reload{}
		select {
		case <-ctx.Done():
			return nil
		case <-l.hangups:
		case <-time.After(flow.PollEvery / 2):
			asked = current.NextReload(ctx, l.first, 2*flow.PollEvery)
		}
		if asked == nil || current.Store.Stopping() {
			continue
		}
		next, err := l.prepare(ctx, current, asked)
		if next != nil {
			return next
		} else if err != nil && ctx.Err() == nil {
			slog.Error("a reload has been refused, and the pipeline goes on as it was", "cause", err)
		}
		current.Answer(ctx, asked, err)
	}
}

// prepare returns neither a run nor an error where the files are as they were.
func (l *reloader) prepare(ctx context.Context, current *readyRun, asked *control.Reload) (next *readyRun, err error) {
	conf, err := l.load()
	switch {
	case err != nil:
		return nil, err
	case asked.Digest != "" && asked.Digest != conf.Digest:
		return nil, fmt.Errorf("the run reads %s, and that file or its layers differ from these; put the new files there first", conf.File)
	case conf.Digest == current.conf.Digest && len(current.conf.Refused) == 0:
		slog.Info("there is nothing to reload, since no file has changed")
		return nil, nil
	}
	if err := checkReloadable(current.conf, conf); err != nil {
		return nil, err
	}
	if next, err = checkRun(ctx, conf, asked.Reveal); err != nil {
		return nil, err
	}
	next.reload = asked
	err = l.admit(ctx, current, next)
	if err == nil {
		err = current.Store.HandOver(ctx)
	}
	if err == nil {
		return next, nil
	}
	kept := l.fallBack(ctx, next)
	defer kept.close()
	if len(kept.conf.Refused) > 0 { // so that other commands go by the layers that run
		err = errors.Join(err, kept.conf.RememberRefusals())
	}
	return nil, err
}

// admit prepares the next run, unless it has a problem that the present one has not.
func (l *reloader) admit(ctx context.Context, current, next *readyRun) error {
	known := map[string]finding.Finding{}
	if next.report.Count(finding.Problem) > 0 {
		report, err := check.Run(ctx, current.conf, current.Pipeline, nil)
		if err != nil {
			return err
		}
		known = maps.Collect(report.Findings())
	}
	return next.prepare(ctx, "reload", func(text string, f finding.Finding) bool {
		return next.report.Refuses(f) || f.Severity == finding.Problem && known[text].Severity == ""
	})
}

func checkReloadable(was, is *config.Config) error {
	for key, same := range map[string]bool{
		"name": was.Name == is.Name, "data_dir": was.DataDir == is.DataDir, "warehouse": reflect.DeepEqual(was.Warehouse, is.Warehouse), "http": was.HTTP == is.HTTP,
	} {
		if !same {
			return fmt.Errorf("%s has changed, which takes a restart: use tailrace stop, and then tailrace run", key)
		}
	}
	return nil
}
