package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/source"
	"github.com/tailrace-io/tailrace/internal/source/writtensource"
	"github.com/tailrace-io/tailrace/internal/state/finding"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// checkCluster reports whether the shards can be used. It notes the servers that answer.
func (w *warehouseCheck) checkCluster(ctx context.Context) bool {
	store := w.pipeline.Store
	shape, err := store.Cluster.Shape(ctx)
	switch {
	case errors.Is(err, cluster.ErrUnknown), errors.Is(err, cluster.ErrSharded):
		w.Problem("%v", err)
		return false
	case proto.Error(chconn.Code(err)) == proto.ErrAccessDenied:
		w.Problem("the user cannot read the cluster's shape; run GRANT SELECT ON system.clusters, SELECT ON system.server_settings TO %s", w.user())
		return false
	case err != nil:
		w.Unreachable(store.Place.Warehouse, err)
		return false
	}
	usable, shardOf := true, map[string]int{}
	for i, answers := range w.askServers(ctx, shape) {
		usable = w.checkShard(i+1, answers, shape, shardOf) && usable
	}
	if shape.Replicated && slices.ContainsFunc(w.config.Sources, func(s source.Config) bool { return s.Kind == writtensource.Kind }) {
		w.Problem("%v", writtensource.ErrReplicas)
	}
	if !usable {
		return false
	}
	if _, err := store.Cluster.Query(ctx, "SELECT 1"); err != nil && proto.Error(chconn.Code(err)) != proto.ErrAccessDenied {
		w.Problem("%v", err)
		return false
	}
	if _, err := store.View(ctx, 0); errors.Is(err, progress.ErrGrown) {
		w.Warn("%v", err)
		store.AllowGrowth()
	}
	return true
}

// answer is what one server of a cluster has said.
type answer struct {
	address string
	// silence is why it has said nothing.
	silence error
	// identity tells it from other servers, and macro is its {replica}.
	identity, macro string
	// lacks has what it cannot do without, with the remedy.
	lacks []string
}

// askServers asks them side by side, so that one which hangs leaves time for the others.
func (w *warehouseCheck) askServers(ctx context.Context, shape cluster.Shape) [][]answer {
	ctx, cancel := context.WithTimeout(ctx, finding.Patience/2)
	defer cancel()
	var asking sync.WaitGroup
	answers := make([][]answer, len(shape.Shards))
	for i, replicas := range shape.Shards {
		answers[i] = make([]answer, len(replicas))
		for r, address := range replicas {
			asking.Go(func() { answers[i][r] = w.askServer(ctx, address, shape) })
		}
	}
	asking.Wait()
	return answers
}

func (w *warehouseCheck) askServer(ctx context.Context, address string, shape cluster.Shape) answer {
	shards, a := w.pipeline.Store.Cluster, answer{address: address}
	server := shards.Server(address)
	defer server.Close()
	rows, err := server.Query(ctx, "SELECT "+chconn.Identity)
	if err != nil {
		return answer{address: address, silence: err}
	}
	a.identity = rows[0][0]
	// try passes over a missing grant, which has a check of its own, and a function that an older server lacks.
	try := func(query string, lack func(error) string) (value string) {
		rows, err := server.Query(ctx, query)
		if code := proto.Error(chconn.Code(err)); err != nil && code != proto.ErrAccessDenied && code != proto.ErrUnknownFunction {
			a.lacks = append(a.lacks, lack(err))
		}
		if len(rows) == 0 {
			return ""
		}
		return rows[0][0]
	}
	listed := try("SELECT uniqExact(shard_num) FROM system.clusters WHERE cluster = "+chconn.Literal(shards.Name()), error.Error)
	if listed != "" && listed != strconv.Itoa(len(shape.Shards)) {
		a.lacks = append(a.lacks, fmt.Sprintf("lists %s shards for the cluster, not %d; give all servers the same <remote_servers>", listed, len(shape.Shards)))
	}
	if shape.Service == cluster.Cloud { // which sees to the rest
		return a
	} else if shape.Replicated {
		a.macro = try("SELECT getMacro('replica')", func(error) string { return "has no macro {replica}; give each server a name of its own under <macros>" })
	}
	// This asks Keeper for no numbers, and needs no grant. It comes last, since it is slow to fail.
	const askKeeper = "SELECT generateSerialID(materialize('')) LIMIT 0"
	_, _ = server.Query(ctx, askKeeper) // a cluster's very first makes a node, and fails on a server that loses the race for it
	try(askKeeper, func(error) string {
		return "reaches no Keeper; start ClickHouse Keeper or ZooKeeper, and name it under <zookeeper> in the server's configuration"
	})
	return a
}

// checkShard reports whether a shard can be used. It adds its servers to shardOf, by identity.
func (w *warehouseCheck) checkShard(number int, answers []answer, shape cluster.Shape, shardOf map[string]int) (usable bool) {
	usable = slices.ContainsFunc(answers, func(a answer) bool { return a.silence == nil && a.lacks == nil })
	report, macros := w.Problem, map[string]answer{}
	if usable {
		report = w.Warn
	}
	for _, a := range answers {
		if a.silence != nil {
			report("shard %d: %v; start that server, and see that this machine reaches it at the address in system.clusters", number, a.silence)
			continue
		}
		w.servers = append(w.servers, a.address)
		for _, lack := range a.lacks {
			report("shard %d: %s %s", number, a.address, lack)
		}
		if other := shardOf[a.identity]; other != 0 && other != number {
			w.Problem("shards %d and %d are both on %s, where every row would count twice; give each shard servers of its own", other, number, a.address)
			usable = false
		}
		if other, taken := macros[a.macro]; shape.Replicated && taken && a.macro != "" && other.identity != a.identity {
			w.Problem("shard %d: %s and %s have the same macro {replica}; give each a name of its own", number, other.address, a.address)
		}
		shardOf[a.identity], macros[a.macro] = number, a
	}
	return usable
}

// addClusterGrants adds the privileges that the writer needs only on a cluster.
func addClusterGrants(needs map[string][]string, shape cluster.Shape) {
	needs["*.*"], needs["system.clusters"], needs["KeeperMap"] = []string{"REMOTE"}, []string{"SELECT"}, []string{"TABLE ENGINE"}
	if shape.Replicated && shape.Service != cluster.Cloud {
		needs["*.*"], needs["system.replicas"] = []string{"REMOTE", "SYSTEM SYNC REPLICA"}, []string{"SELECT"}
		needs["ReplicatedMergeTree"], needs["ReplicatedReplacingMergeTree"] = []string{"TABLE ENGINE"}, []string{"TABLE ENGINE"}
	}
	if shape.Service == cluster.ReplicatedDatabases {
		needs["*.*"] = append(needs["*.*"], "SYSTEM SYNC DATABASE REPLICA")
	}
}
