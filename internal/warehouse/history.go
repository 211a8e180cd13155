package warehouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// A history has a row for each version of each row that a name has had. It is a table of the same stream, so it is
// written with the same batches, published with the same progress, and can have a changelog of its own.
//
// A change closes the version that is open and opens the next. A version's key is that of its row and the number of the
// change that opened it, and the open one is looked up as of the change, so a replay writes the same. This goes on while
// the table is copied again.
//
// Whatever else happens to the table's rows, such as a TRUNCATE or the end of a copy, has the history revised: it is
// written anew out of sight, with a version closed or opened wherever the open ones differ from the table. That is also
// how it begins, and how it takes columns that no ALTER leads to.

// The columns that a history has after its table's. Its view leaves out the last.
const (
	validFromColumn = "_valid_from"
	validToColumn   = "_valid_to"
	deletedColumn   = "_deleted"
	openedColumn    = "_opened"
)

var historyColumns = []tailrace.Column{
	{Name: validFromColumn, Kind: tailrace.Timestamp, Scale: 6}, {Name: validToColumn, Kind: tailrace.Timestamp, Scale: 6, Nullable: true},
	{Name: deletedColumn, Kind: tailrace.Uint8}, {Name: openedColumn, Kind: tailrace.Uint64},
}

// historySuffix ends a history's name, and stands for the database in its origin.
const historySuffix = "$history"

// History is the state that a history has beside that of a table.
type History struct {
	// Of is the origin of the table that last had the name.
	Of tailrace.Name `json:"of"`
	// Since is the first moment that is kept.
	Since time.Time `json:"since"`
	// Unfit says that the table can no longer have a history.
	Unfit bool `json:"unfit,omitempty"`
	// Gaps has the spells in which the table may have had changes that the history lacks. The last has no end while it lasts.
	Gaps [][2]time.Time `json:"gaps,omitempty"`
	// Paused is when the table stopped taking changes, until a copy tells whether any were missed.
	Paused time.Time `json:"paused,omitzero"`
}

// mostGaps bounds the text of a view. Beyond it the two oldest become one.
const mostGaps = 50

// openGap reports whether it has begun one.
func (h *History) openGap(at time.Time) bool {
	if n := len(h.Gaps); n > 0 && h.Gaps[n-1][1].IsZero() {
		return false
	}
	h.Gaps = append(h.Gaps, [2]time.Time{cmp.Or(h.Paused, at)})
	if len(h.Gaps) > mostGaps {
		h.Gaps[1][0] = h.Gaps[0][0]
		h.Gaps = h.Gaps[1:]
	}
	return true
}

func (h *History) closeGap(at time.Time) {
	if n := len(h.Gaps); n > 0 && h.Gaps[n-1][1].IsZero() {
		h.Gaps[n-1][1] = at
	}
}

// HistoryName returns the name of a table's history.
func HistoryName(table tailrace.Name) tailrace.Name { return suffixed(table, historySuffix) }

// HistoryOf returns the table whose history would have a name, if there could be one.
func HistoryOf(name tailrace.Name) (table tailrace.Name, named bool) {
	name.Table, named = strings.CutSuffix(name.Table, historySuffix)
	return name, named
}

func historyOrigin(table tailrace.Name) tailrace.Name {
	return tailrace.Name{Database: historySuffix, Table: chconn.QuoteName(table)}
}

func isHistory(s *tailrace.Schema) bool { return s.Origin.Database == historySuffix }

// nameInHistory adds a dollar sign to a column's name that could be taken for one of the history's own.
func nameInHistory(name string) string {
	if slices.ContainsFunc(historyColumns, func(c tailrace.Column) bool { return strings.EqualFold(c.Name, strings.TrimRight(name, "$")) }) {
		return name + "$"
	}
	return name
}

// HistorySchema returns the schema of a table's history, or why it can have none.
func HistorySchema(of *tailrace.Schema) (*tailrace.Schema, error) {
	name := HistoryName(of.Name)
	switch {
	case len(of.Key) == 0:
		return nil, fmt.Errorf("%s has no key, by which its versions would belong together; give it one", of.Name)
	case of.Merged:
		return nil, fmt.Errorf("%s is merged from several tables; replicate them under names of their own", of.Name)
	}
	s := &tailrace.Schema{Name: name, Origin: historyOrigin(of.Name), Upserts: of.Upserts, Columns: slices.Concat(of.Columns, historyColumns)}
	for i, c := range of.Columns {
		s.Columns[i].Name = nameInHistory(c.Name)
	}
	s.Key = append(slices.Clone(of.Key), len(s.Columns)-1)
	return s, checkNameLength(name)
}

// withoutHistory returns the columns and key of the table whose history has a schema.
func withoutHistory(s *tailrace.Schema) *tailrace.Schema {
	of := &tailrace.Schema{Columns: slices.Clone(s.Columns[:len(s.Columns)-len(historyColumns)]), Key: s.Key[:len(s.Key)-1]}
	for i, c := range of.Columns {
		if plain := strings.TrimSuffix(c.Name, "$"); nameInHistory(plain) == c.Name {
			of.Columns[i].Name = plain
		}
	}
	return of
}

// fitsHistory reports whether a history has the columns and key of a table.
func fitsHistory(h *Table, of *tailrace.Schema) bool {
	want, _ := HistorySchema(of)
	return h.Live.Schema.Equal(want)
}

func (s *streamState) histories() (all []*Table) {
	for _, t := range s.tables {
		if t.History != nil {
			all = append(all, t)
		}
	}
	slices.SortFunc(all, func(a, b *Table) int { return a.Origin.Compare(b.Origin) })
	return all
}

// historyOf returns the history that a table's changes go to, or nil.
func (s *streamState) historyOf(t *Table) *Table {
	if len(s.recorded.Histories) == 0 || t.target() == nil {
		return nil
	}
	if h := s.tables[historyOrigin(t.target().Schema.Name)]; h.settled() && h.History.Of == t.Origin && !h.History.Unfit {
		return h
	}
	return nil
}

func atName(h *Table) tailrace.Name {
	table, _ := HistoryOf(h.Live.Schema.Name)
	return suffixed(table, "$at")
}

// showAt creates or replaces the view of a table at a time, given its history. That may be nil, if it has been dropped since.
func (o *objects) showAt(ctx context.Context, h *Table) error {
	if h == nil {
		return nil
	}
	zone, name := h.Live.Zone, h.Live.Schema.Name
	at := "parseDateTime64BestEffort({time:String}, 6, " + chconn.Literal(zone) + ")"
	show := func(t time.Time) string { return t.In(locate(zone)).Format("2006-01-02 15:04:05.000000") }
	refuse := func(condition, reason string) string {
		return fmt.Sprintf(" AND NOT (SELECT throwIf(%s, %s))", condition, chconn.Literal(fmt.Sprintf("%s %s (%s); ask for another time", name, reason, zone)))
	}
	query := fmt.Sprintf("SELECT * EXCEPT (%[1]s, %[2]s, %[3]s) FROM %[4]s WHERE %[1]s <= %[5]s AND ifNull(%[2]s > %[5]s, 1)",
		validFromColumn, validToColumn, deletedColumn, chconn.QuoteName(name), at) +
		refuse(at+" < "+instantLiteral(h.History.Since), "begins at "+show(h.History.Since))
	for _, gap := range h.History.Gaps {
		condition, reason := at+" > "+instantLiteral(gap[0]), "lacks the changes after "+show(gap[0])
		if !gap[1].IsZero() {
			condition, reason = condition+" AND "+at+" < "+instantLiteral(gap[1]), reason+" and before "+show(gap[1])
		}
		query += refuse(condition, reason)
	}
	return o.showBeside(ctx, name, atName(h), query)
}
