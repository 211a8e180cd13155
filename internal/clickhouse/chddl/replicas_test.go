package chddl

import (
	"strings"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

func TestReplicasGetTheSameTables(t *testing.T) {
	ctx := t.Context()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	running := servers.ClickHouseCluster(t, 2)
	written, other := running.Servers[0], running.Servers[1]
	running.ClaimReplicas = true
	must(running.Reshape(ctx, written.Addr()+","+other.Addr()))
	to, err := endpoint.Parse(tailrace.Server{URL: written.URL()}, endpoint.ClickHouse)
	must(err)
	shards := cluster.New(to, servers.ClusterName, "shop")
	defer shards.Close()
	ddl := New(shards, false)
	must(ddl.Exec(ctx, "CREATE DATABASE tailrace", "CREATE DATABASE shop"))
	must(shards.Prepare(ctx))

	const ours = `{"tailrace": 1, "pipeline": "shop"}`
	name := func(table string) tailrace.Name { return tailrace.Name{Database: "shop", Table: table} }
	plain := Table{Columns: "id UInt8, at DateTime", OrderBy: "id", PartitionBy: "toDate(at)", TTL: "at + INTERVAL 1 DAY", Comment: ours}
	replacing := Table{Columns: "id UInt8, v UInt64", Replacing: true, Version: "v", OrderBy: "id", Comment: ours}
	query := func(server *servers.ClickHouseServer, sql string) string {
		t.Helper()
		answer, err := server.Query(ctx, sql)
		must(err)
		return strings.Join(strings.Fields(answer), " ")
	}
	// alike requires both to have the tables that are named, each with one path in Keeper that no other has.
	alike := func(names string) {
		t.Helper()
		const paths = "SELECT table, zookeeper_path FROM system.replicas WHERE database = 'shop' ORDER BY table"
		if want, got := query(written, paths), query(other, paths); got != want {
			t.Errorf("the written replica has %s, and the other %s", want, got)
		}
		if got := query(other, "SELECT min(table) AS t FROM system.replicas WHERE database = 'shop' GROUP BY zookeeper_path ORDER BY t"); got != names {
			t.Errorf("the paths are those of %q, want %q", got, names)
		}
	}

	must(ddl.Create(ctx, Refuse, name("a"), plain))
	must(ddl.Create(ctx, Keep, name("b"), replacing))
	must(ddl.Create(ctx, Keep, name("b"), plain))
	must(ddl.Create(ctx, Replace, name("c"), Table{Like: name("b"), Comment: ours}))
	must(ddl.Create(ctx, Replace, name("a"), replacing))
	alike("a b c")

	other.Kill()
	must(ddl.Exec(ctx, "EXCHANGE TABLES shop.a AND shop.b", "RENAME TABLE shop.a TO shop.d"))
	must(ddl.Drop(ctx, name("c")))
	must(ddl.Create(ctx, Refuse, name("a"), plain))
	must(ddl.Exec(ctx, "CREATE VIEW shop.v AS SELECT id FROM shop.a COMMENT '"+ours+"'"))
	must(other.Restart(ctx))
	query(other, "CREATE TABLE shop.theirs (id UInt8) ORDER BY id")
	// A replica that has failed is left alone for a while.
	for began := time.Now(); query(other, "EXISTS shop.v") == "0" && time.Since(began) < time.Minute; time.Sleep(200 * time.Millisecond) {
		shards.First().Align(ctx)
	}
	alike("a b d")
	if got := query(other, "SHOW TABLES FROM shop"); got != "a b d theirs v" {
		t.Errorf("the replica that was down has %s", got)
	}

	// These engines' Replicated tables are read-only, so neither can catch up.
	written.Kill()
	if _, err := shards.First().Query(ctx, "SELECT 1"); err == nil {
		t.Error("a shard answers without its written replica")
	}
	if _, err := shards.First().Query(ctx, "SELECT 1"); err == nil || !strings.Contains(err.Error(), "to catch up at "+other.Addr()) {
		t.Errorf("a replica that cannot catch up gives %v", err)
	}
	if got := query(other, "SELECT value FROM tailrace.keeper_analytics WHERE key = 'written/1'"); got != written.Addr() {
		t.Errorf("Keeper names %s as the written replica", got)
	}
}
