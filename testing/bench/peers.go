package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// peersGroup runs on MySQL 8.0, which Flink CDC needs.
const peersGroup = "peers"

func init() {
	parts = append(parts,
		part{"peers-copy", peersGroup, (*bench).copyContest},
		part{"peers-backlog", peersGroup, func(b *bench) { b.backlogContest("Backlog, 1,000 rows a transaction", b.rows(usualRows), 1000, 5) }},
		part{"peers-single", peersGroup, func(b *bench) { b.backlogContest("Backlog, one row a transaction", b.rows(usualRows/10), 1, 7) }},
		part{"peers-scattered", peersGroup, (*bench).scatteredContest},
		part{"peers-layers", peersGroup, (*bench).layersContest},
		part{"peers-latency", peersGroup, (*bench).latencyContest})
}

const product = "Tailrace"

func (b *bench) copyContest() {
	c := b.report.open("First copy", target{product, ownPull, 1.6}, target{product, replicatorName, 8})
	c.plain = product
	b.report.caveat(ownPull + " fills a table with the same definition and settings, and takes no position to follow from.")
	b.report.caveat(replicatorCaveat)
	rows := b.rows(usualRows)
	b.create("copied")
	b.load("copied", rows)
	checksum := b.checksum("copied")
	for turn := range b.turns {
		p, r := b.pipeline("copied", turn), b.replicator("copied", turn, runtime.NumCPU())
		b.rest()
		c.add(product, trial{cost: p.catchUp(), rows: rows})
		b.query("CREATE TABLE default.pulled AS %s.`t$rows`", p.name)
		p.finish(checksum)

		c.add(ownPull, trial{cost: b.pull("copied", "id, k, c, pad"), rows: rows})
		b.requireEqual("default.pulled", checksum)
		b.query("DROP TABLE default.pulled SYNC")

		b.rest()
		c.add(replicatorName, trial{cost: r.copy(), rows: rows})
		r.finish(checksum)
	}
	b.drop("copied")
}

// backlogContest brings every turn's contenders up to a table of one row, stops them, and then writes the backlog.
func (b *bench) backlogContest(work string, rows, each int, times float64) {
	c := b.report.open(work, target{product, debeziumName, times}, target{product, replicatorName, 10})
	c.plain = product
	b.report.caveat(debeziumCaveat)
	b.report.caveat(replicatorCaveat)
	b.report.caveat(fmt.Sprintf("%s gets %v for a backlog, after its start. Its figures are for the rows that it applied in that time.", replicatorName, replicatorSpell))
	database := fmt.Sprint("behind", each)
	b.create(database)
	replicators := b.readyReplicators(database)
	debezium := b.debezium(database)
	var pipelines []pipeline
	for turn := range b.turns {
		pipelines = append(pipelines, b.pipeline(database, turn))
		pipelines[turn].catchUp()
	}
	b.write(database, rows, each)
	checksum, sum := b.checksum(database), b.value("SELECT CONCAT(COUNT(*), ' ', SUM(k)) FROM "+database+".t WHERE id > 0")
	for turn, p := range pipelines {
		b.rest()
		c.add(product, trial{cost: p.catchUp(), rows: rows})
		p.finish(checksum)

		b.rest()
		c.add(debeziumName, trial{cost: debezium.count(rows, sum), rows: rows})

		b.rest()
		r := replicators[turn]
		c.add(replicatorName, r.catchUp(rows))
		r.finish(b.checksumOf(fmt.Sprintf("%s.t WHERE id <= %d", database, r.highest()), "id, k, c, pad"))
	}
	b.drop(database)
}

// readyReplicators returns one for each turn. It inserts the row 0, and stops them once they have followed it.
func (b *bench) readyReplicators(database string) (all []replicator) {
	var running []*peer
	for turn := range b.turns {
		all = append(all, b.replicator(database, turn, 1))
		running = append(running, all[turn].follow())
		defer running[turn].kill()
	}
	for turn, r := range all {
		r.awaitStart(running[turn])
	}
	b.exec("INSERT INTO %s.t VALUES (0, 0, '', '')", database)
	for turn, r := range all {
		running[turn].await(100*time.Millisecond, func() bool { return b.query("SELECT count() FROM %s.t", r.name) != "0" })
		running[turn].interrupt()
	}
	return all
}

// layersContest has both start from empty tables, with the customers in the backlog too.
func (b *bench) layersContest() {
	c := b.report.open("Join and sum", target{product, flinkName, 7})
	b.report.caveat(flinkCaveat)
	orders, s := b.rows(usualOrders), b.shop("joined", 0, 0)
	var pipelines []pipeline
	for turn := range b.turns {
		pipelines = append(pipelines, s.replicate(turn))
		pipelines[turn].catchUp()
	}
	flink := b.flinkCDC(s.database)
	s.customers = min(b.rows(usualCustomers), seedRows)
	b.exec("INSERT INTO joined.customers SELECT id, LEFT(c, 23), CONCAT('region ', k %% 20) FROM seed.t WHERE id <= %d", s.customers)
	s.backlog(orders)
	answer := strings.Split(b.value("SELECT /*+ SET_VAR(group_concat_max_len = 100000000) */ GROUP_CONCAT(line SEPARATOR ';') FROM ("+
		"SELECT CONCAT_WS(',', day, place, COUNT(*), SUM(total)) AS line FROM (SELECT DATE(created_at) AS day, COALESCE(region, 'unknown') AS place, total "+
		"FROM joined.orders o LEFT JOIN joined.customers c ON c.id = o.customer_id) facts GROUP BY day, place) sums"), ";")
	slices.Sort(answer)
	rows := s.customers + 2*orders
	for _, p := range pipelines {
		b.rest()
		c.add(product, trial{cost: p.catchUp(), rows: rows})
		s.finish(p)

		b.rest()
		c.add(flinkName, trial{cost: flink.sum(answer), rows: rows})
	}
	b.drop(s.database)
}

// lightLoad is the pause between the commits of a light load.
const lightLoad = 20 * time.Millisecond

func (b *bench) latencyContest() {
	const table, layer, light = product + ", a table", product + ", the third layer", replicatorName + ", 50 a second"
	c := b.report.open("Commit to readable, p99, at 1,000 transactions a second",
		target{table, replicatorName, 3}, target{table, light, 3}, target{layer, replicatorName, 5}, target{layer, light, 5})
	c.plain = table
	b.report.caveat(replicatorCaveat)
	for turn := range b.turns {
		database := fmt.Sprint("live", turn)
		b.create(database)
		p := b.pipeline(database, 0)
		c.add(table, p.live(func() trial { return b.tableLatency(database, p.name, commitEvery) }))
		p.finish(b.checksum(database))
		b.drop(database)

		s := b.shop(database, b.rows(usualCustomers), 0)
		p = s.replicate(1)
		c.add(layer, p.live(func() trial {
			return b.timeCommits(commitEvery, fmt.Sprintf("INSERT INTO %s.orders SELECT ?, 1 + k %% %d, k %% 100000 / 100, '2025-01-01' FROM seed.t WHERE id = ?", database, s.customers),
				func(int) string { return fmt.Sprintf("SELECT sum(orders) FROM %s.revenue", p.name) })
		}))
		s.finish(p)
		b.drop(database)

		c.add(replicatorName, b.replicatorLatency(database, commitEvery))
		c.add(light, b.replicatorLatency(database, lightLoad))
	}
}

// live measures something while the pipeline runs, and adds the CPU time and memory of the whole run.
func (p pipeline) live(measure func() trial) trial {
	run := p.tailrace("run")
	defer func() { _ = run.cmd.Process.Kill() }() // it has ended unless the part failed
	p.tailrace("wait", "--timeout", patience.String()).wait(0)
	t := measure()
	check(run.cmd.Process.Signal(syscall.SIGTERM))
	whole := run.wait(0)
	t.cpu, t.peakBytes = whole.cpu, whole.peakBytes
	return t
}

func (b *bench) replicatorLatency(database string, every time.Duration) trial {
	b.create(database)
	r := b.replicator(database, 0, 1)
	p := r.follow()
	defer p.kill()
	r.awaitStart(p)
	t := b.tableLatency(database, r.name, every)
	whole := p.interrupt()
	t.cpu, t.peakBytes = whole.cpu, whole.peakBytes
	r.finish(b.checksum(database))
	b.drop(database)
	return t
}

// tableLatency writes to the table t of a database in MySQL, and reads that of one in ClickHouse.
func (b *bench) tableLatency(from, to string, every time.Duration) trial {
	return b.timeCommits(every, "INSERT INTO "+from+".t SELECT ?, k, c, pad FROM seed.t WHERE id = ?",
		func(seen int) string { return fmt.Sprintf("SELECT max(id) FROM %s.t WHERE id > %d", to, seen) })
}

// timeCommits writes for ten seconds, at the scale 1. The statement is one for [bench.commit], and the query for [pipeline.probe].
func (b *bench) timeCommits(every time.Duration, statement string, query func(seen int) string) trial {
	b.rest()
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	committed, written := make([]time.Time, time.Duration(max(b.rows(10_000), 2000))*time.Millisecond/every), make(chan error, 1)
	elapsed := b.stopwatch()
	go func() { written <- b.commitEach(ctx, every, committed, statement) }()
	readable := pipeline{bench: b}.probe(len(committed), query)
	check(<-written)
	t := trial{cost: elapsed(), rows: len(committed), p99: new(report).latencies("", committed, readable)}
	t.underloaded = committed[t.rows-1].Sub(committed[0]) > time.Duration(t.rows)*every*21/20
	if t.underloaded {
		b.report.caveat("* The commits of this turn fell more than 5% behind their schedule, so its load was lighter than stated.")
	}
	return t
}
