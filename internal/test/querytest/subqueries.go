package querytest

import (
	"fmt"
	"slices"
	"strings"
)

// nesting is what the generator knows of the queries around the one that it makes.
type nesting struct {
	// outer has the columns of those that it may read.
	outer []column
	// level counts the subqueries that it is in.
	level int
}

// These keep MySQL quick, which runs a subquery again for each row.
const (
	maxLevel      = 2
	maxSubqueries = 6
)

// mayNest reports true once in n times, and less often within a subquery.
func (g *Generator) mayNest(n int) bool {
	return g.level < maxLevel && g.subqueries < maxSubqueries && g.chance(n*(1+g.level))
}

// inside enters a subquery, which mostly sees a scope, until leave is called. It returns what the subquery reads.
func (g *Generator) inside(scope []column) (from relation, leave func()) {
	before := g.nesting
	g.level++
	g.subqueries++
	if g.chance(5) {
		g.outer = nil
	} else {
		g.outer = slices.Concat(g.outer, scope)
	}
	switch {
	case g.level == 1 && g.chance(3):
		from = g.aliased(g.derived(g.query(0)))
	case g.level == 1 && g.chance(2):
		from = g.from(0)
	default:
		from = g.aliased(g.table(pick(g, g.tables...)))
	}
	return from, func() { g.nesting = before }
}

// nested returns conditions for the WHERE of a query: some that read the queries around it, and some that have subqueries.
func (g *Generator) nested(from relation) (conditions []string) {
	if len(g.outer) > 0 && !g.chance(5) {
		if on, _ := g.equalities(relation{columns: g.outer, rows: 16}, from); on != "" {
			conditions = append(conditions, on)
		}
		if g.chance(5) {
			conditions = append(conditions, g.test(slices.Concat(from.columns, g.outer)))
		}
	}
	if g.mayNest(8) {
		conditions = append(conditions, g.asking(from.columns))
	}
	return conditions
}

// asking returns a condition that has a subquery.
func (g *Generator) asking(scope []column) string {
	switch n := g.random.IntN(12); {
	case n < 1 && len(scope) > 0:
		return "(" + g.asking(scope) + pick(g, " OR ", " AND ", " XOR ") + "(" + g.test(scope) + "))"
	case n < 2:
		return fmt.Sprintf(pick(g, "(NOT (%s))", "((%s) IS NULL)", "((%s) IS NOT TRUE)"), g.asking(scope))
	case n < 4:
		v := g.scalar(scope)
		if same := ofSort(scope, v.sort); len(same) > 0 && comparesPlainly(v) {
			return pick(g, same...).sql + pick(g, " = ", " > ", " <= ", " <=> ", " <> ") + v.sql
		}
		return v.sql + " IS NOT NULL"
	}
	from, leave := g.inside(scope)
	defer leave()
	pairs := g.comparisons(scope, from.columns)
	if len(pairs) == 0 || g.chance(3) {
		return pick(g, "", "NOT ") + "EXISTS (SELECT " + pick(g, "*", "1") + g.where(from) + ")"
	}
	first, second := pick(g, pairs...), pick(g, pairs...)
	if g.chance(5) && first[1] != second[1] { // MySQL may compare a column that is selected twice only once.
		return fmt.Sprintf("(%s, %s) %s (SELECT %s, %s%s)", first[0], second[0], pick(g, "IN", "NOT IN"), first[1], second[1], g.where(from))
	}
	how := pick(g, "IN", "NOT IN", pick(g, "=", "<>", "<", "<=", ">", ">=")+pick(g, " ANY", " SOME", " ALL", " ALL"))
	distinct, rest := pick(g, "", "", "DISTINCT "), g.where(from)
	test := fmt.Sprintf("%s %s (SELECT %s%s%s)", first[0], how, distinct, first[1], rest)
	if found := how == "IN"; found || how == "NOT IN" {
		some := fmt.Sprintf("EXISTS (SELECT %s AS `value`%s HAVING (%s = `value`) IS", first[1], rest, first[0])
		g.respelt = append(g.respelt, [2]string{test, fmt.Sprintf("IF(%s TRUE), %t, IF(%[1]s NULL), NULL, %[3]t))", some, found, !found)})
	}
	return test
}

func comparesPlainly(c column) bool {
	return slices.Contains([]sort{integer, decimal, text, spelling, date, moment}, c.sort)
}

// comparisons returns the pairs of columns that are worth comparing.
func (g *Generator) comparisons(left, right []column) (pairs [][2]string) {
	for _, x := range left {
		for _, y := range right {
			if x.sort == y.sort && comparesPlainly(x) && (x.link == y.link || g.chance(3)) {
				pairs = append(pairs, [2]string{x.sql, y.sql})
			}
		}
	}
	return pairs
}

// scalar returns a subquery that has one value, and never several rows.
func (g *Generator) scalar(scope []column) column {
	from, leave := g.inside(scope)
	defer leave()
	v, rest := g.measure(from.columns), ""
	if order := g.totalOrder(from); order != "" && g.chance(2) {
		v, rest = g.value(slices.Concat(from.columns, from.columns, g.outer)), " ORDER BY "+order+pick(g, " LIMIT 1", " LIMIT 1", " LIMIT 1, 1")
	} else if g.chance(6) {
		rest = pick(g, " HAVING COUNT(*) > 1", " HAVING COUNT(*) < 3")
		if strings.Contains(v.sql, "DISTINCT") { // whose values MySQL keeps for the next outer row, where HAVING has failed
			rest = ""
		}
	}
	return column{sql: "(SELECT " + v.sql + g.where(from) + rest + ")", sort: v.sort}
}

// totalOrder returns an order without ties, or "".
func (g *Generator) totalOrder(from relation) string {
	var order []string
	for _, name := range from.key {
		if slices.Contains(from.columns, column{name, enum, ""}) {
			name = "CONCAT(" + name + ")"
		}
		order = append(order, name+pick(g, "", " DESC"))
	}
	if !from.keyed {
		return ""
	}
	return strings.Join(order, ", ")
}

// item is [Generator.value] for a select list, where it may have a subquery or read a query around.
func (g *Generator) item(scope []column) column {
	switch {
	case g.mayNest(24):
		return g.scalar(scope)
	case g.mayNest(40):
		return column{sql: g.asking(scope), sort: integer}
	case len(g.outer) > 0 && g.chance(4):
		// MySQL loses the name of a derived table's column that is nothing but an outer one.
		if v := g.value(slices.Concat(scope, g.outer)); !slices.Contains(g.outer, v) {
			return v
		}
	}
	return g.value(scope)
}

// linking returns a condition that joins two relations through a subquery alone.
func (g *Generator) linking(left, right relation) string {
	g.subqueries++
	link := g.aliased(g.table(pick(g, g.tables...)))
	var sides [2][2]string
	for i, r := range []relation{left, right} {
		pairs := g.comparisons(r.columns, link.columns)
		if len(pairs) == 0 {
			return "TRUE"
		}
		sides[i] = pick(g, pairs...)
	}
	first := g.random.IntN(2)
	x, y := sides[first], sides[1-first]
	return fmt.Sprintf(pick(g, "%s = (SELECT MAX(%s) FROM %s WHERE %s = %s)", "%s IN (SELECT %s FROM %s WHERE %s = %s)",
		"EXISTS (SELECT 1 FROM %[3]s WHERE %[1]s <=> %[2]s AND %[4]s = %[5]s)"), x[0], x[1], link.sql, y[0], y[1])
}

// lateral joins left with a query that reads it.
func (g *Generator) lateral(left relation) relation {
	before := g.nesting
	g.nesting = nesting{slices.Concat(g.outer, left.columns), g.level + 1}
	g.subqueries++
	right := g.query(0)
	right.sql = "LATERAL (" + right.sql + ")"
	right, g.nesting = g.aliased(right), before
	rows := max(left.rows, left.rows*right.rows/4)
	if rows > maxRows {
		return left
	}
	on := "TRUE"
	if g.chance(3) {
		on = strings.ReplaceAll(g.test(slices.Concat(left.columns, right.columns)), "%", "%%")
	}
	return combine(left, right, pick(g, "%s CROSS JOIN %s", "%s JOIN %s ON "+on, "%s LEFT JOIN %s ON "+on, "%s LEFT JOIN %s ON "+on), rows)
}

// nestedMeasures now and then returns an aggregate of a subquery, a subquery on the groups, or one on an aggregate.
func (g *Generator) nestedMeasures(scope, groups []column) []column {
	switch numbers := ofSort(scope, integer); {
	case !g.mayNest(8), len(groups) == 0 && len(g.outer) > 0: // Without groups and rows, MySQL gives NULL for a correlated subquery.
		return nil
	case g.chance(3) && len(g.outer) == 0: // An aggregate that read only outer columns would belong to the query around.
		return []column{{sql: "COUNT(" + g.scalar(scope).sql + ")", sort: integer}, {sql: "SUM(" + g.asking(scope) + ")", sort: decimal}}
	case g.chance(2) && len(numbers) > 0 && len(groups) > 0:
		g.subqueries++
		return []column{{sort: integer, sql: fmt.Sprintf("(SELECT COUNT(*) FROM %s.items WHERE %s %s MAX(%s))",
			g.database, pick(g, "order_id", "quantity"), pick(g, "=", "<"), pick(g, numbers...).sql)}}
	}
	return []column{g.scalar(readable(scope, groups))}
}

// mayGroup reports false where MySQL fills a correlated derived table wrongly the second time. It loses groups that come from
// a hash join, and fails with "duplicate key" on text that has several spellings.
func (g *Generator) mayGroup(from relation, by column) bool {
	return len(g.outer) == 0 || from.where == nil && !strings.Contains(from.sql, " JOIN ") && by.sort != text && by.sort != spelling
}

// readable returns the groups that a subquery can read: those that are columns, with one spelling. MySQL does not find an
// alias from within a derived table.
func readable(scope, groups []column) []column {
	return slices.DeleteFunc(slices.Clone(groups), func(c column) bool { return c.sort == text || !slices.Contains(scope, c) })
}
