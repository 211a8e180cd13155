package e2e

import (
	"flag"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace/internal/test/e2etest"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

var leastShards = flag.Int("shards", 1, "the least number of shards in TestCases and TestGeneratedLayers")

const (
	shardedTotals = "SELECT customer, COUNT(*) AS n, SUM(amount) AS total FROM {db}.orders GROUP BY customer"
	// shardedConfig has each kind of table that is spread.
	shardedConfig = `
tables: {'{db}.orders': {history: {keep: 24h}}, '{db}.notes': {changelog: {lifetime: 24h}}, '{db}.prices': {whole: true}}
layers: {'{db}_dw.totals': {sql: '` + shardedTotals + `'}}`
)

// shardedShop is a pipeline whose tables have several kinds of key.
type shardedShop struct {
	*e2etest.Pipeline
	t *testing.T
	// written counts the calls of write.
	written int
}

func newShardedShop(t *testing.T, warehouse e2etest.Option) *shardedShop {
	t.Helper()
	s := &shardedShop{Pipeline: e2etest.New(t, warehouse), t: t}
	s.Exec(`CREATE TABLE orders (id INT PRIMARY KEY, customer INT NOT NULL, amount DECIMAL(8,2) NOT NULL);
		CREATE TABLE prices (sku VARCHAR(20), since DATE, tier DECIMAL(30,2), amount INT, PRIMARY KEY (sku, since, tier));
		CREATE TABLE notes (body VARCHAR(20))`)
	s.write()
	s.Configure(shardedConfig)
	return s
}

// write adds, changes, moves and deletes rows of each table.
func (s *shardedShop) write() {
	s.t.Helper()
	s.written++
	numbers := fmt.Sprintf("WITH RECURSIVE s (n) AS (SELECT %d000 UNION ALL SELECT n + 1 FROM s WHERE n %% 1000 < 299) ", s.written)
	s.Exec("INSERT INTO orders " + numbers + "SELECT n, n % 40, n / 7 FROM s;" +
		"INSERT INTO prices " + numbers + "SELECT CONCAT('é', n), '2024-01-01', -n / 3, n FROM s;" +
		"INSERT INTO notes " + numbers + "SELECT n % 20 FROM s;" +
		`UPDATE orders SET amount = amount + 1, customer = customer + 1 WHERE id % 3 = 0;
		UPDATE orders SET id = -id WHERE id % 5 = 1 AND id > 0;
		UPDATE prices SET sku = CONCAT(sku, 'x') WHERE amount % 4 = 0;
		DELETE FROM orders WHERE id % 11 = 0;
		DELETE FROM notes WHERE body = '3' LIMIT 5`)
}

// equal requires each name to read the whole through some servers.
func (s *shardedShop) equal(through ...*servers.ClickHouseServer) {
	s.t.Helper()
	for _, server := range through {
		p := s.Through(server)
		p.Equal()
		p.EqualQuery("SELECT * FROM {db}.prices", "SELECT * EXCEPT (`$version`) FROM {db}.`prices$whole`")
		p.EqualQuery(shardedTotals, "SELECT * FROM {db}_dw.totals")
		p.EqualQuery("SELECT * FROM {db}.orders", "SELECT id, customer, amount FROM {db}.`orders$at`(time = '2100-01-01 00:00:00')")
		p.EqualQuery("SELECT COUNT(*) FROM {db}.orders o JOIN {db}.orders p ON p.customer = o.customer",
			"SELECT count() FROM {db}.orders o JOIN {db}.orders p ON p.customer = o.customer")
	}
}

// requireSpread requires each server to have a fair share of each table with a key.
func (s *shardedShop) requireSpread() {
	s.t.Helper()
	for _, table := range []string{"{db}.orders", "{db}.prices", "{db}_dw.totals"} {
		all, _ := strconv.Atoi(s.Query("SELECT count() FROM " + table))
		database, name, _ := strings.Cut(table, ".")
		for i, server := range s.Cluster.Servers {
			own, _ := strconv.Atoi(s.Through(server).Query("SELECT count() FROM " + database + ".`" + name + "$rows` FINAL WHERE _sign = 1"))
			if own*4 < all || own*4 > all*3 {
				s.t.Errorf("server %d has %d of the %d rows of %s", i+1, own, all, table)
			}
		}
	}
}

// requireReplicable requires the server to accept each table that a run has made as a Replicated one too.
func (s *shardedShop) requireReplicable() {
	s.t.Helper()
	s.Query("CREATE DATABASE replicable")
	head, engine := regexp.MustCompile(`^CREATE TABLE \S+`), regexp.MustCompile(`ENGINE = (Replacing)?MergeTree(?:\((\w+)\))?`)
	statements := s.Query("SELECT create_table_query FROM system.tables WHERE engine IN ('MergeTree', 'ReplacingMergeTree') AND database != 'system' FORMAT TSVRaw")
	for i, statement := range strings.Split(statements, "\n") {
		statement = head.ReplaceAllString(statement, fmt.Sprint("CREATE TABLE replicable.t", i))
		statement = engine.ReplaceAllString(statement, fmt.Sprintf("ENGINE = Replicated${1}MergeTree('/replicable/%d', '{replica}', $2)", i))
		s.Query(strings.Replace(statement, "'{replica}', )", "'{replica}')", 1))
	}
	if made := s.Query("SELECT name FROM system.tables WHERE database = 'replicable' AND NOT startsWith(engine, 'Replicated')"); made != "" {
		s.t.Errorf("%s was not tried as a Replicated table", made)
	}
}

func (s *shardedShop) requireOneCopy() {
	s.t.Helper()
	for name, status := range s.Status() {
		if status.Copies > 1 {
			s.t.Errorf("%s was copied %d times", name, status.Copies)
		}
	}
}

// refuses requires a command to fail with some texts.
func (s *shardedShop) refuses(command string, texts ...string) {
	s.t.Helper()
	result := s.Command(strings.Fields(command)...)
	for _, text := range texts {
		if result.Code == 0 || !strings.Contains(result.Stdout+result.Stderr, text) {
			s.t.Errorf("tailrace %s does not fail with %q: %v", command, text, result)
		}
	}
}

func (s *shardedShop) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func TestCommandsCoverAllShards(t *testing.T) {
	t.Parallel()
	cluster := servers.ClickHouseCluster(t, 2)
	s := newShardedShop(t, e2etest.WithCluster(cluster))
	second := s.Through(cluster.Servers[1])
	s.Must("check")
	run := s.Start()
	s.Wait()
	s.write()
	s.Wait()
	s.equal(cluster.Servers...)
	s.requireSpread()

	s.EqualQuery("SELECT COUNT(*) FROM {db}.orders o JOIN {db}.prices p ON p.amount = o.id",
		"SELECT count() FROM cluster(analytics, {db}.`orders$rows`) AS o FINAL JOIN {db}.`prices$whole` AS p ON p.amount = o.id WHERE o._sign = 1")

	before := s.Query("SELECT max(_binlog_bsn) FROM {db}.`orders$binlog`")
	s.Exec("INSERT INTO orders SELECT id + 100000, 1, 1 FROM orders WHERE id > 0 ORDER BY id LIMIT 50")
	s.Wait()
	if got := second.Query("SELECT count() FROM {db}.`orders$binlog` WHERE _binlog_bsn > " + before); got != "50" {
		t.Errorf("the changelog's view has %s of 50 records", got)
	}
	count := func(flag string) int {
		return len(parseRecords(t, s.Must("changelog", "{db}.orders", "--json", flag).Stdout))
	}
	if now, then := s.Query("SELECT count() FROM {db}.orders"), count("--as-of="+before); now != strconv.Itoa(then+50) {
		t.Errorf("the table had %d rows as of BSN %s, and has %s after 50 inserts", then, before, now)
	}

	s.Must("verify")
	second.Query("ALTER TABLE {db}.`prices$rows` DELETE WHERE amount % 10 = 0 SETTINGS mutations_sync = 1")
	s.refuses("verify", "prices")
	s.Must("verify", "--repair")
	s.Wait()
	s.Must("resync", "{db}.orders")
	s.Exec("ALTER TABLE prices ADD note INT DEFAULT 3, MODIFY tier DECIMAL(40,4); ALTER TABLE prices DROP note")
	s.write()
	s.Wait()
	s.equal(cluster.Servers...)
	s.Must("storage")
	run.Terminate()
	s.requireReplicable()
	s.Configure(shardedConfig, "tables: {'{db}.prices': {whole: false}}")
	s.CatchUp()
	if second.Query("EXISTS {db}.`prices$whole`") != "0" {
		t.Error("a table is still kept whole without the option")
	}

	s.Must("reset", "--yes")
	for i, server := range cluster.Servers {
		if left := s.Through(server).Query("SELECT name FROM system.tables WHERE startsWith(database, '{db}')"); left != "" {
			t.Errorf("after a reset, server %d has %s", i+1, left)
		}
	}
	if left := s.Query("SELECT key FROM tailrace.keeper_analytics"); left != "" {
		t.Errorf("after a reset, Keeper has %s", left)
	}
}

func TestWrittenTablesOnShards(t *testing.T) {
	t.Parallel()
	p := e2etest.New(t, e2etest.WithCluster(servers.ClickHouseCluster(t, 2)))
	p.Configure("sources: {main: null, app: {url: 'warehouse://', declare: {'{db}.t': {key: [id], types: {id: int, n: int, m: int}}}}}")
	p.Start()
	p.Wait()
	p.Must("sql", "INSERT INTO {db}.t VALUES (1, 1, 1), (2, 2, 2), (3, 3, 3), (4, 4, 4), (5, 5, 5), (6, 6, 6)")
	p.Must("sql", "INSERT INTO {db}.t (id, n) VALUES (1, 0), (2, 0), (3, 0), (4, 0), (5, 0), (7, 0)")
	p.Must("sql", "DELETE FROM {db}.t WHERE id = 2")
	if got := p.Query("SELECT count(), sum(n), sum(m) FROM {db}.t"); got != "6\t6\t19" {
		t.Errorf("the table has the count and sums %q", got)
	}
}

func TestOneServerGrowsIntoShards(t *testing.T) {
	t.Parallel()
	cluster := servers.ClickHouseCluster(t, 2)
	first, second := cluster.Servers[0], cluster.Servers[1]
	s := newShardedShop(t, e2etest.WithClickHouse(first))
	s.CatchUp()
	s.write()
	s.CatchUp()
	const records = "SELECT count(), sum(cityHash64(_binlog_bsn, binlog_event_type, id, amount)) FROM {db}.`orders$binlog`"
	logged := s.Query(records)

	s.Cluster = cluster
	s.Configure(shardedConfig)
	s.must(cluster.Reshape(t.Context(), second.Addr(), first.Addr()))
	s.refuses("run --until-caught-up", "list that server as the cluster's first shard")
	s.must(cluster.Reshape(t.Context(), first.Addr(), second.Addr()))
	s.refuses("verify", "have yet to be spread")
	s.CatchUp()
	s.equal(first, second)
	s.requireSpread()
	if got := s.Through(second).Query(records); got != logged {
		t.Errorf("the changelog was %s, and is %s", logged, got)
	}
	s.write()
	s.CatchUp()
	s.equal(first, second)
	s.requireOneCopy()

	s.Configure(shardedConfig, "warehouse: {cluster: null}")
	s.refuses("run --until-caught-up", "(shards: 2), and the warehouse is now one server")
	s.Configure(shardedConfig)
	s.must(cluster.Reshape(t.Context(), first.Addr()))
	s.refuses("run --until-caught-up", "(shards: 2), and the warehouse is now", "(shards: 1)")
	s.must(cluster.Reshape(t.Context(), second.Addr(), first.Addr()))
	s.refuses("run --until-caught-up", "a new order of the shards")
}

func TestAnotherAddressTakesOver(t *testing.T) {
	t.Parallel()
	cluster := servers.ClickHouseCluster(t, 2)
	var used, spare [2]*servers.ProxyServer
	for i, server := range cluster.Servers {
		used[i], spare[i] = servers.Proxy(t, server.Addr()), servers.Proxy(t, server.Addr())
	}
	s := newShardedShop(t, e2etest.WithCluster(cluster))
	s.must(cluster.Reshape(t.Context(), used[0].Addr()+","+spare[0].Addr(), used[1].Addr()+","+spare[1].Addr()))
	s.Configure(shardedConfig, fmt.Sprintf("warehouse: {url: 'clickhouse://default@%s,%s'}", used[0].Addr(), spare[0].Addr()))
	run := s.Start()
	s.Wait()
	for i, proxy := range used {
		s.write()
		proxy.Refuse(true)
		proxy.Cut()
		s.write()
		s.Wait()
		s.equal(cluster.Servers[i])
		if got := s.Query(fmt.Sprintf("SELECT value FROM tailrace.keeper_analytics WHERE key = 'written/%d'", i+1)); got != spare[i].Addr() {
			t.Errorf("Keeper says that shard %d is written at %s, not %s", i+1, got, spare[i].Addr())
		}
	}
	run.Terminate()
	s.write()
	s.CatchUp()
	s.equal(cluster.Servers...)
	s.requireOneCopy()
}

// The second server stands for a replica that has the DDL, but none of the rows yet.
func TestOneAddressHidesSeveralReplicas(t *testing.T) {
	t.Parallel()
	cluster := servers.ClickHouseCluster(t, 2)
	written, behind := cluster.Servers[0], cluster.Servers[1]
	cluster.ClaimCloud = true
	s, balancer := newShardedShop(t, e2etest.WithCluster(cluster)), servers.Proxy(t, written.Addr())
	s.must(cluster.Reshape(t.Context(), written.Addr()))
	url := fmt.Sprintf("warehouse: {url: 'clickhouse://default@%s'}", balancer.Addr())
	s.Configure(shardedConfig, url)
	s.CatchUp()
	s.Through(behind).Query("CREATE DATABASE tailrace")
	s.Through(behind).Query(s.Query("SHOW CREATE TABLE tailrace.keeper_analytics FORMAT TSVRaw"))

	balancer.Redirect(written.Addr(), behind.Addr())
	run := s.Start()
	s.Wait()
	s.Must("resync", "{db}.notes")
	s.Exec("ALTER TABLE prices MODIFY tier DECIMAL(40,4)")
	balancer.Cut()
	s.write()
	s.Wait()
	s.equal(written)
	if spares := s.Query("SELECT name FROM system.tables WHERE database = '{db}' AND startsWith(name, '$')"); spares != "" {
		t.Errorf("%s was left", spares)
	}

	balancer.Redirect(behind.Addr())
	s.must(cluster.Replace(t.Context()))
	s.write()
	run.WaitLog("lacks what has been written")
	balancer.Redirect(written.Addr(), behind.Addr())
	run.WaitLog("another replica is written to")
	s.Wait()
	s.equal(written)
	if copies := s.Status()[s.DB+".orders"].Copies; copies != 1 {
		t.Errorf("orders was copied %d times", copies)
	}
	if got := s.Through(behind).Query("SELECT name FROM system.tables WHERE database IN ('tailrace', '{db}') AND name != 'barrier'"); got != "keeper_analytics" {
		t.Errorf("the other replica was given %s", got)
	}
}

func TestServerOnAnOlderFolderIsNotBelieved(t *testing.T) {
	t.Parallel()
	cluster := servers.ClickHouseCluster(t, 2)
	s := newShardedShop(t, e2etest.WithCluster(cluster))
	run := s.Start()
	s.Wait()
	for i, server := range cluster.Servers {
		p, older, newer := s.Through(server), t.TempDir(), t.TempDir()
		copyServerFiles(t, p, server.Dir(), older)
		s.write()
		s.Wait()
		server.Kill()
		s.must(copyFolder(server.Dir(), newer))
		copyServerFiles(t, p, older, server.Dir())
		s.write()
		stale := fmt.Sprintf("%s lacks what has been written to shard %d", server.Addr(), i+1)
		run.WaitLog(stale)
		s.refuses("check", stale)
		s.refuses("wait --timeout 1s")

		copyServerFiles(t, p, newer, server.Dir())
		s.Wait()
		s.equal(server)
	}
	run.Terminate()

	// The manual's way to go back on purpose.
	backups := []string{t.TempDir(), t.TempDir()}
	for i, server := range cluster.Servers {
		copyServerFiles(t, s.Through(server), server.Dir(), backups[i])
	}
	s.write()
	s.CatchUp()
	for i, server := range cluster.Servers {
		copyServerFiles(t, s.Through(server), backups[i], server.Dir())
	}
	s.Query("TRUNCATE TABLE tailrace.keeper_analytics")
	s.CatchUp()
	s.equal(cluster.Servers...)
	s.requireOneCopy()
}

func TestCheckNamesWhatAClusterLacks(t *testing.T) {
	t.Parallel()
	cluster := servers.ClickHouseCluster(t, 2)
	first, second := cluster.Servers[0], cluster.Servers[1]
	s := newShardedShop(t, e2etest.WithCluster(cluster))
	s.Configure("warehouse: {cluster: analytic}")
	s.refuses("check", `has no cluster "analytic"`, `"analytics"`)

	s.Configure()
	second.Kill()
	s.refuses("check", "shard 2", second.Addr(), "start that server")
	s.must(cluster.Reshape(t.Context(), first.Addr(), servers.Proxy(t, first.Addr()).Addr()))
	s.refuses("check", "shards 1 and 2 are both on")

	s.must(cluster.Reshape(t.Context(), first.Addr(), second.Addr()))
	cluster.Keeper.Kill()
	s.refuses("check", "reaches no Keeper")
}
