package main

import (
	_ "embed" // for the peers' programs
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace/internal/base/fetch"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

var (
	//go:embed java/Count.java
	countSource string
	//go:embed java/Layer.java
	layerSource string
)

const (
	debeziumName, debeziumVersion            = "Debezium", "3.7.1.Final"
	flinkName, flinkCDCVersion, flinkVersion = "Flink CDC", "3.5.0", "1.20.3"

	debeziumCaveat = debeziumName + " " + debeziumVersion + " only counts its records and adds up one column: it serializes, sends and " +
		"stores nothing. Its time leaves out the JVM's start, which its CPU time includes."
	flinkCaveat = flinkName + " " + flinkCDCVersion + ", on Flink " + flinkVersion + ", keeps its state in RocksDB but stores no table, " +
		"joined row or sum for readers, where Tailrace stores all three and their changelogs. Its time leaves out the JVM's and the job's start, which its CPU time includes."
)

// javaProgram is the command line of a compiled class, up to its arguments.
type javaProgram []string

// compile fetches some jars, and compiles a class against them ahead of time, so that a peer does not pay for the compiler.
func (b *bench) compile(class string, files map[string]string, heap, cache string, artifacts ...string) javaProgram {
	java, jars, err := servers.InstallJars(b.ctx, cache, artifacts...)
	check(err)
	dir := b.folder(class, files)
	path := dir + ":" + filepath.Join(jars, "*")
	must(fetch.Run(exec.CommandContext(b.ctx, filepath.Join(filepath.Dir(java), "javac"), "-proc:none", "-cp", path, filepath.Join(dir, class+".java"))))
	return javaProgram{java, "-Xmx" + heap, "-XX:+UseParallelGC", "-XX:-UsePerfData", "-Djava.io.tmpdir=" + dir,
		"--add-opens=java.base/java.lang=ALL-UNNAMED", "--add-opens=java.base/java.util=ALL-UNNAMED",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", path, class}
}

// runJava runs a program in a folder. The program prints its own time in milliseconds, and then the lines of its result.
func (b *bench) runJava(program javaProgram, dir string, args ...string) (cost, []string) {
	p := b.startPeer(dir, slices.Concat(program, args))
	defer p.kill()
	c := p.wait()
	lines := strings.Split(strings.TrimSpace(string(must(os.ReadFile(p.output)))), "\n")
	c.wall = must(time.ParseDuration(lines[0] + "ms"))
	return c, lines[1:]
}

// debezium is Debezium's embedded engine, with a folder that holds its settings and a position in the binlog.
type debezium struct {
	*bench
	program javaProgram
	home    string
}

// debezium has the engine copy a table t of one row, and record its position.
func (b *bench) debezium(database string) debezium {
	mysql := netip.MustParseAddrPort(b.mysql.Addr())
	settings := fmt.Sprintf(`name=count
topic.prefix=count
connector.class=io.debezium.connector.mysql.MySqlConnector
database.hostname=%s
database.port=%d
database.user=root
database.password=
database.server.id=5400
database.ssl.mode=disabled
database.include.list=%s
include.schema.changes=false
tombstones.on.delete=false
offset.storage=org.apache.kafka.connect.storage.FileOffsetBackingStore
offset.storage.file.filename=offsets
schema.history.internal=io.debezium.storage.file.history.FileSchemaHistory
schema.history.internal.file.filename=history
schema.history.internal.store.only.captured.databases.ddl=true
max.batch.size=8192
max.queue.size=32768
poll.interval.ms=10
`, mysql.Addr(), mysql.Port(), database)
	d := debezium{bench: b, home: b.folder(database+"_debezium", map[string]string{"properties": settings, "first": settings + "offset.flush.interval.ms=0\n"})}
	d.program = b.compile("Count", map[string]string{"Count.java": countSource}, "512m", "debezium-"+debeziumVersion,
		"io.debezium:debezium-api:"+debeziumVersion, "io.debezium:debezium-embedded:"+debeziumVersion, "io.debezium:debezium-connector-mysql:"+debeziumVersion)
	b.runJava(d.program, d.home, "first", "1")
	return d
}

// count reads some rows from the recorded position on. Their count, and what they add to the sum of k, must be MySQL's answer.
func (d debezium) count(rows int, answer string) cost {
	dir := must(os.MkdirTemp(d.dir, "debezium"))
	check(os.CopyFS(dir, os.DirFS(d.home)))
	c, got := d.runJava(d.program, dir, "properties", fmt.Sprint(rows))
	if !slices.Equal(got, []string{answer}) {
		check(fmt.Errorf("%s has the count and sum %s, and MySQL has %s", debeziumName, got, answer))
	}
	return c
}

// flinkSettings follow Flink's pages on tuning SQL and RocksDB, but for the delay of a mini-batch: their 5 s would be
// added to the last one.
const flinkSettings = `parallelism.default=%d
taskmanager.numberOfTaskSlots=%[1]d
taskmanager.memory.managed.size=512m
pipeline.object-reuse=true
table.exec.mini-batch.enabled=true
table.exec.mini-batch.size=5000
table.exec.mini-batch.allow-latency=1s
table.optimizer.agg-phase-strategy=TWO_PHASE
state.backend.type=rocksdb
execution.checkpointing.interval=30s
execution.checkpointing.incremental=true
execution.checkpointing.dir=file://%s/checkpoints
restart-strategy.type=none
jobmanager.bind-host=127.0.0.1
taskmanager.bind-host=127.0.0.1
taskmanager.host=127.0.0.1
rest.bind-address=127.0.0.1
`

const flinkScript = `CREATE TABLE customers (id INT, region STRING, PRIMARY KEY (id) NOT ENFORCED)
	WITH (%s, 'table-name' = 'customers', 'server-id' = '6000-6999');
CREATE TABLE orders (id INT, customer_id INT, total DECIMAL(10, 2), created_at TIMESTAMP(0), PRIMARY KEY (id) NOT ENFORCED)
	WITH (%[1]s, 'table-name' = 'orders', 'server-id' = '7000-7999');
CREATE TABLE revenue (d DATE, region STRING, n BIGINT, total DECIMAL(38, 2), PRIMARY KEY (d, region) NOT ENFORCED) WITH ('connector' = 'totals');
INSERT INTO revenue SELECT CAST(created_at AS DATE), COALESCE(c.region, 'unknown'), COUNT(*), SUM(total)
	FROM orders o LEFT JOIN customers c ON c.id = o.customer_id GROUP BY CAST(created_at AS DATE), COALESCE(c.region, 'unknown')`

// flinkCDC is Flink SQL in one JVM, over a shop's binlog from some position on.
type flinkCDC struct {
	*bench
	program javaProgram
	script  string
}

// flinkCDC starts at the binlog's present end.
func (b *bench) flinkCDC(database string) flinkCDC {
	artifacts := []string{"org.apache.flink:flink-connector-mysql-cdc:" + flinkCDCVersion, "mysql:mysql-connector-java:8.0.28"}
	for _, name := range []string{"clients", "table-api-java-bridge", "table-planner-loader", "table-runtime", "statebackend-rocksdb", "connector-base"} {
		artifacts = append(artifacts, "org.apache.flink:flink-"+name+":"+flinkVersion)
	}
	program := b.compile("Layer", map[string]string{"Layer.java": layerSource, "META-INF/services/org.apache.flink.table.factories.Factory": "Layer\n"},
		"1g", "flink-"+flinkVersion+"-cdc-"+flinkCDCVersion, artifacts...)
	mysql := netip.MustParseAddrPort(b.mysql.Addr())
	file, offset := b.head()
	return flinkCDC{b, program, fmt.Sprintf(flinkScript, fmt.Sprintf(`'connector' = 'mysql-cdc', 'hostname' = '%s', 'port' = '%d',
		'username' = 'root', 'password' = '', 'database-name' = '%s', 'server-time-zone' = 'UTC', 'scan.startup.mode' = 'specific-offset',
		'scan.startup.specific-offset.file' = '%s', 'scan.startup.specific-offset.pos' = '%s', 'debezium.database.ssl.mode' = 'disabled',
		'debezium.max.batch.size' = '8192', 'debezium.max.queue.size' = '32768', 'debezium.poll.interval.ms' = '10'`,
		mysql.Addr(), mysql.Port(), database, file, offset))}
}

// sum runs the job until its sums are MySQL's answer, which is sorted.
func (f flinkCDC) sum(answer []string) cost {
	dir := f.folder("flink", map[string]string{
		"properties": fmt.Sprintf(flinkSettings, runtime.NumCPU(), filepath.Join(f.dir, "flink")),
		"script":     f.script, "answer": strings.Join(answer, "\n"),
	})
	c, got := f.runJava(f.program, dir, "properties", "script", "answer")
	slices.Sort(got)
	if !slices.Equal(got, answer) {
		check(fmt.Errorf("the %d sums of %s differ from MySQL's %d", len(got), flinkName, len(answer)))
	}
	check(os.RemoveAll(dir))
	return c
}
