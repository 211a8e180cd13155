// Package mysqlconn is a MySQL session that hands out the server's packets without copying them. go-mysql does the
// handshake, with its authentication methods and TLS; what follows is read here, since the copy and the binlog are
// decoded straight from the receive buffer.
package mysqlconn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tailrace-io/tailrace/internal/base/endpoint"
)

const (
	connectTimeout = 6 * time.Second
	// answerTimeout is how long a server may stay silent within a query before it is taken for dead.
	answerTimeout = 60 * time.Second
)

// session makes results independent of the server's defaults. Without lock_wait_timeout a query would wait a year
// behind DDL, and net_write_timeout lets a slow warehouse hold a result back.
const session = "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES', autocommit = 1, " +
	"lock_wait_timeout = 10, net_write_timeout = 3600, wait_timeout = 86400, sql_auto_is_null = 0, " +
	"sql_big_selects = 1, sql_select_limit = 18446744073709551615, sql_quote_show_create = 1"

// Conn is one session. It is not safe for concurrent use, except for Close. After an error that [Code] gives no
// number for, it is closed.
type Conn struct {
	client *client.Conn
	socket net.Conn
	in     receiver
	// Timeout is how long the server may stay silent within a query.
	Timeout time.Duration
}

// Dial opens a session in UTF-8 and UTC.
func Dial(ctx context.Context, to endpoint.Endpoint) (*Conn, error) {
	c, err := dial(ctx, to)
	if err != nil {
		return nil, fmt.Errorf("connect to MySQL at %s: %w", to.Address, err)
	}
	unlimited := ", max_execution_time = 0"
	if c.MariaDB() {
		unlimited = ", max_statement_time = 0"
	}
	if err := c.Exec(ctx, session+unlimited, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ"); err != nil {
		c.Close()
		return nil, fmt.Errorf("set up a session at %s: %w", to.Address, err)
	}
	return c, nil
}

func dial(ctx context.Context, to endpoint.Endpoint) (*Conn, error) {
	password, err := to.Password()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", to.Address)
	if err != nil {
		return nil, err
	}
	return logIn(ctx, socket, to, password)
}

// logIn makes a session of a socket, or closes that.
func logIn(ctx context.Context, socket net.Conn, to endpoint.Endpoint, password string) (c *Conn, err error) {
	disarm := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer func() {
		if recover() != nil { // go-mysql indexes into a greeting without checking its length
			err = ErrNotMySQL
		}
		if !disarm() {
			c, err = nil, fmt.Errorf("no MySQL greeting came: %w", ctx.Err())
		}
		if err != nil {
			_ = socket.Close()
		}
	}()
	h, err := greet(socket, to)
	if err != nil {
		return nil, err
	}
	opened := func(context.Context, string, string) (net.Conn, error) { return h, nil }
	cl, err := client.ConnectWithDialer(ctx, "tcp", to.Address, to.User, password, "", opened, func(cl *client.Conn) error {
		cl.UnsetCapability(mysql.CLIENT_DEPRECATE_EOF)
		cl.UnsetCapability(mysql.CLIENT_QUERY_ATTRIBUTES)
		cl.SetAttributes(map[string]string{"program_name": "tailrace"})
		cl.SetTLSConfig(h.tls)
		return cl.SetCollation("utf8mb4_general_ci")
	})
	if refusal := (*mysql.MyError)(nil); errors.As(err, &refusal) {
		return nil, refusal
	} else if err != nil {
		return nil, cmp.Or(h.refusal, err)
	}
	c = &Conn{client: cl, socket: socket, in: receiver{from: socket}, Timeout: answerTimeout}
	if h.tls != nil {
		c.in.from = cl.Conn.Conn
	}
	return c, nil
}

// MariaDB reports whether the server is MariaDB.
func (c *Conn) MariaDB() bool { return strings.Contains(c.client.GetServerVersion(), "MariaDB") }

// Close ends the session, and makes any call in progress fail.
func (c *Conn) Close() {
	if c != nil {
		_ = c.socket.Close()
	}
}

// Quit says goodbye before closing, so that the server logs no aborted connection.
func (c *Conn) Quit() {
	if c != nil {
		_ = c.Send(mysql.COM_QUIT, nil)
		c.Close()
	}
}

// Send starts a command.
func (c *Conn) Send(command byte, payload []byte) error {
	c.client.ResetSequence()
	if err := c.socket.SetWriteDeadline(time.Now().Add(c.Timeout)); err != nil {
		return err
	}
	return c.client.WritePacket(append([]byte{0, 0, 0, 0, command}, payload...))
}

// Code returns the number of an error that the server sent, and 0 for any other.
func Code(err error) int {
	if refusal := (*mysql.MyError)(nil); errors.As(err, &refusal) {
		return int(refusal.Code)
	}
	return 0
}

// Denied reports whether the server refused a statement for want of a privilege.
func Denied(err error) bool {
	switch Code(err) {
	case mysql.ER_DBACCESS_DENIED_ERROR, mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_COLUMNACCESS_DENIED_ERROR,
		mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR:
		return true
	}
	return false
}
