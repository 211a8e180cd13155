package commands

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/tailrace-io/tailrace/internal/app/attach"
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/app/monitor"
)

const (
	httpUsage   = "the `HOST:PORT` of the status page, health and metrics"
	httpDefault = " (default: $TAILRACE_HTTP, the file's http, or a free port from 127.0.0.1:40000)"
)

func init() { register(newServeCommand) }

type serveCommand struct {
	*app
	http string
}

func newServeCommand(a *app) *cobra.Command {
	c := &serveCommand{app: a}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the status page, health and metrics, and keep the embedded warehouse up",
		Long: `Serve the status page, /health, /metrics and /wait as run does, for a pipeline that runs elsewhere, such as a job
that was submitted with --async. It also keeps the embedded warehouse up for its readers while no run lives. It changes
nothing, and goes on until Ctrl-C or SIGTERM.`,
		Example: `  tailrace serve
  TAILRACE_HTTP_TOKEN=$(cat token) tailrace serve -c shop.yaml --http 0.0.0.0:40000`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.Run(cmd.Context()) },
	}
	cmd.Flags().StringVar(&c.http, "http", "", httpUsage+httpDefault)
	return cmd
}

func (c *serveCommand) Run(ctx context.Context) error {
	conf, err := c.loadWith(config.LoadAsRun)
	if err != nil {
		return err
	}
	h, err := conf.HTTP.Resolve(c.http)
	if err != nil {
		return usageError{err}
	} else if h.Off && !conf.Warehouse.Embedded {
		return usagef("HTTP is turned off, so there is nothing to serve: name an address with --http")
	}
	p, err := attach.Open(ctx, conf)
	if err != nil {
		return err
	}
	defer p.Close()
	if p.Engine != nil {
		if err := p.Engine.CheckAccess(); err != nil {
			return err
		}
		slog.Info("keeping the embedded warehouse up", "address", p.Engine.Addr())
	}
	if !h.Off {
		served, err := monitor.Start(p, monitor.Options{Address: h.Address, Token: h.Token, Level: &c.stderr.level})
		if err != nil {
			return err
		}
		defer served.Stop()
	}
	<-ctx.Done()
	return nil
}
