package mongosource

import (
	"errors"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

func TestShardedCluster(t *testing.T) {
	t.Parallel()
	cluster := servers.MongoCluster(t)
	for _, shard := range cluster.Shards {
		if _, err := must(harnessOn(t, shard).config.Compile()).Connect(t.Context()); !errors.Is(err, ErrUnfit) || !strings.Contains(err.Error(), "mongos") {
			t.Errorf("a shard's own address gives %v", err)
		}
	}
	h := harnessOn(t, cluster)
	h.sharded, h.config.Copy.RangeRows = true, 2
	check(cluster.Client().Database("admin").RunCommand(t.Context(), doc("{'enableSharding': %q, 'primaryShard': 'config'}", h.Name())).Err())
	h.do("{'shardCollection': '{db}.c', 'key': {'k': 1}}",
		"{'insert': 'c', 'documents': [{'_id': 1, 'k': 1}, {'_id': 2, 'k': 20}, {'_id': 3, 'k': 3}, {'_id': 4, 'k': 40}, {'_id': 5, 'k': 50}]}",
		"{'moveRange': '{db}.c', 'min': {'k': 10}, 'max': {'k': 45}, 'toShard': 'b', 'waitForDelete': true}")
	h.settle("begin_copy c, end_copy c", "c")

	h.do("{'moveRange': '{db}.c', 'min': {'k': 45}, 'max': {'k': {'$maxKey': 1}}, 'toShard': 'b'}", // which leaves an orphan behind
		"{'delete': 'c', 'deletes': [{'q': {'k': 50}, 'limit': 0}]}", "{'update': 'c', 'updates': [{'q': {}, 'u': {'$set': {'n': 1}}, 'multi': true}]}")
	for _, move := range []string{"{'q': {'k': 1}, 'u': {'$set': {'k': 11}}}", "{'q': {'k': 20}, 'u': {'$set': {'k': 2}}}"} {
		h.transact("{'update': 'c', 'updates': [" + move + "]}")
	}
	h.crash()
	h.settle("", "c")

	h.do("{'insert': 'plain', 'documents': [{'_id': 1}]}")
	h.settle("begin_copy plain, end_copy plain", "c", "plain")
	check(cluster.Client().Database("admin").RunCommand(t.Context(), doc("{'movePrimary': %q, 'to': 'b'}", h.Name())).Err())
	h.do("{'insert': 'plain', 'documents': [{'_id': 2}]}")
	h.settle("begin_copy plain, end_copy plain", "c", "plain")

	h.do("{'moveCollection': '{db}.plain', 'toShard': 'config'}", "{'insert': 'plain', 'documents': [{'_id': 3}]}")
	h.settle("begin_copy plain, end_copy plain", "c", "plain")

	h.do("{'insert': 'c', 'documents': [{'_id': 3, 'k': 30}]}")
	h.catchUp()
	if !strings.Contains(h.reader.tables[h.name("c")].Reason, "two shards have a document with the _id 3") {
		t.Errorf("two documents with one _id leave the table as %+v", h.reader.tables[h.name("c")].Status)
	}
}

func TestACopyFollowsTheReadPreference(t *testing.T) {
	t.Parallel()
	set := servers.Mongo(t, servers.MongoMembers(2), servers.MongoFlags("--profile=2"))
	h := harnessOn(t, set)
	h.config.Endpoint = must(endpoint.Parse(tailrace.Server{URL: set.URL(h.Name()) + "&readPreference=secondary"}, endpoint.MongoDB))
	h.do("{'insert': 'c', 'documents': [{'_id': 1}, {'_id': 2}]}")
	h.settle("begin_copy c, end_copy c", "c")
	scan := bson.M{"command.find": "c", "appName": "tailrace"}
	if err := h.Collection("system.profile").FindOne(t.Context(), scan).Err(); !errors.Is(err, driver.ErrNoDocuments) {
		t.Errorf("looking for the copy on the primary gives %v", err)
	}
	h.do("{'update': 'c', 'updates': [{'q': {'_id': 1}, 'u': {'$set': {'n': 1}}}]}")
	h.settle("", "c")
	check(h.Collection("system.profile").FindOne(t.Context(), scan).Err()) // the look-up is the primary's
}
