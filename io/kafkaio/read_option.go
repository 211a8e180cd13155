package kafkaio

import (
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/source/kafkasource"
	"github.com/tailrace-io/tailrace/io/input"
	"github.com/tailrace-io/tailrace/io/internal/connector"
)

type readConfig struct {
	kafkasource.Config
	registry *tailrace.Server
}

// ReadOption configures [Read].
type ReadOption func(*readConfig)

// ReadName names the source within its pipeline, and so its progress. The default is "kafka".
func ReadName(name string) ReadOption { return func(c *readConfig) { c.Name = name } }

// ReadFormat sets the format. The default is [Debezium], with or without the schema.
func ReadFormat(f Format) ReadOption { return func(c *readConfig) { c.Format = string(f) } }

// ReadRegistry names the registry of schemas that [Avro] needs.
func ReadRegistry(registry tailrace.Server) ReadOption {
	return func(c *readConfig) { c.registry = &registry }
}

// ReadTable sets the options of the tables that match a pattern, after routing. The first pattern that matches wins.
func ReadTable(pattern string, table input.Table) ReadOption {
	return func(c *readConfig) { c.Shapes = append(c.Shapes, connector.Shape(pattern, table)) }
}

// ReadTimeZone sets the zone in which those options' expressions read a TIMESTAMP. The default is UTC.
func ReadTimeZone(zone *time.Location) ReadOption {
	return func(c *readConfig) { c.Zone = zone.String() }
}

// ReadNewServer accepts the cluster with an ID in place of the one that was last read. Every table is then read afresh.
func ReadNewServer(id string) ReadOption { return func(c *readConfig) { c.NewServer = id } }

// Bound is a place in the topics.
type Bound struct{ latest bool }

// Earliest is the oldest message that the topics still have.
func Earliest() Bound { return Bound{} }

// Latest is the end of the topics that exist when the source first runs. Topics and partitions that appear later are
// always read whole.
func Latest() Bound { return Bound{latest: true} }

// ReadStart says where a source that has no progress yet begins. The default is [Earliest].
func ReadStart(b Bound) ReadOption { return func(c *readConfig) { c.Latest = b.latest } }

// ReadTables keeps only the tables that match a pattern: database.table as a glob, or a /regular expression/.
func ReadTables(patterns ...string) ReadOption {
	return func(c *readConfig) { c.Selection.Tables = patterns }
}

// ReadExclude leaves out the tables that match any of some patterns.
func ReadExclude(patterns ...string) ReadOption {
	return func(c *readConfig) { c.Selection.Exclude = append(c.Selection.Exclude, patterns...) }
}

// ReadRoutes renames tables. The first route that matches wins; by default each keeps its name.
func ReadRoutes(routes ...input.Route) ReadOption {
	return func(c *readConfig) { c.Selection.Routes = connector.Routes(c.Selection.Routes, routes) }
}

// Declaration says what a table's messages do not.
type Declaration struct {
	// Key names the columns that identify a row, in place of the message's key.
	Key []string
	// Types gives columns their MySQL type, such as "decimal(12,2)" or "bigint unsigned". A column with neither that
	// nor a schema stays as it came, which for a decimal is base64 and for a date a number.
	Types map[string]string
	// Renamed gives the first name of each column that has had another. Write's own messages with a schema need none.
	Renamed map[string]string
}

// ReadDeclare describes the tables whose name in the messages matches a pattern. The first that matches wins.
func ReadDeclare(pattern string, d Declaration) ReadOption {
	return func(c *readConfig) {
		c.Declared = append(c.Declared, rules.PerTable[formats.Declared]{Pattern: pattern, Options: formats.Declared(d)})
	}
}

// ReadDecimalStrings says that declared decimals come as text in messages with no schema. The default is base64.
func ReadDecimalStrings(on bool) ReadOption { return func(c *readConfig) { c.DecimalStrings = on } }

// ReadSkip names places, as topic:partition:offset, at which to go on where the stream would otherwise stop.
func ReadSkip(places ...string) ReadOption {
	return func(c *readConfig) { c.Skip = append(c.Skip, places...) }
}
