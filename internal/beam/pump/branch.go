package pump

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"reflect"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailrace-io/tailrace"
)

const (
	// idleWait is how long a Source may block. busyWait replaces it while later stages wait for the bundle to end.
	idleWait = 250 * time.Millisecond
	busyWait = 50 * time.Millisecond
	// A bundle ends after busyBundle if it has output, and otherwise after idleBundle. Each end costs a round trip to
	// the runner, and only then do later stages see the output and the watermark.
	busyBundle = 250 * time.Millisecond
	idleBundle = time.Second
	// A branch that the runner does not resume within abandonAfter is taken to have moved to another worker.
	abandonAfter = time.Minute
)

var (
	errBranchStopped = errors.New("the branch was stopped")
	errAbandoned     = errors.New("the branch was closed, since the runner did not resume it for a minute")
)

// branch is one opening of a Source, with the Sinks that are fused with it.
type branch struct {
	job    *Job
	end    End
	ctx    context.Context
	cancel context.CancelCauseFunc
	// stop interrupts the branch, waits for its bundle, and closes its Source and Sinks.
	stop  func() error
	ended atomic.Bool

	// These are guarded by job.mu. A ticket is good for one bundle.
	ticket  string
	outlets map[string]*outlet

	// mu is held while a bundle runs, and guards the rest.
	mu        sync.Mutex
	replaces  *branch
	source    Source
	emitted   bool
	abandoned *time.Timer
}

func newBranch(j *Job, e End, replaces *branch) *branch {
	b := &branch{job: j, end: e, replaces: replaces, outlets: map[string]*outlet{}}
	b.ctx, b.cancel = context.WithCancelCause(j.ctx)
	b.stop = sync.OnceValue(func() error {
		b.cancel(errBranchStopped)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.settle()
		return errors.Join(b.closeSource(), j.closeOutlets(b.outlets))
	})
	return b
}

// run does the work of one bundle, and says whether the Source has more to give. After an error the branch is closed.
func (b *branch) run(emit func(*tailrace.Batch)) (more bool, err error) {
	if more, err = b.pump(emit); err != nil {
		b.job.report(b.ctx, b.end, err)
		b.discard()
	}
	return more, err
}

func (b *branch) pump(emit func(*tailrace.Batch)) (more bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer recoverInto(&err)
	b.settle()

	if b.source == nil && b.ctx.Err() == nil {
		source, err := sourceKinds.open(b.end)
		if err != nil {
			return false, err
		}
		b.source = source
	}
	switch err := b.fill(emit); {
	case err == io.EOF: //nolint:errorlint // A wrapped EOF is a lost connection, not the end of the source.
		b.ended.Store(true)
		return false, b.closeSource()
	case err != nil:
		return false, err
	}
	b.abandoned = time.AfterFunc(abandonAfter, b.abandon)
	return true, nil
}

// fill emits batches until it is time to end the bundle.
func (b *branch) fill(emit func(*tailrace.Batch)) error {
	wait, length := idleWait, cmp.Or(b.job.IdleBundle, idleBundle)
	for start := time.Now(); time.Since(start) < length; {
		if b.ctx.Err() != nil {
			return context.Cause(b.ctx)
		}
		batch, err := b.source.Next(b.ctx, wait)
		if err != nil {
			return err
		}
		if batch == nil {
			if err := b.flush(); err != nil || wait == busyWait {
				return err
			}
			continue
		}
		emit(batch)
		// Beam encodes elements to sample their size, but only until the first bundle with output has ended.
		if !b.emitted {
			b.emitted = true
			return nil
		}
		wait, length = busyWait, busyBundle
	}
	return nil
}

func (b *branch) flush() (err error) {
	b.job.mu.Lock()
	outlets := slices.Collect(maps.Values(b.outlets))
	b.job.mu.Unlock()
	for _, o := range outlets {
		err = errors.Join(err, o.flush())
	}
	return err
}

// settle closes the branch that this one replaces, and calls off the wait for the runner.
func (b *branch) settle() {
	if b.replaces != nil {
		b.replaces.discard()
		b.replaces = nil
	}
	if b.abandoned != nil {
		b.abandoned.Stop()
	}
}

func (b *branch) abandon() {
	b.cancel(errAbandoned)
	b.discard()
}

// discard stops a branch that has failed or was given up.
func (b *branch) discard() {
	logCloseError(b.end, b.stop())
}

// logCloseError deals with an error in closing something that had already failed, which matters little.
func logCloseError(e End, err error) {
	if err != nil {
		slog.Debug("closing after a failure failed too", "name", e.Name, "error", err)
	}
}

func (b *branch) closeSource() error {
	source := b.source
	b.source = nil
	if source == nil {
		return nil
	}
	return source.Close()
}

// recoverInto turns a panic into an error. Beam's emitters panic with the error of a later DoFn in the stage, inside a
// private type that has no Unwrap method.
func recoverInto(err *error) {
	r := recover()
	if r == nil {
		return
	}
	if v := reflect.ValueOf(r); v.Type().String() == "*exec.doFnError" {
		if field := v.Elem().FieldByName("err"); field.IsValid() && field.Type() == reflect.TypeFor[error]() {
			*err = *(*error)(field.Addr().UnsafePointer())
			return
		}
	}
	*err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
}
