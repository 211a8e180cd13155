package servers

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/tailrace-io/tailrace/internal/base/daemon"
)

// A MongoClusterServer is a running sharded cluster: a router, and the shards config and b, of which the first is also
// its config server.
type MongoClusterServer struct {
	// Shards has the replica sets.
	Shards []*MongoServer
	router daemon.Daemon
	addr   string
	client *mongo.Client
}

// MongoCluster starts one that lasts until the test ends. It fails the test if it cannot.
func MongoCluster(t testing.TB) *MongoClusterServer {
	t.Helper()
	s := &MongoClusterServer{}
	err := s.start(t.Context())
	if err != nil {
		err = errors.Join(fmt.Errorf("start a MongoDB cluster: %w", err), s.Close())
	}
	return untilTestEnds(t, s, err)
}

func (s *MongoClusterServer) start(ctx context.Context) error {
	for _, role := range [][2]string{{"a", "--configsvr"}, {"b", "--shardsvr"}} {
		shard := &MongoServer{name: role[0], size: 1, flags: []string{
			role[1], "--setParameter=periodicNoopIntervalSecs=1", "--setParameter=reshardingMinimumOperationDurationMillis=0",
		}}
		s.Shards = append(s.Shards, shard)
		if err := shard.start(ctx); err != nil {
			return err
		}
	}
	program, installErr := installMongo(ctx)
	port, err := daemon.UnusedPort()
	if err := errors.Join(installErr, err, s.router.UseDir("")); err != nil {
		return err
	}
	s.addr = daemon.Loopback(port)
	cmd := exec.Command(filepath.Join(filepath.Dir(program), "mongos"), "--configdb=a/"+s.Shards[0].Addr(), "--bind_ip=127.0.0.1",
		"--port="+strconv.Itoa(port), "--nounixsocket", "--quiet", "--setParameter=diagnosticDataCollectionEnabled=false")
	if err := s.router.Launch(ctx, cmd, func(ctx context.Context) error { return mongoCommand(ctx, s.addr, bson.D{{Key: "ping", Value: 1}}) }); err != nil {
		return err
	}
	for _, command := range []bson.D{
		{{Key: "transitionFromDedicatedConfigServer", Value: 1}}, {{Key: "addShard", Value: "b/" + s.Shards[1].Addr()}}, {{Key: "balancerStop", Value: 1}},
	} {
		if err := mongoCommand(ctx, s.addr, command); err != nil {
			return err
		}
	}
	s.client, err = mongo.Connect(options.Client().ApplyURI(s.URL("")))
	return err
}

// URL returns a source's url for a database, which may be empty.
func (s *MongoClusterServer) URL(database string) string {
	return "mongodb://" + s.addr + "/" + database
}

// Client returns a client of the router. Close disconnects it.
func (s *MongoClusterServer) Client() *mongo.Client { return s.client }

// Close ends every process and removes its folder.
func (s *MongoClusterServer) Close() error {
	problems := []error{(&MongoServer{client: s.client}).Close(), s.router.Close()}
	for _, shard := range s.Shards {
		problems = append(problems, shard.Close())
	}
	return errors.Join(problems...)
}
