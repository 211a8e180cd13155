package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// sharedSnapshot is the setting under which a query that reads a table twice finds the same parts both times.
const sharedSnapshot = "enable_shared_storage_snapshot_in_query"

// describe returns the columns of a table or view in order, and their types.
func (c *comparison) describe(ctx context.Context, table tailrace.Name) ([]string, map[string]string, error) {
	rows, err := c.Store.Pool.Query(ctx, fmt.Sprintf("SELECT name, type FROM system.columns WHERE database = %s AND table = %s ORDER BY position",
		chconn.Literal(table.Database), chconn.Literal(table.Table)))
	if err == nil && len(rows) == 0 {
		err = found(Broken, "%s is absent from the warehouse", table)
	}
	names, types := make([]string, len(rows)), map[string]string{}
	for i, row := range rows {
		names[i], types[row[0]] = row[0], row[1]
	}
	return names, types, err
}

// checkViewColumns checks that the view and the table behind it have the source's columns. It returns the table's types.
func (c *comparison) checkViewColumns(ctx context.Context) (map[string]string, error) {
	_, stored, err := c.describe(ctx, c.storage.Table)
	if err != nil {
		return nil, err
	}
	names, shown, err := c.describe(ctx, c.target)
	if err != nil {
		return nil, err
	}
	merged := c.storage.Member != ""
	bare := strings.NewReplacer("LowCardinality(", "", "Nullable(", "", ")", "")
	for i, column := range c.columns {
		has, shows, want := stored[column.Stored], shown[column.Name], column.Type.String()
		if merged { // where the type is the one that holds every member's values
			has, shows = bare.Replace(has), bare.Replace(shows)
			want = has
		}
		switch {
		case has == "" || (column.Raw != "" && stored[column.Raw] == ""):
			return nil, found(Broken, "%s lacks the column %q", c.storage.Table, column.Name)
		case shows == "":
			return nil, found(Broken, "the view lacks the column %q", column.Name)
		case has != want || shows != want:
			return nil, found(Broken, "the column %q should be %s, and is stored as %s and shown as %s", column.Name, want, has, shows)
		case !merged && slices.Index(names, column.Name) != i:
			return nil, found(Broken, "the view does not have the column %q in the source's place", column.Name)
		}
	}
	others := &tailrace.Schema{}
	for _, name := range names {
		if slices.ContainsFunc(c.columns, func(own *column) bool { return own.Name == name }) {
			continue
		}
		if !merged {
			return nil, found(Broken, "the view has the column %q, which the source lacks", name)
		}
		if name != warehouse.MemberColumn && strings.Contains(shown[name], "Nullable(") {
			others.Columns = append(others.Columns, tailrace.Column{Name: name})
		}
	}
	c.foreign = (&warehouse.Storage{Schema: others}).Columns()
	if merged {
		err = c.checkMembers(ctx)
	}
	return stored, err
}

// checkMembers looks for rows of a merged table that no member would compare as its own.
func (c *comparison) checkMembers(ctx context.Context) error {
	const most = 100_000
	seen, err := c.Store.Pool.Query(ctx, fmt.Sprintf("SELECT DISTINCT CAST(%s, 'String') FROM %s LIMIT %d",
		warehouse.MemberColumn, chconn.QuoteName(c.target), most))
	if err != nil {
		return err
	}
	view, err := c.Store.View(ctx, 0)
	if err != nil {
		return err
	}
	members := map[string]bool{}
	for _, stream := range view.Streams() {
		written, err := warehouse.Recall(view, stream)
		if err != nil {
			return err
		}
		for _, t := range written.Tables.Tables {
			if t.Live != nil && t.Live.Table == c.storage.Table {
				members[t.Live.Member] = true
			}
		}
	}
	for _, row := range seen {
		if !members[row[0]] {
			return found(Broken, "it has rows of no member; remove them with DELETE FROM %s WHERE %s = %.200s",
				chconn.QuoteName(c.storage.Table), warehouse.MemberColumn, chconn.Literal(row[0]))
		}
	}
	return nil
}

// checkViewRows checks that the view shows the rows that are compared, by reading both in one query.
func (c *comparison) checkViewRows(ctx context.Context) error {
	sum := func(name func(*column) string, from string) string {
		return "(SELECT (count(), sum(cityHash64(" + chconn.List(c.columns, func(column *column) string {
			return fmt.Sprintf("isNull(%s), ifNull(toString(%[1]s), '')", chconn.Quote(name(column)))
		}) + "))) FROM " + from + c.farFromExpiry(name) + ")"
	}
	view := chconn.QuoteName(c.target) + " WHERE 1"
	if c.storage.Member != "" {
		view += " AND " + c.storage.Filter()
	}
	equal := sum(func(c *column) string { return c.Name }, view) + " = " + sum(func(c *column) string { return c.Stored }, c.liveRows())
	// Servers that cannot share the snapshot are believed only while nothing is written.
	mark := fmt.Sprintf("if((SELECT count() FROM system.settings WHERE name = '%s' AND %t) > 0, 0, (SELECT max(%s) FROM %s))",
		sharedSnapshot, c.Store.Cluster.Name() == "", warehouse.VersionColumn, c.Store.Cluster.Whole(c.storage.Table))
	var marks []string
	for range 3 {
		same := false
		err := c.query(ctx, []string{"ifNull(" + equal + ", 0)", "ifNull(" + mark + ", 0)"}, "system.one", func(values [][]byte) error {
			same, marks = number(values[0]) == 1, append(marks, string(values[1]))
			return nil
		})
		if err != nil || same {
			return err
		}
	}
	if len(slices.Compact(marks)) > 1 {
		return nil
	}
	return found(Broken, "the view does not show the rows of %s", c.storage.Table)
}
