package control

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/source"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// Copying is how far the copies that began together have come.
type Copying struct {
	// Tables is the number that are still being copied.
	Tables int
	// Total rests on the sources' estimates.
	Rows, Total uint64
}

// Meter follows the copies of a Pipeline's own run.
type Meter struct {
	p *Pipeline
	// copies holds each attempt since there was last none in progress.
	copies  map[string]*meteredCopy
	streams map[string]meteredStream
}

type meteredCopy struct {
	rows, total uint64
	active      bool
}

// meteredStream is a stream's copies as of one record, which is large and seldom changes.
type meteredStream struct {
	from *progress.Record
	// copies has the tables that this run is copying.
	copies []copyingTable
	// steady says that they hold for as long as the record does.
	steady bool
}

type copyingTable struct {
	source.Table
	// insert is how the statements begin with which lanes write it, or "".
	insert string
}

// Meter returns a meter, which is not safe for concurrent use.
func (p *Pipeline) Meter() *Meter {
	return &Meter{p: p, copies: map[string]*meteredCopy{}, streams: map[string]meteredStream{}}
}

// Read returns the state as of a view. It asks the warehouse nothing while no table is being copied.
func (m *Meter) Read(ctx context.Context, view *progress.View) (now Copying, _ error) {
	for _, c := range m.copies {
		c.active = false
	}
	running := sync.OnceValues(func() ([][]string, error) {
		return m.p.Store.Cluster.Query(ctx, "SELECT query, toString(written_rows) FROM system.processes WHERE query_kind = 'Insert'")
	})
	for _, s := range m.p.Sources {
		stream, err := m.stream(view, s)
		if err != nil {
			return now, err
		}
		for _, t := range stream.copies {
			copied, err := t.Copied(view)
			if err != nil {
				return now, err
			}
			if t.insert != "" { // a range is recorded only when it is whole, and may have a million rows
				inserts, err := running()
				if err != nil {
					return now, err
				}
				copied.Rows += written(inserts, t.insert)
			}
			m.note(t.Attempt, copied)
			now.Tables++
		}
	}
	if now.Tables == 0 {
		clear(m.copies)
	}
	for _, c := range m.copies {
		if !c.active {
			c.rows = c.total
		}
		now.Rows, now.Total = now.Rows+c.rows, now.Total+c.total
	}
	return now, nil
}

func written(running [][]string, insert string) (rows uint64) {
	for _, process := range running {
		if strings.HasPrefix(process[0], insert) {
			n, _ := strconv.ParseUint(process[1], 10, 64)
			rows += n
		}
	}
	return rows
}

func (m *Meter) note(attempt string, copied source.Copied) {
	c := cmp.Or(m.copies[attempt], &meteredCopy{})
	c.active, c.rows = true, max(c.rows, copied.Rows)
	c.total = max(copied.Estimate, c.rows)
	if copied.Done {
		c.total = c.rows
	}
	m.copies[attempt] = c
}

func (m *Meter) stream(view *progress.View, from *source.Source) (meteredStream, error) {
	s := meteredStream{from: view.Get(progress.TablesKey(from.Name))}
	if known := m.streams[from.Name]; known.steady && known.from == s.from {
		return known, nil
	}
	read, err := from.Recorded(view)
	if err != nil {
		return s, err
	}
	stored, err := warehouse.Recall(view, from.Name)
	if err != nil {
		return s, err
	}
	s.steady = read.Lanes || !slices.ContainsFunc(read.Tables, func(t source.Table) bool { return t.Copied != nil })
	for _, t := range read.Tables {
		if t.Copied == nil || read.Run != m.p.Store.Run {
			continue
		}
		c := copyingTable{Table: t}
		if to := stored.Table(t.Origin); read.Lanes && to != nil && cmp.Or(to.Shadow, to.Live) != nil {
			c.insert = "INSERT INTO " + chconn.QuoteName(cmp.Or(to.Shadow, to.Live).Table)
		}
		s.copies = append(s.copies, c)
	}
	m.streams[from.Name] = s
	return s, nil
}
