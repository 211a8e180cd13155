package warehouse

import (
	"context"
	"fmt"
	"slices"

	"github.com/ClickHouse/ch-go"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
)

// viewColumn is a column of a view, and what it shows.
type viewColumn struct{ name, expression string }

// selectSQL returns a SELECT of some columns from a FROM clause. Where a name is given to anything but the stored column
// of that name, the filter goes into a subquery, in which the name cannot hide one of ours.
func selectSQL(columns []viewColumn, from string) string {
	renamed := false
	list := chconn.List(columns, func(c viewColumn) string {
		if c.expression == chconn.Quote(c.name) {
			return c.expression
		}
		renamed = true
		return c.expression + " AS " + chconn.Quote(c.name)
	})
	if renamed {
		from = "(SELECT * FROM " + from + ") AS stored"
	}
	return "SELECT " + list + " FROM " + from
}

func storedExpression(name string) string {
	if stored := storedName(name); stored != name {
		return "stored." + chconn.Quote(stored)
	}
	return chconn.Quote(name)
}

func (s *Storage) viewColumns() (columns []viewColumn) {
	for _, c := range s.Schema.Columns {
		if c.Name != openedColumn || !isHistory(s.Schema) {
			columns = append(columns, viewColumn{c.Name, storedExpression(c.Name)})
		}
	}
	return columns
}

func (s *Storage) viewSQL(shards *cluster.Cluster, settled bool) string {
	return selectSQL(s.viewColumns(), s.shownRows(shards, s.dataFields(), settled)+s.withoutStandIns())
}

// shownRows returns a FROM clause, with its WHERE, of the present rows in a table that has some fields. Its two forms
// give the same rows at any time.
func (s *Storage) shownRows(shards *cluster.Cluster, fields []field, settled bool) string {
	if settled {
		return "(" + s.settledSQL(fields) + ") WHERE 1" + s.unexpired()
	}
	return shards.Whole(s.Table) + " FINAL WHERE " + s.counts() + s.unexpired()
}

// sortValues returns a list that is never NULL, and is equal for rows with the same sort key, in a table that has some fields.
func (s *Storage) sortValues(fields []field) (values []string) {
	for _, name := range s.sortKey() {
		f := field{name: name}
		if i := slices.IndexFunc(fields, func(f field) bool { return f.name == name }); i >= 0 {
			f = fields[i]
		}
		values = append(values, f.nullSafe(f.quoted())...)
	}
	return values
}

// nullSafe returns values that are never NULL, and together tell one value of the field from any other.
func (f field) nullSafe(value string) []string {
	if !f.typ.Nullable {
		return []string{value}
	}
	f.typ.Nullable, f.typ.Low = false, false
	return []string{"isNull(" + value + ")", cast(fmt.Sprintf("ifNull(%s, defaultValueOfTypeName(%s))", value, chconn.Literal(f.typ.String())), f.typ)}
}

// viewSettings returns what ends the query of a table's view, against the settings under which a reader would get other rows.
func (d *defaults) viewSettings(settled bool) string {
	settings := " SETTINGS apply_deleted_mask = 1, apply_mutations_on_fly = 0"
	if d.hasExactIndexes {
		settings += ", use_skip_indexes_if_final_exact_mode = 1"
	}
	if settled {
		settings += ", final = 0, use_query_cache = 0, enable_global_with_statement = 1, " +
			"empty_result_for_aggregation_by_empty_set = 0, set_overflow_mode = 'throw', sort_overflow_mode = 'throw'"
	}
	if d.clustered {
		settings += ", " + d.wholeSettings()
	}
	return settings
}

func (d *defaults) wholeSettings() string {
	return chconn.List(slices.Concat(cluster.WholeSettings, d.service.Settings()), func(s ch.Setting) string { return s.Key + " = " + chconn.Literal(s.Value) })
}

// logViewSettings is viewSettings for a view of changelogs.
func (d *defaults) logViewSettings() string {
	if !d.clustered {
		return ""
	}
	return " SETTINGS " + d.wholeSettings()
}

// showTable creates or replaces a storage's view, given its query.
func (o *objects) showTable(ctx context.Context, st *Storage, query string, settled bool) error {
	stamp := o.stamp(st)
	stamp.Definer, stamp.Settled = o.definer(st.Table), settled
	o.noteView(st.Schema.Name, stamp)
	return o.createView(ctx, st, st.Schema.Name, query+o.defaults.viewSettings(settled), stamp)
}

func (o *objects) noteView(name tailrace.Name, stamp Stamp) {
	if stamp.Settled {
		o.settledViews[name] = true
	}
}

// showBeside creates or replaces a further view of a table, such as that of its changelog.
func (o *objects) showBeside(ctx context.Context, table, name tailrace.Name, query string) error {
	stamp := o.stamp(nil)
	stamp.Definer = o.definer(RowsName(table))
	return o.createView(ctx, nil, name, query, stamp)
}

func (o *objects) createView(ctx context.Context, st *Storage, name tailrace.Name, query string, stamp Stamp) error {
	security := "DEFINER = CURRENT_USER SQL SECURITY DEFINER"
	if stamp.Definer == "" {
		security = "SQL SECURITY INVOKER"
	}
	return o.inTurn(ctx, func(o *objects) error {
		found, err := o.claim(ctx, st, name)
		if err != nil {
			return err
		}
		create := "CREATE VIEW "
		if len(found) > 0 {
			create = "CREATE OR REPLACE VIEW "
		}
		return o.ddl.Exec(ctx, create+chconn.QuoteName(name)+" "+security+" AS ("+query+") COMMENT "+chconn.Literal(stamp.String()))
	})
}

// readyToReplace gives a table that is about to take another's name the column that the view of that may ask for.
func (p *planner) readyToReplace(t *Table, next *Storage) {
	if t != nil && t.Live != nil && next != nil && p.objects.settledViews[t.Live.Schema.Name] {
		p.journal = append(p.journal, task{Names: []tailrace.Name{next.Table}, Actions: []action{{SQL: chddl.Alter(next.Table, addState)}}})
	}
}
