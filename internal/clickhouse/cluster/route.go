package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"

	"github.com/ClickHouse/ch-go"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

func (s *Shard) writtenKey() string { return fmt.Sprint("written/", s.Number+1) }

// route chooses the replica for a new connection: the written one, or else another that can take its place.
func (s *Shard) route(ctx context.Context) (chconn.Route, error) {
	shape, err := s.cluster.Shape(ctx)
	if err != nil {
		return chconn.Route{}, err
	}
	replicas := shape.Shards[s.Number]
	if shape.Service != "" {
		replicas, err = s.meet(ctx)
		if err != nil {
			return chconn.Route{}, err
		}
	}
	keeper, unused, err := s.consultKeeper(ctx, replicas)
	if err != nil || unused != "" {
		return s.routeTo(shape, unused), err
	}
	if shape.Service != "" {
		replicas = withKnown(replicas, keeper[s.writtenKey()])
	}
	var failures []error
	for _, address := range withFirst(replicas, keeper[s.writtenKey()]) {
		err := s.admit(ctx, shape, address, keeper)
		if err == nil {
			return s.routeTo(shape, address), nil
		}
		failures = append(failures, err)
	}
	return chconn.Route{}, oneLine(failures)
}

func (s *Shard) routeTo(shape Shape, address string) chconn.Route {
	settings := slices.Concat(WholeSettings, shape.Service.Settings())
	if shape.Replicated {
		quorum := strconv.Itoa(len(shape.Shards[s.Number])/2 + 1)
		if shape.Service != "" {
			quorum = "auto"
		}
		settings = append(append(settings, replicaSettings...), ch.Setting{Key: "insert_quorum", Value: quorum})
	}
	return chconn.Route{Address: address, Settings: settings}
}

// replicaSettings keep a statement on the written replica. Under the usual ones, DDL would fail while any other is down.
var replicaSettings = []ch.Setting{
	{Key: "insert_quorum_parallel", Value: "1"},
	{Key: "alter_sync", Value: "1"},
	{Key: "mutations_sync", Value: "1"},
	{Key: "lightweight_deletes_sync", Value: "1"},
	{Key: "distributed_ddl_output_mode", Value: "throw_only_active"},
	{Key: "parallel_distributed_insert_select", Value: "0"},
	{Key: "enable_parallel_replicas", Value: "0"},
}

// withFirst returns some addresses with one of them at the front, if it is among them.
func withFirst(addresses []string, first string) []string {
	at := max(slices.Index(addresses, first), 0)
	return slices.Concat(addresses[at:at+1], addresses[:at], addresses[at+1:])
}

// consultKeeper returns what Keeper has. Where no server can show that yet, it returns one of them to begin with.
func (s *Shard) consultKeeper(ctx context.Context, replicas []string) (_ kept, unused string, _ error) {
	c := s.cluster
	if s != c.first {
		keeper, err := c.readKeeper(ctx, c.first.Pool)
		if chconn.Missing(err) {
			return nil, replicas[0], nil
		}
		return keeper, "", err
	}
	var failures []error
	for _, address := range withFirst(replicas, s.Address()) {
		server := c.Server(address)
		keeper, err := c.readKeeper(ctx, server)
		server.Close()
		switch {
		case err == nil:
			return keeper, "", nil
		case chconn.Missing(err):
			unused = cmp.Or(unused, address)
			err = fmt.Errorf("ClickHouse at %s %w, since it has no %s; bring back the server that has it", address, ErrStale, c.KeeperTable())
		case chconn.Code(err) != 0:
			err = fmt.Errorf("read Keeper through %s: %w", address, err)
		}
		failures = append(failures, err)
	}
	if unused != "" && !c.inKeeper.Load() {
		return nil, unused, nil
	}
	return nil, "", oneLine(failures)
}

// admit returns an error unless a replica has all that was written, and is the written one or has now been made that.
func (s *Shard) admit(ctx context.Context, shape Shape, address string, keeper kept) error {
	c, server := s.cluster, s.cluster.Server(address)
	defer server.Close()
	was := keeper[s.writtenKey()]
	inUse := was == address && s.Address() == address
	if shape.Service != "" && !inUse { // where the marks are replicated too
		if err := shape.catchUp(ctx, server); err != nil {
			return err
		}
	}
	held, err := s.readMarks(ctx, server)
	if err == nil && !c.trusting.Load() {
		err = s.checkMarks(address, held, keeper)
	}
	if err != nil || len(shape.Shards[s.Number]) == 1 && shape.Service == "" {
		return err
	}
	// Only a replica that reaches Keeper takes inserts. One that has had no mark may have yet to get the table.
	if _, err := c.readKeeper(ctx, server); chconn.Missing(err) && len(held) == 0 {
		return nil
	} else if err != nil {
		return fmt.Errorf("read Keeper through %s: %w", address, err)
	}
	if inUse {
		return nil
	}
	// It catches up first, so that one which cannot is never named, and then again for what was written meanwhile.
	if err := shape.catchUp(ctx, server); err != nil || was == address {
		return err
	}
	if err := s.takeOver(ctx, server, was); err != nil {
		return fmt.Errorf("make %s the written replica of shard %d: %w", address, s.Number+1, err)
	}
	return shape.catchUp(ctx, server)
}

// takeOver has Keeper name a server as the written replica, provided that it still names another, or none.
func (s *Shard) takeOver(ctx context.Context, server *chconn.Pool, was string) error {
	table, key, address := chconn.QuoteName(s.cluster.KeeperTable()), chconn.Literal(s.writtenKey()), chconn.Literal(server.Address())
	const strict = " SETTINGS keeper_map_strict_mode = 1"
	statement := "INSERT INTO " + table + " (key, value)" + strict + " SELECT " + key + ", " + address
	if was != "" {
		statement = "ALTER TABLE " + table + " UPDATE value = " + address + " WHERE key = " + key + " AND value = " + chconn.Literal(was) + strict
	}
	failure := server.Exec(ctx, "", statement)
	keeper, err := s.cluster.readKeeper(ctx, server)
	if now := keeper[s.writtenKey()]; now != server.Address() {
		return cmp.Or(err, failure, fmt.Errorf("another process has just chosen %s", now))
	}
	if was != "" {
		slog.Warn("another replica is written to from now on", "shard", s.Number+1, "was", was, "is", server.Address())
	}
	return nil
}

// catchUp returns once a replica has all that the logs of our tables hold now.
func (s Shape) catchUp(ctx context.Context, server *chconn.Pool) error {
	if !s.Replicated {
		return nil
	}
	ours := "startsWith(zookeeper_path, " + chconn.Literal(TablePaths) + ")"
	if s.Service != "" {
		if err := s.Service.catchUpDDL(ctx, server); err != nil || s.Service == Cloud { // whose queries catch up by themselves
			return err
		}
		ours = "(database = '" + Database + "' OR (database, table) IN (SELECT database, name FROM system.tables WHERE JSONHas(comment, 'tailrace')))"
	}
	behind, err := server.QueryWith(ctx, "SELECT database, table FROM system.replicas WHERE "+ours+" AND (is_readonly OR queue_size > 0 OR log_pointer <= log_max_index)")
	for _, row := range behind {
		table := tailrace.Name{Database: row[0], Table: row[1]}
		if err := server.Exec(ctx, "", "SYSTEM SYNC REPLICA "+chconn.QuoteName(table)); err != nil && !chconn.Missing(err) {
			return fmt.Errorf("wait for %s to catch up at %s: %w", table, server.Address(), err)
		}
	}
	return err
}

// TablePaths starts the path in Keeper of each of our Replicated tables.
const TablePaths = "/tailrace/tables/"

// Confirm returns an error if this process has been using a replica that is no longer the written one. What it does next
// goes to the right one.
func (c *Cluster) Confirm(ctx context.Context) error {
	f, err := c.find(ctx)
	if err != nil || !f.hasChoice() {
		return err
	}
	keeper, err := c.readKeeper(ctx, c.first.Pool)
	if chconn.Missing(err) {
		return nil
	}
	for _, s := range f.shards {
		if written, used := keeper[s.writtenKey()], s.Address(); written != "" && used != "" && written != used {
			s.DropIdle()
			_, err = s.QueryWith(ctx, "SELECT ''")
			return errors.Join(fmt.Errorf("shard %d is now written at %s", s.Number+1, written), err)
		}
	}
	return err
}
