package tailrace

// EventKind says what happened to a table.
type EventKind string

// The kinds of event.
const (
	// Create starts an empty table under Schema, in place of any with the same origin.
	Create EventKind = "create"
	// Alter gives the table a new Schema with the same key, whose columns are filled as Sources says.
	Alter EventKind = "alter"
	// Rename moves the table From another origin, and gives it Schema. Renames that follow one another in a batch
	// happen at once, so that two tables can trade names.
	Rename EventKind = "rename"
	// Truncate removes every row.
	Truncate EventKind = "truncate"
	// Drop removes the table.
	Drop EventKind = "drop"
	// BeginCopy starts a copy under Schema, and abandons any earlier one. The table's later changes belong to the
	// copy, while readers keep the rows that they had.
	BeginCopy EventKind = "begin_copy"
	// EndCopy says that the copy, with the changes since, equals the source.
	EndCopy EventKind = "end_copy"
	// Repair replaces the rows that have the keys of Keys with Rows.
	Repair EventKind = "repair"
	// Stop says that the table gets no more changes until it is copied again, and why.
	Stop EventKind = "stop"
	// Resume undoes a Stop with no copy, for a written table, whose changes have been kept meanwhile.
	Resume EventKind = "resume"
)

// Event is something that happened to a whole table.
type Event struct {
	Kind EventKind `json:"kind"`
	// Origin is the table's name at the source, after the event.
	Origin Name `json:"origin"`
	// Version is above that of every earlier change, and below that of every later one. Copied rows carry the
	// version of their BeginCopy.
	Version uint64  `json:"version"`
	Schema  *Schema `json:"schema,omitempty"`
	// Before is the schema that an Alter changes.
	Before *Schema `json:"before,omitempty"`
	// Sources has an entry for each column of an Alter's Schema.
	Sources []ColumnSource `json:"sources,omitempty"`
	From    Name           `json:"from,omitzero"`
	// Attempt names a copy.
	Attempt string `json:"attempt,omitempty"`
	// Read and Since are set on the EndCopy of a table with no key, which is read in one go: only the rows of that
	// reading count, and only the changes with versions above Since.
	Read  uint64 `json:"read,omitempty"`
	Since uint64 `json:"since,omitempty"`
	// Keys and Rows belong to a Repair. Only the key columns of Keys have meaning.
	Keys *Rows `json:"keys,omitempty"`
	Rows *Rows `json:"rows,omitempty"`
	// Incomplete says that a Create leaves out rows which the table already has at its source.
	Incomplete bool `json:"incomplete,omitempty"`
	// Missed says that the stream lacks some of the table's changes before a BeginCopy, or soon after it.
	Missed bool `json:"missed,omitempty"`
	// Replay says that a BeginCopy's rows are past changes, which are given again from the first.
	Replay bool `json:"replay,omitempty"`
	// Detached says that a Stop comes because the table is no longer wanted.
	Detached bool `json:"detached,omitempty"`
	// Reason says why a table is copied or stopped.
	Reason string `json:"reason,omitempty"`
}

// ColumnSource says what existing rows hold in a column after an Alter.
type ColumnSource struct {
	// From is the index of the column that had the values, each of which the new type holds exactly; or -1 for an
	// added column.
	From int `json:"from"`
	// Fill is the value of an added column, laid out as in a [Vector], unless it is Null.
	Fill []byte `json:"fill,omitempty"`
	Null bool   `json:"null,omitempty"`
}
