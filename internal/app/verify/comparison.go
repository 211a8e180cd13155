package verify

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/mysql/binlog"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/sql/shape"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// comparison is one attempt at a table, under one state.
type comparison struct {
	*Table
	*state
	result *Result

	server   *binlog.Server
	plan     *shape.Plan
	calendar *warehouse.Calendar
	// columns are those of the plan's output, and key those of them that are its key.
	columns, key []*column
	// foreign names the columns that only other members of a merge have, which must be NULL in this one's rows.
	foreign []warehouse.Column
	expiry  expiry
	split   split
	pages   pages
	reader  reader
	// integerKey says that both sides sort the keys alike.
	integerKey bool
	// within is a condition that the source's rows meet, if they have a key that is being judged.
	within string
}

func (c *comparison) run(ctx context.Context, inHouse bool) (err error) {
	if c.server, err = c.source.Connect(ctx); err != nil {
		return err
	}
	defer c.server.Quit()
	if err := c.prepare(ctx, inHouse); err != nil {
		return err
	}
	switch {
	case c.only != nil:
		err = c.judgeAll(ctx, c.only)
	case c.walk != nil:
		err = c.takeTurn(ctx)
	default:
		err = c.compareWhole(ctx)
	}
	return c.result.cutShort(err)
}

func (c *comparison) compareWhole(ctx context.Context) (err error) {
	var ours, theirs *sums
	group, both := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		theirs, err = c.reader.sums(both)
		return err
	})
	group.Go(func() (err error) {
		if err = c.checkViewRows(both); err == nil {
			ours, err = c.storedSums(both)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	for _, bucket := range theirs {
		c.result.Rows += bucket.rows
	}
	if *ours == *theirs {
		return nil
	}
	// The pipeline may only have been behind.
	if _, err := c.catchUp(ctx); err != nil {
		return err
	}
	if ours, err = c.storedSums(ctx); err != nil {
		return err
	}
	return c.narrow(ctx, ours, theirs)
}

func (c *comparison) prepare(ctx context.Context, inHouse bool) (err error) {
	defs, err := catalog.Load(ctx, c.server, []tailrace.Name{c.origin})
	if err != nil {
		return err
	}
	if !defs[c.origin].SameRows(c.table.Def) {
		return found(Broken, "the source has no such table, or one with other columns or another key than the binlog has shown")
	}
	if c.plan, err = c.source.Plan(c.table.Def); err != nil {
		return err
	}
	if !slices.Equal(c.plan.Output.Columns, c.storage.Schema.Columns) {
		return found(Broken, "the warehouse keeps other columns than the source and the table's options give")
	}
	c.describeColumns()
	if c.expiry, err = newExpiry(c.storage); err != nil {
		return err
	}
	if c.expiry.column != nil { // with its expression at the source
		c.expiry.column = c.columns[c.expiry.index]
	}
	if err := c.expiry.advance(ctx, c.Store.Pool); err != nil {
		return err
	}
	if c.calendar, err = warehouse.ReadCalendar(ctx, c.Store.Cluster); err != nil {
		return err
	}
	storedTypes, err := c.checkViewColumns(ctx)
	if err != nil {
		return err
	}
	integers := c.integers(storedTypes)
	c.integerKey = integers == len(c.key)
	if c.split, err = c.chooseSplit(ctx, integers > 0); err != nil {
		return err
	}
	if err := c.pages.open(ctx, c); err != nil {
		return err
	}
	c.reader, err = c.chooseReader(ctx, inHouse)
	return err
}

func (c *comparison) describeColumns() {
	def := c.table.Def
	expressions, _ := c.plan.SQL()
	for i, stored := range c.storage.Columns() {
		next, long := &column{Column: stored, source: expressions[i]}, true
		if k := def.Column(stored.Name); k >= 0 && !c.computed(stored.Name) {
			own := def.Columns[k]
			next.charset = own.Charset
			long = slices.Contains([]catalog.Type{catalog.Text, catalog.Blob, catalog.JSON, catalog.Geometry, catalog.Vector}, own.Type)
		}
		next.hashed = long && stored.Width() == 0 && !slices.Contains(c.plan.Output.Key, i)
		c.columns = append(c.columns, next)
	}
	for _, k := range c.plan.Output.Key {
		c.key = append(c.key, c.columns[k])
	}
}

// catchUp waits for the pipeline, and returns its position then.
func (c *comparison) catchUp(ctx context.Context) (tailrace.Position, error) {
	now, err := c.settle(ctx, c.Patience)
	if err != nil {
		return tailrace.Position{}, err
	} else if !c.same(now) {
		return tailrace.Position{}, errRestart
	}
	return now.stream.Position, nil
}

func (c *comparison) zone() *time.Location { return c.source.Location }

// narrow finds the keys that differ in the buckets that do.
func (c *comparison) narrow(ctx context.Context, ours, theirs *sums) error {
	var (
		chosen []int
		rows   uint64
	)
	for b := range buckets {
		if ours[b] != theirs[b] {
			chosen, rows = append(chosen, b), rows+max(ours[b].rows, theirs[b].rows)
		}
	}
	if len(chosen) == 0 {
		return nil
	}
	l, err := newLedger(rows)
	if err != nil {
		return fmt.Errorf("keep the keys that may differ: %w; TMPDIR names the folder", err)
	}
	defer l.close()
	if err := c.walkBuckets(ctx, chosen, func(from string) error { return c.reader.digests(ctx, from, chosen, l.add) }); err != nil {
		return err
	}
	if err := c.storedDigests(ctx, chosen, func(key []byte, digest uint64) error { return l.add(key, -digest) }); err != nil {
		return err
	}
	return l.unbalanced(func(keys []string) error { return c.judge(ctx, keys) })
}
