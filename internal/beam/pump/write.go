package pump

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/sequence"
	"github.com/tailrace-io/tailrace/internal/state/flow"
)

func init() {
	beam.RegisterType(reflect.TypeFor[writeFn]())
}

// Write gives a PCollection<tailrace.Batch> to a Sink of the given kind, which is opened when the first batch comes.
func Write(s beam.Scope, kind, name string, config []byte, col beam.PCollection) {
	s = s.Scope("Write " + name)
	leaveStage(s, beam.ParDo(s, &writeFn{End{kind, name, config, rand.Text()}}, col))
}

type writeFn struct {
	End End
}

func (fn *writeFn) ProcessElement(ctx context.Context, b tailrace.Batch, _ func([]byte)) error {
	job := jobOf(ctx)
	o := job.outletOf(ctx, fn.End)
	err := o.write(&b)
	if o.branch != nil && errors.Is(err, sequence.ErrGap) { // where nothing can have been shuffled
		return fmt.Errorf("the branch %q %w: a DoFn has not passed on one of its batches; emit each, even an emptied one, "+
			"or use transforms.Filter or ReadChanges", o.branch.end.Name, flow.ErrFatal)
	}
	if err == nil {
		measureWritten(ctx, &b)
	} else if o.branch == nil { // A branch reports its own errors.
		job.report(o.owner, fn.End, err)
	}
	return err
}

// FinishBundle closes the Sink of a branch whose Source has ended.
func (fn *writeFn) FinishBundle(ctx context.Context, _ func([]byte)) error {
	job := jobOf(ctx)
	o := job.outletOf(ctx, fn.End)
	if o.branch == nil || !o.branch.ended.Load() {
		return nil
	}
	err := o.close()
	if err != nil {
		job.report(o.owner, fn.End, err)
	}
	return err
}

// outlet opens a Sink when it is needed, and makes the calls to it one at a time.
type outlet struct {
	// owner is the context of the branch, or of the job where branch is nil.
	owner  context.Context
	branch *branch
	end    End

	mu   sync.Mutex
	sink Sink
}

func (o *outlet) write(b *tailrace.Batch) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.owner.Err() != nil {
		return context.Cause(o.owner)
	}
	if o.sink == nil {
		sink, err := sinkKinds.open(o.end)
		if err != nil {
			return err
		}
		o.sink = sink
	}
	if sink, overlaps := o.sink.(overlapper); overlaps && o.branch != nil {
		return o.closeAfter(sink.Start(o.owner, b))
	}
	return o.closeAfter(o.sink.Write(o.owner, b))
}

func (o *outlet) flush() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if sink, overlaps := o.sink.(overlapper); overlaps {
		return o.closeAfter(sink.Flush())
	}
	return nil
}

// closeAfter closes a Sink that has failed, and returns its error.
func (o *outlet) closeAfter(err error) error {
	if err != nil {
		logCloseError(o.end, o.closeLocked())
	}
	return err
}

func (o *outlet) close() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.closeLocked()
}

func (o *outlet) closeLocked() error {
	sink := o.sink
	o.sink = nil
	if sink == nil {
		return nil
	}
	return sink.Close()
}
