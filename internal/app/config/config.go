// Package config reads tailrace.yaml.
//
// Package setting says how. What is particular to a kind of source or output is read by that kind, and kinds.go lists those.
package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
	_ "time/tzdata" // for hosts with no zone files

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/base/setting"
	"github.com/tailrace-io/tailrace/internal/clickhouse/storage"
	"github.com/tailrace-io/tailrace/internal/source"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse/layer"
)

// DefaultFile is the usual name of the configuration.
const DefaultFile = "tailrace.yaml"

// Config is a checked configuration, with defaults filled in and every path absolute.
type Config struct {
	// File is the path that it was loaded from, if any, and Digest sums up that file and those of its layers.
	File, Digest string
	Name         string
	DataDir      string
	// TimeZone is a name that [time.LoadLocation] knows.
	TimeZone string
	HTTP     HTTP
	Verify   Verify
	// Sources are in the order of their kinds, and then in that of the file, as Outputs are.
	Sources []source.Config
	Outputs []Output
	// Peers are the sources that are other pipelines.
	Peers []Peer
	// Layers has each after those that it reads.
	Layers layer.Graph
	// Refused has the layers whose last good definition stands in Layers, in place of the one in the file.
	Refused map[tailrace.Name]Refusal
	// LayerDirs are the folders of the layers that have files of their own, and of their tests.
	LayerDirs []string
	Warehouse Warehouse
	// Shapes, Layouts and Changelogs each have every entry of tables, in the order of the file. Before those they have
	// FileOptions entries, one for each layer whose own file gives such options.
	FileOptions int
	Changelogs  []rules.PerTable[rules.Changelog]
	Shapes      []rules.PerTable[rules.Shape]
	Layouts     []rules.PerTable[rules.Layout]

	// fallback is nil where a faulty layer is a problem of the file.
	fallback *fallback
}

// Warehouse is the ClickHouse to write to.
type Warehouse struct {
	Embedded bool
	// None says that there is none: sources feed the outputs, and progress is kept in DataDir.
	None   bool
	Server tailrace.Server
	// Cluster is the name of its servers in system.clusters, or empty for one server.
	Cluster string
	Fsync   bool
	// Cold is the zero Disk where there is no cold storage.
	Cold storage.Disk
	// The rest is for the embedded engine. A port is 0 for any that is free.
	TCPPort, HTTPPort int
	Users             map[string]User
}

func newConfig(dir string) *Config {
	return &Config{
		Name:      "default",
		DataDir:   filepath.Join(dir, "tailrace-data"),
		TimeZone:  "UTC",
		Verify:    Verify{Every: 24 * time.Hour, RowsPerSecond: 20_000, Repair: true},
		Warehouse: Warehouse{Embedded: true, Fsync: true},
	}
}

// Load reads a configuration file. If it can be read but is wrong, the error is a [setting.Problems].
func Load(path string) (*Config, error) { return load(path, nil) }

func load(path string, f *fallback) (*Config, error) {
	data, err := setting.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w; name another with -c FILE, or begin without one: "+
			"tailrace run --source mysql://user:password@host:3306/database", path, fs.ErrNotExist)
	} else if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	c, err := parse(data, path, filepath.Dir(path), f)
	if err != nil {
		return nil, err
	}
	c.Digest = progress.Digest(data, c.Digest)
	c.File, err = filepath.Abs(path)
	return c, err
}

// Parse reads the content of a configuration file, whose relative paths start at dir.
func Parse(data []byte, dir string) (*Config, error) { return parse(data, DefaultFile, dir, nil) }

func parse(data []byte, file, dir string, f *fallback) (*Config, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	c := newConfig(dir)
	c.fallback = f
	if err := setting.Read(data, file, dir, c.read); err != nil {
		return nil, err
	}
	return c, nil
}

// Schema returns the JSON Schema of a configuration file.
func Schema() []byte { return learn().Schema() }

func learn() *setting.Form { return setting.Learn(newConfig("/").read, schemes()) }

// Shorthand returns the configuration that replicates every table of a URL's database, as the source "main". With no
// warehouse URL, it uses the embedded engine.
func Shorthand(sourceURL, warehouseURL string) (*Config, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("find the folder for data: %w", err)
	}
	c, s := newConfig(dir), source.Config{Name: "main", Server: tailrace.Server{URL: sourceURL}}
	expanded, _ := endpoint.Expand(sourceURL) // the kind meets the same error
	s.Kind = sourceKind(expanded)
	var problems []error
	if isPeer(expanded) {
		problems = append(problems, errors.New("--source: reading another pipeline needs a configuration file, which names the layers"))
	} else if err := s.Kind.Shorthand(&s); err != nil {
		problems = append(problems, fmt.Errorf("--source: %w", err))
	}
	c.Sources = []source.Config{s}
	if warehouseURL == "none" {
		problems = append(problems, errors.New("--warehouse none: it needs a configuration file, which names the outputs"))
	} else if warehouseURL != "" {
		c.Warehouse.Embedded, c.Warehouse.Server.URL = false, warehouseURL
		if _, err := endpoint.Parse(c.Warehouse.Server, endpoint.ClickHouse); err != nil {
			problems = append(problems, fmt.Errorf("--warehouse: %w", err))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Config) read(root setting.Value) {
	// Times depend on the zone, wherever in the file it is named.
	var sources, outputs setting.Value
	c.Warehouse.None = root.Peek("warehouse") == "none" // which other keys depend on
	found := root.Section(setting.Keys{
		"name":       func(v setting.Value) { c.Name = v.Name() },
		"data_dir":   func(v setting.Value) { c.DataDir = v.Path() },
		"time_zone":  c.readZone,
		"sources":    func(v setting.Value) { sources = v },
		"warehouse":  c.Warehouse.read,
		"tables":     func(v setting.Value) { v.Each(c.readTable) },
		"http":       c.HTTP.read,
		"verify":     c.readVerify,
		"layers":     func(setting.Value) {},
		"layer_dirs": func(setting.Value) {},
		"assertions": func(setting.Value) {},
		"outputs":    func(v setting.Value) { outputs = v },
	})
	if outputs.Given() {
		outputs.Each(c.readOutput)
	}
	if sources.Given() && !sources.Empty() {
		c.readSources(sources)
	} else {
		root.Missing("there is no source: add sources, with a name and a url under it, as in " +
			"sources: {main: {url: 'mysql://user:password@host:3306/database'}}")
	}
	c.readLayers(root, found)
	c.needWarehouse(found, "a layer has nowhere to keep its rows: remove one of the two", "layers", "layer_dirs", "assertions")
	if c.Warehouse.None {
		c.completeDirect(root)
	}
}

func (c *Config) readZone(v setting.Value) {
	name, ok := v.Scalar()
	if !ok {
		return
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" || name == "localtime" {
		v.Fail("%s is not a time zone: use an IANA name, such as UTC, Europe/Berlin or Asia/Shanghai", v)
		return
	}
	c.TimeZone = name
	v.SetZone(zone)
}
