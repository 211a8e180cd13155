package verify

import (
	"context"
	"encoding/binary"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/source/mongosource"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// documents is one attempt at a collection. Its rows are hashed here, since MongoDB cannot compute one. The change stream
// judges the keys that disagree: a document that has not changed since the time that the warehouse had reached before
// the reading must be the same on both sides.
type documents struct {
	*Collection
	// walk is the turn's, or one through the whole collection.
	walk    *walk
	result  *Result
	server  *mongosource.Server
	storage *warehouse.Storage
	plan    *mongosource.Plan
	expiry  expiry
	// through is a time that the warehouse had reached before the stretch began.
	through mongosource.Time
}

func (d *documents) compare(ctx context.Context) (err error) {
	if d.plan, err = d.source.Plan(d.Origin); err != nil {
		return err
	}
	if !slices.Equal(d.plan.Schema.Columns, d.storage.Schema.Columns) {
		return found(Failed, "its columns come from a transform, so there is nothing to compare them with")
	}
	if _, err := d.Store.Pool.Query(ctx, "SELECT '' FROM "+chconn.QuoteName(d.Target)+" LIMIT 0"); err != nil {
		return err
	}
	if d.expiry, err = newExpiry(d.storage); err != nil {
		return err
	}
	d.walk.begin(d.storage.ID)
	return d.result.cutShort(d.walk.run(ctx, d.Verifier, d, d.result))
}

// pageRows returns how many documents to read at once.
func (d *documents) pageRows() int {
	if limit := d.walk.pace.perSecond; limit > 0 {
		return min(limit, d.source.Copy.RangeRows)
	}
	return d.source.Copy.RangeRows
}

func (d *documents) compareNext(ctx context.Context, at *place) error {
	b, ages := newBalances(), map[string]string{}
	for more := true; more; more = !at.Read && !b.full(d.walk.length) {
		page, err := d.server.Documents(ctx, d.plan, at.After, d.pageRows())
		if err != nil {
			return err
		}
		for row := range page.Rows.Len() {
			key := page.Rows.Columns[0].Cell(0, row)
			b.addSource(at, key, hashRow(page.Rows, row))
			if age := d.expiry.age(page.Rows, row); age != "" {
				ages[string(key)] = age
			}
		}
		at.After, at.Read = page.Last, page.Last == nil
		b.bytes += page.Rows.Size() // the warehouse gives them again
		if err := d.walk.pace.spend(ctx, page.Read); err != nil {
			return err
		}
	}
	stored, began := map[string]bool{}, time.Now()
	for keys := range batches(slices.Sorted(maps.Keys(b.of))) {
		rows, err := d.storage.LookUp(ctx, d.Store.Cluster, keys)
		if err != nil {
			return err
		}
		for row := range rows.Len() {
			key := rows.Columns[0].Cell(0, row)
			b.takeStored(key, hashRow(rows, row))
			stored[string(key)] = true
		}
	}
	d.walk.asked(began)
	if err := d.expiry.advance(ctx, d.Store.Pool); err != nil {
		return err
	}
	suspects := map[string]Kind{}
	for key := range b.of {
		if stored[key] {
			suspects[key] = Changed
		} else if !d.expiry.tooOld(ages[key]) {
			suspects[key] = Missing
		}
	}
	return d.judge(ctx, suspects)
}

func (d *documents) storedKeys() (key, from string) {
	return chconn.Quote(d.storage.Columns()[0].Stored), d.storage.AllLiveRows(d.Store.Cluster)
}

func (d *documents) findExtra(ctx context.Context, keys []string) error {
	suspects := map[string]Kind{}
	for chunk := range slices.Chunk(keys, min(d.pageRows(), maxSuspects)) {
		absent, err := d.server.Absent(ctx, d.plan, chunk)
		if err != nil {
			return err
		}
		for _, key := range absent {
			suspects[key] = Extra
		}
		if err := d.walk.pace.spend(ctx, len(chunk)); err != nil {
			return err
		}
	}
	return d.judge(ctx, suspects)
}

// judge ends a stretch.
func (d *documents) judge(ctx context.Context, suspects map[string]Kind) error {
	r := d.result
	if len(suspects) > 0 {
		complete, err := d.server.Changed(ctx, d.Origin, d.through, func(key string) {
			if _, suspect := suspects[key]; suspect {
				delete(suspects, key)
				r.Rewritten++
			}
		})
		if err != nil {
			return err
		} else if !complete {
			return errRestart
		}
	}
	counts := map[Kind]*int{Changed: &r.Changed, Missing: &r.Missing, Extra: &r.Extra}
	for _, key := range slices.Sorted(maps.Keys(suspects)) {
		*counts[suspects[key]]++
		r.Verdict = Differs
		if len(r.Differences) < d.Listed {
			r.Differences = append(r.Differences, Difference{Kind: suspects[key], Key: []Value{{mongosource.IDColumn, key}}})
		}
	}
	storage, through, err := d.recall(ctx)
	switch {
	case err != nil:
		return err
	case storage == nil || storage.ID != d.storage.ID:
		return errRestart
	case r.counts().total() >= maxDifferences:
		return errEnough
	}
	d.through = through
	return nil
}

func hashRow(rows *tailrace.Rows, row int) uint64 {
	var (
		h    maphash.Hash
		size [8]byte
	)
	h.SetSeed(fieldSeed)
	for i := range rows.Columns {
		var cell []byte
		clear(size[:])
		if !rows.Columns[i].Null(row) {
			cell = rows.Columns[i].Cell(rows.Schema.Columns[i].Width(), row)
			binary.LittleEndian.PutUint64(size[:], uint64(len(cell))+1)
		}
		_, _ = h.Write(size[:]) // neither fails
		_, _ = h.Write(cell)
	}
	return h.Sum64()
}
