package warehouse

import (
	"testing"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

func TestSnapshotInACloneOutlastsItsTablesChanges(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Logged: []string{"*.*"}})
	s := r.schema("t", 1, idColumn, tailrace.Column{Name: "f0", Kind: tailrace.Int32}, tailrace.Column{Name: "n", Kind: tailrace.Text, Nullable: true})
	r.copy(s, "I|1|10|a", "I|2|20|NULL", "I|3|30|c", "I|4|40|d", "I|5|50|e", "I|6|60|f", "I|7|70|g")
	r.query("DELETE FROM DB.`t$rows` WHERE id = 1") // as a repair does
	r.change(s, "U-|2|20|NULL", "U+|2|21|b", "D|3|30|c", "I|8|80|NULL")
	r.change(s, "U-|4|40|d", "U+|4|41|x", "D|5|50|e", "I|9|90|i")
	snapshot := r.snapshot(s.Name, 1)
	if snapshot.Parts == "" {
		t.Fatal("the snapshot has no clone")
	}
	r.change(s, "D|6|60|f")
	r.query("OPTIMIZE TABLE DB.`t$rows` FINAL")
	if got, want := r.rowsOf(snapshot), "2|21|b 4|40|d 5|50|e 6|60|f 7|70|g 8|80|NULL"; got != want {
		t.Errorf("as of BSN 1 the rows are %s, not %s", got, want)
	}

	r.query("OPTIMIZE TABLE " + chconn.QuoteName(cloneOf(snapshot.Storage.Table)) + " FINAL")
	if _, _, _, err := snapshot.Read(r.Context(), r.writer.store.Cluster, 3); !chconn.Missing(err) {
		t.Errorf("a clone whose rows have moved gives %v", err)
	}
}
