package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go"

	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// Service is a kind of warehouse whose servers pass DDL on by themselves. It has one shard, and is reached only at the
// addresses of the URL, each of which may hide several replicas. It is empty for any other.
type Service string

// The services.
const (
	Cloud               Service = "ClickHouse Cloud"
	ReplicatedDatabases Service = "Replicated databases"
)

// FindService returns the one that a server belongs to, if any.
func FindService(ctx context.Context, server *chconn.Pool) (Service, error) {
	rows, err := server.QueryWith(ctx, "SELECT multiIf((SELECT count() FROM system.settings WHERE name = 'cloud_mode' AND value = '1') > 0, '"+string(Cloud)+
		"', (SELECT count() FROM system.databases WHERE name = '"+Database+"' AND engine = 'Replicated') > 0, '"+string(ReplicatedDatabases)+"', '')")
	if err != nil {
		return "", err
	}
	return Service(rows[0][0]), nil
}

// EnginePrefix returns what precedes the name of a MergeTree engine, which takes no path. Cloud chooses its own engines.
func (s Service) EnginePrefix() string {
	if s == ReplicatedDatabases {
		return "Replicated"
	}
	return ""
}

// OurDatabases is a condition on system.tables that passes over the databases which Tailrace cannot have written to.
// Overlay is the embedded engine's default.
const OurDatabases = "database IN (SELECT name FROM system.databases WHERE engine IN ('Atomic', 'Overlay', 'Replicated', 'Shared') AND name != 'system')"

// CheckDatabase returns an error unless a database can hold tables of ours. Its engine is empty if it does not exist.
func (s Service) CheckDatabase(name, engine string) error {
	const otherwise = "or give its tables another database with routes"
	switch {
	case s == Cloud, s == ReplicatedDatabases && engine == "Replicated":
		return nil
	case s == ReplicatedDatabases:
		return fmt.Errorf("the database %s must be Replicated, as %s is; create it so on every replica, %s", name, Database, otherwise)
	case engine == "Replicated":
		return fmt.Errorf("the database %s is Replicated; create the database %s so too, and set warehouse.cluster to %[2]s", name, Database)
	case engine == "", engine == "Atomic", engine == "Overlay":
		return nil
	}
	return fmt.Errorf("the database's engine is %s, which cannot exchange two tables at once as a new copy needs; "+
		"make it anew with ENGINE = Atomic, %s", engine, otherwise)
}

// Settings returns those under which a query of a service sees all that was written, where that can be had.
func (s Service) Settings() []ch.Setting {
	if s == Cloud {
		return []ch.Setting{{Key: "select_sequential_consistency", Value: "1"}}
	}
	return nil
}

// meet returns pinned addresses: that which a shard last used, and that of whichever replica answers at each of the URL's.
func (s *Shard) meet(ctx context.Context) (replicas []string, _ error) {
	var failures []error
	for address := range strings.SplitSeq(s.cluster.to.Address, ",") {
		server := s.cluster.Server(address)
		rows, err := server.QueryWith(ctx, "SELECT "+chconn.Identity)
		server.Close()
		if err != nil {
			failures = append(failures, err)
		} else {
			replicas = append(replicas, chconn.Pinned(address, rows[0][0]))
		}
	}
	if len(replicas) == 0 {
		return nil, oneLine(failures)
	}
	return withKnown(replicas, s.Address()), nil
}

// withKnown adds an address to some others, unless it is empty or among them.
func withKnown(replicas []string, known string) []string {
	if known == "" || slices.Contains(replicas, known) {
		return replicas
	}
	return append(replicas, known)
}

// catchUpDDL returns once a replica has carried out all the DDL that has been sent so far.
func (s Service) catchUpDDL(ctx context.Context, server *chconn.Pool) error {
	databases, err := server.QueryWith(ctx, "SELECT name FROM system.databases WHERE engine = 'Replicated'")
	for _, row := range databases {
		if err := server.Exec(ctx, "", "SYSTEM SYNC DATABASE REPLICA "+chconn.Quote(row[0])); err != nil {
			return err
		}
	}
	if err != nil || s != Cloud {
		return err
	}
	return server.Exec(ctx, "", "CREATE OR REPLACE VIEW "+Database+".barrier AS SELECT 1")
}
