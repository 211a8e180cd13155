package querytest

import (
	"cmp"
	"context"
	"database/sql"
)

// plainPlans turns off the plans under which MySQL now and then gives another answer than under the rest. The last has it
// sort by the whole of a long text.
var plainPlans = []string{
	"optimizer_switch = 'block_nested_loop=off'", "optimizer_switch = 'semijoin=off'", "optimizer_switch = 'derived_merge=off'", "max_sort_length = 16384",
}

// Check describes how some rows differ from MySQL's answer to the layer's query, which it also returns. Where MySQL's plans
// or spellings disagree with each other, the rows must equal the answer of one.
func (l Layer) Check(ctx context.Context, conn *sql.Conn, got []Row) ([]Row, []*sql.ColumnType, error) {
	want, columns, err := Select(ctx, conn, l.MySQL)
	if err != nil {
		return nil, nil, err
	}
	difference := l.Compare(got, want)
	for i := 0; difference != nil && i < len(plainPlans); i++ {
		if _, err := conn.ExecContext(ctx, "SET "+plainPlans[i]); err != nil {
			return nil, nil, err
		}
		other, _, err := Select(ctx, conn, l.MySQL)
		if _, restoring := conn.ExecContext(ctx, "SET optimizer_switch = DEFAULT, max_sort_length = DEFAULT"); cmp.Or(err, restoring) != nil {
			return nil, nil, cmp.Or(restoring, difference)
		} else if l.Compare(got, other) == nil {
			return other, columns, nil
		}
	}
	if difference != nil && l.respelt != l.MySQL {
		if other, _, err := Select(ctx, conn, l.respelt); err == nil && l.Compare(got, other) == nil {
			return other, columns, nil
		}
	}
	return want, columns, difference
}
