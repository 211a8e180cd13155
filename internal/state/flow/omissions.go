package flow

import (
	"fmt"
	"slices"

	"github.com/tailrace-io/tailrace"
)

// OmittedRemedy says how a source comes to give the values that it omits.
const OmittedRemedy = "set the table's REPLICA IDENTITY to FULL, or give Debezium its post processor that reselects columns"

// RefuseOmissions is for whatever needs all of a change's values, and has no earlier rows to take them from.
func RefuseOmissions(b *tailrace.Batch, concerns func(origin tailrace.Name) bool) error {
	for _, o := range b.Omissions {
		if (concerns == nil || concerns(o.Origin)) && !deletes(b, o) {
			return fmt.Errorf("a change to %s lacks the unchanged value of %q, which only the warehouse can look up; read the table's changelog, or %s",
				o.Origin, o.Columns, OmittedRemedy)
		}
	}
	return nil
}

// deletes reports whether an omission is that of a delete, which needs only its key.
func deletes(b *tailrace.Batch, o tailrace.Omission) bool {
	return slices.ContainsFunc(b.Rows, func(rows *tailrace.Rows) bool {
		row := slices.Index(rows.Versions, o.Version)
		return rows.Schema.Origin == o.Origin && row >= 0 && rows.Ops[row] == tailrace.Delete
	})
}
