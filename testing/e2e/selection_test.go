package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace/internal/test/e2etest"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

// wantText requires a ClickHouse query to print a text.
func wantText(t *testing.T, p *e2etest.Pipeline, query, want string) {
	t.Helper()
	if got := p.Query(query); got != p.Expand(want) {
		t.Fatalf("%s gives\n%s\nwant\n%s", query, got, p.Expand(want))
	}
}

// wantViews requires the views in the test's databases to be those named, in order.
func wantViews(t *testing.T, p *e2etest.Pipeline, names ...string) {
	t.Helper()
	wantText(t, p, "SELECT database || '.' || name AS n FROM system.tables "+
		"WHERE startsWith(database, '{db}') AND engine = 'View' AND NOT endsWith(name, '$dropped') ORDER BY n", strings.Join(names, "\n"))
}

// wantCopies requires tables of the test's database to have been copied a number of times.
func wantCopies(t *testing.T, p *e2etest.Pipeline, copies int, tables ...string) {
	t.Helper()
	status := p.Status()
	for _, table := range tables {
		if got := status[p.DB+"."+table]; got.Copies != copies || !got.Whole() {
			t.Fatalf("%s: got %+v, want it live after %d copies", table, got, copies)
		}
	}
}

// createSmall makes tables with the columns id and v, and two rows.
func createSmall(p *e2etest.Pipeline, tables ...string) {
	for _, table := range tables {
		p.Exec(fmt.Sprintf("CREATE TABLE %s (id INT PRIMARY KEY, v INT); INSERT INTO %[1]s VALUES (1, 1), (2, 2)", table))
	}
}

func TestDeleteAndUpdateLeaveOneRowAndATombstone(t *testing.T) {
	t.Parallel()
	p := e2etest.New(t)
	p.Exec("CREATE TABLE t1 (a INT PRIMARY KEY, b INT); INSERT INTO t1 VALUES (1, 1), (2, 2)")
	p.Start()
	p.Wait()
	p.Exec("DELETE FROM t1 WHERE a = 1; UPDATE t1 SET b = b + 1")
	p.Wait()
	wantText(t, p, "SELECT * FROM {db}.t1", "2\t3")
	wantText(t, p, "SELECT a, _sign FROM {db}.`t1$rows` FINAL ORDER BY a", "1\t-1\n2\t1")
	p.Equal()

	t.Run("the oracle tells differences", func(t *testing.T) {
		for _, queries := range [][2]string{
			{"SELECT 1", "SELECT 2"},
			{"SELECT 1", "SELECT 1 UNION ALL SELECT 1"},
			{"SELECT NULL", "SELECT 'NULL'"},
			{"SELECT 'a '", "SELECT 'a'"},
			{"SELECT CAST(16777215 AS FLOAT)", "SELECT toFloat32(16777214)"},
			{"SELECT CAST(0.1 AS FLOAT)", "SELECT toFloat64(0.1)"},
			{"SELECT 1.00000000000000000001", "SELECT toDecimal128(1, 20)"},
			{"SELECT TIMESTAMP '2020-01-01 00:00:00'", "SELECT toDateTime64('2020-01-01 00:00:00', 0, 'Asia/Shanghai')"},
		} {
			if err := p.CompareQuery(t.Context(), queries[0], queries[1]); err == nil || !strings.Contains(err.Error(), "differ") {
				t.Errorf("%q: got %v", queries, err)
			}
		}
		p.Query("CREATE VIEW {db}.extra AS SELECT 1")
		p.Exec("SET sql_log_bin = 0; ALTER TABLE t1 MODIFY b BIGINT; CREATE TABLE missing (a INT)")
		for _, want := range []string{"extra is only in ClickHouse", "missing or its $rows", "Nullable(Int64)"} {
			if err := p.Compare(t.Context(), p.DB); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
}

func TestPatternsSelectTablesAndRoutesNameThem(t *testing.T) {
	t.Parallel()
	p := e2etest.New(t)
	createSmall(p, "app_a", "app_tmp1", "log_1", "log_x", "other")
	const routes = `routes: [{from: '/{db}\.log_(\d+)/', to: '{db}_logs.day$1'}]`
	p.Configure(`sources: {main: {tables: ['{db}.app_*', '/{db}\.log_\d+/'], exclude: ['{db}.*_tmp?'], ` + routes + `}}`)
	run := p.Start()
	p.Wait()
	createSmall(p, "app_b", "app_tmp2", "log_22", "log_22x")
	p.Exec("RENAME TABLE app_tmp1 TO app_in, app_b TO gone, log_1 TO log_3; UPDATE app_in SET v = 5; UPDATE log_3 SET v = 6")
	p.Wait()
	wantViews(t, p, "{db}.app_a", "{db}.app_in", "{db}_logs.day22", "{db}_logs.day3")
	p.EqualTable("app_a", "app_in")
	p.EqualQuery("SELECT * FROM {db}.log_3", "SELECT * FROM {db}_logs.day3")
	run.Terminate()

	// One table joins the configuration and one leaves it, which keeps what it had.
	p.Configure(`sources: {main: {tables: ['{db}.app_a', '{db}.other', '{db}.log_3'], ` + routes + `}}`)
	p.Exec("UPDATE app_a SET v = 7; UPDATE app_in SET v = 7; UPDATE other SET v = 7")
	p.CatchUp()
	p.EqualTable("app_a", "other")
	wantCopies(t, p, 1, "app_a", "other")
	wantText(t, p, "SELECT DISTINCT v FROM {db}.app_in", "5")

	// It comes back, and another loses its route.
	p.Configure(`sources: {main: {tables: ['{db}.app_a', '{db}.app_in', '{db}.log_3']}}`)
	p.CatchUp()
	p.EqualTable("app_a", "app_in", "log_3")
	wantViews(t, p, "{db}.app_a", "{db}.app_in", "{db}.log_3", "{db}.other", "{db}_logs.day22")
}

func TestCutOversWithHelperTablesExcluded(t *testing.T) {
	t.Parallel()
	p := e2etest.New(t)
	cases := []sqlCase{readCase(t, p, "ddl-gh-ost"), readCase(t, p, "ddl-pt-osc")}
	for _, c := range cases {
		p.Exec("CREATE DATABASE " + c.database)
		p.ExecIn(c.database, c.parts[0])
	}
	p.Configure("sources: {main: {tables: ['{db}_*.t']}}")
	p.Start()
	p.Wait()
	for _, c := range cases {
		p.ExecIn(c.database, c.parts[1]+c.parts[2])
	}
	p.Wait()
	p.Equal(cases[0].database, cases[1].database)
}

func TestServerThatFoldsTheCaseOfNames(t *testing.T) {
	t.Parallel()
	p := e2etest.New(t, e2etest.WithMySQL(servers.MySQL(t, servers.MySQLFlags("--lower-case-table-names=1", "--binlog-row-metadata=FULL"))))
	createSmall(p, "Orders", "Gone")
	p.Start()
	p.Wait()
	p.Exec("ALTER TABLE " + strings.ToUpper(p.DB) + `.ORDERS ADD N INT DEFAULT 3; RENAME TABLE oRDERS TO Sales; UPDATE SALES SET n = 4 WHERE id = 1;
		DROP TABLE GONE; CREATE TABLE Twin LIKE SALES; INSERT INTO twin SELECT * FROM sales; TRUNCATE TWIN`)
	p.Wait()
	p.Equal()
	wantCopies(t, p, 1, "sales")
}
