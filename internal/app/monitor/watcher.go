package monitor

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/clickhouse/storage"
	"github.com/tailrace-io/tailrace/internal/source"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse/changelog"
	"github.com/tailrace-io/tailrace/internal/warehouse/layer"
)

const (
	sampleEvery = 15 * time.Second
	// patience is the longest that a request waits for the warehouse.
	patience = 3 * time.Second
	// surveyLife is how long a survey may stand in for one that is slow, as it is when a store hangs.
	surveyLife = 2 * time.Minute
)

// reading is all that is known of a pipeline at one time.
type reading struct {
	at time.Time
	recorded
	// down is why the progress store cannot be read. What is recorded is then as it was last seen.
	down error
	// storage is empty where unsurveyed says why.
	storage    storage.Report
	unsurveyed error
	// warehouse and connections give the addresses of the warehouse, and of the sources by name.
	warehouse   string
	connections map[string]string
	// direct says that there is no warehouse.
	direct bool
	// purge has the seconds until a source may purge its position, where that is known.
	purge map[string]float64
	// destinations has those of the outputs, by name.
	destinations map[string]string
	past
}

// recorded is what the progress store holds.
type recorded struct {
	*control.Status
	retries []retries
	// seen is when it was read.
	seen time.Time
}

// retries are those of one branch of a part.
type retries struct {
	kind, name string
	*progress.Retries
}

type survey struct {
	storage.Report
	at time.Time
}

// watcher makes readings.
type watcher struct {
	// ctx outlasts any one request, since requests share what is fetched.
	ctx        context.Context
	cancel     context.CancelFunc
	pipeline   *control.Pipeline
	recorded   cached[recorded]
	survey     cached[survey]
	retentions map[string]*cached[float64]
	history    *history
}

func newWatcher(ctx context.Context, p *control.Pipeline, past *history) *watcher {
	w := &watcher{pipeline: p, retentions: map[string]*cached[float64]{}, history: past}
	w.ctx, w.cancel = context.WithCancel(ctx)
	keeper := cmp.Or(p.Store.Place.Dir, "ClickHouse at "+p.Store.Place.Warehouse.Address)
	w.recorded = cached[recorded]{
		server: keeper, maxAge: 250 * time.Millisecond, patience: patience,
		fetch: w.fetch, value: recorded{Status: &control.Status{Pipeline: p.Config.Name}},
	}
	for _, name := range slices.Sorted(maps.Keys(w.connections())) { // for a warehouse that is down from the start
		w.recorded.value.Sources = append(w.recorded.value.Sources, control.SourceStatus{Name: name, State: "unknown"})
	}
	w.survey = cached[survey]{
		server: "the survey of storage", maxAge: 10 * time.Second, patience: patience,
		fetch: func(ctx context.Context) (survey, error) {
			if p.Config.Warehouse.None {
				return survey{at: time.Now()}, nil
			}
			report, err := storage.Survey(ctx, p.Store.Cluster, p.Config.Name)
			if err != nil {
				return survey{}, err
			}
			return survey{*report, time.Now()}, nil
		},
	}
	for _, s := range p.Sources {
		if server, ok := s.Driver.(source.Purger); ok {
			w.retentions[s.Name] = &cached[float64]{
				server: "source " + s.Name, maxAge: time.Minute, patience: time.Second,
				fetch: server.Retention,
			}
		}
	}
	return w
}

// fetch also adds to the history.
func (w *watcher) fetch(ctx context.Context) (r recorded, err error) {
	defer func() { w.history.add(time.Now(), r.Status) }()
	if r.Status, err = w.pipeline.Recorded(ctx); err != nil {
		return recorded{}, err
	}
	r.seen = time.Now()
	for _, record := range w.pipeline.Store.Cached().Under(progress.RetriesPrefix) {
		counted, err := progress.Decode[progress.Retries](record)
		if err != nil {
			return recorded{}, err
		}
		kind, name := ownerOf(r.Status, counted.Stream)
		r.retries = append(r.retries, retries{kind, name, counted})
	}
	return r, nil
}

// ownerOf returns the part that a stream belongs to. The numbering of steps counts as the first layer's.
func ownerOf(s *control.Status, stream string) (kind, name string) {
	for _, l := range s.Layers {
		if stream == layer.StepStream || slices.Contains(l.Streams, stream) {
			return layerKind, l.Name
		}
	}
	if name, _ := changelog.OutputOf(stream); name != "" {
		return outputKind, name
	}
	return sourceKind, stream
}

// read asks the servers side by side, so that it takes no longer than the greatest patience.
func (w *watcher) read() *reading {
	place := w.pipeline.Store.Place
	r := &reading{warehouse: cmp.Or(place.Dir, place.Warehouse.Address), connections: w.connections(), direct: place.Dir != "", purge: map[string]float64{}}
	var (
		asking sync.WaitGroup
		mu     sync.Mutex
		kept   = map[string]float64{}
	)
	for name, retention := range w.retentions {
		asking.Go(func() {
			seconds, err := retention.get(w.ctx)
			if err != nil {
				slog.Debug("cannot read the binlog's retention", "source", name, "error", err)
			}
			mu.Lock()
			defer mu.Unlock()
			kept[name] = seconds
		})
	}
	asking.Go(func() {
		last, err := w.survey.get(w.ctx)
		if err == nil || errors.Is(err, errSilent) && time.Since(last.at) < surveyLife {
			r.storage = last.Report
		} else {
			r.unsurveyed = err
		}
	})
	r.recorded, r.down = w.recorded.get(w.ctx)
	asking.Wait()
	r.at = time.Now()
	for name, seconds := range kept {
		if since := needsLogFrom(w.pipeline.Store.Cached(), name); math.IsInf(seconds, 1) || seconds > 0 && !since.IsZero() {
			_, from := control.FeedOf(name)
			left := max(0, seconds-max(0, r.at.Sub(since).Seconds()))
			if other, known := r.purge[from]; !known || left < other { // outputs may each have a reader
				r.purge[from] = left
			}
		}
	}
	r.past, r.destinations = w.history.recent(), map[string]string{}
	for _, o := range w.pipeline.Config.Outputs {
		r.destinations[o.Name] = o.Kind.Key
		if servers := o.To.Endpoints(); len(servers) > 0 {
			r.destinations[o.Name] += " at " + servers[0].Address
		}
	}
	return r
}

func (w *watcher) connections() map[string]string {
	addresses := map[string]string{}
	for _, s := range w.pipeline.Config.Sources {
		at, _ := s.Locate() // it has been loaded
		addresses[s.Name] = at.Address + at.Path
	}
	for _, peer := range w.pipeline.Config.Peers {
		addresses[peer.Name] = "pipeline://" + peer.Pipeline
	}
	return addresses
}
