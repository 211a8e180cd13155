package e2e

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/source/mysqlsource"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
	"github.com/tailrace-io/tailrace/internal/test/e2etest"
	"github.com/tailrace-io/tailrace/internal/test/servers"
	"github.com/tailrace-io/tailrace/io/clickhouseio"
)

const unrelated = "shares no history with the one that this source last read"

// namesakes are MariaDB servers whose GTIDs and file names are alike.
var namesakes = logKind{"MariaDB with one server_id", true, []servers.MySQLOption{servers.MySQLVersion(servers.MariaDB), servers.MySQLFlags("--server-id=1")}}

func sourceAt(address string) string { return "sources: {main: {url: 'mysql://root@" + address + "'}}" }

func expectRows(t *testing.T, p *e2etest.Pipeline, query, want string) {
	t.Helper()
	if got := strings.Join(strings.Fields(p.Query(query)), " "); got != want {
		t.Fatalf("%s gives %q, want %q", query, got, want)
	}
}

// readAsLibrary returns the error that the reader behind mysqlio.Read gives before its first batch, if any.
func readAsLibrary(t *testing.T, p *e2etest.Pipeline) error {
	from, err := endpoint.Parse(tailrace.Server{URL: p.MySQL.URL()})
	succeed(t, err)
	stream, err := mysqlsource.Open(mysqlsource.Config{
		Name: "main", Endpoint: from, Selection: rules.Selection{Tables: []string{p.DB + ".*"}},
		Progress: clickhouseio.Progress(tailrace.Server{URL: p.ClickHouse.URL()}, p.Name),
	})
	succeed(t, err)
	defer func() { succeed(t, stream.Close()) }()
	_, err = stream.Next(t.Context(), time.Minute)
	return err
}

func TestAnotherServerIsNoFailover(t *testing.T) {
	onOwnServers(t, func(t *testing.T, first *e2etest.Pipeline, kind logKind) {
		first.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1); CREATE TABLE own (id INT PRIMARY KEY); INSERT INTO own VALUES (7)")
		address := servers.Proxy(t, first.MySQL.Addr())
		first.Configure(sourceAt(address.Addr()))
		run := first.Start()
		first.Wait()
		untouched := func() {
			t.Helper()
			expectRows(t, first, "SELECT * FROM {db}.t, {db}.own", "1 7")
		}

		t.Log("the address leads elsewhere for a while")
		other := first.On(servers.MySQL(t, kind.options...))
		other.ExecIn("", "CREATE DATABASE {db}")
		other.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (20)")
		address.Redirect(other.MySQL.Addr())
		address.Cut()
		run.WaitLog(unrelated)
		commandSays(t, first, 1, first.Command("wait", "--timeout", "1s"), unrelated)
		untouched()
		address.Redirect(first.MySQL.Addr())
		caughtUpAfter(t, first, 1)
		run.Terminate()

		t.Log("a start is refused, however far the other server has come")
		for n := range 9 {
			other.Exec(fmt.Sprintf("INSERT INTO t VALUES (%d)", 21+n))
		}
		other.Configure()
		commandSays(t, other, 1, other.Command("check"), unrelated, "--new-source main")
		commandSays(t, other, 1, other.Command("run"), unrelated)
		if err := readAsLibrary(t, other); !errors.Is(err, mysqlsource.ErrStart) || !errors.Is(err, tablestate.ErrOtherServer) {
			t.Fatalf("a reader that no check has preceded gave %v", err)
		}
		commandSays(t, other, 2, other.Command("run", "--new-source", "mian"), "is not a MySQL, MongoDB or Kafka source")
		untouched()

		t.Log("once it is accepted, what it lacks is kept, until it has that too")
		other.Must("run", "--until-caught-up", "--new-source", "main")
		other.Must("resync", "{db}.own")
		other.Start()
		other.Wait()
		other.EqualTable("t")
		other.WaitState("{db}.own", "detached")
		expectRows(t, other, "SELECT * FROM {db}.own", "7")
		other.Exec("CREATE TABLE own (id INT PRIMARY KEY); INSERT INTO own VALUES (8)")
		other.Wait()
		other.Equal()
	}, withGTIDs, withoutGTIDs, namesakes)
}

func TestAnotherServerWithNoWarehouse(t *testing.T) {
	t.Parallel()
	first, store := e2etest.New(t, e2etest.WithMySQL(e2etest.MySQL(t, servers.MariaDB))), newRestStore(t)
	other := first.On(e2etest.MySQL(t, servers.MySQL84))
	first.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	other.ExecIn("", "CREATE DATABASE {db}; CREATE TABLE {db}.t (id INT PRIMARY KEY); INSERT INTO {db}.t VALUES (2)")
	output := "outputs: {all: {from: ['{db}.*'], http: {url: '" + store.URL + "/{key}'}}}"
	first.Configure(noWarehouse, output)
	first.CatchUp()
	other.Configure(noWarehouse, output)
	commandSays(t, other, 1, other.Command("run"), unrelated, "--new-source main")

	// This output cannot remove the first server's rows, so the copy still has to be asked for.
	other.Start("--new-source", "main")
	other.WaitState("{db}.t", "stopped")
	other.Must("resync", "{db}.t")
	other.Wait()
	store.equal(t, other, "/", "SELECT CONCAT('/', id), JSON_OBJECT('id', id) FROM (SELECT 1 AS id UNION SELECT id FROM {db}.t) AS sent")
}

// replicate makes one server a replica of another from that one's present position, and returns what waits for it.
func replicate(t *testing.T, replica, primary *e2etest.Pipeline) (await func()) {
	_, port, _ := net.SplitHostPort(primary.MySQL.Addr())
	follow, wait := "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %s, SOURCE_USER = 'root', SOURCE_LOG_FILE = '%s', SOURCE_LOG_POS = %d", "SOURCE"
	if replica.MySQL.IsMariaDB() {
		follow, wait = strings.NewReplacer("REPLICATION SOURCE", "MASTER", "SOURCE", "MASTER").Replace(follow), "MASTER"
	}
	start := logEnd(t, primary)
	replica.ExecIn("", fmt.Sprintf(follow, port, start.file, start.position)+"; START REPLICA")
	return func() {
		end := logEnd(t, primary)
		replica.ExecIn("", fmt.Sprintf("DO %s_POS_WAIT('%s', %d, 120)", wait, end.file, end.position))
	}
}

func TestFailoverWithoutGTIDs(t *testing.T) {
	onOwnServers(t, func(t *testing.T, primary *e2etest.Pipeline, kind logKind) {
		replica := primary.On(servers.MySQL(t, kind.options...))
		replica.ExecIn("", "CREATE DATABASE {db}")
		await := replicate(t, replica, primary)
		primary.Exec(keyedAndKeyless + "; SET sql_log_bin = 0; CREATE TABLE own (id INT PRIMARY KEY); INSERT INTO own VALUES (7)")
		await()
		primary.CatchUp()

		replica.Exec("STOP REPLICA; RESET REPLICA ALL; " + churn(1))
		replica.Configure()
		replica.CatchUp()
		replica.EqualTable("keyed", "keyless")
		expectRows(t, replica, "SELECT * FROM {db}.own", "7")
	}, withoutGTIDs)
}

func TestMariaDBThatHasMovedIsTheSame(t *testing.T) {
	t.Parallel()
	options := append([]servers.MySQLOption{servers.MySQLDir(t.TempDir())}, namesakes.options...)
	p := e2etest.New(t, e2etest.WithMySQL(servers.MySQL(t, options...)))
	p.Exec(keyedAndKeyless)
	p.CatchUp()
	p.MySQL.Stop()
	p = p.On(servers.MySQL(t, options...))
	p.Configure()
	p.Exec(churn(1))
	p.Start()
	caughtUpAfter(t, p, 1)
}

func TestResetsThatPositionsDoNotShow(t *testing.T) {
	onOwnServers(t, func(t *testing.T, p *e2etest.Pipeline, kind logKind) {
		reset := "RESET BINARY LOGS AND GTIDS"
		if p.MySQL.IsMariaDB() {
			reset = "RESET MASTER"
		}
		p.Exec(keyedAndKeyless)
		run := p.Start()
		p.Wait()

		t.Log("under a run that is in the first file")
		p.Exec(reset + "; " + churn(1))
		caughtUpAfter(t, p, 2)
		run.Terminate()

		t.Log("to a later file, with more transactions than before")
		p.Exec(reset + " TO 9")
		commandSays(t, p, 1, p.Command("wait", "--timeout", "1s"), "timed out")
		p.Exec(churn(2) + "; " + churn(3) + "; " + churn(4))
		p.Start()
		caughtUpAfter(t, p, 3)

		if kind.gtid && !p.MySQL.IsMariaDB() {
			t.Log("a dump is loaded")
			p.Exec("SET sql_log_bin = 0; " + churn(5) + "; SET GLOBAL gtid_purged = '+" + sourceValue(t, p, "SELECT @@server_uuid") + ":4-50'; " +
				"SET sql_log_bin = 1; " + churn(6))
			caughtUpAfter(t, p, 4)
		}
	}, withGTIDs, withoutGTIDs, onMariaDB)
}

// The server still sends what it had before the reset, while a copy reads the rows as they are after it.
func TestCopyBehindAReset(t *testing.T) {
	t.Parallel()
	p := e2etest.New(t, e2etest.WithMySQL(servers.MySQL(t)))
	p.Exec("CREATE TABLE t (id INT PRIMARY KEY, v INT, s VARCHAR(9)); CREATE TABLE slow (id INT PRIMARY KEY); " +
		"INSERT INTO t (id) WITH RECURSIVE r (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM r WHERE i < 99) SELECT i FROM r")
	p.Configure(unverified, "tables: {'{db}.t': {changelog: true}}")
	run := p.Start()
	p.Wait()
	p.Exec("DELETE FROM t WHERE id = 99")
	p.Wait()
	run.Signal(syscall.SIGSTOP)
	for id := range 60 {
		p.Exec(fmt.Sprintf("ALTER TABLE slow ADD c%d INT; DELETE FROM t WHERE id = %[1]d", id))
	}
	p.Exec("RESET BINARY LOGS AND GTIDS TO 9")
	p.Must("resync", "{db}.t")
	run.Signal(syscall.SIGCONT)
	run.WaitLog("has been reset")
	p.Wait()
	p.Equal()
	checkRecords(t, p, "t", parseRecords(t, p.Must("changelog", "{db}.t", "--json", "--after=0").Stdout))
}

func TestSourceThatStopsLogging(t *testing.T) {
	t.Parallel()
	primary := e2etest.New(t, e2etest.WithMySQL(e2etest.MySQL(t, servers.MariaDB)))
	p := primary.On(servers.MySQL(t, servers.MySQLVersion(servers.MariaDB), servers.MySQLFlags("--log-slave-updates=OFF", "--replicate-do-db="+primary.DB)))
	p.ExecIn("", "CREATE DATABASE {db}")
	p.Exec(keyedAndKeyless)
	primary.Exec(keyedAndKeyless)
	p.Configure()
	run := p.Start()
	p.Wait()

	await := replicate(t, p, primary)
	primary.Exec(churn(1))
	await()
	commandSays(t, p, 1, p.Command("wait", "--timeout", "1s"), "log_slave_updates is OFF")
	run.WaitLog("log_slave_updates is OFF")
	p.Exec("STOP REPLICA")
	caughtUpAfter(t, p, 2)
	run.Terminate()

	t.Log("it replicates only while no run looks")
	p.Exec("START REPLICA")
	primary.Exec(churn(2))
	await()
	p.Exec("STOP REPLICA")
	p.Start()
	caughtUpAfter(t, p, 3)
}
