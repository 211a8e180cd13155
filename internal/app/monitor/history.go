package monitor

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tailrace-io/tailrace/internal/app/control"
)

const (
	historySpan = 15 * time.Minute
	// closest is the least time between points, below which a rate would be mostly noise.
	closest = 1500 * time.Millisecond
)

// point has the greatest lag, and the total rates of changes and of copied rows, for each kind of part where they are known.
type point struct {
	At   int64              `json:"at"`
	Lag  map[string]float64 `json:"lag"`
	Rate map[string]float64 `json:"rate"`
	Copy map[string]float64 `json:"copy"`
}

type counts struct {
	changes, copied uint64
	filling         bool
}

// past is what a reading knows from the ones before it.
type past struct {
	points []point
	// rates has the changes a second of each part, at the last point.
	rates map[string]float64
	// copies has those that have been seen since none was last in progress. One that has ended counts as whole.
	copies map[string]watchedCopy
	// stopped has why parts have stood still, none of it as present.
	stopped []shownError
}

type watchedCopy struct {
	copyCount
	// The rate is the mean since it was first seen, because rows are recorded only a range at a time.
	since time.Time
	from  uint64
}

// history keeps the past. Its size grows with the number of tables only by their last counts.
type history struct {
	mu sync.Mutex
	past
	counts map[string]counts
}

// add takes a nil status for one that could not be read.
func (h *history) add(at time.Time, status *control.Status) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var parts []*part
	if status != nil {
		parts = partsOf(status, at)
		h.followCopies(at, parts)
		h.stopped = joinErrors(stoppages(parts, at), h.stopped)
		for i := range h.stopped {
			h.stopped[i].Present = false
		}
	}
	var elapsed time.Duration
	if len(h.points) > 0 {
		elapsed = at.Sub(time.UnixMilli(h.points[len(h.points)-1].At)).Abs()
	}
	if len(h.points) == 0 || elapsed >= closest {
		h.addPoint(at, elapsed, parts)
	}
}

func (h *history) followCopies(at time.Time, parts []*part) {
	if !slices.ContainsFunc(parts, func(p *part) bool { return p.Copy != nil }) {
		h.copies = nil
		return
	}
	copies := map[string]watchedCopy{}
	for _, p := range parts {
		c, watched := h.copies[p.ID]
		switch {
		case p.Copy != nil && (!watched || p.Copy.Rows < c.Rows):
			c = watchedCopy{*p.Copy, at, p.Copy.Rows}
		case p.Copy != nil:
			c.copyCount = *p.Copy
			if c.Rows > c.from {
				c.Rate = new(float64(c.Rows-c.from) / max(at.Sub(c.since), closest).Seconds())
			}
		case watched:
			c.Rows, c.Rate = c.Total, nil
		default:
			continue
		}
		copies[p.ID] = c
	}
	h.copies = copies
}

func (h *history) addPoint(at time.Time, elapsed time.Duration, parts []*part) {
	// A count falls when a table is made again, or its copy ends.
	rate := func(from, to uint64) float64 { return float64(to-min(from, to)) / elapsed.Seconds() }
	next, before := point{at.UnixMilli(), map[string]float64{}, map[string]float64{}, map[string]float64{}}, h.counts
	h.counts, h.rates = map[string]counts{}, map[string]float64{}
	for _, p := range parts {
		now := counts{changes: p.Changes, filling: p.filling}
		if p.Copy != nil {
			now.copied = p.Copy.Rows
		}
		h.counts[p.ID] = now
		if p.Lag != nil && p.Kind != tableKind {
			next.Lag[p.Kind] = max(next.Lag[p.Kind], *p.Lag)
		}
		then, known := before[p.ID]
		if !known {
			continue
		}
		h.rates[p.ID] = rate(then.changes, now.changes)
		// The existing rows of a build or a fill are counted among the changes, and would flatten their plot.
		switch {
		case p.Copy != nil:
			next.Copy[p.Kind] += rate(then.copied, now.copied)
		case p.filling || then.filling:
			next.Copy[p.Kind] += h.rates[p.ID]
		}
		if p.Kind == tableKind || p.Kind != sourceKind && !p.filling && !then.filling {
			next.Rate[p.Kind] += h.rates[p.ID]
		}
	}
	h.points = slices.DeleteFunc(append(h.points, next), func(p point) bool {
		return p.At > next.At || p.At < next.At-historySpan.Milliseconds()
	})
}

func (h *history) recent() past {
	h.mu.Lock()
	defer h.mu.Unlock()
	return past{slices.Clone(h.points), h.rates, maps.Clone(h.copies), slices.Clone(h.stopped)}
}
