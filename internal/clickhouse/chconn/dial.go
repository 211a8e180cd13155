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
)

const (
	// connectTimeout is for each address.
	connectTimeout = 6 * time.Second
)

// bulkConn is a connection of ch-go's.
type bulkConn struct {
	*ch.Client
	Route
	socket *socket
}

func (c *bulkConn) close() { c.socket.close() }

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
	return seek(ctx, route.Address, func(address string) (*bulkConn, error) { return p.connectBulk(ctx, address, route) })
}

func (p *Pool) connectBulk(ctx context.Context, address string, route Route) (*bulkConn, error) {
	password, err := p.to.Password()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	s, err := p.dialSocket(ctx, address)
	if err != nil {
		return nil, err
	}
	options := ch.Options{User: p.to.User, Password: password, Database: p.to.Database, ClientName: "tailrace", ReadTimeout: ch.NoTimeout}
	if !s.isLoopback() {
		options.Compression = ch.CompressionLZ4
	}
	defer context.AfterFunc(ctx, s.close)()
	client, err := ch.Connect(ctx, s.Conn, options)
	c := &bulkConn{client, route, s}
	if err == nil && p.route == nil && route.Address != p.to.Address {
		err = p.checkIdentity(ctx, c)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return c, nil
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
