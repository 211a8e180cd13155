package warehouse

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// Our own columns.
const (
	SignColumn    = "_sign"
	VersionColumn = "_version"
	// MemberColumn says which source table a row of a merged table is from.
	MemberColumn = "_source_table"
	// A row of a table with no key is found by a hash of its values, and told from its duplicates by a number.
	hashColumn = "_hash"
	rowColumn  = "_row"
	// readColumn is the reading that a staged row came from, or 0 for the log.
	readColumn = "_read"
)

// ShardPrefix starts the names of the tables that may be written in the warehouse's own database: the shards of layers.
const ShardPrefix = "shard_"

var reserved = []string{
	SignColumn, VersionColumn, MemberColumn, hashColumn, rowColumn, readColumn, "_row_exists", "_block_number", "_block_offset",
}

// storedName returns the name under which a source column is stored. A dollar sign is added to any that could be taken
// for one of ours, for one of the server's, or for the result of this very rule. No dot is kept, since the server takes
// a.b for a part of a, and drops it with that.
func storedName(name string) string {
	if slices.Contains(reserved, name) || strings.ContainsAny(name, "$.") {
		return nameEscapes.Replace(name) + "$"
	}
	return name
}

var nameEscapes = strings.NewReplacer("$", "$$", ".", "$_")

// RowsName returns the name of the table behind a view.
func RowsName(view tailrace.Name) tailrace.Name { return suffixed(view, "$rows") }

// Storage is one ClickHouse table, as the rows of one source table are kept in it. It is recorded with progress.
type Storage struct {
	Table tailrace.Name `json:"table"`
	// ID is in the table's comment, and stays with it when it is renamed.
	ID     string           `json:"id"`
	Schema *tailrace.Schema `json:"schema"`
	Layout rules.Layout     `json:"layout,omitzero"`
	Zone   string           `json:"zone"`
	// Floor is the lowest version that counts, so that what a replaced writer still sends stays hidden.
	Floor uint64 `json:"floor,omitempty"`
	// Member is set where the table is shared by the members of a merge.
	Member string `json:"member,omitempty"`
	// Union says that it stands for all the members of a merged table, whose changelog has MemberColumn in its schema.
	Union bool `json:"union,omitempty"`
	// Staged says that the rows are only being collected, and are not ordered or partitioned as Layout says.
	Staged bool `json:"staged,omitempty"`
	// Wide has the date columns that were widened. It is replaced, never changed.
	Wide map[string]widening `json:"wide,omitempty"`
	// Fitted sums up the calendar and options under which no date is left to mend. It is empty until that is known.
	Fitted string `json:"fitted,omitempty"`
}

func newID() string { return strings.ToLower(rand.Text()[:16]) }

// aside returns a storage like s, in a new table out of readers' sight.
func (s Storage) aside(d *defaults) *Storage {
	s.ID, s.Member = newID(), ""
	s.Table = d.spare(s.Schema.Name, "copy_"+s.ID)
	return &s
}

// public returns s under the name that readers use.
func (s Storage) public() *Storage {
	s.Table, s.Staged = RowsName(s.Schema.Name), false
	return &s
}

func (s *Storage) keyless() bool { return len(s.Schema.Key) == 0 }

// hidesParts reports whether a source's column has the name under which the server says where a row is stored.
func (s *Storage) hidesParts() bool {
	return s.Schema.Index("_part") >= 0 || s.Schema.Index("_part_offset") >= 0
}

// moves reports whether an update may change where a row is sorted or partitioned.
func (s *Storage) moves() bool {
	return !s.Staged && (len(s.Layout.OrderBy) > 0 || s.Layout.PartitionBy != "" || s.Layout.Tiering.Column != "")
}

// Column is how one source column is stored.
type Column struct {
	tailrace.Column
	Stored string
	Type   Type
	// AsText says that an option keeps the text that MySQL prints, in place of a number or a time.
	AsText bool
	// Raw names the hidden column of a date. It holds 0, or one more than the source's value where Type cannot.
	Raw string
}

// Columns returns how the schema's columns are stored.
func (s *Storage) Columns() []Column {
	columns := make([]Column, len(s.Schema.Columns))
	for i, source := range s.Schema.Columns {
		c := Column{Column: source, Stored: storedName(source.Name), Type: naturalType(source, s.Zone)}
		if s.Union && c.Name == MemberColumn {
			c.Stored = MemberColumn
		} else if chosen, ok := s.chosenType(source.Name); ok {
			c.AsText = chosen.Base == stringType && c.Type.Base != stringType
			chosen.Nullable = source.Nullable
			c.Type = chosen
		}
		if c.Type.isDate() {
			c.Raw, c.Type = c.Stored+"$raw", s.Wide[c.Name].apply(c.Type)
		}
		columns[i] = c
	}
	return columns
}

func (s *Storage) chosenType(column string) (Type, bool) {
	if text := lookUpFolded(s.Layout.Types, column); text != "" {
		return parseType(text)
	}
	return Type{}, false
}

// lookUpFolded returns a column's entry in an option, or "".
func lookUpFolded(option map[string]string, column string) string {
	for name, text := range option {
		if strings.EqualFold(name, column) {
			return text
		}
	}
	return ""
}

// Validate checks that the layout fits the schema.
func (s *Storage) Validate() error {
	name := s.Schema.Name
	problems := []error{checkNameLength(name)}
	if (name.Database == progress.Database && !strings.HasPrefix(name.Table, ShardPrefix)) || strings.EqualFold(name.Database, "system") {
		problems = append(problems, fmt.Errorf("the database %s is the warehouse's own; route the table to another", name.Database))
	}
	for _, c := range s.Columns() {
		if natural := naturalType(c.Column, s.Zone); !c.AsText && !c.Type.holds(natural) {
			problems = append(problems, fmt.Errorf("column %q is %s: %w", c.Name, natural, errType(c.Type.String())))
		}
	}
	for _, column := range s.Layout.OrderBy {
		if s.Schema.Index(column) < 0 {
			problems = append(problems, fmt.Errorf("order_by names %q, which is not a column of %s; mend the option", column, name))
		}
	}
	if s.Schema.Merged && (s.keyless() || s.Schema.Index(MemberColumn) >= 0) {
		problems = append(problems, fmt.Errorf("a table that is merged needs a key, and no column named %s; give it a route of its own",
			MemberColumn))
	}
	if s.Layout.Whole && (s.Schema.Merged || s.Layout.Tiering != rules.Tiering{}) {
		problems = append(problems, errors.New("a table that is merged or has tiering cannot be kept whole; remove one of the options"))
	}
	return errors.Join(append(problems, s.validateTiering())...)
}

// field is a column of a ClickHouse table.
type field struct {
	name string
	typ  Type
}

func (f field) String() string { return chconn.Quote(f.name) + " " + f.typ.String() }

func (f field) quoted() string { return chconn.Quote(f.name) }

// fields returns the column and, for a date, its hidden one.
func (c Column) fields() []field {
	if c.Raw == "" {
		return []field{{c.Stored, c.Type}}
	}
	return []field{{c.Stored, c.Type}, {c.Raw, Type{Base: "Int64"}}}
}

// dataFields returns the fields that hold the source's values.
func (s *Storage) dataFields() (fields []field) {
	for _, c := range s.Columns() {
		fields = append(fields, c.fields()...)
	}
	return fields
}

// keyFields returns the fields that hold the source's key. A date's hidden column is among them, so that two keys
// that the type cannot tell apart stay two rows.
func (s *Storage) keyFields() (fields []field) {
	columns := s.Columns()
	for _, k := range s.Schema.Key {
		fields = append(fields, columns[k].fields()...)
	}
	return fields
}

// sortKey returns the names of the fields that the table is ordered by.
func (s *Storage) sortKey() (names []string) {
	for _, column := range s.Layout.OrderBy {
		if i := s.Schema.Index(column); !s.Staged && i >= 0 {
			names = append(names, storedName(s.Schema.Columns[i].Name))
		}
	}
	for _, f := range s.keyFields() {
		if !slices.Contains(names, f.name) {
			names = append(names, f.name)
		}
	}
	if c, ok := s.ageColumn(); ok && s.Tiering().DeleteAfter > 0 && !s.keyless() {
		for _, f := range c.fields() {
			if !slices.Contains(names, f.name) {
				names = append(names, f.name)
			}
		}
	}
	switch {
	case s.Member != "":
		return append(names, MemberColumn)
	case s.keyless() && s.Staged:
		return append(names, hashColumn, readColumn, rowColumn)
	case s.keyless():
		return append(names, hashColumn, rowColumn)
	}
	return names
}

// pinned reports whether the server may refuse to alter a field, because rows are sorted, partitioned or aged by it.
func (s *Storage) pinned(name string) bool {
	if c, ok := s.ageColumn(); ok && (name == c.Stored || name == c.Raw) {
		return true
	}
	return slices.Contains(s.sortKey(), name) || (s.Layout.PartitionBy != "" && strings.Contains(s.Layout.PartitionBy, name))
}

// definition describes the table, given the fields for the source's values.
func (s *Storage) definition(fields []field, usual *defaults, stamp Stamp) chddl.Table {
	first := s.sortKey()[0]
	columns := chconn.List(fields, func(f field) string {
		if f.name == first && f.typ.isInteger() { // which a view reads for every row, in half the time
			return f.String() + " CODEC(Delta, LZ4)"
		}
		return f.String()
	})
	if s.Member != "" {
		columns += ", " + MemberColumn + " LowCardinality(String)"
	}
	if s.keyless() {
		columns += ", " + hashColumn + " FixedString(16) DEFAULT " + s.hashSQL() + ", " + rowColumn + " UInt64"
		if s.Staged {
			columns += ", " + readColumn + " UInt64"
		}
	}
	settings, partition, ttl := usual.table(s.Schema.Name), "", ""
	addTieringSettings(settings, s.Tiering())
	if s.Tiering().Column != "" {
		columns += ", " + writtenColumn + " DateTime('UTC') DEFAULT now(), " + chconn.Quote(changeColumn) + " UInt8"
		ttl = s.ttlSQL()
	}
	if s.moves() || slices.ContainsFunc(s.keyFields(), func(f field) bool { return f.typ.Nullable }) {
		settings["allow_nullable_key"] = "1"
	}
	if !s.Staged {
		for _, name := range slices.Sorted(maps.Keys(s.Layout.Settings)) {
			settings[name] = chconn.Literal(s.Layout.Settings[name])
		}
		if by := s.partitionSQL(time.Now()); by != "" {
			partition = "(" + by + ")"
		}
	}
	return chddl.Table{
		Columns: columns + ", " + SignColumn + " Int8, " + VersionColumn + " UInt64", Replacing: true, Version: VersionColumn,
		PartitionBy: partition, OrderBy: "(" + chconn.List(s.sortKey(), chconn.Quote) + ")", TTL: ttl, Settings: settings, Comment: stamp.String(),
	}
}

// Filter returns the condition that a row is this source table's, and counts.
func (s *Storage) Filter() string {
	if s.Member != "" {
		return MemberColumn + " = " + chconn.Literal(s.Member)
	}
	return fmt.Sprintf("%s >= %d", VersionColumn, s.Floor)
}

// counts returns the condition that a row of the table is no tombstone, and not a replaced writer's.
func (s *Storage) counts() string {
	if s.Member != "" {
		return SignColumn + " = 1"
	}
	return SignColumn + " = 1 AND " + s.Filter()
}

// LiveRows returns a FROM clause, with its WHERE, of the source table's present rows on one shard, under their stored names.
func (s *Storage) LiveRows() string { return s.liveIn(chconn.QuoteName(s.Table)) }

// AllLiveRows is [Storage.LiveRows] for all shards.
func (s *Storage) AllLiveRows(shards *cluster.Cluster) string { return s.liveIn(shards.Whole(s.Table)) }

func (s *Storage) liveIn(table string) string {
	return table + " FINAL WHERE " + SignColumn + " = 1 AND " + s.Filter() + s.unexpired()
}
