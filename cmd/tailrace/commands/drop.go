package commands

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tailrace-io/tailrace/internal/app/control"
)

func init() { register(newDropCommand) }

type dropCommand struct {
	*app
	yes bool
}

func newDropCommand(a *app) *cobra.Command {
	c := &dropCommand{app: a}
	cmd := &cobra.Command{
		Use:   "drop NAME",
		Short: "Remove a table, a layer, a history or a changelog that the configuration no longer has",
		Long: `List what goes by a name among the leftovers that status shows, ask, and remove it from the warehouse.
A table or a layer takes its changelog and its history with it. The pipeline may be running, and the source is never touched.`,
		Example: `  tailrace drop dws.daily_revenue
  tailrace drop --yes 'shop.orders$binlog'`,
		Args: exactlyOne("the name of a table, a layer, a history or a changelog, as in shop.orders or 'shop.orders$binlog'"),
		RunE: func(cmd *cobra.Command, args []string) error { return c.Run(cmd.Context(), args[0]) },
	}
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask")
	return cmd
}

func (c *dropCommand) Run(ctx context.Context, name string) error {
	p, err := c.openWarehouse(ctx, "drop")
	if err != nil {
		return err
	}
	defer p.Close()
	dropped, err := p.Drop(ctx, name, func(all []control.Leftover) error { return c.confirmDrop(ctx, "drop", c.yes, listLeftovers(all)) })
	if errors.Is(err, control.ErrNoLeftover) {
		return usageError{err}
	} else if err != nil {
		return err
	}
	return c.print(map[string]any{"dropped": dropped}, "Dropped:\n%s", listLeftovers(dropped))
}

func listLeftovers(all []control.Leftover) string {
	var lines []string
	for _, l := range all {
		lines = append(lines, "  the "+l.Kind+" "+l.Name)
	}
	return strings.Join(lines, "\n")
}

// formatLeftovers returns their section of the status, or "".
func formatLeftovers(all []control.Leftover) string {
	rows := [][]string{{"LEFTOVER", "KIND", "KEPT UNTIL", "WHY"}}
	for _, l := range all {
		until := "tailrace drop"
		if l.Expires != nil {
			until = l.Expires.Local().Format(time.DateTime)
		}
		rows = append(rows, []string{l.Name, l.Kind, until, l.Reason})
	}
	return formatColumns(rows)
}
