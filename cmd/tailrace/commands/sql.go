package commands

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"

	"github.com/ClickHouse/ch-go"
	"github.com/spf13/cobra"

	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/app/dml"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

func init() { register(newSQLCommand) }

type sqlCommand struct{ *app }

func newSQLCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "sql QUERY",
		Short: "Run a statement in the warehouse",
		Long: `Run one statement, in ClickHouse's SQL, in the warehouse. Values are printed as ClickHouse prints them:
as a table on a terminal, separated by tabs when piped, and as one JSON object a line with --json.
On a written table, INSERT is an upsert of the columns that it names, and UPDATE and DELETE work too. Each returns once
it can be read, or says that it is stored for the next run. An INSERT with no data of its own reads standard input.`,
		Example: `  tailrace sql 'SELECT status, count() FROM shop.orders GROUP BY status'
  tailrace sql --json 'SELECT * FROM shop.orders LIMIT 10' | jq .total
  tailrace sql 'SELECT * FROM shop.orders FORMAT CSV' > orders.csv
  tailrace sql 'INSERT INTO app.events FORMAT CSVWithNames' < events.csv`,
		Args: exactlyOne("a statement, in quotes"),
		RunE: func(cmd *cobra.Command, args []string) error { return sqlCommand{a}.Run(cmd.Context(), args[0]) },
	}
}

// rowFormats matches the formats that are the same written row by row, but for a heading.
var rowFormats = regexp.MustCompile(`(?i)^(?:(?:TSV|TabSeparated)(?:Raw)?|CSV|JSON(?:Compact)?(?:Strings)?EachRow|JSONLines|TSKV)(WithNames(AndTypes)?)?$`)

// prepare turns the text that the user gave into the statement to run, and the format that it asks for, if any.
func (c sqlCommand) prepare(query string) (statement, format string, err error) {
	statement, format = control.SplitFormat(query)
	switch {
	case strings.TrimSpace(statement) == "":
		err = usagef("the statement is empty")
	case format != "" && c.json:
		err = usagef("--json and FORMAT %s both choose a format: leave one out", format)
	case format != "" && !rowFormats.MatchString(format):
		err = usagef("FORMAT %s is not supported here: use TSV, CSV or JSONEachRow, or ClickHouse's own client", format)
	}
	return statement, format, err
}

func (c sqlCommand) Run(ctx context.Context, query string) error {
	if st := dml.Parse(query); st != nil {
		return c.write(ctx, query, st)
	}
	statement, format, err := c.prepare(query)
	if err != nil {
		return err
	}
	p, err := c.openWarehouse(ctx, "sql")
	if err != nil {
		return err
	}
	defer p.Close()

	var (
		out      flusher = bufio.NewWriterSize(c.stdout, 64<<10)
		settings []ch.Setting
	)
	switch {
	case format != "":
	case c.json:
		format = "JSONEachRow"
	case isTerminal(c.stdout):
		format, out = "TSVWithNames", newTable(c.stdout)
		settings = []ch.Setting{{Key: "output_format_decimal_trailing_zeros", Value: "1"}} // 12.50, as MySQL shows it
	default:
		format = "TSV"
	}
	// The server repeats a format's heading before every row.
	headings, first := 0, true
	for _, heading := range rowFormats.FindStringSubmatch(format)[1:] {
		headings += min(len(heading), 1)
	}
	err = p.Query(ctx, statement, format, func(row []byte) error {
		for i := 0; i < headings && !first; i++ {
			_, row, _ = bytes.Cut(row, []byte("\n"))
		}
		first = false
		_, err := out.Write(row)
		return err
	}, settings...)
	return errors.Join(withTablesHint(err), out.Flush())
}

func withTablesHint(err error) error {
	if chconn.Missing(err) {
		return fmt.Errorf("%w; tailrace status lists the tables and layers by their names in the warehouse", err)
	}
	return err
}

// flusher holds back what is written to it, and any error, until Flush.
type flusher interface {
	io.Writer
	Flush() error
}

// table aligns tab-separated rows a page at a time, so that a large result is never held whole.
type table struct {
	*tabwriter.Writer
	rows int
}

func newTable(to io.Writer) *table { return &table{Writer: tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)} }

func (t *table) Write(row []byte) (int, error) {
	const page = 1000
	t.rows++
	if t.rows%page == 0 {
		if err := t.Flush(); err != nil {
			return 0, err
		}
	}
	// To tabwriter, this byte would begin a run of text that has no cells.
	return t.Writer.Write(bytes.ReplaceAll(row, []byte{tabwriter.Escape}, []byte(`\xFF`)))
}
