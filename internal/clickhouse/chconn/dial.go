package chconn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"
)

const (
	// connectTimeout is for each address.
	connectTimeout = 6 * time.Second
	// never is a time-out that does not pass. clickhouse-go takes 0 for its default.
	never = 100 * 365 * 24 * time.Hour
)

// bulkConn is a connection of ch-go's.
type bulkConn struct {
	*ch.Client
	Route
	socket *socket
}

// dialError says that no query was sent.
type dialError struct {
	address string
	cause   error
}

func (e *dialError) Error() string {
	if e.address == "" {
		return e.cause.Error()
	}
	return fmt.Sprintf("connect to ClickHouse at %s: %v", e.address, e.cause)
}

func (e *dialError) Unwrap() error { return e.cause }

// dial connects to the first address that answers.
func (p *Pool) dial(ctx context.Context) (*bulkConn, error) {
	if p.route != nil {
		return p.dialRouted(ctx)
	}
	var failures error
	for address := range strings.SplitSeq(p.to.Address, ",") {
		c, err := p.dialBulk(ctx, Route{Address: address})
		if err == nil {
			return c, nil
		}
		err = &dialError{address, plain(err)}
		if failures != nil {
			err = fmt.Errorf("%w; %w", failures, err)
		}
		failures = err
	}
	return nil, failures
}

func (p *Pool) dialRouted(ctx context.Context) (*bulkConn, error) {
	route, err := p.route(ctx)
	if err != nil {
		return nil, &dialError{cause: err}
	}
	p.mu.Lock()
	moved := p.routed != "" && p.routed != route.Address
	p.routed = route.Address
	p.mu.Unlock()
	if moved {
		p.DropIdle()
	}
	c, err := p.dialBulk(ctx, route)
	if err != nil {
		return nil, &dialError{route.Address, plain(err)}
	}
	return c, nil
}

func (p *Pool) dialBulk(ctx context.Context, route Route) (*bulkConn, error) {
	password, err := p.to.Password()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	s, err := p.dialSocket(ctx, route.Address)
	if err != nil {
		return nil, err
	}
	options := ch.Options{User: p.to.User, Password: password, Database: p.to.Database, ClientName: "tailrace", ReadTimeout: ch.NoTimeout}
	if !s.isLoopback() {
		options.Compression = ch.CompressionLZ4
	}
	defer context.AfterFunc(ctx, s.close)()
	client, err := ch.Connect(ctx, s.Conn, options)
	if err == nil && p.route == nil && route.Address != p.to.Address {
		err = p.checkIdentity(ctx, client)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return &bulkConn{client, route, s}, nil
}

// Identity is an expression that tells a server from any other. The embedded engine has no UUID.
const Identity = "if(empty(serverUUID()), concat(hostName(), ':', toString(tcpPort())), toString(serverUUID()))"

// checkIdentity returns an error unless a connection leads to the server that the pool first reached.
func (p *Pool) checkIdentity(ctx context.Context, client *ch.Client) error {
	const query = "SELECT " + Identity + " SETTINGS offset = 0"
	var identity proto.ColStr
	if err := client.Do(ctx, ch.Query{Body: query, Result: proto.Results{{Data: &identity}}}); err != nil {
		return err
	} else if identity.Rows() != 1 {
		return errors.New("it does not say which server it is")
	}
	found := identity.Row(0)
	p.identity.CompareAndSwap(nil, &found)
	if *p.identity.Load() != found {
		return errors.New("it is another server than was reached before; all addresses of the URL must lead to one, unless warehouse.cluster is set")
	}
	return nil
}

// openStatements returns a pool of clickhouse-go's. Its own time-outs are off, since an ALTER may rightly be silent for hours.
func (p *Pool) openStatements() (clickhouse.Conn, error) {
	return clickhouse.Open(&clickhouse.Options{
		DialStrategy: p.dialStatements, DialTimeout: never, ReadTimeout: never, ConnMaxLifetime: never,
		MaxIdleConns: maxIdle, MaxOpenConns: 1 << 20,
		ClientInfo: clickhouse.ClientInfo{Products: []struct{ Name, Version string }{{"tailrace", "1"}}},
	})
}

// dialStatements makes a connection for clickhouse-go. That has the server refuse any setting which it does not know,
// and does not tell the release of the connection that a statement gets. So a first handshake finds the address and
// the release, and the connection keeps the settings for that.
func (p *Pool) dialStatements(ctx context.Context, _ int, shared *clickhouse.Options, dial clickhouse.Dial) (result clickhouse.DialResult, _ error) {
	first, err := p.dial(ctx)
	if err != nil {
		return result, err
	}
	first.socket.close()
	options, server := *shared, first.ServerInfo()
	options.Settings = clickhouse.Settings{}
	for _, setting := range settingsFor(server.Major, server.Minor, first.Settings) {
		options.Settings[setting.Key] = setting.Value
	}
	if !first.socket.isLoopback() {
		options.Compression = &clickhouse.Compression{Method: clickhouse.CompressionLZ4}
	}
	result, err = p.handshake(ctx, first.Address, &options, dial)
	if err != nil {
		return result, &dialError{first.Address, plain(err)}
	}
	return result, nil
}

// handshake ends with ctx, which that of clickhouse-go does not.
func (p *Pool) handshake(ctx context.Context, address string, options *clickhouse.Options, dial clickhouse.Dial) (result clickhouse.DialResult, _ error) {
	password, err := p.to.Password()
	if err != nil {
		return result, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	s, err := p.dialSocket(ctx, address)
	if err != nil {
		return result, err
	}
	defer context.AfterFunc(ctx, s.close)()
	options.Auth = clickhouse.Auth{Username: p.to.User, Password: password, Database: p.to.Database}
	options.DialContext = func(context.Context, string) (net.Conn, error) { return s, nil }
	result, err = dial(ctx, address, options)
	if err != nil {
		s.close()
	}
	return result, err
}

// socket is a TCP connection, with TLS over it if that is asked for. Its methods mend what clickhouse-go does with one.
type socket struct {
	net.Conn
	tcp net.Conn
}

func (p *Pool) dialSocket(ctx context.Context, address string) (*socket, error) {
	to := p.to
	to.Address = address
	secure, err := to.TLSConfig()
	if err != nil {
		return nil, err
	}
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if secure != nil {
		return &socket{tls.Client(tcp, secure), tcp}, nil
	}
	return &socket{tcp, tcp}, nil
}

func (s *socket) isLoopback() bool {
	peer, ok := s.RemoteAddr().(*net.TCPAddr)
	return ok && peer.IP.IsLoopback()
}

func (s *socket) close() { _ = s.tcp.Close() }

// Close never fails. After an error clickhouse-go would not wait for its reader, which may then send on a closed channel.
func (s *socket) Close() error {
	s.close()
	return nil
}

// Write gives up on a server that has stopped taking a statement, since no context interrupts the sending of one.
func (s *socket) Write(data []byte) (written int, _ error) {
	for chunk := range slices.Chunk(data, 64<<10) {
		_ = s.SetWriteDeadline(time.Now().Add(watchEvery)) // the write fails too
		n, err := s.Conn.Write(chunk)
		written += n
		if err != nil {
			s.close()
			return written, err
		}
	}
	return written, nil
}

// SyscallConn lets the pool see that the server has closed an idle connection.
func (s *socket) SyscallConn() (syscall.RawConn, error) {
	raw, ok := s.tcp.(syscall.Conn)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	return raw.SyscallConn()
}
