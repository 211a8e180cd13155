package commands

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/app/attach"
	"github.com/tailrace-io/tailrace/internal/app/check"
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/base/opaque"
	"github.com/tailrace-io/tailrace/internal/state/finding"
	"github.com/tailrace-io/tailrace/pipelines"
)

// readyRun is a configuration that has been checked, on its way to being run.
type readyRun struct {
	// Pipeline is nil where the warehouse is yet to be made.
	*control.Pipeline
	conf   *config.Config
	report *check.Report
	graph  *beam.Pipeline
	reveal []string
	// reload is what has asked for it, or nil for the first of a process.
	reload *control.Reload
}

func checkRun(ctx context.Context, conf *config.Config, reveal []string) (*readyRun, error) {
	report, p, err := inspect(ctx, conf)
	if err != nil {
		return nil, err
	}
	report.Reveal(reveal)
	return &readyRun{Pipeline: p, conf: conf, report: report, reveal: reveal}, nil
}

// close takes a nil run too.
func (r *readyRun) close() {
	if r != nil {
		r.Close()
	}
}

func (r *readyRun) faults() map[tailrace.Name]string { return r.report.LayerFaults(r.conf.Layers) }

func (c *runCommand) loadToRun(faults map[tailrace.Name]string) (*config.Config, error) {
	return c.loadWith(func(path string) (*config.Config, error) { return config.LoadToRun(path, faults) })
}

// prepareFirst readies the first run of a process, unless the checks refuse it.
func (c *runCommand) prepareFirst(ctx context.Context, conf *config.Config) (*readyRun, error) {
	r, err := checkRun(ctx, conf, c.reveal)
	if err != nil {
		return nil, err
	}
	r = c.fallBack(ctx, r)
	for name, refusal := range r.conf.Refused {
		slog.Error("a layer keeps its last good definition, since the new one has a fault", "layer", name.String(), "fault", refusal.Fault)
	}
	if err := r.prepare(ctx, "start", func(_ string, f finding.Finding) bool { return r.report.Refuses(f) }); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

// fallBack returns a run in which faulty layers have their last good definitions, if that leaves fewer faults, and
// closes the other. Where a layer's own edit is not the cause, the edits of those that it reads are undone too.
func (c *runCommand) fallBack(ctx context.Context, best *readyRun) *readyRun {
	blamed, faults := map[tailrace.Name]string{}, best.faults()
	for len(faults) > 0 && best.report.Resuming {
		before := len(blamed)
		for name, fault := range faults {
			if blamed[name] == "" {
				blamed[name] = fault
				continue
			}
			for _, l := range best.conf.Layers.Upstream(func(other tailrace.Name) bool { return other == name }) {
				blamed[l.Name] = cmp.Or(blamed[l.Name], fmt.Sprintf("it would stop the layer %s: %s", name, fault))
			}
		}
		conf, err := c.loadToRun(maps.Clone(blamed))
		if err != nil || len(blamed) == before {
			break
		} else if maps.Equal(conf.Refused, best.conf.Refused) { // there is nothing new to check
			continue
		}
		tried, err := checkRun(ctx, conf, best.reveal)
		if err != nil {
			break
		}
		faults = tried.faults()
		if len(faults) < len(best.faults()) {
			best, tried = tried, best
		}
		tried.close()
	}
	return best
}

// prepare builds the job, unless some findings refuse it. It logs the others.
func (r *readyRun) prepare(ctx context.Context, verb string, refuses func(text string, f finding.Finding) bool) (err error) {
	var refusals []string
	for text, f := range r.report.Findings() {
		switch {
		case refuses(text, f):
			refusals = append(refusals, text)
		case f.Severity == finding.Problem:
			slog.Error(text)
		default:
			slog.Warn(text)
		}
	}
	if len(refusals) > 0 {
		return fmt.Errorf("cannot %s, because of %s:\n  %s", verb, count(len(refusals), "problem"), strings.Join(refusals, "\n  "))
	}
	if r.Pipeline == nil {
		if r.Pipeline, err = attach.Open(ctx, r.conf); err != nil {
			return err
		}
	}
	return r.build()
}

func (r *readyRun) build() (err error) {
	var conf pipelines.Config
	*opaque.Open(&conf) = *r.conf
	if r.graph, err = pipelines.Build(&conf, r.Store.Progress); err != nil {
		return usageError{err}
	}
	return nil
}

// launch hands over what the checks have found, and has a function called once the run has begun.
func (r *readyRun) launch(started func()) control.Launch {
	return control.Launch{Survey: r.report.Survey, Started: func() {
		slog.Info("the run has begun", "pipeline", r.conf.Name)
		if err := r.conf.RememberLayers(r.faults()); err != nil {
			slog.Warn("a faulty edit of a layer would stop it", "cause", err)
		}
		started()
	}}
}
