package chconn

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
)

// Identity is an expression that tells a server from any other. The embedded engine has no UUID.
const Identity = "if(empty(serverUUID()), concat(hostName(), ':', toString(tcpPort())), toString(serverUUID()))"

const identityQuery = "SELECT " + Identity + " SETTINGS offset = 0"

// mostMisses is the number of connections to other replicas after which the wanted one counts as gone.
const mostMisses = 64

// Pinned returns the address of one replica among several that share an address. A pool connects until it gets that one.
func Pinned(address, identity string) string { return address + "#" + identity }

// connection is one of either driver's.
type connection interface {
	identify(ctx context.Context) (string, error)
	close()
}

// seek returns a connection to an address that may be pinned. It keeps those to other replicas open meanwhile, so that a
// balancer which prefers the least busy replica moves on.
func seek[C connection](ctx context.Context, pinned string, connect func(address string) (C, error)) (none C, _ error) {
	address, wanted, isPinned := strings.Cut(pinned, "#")
	if !isPinned {
		return connect(address)
	}
	var missed []C
	defer func() {
		for _, c := range missed {
			c.close()
		}
	}()
	for range mostMisses {
		c, err := connect(address)
		if err != nil {
			return none, err
		}
		asking, cancel := context.WithTimeout(ctx, connectTimeout)
		found, err := c.identify(asking)
		cancel()
		if err == nil && found == wanted {
			return c, nil
		}
		missed = append(missed, c)
		if err != nil {
			return none, err
		}
	}
	return none, fmt.Errorf("%d connections have all led to other replicas", mostMisses)
}

func (c *bulkConn) identify(ctx context.Context) (string, error) {
	defer context.AfterFunc(ctx, c.close)()
	var identity proto.ColStr
	if err := c.Do(ctx, ch.Query{Body: identityQuery, Result: proto.Results{{Data: &identity}}}); err != nil {
		return "", err
	} else if identity.Rows() != 1 {
		return "", errors.New("it does not say which server it is")
	}
	return identity.Row(0), nil
}

// checkIdentity returns an error unless a connection leads to the server that the pool first reached.
func (p *Pool) checkIdentity(ctx context.Context, c connection) error {
	found, err := c.identify(ctx)
	if err != nil {
		return err
	}
	p.identity.CompareAndSwap(nil, &found)
	if *p.identity.Load() != found {
		return errors.New("it is another server than was reached before; all addresses of the URL must lead to one, unless warehouse.cluster is set")
	}
	return nil
}
