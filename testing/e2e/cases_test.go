package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace/internal/test/e2etest"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

// A sqlCase is a file of testdata/cases, whose README.md gives the format.
type sqlCase struct {
	name, database string
	// parts are the script before the first start, and then each stretch of the stream.
	parts  []string
	header map[string][]string
	// layers has the SELECT of each layer by its full name, and configuration the YAML that the case adds.
	layers        map[string]string
	configuration []string
}

func readCase(t *testing.T, p *e2etest.Pipeline, name string) sqlCase {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", "cases", name+".sql"))
	if err != nil {
		t.Fatal(err)
	}
	c := sqlCase{name: name, database: p.DB + "_" + strings.ReplaceAll(name, "-", "_"), header: map[string][]string{}}
	c.layers = map[string]string{}
	c.parts = strings.Split(strings.ReplaceAll(string(text), "$db", c.database), "-- @stream\n")
	for line := range strings.Lines(c.parts[0]) {
		comment, isComment := strings.CutPrefix(strings.TrimSpace(line), "-- ")
		key, value, hasValue := strings.Cut(comment, ": ")
		switch layer, isLayer := strings.CutPrefix(key, "layer "); {
		case !isComment || !hasValue:
		case isLayer:
			name := c.database + "_layers." + layer
			c.layers[name] = value
			c.configuration = append(c.configuration, fmt.Sprintf("layers: {%s: {sql: %q}}", name, value))
		case key == "yaml":
			c.configuration = append(c.configuration, value)
		default:
			c.header[key] = strings.Split(value, ", ")
		}
	}
	return c
}

func (c sqlCase) runsOn(version servers.Version) bool {
	only := c.header["server"]
	return c.header["own test"] == nil && !slices.Contains(c.header["not on"], string(version)) &&
		(only == nil || slices.Contains(only, string(version)))
}

// casesConfiguration selects the tables of some cases, and has what they add.
func casesConfiguration(cases []sqlCase, zone string) []string {
	config := []string{"{time_zone: " + zone + ", sources: {main: {tables: ['{db}_*.*']}}}"}
	for _, c := range cases {
		config = append(config, c.configuration...)
	}
	return config
}

// newCasesPipeline returns one with a warehouse of its own. Its hundreds of tables would slow every later test down.
func newCasesPipeline(t *testing.T, version servers.Version, shards int) *e2etest.Pipeline {
	t.Helper()
	source, zone := e2etest.WithMySQL(e2etest.MySQL(t, version)), servers.ClickHouseTimeZone("Europe/Berlin")
	if shards > 1 {
		return e2etest.New(t, source, e2etest.WithCluster(servers.ClickHouseCluster(t, shards, zone)))
	}
	return e2etest.New(t, source, e2etest.WithClickHouse(servers.ClickHouse(t, zone)))
}

// prepareCases runs the first part of each case that a server allows, in a database of its own.
func prepareCases(t *testing.T, p *e2etest.Pipeline, version servers.Version) (cases []sqlCase) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join("testdata", "cases", "*.sql"))
	if err != nil || len(files) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, file := range files {
		c := readCase(t, p, strings.TrimSuffix(filepath.Base(file), ".sql"))
		if c.runsOn(version) {
			p.ExecIn("", "CREATE DATABASE "+c.database)
			if err := e2etest.Script(t.Context(), p.MySQL, c.database, c.parts[0]); err != nil {
				t.Errorf("%s: %v", c.name, err)
			}
			cases = append(cases, c)
		}
	}
	return cases
}

func (c sqlCase) compare(t *testing.T, p *e2etest.Pipeline, when string) {
	t.Helper()
	for _, database := range append(c.header["databases"], c.database) {
		if err := p.Compare(t.Context(), database); err != nil {
			t.Errorf("%s, %s: %v", c.name, when, err)
		}
	}
	for name, query := range c.layers {
		if err := p.CompareQuery(t.Context(), query, "SELECT * FROM "+name); err != nil {
			t.Errorf("%s, %s: %v", c.name, when, err)
		}
	}
}

// logged reports whether one line of a log holds all of some texts.
func logged(log string, texts ...string) bool {
	for line := range strings.Lines(log) {
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) }) {
			return true
		}
	}
	return false
}

// checkCopies requires that only the tables that a case names have been copied since its stream began.
func (c sqlCase) checkCopies(t *testing.T, before, after map[string]e2etest.TableStatus) {
	t.Helper()
	for name, status := range after {
		table, ours := strings.CutPrefix(name, c.database+".")
		if ours && status.State != "live" && status.State != "idle" { // as a live table is while nothing runs
			t.Errorf("%s: %+v", c.name, status)
		}
		allowed := before[name].Copies
		if slices.Contains(c.header["renamed to"], table) {
			allowed = 1
		}
		if ours && status.Copies > allowed && !slices.Contains(c.header["copies"], table) {
			t.Errorf("%s: %s has had %d copies, want %d", c.name, table, status.Copies, allowed)
		}
	}
}

// tinySources has the small cases read row by row. The large ones would take minutes so, and get a source of their own.
func tinySources(p *e2etest.Pipeline, cases []sqlCase) string {
	var large []string
	for _, c := range cases {
		if c.header["size"] != nil {
			large = append(large, c.database+".*")
		}
	}
	list := "['" + strings.Join(large, "', '") + "']"
	return `sources:
  main: {batch_size: 1, copy: {range_rows: 1}, exclude: ` + list + `}
  large: {batch_size: 100000, copy: {range_rows: 37}, tables: ` + list + `, url: '` + p.MySQL.URL() + `'}`
}

func TestCases(t *testing.T) {
	for _, run := range []struct {
		name         string
		version      servers.Version
		behind, tiny bool
		zone         string
		shards       int
	}{
		{"8.4 live", servers.MySQL84, false, false, "UTC", 1},
		{"8.4 behind on shards", servers.MySQL84, true, false, "Asia/Shanghai", 2},
		{"8.4 tiny", servers.MySQL84, false, true, "Europe/Berlin", 1},
		{"8.0 behind", servers.MySQL80, true, false, "UTC", 1},
		{"9 live", servers.MySQL9, false, false, "America/Sao_Paulo", 1},
		{"MariaDB behind", servers.MariaDB, true, false, "UTC", 1},
	} {
		t.Run(run.name, func(t *testing.T) {
			t.Parallel()
			p := newCasesPipeline(t, run.version, max(run.shards, *leastShards))
			cases := prepareCases(t, p, run.version)
			config := casesConfiguration(cases, run.zone)
			if run.tiny {
				config = append(config, tinySources(p, cases))
			}
			p.Configure(config...)
			first := p.Start()
			p.Wait()
			for _, c := range cases {
				c.compare(t, p, "after the first copy")
			}
			before := p.Status()
			if run.behind {
				first.Terminate()
			}
			streamCases(t, p, cases, run.behind)
			after := p.Status()
			for _, c := range cases {
				c.checkCopies(t, before, after)
				for _, warning := range c.header["warns"] {
					if !logged(p.Logs(), "WARN", c.database+".", warning) {
						t.Errorf("%s: no warning holds %q", c.name, warning)
					}
				}
			}
		})
	}
}

// streamCases compares after each part, or else runs them all before the pipeline starts again.
func streamCases(t *testing.T, p *e2etest.Pipeline, cases []sqlCase, behind bool) {
	t.Helper()
	for part, due := 1, cases; ; part++ {
		due = slices.DeleteFunc(slices.Clone(due), func(c sqlCase) bool { return part >= len(c.parts) })
		if len(due) == 0 {
			break
		}
		for _, c := range due {
			if err := e2etest.Script(t.Context(), p.MySQL, c.database, c.parts[part]); err != nil {
				t.Errorf("%s, part %d: %v", c.name, part, err)
			}
		}
		if !behind {
			p.Wait()
			for _, c := range due {
				c.compare(t, p, "while streaming")
			}
		}
	}
	if behind {
		p.CatchUp()
		for _, c := range cases {
			c.compare(t, p, "after catching up")
		}
	}
}
