package chconn

import (
	"context"
	"fmt"
	"slices"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
)

// External is the name under which a query sees the block that is sent with it.
const External = "_sent"

// Do runs a query through ch-go.
func (p *Pool) Do(ctx context.Context, q ch.Query) error {
	return p.supervise(ctx, q.QueryID, func(ctx context.Context, id string) error {
		c, err := p.take(ctx)
		if err != nil {
			return err
		}
		server := c.ServerInfo()
		q.QueryID, q.Settings = id, settingsFor(server.Major, server.Minor, slices.Concat(c.Settings, q.Settings))
		disarm := context.AfterFunc(ctx, c.socket.close)
		err = c.Do(ctx, q)
		if intact := disarm(); err == nil && intact {
			p.give(c)
		} else {
			c.socket.close()
		}
		return err
	})
}

func (p *Pool) take(ctx context.Context) (*bulkConn, error) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		defer p.mu.Unlock()
		c := p.idle[last]
		p.idle = p.idle[:last]
		return c, nil
	}
	p.mu.Unlock()
	return p.dial(ctx)
}

func (p *Pool) give(c *bulkConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed.Load() || len(p.idle) >= maxIdle || p.route != nil && c.Address != p.routed {
		c.socket.close()
		return
	}
	p.idle = append(p.idle, c)
}

// QueryWith is [Pool.Query] for a query that reads a block.
func (p *Pool) QueryWith(ctx context.Context, query string, sent ...Column) ([][]string, error) {
	var (
		rows    [][]string
		results proto.Results
	)
	err := p.Do(ctx, ch.Query{
		Body: query, Result: results.Auto(), ExternalTable: External, ExternalData: input(sent),
		Settings: []ch.Setting{{Key: "log_queries", Value: "0"}},
		OnResult: func(_ context.Context, block proto.Block) error {
			for i := range block.Rows {
				row := make([]string, len(results))
				for c, result := range results {
					text, ok := result.Data.(*proto.ColStr)
					if !ok {
						return fmt.Errorf("column %s is %s, not String", result.Name, result.Data.Type())
					}
					row[c] = text.Row(i)
				}
				rows = append(rows, row)
			}
			return nil
		},
	})
	return rows, err
}

// Each gives the values of a result of one String column as they arrive, so that its size does not matter. They are not copies.
func (p *Pool) Each(ctx context.Context, query string, each func(value []byte), sent ...Column) error {
	var values proto.ColStr
	return p.Do(ctx, ch.Query{
		Body: query, Result: proto.Results{{Data: &values}}, ExternalTable: External, ExternalData: input(sent),
		OnResult: func(context.Context, proto.Block) error {
			for i := range values.Rows() {
				each(values.RowBytes(i))
			}
			return nil
		},
	})
}
