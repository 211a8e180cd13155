package warehouse

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// streamState is a stream's tables and changelogs as its writer has them now. That may be ahead of what it has recorded.
type streamState struct {
	*owner
	// recorded is nil until load.
	recorded *Recorded
	tables   map[tailrace.Name]*Table
	logs     map[tailrace.Name]*Log
	// heads is by a changelog's ID.
	heads map[string]*Head

	writes uint64
	// changed says that the large record must be written with the small one, as must the requests.
	changed  bool
	requests []*progress.Record
	altered  *alterations
}

func (s *streamState) load(r *Recorded) {
	s.recorded, s.tables, s.logs, s.heads = r, map[tailrace.Name]*Table{}, map[tailrace.Name]*Log{}, map[string]*Head{}
	for _, t := range slices.Concat(r.Tables.Tables, r.Histories) {
		s.tables[t.Origin] = t
	}
	for i, l := range r.Logs {
		s.logs[l.Name], s.heads[l.ID] = l, r.Heads[i]
	}
}

func (s *streamState) sorted() []*Table {
	return slices.SortedFunc(maps.Values(s.tables), func(a, b *Table) int { return a.Origin.Compare(b.Origin) })
}

func (s *streamState) sortedLogs() []*Log {
	return slices.SortedFunc(maps.Values(s.logs), func(a, b *Log) int { return a.Name.Compare(b.Name) })
}

// logOf returns the changelog that a table's changes go to, or nil.
func (s *streamState) logOf(t *Table) *Log {
	to := t.target()
	if to == nil {
		return nil
	}
	if l := s.logs[to.Schema.Name]; l != nil && l.Broken == "" && l.Rows != nil && t.Attempt == "" &&
		(l.Rows.ID == to.ID || (l.Rows.Union && to.Member != "")) {
		return l
	}
	return nil
}

// record writes the stream's progress. Whatever it has stopped doing for a table, it asks the source to make good in
// the same write.
func (s *streamState) record(ctx context.Context) error {
	r := s.recorded
	s.publishLogs()
	s.writes++
	revision := progress.Revision(s.generation, s.writes)
	r.Stream.Busy, r.Stream.Sink = r.Done < len(r.Journal), progress.Encode(r.Counters)
	records := append(s.requests, progress.NewRecord(progress.StreamKey(s.name), revision, r.Stream))
	if s.changed {
		r.Tables.Tables = slices.DeleteFunc(s.sorted(), func(t *Table) bool { return t.History != nil })
		r.Histories = s.histories()
		tables := progress.Tables{Source: r.source, Sink: progress.Encode(r.Tables)}
		records = append(records, progress.NewRecord(progress.TablesKey(s.name), revision, tables))
	}
	records = append(records, s.altered.records(s.name)...)
	err := s.retry(ctx, func() error { return s.store.Put(ctx, records...) })
	s.changed, s.requests = false, nil
	return err
}

// publishLogs puts the logs into the record that is about to be written. Transactions are published only when no task
// is left, since a difference is written before its table is swapped.
func (s *streamState) publishLogs() {
	r := s.recorded
	r.Logs, r.Heads = s.sortedLogs(), nil
	for _, l := range r.Logs {
		head := s.heads[l.ID]
		r.Heads = append(r.Heads, head)
		if r.Done == len(r.Journal) {
			head.Max = head.last()
		}
	}
}

// refuse stops writing a table, and asks the source to copy it again or to stop it.
func (s *streamState) refuse(t *Table, kind progress.RequestKind, reason string) {
	if t.History != nil { // which is made good when its table has been copied again
		t.Halted, s.changed = true, true
		if of := s.tables[t.History.Of]; of.target() != nil {
			s.refuse(of, kind, "its history: "+reason)
		}
		return
	}
	if t.Attempt != "" { // a copy has not helped
		kind = progress.Halt
	}
	slog.Debug("the warehouse refuses a table", "table", t.Origin.String(), "cause", reason)
	t.Halted, s.changed = true, true
	s.requests = append(s.requests, progress.Request{Kind: kind, Origin: t.Origin, Reason: reason, Attempt: t.Attempt}.Record(s.name))
}

// breakLogs gives up the changelogs that a task which has failed for good was to keep true.
func (s *streamState) breakLogs(st task, cause error) {
	for _, name := range st.Names {
		if l := s.logs[name]; l != nil && (st.Failure != "" || st.Actions[0].Log != nil) {
			l.Broken, s.changed = cause.Error(), true
		}
	}
}

// breakUnion has the changelog of a member's table start anew. The storage may be any other too, or nil.
func (s *streamState) breakUnion(member *Storage, cause string) {
	if member == nil || member.Member == "" {
		return
	}
	if l := s.logs[member.Schema.Name]; l != nil && l.Broken == "" {
		l.Broken, s.changed = member.Member+": "+cause, true
	}
}
