// Package progress is a pipeline's memory: a small key-value store in the warehouse's database "tailrace", or in a
// folder where there is no warehouse.
//
// It is also the only channel between the parts of a pipeline, and between a pipeline and the commands, so that
// neither has to share a process. Each key has one writer at a time, and the value with the highest revision wins;
// the records of one Put appear together. A writer that was replaced has lower revisions than its successor, so what
// it still writes is never seen.
package progress

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
)

// Format is the version of every record, including what sources and sinks keep in them.
const Format = 1

// ErrFormat says that a record was written by a newer Tailrace.
var ErrFormat = errors.New("the pipeline's progress was written by a newer Tailrace; upgrade this one")

// Place is the decoded form of [tailrace.Progress.Store].
type Place struct {
	Warehouse endpoint.Endpoint `json:"warehouse"`
	// Cluster is the name of the warehouse's servers in system.clusters, or empty for one server.
	Cluster string `json:"cluster,omitempty"`
	// Dir, where it is set, is the absolute path of a folder that takes the place of the warehouse.
	Dir string `json:"dir,omitempty"`
	// NoFsync lets the server acknowledge what a power cut could still lose.
	NoFsync bool `json:"no_fsync,omitempty"`
	// Process identifies the process that described the run.
	Process string `json:"process"`
}

var thisProcess = rand.Text()

var pipelineName = regexp.MustCompile(`^[\pL\pN_-]+$`)

// CheckName returns an error unless a text can name a pipeline.
func CheckName(pipeline string) error {
	if !pipelineName.MatchString(pipeline) {
		return fmt.Errorf("%q cannot name a pipeline; use letters, digits, _ and -", pipeline)
	}
	return nil
}

// Describe names a new run of a pipeline.
func Describe(pipeline string, place Place) tailrace.Progress {
	place.Process = thisProcess
	return tailrace.Progress{Pipeline: pipeline, Run: rand.Text()[:12], Store: string(Encode(place))}
}

// Locate decodes the place of a progress.
func Locate(p tailrace.Progress) (Place, error) {
	var place Place
	if err := json.Unmarshal([]byte(p.Store), &place); err != nil || p.Pipeline == "" || p.Run == "" {
		return place, errors.New("the progress is not set; make it with clickhouseio.Progress or output.Progress")
	}
	return place, nil
}

// InFolder reports whether a progress is that of a pipeline with no warehouse.
func InFolder(p tailrace.Progress) bool {
	place, _ := Locate(p) // whoever uses it reports the error
	return place.Dir != ""
}

// LocateWarehouse is [Locate] for those who need a warehouse.
func LocateWarehouse(p tailrace.Progress) (Place, error) {
	place, err := Locate(p)
	if place.Dir != "" {
		err = errors.New("the progress is kept in a folder, and this needs a warehouse; make it with clickhouseio.Progress")
	}
	return place, err
}

// Encode returns the JSON of plain data, which always has one.
func Encode(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}

// Store is one run's access to its pipeline's progress. It is safe for concurrent use. The branches of a process
// share one, only so that they see each other's writes without asking the server.
type Store struct {
	tailrace.Progress
	Place Place
	// Cluster and DDL reach all shards of the warehouse, and Pool the first. They are not set where the progress is kept in a folder.
	Cluster *cluster.Cluster
	Pool    *chconn.Pool
	DDL     chddl.Server
	backend backend
	writes  *grouper

	users    int // guarded by open
	draining atomic.Bool
	// interrupted says that the server has failed since it was last read, and so may have been restored. wentBack says that it has.
	interrupted, wentBack atomic.Bool
	// mayGrow and mayReset say which changes of the cluster are no error.
	mayGrow, mayReset atomic.Bool
	lease             leaseHolder
	shared            sync.Map

	refreshing chan struct{}
	mu         sync.Mutex
	view       *View
	changed    chan struct{}
	peers      map[string]*Store
}

func newStore(p tailrace.Progress, place Place) *Store {
	return &Store{
		Progress: p, Place: place, writes: newGrouper(), refreshing: make(chan struct{}, 1),
		view: newView(time.Time{}, map[string]*Record{}), changed: make(chan struct{}), peers: map[string]*Store{},
	}
}

// backend keeps the records of one pipeline, and the lock of its local run.
type backend interface {
	// create is called before the first insert of all.
	create(ctx context.Context) error
	insert(ctx context.Context, records []*Record) error
	// fetch returns every record but the archived ones, and reuses those of a view that have not changed.
	fetch(ctx context.Context, known *View) (map[string]*Record, error)
	archived(ctx context.Context, key string) ([]byte, error)
	erase(ctx context.Context, except []string) error
	// prune frees the room that old removals take.
	prune(ctx context.Context) error

	// tryLock takes a lock that never outlives its process, or returns ErrRunning.
	tryLock(ctx context.Context) (lock, error)
	locked(ctx context.Context) (bool, error)
	// evict takes the lock from a holder that has been silent for a whole term, if that can be done.
	evict(ctx context.Context) error
	close()
}

// largeValue is the size above which a value is not read again while its revision is the same.
const largeValue = 4096

var open = struct {
	sync.Mutex
	stores map[tailrace.Progress]*Store
}{stores: map[tailrace.Progress]*Store{}}

// Open returns the store. It neither connects nor creates anything yet.
func Open(p tailrace.Progress) (*Store, error) {
	place, err := Locate(p)
	if err != nil {
		return nil, err
	}
	open.Lock()
	defer open.Unlock()
	s := open.stores[p]
	if s == nil {
		s = newStore(p, place)
		if place.Dir != "" {
			s.backend = newFolder(s.Folder())
		} else {
			s.Cluster = cluster.New(place.Warehouse, place.Cluster, p.Pipeline)
			s.Pool, s.DDL, s.backend = s.Cluster.First().Pool, chddl.New(s.Cluster, place.NoFsync), clickHouse{s}
		}
		open.stores[p] = s
	}
	s.users++
	return s, nil
}

// Close undoes one Open. The last lets go of the lease.
func (s *Store) Close() {
	open.Lock()
	s.users--
	last := s.users == 0
	if last {
		delete(open.stores, s.Progress)
	}
	open.Unlock()
	if last {
		s.lease.stop()
		s.backend.close()
	}
}

// Shared returns the one T that the branches of a process have with a store. It can only spare them work, since others may
// run elsewhere.
func Shared[T any](s *Store, create func() T) T {
	value, found := s.shared.Load(reflect.TypeFor[T]())
	if !found {
		value, _ = s.shared.LoadOrStore(reflect.TypeFor[T](), create())
	}
	return value.(T)
}

// Put writes records, all or none. One with no value removes its key.
func (s *Store) Put(ctx context.Context, records ...*Record) error {
	if s.interrupted.Load() || s.wentBack.Load() { // a write would hide what has been lost
		if _, err := s.View(ctx, 0); err != nil {
			return err
		}
	}
	if err := s.writes.insert(ctx, s.backend, records); err != nil {
		s.interrupted.Store(true)
		return fmt.Errorf("record progress: %w", err)
	}
	s.update(func(v *View) {
		for _, r := range records {
			if old := v.records[r.Key]; old == nil || old.Revision <= r.Revision {
				v.records[r.Key] = &Record{Key: r.Key, Revision: r.Revision, Value: r.Value, Updated: time.Now()}
			}
		}
	})
	return nil
}

// update replaces the view with a changed copy, and wakes those who wait for that.
func (s *Store) update(change func(*View)) *View {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := newView(s.view.read, maps.Clone(s.view.records))
	change(v)
	if maps.Equal(v.records, s.view.records) {
		v.derived = s.view.derived
	} else {
		close(s.changed)
		s.changed = make(chan struct{})
	}
	s.view = v
	return v
}

// Await returns when the records differ from those of a view, the time is up or ctx ends. It sees other processes'
// writes only once someone calls View.
func (s *Store) Await(ctx context.Context, seen *View, longest time.Duration) {
	s.mu.Lock()
	changed, same := s.changed, seen == nil || seen.derived == s.view.derived
	s.mu.Unlock()
	if same {
		select {
		case <-changed:
		case <-time.After(longest):
		case <-ctx.Done():
		}
	}
}

// Cached returns what is known without asking the server.
func (s *Store) Cached() *View {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view
}

// View returns the records as they were at most maxAge ago, with this process's later writes.
func (s *Store) View(ctx context.Context, maxAge time.Duration) (*View, error) {
	oldest := time.Now().Add(-maxAge)
	if v := s.Cached(); v.read.After(oldest) {
		return v, nil
	}
	select {
	case s.refreshing <- struct{}{}:
		defer func() { <-s.refreshing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	before, began := s.Cached(), time.Now()
	if before.read.After(oldest) {
		return before, nil
	}
	fresh, err := s.backend.fetch(ctx, before)
	if err == nil && (s.wentBack.Load() || newView(began, fresh).lostSince(before, s.Run)) {
		s.wentBack.Store(true)
		return nil, ErrWentBack
	}
	s.interrupted.Store(err != nil)
	if err != nil {
		return nil, fmt.Errorf("read progress: %w", err)
	}
	return s.update(func(v *View) {
		for key, r := range v.records {
			writtenMeanwhile := r != before.records[key]
			if writtenMeanwhile && (fresh[key] == nil || fresh[key].Revision < r.Revision) {
				fresh[key] = r
			}
		}
		v.read, v.records = began, fresh
	}), nil
}

// Poll is View for those who would rather have an old view than wait long, or hear of an error.
func (s *Store) Poll(ctx context.Context, maxAge time.Duration) *View {
	if v := s.Cached(); time.Since(v.read) < maxAge {
		return v
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	if v, err := s.View(ctx, maxAge); err == nil {
		return v
	}
	return s.Cached()
}

// Erase removes every record of the pipeline, but for those with some keys.
func (s *Store) Erase(ctx context.Context, except ...string) error {
	s.lease.stopRenewing()
	defer s.update(func(v *View) { clear(v.records) }) // or else they would count as lost
	return s.backend.erase(ctx, except)
}
