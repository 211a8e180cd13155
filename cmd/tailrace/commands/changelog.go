package commands

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/base/setting"
	"github.com/tailrace-io/tailrace/internal/warehouse"
	"github.com/tailrace-io/tailrace/internal/warehouse/changelog"
)

func init() { register(newChangelogCommand) }

type changelogCommand struct {
	*app
	span changelog.Span
	// after and through are each a BSN, a time or "".
	after, through string
}

func newChangelogCommand(a *app) *cobra.Command {
	c := &changelogCommand{app: a}
	cmd := &cobra.Command{
		Use:   "changelog TABLE",
		Short: "Print a table's changes by sequence number, or the table as it was",
		Long: `Print the records of a table's changelog whose BSN is above --after and at most --through: by default all that
have not expired. Values are printed as MySQL prints them, aligned on a terminal and separated by tabs when piped,
under a line of column names that comes again when they change.
In the place of a BSN, a time stands for the last that was committed by then. It is in time_zone unless it has an offset.
With --json each record is one object, in which bytes are base64.`,
		Example: `  tailrace changelog shop.orders --after 1 --through 3
  tailrace changelog shop.orders --follow --json
  tailrace changelog shop.orders --as-of 120
  tailrace changelog shop.orders --as-of '2026-01-31 12:00:00'`,
		Args:              exactlyOne("the name of a table in the warehouse, as in shop.orders"),
		ValidArgsFunction: a.complete(tableNames, layerNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			given := cmd.Flags().Changed
			c.span.Table, c.span.AsOf = args[0], given("as-of")
			switch {
			case given("as-of") && (given("after") || given("through") || c.span.Follow):
				return usagef("--as-of prints the table and not its changes: leave out --after, --through and --follow")
			case given("through") && c.span.Follow:
				return usagef("--follow has no end: leave out --through")
			case given("after") && c.after == "", given("as-of") && c.after == "", given("through") && c.through == "":
				return usagef("a flag is empty: give it a BSN or a time")
			}
			return c.Run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&c.after, "after", "", "start after this `BSN` or time")
	flags.StringVar(&c.through, "through", "", "end with this `BSN` or time")
	flags.StringVar(&c.after, "as-of", "", "print the table as it was after this `BSN` or time; 0 is after its first copy")
	flags.IntSliceVar(&c.span.Filter.Shards, "shard", nil, "print only this shard, or these (`N`,…)")
	flags.BoolVarP(&c.span.Follow, "follow", "f", false, "go on printing changes as they are published")
	return cmd
}

// parseBound reads a BSN or a time, or neither from "".
func parseBound(text string, zone *time.Location) (*uint64, time.Time, error) {
	if text == "" {
		return nil, time.Time{}, nil
	} else if bsn, err := strconv.ParseUint(text, 10, 64); err == nil {
		return &bsn, time.Time{}, nil
	}
	at, err := setting.ParseInstant(text, zone)
	if err != nil {
		err = usagef("%q is no BSN, and %v", text, err)
	}
	return nil, at, err
}

func (c *changelogCommand) readBounds(zone *time.Location) (err error) {
	s := &c.span
	if s.After, s.AfterTime, err = parseBound(c.after, zone); err != nil {
		return err
	}
	if s.Through, s.ThroughTime, err = parseBound(c.through, zone); err != nil {
		return err
	}
	if s.After != nil && s.Through != nil && *s.After > *s.Through || !s.ThroughTime.IsZero() && s.AfterTime.After(s.ThroughTime) {
		return usagef("--after %s is beyond --through %s", c.after, c.through)
	}
	return nil
}

func (c *changelogCommand) Run(ctx context.Context) error {
	conf, err := c.loadWith(config.LoadAsRun)
	if err != nil {
		return err
	}
	out, err := c.newRecordPrinter(conf)
	if err != nil {
		return err
	}
	if err := c.readBounds(out.zone); err != nil {
		return err
	}
	p, err := c.openWarehouse(ctx, "changelog")
	if err != nil {
		return err
	}
	defer p.Close()
	err = c.span.Each(ctx, p.Store, func(b *tailrace.Batch, records *warehouse.Records) error {
		for _, rows := range b.Rows {
			out.print(rows, records)
		}
		return out.Flush()
	})
	if c.span.Follow && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// recordPrinter prints rows, after their numbers where they are records. Its errors show at Flush.
type recordPrinter struct {
	flusher
	json    bool
	zone    *time.Location
	heading string
}

func (a *app) newRecordPrinter(conf *config.Config) (_ *recordPrinter, err error) {
	p := &recordPrinter{flusher: bufio.NewWriterSize(a.stdout, 64<<10), json: a.json}
	if !a.json && isTerminal(a.stdout) {
		p.flusher = newTable(a.stdout)
	}
	p.zone, err = time.LoadLocation(conf.TimeZone)
	return p, err
}

var cellEscapes = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`, "\x00", `\0`)

func (p *recordPrinter) text(text string) string {
	if !p.json {
		return cellEscapes.Replace(text)
	}
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always can be
	return strings.TrimSuffix(quoted.String(), "\n")
}

func (p *recordPrinter) print(rows *tailrace.Rows, records *warehouse.Records) {
	var names []string
	if records != nil {
		names = warehouse.RecordColumns(rows.Schema)
	}
	for _, column := range rows.Schema.Columns {
		names = append(names, column.Name)
	}
	for i, name := range names {
		names[i] = p.text(name)
	}
	if heading := strings.Join(names, "\t") + "\n"; !p.json && heading != p.heading {
		p.heading = heading
		_, _ = fmt.Fprint(p, heading)
	}
	for row := range rows.Len() {
		var cells []string
		if records != nil {
			cells = []string{
				strconv.FormatUint(records.BSNs[row], 10), strconv.FormatUint(records.Numbers[row], 10),
				strconv.FormatUint(records.Shards[row], 10), p.text(rows.Ops[row].String()),
			}
		}
		for i, column := range rows.Schema.Columns {
			cells = append(cells, p.cell(column, &rows.Columns[i], row))
		}
		if !p.json {
			_, _ = fmt.Fprint(p, strings.Join(cells, "\t")+"\n")
			continue
		}
		for i := range cells {
			cells[i] = names[i] + ":" + cells[i]
		}
		_, _ = fmt.Fprint(p, "{"+strings.Join(cells, ",")+"}\n")
	}
}

func (p *recordPrinter) cell(column tailrace.Column, v *tailrace.Vector, row int) string {
	if v.Null(row) && p.json {
		return "null"
	} else if v.Null(row) {
		return `\N`
	}
	cell := v.Cell(column.Width(), row)
	text := column.Text(cell, p.zone)
	if !p.json {
		return p.text(text)
	}
	switch column.Kind {
	case tailrace.Bytes, tailrace.Geometry:
		return `"` + base64.StdEncoding.EncodeToString(cell) + `"`
	case tailrace.Year:
		return fmt.Sprint(column.Value(cell))
	case tailrace.Text, tailrace.Enum, tailrace.Set, tailrace.Date, tailrace.DateTime, tailrace.Timestamp, tailrace.Time:
		return p.text(text)
	}
	// Numbers, and documents, which stay nested and on one line.
	var compact bytes.Buffer
	if json.Compact(&compact, []byte(text)) != nil {
		return p.text(text)
	}
	return compact.String()
}
