package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// storedSettings fix how values are printed and parsed, whatever the user's profile. A server that lacks one ignores it.
var storedSettings = []ch.Setting{
	{Key: "precise_float_parsing", Value: "1"},
	{Key: "output_format_decimal_trailing_zeros", Value: "0"},
	{Key: "date_time_output_format", Value: "simple"},
	{Key: "date_time_64_output_format_cut_trailing_zeros_align_to_groups_of_thousands", Value: "0"},
	{Key: "max_ast_elements", Value: "100000000"},
	{Key: "max_expanded_ast_elements", Value: "100000000"},
	{Key: "max_block_size", Value: "8192"},
	{Key: sharedSnapshot, Value: "1"},
}

// query gives the rows of some expressions, as text that is valid only during the call.
func (v *Verifier) query(ctx context.Context, expressions []string, from string, each func(values [][]byte) error) error {
	columns, values := make([]proto.ColStr, len(expressions)), make([][]byte, len(expressions))
	results, list := make(proto.Results, len(expressions)), make([]string, len(expressions))
	for i, expression := range expressions {
		results[i].Data, list[i] = &columns[i], fmt.Sprintf("toString(%s) AS `$%d`", expression, i)
	}
	var failure error
	err := v.Store.Pool.Do(ctx, ch.Query{
		Body: "SELECT " + strings.Join(list, ", ") + " FROM " + from, Result: results, Settings: storedSettings,
		OnResult: func(_ context.Context, block proto.Block) error {
			for row := 0; row < block.Rows && failure == nil; row++ {
				for i := range columns {
					values[i] = columns[i].RowBytes(row)
				}
				failure = each(values)
			}
			return failure
		},
	})
	if failure != nil {
		return failure
	}
	return err
}

func (c *comparison) liveRows() string { return c.storage.AllLiveRows(c.Store.Cluster) }

// storedForms returns the expressions for a row's key and form. A value in a column that the member lacks is named
// at the end of the form, which then matches no row of the source.
func (c *comparison) storedForms() (key, form string) {
	form = c.storedForm(c.columns)
	if len(c.foreign) > 0 {
		form = "concat(" + form + ", " + chconn.List(c.foreign, func(f warehouse.Column) string {
			return fmt.Sprintf("if(isNull(%s), '', %s)", chconn.Quote(f.Stored), chconn.Literal(","+f.Name))
		}) + ")"
	}
	if len(c.key) == 0 {
		return storedHash(form), form
	}
	return c.storedForm(c.key), form
}

func (c *comparison) storedSums(ctx context.Context) (*sums, error) {
	all := new(sums)
	key, form := c.storedForms()
	from := fmt.Sprintf("(SELECT %s AS `$bucket`, %s AS `$digest` FROM %s) GROUP BY `$bucket`",
		c.split.stored(key), storedDigest(form), c.liveRows())
	return all, c.query(ctx, []string{"`$bucket`", "count()", "sum(`$digest`)"}, from, func(values [][]byte) error {
		bucket := &all[number(values[0])%buckets]
		bucket.rows, bucket.digests = number(values[1]), number(values[2])
		return nil
	})
}

func (c *comparison) storedDigests(ctx context.Context, chosen []int, each func(key []byte, digest uint64) error) error {
	key, form := c.storedForms()
	filter := among(c.split.stored(key), chosen)
	if c.split.by != nil {
		filter = strings.Join(c.split.ranges(chconn.Quote(c.split.by.Stored), chosen), " OR ")
	}
	return c.query(ctx, []string{key, storedDigest(form)}, c.liveRows()+" AND ("+filter+")", func(values [][]byte) error {
		return each(values[0], number(values[1]))
	})
}

// storedRows gives the rows with some keys, tombstones included. Where cells has those of every key, the table's index is used.
func (c *comparison) storedRows(ctx context.Context, keys []string, cells [][][]byte,
	each func(key, form []byte, live bool, version uint64),
) error {
	key, form := c.storedForms()
	from := fmt.Sprintf("%s FINAL WHERE %s AND %s IN (%s)", c.Store.Cluster.Whole(c.storage.Table), c.storage.Filter(), key,
		chconn.List(keys, func(key string) string { return fmt.Sprintf("x'%x'", key) }))
	if first := c.key; len(first) > 0 && len(cells) == len(keys) && first[0].Raw == "" && !first[0].float() && !first[0].AsText {
		from += " AND " + c.storedAmong(first[0], cells)
	}
	return c.query(ctx, []string{key, form, warehouse.SignColumn + " = 1", warehouse.VersionColumn}, from, func(values [][]byte) error {
		each(values[0], values[1], number(values[2]) == 1, number(values[3]))
		return nil
	})
}

// storedAmong returns the condition that the key's first column has the value of one of some keys.
func (c *comparison) storedAmong(first *column, keys [][][]byte) string {
	var literals []string
	for _, key := range keys {
		text := first.Text(key[0], c.zone())
		if first.Kind == tailrace.Time {
			text = string(first.appendField(nil, key[0], nil))
		}
		literals = append(literals, fmt.Sprintf("x'%x'", text))
	}
	return chconn.Quote(first.Stored) + " IN (" + strings.Join(slices.Compact(literals), ", ") + ")"
}
