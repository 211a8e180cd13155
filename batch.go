package tailrace

import "time"

// Batch is a consecutive stretch of one stream, or a part of a table's copy. Its Events happen after its Rows;
// with neither, it only moves the position on. A transform must pass on every batch, even one that it has emptied,
// since a sink takes a missing one for lost data.
type Batch struct {
	// Stream is the name of the source.
	Stream string `json:"stream"`
	// Generation rises each time the stream is opened, and Seq counts that opening's batches from 0.
	Generation uint64 `json:"generation"`
	Seq        uint64 `json:"seq"`
	// From and To are the last transaction boundaries before the batch and within it.
	From Position `json:"from"`
	To   Position `json:"to"`
	// Partial says that the batch ends with rows of a transaction that later batches complete.
	Partial bool `json:"partial,omitempty"`
	// PartialTime is when that transaction was committed, and PartialBSN its number in a changelog.
	PartialTime time.Time `json:"partial_time,omitzero"`
	PartialBSN  uint64    `json:"partial_bsn,omitempty"`
	// Watermark, where a source can vouch for one, is a time before which nothing in a later batch was committed.
	Watermark time.Time `json:"watermark,omitzero"`
	// CaughtUp says that the source had nothing more to give, and Ended that it has reached its last position.
	CaughtUp bool `json:"caught_up,omitempty"`
	Ended    bool `json:"ended,omitempty"`

	// Rows has an entry for each table that changed.
	Rows []*Rows `json:"-"`
	// Commits lists the transactions that end in this batch and changed rows.
	Commits []Commit `json:"-"`
	// Cascades stands for further changes of the batch, which the source has not logged.
	Cascades []Cascade `json:"cascades,omitempty"`
	// Omissions lists the changes that lack some values.
	Omissions []Omission `json:"omissions,omitempty"`
	// Tears lists the tables of which the source could give only a part of a transaction.
	Tears  []Tear  `json:"tears,omitempty"`
	Events []Event `json:"events,omitempty"`

	// Checkpoint is what the source needs, beside To, to resume. A sink records it, unread, with its progress.
	Checkpoint Checkpoint `json:"checkpoint,omitzero"`
	// Copy is set where Rows come from a table's copy. Such batches have no position, and no order among lanes.
	Copy *CopyPart `json:"copy,omitempty"`
}

// Commit describes one transaction: it made the changes with versions up to Version, after the one before it.
type Commit struct {
	Version uint64
	Time    time.Time
	// BSN is its number in the changelog that it was read from, if any.
	BSN uint64
}

// Omission says that a source has left some values out of an upsert, because they stay as they were. A sink must take them
// from the row that it has.
type Omission struct {
	Origin  Name     `json:"origin"`
	Version uint64   `json:"version"`
	Columns []string `json:"columns"`
	// OldKey, where the change has moved its row, has the cells of the key that it had.
	OldKey [][]byte `json:"old_key,omitempty"`
}

// Tear says that a table's changes after a version do not add up to transactions. It gets no more until an event has
// stopped it, dropped it or begun a copy.
type Tear struct {
	Origin Name   `json:"origin"`
	After  uint64 `json:"after"`
}

// Checkpoint is the private state of a source.
type Checkpoint struct {
	// Cursor is small, and comes with every batch.
	Cursor []byte `json:"cursor,omitempty"`
	// Tables may be large, and comes only when it has changed.
	Tables []byte `json:"tables,omitempty"`
}

// CopyPart places a batch within a copy. A copy is cut into slices that are read side by side, and a slice is read
// range by range. A range counts as done only when all of its batches have been written.
type CopyPart struct {
	// Attempt is that of the BeginCopy event.
	Attempt string `json:"attempt"`
	Slice   string `json:"slice"`
	// Range counts the ranges of the slice, from 1.
	Range uint64 `json:"range"`
	// Read identifies one reading of the range. The batch's Seq counts from 0 within it.
	Read uint64 `json:"read"`
	// Done is set on the last batch of a range. It is private to the source; a sink records it for the slice.
	Done []byte `json:"done,omitempty"`
}
