package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace/internal/test/e2etest"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

// searching is a pipeline with a search server to write to.
type searching struct {
	*e2etest.Pipeline
	t      *testing.T
	server searchServer
}

type searchServer interface {
	Addr() string
	URL() string
}

func TestOpenSearch(t *testing.T) {
	t.Parallel()
	server := servers.OpenSearch(t, servers.OpenSearchSetting("http.max_content_length", "200kb"))
	for name, test := range map[string]func(*testing.T, searching){
		"faults": testTargetsUnderFaults, "types": testSearchTypes, "joins": testSearchJoins, "replay": testSearchReplay, "aliases": testSearchAliases,
		"stored": testStoredSearch, "replaced": testSearchReplaced,
		"no warehouse": testSearchWithNoWarehouse,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, searching{e2etest.New(t), t, server})
		})
	}
}

// configure also replaces {search} with the server's URL.
func (s searching) configure(text string) {
	s.Configure(strings.ReplaceAll(text, "{search}", s.server.URL()))
}

// ask sends a request that has to succeed, and returns the answer.
func (s searching) ask(method, path, body string) string {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.server.URL()+s.Expand(path), strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode/100 != 2 {
		s.t.Fatalf("%s %s: %s %s, %v", method, path, response.Status, answer, err)
	}
	return string(answer)
}

// documents returns those of some indexes that a query finds, each named by the rest of its index's name, its routing
// and its id, with slashes between.
func (s searching) documents(indexes, query string) map[string]string {
	s.t.Helper()
	s.ask("POST", "/{db}_"+indexes+"/_refresh", "")
	var answer struct {
		Hits struct {
			Hits []struct {
				Index   string          `json:"_index"`
				ID      string          `json:"_id"`
				Routing string          `json:"_routing"`
				Source  json.RawMessage `json:"_source"`
			}
		}
	}
	text := s.ask("POST", "/{db}_"+indexes+"/_search", `{"size": 10000, "_source": {"excludes": ["_tailrace"]}, "query": `+query+"}")
	if err := json.Unmarshal([]byte(text), &answer); err != nil {
		s.t.Fatal(err)
	}
	docs := map[string]string{}
	for _, h := range answer.Hits.Hits {
		docs[strings.TrimPrefix(h.Index, s.DB+"_"+strings.TrimSuffix(indexes, "*"))+"/"+h.Routing+"/"+h.ID] = string(h.Source)
	}
	return docs
}

// equal requires the documents of some indexes to be those of MySQL's query.
func (s searching) equal(indexes, query string) {
	s.t.Helper()
	equalDocuments(s.t, s.Pipeline, s.documents(indexes, `{"match_all": {}}`), query)
}

// testTargetsUnderFaults has outputs to OpenSearch and to MySQL, whose ids, indexes, routings and unique values change.
func testTargetsUnderFaults(t *testing.T, s searching) {
	p := s.Pipeline
	search, mysql := servers.Proxy(t, s.server.Addr()), servers.Proxy(t, p.MySQL.Addr())
	s.ask("PUT", "/{db}_routed", `{"settings": {"number_of_shards": 2}}`)
	s.ask("PUT", "/{db}_partx/_doc/1", `{"of": "another program"}`)
	p.Exec(`CREATE TABLE users (id INT PRIMARY KEY, name VARCHAR(20) NOT NULL UNIQUE, n INT NOT NULL, tags JSON);
		INSERT INTO users WITH RECURSIVE r (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r WHERE i < 900) SELECT i, CONCAT('é /', i), i % 7, NULL FROM r;
		CREATE DATABASE {db}_out; CREATE TABLE {db}_out.users LIKE users`)
	p.Configure(fmt.Sprintf(`
outputs:
  routed: {from: ['{db}.users'], batch: 50, lanes: 3, elasticsearch: {url: 'http://%s', index: '{db}_routed', routing: '{n}'}}
  parts: {from: ['{db}.users'], columns: [id, name], set: {odd: n %% 2}, where: n %% 3 > 0, elasticsearch: {url: 'http://%[1]s', index: '{db}_part{odd}', id: '{name}'}}
  fields: {from: ['{db}.users'], columns: [id, n], where: id < 99, elasticsearch: {url: 'http://%[1]s', index: '{db}_fields', upsert: true}}
  unique: {from: ['{db}.users'], mysql: {url: '%s/{db}_out'}}
  lanes: {from: ['{db}.users'], batch: 50, lanes: 3, scheduler: mod, mysql: {url: '%[2]s/{db}_out', table: made}}`,
		search.Addr(), strings.Replace(p.MySQL.URL(), p.MySQL.Addr(), mysql.Addr(), 1)))
	down := func(refuse bool) {
		for _, proxy := range []*servers.ProxyServer{search, mysql} {
			proxy.Refuse(refuse)
			proxy.Cut()
		}
	}
	equal := func() {
		t.Helper()
		p.Wait()
		s.equal("routed", "SELECT CONCAT('/', n, '/', id), JSON_OBJECT('id', id, 'name', name, 'n', n, 'tags', tags) FROM {db}.users")
		s.equal("part*", "SELECT CONCAT(n % 2, '//', name), JSON_OBJECT('id', id, 'name', name, 'odd', n % 2) FROM {db}.users WHERE n % 3 > 0 "+
			"UNION ALL SELECT 'x//1', JSON_OBJECT('of', 'another program')")
		s.equal("fields", "SELECT CONCAT('//', id), JSON_OBJECT('id', id, 'n', n) FROM {db}.users WHERE id < 99")
		equalInMySQL(t, p, "SELECT * FROM {db}.users", "SELECT * FROM {db}_out.users")
		equalInMySQL(t, p, "SELECT * FROM {db}.users", "SELECT * FROM {db}_out.made")
		commandSays(t, p, 0, p.Command("failures", "list"), "no record")
	}
	run := p.Start()
	p.Wait("{db}.users")
	stop := writeUsers(t, p)
	for range 2 {
		run.Kill()
		run = p.Start()
		p.Wait()
	}
	for _, name := range []string{"routed", "fields", "unique"} {
		commandSays(t, p, 0, p.Command("verify", name), name+": equal")
	}

	down(true)
	run.WaitLog("will try again")
	for end := time.Now().Add(*outputDowntime); time.Now().Before(end); time.Sleep(time.Second) {
		p.Wait("{db}.users")
	}
	stop()
	p.Wait("{db}.users")
	p.Equal()
	run.Kill()
	run, stop = p.Start(), writeUsers(t, p)
	down(false)
	p.Wait()
	stop()
	equal()

	s.ask("PUT", "/{db}_routed/_doc/500?routing=3", `{"id": 500, "name": "edited", "n": 3}`)
	s.ask("DELETE", "/{db}_routed/_doc/501?routing=4", "")
	s.ask("PUT", "/{db}_routed/_doc/stale?routing=1", "{}")
	s.ask("PUT", "/{db}_part0/_doc/stale", "{}")
	p.Exec("INSERT INTO {db}_out.made VALUES (-1, 'stale', 0, NULL)")
	commandSays(t, p, 1, p.Command("verify", "routed"), "changed  _id=500 _routing=3  in name", "missing  _id=501", "extra    _id=stale")
	commandSays(t, p, 1, p.Command("verify", "parts"), "0 changed, 0 missing and 1 extra", "_index={db}_part0 _id=stale")
	stop = writeUsers(t, p)
	for _, name := range []string{"routed", "parts", "fields", "unique", "lanes"} {
		p.Must("resync", name)
	}
	run.Kill()
	run = p.Start()
	p.Wait()
	stop()
	equal()
	run.Terminate()
}
