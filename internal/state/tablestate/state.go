// Package tablestate holds what every kind of source records of a table, and the ways from one state to another.
//
// A table starts live if it is seen being created, and copying otherwise. A fault that a copy mends takes it back to
// copying, and any other stops it. Each way returns the event that tells the sink of it, to which the source adds a
// version. What leads to each way is the source's own business.
package tablestate

import (
	"fmt"
	"time"

	"github.com/tailrace-io/tailrace"
)

// State is what is being done with a table.
type State string

// The states of a table.
const (
	Live    State = "live"
	Copying State = "copying"
	Stopped State = "stopped"
	// Dropping is a table that the server no longer has, and that goes when the reader has caught up with that.
	Dropping State = "dropping"
	// Detached is a table that is no longer replicated. The destination keeps it as it was.
	Detached State = "detached"
)

// Followed reports whether a table in this state takes changes.
func (s State) Followed() bool { return s == Live || s == Copying }

// Settled reports whether a table in this state has nothing left to wait for.
func (s State) Settled() bool { return s == Live || s == Detached }

// MissingReason is why a table is detached that the server which has taken over does not have.
const MissingReason = "the source's new server lacks it, so it is kept as it was"

// LeftReason is why the warehouse asks for a table again whose source has come back into the configuration.
const LeftReason = "it had left the configuration"

// ErasedReason is why it asks for one that has had columns which are now hidden.
const ErasedReason = "values that are now hidden have been erased from it"

// PausedReason is why a table is stopped that someone has paused, and ResumedReason why it is then copied.
const (
	PausedReason  = "it is paused; tailrace resume copies it again"
	ResumedReason = "it has been resumed"
)

// Status is the part of a table's record that is the same for all sources, which embed it.
type Status struct {
	Origin tailrace.Name `json:"origin"`
	Target tailrace.Name `json:"target"`
	State  State         `json:"state"`
	// Reason says why it is copied, stopped or detached.
	Reason string `json:"reason,omitempty"`
	// Hold keeps a stopped table stopped until resync. Otherwise the next run tries again.
	Hold bool `json:"hold,omitempty"`
	// Paused says that it is held so because someone asked for that.
	Paused bool `json:"paused,omitempty"`
	// Missing says that the server which has taken over did not have it. It is then detached, and never dropped for that.
	Missing bool `json:"missing,omitempty"`
	// Published says that readers have seen its rows, so that a further copy is one made again.
	Published bool `json:"published,omitempty"`
	// Options sums up what shapes its rows.
	Options string `json:"options,omitempty"`
	// Copies counts the copies that were begun. Attempt names the one in progress, or that its rows came from.
	Copies  int    `json:"copies,omitempty"`
	Attempt string `json:"attempt,omitempty"`
	// Exact is when that copy began, or the table was created. It is zero where neither was seen.
	Exact time.Time `json:"exact,omitzero"`
}

func (s *Status) enter(state State, reason string) {
	s.State, s.Reason, s.Hold, s.Paused = state, reason, false, false
}

// Create makes the table live and empty.
func (s *Status) Create(schema *tailrace.Schema) tailrace.Event {
	s.enter(Live, "")
	s.Published, s.Missing, s.Attempt = true, false, ""
	return tailrace.Event{Kind: tailrace.Create, Origin: s.Origin, Schema: schema}
}

// BeginCopy starts a copy, in place of any that is in progress.
func (s *Status) BeginCopy(schema *tailrace.Schema, attempt, reason string) tailrace.Event {
	s.enter(Copying, reason)
	s.Missing, s.Attempt, s.Exact = false, attempt, time.Now()
	s.Copies++
	return tailrace.Event{Kind: tailrace.BeginCopy, Origin: s.Origin, Schema: schema, Attempt: attempt, Reason: reason}
}

// EndCopy makes the table live, with the rows of its copy.
func (s *Status) EndCopy() tailrace.Event {
	s.enter(Live, "")
	s.Published = true
	return tailrace.Event{Kind: tailrace.EndCopy, Origin: s.Origin, Attempt: s.Attempt}
}

// Stop stops the table at a place in the source's log, for a reason that includes the remedy.
func (s *Status) Stop(at fmt.Stringer, reason string, hold bool) tailrace.Event {
	s.enter(Stopped, fmt.Sprintf("stopped at %s: %s", at, reason))
	s.Hold = hold
	return tailrace.Event{Kind: tailrace.Stop, Origin: s.Origin, Reason: s.Reason}
}

// Resume makes a table live again with the rows that it has, for a source that has kept all of its changes since.
func (s *Status) Resume() tailrace.Event {
	s.enter(Live, "")
	return tailrace.Event{Kind: tailrace.Resume, Origin: s.Origin}
}

// Detach leaves the table at the destination as it is.
func (s *Status) Detach(reason string) tailrace.Event {
	s.enter(Detached, reason)
	return tailrace.Event{Kind: tailrace.Stop, Origin: s.Origin, Reason: reason, Detached: true}
}
