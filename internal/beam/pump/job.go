package pump

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/metrics"

	"github.com/tailrace-io/tailrace/internal/state/flow"
)

var errJobEnded = errors.New("the job has ended")

// Job holds the Sources and Sinks that one Beam job has open in this process.
type Job struct {
	// IdleBundle, where it is set, is how long a bundle with no output lasts. It is for a runner that gives each branch a thread.
	IdleBundle time.Duration

	ctx    context.Context
	cancel context.CancelCauseFunc
	failed func(name string, err error)

	mu       sync.Mutex
	branches map[string]*branch
	// running holds the branch of each bundle for as long as the harness remembers the bundle.
	running map[bundleKey]*branch
	// outlets are those in stages without a source.
	outlets map[string]*outlet
}

type jobKey struct{}

// bundleKey identifies a bundle by its store of metrics, since the ids of bundles repeat from one harness to the next.
type bundleKey = weak.Pointer[metrics.Store]

// NewJob returns a job whose Sources and Sinks are interrupted when ctx ends. Each time that a branch fails, it calls
// failed with the error as it was before Beam turned it into text, while the branch's Source is still open.
func NewJob(ctx context.Context, failed func(name string, err error)) *Job {
	ctx, cancel := context.WithCancelCause(ctx)
	return &Job{
		ctx: ctx, cancel: cancel, failed: failed,
		branches: map[string]*branch{}, running: map[bundleKey]*branch{}, outlets: map[string]*outlet{},
	}
}

// Attach returns a context for a Beam worker harness, which makes the DoFns that it runs part of the job.
func (j *Job) Attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, jobKey{}, j)
}

// Close interrupts the calls to Next and Write, waits for them, and closes every Source and Sink. None is opened later.
func (j *Job) Close() error {
	j.cancel(errJobEnded)
	j.mu.Lock()
	branches := slices.Collect(maps.Values(j.branches))
	j.mu.Unlock()

	var errs []error
	for _, b := range branches {
		errs = append(errs, b.stop())
	}
	return errors.Join(append(errs, j.closeOutlets(j.outlets))...)
}

// report passes on the error of a source or sink whose owner has not yet been told to stop.
func (j *Job) report(owner context.Context, e End, err error) {
	if owner.Err() == nil {
		j.failed(e.Name, err)
	}
}

// Report returns the error of a DoFn, which may be nil, having told the job of it. Beam would pass on only its text, by
// which nobody can tell whether a retry may help.
func Report(bundle context.Context, err error) error {
	if j, ours := bundle.Value(jobKey{}).(*Job); ours && err != nil {
		j.report(j.ctx, End{Name: metrics.GetTransformID(bundle)}, err)
	}
	return err
}

// Fatal is [Report] for an error that no retry cures.
func Fatal(bundle context.Context, err error) error {
	return Report(bundle, fmt.Errorf("%w: %w", flow.ErrFatal, err))
}

// LogFailure logs the failure of a branch.
func LogFailure(name string, err error) { slog.Error("branch failed", "name", name, "error", err) }

// strayJobs holds the jobs of harnesses that were started without [Job.Attach], as by Beam's own runners. The key is
// the Done channel of the harness, which the contexts of all its bundles share.
var strayJobs = struct {
	sync.Mutex
	byHarness map[<-chan struct{}]*Job
}{byHarness: map[<-chan struct{}]*Job{}}

// jobOf returns the job that a bundle belongs to.
func jobOf(bundle context.Context) *Job {
	if j, ok := bundle.Value(jobKey{}).(*Job); ok {
		return j
	}
	strayJobs.Lock()
	defer strayJobs.Unlock()
	harness := bundle.Done()
	j, ok := strayJobs.byHarness[harness]
	if ok {
		return j
	}
	j = NewJob(bundle, LogFailure)
	strayJobs.byHarness[harness] = j
	context.AfterFunc(bundle, func() {
		if err := j.Close(); err != nil {
			slog.Warn("closing after the end of the job failed", "error", err)
		}
		strayJobs.Lock()
		defer strayJobs.Unlock()
		delete(strayJobs.byHarness, harness)
	})
	return j
}

// resume returns the branch that gave out the ticket, to run a bundle. Where this process holds no such branch, the
// runner has started it again, moved it here or repeated a bundle, and resume returns a new one in place of the old.
// It also returns the ticket for the next bundle.
//
// A branch that was abandoned is returned once more, to fail. This worker may have been frozen and replaced, and must
// then not open the Source again. A runner that still counts on it answers the failure by starting the branch anew.
func (j *Job) resume(bundle context.Context, e End, ticket string) (b *branch, next string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	b = j.branches[e.ID]
	if b == nil || b.ticket != ticket || (b.ctx.Err() != nil && !errors.Is(context.Cause(b.ctx), errAbandoned)) {
		b = newBranch(j, e, b)
		j.branches[e.ID] = b
	}
	b.ticket = rand.Text()

	store := metrics.GetStore(bundle)
	j.running[weak.Make(store)] = b
	runtime.AddCleanup(store, j.forget, weak.Make(store))
	return b, b.ticket
}

func (j *Job) forget(bundle bundleKey) {
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.running, bundle)
}

// outletOf returns the outlet that a bundle writes to. It belongs to the branch that runs the bundle, or to the job
// when the bundle's stage has no source.
func (j *Job) outletOf(bundle context.Context, e End) *outlet {
	j.mu.Lock()
	defer j.mu.Unlock()
	owner, outlets := j.ctx, j.outlets
	fused := j.running[weak.Make(metrics.GetStore(bundle))]
	if fused != nil {
		owner, outlets = fused.ctx, fused.outlets
	}
	if outlets[e.ID] == nil {
		outlets[e.ID] = &outlet{owner: owner, end: e, branch: fused}
	}
	return outlets[e.ID]
}

// closeOutlets closes the outlets of the job or of one of its branches.
func (j *Job) closeOutlets(outlets map[string]*outlet) error {
	j.mu.Lock()
	all := slices.Collect(maps.Values(outlets))
	j.mu.Unlock()
	var errs []error
	for _, o := range all {
		errs = append(errs, o.close())
	}
	return errors.Join(errs...)
}
