package kafkasource

import (
	"log/slog"
	"slices"

	"github.com/tailrace-io/tailrace"
)

// unselected is a table whose messages have been passed over, since the source did not select it.
type unselected struct {
	Origin tailrace.Name `json:"origin"`
	// From has the offset of each partition of their topic before the first of them.
	From []int64 `json:"from"`
}

// noteUnselected comes before a message of a table that is not selected is passed over.
func (r *reader) noteUnselected(topic string, origin tailrace.Name) {
	if slices.ContainsFunc(r.unselected[topic], func(u unselected) bool { return u.Origin == origin }) {
		return
	}
	u := unselected{Origin: cloneName(origin)}
	for _, p := range r.topics[topic] {
		u.From = append(u.From, p.next())
	}
	r.unselected[topic], r.tablesDiffer = append(r.unselected[topic], u), true
}

// rewindSelected goes back for the messages of the tables that are selected now. For the other tables of their topics
// that is a repeat. If retention has removed some, the source stops as it does for any offset that is lost.
func (r *reader) rewindSelected() {
	for topic, tables := range r.unselected {
		r.unselected[topic] = slices.DeleteFunc(tables, func(u unselected) bool {
			if _, _, selected := r.Route(u.Origin); !selected {
				return false
			}
			slog.Info("reading a topic again, for a table that is selected now", "source", r.Name, "topic", topic, "table", u.Origin.String())
			for i, at := range r.Offsets[topic] {
				from := int64(0) // of a partition that was added since
				if i < len(u.From) {
					from = u.From[i]
				}
				if from < at.Next {
					r.Offsets[topic][i] = at.movedTo(from)
				}
			}
			r.rewound = true
			return true
		})
	}
}
