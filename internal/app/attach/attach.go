// Package attach opens a pipeline for the program, with the embedded warehouse if it has one. It is apart from package
// control so that users' programs do not link the engine's loader, with which no binary can be static.
package attach

import (
	"context"
	"time"

	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/clickhouse/embedded"
	"github.com/tailrace-io/tailrace/internal/clickhouse/storage"
)

// engineTimeout allows for an embedded warehouse with thousands of tables to load.
const engineTimeout = 2 * time.Minute

// Open attaches to the embedded warehouse, if the configuration has one. It connects to nothing else yet.
func Open(ctx context.Context, c *config.Config) (*control.Pipeline, error) {
	if !c.Warehouse.Embedded {
		return control.Open(c, nil)
	}
	o := embedded.Options{Access: embedded.Access{TCPPort: c.Warehouse.TCPPort, HTTPPort: c.Warehouse.HTTPPort, Readers: map[string]embedded.Reader{}}}
	for name, user := range c.Warehouse.Users {
		o.Readers[name] = embedded.Reader(user)
	}
	if c.Warehouse.Cold != (storage.Disk{}) {
		o.Storage = c.Warehouse.Cold.XML()
	}
	ctx, cancel := context.WithTimeout(ctx, engineTimeout)
	defer cancel()
	engine, err := embedded.Attach(ctx, c.DataDir, o)
	if err != nil {
		return nil, err
	}
	return control.Open(c, engine)
}

// Embedded lets the checks try an embedded warehouse that has yet to be made.
type Embedded struct{}

// Installed returns an error if the engine is not on this machine.
func (Embedded) Installed(ctx context.Context) error {
	_, err := embedded.Find(ctx)
	return err
}

// Open is [Open].
func (Embedded) Open(ctx context.Context, c *config.Config) (*control.Pipeline, error) {
	return Open(ctx, c)
}
