package chconn

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"
	"golang.org/x/time/rate"

	"github.com/tailrace-io/tailrace/internal/base/endpoint"
)

// watchEvery is how often a long query is looked for on the server.
const watchEvery = 10 * time.Second

// Pool is a set of connections to one server. It is safe for concurrent use, and connects only when it is used.
type Pool struct {
	to          endpoint.Endpoint
	viewsFailed rate.Sometimes
	// identity tells the server from others, where it has several addresses.
	identity atomic.Pointer[string]
	// route, where it is set, takes the place of the addresses.
	route  func(context.Context) (Route, error)
	closed atomic.Bool

	mu sync.Mutex
	// These are the idle connections.
	sessions []*session
	idle     []*bulkConn
	// routed is the address that route last gave.
	routed string
}

// New returns a pool for a server.
func New(to endpoint.Endpoint) *Pool {
	return &Pool{to: to, viewsFailed: rate.Sometimes{Interval: time.Minute}}
}

// Route is where a new connection goes, and the settings that it has beside the usual ones.
type Route struct {
	Address  string
	Settings []ch.Setting
}

// NewRouted returns a pool that asks before each new connection. It keeps none to an address that it has left.
func NewRouted(to endpoint.Endpoint, route func(context.Context) (Route, error)) *Pool {
	p := New(to)
	p.route = route
	return p
}

// Address returns where the pool's connections go. A routed pool has none before its first.
func (p *Pool) Address() string {
	if p.route == nil {
		return p.to.Address
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.routed
}

// Close closes the idle connections, and the others as they come back.
func (p *Pool) Close() {
	p.closed.Store(true)
	p.DropIdle()
}

// supervise runs a query under an id, or under a new one. It gives up when the server no longer knows of the query,
// however long that takes.
func (p *Pool) supervise(ctx context.Context, id string, run func(ctx context.Context, id string) error) error {
	if id == "" {
		id = rand.Text()
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(watchEvery, func() { p.watch(ctx, id, cancel) }).Stop()
	err := run(ctx, id)
	if _, unsent := errors.AsType[*dialError](err); err == nil || unsent {
		return err
	}
	err = plain(err)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case Code(err) != 0 || errors.Is(err, errCut):
		return err
	}
	p.DropIdle() // they most likely went the same way
	return fmt.Errorf("the connection to ClickHouse at %s was lost: %w", p.Address(), err)
}

// watch cancels a query that the server twice in a row does not list. A deadline would not do, since an ALTER may
// rightly be silent for hours.
func (p *Pool) watch(ctx context.Context, id string, cancel context.CancelCauseFunc) {
	for missed := 0; missed < 2; {
		asking, done := context.WithTimeout(ctx, connectTimeout)
		if running, _ := p.Running(asking, id); running {
			missed = 0
		} else {
			missed++
		}
		<-asking.Done()
		done()
		if ctx.Err() != nil {
			return
		}
	}
	p.DropIdle()
	cancel(fmt.Errorf("ClickHouse at %s has stopped answering", p.Address()))
}

// Running reports whether a query with the given id is running.
func (p *Pool) Running(ctx context.Context, id string) (bool, error) {
	rows, err := p.Query(ctx, "SELECT query_id FROM system.processes WHERE query_id = "+Literal(id))
	return len(rows) > 0, err
}

// Error is an error that the server sent.
type Error struct {
	Code    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("ClickHouse: %s (code %d)", e.Message, e.Code) }

// Code returns the number of an error that the server sent, and 0 for any other.
func Code(err error) int {
	if e := (*Error)(nil); errors.As(err, &e) {
		return e.Code
	}
	return 0
}

// Missing reports whether an error says that a table or its database does not exist.
func Missing(err error) bool {
	code := proto.Error(Code(err))
	return code == proto.ErrUnknownTable || code == proto.ErrUnknownDatabase
}

// plain strips an exception of what the driver wraps it in.
func plain(err error) error {
	if e, ok := errors.AsType[*clickhouse.Exception](err); ok {
		return &Error{Code: int(e.Code), Message: oneLine(e.Message)}
	}
	if e, ok := ch.AsException(err); ok {
		return &Error{Code: int(e.Code), Message: oneLine(e.Message)}
	}
	return err
}

// oneLine keeps the later lines too, since a reason may come only there.
func oneLine(message string) string {
	message = strings.ReplaceAll(strings.TrimSpace(strings.TrimPrefix(message, "DB::Exception: ")), "\n", " ")
	const most = 600
	if len(message) > most {
		message = strings.ToValidUTF8(message[:most], "") + "…"
	}
	return strings.TrimRight(message, ". ")
}
