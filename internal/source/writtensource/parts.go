package writtensource

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
)

// tidyEvery is how often what has been read is removed from the inputs.
const tidyEvery = 5 * time.Second

// extent is what an input holds.
type extent struct {
	parts []part
	// last is its last block, or 0.
	last uint64
}

type part struct {
	name       string
	last, rows uint64
}

// measure returns the extent of the input of each of some tables, by the table's name.
func measure(ctx context.Context, pool *chconn.Pool, tables []*tailrace.Schema) (map[tailrace.Name]extent, error) {
	rows, err := pool.Query(ctx, fmt.Sprintf("SELECT database, table, name, toString(max_block_number), toString(rows) FROM system.parts "+
		"WHERE database IN (%s) AND table IN (%s) AND active AND rows > 0 SETTINGS max_threads = 1",
		chconn.List(tables, func(s *tailrace.Schema) string { return chconn.Literal(s.Name.Database) }),
		chconn.List(tables, func(s *tailrace.Schema) string { return chconn.Literal(InputName(s.Name).Table) })))
	all := map[tailrace.Name]extent{}
	for _, row := range rows {
		name, p := tailrace.Name{Database: row[0], Table: strings.TrimSuffix(row[1], InputSuffix)}, part{row[2], number(row[3]), number(row[4])}
		all[name] = extent{append(all[name].parts, p), max(all[name].last, p.last)}
	}
	return all, err
}

// tidy drops the parts that have been read. All that the cursor says must have been carried out.
func (r *reader) tidy(ctx context.Context, extents map[tailrace.Name]extent) {
	if time.Since(r.tidied) < tidyEvery {
		return
	}
	for name, e := range extents {
		if t := r.Tables[name.String()]; t.State == tablestate.Live && r.checked[name] {
			if err := r.tidyInput(ctx, t, e); err != nil { // most likely a part has been merged meanwhile
				slog.Debug("an input keeps what has been read of it for now", "table", name.String(), "error", err)
			}
		}
	}
	r.tidied = time.Now()
}

// tidyInput cannot drop the last statement that was read. So it adds a mark to a quiet input, to take the place of that.
func (r *reader) tidyInput(ctx context.Context, t table, e extent) error {
	var (
		drops []string
		kept  uint64
	)
	for _, p := range e.parts {
		if p.last < t.Read.Keep {
			drops = append(drops, "DROP PART "+chconn.Literal(p.name))
		} else {
			kept += p.rows
		}
	}
	input := InputName(t.Origin)
	if len(drops) > 0 {
		if err := r.store.DDL.First().Exec(ctx, chddl.Alter(input, drops...)); err != nil {
			return err
		}
	}
	if e.last != t.Read.Block || kept == 0 || kept == 1 && t.Read.Marked {
		return nil
	}
	return r.store.Pool.Insert(ctx, input, chconn.Column{Name: actionColumn, Type: actionType, Rows: 1, Data: []byte{byte(mark)}})
}
