package cluster

import (
	"context"
	"slices"
)

// Gather returns what a function gives for each shard, in their order.
func Gather[T any](ctx context.Context, c *Cluster, ask func(*Shard) (T, error)) ([]T, error) {
	shards, err := c.Shards(ctx)
	if err != nil {
		return nil, err
	}
	answers := make([]T, len(shards))
	err = c.Each(ctx, func(s *Shard) (err error) {
		answers[s.Number], err = ask(s)
		return err
	})
	if err != nil {
		return nil, err
	}
	return answers, nil
}

// Query is [chconn.Pool.Query] on each shard, and returns their rows one after another.
func (c *Cluster) Query(ctx context.Context, query string) ([][]string, error) {
	answers, err := Gather(ctx, c, func(s *Shard) ([][]string, error) { return s.Query(ctx, query) })
	return slices.Concat(answers...), err
}

// InTurn calls a function for one shard after another, up to the first that fails.
func (c *Cluster) InTurn(ctx context.Context, do func(*Shard) error) error {
	shards, err := c.Shards(ctx)
	for _, s := range shards {
		if err := do(s); err != nil {
			return err
		}
	}
	return err
}
