package control

import (
	"context"
	"errors"
	"fmt"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/source"
)

// AcceptServer lets a source go on with the server that its address leads to now, and with no other, even if that
// shares no history with the last.
func AcceptServer(ctx context.Context, c *config.Config, name string) error {
	sources, err := c.CompileSources(tailrace.Progress{})
	if err != nil {
		return err
	}
	for i, s := range sources {
		if server, ok := s.Driver.(source.Successor); ok && s.Name == name {
			c.Sources[i].NewServer, err = server.Identity(ctx)
			return err
		}
	}
	return fmt.Errorf("%q %w; the one of --source is called main", name, ErrNoSuchServer)
}

// ErrNoSuchServer says that a name is not that of a source which reads a server.
var ErrNoSuchServer = errors.New("is not a MySQL, MongoDB or Kafka source of this pipeline")
