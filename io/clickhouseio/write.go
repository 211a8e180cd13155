// Package clickhouseio keeps tables in ClickHouse equal to their source, and with [Upsert] writes any collection to one.
//
// For a table shop.orders it makes shop.orders$rows, a ReplacingMergeTree with the columns _sign and _version beside
// the source's, and the view shop.orders, which shows the live rows and needs no FINAL.
package clickhouseio

import (
	"strconv"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/beam/pump"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
	"github.com/tailrace-io/tailrace/io/internal/connector"
)

const sinkKind = "clickhouse"

func init() {
	pump.RegisterSink(sinkKind, pump.Opener(func(c warehouse.Config) (pump.Sink, error) { return warehouse.Open(c) }))
}

// Write applies collections of [tailrace.Batch] to the warehouse that a progress names, and records there how far it
// has come. The batches of a stream must arrive in order and without gaps; repeats are dropped. It waits out a
// warehouse that is down, and holds the source back meanwhile.
//
// It panics on an invalid argument; [TryWrite] returns the error.
func Write(s beam.Scope, at tailrace.Progress, branches []beam.PCollection, opts ...WriteOption) {
	connector.Must(TryWrite(s, at, branches, opts...))
}

// TryWrite is [Write], returning an error where that panics.
func TryWrite(s beam.Scope, at tailrace.Progress, branches []beam.PCollection, opts ...WriteOption) error {
	c := writeConfig{warehouse.Config{Progress: at}}
	for _, opt := range opts {
		opt(&c)
	}
	if _, err := c.Compile(); err != nil {
		return err
	}
	s = s.Scope("clickhouseio.Write")
	for i, branch := range branches {
		c.Branch = strconv.Itoa(i)
		pump.Write(s, sinkKind, "clickhouse "+c.Branch, progress.Encode(c.Config), branch)
	}
	return nil
}

type writeConfig struct{ warehouse.Config }

// WriteOption configures [Write].
type WriteOption func(*writeConfig)

// Table says how a table is stored.
type Table struct {
	// Types gives columns another type: String, which holds the text that MySQL prints, LowCardinality(String), or a
	// wider number.
	Types map[string]string
	// ClampDates stores a real date that its column's type lacks as the nearest that it has. By default the column is
	// widened, and where the server has no type for the date, the table stops.
	ClampDates bool
	// OrderBy lists columns to sort by before the key. An update then costs two rows.
	OrderBy []string
	// PartitionBy is an expression in ClickHouse's SQL. An update then costs two rows.
	PartitionBy string
	// Settings are MergeTree settings.
	Settings map[string]string
	// Changelog, where it is set, keeps the table's changes for changelogio and for the view TABLE$binlog.
	Changelog *Changelog
	// Tiering moves old rows to another volume, or lets them expire.
	Tiering Tiering
	// Indexes gives skipping indexes by name, as in "email TYPE bloom_filter". Codecs gives them by column, as in "ZSTD(3)".
	Indexes map[string]string
	Codecs  map[string]string
	// Final says whether the view merges the table for each query, or the writer does that work in the background. By
	// default only the view of a small table does.
	Final *bool
	// History, where it is set, keeps every version of every row, for the views TABLE$history and TABLE$at.
	History *History
	// Whole keeps all rows on each shard of a cluster too, as TABLE$whole. Each batch that changes the table then copies it.
	Whole bool
	// KeepDropped is how long the view TABLE$dropped shows the rows that a DROP or TRUNCATE has removed. The default is a day.
	KeepDropped *time.Duration
}

// History says how the versions of a table's rows are kept. Each change then costs a look-up, and up to two rows more.
type History struct {
	// Keep is how long a version stays after it has ended. The default is for ever.
	Keep time.Duration
	// Tiering moves versions by the time since they ended. It has neither Column nor DeleteAfter.
	Tiering Tiering
}

// Tiering says on which volumes a table lies, and when its rows move and expire. Ages are whole seconds, and 0 stands
// for never. Unless PartitionBy says otherwise the table is partitioned by Column, so an update costs two rows.
type Tiering struct {
	// Column is the DATE, DATETIME or TIMESTAMP that ages count from. A row with NULL or a zero date never ages.
	Column string
	// Policy is one of the server's storage policies, and ColdVolume a volume of it other than the first.
	Policy     string
	ColdVolume string
	ColdAfter  time.Duration
	// DeleteAfter takes rows out of the table, though not out of the source. Raising it has the table copied again.
	DeleteAfter time.Duration
}

// Changelog says how a table's changes are kept. Each then costs a record, and an update two.
type Changelog struct {
	// Lifetime is how long records are kept, and may be changed. The default is a day.
	Lifetime time.Duration
	// Shards is fixed once the changelog exists. The default is 64.
	Shards int
	// RowDeduplicate drops updates that changed nothing.
	RowDeduplicate bool
	// Tiering moves records by the time since they were written. It has neither Column nor DeleteAfter.
	Tiering Tiering
}

// WriteTable gives options to the tables that match a pattern: database.table as a glob, or a /regular expression/.
// The first that matches wins. Changing a table's types, order, partitions or settings rebuilds it within ClickHouse.
func WriteTable(pattern string, t Table) WriteOption {
	layout := rules.Layout{
		Types: t.Types, ClampDates: t.ClampDates, OrderBy: t.OrderBy, PartitionBy: t.PartitionBy, Settings: t.Settings,
		Tiering: rules.Tiering(t.Tiering), Indexes: t.Indexes, Codecs: t.Codecs, Final: t.Final, Whole: t.Whole, KeepDropped: t.KeepDropped,
	}
	if h := t.History; h != nil {
		layout.History = &rules.History{Keep: h.Keep, Tiering: rules.Tiering(h.Tiering)}
	}
	var log rules.Changelog
	if o := t.Changelog; o != nil {
		log = rules.Changelog{Enabled: true, Lifetime: o.Lifetime, Shards: o.Shards, RowDeduplicate: o.RowDeduplicate, Tiering: rules.Tiering(o.Tiering)}
	}
	return func(c *writeConfig) {
		c.Layouts = append(c.Layouts, rules.PerTable[rules.Layout]{Pattern: pattern, Options: layout})
		c.Changelogs = append(c.Changelogs, rules.PerTable[rules.Changelog]{Pattern: pattern, Options: log})
	}
}

// WriteChangelogs gives a changelog to the tables that match any of some patterns, with the defaults unless
// [WriteTable] says otherwise. A changelog that a later run no longer asks for is kept for one more lifetime.
func WriteChangelogs(patterns ...string) WriteOption {
	return func(c *writeConfig) { c.Logged = append(c.Logged, patterns...) }
}

// WriteTimeZone sets the zone, such as "Asia/Shanghai", in which TIMESTAMP columns are shown. The default is UTC.
func WriteTimeZone(name string) WriteOption { return func(c *writeConfig) { c.Zone = name } }
