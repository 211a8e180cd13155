package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/tailrace-io/tailrace/internal/test/e2etest"
)

func init() {
	chaosAddOns = append(chaosAddOns, chaosAddOn{config: "tables: {'{db}.??': {changelog: {lifetime: 5m}}}", start: followChangelogs})
}

// auditEvery is far less than the changelogs' lifetime, so that each record is seen. They expire, since otherwise
// thousands of changes of schema would slow a long run down.
const auditEvery = 45 * time.Second

// record has the columns that every shape of the workload's tables has.
type record struct {
	BSN    int    `json:"_binlog_bsn"`
	Number int    `json:"_part_row_number"`
	Op     string `json:"binlog_event_type"`
	chaosRow
}

type chaosRow struct {
	ID, V float64
	S     string
}

func parseRecords(t *testing.T, out string) (records []record) {
	t.Helper()
	for line := range strings.Lines(out) {
		var r record
		if !strings.HasPrefix(line, "{") || !strings.HasSuffix(line, "\n") {
			continue // a line of the log, or one that is being written
		} else if err := json.Unmarshal([]byte(line), &r); err != nil {
			t.Fatalf("%v in %s", err, line)
		}
		records = append(records, r)
	}
	return records
}

func rowsAsOf(t *testing.T, p *e2etest.Pipeline, table string, bsn int) map[chaosRow]int {
	t.Helper()
	rows := map[chaosRow]int{}
	for _, r := range parseRecords(t, p.Must("changelog", "{db}."+table, "--json", fmt.Sprint("--as-of=", bsn)).Stdout) {
		rows[r.chaosRow]++
	}
	return rows
}

// audit is how far a table's changelog has been checked.
type audit struct {
	table string
	// rows is what the records up to last lead to, or nil at first.
	rows map[chaosRow]int
	last record
}

func (a *audit) arguments(more ...string) []string {
	return append([]string{"changelog", "{db}." + a.table, "--json", fmt.Sprint("--after=", a.last.BSN)}, more...)
}

// startFollower returns once the follower has printed a record.
func (a *audit) startFollower(t *testing.T, p *e2etest.Pipeline) *e2etest.Run {
	e2etest.Eventually(t, func() error {
		if result := p.Command(a.arguments(fmt.Sprint("--through=", a.last.BSN))...); result.Code != 0 {
			return fmt.Errorf("%v", result)
		}
		return nil
	})
	follower := p.Spawn(a.arguments("--follow")...)
	e2etest.Eventually(t, func() error {
		if len(parseRecords(t, follower.Log())) == 0 {
			return fmt.Errorf("the follower of %s has printed no record", a.table)
		}
		return nil
	})
	return follower
}

// followChangelogs follows two of the changelogs through the faults. Of each of them all it checks that the records
// have no gap and no duplicate, and lead from the table as of its start to the source's.
func followChangelogs(c *chaos) func(final bool) {
	t, p := c.t, c.Pipeline
	var audits []*audit
	for _, table := range slices.Concat([]string{"t0", "t1", "t2", "t3", "t4"}, family) {
		audits = append(audits, &audit{table: table})
	}
	followers, audited := map[*audit]*e2etest.Run{}, time.Now()
	startFollowers := func() {
		for _, a := range audits[:2] {
			if old := followers[a]; old != nil { // it has seen records that a restore has taken
				old.Kill()
			}
			followers[a] = a.startFollower(t, p)
		}
	}
	startFollowers()
	c.afterRestore = append(c.afterRestore, startFollowers)
	return func(final bool) {
		if !final && time.Since(audited) < auditEvery {
			return
		}
		for _, a := range audits {
			after := a.last.BSN
			records := parseRecords(t, p.Must(a.arguments()...).Stdout)
			a.check(t, p, records)
			if follower := followers[a]; follower != nil {
				awaitFollower(t, follower, after, records)
			}
		}
		audited = time.Now()
	}
}

// awaitFollower requires that a follower comes to see exactly some records after a BSN.
func awaitFollower(t *testing.T, follower *e2etest.Run, after int, records []record) {
	t.Helper()
	e2etest.Eventually(t, func() error {
		seen := slices.DeleteFunc(parseRecords(t, follower.Log()), func(r record) bool { return r.BSN <= after })
		if len(seen) < len(records) {
			return fmt.Errorf("a follower has seen %d records of %d", len(seen), len(records))
		} else if !slices.Equal(seen, records) {
			t.Fatal("a follower saw other records than the changelog has")
		}
		return nil
	})
}

// checkRecords takes all of a changelog's records.
func checkRecords(t *testing.T, p *e2etest.Pipeline, table string, records []record) {
	t.Helper()
	(&audit{table: table}).check(t, p, records)
}

// check takes all the records that have come since the last check.
func (a *audit) check(t *testing.T, p *e2etest.Pipeline, records []record) {
	t.Helper()
	if a.rows == nil {
		a.rows = rowsAsOf(t, p, a.table, 0)
	}
	table, rows, after, middle := a.table, a.rows, a.last.BSN, -1
	if len(records) > 0 {
		middle = records[len(records)/2].BSN
	}
	for _, r := range records {
		last := a.last
		if next, same := r.BSN == last.BSN+1 && r.Number == 0, r.BSN == last.BSN && r.Number == last.Number+1; !next && !same {
			t.Fatalf("in %s, %+v follows %+v", table, r, last)
		} else if (last.Op == "U-") != (r.Op == "U+" && same) {
			t.Fatalf("in %s, %+v follows %+v", table, r, last)
		} else if next && last.BSN == middle {
			if asOf := rowsAsOf(t, p, table, middle); !maps.Equal(rows, asOf) {
				t.Fatalf("%s as of %d has %v, where its records lead to %v", table, middle, without(asOf, rows), without(rows, asOf))
			}
		}
		a.last = r
		if r.Op == "I" || r.Op == "U+" {
			rows[r.chaosRow]++
		} else {
			rows[r.chaosRow]--
		}
		if rows[r.chaosRow] < 0 {
			t.Fatalf("in %s, %+v retracts a row that is not there", table, r)
		} else if rows[r.chaosRow] == 0 {
			delete(rows, r.chaosRow)
		}
	}
	got := p.Query(fmt.Sprintf("SELECT count(), greatest(max(_binlog_bsn), %d) FROM {db}.`%s$binlog` WHERE _binlog_bsn > %[1]d", after, table))
	if want := fmt.Sprint(len(records), "\t", a.last.BSN); got != want {
		t.Errorf("after %d, %s$binlog has %q records and BSNs, want %q", after, table, got, want)
	}
	if source := sourceRows(t, p, table); !maps.Equal(rows, source) {
		t.Fatalf("the records of %s lead to %v, where the source has %v", table, without(rows, source), without(source, rows))
	}
	t.Logf("the changelog of %s has %d records from BSN %d to %d", table, len(records), after+1, a.last.BSN)
}

// without returns the rows that others do not have equally often.
func without(rows, others map[chaosRow]int) map[chaosRow]int {
	rows = maps.Clone(rows)
	maps.DeleteFunc(rows, func(row chaosRow, n int) bool { return others[row] == n })
	return rows
}

// sourceRows counts the rows of a table in MySQL. A fault may have come between its DROP and its CREATE.
func sourceRows(t *testing.T, p *e2etest.Pipeline, table string) map[chaosRow]int {
	t.Helper()
	const noSuchTable = 1146
	rows := map[chaosRow]int{}
	result, err := p.MySQL.DB().Query(p.Expand("SELECT id, IFNULL(v, 0), IFNULL(s, '') FROM {db}." + table))
	if errors.Is(err, &mysql.MySQLError{Number: noSuchTable}) {
		return rows
	}
	for err == nil && result.Next() {
		var row chaosRow
		err = result.Scan(&row.ID, &row.V, &row.S)
		rows[row]++
	}
	if err != nil || result.Err() != nil {
		t.Fatalf("read %s: %v", table, cmp.Or(err, errors.New("the result broke off")))
	}
	return rows
}
