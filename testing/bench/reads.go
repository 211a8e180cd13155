package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tailrace-io/tailrace/internal/base/retry"
)

func init() {
	for _, t := range []readTable{{name: "reads", rows: 10e6}, {name: "reads-large", rows: 100e6}, {name: "reads-text", rows: 10e6, textKey: true},
		{name: "reads-wide", rows: 10e6, further: 40}} {
		parts = append(parts, part{t.name + "-view", "reads", func(b *bench) { b.reads(t) }})
	}
	parts = append(parts, part{"reads-cost", "reads", (*bench).settlingCost})
}

const (
	// updatedRows is the number of a table's rows that MySQL has and updates, spread evenly over its keys. The others are put
	// straight into the warehouse, which saves an hour.
	updatedRows = 100_000
	updateEvery = 5 * time.Millisecond
	// A query that takes less than leastPlain on a plain table counts as taking that.
	leastPlain = 10 * time.Millisecond
	readTurns  = 21
)

// readTable is one of orders.
type readTable struct {
	name    string
	rows    int
	textKey bool
	// further is the number of its columns beyond five.
	further int
}

// key returns the key of the row with some number, in the SQL of either server.
func (t readTable) key(number string) string {
	if t.textKey {
		return "CONCAT('order-', LPAD(CONCAT('', " + number + "), 12, '0'))"
	}
	return number
}

// dashboard has five queries of a table, each with a number in it that differs from turn to turn.
var dashboard = []struct{ name, sql string }{
	{"count", "SELECT count() + %[2]d FROM %[1]s"},
	{"group", "SELECT status, count() + %[2]d, sum(amount) FROM %[1]s GROUP BY status"},
	{"range", "SELECT count(), sum(amount) FROM %s WHERE toYYYYMMDD(created) BETWEEN 20240301 + %[2]d AND 20240401 + %[2]d"},
	{"customer", "SELECT count(), sum(amount) FROM %s WHERE customer = 777 + %d"},
	{"top 10", "SELECT id, customer, status, amount, created FROM %s ORDER BY amount DESC LIMIT 10 OFFSET %d"},
}

// orders returns a pipeline that has copied a table, which then has all of its rows.
func (b *bench) orders(t readTable, s setup, turn int) pipeline {
	p := b.pipelineWith(s, "orders", turn)
	p.catchUp()
	columns, values := "id, customer, status, amount, created", t.key("number")+", cityHash64(number) % 100000, ['new', 'paid', 'sent', 'done'][1 + number % 4], "+
		"cityHash64(number, 1) % 100000 / 100, toDateTime(1700000000 + cityHash64(number, 2) % 30000000)"
	for i := range t.further {
		columns, values = columns+fmt.Sprint(", c", i), values+fmt.Sprintf(", cityHash64(number, %d) %% 1000", 3+i)
	}
	rows := b.rows(t.rows)
	b.query("INSERT INTO %s.`t$rows` (%s, _sign, _version) SELECT %s, 1, (SELECT max(_version) FROM %[1]s.`t$rows`) FROM numbers(1, %[4]d) WHERE number %% %d != 0",
		p.name, columns, values, rows, rows/min(updatedRows, rows))
	return p
}

func (b *bench) createOrders(t readTable) (step int) {
	key, further, rows := "BIGINT UNSIGNED", "", b.rows(t.rows)
	if t.textKey {
		key = "VARCHAR(20)"
	}
	for i := range t.further {
		further += fmt.Sprintf(", c%d INT NOT NULL DEFAULT 1", i)
	}
	step = rows / min(updatedRows, rows)
	b.exec(`CREATE DATABASE orders; CREATE TABLE orders.t (id %s PRIMARY KEY, customer INT UNSIGNED NOT NULL, status ENUM('new', 'paid', 'sent', 'done') NOT NULL,
			amount DECIMAL(12, 2) NOT NULL, created DATETIME NOT NULL %s);
		SET cte_max_recursion_depth = %d; INSERT INTO orders.t (id, customer, status, amount, created)
		WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %[3]d) SELECT %s, i, 1 + i %% 4, i %% 1000, '2024-01-01' + INTERVAL i MINUTE FROM n`,
		key, further, rows/step, t.key(fmt.Sprint("i * ", step)))
	return step
}

func (p pipeline) awaitSettled() {
	p.until("SELECT JSONExtractBool(comment, 'settled') FROM system.tables WHERE database = '%s' AND name = 't'", p.name)
	p.until("SELECT countIf(`$state` = 2) = 0 FROM %s.`t$rows`", p.name)
}

// reads sets the view against a plain table with the same rows: under scattered updates, and at rest after them.
func (b *bench) reads(t readTable) {
	step := b.createOrders(t)
	p := b.orders(t, setup{tables: "final: false"}, 0)
	view, final := p.name+".t", "(SELECT * FROM "+p.name+".`t$rows` FINAL WHERE _sign = 1)"
	b.query("CREATE TABLE default.plain ENGINE = MergeTree ORDER BY id AS SELECT * FROM %s", view)
	run := p.tailrace("run")
	defer func() { _ = run.cmd.Process.Kill() }() // it has ended unless the part failed
	p.awaitSettled()
	b.rest()

	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	written := make(chan error, 1)
	go func() { written <- b.scatter(ctx, t, step) }()
	check(retry.Sleep(b.ctx, 5*time.Second))
	b.compareReads(t.name+", under 200 updates a second", view, readTurns)
	b.compareReads(t.name+", with FINAL", final, 1)
	cancel()
	check(<-written)
	p.tailrace("wait", "--timeout", patience.String()).wait(0)
	p.awaitSettled()
	b.rest()
	b.compareReads(t.name+", at rest", view, readTurns/3)

	const sum = "SELECT count(), sum(cityHash64(id, amount)) FROM %s"
	if got, want := b.query(sum, view), b.query(sum, final); got != want {
		check(fmt.Errorf("the view has the count and checksum %s, and FINAL gives %s", got, want))
	}
	b.requireChecksum(fmt.Sprintf("%s WHERE id IN (SELECT %s FROM numbers(1, %d))", view, t.key(fmt.Sprint("number * ", step)), b.rows(t.rows)/step),
		"id, toInt64(amount)", b.checksumOf("orders.t", "id, FLOOR(amount)"))
	check(run.cmd.Process.Signal(syscall.SIGTERM))
	run.wait(0)
	p.tailrace("reset", "--yes").wait(0)
	b.query("DROP TABLE default.plain SYNC")
	b.drop("orders")
}

// scatter updates one row after another, until ctx ends.
func (b *bench) scatter(ctx context.Context, t readTable, step int) error {
	random, tick := rand.New(rand.NewPCG(5, 6)), time.NewTicker(updateEvery)
	defer tick.Stop()
	for ; ctx.Err() == nil; <-tick.C {
		id := t.key(fmt.Sprint((1 + random.IntN(b.rows(t.rows)/step)) * step))
		if _, err := b.mysql.DB().ExecContext(b.ctx, "UPDATE orders.t SET amount = amount + 1 WHERE id = "+id); err != nil {
			return err
		}
	}
	return nil
}

// compareReads runs each query on the plain table and on another by turns, and notes the geometric mean of their ratios.
func (b *bench) compareReads(work, table string, turns int) {
	medians, means, figures := 1.0, 1.0, []string{}
	for _, q := range dashboard {
		var times [2][]time.Duration
		var sums [2]time.Duration
		for turn := range turns {
			for i, of := range []string{"default.plain", table} {
				began := time.Now()
				b.query(q.sql, of, turn)
				times[i], sums[i] = append(times[i], time.Since(began)), sums[i]+time.Since(began)
			}
		}
		plain, other := slices.Sorted(slices.Values(times[0]))[turns/2], slices.Sorted(slices.Values(times[1]))[turns/2]
		medians *= other.Seconds() / max(plain, leastPlain).Seconds()
		means *= sums[1].Seconds() / max(sums[0], time.Duration(turns)*leastPlain).Seconds()
		figures = append(figures, fmt.Sprintf("%s %d/%d", q.name, other.Milliseconds(), plain.Milliseconds()))
	}
	root := 1 / float64(len(dashboard))
	b.report.note("%s: %.2f times a plain table's medians, and %.2f times its means (ms: %s)",
		work, math.Pow(medians, root), math.Pow(means, root), strings.Join(figures, ", "))
}

// settlingCost sets a settled table against one that is read with FINAL, in backlogs and in the time until a commit can be read.
func (b *bench) settlingCost() {
	t := readTable{rows: 10e6}
	step, rows := b.createOrders(t), b.rows(t.rows)
	pipelines := []pipeline{b.orders(t, setup{tables: "final: false"}, 1), b.orders(t, setup{tables: "final: true"}, 2)}
	settled := pipelines[0]
	run := settled.tailrace("run")
	defer func() { _ = run.cmd.Process.Kill() }() // it has ended unless the part failed
	settled.awaitSettled()
	b.rest()
	committed, written := make([]time.Time, max(b.rows(20_000), 3000)), make(chan error, 1)
	go func() {
		written <- b.commit(b.ctx, committed, fmt.Sprintf("INSERT INTO orders.t VALUES (%d + ?, ?, 'new', 1, NOW())", rows))
	}()
	readable := settled.probe(len(committed), func(seen int) string {
		return fmt.Sprintf("SELECT greatest(max(id), %d) - %[1]d FROM %s.t WHERE id > %d", rows, settled.name, rows+seen)
	})
	check(<-written)
	b.report.latencies("commit to readable in a settled table", committed, readable)
	check(run.cmd.Process.Signal(syscall.SIGTERM))
	run.wait(0)
	pipelines[1].catchUp()

	const rounds = 10
	for work, statement := range map[string]string{
		"backlog of scattered updates": fmt.Sprintf("UPDATE orders.t SET amount = amount + 1 + 0 * %%d WHERE id <= %d", rows),
		"backlog of inserts":           fmt.Sprintf("INSERT INTO orders.t SELECT id + %d * %%d, customer, status, amount, created FROM orders.t WHERE id <= %[1]d", rows+len(committed)),
	} {
		var costs [2][]cost
		for turn := range b.turns {
			for round := range rounds {
				b.exec(statement, 1+turn*rounds+round)
			}
			for i, p := range pipelines {
				b.rest()
				costs[i] = append(costs[i], p.catchUp())
			}
		}
		b.report.contest(work+", settled", "final: true", rounds*rows/step, costs[0], costs[1])
	}
	for _, p := range pipelines {
		b.requireChecksum(fmt.Sprintf("%s.t WHERE id > %d OR id %% %d = 0", p.name, rows, step), "id, toInt64(amount)", b.checksumOf("orders.t", "id, FLOOR(amount)"))
		p.tailrace("reset", "--yes").wait(0)
	}
	b.drop("orders")
}
