package warehouse

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// recordColumns are the columns that every segment has. Op is a tailrace.Op, and bucket the start of the period in
// which the record was written.
const recordColumns = "bsn UInt64, n UInt64, pass UInt64, op UInt8, version UInt64, time DateTime64(6, 'UTC'), cause UInt8, bucket UInt32"

// retracts is the condition that a record holds an old image.
const retracts = "op IN (1, 3)"

// shardSQL returns a row's shard: xxHash64 of the texts of its key's columns, joined by zero bytes, modulo the number
// of shards. The text of NULL is \N. Widening a column changes none of these texts.
func (s *Storage) shardSQL(values []string, shards int) string {
	if s.keyless() {
		return "0"
	}
	var texts []string
	fields, columns := s.dataFields(), s.Columns()
	for _, k := range s.Schema.Key {
		texts = append(texts, columns[k].shardText(values[slices.Index(fields, columns[k].fields()[0])]))
	}
	return fmt.Sprintf(`xxHash64(concatWithSeparator('\0', %s)) %% %d`, strings.Join(texts, ", "), shards)
}

// shardText returns the text of a key's column. A date has that of its stand-in, as it had before it was widened.
func (c Column) shardText(value string) string {
	if c.Type.Nullable && !c.Nullable {
		value = "ifNull(" + value + ", " + cast("0", Type{Base: c.Type.Base, Zone: c.Type.Zone}) + ")"
	}
	switch {
	case c.Type.Base != dateTimeType:
	case c.Kind == tailrace.Date:
		value = fmt.Sprintf("multiIf(%s < '%d', '%[2]d-01-01', %[1]s > '%[3]d-12-31', '%[3]d-12-31', %[1]s)",
			"left(toString("+value+"), 10)", firstUsualYear, lastUsualYear)
	default:
		value = "toUnixTimestamp64Micro(" + value + ")"
	}
	if c.Nullable {
		return `ifNull(toString(` + value + `), '\\N')`
	}
	return "toString(" + value + ")"
}

// segmentColumns returns the definitions of a storage's fields in a segment, each after a comma.
func (s *Storage) segmentColumns() (columns string) {
	values := s.segmentValues()
	for i, f := range s.dataFields() {
		columns += ", " + values[i] + " " + f.typ.String()
	}
	return columns
}

func (w *logWriter) segmentTable(l *Log, g *Segment) chddl.Table {
	values, columns, stamp := g.segmentValues(), g.segmentColumns(), w.objects.stamp(nil)
	stamp.ID, stamp.Of = g.ID, BinlogName(l.Name).String()
	settings := w.defaults.segment(l.Name)
	addTieringSettings(settings, g.Tiers)
	return chddl.Table{
		Columns: fmt.Sprintf("%s%s, log LowCardinality(String) DEFAULT %s, shard UInt16 DEFAULT %s, bytes UInt32 DEFAULT byteSize(%s), "+
			"written DateTime DEFAULT now()", recordColumns, columns, chconn.Literal(l.ID), g.shardSQL(values, l.Shards), strings.Join(values, ", ")),
		Replacing:   true, // which removes what an insert that was sent twice has left
		PartitionBy: "bucket", OrderBy: "(bsn, n, pass)", TTL: g.ttlSQL(), Settings: settings, Comment: stamp.String(),
	}
}

func named(values, names []string) string {
	list := make([]string, len(values))
	for i := range values {
		list[i] = values[i] + " AS " + names[i]
	}
	return strings.Join(list, ", ")
}

func (s *Storage) neutralRows() string {
	return "SELECT " + named(s.storedValues(), s.neutral()) + " FROM " + s.LiveRows()
}

// complete returns the condition that a record belongs to a transaction that is complete.
func (h *Head) complete() string {
	if len(h.Passes) == 0 {
		return "0"
	}
	number := func(n uint64) string { return fmt.Sprintf("toUInt64(%d)", n) }
	return fmt.Sprintf("bsn <= transform(pass, [%s], [%s], toUInt64(0))", chconn.List(h.Passes, number), chconn.List(h.Lasts, number))
}

// recordsSQL returns a subquery of those records of an era that meet a condition, under neutral names and in the
// era's last schema.
func recordsSQL(era []*Segment, where string) string {
	names := era[len(era)-1].neutral()
	var parts []string
	for _, g := range era {
		parts = append(parts, fmt.Sprintf("SELECT bsn, n, op, version, %s FROM %s FINAL WHERE %s",
			named(g.Show, names), chconn.QuoteName(g.Table), where))
	}
	return "(" + strings.Join(parts, " UNION ALL ") + ")"
}

// firstRecordsSQL returns a subquery of each key's first record, from a subquery of records.
func (s *Storage) firstRecordsSQL(records string) string {
	order := "version, bsn, n"
	if s.Schema.Upserts {
		order = "bsn, n"
	}
	return fmt.Sprintf("(SELECT * FROM %s ORDER BY %s LIMIT 1 BY %s)", records, order, strings.Join(s.keyOf(s.neutral()), ", "))
}

// keylessSQL returns a query of the rows that a table with no key had at a version. Its tombstones keep their values,
// and a row's number is the version that inserted it, so it needs no changelog for that.
func (s *Storage) keylessSQL(list, version string) string {
	return fmt.Sprintf("SELECT %s FROM %s FINAL WHERE %s AND %s <= %s AND (%s = 1 OR %s > %[5]s)",
		list, chconn.QuoteName(s.Table), s.Filter()+s.unexpired(), rowColumn, version, SignColumn, VersionColumn)
}

// publishedSQL returns a query of a log's table as its complete transactions left it. Values gives the fields of the
// last segment over the table's own.
func (l *Log) publishedSQL(values []string, only string) string {
	last := l.Current()
	names := last.neutral()
	if l.Rows.keyless() {
		return l.Rows.keylessSQL(named(values, names), "`$through`")
	}
	later := recordsSQL(l.era(len(l.Segments)-1), "version > `$through`")
	return fmt.Sprintf("SELECT %s FROM %s AND %s AND (%s) NOT IN (SELECT %s FROM %s) UNION ALL SELECT %s FROM %s WHERE %s",
		named(values, names), l.Rows.LiveRows(), only, last.matchKey(values), last.matchKey(names),
		later, strings.Join(names, ", "), last.firstRecordsSQL(later), retracts)
}

// differenceSQL returns a query of the number, op and fields of the records that lead from one query's rows to
// another's. Either may be empty.
func (s *Storage) differenceSQL(before, after string) string {
	names := strings.Join(s.neutral(), ", ")
	if before == "" || after == "" {
		op := tailrace.Insert
		if after == "" {
			op = tailrace.Delete
		}
		return fmt.Sprintf("SELECT row_number() OVER () - 1 AS `$n`, %d AS `$op`, %s FROM (%s)", op, names, before+after)
	}
	net := fmt.Sprintf("SELECT %[1]s, sum(`$side`) AS `$net` FROM (SELECT *, -1 AS `$side` FROM (%s) UNION ALL "+
		"SELECT *, 1 AS `$side` FROM (%s)) GROUP BY %[1]s HAVING `$net` != 0", names, before, after)
	if s.keyless() {
		return fmt.Sprintf("SELECT row_number() OVER (ORDER BY `$net`) - 1 AS `$n`, if(`$net` < 0, 3, 0) AS `$op`, %s FROM "+
			"(SELECT *, arrayJoin(range(abs(`$net`))) FROM (%s))", names, net)
	}
	key := strings.Join(s.keyOf(s.neutral()), ", ")
	return fmt.Sprintf("SELECT row_number() OVER (ORDER BY %[1]s, `$net`) - 1 AS `$n`, if(count() OVER (PARTITION BY %[1]s) = 2, "+
		"if(`$net` < 0, 1, 2), if(`$net` < 0, 3, 0)) AS `$op`, %s FROM (%s)", key, names, net)
}

// spillSettings let a query over a whole table use the disk, on servers where that is not the default.
const spillSettings = " SETTINGS max_bytes_before_external_group_by = 1000000000, max_bytes_before_external_sort = 1000000000"

func headsSQL(shards *cluster.Cluster) string {
	return "SELECT arrayJoin(JSONExtract(value, 'sink', 'logs', 'Array(Tuple(id String, database String, table String, " +
		"min UInt64, max UInt64, passes Array(UInt64), lasts Array(UInt64)))')) AS head FROM " + shards.Whole(cluster.ProgressTable) +
		" FINAL WHERE startsWith(key, 'stream/')"
}

// published is the condition that a record is published, given its log's head.
const published = "bsn >= head.4 AND bsn <= least(head.5, arrayElement(head.7, indexOf(head.6, pass)))"

// sharedObjects returns the statements that make what all changelogs share.
func (w *logWriter) sharedObjects() []string {
	shards, records := w.store.Cluster, tailrace.Name{Database: progress.Database, Table: "records"}
	view, heads, settings := "CREATE VIEW IF NOT EXISTS "+progress.Database, headsSQL(shards), w.defaults.logViewSettings()
	if shards.Name() != "" { // one that was made for one server would show only a part
		view = "CREATE OR REPLACE VIEW " + progress.Database
	}
	return []string{
		"CREATE TABLE IF NOT EXISTS " + chconn.QuoteName(records) + " (" + recordColumns +
			", log LowCardinality(String), shard UInt16, bytes UInt32) ENGINE = Merge('" + progress.Database + "', '^log_')",
		view + ".table_info AS SELECT head.2 AS database, head.3 AS table, " +
			"if(head.5 = 0, 0, head.4) AS min_bsn, head.5 AS max_bsn FROM (" + heads + ")" + settings,
		view + ".binlogs AS SELECT head.2 AS database, head.3 AS table, bsn, " +
			"sum(records) AS rows, sum(size) AS bytes, sumMap(shards) AS shard_stats, max(committed) AS commit_time FROM (" + heads +
			") AS heads JOIN (SELECT log, bsn, pass, count() AS records, sum(bytes) AS size, sumMap(map(shard, toUInt64(1))) AS shards, " +
			"max(time) AS committed FROM " + shards.Whole(records) + " FINAL GROUP BY log, bsn, pass) AS logged ON log = head.1 WHERE " +
			published + " GROUP BY database, table, bsn" + settings,
	}
}

// viewSQL returns the query of a log's published records, all in its last schema. Those of an earlier era keep the
// values that this schema can hold.
func (l *Log) viewSQL(shards *cluster.Cluster, calendar *Calendar) string {
	last := l.Current()
	fields, names := last.dataFields(), last.neutral()
	head := fmt.Sprintf("WITH (SELECT any(head) FROM (%s) WHERE head.1 = %s) AS head ", headsSQL(shards), chconn.Literal(l.ID))
	empty := make([]string, len(fields))
	for i, f := range fields {
		empty[i] = emptySQL(f.typ)
	}
	// The first part has no rows. It makes the server look at progress before it looks at the records, which must
	// therefore all be there.
	parts := []string{head + "SELECT toUInt64(0) AS bsn, toUInt64(0) AS n, toUInt16(0) AS shard, toUInt8(0) AS op, " +
		named(empty, names) + " WHERE ignore(head)"}
	for i, g := range l.Segments {
		era := l.era(i)
		theirs, values := era[len(era)-1].dataFields(), slices.Clone(empty)
		for f, want := range fields {
			at := slices.IndexFunc(theirs, func(have field) bool { return have.name == want.name })
			if at < 0 {
				continue
			}
			values[f] = convertSQL(g.Show[at], theirs[at].typ, want.typ)
		}
		if ended := era[len(era)-1]; ended != last {
			calendar.showDates(last.Storage, values, ended.Storage, g.Show)
		}
		parts = append(parts, fmt.Sprintf("%sSELECT bsn, n, shard, op, %s FROM %s FINAL WHERE %s",
			head, named(values, names), shards.Whole(g.Table), published))
	}
	var list []string
	for i, name := range RecordColumns(last.Schema) {
		list = append(list, []string{"r.bsn", "r.n", "r.shard", "['I', 'U-', 'U+', 'D'][r.op + 1]"}[i]+" AS "+chconn.Quote(name))
	}
	for _, c := range last.Columns() {
		list = append(list, "r."+names[slices.Index(fields, c.fields()[0])]+" AS "+chconn.Quote(c.Name))
	}
	return "SELECT " + strings.Join(list, ", ") + " FROM ((" + strings.Join(parts, ") UNION ALL (") + ")) AS r"
}

// showDates sets the dates among the values of one storage's fields that come from those of another's. The server
// would not read all of them back from their text.
func (c *Calendar) showDates(to *Storage, values []string, from *Storage, theirs []string) {
	for _, column := range to.dateColumns() {
		for _, was := range from.dateColumns() {
			if was.Stored != column.Stored || was.Kind != column.Kind {
				continue
			}
			f, at := slices.Index(to.dataFields(), column.fields()[0]), slices.Index(from.dataFields(), was.fields()[0])
			date := theirs[at]
			if !column.Type.Nullable {
				date = "ifNull(" + date + ", " + cast("0", column.Type) + ")"
			}
			values[f] = c.mendedSQL(column, cast(date, column.Type), theirs[at+1])
		}
	}
}

// RecordColumns returns the names of a record's BSN, number, shard and kind. Where a source column has one of them, it
// keeps it, and ours gets a dollar sign.
func RecordColumns(schema *tailrace.Schema) []string {
	names := []string{"_binlog_bsn", "_part_row_number", "binlog_shard_id", "binlog_event_type"}
	for i := range names {
		for slices.ContainsFunc(schema.Columns, func(c tailrace.Column) bool { return c.Name == names[i] }) {
			names[i] += "$"
		}
	}
	return names
}
