package e2e

import (
	"fmt"
	"testing"

	"github.com/tailrace-io/tailrace/internal/test/e2etest"
)

// Each transaction makes a batch that is large enough to be begun while the last is being written.
func TestKillsWithinABacklog(t *testing.T) {
	t.Parallel()
	const rounds = 12
	p := e2etest.New(t)
	p.Exec(`CREATE TABLE t (id INT PRIMARY KEY, v INT, s TEXT);
		INSERT INTO t WITH RECURSIVE r (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r WHERE i < 110) SELECT i, 0, REPEAT('x', 10000) FROM r`)
	p.Configure(unverified, "{sources: {main: {batch_size: 2MiB}}, layers: {'{db}.total': {sql: 'SELECT SUM(v) AS v, SUM(LENGTH(s)) AS n FROM t'}}}")
	p.CatchUp()
	for range rounds {
		p.Exec("UPDATE t SET v = v + 1")
	}
	for _, round := range []int{1, 5} {
		run := p.Start()
		e2etest.Eventually(t, func() error {
			got := p.Query(fmt.Sprintf("SELECT uniqExact(v), min(v) >= %d FROM {db}.t", round))
			if got[0] != '1' {
				t.Fatalf("the table shows a part of a transaction: %s", got)
			} else if got != "1\t1" {
				return fmt.Errorf("round %d has not come", round)
			}
			return nil
		})
		run.Kill()
	}
	p.CatchUp()
	p.EqualTable("t")
	p.EqualQuery("SELECT SUM(v), SUM(LENGTH(s)) FROM {db}.t", "SELECT v, n FROM {db}.total")
	checkRecords(t, p, "t", parseRecords(t, p.Must("changelog", "{db}.t", "--json", "--after=0").Stdout))
}
