package progress

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/state/kvfile"
)

// Stream is the small record that a stream's writer renews with every batch.
type Stream struct {
	Run      string            `json:"run"`
	Position tailrace.Position `json:"position"`
	CaughtUp bool              `json:"caught_up,omitempty"`
	Ended    bool              `json:"ended,omitempty"`
	// CaughtUpAt is when a batch that was CaughtUp was last recorded, in any run.
	CaughtUpAt time.Time `json:"caught_up_at,omitzero"`
	// Watermark is a time before which the source has committed nothing that is still to be written.
	Watermark time.Time `json:"watermark,omitzero"`
	// Busy says that the writer has not finished carrying out the events before Position.
	Busy bool `json:"busy,omitempty"`
	// Source and Sink are private to the two.
	Source json.RawMessage `json:"source,omitempty"`
	Sink   json.RawMessage `json:"sink,omitempty"`
}

// CommitDelay is the longest that a commit is taken to need, after the time that it bears, to reach its log.
const CommitDelay = 2 * time.Second

// StreamAfter returns the record of a batch's stream once that is written, without the sink's part.
func (s *Store) StreamAfter(b *tailrace.Batch) Stream {
	next := Stream{Run: s.Run, Position: b.To, CaughtUp: b.CaughtUp, Ended: b.Ended, Source: b.Checkpoint.Cursor}
	next.Watermark = b.Watermark
	if b.Watermark.IsZero() && b.CaughtUp && len(b.Rows) == 0 && b.To.File == "" { // of a source that cannot vouch for one
		next.Watermark = time.Now().Add(-CommitDelay)
	}
	if b.CaughtUp {
		next.CaughtUpAt = time.Now()
	} else if last, err := Decode[Stream](s.Cached().Get(StreamKey(b.Stream))); err == nil {
		next.CaughtUpAt = last.CaughtUpAt
	}
	return next
}

// Tables is the large record of a stream, which is written with [Stream] only when it has changed.
type Tables struct {
	Source json.RawMessage `json:"source,omitempty"`
	Sink   json.RawMessage `json:"sink,omitempty"`
}

// StreamKey is the key of a stream's [Stream].
func StreamKey(stream string) string { return "stream/" + stream }

// TablesKey is the key of a stream's [Tables].
func TablesKey(stream string) string { return "tables/" + stream }

// CopyPrefix starts the keys of a stream's copies.
func CopyPrefix(stream string) string { return "copy/" + stream + "/" }

// CopyKey is the key of a part of a copy.
func CopyKey(stream, attempt, part string) string { return CopyPrefix(stream) + attempt + "/" + part }

func generationKey(stream string) string { return "generation/" + stream }

// Revision returns the revision of a generation's nth write.
func Revision(generation, n uint64) uint64 { return generation<<36 | n }

// Streams returns the names of the streams that have progress.
func (v *View) Streams() []string {
	var names []string
	for _, r := range v.Under(StreamKey("")) {
		names = append(names, strings.TrimPrefix(r.Key, StreamKey("")))
	}
	return names
}

// Stream returns the two records of a stream, which are empty before its first batch.
func (v *View) Stream(name string) (*Stream, *Tables, error) {
	stream, err := Decode[Stream](v.Get(StreamKey(name)))
	if err != nil {
		return nil, nil, err
	}
	tables, err := Decode[Tables](v.Get(TablesKey(name)))
	return stream, tables, err
}

// Generation returns the number of times that a stream has been claimed.
func (v *View) Generation(stream string) uint64 {
	if r := v.Get(generationKey(stream)); r != nil {
		return r.Revision
	}
	return 0
}

// CheckFirst returns an error if the first batch that a sink is given cannot follow what is recorded of its stream, however
// often the job starts again. That befalls batches which come from no source with this progress.
func (v *View) CheckFirst(b *tailrace.Batch) error {
	record, claimed := v.Get(StreamKey(b.Stream)), v.Generation(b.Stream)
	recorded, err := Decode[Stream](record)
	switch {
	case err != nil:
		return err
	case record != nil && record.Revision > Revision(b.Generation, 0) && claimed <= b.Generation:
		return fmt.Errorf("generation %d of the stream %s %w, so its progress would not be recorded, and a table would part from its changelog; "+
			"give each sink a source of its own with the same progress, and batches of your own a higher Generation in each run",
			b.Generation, b.Stream, errWritten)
	case claimed == 0 && b.From.Version == 0 && recorded.Position.Version > 0:
		return fmt.Errorf("the stream %s %w up to version %d, and its batches start from the beginning; give Read and Write the same progress",
			b.Stream, errWritten, recorded.Position.Version)
	}
	return nil
}

var errWritten = errors.New("has been written before")

// ErrReplaced says that another run, or another worker of this one, has taken over.
var ErrReplaced = errors.New("another run or worker has taken over")

// Claim starts a new generation of a stream, and returns the view that it starts from. No later write of an earlier
// generation is ever seen.
//
// The generation is raised before the records are read. A writer records what DDL it is about to send, and only then
// checks the generation. So either it stops, or the view holds its DDL.
func (s *Store) Claim(ctx context.Context, stream string) (generation uint64, _ *View, _ error) {
	v, err := s.View(ctx, 0)
	if err != nil {
		return 0, nil, err
	}
	if err := s.holds(v, stream); err != nil {
		return 0, nil, err
	}
	generation = v.Generation(stream) + 1
	// The value is the same each time, since a claim that seemed to fail may yet arrive after its repetition.
	claim := NewRecord(generationKey(stream), generation, s.Run+" "+thisProcess)
	if err := s.Put(ctx, claim); err != nil {
		return generation, nil, err
	}
	if v, err = s.View(ctx, 0); err != nil {
		return generation, nil, err
	}
	if err := s.holds(v, stream); err != nil {
		return generation, nil, err
	}
	if won := v.Get(claim.Key); won == nil || string(won.Value) != string(claim.Value) {
		return generation, nil, fmt.Errorf("stream %s: %w", stream, ErrReplaced)
	}
	var rewritten []*Record
	for _, key := range []string{StreamKey(stream), TablesKey(stream)} {
		r := &Record{Key: key, Revision: Revision(generation, 0), Value: []byte("{}")}
		if old := v.Get(key); old != nil {
			r.Value = old.Value
		}
		rewritten = append(rewritten, r)
	}
	return generation, v, s.Put(ctx, rewritten...)
}

// Owns returns ErrReplaced if, at most maxAge ago, a stream had a later generation or the pipeline another run.
func (s *Store) Owns(ctx context.Context, stream string, generation uint64, maxAge time.Duration) error {
	v, err := s.View(ctx, maxAge)
	if err != nil {
		return err
	}
	if lease, err := Decode[Lease](v.Get(leaseKey)); err != nil {
		return err
	} else if lease.Run != s.Run || v.Generation(stream) > generation {
		return fmt.Errorf("stream %s: %w", stream, ErrReplaced)
	}
	return nil
}

// Final reports whether an error means that this run must not go on, however long it waits.
func Final(err error) bool {
	return errors.Is(err, ErrReplaced) || errors.Is(err, ErrRunning) || errors.Is(err, ErrFormat) || errors.Is(err, errDamaged) ||
		errors.Is(err, kvfile.ErrDamaged) || errors.Is(err, ErrWentBack) || errors.Is(err, errWritten) ||
		errors.Is(err, ErrOtherShards) || errors.Is(err, errService)
}

// Unrecorded is more than a writer's versions can be ahead of the one that it has recorded.
const Unrecorded = 1 << 44
