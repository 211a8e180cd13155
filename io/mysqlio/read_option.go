package mysqlio

import (
	"time"

	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/source/mysqlsource"
	"github.com/tailrace-io/tailrace/io/input"
	"github.com/tailrace-io/tailrace/io/internal/connector"
)

type readConfig struct {
	mysqlsource.Config
	skipTruncates bool
}

// ReadOption configures [Read] and [ReadChanges].
type ReadOption func(*readConfig)

// ReadName names the source within its pipeline, and so its progress. The default is "main". Each source of a
// pipeline needs a name of its own.
func ReadName(name string) ReadOption { return func(c *readConfig) { c.Name = name } }

// ReadMatching reads only those of the tables whose name after routing matches any of some patterns. The default is all.
func ReadMatching(patterns ...string) ReadOption {
	return func(c *readConfig) { c.Selection.Only = append(c.Selection.Only, patterns...) }
}

// ReadAwaitTables sets whether a pattern may match no table at the first start. By default that ends the run.
func ReadAwaitTables(on bool) ReadOption { return func(c *readConfig) { c.NeedsTables = !on } }

// ReadSkipTruncates sets whether [ReadChanges] passes over a TRUNCATE or DROP, whose rows the log does not name. By
// default one ends the run.
func ReadSkipTruncates(on bool) ReadOption { return func(c *readConfig) { c.skipTruncates = on } }

// ReadExclude leaves out the tables that match any of some patterns.
func ReadExclude(patterns ...string) ReadOption {
	return func(c *readConfig) { c.Selection.Exclude = append(c.Selection.Exclude, patterns...) }
}

// ReadRoutes renames tables. The first route that matches wins; by default each keeps its name.
func ReadRoutes(routes ...input.Route) ReadOption {
	return func(c *readConfig) { c.Selection.Routes = connector.Routes(c.Selection.Routes, routes) }
}

// ReadTable gives options to the tables whose name after routing matches a pattern. The first that matches wins.
// Changing a table's options has it copied again.
func ReadTable(pattern string, t input.Table) ReadOption {
	return func(c *readConfig) { c.Shapes = append(c.Shapes, connector.Shape(pattern, t)) }
}

// Bound is a place in the binlog.
type Bound struct{ bound rules.Bound }

// Latest is the end of the binlog when the run begins.
func Latest() Bound { return Bound{rules.Bound{Mode: rules.Latest}} }

// Earliest is the oldest transaction that the binlog still has.
func Earliest() Bound { return Bound{rules.Bound{Mode: rules.Earliest}} }

// AtGTID is the place after the transactions of a GTID set.
func AtGTID(set string) Bound { return Bound{rules.Bound{Mode: rules.AtGTID, GTID: set}} }

// AtFile is a transaction boundary in one of the binlog's files.
func AtFile(file string, position uint64) Bound {
	return Bound{rules.Bound{Mode: rules.AtFile, File: file, Position: position}}
}

// AtTime is a commit time. What was committed at that very time is read, at a start and at a stop.
func AtTime(t time.Time) Bound { return Bound{rules.Bound{Mode: rules.AtTime, Time: t}} }

// ReadStart starts a source that has no progress yet at a place in the binlog, with empty tables. By default it
// starts with a copy of them.
func ReadStart(b Bound) ReadOption { return func(c *readConfig) { c.Start = b.bound } }

// ReadStop ends the collections at a place in the binlog. By default they never end.
func ReadStop(b Bound) ReadOption { return func(c *readConfig) { c.Stop = b.bound } }

// ReadCopy limits the copying of tables. Each of its Parallelism is a lane, and a range is about 128 MiB by default.
func ReadCopy(limits input.Copy) ReadOption {
	return func(c *readConfig) { c.Copy = connector.Copy(limits) }
}

// ReadTimeZone sets the zone, such as "Asia/Shanghai", in which expressions see TIMESTAMP columns. The default is UTC.
func ReadTimeZone(name string) ReadOption { return func(c *readConfig) { c.Zone = name } }

// ReadSchemaFile names the output of mysqldump --no-data that holds the tables' definitions at the start. Binlog files
// need it for tables that they do not create. The worker reads the file.
func ReadSchemaFile(path string) ReadOption { return func(c *readConfig) { c.SchemaFile = path } }

// ReadHeartbeat sets how often an idle source shows that it is alive. The default is 5s. A server that misses four is
// connected to anew; a shorter interval notices that sooner, and costs the warehouse more writes.
func ReadHeartbeat(every time.Duration) ReadOption {
	return func(c *readConfig) { c.Heartbeat = every }
}

// ReadBatchSize sets the bytes of rows at which a batch is full. The source takes up to six times as much memory. The
// default is 8 MiB, but under a backlog batches grow to 32 MiB, divided among a process's sources, and so make fewer parts in ClickHouse.
func ReadBatchSize(bytes int) ReadOption { return func(c *readConfig) { c.BatchBytes = bytes } }

// ReadIgnoreCascades says whether to leave the rows that a foreign key's cascade changes as they are, and so wrong. By
// default clickhouseio.Write changes them too, and a sink or transform that cannot do that fails at the first cascade.
func ReadIgnoreCascades(ignore bool) ReadOption {
	return func(c *readConfig) { c.IgnoreCascades = ignore }
}

// ReadServerID sets the replica number under which the binlog is asked for. The default is random, above 2^31.
func ReadServerID(id uint32) ReadOption { return func(c *readConfig) { c.ServerID = id } }

// ReadNewServer accepts one server in the place of another with which it shares no history. Its identity is in the
// error that refuses it by default. Every table is then copied from it, and those that it lacks are kept as they are.
func ReadNewServer(identity string) ReadOption { return func(c *readConfig) { c.NewServer = identity } }

// ReadAcceptFilters accepts a server with binlog-do-db or binlog-ignore-db, which is refused by default. Such a server
// does not log a TRUNCATE or other DDL whose session is in a database that it filters out.
func ReadAcceptFilters(accept bool) ReadOption {
	return func(c *readConfig) { c.AcceptFilters = accept }
}
