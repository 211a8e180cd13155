package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace/internal/test/e2etest"
)

var (
	historySeed   = flag.Uint64("history-seed", 1, "seed of the changes in TestHistoryEqualsSnapshots")
	historyRounds = flag.Int("history-rounds", 1, "how often TestHistoryEqualsSnapshots goes through each kind of event")
)

// moment returns MySQL's time, which is after all that has been committed and before all that will be.
func moment(t *testing.T, p *e2etest.Pipeline) (at string) {
	t.Helper()
	succeed(t, p.MySQL.DB().QueryRowContext(t.Context(), "SELECT CAST(UTC_TIMESTAMP(6) + INTERVAL 9 HOUR AS CHAR)").Scan(&at))
	return at
}

// TestHistoryEqualsSnapshots has MySQL keep a copy of the table at many moments, and asks the warehouse for each afterwards.
func TestHistoryEqualsSnapshots(t *testing.T) {
	t.Parallel()
	d := dice{rand.New(rand.NewPCG(*historySeed, 0))}
	p := e2etest.New(t)
	const shape = "(id INT PRIMARY KEY, v INT NOT NULL, s VARCHAR(40))"
	p.Exec("CREATE DATABASE {db}_then; CREATE TABLE {db}_then.t (at CHAR(26), id INT, v BIGINT, s VARCHAR(40)); CREATE TABLE t0 " + shape + "; " + d.insert("t0", 200))
	p.Configure("time_zone: Asia/Tokyo", "tables: {'{db}.t0': {history: true, changelog: true, final: false}}")
	run := p.Start()
	p.Wait()

	var moments []string
	write := func() {
		for range 3 {
			change := func() string {
				return strings.NewReplacer("t1", "t0", "t2", "t0", "t3", "t0", "t4", "t0").Replace(d.change())
			}
			p.Exec(statements("BEGIN", change(), change(), change(), "COMMIT"))
			moments = append(moments, moment(t, p))
			p.Exec("INSERT INTO {db}_then.t SELECT '" + moments[len(moments)-1] + "', id, v, s FROM t0")
		}
	}
	// DDL during a copy would leave a gap, so that waits.
	events := []func(){
		func() { run.Kill(); write(); run = p.Start() },
		func() {
			p.Wait()
			p.Exec("ALTER TABLE t0 ADD extra INT NOT NULL DEFAULT 3, MODIFY v BIGINT NOT NULL")
			write()
			p.Exec("ALTER TABLE t0 DROP extra")
		},
		func() { p.Wait(); p.Must("resync", "{db}.t0") },
		func() { p.Wait(); p.Must("resync", "{db}.t0"); write(); run.Kill(); run = p.Start() },
		func() {
			p.Wait()
			p.Exec("SET sql_log_bin = 0; UPDATE t0 SET v = v + 1 WHERE id % 3 = 0")
			p.Must("resync", "{db}.t0")
			p.Wait()
		},
		func() {
			p.Wait()
			p.Exec("ALTER TABLE t0 MODIFY v SMALLINT NOT NULL")
			p.Wait()
			p.Exec("ALTER TABLE t0 MODIFY v INT NOT NULL")
		},
		func() { p.Wait(); p.Exec("TRUNCATE t0; " + d.insert("t0", 100)) },
		func() { p.Wait(); p.Exec("DROP TABLE t0; CREATE TABLE t0 " + shape + "; " + d.insert("t0", 100)) },
		func() {
			p.Wait()
			p.Exec("CREATE TABLE ghost " + shape + "; INSERT INTO ghost SELECT id, v + id % 2, s FROM t0; RENAME TABLE t0 TO old, ghost TO t0; DROP TABLE old")
		},
	}
	for range *historyRounds {
		for _, i := range d.Perm(len(events)) {
			write()
			events[i]()
		}
	}
	write()
	p.Wait()
	for _, at := range moments {
		then := "SELECT id, v, s FROM {db}_then.t WHERE at = '" + at + "'"
		p.EqualQuery(then, "SELECT id, v, s FROM {db}.`t0$at`(time = '"+at+"')")
		p.EqualQuery(then, fmt.Sprintf("WITH toDateTime64('%s', 6, 'Asia/Tokyo') AS at SELECT id, v, s FROM {db}.`t0$history` WHERE _valid_from <= at AND ifNull(_valid_to > at, 1)", at))
	}
	p.EqualQuery("SELECT id, v, s FROM {db}.t0", "SELECT id, v, s FROM {db}.`t0$history` WHERE _valid_to IS NULL")
	const unended = "SELECT count() FROM {db}.`t0$history` WHERE _valid_to IS NOT NULL AND NOT _deleted AND (id, _valid_to) NOT IN (SELECT id, _valid_from FROM {db}.`t0$history`)"
	if got := p.Query(unended); got != "0" {
		t.Errorf("%s versions have ended with neither a successor nor a delete", got)
	}
}

func TestLayersAndCommandsReadTheHistory(t *testing.T) {
	t.Parallel()
	p := e2etest.New(t)
	p.Exec(`CREATE TABLE prices (id INT PRIMARY KEY, price INT NOT NULL, cost INT); INSERT INTO prices VALUES (1, 10, 7001), (2, 20, 7002);
		CREATE TABLE orders (id INT PRIMARY KEY, item INT NOT NULL, placed TIMESTAMP(6) NOT NULL DEFAULT NOW(6))`)
	const layer = "layers: {'{db}_dw.paid': {sql: 'SELECT o.id, h.price FROM {db}.orders o JOIN {db}.prices$history h " +
		"ON h.id = o.item AND h._valid_from <= o.placed AND (h._valid_to IS NULL OR o.placed < h._valid_to)'}}"
	p.Configure(layer)
	wantExit(t, p.Command("check"), 1, "has no history; give it history: true")
	p.Configure("time_zone: Asia/Tokyo", layer, "tables: {'{db}.prices': {history: {keep: 365d}, changelog: true}}")
	run := p.Start()
	p.Wait()
	p.Exec("INSERT INTO orders (id, item) VALUES (1, 1); UPDATE prices SET price = 11, cost = 7003 WHERE id = 1")
	between := moment(t, p)
	p.Exec("INSERT INTO orders (id, item) VALUES (2, 1), (3, 2); DELETE FROM prices WHERE id = 2; INSERT INTO orders (id, item) VALUES (4, 2)")
	p.Wait("{db}_dw.paid")
	const paid = "SELECT 1, 10 UNION SELECT 2, 11 UNION SELECT 3, 20"
	p.EqualQuery(paid, "SELECT * FROM {db}_dw.paid")
	p.Must("verify")
	wantExit(t, p.Command("preview", "{db}_dw.paid"), 0, "3\t20")

	wantLines(t, "the table then", p.Must("changelog", "{db}.prices", "--as-of", between).Stdout, "id price cost", "1 11 7003", "2 20 7002")
	wantExit(t, p.Command("changelog", "{db}.prices", "--after", between), 0, "D\t2")
	if through := p.Must("changelog", "{db}.prices", "--through", between).Stdout; strings.Count(through, "\n") != 3 {
		t.Errorf("up to %s the changelog has %s", between, through)
	}
	refusedWith(t, p.Command("changelog", "{db}.prices", "--as-of", "2020-01-01"), "does not reach back so far")
	refusedWith(t, p.Command("changelog", "{db}.prices", "--as-of", "yesterday"), "is no BSN, and is not a time")

	// A column that is hidden later leaves the history, and the rows of a TRUNCATE.
	p.Exec("TRUNCATE prices")
	p.Wait()
	p.EqualQuery("SELECT 1, 11, 7003", "SELECT * FROM {db}.`prices$dropped`")
	run.Terminate()
	p.Configure(layer, "tables: {'{db}.prices': {exclude_columns: [cost], history: true}}")
	run = p.Start()
	p.Wait()
	p.EqualQuery("SELECT 1, 11, NULL", "SELECT * FROM {db}.`prices$dropped`")
	p.EqualQuery("SELECT 1, 10, 0 UNION SELECT 1, 11, 1 UNION SELECT 2, 20, 1", "SELECT * EXCEPT (_valid_from, _valid_to) FROM {db}.`prices$history`")
	p.EqualQuery(paid, "SELECT * FROM {db}_dw.paid")
	run.Terminate()
	p.Configure("tables: {'{db}.prices': {exclude_columns: [cost]}}")
	if status := p.Command("status").Stdout; !strings.Contains(status, "prices$history") {
		t.Errorf("the history has left the configuration, and the status is %s", status)
	}
	p.Must("drop", "--yes", "{db}.prices$history")
	if left := p.Query("SELECT count() FROM system.tables WHERE database = '{db}' AND match(name, 'history|[$]at')"); left != "0" {
		t.Errorf("%s objects of the history are left", left)
	}
}
