package warehouse

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/clickhouse/storage"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

var (
	running *servers.ClickHouseServer
	coldDir string
	// sharedServer has a cold volume in a folder, to which it would insert at once whatever is due.
	sharedServer = sync.OnceValues(func() (_ *servers.ClickHouseServer, err error) {
		if coldDir, err = os.MkdirTemp("", "tailrace-cold-"); err != nil {
			return nil, err
		}
		xml := strings.Replace(string(storage.Disk{Path: coldDir}.XML()), "insert>false<", "insert>true<", 1)
		xml = strings.Replace(xml, "</clickhouse>", readerXML+"</clickhouse>", 1)
		running, err = servers.StartClickHouse(context.Background(), servers.ClickHouseStorage(xml), servers.ClickHouseTimeZone("Asia/Kathmandu"))
		return running, err
	})
)

func TestMain(m *testing.M) {
	code := m.Run()
	if running != nil {
		if err := errors.Join(running.Close(), os.RemoveAll(coldDir)); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// rig plays the source of one stream, in a pipeline and a database that are named after the test.
type rig struct {
	*testing.T
	server   *servers.ClickHouseServer
	database string
	config   Config
	writer   *Writer

	generation, seq, version uint64
	at                       tailrace.Position
}

func newRig(t *testing.T, c Config) *rig {
	server, err := sharedServer()
	r := &rig{T: t, server: server, database: strings.NewReplacer("/", "_").Replace(t.Name()), config: c}
	r.must(err)
	r.restart()
	t.Cleanup(func() { _ = r.writer.Close() })
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// restart starts another run, under the rig's present configuration, from recorded progress.
func (r *rig) restart() {
	r.Helper()
	r.restartWith(func(*timing) {})
}

// restartWith is restart with a change to the pace of upkeep, which is quick to begin with.
func (r *rig) restartWith(adjust func(*timing)) {
	r.Helper()
	if r.writer != nil {
		r.must(r.writer.Close())
	}
	at, err := endpoint.Parse(tailrace.Server{URL: r.server.URL()}, endpoint.ClickHouse)
	r.must(err)
	r.config.Progress = progress.Describe(r.database, progress.Place{Warehouse: at, NoFsync: true})
	r.writer, err = Open(r.config)
	r.must(err)
	quick := &r.writer.timing
	quick.round, quick.slowRound, quick.moveRest, quick.foldRest, quick.recount = 300*time.Millisecond, 0, time.Second, time.Second, time.Second
	quick.settleRound, quick.settleRest = 50*time.Millisecond, 0
	adjust(quick)
	r.until("the last run's lease is free", func() bool { return r.writer.store.Acquire(r.Context(), false) == nil })
	r.generation, _, err = r.writer.store.Claim(r.Context(), "main")
	r.must(err)
	r.seq, r.at = 0, r.recorded().Stream.Position
}

func (r *rig) recorded() *Recorded {
	r.Helper()
	view, err := r.writer.store.View(r.Context(), 0)
	r.must(err)
	recorded, err := Recall(view, "main")
	r.must(err)
	return recorded
}

// schema returns a table whose first columns are its key.
func (r *rig) schema(table string, key int, columns ...tailrace.Column) *tailrace.Schema {
	name := tailrace.Name{Database: r.database, Table: table}
	s := &tailrace.Schema{Name: name, Origin: name, Columns: columns}
	for k := range key {
		s.Key = append(s.Key, k)
	}
	return s
}

// rows reads changes such as "I|1|NULL|text", and gives them the next versions.
func (r *rig) rows(s *tailrace.Schema, changes ...string) *tailrace.Rows {
	r.Helper()
	rows := tailrace.NewRows(s)
	for _, change := range changes {
		texts := strings.Split(change, "|")
		r.version++
		rows.Ops = append(rows.Ops, tailrace.Op(slices.Index([]string{"I", "U-", "U+", "D"}, texts[0])))
		rows.Versions = append(rows.Versions, r.version)
		for i, text := range texts[1:] {
			cell, err := s.Columns[i].Parse(nil, []byte(text), time.UTC)
			if text != "NULL" {
				r.must(err)
			}
			rows.Columns[i].Append(&s.Columns[i], cell, text == "NULL")
		}
	}
	return rows
}

// batch returns the next batch, as one transaction.
func (r *rig) batch(rows []*tailrace.Rows, events ...tailrace.Event) *tailrace.Batch {
	b := &tailrace.Batch{Stream: "main", Generation: r.generation, Seq: r.seq, From: r.at, Rows: rows, Events: events, CaughtUp: true}
	if len(rows) > 0 {
		b.Commits = []tailrace.Commit{{Version: r.version, Time: time.Now()}}
	}
	for i := range events {
		r.version += 2
		events[i].Version = r.version
		if events[i].Origin == (tailrace.Name{}) {
			events[i].Origin = events[i].Schema.Origin
		}
	}
	r.seq, r.at = r.seq+1, tailrace.Position{Version: r.version}
	b.To = r.at
	return b
}

func (r *rig) write(rows ...*tailrace.Rows) {
	r.Helper()
	r.must(r.writer.Write(r.Context(), r.batch(rows)))
}

func (r *rig) change(s *tailrace.Schema, changes ...string) {
	r.Helper()
	r.write(r.rows(s, changes...))
}

func (r *rig) event(events ...tailrace.Event) {
	r.Helper()
	r.must(r.writer.Write(r.Context(), r.batch(nil, events...)))
}

// copyRows sends one range of a copy that began at a version.
func (r *rig) copyRows(s *tailrace.Schema, attempt string, version uint64, changes ...string) {
	r.Helper()
	rows := r.rows(s, changes...)
	for i := range rows.Versions {
		rows.Versions[i] = version
	}
	r.must(r.writer.Write(r.Context(), &tailrace.Batch{
		Stream: "main", Rows: []*tailrace.Rows{rows},
		Copy: &tailrace.CopyPart{Attempt: attempt, Slice: "0", Range: r.version, Read: 1, Done: []byte("{}")},
	}))
}

// copy replaces a table's rows.
func (r *rig) copy(s *tailrace.Schema, changes ...string) {
	r.Helper()
	attempt := newID()
	r.event(tailrace.Event{Kind: tailrace.BeginCopy, Schema: s, Attempt: attempt})
	begun := r.version
	r.copyRows(s, attempt, begun, changes...)
	r.event(tailrace.Event{Kind: tailrace.EndCopy, Schema: s, Attempt: attempt, Read: 1, Since: begun})
}

// query returns a result with | between values and a space between rows. DB stands for the rig's database.
func (r *rig) query(query string) string {
	r.Helper()
	result, err := r.server.Query(r.Context(), strings.ReplaceAll(query, "DB", r.database))
	r.must(err)
	return strings.NewReplacer("\t", "|", "\n", " ", `\N`, "NULL").Replace(result)
}

func (r *rig) expect(query, want string) {
	r.Helper()
	if got := r.query(query); got != want {
		r.Fatalf("%s\n got %s\nwant %s", query, got, want)
	}
}

func (r *rig) until(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(250 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatal("timed out until " + what)
		}
	}
}

func (r *rig) snapshot(name tailrace.Name, bsn uint64) *Snapshot {
	r.Helper()
	recorded := r.recorded()
	i := slices.IndexFunc(recorded.Logs, func(l *Log) bool { return l.Name == name })
	snapshot, err := recorded.Logs[i].MakeSnapshot(r.Context(), r.writer.store, recorded.Heads[i], bsn, RecordFilter{}, "test")
	r.must(err)
	return snapshot
}

// asOf returns a table's rows as of a BSN, sorted and in the form of query.
func (r *rig) asOf(name tailrace.Name, bsn uint64) string {
	r.Helper()
	return r.rowsOf(r.snapshot(name, bsn))
}

// rowsOf reads a snapshot in small pages.
func (r *rig) rowsOf(snapshot *Snapshot) string {
	r.Helper()
	var lines []string
	for more := true; more; {
		rows, rest, follows, err := snapshot.Read(r.Context(), r.writer.store.Cluster, 3)
		r.must(err)
		snapshot, more = rest, follows
		for row := range rows.Len() {
			texts := slices.Repeat([]string{"NULL"}, len(rows.Columns))
			for i, c := range rows.Schema.Columns {
				if v := &rows.Columns[i]; !v.Null(row) {
					texts[i] = c.Text(v.Cell(c.Width(), row), time.UTC)
				}
			}
			lines = append(lines, strings.Join(texts, "|"))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, " ")
}
