package mysqlsource

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/mysql/binlog"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/mysql/decode"
	"github.com/tailrace-io/tailrace/internal/sql/shape"
)

const (
	// maxBindings bounds the table maps that are remembered; a server numbers a table anew whenever it reopens it.
	maxBindings = 8192
	// zlibRatio is more than zlib can compress by, so that no compressed event has that many rows for each byte.
	zlibRatio = 1100
)

// rowEvents decodes the events that carry rows into the batch, and counts their versions.
type rowEvents struct {
	core
	ancestry *ancestry
	cascades *cascades
	flush    func() error
	bindings map[uint64]*binding
}

// binding is what a table's number stands for. Every transaction repeats its table maps, so they are parsed only
// when they change.
type binding struct {
	body     []byte
	tableMap *decode.TableMap
	selected bool
	// table is where this transaction's rows go, or nil where they are passed over.
	table   *table
	plan    *shape.Plan
	decoder *decode.Binlog
}

func carriesRows(e *binlog.Event) bool {
	return e.Type == replication.TABLE_MAP_EVENT || decode.IsRows(byte(e.Type))
}

// replicable reports whether a name is selected, and is not one of MariaDB's sequences, which are logged as tables.
func (re *rowEvents) replicable(name tailrace.Name) (bool, error) {
	if !re.Selects(name) || re.tables.byName[name] != nil || re.server == nil || !re.pos.reader.MariaDB {
		return re.Selects(name), nil
	}
	kind, err := re.server.Value(re.ctx, fmt.Sprintf("SELECT table_type FROM information_schema.tables WHERE table_schema = %s AND table_name = %s",
		catalog.Literal(name.Database), catalog.Literal(name.Table)))
	return kind != "SEQUENCE", err
}

func (re *rowEvents) bind(body []byte) error {
	id, _ := decode.TableID(body)
	b := re.bindings[id]
	if b == nil || !bytes.Equal(b.body, body) {
		tableMap, err := decode.ParseTableMap(body)
		if err != nil {
			return fmt.Errorf("read a table map before %s:%d: %w", re.pos.reader.File, re.pos.reader.Offset, err)
		}
		selected, err := re.replicable(tableMap.Name)
		if err != nil {
			return err
		}
		tableMap.Name, tableMap.BareDoubles = re.spellings.of(tableMap.Name), re.server != nil && re.server.BareDoubles
		b = &binding{body: slices.Clone(body), tableMap: tableMap, selected: selected}
		re.bindings[id] = b
	}
	b.table = nil
	if !b.selected {
		return nil
	}
	name := b.tableMap.Name
	t := re.tables.byName[name]
	if t == nil {
		var err error
		t, err = re.adopt(b.tableMap)
		if t == nil {
			return err
		}
	}
	if t.plan == nil || t.requested || re.tables.muted(t) {
		return nil
	}
	if b.plan != t.plan {
		decoder, err := decode.NewBinlog(t.Def, t.plan.Inputs, b.tableMap, re.pos.reader.MariaDB)
		if err != nil {
			re.undecodable(t, b, err)
			return nil
		}
		b.plan, b.decoder = t.plan, decoder
	}
	b.table = t
	return nil
}

// adopt takes on a table of which the first sign is a change to its rows.
func (re *rowEvents) adopt(tableMap *decode.TableMap) (*table, error) {
	if def, told := tableMap.Table(); told && re.Files() {
		re.tables.create(def, true)
		return re.tables.byName[def.Name], re.flush()
	}
	re.tables.requestCopy(tableMap.Name, "its definition at this point of the binlog is not known")
	return nil, nil
}

func (re *rowEvents) take(e *binlog.Event) error {
	// Each row takes at least a byte, so counting bytes gives every row a version of its own without decoding it:
	// the numbers do not depend on which tables are replicated.
	version, span := re.pos.version, uint64(len(e.Body))
	if e.Type >= replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1 {
		span *= zlibRatio
	}
	id, _ := decode.TableID(e.Body)
	b := re.bindings[id]
	trigger := triggerOf(b, e)
	if slices.Contains(re.ancestry.spacious, trigger) {
		span += spareVersions
	}
	re.pos.version += span
	if b == nil {
		const emptyStatement = 0xffffff // ends a statement, and has no rows
		if id != emptyStatement {
			re.tables.requestCopies("the binlog has rows of a table that it does not name")
		}
		return nil
	}
	r := re.ancestry.reachOf(trigger)
	if rows, from := re.decode(b, e, version); rows != nil && r != nil && r.loops {
		spread(rows, from, version, span)
	}
	if r != nil {
		re.cascades.note(r, b, e, version, span)
	}
	// A transaction may take as much as a batch beyond the limit, so that one that fits an insert is not cut in two.
	if re.out.size >= re.mostBytes()+re.BatchBytes {
		return re.flush()
	}
	return nil
}

// decode adds an event's rows to those of their table, if that takes them, and returns where they start.
func (re *rowEvents) decode(b *binding, e *binlog.Event, version uint64) (_ *tailrace.Rows, from int) {
	t := b.table
	if t == nil || t.requested || t.plan != b.plan {
		return nil, 0
	}
	rows := re.out.rowsOf(t)
	from, before := rows.Len(), rows.Size()
	if _, err := b.decoder.Decode(byte(e.Type), e.Body, version, rows); err != nil {
		re.undecodable(t, b, err)
		return nil, 0
	}
	re.tables.touch(t)
	re.out.size += rows.Size() - before
	return rows, from
}

func (re *rowEvents) undecodable(t *table, b *binding, err error) {
	b.table = nil
	reason := err.Error()
	if errors.Is(err, decode.ErrPartialImage) {
		reason += "; every session must keep binlog_row_image=FULL"
	}
	re.tables.requestCopy(t.Origin, reason)
}
