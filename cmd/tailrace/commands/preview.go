package commands

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/app/attach"
	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/app/trial"
)

func init() { register(newPreviewCommand) }

type previewCommand struct {
	*app
	limit uint
}

func newPreviewCommand(a *app) *cobra.Command {
	c := &previewCommand{app: a}
	cmd := &cobra.Command{
		Use:   "preview LAYER",
		Short: "Print the rows of a layer as the files now define it",
		Long: `Compute a layer as the files now define it, with any edited layers that it reads, and print its rows in the order of its key.
It reads the tables in the warehouse, one after another, and changes nothing.`,
		Example:           `  tailrace preview dws.daily_revenue --limit 10`,
		Args:              exactlyOne("the name of a layer, as in dws.daily_revenue"),
		ValidArgsFunction: a.complete(layerNames),
		RunE:              func(cmd *cobra.Command, args []string) error { return c.Run(cmd.Context(), args[0]) },
	}
	cmd.Flags().UintVar(&c.limit, "limit", 100, "print at most `N` rows, or with 0 all")
	return cmd
}

var errEnough = errors.New("the limit is reached")

func (c *previewCommand) Run(ctx context.Context, name string) error {
	conf, err := c.load()
	if err != nil {
		return err
	}
	l, err := control.FindLayer(conf.Layers, name)
	if err != nil {
		return usageError{err}
	} else if !control.WarehouseExists(conf) {
		return errors.New("a preview reads the tables in the warehouse, which has none yet: start tailrace run first, or use tailrace test")
	}
	p, err := attach.Open(ctx, conf)
	if err != nil {
		return err
	}
	defer p.Close()
	out, err := c.newRecordPrinter(conf)
	if err != nil {
		return err
	}
	var printed uint
	err = trial.Preview(ctx, p, l, func(rows *tailrace.Rows) (err error) {
		if c.limit > 0 && printed+uint(rows.Len()) > c.limit {
			rows.Truncate(int(c.limit - printed))
			err = errEnough
		}
		printed += uint(rows.Len())
		out.print(rows, nil)
		return err
	})
	if flushErr := out.Flush(); flushErr != nil || !errors.Is(err, errEnough) {
		return errors.Join(err, flushErr)
	}
	_, err = fmt.Fprintf(c.stderr, "There are more rows than these %d: --limit 0 prints all.\n", printed)
	return err
}
