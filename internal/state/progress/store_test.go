package progress

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func view(t *testing.T, s *Store) *View {
	t.Helper()
	v, err := s.View(t.Context(), 0)
	succeed(t, err)
	return v
}

// runsAt returns a function that opens a new run of its test's pipeline. Runs share nothing but the place.
func runsAt(place Place) func(*testing.T) *Store {
	return func(t *testing.T) *Store {
		s, err := Open(Describe(t.Name(), place))
		succeed(t, err)
		t.Cleanup(s.Close)
		return s
	}
}

func TestInAWarehouse(t *testing.T) {
	server := servers.ClickHouse(t)
	warehouse, err := endpoint.Parse(tailrace.Server{URL: server.URL()})
	succeed(t, err)
	ctx, newRun := t.Context(), runsAt(Place{Warehouse: warehouse, NoFsync: true})
	testContract(t, newRun)
	t.Run("old removals go, and no key comes back", func(t *testing.T) { testPruning(t, server, newRun(t)) })

	t.Run("a run on a cluster is replaced only after its term", func(t *testing.T) {
		first, second := newRun(t), newRun(t)
		succeed(t, first.Acquire(ctx, true))
		first.lease.stopRenewing()
		if err := second.Acquire(ctx, false); !errors.Is(err, ErrRunning) {
			t.Fatalf("the second run was told %v", err)
		}
		succeed(t, first.RequestStop(ctx, first.Run))
		_, err := server.Query(ctx, fmt.Sprintf("INSERT INTO tailrace.progress SELECT pipeline, key, revision + 1, format, value, "+
			"updated - %f FROM tailrace.progress FINAL WHERE key = '%s'", LeaseTerm.Seconds(), beatKey(first.Run)))
		succeed(t, err)
		succeed(t, second.Acquire(ctx, false))
		if second.Stopping() {
			t.Error("the first run's stop touched the second")
		}
		if err := first.Acquire(ctx, true); !errors.Is(err, ErrReplaced) || !errors.Is(first.Failure(), ErrReplaced) {
			t.Errorf("the first run was told %v, and %v", err, first.Failure())
		}
	})

	t.Run("a newer format is refused", func(t *testing.T) {
		_, err := server.Query(ctx, fmt.Sprintf("INSERT INTO tailrace.progress (pipeline, key, format, value) VALUES ('%s', 'k', %d, '1')", t.Name(), Format+1))
		succeed(t, err)
		if err := newRun(t).Acquire(ctx, false); !errors.Is(err, ErrFormat) || !Final(err) {
			t.Errorf("got %v", err)
		}
	})
}

func TestInAFolder(t *testing.T) {
	ctx, newRun := t.Context(), runsAt(Place{Dir: t.TempDir()})
	testContract(t, newRun)

	t.Run("reading creates nothing", func(t *testing.T) {
		s := newRun(t)
		owner, err := s.Owner(ctx)
		if _, absent := os.Stat(s.Folder()); owner != nil || err != nil || absent == nil {
			t.Errorf("got %v, %v and %v", owner, err, absent)
		}
	})

	for text, cause := range map[string]string{"tailrace journal 2\n": "newer Tailrace", "something else": "remove its pipeline's folder"} {
		t.Run(cause, func(t *testing.T) {
			s := newRun(t)
			path := filepath.Join(s.Folder(), "progress")
			succeed(t, errors.Join(os.MkdirAll(s.Folder(), 0o700), os.WriteFile(path, []byte(text), 0o600)))
			err := s.Acquire(ctx, false)
			if now, _ := os.ReadFile(path); !Final(err) || !strings.Contains(err.Error(), cause) || string(now) != text {
				t.Errorf("got %v, and the file has %q", err, now)
			}
		})
	}
}

// testContract has what every backend must do.
func testContract(t *testing.T, newRun func(*testing.T) *Store) {
	ctx := t.Context()

	t.Run("one run owns a pipeline until it lets go", func(t *testing.T) {
		first, second := newRun(t), newRun(t)
		succeed(t, first.Acquire(ctx, false))
		if err := second.Acquire(ctx, false); !errors.Is(err, ErrRunning) {
			t.Fatalf("the second run was told %v", err)
		}
		if owner, err := second.Owner(ctx); err != nil || owner == nil || owner.Run != first.Run {
			t.Fatalf("the owner is %+v: %v", owner, err)
		}
		succeed(t, second.RequestStop(ctx, first.Run))
		view(t, first)
		if !first.Stopping() {
			t.Error("the first run did not hear of its stop")
		}
		first.lease.stop() // as when its process dies
		for err := ErrRunning; err != nil; err = second.Acquire(ctx, false) {
			if !errors.Is(err, ErrRunning) {
				t.Fatal(err)
			}
		}
		if err := first.Acquire(ctx, false); !errors.Is(err, ErrReplaced) || second.Stopping() {
			t.Errorf("the first run was told %v", err)
		}
	})

	t.Run("an archived record is in no view, and erasing takes all", func(t *testing.T) {
		s, reader := newRun(t), newRun(t)
		succeed(t, s.Acquire(ctx, false))
		succeed(t, s.PutAndRead(ctx, NewRecord(ArchivePrefix+"k", 1, 7)))
		if value, err := reader.Archived(ctx, ArchivePrefix+"k"); err != nil || string(value) != "7" || view(t, reader).Get(ArchivePrefix+"k") != nil {
			t.Errorf("read %q: %v", value, err)
		}
		succeed(t, s.Erase(ctx))
		if value, err := reader.Archived(ctx, ArchivePrefix+"k"); err != nil || value != nil || len(view(t, reader).Under("")) > 0 {
			t.Errorf("after erasing, read %q: %v", value, err)
		}
	})

	t.Run("the highest revision wins", func(t *testing.T) {
		writer, reader := newRun(t), newRun(t)
		succeed(t, writer.Acquire(ctx, false))
		for _, text := range []string{strings.Repeat("large", 1000), "small"} {
			first := NewRecord(text[:5], 5, text)
			succeed(t, writer.Put(ctx, first))
			succeed(t, writer.Put(ctx, NewRecord(first.Key, 4, "late")))
			for range 2 { // the second time, a large value is not fetched
				if got, err := Decode[string](view(t, reader).Get(first.Key)); err != nil || *got != text {
					t.Fatalf("read %v: %v", got, err)
				}
			}
			succeed(t, writer.Put(ctx, first.Removal()))
			if view(t, reader).Get(first.Key) != nil {
				t.Error("a removed record is there")
			}
		}
	})

	t.Run("an earlier generation is never seen", func(t *testing.T) {
		s := newRun(t)
		succeed(t, s.Acquire(ctx, false))
		old, _, err := s.Claim(ctx, "main")
		succeed(t, err)
		succeed(t, s.Put(ctx, NewRecord(StreamKey("main"), Revision(old, 1), Stream{Run: "in time"})))
		_, _, err = s.Claim(ctx, "main")
		succeed(t, err)
		succeed(t, s.Put(ctx, NewRecord(StreamKey("main"), Revision(old, 2), Stream{Run: "late"})))
		if stream, _, err := view(t, newRun(t)).Stream("main"); err != nil || stream.Run != "in time" {
			t.Errorf("read %+v: %v", stream, err)
		}
		if err := s.Owns(ctx, "main", old, 0); !errors.Is(err, ErrReplaced) {
			t.Errorf("the old generation was told %v", err)
		}
	})

	t.Run("a failure ends the run", func(t *testing.T) {
		s := newRun(t)
		succeed(t, s.Acquire(ctx, true))
		s.Fail(ctx, ErrReplaced)
		if s.Stopping() {
			t.Error("a worker that was replaced ended its run")
		}
		s.Fail(ctx, errors.New("no such start"))
		view(t, s)
		if !s.Stopping() || s.Failure().Error() != "no such start" {
			t.Errorf("the run's failure is %v", s.Failure())
		}
	})
}

func FuzzRecords(f *testing.F) {
	f.Add(Encode(Stream{Run: "r", Position: tailrace.Position{Version: 1, GTID: "0-1-2"}, Source: []byte(`{}`)}))
	f.Add(Encode(Lease{Run: "r", Cluster: true, Earlier: []string{"q"}}))
	f.Add(Encode(Place{Process: "p"}))
	f.Add([]byte("null"))
	f.Fuzz(func(t *testing.T, value []byte) {
		_, _ = Locate(tailrace.Progress{Pipeline: "p", Run: "r", Store: string(value)})
		v := newView(time.Time{}, map[string]*Record{})
		for _, key := range []string{StreamKey("s"), TablesKey("s"), leaseKey, beatKey("r"), branchKey("r", "s"), failureKey("r")} {
			v.records[key] = &Record{Key: key, Value: value}
		}
		if _, _, err := v.Stream("s"); err != nil && !Final(err) {
			t.Fatalf("a damaged record would be retried: %v", err)
		}
		if lease, err := Decode[Lease](v.Get(leaseKey)); err == nil && v.heard(lease) {
			t.Fatal("a run counts as heard that has no recent beat")
		}
		(&Store{Progress: tailrace.Progress{Run: "r"}, view: v}).Stopping()
	})
}
