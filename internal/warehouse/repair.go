package warehouse

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/numeric"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// repair replaces some rows with others, which it stages first so that the journal need not hold them. It deletes the
// old ones outright, since whatever made them wrong may have given them any version or sort key.
func (p *planner) repair(ctx context.Context, t *Table, e tailrace.Event) error {
	if e.Keys == nil || e.Rows == nil || e.Keys.Len() == 0 {
		return nil
	}
	if err := p.fit(ctx, t, func(s *Storage) error { return p.calendar.admitRows(s, e.Rows) }); err != nil || t.Halted {
		return err
	}
	to, staged := t.Live, t.Live.aside(p.defaults)
	// Under one name, so that the next repair removes what a crash has left.
	staged.Table = tailrace.Name{Database: progress.Database, Table: "repair_" + progress.Digest(p.store.Pipeline, p.name, t.Origin)}
	staged.Staged, staged.Floor = true, 0
	err := p.retry(ctx, func() error {
		if err := errors.Join(fits(to, e.Keys), fits(to, e.Rows), p.owns(ctx, 0)); err != nil {
			return err
		}
		if err := p.objects.makeTable(ctx, staged); err != nil || e.Rows.Len() == 0 {
			return err
		}
		return p.inserter.insert(ctx, &Table{Live: staged}, e.Rows)
	})
	if permanent(err) {
		p.refuse(t, progress.Again, fmt.Sprintf("a repair failed: %v", err))
		return nil
	} else if err != nil {
		return err
	}
	keys := p.calendar.HasKey(to, e.Keys)
	if to.Member != "" {
		p.logMember(to, memberChange{replaced: true, filled: staged, only: keys})
	} else if l := p.logOf(t); l != nil {
		p.logDifference(l, l.publishedSQL(to.storedValues(), keys), staged.neutralRows(), staged, causeDifference)
	}
	derived, _ := p.calendar.derive(staged, to, unchanged(to.Schema))
	p.add(t, to.Schema.Name, progress.Again, action{Claim: to}, to.deleteWhere(keys), copyRows(staged, to, derived, VersionColumn))
	p.add(t, to.Schema.Name, "", action{Drop: []tailrace.Name{staged.Table}})
	return nil
}

// HasKey returns the condition that a stored row has the key of one of some rows.
func (c *Calendar) HasKey(s *Storage, keys *tailrace.Rows) string {
	columns, tuples := s.Columns(), make([]string, keys.Len())
	for row := range tuples {
		var literals []string
		for _, k := range s.Schema.Key {
			v := &keys.Columns[k]
			literals = append(literals, c.keyLiterals(columns[k], s.Zone, v.Cell(columns[k].Width(), row), v.Null(row))...)
		}
		tuples[row] = "(" + s.nullSafe(literals) + ")"
	}
	condition := "(" + s.matchKey(s.storedValues()) + ") IN (" + strings.Join(tuples, ", ") + ")"
	if s.Member != "" {
		condition += " AND " + s.Filter()
	}
	return condition
}

// keyLiterals is [Calendar.literals] with no function where the usual keys need none. The server takes seconds to work
// out a few thousand, and the stream waits meanwhile.
func (c *Calendar) keyLiterals(column Column, zone string, cell []byte, null bool) []string {
	switch {
	case null || column.AsText:
	case numeric.IsInteger(column.Kind):
		return []string{column.Text(cell, nil)}
	case column.Width() == 0 && column.Type.Base == stringType:
		return []string{fmt.Sprintf("x'%x'", cell)}
	}
	return c.literals(column, zone, cell, null)
}
