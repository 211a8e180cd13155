package warehouse

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/clickhouse/storage"
)

// annals is a rig whose table t has a history with a changelog, and whose commits are a second apart.
type annals struct {
	*rig
	start  time.Time
	second int
}

func historyConfig(t *testing.T, h rules.History) Config {
	c := everyTable(rules.Layout{History: &h})
	c.Logged, c.Zone = []string{strings.ReplaceAll(t.Name(), "/", "_") + ".t$history"}, "Asia/Tokyo"
	return c
}

func newAnnals(t *testing.T, h rules.History) *annals {
	return &annals{rig: newRig(t, historyConfig(t, h)), start: time.Now().Add(-time.Hour).Truncate(time.Second)}
}

// next returns the batch of the next second.
func (a *annals) next(rows *tailrace.Rows, events ...tailrace.Event) *tailrace.Batch {
	a.second++
	var all []*tailrace.Rows
	if rows != nil {
		all = append(all, rows)
	}
	b := a.batch(all, events...)
	b.To.Time = a.start.Add(time.Duration(a.second) * time.Second)
	a.rig.at = b.To
	for i := range b.Commits {
		b.Commits[i].Time = b.To.Time
	}
	return b
}

func (a *annals) commit(rows *tailrace.Rows, events ...tailrace.Event) {
	a.Helper()
	b := a.next(rows, events...)
	a.writer.now = func() time.Time { return b.To.Time }
	a.must(a.writer.Write(a.Context(), b))
}

// expectVersions takes each as its values, the seconds at which it began and ended, and whether it was deleted. It also
// requires that the changelog leads to the same.
func (a *annals) expectVersions(want ...string) {
	a.Helper()
	const columns = "* EXCEPT ('^_valid|^_deleted$|^_opened|^_binlog|^binlog|^_part')"
	times := fmt.Sprintf("toInt64(_valid_from) - %d AS began, toInt64(_valid_to) - %[1]d AS ended, _deleted", a.start.Unix())
	a.expect("SELECT "+columns+", "+times+" FROM DB.`t$history` ORDER BY id, began, ended", strings.Join(want, " "))
	a.expect("SELECT * EXCEPT net FROM (SELECT "+columns+", "+times+", sum(if(binlog_event_type IN ('I', 'U+'), 1, -1)) AS net "+
		"FROM DB.`t$history$binlog` GROUP BY ALL HAVING net != 0) ORDER BY id, began, ended", strings.Join(want, " "))
	a.expectNoRefusal()
}

func (a *annals) at(second int) string {
	return "SELECT * FROM DB.`t$at`(time = '" + a.start.Add(time.Duration(second)*time.Second).In(locate("Asia/Tokyo")).Format(time.DateTime) + "') ORDER BY id"
}

func (a *annals) expectRefusedAt(second int, reason string) {
	a.Helper()
	if rows, err := a.server.Query(a.Context(), strings.ReplaceAll(a.at(second), "DB", a.database)); err == nil || !strings.Contains(err.Error(), reason) {
		a.Errorf("at second %d the table has %q, %v", second, rows, err)
	}
}

func TestHistoryFollowsChanges(t *testing.T) {
	t.Parallel()
	tiered := rules.History{Tiering: rules.Tiering{Policy: storage.PolicyName, ColdVolume: storage.ColdVolume, ColdAfter: time.Minute}}
	for name, c := range map[string]struct {
		options rules.History
		upserts bool
	}{"plain": {}, "tiered": {options: tiered}, "upserts": {upserts: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := newAnnals(t, c.options)
			s := a.schema("t", 1, idColumn, amountColumn)
			s.Upserts = c.upserts
			rows := func(changes ...string) *tailrace.Rows { // whose versions leave a gap, as those of upserts do
				rows := a.rows(s, changes...)
				for i := range rows.Versions {
					a.version += 2
					rows.Versions[i] = a.version
				}
				return rows
			}
			a.commit(nil, tailrace.Event{Kind: tailrace.Create, Schema: s})
			a.commit(rows("I|1|10", "I|2|20", "I|3|30"))
			a.commit(rows("U-|1|10", "U+|1|11", "U-|2|20", "U+|2|20", "D|3|30"))

			// The progress of this batch is lost, so it comes again.
			recorded := a.query("SELECT max(revision) FROM tailrace.progress WHERE pipeline = 'DB' AND key = 'stream/main'")
			replayed := a.next(rows("U-|1|11", "U+|1|12", "U-|1|12", "U+|1|13", "I|3|31"))
			_, err := a.writer.streams["main"].writeRows(a.Context(), replayed, nil)
			a.must(err)
			a.expect("SELECT max(revision) FROM tailrace.progress WHERE pipeline = 'DB' AND key = 'stream/main'", recorded)
			a.restart()
			replayed.Generation, replayed.Seq, a.seq, a.rig.at = a.generation, 0, 1, replayed.To
			a.must(a.writer.Write(a.Context(), replayed))
			a.expectVersions("1|10|2|3|0", "1|11|3|4|0", "1|12|4|4|0", "1|13|4|NULL|0", "2|20|2|NULL|0", "3|30|2|3|1", "3|31|4|NULL|0")

			// Changes keep their times during a copy, and what only the copy shows is dated at its end.
			a.commit(nil, tailrace.Event{Kind: tailrace.BeginCopy, Schema: s, Attempt: "a"})
			a.copyRows(s, "a", a.version, "I|1|14", "I|2|21", "I|4|40")
			a.commit(rows("U-|1|13", "U+|1|14"))
			a.commit(nil, tailrace.Event{Kind: tailrace.EndCopy, Schema: s, Attempt: "a"})
			a.commit(nil, tailrace.Event{Kind: tailrace.Truncate, Schema: s})
			a.commit(rows("I|2|22"))
			a.commit(nil, tailrace.Event{Kind: tailrace.Drop, Schema: s})
			during := "6"
			if c.upserts { // which reach a table only once they are published
				during = "7"
			}
			a.expectVersions("1|10|2|3|0", "1|11|3|4|0", "1|12|4|4|0", "1|13|4|"+during+"|0", "1|14|"+during+"|8|1",
				"2|20|2|7|0", "2|21|7|8|1", "2|22|9|10|1", "3|30|2|3|1", "3|31|4|7|1", "4|40|7|8|1")
			for second, want := range map[int]string{1: "", 2: "1|10 2|20 3|30", 4: "1|13 2|20 3|31", 7: "1|14 2|21 4|40", 8: "", 9: "2|22", 11: ""} {
				a.expect(a.at(second), want)
			}
			a.expectRefusedAt(0, "t$history begins at")
		})
	}
}

func TestHistoryFollowsDDL(t *testing.T) {
	t.Parallel()
	a := newAnnals(t, rules.History{})
	s := a.schema("t", 1, idColumn, amountColumn)
	a.commit(nil, tailrace.Event{Kind: tailrace.Create, Schema: s})
	a.commit(a.rows(s, "I|1|10", "I|2|10"))
	a.commit(a.rows(s, "U-|1|10", "U+|1|11"))

	flag, day := tailrace.Column{Name: "_deleted", Kind: tailrace.Int32}, tailrace.Column{Name: "day", Kind: tailrace.Date, Nullable: true}
	s = a.schema("t", 1, idColumn, flag, day)
	a.commit(nil, tailrace.Event{Kind: tailrace.Alter, Schema: s, Sources: []tailrace.ColumnSource{{From: 0}, {From: 1}, {From: -1, Null: true}}})
	a.commit(a.rows(s, "I|3|10|9999-12-31"))
	a.expect("SELECT id, `_deleted$`, toYear(day), _deleted FROM DB.`t$history` ORDER BY id, _valid_from", "1|10|NULL|0 1|11|NULL|0 2|10|NULL|0 3|10|9999|0")

	// Under the other table's key, the earlier versions would be one.
	other := a.schema("other", 1, amountColumn, idColumn)
	a.commit(nil, tailrace.Event{Kind: tailrace.Create, Schema: other})
	a.commit(a.rows(other, "I|7|1"))
	renamed, away := a.schema("t", 1, amountColumn, idColumn), a.schema("away", 1, idColumn, flag, day)
	b := a.next(nil, tailrace.Event{Kind: tailrace.Rename, From: s.Origin, Schema: away}, tailrace.Event{Kind: tailrace.Rename, From: other.Origin, Schema: renamed})
	b.Events[0].Version = b.Events[1].Version
	a.must(a.writer.Write(a.Context(), b))
	a.commit(a.rows(renamed, "U-|7|1", "U+|7|2"))
	a.expectVersions("0|1|2|3|0", "0|1|3|8|1", "7|1|8|9|0", "0|2|2|8|1", "7|2|9|NULL|0", "0|3|5|8|1")

	a.commit(nil, tailrace.Event{Kind: tailrace.Create, Schema: a.schema("t", 0, idColumn)})
	a.expect(a.at(9), "7|2")
	a.expectRefusedAt(10, "lacks the changes after")

	// So it does from a stop until the end of a copy.
	a.commit(nil, tailrace.Event{Kind: tailrace.Create, Schema: renamed})
	a.commit(a.rows(renamed, "I|8|1"))
	a.commit(nil, tailrace.Event{Kind: tailrace.Stop, Schema: renamed})
	a.commit(nil, tailrace.Event{Kind: tailrace.BeginCopy, Schema: renamed, Attempt: "a", Missed: true})
	a.copyRows(renamed, "a", a.version, "I|9|1")
	a.commit(nil, tailrace.Event{Kind: tailrace.EndCopy, Schema: renamed, Attempt: "a"})
	a.expect(a.at(12), "8|1")
	a.expectRefusedAt(13, " and before ")
	a.expect(a.at(15), "9|1")
}

func TestHistoryBeginsWithExistingRowsAndExpires(t *testing.T) {
	t.Parallel()
	a := &annals{rig: newRig(t, Config{}), start: time.Now()}
	s := a.schema("t", 1, idColumn, amountColumn)
	a.copy(s, "I|1|10", "I|2|20")
	a.reconfigure(historyConfig(t, rules.History{Keep: 3 * time.Second}))
	a.change(s, "D|2|20")
	a.expect("SELECT id, isNull(_valid_to), _deleted FROM DB.`t$history` ORDER BY id", "1|1|0 2|0|1")
	a.until("the deleted row expires", func() bool { a.write(); return a.query("SELECT id FROM DB.`t$history`") == "1" })
	a.expect("SELECT id, binlog_event_type FROM DB.`t$history$binlog` ORDER BY _binlog_bsn, _part_row_number", "2|U- 2|U+ 2|D")
	a.expectRefusedAt(0, "begins at")

	// An edit destroys nothing.
	a.reconfigure(Config{})
	a.change(s, "I|3|30")
	a.expect("SELECT id FROM DB.`t$history` ORDER BY id", "1 3")
	a.must(a.writer.store.Put(a.Context(), Drop{History: s.Name}.Request("main")))
	a.write()
	a.expect("SHOW TABLES FROM DB", "t t$rows")
}
