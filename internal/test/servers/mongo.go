package servers

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-io/tailrace/internal/base/daemon"
	"github.com/tailrace-io/tailrace/internal/base/fetch"
	"github.com/tailrace-io/tailrace/internal/base/retry"
)

const mongoVersion = "8.0.23"

// A MongoOption configures [Mongo] and [StartMongo].
type MongoOption func(*MongoServer)

// MongoMembers sets the number of members, all of which hold data and vote. The default is 1.
func MongoMembers(n int) MongoOption { return func(s *MongoServer) { s.size = n } }

// MongoFlags adds to the command line of every mongod.
func MongoFlags(flags ...string) MongoOption {
	return func(s *MongoServer) { s.flags = append(s.flags, flags...) }
}

// MongoAuth turns access control on. The user root, with the password root, may do anything.
func MongoAuth() MongoOption { return func(s *MongoServer) { s.auth = true } }

// A MongoServer is a running MongoDB replica set, named rs0.
type MongoServer struct {
	name    string
	size    int
	flags   []string
	auth    bool
	members []*daemon.Daemon
	addrs   []string
	client  *mongo.Client
}

// Mongo starts a replica set that lasts until the test ends. It fails the test if it cannot.
func Mongo(t testing.TB, opts ...MongoOption) *MongoServer {
	t.Helper()
	s, err := StartMongo(t.Context(), opts...)
	return untilTestEnds(t, s, err)
}

// StartMongo starts a replica set and waits until it has a primary. The context bounds only the start; the caller must
// call Close.
func StartMongo(ctx context.Context, opts ...MongoOption) (*MongoServer, error) {
	s := &MongoServer{name: "rs0", size: 1}
	for _, opt := range opts {
		opt(s)
	}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start MongoDB: %w", err), s.Close())
	}
	return s, nil
}

func installMongo(ctx context.Context) (string, error) {
	if path, err := exec.LookPath("mongod"); err == nil {
		if banner, err := fetch.Run(exec.CommandContext(ctx, path, "--version")); err == nil && strings.Contains(banner, "db version v8.") {
			return path, nil
		}
	}
	dir, err := fetch.Conda(ctx, "mongodb-"+mongoVersion, "mongodb="+mongoVersion)
	if err != nil {
		return "", fmt.Errorf("%w; put micromamba, or the mongod of MongoDB 8, on PATH", err)
	}
	return filepath.Join(dir, "bin", "mongod"), nil
}

func (s *MongoServer) start(ctx context.Context) error {
	program, err := installMongo(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, daemon.StartTimeout)
	defer cancel()
	ports, err := daemon.UnusedPorts(s.size)
	if err != nil {
		return err
	}
	var (
		group   errgroup.Group
		members bson.A
	)
	for _, port := range ports {
		d := &daemon.Daemon{}
		members = append(members, bson.M{"_id": len(members), "host": daemon.Loopback(port)})
		s.members, s.addrs = append(s.members, d), append(s.addrs, daemon.Loopback(port))
		group.Go(func() error { return s.launch(ctx, d, program, port) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	config := bson.M{"_id": s.name, "members": members, "settings": bson.M{"heartbeatIntervalMillis": 500}}
	if err := mongoCommand(ctx, s.addrs[0], bson.D{{Key: "replSetInitiate", Value: config}}); err != nil {
		return err
	}
	first := bson.D{{Key: "replSetStepUp", Value: 1}} // or else the first election waits for its time-out
	if s.auth {
		first = bson.D{{Key: "createUser", Value: "root"}, {Key: "pwd", Value: "root"}, {Key: "roles", Value: bson.A{"root"}}}
	}
	err = untilDone(ctx, func() (err error) {
		for _, addr := range s.addrs {
			if err = mongoCommand(ctx, addr, first); err == nil {
				break
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	if s.client, err = mongo.Connect(options.Client().ApplyURI(s.URL(""))); err != nil {
		return err
	}
	return s.client.Ping(ctx, nil)
}

func (s *MongoServer) launch(ctx context.Context, d *daemon.Daemon, program string, port int) error {
	if d.Dir() == "" {
		if err := d.UseDir(""); err != nil {
			return err
		}
	}
	cmd := exec.Command(program, "--replSet="+s.name, "--bind_ip=127.0.0.1", "--port="+strconv.Itoa(port), "--nounixsocket", "--dbpath="+d.Dir(),
		"--wiredTigerCacheSizeGB=0.5", "--quiet", "--setParameter=diagnosticDataCollectionEnabled=false")
	cmd.Args = append(cmd.Args, s.flags...)
	if s.auth {
		key := filepath.Join(d.Dir(), "key")
		if err := os.WriteFile(key, []byte("onlyfortests"), 0o600); err != nil {
			return err
		}
		cmd.Args = append(cmd.Args, "--keyFile="+key)
	}
	return d.Launch(ctx, cmd, func(ctx context.Context) error {
		return mongoCommand(ctx, daemon.Loopback(port), bson.D{{Key: "ping", Value: 1}})
	})
}

// mongoCommand runs a command on one member, as no user.
func mongoCommand(ctx context.Context, addr string, command bson.D) error {
	client, err := mongo.Connect(options.Client().SetHosts([]string{addr}).SetDirect(true))
	if err != nil {
		return err
	}
	return errors.Join(client.Database("admin").RunCommand(ctx, command).Err(), client.Disconnect(ctx))
}

func untilDone(ctx context.Context, do func() error) error {
	for earlier := error(nil); ; { // the last error may say only that time is up
		err := do()
		if err == nil {
			return nil
		} else if retry.Sleep(ctx, 100*time.Millisecond) != nil {
			return errors.Join(earlier, err)
		}
		earlier = err
	}
}

// Addr returns the host and port of each member, with commas between.
func (s *MongoServer) Addr() string { return strings.Join(s.addrs, ",") }

// URL returns a source's url for a database, which may be empty.
func (s *MongoServer) URL(database string) string {
	if s.auth {
		return "mongodb://root:root@" + s.Addr() + "/" + database + "?replicaSet=" + s.name + "&authSource=admin"
	}
	return "mongodb://" + s.Addr() + "/" + database + "?replicaSet=" + s.name
}

// Client returns a client that may do anything. Close disconnects it.
func (s *MongoServer) Client() *mongo.Client { return s.client }

// StepDown makes the primary hand over to another member, and waits until that has taken over.
func (s *MongoServer) StepDown(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, daemon.StartTimeout)
	defer cancel()
	admin, first := s.client.Database("admin"), ""
	return untilDone(ctx, func() error {
		var hello struct{ Me string }
		if err := admin.RunCommand(ctx, bson.D{{Key: "hello", Value: 1}}).Decode(&hello); err != nil || first != "" && hello.Me != first {
			return err
		}
		first = hello.Me
		down := bson.D{{Key: "replSetStepDown", Value: 5}, {Key: "secondaryCatchUpPeriodSecs", Value: 4}}
		return errors.Join(fmt.Errorf("%s is still the primary", first), admin.RunCommand(ctx, down).Err())
	})
}

// Interrupt kills the only member, calls a function with its folder, and waits until it is the primary again.
func (s *MongoServer) Interrupt(ctx context.Context, meanwhile func(dir string) error) error {
	d, port := s.members[0], netip.MustParseAddrPort(s.addrs[0]).Port()
	d.Kill()
	program, err := installMongo(ctx)
	if err := errors.Join(err, meanwhile(d.Dir())); err != nil {
		return err
	}
	if err := s.launch(ctx, d, program, int(port)); err != nil {
		return err
	}
	return untilDone(ctx, func() error { return s.client.Ping(ctx, nil) })
}

// Close ends every member and removes its folder.
func (s *MongoServer) Close() error {
	var problems []error
	if s.client != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = s.client.Disconnect(ctx) // its server is about to go
	}
	for _, d := range s.members {
		problems = append(problems, d.Close())
	}
	return errors.Join(problems...)
}
