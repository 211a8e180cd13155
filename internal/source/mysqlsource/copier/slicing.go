package copier

import (
	"crypto/rand"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/mysql/decode"
	"github.com/tailrace-io/tailrace/internal/source/mysqlsource"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

const (
	// A range is what a crash makes us read again, and about what the warehouse makes one part of.
	rangeBytes                 = 128 << 20
	minRangeRows, maxRangeRows = 1000, 1_000_000
	usualRowBytes              = 1 << 10
	// minSliceRows is the least that is worth a lane of its own.
	minSliceRows = 20_000
	// sparse is the number of unused values for each row at which an integer key is no guide to where the rows are.
	sparse = 50
)

// rowsPerSecond is this lane's share of the limit, or 0.
func (l *Lane) rowsPerSecond() float64 {
	return float64(l.Copy.RowsPerSecond) / float64(l.Copy.Parallelism)
}

// rangeRows returns the most rows in a range of a table.
func (l *Lane) rangeRows(c *mysqlsource.Copy) uint64 {
	if l.Copy.RangeRows > 0 {
		return uint64(l.Copy.RangeRows)
	}
	rowBytes := uint64(usualRowBytes)
	if c.Rows >= minRangeRows { // a smaller table is one range anyway, unless the estimate is from before it was filled
		rowBytes = max(c.Bytes/c.Rows, 1)
	}
	rows := min(maxRangeRows, max(minRangeRows, rangeBytes/rowBytes))
	if limit := l.rowsPerSecond(); limit > 0 {
		// A range is one query, whose snapshot holds back the server's purging and any DDL.
		return min(rows, max(1, uint64(2*limit)))
	}
	return rows
}

// cut records a slicing of a table that is worth one, and reports whether it did.
func (l *Lane) cut(t *mysqlsource.Table) (bool, error) {
	if l.Copy.Parallelism < 2 || len(t.Def.Key) == 0 || !decode.Pageable(t.Def) {
		return false, nil
	}
	bounds, err := l.bounds(t)
	if permanent(err) || (err == nil && len(bounds) == 0) {
		return false, nil // reading it will tell the reader what is wrong
	} else if err != nil {
		return false, fmt.Errorf("cut %s into slices: %w", t.Origin, err)
	}
	slicing := mysqlsource.Slicing{ID: strings.ToLower(rand.Text()[:6]), Bounds: bounds}
	return true, l.store.Put(l.ctx, progress.NewRecord(progress.CopyKey(l.Name, t.Copy.Attempt, mysqlsource.PlanPart), 1, slicing))
}

// bounds returns the keys between a table's slices.
func (l *Lane) bounds(t *mysqlsource.Table) ([][]string, error) {
	least, rows := min(minSliceRows, l.rangeRows(t.Copy)), t.Copy.Rows
	if rows < 2*least { // the estimate may be from before the table was filled
		row, err := l.server.Row(l.ctx, fmt.Sprintf("SELECT COUNT(*) FROM (SELECT 1 FROM %s LIMIT %d) AS t", catalog.QuoteName(t.Origin), maxRangeRows), 1)
		if err != nil {
			return nil, err
		}
		rows, _ = strconv.ParseUint(row[0].String, 10, 64) // the server wrote it
	}
	count := int(min(uint64(l.Copy.Parallelism), rows/least))
	if count < 2 {
		return nil, nil
	}
	if bounds, err := l.evenBounds(t, rows, count); bounds != nil || err != nil {
		return bounds, err
	}
	return l.walkedBounds(t, rows, count)
}

// evenBounds divides the span of a dense integer key, which costs the server nothing. It returns nil for any other.
func (l *Lane) evenBounds(t *mysqlsource.Table, rows uint64, count int) ([][]string, error) {
	column := &t.Def.Columns[t.Def.Key[0]]
	integers := []catalog.Type{catalog.TinyInt, catalog.SmallInt, catalog.MediumInt, catalog.Int, catalog.BigInt}
	if !slices.Contains(integers, column.Type) || len(t.Def.Key) > 1 {
		return nil, nil
	}
	row, err := l.server.Row(l.ctx, fmt.Sprintf("SELECT MIN(%[1]s), MAX(%[1]s) FROM %s",
		catalog.Quote(column.Name), catalog.QuoteName(t.Origin)), 2)
	if err != nil {
		return nil, err
	}
	low, hasLow := new(big.Int).SetString(row[0].String, 10)
	high, hasHigh := new(big.Int).SetString(row[1].String, 10)
	if !hasLow || !hasHigh {
		return nil, nil
	}
	span := high.Sub(high, low)
	if !span.IsUint64() || span.Uint64()/sparse > rows || span.Uint64() < uint64(count) {
		return nil, nil
	}
	step := new(big.Int).SetUint64(span.Uint64() / uint64(count))
	var bounds [][]string
	for range count - 1 {
		bounds = append(bounds, []string{low.Add(low, step).String()})
	}
	return bounds, nil
}

// walkedBounds finds the keys at even distances by stepping through the index.
func (l *Lane) walkedBounds(t *mysqlsource.Table, rows uint64, count int) (bounds [][]string, _ error) {
	keys, err := decode.NewResult(t.Def, slices.Sorted(slices.Values(t.Def.Key)))
	if err != nil {
		return nil, err
	}
	var last []string
	for range count - 1 {
		// In steps, so that no query is silent for long.
		for left := rows / uint64(count); left > 0; left -= min(left, maxRangeRows) {
			limit := fmt.Sprintf(" LIMIT 1 OFFSET %d", min(left, maxRangeRows)-1)
			last, err = l.firstKey(keys, rangeQuery(t.Def, keys, last, nil)+limit)
			if last == nil {
				return bounds, err
			}
		}
		bounds = append(bounds, last)
	}
	return bounds, nil
}

func (l *Lane) firstKey(keys *decode.Result, query string) (key []string, _ error) {
	cursor, err := l.server.Select(l.ctx, query)
	if err != nil {
		return nil, err
	}
	err = cursor.Each(keys.Bind, func(row []byte) (err error) {
		key, err = keys.KeyLiterals(row)
		return err
	})
	return key, err
}

// rangeQuery selects the rows after one key and up to another, in the order of its index. Either may be nil.
func rangeQuery(def *catalog.Table, result *decode.Result, after, through []string) string {
	// With the table's name, since the select list may give an expression the column's.
	order := OrderOf(def, func(name string) string { return "t." + catalog.Quote(name) })
	return "SELECT " + result.SelectList() + " FROM " + catalog.QuoteName(def.Name) + " AS t FORCE INDEX (" +
		catalog.Quote(def.KeyIndex) + ") WHERE " + order.Between(after, through) + " ORDER BY " + order.String()
}

// Order is an order of a table's key in which the server need not sort.
type Order []struct {
	column   string
	reversed bool
}

// OrderOf returns the order of a table's key, given the SQL for a column. Its first column rises, since an index can
// be read from either end.
func OrderOf(def *catalog.Table, spell func(column string) string) Order {
	order, descends := make(Order, len(def.Key)), def.KeyDescends()
	for i, k := range def.Key {
		order[i].column, order[i].reversed = spell(def.Columns[k].Name), descends[i] != descends[0]
	}
	return order
}

// String returns the order as it follows ORDER BY.
func (o Order) String() string {
	columns := make([]string, len(o))
	for i, part := range o {
		columns[i] = part.column
		if part.reversed {
			columns[i] += " DESC"
		}
	}
	return strings.Join(columns, ", ")
}

// Between returns the condition that a key is after one and not after another, either of which may be nil. It is
// spelt out, since MySQL does not use an index for a comparison of rows.
func (o Order) Between(after, through []string) string {
	condition := "TRUE"
	if after != nil {
		condition = o.compare(after, true, "")
	}
	if through != nil {
		condition += " AND " + o.compare(through, false, "=")
	}
	return condition
}

// compare returns the condition that a key comes later or earlier than another. With "=" it may also be equal.
func (o Order) compare(key []string, later bool, equal string) string {
	column, operator := o[0].column, " <"
	if later != o[0].reversed {
		operator = " >"
	}
	if len(key) == 1 {
		return column + operator + equal + " " + key[0]
	}
	return "(" + column + operator + " " + key[0] + " OR " + column + " = " + key[0] + " AND " + o[1:].compare(key[1:], later, equal) + ")"
}
