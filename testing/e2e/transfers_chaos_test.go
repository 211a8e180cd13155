package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

func init() {
	var accounts []string
	for id := range 20 {
		accounts = append(accounts, fmt.Sprintf("(%d, 100)", id))
	}
	chaosAddOns = append(chaosAddOns, chaosAddOn{
		config: "tables: {'{db}.accounts': {final: false}}", start: watchTransfers, oneServer: true,
		script: "CREATE TABLE accounts (id INT PRIMARY KEY, amount INT NOT NULL); INSERT INTO accounts VALUES " + strings.Join(accounts, ", "),
	})
}

// transferSteps move money between accounts, which also change their numbers.
var transferSteps = []chaosStep{{"transfer", 1, func(d dice) string {
	from, to := d.IntN(20), d.IntN(20)
	return statements("BEGIN", fmt.Sprint("UPDATE accounts SET amount = amount - 7 WHERE id % 20 = ", from),
		fmt.Sprint("UPDATE accounts SET amount = amount + 7 WHERE id % 20 = ", to),
		d.of("DO 0", fmt.Sprint("UPDATE accounts SET id = id + 20 WHERE id % 20 = ", to)), "COMMIT")
}}}

// watchTransfers counts and sums a settled table all the time, and must never see another total.
func watchTransfers(c *chaos) func(final bool) {
	const total = "20\t2000"
	c.Wait("{db}.accounts")
	c.load.session(c.t, dice{rand.New(rand.NewPCG(c.Uint64(), 0))}, "", transferSteps, 30*time.Millisecond)
	var (
		reading        sync.WaitGroup
		reads, settled atomic.Int64
	)
	c.t.Cleanup(reading.Wait)
	reading.Go(func() {
		query := c.Expand("SELECT count(), sum(amount), (SELECT JSONExtractBool(comment, 'settled') FROM system.tables WHERE database = '{db}' AND name = 'accounts') FROM {db}.accounts")
		for ; c.t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			got, err := c.ClickHouse.Query(c.t.Context(), query)
			if err != nil { // the server is down
				continue
			} else if !strings.HasPrefix(got, total+"\t") {
				c.t.Errorf("a reader counted and summed the accounts to %q", got)
				return
			}
			reads.Add(1)
			if strings.HasSuffix(got, "1") {
				settled.Add(1)
			}
		}
	})
	return func(final bool) {
		if final {
			c.await(func() bool { return settled.Load() > 0 || c.t.Failed() })
			c.t.Logf("the accounts were read %d times, and %d of those in a settled view", reads.Load(), settled.Load())
		}
	}
}
