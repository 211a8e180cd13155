package querytest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
)

// Layer is a generated layer.
type Layer struct {
	Name tailrace.Name
	SQL  string
	// Window is the column of the layer's window, if it has one.
	Window      string
	Size, Slide time.Duration
	// MySQL is the SELECT that gives the layer's rows. It reads other layers as their [Layer.View].
	MySQL string

	// respelt is MySQL with EXISTS for each IN, whose negation MySQL gets wrong in some correlated subqueries.
	respelt   string
	sorts     []sort
	collation string
}

// View returns the statement that makes the layer known to MySQL. As in a table, its quotients have no hidden digits.
func (l Layer) View() string {
	return fmt.Sprintf("CREATE ALGORITHM = TEMPTABLE VIEW %s AS %s", l.Name, l.MySQL)
}

// Layer returns a further layer, which may read those before it.
func (g *Generator) Layer() Layer {
	g.with, g.ctes, g.respelt, g.subqueries = nil, nil, nil, 0
	l := Layer{Name: tailrace.Name{Database: g.target, Table: g.name("layer")}, collation: g.collation}
	var q relation
	if g.chance(12) {
		q = g.windowed(&l)
	} else {
		q = g.query(2)
		if g.with != nil {
			q.sql = "WITH " + strings.Join(g.with, ", ") + " " + q.sql
		}
		l.SQL, l.MySQL = q.sql, q.sql
	}
	l.respelt = l.MySQL
	for _, test := range slices.Backward(g.respelt) { // an outer one holds those within it
		l.respelt = strings.ReplaceAll(l.respelt, test[0], test[1])
	}
	for _, c := range q.columns {
		l.sorts = append(l.sorts, c.sort)
	}
	// MySQL plans a view anew at each use, so only short queries over the tables and short layers are read again.
	q.sql = l.Name.String()
	if len(l.SQL) < 500 && strings.Count(l.SQL, g.target+".") < 2 {
		g.layers = append(g.layers[max(len(g.layers)-7, 0):], q)
	}
	return l
}

func (g *Generator) query(depth int) relation {
	switch n := g.random.IntN(27); {
	case n < 6:
		return g.plain(g.from(depth))
	case n < 8:
		return g.distinct(g.from(depth))
	case n < 14:
		return g.aggregate(g.from(depth), pick(g, 0, 1, 1, 1, 2, 2, 3))
	case n < 17:
		return g.union(depth)
	case n < 21:
		return g.over(g.from(depth))
	case n < 23:
		return g.limited(depth)
	case n < 25:
		return g.made(depth)
	default:
		return g.top(g.from(depth))
	}
}

func (g *Generator) where(from relation, more ...string) string {
	conditions := slices.Concat(from.where, more, g.nested(from))
	if g.chance(3) {
		conditions = append(conditions, g.test(from.columns))
	}
	if len(conditions) == 0 {
		return " FROM " + from.sql
	}
	return " FROM " + from.sql + " WHERE " + strings.Join(conditions, " AND ")
}

// list names some values, and returns the select list and its columns.
func (g *Generator) list(values []column) (string, []column) {
	var items []string
	columns := slices.Clone(values)
	for i, v := range values {
		columns[i].sql = g.name("c")
		items = append(items, v.sql+" AS "+columns[i].sql)
	}
	return strings.Join(items, ", "), columns
}

func (g *Generator) plain(from relation) relation {
	var values []column
	r := relation{keyed: from.keyed && len(from.key) < 5 && !g.chance(3), rows: from.rows}
	if r.keyed {
		values = slices.DeleteFunc(slices.Clone(from.columns), func(c column) bool { return !slices.Contains(from.key, c.sql) })
	}
	keys := len(values)
	for range 1 + g.random.IntN(4) {
		values = append(values, g.item(from.columns))
	}
	r.sql, r.columns = g.list(values)
	for _, c := range r.columns[:keys] {
		r.key = append(r.key, c.sql)
	}
	if g.chance(5) {
		alias, _, _ := strings.Cut(pick(g, from.columns...).sql, ".")
		r.sql += ", " + alias + ".*"
		for _, c := range from.columns {
			if name, ok := strings.CutPrefix(c.sql, alias+"."); ok {
				c.sql = name
				r.columns = append(r.columns, c)
			}
		}
	}
	r.sql = "SELECT " + r.sql + g.where(from)
	return r
}

// groups returns up to n different values by which rows can be grouped.
func (g *Generator) groups(scope []column, n int) (values []column) {
	for range n {
		if v := g.value(scope); v.comparable() && v.sort != quotient && !slices.ContainsFunc(values, func(o column) bool { return o.sql == v.sql }) {
			values = append(values, v)
		}
	}
	return values
}

// grouped returns a result whose first n columns are those by which it is grouped.
func grouped(columns []column, n, rows int) relation {
	r := relation{columns: columns, keyed: true, rows: min(rows, 1+8*n)}
	for i := range n {
		r.key = append(r.key, columns[i].sql)
		if columns[i].sort == text {
			columns[i].sort = spelling
		}
	}
	return r
}

func (g *Generator) distinct(from relation) relation {
	values := g.groups(from.columns, 1+g.random.IntN(3))
	if len(values) == 0 {
		return g.plain(from)
	}
	list, columns := g.list(values)
	r := grouped(columns, len(columns), from.rows)
	r.sql = "SELECT DISTINCT " + list + g.where(from)
	return r
}

// windowed makes a layer that has a window. MySQL gets a join with the numbers of the windows that hold one row.
func (g *Generator) windowed(l *Layer) relation {
	from := g.aliased(g.table(g.tables[1]))
	shape := pick(g, [2]int{60, 60}, [2]int{60, 20}, [2]int{30, 10}, [2]int{1440, 1440}, [2]int{2880, 1440})
	l.Window, l.Size, l.Slide = pick(g, "placed", "shipped"), time.Duration(shape[0])*time.Minute, time.Duration(shape[1])*time.Minute
	var steps []string
	for k := range shape[0] / shape[1] {
		steps = append(steps, fmt.Sprintf("SELECT %d AS k", k))
	}
	start := fmt.Sprintf("TIMESTAMP '1970-01-01 00:00:00' + INTERVAL (TIMESTAMPDIFF(MINUTE, '1970-01-01', %s) DIV %d - k) * %[2]d MINUTE", l.Window, shape[1])

	values := g.groups(from.columns, g.random.IntN(2))
	groups := len(values)
	list, columns := g.list(append(values, g.measure(from.columns), g.measure(from.columns)))
	by := []string{"window_start", "window_end"}
	for _, c := range columns[:groups] {
		by = append(by, c.sql)
	}
	l.MySQL = fmt.Sprintf("SELECT %s AS window_start, %[1]s + INTERVAL %d MINUTE AS window_end, %s FROM %s, (%s) steps WHERE %s IS NOT NULL GROUP BY %s",
		start, shape[0], list, from.sql, strings.Join(steps, " UNION "), l.Window, strings.Join(by, ", "))
	if g.chance(2) {
		list = "window_start, window_end, " + list
	} else {
		by = by[2:]
	}
	l.SQL = "SELECT " + list + " FROM " + from.sql
	if len(by) > 0 {
		l.SQL += " GROUP BY " + strings.Join(by, ", ")
	}
	return grouped(append([]column{{sql: "window_start", sort: moment}, {sql: "window_end", sort: moment}}, columns...), groups+2, 24)
}
