package chconn

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// never is a time-out that does not pass, since an ALTER may rightly be silent for hours. clickhouse-go takes 0 for its default.
const never = 100 * 365 * 24 * time.Hour

// session is a connection of clickhouse-go's. That lends none from its pool, so each has a pool to itself which connects
// only once. It is thus known which server a statement goes to.
type session struct {
	clickhouse.Conn
	// address is that of its route.
	address string
}

// errSpent says that a session has lost its connection, and has sent nothing.
var errSpent = errors.New("the connection has ended")

func (s *session) close() { _ = s.Close() }

func (s *session) identify(ctx context.Context) (identity string, err error) {
	err = s.QueryRow(withoutDeadline{ctx}, identityQuery).Scan(&identity)
	return identity, err
}

// openSession makes a first connection only to find the address and the release, since clickhouse-go has the server
// refuse any setting which that does not know.
func (p *Pool) openSession(ctx context.Context) (*session, error) {
	first, err := p.dial(ctx)
	if err != nil {
		return nil, err
	}
	first.close()
	s, err := seek(ctx, first.Address, func(address string) (*session, error) {
		conn, err := clickhouse.Open(p.sessionOptions(address, first))
		return &session{conn, first.Address}, err
	})
	if _, told := errors.AsType[*dialError](err); err != nil && !told {
		err = &dialError{first.Address, plain(err)}
	}
	return s, err
}

func (p *Pool) sessionOptions(address string, like *bulkConn) *clickhouse.Options {
	var dialled atomic.Bool
	options := &clickhouse.Options{
		DialTimeout: never, ReadTimeout: never, ConnMaxLifetime: never, MaxIdleConns: 1, MaxOpenConns: 1, Settings: clickhouse.Settings{},
		ClientInfo: clickhouse.ClientInfo{Products: []struct{ Name, Version string }{{"tailrace", "1"}}},
		DialStrategy: func(ctx context.Context, _ int, options *clickhouse.Options, dial clickhouse.Dial) (result clickhouse.DialResult, _ error) {
			if dialled.Swap(true) {
				return result, errSpent
			}
			result, err := p.handshake(ctx, address, options, dial)
			if err != nil {
				return result, &dialError{address, plain(err)}
			}
			return result, nil
		},
	}
	server := like.ServerInfo()
	for _, setting := range settingsFor(server.Major, server.Minor, like.Settings) {
		options.Settings[setting.Key] = setting.Value
	}
	if !like.socket.isLoopback() {
		options.Compression = &clickhouse.Compression{Method: clickhouse.CompressionLZ4}
	}
	return options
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
