package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace/internal/test/e2etest"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

var outputDowntime = flag.Duration("downtime", 2*time.Second, "how long the targets of outputs stay down in the fault tests")

func commandSays(t *testing.T, p *e2etest.Pipeline, code int, result e2etest.Result, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if result.Code != code || !strings.Contains(result.Stdout+result.Stderr, p.Expand(part)) {
			t.Errorf("want status %d and %q in %s", code, p.Expand(part), result)
		}
	}
}

// restStore is a service that keeps each body under its path, and knows nothing of versions.
type restStore struct {
	*httptest.Server
	mu   sync.Mutex
	docs map[string]string
	// largest, where it is set, is the most bytes that a body may have.
	largest int
	// keys has the idempotency key that each version of a path came with.
	keys map[string]string
}

func newRestStore(t *testing.T) *restStore {
	s := &restStore{docs: map[string]string{}, keys: map[string]string{}}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		change, key := r.URL.Path+" "+r.Header.Get("Tailrace-Version"), r.Header.Get("Idempotency-Key")
		s.keys[change] = cmp.Or(s.keys[change], key)
		if s.keys[change] != key {
			t.Errorf("the change %s came again with another idempotency key: %s %s", change, r.Method, body)
		}
		switch {
		case r.Method == http.MethodDelete:
			delete(s.docs, r.URL.Path)
		case s.largest > 0 && len(body) > s.largest:
			delete(s.keys, change) // a retry has a new one
			http.Error(w, "too long for us", http.StatusRequestEntityTooLarge)
		default:
			s.docs[r.URL.Path] = string(body)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *restStore) with(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// equal requires the paths with a prefix to be those of MySQL's query, which gives each with its JSON.
func (s *restStore) equal(t *testing.T, p *e2etest.Pipeline, prefix, query string) {
	t.Helper()
	var docs map[string]string
	s.with(func() { docs = maps.Clone(s.docs) })
	maps.DeleteFunc(docs, func(path, _ string) bool { return !strings.HasPrefix(path, prefix) })
	equalDocuments(t, p, docs, query)
}

// equalDocuments requires some JSON texts to be those of MySQL's query, which gives each with its name.
func equalDocuments(t *testing.T, p *e2etest.Pipeline, docs map[string]string, query string) {
	t.Helper()
	parse := func(text string) string {
		var value any
		if err := json.Unmarshal([]byte(text), &value); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		return fmt.Sprintf("%#v", value)
	}
	var all string
	if err := p.MySQL.DB().QueryRowContext(t.Context(), p.Expand("SELECT JSON_OBJECTAGG(name, doc) FROM ("+query+") AS docs (name, doc)")).Scan(&all); err != nil {
		t.Fatal(err)
	}
	var want map[string]json.RawMessage
	if err := json.Unmarshal([]byte(all), &want); err != nil {
		t.Fatal(err)
	}
	for name, doc := range want {
		if got := cmp.Or(docs[name], "null"); parse(got) != parse(string(doc)) {
			t.Fatalf("%s is %s, and MySQL has %s", name, got, doc)
		}
	}
	if len(docs) != len(want) {
		t.Fatalf("there are %d documents, and MySQL has %d: %s", len(docs), len(want), query)
	}
}

// lastMessages returns the rows that a consumer of Debezium's bare messages ends with, by their keys.
func lastMessages(t *testing.T, broker *servers.KafkaServer, topic string) map[string]string {
	docs := map[string]string{}
	for _, m := range consume(t, broker, topic) {
		var e struct{ After json.RawMessage }
		if err := json.Unmarshal([]byte(*cmp.Or(m.Payload, new(`{"after":null}`))), &e); err != nil {
			t.Fatal(err)
		}
		docs[*m.Key] = string(e.After)
		if docs[*m.Key] == "null" {
			delete(docs, *m.Key)
		}
	}
	return docs
}

// writeUsers changes the table users at random, its keys and its unique names too, until the result is called.
func writeUsers(t *testing.T, p *e2etest.Pipeline) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		var err error
		for random := rand.New(rand.NewPCG(3, 4)); ctx.Err() == nil && err == nil; time.Sleep(20 * time.Millisecond) {
			var script []string
			for range 1 + random.IntN(8) {
				script = append(script, fmt.Sprintf([]string{
					"REPLACE INTO users VALUES (%d, 'é /%d', 0, JSON_ARRAY(%[1]d))", "INSERT IGNORE INTO users VALUES (%d, 'é /%d', 1, NULL)",
					"UPDATE IGNORE users SET id = %d WHERE id = %d", "UPDATE IGNORE users SET name = 'é /%d' WHERE id = %d",
					"DELETE FROM users WHERE id = %d AND n > %d / 9", "UPDATE users SET n = n + 1 WHERE id BETWEEN %d AND %[1]d + %d / 9",
				}[random.IntN(6)], random.IntN(90), random.IntN(90)))
			}
			err = e2etest.Script(t.Context(), p.MySQL, p.DB, "BEGIN; "+strings.Join(script, "; ")+"; COMMIT")
		}
		done <- err
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		if t.Context().Err() == nil {
			if err := <-done; err != nil {
				t.Fatal(err)
			}
		}
	})
	t.Cleanup(stop)
	return stop
}

func testOutputsUnderFaults(t *testing.T, broker *servers.KafkaServer) {
	p, store := e2etest.New(t), newRestStore(t)
	proxy := servers.Proxy(t, store.Listener.Addr().String())
	p.Exec(`CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(20) NOT NULL UNIQUE, n INT NOT NULL, tags JSON);
		INSERT INTO users WITH RECURSIVE r (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r WHERE i < 900) SELECT i, CONCAT('é /', i), i % 7, NULL FROM r`)
	p.Configure(fmt.Sprintf(`
outputs:
  events: {from: ['{db}.users'], exclude_columns: [tags], kafka: {brokers: [%q], schema: false, partitions: 3}}
  all: {from: ['{db}.*'], parallelism: 2, scheduler: mod, http: {url: 'http://%s/{table}/{key}'}}
  some: {from: ['{db}.users'], columns: [id, name], rename: {name: who}, where: n %% 3 > 0, set: {big: n > 4}, http: {url: 'http://%[2]s/named/{who}'}}
  steady: {from: ['{db}.users'], columns: [id, n], http: {url: '%s/steady/{id}'}}`, broker.Addr(), proxy.Addr(), store.URL))
	run := p.Start()
	p.Wait("{db}.users")
	stop := writeUsers(t, p)
	for range 2 {
		run.Kill()
		run = p.Start()
		p.Wait()
	}

	broker.Kill()
	proxy.Refuse(true)
	proxy.Cut()
	run.WaitLog("will try again")
	for end := time.Now().Add(*outputDowntime); time.Now().Before(end); time.Sleep(time.Second) {
		p.Wait("{db}.users", "steady")
	}
	stop()
	p.Wait("{db}.users", "steady")
	p.Equal()
	store.equal(t, p, "/steady/", "SELECT CONCAT('/steady/', id), JSON_OBJECT('id', id, 'n', n) FROM {db}.users")
	commandSays(t, p, 0, p.Command("status"), "failing", proxy.Addr())
	run.Kill()
	run, stop = p.Start(), writeUsers(t, p)
	proxy.Refuse(false)
	if err := broker.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	p.Wait()

	store.with(func() {
		maps.DeleteFunc(store.docs, func(path, _ string) bool { return strings.HasPrefix(path, "/users/") })
	})
	p.Must("resync", "all")
	p.Must("resync", "events")
	run.Kill()
	run = p.Start()
	p.Wait()
	stop()
	p.Wait()
	store.equal(t, p, "/users/", "SELECT CONCAT('/users/', id), JSON_OBJECT('id', id, 'name', name, 'n', n, 'tags', tags) FROM {db}.users")
	store.equal(t, p, "/named/", "SELECT CONCAT('/named/', name), JSON_OBJECT('id', id, 'who', name, 'big', IF(n > 4, 1, 0)) FROM {db}.users WHERE n % 3 > 0")
	equalDocuments(t, p, lastMessages(t, broker, p.DB+".users"), `SELECT CONCAT('{"id":', id, '}'), JSON_OBJECT('id', id, 'name', name, 'n', n) FROM {db}.users`)
	commandSays(t, p, 0, p.Command("failures", "list"), "no record")
	run.Terminate()
}

func TestHTTPFailureLog(t *testing.T) {
	t.Parallel()
	p, store := e2etest.New(t), newRestStore(t)
	store.largest = 100
	const all = "SELECT CONCAT('/', id), JSON_OBJECT('id', id, 'v', v) FROM {db}.t"
	p.Exec("CREATE TABLE t (id INT PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, 'a'), (2, REPEAT('x', 200)), (3, REPEAT('x', 200))")
	p.Configure(fmt.Sprintf("outputs: {hook: {from: ['{db}.t', '{db}.absent'], rename: {w: x}, http: {url: '%s/{name}'}}}", store.URL))
	commandSays(t, p, 1, p.Command("check"), "output hook", "{name} is no column", "{db}.absent: no table", "w: no table that it reads has this column")

	output := fmt.Sprintf("outputs: {hook: {from: ['{db}.t'], max_failures: 2, lanes: 1, http: {url: '%s/{key}'}}}", store.URL)
	p.Configure(output)
	run := p.Start()
	p.Wait()
	p.Exec("UPDATE t SET v = 'newer' WHERE id = 2")
	p.Wait()
	store.equal(t, p, "/", all+" WHERE id < 3")
	p.Exec("INSERT INTO t VALUES (4, REPEAT('x', 200)), (5, REPEAT('x', 200)), (6, 'f')")
	commandSays(t, p, 1, p.Command("wait", "--timeout", "3m"), "output hook has stopped", "max_failures")
	run.Kill()
	run = p.Start()
	run.WaitLog("max_failures")
	commandSays(t, p, 0, p.Command("status", "--json"), `"state":"stopped"`, `"failures":3`)
	commandSays(t, p, 0, p.Command("failures", "list", "hook"), "id=3", "id=4", "id=5", "413", "too long for us")
	commandSays(t, p, 1, p.Command("failures", "retry"), "3 records refused again")
	store.with(func() { store.largest = 0 })
	commandSays(t, p, 0, p.Command("failures", "retry", "hook"), "3 records left")
	p.Wait()
	store.equal(t, p, "/", all)
	run.Terminate()

	p.Configure()
	p.Exec("UPDATE t SET v = 'kept'")
	p.CatchUp()
	p.Configure(output)
	p.CatchUp()
	store.equal(t, p, "/", all)

	p.Configure()
	p.Must("drop", "--yes", "{db}.t$binlog")
	p.Exec("UPDATE t SET v = 'missed'")
	p.CatchUp()
	p.Configure(output)
	commandSays(t, p, 1, p.Command("run", "--until-caught-up"), "started anew", "tailrace resync hook")
	p.Must("resync", "hook")
	p.CatchUp()
	store.equal(t, p, "/", all)

	p.Configure(output, "outputs: {hook: {parallelism: 2}}")
	commandSays(t, p, 1, p.Command("run", "--until-caught-up"), "has run with the parallelism 1")
	commandSays(t, p, 0, p.Command("reset", "--yes"), "tailrace.failures_")
}

func TestAnOutputOfALayer(t *testing.T) {
	t.Parallel()
	p, store := e2etest.New(t), newRestStore(t)
	p.Exec("CREATE TABLE t (id INT PRIMARY KEY, g INT); INSERT INTO t VALUES (1, 1), (2, 1), (3, NULL)")
	p.Configure("layers: {'{db}_dw.groups': {sql: 'SELECT g, COUNT(*) AS n FROM {db}.t GROUP BY g'}}",
		fmt.Sprintf("outputs: {hook: {from: ['{db}_dw.*'], http: {url: '%s/{key}'}}}", store.URL))
	equal := func() {
		t.Helper()
		p.Wait("hook")
		store.equal(t, p, "/", `SELECT CONCAT('/', COALESCE(g, '\\N')), JSON_OBJECT('g', g, 'n', COUNT(*)) FROM {db}.t GROUP BY g`)
	}
	run := p.Start()
	equal()
	p.Exec("UPDATE t SET g = 2 WHERE id > 1")
	equal()
	store.with(func() { clear(store.docs) })
	p.Must("resync", "{db}_dw.groups")
	p.Must("resync", "hook")
	p.Exec("UPDATE t SET g = NULL WHERE id = 1")
	equal()
	run.Terminate()
}
