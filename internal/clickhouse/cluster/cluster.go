package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ClickHouse/ch-go"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// Cluster is one pipeline's way to the shards of its warehouse. It is safe for concurrent use, and connects only when it is used.
type Cluster struct {
	to             endpoint.Endpoint
	name, pipeline string
	first          *Shard
	found          atomic.Pointer[found]

	// markKey is that of this process's marks, and marks counts them.
	markKey string
	marks   atomic.Uint64
	// changes counts the statements that may have changed a table.
	changes atomic.Uint64
	// trusting says that a server is used whatever marks it lacks, and inKeeper that some server has been seen to have the Keeper table.
	trusting, inKeeper atomic.Bool
}

// found is what a server has said of the cluster.
type found struct {
	Shape
	shards []*Shard
}

// Shape is the servers of a cluster.
type Shape struct {
	// Shards has the addresses of each shard's replicas.
	Shards [][]string
	// Replicated says that a shard's tables are on several servers. Otherwise its addresses lead to one.
	Replicated bool
	Service    Service
}

// Shard is connections to the replica of one shard that is written to.
type Shard struct {
	*chconn.Pool
	// Number counts from 0.
	Number  int
	cluster *Cluster

	mu        sync.Mutex
	followers map[string]*follower
}

// New returns the cluster that has a name in the system.clusters of some servers, or else the one server that they are.
func New(to endpoint.Endpoint, name, pipeline string) *Cluster {
	c := &Cluster{to: to, name: name, pipeline: pipeline, markKey: markPrefix(pipeline) + rand.Text()}
	c.first = c.newShard(0)
	if name == "" {
		c.first.Pool = chconn.New(to)
		c.found.Store(&found{Shape{Shards: [][]string{{to.Address}}}, []*Shard{c.first}})
	}
	return c
}

func (c *Cluster) newShard(number int) *Shard {
	s := &Shard{Number: number, cluster: c, followers: map[string]*follower{}}
	s.Pool = chconn.NewRouted(c.to, s.route)
	return s
}

// Server returns a new pool for one address, with none of the checks that a shard's has.
func (c *Cluster) Server(address string) *chconn.Pool {
	to := c.to
	to.Address = address
	return chconn.New(to)
}

// Close closes all connections.
func (c *Cluster) Close() {
	c.first.Close()
	if f := c.found.Load(); f != nil {
		for _, s := range f.shards {
			s.Close()
			s.closeFollowers()
		}
	}
}

// Name is empty for one server.
func (c *Cluster) Name() string { return c.name }

// First returns the shard that has the progress, and whatever else is not spread.
func (c *Cluster) First() *Shard { return c.first }

// Shape returns the servers as they were when this process first asked.
func (c *Cluster) Shape(ctx context.Context) (Shape, error) {
	f, err := c.find(ctx)
	return f.Shape, err
}

// Shards returns them in order.
func (c *Cluster) Shards(ctx context.Context) ([]*Shard, error) {
	f, err := c.find(ctx)
	return f.shards, err
}

func (c *Cluster) find(ctx context.Context) (found, error) {
	if f := c.found.Load(); f != nil {
		return *f, nil
	}
	var failures []error
	for address := range strings.SplitSeq(c.to.Address, ",") {
		shape, err := c.readShape(ctx, address)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		f := &found{shape, []*Shard{c.first}}
		for len(f.shards) < len(shape.Shards) {
			f.shards = append(f.shards, c.newShard(len(f.shards)))
		}
		c.found.CompareAndSwap(nil, f)
		return *c.found.Load(), nil
	}
	return found{}, oneLine(failures)
}

var (
	// ErrUnknown says that a server has no cluster of the name.
	ErrUnknown = errors.New("has no cluster")
	// ErrSharded says that a service has too many.
	ErrSharded = errors.New("has several shards")
)

func (c *Cluster) readShape(ctx context.Context, address string) (shape Shape, _ error) {
	server := c.Server(address)
	defer server.Close()
	rows, err := server.QueryWith(ctx, "SELECT cluster, toString(shard_num), host_name, toString(port) FROM system.clusters ORDER BY cluster, shard_num, replica_num")
	if err != nil {
		return shape, err
	}
	names, last := []string{}, ""
	for _, row := range rows {
		names = append(names, row[0])
		if row[0] != c.name {
			continue
		}
		if row[1] != last {
			shape.Shards, last = append(shape.Shards, nil), row[1]
		}
		replicas := &shape.Shards[len(shape.Shards)-1]
		*replicas = append(*replicas, net.JoinHostPort(row[2], row[3]))
	}
	if len(shape.Shards) == 0 {
		return shape, fmt.Errorf("ClickHouse at %s %w %q, only %q; correct warehouse.cluster", address, ErrUnknown, c.name, slices.Compact(names))
	}
	switch service, err := FindService(ctx, server); {
	case err != nil:
		return shape, err
	case service != "" && len(shape.Shards) > 1:
		return shape, fmt.Errorf("the cluster %q %w, which %s cannot have; make the databases anew with ENGINE = Atomic, "+
			"and Tailrace sends each change to all servers itself", c.name, ErrSharded, service)
	case service != "":
		return Shape{[][]string{strings.Split(c.to.Address, ",")}, true, service}, nil
	case !shape.hasChoice():
		return shape, nil
	}
	// Replicas fetch through one of these ports. Older servers do not list them.
	closed, err := server.QueryWith(ctx, "SELECT name FROM system.server_settings WHERE name IN ('interserver_http_port', 'interserver_https_port') AND value = '0'")
	shape.Replicated = len(closed) < 2
	return shape, err
}

// hasChoice reports whether some shard may be reached at several servers.
func (s Shape) hasChoice() bool {
	return s.Service != "" || slices.ContainsFunc(s.Shards, func(replicas []string) bool { return len(replicas) > 1 })
}

// oneLine is errors.Join for a log.
func oneLine(failures []error) error {
	all := failures[0]
	for _, err := range failures[1:] {
		all = fmt.Errorf("%w; %w", all, err)
	}
	return all
}

// Each calls a function for all shards side by side, and waits for them all.
func (c *Cluster) Each(ctx context.Context, do func(*Shard) error) error {
	shards, err := c.Shards(ctx)
	if err != nil {
		return err
	}
	failures := make([]error, len(shards))
	var others sync.WaitGroup
	for _, s := range shards[1:] {
		others.Go(func() { failures[s.Number] = do(s) })
	}
	failures[0] = do(c.first)
	others.Wait()
	return cmp.Or(failures...)
}

// Whole returns what stands in a FROM for a table on all shards. The server chooses the replicas, under [WholeSettings].
func (c *Cluster) Whole(table tailrace.Name) string {
	if f := c.found.Load(); c.name == "" || f != nil && f.Service != "" {
		return chconn.QuoteName(table)
	}
	return "cluster(" + chconn.List([]string{c.name, table.Database, table.Table}, chconn.Literal) + ")"
}

// WholeSettings make a query of all shards fail where it could leave one out, or read a replica that is behind.
var WholeSettings = []ch.Setting{
	{Key: "skip_unavailable_shards", Value: "0"},
	{Key: "distributed_group_by_no_merge", Value: "0"},
	{Key: "load_balancing", Value: "in_order"},
	{Key: "max_replica_delay_for_distributed_queries", Value: "1"},
	{Key: "fallback_to_stale_replicas_for_distributed_queries", Value: "0"},
}
