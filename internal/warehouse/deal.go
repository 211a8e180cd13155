package warehouse

import (
	"context"
	"slices"
	"sync"

	"github.com/ClickHouse/ch-go"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
)

var splitters = sync.Pool{New: func() any { return new(chconn.Splitter) }}

// deal calls a function, side by side, for each shard that some rows of a block belong to. The block starts with a storage's fields.
func (s *server) deal(ctx context.Context, of *Storage, block []chconn.Column, take func(*cluster.Shard, []chconn.Column) error) error {
	shards, err := s.store.Cluster.Shards(ctx)
	if err != nil {
		return err
	} else if len(shards) == 1 {
		return take(shards[0], block)
	}
	splitter := splitters.Get().(*chconn.Splitter)
	defer splitters.Put(splitter)
	parts := splitter.Split(block, of.places(block, len(shards)), len(shards))
	return s.store.Cluster.Each(ctx, func(shard *cluster.Shard) error {
		if parts[shard.Number][0].Rows == 0 {
			return nil
		}
		return take(shard, parts[shard.Number])
	})
}

// insertDealt inserts each row of such a block into a table on its shard.
func (s *server) insertDealt(ctx context.Context, table tailrace.Name, of *Storage, block []chconn.Column) error {
	return s.deal(ctx, of, block, func(shard *cluster.Shard, part []chconn.Column) error { return shard.Insert(ctx, table, part...) })
}

// dealing is an insert on each shard that takes one block after another. That of a shard is nil until it has had a row.
type dealing []*chconn.Insertion

// dealOn adds a block to some inserts, and reports whether it has had to begin one. The context must last until they end.
func (s *server) dealOn(ctx context.Context, d *dealing, table tailrace.Name, of *Storage, block []chconn.Column, settings ...ch.Setting) (bool, error) {
	shards, err := s.store.Cluster.Shards(ctx)
	if err != nil {
		return false, err
	} else if *d == nil {
		*d = make(dealing, len(shards))
	}
	before := slices.Clone(*d)
	err = s.deal(ctx, of, block, func(shard *cluster.Shard, part []chconn.Column) (err error) {
		if begun := before[shard.Number]; begun != nil {
			return begun.Send(part)
		}
		(*d)[shard.Number], err = shard.Begin(ctx, table, part, settings...)
		return err
	})
	return !slices.Equal(before, *d), err
}

func (d *dealing) finish() error {
	var finishing errgroup.Group
	for _, insertion := range *d {
		if insertion != nil {
			finishing.Go(insertion.Finish)
		}
	}
	return finishing.Wait()
}

// abort does nothing to inserts that have finished.
func (d *dealing) abort() {
	for _, insertion := range *d {
		insertion.Abort()
	}
}
