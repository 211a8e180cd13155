package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace/internal/test/e2etest"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

var (
	chaosSeed   = flag.Uint64("seed", 1, "the seed of TestChaos, or 0 for a random one")
	chaosSource = flag.String("source", withGTIDs.name, "the source in TestChaos: MySQL, MySQL without GTIDs, or MariaDB")
	chaosFaults = flag.Int("faults", len(faultKinds)+1, "the number of faults in TestChaos")
)

// checkEvery is the number of faults between comparisons. A later copy or TRUNCATE would hide what went wrong.
const checkEvery = 5

// A chaosAddOn puts another feature through TestChaos.
type chaosAddOn struct {
	// config is laid over the pipeline's, and script, if there is one, is run before it starts.
	config, script string
	// start is called once the first run has begun. It returns a check, which is called whenever the workload is
	// paused and the tables have been found equal, the last time with final set.
	start func(c *chaos) (check func(final bool))
	// oneServer says that it tests what shards do not promise.
	oneServer bool
}

var chaosAddOns []chaosAddOn

type chaos struct {
	*e2etest.Pipeline
	dice
	t      *testing.T
	run    *e2etest.Run
	source *servers.ProxyServer
	// servers are those of the warehouse, and warehouses the ways to them.
	servers    []*servers.ClickHouseServer
	warehouses []*servers.ProxyServer
	hook       *rowServer
	load       *workload
	// afterRestore is told when the warehouse has gone back in time.
	afterRestore []func()
}

type faultKind struct {
	name   string
	weight int
	// strike leaves every server and the pipeline running again.
	strike func(c *chaos)
}

var faultKinds = []faultKind{
	{"kill -9 of Tailrace", 6, func(c *chaos) {
		c.run.Kill()
		c.start()
	}},
	{"kill -9 of ClickHouse", 2, func(c *chaos) {
		for _, server := range c.servers {
			c.must(server.Restart(c.t.Context()))
			c.pause(time.Second)
		}
	}},
	{"kill -9 of MySQL", 1, func(c *chaos) {
		c.MySQL.Kill()
		c.must(c.MySQL.Restart(c.t.Context()))
	}},
	{"cut from MySQL", 4, func(c *chaos) { c.source.Cut() }},
	{"cut from ClickHouse", 3, func(c *chaos) {
		warehouse := c.warehouses[c.IntN(len(c.warehouses))]
		warehouse.Freeze(true) // so that something is under way
		c.pause(100 * time.Millisecond)
		warehouse.Freeze(false)
		c.pause(10 * time.Millisecond)
		warehouse.Cut()
	}},
	{"refusing warehouse", 2, func(c *chaos) {
		warehouse := c.warehouses[c.IntN(len(c.warehouses))]
		warehouse.Refuse(true)
		warehouse.Cut()
		c.pause(time.Second)
		warehouse.Refuse(false)
	}},
	{"reset binlog", 1, (*chaos).resetBinlog},
	{"full disk", 1, (*chaos).fillDisk},
	{"resync", 2, func(c *chaos) {
		e2etest.Eventually(c.t, func() error { // the table may be between DROP and CREATE
			if result := c.Command("resync", "{db}."+c.of(c.table(), c.of(family...), "accounts")); result.Code != 0 {
				return fmt.Errorf("tailrace resync: %v", result)
			}
			return nil
		})
	}},
}

// TestChaos mixes DML and DDL with faults. The seed fixes the faults and each session's scripts, but not how they
// interleave.
func TestChaos(t *testing.T) {
	runChaos(t, e2etest.WithClickHouse(servers.ClickHouse(t)), faultKind{"restored warehouse", 1, (*chaos).restoreWarehouse})
}

func TestChaosOnShards(t *testing.T) {
	t.Parallel()
	runChaos(t, e2etest.WithCluster(servers.ClickHouseCluster(t, 2)), faultKind{"kill -9 of ZooKeeper", 2, func(c *chaos) {
		c.Cluster.Keeper.Kill()
		c.pause(2 * time.Second)
		c.must(c.Cluster.Keeper.Restart(c.t.Context()))
	}})
}

// runChaos strikes with the usual faults, and with one that only its kind of warehouse has.
func runChaos(t *testing.T, warehouse e2etest.Option, own faultKind) {
	seed := cmp.Or(*chaosSeed, rand.Uint64())
	t.Logf("-seed=%d -faults=%d", seed, *chaosFaults)
	kinds := slices.DeleteFunc([]logKind{withGTIDs, withoutGTIDs, onMariaDB}, func(k logKind) bool { return k.name != *chaosSource })
	if len(kinds) == 0 {
		t.Fatalf("-source=%s is none of those that -help lists", *chaosSource)
	}
	source := servers.MySQL(t, append(kinds[0].options, servers.MySQLFlags("--performance-schema=OFF"))...)
	p := e2etest.New(t, e2etest.WithMySQL(source), warehouse)
	c := &chaos{Pipeline: p, dice: dice{rand.New(rand.NewPCG(seed, 0))}, t: t, source: servers.Proxy(t, p.MySQL.Addr())}
	c.placeProxies()
	addOns := slices.DeleteFunc(slices.Clone(chaosAddOns), func(a chaosAddOn) bool { return a.oneServer && p.Cluster != nil })
	config := []string{fmt.Sprintf("{sources: {main: {url: 'mysql://root@%s', batch_size: 4096, copy: {parallelism: 2, range_rows: 100}}}, "+
		"warehouse: {url: 'clickhouse://default@%s'}}", c.source.Addr(), c.warehouses[0].Addr())}
	for _, addOn := range addOns {
		config = append(config, addOn.config)
		p.Exec(cmp.Or(addOn.script, "DO 0"))
	}
	onTop, checkOnTop := c.onTopOfTheFamily()
	p.Configure(append(config, unverified, onTop)...)
	e2etest.Binary(t)
	c.load = startWorkload(t, p, seed)
	c.start()
	var checks []func(final bool)
	for _, addOn := range addOns {
		checks = append(checks, addOn.start(c))
	}

	began, struck := time.Now(), map[string]int{}
	for i, fault := range c.deal(append(slices.Clone(faultKinds), own), *chaosFaults) {
		if c.IntN(4) > 0 { // or else it strikes during the recovery from the last
			c.awaitProgress()
		}
		c.pause(400 * time.Millisecond)
		t.Logf("%s fault %d: %s", time.Now().Format("15:04:05.000"), i+1, fault.name)
		fault.strike(c)
		struck[fault.name]++
		if final := i+1 == *chaosFaults; final || (i+1)%checkEvery == 0 {
			c.load.paused(func() {
				c.Wait()
				c.Equal()
				checkOnTop()
				for _, check := range checks {
					check(final)
				}
			})
		}
	}
	c.run.Terminate()
	t.Logf("equal after %d faults in %s; %s", *chaosFaults, time.Since(began).Round(time.Second), tally(struck))
	done := c.load.counts()
	t.Logf("scripts that succeeded: %s", tally(done))
	if done["transaction"] == 0 || done["cascades"] == 0 || !slices.ContainsFunc(chaosDDL, func(s chaosStep) bool { return done[s.name] > 0 }) {
		t.Error("the workload did not get to change both rows and tables")
	}
}

// placeProxies puts one before each server of the warehouse.
func (c *chaos) placeProxies() {
	c.servers = []*servers.ClickHouseServer{c.ClickHouse}
	if c.Cluster != nil {
		c.servers = c.Cluster.Servers
	}
	var addresses []string
	for _, server := range c.servers {
		proxy := servers.Proxy(c.t, server.Addr())
		c.warehouses, addresses = append(c.warehouses, proxy), append(addresses, proxy.Addr())
	}
	if c.Cluster != nil {
		c.must(c.Cluster.Reshape(c.t.Context(), c.Cluster.Shards(addresses)...))
	}
}

// deal returns n faults, of which the first are one of each kind.
func (c *chaos) deal(kinds []faultKind, n int) []faultKind {
	var faults []faultKind
	for deck := slices.Clone(kinds); len(faults) < n; {
		c.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		faults, deck = append(faults, deck...), nil
		for _, kind := range kinds {
			deck = append(deck, slices.Repeat([]faultKind{kind}, kind.weight)...)
		}
	}
	return faults[:n]
}

func (c *chaos) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *chaos) pause(longest time.Duration) { time.Sleep(time.Duration(c.Int64N(int64(longest)))) }

// start returns once the run is past its checks, from when on it has to outlast every fault.
func (c *chaos) start() {
	c.run = c.Start()
	began := regexp.MustCompile("resuming|starting|the binlog cannot be followed")
	c.await(func() bool { return began.MatchString(c.run.Log()) })
}

// awaitProgress waits until the pipeline has recorded another position.
func (c *chaos) awaitProgress() {
	const version = "SELECT JSONExtractUInt(value, 'position', 'version') FROM tailrace.progress FINAL WHERE key = 'stream/main'"
	before := c.Query(version)
	c.await(func() bool { return c.Query(version) != before })
}

func (c *chaos) await(condition func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(e2etest.Patience); !condition(); time.Sleep(50 * time.Millisecond) {
		if c.run.Exited() || time.Now().After(deadline) {
			c.t.Fatalf("the pipeline makes no progress; it has exited: %t", c.run.Exited())
		}
	}
}
