package layer

import "github.com/tailrace-io/tailrace"

// slice returns a copy of the rows from one index up to another.
func slice(rows *tailrace.Rows, from, to int) *tailrace.Rows {
	indexes := make([]int, to-from)
	for i := range indexes {
		indexes[i] = from + i
	}
	return rows.Select(indexes)
}
