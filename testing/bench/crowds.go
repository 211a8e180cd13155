package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/tailrace-io/tailrace/internal/base/retry"
)

func init() {
	parts = append(parts, part{"tables-tenfold", "limits", (*bench).tenfoldTables}, part{"idle-layers", "limits", (*bench).idleLayers})
}

// tenfoldTables copies tables of one row, whose cost is all in their number.
func (b *bench) tenfoldTables() {
	var costs []cost
	for _, tables := range []int{int(100 * b.scale), int(1000 * b.scale)} {
		database := fmt.Sprint("crowd", tables)
		script := "CREATE DATABASE " + database
		for table := range tables {
			script += fmt.Sprintf("; CREATE TABLE %s.t%d %s; INSERT INTO %[1]s.t%[2]d SELECT * FROM seed.t WHERE id = 1", database, table, columns)
		}
		b.exec("%s", script)
		p := b.pipeline(database, 0)
		b.rest()
		costs = append(costs, p.catchUp())
		b.report.add("first copy of one-row tables", "tailrace", tables, costs[len(costs)-1])
		if copied := b.query("SELECT count() FROM merge('%s', '^t[0-9]+$')", p.name); copied != fmt.Sprint(tables) {
			check(fmt.Errorf("%d tables have %s rows", tables, copied))
		}
		b.query("DROP DATABASE %s SYNC", p.name)
		b.drop(database)
	}
	b.report.note("ten times the tables take %.1f times the time, and %.1f times the CPU time of tailrace",
		costs[1].wall.Seconds()/costs[0].wall.Seconds(), costs[1].cpu.Seconds()/costs[0].cpu.Seconds())
}

// idleLayers watches a run whose source has nothing to say. Its layers are in chains of three.
func (b *bench) idleLayers() {
	const layers, watched = 60, 15 * time.Second
	b.create("idle")
	b.write("idle", 1000, 1000)
	p := b.pipeline("idle", 0)
	var config strings.Builder
	config.Write(must(os.ReadFile(p.file)))
	config.WriteString("layers:\n")
	for i := range layers {
		input := p.name + ".t"
		if i%3 > 0 {
			input = fmt.Sprintf("%s.l%d", p.name, i-1)
		}
		fmt.Fprintf(&config, "  %s.l%d: {sql: 'SELECT k, SUM(id) AS id FROM %s WHERE id > %[2]d GROUP BY k'}\n", p.name, i, input)
	}
	check(os.WriteFile(p.file, []byte(config.String()), 0o600))
	run := p.tailrace("run")
	defer func() { _ = run.cmd.Process.Kill() }() // it has ended unless the part failed
	p.tailrace("wait", "--timeout", "10m").wait(0)
	b.rest()

	elapsed, before := b.stopwatch(), cpuTime(run.cmd.Process.Pid)
	check(retry.Sleep(b.ctx, watched))
	c, own := elapsed(), cpuTime(run.cmd.Process.Pid)-before
	b.report.note("%d idle layers: tailrace uses %.1f%% of a core and %d MB, and ClickHouse %.1f%%",
		layers, 100*own.Seconds()/c.wall.Seconds(), residentMB(run.cmd.Process.Pid), 100*c.warehouseCPU.Seconds()/c.wall.Seconds())
	check(run.cmd.Process.Signal(syscall.SIGTERM))
	run.wait(0)
	b.query("DROP DATABASE %s SYNC", p.name)
	b.drop("idle")
}
