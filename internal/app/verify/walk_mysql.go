package verify

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/source/mysqlsource/copier"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// A table that is read in one query holds up DDL for as long, and with some engines its writers. A run reads none for
// longer than these.
const (
	longestSnapshot = time.Minute
	longestLock     = time.Second
	// unpacedRate is about what a server hashes in a second.
	unpacedRate = 400_000
)

// skipped is the verdict on a table that a run does not check.
const skipped Verdict = "skipped"

// takeTurn goes on with the table's walk. A table that has no pages is compared whole.
func (c *comparison) takeTurn(ctx context.Context) error {
	var key []catalog.Column
	for _, k := range c.table.Def.Key {
		key = append(key, c.table.Def.Columns[k])
	}
	starting := c.walk.begin(progress.Digest(c.storage.ID, key))
	if c.pages.keys == nil {
		if err := c.checkSize(ctx); err != nil {
			return err
		}
		c.walk.next = place{Of: c.walk.at.Of, Done: true}
		err := c.compareWhole(ctx)
		if err == nil && c.result.OK() {
			c.walk.at = c.walk.next
		}
		return err
	}
	if starting {
		if err := c.checkViewRows(ctx); err != nil {
			return err
		}
	}
	return c.walk.run(ctx, c.Verifier, c, c.result)
}

// checkSize refuses a table whose one query would stand in the way of the source's own work.
func (c *comparison) checkSize(ctx context.Context) error {
	longest, rate := longestSnapshot, unpacedRate
	if c.table.Def.Engine != "innodb" {
		longest = longestLock
	}
	if c.walk.pace.perSecond > 0 {
		rate = min(rate, c.walk.pace.perSecond)
	}
	return c.query(ctx, []string{"count()"}, c.liveRows(), func(values [][]byte) error {
		if float64(number(values[0])) <= longest.Seconds()*float64(rate) {
			return nil
		}
		return found(skipped, "it cannot be read along a key, and one query would keep it from others for over %s; tailrace verify compares it", longest)
	})
}

func (c *comparison) compareNext(ctx context.Context, at *place) (err error) {
	after, b := at.After, newBalances()
	for more := true; more; more = !at.Read && !b.full(c.walk.length) {
		at.After, err = c.pages.next(ctx, "1", at.After, func(from string) error {
			return c.reader.digests(ctx, from, nil, func(key []byte, row uint64) error {
				b.addSource(at, key, row)
				return nil
			})
		})
		if err != nil {
			return err
		}
		at.Read = at.After == nil
	}
	c.within = c.pages.order.Between(after, at.After)
	began := time.Now()
	if c.integerKey {
		at.Done, err = at.Read, c.takeRange(ctx, b, after, at.After)
	} else {
		err = c.takeKeys(ctx, b)
	}
	crowded := errors.Is(err, errEnough)
	if err != nil && !crowded {
		return err
	}
	c.walk.asked(began)
	if err := c.judgeAll(ctx, slices.Sorted(maps.Keys(b.of))); err != nil || !crowded {
		return err
	}
	if c.result.OK() { // a large delete was on its way
		return errRestart
	}
	return errEnough
}

// takeRange returns errEnough where the warehouse has too many rows that the source has not.
func (c *comparison) takeRange(ctx context.Context, b *balances, after, through []string) error {
	order := copier.OrderOf(c.table.Def, func(name string) string {
		return chconn.Quote(c.columns[c.storage.Schema.Index(name)].Stored)
	})
	key, form := c.storedForms()
	most := len(b.of) + maxDifferences
	return c.query(ctx, []string{key, storedDigest(form)}, c.liveRows()+" AND "+order.Between(after, through), func(values [][]byte) error {
		b.takeStored(values[0], number(values[1]))
		if len(b.of) > most {
			return errEnough
		}
		return nil
	})
}

func (c *comparison) takeKeys(ctx context.Context, b *balances) error {
	for keys := range batches(slices.Sorted(maps.Keys(b.of))) {
		err := c.storedRows(ctx, keys, c.allCells(keys), func(key, form []byte, live bool, _ uint64) {
			if live {
				b.takeStored(key, digest(form))
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) storedKeys() (key, from string) {
	key, _ = c.storedForms()
	return key, c.liveRows()
}

func (c *comparison) findExtra(ctx context.Context, keys []string) error {
	present := map[string]bool{}
	err := c.pages.lookUp(ctx, c.allCells(keys), func(from string) error {
		return c.reader.digests(ctx, from, nil, func(key []byte, _ uint64) error {
			present[string(key)] = true
			return nil
		})
	})
	if err != nil {
		return err
	}
	c.within = "1"
	return c.judgeAll(ctx, slices.DeleteFunc(keys, func(key string) bool { return present[key] }))
}

func (c *comparison) judgeAll(ctx context.Context, keys []string) error {
	for batch := range batches(keys) {
		if err := c.judge(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// allCells returns the cells of those keys that have any.
func (c *comparison) allCells(keys []string) (all [][][]byte) {
	for _, key := range keys {
		if cells := c.cells(key); cells != nil {
			all = append(all, cells)
		}
	}
	return all
}

// integers returns how many of the key's first columns are integers on both sides, and so sort alike.
func (c *comparison) integers(storedTypes map[string]string) (n int) {
	def := c.table.Def
	types := []catalog.Type{catalog.TinyInt, catalog.SmallInt, catalog.MediumInt, catalog.Int, catalog.BigInt}
	for n < len(c.key) && slices.Contains(types, def.Columns[def.Key[n]].Type) && strings.Contains(storedTypes[c.key[n].Stored], "Int") {
		n++
	}
	return n
}
