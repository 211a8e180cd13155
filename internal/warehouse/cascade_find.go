package warehouse

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/sql/cascade"
	"github.com/tailrace-io/tailrace/internal/sql/sortkey"
)

// finder is the [cascade.Store] of a stream's tables.
type finder struct {
	*cascader
	// asOf is the last version that counts. Anything later is from an attempt at the same batch.
	asOf uint64
	// ending, where set, ends the copy of the only table that is searched.
	ending *tailrace.Event
	// most is how many of a batch's cascades are taken at once.
	most     int
	failures map[tailrace.Name]string
	// contradicted has a Stop for each table that the batch's own rows have lost.
	contradicted []tailrace.Event
}

func (c *cascader) newFinder() *finder {
	return &finder{cascader: c, most: math.MaxInt, failures: map[tailrace.Name]string{}}
}

// Table implements [cascade.Store].
func (f *finder) Table(origin tailrace.Name) cascade.Table {
	t := f.state.tables[origin]
	to := t.target()
	if to == nil {
		return cascade.Table{}
	}
	found := cascade.Table{Schema: to.Schema, Copying: t.Attempt != "" && f.ending == nil, Failure: f.failures[origin]}
	if t.Incomplete {
		found.Partial = "was started without its rows"
	} else if to.Layout.Tiering.DeleteAfter > 0 {
		found.Partial = "lets its rows expire"
	}
	return found
}

// Find implements [cascade.Store].
func (f *finder) Find(ctx context.Context, origin tailrace.Name, values *tailrace.Rows, maxBytes int) (_ *tailrace.Rows, err error) {
	from := f.state.tables[origin].target()
	for column, c := range values.Schema.Columns {
		if c.Collation == "" || values.Len() == 0 {
			continue
		}
		if values, err = f.respell(ctx, from, values, column); err != nil {
			return nil, err
		}
	}
	if values.Len() == 0 {
		return tailrace.NewRows(from.Schema), nil
	}
	narrow := *from
	narrow.Schema = values.Schema
	matches, key := narrow.amongSent(), hashColumn
	if !from.keyless() {
		key = from.matchKey(from.storedValues())
	}
	// The subquery reads only the key's columns, and lets FINAL skip the rest of the table.
	return f.search(ctx, from, fmt.Sprintf("%s AND (%s) IN (SELECT %[2]s FROM %s WHERE %[1]s)", matches, key, chconn.QuoteName(from.Table)),
		maxBytes, (&encoder{calendar: f.calendar}).data(&narrow, values)...)
}

// search returns the rows that meet a condition, with their versions.
func (f *finder) search(ctx context.Context, from *Storage, condition string, maxBytes int, sent ...chconn.Column) (*tailrace.Rows, error) {
	counts, removed := SignColumn+" = 1", "0"
	switch {
	case f.ending != nil && from.keyless():
		counts, removed = stagedSince(*f.ending), SignColumn+" = -1"
	case f.ending != nil:
	case from.keyless():
		counts = keylessAsOf(fmt.Sprint(f.asOf))
	default:
		counts += fmt.Sprintf(" AND %s <= %d", VersionColumn, f.asOf)
	}
	version := VersionColumn
	if f.ending == nil {
		version = "0" // a row that was deleted later has its tombstone's
	}
	rows, numbers, err := from.read(ctx, f.store.Cluster, from.storedValues(), []string{version, removed},
		fmt.Sprintf("FROM %s FINAL WHERE %s AND %s AND %s SETTINGS max_result_bytes = %d",
			chconn.QuoteName(from.Table), from.Filter(), counts, condition, max(maxBytes, 1)), sent...)
	if proto.Error(chconn.Code(err)) == proto.ErrTooManyRowsOrBytes {
		return nil, cascade.ErrTooLarge
	} else if err != nil {
		return nil, err
	}
	rows.Versions = numbers[0]
	for at, isRemoved := range numbers[1] {
		if isRemoved == 1 {
			rows.Ops[at] = tailrace.Delete
		}
	}
	return rows, nil
}

// plainCollations are those under which two texts of printable ASCII are equal only if they are so but for letter
// case and spaces at the end.
var plainCollations = regexp.MustCompile(`^(latin1_swedish_ci|(utf8mb[34]|ascii|latin1)_(bin|general_ci|unicode_ci|unicode_520_ci|0900_(bin|ai_ci|as_ci|as_cs)))$`)

// respell returns values in which one column of text has each stored spelling that its collation takes for equal.
// ClickHouse knows no collation of MySQL's, so it sends the spellings that it cannot rule out.
func (f *finder) respell(ctx context.Context, from *Storage, values *tailrace.Rows, column int) (*tailrace.Rows, error) {
	c := values.Schema.Columns[column]
	encode, err := sortkey.Ordered(c)
	if err != nil {
		return nil, fmt.Errorf("a foreign key %w: %w", errUnfit, err)
	}
	weigh := func(text []byte) string { return string(encode(nil, bytes.TrimRight(text, " "))) }
	holders, plain := map[string][]int{}, plainCollations.MatchString(c.Collation)
	var folded []string
	for at := range values.Len() {
		text := values.Columns[column].Cell(0, at)
		weight := weigh(text)
		holders[weight] = append(holders[weight], at)
		folded = append(folded, string(bytes.ToLower(bytes.TrimRight(text, " "))))
		plain = plain && !slices.ContainsFunc(text, func(b byte) bool { return b < ' ' || b > '~' })
	}
	stored := chconn.Quote(storedName(c.Name))
	query := fmt.Sprintf("SELECT DISTINCT %s FROM %s WHERE isNotNull(%s)", cast("assumeNotNull("+stored+")", Type{Base: stringType}), chconn.QuoteName(from.Table), stored)
	if plain {
		query += fmt.Sprintf(" AND (lower(trimRight(%s)) IN (SELECT text FROM %s) OR NOT match(%[1]s, '^[ -~]*$'))", stored, chconn.External)
	}
	respelled := tailrace.NewRows(values.Schema)
	take := func(spelling []byte) {
		for _, at := range holders[weigh(spelling)] {
			respelled.Ops, respelled.Versions = append(respelled.Ops, tailrace.Insert), append(respelled.Versions, 0)
			for i := range values.Columns {
				cell := values.Columns[i].Cell(values.Schema.Columns[i].Width(), at)
				if i == column {
					cell = spelling
				}
				respelled.Columns[i].Append(&values.Schema.Columns[i], cell, false)
			}
		}
	}
	return respelled, f.store.Cluster.InTurn(ctx, func(shard *cluster.Shard) error {
		return shard.Each(ctx, query, take, chconn.Strings("text", folded...))
	})
}
