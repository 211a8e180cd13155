package layer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/sql/operate"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

const (
	// passEvery is how often a unit that runs no steps records that it has passed over them.
	passEvery = time.Second
	// dozeTime is how long one that has run them all looks for nothing but the next.
	dozeTime = time.Second
)

// Config describes the branch of one unit. It travels with a job as JSON.
type Config struct {
	Progress tailrace.Progress `json:"progress"`
	// Dir holds the state of all layers.
	Dir  string `json:"dir"`
	Unit *Unit  `json:"unit"`
}

// Open returns a source of a unit's changes, which goes on from recorded progress.
func Open(c Config) (*flow.Source, error) {
	stream := c.Unit.Stream()
	return flow.NewSource(c.Progress, stream, func(ctx context.Context, store *progress.Store, start flow.Start) (flow.Reader, error) {
		r := &reader{Unit: c.Unit, store: store, version: start.Position.Version, log: slog.With("layer", c.Unit.Spec.Name.String())}
		r.state.root = c.Dir
		if r.Shard > 0 {
			r.log = r.log.With("shard", r.Shard)
		}
		var (
			pin warehouse.Pin
			err error
		)
		for _, input := range r.Inputs {
			r.names, pin.Tables = append(r.names, input.Name), append(pin.Tables, rules.Only(input.Name))
		}
		if r.cursor, err = decodeCursor(stream, start.Cursor); err != nil {
			return nil, err
		}
		if r.clock, err = c.Unit.clock(); err != nil {
			return nil, err
		}
		for i := 0; i < len(r.names) && r.cursor.State == Building; i++ {
			if err := warehouse.DropSnapshot(ctx, store, warehouse.SnapshotName(store.Pipeline, snapshotName(r.cursor.Build, r.names[i]))); err != nil {
				return nil, err
			}
		}
		r.cursor.KeyByIndex = r.cursor.KeyByIndex || r.cursor.Digest != r.digest()
		if reason := r.cursor.rebuildAtStart(r.Unit); reason != "" {
			r.rebuild(reason)
		}
		return r, store.Put(ctx, progress.LatestRecord(warehouse.PinPrefix+stream, pin))
	})
}

// reader is the source of one unit.
type reader struct {
	*Unit
	store *progress.Store
	log   *slog.Logger
	names []tailrace.Name
	steps steps
	clock *clock

	cursor cursor
	// version is that of the last batch's position.
	version uint64
	// logs and upstream are what the latest view has of the inputs, and of the units that write some of them.
	logs     map[tailrace.Name]*warehouse.LogStatus
	upstream map[tailrace.Name]*cursor
	// reindexed says that the cursor's indexes or labels have changed since the unit was last planned.
	reindexed bool

	bound *Bound
	state state
	// inputs is nil while the state is not open at the cursor, and empty for a query that reads no table.
	inputs []*input
	// running is the step, and building the build, that is under way.
	running  *running
	building *building

	// out is the batch that is being put together. open says that the sink has a part of a transaction, which any batch
	// that is not Partial would complete.
	out  *tailrace.Batch
	open bool
	// yielded says that it has just given no batch, so that the sink finishes the last one.
	yielded bool
	// passed is when a unit that is not live last passed over steps, and held since when a live one has been doing so.
	passed, held time.Time
	// idled is when it last found nothing to do, unless it has had something since.
	idled       time.Time
	definitions definitions
	// faulty is since when it has been held by a fault.
	faulty time.Time
	// result is that of a query in ClickHouse's SQL which is about to be run, and unready when it last could not be.
	result  *warehouse.Result
	unready time.Time
}

// rebuildError says why a unit has to be built again, and stopError why it cannot be.
type (
	rebuildError struct{ error }
	stopError    struct{ error }
)

func (e rebuildError) Unwrap() error { return e.error }

func rebuildFor(format string, args ...any) error { return rebuildError{fmt.Errorf(format, args...)} }

func (r *reader) Close() {
	r.abandon()
	if r.inputs != nil && r.running == nil {
		r.state.committed = time.Time{}
		_, _ = r.commit() // or else the next reader rolls it forward
	}
	r.state.close(r.log)
}

// Serve implements [flow.Server].
func (r *reader) Serve(_ context.Context, request *progress.Request) error {
	switch {
	case request.Kind == progress.Resync && r.Spec.Refreshed():
		r.rebuild(refreshReason)
		return nil
	case request.Kind != progress.Again && request.Kind != progress.Halt:
		r.rebuild("resync")
		return nil
	case request.Kind == progress.Again || request.Attempt != "" && request.Attempt != r.cursor.Build:
		r.rebuild(request.Reason)
	default:
		r.stop(fmt.Errorf("the warehouse cannot keep it: %s", request.Reason))
	}
	r.cursor.Gaps, r.cursor.Refused = [][2]uint64{{0, r.cursor.Step}}, r.cursor.Step
	return nil
}

func (r *reader) Next(ctx context.Context, wait time.Duration) (*tailrace.Batch, error) {
	if seen := r.store.Cached(); r.dozes(seen) {
		r.store.Await(ctx, seen, min(wait, pollInterval))
		if r.dozes(r.store.Poll(ctx, pollInterval)) {
			return nil, nil
		}
	}
	seen := r.store.Cached()
	idle, err := r.advance(ctx)
	r.idled = time.Time{}
	if idle && err == nil && r.out == nil {
		r.idled, r.definitions = time.Now(), definitionsIn(seen)
		if !r.dozes(seen) {
			r.store.Await(ctx, seen, min(wait, pollInterval))
			idle, err = r.advance(ctx)
		}
	}
	if again, ok := errors.AsType[rebuildError](err); ok {
		r.rebuild(again.Error())
	} else if _, ok := errors.AsType[stopError](err); ok || errors.Is(err, operate.ErrData) {
		r.stop(err)
	} else if err != nil {
		return nil, err
	}
	if r.out == nil && (!idle || r.open) {
		return nil, nil
	}
	b := r.batch()
	r.out, r.version = nil, max(r.version, lastVersion(r.cursor.Step))
	r.cursor.Gaps = slices.DeleteFunc(r.cursor.Gaps, func(gap [2]uint64) bool { return gap[1] < r.steps.First })
	b.CaughtUp, b.Partial = idle && err == nil && !r.open, r.open
	b.To, b.Checkpoint.Cursor = tailrace.Position{Version: r.version, Time: r.cursor.Time}, progress.Encode(r.cursor)
	if slices.ContainsFunc(b.Events, func(e tailrace.Event) bool { return e.Kind == tailrace.Stop }) {
		r.open = false
	}
	return b, nil
}

// dozes reports whether the unit has run every step, and has lately looked at all else. So other layers' news costs it little.
func (r *reader) dozes(view *progress.View) bool {
	return time.Since(r.idled) < dozeTime && r.cursor.State == Live && !r.Spec.Refreshed() && r.out == nil && r.running == nil &&
		r.cursor.Step >= r.steps.newest().N && view.Get(progress.StreamKey(StepStream)) == r.steps.from &&
		definitionsIn(view) == r.definitions && len(r.peers()) == 0
}

// definitions changes whenever that of some table does, which need not bring a step.
type definitions uint64

func definitionsIn(view *progress.View) definitions {
	sum, _ := progress.Derive(view, func(view *progress.View) (sum definitions, _ error) { // which cannot fail
		for _, record := range view.Under(progress.TablesKey("")) {
			sum += definitions(record.Revision)
		}
		return sum, nil
	})
	return sum
}

func (r *reader) batch() *tailrace.Batch {
	if r.out == nil {
		r.out = &tailrace.Batch{}
	}
	return r.out
}

// advance does a batch's worth of work, and reports whether it has run out of it.
func (r *reader) advance(ctx context.Context) (idle bool, _ error) {
	if r.out != nil && len(r.out.Events) > 0 {
		return false, nil // no rows may follow them
	}
	if r.cursor.State == Building {
		err := r.build(ctx)
		if errors.Is(err, errState) { // another build would most likely fail alike
			err = stopError{fmt.Errorf("%v; see that the disk under data_dir works and has room", err)} //nolint:errorlint // it no longer asks for a build
		}
		return false, err
	}
	settled, err := r.look(ctx)
	switch {
	case err != nil || !settled:
		return true, err
	case r.Spec.Refreshed() && r.cursor.State != Waiting:
		return r.rest(ctx)
	case r.cursor.State == Live || r.cursor.Fault != "":
		return r.follow(ctx)
	case r.cursor.State == Stopped && r.inputsAltered():
		r.rebuild("an input has changed since it stopped")
		return false, nil
	}
	return r.await(ctx)
}

// look reads progress, and reports whether the writers of all inputs have finished changing their tables.
func (r *reader) look(ctx context.Context) (settled bool, _ error) {
	maxAge := pollInterval
	if r.cursor.State != Live && r.cursor.Want == 0 {
		maxAge = 0
	}
	view, err := r.store.View(ctx, maxAge)
	if err == nil {
		err = r.steps.update(view)
	}
	if err != nil || replaced(view, StepStream) {
		return false, err
	}
	if r.steps.from != nil { // what is known of a peer must not be older than a step
		maxAge = min(maxAge, time.Since(r.steps.from.Updated))
	}
	withPeers, err := r.store.AddPeers(ctx, view, maxAge, r.peers())
	if err != nil {
		return false, err
	}
	logs, err := findLogs(withPeers, r.names...)
	if err != nil || slices.ContainsFunc(slices.Collect(maps.Values(logs)), func(l *warehouse.LogStatus) bool { return l.Busy }) {
		return false, err
	}
	r.logs, r.upstream = logs, map[tailrace.Name]*cursor{}
	for _, input := range r.Inputs {
		if input.Stream == "" {
			continue
		}
		c, err := recall(view, input.Stream)
		if err != nil {
			return false, err
		} else if log := logs[input.Name]; c.State == Live && log != nil && !log.Fed {
			return false, nil // it has yet to learn that the warehouse has refused its rows
		}
		r.upstream[input.Name] = &c
	}
	return true, r.noteDetails(withPeers)
}

// horizon returns the last step that every input has come to.
func (r *reader) horizon() uint64 {
	n := r.steps.newest().N
	for _, c := range r.upstream {
		n = min(n, c.Step)
	}
	return n
}

// current reports whether every input was, at a step within the horizon.
func (r *reader) current(s *step) bool {
	if r.clock != nil && s.Clock.IsZero() {
		return false
	}
	return !slices.ContainsFunc(r.names, func(name tailrace.Name) bool {
		if c := r.upstream[name]; c != nil {
			return c.passedOver(s.N)
		}
		_, included := s.Positions[name.String()]
		return !included
	})
}

// overtaken reports whether the operators have been given records from after a step. That takes a peer whose layer has
// come back behind its tables.
func (r *reader) overtaken(s *step) bool {
	return slices.ContainsFunc(r.inputs, func(in *input) bool {
		name := in.schema.Name.String()
		return s.Positions[name].before(position{Log: r.cursor.Logs[name].Log, BSN: in.given})
	})
}

// inputsAltered reports whether an input has another schema or changelog than the cursor says, or other indexes or labels.
func (r *reader) inputsAltered() bool {
	for name, log := range r.logs {
		if r.cursor.Logs[name.String()].Segment != log.Current().ID {
			return true
		}
	}
	return r.reindexed
}

// bindInputs plans the unit over its inputs as they are now.
func (r *reader) bindInputs(keyByIndex bool) (*Bound, error) {
	r.reindexed = false
	inputs := catalog.WithLabels(schemas(r.logs), r.cursor.Labels)
	if r.result != nil {
		inputs[r.result.Schema.Name], r.cursor.Refreshed = r.result.Schema, time.Now()
	}
	b, err := r.bind(inputs, r.cursor.Indexes, keyByIndex)
	if err != nil {
		return nil, stopError{r.explain(err)}
	}
	return b, nil
}

func schemas(logs map[tailrace.Name]*warehouse.LogStatus) map[tailrace.Name]*tailrace.Schema {
	all := map[tailrace.Name]*tailrace.Schema{}
	for name, log := range logs {
		stored := log.Current().Schema
		all[name] = &tailrace.Schema{Name: name, Origin: name, Columns: stored.Columns, Key: stored.Key}
	}
	return all
}

func (r *reader) rebuild(reason string) {
	if r.cursor.Built > 0 && reason != refreshReason {
		r.log.Warn("building a layer again", "cause", reason)
	}
	r.leave(Waiting, reason)
}

func (r *reader) stop(cause error) {
	r.log.Error("a layer has stopped", "step", r.cursor.Step, "cause", cause)
	r.leave(Stopped, cause.Error())
	r.placeAtHeads()
}

// leave ends whatever is under way. Readers keep the table as it is.
func (r *reader) leave(to State, reason string) {
	r.abandon()
	r.state.close(r.log)
	r.bound, r.inputs, r.running, r.faulty = nil, nil, nil, time.Time{}
	c := &r.cursor
	c.State, c.Reason, c.Fault, c.Digest, c.Want, c.Read, c.Total = to, reason, "", r.digest(), 0, 0, 0
	r.emit(tailrace.Event{Kind: tailrace.Stop, Version: r.version, Reason: reason})
}

func (r *reader) emit(e tailrace.Event) {
	e.Origin = r.Table
	r.batch().Events = append(r.batch().Events, e)
}

// placeAtHeads lets the records of the inputs expire, which only a live unit needs.
func (r *reader) placeAtHeads() {
	r.cursor.Logs = map[string]warehouse.ReaderPlace{}
	for name, log := range r.logs {
		r.cursor.Logs[name.String()] = endOf(log).place()
	}
}

// placeAtInputs moves the cursor past all that the operators have been given.
func (r *reader) placeAtInputs() {
	r.cursor.Clock = r.state.shown
	for _, in := range r.inputs {
		place := r.cursor.Logs[in.schema.Name.String()]
		place.BSN = in.given
		r.cursor.Logs[in.schema.Name.String()] = place
	}
}

func (m position) place() warehouse.ReaderPlace {
	return warehouse.ReaderPlace{Log: m.Log, BSN: m.BSN, Segment: m.Segment}
}
