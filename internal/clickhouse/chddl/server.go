// Package chddl is the one way to define and change tables in ClickHouse.
//
// It has all that depends on how many servers there are: the engine of a table, where a statement runs, a lock among
// writers, and the barrier behind inserts. Its callers say what a table is to be, and name no engine or server.
package chddl

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
)

// Server changes the tables of all shards, or of one. It is safe for concurrent use.
type Server struct {
	cluster *cluster.Cluster
	// only is nil for all shards.
	only    *cluster.Shard
	noFsync bool
	queryID string
}

// New returns a server for all shards. With noFsync, its new tables acknowledge what a power cut could still lose.
func New(c *cluster.Cluster, noFsync bool) Server { return Server{cluster: c, noFsync: noFsync} }

// On returns a server for one shard.
func (s Server) On(shard *cluster.Shard) Server {
	s.only = shard
	return s
}

// First returns a server for the shard that has the tables which are not spread.
func (s Server) First() Server { return s.On(s.cluster.First()) }

// InTurn calls a function with a server for each of its shards, up to the first that fails. What depends on the state of a
// table goes through it, since an earlier try may have reached only some.
func (s Server) InTurn(ctx context.Context, do func(Server) error) error {
	if s.only != nil {
		return do(s)
	}
	return s.cluster.InTurn(ctx, func(shard *cluster.Shard) error { return do(s.On(shard)) })
}

func (s Server) each(ctx context.Context, do func(*cluster.Shard) error) error {
	if s.only != nil {
		return do(s.only)
	}
	return s.cluster.Each(ctx, do)
}

// Query returns the rows that its shards give, one after another.
func (s Server) Query(ctx context.Context, query string) ([][]string, error) {
	if s.only != nil {
		return s.only.Query(ctx, query)
	}
	return s.cluster.Query(ctx, query)
}

// Serial returns a server that refuses a statement while another runs under the same id. So one whose connection was
// lost has ended before it, or the next, is sent again, even by another process.
func (s Server) Serial(id string) Server {
	s.queryID = id
	return s
}

// Exec runs statements that change tables, or move rows between them, up to the first that fails. Each has ended on all
// shards before the next begins.
func (s Server) Exec(ctx context.Context, statements ...string) error {
	defer s.cluster.Changed()
	for _, statement := range statements {
		if err := s.each(ctx, func(shard *cluster.Shard) error { return shard.Exec(ctx, s.queryID, statement) }); err != nil {
			return err
		}
	}
	return nil
}

// Mode says what becomes of a table that has the name of a new one.
type Mode string

// The modes.
const (
	Refuse  Mode = "CREATE TABLE"
	Keep    Mode = "CREATE TABLE IF NOT EXISTS"
	Replace Mode = "CREATE OR REPLACE TABLE"
)

// Create makes a table, on each replica that can be reached.
func (s Server) Create(ctx context.Context, mode Mode, name tailrace.Name, t Table) error {
	shape, err := s.cluster.Shape(ctx)
	if err != nil {
		return err
	}
	statement := string(mode) + " " + chconn.QuoteName(name) + " "
	if shape.Service != "" { // even if it is Scratch, since another replica would have it empty
		return s.Exec(ctx, statement+t.replicatedDefinition(shape.Service.EnginePrefix()))
	} else if !shape.Replicated || t.Scratch {
		return s.Exec(ctx, statement+t.Definition())
	}
	return s.each(ctx, func(shard *cluster.Shard) error {
		// Its path has the UUID, and so is another on each shard, and for each table that has had the name.
		definition := t.replicatedDefinition("Replicated", chconn.Literal(cluster.TablePaths+"{uuid}"), "'{replica}'")
		err := s.On(shard).Exec(ctx, statement+"UUID '"+uuid.NewString()+"' "+definition)
		shard.Align(ctx) // or else an insert would find no quorum
		return err
	})
}

// Drop drops those of some tables and views that exist. The server removes their files later.
func (s Server) Drop(ctx context.Context, names ...tailrace.Name) error {
	return s.drop(ctx, names, "")
}

// DropSync is [Server.Drop], and returns once the files are gone.
func (s Server) DropSync(ctx context.Context, names ...tailrace.Name) error {
	return s.drop(ctx, names, " SYNC")
}

func (s Server) drop(ctx context.Context, names []tailrace.Name, mode string) error {
	for _, name := range names {
		if err := s.Exec(ctx, "DROP TABLE IF EXISTS "+chconn.QuoteName(name)+mode); err != nil {
			return fmt.Errorf("drop %s: %w", name, err)
		}
	}
	return nil
}

// EndMutations ends those that meet a condition on system.mutations, and leaves each part as it is by then.
func (s Server) EndMutations(ctx context.Context, where string) error {
	return s.Exec(ctx, "KILL MUTATION WHERE "+where+" FORMAT Null")
}

// Lock waits for the lock with an id, which never outlives its process. The context bounds only the waiting.
func (s Server) Lock(ctx context.Context, id string) (*chconn.Lock, error) {
	return s.cluster.First().Lock(ctx, id)
}

// AwaitInserts returns once the inserts that began under a table's name before now are over.
func (s Server) AwaitInserts(ctx context.Context, table tailrace.Name) error {
	for began := time.Now(); ; {
		running, err := s.Query(ctx, fmt.Sprintf("SELECT query_id FROM system.processes WHERE startsWith(query, %s) AND elapsed >= %f",
			chconn.Literal("INSERT INTO "+chconn.QuoteName(table)), time.Since(began).Seconds()))
		if err != nil || len(running) == 0 {
			return err
		}
		if err := retry.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}
