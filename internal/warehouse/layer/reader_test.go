package layer

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/sql/query"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/test/servers"
	"github.com/tailrace-io/tailrace/internal/test/warehousetest"
)

const squares = "SELECT kind, SUM(n * n) AS total FROM t GROUP BY kind"

// rig runs the sequencer and a layer over a table t, in the test's own goroutine.
type rig struct {
	*warehousetest.Pipeline
	table    *tailrace.Schema
	dir      string
	layer    *Layer
	peers    []Peer
	branches []*flow.Source
}

func TestLifeCycle(t *testing.T) {
	server := servers.ClickHouse(t)
	t.Run("peer", func(t *testing.T) {
		t.Parallel()
		readPeer(t, server)
	})
	for name, test := range map[string]func(*rig){
		"restart": (*rig).restarts, "fault": (*rig).fault, "column": (*rig).lostColumn, "input": (*rig).stoppedInput, "requests": (*rig).requests,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := &rig{Pipeline: warehousetest.Start(t, server), dir: t.TempDir()}
			t.Cleanup(r.stop)
			r.table = r.Create("t", "id", "kind", "n")
			r.Commit(r.table, "I|1|1|2", "I|2|1|3")
			r.start(squares)
			r.shows("1|13", 1)
			test(r)
		})
	}
}

func (r *rig) stop() {
	for _, branch := range r.branches {
		r.Must(branch.Close())
	}
	r.branches = nil
}

func (r *rig) start(sql string) {
	r.Helper()
	r.stop()
	graph, err := Arrange(r.Store.Pipeline, "UTC", []Spec{{Definition: query.Definition{Name: tailrace.Name{Database: r.Database, Table: "l"}, SQL: sql}}}, r.peers...)
	r.Must(err)
	sequencer, err := OpenSequencer(graph.Sequencer(r.Store.Progress))
	r.Must(err)
	unit, err := Open(Config{Progress: r.Store.Progress, Dir: r.dir, Unit: graph[0].Own()})
	r.Must(err)
	r.layer, r.branches = graph[0], []*flow.Source{sequencer, unit}
}

// until runs the branches until the layer's report is as wanted.
func (r *rig) until(what string, done func(Report) bool) Report {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); ; {
		for _, branch := range r.branches {
			b, err := branch.Next(r.Context(), 20*time.Millisecond)
			r.Must(err)
			if b != nil {
				r.Must(r.Writer.Write(r.Context(), b))
			}
		}
		report, err := NewObserver().Report(r.Store.Cached(), r.layer)
		r.Must(err)
		if done(report) {
			return report
		} else if time.Now().After(deadline) {
			r.Fatalf("timed out until %s: %+v", what, report)
		}
	}
}

func (r *rig) reaches(state State, reason string) Report {
	r.Helper()
	return r.until(string(state)+": "+reason, func(report Report) bool { return report.State == state && strings.Contains(report.Reason, reason) })
}

func (r *rig) rows() string { return r.Query("SELECT * FROM DB.l ORDER BY 1") }

// shows waits until the layer is live with some rows, after a number of builds.
func (r *rig) shows(rows string, builds int) {
	r.Helper()
	r.until("it shows "+rows, func(report Report) bool { return report.State == Live && report.Builds == builds && r.rows() == rows })
}

func (r *rig) keeps(rows string) {
	r.Helper()
	if got := r.rows(); got != rows {
		r.Errorf("it has the rows %q, want %q", got, rows)
	}
}

func (r *rig) restarts() {
	r.stop()
	r.Commit(r.table, "I|3|2|4")
	r.start(squares)
	r.shows("1|13 2|16", 1)

	r.stop()
	r.Must(os.RemoveAll(StateDir(r.dir, r.Store.Pipeline)))
	r.Commit(r.table, "D|1|1|2")
	r.start(squares)
	r.reaches(Waiting, "its state is not on this machine")
	r.shows("1|9 2|16", 2)

	r.start("SELECT kind, COUNT(*) AS total FROM t GROUP BY kind")
	r.reaches(Waiting, "its definition has changed")
	r.keeps("1|9 2|16")
	r.shows("1|1 2|1", 3)
}

// A row that cannot be computed holds back the changes after it too, until it is mended.
func (r *rig) fault() {
	r.Commit(r.table, "I|3|2|4000000000")
	if report := r.reaches(Stopped, "goes on by itself"); !report.Held {
		r.Errorf("it is not held: %+v", report)
	}
	before := r.until("it has a step", func(Report) bool { return true }).Step
	r.Commit(r.table, "D|1|1|2")
	r.until("it has passed over the delete", func(report Report) bool { return report.Step > before })
	r.keeps("1|13")
	r.Commit(r.table, "U-|3|2|4000000000", "U+|3|2|4")
	r.shows("1|9 2|16", 1)
}

func (r *rig) lostColumn() {
	narrow := r.Schema("t", "id", "kind")
	kept := []tailrace.ColumnSource{{From: 0}, {From: 1}}
	r.Event(tailrace.Event{Kind: tailrace.Alter, Origin: narrow.Origin, Before: r.table, Schema: narrow, Sources: kept})
	r.reaches(Stopped, `it uses the column "n"`)
	r.keeps("1|13")
	added := tailrace.ColumnSource{From: -1, Fill: []byte{1, 0, 0, 0, 0, 0, 0, 0}}
	r.Event(tailrace.Event{Kind: tailrace.Alter, Origin: narrow.Origin, Before: narrow, Schema: r.table, Sources: append(kept, added)})
	r.shows("1|2", 2)
}

// The layer follows the difference of a table that comes back, and is not built again.
func (r *rig) stoppedInput() {
	r.Event(tailrace.Event{Kind: tailrace.Stop, Origin: r.table.Origin})
	r.reaches(Waiting, "has stopped")
	r.Event(tailrace.Event{Kind: tailrace.BeginCopy, Origin: r.table.Origin, Schema: r.table, Attempt: "a"})
	r.Commit(r.table, "I|5|3|5")
	r.reaches(Waiting, "is being copied")
	r.keeps("1|13")
	r.Event(tailrace.Event{Kind: tailrace.EndCopy, Origin: r.table.Origin, Attempt: "a"})
	r.shows("3|25", 1)
}

func (r *rig) requests() {
	ask := func(kind progress.RequestKind) {
		r.Must(r.Store.Put(r.Context(), progress.Request{Kind: kind, Origin: r.layer.Name, Reason: "no room"}.Record(r.layer.Own().Stream())))
	}
	ask(progress.Halt)
	r.reaches(Stopped, "the warehouse cannot keep it: no room")
	r.Commit(r.table, "D|1|1|2")
	ask(progress.Resync)
	r.shows("1|9", 2)
}

func TestLayersThatCannotBeArranged(t *testing.T) {
	spec := func(table, sql string, shards, memory int) Spec {
		return Spec{Definition: query.Definition{Name: tailrace.Name{Database: "d", Table: table}, SQL: sql}, Shards: shards, Memory: memory}
	}
	for want, specs := range map[string][]Spec{
		"two layers have this name":      {spec("a", squares, 0, 0), spec("a", squares, 0, 0)},
		"d.a reads d.b reads d.a":        {spec("a", "SELECT n FROM b", 0, 0), spec("b", "SELECT n FROM a", 0, 0)},
		"give it whole seconds":          {{Definition: query.Definition{Name: tailrace.Name{Database: "d", Table: "a"}, SQL: squares, Tick: 1500 * time.Millisecond}}},
		"without / and $":                {spec("a$rows", squares, 0, 0)},
		"it can have 1 to 64 shards":     {spec("a", squares, MaxShards+1, 0)},
		"needs at least 16 MB of memory": {spec("a", squares, 0, 1)},
	} {
		if _, err := Arrange("p", "UTC", specs); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLayersShareTheirMemory(t *testing.T) {
	t.Parallel()
	for layers, want := range map[int]int{1: DefaultMemory, 32: 32 << 20, 200: MinMemory} {
		specs := []Spec{{Definition: query.Definition{Name: tailrace.Name{Database: "dw", Table: "own"}, SQL: "SELECT id FROM shop.t"}, Memory: 1 << 30}}
		for i := range layers {
			specs = append(specs, Spec{Definition: query.Definition{Name: tailrace.Name{Database: "dw", Table: fmt.Sprint("l", i)}, SQL: "SELECT id FROM shop.t"}})
		}
		graph, err := Arrange("p", "UTC", specs)
		if err != nil {
			t.Fatal(err)
		}
		if own, other := graph[0].Own().Memory, graph[1].Own().Memory; own != 1<<30 || other != want {
			t.Errorf("among %d layers, one with its own memory has %d and another %d, not %d", layers, own, other, want)
		}
	}
}
