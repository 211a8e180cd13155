package main

import (
	"fmt"
	"time"

	"github.com/tailrace-io/tailrace/internal/test/servers"
)

func init() { parts = append(parts, part{"shards", "shards", (*bench).shards}) }

// shards gives the same backlog, and the same table to copy, to one server and to two shards in turn.
func (b *bench) shards() {
	cluster := must(servers.StartCluster(b.ctx, 2))
	defer func() { check(cluster.Close()) }()
	sharded := *b
	sharded.clickHouse = cluster.Servers[0]
	spread := setup{warehouse: fmt.Sprintf("url: %q, cluster: %s", sharded.clickHouse.URL(), servers.ClusterName)}

	rows := b.rows(usualRows)
	b.create("spread")
	var pairs [][2]pipeline // those of the backlog, and then those of the copy
	for turn := range 2 * b.turns {
		pairs = append(pairs, [2]pipeline{b.pipeline("spread", 2*turn), sharded.pipelineWith(spread, "spread", 2*turn+1)})
		if turn < b.turns {
			pairs[turn][0].catchUp()
			pairs[turn][1].catchUp()
		}
	}
	b.write("spread", rows, 1000)
	checksum := b.checksum("spread")
	for n, work := range []string{"backlog, 1000 a transaction", "first copy"} {
		var (
			turns      [2][]cost
			own, shard [2]time.Duration
		)
		for _, pair := range pairs[n*b.turns:][:b.turns] {
			for i, p := range pair {
				p.rest()
				second := cpuTime(cluster.Servers[1].PID())
				c := p.catchUp()
				if p.clickHouse != b.clickHouse {
					second = cpuTime(cluster.Servers[1].PID()) - second
					shard[0], shard[1], c.warehouseCPU = shard[0]+c.warehouseCPU, shard[1]+second, c.warehouseCPU+second
				}
				turns[i], own[i] = append(turns[i], c), own[i]+c.cpu
				p.requireEqual(p.name+".t", checksum)
				p.tailrace("reset", "--yes").wait(0)
			}
		}
		b.report.add(work, "tailrace, one server", rows, turns[0]...)
		b.report.add(work, "tailrace, two shards", rows, turns[1]...)
		b.report.note("%s: over all turns, the first shard has %.0f%% of the two's CPU time, and tailrace takes %.2f times its CPU time for one server",
			work, 100*shard[0].Seconds()/(shard[0]+shard[1]).Seconds(), own[1].Seconds()/own[0].Seconds())
	}
	b.drop("spread")
}
