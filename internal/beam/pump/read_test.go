package pump_test

import (
	"context"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/register"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/testing/passert"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/testing/ptest"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/beam/pump"
	"github.com/tailrace-io/tailrace/internal/beam/runner"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

func TestMain(m *testing.M) {
	runner.Init()
	os.Exit(m.Run())
}

// script is a Source of the batches that a test sends it. It ends when their channel is closed.
type script struct {
	batches chan *tailrace.Batch
	closed  chan struct{}
}

var (
	scripts sync.Map
	panes   = make(chan []uint64, 10)
)

func init() {
	pump.RegisterSource("script", func(name []byte) (pump.Source, error) {
		s, _ := scripts.Load(string(name))
		return s.(script), nil
	})
	register.Function2x0(firePane)
	register.Iter1[tailrace.Batch]()
	register.Function2x1(stamp)
}

func readScript(t *testing.T, s beam.Scope, batches ...*tailrace.Batch) (script, beam.PCollection) {
	source := script{make(chan *tailrace.Batch, 10), make(chan struct{})}
	for _, b := range batches {
		source.batches <- b
	}
	scripts.Store(t.Name(), source)
	return source, pump.Read(s, "script", "script", []byte(t.Name()))
}

func (s script) Next(_ context.Context, wait time.Duration) (*tailrace.Batch, error) {
	select {
	case b, ok := <-s.batches:
		if !ok {
			return nil, io.EOF
		}
		return b, nil
	case <-time.After(wait):
		return nil, nil
	}
}

func (s script) Close() error {
	close(s.closed)
	return nil
}

func at(seq uint64, second int64) *tailrace.Batch {
	return &tailrace.Batch{Seq: seq, To: tailrace.Position{Time: time.Unix(second, 0)}}
}

func stamp(t beam.EventTime, b tailrace.Batch) string {
	return strconv.FormatUint(b.Seq, 10) + " at " + strconv.FormatInt(t.Milliseconds()/1000, 10)
}

func firePane(_ int, next func(*tailrace.Batch) bool) {
	var pane []uint64
	for b := (tailrace.Batch{}); next(&b); {
		pane = append(pane, b.Seq)
	}
	slices.Sort(pane)
	panes <- pane
}

func TestStampsNeverGoBack(t *testing.T) {
	p, s := beam.NewPipelineWithRoot()
	copied := func(seq uint64) *tailrace.Batch { return &tailrace.Batch{Seq: seq, Copy: &tailrace.CopyPart{}} }
	source, col := readScript(t, s, copied(0), at(1, 100), at(2, 90), copied(3), at(4, 110))
	close(source.batches)
	passert.Equals(s, beam.ParDo(s, stamp, col), "0 at 0", "1 at 100", "2 at 100", "3 at 100", "4 at 110")
	if err := runner.Run(t.Context(), p, runner.Options{}); err != nil {
		t.Fatal(err)
	}
}

func TestWindowsCloseWhileTheSourceRuns(t *testing.T) {
	p, s := beam.NewPipelineWithRoot()
	source, col := readScript(t, s, at(0, 10), at(1, 20), at(2, 70))
	col = beam.WindowInto(s, window.NewFixedWindows(time.Minute), col)
	beam.ParDo0(s, firePane, beam.GroupByKey(s, beam.AddFixedKey(s, col)))
	result := make(chan error, 1)
	go func() { result <- runner.Run(t.Context(), p, runner.Options{}) }()
	requirePane := func(want ...uint64) {
		t.Helper()
		select {
		case got := <-panes:
			if !slices.Equal(got, want) {
				t.Errorf("a window closed with batches %d, want %d", got, want)
			}
		case err := <-result:
			t.Fatalf("the job ended early: %v", err)
		}
	}

	requirePane(0, 1)
	caughtUp := at(3, 70)
	caughtUp.CaughtUp = true
	source.batches <- caughtUp
	requirePane(2, 3)

	close(source.batches)
	if err := <-result; err != nil {
		t.Fatal(err)
	}
}

// Beam's own way to start Prism listens on every interface.
func TestBeamsOwnRunnerClosesTheSourceToo(t *testing.T) {
	if !servers.Isolated(t) {
		return
	}
	p, s := beam.NewPipelineWithRoot()
	source, col := readScript(t, s, at(0, 10))
	pump.Write(s, "missing", "out", nil, beam.Reshuffle(s, col))
	if err := ptest.Run(p); err == nil || !strings.Contains(err.Error(), `no kind "missing"`) {
		t.Fatalf("the job returned %v, want the sink's error", err)
	}
	<-source.closed
}

// overlapping is a Sink that tells how it is called.
type overlapping struct{ begun bool }

var overlappingCalls = make(chan string, 10)

func init() {
	pump.RegisterSink("overlapping", func([]byte) (pump.Sink, error) { return &overlapping{}, nil })
}

func (*overlapping) Write(context.Context, *tailrace.Batch) error {
	overlappingCalls <- "write"
	return nil
}

func (o *overlapping) Start(context.Context, *tailrace.Batch) error {
	o.begun = true
	overlappingCalls <- "start"
	return nil
}

func (o *overlapping) Flush() error {
	if o.begun {
		overlappingCalls <- "flush"
	}
	o.begun = false
	return nil
}

func (*overlapping) Close() error { return nil }

func TestASinkOverlapsOnlyWhereItsBranchFlushesIt(t *testing.T) {
	for shuffled, want := range map[bool][]string{false: {"start", "start", "flush"}, true: {"write", "write"}} {
		p, s := beam.NewPipelineWithRoot()
		source, col := readScript(t, s, at(0, 10), at(1, 20))
		if shuffled {
			col = beam.Reshuffle(s, col)
			close(source.batches)
		}
		pump.Write(s, "overlapping", "sink", nil, col)
		result := make(chan error, 1)
		go func() { result <- runner.Run(t.Context(), p, runner.Options{}) }()
		for i, call := range want {
			if got := <-overlappingCalls; got != call {
				t.Errorf("shuffled %t: call %d is %s, not %s", shuffled, i, got, call)
			}
		}
		if !shuffled {
			close(source.batches)
		}
		if err := <-result; err != nil {
			t.Fatal(err)
		}
	}
}
