package warehouse

import (
	"testing"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
)

func TestDroppedRowsStayReadable(t *testing.T) {
	t.Parallel()
	r := newRig(t, everyTable(rules.Layout{PartitionBy: "id % 2"}))
	s := r.schema("t", 1, idColumn, amountColumn)
	const dropped, kept = "SELECT * FROM DB.`t$dropped` ORDER BY id", "SELECT count() FROM system.tables WHERE startsWith(name, 'dropped_') AND position(comment, 'DB')"
	r.copy(s, "I|1|1", "I|2|2", "I|3|3")
	r.change(s, "D|1|1", "U-|2|2", "U+|2|4")
	r.event(tailrace.Event{Kind: tailrace.Truncate, Schema: s})
	r.expect("SELECT count() FROM DB.t", "0")
	r.expect(dropped, "2|4 3|3")

	// What removes nothing leaves them.
	r.event(tailrace.Event{Kind: tailrace.Truncate, Schema: s}, tailrace.Event{Kind: tailrace.Drop, Schema: s})
	r.restart()
	other := r.schema("t", 1, idColumn)
	r.copy(other, "I|7")
	r.expect(dropped, "2|4 3|3")

	r.reconfigure(everyTable(rules.Layout{KeepDropped: new(2 * time.Second)}))
	r.event(tailrace.Event{Kind: tailrace.Drop, Schema: other})
	r.expect(dropped, "7")
	r.expect(kept, "1")
	r.until("they expire", func() bool { r.write(); return r.query(kept) == "0" })
	r.expect("SHOW TABLES FROM DB", "")

	r.reconfigure(everyTable(rules.Layout{KeepDropped: new(time.Duration(0))}))
	r.copy(s, "I|1|1")
	r.event(tailrace.Event{Kind: tailrace.Drop, Schema: s})
	r.expect("SHOW TABLES FROM DB", "")
}
