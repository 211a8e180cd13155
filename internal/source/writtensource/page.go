package writtensource

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// paging is the reading of some statements. It has several pages only where that is one statement, too large for a batch.
type paging struct {
	// table is as it was before them.
	table       table
	statements  []statement
	page, pages uint64
	// version is that of the last row that has been given.
	version uint64
}

func newPaging(t table, statements []statement) *paging {
	return &paging{table: t, statements: statements, pages: (statements[0].bytes-1)/batchBytes + 1, version: t.Read.Version}
}

func (r *reader) nextPage(ctx context.Context, p *paging) (*tailrace.Batch, error) {
	t := p.table
	rows, of, err := r.readPage(ctx, p)
	if err != nil {
		return nil, err
	}
	p.page++
	b := &tailrace.Batch{Partial: p.page < p.pages}
	if rows.Len() > 0 {
		b.Rows = []*tailrace.Rows{rows}
	}
	for i, s := range p.statements {
		for ; len(of) > 0 && of[0] == i; of = of[1:] {
			p.version += 2 // which leaves room for an old image
			rows.Versions = append(rows.Versions, p.version)
		}
		t.Read = t.Read.after(s)
		at := time.UnixMicro(max(t.Read.Time, r.caughtUp.UnixMicro()))
		if b.Partial {
			b.PartialTime, r.large, r.Turn = at, p, r.Turn+1
			return b, nil
		}
		t.Read.Marked = p.version == t.Read.Version
		if !t.Read.Marked {
			b.Commits, t.Read.Version = append(b.Commits, tailrace.Commit{Version: p.version, Time: at}), p.version
		}
	}
	r.set(t)
	r.large = nil
	return b, nil
}

// from returns the page's rows of the input, as a query from FROM on that ends in a condition, and what must end that.
//
// A table does not have a statement's changes until it has them all. So all changes to one key are in the same page,
// where each can see those before it.
func (p *paging) from() (query, limit string) {
	s := p.table.Schema
	query = fmt.Sprintf("FROM %s WHERE _block_number BETWEEN %d AND %d AND `$statement` IN (%s) AND `$action` != %d",
		chconn.QuoteName(InputName(s.Name)), p.statements[0].keep, p.statements[len(p.statements)-1].last, p.ids(), mark)
	switch {
	case p.pages == 1:
	case len(s.Key) > 0:
		query += fmt.Sprintf(" AND sipHash64(%s) %% %d = %d", keyList(s), p.pages, p.page)
	default:
		rows := p.statements[0].rows/p.pages + 1
		limit = fmt.Sprintf(" LIMIT %d OFFSET %d", rows, rows*p.page)
	}
	return query, limit
}

func (p *paging) ids() string {
	return chconn.List(p.statements, func(s statement) string { return chconn.Literal(s.id) })
}

func keyList(s *tailrace.Schema) string {
	return chconn.List(keyColumns(s), func(c tailrace.Column) string { return chconn.Quote(c.Name) })
}

// readPage returns the changes of a page, and for each the index of its statement.
func (r *reader) readPage(ctx context.Context, p *paging) (_ *tailrace.Rows, of []int, _ error) {
	s := p.table.Schema
	from, limit := p.from()
	index := fmt.Sprintf("toUInt64(transform(CAST(`$statement`, 'String'), [%s], range(%d), 0))", p.ids(), len(p.statements))
	// Where a row names its columns, sets has a byte for each of the table's: 1 if the row sets it.
	sets := "if(empty(`$columns`), '', char(" + chconn.List(s.Columns, func(c tailrace.Column) string {
		return "has(`$columns`, " + chconn.Literal(c.Name) + ")"
	}) + "))"
	asked, extras, err := r.selectRows(ctx, s, from+" ORDER BY `$index`, _block_number, _block_offset"+limit,
		extra{index + " AS `$index`", 8}, extra{"`$action`", 1}, extra{sets, 0})
	if err != nil {
		return nil, nil, err
	}
	m := merger{asked: asked, actions: extras[1].Data, sets: &extras[2], out: tailrace.NewRows(s)}
	if len(s.Key) > 0 && m.needsRows() {
		stored, _, err := r.selectRows(ctx, s, fmt.Sprintf("FROM %s WHERE (%s) GLOBAL IN (SELECT %[2]s %s)", chconn.QuoteName(s.Name), keyList(s), from))
		if err != nil {
			return nil, nil, err
		}
		m.start(stored)
	}
	for row := range asked.Len() {
		if m.add(row) {
			of = append(of, int(binary.LittleEndian.Uint64(extras[0].Cell(8, row))))
		}
	}
	return m.out, of, nil
}

// merger turns the rows of an input into upserts of whole rows, and deletes.
type merger struct {
	asked   *tailrace.Rows
	actions []byte
	sets    *tailrace.Vector
	// latest has the row of each key that has one. It is nil where no change depends on that.
	latest map[string]image
	out    *tailrace.Rows
}

type image struct {
	rows *tailrace.Rows
	row  int
}

// needsRows reports whether any change depends on what the table has.
func (m *merger) needsRows() bool {
	for row, a := range m.actions {
		if action(a) == update || action(a) == upsert && len(m.sets.Cell(0, row)) > 0 {
			return true
		}
	}
	return false
}

func (m *merger) start(stored *tailrace.Rows) {
	m.latest = make(map[string]image, stored.Len())
	for row := range stored.Len() {
		m.latest[string(stored.AppendKey(nil, row))] = image{stored, row}
	}
}

// add reports whether a row of the input makes a change.
func (m *merger) add(row int) bool {
	var key string
	if m.latest != nil {
		key = string(m.asked.AppendKey(nil, row))
	}
	old, exists := m.latest[key]
	a, sets, s := action(m.actions[row]), m.sets.Cell(0, row), m.out.Schema
	if a == update && !exists {
		return false
	}
	for i := range s.Columns {
		c, from := &s.Columns[i], image{m.asked, row}
		if len(sets) > 0 && sets[i] == 0 && !slices.Contains(s.Key, i) {
			from = old
		}
		if from.rows == nil {
			m.out.Columns[i].Append(c, nil, true) // which is zero where the column holds no NULL
			continue
		}
		v := &from.rows.Columns[i]
		m.out.Columns[i].Append(c, v.Cell(c.Width(), from.row), v.Null(from.row))
	}
	if a == remove {
		m.out.Ops = append(m.out.Ops, tailrace.Delete)
		delete(m.latest, key)
		return true
	}
	if m.latest != nil {
		m.latest[key] = image{m.out, m.out.Len()}
	}
	m.out.Ops = append(m.out.Ops, tailrace.Insert)
	return true
}
