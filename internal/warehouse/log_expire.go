package warehouse

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/clickhouse/storage"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// expiry is what one round of expiry leaves for the next.
type expiry struct {
	// lastRound is by a changelog's ID.
	lastRound map[string]time.Time
	// unreadableAt is when the cold store last kept records from expiring.
	unreadableAt time.Time
}

// expireLogs makes a round of expiry for the changelogs that are due one. A round raises a log's Min, and removes
// only what the round before had put below it, so that no reader who saw the old Min can miss a record.
func (p *planner) expireLogs(ctx context.Context) {
	if slices.ContainsFunc(p.journal, func(st task) bool { return st.Actions[0].Log != nil }) {
		return // segments and differences are planned that are not there yet
	}
	readers := sync.OnceValues(func() ([]*progress.View, error) { return p.readers(ctx) })
	for _, l := range p.sortedLogs() {
		if l.lapsed() && !p.Changelog(l.Name).Enabled {
			p.dropLapsed(l)
			continue
		}
		lifetime := l.Options.Lifetime
		last, begun := p.expiry.lastRound[l.ID]
		if begun && time.Since(last) < min(max(lifetime/8, 3*time.Second), 5*time.Minute) {
			continue
		}
		p.expiry.lastRound[l.ID] = time.Now()
		if !begun || l.Broken != "" || !p.readable(ctx, l) {
			continue
		}
		// After an error the next round tries again, and the writes report what is wrong.
		if views, err := readers(); err == nil {
			_ = p.expire(ctx, l, lifetime, views)
		}
	}
}

// readers returns the progress of the pipelines whose pins count: this one, and those that have declared it their peer.
func (p *planner) readers(ctx context.Context) ([]*progress.View, error) {
	others, err := p.store.Readers(ctx)
	if err != nil {
		return nil, err
	}
	view, err := p.store.AddPeers(ctx, p.store.Cached(), time.Second, slices.Collect(maps.Keys(others)))
	if err != nil {
		return nil, err
	}
	return view.Pipelines(), nil
}

// readable reports whether a changelog's cold records can be read, so that looking at them would not hold the stream.
func (p *planner) readable(ctx context.Context, l *Log) bool {
	var tiered []tailrace.Name
	for _, g := range l.Segments {
		if g.Tiers.Policy != "" {
			tiered = append(tiered, g.Table)
		}
	}
	if len(tiered) == 0 {
		return true
	} else if time.Since(p.expiry.unreadableAt) < 5*time.Minute {
		return false
	}
	err := p.store.Cluster.Each(ctx, func(shard *cluster.Shard) error {
		parts, err := shard.Query(ctx, "SELECT disk_name, table, name FROM system.parts WHERE active AND rows > 0 AND disk_name != 'default' AND "+
			amongTables(tiered)+" LIMIT 1 BY disk_name")
		for _, part := range parts {
			if err := storage.Probe(ctx, shard.Pool, part[0], tailrace.Name{Database: progress.Database, Table: part[1]}, part[2]); err != nil {
				return err
			}
		}
		return err
	})
	if errors.Is(err, storage.ErrUnreachable) {
		p.expiry.unreadableAt = time.Now()
		return false
	}
	return true
}

func (p *planner) expire(ctx context.Context, l *Log, lifetime time.Duration, readers []*progress.View) error {
	head := p.heads[l.ID]
	if l.Rows == nil && head.Min > head.Max {
		p.dropLog(l)
		return nil
	}
	// A segment goes once a record after it has, so that a reader at its very end still finds the way on.
	if kept := slices.IndexFunc(l.Segments, func(g *Segment) bool { return g.First >= head.Min }); kept != 0 {
		if kept < 0 {
			kept = len(l.Segments)
		}
		p.dropSegments(l, kept-1)
	}
	needed := head.Max
	for _, view := range readers {
		done, err := pinned(view, l)
		if err != nil {
			return err
		}
		needed = min(needed, done)
	}
	next := head.Min
	for _, g := range l.Segments {
		periods, err := p.store.Pool.Query(ctx, fmt.Sprintf("WITH toUInt32(written) < toInt64(toUInt32(now())) - %d AS old SELECT toString(bucket), "+
			"toString(maxIf(bsn, old AND %s)), toString(max(version)), toString(min(old)) FROM %s WHERE bucket <= %d GROUP BY bucket",
			lifetime/time.Second, head.complete(), p.store.Cluster.Whole(g.Table), time.Now().Add(-lifetime).Unix()))
		if err != nil {
			return err
		}
		for _, period := range periods {
			switch bsn := number(period[1]); {
			// A record that is not complete is kept, since a difference needs it.
			case bsn < head.Min && period[3] == "1" && number(period[2]) <= head.Through:
				p.journal = append(p.journal, task{Names: []tailrace.Name{g.Table}, Actions: []action{
					sql("ALTER TABLE %s DROP PARTITION %d", chconn.QuoteName(g.Table), number(period[0])),
				}})
			default:
				next = max(next, min(bsn, needed)+1)
			}
		}
	}
	for len(head.Lasts) > 1 && head.Lasts[0] < head.Min {
		head.Passes, head.Lasts = head.Passes[1:], head.Lasts[1:]
	}
	head.Min = next
	return nil
}

func (p *planner) dropSegments(l *Log, n int) {
	if n == 0 {
		return
	}
	var tables []tailrace.Name
	for _, g := range l.Segments[:n] {
		tables = append(tables, g.Table)
	}
	l.Segments, p.changed = l.Segments[n:], true
	p.addLog(l, logAction{})
	p.journal = append(p.journal, task{Names: tables, Actions: []action{{Drop: tables}}})
}

// pinned returns the last BSN that none of a pipeline's readers needs any more.
func pinned(view *progress.View, l *Log) (uint64, error) {
	done := uint64(math.MaxUint64)
	for _, record := range view.Under(PinPrefix) {
		pin, err := progress.Decode[Pin](record)
		if err != nil {
			return 0, err
		} else if len(pin.Tables) == 0 { // that of a layer which reads no table
			continue
		}
		matcher, err := rules.Selection{Tables: pin.Tables}.Compile()
		if err != nil {
			return 0, err
		}
		if _, _, reads := matcher.Route(l.Name); !reads {
			continue
		}
		stream, _, err := view.Stream(strings.TrimPrefix(record.Key, PinPrefix))
		if err != nil {
			return 0, err
		}
		var cursor ReaderCursor
		_ = json.Unmarshal(stream.Source, &cursor) // a reader that has recorded nothing needs everything
		if place := cursor.Logs[l.Name.String()]; place.Log == l.ID {
			done = min(done, place.BSN)
		} else {
			done = 0
		}
	}
	return done, nil
}
