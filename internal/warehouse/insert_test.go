package warehouse

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace"
)

func TestLargeBatchIsOnePartAndOutlastsAFailingView(t *testing.T) {
	t.Parallel()
	const rows = 3000
	r := newRig(t, Config{Logged: []string{"*.*"}})
	s := r.schema("t", 1, idColumn, tailrace.Column{Name: "note", Kind: tailrace.Text, Nullable: true})
	r.copy(s)
	write := func(first int) {
		var changes []string
		for id := first; id < first+rows; id++ {
			changes = append(changes, fmt.Sprintf("I|%d|NULL", id), fmt.Sprintf("U-|%d|NULL", id), fmt.Sprintf("U+|%d|%d%s", id, id, strings.Repeat("x", id%2500)))
		}
		r.change(s, changes...)
	}
	const right = "countIf(note = concat(toString(id), repeat('x', id % 2500)))"
	write(0)
	r.expect("SELECT count(), "+right+" FROM DB.t", "3000|3000")
	r.expect("SELECT count(), "+right+" FROM DB.`t$binlog`", "9000|3000")
	r.expect("SELECT uniqExact(_part), max(splitByChar('_', _part)[4]) FROM DB.`t$rows`", "1|0")

	r.query("CREATE MATERIALIZED VIEW DB.failing ENGINE = Null AS SELECT throwIf(id > 0) AS never FROM DB.`t$rows`")
	write(rows)
	r.expect("SELECT count(), "+right+" FROM DB.t", "6000|6000")
}
