package check

import (
	"context"
	"regexp"
	"slices"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/state/finding"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// followsVersions matches a query that may be made for the stored rows, since it looks at their versions.
var followsVersions = regexp.MustCompile(`\b` + warehouse.VersionColumn + `\b`)

// checkViews warns of the user's materialized views that are fed by inserts, and so cannot follow one of the tables.
func (w *warehouseCheck) checkViews(ctx context.Context, tables []*table) error {
	const remedy = "make it a layer, or a refreshable materialized view of %[1]s"
	rows, err := w.pipeline.Store.Pool.Query(ctx, "SELECT fed.database, fed.name, view.database || '.' || view.name, view.as_select FROM "+
		"(SELECT database, name, reader FROM system.tables ARRAY JOIN arrayZip(dependencies_database, dependencies_table) AS reader WHERE "+cluster.OurDatabases+") AS fed "+
		"JOIN (SELECT database, name, as_select FROM system.tables WHERE engine = 'MaterializedView' AND "+cluster.OurDatabases+") AS view "+
		"ON fed.reader = (view.database, view.name) ORDER BY 3")
	for _, row := range rows {
		input := tailrace.Name{Database: row[0], Table: row[1]}
		for _, t := range tables {
			history := warehouse.HistoryName(t.Target)
			switch {
			case slices.Contains([]tailrace.Name{t.Target, history, warehouse.BinlogName(t.Target)}, input):
				w.Add(finding.Warning, row[2], "this materialized view never updates, since nothing is inserted into the view %s; "+remedy, input)
			case input == warehouse.RowsName(t.Target) && !followsVersions.MatchString(row[3]):
				w.Add(finding.Warning, row[2], "this materialized view counts a row twice when it is updated or sent again, and misses new copies, "+
					"since it reads the stored rows of %s; "+remedy, t.Target)
			default:
				continue
			}
			break
		}
	}
	return err
}
