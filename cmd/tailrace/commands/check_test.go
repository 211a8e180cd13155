package commands

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace/internal/test/e2etest"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

func closedPort(t *testing.T) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		err = l.Close()
	}
	if err != nil {
		t.Fatal(err)
	}
	return l.Addr().String()
}

func TestCheckConnections(t *testing.T) {
	t.Parallel()
	p := e2etest.New(t)
	my, ch := p.MySQL.Addr(), p.ClickHouse.Addr()
	silent := servers.Proxy(t, my)
	silent.Freeze(true)
	secure := servers.Proxy(t, ch, servers.ProxyTLS(servers.Certs(t)))
	for _, c := range []struct {
		source, warehouse string
		want              []string
	}{
		{"root@" + closedPort(t), closedPort(t), []string{"nothing listens there", "MySQL's port", "ClickHouse's native port"}},
		{"root@" + silent.Addr(), silent.Addr(), []string{"silent: check that the server is well, and that this is MySQL's", "is well, and that this is ClickHouse's"}},
		{"root:s3cret@" + my, "nobody:s3cret@" + ch, []string{"Access denied", "code 516); check the user and the password"}},
		{"root@" + my + "/{db}?tls=verify", my, []string{"ca_file", "this is ClickHouse's native port"}},
		{"root@" + closedPort(t), p.ClickHouse.HTTPAddr(), []string{"this is ClickHouse's native port"}},
		{"root@" + closedPort(t), ch + "?tls=required", []string{"offers no TLS"}},
		{"root@" + closedPort(t), secure.Addr() + "?tls=verify", []string{"ca_file"}},
		{"root@" + closedPort(t), ch + "/missing", []string{"leave the database out of the URL"}},
	} {
		if !strings.Contains(c.source, "/") {
			c.source += "/{db}"
		}
		r := p.Command("check", "--source", "mysql://"+c.source, "--warehouse", "clickhouse://"+c.warehouse)
		expect(t, r, 1, append(c.want, "Not ready: 2 problems")...)
	}
	p.Configure("sources: {main: {password_file: missing.txt}}")
	expect(t, p.Command("check"), 1, "password_file", "correct the path")
}

// applyGrants runs the GRANT statements that a check has asked for.
func applyGrants(t *testing.T, p *e2etest.Pipeline, run func(string), want int) {
	t.Helper()
	var report struct {
		OK    bool
		Parts []struct {
			Findings []struct{ Severity, Message string }
		}
	}
	r := p.Command("check", "--json")
	if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil || report.OK || r.Code != 1 {
		t.Fatalf("want a report of problems, got %v, %s", err, r)
	}
	for _, part := range report.Parts {
		for _, f := range part.Findings {
			if _, grant, ok := strings.Cut(f.Message, "run GRANT "); ok && f.Severity == "problem" {
				grant, _, _ = strings.Cut(grant, ", or ")
				run("GRANT " + grant)
				want--
			}
		}
	}
	if want != 0 {
		t.Fatalf("want %d more grants in %s", want, r)
	}
}

func TestCheckGrantsAreEnough(t *testing.T) {
	t.Parallel()
	for version, later := range map[servers.Version]int{servers.MySQL84: 1, servers.MariaDB: 0} {
		t.Run(string(version), func(t *testing.T) {
			p := e2etest.New(t, e2etest.WithMySQL(e2etest.MySQL(t, version)))
			p.Exec(`CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE keyless (a INT); INSERT INTO keyless VALUES (1), (1);
				CREATE TABLE child (id INT PRIMARY KEY, CONSTRAINT up FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE);
				CREATE USER {db} IDENTIFIED BY 's3cret'; CREATE ROLE {db}_role; GRANT {db}_role TO {db}`)
			p.Exec(map[bool]string{false: "SET DEFAULT ROLE ALL TO {db}", true: "SET DEFAULT ROLE {db}_role FOR {db}"}[p.MySQL.IsMariaDB()])
			p.Configure("sources: {main: {url: 'mysql://{db}:s3cret@" + p.MySQL.Addr() + "'}}")
			throughRole := func(grant string) { p.Exec(strings.Replace(grant, p.Expand("'{db}'@'%'"), "{db}_role", 1)) }
			applyGrants(t, p, throughRole, 3)
			if later > 0 {
				applyGrants(t, p, throughRole, later)
			}
			expect(t, p.Command("check"), 0, "keyless: it has no key")
			p.CatchUp()
			p.Equal()
		})
	}
}

func TestCheckWarehouseGrantsAreEnough(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// The engine takes users only from its configuration, where a grant names nobody.
	grants := ""
	grant := func(statement string) {
		grants += "<query>" + strings.TrimSuffix(statement, " TO `writer`") + "</query>"
		text := "<clickhouse><users><writer><password>s3cret</password><grants>" + grants + "</grants></writer>" +
			"<cloud><password/><profile>cloud</profile></cloud></users><profiles><cloud><cloud_mode>1</cloud_mode></cloud></profiles></clickhouse>"
		folder := filepath.Join(dir, "config.d")
		if err := errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, "writer.xml"), []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	grant("GRANT SELECT ON other.*")
	p := e2etest.New(t, e2etest.WithClickHouse(servers.ClickHouse(t, servers.ClickHouseDir(dir))))
	p.Exec("CREATE TABLE t (id INT PRIMARY KEY, a INT); INSERT INTO t VALUES (1, 1)")

	expect(t, p.Command("status"), 0, "is not running")
	expect(t, p.Command("wait", "--timeout", "1s"), 1, "timed out after 1s")
	expect(t, p.Command("sql", "SELECT 1"), 0)
	expect(t, p.Command("stop"), 0, "is not running")
	expect(t, p.Command("reset", "--yes"), 0, "has nothing")
	expect(t, p.Command("check"), 0, "Ready to run")
	p.Configure("warehouse: {url: 'clickhouse://cloud@" + p.ClickHouse.Addr() + "'}")
	expect(t, p.Command("check"), 1, "(ClickHouse Cloud); set warehouse.cluster to default")
	p.Configure("warehouse: {url: 'clickhouse://writer:s3cret@" + p.ClickHouse.Addr() + "'}")
	expect(t, p.Command("run"), 1, "cannot start", "run GRANT")
	if got := p.Query("SELECT name FROM system.databases WHERE name IN ('tailrace', '{db}')"); got != "" {
		t.Errorf("the databases %q were created", got)
	}

	applyGrants(t, p, grant, 5)
	grant(p.Expand("GRANT DROP DATABASE ON {db}.*")) // for reset
	if err := p.ClickHouse.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	p.CatchUp()
	p.Exec("ALTER TABLE t ADD b INT DEFAULT 5, DROP a; RENAME TABLE t TO u; TRUNCATE u; INSERT INTO u VALUES (2, 2)")
	p.Must("resync", "{db}.t")
	p.CatchUp()
	p.Equal()
	p.Must("reset", "--yes")
}

func TestCheckServerSettings(t *testing.T) {
	t.Parallel()
	server := servers.MySQL(t, servers.MySQLNoGTID(), servers.MySQLFlags("--binlog-ignore-db=hidden", "--log-replica-updates=OFF"))
	p := e2etest.New(t, e2etest.WithMySQL(server))
	p.Exec(`CREATE TABLE t (id INT PRIMARY KEY); CREATE DATABASE hidden; CREATE TABLE hidden.t (id INT PRIMARY KEY);
		CREATE USER repl; GRANT SELECT, REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO repl`)
	p.Configure("sources: {main: {url: 'mysql://repl@" + server.Addr() + "'}}")
	expect(t, p.Command("run"), 1, "binlog-ignore-db = hidden filters TRUNCATE", "accept_binlog_filters: true")
	p.Configure("sources: {main: {url: 'mysql://repl@" + server.Addr() + "', accept_binlog_filters: true}}")
	expect(t, p.Command("check"), 1, "would be missed; run GRANT PROCESS ON *.* TO 'repl'@'%'")
	expect(t, p.Command("run", "--until-caught-up"), 1, "would be missed; run GRANT PROCESS")
	p.Exec("GRANT PROCESS ON *.* TO repl")
	expect(t, p.Command("check"), 0, "gtid_mode is OFF", "sync_binlog is 0", "0 problems, 2 warnings")

	_, port, _ := net.SplitHostPort(closedPort(t))
	p.Exec(`SET GLOBAL binlog_format = MIXED, GLOBAL binlog_row_image = NOBLOB, GLOBAL binlog_expire_logs_seconds = 600;
		SET GLOBAL gtid_mode = OFF_PERMISSIVE; CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = ` + port)
	p.Configure("sources: {main: {tables: ['{db}.*', hidden.t]}}")
	expect(t, p.Command("check"), 1, "run SET PERSIST binlog_format = 'ROW' (on RDS", "binlog_row_image is NOBLOB", "retention is only 10m",
		"gtid_mode is OFF_PERMISSIVE", "log_replica_updates is OFF", "binlog-ignore-db keeps the database hidden", "5 problems")
	p.Exec("SET GLOBAL server_id = 0")
	expect(t, p.Command("check"), 1, "server_id is 0")

	off := servers.MySQL(t, servers.MySQLVersion(servers.MariaDB), servers.MySQLFlags("--skip-log-bin"))
	expect(t, e2etest.New(t, e2etest.WithMySQL(off)).Command("check"), 1, "log_bin is OFF", "automated backups", "1 problem,")
}

func TestCheckTables(t *testing.T) {
	t.Parallel()
	p := e2etest.New(t)
	expect(t, p.Command("check"), 0, "matches no table yet")
	p.Exec(`CREATE TABLE orders (id INT PRIMARY KEY, card TEXT, made DATETIME NOT NULL); CREATE TABLE s1 (id INT PRIMARY KEY);
		CREATE TABLE s2 (other INT PRIMARY KEY)`)
	for config, want := range map[string]string{
		"sources: {main: {tables: ['{db}.oders', '{db}.s1']}}":                                                            "(the nearest is {db}.orders)",
		"sources: {main: {tables: ['{db}x.*', '{db}.s1']}}":                                                               "GRANT SELECT ON `{db}x`.*",
		"sources: {main: {tables: ['{db}.z*']}}":                                                                          "matches no table that the account can see",
		"sources: {main: {start: {file: binlog.999999, position: 4}}}":                                                    "does not hold the start",
		"sources: {main: {routes: [{from: '{db}.s*', to: '{db}.s'}]}}":                                                    "set merge on the routes of both",
		"sources: {two: {url: '" + p.MySQL.URL() + "', tables: ['{db}.s1']}}":                                             "and {db}.s1 of source",
		"sources: {main: {routes: [{from: '{db}.s*', to: '{db}.s', merge: true}]}}":                                       "merged tables need the same key",
		"tables: {'{db}.order': {where: id > 1}}":                                                                         "names no selected table",
		"tables: {'{db}.*': {}, '{db}.orders': {where: id > 1}}":                                                          "the first wins",
		"tables: {'{db}.orders': {where: nope > 1}}":                                                                      "nope",
		"tables: {'{db}.*': {exclude_columns: [card, crad]}}":                                                             `exclude_columns names "crad"`,
		"tables: {'{db}.orders': {types: {maid: String}}}":                                                                `types names "maid"`,
		"tables: {'{db}.orders': {types: {id: Int8}}}":                                                                    "may not hold every value",
		"tables: {'{db}.orders': {order_by: [nope]}}":                                                                     `order_by names "nope"`,
		"tables: {'{db}.orders': {partition_by: toYYYYMM(card)}}":                                                         "correct its partition_by",
		"tables: {'{db}.orders': {settings: {index_granularit: 1}}}":                                                      "index_granularit",
		"sources: {main: {url: 'file://" + t.TempDir() + "'}}":                                                            "holds no binlog",
		"sources: {main: {url: 'file://" + p.WriteFile("text.000001", "a text") + "'}}":                                   "is not a binlog",
		"sources: {main: {schema_file: no.sql, url: 'file://" + filepath.Join(p.MySQL.DataDir(), "binlog.000001") + "'}}": "schema_file: open",
	} {
		p.Configure(config)
		expect(t, p.Command("check"), 1, p.Expand(want), "1 problem,")
	}
	p.Configure("tables: {'{db}.orders': {partition_by: toYYYYMM(made), settings: {index_granularity: 16}}}")
	expect(t, p.Command("check"), 0, "0 problems")
}

func TestTableProblemRefusesOnlyAFirstStart(t *testing.T) {
	t.Parallel()
	p := e2etest.New(t)
	p.Exec("CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE taken (id INT PRIMARY KEY)")
	p.Query("CREATE DATABASE {db}")
	p.Query("CREATE TABLE {db}.taken (mine String) ENGINE = Memory")
	expect(t, p.Command("run"), 1, "cannot start", "is taken by an object that Tailrace did not make")
	if got := p.Query("SHOW TABLES FROM {db}"); got != "taken" {
		t.Errorf("a refused run has left the tables %q", got)
	}
	p.Configure("sources: {main: {exclude: ['{db}.taken']}}")
	p.CatchUp()

	p.Configure()
	p.Exec("INSERT INTO a VALUES (1)")
	expect(t, p.Command("run", "--until-caught-up", "--reveal", "{db}.taken"), 1, fmt.Sprintf("tailrace: %s.taken has stopped", p.DB))
	p.EqualTable("a")
	expect(t, p.Command("status"), 0, "stopped", "did not make")
}
