package clickhouseio

import (
	"fmt"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// ProgressOption configures [Progress].
type ProgressOption func(*progressConfig)

type progressConfig struct{ progress.Place }

// ProgressFsync sets whether the tables that are made from now on sync each insert to disk, as they do by default.
// Without that a small insert takes half the time, and a power cut can lose rows that are recorded as written.
func ProgressFsync(sync bool) ProgressOption { return func(c *progressConfig) { c.NoFsync = !sync } }

// ProgressCluster spreads the tables over the shards and replicas of a cluster, given its name in system.clusters. The
// warehouse's URL may then have any of its servers. By default the warehouse is one server, and needs no Keeper.
func ProgressCluster(name string) ProgressOption { return func(c *progressConfig) { c.Cluster = name } }

// Progress names a new run of a pipeline that writes to a warehouse, and keeps its progress there, in the database
// "tailrace". The URL is clickhouse://, with the port of the native protocol. It does not connect.
//
// It panics on an invalid argument; [TryProgress] returns the error.
func Progress(warehouse tailrace.Server, pipeline string, opts ...ProgressOption) tailrace.Progress {
	p, err := TryProgress(warehouse, pipeline, opts...)
	if err != nil {
		panic(err)
	}
	return p
}

// TryProgress is [Progress], returning an error where that panics.
func TryProgress(warehouse tailrace.Server, pipeline string, opts ...ProgressOption) (p tailrace.Progress, err error) {
	var c progressConfig
	if c.Warehouse, err = endpoint.Parse(warehouse, endpoint.ClickHouse); err != nil {
		return p, fmt.Errorf("warehouse: %w", err)
	}
	if err := progress.CheckName(pipeline); err != nil {
		return p, err
	}
	for _, opt := range opts {
		opt(&c)
	}
	p = progress.Describe(pipeline, c.Place)
	progress.Uses(p, c.Warehouse)
	return p, nil
}
