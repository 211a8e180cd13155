package transforms

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/beam/layerio"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse/layer"
)

// Layer is a table that always equals the result of a plan.
type Layer struct {
	// Name is database.table.
	Name string
	Plan Plan
	// Shards splits the work over that many branches, by a column of the key. Each row is then stored twice.
	Shards int
	// Memory is what the caches and buffers of the layer, or of each shard, may take. By default all share 1 GiB equally, and
	// each has from 16 to 128 MB.
	Memory int
	// Tick is how often NOW() and the like move, in whole seconds up to a day. The default is a minute.
	Tick time.Duration
}

func (l Layer) spec() (layer.Spec, error) {
	database, table, _ := strings.Cut(l.Name, ".")
	definition, err := l.Plan.definition(tailrace.Name{Database: database, Table: table})
	definition.Tick = l.Tick
	return layer.Spec{Definition: definition, Shards: l.Shards, Memory: l.Memory}, err
}

type layersConfig struct {
	dir, zone string
	peers     []peer
}

type peer struct {
	pipeline string
	tables   []string
}

// LayersOption configures [Layers].
type LayersOption func(*layersConfig)

// LayersDir sets the folder that holds the layers' state on each worker. The default is within the folder for
// temporary files. State that is lost is built again.
func LayersDir(path string) LayersOption { return func(c *layersConfig) { c.dir = path } }

// LayersTimeZone sets the zone in which expressions and windows read TIMESTAMP columns. The default is UTC.
func LayersTimeZone(name string) LayersOption { return func(c *layersConfig) { c.zone = name } }

// LayersOver has the layers read, in place, the tables and layers of another pipeline in the same warehouse that match
// some patterns. It may be given for several pipelines. A layer then equals its plan at a transaction boundary of each of
// that pipeline's sources, also where it joins a table with a layer that is made from it.
//
// The other pipeline must keep a changelog of each table that is read. It lets no record expire that the layers have yet
// to read, until this pipeline is reset or runs without them. A pipeline, table or changelog that is missing ends the
// run, with its name. Once any layer has been built that is only logged, and holds up just the layers concerned.
func LayersOver(pipeline string, tables ...string) LayersOption {
	return func(c *layersConfig) { c.peers = append(c.peers, peer{pipeline, tables}) }
}

// Layers returns, for each layer, an unbounded collection of [tailrace.Batch] with its rows and then its changes. Each
// transaction in it takes the layer from one transaction boundary of its sources to a later one.
//
// A pipeline calls Layers once, with all of its layers. They read the changelogs that clickhouseio.Write keeps under
// the same progress, so name their inputs in clickhouseio.WriteChangelogs. A layer that another reads is such an input.
// Every collection needs a sink with that progress, from whose record the layer goes on. For the tables of another
// pipeline see [LayersOver], and for collections [Query].
//
// It panics on an invalid argument; [TryLayers] returns the error.
func Layers(s beam.Scope, at tailrace.Progress, layers []Layer, opts ...LayersOption) []beam.PCollection {
	return beam.MustN(TryLayers(s, at, layers, opts...))
}

// TryLayers is [Layers], returning an error where that panics.
func TryLayers(s beam.Scope, at tailrace.Progress, layers []Layer, opts ...LayersOption) ([]beam.PCollection, error) {
	var c layersConfig
	for _, opt := range opts {
		opt(&c)
	}
	c.dir, c.zone = cmp.Or(c.dir, filepath.Join(os.TempDir(), "tailrace-layers")), cmp.Or(c.zone, "UTC")
	specs, problems := make([]layer.Spec, len(layers)), make([]error, 2)
	_, problems[0] = progress.LocateWarehouse(at)
	_, problems[1] = time.LoadLocation(c.zone)
	var peers []layer.Peer
	for _, over := range c.peers {
		p, err := layer.NewPeer(at.Pipeline, over.pipeline, over.tables, nil)
		peers, problems = append(peers, p), append(problems, err)
	}
	for i, l := range layers {
		spec, err := l.spec()
		specs[i], problems = spec, append(problems, err)
	}
	if err := errors.Join(problems...); err != nil || len(layers) == 0 {
		return nil, err
	}
	graph, err := layer.Arrange(at.Pipeline, c.zone, specs, peers...)
	if err != nil {
		return nil, err
	}
	byName := layerio.Read(s, at, graph, c.dir)
	branches := make([]beam.PCollection, len(specs))
	for i, spec := range specs {
		branches[i] = byName[spec.Name]
	}
	return branches, nil
}
