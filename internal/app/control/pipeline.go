// Package control is what the commands do to a pipeline from outside. It speaks to a running one only through the
// progress store, so it works the same wherever that runs.
package control

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/source"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// Engine is the embedded warehouse.
type Engine interface {
	Server() tailrace.Server
	Addr() string
	// Directions tell its owner how to connect.
	Directions() string
	// CheckAccess returns an error if it has other ports or users than the configuration.
	CheckAccess() error
	Close() error
}

// Pipeline is a configuration, with access to its warehouse.
type Pipeline struct {
	Config *config.Config
	// Store names a new run, which becomes one only if it acquires the lease.
	Store   *progress.Store
	Sources []*source.Source
	// Sink is nil where there is no warehouse.
	Sink *warehouse.Sink
	// Engine is the embedded warehouse, or nil.
	Engine Engine

	// breaches has the last [breach] that was read of each assertion, by its name.
	breaches sync.Map
}

// CompileSink checks the options of a configuration's tables in the warehouse, without connecting to it.
func CompileSink(c *config.Config) (*warehouse.Sink, error) {
	return compileSink(c, progress.Describe(c.Name, progress.Place{}))
}

func compileSink(c *config.Config, at tailrace.Progress) (*warehouse.Sink, error) {
	return warehouse.Config{Progress: at, Layouts: c.Layouts, Changelogs: c.Changelogs, Logged: c.Changelogged(), Zone: c.TimeZone}.Compile()
}

// Validate returns the problems of a configuration that show only when it is compiled.
func Validate(c *config.Config) error {
	_, sources := c.CompileSources(tailrace.Progress{})
	_, sink := CompileSink(c)
	if c.Warehouse.None && sources == nil { // an output's start may not suit binlog files
		_, sources = readers(c).CompileSources(tailrace.Progress{})
	}
	return errors.Join(sources, sink)
}

// Portable returns an error if a configuration has a password that a cluster's workers could not find.
func Portable(c *config.Config) error {
	at, _ := endpoint.Parse(c.Warehouse.Server, endpoint.ClickHouse) // which has no password where there is no URL
	problems := []error{at.Portable()}
	for _, s := range c.Sources {
		at, _ := s.Locate() // it has been loaded
		problems = append(problems, at.Portable())
		if further, ok := s.Options.(source.Companions); ok {
			for _, at := range further.Endpoints() {
				problems = append(problems, at.Portable())
			}
		}
	}
	for _, o := range c.Outputs {
		for _, at := range o.To.Endpoints() {
			problems = append(problems, at.Portable())
		}
	}
	return errors.Join(problems...)
}

// Open connects to nothing yet. The engine is nil unless the warehouse is embedded, and is closed with the pipeline.
func Open(c *config.Config, engine Engine) (_ *Pipeline, err error) {
	p := &Pipeline{Config: c, Engine: engine}
	if p.Store, err = p.openStore(); err == nil {
		err = p.compile()
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// OfRun returns the pipeline of a configuration, with the store of its run. That stays the caller's to close.
func OfRun(c *config.Config, store *progress.Store) (*Pipeline, error) {
	p := &Pipeline{Config: c, Store: store}
	return p, p.compile()
}

func (p *Pipeline) openStore() (_ *progress.Store, err error) {
	c := p.Config
	if p.direct() {
		return progress.Open(progress.Describe(c.Name, progress.Place{Dir: c.DataDir}))
	}
	server := c.Warehouse.Server
	if p.Engine != nil {
		server = p.Engine.Server()
	}
	place := progress.Place{Cluster: c.Warehouse.Cluster, NoFsync: !c.Warehouse.Fsync}
	if place.Warehouse, err = endpoint.Parse(server, endpoint.ClickHouse); err != nil {
		return nil, fmt.Errorf("warehouse: %w", err)
	}
	run := progress.Describe(c.Name, place)
	progress.Uses(run, place.Warehouse)
	return progress.Open(run)
}

func (p *Pipeline) compile() (err error) {
	p.Sources, err = readers(p.Config).CompileSources(tailrace.Progress{})
	if err != nil || p.direct() {
		return err
	}
	source.Lodge(p.Sources, p.Store)
	p.Sink, err = compileSink(p.Config, p.Store.Progress)
	return err
}

// WarehouseExists reports whether [Open] would create nothing.
func WarehouseExists(c *config.Config) bool {
	_, err := os.Stat(filepath.Join(c.DataDir, "warehouse"))
	return err == nil || !c.Warehouse.Embedded
}

// Close lets go of the warehouse. The pipeline may be nil.
func (p *Pipeline) Close() {
	if p == nil {
		return
	}
	if p.Store != nil {
		p.Store.Close()
	}
	if p.Engine != nil {
		_ = p.Engine.Close() // it ends by itself once nobody is attached
	}
}

// ErrNoSuchName says that a command was given a name that the pipeline does not have.
var ErrNoSuchName = errors.New("is not a table of this pipeline")

func noSuchName(name string) error {
	return fmt.Errorf("%s %w; tailrace status lists them", name, ErrNoSuchName)
}

// Named reports whether a table goes by a name that a user gave: its own at the source or in the warehouse.
func Named(name string, origin, target tailrace.Name) bool {
	return name == origin.String() || name == target.String()
}
