package servers

import (
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"testing"

	"github.com/tailrace-io/tailrace/internal/base/daemon"
)

// A ProxyOption configures [Proxy] and [StartProxy].
type ProxyOption func(*proxyConfig)

type proxyConfig struct{ certs *Certificates }

// ProxyTLS makes clients speak TLS to the proxy, which shows them the server's certificate and
// speaks plainly to its target. That suits ClickHouse; for MySQL there is [MySQLTLS].
func ProxyTLS(certs Certificates) ProxyOption {
	return func(c *proxyConfig) { c.certs = &certs }
}

// A ProxyServer passes TCP connections on to a target, and breaks them on request.
type ProxyServer struct {
	listener net.Listener
	tls      *tls.Config
	workers  sync.WaitGroup

	mu       sync.Mutex
	targets  []string
	choice   *rand.Rand
	open     context.Context // ends at the next Cut
	cut      context.CancelFunc
	flowing  chan struct{} // closed unless the proxy is frozen
	frozen   bool
	refusing bool
}

// Proxy starts a proxy to the host and port target, which lasts until the test ends. It fails the
// test if it cannot.
func Proxy(t testing.TB, target string, opts ...ProxyOption) *ProxyServer {
	t.Helper()
	p, err := StartProxy(target, opts...)
	return untilTestEnds(t, p, err)
}

// StartProxy starts a proxy to the host and port target. The caller must call Close.
func StartProxy(target string, opts ...ProxyOption) (*ProxyServer, error) {
	var config proxyConfig
	for _, opt := range opts {
		opt(&config)
	}
	p := &ProxyServer{targets: []string{target}, choice: rand.New(rand.NewPCG(1, 1)), flowing: make(chan struct{})}
	if config.certs != nil {
		pair, err := tls.LoadX509KeyPair(config.certs.ServerCert, config.certs.ServerKey)
		if err != nil {
			return nil, fmt.Errorf("start proxy: %w", err)
		}
		p.tls = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	var err error
	if p.listener, err = net.Listen("tcp", daemon.Loopback(0)); err != nil {
		return nil, fmt.Errorf("start proxy: %w", err)
	}
	close(p.flowing)
	p.open, p.cut = context.WithCancel(context.Background())
	p.workers.Go(p.accept)
	return p, nil
}

// Addr returns the host and port that clients connect to.
func (p *ProxyServer) Addr() string { return p.listener.Addr().String() }

// Cut drops every open connection: nothing sent on one after it returns gets through. New
// connections are served as before.
func (p *ProxyServer) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
	p.open, p.cut = context.WithCancel(context.Background())
}

// Redirect passes new connections on to another host and port, as after a failover, or to any of several. Open ones go on.
func (p *ProxyServer) Redirect(targets ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.targets = targets
}

// Refuse sets whether new connections are reset as soon as they are made. Open ones go on.
func (p *ProxyServer) Refuse(refuse bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing = refuse
}

// Freeze sets whether the proxy plays a silent peer: connections, old and new, stay open, but
// neither data nor a hang-up passes. What was held back is delivered afterwards.
func (p *ProxyServer) Freeze(freeze bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case freeze && !p.frozen:
		p.flowing = make(chan struct{})
	case !freeze && p.frozen:
		close(p.flowing)
	}
	p.frozen = freeze
}

// Close drops every connection and stops listening.
func (p *ProxyServer) Close() error {
	_ = p.listener.Close() // fails only when closed already
	p.Refuse(true)
	p.Cut()
	p.workers.Wait()
	return nil
}

func (p *ProxyServer) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		open, refusing := p.open, p.refusing
		p.mu.Unlock()
		if refusing {
			_ = client.(*net.TCPConn).SetLinger(0)
			_ = client.Close()
			continue
		}
		p.workers.Go(func() { p.serve(open, client) })
	}
}

// serve relays one connection until either side ends it, or ctx ends.
func (p *ProxyServer) serve(ctx context.Context, client net.Conn) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	if !p.awaitFlow(ctx) {
		return
	}
	p.mu.Lock()
	target := p.targets[p.choice.IntN(len(p.targets))]
	p.mu.Unlock()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	front := client
	if p.tls != nil {
		front = tls.Server(client, p.tls)
	}
	p.workers.Go(func() {
		defer hangUp()
		p.relay(ctx, server, front)
	})
	p.relay(ctx, front, server)
}

func (p *ProxyServer) relay(ctx context.Context, to, from net.Conn) {
	buffer := make([]byte, 64<<10)
	for {
		n, readErr := from.Read(buffer)
		if !p.awaitFlow(ctx) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}

// awaitFlow waits while the proxy is frozen, and reports whether the connection is still wanted.
func (p *ProxyServer) awaitFlow(ctx context.Context) bool {
	p.mu.Lock()
	flowing := p.flowing
	p.mu.Unlock()
	select {
	case <-flowing:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
