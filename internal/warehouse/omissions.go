package warehouse

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/cell"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

var errNoEarlierRow = errors.New("the table has no earlier row to take them from")

// withOmitted returns a batch with the values that its source has left out. It stops a table that does not have them.
func (s *stream) withOmitted(ctx context.Context, b *tailrace.Batch) (*tailrace.Batch, error) {
	if len(b.Omissions) == 0 {
		return b, nil
	}
	whole := *b
	whole.Rows, whole.Omissions = slices.Clone(b.Rows), nil
	for i, rows := range b.Rows {
		omitted, t := map[uint64]tailrace.Omission{}, s.state.tables[rows.Schema.Origin]
		for _, o := range b.Omissions {
			if o.Origin == rows.Schema.Origin {
				omitted[o.Version] = o
			}
		}
		if len(omitted) == 0 || t.target() == nil || fits(t.target(), rows) != nil { // which the insert reports
			continue
		}
		var last map[string]image
		err := s.retry(ctx, func() (err error) {
			last, err = s.inserter.lastImages(ctx, t.target(), soughtKeys(rows, omitted))
			return err
		})
		if err == nil {
			whole.Rows[i], err = fillOmitted(rows, omitted, last)
		}
		if errors.Is(err, errNoEarlierRow) || permanent(err) {
			whole.Rows[i] = tailrace.NewRows(rows.Schema)
			s.state.refuse(t, progress.Halt, err.Error())
		} else if err != nil {
			return nil, err
		}
	}
	return &whole, nil
}

// withKey returns one row under the key that some cells make.
func withKey(rows *tailrace.Rows, row int, cells [][]byte) *tailrace.Rows {
	one := rows.Select([]int{row})
	for n, i := range rows.Schema.Key[:min(len(cells), len(rows.Schema.Key))] {
		one.Columns[i] = tailrace.Vector{}
		one.Columns[i].Append(&rows.Schema.Columns[i], cells[n], false)
	}
	return one
}

// appendRow adds a row of the same schema. Its values come from the image that of returns for each column.
func appendRow(to *tailrace.Rows, op tailrace.Op, version uint64, of func(column *tailrace.Column) image) {
	to.Ops, to.Versions = append(to.Ops, op), append(to.Versions, version)
	for i := range to.Columns {
		column := &to.Schema.Columns[i]
		from := of(column)
		v := &from.rows.Columns[i]
		to.Columns[i].Append(column, v.Cell(column.Width(), from.row), v.Null(from.row))
	}
}

// soughtKeys returns rows with every key that omitted values may be found under.
func soughtKeys(rows *tailrace.Rows, omitted map[uint64]tailrace.Omission) *tailrace.Rows {
	sought := tailrace.NewRows(rows.Schema)
	for row, version := range rows.Versions {
		o, lacks := omitted[version]
		if lacks {
			appendRow(sought, tailrace.Insert, version, func(*tailrace.Column) image { return image{rows: rows, row: row} })
		}
		if o.OldKey != nil {
			old := withKey(rows, row, o.OldKey)
			appendRow(sought, tailrace.Insert, version, func(*tailrace.Column) image { return image{rows: old} })
		}
	}
	return sought
}

// fillOmitted goes through some changes, from the last images before them. A deleted row serves too: it is the one that has
// moved, or else the change is a repeat whose delete follows. A moved row that is live under its new key is a repeat as well.
func fillOmitted(rows *tailrace.Rows, omitted map[uint64]tailrace.Omission, last map[string]image) (*tailrace.Rows, error) {
	out := tailrace.NewRows(rows.Schema)
	for row, op := range rows.Ops {
		key, o := string(rows.AppendKey(nil, row)), omitted[rows.Versions[row]]
		earlier, known := last[key]
		if op == tailrace.Insert && !earlier.live && o.Columns != nil {
			earlier, known = last[string(withKey(rows, row, o.OldKey).AppendKey(nil, 0))]
			known = known && o.OldKey != nil
		}
		if !known && o.Columns != nil && op != tailrace.Delete {
			return nil, fmt.Errorf("its source has left the unchanged values of %q out of %s, and %w; %s, and take a new snapshot",
				o.Columns, cell.Describe(rows.Change(row)), errNoEarlierRow, flow.OmittedRemedy)
		}
		appendRow(out, op, rows.Versions[row], func(column *tailrace.Column) image {
			if known && slices.Contains(o.Columns, column.Name) {
				return earlier
			}
			return image{rows: rows, row: row}
		})
		last[key] = image{out, row, rows.Versions[row], op != tailrace.Delete}
	}
	return out, nil
}
