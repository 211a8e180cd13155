package warehouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// Where it can, a snapshot holds no values of the table's rows, but only their keys and their places in a clone. That
// shares the table's files, and never merges. Corrections are whole rows as ever.

const (
	cloneSuffix = "_clone"
	// placeInClone stays the same for as long as the parts do.
	placeInClone = "_part_starting_offset + _part_offset"
)

func cloneOf(snapshot tailrace.Name) tailrace.Name { return suffixed(snapshot, cloneSuffix) }

// DropSnapshot drops the table of a snapshot, and its clone.
func DropSnapshot(ctx context.Context, store *progress.Store, table tailrace.Name) error {
	return store.DDL.DropSync(ctx, table, cloneOf(table))
}

// clones reports whether the rows can stay in a clone. A user's settings or tiering could have the server change its parts.
func (m *snapshotMaker) clones(usual *defaults) bool {
	return usual.hasPlaces && !usual.clustered && m.rows != nil && !m.keyless() && !m.Union &&
		!m.hidesParts() && m.Schema.Index("_part_starting_offset") < 0 &&
		len(m.rows.Layout.Settings) == 0 && m.rows.Tiering() == rules.Tiering{} && slices.Equal(m.rows.dataFields(), m.dataFields())
}

// clone makes it, and lists its rows in the snapshot. It leaves them to be copied if the server refuses, as it does a reader
// with few grants, or when the table has just been given a column.
func (m *snapshotMaker) clone(ctx context.Context, shard chddl.Server, comment string) error {
	clone := cloneOf(m.Table)
	err := shard.Create(ctx, chddl.Replace, clone, chddl.Table{Like: m.rows.Table, Comment: comment})
	if err == nil {
		err = shard.Exec(ctx, chddl.Alter(clone, "MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 0"),
			chddl.Alter(clone, "ATTACH PARTITION ALL FROM "+chconn.QuoteName(m.rows.Table)))
	}
	if chconn.Code(err) != 0 {
		return nil
	} else if err != nil {
		return err
	}
	m.parts, err = partsOf(ctx, shard, clone)
	if err != nil {
		return err
	}
	return shard.Exec(ctx, fmt.Sprintf("INSERT INTO %s (n, live, version, %s) SELECT `$place` + 1, 1, `$version`, %s FROM (SELECT %s AS `$place`, %s AS `$version`, %s FROM %s) WHERE %s",
		chconn.QuoteName(m.Table), strings.Join(m.keyOf(m.segmentValues()), ", "), strings.Join(m.keyOf(m.neutral()), ", "),
		placeInClone, VersionColumn, named(m.rows.storedValues(), m.neutral()), m.rows.liveIn(chconn.QuoteName(clone)), m.mine))
}

// partsOf sums up the names of a table's parts.
func partsOf(ctx context.Context, shards querier, table tailrace.Name) (string, error) {
	rows, err := shards.Query(ctx, "SELECT _part FROM "+chconn.QuoteName(table)+" WHERE _part_offset = 0 ORDER BY 1 SETTINGS apply_deleted_mask = 0")
	return progress.Digest(rows), err
}

// readClone is [Storage.readPage] for the rows that are in the clone. One whose parts have changed counts as missing.
func (f Snapshot) readClone(ctx context.Context, shards *cluster.Cluster, as *Storage, values []string, limit int) (*tailrace.Rows, [][]uint64, bool, error) {
	clone, names, stored := cloneOf(f.Storage.Table), f.Storage.segmentValues(), make([]string, len(values))
	for i, value := range values {
		stored[i] = f.Storage.storedValues()[slices.Index(names, value)]
	}
	neutral := numbered("`$c%d`", len(values)) // since a stored column may have the name of another value
	places := fmt.Sprintf("SELECT toUInt64(n - 1) FROM %s WHERE n > %d AND n < %d ORDER BY n LIMIT %d", chconn.QuoteName(f.Storage.Table), f.After, correction, limit)
	rows, numbers, more, err := as.readPage(ctx, shards, values, []string{"n", "version"},
		fmt.Sprintf("FROM (SELECT `$place` + 1 AS n, `$version` AS version, %s FROM (SELECT %s AS `$place`, %s AS `$version`, %s FROM %s WHERE %[2]s IN (%[6]s)))",
			named(neutral, values), placeInClone, VersionColumn, named(stored, neutral), chconn.QuoteName(clone), places), 1, limit, oneThread)
	if err != nil {
		return nil, nil, false, err
	}
	parts, err := partsOf(ctx, shards, clone)
	if err == nil && parts != f.Parts {
		err = &chconn.Error{Code: int(proto.ErrUnknownTable), Message: fmt.Sprintf("the parts of %s have changed", clone)}
	}
	return rows, numbers, more, err
}
