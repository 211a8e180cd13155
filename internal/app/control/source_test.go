package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/source"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
)

var (
	orders    = tailrace.Name{Database: "shop", Table: "orders"}
	items     = tailrace.Name{Database: "shop", Table: "items"}
	errDenied = errors.New("access denied")
)

// scripted is a source of a made-up kind, which has recorded and committed what a test says.
type scripted struct {
	source.Driver
	kind     source.Kind
	recorded source.Recorded
	goal     source.Goal
	behind   string
	// down is the error of its server.
	down error
}

func (s *scripted) Route(origin tailrace.Name) (tailrace.Name, bool) { return origin, true }

func (s *scripted) Recall(_ *progress.View, into *source.Recorded) error {
	*into = s.recorded
	return nil
}

func (s *scripted) Goal(context.Context, string) (*source.Goal, error) {
	s.goal.Behind = func(context.Context, *progress.View, bool) (string, error) { return s.behind, nil }
	s.goal.Relist = func(context.Context) error { return nil }
	return &s.goal, s.down
}

// scene is a running pipeline whose sources have all caught up. Its progress is in a folder, so it needs no server.
type scene struct {
	*Pipeline
	t *testing.T
	// main has the table orders, and other has items.
	main, other *scripted
}

func newScene(t *testing.T) *scene {
	store, err := progress.Open(progress.Describe("test", progress.Place{Dir: t.TempDir()}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(store.Close)
	s := &scene{Pipeline: &Pipeline{Config: &config.Config{Name: "test"}, Store: store}, t: t}
	s.check(store.Acquire(t.Context(), false))
	s.main, s.other = s.addSource("main", source.Defined, orders), s.addSource("other", source.Growing, items)
	s.main.kind.GTIDs, s.main.goal.Tables, s.main.goal.Listed = true, []tailrace.Name{orders}, true
	return s
}

func (s *scene) addSource(name string, listing source.Listing, table tailrace.Name) *scripted {
	d := &scripted{kind: source.Kind{Title: "Script", Listing: listing, Refused: func(err error) bool { return errors.Is(err, errDenied) }}}
	d.recorded = source.Recorded{Begun: true, Run: s.Store.Run, Position: "7"}
	d.recorded.Tables = []source.Table{{Status: tablestate.Status{Origin: table, Target: table, State: tablestate.Live}}}
	s.Sources = append(s.Sources, &source.Source{Config: source.Config{Name: name, Kind: &d.kind}, Driver: d})
	s.recordStream(name, false)
	return d
}

func (s *scene) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scene) put(record *progress.Record) { s.check(s.Store.Put(s.t.Context(), record)) }

func (s *scene) recordStream(name string, busy bool) {
	s.put(progress.LatestRecord(progress.StreamKey(name), progress.Stream{Run: s.Store.Run, Position: tailrace.Position{Version: 7}, CaughtUp: true, Busy: busy}))
}

func (s *scene) fail(branch, cause string) {
	s.put(progress.LatestRecord(progress.LastErrorPrefix("main")+branch, progress.LastError{Run: s.Store.Run, Error: cause}))
}

func (s *scene) table() *source.Table { return &s.main.recorded.Tables[0] }

func (s *scene) stopTable() {
	s.table().State, s.table().Reason = tablestate.Stopped, "stopped: its key is gone"
}

func (s *scene) copyTable(copied source.Copied) {
	s.table().State, s.table().Attempt = tablestate.Copying, "first"
	s.table().Copied = func(*progress.View) (source.Copied, error) { return copied, nil }
}

func (s *scene) differ() {
	tables, err := s.CheckedTables(s.Store.Cached())
	s.check(err)
	s.check(tables[0].Update(s.t.Context(), s.Store, func(c *Check) { c.Difference = "1 changed" }))
}

func TestWaitSucceedsOnlyWhenNothingIsPending(t *testing.T) {
	onlyOrders := WaitOptions{Names: []string{"shop.orders"}}
	for name, c := range map[string]struct {
		change  func(*scene)
		options WaitOptions
		want    string
		is      error
	}{
		"caught up":       {change: func(*scene) {}},
		"never run":       {change: func(s *scene) { s.other.recorded.Begun = false }, want: "source other to start"},
		"an earlier run":  {change: func(s *scene) { s.main.recorded.Run = "earlier" }, want: "source main to start"},
		"edited":          {change: func(s *scene) { s.other.recorded.Edited = true }, want: "a run with this configuration"},
		"behind":          {change: func(s *scene) { s.main.behind = "which is at 3"; s.fail("reader", "no route") }, want: "source main, which is at 3 (no route)"},
		"in DDL":          {change: func(s *scene) { s.recordStream("other", true) }, want: "the DDL of source other"},
		"copying":         {change: func(s *scene) { s.copyTable(source.Copied{}) }, want: "shop.orders, which is copying"},
		"unnoticed":       {change: func(s *scene) { s.main.recorded.Tables = nil }, want: "shop.orders to be noticed"},
		"made again":      {change: func(s *scene) { s.table().State, s.table().Absent = tablestate.Detached, true }, want: "shop.orders to be noticed"},
		"a stopped table": {change: (*scene).stopTable, want: "shop.orders has stopped: its key is gone", is: ErrStopped},
		"a halted stream": {change: func(s *scene) { s.fail("halt", "stopped: bad bytes") }, want: "source main has stopped: bad bytes", is: ErrStopped},
		"differs":         {change: (*scene).differ, want: "1 changed", is: ErrDiffers},
		"being compared":  {change: (*scene).differ, options: WaitOptions{Comparing: true}},
		"a refused login": {change: func(s *scene) { s.other.down = errDenied }, want: "source other: access denied", is: errDenied},
		"an unknown name": {change: func(*scene) {}, options: WaitOptions{Names: []string{"shop.x"}}, want: "shop.x is not", is: ErrNoSuchName},
		"a name to come":  {change: func(s *scene) { s.other.behind = "which is at 3" }, options: WaitOptions{Names: []string{"shop.x"}}, want: "source other, which"},
		"another's fault": {change: func(s *scene) { s.other.down = errDenied }, options: onlyOrders},
		"another's table": {change: (*scene).stopTable, options: WaitOptions{Names: []string{"shop.items"}}},
		"a GTID":          {change: func(s *scene) { s.other.behind = "which is at 3" }, options: WaitOptions{GTID: "0-1-5"}},
		"a GTID of nobody": {change: func(s *scene) {
			s.main.goal.Lacks, s.other.kind.GTIDs, s.other.goal.Lacks = true, true, true
			s.other.kind.Listing = source.Defined
		}, options: WaitOptions{GTID: "0-1-5"}, want: "a source to have 0-1-5"},
		"a request": {
			change: func(s *scene) { s.put(progress.Request{Kind: progress.Resync, Origin: orders}.Record("main")) }, options: onlyOrders,
			want: "of shop.orders to begin",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, ended := newScene(t), make(chan struct{})
			c.change(s)
			close(ended) // so that it looks once
			c.options.Ended = ended
			err := s.Wait(t.Context(), c.options)
			if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) || c.is != nil && !errors.Is(err, c.is) {
				t.Errorf("got %v, want %q and %v", err, c.want, c.is)
			}
		})
	}
}

func TestATableIsLiveOnlyWhileItsSourceIs(t *testing.T) {
	for want, change := range map[string]func(*scene){
		"following live":    func(*scene) {},
		"idle idle":         func(s *scene) { s.check(s.Store.End(t.Context())) },
		"failing failing":   func(s *scene) { s.fail("reader", "no route") },
		"failing live":      func(s *scene) { s.fail("copy 0", "no route") },
		"stopped stopped":   func(s *scene) { s.fail("halt", "stopped: bad bytes") },
		"following stopped": (*scene).stopTable,
		"following differs": (*scene).differ,
		"following copying": func(s *scene) { s.copyTable(source.Copied{}) },
	} {
		s := newScene(t)
		change(s)
		status, err := s.Recorded(t.Context())
		s.check(err)
		if got := status.Sources[0].State + " " + status.Tables[0].State; got != want {
			t.Errorf("the source and its table are %s, want %s", got, want)
		}
	}
}

func TestWhichTablesAreChecked(t *testing.T) {
	for want, change := range map[string]func(*scene){
		"its source has a stop":     func(s *scene) { s.main.recorded.Exempt = "its source has a stop" },
		"its source has transforms": func(s *scene) { s.Sources[0].Transforms = []string{"mask"} },
		"without its existing rows": func(s *scene) { s.table().Partial = true },
	} {
		s := newScene(t)
		s.other.kind.Listing = source.Unlisted
		change(s)
		tables, err := s.CheckedTables(s.Store.Cached())
		s.check(err)
		if len(tables) != 1 || !tables[0].Exempt || !strings.Contains(tables[0].Skipped, want) {
			t.Errorf("got %+v, want one table that is exempt with %q", tables, want)
		}
	}
}

func TestResyncAsksOnlyForWhatCanBeCopied(t *testing.T) {
	s := newScene(t)
	s.table().NoCopy = "has no key"
	if _, err := s.Resync(t.Context(), "shop.orders"); fmt.Sprint(err) != "shop.orders has no key" {
		t.Errorf("a table that cannot be copied gives %v", err)
	}
	s.table().NoCopy = ""
	origins, err := s.Resync(t.Context(), "shop.orders")
	s.check(err)
	if requests := s.Store.Cached().Under("request/"); len(requests) != 1 || !slices.Equal(origins, []string{"shop.orders"}) {
		t.Errorf("got %v, and %d requests", origins, len(requests))
	}
}

func TestAnOutputsNameLetsNoHiddenColumnThrough(t *testing.T) {
	s := newScene(t)
	s.Sources[0].Name, s.Sources[1].Name, s.table().Exposes = "output:hook/main", "output:hook/other", true
	for name, want := range map[string]string{"hook": "shop.items", "shop.orders": "shop.orders"} {
		origins, _, err := s.resyncTables(s.Store.Cached(), name)
		if err != nil || !slices.Equal(origins, []string{want}) {
			t.Errorf("%s stands for %v (%v), want %s", name, origins, err, want)
		}
	}
}

func TestTheMeterNeverGoesBack(t *testing.T) {
	s := newScene(t)
	meter := s.Meter()
	for _, step := range []struct {
		copied source.Copied
		want   Copying
	}{
		{source.Copied{Rows: 30, Estimate: 100}, Copying{1, 30, 100}},
		{source.Copied{Rows: 20, Estimate: 100}, Copying{1, 30, 100}},
		{source.Copied{Rows: 80, Estimate: 100, Done: true}, Copying{1, 80, 80}},
	} {
		s.copyTable(step.copied)
		if got, err := meter.Read(t.Context(), s.Store.Cached()); err != nil || got != step.want {
			t.Errorf("after %+v: got %+v (%v), want %+v", step.copied, got, err, step.want)
		}
	}
}
