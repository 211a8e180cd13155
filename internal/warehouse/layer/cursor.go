package layer

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// State is what is being done with a layer.
type State string

// The states of a layer. One that is Waiting is built as soon as its inputs are current.
const (
	Waiting  State = "waiting"
	Building State = "building"
	Live     State = "live"
	Stopped  State = "stopped"
)

// cursor is a unit's checkpoint.
type cursor struct {
	// Logs says how far each input has been read, which also holds back the expiry of its records.
	warehouse.ReaderCursor
	// Digest is that of the definition, and Plan the fingerprint of the plan, that the table was built for.
	Digest string `json:"digest"`
	Plan   string `json:"plan,omitempty"`
	State  State  `json:"state"`
	// Indexes are the further unique indexes of its inputs. KeyByIndex says that a build may take the key from those, which it
	// may not for a definition that a release without them has built.
	Indexes    []catalog.Unique `json:"indexes,omitempty"`
	KeyByIndex bool             `json:"key_by_index,omitempty"`
	// Labels are the members of its inputs' ENUM and SET columns.
	Labels []catalog.Labels `json:"labels,omitempty"`
	// Reason says why it is built or has stopped.
	Reason string `json:"reason,omitempty"`
	// Fault is about a row that cannot be computed, for which it is held.
	Fault string `json:"fault,omitempty"`

	// Step is the last that it has run or passed over, and Ran the last that it has run. Gaps holds the first and the
	// last of each stretch that it has passed over.
	Step uint64      `json:"step"`
	Ran  uint64      `json:"ran,omitempty"`
	Gaps [][2]uint64 `json:"gaps,omitempty"`
	// Refused is the last step of which the warehouse may have refused rows.
	Refused uint64 `json:"refused,omitempty"`
	// Time is that of the step Ran.
	Time time.Time `json:"time,omitzero"`
	// Clock is what the query's clock shows where Logs are, if it reads one.
	Clock time.Time `json:"clock,omitzero"`
	// Want asks the sequencer for a step of at least that number.
	Want uint64 `json:"want,omitempty"`

	// Refreshed is when a query in ClickHouse's SQL last ended.
	Refreshed time.Time `json:"refreshed,omitzero"`

	// Build names the last build, Built is its step, and Builds counts those that were begun.
	Build  string `json:"build,omitempty"`
	Built  uint64 `json:"built,omitempty"`
	Builds int    `json:"builds,omitempty"`
	// Read and Total count the input rows of a build, and Bytes is the size of the state.
	Read  uint64 `json:"read,omitempty"`
	Total uint64 `json:"total,omitempty"`
	Bytes uint64 `json:"bytes,omitempty"`
}

func decodeCursor(stream string, data []byte) (c cursor, _ error) {
	if len(data) > 0 {
		if err := json.Unmarshal(data, &c); err != nil {
			return c, progress.Damaged(progress.StreamKey(stream), err)
		}
	}
	return c, nil
}

// cursorRecord is what others need of a unit's [progress.Stream].
type cursorRecord struct {
	Cursor cursor `json:"source"`
}

// recall returns a unit's recorded cursor, which has no state before its first batch. What it points to is shared.
func recall(view *progress.View, stream string) (cursor, error) {
	recorded, err := progress.Decode[cursorRecord](view.Get(progress.StreamKey(stream)))
	if err != nil {
		return cursor{}, err
	}
	return recorded.Cursor, nil
}

// rebuildAtStart says why a unit that begins with this cursor is built, or returns "".
func (c *cursor) rebuildAtStart(u *Unit) string {
	switch {
	case c.State == "":
		return "first build"
	case c.Digest != u.digest():
		return "its definition has changed"
	case c.State == Stopped:
		return "it had stopped"
	case c.State != Live:
		return cmp.Or(c.Reason, "its build was cut short")
	}
	return ""
}

// passOver notes that the steps up to one are not run.
func (c *cursor) passOver(through uint64) {
	if through <= c.Step {
		return
	}
	if n := len(c.Gaps); n > 0 && c.Gaps[n-1][1] == c.Step {
		c.Gaps[n-1][1] = through
	} else {
		c.Gaps = append(c.Gaps, [2]uint64{c.Step + 1, through})
	}
	c.Step = through
}

// passedOver reports whether a step that is still kept, and is not after Step, was not run.
func (c *cursor) passedOver(n uint64) bool {
	return slices.ContainsFunc(c.Gaps, func(gap [2]uint64) bool { return gap[0] <= n && n <= gap[1] })
}
