package warehouse

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// backlog feeds a logged table with batches that are large enough for a head start.
type backlog struct {
	*rig
	table *tailrace.Schema
}

const backlogRows = 300

func newBacklog(t *testing.T) backlog {
	r := newRig(t, Config{Logged: []string{"*.*"}})
	s := r.schema("t", 1, idColumn, tailrace.Column{Name: "day", Kind: tailrace.Date}, tailrace.Column{Name: "note", Kind: tailrace.Text})
	r.copy(s)
	return backlog{r, s}
}

// next returns a transaction that gives all rows a date. Where before is empty it inserts them.
func (r backlog) next(before, after string) *tailrace.Batch {
	var changes []string
	for id := range backlogRows {
		row := func(op, day string) string {
			return fmt.Sprintf("%s|%d|%s|%s", op, id, day, strings.Repeat("x", fullBatch/backlogRows))
		}
		if before == "" {
			changes = append(changes, row("I", after))
		} else {
			changes = append(changes, row("U-", before), row("U+", after))
		}
	}
	b := r.batch([]*tailrace.Rows{r.rows(r.table, changes...)})
	b.CaughtUp = false
	return b
}

// start requires a batch to be left to the background.
func (r backlog) start(b *tailrace.Batch) {
	r.Helper()
	r.must(r.writer.Start(r.Context(), b))
	if r.writer.streams["main"].behind == nil {
		r.Fatal("the batch has had no head start")
	}
}

const (
	backlogDays    = "SELECT toDate32(day) AS d, count() FROM DB.t GROUP BY d"
	backlogRecords = "SELECT _binlog_bsn, count(), max(_part_row_number) FROM DB.`t$binlog` GROUP BY 1 ORDER BY 1"
)

func TestHeadStartsKeepTransactionsInOrder(t *testing.T) {
	t.Parallel()
	r := newBacklog(t)
	r.start(r.next("", "2020-01-01"))
	open := r.next("2020-01-01", "2020-01-02")
	open.Partial, open.Commits, open.To, r.at = true, nil, open.From, open.From
	r.start(open)
	r.start(r.next("2020-01-02", "2020-01-03"))
	r.must(r.writer.Start(r.Context(), r.next("2020-01-03", "0000-00-00"))) // which widens the column
	r.start(r.next("0000-00-00", "2020-01-04"))
	r.query("CREATE MATERIALIZED VIEW DB.failing ENGINE = Null AS SELECT throwIf(id > 0) AS never FROM DB.`t$rows`")
	r.start(r.next("2020-01-04", "2020-01-05"))
	r.must(r.writer.Flush())
	r.expect(backlogDays, "2020-01-05|300")
	r.expect(backlogRecords, "1|300|299 2|1200|1199 3|600|599 4|600|599 5|600|599")
	r.expect("SELECT countIf(day IS NULL) FROM DB.`t$binlog`", "600")
}

func TestNoReaderSeesAHeadStart(t *testing.T) {
	t.Parallel()
	r := newBacklog(t)
	r.must(r.writer.Write(r.Context(), r.next("", "2020-01-01")))
	s, starts := r.writer.streams["main"], headStarts{}
	s.startEarly(r.Context(), r.next("2020-01-01", "2020-01-02"), starts, s.forecastOf)
	if len(starts.after()) != 1 {
		t.Fatal("the batch has had no head start")
	}
	unseen := func() {
		r.expect(backlogDays, "2020-01-01|300")
		r.expect(backlogRecords, "1|300|299")
		if got := strings.Count(r.asOf(r.table.Name, 1), "|2020-01-01|"); got != backlogRows {
			t.Errorf("as of BSN 1, %d rows have their first date", got)
		}
	}
	unseen()
	starts.abort()
	r.must(r.writer.store.DDL.AwaitInserts(r.Context(), RowsName(r.table.Name)))
	unseen()

	r.restart()
	r.write()
	r.start(r.next("2020-01-01", "2020-01-03"))
	r.must(r.writer.Flush())
	r.expect(backlogDays, "2020-01-03|300")
	r.expect(backlogRecords, "1|300|299 2|600|599")
}

func TestHeadStartEndsWithARefusalOfTheBatchBefore(t *testing.T) {
	t.Parallel()
	r := newBacklog(t)
	r.must(r.writer.Write(r.Context(), r.next("", "2020-01-01")))
	r.query("ALTER TABLE DB.`t$rows` ADD CONSTRAINT picky CHECK day != '2020-01-02' OR id < 299")
	r.start(r.next("2020-01-01", "2020-01-02"))
	r.must(r.writer.Write(r.Context(), r.next("2020-01-02", "2020-01-03")))
	if !r.recorded().Tables.Tables[0].Halted {
		t.Error("the table is still written")
	}
	r.expect(backlogDays, "2020-01-01|300")
	r.expect(backlogRecords, "1|300|299")
}

func TestTableInDoubtHasNoHeadStart(t *testing.T) {
	t.Parallel()
	r := newBacklog(t)
	r.must(r.writer.Write(r.Context(), r.next("", "2020-01-01")))
	repair := progress.Request{Kind: progress.Repair, Origin: r.table.Origin}.Record("main")
	r.must(r.writer.store.Put(r.Context(), repair))
	r.writer.streams["main"].state.tables[r.table.Origin].Doubts = []string{repair.Key}
	r.must(r.writer.Write(r.Context(), r.next("", "2020-01-02"))) // the source no longer has the rows
	if got := strings.Count(r.asOf(r.table.Name, 1), "|2020-01-01|"); got != backlogRows {
		t.Errorf("as of BSN 1 there are %d rows", got)
	}
}
