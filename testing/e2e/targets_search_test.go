package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/output/deliver"
	"github.com/tailrace-io/tailrace/internal/output/elasticout"
	"github.com/tailrace-io/tailrace/internal/test/e2etest"
	"github.com/tailrace-io/tailrace/internal/test/servers"
	"github.com/tailrace-io/tailrace/internal/transform/changetext"
)

func testSearchTypes(t *testing.T, s searching) {
	createEveryType(s.Pipeline)
	s.Exec(`CREATE TABLE Notes (a VARCHAR(9), b VARCHAR(9), body LONGTEXT, PRIMARY KEY (a, b));
		INSERT INTO Notes VALUES ('x,y', 'z', '1'), ('x', 'y,z', '2'), ('word', '', 'three'), ('large', '', REPEAT(' ', 300000))`)
	s.ask("PUT", "/{db}_notes", `{"mappings": {"properties": {"body": {"type": "integer"}}}}`)
	s.configure(`
time_zone: Europe/Berlin
outputs:
  whole: {from: ['{db}.*'], elasticsearch: {url: '{search}', index: '{database}_{table}'}}
  upserted: {from: ['{db}.t'], elasticsearch: {url: '{search}', index: '{db}_upserted', upsert: true}}`)
	commandSays(t, s.Pipeline, 0, s.Command("check"), "OpenSearch 2.")
	run := s.Start()
	s.Wait()
	common := []string{
		`"tiny":-128`, `"yr":0`, `"span":"-00:00:00.000001"`, `"day":"1000-01-01"`, `"zero_day":null`, `"no_day":null`, `"late":"9999-12-31T23:59:59.999999"`,
		`"ts":"2024-10-27T02:30:00.01+02:00"`, `"absent":null`, `"padded":"a "`, `"chinese":"中文"`, `"bytes":"/wA="`, `"s_double":0.30000000000000004`, `["é"]`,
	}
	for index, exact := range map[string][]string{
		"t":        {`"big":18446744073709551615`, `"wide":-100.000000000000000000000000000001`, `"cents":100.00`},
		"upserted": {`"big":"18446744073709551615"`, `"wide":"-100.000000000000000000000000000001"`, `"cents":100.0`},
	} {
		for _, want := range append(exact, common...) {
			if got := s.ask("GET", "/{db}_"+index+"/_source/1", ""); !strings.Contains(got, want) {
				t.Errorf("want %s in %s", want, got)
			}
		}
		const query = `{"bool": {"filter": [{"term": {"big": "18446744073709551615"}}, {"term": {"ts": "2024-10-27T00:30:00.010Z"}}, {"range": {"doc.b": {"gt": 0}}}]}}`
		if found := s.documents(index, query); len(found) != 3 {
			t.Errorf("a search of %s finds %d documents", index, len(found))
		}
	}
	if docs := s.documents("notes", `{"match_all": {}}`); len(docs) != 2 || docs[`//x\,y,z`] == "" || docs[`//x,y\,z`] == "" {
		t.Errorf("the notes are %v", docs)
	}
	commandSays(t, s.Pipeline, 0, s.Command("failures", "list"), `a="word"`, "mapper_parsing_exception", `a="large"`, "http.max_content_length")
	commandSays(t, s.Pipeline, 1, s.Command("verify", "whole", "upserted"), "0 changed, 2 missing and 0 extra, of 8 rows", "upserted: equal")

	s.ask("DELETE", "/{db}_notes", "")
	s.Exec("UPDATE Notes SET body = 'small' WHERE a = 'large'")
	run.WaitLog("an output has been filled again") // which takes the place of the refused changes
	s.Wait()
	commandSays(t, s.Pipeline, 0, s.Command("failures", "retry"), "0 records left")
	s.equal("notes", `SELECT CONCAT('//', REPLACE(a, ',', '\\,'), ',', REPLACE(b, ',', '\\,')), JSON_OBJECT('a', a, 'b', b, 'body', body) FROM {db}.Notes`)
	s.Exec("ALTER TABLE Notes ADD COLUMN stars INT NOT NULL DEFAULT 5")
	commandSays(t, s.Pipeline, 0, s.Command("verify", "whole"), "equal, 8 rows")
	run.Terminate()
}

// testSearchJoins runs the recipes of the manual as they stand there.
func testSearchJoins(t *testing.T, s searching) {
	manual, err := os.ReadFile("../../docs/elasticsearch.md")
	if err != nil {
		t.Fatal(err)
	}
	_, recipes, _ := strings.Cut(string(manual), "\n## Joins\n")
	names := strings.NewReplacer("shop.", "{db}.", "search.", "{db}_dw.", "index: ", "index: "+s.DB+"_", "http://es:9200", s.server.URL())
	var overlays []string
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(recipes, -1) {
		overlays = append(overlays, s.Expand(names.Replace(block[1])))
	}
	s.Exec(`CREATE TABLE customers (id INT PRIMARY KEY, name VARCHAR(9) NOT NULL, city VARCHAR(9));
		CREATE TABLE balances (customer_id INT PRIMARY KEY, balance DECIMAL(9,2) NOT NULL);
		CREATE TABLE products (id INT PRIMARY KEY, title VARCHAR(9) NOT NULL);
		CREATE TABLE orders (id INT PRIMARY KEY, customer_id INT NOT NULL, total DECIMAL(9,2) NOT NULL);
		CREATE TABLE items (id INT PRIMARY KEY, order_id INT NOT NULL, product_id INT NOT NULL, quantity INT NOT NULL);
		INSERT INTO customers VALUES (1, 'Ann', 'Oslo'), (2, 'Bo', NULL), (3, 'Cy', 'Rome'); INSERT INTO balances VALUES (1, 5.5), (2, 0), (4, 1);
		INSERT INTO products VALUES (1, 'pen'), (2, 'ink'); INSERT INTO orders VALUES (1, 1, 10), (2, 1, 20.5), (3, 2, 7), (4, 9, 1);
		INSERT INTO items VALUES (1, 1, 1, 2), (2, 1, 2, 1), (3, 2, 1, 5), (4, 3, 2, 9)`)
	s.ask("PUT", "/{db}_carts", `{"mappings": {"properties": {"items": {"type": "nested"}}}}`)
	s.ask("PUT", "/{db}_family", `{"settings": {"number_of_shards": 3}}`)
	s.Configure(overlays...)
	run := s.Start()
	for _, script := range []string{
		"DO 0",
		"UPDATE customers SET name = 'Anna' WHERE id = 1; UPDATE products SET title = 'quill' WHERE id = 1; INSERT INTO customers VALUES (9, 'Di', 'Bern')",
		"UPDATE orders SET customer_id = 3 WHERE id = 2; UPDATE items SET order_id = 4 WHERE id = 4; DELETE FROM customers WHERE id = 2; DELETE FROM balances WHERE customer_id != 2",
	} {
		s.Exec(script)
		s.Wait()
		s.equal("orders", `SELECT CONCAT('//', o.id), JSON_OBJECT('id', o.id, 'total', total, 'customer_name', name)
			FROM {db}.orders o LEFT JOIN {db}.customers c ON c.id = customer_id`)
		s.equal("sales", `SELECT CONCAT('//', i.id), JSON_OBJECT('id', i.id, 'quantity', quantity, 'product', JSON_OBJECT('id', p.id, 'title', title))
			FROM {db}.items i JOIN {db}.products p ON p.id = product_id`)
		s.equal("people", `SELECT CONCAT('//', k), JSON_MERGE_PRESERVE(
				IFNULL((SELECT JSON_OBJECT('name', name, 'city', city) FROM {db}.customers WHERE id = k), '{}'),
				IFNULL((SELECT JSON_OBJECT('balance', balance) FROM {db}.balances WHERE customer_id = k), '{}'), JSON_OBJECT('id', k))
			FROM (SELECT id AS k FROM {db}.customers UNION SELECT customer_id FROM {db}.balances) ids`)
		s.equal("family", `SELECT CONCAT('//c', id), JSON_OBJECT('id', id, 'name', name, 'city', city, 'relation', JSON_OBJECT('name', 'customer')) FROM {db}.customers
			UNION ALL SELECT CONCAT('/c', customer_id, '/o', id), JSON_OBJECT('id', id, 'customer_id', customer_id, 'total', total,
				'relation', JSON_OBJECT('name', 'order', 'parent', CONCAT('c', customer_id))) FROM {db}.orders`)
		s.equal("carts", `SELECT CONCAT('//', o.id), JSON_OBJECT('id', o.id, 'total', total, 'items', (SELECT JSON_ARRAYAGG(item) FROM (
			SELECT JSON_OBJECT('id', id, 'product_id', product_id, 'quantity', quantity) AS item FROM {db}.items WHERE order_id = o.id ORDER BY id LIMIT 99) i)) FROM {db}.orders o`)
	}
	for search, want := range map[[2]string]string{
		{"family", `{"has_child": {"type": "order", "query": {"range": {"total": {"gt": 20}}}}}`}:                                                              "//c3",
		{"carts", `{"nested": {"path": "items", "query": {"bool": {"must": [{"term": {"items.product_id": 2}}, {"range": {"items.quantity": {"gt": 1}}}]}}}}`}: "//4",
	} {
		if found := s.documents(search[0], search[1]); len(found) != 1 || found[want] == "" {
			t.Errorf("%s finds %v", search, found)
		}
	}

	s.ask("PUT", "/{db}_family/_doc/o7?routing=c1", `{"relation": {"name": "order", "parent": "c1"}}`)
	s.Exec("TRUNCATE balances")
	commandSays(t, s.Pipeline, 1, s.Command("verify", "children"), "1 extra", "_id=o7")
	s.Must("resync", "children")
	s.Must("resync", "balances")
	s.Wait()
	s.equal("people", "SELECT CONCAT('//', id), JSON_OBJECT('id', id, 'name', name, 'city', city) FROM {db}.customers")
	if family := s.documents("family", `{"match_all": {}}`); len(family) != 7 {
		t.Errorf("after a resync of the children, the family is %v", family)
	}
	run.Terminate()
}

// testSearchReplay sends changes again after later ones, as a writer that was replaced may.
func testSearchReplay(t *testing.T, s searching) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	at, err := endpoint.Parse(tailrace.Server{URL: s.server.URL()}, endpoint.HTTP)
	must(err)
	batches, err := changetext.Parse("table s.t key=id id:int32 v:text upserts\ninsert id=1 v=old\ndelete id=1\ninsert id=1 v=new")
	must(err)
	rows := batches[len(batches)-1].Rows[0]
	for _, upsert := range []bool{false, true} {
		index := fmt.Sprint("upsert_", upsert)
		to, err := elasticout.Spec{Endpoint: at, Index: s.DB + "_" + index, ID: "{id}", Upsert: upsert}.Open(deliver.Env{Stream: "o", Zone: time.UTC})
		must(err)
		defer to.Close()
		table, err := to.Table(t.Context(), rows.Schema)
		must(err)
		for _, row := range []int{0, 1, 2, 0, 1} {
			change := []deliver.Change{{Op: rows.Ops[row], Rows: rows, Row: row, Version: 1<<62 - 3 + uint64(row)}}
			change[0].Key, err = table.AppendKey(nil, rows, row)
			must(err)
			_, err = table.Send(t.Context(), 0, change)
			must(err)
			must(change[0].Refusal)
		}
		s.equal(index, "SELECT '//1', JSON_OBJECT('id', 1, 'v', 'new')")
	}
}

// testSearchAliases writes a column named as a collection's documents are, which is also the name of the server's one type.
func testSearchAliases(t *testing.T, s searching) {
	s.Exec(`CREATE TABLE t (id INT PRIMARY KEY, _doc JSON); INSERT INTO t VALUES (1, '{"a": 1}')`)
	s.ask("PUT", "/{db}_old", s.Expand(`{"aliases": {"{db}_alias": {}}}`))
	s.ask("PUT", "/{db}_new", s.Expand(`{"aliases": {"{db}_alias": {"is_write_index": false}}}`))
	s.configure("outputs: {search: {from: ['{db}.t'], elasticsearch: {url: '{search}', index: '{db}_alias'}}}")
	run := s.Start()
	failsWith := func(want string) {
		e2etest.Eventually(t, func() error {
			if status := s.Must("status").Stdout; !strings.Contains(status, want) {
				return fmt.Errorf("the status lacks %q:\n%s", want, status)
			}
			return nil
		})
	}
	failsWith("point the alias at a single index")
	s.ask("DELETE", "/{db}_old", "")
	failsWith("no write index is defined")
	s.ask("PUT", "/{db}_new/_alias/{db}_alias", `{"is_write_index": true}`)
	s.Exec(`INSERT INTO t VALUES (2, '{"a": 2}')`)
	s.Wait()
	s.equal("new", "SELECT CONCAT('//', id), JSON_OBJECT('id', id, '_doc', _doc) FROM {db}.t")
	run.Terminate()
}

// testSearchReplaced takes an output's targets away, under writes, at rest, and between runs.
func testSearchReplaced(t *testing.T, s searching) {
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY, v DECIMAL(9,2)); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)")
	s.ask("PUT", "/{db}_rolled-1", s.Expand(`{"aliases": {"{db}_alias": {"is_write_index": true}}}`))
	s.configure(fmt.Sprintf(`
outputs:
  plain: {from: ['{db}.t'], elasticsearch: {url: '{search}', index: '{db}_plain'}}
  alias: {from: ['{db}.t'], elasticsearch: {url: '{search}', index: '{db}_alias'}}
  back: {from: ['{db}.t'], mysql: {url: '%s/{db}_out'}}`, s.MySQL.URL()))
	const want = "SELECT CONCAT('//', id), JSON_OBJECT('id', id, 'v', v) FROM {db}.t"
	run := s.Start()
	s.Wait()
	s.ask("DELETE", "/{db}_plain", "")
	s.Exec("INSERT INTO t VALUES (4, 4)")
	s.Wait()
	s.equal("plain", want)
	if mapping := s.ask("GET", "/{db}_plain/_mapping", ""); !strings.Contains(mapping, "double") {
		t.Errorf("the index has come back with the mapping %s", mapping)
	}

	s.ask("POST", "/{db}_alias/_rollover/{db}_rolled-2", "")
	s.Exec("UPDATE t SET v = 9 WHERE id = 1; DELETE FROM t WHERE id = 2")
	e2etest.Eventually(t, func() error {
		if status := s.Must("status").Stdout; !strings.Contains(status, "stands for 2 indexes") {
			return fmt.Errorf("the status is\n%s", status)
		}
		return nil
	})
	s.ask("DELETE", "/{db}_rolled-1", "")
	s.Wait()
	s.equal("rolled-2", want)

	run.Terminate()
	s.ask("DELETE", "/{db}_plain", "")
	s.Exec("DROP TABLE {db}_out.t")
	s.Start()
	s.Wait("plain")
	s.equal("plain", want)
	s.Exec("INSERT INTO t VALUES (5, 5)")
	s.Wait()
	s.EqualQuery("SELECT * FROM {db}_out.t", "SELECT * FROM {db}.t")
}

func TestElasticsearchWithAnAPIKey(t *testing.T) {
	t.Parallel()
	s := searching{e2etest.New(t), t, servers.Elasticsearch(t)}
	var key struct{ Encoded string }
	succeed(t, json.Unmarshal([]byte(s.ask("POST", "/_security/api_key", s.Expand(`{"name": "tailrace", "role_descriptors": {"writer": {"indices":
		[{"names": ["{db}_*"], "privileges": ["write", "read", "view_index_metadata", "manage"]}]}}}`))), &key))
	s.Exec("CREATE TABLE t (id INT PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
	const output = "outputs: {search: {from: ['{db}.t'], elasticsearch: {url: 'http://%s', index: '{db}_t', api_key: %q}}}"
	s.Configure(fmt.Sprintf(output, s.server.Addr(), "d3Jvbmc6a2V5"))
	commandSays(t, s.Pipeline, 1, s.Command("check"), "401", "api_key")
	s.Configure(fmt.Sprintf(output, s.server.Addr(), key.Encoded))
	s.Start()
	s.Wait()
	s.ask("PUT", "/{db}_t/_doc/stale", `{"id": 9}`)
	s.Exec("UPDATE t SET v = 'é' WHERE id = 1; DELETE FROM t WHERE id = 2")
	s.Must("resync", "search")
	s.Wait()
	s.equal("t", "SELECT CONCAT('//', id), JSON_OBJECT('id', id, 'v', v) FROM {db}.t")
	s.Must("verify")
	if strings.Contains(s.Logs(), key.Encoded) {
		t.Error("the log has the key")
	}
}
