// Package deliver is the engine of every output. It shapes rows, numbers them, spreads them over lanes, repeats what
// fails, and keeps what is refused for good in a failure log. A [Destination] only knows its system.
//
// Batches are delivered one at a time, and each is settled before the next begins: every change is then either
// acknowledged, or in the failure log. Only after that is progress recorded. Within a batch, the changes to one key of
// the destination take one lane, in order.
//
// A row's own version cannot fence a destination: a fill's rows have old ones, a difference's share one, and a new
// pipeline starts low. So each table's changes are counted instead, from the clock's nanoseconds at the time that the
// output began or was last filled again. The count is recorded with the source's cursor, and a table's changes come in
// one order however they are cut into batches, so a replay repeats the numbers. The clock runs far faster than the
// count, so a refill or a new pipeline starts above all that was sent before.
//
// A record leaves the failure log before a newer change to its key is sent. That change is behind no recorded
// progress, so it cannot be lost, and a retry never finds a record that would overwrite it.
package deliver

import (
	"context"
	"errors"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// Spec describes a destination. It travels with a job as JSON, so it holds no secret.
type Spec interface {
	// Validate reports all problems together, without connecting.
	Validate() error
	// Endpoints lists whatever has a secret, so that a cluster is refused one that only this process knows.
	Endpoints() []endpoint.Endpoint
	// Defaults gives the pace where the options leave it open.
	Defaults() Pace
	// Open returns the destination for one generation of one stream. It does not connect yet.
	Open(env Env) (Destination, error)
}

// SingleLane is a [Spec] that cannot be given more than one lane.
type SingleLane interface {
	// NoLanes says why.
	NoLanes() error
}

// CheckLanes returns an error if a destination cannot have so many.
func CheckLanes(to Spec, lanes int) error {
	if single, ok := to.(SingleLane); ok && lanes > 1 {
		return single.NoLanes()
	}
	return nil
}

// Env is what a destination is opened with.
type Env struct {
	// Store stays open for as long as the destination does.
	Store      *progress.Store
	Stream     string
	Generation uint64
	// From is the version of the stream's recorded position.
	From uint64
	// Lanes is the most calls of Send that run at once.
	Lanes int
	Zone  *time.Location
}

// Destination is the part of an output that knows its system. Its methods are called one at a time, and never during a
// Send.
//
// An error of any method here is reported, and the call is repeated after a growing pause, or after that of a [Later].
// One that wraps flow.ErrHalt stops the output until the next run. A context ends soon after the run is asked to stop.
type Destination interface {
	// Table prepares for rows of a schema, which is shaped already. It is called when a table is announced, even an
	// empty one, before its first rows in each generation, and whenever its schema changes.
	Table(ctx context.Context, schema *tailrace.Schema) (Table, error)
	Close()
}

// Table takes the changes of one schema.
type Table interface {
	// AppendKey appends what identifies the thing that a row is written to, such as index, routing and id. It does no
	// I/O. An update that changes it becomes a Delete and an Insert. The scheduler mod goes by the digits at its end.
	//
	// Rows with an empty key identify nothing: they keep their table's order, and none supersedes another. After an
	// error the row goes to the failure log, unless it is being deleted.
	AppendKey(dst []byte, rows *tailrace.Rows, row int) ([]byte, error)

	// Send writes some changes, in order where their keys are equal, and returns how many of the first are settled:
	// acknowledged, or given a Refusal. That is all of them, unless there is an error; the lane's next call then has
	// exactly the rest. After an error that wraps [ErrRefused] the rest comes in halves instead, until one change is
	// left to blame. Calls with different lanes run side by side.
	Send(ctx context.Context, lane int, changes []Change) (settled int, err error)
}

// Change is one thing to write. The changes of one Send share their Rows, and there may be several for one key.
type Change struct {
	// Op is Insert, UpdateAfter or Delete. An Insert may find its key taken, and a Delete may find nothing.
	Op   tailrace.Op
	Rows *tailrace.Rows
	// Row is the new image, or the old one of a Delete. Before is the old image of an update, or -1.
	Row, Before int
	// Key is what AppendKey gave.
	Key []byte
	// Version is below 2^62, rises with each change of one table, and is the same in a replay or a retry. Those of
	// different tables cannot be compared, but all start above whatever was sent before a refill or a reset.
	Version uint64
	// Commit is the change's transaction. An Existing row comes from a fill, and has the time at which it was read.
	Commit   *tailrace.Commit
	Existing bool
	// Retry is 0 at first, and differs each time that the change is sent from the failure log.
	Retry uint64

	// Refusal is set by Send for a change that sending again cannot deliver. It gives the cause and the remedy.
	Refusal error
}

// ErrRefused marks an error for which some change of a Send is to blame, where the destination cannot tell which.
var ErrRefused = errors.New("refused")

// Later is an error after which no lane sends for some time.
type Later struct {
	Err   error
	After time.Duration
}

func (l *Later) Error() string { return l.Err.Error() }

// Unwrap returns the cause.
func (l *Later) Unwrap() error { return l.Err }

// Serial is a [Table] whose rows may depend on one another across keys.
type Serial interface {
	// Serial reports whether all of its changes must take one lane, in order.
	Serial() bool
}

// Follower is a [Destination] that wants to know how tables change.
type Follower interface {
	// Follow takes a batch's events, with shaped schemas and sources, after its rows and before Table hears of them.
	// From is the version of the position at which the batch starts. A replay repeats the call.
	Follow(ctx context.Context, from uint64, events []tailrace.Event) error
}

// Sweeper is a [Destination] that can remove what should not be there. During a refill the engine notes
// each key that it sends. Once all tables are refilled it calls Scan, and then Remove for what it did not
// send. After an error or a crash it starts again with Scan.
type Sweeper interface {
	// Scan calls found for each thing that the targets of some tables hold, with its key as AppendKey would give it,
	// and a handle by which to remove it. Neither is kept beyond the call.
	Scan(ctx context.Context, tables []Table, found func(key, handle []byte) error) error
	// Remove takes some handles, and a version above those from before the refill and below all later ones.
	Remove(ctx context.Context, handles [][]byte, version uint64) error
}

// Watched is a [Destination] whose targets can be removed or replaced behind its back, with all that they were sent.
type Watched interface {
	// Identities returns those of the targets that have been prepared or written to since the last call, and of any that
	// it can look up among some others. That of a missing one is empty.
	Identities(ctx context.Context, others []string) (map[string]string, error)
}
