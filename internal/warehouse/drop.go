package warehouse

import (
	"context"
	"log/slog"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/source/writtensource"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// Drop names a table, a changelog or a history that the configuration no longer has. One of its fields is set.
type Drop struct {
	Origin    tailrace.Name `json:"origin,omitzero"`
	Changelog tailrace.Name `json:"changelog,omitzero"`
	// History is the name of the table that it is of.
	History tailrace.Name `json:"history,omitzero"`
}

func dropPrefix(stream string) string { return "drop/" + stream + "/" }

// Request returns the record that asks a stream's writer for the drop. The writer removes it when it has taken it up.
func (d Drop) Request(stream string) *progress.Record {
	return progress.LatestRecord(dropPrefix(stream)+progress.Digest(d), d)
}

// Apply makes the drop in a stream that no branch is writing. The store's run must hold the lease.
func (d Drop) Apply(ctx context.Context, store *progress.Store, stream string) error {
	return amend(ctx, store, stream, func(p *planner) error {
		if t := p.tables[d.Origin]; t != nil && !t.Halted { // its source has yet to learn that it has left
			p.requests = append(p.requests, progress.Request{Kind: progress.Resync, Origin: t.Origin, Reason: "it has been dropped"}.Record(stream))
		}
		p.dropLeftover(d)
		p.remakeLogViews()
		return nil
	})
}

// takeDrops serves the requests for what this writer, too, holds to have left.
func (p *planner) takeDrops(version uint64) error {
	for _, record := range p.store.Cached().Under(dropPrefix(p.name)) {
		d, err := progress.Decode[Drop](record)
		if err != nil {
			return err
		}
		p.version, p.changed, p.requests = version, true, append(p.requests, record.Removal())
		if p.tables[d.Origin].target() == nil && !p.writesLog(d.Changelog) && !p.writesHistory(d.History) {
			p.dropLeftover(*d)
		}
	}
	return nil
}

// writesLog reports whether the configuration has a changelog, and a table that feeds it.
func (p *planner) writesLog(name tailrace.Name) bool {
	for _, t := range p.tables {
		if to := t.target(); to != nil && to.Schema.Name == name {
			return p.Changelog(name).Enabled
		}
	}
	return false
}

// writesHistory reports whether the configuration has a history, and a table that feeds it.
func (p *planner) writesHistory(name tailrace.Name) bool {
	return p.tableNamed(name).target() != nil && p.Layout(name).History != nil
}

func (p *planner) dropLeftover(d Drop) {
	if h := p.tables[historyOrigin(d.History)]; h != nil {
		slog.Info("dropping a history, as was asked for", "table", d.History.String())
		p.dropHistory(h)
	}
	if l := p.logs[d.Changelog]; l != nil {
		slog.Info("dropping a changelog, as was asked for", "table", l.Name.String())
		p.dropLog(l)
	}
	if t := p.tables[d.Origin]; t != nil {
		slog.Info("dropping a table, as was asked for", "table", t.Origin.String())
		p.remove(t)
		p.dropInput(t)
	}
}

// RanksName returns the name of the table that package upsert keeps beside a written one.
func RanksName(table tailrace.Name) tailrace.Name { return suffixed(table, "$ranks") }

// dropInput drops what a written table has beside it, but for any name that is that of another of the stream's tables.
func (p *planner) dropInput(t *Table) {
	if t.Live == nil {
		return
	}
	for _, name := range []tailrace.Name{writtensource.InputName(t.Live.Schema.Name), RanksName(t.Live.Schema.Name)} {
		if p.tableNamed(name) == nil {
			p.add(t, name, "", action{Drop: []tailrace.Name{name}})
		}
	}
}

// Views returns, for each view that a pipeline has made, the stream that it was made for.
func Views(ctx context.Context, shards querier, pipeline string) (map[tailrace.Name]string, error) {
	found, err := stamps(ctx, shards, cluster.OurDatabases+" AND "+
		"engine = 'View' AND JSONExtractString(comment, 'pipeline') = "+chconn.Literal(pipeline))
	streams := map[tailrace.Name]string{}
	for name, stamp := range found {
		streams[name] = stamp.Source
	}
	return streams, err
}
