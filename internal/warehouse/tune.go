package warehouse

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
)

// tuning gives a table the indexes and codecs of its options. They bear only on speed and size, so one that no longer
// fits the table's columns is left out, and the log says so.
type tuning struct {
	Storage *Storage `json:"storage"`
	// Was has the options that the table, or the one that it replaces, had before.
	Was rules.Layout `json:"was,omitzero"`
	// Like, where it is set, is the table that it replaces, whose user's indexes it gets too.
	Like tailrace.Name `json:"like,omitzero"`
	// Without has fields that are about to be dropped, whose indexes go first.
	Without []string `json:"without,omitempty"`
}

// Codec returns the one that the options give a column, or "".
func (s *Storage) Codec(column string) string { return lookUpFolded(s.Layout.Codecs, column) }

func (o *objects) tune(ctx context.Context, t *tuning) error {
	if t.Storage.Staged {
		return nil
	}
	return o.inTurn(ctx, func(o *objects) error { return o.tuneOnShard(ctx, t) })
}

func (o *objects) tuneOnShard(ctx context.Context, t *tuning) error {
	st := t.Storage
	commands, err := t.indexCommands(ctx, o.ddl)
	if err != nil {
		return err
	}
	for _, c := range st.Columns() {
		if codec := st.Codec(c.Name); codec != "" {
			commands = append(commands, "MODIFY COLUMN "+chconn.Quote(c.Stored)+" CODEC("+codec+")")
		} else if lookUpFolded(t.Was.Codecs, c.Name) != "" {
			commands = append(commands, "MODIFY COLUMN "+chconn.Quote(c.Stored)+" CODEC(Default)")
		}
	}
	for _, command := range commands {
		err := o.ddl.Exec(ctx, chddl.Alter(st.Table, command)+" SETTINGS mutations_sync = 0, alter_sync = 0")
		if code := proto.Error(chconn.Code(err)); permanent(err) || code == proto.ErrIncorrectQuery || code == proto.ErrUnknownCodec {
			slog.Error("a table goes without an index or a codec that does not fit it; mend or remove that",
				"table", st.Schema.Name.String(), "command", command, "cause", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (t *tuning) indexCommands(ctx context.Context, shard querier) (commands []string, _ error) {
	configured := t.Storage.Layout.Indexes
	if len(configured)+len(t.Was.Indexes)+len(t.Without) == 0 && t.Like == (tailrace.Name{}) {
		return nil, nil
	}
	has, err := readIndexes(ctx, shard, t.Storage.Table)
	if err != nil {
		return nil, err
	}
	wanted, err := readIndexes(ctx, shard, t.Like)
	if err != nil {
		return nil, err
	}
	for name, text := range t.Was.Indexes {
		delete(wanted, name)
		if configured[name] != text && t.Like == (tailrace.Name{}) {
			commands = append(commands, "DROP INDEX IF EXISTS "+chconn.Quote(name))
			delete(has, name)
		}
	}
	for name, text := range has {
		if slices.ContainsFunc(t.Without, func(f string) bool {
			return regexp.MustCompile(`(^|\W)` + regexp.QuoteMeta(f) + `\W`).MatchString(text)
		}) {
			slog.Warn("an index goes with its column", "table", t.Storage.Schema.Name.String(), "index", name)
			commands = append(commands, "DROP INDEX IF EXISTS "+chconn.Quote(name))
		}
	}
	maps.Copy(wanted, configured)
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if has[name] == "" {
			commands = append(commands, "ADD INDEX IF NOT EXISTS "+chconn.Quote(name)+" "+wanted[name], "MATERIALIZE INDEX IF EXISTS "+chconn.Quote(name))
		}
	}
	return commands, nil
}

// readIndexes returns a table's indexes in the form of the option, but for the one that settling makes.
func readIndexes(ctx context.Context, shard querier, table tailrace.Name) (map[string]string, error) {
	rows, err := shard.Query(ctx, fmt.Sprintf("SELECT name, concat('(', expr, ') TYPE ', type_full, ' GRANULARITY ', toString(granularity)) "+
		"FROM system.data_skipping_indices WHERE database = %s AND table = %s", chconn.Literal(table.Database), chconn.Literal(table.Table)))
	if err != nil && !denied(err) {
		return nil, err
	}
	indexes := map[string]string{}
	for _, row := range rows {
		if chconn.Quote(row[0]) != stateIndex {
			indexes[row[0]] = row[1]
		}
	}
	return indexes, nil
}

// retune gives a table options under which its rows stay as they are.
func (p *planner) retune(t *Table, after *Storage) {
	was := t.Live.Layout
	if !maps.Equal(was.Indexes, after.Layout.Indexes) || !maps.Equal(was.Codecs, after.Layout.Codecs) {
		p.add(t, after.Schema.Name, "", action{Claim: after}, action{Tune: &tuning{Storage: after, Was: was}})
	}
	if p.objects.settledViews[after.Schema.Name] && after.Member == "" && !p.settles(after) {
		p.add(t, after.Schema.Name, "", action{View: after})
	}
	t.Live = after
}
