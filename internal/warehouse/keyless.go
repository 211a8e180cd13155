package warehouse

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// A table with no key gets one: the hash of a row's values, and a number that tells it from its duplicates, which is
// the version that inserted it. A delete is the tombstone of the oldest live row with the same hash. All its rows are on the first shard.

// hashSQL returns the hash of a row. The server computes it, so that it can do so again when columns change.
func (s *Storage) hashSQL() string {
	return "sipHash128(" + chconn.List(s.dataFields(), func(f field) string {
		f.typ.Low = false
		value := cast(f.quoted(), f.typ)
		if !f.typ.Nullable {
			return "(0, " + value + ")"
		}
		f.typ.Nullable = false
		return fmt.Sprintf("(isNull(%s), ifNull(%[1]s, defaultValueOfTypeName(%s)))", value, chconn.Literal(f.typ.String()))
	}) + ")"
}

func (in *inserter) insertKeyless(ctx context.Context, e *encoder, t *Table, rows *tailrace.Rows) error {
	to, numbers := t.target(), rows.Versions
	block := e.block(to, rows)
	if !to.Staged && slices.ContainsFunc(rows.Ops, tailrace.Op.Retracts) {
		var (
			unmatched []int
			err       error
		)
		if numbers, unmatched, err = in.matchRetractions(ctx, to, rows, block); err != nil {
			return err
		}
		if len(unmatched) > 0 && t.Whole && to.Tiering().DeleteAfter == 0 {
			return fmt.Errorf("a delete %w, since the table has no such row", errUnfit)
		}
	}
	return in.store.Pool.Insert(ctx, to.Table, append(to.markChanges(block), chconn.Numbers(rowColumn, numbers...))...)
}

// matchRetractions returns the number of the row that each change concerns. On a replay it finds the same: a
// tombstone that is there already is known by its version. A delete with no row gets a number that none has.
func (in *inserter) matchRetractions(ctx context.Context, to *Storage, rows *tailrace.Rows, block []chconn.Column) (
	numbers []uint64, unmatched []int, _ error,
) {
	hashed, err := in.store.Pool.QueryWith(ctx, fmt.Sprintf("SELECT toString(%s), hex(%s) FROM %s",
		VersionColumn, to.hashSQL(), chconn.External), block...)
	if err != nil {
		return nil, nil, err
	}
	hashes, wanted, most := make(map[uint64]string, len(hashed)), map[string]int{}, 0
	for _, row := range hashed {
		hashes[number(row[0])] = row[1]
	}
	var distinct []string
	for i, op := range rows.Ops {
		if hash := hashes[rows.Versions[i]]; op.Retracts() {
			wanted[hash]++
			if wanted[hash] == 1 {
				distinct = append(distinct, hash)
			}
			most = max(most, wanted[hash])
		}
	}
	// Of each hash: the oldest rows that were live before the batch, and the first tombstones from it on.
	stored, err := in.store.Pool.QueryWith(ctx, fmt.Sprintf("SELECT hex(%[1]s), toString(%[2]s), toString(%[3]s), toString(%[4]s) "+
		"FROM %[5]s FINAL WHERE %[1]s IN (SELECT toFixedString(unhex(hash), 16) FROM %[6]s) AND %[7]s AND (%[3]s = 1) = (%[4]s < %[8]d) "+
		"ORDER BY %[4]s, %[2]s LIMIT %[9]d BY %[1]s, %[3]s", hashColumn, rowColumn, SignColumn, VersionColumn,
		chconn.QuoteName(to.Table), chconn.External, to.Filter(), rows.Versions[0], most), chconn.Strings("hash", distinct...))
	if err != nil {
		return nil, nil, err
	}
	live, buriedBy, buried := map[string][]uint64{}, map[uint64]uint64{}, map[uint64]bool{}
	for _, row := range stored {
		if row[2] == "1" {
			live[row[0]] = append(live[row[0]], number(row[1]))
		} else {
			buriedBy[number(row[3])], buried[number(row[1])] = number(row[1]), true
		}
	}
	numbers = slices.Clone(rows.Versions)
	for i, version := range rows.Versions {
		hash := hashes[version]
		switch earlier, replayed := buriedBy[version]; {
		case !rows.Ops[i].Retracts():
			if wanted[hash] > 0 && !buried[version] {
				live[hash] = append(live[hash], version)
			}
		case replayed:
			numbers[i] = earlier
		case len(live[hash]) > 0:
			numbers[i], live[hash] = live[hash][0], live[hash][1:]
		default:
			unmatched = append(unmatched, i)
		}
	}
	return numbers, unmatched, nil
}

func number(text string) uint64 {
	n, _ := strconv.ParseUint(text, 10, 64)
	return n
}

// stagedSince returns the condition that a staged row is of the snapshot that an EndCopy names, or a change after that.
func stagedSince(e tailrace.Event) string {
	return fmt.Sprintf("(%s = %d OR %[1]s = 0 AND %[3]s > %d)", readColumn, e.Read, VersionColumn, e.Since)
}

// keylessAsOf returns the condition that a row of a table with no key was live at a version.
func keylessAsOf(version string) string {
	return fmt.Sprintf("%s <= %s AND (%s = 1 OR %s > %[2]s)", rowColumn, version, SignColumn, VersionColumn)
}

// netKeyless returns the statement that ends the copy of a table with no key. What was staged is the rows of one
// snapshot and the changes around it; of each hash, as many rows are left out as were deleted since.
func netKeyless(staged, to *Storage, e tailrace.Event) string {
	names := chconn.List(to.dataFields(), field.quoted) + ", " + rowColumn + ", " + SignColumn + ", " + VersionColumn
	counted := chconn.QuoteName(staged.Table) + " FINAL WHERE " + stagedSince(e)
	deleted := fmt.Sprintf("%s IN (SELECT %[1]s FROM %s AND %s = -1)", hashColumn, counted, SignColumn)
	return fmt.Sprintf("INSERT INTO %[1]s (%[2]s) SELECT %[2]s FROM %[3]s AND NOT %[4]s UNION ALL SELECT %[2]s FROM "+
		"(SELECT *, countIf(%[5]s = 1) OVER (PARTITION BY %[6]s ORDER BY %[7]s, %[8]s) AS `$nth`, "+
		"countIf(%[5]s = -1) OVER (PARTITION BY %[6]s) AS `$deleted` FROM %[3]s AND %[4]s) WHERE %[5]s = 1 AND `$nth` > `$deleted`",
		chconn.QuoteName(to.Table), names, counted, deleted, SignColumn, hashColumn, VersionColumn, rowColumn)
}
