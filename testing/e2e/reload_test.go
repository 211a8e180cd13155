package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace/internal/test/e2etest"
	"github.com/tailrace-io/tailrace/internal/test/querytest"
)

var (
	reloads    = flag.Int("reloads", 6, "how many random reloads to make")
	reloadSeed = flag.Uint64("reload-seed", 1, "seed of the edits and the writes")
)

// writeModel puts a layer of {db}_dw into a file of its own.
func writeModel(t *testing.T, p *e2etest.Pipeline, name, sql string) {
	t.Helper()
	path := filepath.Join(p.Dir, "models", p.DB+"_dw", name+".sql")
	succeed(t, os.MkdirAll(filepath.Dir(path), 0o700))
	succeed(t, os.WriteFile(path, []byte(p.Expand(sql)), 0o600))
}

// wantPlan takes each action as its verb, name and rows.
func wantPlan(t *testing.T, p *e2etest.Pipeline, want ...string) {
	t.Helper()
	var plan struct {
		Actions []struct {
			Action, Name string
			Rows         json.RawMessage
		}
	}
	succeed(t, json.Unmarshal([]byte(p.Must("plan", "--json").Stdout), &plan))
	var got []string
	for _, a := range plan.Actions {
		got = append(got, strings.ReplaceAll(fmt.Sprintf("%s %s %s", a.Action, a.Name, a.Rows), p.DB, "{db}"))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the plan is %q, and not %q", got, want)
	}
}

func TestEditsArePlannedPreviewedAndReloaded(t *testing.T) {
	t.Parallel()
	p := e2etest.New(t)
	p.Exec(layeredShop + "; CREATE TABLE notes (id INT PRIMARY KEY); ANALYZE TABLE orders, customers")
	writeModel(t, p, "facts", factsSQL)
	writeModel(t, p, "revenue", revenueSQL)
	const models, hidden = "layer_dirs: [models]", "tables: {'{db}.customers': {exclude_columns: [name]}}"
	p.Configure(models, hidden)
	wantPlan(t, p, "copy {db}.customers 3", "copy {db}.notes 0", "copy {db}.orders 5", "build {db}_dw.facts 8", "build {db}_dw.revenue null")
	refusedWith(t, p.Command("reload"), "is not running")
	run := p.Start()
	p.Wait()
	wantPlan(t, p)

	writeModel(t, p, "revenue", "\ufeff-- By region.\r\n"+strings.Replace(revenueSQL, " FROM", "\r\n/* all */ FROM", 1)+";\r\n")
	wantPlan(t, p)
	const largeSQL = factsSQL + " WHERE o.total > 5"
	writeModel(t, p, "facts", largeSQL)
	wantLines(t, "the preview", p.Must("preview", "{db}_dw.revenue").Stdout, "region orders revenue", "north 2 30.50", "south 1 7.00")
	wantExit(t, p.Command("preview", "{db}_dw.revenue", "--limit", "1"), 0, "north")
	p.EqualQuery(factsSQL, "SELECT * FROM {db}_dw.facts")

	output := fmt.Sprintf("outputs: {copy: {from: ['{db}.customers'], mysql: {url: '%s/{db}_out'}}}", p.MySQL.URL())
	edits := []string{models, output, "sources: {main: {exclude: ['{db}.notes']}}", "tables: {'{db}.orders': {order_by: [total]}}"}
	p.Exec("CREATE DATABASE {db}_out")
	p.Configure(edits...)
	wantPlan(t, p, "copy {db}.customers 3", "rebuild {db}_dw.facts 8", "rewrite {db}.orders 5", "fill copy 3", "reveal {db}.customers.name null", "leave {db}.notes null")
	refusedWith(t, p.Command("reload"), "--reveal")
	p.Must("reload", "--reveal", "{db}.customers.name")
	equalLayers(p, "facts", largeSQL, "revenue", revenueSQL)
	p.EqualTable("customers")
	equalInMySQL(t, p, "SELECT * FROM {db}.customers", "SELECT * FROM {db}_out.customers")
	wantBuilds(t, p, "facts", 2)
	wantBuilds(t, p, "revenue", 1)
	wantPlan(t, p)

	p.Configure(append(edits, "http: 127.0.0.1:1")...)
	refusedWith(t, p.Command("reload"), "http has changed, which takes a restart")
	p.Configure(edits...)
	writeModel(t, p, "facts", factsSQL)
	run.Signal(syscall.SIGHUP)
	equalLayers(p, "facts", factsSQL, "revenue", revenueSQL)
	p.Must("stop")
	if code := run.Exit(); code != 0 || !strings.Contains(run.Log(), "reloaded") {
		t.Errorf("the run ended with %d: %s", code, run.Log())
	}
}

func TestFaultyEditKeepsTheLastGoodLayer(t *testing.T) {
	t.Parallel()
	p := e2etest.New(t)
	p.Exec(layeredShop)
	writeModel(t, p, "facts", factsSQL)
	writeModel(t, p, "revenue", revenueSQL)
	p.Configure("layer_dirs: [models]")
	run := p.Start()
	p.Wait()
	for sql, fault := range map[string]string{
		"\n" + strings.Replace(factsSQL, "o.total", "o.totl", 1): `facts.sql: line 2, column 14: there is no column "o.totl"`,
		factsSQL + " WHERE": "facts.sql: line 1",
		strings.Replace(factsSQL, "o.total", "o.note", 1): `revenue.sql: line 1, column 40: there is no column "total"`,
	} {
		writeModel(t, p, "facts", sql)
		if result := p.Command("reload"); result.Code == 0 || !strings.Contains(result.Stderr, fault) {
			t.Errorf("a reload of %q gave %s", sql, result)
		}
		p.Exec("UPDATE orders SET total = total + 1")
		equalLayers(p, "facts", factsSQL, "revenue", revenueSQL)

		run.Terminate()
		run = p.Start()
		p.Exec("UPDATE orders SET total = total + 1")
		equalLayers(p, "facts", factsSQL, "revenue", revenueSQL)
		run.WaitLog("keeps its last good definition")
		wantExit(t, p.Command("status"), 0, "facts: it keeps its last good definition", fault)
	}
	writeModel(t, p, "facts", factsSQL)
	p.Must("reload")
	p.Wait()
	wantBuilds(t, p, "facts", 1)
	wantBuilds(t, p, "revenue", 1)
	if status := p.Must("status").Stdout; strings.Contains(status, "last good") {
		t.Errorf("the file is mended, and the status is %s", status)
	}
}

// TestRandomReloads edits layers under writes, while a reader queries the embedded warehouse.
func TestRandomReloads(t *testing.T) {
	t.Parallel()
	p := e2etest.New(t)
	p.Exec(layeredShop + "; UPDATE orders SET total = FLOOR(total)")
	p.Configure("warehouse: null", "layer_dirs: [models]")
	models, builds := map[string]string{"facts": factsSQL, "revenue": revenueSQL}, map[string]int{"facts": 1, "revenue": 1}
	for name, sql := range models {
		writeModel(t, p, name, sql)
	}
	run := p.Start()
	p.Wait()

	busy, rest := context.WithCancel(t.Context())
	var others sync.WaitGroup
	defer others.Wait()
	defer rest()
	others.Go(func() {
		for random := rand.New(rand.NewPCG(*reloadSeed, 1)); busy.Err() == nil; {
			script := fmt.Sprintf("REPLACE INTO orders VALUES (%d, %d, %d, ''); DO SLEEP(0.1)", random.IntN(20), random.IntN(5), random.IntN(30))
			if err := e2etest.Script(t.Context(), p.MySQL, p.DB, script); err != nil {
				t.Error(err)
				return
			}
		}
	})
	// The embedded warehouse ends with its last user, so the reader rests during a kill.
	var killing sync.Mutex
	others.Go(func() {
		for ; busy.Err() == nil; time.Sleep(100 * time.Millisecond) {
			killing.Lock()
			result := p.Command("sql", "SELECT (SELECT count() FROM {db}.orders), (SELECT count() FROM {db}_dw.revenue)")
			killing.Unlock()
			if result.Code != 0 {
				t.Errorf("a reader got %s", result)
				return
			}
		}
	})

	random := rand.New(rand.NewPCG(*reloadSeed, 2))
	for round := range *reloads {
		name := fmt.Sprint("extra", random.IntN(4))
		_, exists := models[name]
		switch n := random.IntN(4); {
		case n == 0:
			name, models["facts"] = "facts", fmt.Sprintf("%s WHERE o.total <> %d", factsSQL, round)
		case n == 1 && exists:
			delete(models, name)
			succeed(t, os.Remove(filepath.Join(p.Dir, "models", p.DB+"_dw", name+".sql")))
		default:
			models[name] = fmt.Sprintf("SELECT region, MAX(total) + %d AS most FROM {db}_dw.facts GROUP BY region", round)
		}
		if models[name] != "" {
			writeModel(t, p, name, models[name])
		}
		if random.IntN(3) > 0 {
			p.Must("reload")
		} else {
			run.Signal(syscall.SIGHUP)
			time.Sleep(time.Duration(random.IntN(600)) * time.Millisecond) // to be killed at some stage of the reload
			killing.Lock()
			run.Kill()
			run = p.Start()
			killing.Unlock()
		}
		p.Wait()
		for other := range models {
			now := layerState(t, p, other).Builds
			if other != name && now != builds[other] {
				t.Fatalf("an edit of %s has brought the builds of %s from %d to %d, with -reload-seed=%d", name, other, builds[other], now, *reloadSeed)
			}
			builds[other] = now
		}
	}
	rest()
	others.Wait()
	p.Wait()
	for _, name := range slices.Sorted(maps.Keys(models)) {
		sql := strings.ReplaceAll(models[name], "{db}_dw.facts", "("+models["facts"]+") facts")
		want, _, err := querytest.Select(t.Context(), sessionAt(t, p.MySQL, "+00:00"), p.Expand(sql))
		succeed(t, err)
		wantRows(t, name, p.Must("sql", "SELECT * FROM {db}_dw."+name).Stdout, want)
	}
	for name, table := range p.Status() {
		if table.Copies != 1 {
			t.Errorf("%s has been copied %d times", name, table.Copies)
		}
	}
	run.Terminate() // which waits for the warehouse to let go of its folder
}

// wantRows compares the output of tailrace sql with MySQL's rows, in any order. Their decimals must be whole.
func wantRows(t *testing.T, what, output string, mysql []querytest.Row) {
	t.Helper()
	var want []string
	for _, row := range mysql {
		var cells []string
		for _, v := range row {
			cells = append(cells, cmp.Or(strings.TrimSuffix(v.String, ".00"), `\N`))
		}
		want = append(want, strings.Join(cells, "\t")+"\n")
	}
	slices.Sort(want)
	if got := slices.Sorted(strings.Lines(output)); len(want) == 0 || !slices.Equal(got, want) {
		t.Errorf("%s has %q, and MySQL %q", what, got, want)
	}
}
