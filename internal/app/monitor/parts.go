package monitor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
	"github.com/tailrace-io/tailrace/internal/warehouse/layer"
)

// The kinds of part.
const (
	sourceKind = "source"
	tableKind  = "table"
	layerKind  = "layer"
	outputKind = "output"
)

const (
	// tolerableLag is the most that is green.
	tolerableLag = time.Minute
	// tolerableTrouble is how long a branch may keep failing before it is red.
	tolerableTrouble = time.Minute
)

var notRunning = because(red, "the pipeline is not running")

// part is a source, a table, a layer or an output, as health and the page see it.
type part struct {
	ID   string `json:"id"`
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Group is a table's database.
	Group   string      `json:"group,omitempty"`
	State   string      `json:"state"`
	Health  verdict     `json:"health"`
	Lag     *float64    `json:"lag,omitempty"`
	Changes uint64      `json:"changes"`
	Copy    *copyCount  `json:"copy,omitempty"`
	Checks  *checks     `json:"checks,omitempty"`
	Facts   [][2]string `json:"facts"`
	// Remark stands beside its state.
	Remark string `json:"remark,omitempty"`
	// Only the page fills these in.
	Rate  *float64 `json:"rate,omitempty"`
	Bytes uint64   `json:"bytes,omitempty"`
	Parts uint64   `json:"parts,omitempty"`
	// Copied is the size of a copy that has ended while others go on.
	Copied      uint64 `json:"copied,omitempty"`
	Destination string `json:"destination,omitempty"`
	Advice      string `json:"advice,omitempty"`

	// failure is why it has stopped, or a copy of it fails. The troubles are being retried.
	failure  string
	troubles []control.LastError
	// filling says that its changes are existing rows.
	filling bool
}

type copyCount struct {
	Rows  uint64 `json:"rows"`
	Total uint64 `json:"total"`
	// Rate is in rows a second.
	Rate *float64 `json:"rate,omitempty"`
}

func partID(kind, name string) string { return kind + ":" + name }

func newPart(kind, name, state string) *part {
	return &part{ID: partID(kind, name), Kind: kind, Name: name, State: state, Facts: [][2]string{{"State", state}}}
}

// note adds a fact, unless it is empty.
func (p *part) note(name string, value any) {
	if text := fmt.Sprint(value); text != "" {
		p.Facts = append(p.Facts, [2]string{name, text})
	}
}

func (p *part) blame(c colour, format string, args ...any) {
	p.Health = worst(p.Health, because(c, "%s %s: %s", p.Kind, p.Name, fmt.Sprintf(format, args...)))
}

// partsOf returns the parts in the order in which changes flow.
func partsOf(s *control.Status, now time.Time) (parts []*part) {
	sources := map[string]*part{}
	for _, stream := range s.Sources {
		sources[stream.Name] = streamPart(sourceKind, stream, s.Running, now)
		parts = append(parts, sources[stream.Name])
	}
	var names []string
	members := map[string][]control.TableStatus{}
	for _, t := range s.Tables {
		members[t.Name] = append(members[t.Name], t)
		if len(members[t.Name]) == 1 {
			names = append(names, t.Name)
		}
		sources[t.Source].Changes += t.Changes
	}
	for _, name := range names {
		parts = append(parts, tablePart(members[name], sources, now))
	}
	for _, l := range s.Layers {
		parts = append(parts, layerPart(l, s.Running, now))
	}
	for _, o := range s.Outputs {
		parts = append(parts, outputPart(o, s.Running, now))
	}
	return parts
}

func streamPart(kind string, s control.SourceStatus, running bool, now time.Time) *part {
	p := newPart(kind, s.Name, s.State)
	p.Lag, p.failure, p.troubles = s.Lag, s.Error, s.LastErrors
	switch {
	case s.Error != "":
		p.blame(red, "%s", s.Error)
	case s.State == "ended":
	case s.State == control.Paused && running:
		p.blame(yellow, "it is paused")
	case !running:
		p.Health = notRunning
	case len(s.LastErrors) > 0:
		for _, t := range s.LastErrors {
			c, lasted := yellow, max(0, now.Sub(t.Since))
			if lasted > tolerableTrouble {
				c = red
			}
			p.blame(c, "its %s has been failing for %s: %s", t.Branch, lasted.Round(time.Second), t.Error)
		}
	case s.Stale && s.Heartbeat != nil:
		p.blame(red, "nothing has been heard from it for %s", now.Sub(*s.Heartbeat).Round(time.Second))
	case s.Stale:
		p.blame(red, "nothing has been heard from it lately")
	case s.State == "starting":
		p.blame(yellow, "it is starting")
	case s.Lag != nil && *s.Lag > tolerableLag.Seconds():
		p.blame(yellow, "it is %s behind", time.Duration(*s.Lag)*time.Second)
	}
	if kind == sourceKind {
		p.note("Position", s.Position)
	}
	return p
}

// tablePart joins the tables that are merged under one name. The worst gives its state.
func tablePart(members []control.TableStatus, sources map[string]*part, now time.Time) *part {
	first := members[0]
	p := newPart(tableKind, first.Name, first.State)
	p.Group, _, _ = strings.Cut(first.Name, ".")
	verdicts, worstSoFar, copies := []verdict{}, green, 0
	for _, t := range members {
		v := tableVerdict(t, sources[t.Source].Health)
		verdicts = append(verdicts, v)
		if v.Status > worstSoFar || v.Status == worstSoFar && t.State == string(tablestate.Live) {
			worstSoFar, p.State, p.Facts[0][1], p.failure = v.Status, t.State, t.State, t.Error
		}
		if t.Lag != nil && (p.Lag == nil || *t.Lag > *p.Lag) {
			p.Lag = t.Lag
		}
		p.Changes, copies = p.Changes+t.Changes, copies+t.Copies
		if t.State == string(tablestate.Copying) {
			if p.Copy == nil {
				p.Copy = &copyCount{}
			}
			p.Copy.Rows, p.Copy.Total = p.Copy.Rows+t.CopiedRows, p.Copy.Total+max(t.EstimatedRows, t.CopiedRows)
		}
	}
	p.Health = worst(verdicts...)
	if len(members) > 1 {
		p.note("From", fmt.Sprint(len(members), " tables"))
	} else {
		p.note("From", first.Source+": "+first.Origin)
	}
	p.note("Changes", p.Changes)
	p.note("Copies", copies)
	p.noteBSNs(first.MinBSN, first.MaxBSN)
	p.addChecks(members, now)
	return p
}

func (p *part) noteBSNs(least, most *uint64) {
	if least != nil && most != nil && *most >= *least {
		p.note("BSNs", fmt.Sprintf("%d–%d", *least, *most))
	}
}

func tableVerdict(t control.TableStatus, ofSource verdict) verdict {
	switch state := tablestate.State(t.State); {
	case state == tablestate.Stopped && t.Error == "":
		return because(red, "table %s: stopped with its source", t.Origin)
	case state == tablestate.Stopped:
		return because(red, "table %s: %s", t.Origin, t.Error)
	case slices.Contains([]string{"idle", "starting", "failing", "stale", control.Waiting}, t.State):
		if ofSource.Status == green { // with no warehouse, it may be well for another output
			return because(yellow, "table %s: it is %s", t.Origin, t.State)
		}
		return ofSource
	case state == control.Paused:
		return because(yellow, "table %s: it is paused", t.Origin)
	case state == control.Differs:
		return because(red, "table %s: it differs from its source: %s", t.Origin, t.Verify.Difference)
	case state == tablestate.Copying && t.Error != "":
		return because(yellow, "table %s: its copy is failing: %s", t.Origin, t.Error)
	case state == tablestate.Copying && t.Reason != "":
		return because(yellow, "table %s: it is being copied (%s)", t.Origin, t.Reason)
	case state == tablestate.Copying:
		return because(yellow, "table %s: it is being copied", t.Origin)
	}
	return verdict{}
}

func layerPart(l control.LayerStatus, running bool, now time.Time) *part {
	stream := control.SourceStatus{Name: l.Name, State: l.State, Lag: l.Lag, Stale: l.State == "stale", LastErrors: l.LastErrors, Error: l.Error}
	p := streamPart(layerKind, stream, running, now)
	if state := layer.State(l.State); running && (state == layer.Building || state == layer.Waiting || state == "new") {
		p.blame(yellow, "it is %s", strings.TrimSuffix(l.State+" ("+l.Reason+")", " ()"))
		if state == layer.Building {
			p.Copy, p.filling = &copyCount{Rows: l.ReadRows, Total: max(l.InputRows, l.ReadRows)}, true
		}
	}
	if shards := len(l.Streams) - 1; shards > 1 {
		p.Remark = fmt.Sprint(shards, " shards")
		p.note("Shards", shards)
	}
	if l.Refused != "" {
		p.Remark = "edit refused"
		p.blame(yellow, "it keeps its last good definition, since the new one has a fault: %s", l.Refused)
	}
	if a := l.Assertion; a != nil {
		p.note("Asserts", a.Claim)
		if a.Verdict == control.Fails {
			p.Remark = "assertion fails"
			p.blame(yellow, "%s", a)
		}
	}
	p.Changes = l.Changes
	p.note("Step", l.Step)
	p.note("Changes", l.Changes)
	p.note("Builds", l.Builds)
	p.note("State on disk", humanize.IBytes(l.StateBytes))
	p.noteBSNs(l.MinBSN, l.MaxBSN)
	return p
}

func outputPart(o control.OutputStatus, running bool, now time.Time) *part {
	p := streamPart(outputKind, o.SourceStatus, running, now)
	p.Changes, p.filling = o.Delivered, len(o.Filling) > 0
	if running && len(o.Filling) > 0 {
		p.blame(yellow, "it has yet to get the existing rows of %s", o.Filling[0])
	}
	if o.Reason != "" {
		p.blame(yellow, "%s", o.Reason)
	}
	if o.Failures > 0 {
		p.blame(yellow, "tailrace failures list shows the records that were refused: %d in all", o.Failures)
	}
	p.note("Refused", o.Failures)
	p.note("Delivered", o.Delivered)
	p.note("Transactions waiting", o.Backlog)
	return p
}
