package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace/internal/test/e2etest"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

func freePort(t *testing.T) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	succeed(t, err)
	defer func() { succeed(t, listener.Close()) }()
	return listener.Addr().(*net.TCPAddr).Port
}

// askAs returns the answer to a query by HTTP, be that an error's text.
func askAs(t *testing.T, port int, user, password, query string) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, fmt.Sprintf("http://127.0.0.1:%d/", port), strings.NewReader(query))
	succeed(t, err)
	request.SetBasicAuth(user, password)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	succeed(t, err)
	return strings.TrimSpace(string(answer))
}

func TestEmbeddedWarehouseServesItsUsers(t *testing.T) {
	t.Parallel()
	p := e2etest.New(t)
	p.Exec("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 2); CREATE TABLE secret (id INT PRIMARY KEY)")
	port := freePort(t)
	const password = "<a & b>"
	configure := func(read string) {
		p.Configure("warehouse: null", "tables: {'{db}.t': {final: false, history: true, changelog: true}}", "layers: {'{db}_dw.n': {sql: 'SELECT COUNT(*) AS n FROM {db}.t'}}",
			fmt.Sprintf("warehouse: {listen: {http: %d}, users: {analyst: {password: '%s', read: [%s]}}}", port, password, read))
	}
	configure("'{db}.t', '{db}.t$at', '{db}.t$binlog', '{db}_dw.*'")
	run := p.Start()
	p.Wait()
	p.Exec("DELETE FROM t WHERE id = 2")
	p.Wait()
	e2etest.Eventually(t, func() error {
		if got := p.Must("sql", "SELECT JSONExtractBool(comment, 'settled') FROM system.tables WHERE database = '{db}' AND name = 't'").Stdout; got != "1\n" {
			return fmt.Errorf("settled is %s", got)
		}
		return nil
	})
	serve := p.Spawn("serve")
	serve.WaitLog("keeping the embedded warehouse up")
	run.Terminate()
	for query, want := range map[string]string{
		"SELECT * FROM {db}.t": "1\t1", "SELECT * FROM {db}_dw.n": "1", "SELECT count() FROM {db}.`t$binlog`": "1",
		"SELECT * FROM {db}.`t$at`(time = '2200-01-01')": "1\t1",
		"SELECT * FROM {db}.`t$rows`":                    "Code: 497", "SELECT * FROM {db}.secret": "Code: 497", "SELECT * FROM {db}.`t$history`": "Code: 497",
		"SELECT * FROM tailrace.progress": "Code: 497", "DROP VIEW {db}_dw.n": "Code: 497", "SELECT * FROM file('password')": "Code: 497",
	} {
		if got := askAs(t, port, "analyst", password, p.Expand(query)); !strings.HasPrefix(got, want) {
			t.Errorf("%s gave %q", query, got)
		}
	}
	if got := askAs(t, port, "analyst", "", "SELECT 1"); !strings.Contains(got, "Authentication failed") {
		t.Errorf("with no password a query gave %q", got)
	}

	configure("'{db}_dw.*'")
	refusedWith(t, p.Command("run", "--until-caught-up"), "which it reads only when it starts")
	serve.Terminate()
	serve = p.Spawn("serve")
	defer serve.Terminate() // which waits for the warehouse to let go of its folder
	serve.WaitLog("keeping the embedded warehouse up")
	if got := askAs(t, port, "analyst", password, p.Expand("SELECT * FROM {db}.t")); !strings.HasPrefix(got, "Code: 497") {
		t.Errorf("a name that was taken away gave %q", got)
	}
}

func TestUsersOwnObjects(t *testing.T) {
	t.Parallel()
	p := e2etest.New(t)
	p.Exec("CREATE TABLE t (id INT UNSIGNED PRIMARY KEY, v INT NOT NULL); INSERT INTO t VALUES (1, 1), (2, 2)")
	p.Configure("tables: {'{db}.t': {final: false, indexes: {by_v: 'w TYPE minmax'}}}")
	wantExit(t, p.Command("check"), 1, "correct its partition_by, settings, indexes or codecs")
	p.Configure("tables: {'{db}.t': {final: false, indexes: {by_v: 'v TYPE minmax'}, codecs: {v: 'ZSTD(3)'}}}")
	p.Start()
	p.Wait()
	for _, statement := range []string{
		"CREATE DATABASE {db}_own",
		"CREATE MATERIALIZED VIEW {db}_own.still ENGINE = Memory AS SELECT id FROM {db}.t",
		"CREATE MATERIALIZED VIEW {db}_own.twice ENGINE = Memory AS SELECT sum(v) FROM {db}.`t$rows`",
		"CREATE MATERIALIZED VIEW {db}_own.total REFRESH EVERY 1 HOUR ENGINE = Memory AS SELECT sum(v) FROM {db}.t",
		"CREATE DICTIONARY {db}_own.names (id UInt64, v Int32) PRIMARY KEY id SOURCE(CLICKHOUSE(DB '{db}' TABLE 't')) LAYOUT(HASHED()) LIFETIME(3600)",
	} {
		p.Query(statement)
	}
	report := p.Must("check").Stdout
	if !strings.Contains(report, "_own.still: this materialized view never updates") || !strings.Contains(report, "_own.twice: this materialized view counts a row twice") ||
		strings.Contains(report, "_own.total") {
		t.Errorf("check says %s", report)
	}
	p.Exec("UPDATE t SET v = v + 10")
	p.Wait()
	p.Query("SYSTEM REFRESH VIEW {db}_own.total")
	p.Query("SYSTEM WAIT VIEW {db}_own.total")
	p.EqualQuery("SELECT 23, 12", "SELECT *, dictGet('{db}_own.names', 'v', toUInt64(2)) FROM {db}_own.total")
}

// TestBackupMovesTheWarehouse takes the steps of the manual, from the embedded warehouse to a server with another user.
func TestBackupMovesTheWarehouse(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "server")
	p := e2etest.New(t, e2etest.WithClickHouse(servers.ClickHouse(t, servers.ClickHouseDir(dir))))
	p.Exec(layeredShop)
	options := []string{"tables: {'{db}.orders': {history: true, final: false}}", fmt.Sprintf("layers: {'{db}_dw.facts': {sql: %q}}", factsSQL)}
	p.Configure(append(options, "warehouse: null")...)
	run := p.Start()
	p.Wait()
	before := moment(t, p) + "+09:00"
	p.Exec("CREATE DATABASE {db}_then; CREATE TABLE {db}_then.orders SELECT * FROM orders; UPDATE orders SET total = total + 1")
	p.Wait()
	p.Must("stop")
	run.Exit()

	backups := filepath.Join(p.Dir, "tailrace-data", "warehouse", "backups")
	p.Must("sql", "BACKUP DATABASE tailrace, DATABASE {db}, DATABASE {db}_dw TO File('"+filepath.Join(backups, "monday")+"')")
	succeed(t, os.CopyFS(filepath.Join(dir, "backups"), os.DirFS(backups)))
	p.Exec("DELETE FROM orders WHERE id = 1")
	p.Configure(options...)
	p.Must("sql", "RESTORE ALL FROM File('"+filepath.Join(dir, "backups", "monday")+"')")
	p.Start()
	p.Wait()
	p.Equal()
	equalLayers(p, "facts", factsSQL)
	wantBuilds(t, p, "facts", 1)
	p.EqualQuery("SELECT id, total FROM {db}_then.orders", "SELECT id, total FROM {db}.`orders$at`(time = '"+before+"')")
	p.EqualQuery("SELECT 2", "SELECT uniqExact(_binlog_bsn) FROM {db}.`orders$binlog`")
	for name, table := range p.Status() {
		if table.Copies != 1 {
			t.Errorf("%s has been copied %d times", name, table.Copies)
		}
	}
}
