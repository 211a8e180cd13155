package warehouse

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

func recordsText(records *Records) string {
	var lines []string
	for row := range records.Len() {
		line := fmt.Sprint(records.BSNs[row], records.Numbers[row], records.Times[row], records.Ops[row], records.Versions[row])
		for i, column := range records.Schema.Columns {
			if v := &records.Columns[i]; !v.Null(row) {
				line += fmt.Sprintf(" %s=%q", column.Name, column.Text(v.Cell(column.Width(), row), time.UTC))
			}
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func TestRecentRecordsAreThoseOfTheTable(t *testing.T) {
	t.Parallel()
	r, random := newRig(t, Config{Logged: []string{"*.*"}}), rand.New(rand.NewPCG(1, 1))
	s := r.schema("t", 1, idColumn, tailrace.Column{Name: "day", Kind: tailrace.Date, Nullable: true}, tailrace.Column{Name: "note", Kind: tailrace.Text, Nullable: true})
	r.copy(s)
	read := func(store *progress.Store, span RecordRange, limit int) *Records {
		recorded := r.recorded()
		records, err := recorded.Logs[0].Current().ReadRecords(t.Context(), store, recorded.Heads[0], RecordFilter{}, span, limit)
		r.must(err)
		return records
	}
	read(r.writer.store, RecordRange{BSN: 1}, 2)
	for id, batch := 0, 0; batch < 30; batch++ {
		var changes []string
		for range random.IntN(4) {
			id++
			changes = append(changes, fmt.Sprintf("I|%d|%s|%s", id, []string{"NULL", "2020-02-30", "2021-03-04"}[id%3], []string{"NULL", "", "é"}[id%4%3]))
		}
		b := r.batch([]*tailrace.Rows{r.rows(s, changes...)})
		if batch%3 == 1 {
			b.Partial, b.Commits, b.To, r.at = true, nil, b.From, b.From
		}
		r.must(r.writer.Write(t.Context(), b))
		if batch == 20 { // and every record so far is in the table twice
			table := chconn.QuoteName(r.recorded().Logs[0].Current().Table)
			r.query("SYSTEM STOP MERGES " + table)
			r.query("INSERT INTO " + table + " SELECT * FROM " + table)
		}
	}

	elsewhere, err := progress.Open(progress.Describe(r.database, r.writer.store.Place))
	r.must(err)
	defer elsewhere.Close()
	last, taken := r.recorded().Heads[0].Max, 0
	r.expect("SELECT count() = uniqExact(id), max(_binlog_bsn) FROM DB.`t$binlog`", fmt.Sprint("1|", last))
	for range 100 {
		span, limit := RecordRange{BSN: 1 + random.Uint64N(last), First: random.Uint64N(2)}, 2+random.IntN(12)
		span.Through = min(span.BSN+random.Uint64N(6), last)
		near, far := read(r.writer.store, span, limit), read(elsewhere, span, limit)
		if recordsText(near) != recordsText(far) || repeats(far.BSNs, far.Numbers) || near.More != far.More && near.Len() < limit {
			t.Fatalf("%d of %v are\n%s\nand in the table\n%s", limit, span, recordsText(near), recordsText(far))
		}
		if !near.More && far.More && read(elsewhere, span, limit+1).Len() > limit {
			t.Fatalf("%d of %v are said to be all", limit, span)
		}
		if near.Shards == nil {
			taken++
		}
	}
	if taken < 50 {
		t.Errorf("only %d pages were taken from the writer", taken)
	}
}

func TestRecentRecordsAreBoundedAndNeverUnpublished(t *testing.T) {
	t.Parallel()
	r := newBacklog(t)
	g, kept := r.recorded().Logs[0].Current(), recentOf(r.writer.store)
	has := func(bsn uint64) bool {
		return kept.page(g, r.recorded().Heads[0], g.Schema, RecordRange{BSN: bsn, Through: bsn}, 1000) != nil
	}
	has(1)
	for range 5 {
		r.must(r.writer.Write(t.Context(), r.next("", "2020-01-01")))
	}
	s, starts := r.writer.streams["main"], headStarts{}
	s.startEarly(t.Context(), r.next("", "2020-01-02"), starts, s.forecastOf)
	starts.abort()
	if has(1) || !has(5) || has(6) || kept.size > recentBytes {
		t.Errorf("BSN 1, 5 and 6 are given: %t, %t and %t, of %d bytes", has(1), has(5), has(6), kept.size)
	}
}
