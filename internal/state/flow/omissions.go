package flow

import (
	"fmt"

	"github.com/tailrace-io/tailrace"
)

// OmittedRemedy says how a source comes to give the values that it omits.
const OmittedRemedy = "set the table's REPLICA IDENTITY to FULL, or give Debezium its post processor that reselects columns"

// RefuseOmissions is for whatever needs all of a change's values, and has no earlier rows to take them from.
func RefuseOmissions(b *tailrace.Batch, concerns func(origin tailrace.Name) bool) error {
	for _, o := range b.Omissions {
		if concerns == nil || concerns(o.Origin) {
			return fmt.Errorf("a change to %s lacks the unchanged value of %q, which only the warehouse can look up; read the table's changelog, or %s",
				o.Origin, o.Columns, OmittedRemedy)
		}
	}
	return nil
}
