package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace/internal/test/e2etest"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

const postgresTables = `CREATE SCHEMA other;
CREATE FUNCTION noise(seed int) RETURNS text LANGUAGE sql AS $$ SELECT string_agg(md5((seed * 1000 + i)::text), '') FROM generate_series(1, 600) i $$;
CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL, big text NOT NULL, blob bytea, doc jsonb, words text[], numbers int[], ids uuid[]);
CREATE TABLE other.t (id int PRIMARY KEY, amount numeric, price numeric(10, 2), at timestamptz, wall timestamp, day date, flag boolean, id2 uuid);
CREATE FUNCTION large(id int) RETURNS t LANGUAGE sql AS $$ SELECT id, 0, noise(id), decode(noise(id + 1), 'hex'), to_jsonb(ARRAY[noise(id + 2)]), ARRAY[noise(id + 3)],
  (SELECT array_agg(hashint4(i + id)) FROM generate_series(1, 3000) i), (SELECT array_agg(md5((i + id)::text)::uuid) FROM generate_series(1, 900) i) $$;
INSERT INTO t SELECT (large(i)).* FROM generate_series(1, 30) i;`

// postgresEdges takes the first of three keys.
const postgresEdges = `INSERT INTO other.t VALUES
  (%[1]d, 12345678901234567890.123456789, -0.5, 'epoch', 'epoch', 'epoch', true, '00000000-0000-4000-8000-000000000001'),
  (%[1]d + 1, 100, 1, 'infinity', 'infinity', 'infinity', false, NULL), (%[1]d + 2, -0.001, NULL, '-infinity', '-infinity', '-infinity', NULL, NULL);`

// testPostgres has the real connector write two schemas to topics of three partitions.
func testPostgres(t *testing.T, broker *servers.KafkaServer) {
	p, source := e2etest.New(t), servers.Postgres(t)
	ask := func(script string) string {
		t.Helper()
		rows, err := source.Query(t.Context(), script)
		succeed(t, err)
		return rows
	}
	ask(postgresTables + fmt.Sprintf(postgresEdges, 1))
	createTopic(t, broker, "pg.public.t", 3)
	createTopic(t, broker, "bare-pg.public.t", 3)
	engine := servers.Debezium(t, broker, "connector.class=io.debezium.connector.postgresql.PostgresConnector", "plugin.name=pgoutput", "topic.prefix=pg",
		"database.hostname=127.0.0.1", fmt.Sprint("database.port=", source.Port), "database.user=postgres", "database.dbname=postgres", "skipped.operations=none")
	p.Exec("CREATE TABLE unused (id INT PRIMARY KEY)")
	p.Configure(fmt.Sprintf(`
sources:
  described: {url: %[1]q, topics: ['pg.*'], routes: [{from: '*.*', to: '{db}.{database}_{table}'}]}
  bare: {url: %[1]q, topics: ['bare-pg.public.*'], routes: [{from: '*.*', to: '{db}.bare'}], declare: {'*.t': {types: {blob: blob}}}}
tables: {'{db}.public_t': {changelog: true}}`, broker.URL()))
	run := p.Start()
	// An infinite date is the last or the first.
	bounded := func(column string) string {
		return fmt.Sprintf("to_char(greatest(least(%s, '9999-12-31 23:59:59.999999'), '0001-01-01'), 'YYYY-MM-DD HH24:MI:SS.US')", column)
	}
	const (
		theirs = "SELECT id, n, md5(big), md5(blob), md5(doc::text), md5(to_json(words)::text), md5(to_json(numbers)::text), md5(to_json(ids)::text) FROM t ORDER BY id"
		ours   = "SELECT id, n, COLUMNS('^(big|blob|doc|words|numbers|ids)$') APPLY MD5 APPLY hex APPLY lower FROM {db}.%s ORDER BY id"
	)
	equal := func() {
		t.Helper()
		pairs := map[string]string{
			fmt.Sprintf(ours, "public_t"): ask(theirs), fmt.Sprintf(ours, "bare"): ask(theirs),
			"SELECT id, amount, price, at, wall, toString(toDateTime64(day, 6, 'UTC')), flag, id2 FROM {db}.other_t ORDER BY id": ask(fmt.Sprintf(
				"SELECT id, amount, trim_scale(price), %s, %s, %s, flag::int, id2 FROM other.t ORDER BY id", bounded("at"), bounded("wall"), bounded("least(day, '9999-12-31')::timestamp"))),
		}
		e2etest.Eventually(t, func() error {
			for query, want := range pairs {
				if got, err := p.ClickHouse.Query(t.Context(), p.Expand(query)); err != nil || got != want {
					log, _ := engine.Log()
					if result := p.Command("wait", "--timeout", "1s"); strings.Contains(result.String(), "stopped") {
						t.Fatal(result)
					}
					return fmt.Errorf("%s gives (%w)\n%s\nwant\n%s\n%s", query, err, got, want, log)
				}
			}
			return nil
		})
	}
	equal()
	ask(`UPDATE t SET n = 1; UPDATE t SET big = noise(99) WHERE id < 9; UPDATE t SET n = 2 WHERE id % 2 = 0; DELETE FROM t WHERE id = 3;
		UPDATE t SET id = id + 100 WHERE id > 20;` + fmt.Sprintf(postgresEdges, 11))
	equal()
	run.Kill()
	ask("UPDATE t SET n = 3; BEGIN; TRUNCATE t; INSERT INTO t SELECT (large(i)).* FROM generate_series(11, 40) i; COMMIT; UPDATE t SET n = 4 WHERE id > 30")
	p.Start()
	equal()
	p.Must("resync", p.DB+".public_t")
	p.Wait()
	equal()
	if got := p.Status()[p.DB+".public_t"]; got.State != "live" || got.Copies != 2 { // the TRUNCATE in the topic begins the copy again
		t.Errorf("after resync the status has %+v", got)
	}
}

// testKafkaOptions has Avro go out and come back, into a table whose options change under a layer.
func testKafkaOptions(t *testing.T, broker *servers.KafkaServer) {
	p, registry := e2etest.New(t), servers.Registry(t)
	p.Exec("CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL, secret TEXT); INSERT INTO t VALUES (1, 1, 'hush'), (2, 2, 'hush'), (3, 3, 'hush')")
	configure := func(options, layers string) {
		p.Configure(fmt.Sprintf(`
sources: {back: {url: %[1]q, topics: ['avro.{db}.t'], format: avro, registry: {url: %[2]q}, routes: [{from: '*.*', to: '{db}.back'}]}}
outputs: {out: {from: ['{db}.t'], kafka: {url: %[1]q, topic: 'avro.{database}.{table}', format: avro, registry: {url: %[2]q}}}}
tables: {'{db}.back': {changelog: true, %[3]s}}
layers: {%[4]s}`, broker.URL(), registry.URL, options, layers))
	}
	const layer = "'{db}_dw.total': {sql: 'SELECT SUM(n) AS n FROM {db}.back'}"
	equal := func(columns, where string) {
		t.Helper()
		run := p.Start()
		p.Wait("out")
		p.Wait()
		p.EqualQuery("SELECT "+columns+" FROM {db}.t WHERE "+where, "SELECT * FROM {db}.back")
		run.Terminate()
	}
	configure("", "")
	equal("*", "1")
	configure("exclude_columns: [secret]", layer)
	p.Exec("UPDATE t SET n = 5 WHERE id = 1")
	equal("id, n", "1")
	p.EqualQuery("SELECT SUM(n) FROM {db}.t", "SELECT n FROM {db}_dw.total")
	configure("exclude_columns: [secret], where: n > 2", layer)
	p.Exec("DELETE FROM t WHERE id = 3")
	equal("id, n", "n > 2")
	p.EqualQuery("SELECT SUM(n) FROM {db}.t WHERE n > 2", "SELECT n FROM {db}_dw.total")
	if got := p.Status()[p.DB+".back"]; got.Copies != 1 {
		t.Errorf("only the where needs a copy, but the status has %+v", got)
	}
}
