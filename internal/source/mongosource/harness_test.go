package mongosource

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

const patience = 3 * time.Minute

var (
	started   *servers.MongoServer
	databases atomic.Int32
	shared    = sync.OnceValues(func() (_ *servers.MongoServer, err error) {
		started, err = servers.StartMongo(context.Background(), servers.MongoAuth())
		return started, err
	})
)

func TestMain(m *testing.M) {
	slog.SetLogLoggerLevel(slog.LevelError + 1)
	code := m.Run()
	if started != nil && started.Close() != nil {
		code = 1
	}
	os.Exit(code)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// doc reads Extended JSON, in which ' stands for ".
func doc(format string, args ...any) (d bson.Raw) {
	check(bson.UnmarshalExtJSON([]byte(strings.ReplaceAll(fmt.Sprintf(format, args...), "'", `"`)), false, &d))
	return d
}

type row struct {
	text    string
	version uint64
	live    bool
}

// modelTable keeps the highest version of each key, as the warehouse does.
type modelTable struct {
	rows    map[string]row
	copying bool
}

// harness drives a reader over a database of its own, and applies its batches to a model.
type harness struct {
	*testing.T
	*driver.Database
	config Config
	reader *reader
	start  flow.Start
	tables map[tailrace.Name]*modelTable
	events []string
	// sharded says that the client is a router's.
	sharded bool
	// committed, where set, is called after each commit has been applied.
	committed func()
}

func newHarness(t *testing.T) *harness { return harnessOn(t, must(shared())) }

// deployment is a replica set or a sharded cluster.
type deployment interface {
	Client() *driver.Client
	URL(database string) string
}

func harnessOn(t *testing.T, server deployment) *harness {
	name := fmt.Sprintf("db%d", databases.Add(1))
	h := &harness{T: t, Database: server.Client().Database(name), tables: map[tailrace.Name]*modelTable{}}
	h.config.Name, h.config.Selection.Tables = "main", []string{name + ".*"}
	h.config.Endpoint = must(endpoint.Parse(tailrace.Server{URL: server.URL(name)}, endpoint.MongoDB))
	t.Cleanup(h.crash)
	return h
}

func (h *harness) name(collection string) tailrace.Name {
	return tailrace.Name{Database: h.Name(), Table: collection}
}

var forAdmin = regexp.MustCompile(`^\{'(renameCollection|shardCollection|moveRange|moveCollection)'`)

// do runs commands, in which {db} stands for the database.
func (h *harness) do(commands ...string) {
	h.Helper()
	h.doIn(h.Context(), commands...)
}

func (h *harness) doIn(ctx context.Context, commands ...string) {
	h.Helper()
	for _, text := range commands {
		database := h.Database
		if forAdmin.MatchString(text) {
			database = h.Client().Database("admin")
		}
		if err := database.RunCommand(ctx, doc("%s", strings.ReplaceAll(text, "{db}", h.Name()))).Err(); err != nil {
			h.Fatalf("%.200s: %v", text, err)
		}
	}
}

func (h *harness) transact(commands ...string) {
	h.Helper()
	check(h.Client().UseSession(h.Context(), func(ctx context.Context) error {
		session := driver.SessionFromContext(ctx)
		check(session.StartTransaction())
		h.doIn(ctx, commands...)
		return session.CommitTransaction(ctx)
	}))
}

// crash ends the reader. The next starts from the last batch that was applied.
func (h *harness) crash() {
	if h.reader != nil {
		h.reader.Close()
	}
	h.reader = nil
}

func (h *harness) next() (*tailrace.Batch, error) {
	if h.reader == nil {
		h.reader = must(newReader(must(h.config.Compile()), h.start))
	}
	return h.reader.Next(h.Context(), 20*time.Millisecond)
}

func (h *harness) step() *tailrace.Batch {
	h.Helper()
	b, err := h.next()
	if err != nil {
		h.Fatal(err)
	}
	if b.To.Version < h.start.Position.Version {
		h.Fatalf("the version went back from %d to %d", h.start.Position.Version, b.To.Version)
	}
	h.write(b)
	for _, e := range b.Events {
		h.follow(e)
	}
	h.start.Position, h.start.Cursor = b.To, b.Checkpoint.Cursor
	if b.Checkpoint.Tables != nil {
		h.start.Tables = b.Checkpoint.Tables
	}
	return b
}

func rowText(rows *tailrace.Rows, at int) string {
	var cells []string
	for i, c := range rows.Schema.Columns[1:] {
		if v := &rows.Columns[i+1]; v.Null(at) {
			cells = append(cells, "NULL")
		} else {
			cells = append(cells, c.Text(v.Cell(c.Width(), at), time.UTC))
		}
	}
	return strings.Join(cells, " | ")
}

func (h *harness) write(b *tailrace.Batch) {
	next := map[tailrace.Name]int{}
	for _, rows := range b.Rows {
		check(rows.Validate())
		if _, twice := next[rows.Schema.Origin]; twice {
			h.Fatalf("a batch has two entries for %s", rows.Schema.Origin)
		}
		next[rows.Schema.Origin] = 0
	}
	through := func(version uint64) {
		for _, rows := range b.Rows {
			origin := rows.Schema.Origin
			for at := next[origin]; at < rows.Len() && rows.Versions[at] <= version; at++ {
				key, stored := string(rows.Columns[0].Cell(0, at)), h.tables[origin].rows
				next[origin]++
				if rows.Versions[at] >= stored[key].version {
					stored[key] = row{rowText(rows, at), rows.Versions[at], rows.Ops[at] != tailrace.Delete}
				}
			}
		}
	}
	for _, commit := range b.Commits {
		through(commit.Version)
		if h.committed != nil {
			h.committed()
		}
	}
	through(b.To.Version)
}

func (h *harness) follow(e tailrace.Event) {
	h.events = append(h.events, string(e.Kind)+" "+e.Origin.Table)
	switch e.Kind {
	case tailrace.Create, tailrace.BeginCopy:
		h.tables[e.Origin] = &modelTable{rows: map[string]row{}, copying: e.Kind == tailrace.BeginCopy}
	case tailrace.EndCopy:
		h.tables[e.Origin].copying = false
	case tailrace.Rename:
		h.tables[e.Origin] = h.tables[e.From]
		delete(h.tables, e.From)
	case tailrace.Drop:
		delete(h.tables, e.Origin)
	}
}

func (h *harness) head() Time {
	server := &Server{client: h.Client(), sharded: h.sharded}
	return must(server.Head(h.Context()))
}

func (h *harness) caughtUp(head Time) bool {
	r := h.reader
	for _, t := range r.tables {
		if t.State == tablestate.Copying {
			return false
		}
	}
	return r.Listed && r.Through >= head
}

// catchUp returns the events since it was last called.
func (h *harness) catchUp() string {
	h.Helper()
	for head, began := h.head(), time.Now(); h.step() != nil && !h.caughtUp(head); {
		if time.Since(began) > patience {
			h.Fatalf("the reader is still at %s, and not at %s", h.reader.Through, head)
		}
	}
	events := strings.Join(h.events, ", ")
	h.events = nil
	return events
}

func (h *harness) live(collection string) map[string]string {
	h.Helper()
	table := h.tables[h.name(collection)]
	if table == nil {
		h.Fatalf("there is no table %s", collection)
	}
	rows := map[string]string{}
	for key, r := range table.rows {
		if r.live {
			rows[key] = r.text
		}
	}
	return rows
}

func (h *harness) want(collection string, rows map[string]string) {
	h.Helper()
	if got := h.live(collection); !maps.Equal(got, rows) {
		h.Fatalf("%s has\n%.2000s\nand not\n%.2000s", collection, fmt.Sprint(got), fmt.Sprint(rows))
	}
}

// settle catches up, and requires some events, and that the model has just what the server's collections have.
func (h *harness) settle(events string, collections ...string) {
	h.Helper()
	if got := h.catchUp(); got != events {
		h.Fatalf("the events were %q, and not %q", got, events)
	}
	if len(h.tables) != len(collections) {
		h.Fatalf("there are %d tables, and not %v", len(h.tables), collections)
	}
	for _, collection := range collections {
		rows, cursor := map[string]string{}, must(h.Collection(collection).Find(h.Context(), bson.D{}))
		for cursor.Next(h.Context()) {
			key := must(keyOf(cursor.Current.Lookup("_id")))
			if _, taken := rows[key]; taken {
				h.Fatalf("two documents have the key %s", key)
			}
			rows[key] = string(must(bson.MarshalExtJSON(cursor.Current, false, false)))
		}
		check(cursor.Err())
		h.want(collection, rows)
	}
}
