package warehouse

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// A batch costs a part for each table that it touches, however few its rows, and the source lets the next one grow for
// as long as the writer is busy. So where the server falls behind with merging or removing parts, the writer pauses
// between batches: the same rows then make fewer parts.

const (
	longestPause = 4 * time.Second
	// The pause grows from nothing to the longest as one partition goes from fewParts to manyParts, well short of where
	// the server slows inserts down; or as the parts beyond usualParts in each, with those that it should have removed,
	// add up to manyInAll.
	usualParts, fewParts, manyParts = 10, 30, 150
	manyInAll                       = 4000
	// Parts are counted when both this long and this many inserts have passed, or during pauses the former.
	countEvery   = 3 * time.Second
	countInserts = 20
	// fullBatch is the size from which a pause would only hold rows back.
	fullBatch = 2 << 20
)

type pacer struct {
	*owner
	state *streamState

	pause   time.Duration
	counted time.Time
	// inserts and written are what has been sent since then, and to which tables.
	inserts int
	written map[tailrace.Name]bool
}

// pace waits after a batch for as long as the server needs.
func (p *pacer) pace(ctx context.Context, b *tailrace.Batch) error {
	size := 0
	for _, rows := range b.Rows {
		t := p.state.tables[rows.Schema.Origin]
		if to := t.target(); to != nil {
			p.inserts, p.written[to.Table], size = p.inserts+1, true, size+rows.Size()
		}
		if l := p.state.logOf(t); l != nil {
			p.written[l.Current().Table] = true
		}
	}
	if size == 0 || size >= fullBatch {
		return nil
	}
	if time.Since(p.counted) >= countEvery && (p.inserts >= countInserts || p.pause > 0) {
		pause, err := p.neededPause(ctx, p.written)
		if err != nil || pause != p.pause {
			slog.Debug("pacing by the warehouse's parts", "source", p.name, "pause", pause, "error", err)
		}
		p.pause, p.counted, p.inserts = pause, time.Now(), 0
		clear(p.written)
	}
	for until := time.Now().Add(p.pause); time.Now().Before(until) && !p.store.Stopping(); {
		if err := retry.Sleep(ctx, min(time.Until(until), 100*time.Millisecond)); err != nil {
			return err
		}
	}
	return nil
}

func (p *pacer) neededPause(ctx context.Context, tables map[tailrace.Name]bool) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, countEvery)
	defer cancel()
	// The server keeps a part for a while after it was merged: eight minutes, unless the table says otherwise.
	kept := uint64(480)
	if lifetime, ok := p.store.DDL.Settings()["old_parts_lifetime"]; ok {
		kept = number(lifetime)
	}
	rows, err := p.store.Cluster.Query(ctx, fmt.Sprintf("SELECT database, table, toString(max(parts)), toString(sum(greatest(parts - %d, 0) + left_over)) "+
		"FROM (SELECT database, table, countIf(active) AS parts, countIf(NOT active AND remove_time > 0 AND remove_time < now() - %d) AS left_over "+
		"FROM system.parts WHERE %s GROUP BY database, table, partition_id) GROUP BY database, table SETTINGS max_threads = 1",
		usualParts, kept+30, amongTables(slices.Collect(maps.Keys(tables)))))
	var fullest, surplus float64
	for _, row := range rows {
		if tables[tailrace.Name{Database: row[0], Table: row[1]}] {
			fullest, surplus = max(fullest, float64(number(row[2]))), surplus+float64(number(row[3]))
		}
	}
	pressure := max((fullest-fewParts)/(manyParts-fewParts), (surplus-manyParts)/manyInAll)
	return time.Duration(min(max(pressure, 0), 1) * float64(longestPause)), err
}

// amongTables returns a condition that lets the server skip most other tables in a list of parts.
func amongTables(names []tailrace.Name) string {
	var databases, tables []string
	for _, name := range names {
		databases, tables = append(databases, name.Database), append(tables, name.Table)
	}
	slices.Sort(databases)
	return "database IN (" + chconn.List(slices.Compact(databases), chconn.Literal) + ") AND table IN (" + chconn.List(tables, chconn.Literal) + ")"
}
