package monitor

import (
	"cmp"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace/internal/app/control"
)

const maxErrors = 20

// shownError is one of a part, however many of its branches have met it.
type shownError struct {
	Part  string `json:"part"`
	Error string `json:"error"`
	// Present says that it still stands. At is when it was last met, and Count how many attempts it has failed.
	Present bool   `json:"present"`
	At      int64  `json:"at"`
	Count   uint64 `json:"count"`
}

// stoppages returns why each part stands still that does.
func stoppages(parts []*part, at time.Time) (found []shownError) {
	for _, p := range parts {
		if p.failure != "" {
			found = append(found, shownError{Part: p.Kind + " " + p.Name, Error: p.failure, Present: true, At: at.UnixMilli()})
		}
	}
	return found
}

// joinErrors lists each once, with those that still stand first, and then the newest.
func joinErrors(lists ...[]shownError) []shownError {
	joined, places := []shownError{}, map[[2]string]int{}
	for _, e := range slices.Concat(lists...) {
		i, known := places[[2]string{e.Part, e.Error}]
		if !known {
			places[[2]string{e.Part, e.Error}], joined = len(joined), append(joined, e)
			continue
		}
		same := &joined[i]
		same.Present, same.At, same.Count = same.Present || e.Present, max(same.At, e.At), same.Count+e.Count
	}
	slices.SortStableFunc(joined, func(a, b shownError) int {
		return cmp.Or(cmp.Compare(oneIf(b.Present), oneIf(a.Present)), cmp.Compare(b.At, a.At))
	})
	return joined[:min(len(joined), maxErrors)]
}

func (r *reading) lastErrors(parts []*part) []shownError {
	var retried []shownError
	for _, b := range r.retries {
		present := slices.ContainsFunc(parts, func(p *part) bool {
			return p.ID == partID(b.kind, b.name) && slices.ContainsFunc(p.troubles, func(t control.LastError) bool { return t.Branch == b.Branch })
		})
		retried = append(retried, shownError{b.kind + " " + b.name, b.Error, present, b.At.UnixMilli(), b.Count})
	}
	return joinErrors(stoppages(parts, r.at), retried, r.stopped)
}
