package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace/internal/test/e2etest"
)

func (c *chaos) resetBinlog() {
	reset := "RESET BINARY LOGS AND GTIDS"
	if c.MySQL.IsMariaDB() {
		reset = "RESET MASTER"
	}
	e2etest.Eventually(c.t, func() error { return e2etest.Script(c.t.Context(), c.MySQL, "", reset+c.of("", " TO 9")) })
}

// restoreWarehouse takes the warehouse's files back to before some progress.
func (c *chaos) restoreWarehouse() {
	backup := c.t.TempDir()
	backedUp := time.Now()
	copyServerFiles(c.t, c.Pipeline, c.ClickHouse.Dir(), backup)
	c.awaitProgress()
	c.awaitProgress()
	c.pause(time.Second)
	c.run.Kill()
	copyServerFiles(c.t, c.Pipeline, backup, c.ClickHouse.Dir())
	c.must(os.RemoveAll(backup)) // a long run makes dozens
	c.hook.forgetAddedSince(backedUp)
	c.start()
	for _, notice := range c.afterRestore {
		notice()
	}
}

// copyServerFiles replaces a folder while ClickHouse is down.
func copyServerFiles(t *testing.T, p *e2etest.Pipeline, from, to string) {
	t.Helper()
	p.ClickHouse.Kill()
	if err := copyFolder(from, to); err != nil {
		t.Fatal(err)
	}
	if err := p.ClickHouse.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func copyFolder(from, to string) error {
	if output, err := exec.Command("sh", "-c", `rm -rf "$1" && cp -a "$0" "$1"`, from, to).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

// fillDisk has one server's tables refuse inserts for lack of space, one after another, as its disk would.
func (c *chaos) fillDisk() {
	const setting = "min_free_disk_ratio_to_perform_insert"
	full := c.Through(c.servers[c.IntN(len(c.servers))])
	alter := func(condition, change string) (altered int) {
		tables := full.Query("SELECT concat('`', database, '`.`', name, '`') FROM system.tables WHERE engine LIKE '%MergeTree' AND " + condition)
		for table := range strings.Lines(tables) {
			_, _ = full.ClickHouse.Query(c.t.Context(), "ALTER TABLE "+table+" "+change) // it may be gone, or have another name
			altered++
		}
		return altered
	}
	alter("database != 'system'", "MODIFY SETTING "+setting+" = 1")
	c.pause(2 * time.Second)
	c.await(func() bool { return alter("engine_full LIKE '%"+setting+"%'", "RESET SETTING "+setting) == 0 })
}

// onTopOfTheFamily returns the configuration of a layer and two outputs, and the check that they equal their sources.
func (c *chaos) onTopOfTheFamily() (config string, check func()) {
	const layer = "SELECT f1.v AS id, COUNT(*) AS n, SUM(f2.id) AS total FROM {db}.f1 JOIN {db}.f2 ON f2.v = f1.id WHERE f1.v IS NOT NULL GROUP BY f1.v"
	c.hook = newRowServer(c.t)
	c.Exec("CREATE DATABASE {db}_out")
	config = fmt.Sprintf(`layers: {'{db}_dw.totals': {sql: '%s'}}
outputs:
  rows: {from: ['{db}.f1'], mysql: {url: '%s/{db}_out'}}
  hook: {from: ['{db}_dw.totals'], http: {url: '%s/{key}'}}`, layer, c.MySQL.URL(), c.hook.URL)
	return config, func() {
		c.EqualQuery(layer, "SELECT * FROM {db}_dw.totals")
		equalInMySQL(c.t, c.Pipeline, "SELECT id, v, HEX(s) FROM {db}.f1", "SELECT id, v, HEX(s) FROM {db}_out.f1")
		equalInMySQL(c.t, c.Pipeline, layer, "SELECT * FROM JSON_TABLE('"+c.hook.rows()+
			"', '$[*]' COLUMNS (id INT PATH '$.id', n INT PATH '$.n', total INT PATH '$.total')) AS sent")
	}
}
