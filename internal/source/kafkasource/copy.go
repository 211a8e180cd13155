package kafkasource

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/state/flow"
)

const resyncReason = "resync was asked for"

// noCopy says why a table would lose rows by a copy, in words that follow its name, or returns "".
func (s *Source) noCopy(c *Cursor, t *Table) string {
	if t.Scattered {
		return "cannot be read afresh, since it has been in several topics; tailrace reset reads them all"
	}
	trimmed := slices.ContainsFunc(c.Offsets[t.Topic], func(o Offset) bool { return o.First > o.Base })
	// The count makes the consent hold for one copy, though it stays in the file.
	if accepted := fmt.Sprintf("%s:copy:%d", t.Topic, c.Copies[t.Topic]+1); trimmed && !slices.Contains(s.Skip, accepted) {
		return fmt.Sprintf("cannot be read afresh, since retention has removed messages of topic %s; to make do with those that are left, "+
			"as after a new snapshot, add '%s' to the source's skip", t.Topic, accepted)
	}
	return ""
}

func (r *reader) sorted() []*Table {
	return slices.SortedFunc(maps.Values(r.tables), func(a, b *Table) int { return a.Schema.Origin.Compare(b.Schema.Origin) })
}

func (r *reader) selects(t *Table) bool {
	_, _, selected := r.Route(t.Schema.Origin)
	return selected
}

// tablesOf returns those of a topic's tables that are selected.
func (r *reader) tablesOf(topic string) []*Table {
	return slices.DeleteFunc(r.sorted(), func(t *Table) bool { return t.Topic != topic || !r.selects(t) })
}

// askCopy makes next a table's state, and has its topic read afresh after this batch. It fails where that would lose rows.
func (r *reader) askCopy(next *Table, reason string) error {
	r.noteOffsets()
	if why := r.noCopy(&r.Cursor, next); why != "" {
		return fmt.Errorf("%s, and it %s", reason, why)
	}
	r.markDue(next, reason)
	return nil
}

func (r *reader) markDue(t *Table, reason string) {
	t.Due, t.Reason, r.altered[t.Schema.Origin], r.due[t.Topic] = true, reason, true, reason
	r.keep(t)
}

// beginCopies goes back to the start of each topic whose copy is due.
func (r *reader) beginCopies(ctx context.Context) error {
	for topic, reason := range r.due {
		partitions := r.topics[topic]
		if len(partitions) == 0 {
			return fmt.Errorf("%w: topic %s is to be read afresh, since %s, but it is gone or no longer selected", flow.ErrHalt, topic, reason)
		}
		ends, err := r.client.Offsets(ctx, topic, len(partitions), kafkago.LastOffset)
		if err == nil {
			err = r.rewind(ctx, partitions)
		}
		if err != nil {
			return err
		}
		slog.Warn("reading a topic afresh", "source", r.Name, "topic", topic, "cause", reason)
		for i, p := range partitions {
			p.Until = ends[i]
		}
		for _, t := range r.tablesOf(topic) {
			if !t.Scattered {
				delete(r.Newest, t.Schema.Origin.String())
				t.Truncated = formats.Stamp{} // or else its TRUNCATEs would be taken for repeats
				r.beginCopy(t, reason)
			}
		}
		r.Copies[topic]++
		delete(r.due, topic)
	}
	return nil
}

func (r *reader) beginCopy(t *Table, reason string) {
	t.Attempt, t.Copies, t.Reason, t.Due, t.Stopped = rand.Text(), t.Copies+1, reason, false, false
	r.announce(t, tailrace.Event{
		Kind: tailrace.BeginCopy, Schema: t.output, Attempt: t.Attempt, Reason: reason, Missed: reason != resyncReason, Replay: true,
	})
}

// endCopies ends those that have read all that their topics had when they began.
func (r *reader) endCopies() {
	for _, t := range r.tables {
		partitions := r.topics[t.Topic]
		if t.Attempt != "" && r.selects(t) && !r.altered[t.Schema.Origin] && len(partitions) > 0 &&
			!slices.ContainsFunc(partitions, func(p *partition) bool { return p.next() < p.Until }) {
			r.announce(t, tailrace.Event{Kind: tailrace.EndCopy, Attempt: t.Attempt})
			t.Attempt, t.Reason = "", ""
		}
	}
}

// compacted deals with offsets that compaction has removed unread. A delete among them would be lost.
func (r *reader) compacted(ctx context.Context, p *partition) error {
	const reason = "compaction has removed messages that had not been read, which may have been deletes"
	// A tombstone stays for so long, so none is gone that is newer than some time.
	kept, told := r.client.TopicSetting(ctx, p.topic, "delete.retention.ms")
	keptSince := func(millis int64) bool {
		return told && time.Since(time.UnixMilli(millis)).Milliseconds() < int64(kept)
	}
	p.fresh = keptSince(p.Began)
	if p.fresh {
		return nil
	}
	var refusal error
	for _, t := range r.tablesOf(p.topic) {
		if err := r.askCopy(t, reason); err != nil {
			refusal = fmt.Errorf("%s: %w", t.Schema.Origin, err)
		}
	}
	if refusal != nil && !slices.Contains(r.Skip, p.place()) && !keptSince(p.Time) {
		return fmt.Errorf("%w at topic %s, partition %d: %w; or to go on and keep such rows, add '%s'", flow.ErrHalt, p.topic, p.partition, refusal, p.place())
	}
	p.fresh = true
	return nil
}
