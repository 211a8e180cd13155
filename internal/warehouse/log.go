package warehouse

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// A changelog belongs to a name. Its writer inserts records, then the table's rows, and then the progress that
// publishes them, so that whatever is in the table has its record.
//
// A record that was not published is never deleted or overwritten. It carries the number of its pass, and a pass that
// was broken off, by a crash or otherwise, is simply not published beyond its last complete transaction. Such records
// are also what takes the table back to its published state, for a difference or a read as of a BSN.
//
// Records are never altered either. Each change of schema starts a segment, in a table of its own.

// Log is the large part of a changelog's state.
type Log struct {
	Name   tailrace.Name `json:"name"`
	ID     string        `json:"id"`
	Shards int           `json:"shards"`
	// Rows is the table that the records lead to, or nil where they lead to no rows and no table.
	Rows     *Storage   `json:"rows,omitempty"`
	Segments []*Segment `json:"segments"`
	// Broken says that it can no longer be kept exact, and must start anew.
	Broken string `json:"broken,omitempty"`
	// Viewless says that a table has the name of its view.
	Viewless bool `json:"viewless,omitempty"`
	// Options are those in force. They are Enabled where the table's own entry asks for the changelog.
	Options rules.Changelog `json:"options,omitzero"`
	// Begun is when it began. The first release did not record that.
	Begun time.Time `json:"begun,omitzero"`
	// Left is when the configuration stopped giving them, if it has.
	Left time.Time `json:"left,omitzero"`
	// Erasures counts the times that values were erased from its records, which no record tells another pipeline.
	Erasures int `json:"erasures,omitempty"`
}

// Segment holds the records of one schema.
type Segment struct {
	*Storage
	// First is its first BSN, or 0 while it is being made.
	First uint64 `json:"first,omitempty"`
	// Sources says how the rows of the segment before become its own. Without them it starts an era: the records before
	// it have deleted every row.
	Sources []tailrace.ColumnSource `json:"sources,omitempty"`
	// Show gives each field of its era's last segment, as an expression over its own.
	Show []string `json:"show"`
	// Tiers says where its table lies.
	Tiers rules.Tiering `json:"tiers,omitzero"`
}

// Head is the small part of a changelog's state. The warehouse's own views read it too.
type Head struct {
	ID       string `json:"id"`
	Database string `json:"database"`
	Table    string `json:"table"`
	// Min is the first BSN that has not expired, and Max the last that is published.
	Min uint64 `json:"min"`
	Max uint64 `json:"max"`
	// Lasts gives, for each of Passes, its last complete BSN. The next pass goes on from there.
	Passes []uint64 `json:"passes"`
	Lasts  []uint64 `json:"lasts"`
	// Through is the version up to which changes are complete.
	Through uint64 `json:"through"`
	// Floor is the highest version that the table had when the log began. Below it, some rows may lack their record.
	Floor uint64 `json:"floor,omitempty"`
}

// last returns the last BSN that is complete. It is published unless a journal is being carried out.
func (h *Head) last() uint64 {
	if len(h.Lasts) == 0 {
		return h.Max
	}
	return h.Lasts[len(h.Lasts)-1]
}

// lastOf returns the last complete BSN of a pass, or 0.
func (h *Head) lastOf(pass uint64) uint64 {
	if i := slices.Index(h.Passes, pass); i >= 0 {
		return h.Lasts[i]
	}
	return 0
}

func (h *Head) advance(pass, bsn, version uint64) {
	if n := len(h.Passes); n == 0 || h.Passes[n-1] != pass {
		h.Passes, h.Lasts = append(h.Passes, pass), append(h.Lasts, 0)
	}
	h.Lasts[len(h.Lasts)-1], h.Through = bsn, max(h.Through, version)
}

// startVersion returns the Through of a log that starts with a table at some version. The versions of upserts are in
// no order, and none of their records reaches the table before it is complete.
func startVersion(s *Storage, version uint64) uint64 {
	if s.Schema.Upserts {
		return math.MaxUint64
	}
	return version
}

// The causes of a transaction in a changelog, beside 0 for one of the source's.
const (
	causeDifference = 1
	// causeTruncate is TRUNCATE or DROP.
	causeTruncate = 2
)

// BinlogName returns the name of the view of a table's changelog.
func BinlogName(table tailrace.Name) tailrace.Name { return suffixed(table, "$binlog") }

func newSegment(s *Storage, sources []tailrace.ColumnSource) *Segment {
	stored := &Storage{ID: newID(), Schema: s.Schema, Zone: s.Zone, Union: s.Union, Wide: s.Wide, Fitted: s.Fitted}
	stored.Table = tailrace.Name{Database: progress.Database, Table: "log_" + stored.ID}
	stored.Layout.Types = s.Layout.Types
	return &Segment{Storage: stored, Sources: sources, Show: stored.segmentValues()}
}

// segmentValues returns the names that a storage's fields have in a segment, where no source column can collide with
// one of the segment's own.
func (s *Storage) segmentValues() []string { return numbered("f%d", len(s.dataFields())) }

// neutral returns the names that a storage's fields have in the queries of this package.
func (s *Storage) neutral() []string { return numbered("`$c%d`", len(s.dataFields())) }

// storedValues returns the names of a storage's fields.
func (s *Storage) storedValues() (names []string) {
	for _, f := range s.dataFields() {
		names = append(names, f.quoted())
	}
	return names
}

func numbered(format string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf(format, i)
	}
	return names
}

// keyOf returns those of the values, one for each field, that make up the key.
func (s *Storage) keyOf(values []string) (key []string) {
	fields := s.dataFields()
	for _, f := range s.keyFields() {
		key = append(key, values[slices.Index(fields, f)])
	}
	return key
}

// matchKey is keyOf for either side of an IN, which would match no key that has a NULL.
func (s *Storage) matchKey(values []string) string { return s.nullSafe(s.keyOf(values)) }

// nullSafe returns a list that is never NULL, and is equal for equal keys, given a value for each of the keyFields.
func (s *Storage) nullSafe(key []string) string {
	var values []string
	for i, f := range s.keyFields() {
		values = append(values, f.nullSafe(key[i])...)
	}
	return strings.Join(values, ", ")
}

// alike reports whether two storages have the same columns, key and dates, so that one segment serves both.
func (s *Storage) alike(o *Storage) bool {
	return slices.Equal(s.Columns(), o.Columns()) && slices.Equal(s.Schema.Key, o.Schema.Key) && s.Fitted == o.Fitted
}

// Current returns the last segment.
func (l *Log) Current() *Segment { return l.Segments[len(l.Segments)-1] }

// era returns the segments that are linked with the one at an index.
func (l *Log) era(i int) []*Segment {
	first, end := i, i+1
	for first > 0 && l.Segments[first].Sources != nil {
		first--
	}
	for end < len(l.Segments) && l.Segments[end].Sources != nil {
		end++
	}
	return l.Segments[first:end]
}

// converted returns values for the fields of one storage, given those for another's and how they are derived.
func converted(from *Storage, values []string, derived []derivation) []string {
	fields, out := from.dataFields(), make([]string, len(derived))
	for i, d := range derived {
		out[i] = d.value
		if d.from.name == "" {
			continue
		}
		out[i] = values[slices.Index(fields, d.from)]
		if d.from.typ != d.typ {
			out[i] = cast(out[i], d.typ)
		}
		if d.mend != nil {
			out[i] = d.mend(out[i], values[slices.Index(fields, d.raw)])
		}
	}
	return out
}

// Pin is the record by which a stream that reads changelogs holds back their expiry.
type Pin struct {
	Tables []string `json:"tables"`
}

// PinPrefix starts the key of a Pin, which the stream's name ends.
const PinPrefix = "pin/"

// ReaderCursor is the checkpoint of a stream that reads changelogs.
type ReaderCursor struct {
	// Logs says how far it has read each, by the table's name.
	Logs map[string]ReaderPlace `json:"logs"`
}

// ReaderPlace is a transaction boundary in one changelog.
type ReaderPlace struct {
	Log string `json:"log"`
	BSN uint64 `json:"bsn"`
	// Segment is the one whose schema was last announced.
	Segment string `json:"segment,omitempty"`
	// Snapshot is set until the rows as of BSN have been read.
	Snapshot *Snapshot `json:"fill,omitempty"`
	// Gone says that the records up to BSN have deleted the table, so that its log may end.
	Gone bool `json:"gone,omitempty"`
	// Count numbers the changes of a table with no key.
	Count uint64 `json:"count,omitempty"`
	// Erasures is the changelog's count of those when a layer was built from it.
	Erasures int `json:"erasures,omitempty"`
}

// Snapshot is a table that holds another's rows as of a BSN, and how far it has been read.
type Snapshot struct {
	Storage *Storage `json:"storage,omitempty"`
	After   uint64   `json:"after,omitempty"`
	// Parts sums up those of its clone, if it has one.
	Parts string `json:"parts,omitempty"`
}
