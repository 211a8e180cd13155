// Package chddl is the one way to define and change tables in ClickHouse.
//
// It has all that depends on how many servers there are: the engine of a table, where a statement runs, a lock among
// writers, and the barrier behind inserts. Its callers say what a table is to be, and name no engine or server. The
// progress store keeps its own table and lease.
package chddl

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// Server changes the tables of one ClickHouse server. It is safe for concurrent use.
type Server struct {
	pool    *chconn.Pool
	noFsync bool
	queryID string
}

// New returns the server that a pool connects to. With noFsync, its new tables acknowledge what a power cut could still lose.
func New(pool *chconn.Pool, noFsync bool) Server { return Server{pool: pool, noFsync: noFsync} }

// Serial returns a server that refuses a statement while another runs under the same id. So one whose connection was
// lost has ended before it, or the next, is sent again, even by another process.
func (s Server) Serial(id string) Server {
	s.queryID = id
	return s
}

// Exec runs statements that change tables, or move rows between them, up to the first that fails.
func (s Server) Exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if err := s.pool.Exec(ctx, s.queryID, statement); err != nil {
			return err
		}
	}
	return nil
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

// Lock is held until it is released or lost. It never outlives its process.
type Lock interface {
	Lost() bool
	Release()
}

// Lock waits for the lock with an id. The context bounds only the waiting.
func (s Server) Lock(ctx context.Context, id string) (Lock, error) {
	for {
		lock, err := s.pool.TryLock(ctx, id)
		if err == nil {
			return lock, nil
		}
		if errors.Is(err, chconn.ErrHeld) {
			err = retry.Sleep(ctx, 50*time.Millisecond)
		}
		if err != nil {
			return nil, err
		}
	}
}

// AwaitInserts returns once the inserts that began under a table's name before now are over.
func (s Server) AwaitInserts(ctx context.Context, table tailrace.Name) error {
	for began := time.Now(); ; {
		running, err := s.pool.Query(ctx, fmt.Sprintf("SELECT query_id FROM system.processes WHERE startsWith(query, %s) AND elapsed >= %f",
			chconn.Literal("INSERT INTO "+chconn.QuoteName(table)), time.Since(began).Seconds()))
		if err != nil || len(running) == 0 {
			return err
		}
		if err := retry.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}
