package chconn

import (
	"context"
	"errors"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/tailrace-io/tailrace/internal/base/retry"
)

// ErrHeld says that someone else holds a lock.
var ErrHeld = errors.New("the lock is held")

// Lock is a query that runs under a fixed id until it is released. The server allows one such query at a time, and
// ends it within a moment when the holder's connection closes, so a lock never outlives a killed process.
type Lock struct {
	release context.CancelFunc
	lost    chan struct{}
}

// Lock waits for the lock with an id. The context bounds only the waiting.
func (p *Pool) Lock(ctx context.Context, id string) (*Lock, error) {
	for {
		lock, err := p.TryLock(ctx, id)
		if !errors.Is(err, ErrHeld) {
			return lock, err
		}
		if err := retry.Sleep(ctx, 50*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// TryLock takes the lock with the given id, or returns ErrHeld. The context bounds only the taking.
func (p *Pool) TryLock(ctx context.Context, id string) (*Lock, error) {
	holding, release := context.WithCancel(context.WithoutCancel(ctx))
	l, taken := &Lock{release: release, lost: make(chan struct{})}, make(chan struct{})
	own := clickhouse.Settings{"max_block_size": 1, "replace_running_query": 0, "max_threads": 1, "log_queries": 0}
	var err error
	go func() {
		defer close(l.lost)
		err = p.statement(holding, id, own, func(ctx context.Context, conn clickhouse.Conn) error {
			rows, err := conn.Query(ctx, "SELECT sleepEachRow(0.2) FROM system.numbers")
			if err != nil {
				return err
			}
			close(taken)
			return rows.Close() // which reads to the end
		})
	}()
	select {
	case <-taken:
		return l, nil
	case <-ctx.Done():
		l.Release()
		return nil, ctx.Err()
	case <-l.lost:
		release()
		if Code(err) == int(proto.ErrQueryWithSameIDIsAlreadyRunning) || err == nil {
			return nil, ErrHeld
		}
		return nil, err
	}
}

// Lost reports whether the lock has gone, with its connection or its server.
func (l *Lock) Lost() bool {
	select {
	case <-l.lost:
		return true
	default:
		return false
	}
}

// Release lets the lock go. It may be nil.
func (l *Lock) Release() {
	if l != nil {
		l.release()
		<-l.lost
	}
}
