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
		c, err := take(ctx, p, &p.idle, p.dial)
		if err != nil {
			return err
		}
		server := c.ServerInfo()
		q.QueryID, q.Settings = id, settingsFor(server.Major, server.Minor, slices.Concat(c.Settings, q.Settings))
		disarm := context.AfterFunc(ctx, c.close)
		err = c.Do(ctx, q)
		if intact := disarm(); err == nil && intact {
			give(p, &p.idle, c, c.Address)
		} else {
			c.close()
		}
		return err
	})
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
