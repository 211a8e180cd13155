// Package formats turns rows into messages and back, as Debezium, Canal, Maxwell and syncer write them.
//
// Values are written as those programs write them, so that their consumers work. What the formats have no room for
// goes where such consumers do not look: into the headers of a [Message], and the parameters of Debezium's schema.
//
// Avro is Debezium's envelope in other bytes, so it is translated to and from that JSON, and has no rules of its own.
package formats

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
)

// The formats.
const (
	Debezium = "debezium"
	Avro     = "avro"
	Canal    = "canal"
	Maxwell  = "maxwell"
	Syncer   = "syncer"
)

// Names lists the formats.
var Names = []string{Debezium, Avro, Canal, Maxwell, Syncer}

// Check returns an error unless a text names a format.
func Check(format string) error {
	if !slices.Contains(Names, format) {
		return fmt.Errorf("the format %q is unknown: use one of %s", format, strings.Join(Names, ", "))
	}
	return nil
}

// Enveloped reports whether a format has Debezium's envelope.
func Enveloped(format string) bool { return format == Debezium || format == Avro }

// Message is one record of a topic. A nil Value is a tombstone, and a nil Key stands for a table that has none.
type Message struct {
	Key, Value []byte
	// Time is Kafka's own, of a message that has been read.
	Time time.Time
	// The rest are headers, which are nil where they are absent.
	//
	// Version is the change's, in decimal.
	Version []byte
	// Exact is a JSON object with MySQL's text for the values that the format cannot carry, such as zero dates. It is
	// about the new row, or the old one of a delete.
	Exact []byte
	// Table is a JSON array of the database and the table of a tombstone.
	Table []byte
	// Debezium gives an update of a key as a delete with the NewKey, and an insert with the OldKey.
	OldKey, NewKey []byte
}

// History is what a writer knows of how a table's columns came about. Readers use it to carry ALTERs out on the rows
// that they have, in whatever order they meet the schemas.
type History struct {
	// Lineage names the writer's record of the table, within which IDs mean the same. Since rises with each change.
	Lineage int64  `json:"lineage"`
	Since   int64  `json:"since"`
	Columns []Past `json:"columns"`
}

// Past is the history of one column.
type Past struct {
	Name string `json:"name"`
	// ID stays the same when the column is renamed, and is new when it is dropped and added again.
	ID string `json:"id"`
	// Fill is the [Text] of what rows from before the column hold in it, or nil for NULL.
	Fill []byte `json:"fill"`
}

// Declared is what the user says of a table whose messages do not.
type Declared struct {
	Key []string `json:"key,omitempty"`
	// Types are in MySQL's words, by column.
	Types map[string]string `json:"types,omitempty"`
	// Renamed gives the first name of each column that has had another.
	Renamed map[string]string `json:"renamed,omitempty"`
}

// Stamp places a message among those of other partitions, as well as the message allows.
type Stamp struct {
	// Time is the source's, in microseconds. For a message with our version it is a number that only rises.
	Time uint64 `json:"time,omitempty"`
	// Server and Place are the binlog's server, and its file's number above the position. PostgreSQL's Place is the LSN.
	Server uint64 `json:"server,omitempty"`
	Place  uint64 `json:"place,omitempty"`
}

// Before reports whether s is known to come before o. The binlog knows better than the clock, unless it is another
// one, as after a failover or a reset.
func (s Stamp) Before(o Stamp) bool {
	const minute = 60e6
	sameLog := s.Server == o.Server || s.Server == 0 || o.Server == 0
	if s.Place != 0 && o.Place != 0 && sameLog && max(s.Time, o.Time)-min(s.Time, o.Time) < minute {
		return s.Place < o.Place
	}
	return s.Time < o.Time
}

// Shape is the columns of a message. It is shared, and never changed once made.
type Shape struct {
	Fields []Field
	Key    []int
	// Complete says that the table had no other columns.
	Complete bool
	// Lineage is that of the writer's [History], or 0.
	Lineage int64
}

// Field is one column of a [Shape].
type Field struct {
	// Column has no Kind where the message shows only a NULL.
	tailrace.Column
	ID   string
	Fill []byte
	// Guessed says that the Kind is only that of the JSON value, and Vouched that the user has declared the ID.
	Guessed, Vouched bool

	wire wire
	// scale is that of a decimal on the wire.
	scale int
	// members are those of an ENUM or a SET that comes as a number.
	members []string
	// endless says that a date may be infinite, as in PostgreSQL.
	endless bool
	// zone is that in which a TIMESTAMP is written as text.
	zone *time.Location
}
