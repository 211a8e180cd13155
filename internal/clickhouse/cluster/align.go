package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

const (
	// A replica has this long to take a mark or list its tables. After a failure it is left alone for a while.
	followerPatience = 3 * time.Second
	followerRest     = 10 * time.Second
)

// follower is a replica other than the written one.
type follower struct {
	*chconn.Pool
	// aligned says that it had the written one's tables after some number of changes.
	aligned  bool
	changes  uint64
	failedAt time.Time
}

// Changed notes that a statement has ended which may have made, moved or dropped a table.
func (c *Cluster) Changed() { c.changes.Add(1) }

// Align gives the other replicas the tables of the written one. One that cannot be reached gets them later.
func (s *Shard) Align(ctx context.Context) { s.lead(ctx, nil) }

// lead aligns the other replicas if they may need it, and then gives them a mark, unless that is nil.
func (s *Shard) lead(ctx context.Context, mark []chconn.Column) {
	shape, err := s.cluster.Shape(ctx)
	if err != nil || !shape.Replicated || shape.Service != "" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, address := range shape.Shards[s.Number] {
		if s.followers[address] == nil {
			s.followers[address] = &follower{Pool: s.cluster.Server(address)}
		}
		f := s.followers[address]
		if address == s.Address() || time.Since(f.failedAt) < followerRest {
			f.aligned = false
			continue
		}
		if err := s.leadOne(ctx, f, mark); err != nil {
			if f.aligned || f.failedAt.IsZero() {
				slog.Warn("a replica is out of line, and cannot take over until it has been brought back", "replica", address, "cause", err)
			}
			f.aligned, f.failedAt = false, time.Now()
		}
	}
}

func (s *Shard) leadOne(ctx context.Context, f *follower, mark []chconn.Column) error {
	if changes := s.cluster.changes.Load(); !f.aligned || f.changes != changes {
		if err := s.align(ctx, f.Pool); err != nil {
			return err
		}
		f.aligned, f.changes = true, changes
	}
	if mark == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, followerPatience)
	defer cancel()
	return f.Insert(ctx, MarksTable, mark...)
}

func (s *Shard) closeFollowers() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.followers {
		f.Close()
	}
}

// align gives a replica the tables that the written one has, and then the marks that this had before.
func (s *Shard) align(ctx context.Context, replica *chconn.Pool) error {
	lock, err := s.Lock(ctx, "tailrace-align")
	if err != nil {
		return err
	}
	defer lock.Release()
	keeper, err := s.cluster.readKeeper(ctx, s.cluster.first.Pool)
	if err != nil {
		return err
	}
	held, err := s.readMarks(ctx, s.Pool)
	if err == nil { // a server that is only trusted must not empty another
		err = s.checkMarks(s.Address(), held, keeper)
	}
	if err != nil {
		return err
	}
	pipelines := []string{s.cluster.pipeline}
	for key := range keeper {
		if pipeline := pipelineOf(key); pipeline != "" {
			pipelines = append(pipelines, pipeline)
		}
	}
	if err := (&alignment{from: s.Pool, to: replica}).run(ctx, pipelines); err != nil || len(held) == 0 {
		return err
	}
	var (
		keys    []string
		numbers []uint64
	)
	for key, n := range held {
		keys, numbers = append(keys, key), append(numbers, n)
	}
	return replica.Insert(ctx, MarksTable, chconn.Strings("key", keys...), chconn.Numbers("n", numbers...),
		chconn.Numbers("shard", slices.Repeat([]uint64{uint64(s.Number)}, len(keys))...))
}

// alignment makes one server's objects those of another. They are known by their UUIDs, which the copies get too.
type alignment struct {
	from, to *chconn.Pool
	// has is kept up to date.
	has map[tailrace.Name]string
}

// identity is an object's UUID. The Keeper table goes by its name, since Keeper counts the servers that show it by their tables' UUIDs.
const identity = "if(engine = 'KeeperMap', name, toString(uuid))"

type object struct {
	name tailrace.Name
	uuid string
}

// listObjects returns those of some pipelines and those that all share, with tables before views.
func listObjects(ctx context.Context, server *chconn.Pool, pipelines []string, condition string) (all []object, _ error) {
	rows, err := server.QueryWith(ctx, "SELECT database, name, "+identity+" FROM system.tables WHERE "+
		"database IN (SELECT name FROM system.databases WHERE engine = 'Atomic' AND name != 'system') AND "+condition+
		" AND if(JSONHas(comment, 'tailrace'), JSONExtractString(comment, 'pipeline') IN ("+chconn.List(pipelines, chconn.Literal)+"), database = '"+Database+"')"+
		" ORDER BY engine = 'View', database, name")
	for _, row := range rows {
		all = append(all, object{tailrace.Name{Database: row[0], Table: row[1]}, row[2]})
	}
	return all, err
}

func (a *alignment) run(ctx context.Context, pipelines []string) error {
	listing, cancel := context.WithTimeout(ctx, followerPatience)
	defer cancel()
	theirs, err := listObjects(listing, a.to, pipelines, "1")
	if err != nil {
		return err
	}
	// A table that is not replicated is for the written replica alone.
	wanted, err := listObjects(ctx, a.from, pipelines, "(NOT endsWith(engine, 'MergeTree') OR startsWith(engine, 'Replicated') OR (database, name) = ('"+
		MarksTable.Database+"', '"+MarksTable.Table+"'))")
	if err != nil {
		return err
	}
	a.has = map[tailrace.Name]string{}
	for _, o := range theirs {
		a.has[o.name] = o.uuid
	}
	for _, step := range []func(context.Context, object) error{a.move, a.create} {
		for _, o := range wanted {
			if a.has[o.name] == o.uuid {
				continue
			}
			if err := step(ctx, o); err != nil {
				return fmt.Errorf("give it %s: %w", o.name, err)
			}
		}
	}
	for _, o := range wanted {
		delete(a.has, o.name)
	}
	delete(a.has, ProgressTable)
	for name := range a.has {
		if err := a.to.Exec(ctx, "", "DROP TABLE IF EXISTS "+chconn.QuoteName(name)); err != nil {
			return fmt.Errorf("drop %s: %w", name, err)
		}
	}
	return nil
}

// move gives an object its name, if the server has it under another.
func (a *alignment) move(ctx context.Context, o object) error {
	for name, uuid := range a.has {
		if uuid != o.uuid {
			continue
		}
		statement := "RENAME TABLE " + chconn.QuoteName(name) + " TO " + chconn.QuoteName(o.name)
		delete(a.has, name)
		if other, occupied := a.has[o.name]; occupied {
			statement, a.has[name] = "EXCHANGE TABLES "+chconn.QuoteName(name)+" AND "+chconn.QuoteName(o.name), other
		}
		a.has[o.name] = o.uuid
		if err := a.createDatabase(ctx, o.name.Database); err != nil {
			return err
		}
		return a.to.Exec(ctx, "", statement)
	}
	return nil
}

// create replaces only what is ours, and never progress, which would be that of a pipeline with no cluster.
func (a *alignment) create(ctx context.Context, o object) error {
	rows, err := a.from.QueryWith(ctx, fmt.Sprintf("SELECT create_table_query FROM system.tables WHERE database = %s AND name = %s AND %s = %s "+
		"SETTINGS show_table_uuid_in_table_create_query_if_not_nil = %t",
		chconn.Literal(o.name.Database), chconn.Literal(o.name.Table), identity, chconn.Literal(o.uuid), o.uuid != o.name.Table))
	if err != nil || len(rows) == 0 { // whoever has just moved it aligns next
		return err
	}
	if err := a.createDatabase(ctx, o.name.Database); err != nil {
		return err
	}
	statement := rows[0][0]
	if _, occupied := a.has[o.name]; occupied && o.name != ProgressTable {
		statement = "CREATE OR REPLACE" + strings.TrimPrefix(statement, "CREATE")
	}
	return a.to.Exec(ctx, "", statement)
}

func (a *alignment) createDatabase(ctx context.Context, name string) error {
	rows, err := a.from.QueryWith(ctx, "SELECT any(comment) FROM system.databases WHERE name = "+chconn.Literal(name))
	if err != nil {
		return err
	}
	return a.to.Exec(ctx, "", "CREATE DATABASE IF NOT EXISTS "+chconn.Quote(name)+" COMMENT "+chconn.Literal(rows[0][0]))
}
