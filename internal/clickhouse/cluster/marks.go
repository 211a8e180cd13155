package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// Database is where Tailrace keeps its own tables.
const Database = "tailrace"

// ProgressTable has rows only on the first shard. The others have it so that a view can read it from any.
var ProgressTable = tailrace.Name{Database: Database, Table: "progress"}

// MarksTable is on each server, and only a [Service] replicates it.
var MarksTable = tailrace.Name{Database: Database, Table: "marks"}

// KeeperTable returns the name under which each server shows what Tailrace has in Keeper.
func (c *Cluster) KeeperTable() tailrace.Name {
	return tailrace.Name{Database: Database, Table: "keeper_" + c.name}
}

// Prepare makes the two tables on each shard, in a database that exists. It returns an error if a server is then found
// to lack marks, as one does that has been emptied.
func (c *Cluster) Prepare(ctx context.Context) error {
	if c.name == "" {
		return nil
	}
	shape, err := c.Shape(ctx)
	if err != nil {
		return err
	}
	return c.InTurn(ctx, func(s *Shard) error {
		err := s.Exec(ctx, "", "CREATE TABLE IF NOT EXISTS "+chconn.QuoteName(c.KeeperTable())+
			" (key String, value String, updated DateTime DEFAULT now()) ENGINE = KeeperMap("+chconn.Literal("/tailrace/"+c.name)+") PRIMARY KEY key")
		if proto.Error(chconn.Code(err)) == proto.ErrBadArguments {
			return fmt.Errorf("%w; add <keeper_map_path_prefix>/keeper_map</keeper_map_path_prefix> to the configuration of each server", err)
		} else if err != nil {
			return err
		}
		s.DropIdle()
		// A mark that a power cut took would have its server refused.
		return s.Exec(ctx, "", "CREATE TABLE IF NOT EXISTS "+chconn.QuoteName(MarksTable)+" (key String, shard UInt64, n UInt64) "+
			"ENGINE = "+shape.Service.EnginePrefix()+"ReplacingMergeTree(n) ORDER BY (key, shard) SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, "+
			"min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 10, cleanup_delay_period = 5, max_cleanup_delay_period = 10")
	})
}

// kept is what Keeper has, by key. The value of a mark is its number, and how many shards were given it.
type kept map[string]string

func markPrefix(pipeline string) string { return "mark/" + pipeline + "/" }

// pipelineOf returns the pipeline whose mark has a key, or "" for another key.
func pipelineOf(key string) string {
	if parts := strings.Split(key, "/"); parts[0] == "mark" {
		return parts[1]
	}
	return ""
}

func (c *Cluster) readKeeper(ctx context.Context, through *chconn.Pool) (kept, error) {
	rows, err := through.QueryWith(ctx, "SELECT key, value FROM "+chconn.QuoteName(c.KeeperTable()))
	if err != nil {
		return nil, err
	}
	c.inKeeper.Store(true)
	all := kept{}
	for _, row := range rows {
		all[row[0]] = row[1]
	}
	return all, nil
}

// Vouch notes that the shards have all that this process has written so far. It comes before any progress is recorded,
// and only one call may be under way.
func (c *Cluster) Vouch(ctx context.Context) error {
	if c.name == "" {
		return nil
	}
	shape, err := c.Shape(ctx)
	if err != nil {
		return err
	}
	n := c.marks.Add(1)
	err = c.Each(ctx, func(s *Shard) error {
		mark := []chconn.Column{chconn.Strings("key", c.markKey), chconn.Numbers("shard", uint64(s.Number)), chconn.Numbers("n", n)}
		if err := s.Insert(ctx, MarksTable, mark...); err != nil {
			return err
		}
		s.lead(ctx, mark)
		return nil
	})
	if err != nil {
		return err
	}
	err = c.first.Insert(ctx, c.KeeperTable(), chconn.Strings("key", c.markKey), chconn.Strings("value", fmt.Sprint(n, len(shape.Shards))))
	if err != nil {
		return fmt.Errorf("write to Keeper: %w", err)
	}
	return c.Confirm(ctx)
}

// ErrStale says that a server lacks what its shard has been recorded to have.
var ErrStale = errors.New("lacks what has been written")

// readMarks returns the number of each process's last mark on a server, by key.
func (s *Shard) readMarks(ctx context.Context, server *chconn.Pool) (map[string]uint64, error) {
	rows, err := server.QueryWith(ctx, fmt.Sprintf("SELECT key, toString(max(n)) FROM %s WHERE shard = %d GROUP BY key SETTINGS select_sequential_consistency = %t",
		chconn.QuoteName(MarksTable), s.Number, s.cluster.found.Load().Service == Cloud))
	if err != nil && !chconn.Missing(err) {
		return nil, err
	}
	held := make(map[string]uint64, len(rows))
	for _, row := range rows {
		held[row[0]], _ = strconv.ParseUint(row[1], 10, 64) // the server wrote it
	}
	return held, nil
}

// checkMarks returns ErrStale unless a server's marks, which were read after Keeper's, have all of those.
func (s *Shard) checkMarks(address string, held map[string]uint64, keeper kept) error {
	for _, key := range slices.Sorted(maps.Keys(keeper)) {
		var n, shards uint64
		_, _ = fmt.Sscan(keeper[key], &n, &shards) // another key has no shards
		if pipeline := pipelineOf(key); pipeline != "" && uint64(s.Number) < shards && held[key] < n {
			return fmt.Errorf("ClickHouse at %s %w to shard %d by the pipeline %q, as after a restore or a new order of the shards; "+
				"bring back the server that has it, or else copy everything anew after tailrace reset", address, ErrStale, s.Number+1, pipeline)
		}
	}
	return nil
}

// Trust lets servers be used that lack marks. That is only for removing a pipeline.
func (c *Cluster) Trust() { c.trusting.Store(true) }

// Marked reports whether the first shard has a mark of the pipeline, and so has been part of a cluster.
func (c *Cluster) Marked(ctx context.Context) (bool, error) {
	rows, err := c.first.Query(ctx, "SELECT key FROM "+chconn.QuoteName(MarksTable)+" WHERE "+c.ownMarks()+" LIMIT 1")
	if chconn.Missing(err) {
		return false, nil
	}
	return len(rows) > 0, err
}

func (c *Cluster) ownMarks() string {
	return "startsWith(key, " + chconn.Literal(markPrefix(c.pipeline)) + ")"
}

// Prune removes from Keeper the pipeline's marks of over a day ago. A later one stands for them.
func (c *Cluster) Prune(ctx context.Context) error {
	if c.name == "" || c.trusting.Load() || c.marks.Load() == 0 {
		return nil
	}
	return c.first.Exec(ctx, "", "DELETE FROM "+chconn.QuoteName(c.KeeperTable())+" WHERE "+c.ownMarks()+" AND updated < now() - INTERVAL 1 DAY")
}

// Forget removes the marks of a pipeline that has nothing left on the written replicas, and what the others have of it.
func (c *Cluster) Forget(ctx context.Context) error {
	err := c.InTurn(ctx, func(s *Shard) error {
		if c.name != "" && s == c.first {
			if err := s.Exec(ctx, "", "DELETE FROM "+chconn.QuoteName(c.KeeperTable())+" WHERE "+c.ownMarks()); err != nil && !chconn.Missing(err) {
				return err
			}
		}
		s.Align(ctx)
		if err := s.Exec(ctx, "", "ALTER TABLE "+chconn.QuoteName(MarksTable)+" DELETE WHERE "+c.ownMarks()); !chconn.Missing(err) {
			return err
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("remove the pipeline's marks: %w", err)
	}
	return nil
}
