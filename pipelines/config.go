package pipelines

import (
	"errors"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/base/opaque"
	"github.com/tailrace-io/tailrace/io/clickhouseio"
	"github.com/tailrace-io/tailrace/io/output"
)

// Config is a checked tailrace.yaml, which [Load] returns.
type Config struct{ checked }

type checked = opaque.Box[config.Config]

// Load reads a configuration file, and reports all of its problems together.
func Load(path string) (*Config, error) {
	loaded, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	var c Config
	*opaque.Open(&c.checked) = *loaded
	return &c, nil
}

// Progress names a new run of the pipeline, for [Build] and [Run]. It does not connect. The embedded warehouse is an error,
// since only the tailrace program starts it.
func (c *Config) Progress() (tailrace.Progress, error) {
	loaded := opaque.Open(c)
	if loaded.Warehouse.None {
		return output.TryProgress(loaded.DataDir, loaded.Name)
	}
	if loaded.Warehouse.Embedded {
		return tailrace.Progress{}, errors.New("only the tailrace program starts the embedded warehouse: name a ClickHouse server, with warehouse: {url: …}")
	}
	return clickhouseio.TryProgress(loaded.Warehouse.Server, loaded.Name,
		clickhouseio.ProgressFsync(loaded.Warehouse.Fsync), clickhouseio.ProgressCluster(loaded.Warehouse.Cluster))
}
