package e2e

import (
	"context"
	"database/sql"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace/internal/test/e2etest"
	"github.com/tailrace-io/tailrace/internal/test/querytest"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

var (
	layersSeed   = flag.Uint64("layers-seed", 1, "seed of the generated layers and of the changes under them")
	layersSeeds  = flag.Uint64("layers-seeds", 1, "how many seeds to try from that one on, each in two time zones")
	layersCount  = flag.Int("layers-count", 25, "generated layers in each time zone")
	layersRounds = flag.Int("layers-rounds", 1, "rounds of changes, a kill and a lost state directory")
)

// generatedLayers is a pipeline of generated layers, each of which MySQL has as a view.
type generatedLayers struct {
	*e2etest.Pipeline
	t         *testing.T
	generator *querytest.Generator
	layers    []querytest.Layer
	mysql     *sql.Conn
}

func TestGeneratedLayersEqualMySQL(t *testing.T) {
	// Shanghai has had one offset since 1991, so MySQL needs no tables of zones. Its runs have two shards.
	zones := [][2]string{{"UTC", "+00:00"}, {"Asia/Shanghai", "+08:00"}}
	for seed := 2 * *layersSeed; seed < 2*(*layersSeed+*layersSeeds); seed++ {
		zone := zones[seed%2]
		t.Run(fmt.Sprint(seed/2, "_", strings.ReplaceAll(zone[0], "/", "_")), func(t *testing.T) {
			t.Parallel()
			g := newGeneratedLayers(t, seed, zone[0], zone[1], max(1+int(seed%2), *leastShards))
			run := g.Start()
			g.equal("after the first fill")
			for range *layersRounds {
				g.write(20)
				g.equal("after changes")

				g.killUnderWrites(run)
				run = g.Start()
				g.write(5)
				g.equal("after a kill")

				g.killUnderWrites(run)
				state := filepath.Join(g.Dir, "data", "layers")
				if entries, err := os.ReadDir(state); err != nil || len(entries) == 0 {
					t.Fatalf("there is no state to lose in %s: %v", state, err)
				} else if err := os.RemoveAll(state); err != nil {
					t.Fatal(err)
				}
				run = g.Start()
				g.write(5)
				g.equal("after the loss of the state")
			}
			g.write(10)
			g.equal("after changes to the rebuilt state")
			run.Terminate()
		})
	}
}

func newGeneratedLayers(t *testing.T, seed uint64, zone, offset string, shards int) *generatedLayers {
	p := newCasesPipeline(t, servers.MySQL84, shards)
	g := &generatedLayers{Pipeline: p, t: t, generator: querytest.New(seed, p.DB, p.DB+"_dw")}
	script, layers := g.generator.Create(), map[string]any{}
	for range *layersCount {
		l := g.generator.Layer()
		layer := map[string]any{"sql": l.SQL, "tick": "24h"}
		if l.Window != "" {
			layer["window"] = map[string]string{"column": l.Window, "size": l.Size.String(), "slide": l.Slide.String()}
		}
		g.layers, layers[l.Name.String()], script = append(g.layers, l), layer, script+l.View()+";\n"
	}
	p.Exec(script)
	overlay, err := json.Marshal(map[string]any{"time_zone": zone, "data_dir": filepath.Join(p.Dir, "data"), "layers": layers})
	if err != nil {
		t.Fatal(err)
	}
	p.Configure(string(overlay))
	g.mysql = sessionAt(t, p.MySQL, offset)
	return g
}

// sessionAt returns a connection in a time zone, which goes back to its pool as it was.
func sessionAt(t *testing.T, s *servers.MySQLServer, offset string) *sql.Conn {
	conn, err := s.DB().Conn(t.Context())
	if err == nil {
		_, err = conn.ExecContext(t.Context(), "SET @zone = @@time_zone, time_zone = '"+offset+"'")
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _, err := conn.ExecContext(context.Background(), "SET time_zone = @zone, timestamp = DEFAULT"); err != nil {
			t.Error(err)
		}
		_ = conn.Close()
	})
	return conn
}

func (g *generatedLayers) write(transactions int) {
	g.t.Helper()
	for range transactions {
		g.Exec(g.generator.Transaction())
	}
}

// killUnderWrites kills a run that is in the middle of a stretch of changes.
func (g *generatedLayers) killUnderWrites(run *e2etest.Run) {
	g.t.Helper()
	for i := range 30 {
		g.write(1)
		if i == 24 {
			run.Kill()
		}
		// The pause spreads the changes over several steps.
		time.Sleep(30 * time.Millisecond)
	}
}

func (g *generatedLayers) equal(when string) {
	g.t.Helper()
	g.waitWithinADay()
	filled := 0
	for _, l := range g.layers {
		want, _, err := l.Check(g.t.Context(), g.mysql, g.rows(l))
		filled += min(len(want), 1)
		if err != nil {
			g.t.Errorf("%s %s: %s\n%v", l.Name, when, l.SQL, err)
		}
	}
	if g.t.Failed() || filled*4 < len(g.layers) {
		g.t.Fatalf("%s, %d of %d layers have rows", when, filled, len(g.layers))
	}
}

// waitWithinADay waits for the layers, whose clocks show midnight, and sets MySQL's to that. It lets a midnight that is
// near go by first.
func (g *generatedLayers) waitWithinADay() {
	g.t.Helper()
	var left int
	const query = "SELECT TIMESTAMPDIFF(SECOND, SYSDATE(), DATE(SYSDATE()) + INTERVAL 1 DAY)"
	if err := g.mysql.QueryRowContext(g.t.Context(), query).Scan(&left); err != nil {
		g.t.Fatal(err)
	} else if left < 20+len(g.layers)/5 {
		time.Sleep(time.Duration(left+1) * time.Second)
	}
	g.Wait()
	if _, err := g.mysql.ExecContext(g.t.Context(), "SET timestamp = UNIX_TIMESTAMP(DATE(SYSDATE()))"); err != nil {
		g.t.Fatal(err)
	}
}

func (g *generatedLayers) rows(l querytest.Layer) (rows []querytest.Row) {
	g.t.Helper()
	text := g.Query(fmt.Sprintf("SELECT * FROM %s FORMAT JSONCompactStringsEachRow", l.Name))
	for line := range strings.Lines(text) {
		var values []string
		if err := json.Unmarshal([]byte(line), &values); err != nil {
			g.t.Fatalf("%s: %q: %v", l.Name, line, err)
		}
		row := make(querytest.Row, len(values))
		for i, v := range values {
			if v != "ᴺᵁᴸᴸ" {
				row[i] = sql.NullString{String: v, Valid: true}
			}
		}
		rows = append(rows, row)
	}
	return rows
}
