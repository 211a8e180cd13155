package warehouse

import (
	"context"
	"fmt"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
)

// deletion names the rows of a table that meet a condition.
type deletion struct {
	Table tailrace.Name `json:"table"`
	Where string        `json:"where"`
}

func (s *Storage) deleteWhere(condition string) action {
	return action{Delete: &deletion{Table: s.Table, Where: condition}}
}

// deleteRows first makes tombstones of them. A DELETE changes the parts one by one, and so by itself would uncover the
// older versions of a key, even of one that the source has deleted.
func (o *objects) deleteRows(ctx context.Context, d *deletion) error {
	settled, err := o.ddl.First().Query(ctx, fmt.Sprintf("SELECT name FROM system.columns WHERE database = %s AND table = %s AND name = '$state'",
		chconn.Literal(d.Table.Database), chconn.Literal(d.Table.Table)))
	if err != nil {
		return err
	}
	bury := SignColumn + " = -1"
	if len(settled) > 0 {
		bury += ", " + stateIs(stateUnsettled)
	}
	return o.ddl.Exec(ctx, chddl.Alter(d.Table, "UPDATE "+bury+" WHERE "+d.Where), "DELETE FROM "+chconn.QuoteName(d.Table)+" WHERE "+d.Where)
}
