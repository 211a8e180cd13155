package warehouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/sql/cascade"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// mostSuspects is the number of rows beyond which a copy is cheaper than reading them again, repairKeys at a time.
const mostSuspects, repairKeys = 200_000, 2000

// repairOrphans is for a table that refers to itself, in which a row may have been read before a cascade and its parent
// afterwards. It has the rows read again whose parent is missing or was written later, and all the rows below them.
func (f *finder) repairOrphans(ctx context.Context, t *Table, inward map[string]tailrace.Link) (string, error) {
	const tooMany = "cascades during its copy have left too many of its rows in doubt"
	if len(inward) == 0 {
		return "", nil
	}
	from, orphans := t.target(), tailrace.Cascade{}
	var conditions []string
	for _, l := range inward {
		orphans.Links, conditions = append(orphans.Links, l), append(conditions, from.orphanSQL(f.store.Cluster, l))
	}
	var below *cascade.Outcome
	err := f.retry(ctx, func() (err error) {
		orphans.Parent, err = f.search(ctx, from, "("+strings.Join(conditions, " OR ")+")", cascade.MaxBytes)
		if err == nil {
			n := orphans.Parent.Len()
			orphans.Parent.Ops, orphans.Limits = slices.Repeat([]tailrace.Op{tailrace.Delete}, n), slices.Repeat([]uint64{f.ending.Version}, n)
			orphans.Parent.Versions = orphans.Limits
			below, err = cascade.Follow(ctx, &tailrace.Batch{Cascades: []tailrace.Cascade{orphans}}, f)
		}
		if errors.Is(err, cascade.ErrTooLarge) {
			return nil
		}
		return err
	})
	if below == nil || below.Lost[t.Origin] != "" {
		return tooMany, err
	}
	keys := distinctKeys(orphans.Parent, below.Changes[t.Origin])
	if len(keys) > mostSuspects {
		return tooMany, nil
	}
	for chunk := range slices.Chunk(keys, repairKeys) {
		request := progress.Request{Kind: progress.Repair, Origin: t.Origin, Keys: chunk}.Record(f.name)
		f.state.requests, t.Doubts = append(f.state.requests, request), append(t.Doubts, request.Key)
	}
	return "", nil
}

// doubted reports whether a table, which may be nil, is live with orphans that await their repair.
func (t *Table) doubted() bool { return t.settled() && len(t.Doubts) > 0 }

// refuseUnrepaired has the doubted tables copied again that events alter or rename, since their source drops the repair.
func (p *planner) refuseUnrepaired(events []tailrace.Event) {
	for _, e := range events {
		if t := p.tables[e.Origin]; t.doubted() && (e.Kind == tailrace.Alter || e.Kind == tailrace.Rename) {
			p.askAgain(t, "it was altered before what cascades had left in its copy could be repaired")
		}
	}
}

// loseContradicted has the tables copied again in which a batch changes an orphan before it is repaired. The change
// would take back another row than the table has, and so a changelog would keep that one for ever.
func (f *finder) loseContradicted(ctx context.Context, b *tailrace.Batch) error {
	const reason = "a row that a cascade had changed during its copy was written before it could be repaired"
	for _, t := range f.state.tables {
		t.Doubts = slices.DeleteFunc(t.Doubts, func(request string) bool { return f.store.Cached().Get(request) == nil })
	}
	for _, rows := range b.Rows {
		t := f.state.tables[rows.Schema.Origin]
		if !t.doubted() || rows.Len() == 0 || fits(t.Live, rows) != nil {
			continue
		}
		f.asOf = cascade.First(b) - 1
		var stored *tailrace.Rows
		err := f.retry(ctx, func() (err error) {
			stored, err = f.search(ctx, t.Live, t.Live.amongSent(), cascade.MaxBytes, (&encoder{calendar: f.calendar}).keys(t.Live, rows)...)
			if errors.Is(err, cascade.ErrTooLarge) {
				return nil
			}
			return err
		})
		if err != nil && !permanent(err) {
			return err
		}
		if stored != nil && cascade.Agree(stored, rows) {
			continue
		}
		f.contradicted = append(f.contradicted, tailrace.Event{Kind: tailrace.Stop, Origin: t.Origin, Reason: reason})
		if err := f.lose(ctx, t, reason); err != nil {
			return err
		}
	}
	return nil
}

// orphanSQL returns the condition that a row refers along a link to no row of its table that is as old as itself.
func (s *Storage) orphanSQL(shards *cluster.Cluster, l tailrace.Link) string {
	values := func(columns []string) string {
		return "(" + chconn.List(columns, func(name string) string {
			return "toString(assumeNotNull(" + chconn.Quote(storedName(s.Schema.Columns[s.Schema.Index(name)].Name)) + "))"
		}) + ")"
	}
	having := func(rows string, columns []string) string {
		return rows + " AND NOT has([" + chconn.List(columns, func(name string) string {
			return "isNull(" + chconn.Quote(storedName(s.Schema.Columns[s.Schema.Index(name)].Name)) + ")"
		}) + "], 1)"
	}
	key := s.matchKey(s.storedValues())
	return fmt.Sprintf("tuple(%s) IN (SELECT `$key` FROM (SELECT tuple(%[1]s) AS `$key`, %s AS `$to`, %s AS `$own` FROM %s) AS child "+
		"LEFT JOIN (SELECT %s AS `$to`, min(%[3]s) AS `$since` FROM %[6]s GROUP BY `$to`) AS parent USING `$to` WHERE `$since` = 0 OR `$since` > `$own`)",
		key, values(l.Columns), VersionColumn, having(s.LiveRows(), l.Columns), values(l.References), having(s.AllLiveRows(shards), l.References))
}

// distinctKeys returns the cells of each key that some rows have. Any of them may be nil.
func distinctKeys(all ...*tailrace.Rows) (keys [][][]byte) {
	seen := map[string]bool{}
	for _, rows := range all {
		for at := 0; rows != nil && at < rows.Len(); at++ {
			key := string(rows.AppendKey(nil, at))
			if seen[key] {
				continue
			}
			var cells [][]byte
			for _, k := range rows.Schema.Key {
				cells = append(cells, rows.Columns[k].Cell(rows.Schema.Columns[k].Width(), at))
			}
			seen[key], keys = true, append(keys, cells)
		}
	}
	return keys
}
