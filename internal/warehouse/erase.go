package warehouse

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/state/hidden"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
)

// A column is erased by making it empty in a table and in every record of its changelog, which leaves a history that
// holds together: one in which the column never had a value. The table is then copied again, and the changelog gets the
// difference as ever. Rows are written anew rather than mutated, since a mutation leaves the old parts on disk.

// Erased says what a name in the warehouse has lost.
type Erased struct {
	// Columns also has the names that they had before.
	Columns []string
	// Emptied says that the key was among them, so that no row and no record is left.
	Emptied bool
}

// And returns what two erasures have removed together.
func (e Erased) And(more Erased) Erased {
	return Erased{slices.Concat(e.Columns, more.Columns), e.Emptied || more.Emptied}
}

// StoredColumns returns, by the name of a table at the source, every column of which the writer may hold values.
func (r *Recorded) StoredColumns() map[tailrace.Name][]string {
	stored := map[tailrace.Name][]string{}
	add := func(origin tailrace.Name, s *Storage) {
		for _, c := range s.Schema.Columns {
			if !slices.Contains(stored[origin], c.Name) {
				stored[origin] = append(stored[origin], c.Name)
			}
		}
	}
	for _, t := range r.Tables.Tables {
		for _, s := range t.storages() {
			add(t.Origin, s)
		}
	}
	for _, d := range r.Dropped {
		add(d.Storage.Schema.Origin, d.Storage)
	}
	for _, h := range r.Histories {
		add(h.History.Of, &Storage{Schema: withoutHistory(h.Live.Schema)})
	}
	for _, l := range r.Logs {
		for _, g := range l.Segments {
			if !g.Union && !isHistory(g.Schema) { // which are reached through their tables
				add(g.Schema.Origin, g.Storage)
			}
		}
	}
	return stored
}

func (t *Table) storages() []*Storage {
	if t == nil {
		return nil
	}
	return slices.DeleteFunc([]*Storage{t.Live, t.Shadow}, func(s *Storage) bool { return s == nil })
}

// Erase removes the values of some columns from a stream that no branch is writing, and adds to erased what each name
// loses. It may be repeated. The store's run must hold the lease.
func Erase(ctx context.Context, store *progress.Store, stream string, erasures []hidden.Erasure, erased map[tailrace.Name]Erased) error {
	e := &eraser{erased: erased, rewrites: map[tailrace.Name]*rewrite{}}
	err := amend(ctx, store, stream, func(p *planner) error {
		e.planner = p
		for _, erasure := range erasures {
			e.erase(erasure)
		}
		p.dropMirrors()
		return nil
	})
	if err != nil {
		return err
	}
	for _, table := range slices.SortedFunc(maps.Keys(e.rewrites), tailrace.Name.Compare) {
		if err := e.rewrite(ctx, table); err != nil {
			return fmt.Errorf("erase hidden values from %s: %w", table, err)
		}
	}
	return (&auditor{owner: e.owner, state: e.streamState, objects: e.objects}).sweep(ctx, math.MaxInt64)
}

type eraser struct {
	*planner
	erased   map[tailrace.Name]Erased
	rewrites map[tailrace.Name]*rewrite
}

// rewrite is what becomes of one table of the warehouse.
type rewrite struct {
	// blanks gives the value that a field takes.
	blanks map[string]string
	// members, in a merged table, gives those whose rows are concerned, by field. The column member tells them apart.
	members map[string][]string
	member  string
	emptied bool
}

func (e *eraser) erase(erasure hidden.Erasure) {
	t, member := e.tables[erasure.Origin], ""
	if t != nil {
		e.askAgain(t, tablestate.ErasedReason)
	}
	for _, s := range t.storages() {
		member = s.Member
		e.blank(s, s.storedValues(), MemberColumn, member, erasure.Columns)
	}
	for _, d := range e.recorded.Dropped {
		if d.Storage.Schema.Origin == erasure.Origin {
			e.blank(d.Storage, d.Storage.storedValues(), MemberColumn, "", erasure.Columns)
		}
	}
	for _, h := range e.histories() {
		if h.History.Of == erasure.Origin {
			e.eraseHistory(h, erasure.Columns)
		}
	}
	for _, l := range e.sortedLogs() {
		merged := member != "" && l.Name == t.Live.Schema.Name
		if merged || slices.ContainsFunc(l.Segments, func(g *Segment) bool { return g.Schema.Origin == erasure.Origin }) {
			e.eraseLog(l, member, erasure.Columns)
		}
	}
}

func (e *eraser) eraseHistory(h *Table, columns []string) {
	columns = slices.Clone(columns)
	for i, name := range columns {
		columns[i] = nameInHistory(name)
	}
	e.blank(h.Live, h.Live.storedValues(), MemberColumn, "", columns)
	if l := e.logs[h.Live.Schema.Name]; l != nil {
		e.eraseLog(l, "", columns)
	}
}

// eraseLog goes back through the segments, and follows the columns through their renames.
func (e *eraser) eraseLog(l *Log, member string, columns []string) {
	columns = slices.Clone(columns)
	for i, g := range slices.Backward(l.Segments) {
		values, only := g.segmentValues(), ""
		if g.Union {
			only = member
		}
		e.blank(g.Storage, values, values[len(values)-1], only, columns)
		for at, source := range g.Sources {
			if i > 0 && source.From >= 0 && hasName(columns, g.Schema.Columns[at].Name) {
				columns = append(columns, l.Segments[i-1].Schema.Columns[source.From].Name)
			}
		}
	}
	l.Erasures++
	if !e.erased[l.Name].Emptied {
		return
	}
	head := e.heads[l.ID]
	head.Min = head.last() + 1
	for _, g := range l.Segments {
		e.rewriteOf(g.Table).emptied = true
	}
	if l.Rows != nil {
		e.rewriteOf(l.Rows.Table).emptied = true
	}
}

func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

func (e *eraser) rewriteOf(table tailrace.Name) *rewrite {
	if e.rewrites[table] == nil {
		e.rewrites[table] = &rewrite{blanks: map[string]string{}, members: map[string][]string{}}
	}
	return e.rewrites[table]
}

// blank notes that some columns of a storage, whose fields have the given names, are to be empty: in one member's rows,
// or else in all.
func (e *eraser) blank(s *Storage, names []string, memberColumn, member string, columns []string) {
	fields := s.dataFields()
	for i, c := range s.Columns() {
		if !hasName(columns, c.Name) {
			continue
		}
		r := e.rewriteOf(s.Table)
		r.emptied = r.emptied || slices.Contains(s.Schema.Key, i)
		e.erased[s.Schema.Name] = e.erased[s.Schema.Name].And(Erased{[]string{c.Name}, r.emptied})
		for _, f := range c.fields() {
			name := names[slices.Index(fields, f)]
			r.blanks[name] = "defaultValueOfArgumentType(" + name + ")"
			if c.Kind == tailrace.JSON && !c.Nullable {
				r.blanks[name] = "'{}'"
			}
			if member != "" {
				r.member, r.members[name] = memberColumn, append(r.members[name], member)
			}
		}
	}
}

// rewrite puts a new table in the place of one, and has the old one's files removed before it returns.
func (e *eraser) rewrite(ctx context.Context, table tailrace.Name) error {
	found, err := Lookup(ctx, e.store.Cluster, table)
	stamp, exists := found[table]
	if err != nil || !exists || stamp.Pipeline != e.store.Pipeline {
		return err
	}
	slog.Info("erasing hidden values", "table", table.String())
	r, ddl, spare := e.rewrites[table], e.objects.ddl, e.defaults.spare(table, "copy_"+progress.Digest(table))
	from, to := chconn.QuoteName(table), chconn.QuoteName(spare)
	var statements []string
	if !r.emptied {
		statements = append(statements, fmt.Sprintf("INSERT INTO %s (* EXCEPT (%s)) SELECT * EXCEPT (%[2]s) REPLACE (%[3]s) FROM %s",
			to, stateColumn+", "+stampColumn, r.replacements(), from))
	}
	if err := ddl.DropSync(ctx, spare); err != nil {
		return err
	}
	if err := ddl.Create(ctx, chddl.Refuse, spare, chddl.Table{Like: table, Comment: stamp.String()}); err != nil {
		return err
	}
	if err := ddl.Exec(ctx, append(statements, chddl.Exchange(spare, table))...); err != nil {
		return err
	}
	return ddl.DropSync(ctx, spare)
}

func (r *rewrite) replacements() string {
	return chconn.List(slices.Sorted(maps.Keys(r.blanks)), func(name string) string {
		if members := r.members[name]; members != nil {
			// Not by if, which would only mark the value as NULL, and leave it on disk.
			return fmt.Sprintf("[%s, %s][1 + (%s IN (%s))] AS %[1]s", name, r.blanks[name], r.member, chconn.List(members, chconn.Literal))
		}
		return r.blanks[name] + " AS " + name
	})
}

// DropSnapshots drops the tables that hold a pipeline's rows as of some BSN. Their readers make them again.
func DropSnapshots(ctx context.Context, store *progress.Store) error {
	found, err := stamps(ctx, store.Cluster, "database = '"+progress.Database+"' AND startsWith(name, 'fill_')")
	for name, stamp := range found {
		if err == nil && stamp.Pipeline == store.Pipeline {
			err = store.DDL.DropSync(ctx, name)
		}
	}
	return err
}
