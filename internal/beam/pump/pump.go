// Package pump gives a Beam face to engines that know nothing of Beam.
//
// [Read] drives a [Source] and [Write] a [Sink]. With only stateless transforms between them they fuse into one stage,
// a branch, so Next is called only when the Sink has taken the batch before, and a batch passes between them without
// being encoded. A Flatten or a shuffle ends the stage, and with it order and back-pressure.
//
// Runners make and drop DoFn instances as they please, so the Source and the Sink live in the [Job] instead. When any
// step of a branch fails, or the runner starts the branch again, its Source and the Sinks that it wrote to are closed
// before new ones are opened. A Source is thus never asked for the batch after one that was lost, and each new Source
// starts from recorded progress. A Sink in a later stage is opened anew only after an error of its own.
package pump

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"

	"github.com/tailrace-io/tailrace"
)

// Source gives the batches of one branch. Its methods are called one at a time.
type Source interface {
	// Next blocks for up to wait. It returns (nil, nil) when there is nothing, and io.EOF when the source has ended
	// for good. The context is the same in every call. It ends when the branch or the job is stopped.
	Next(ctx context.Context, wait time.Duration) (*tailrace.Batch, error)
	Close() error
}

// Sink takes batches. Its methods are called one at a time.
type Sink interface {
	// Write takes one batch. The context is the same in every call. It ends when the branch or the job is stopped,
	// which may be before Close, so nothing that must last can be left for Close to do.
	Write(ctx context.Context, b *tailrace.Batch) error
	Close() error
}

// overlapper is a Sink that can go on with one batch while it is given the next. It does so only within a branch, which
// flushes it whenever its Source has nothing to give, and closes it at the Source's end.
type overlapper interface {
	// Start is Write, but may return early. The next call, or Close, then gives the batch's error.
	Start(ctx context.Context, b *tailrace.Batch) error
	// Flush waits until every batch has been written.
	Flush() error
}

var (
	sourceKinds = kinds[Source]{role: "source"}
	sinkKinds   = kinds[Sink]{role: "sink"}
)

func init() {
	beam.RegisterCoder(reflect.TypeFor[tailrace.Batch](), encodeBatch, decodeBatch)
	register.Function1x1(unchanged)
}

func encodeBatch(b tailrace.Batch) ([]byte, error) {
	return b.MarshalBinary()
}

func decodeBatch(data []byte) (tailrace.Batch, error) {
	var b tailrace.Batch
	err := b.UnmarshalBinary(data)
	return b, err
}

// RegisterSource says how to open the sources of a kind. Call it from init, so that workers know the kind too.
func RegisterSource(kind string, open func(config []byte) (Source, error)) {
	sourceKinds.register(kind, open)
}

// OpenSource opens a source for another that is built on it.
func OpenSource(kind, name string, config []byte) (Source, error) {
	return sourceKinds.open(End{Kind: kind, Name: name, Config: config})
}

// RegisterSink says how to open the sinks of a kind. Call it from init, so that workers know the kind too.
func RegisterSink(kind string, open func(config []byte) (Sink, error)) {
	sinkKinds.register(kind, open)
}

// kinds maps the name of a kind to the function that opens it.
type kinds[T any] struct {
	role    string
	openers sync.Map
}

func (k *kinds[T]) register(kind string, open func([]byte) (T, error)) {
	if _, taken := k.openers.LoadOrStore(kind, open); taken {
		panic(fmt.Sprintf("pump: the %s kind %q is registered twice", k.role, kind))
	}
}

func (k *kinds[T]) open(e End) (T, error) {
	open, ok := k.openers.Load(e.Kind)
	if !ok {
		var none T
		return none, fmt.Errorf("open %s %q: this program has no kind %q; run the same build on every worker",
			k.role, e.Name, e.Kind)
	}
	return open.(func([]byte) (T, error))(e.Config)
}

// End describes a source or a sink. It is exported only so that it travels with the job.
type End struct {
	Kind, Name string
	Config     []byte
	// ID tells this transform from every other, even from one of the same name.
	ID string
}

// leaveStage gives the producer of an empty collection an output into a later stage. Prism spins on a core for as long
// as a bundle runs in a stage that has no output. Beam leaves out a Flatten of one collection, and Dataflow fails one
// that has the same collection twice (BEAM-11576), so the second input is a copy.
func leaveStage(s beam.Scope, empty beam.PCollection) {
	beam.Flatten(s, empty, beam.ParDo(s, unchanged, empty))
}

func unchanged(element []byte) []byte { return element }
