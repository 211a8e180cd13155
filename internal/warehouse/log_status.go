package warehouse

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// LogStatus is a changelog as its writer last recorded it. What it points to is shared: do not change it.
type LogStatus struct {
	*Log
	Head *Head
	// Busy says that the writer is in the middle of changing tables, so that the rest is not settled.
	Busy bool
	// Fed says that the source's changes are reaching it, and Copying that they will again by themselves.
	Fed, Copying bool
	// Incomplete says that the table began without its rows, and so does not count as fed.
	Incomplete bool
	// OfHistory says that it is the changelog of a history, which is read only by its exact name.
	OfHistory bool
	// Time is that of the last transaction of its stream.
	Time time.Time
	// Watermark is that of its stream.
	Watermark time.Time
}

// Readable reports whether the table can be read as of the changelog's BSNs.
func (s LogStatus) Readable() bool { return s.Head.Through >= s.Head.Floor }

// ReadLogs returns the changelogs that a stream writes.
func ReadLogs(v *progress.View, stream string) ([]LogStatus, error) {
	large, err := progress.Decode[largeRecord](v.Get(progress.TablesKey(stream)))
	if err != nil || len(large.logs) == 0 {
		return nil, err
	}
	small, err := progress.Decode[smallRecord](v.Get(progress.StreamKey(stream)))
	if err != nil {
		return nil, err
	}
	if err := large.checkHeads(small.Sink.Heads); err != nil {
		return nil, progress.Damaged(progress.TablesKey(stream), err)
	}
	logs := slices.Clone(large.logs)
	for i := range logs {
		logs[i].Head, logs[i].Busy, logs[i].Time = small.Sink.Heads[i], small.Busy, small.Position.Time
		logs[i].Watermark = small.Watermark
	}
	return logs, nil
}

// ReadTables returns the tables that a stream writes. They are shared, unlike those of [Recall].
func ReadTables(v *progress.View, stream string) ([]*Table, error) {
	large, err := progress.Decode[largeRecord](v.Get(progress.TablesKey(stream)))
	if err != nil {
		return nil, err
	}
	return large.Tables.Tables, nil
}

// smallRecord is what others need of a writer's [progress.Stream].
type smallRecord struct {
	Position  tailrace.Position `json:"position"`
	Busy      bool              `json:"busy"`
	Watermark time.Time         `json:"watermark"`
	Sink      struct {
		Heads []*Head `json:"logs"`
	} `json:"sink"`
}

// largeRecord is the writer's part of a [progress.Tables]. It is checked and summed up as it is decoded, which is once
// for all who read that record.
type largeRecord struct {
	Tables
	logs []LogStatus
}

func (r *largeRecord) UnmarshalJSON(data []byte) error {
	record := struct {
		Sink *Tables `json:"sink"`
	}{&r.Tables}
	if err := json.Unmarshal(data, &record); err != nil {
		return err
	}
	if err := r.check(); err != nil {
		return err
	}
	for _, l := range r.Logs {
		r.logs = append(r.logs, l.status(&r.Tables))
	}
	return nil
}

// status returns as much as a stream's tables tell.
func (l *Log) status(all *Tables) LogStatus {
	s, name := LogStatus{Log: l, Fed: l.Rows != nil && l.Broken == ""}, l.Name
	for _, h := range all.Histories {
		if h.Live.Schema.Name == l.Name {
			name, _ = HistoryOf(l.Name)
			s.OfHistory, s.Fed = true, s.Fed && !h.Halted && !h.History.Unfit
		}
	}
	for _, t := range all.Tables {
		feeds := t.Live != nil && t.Live.Schema.Name == name || t.Shadow != nil && t.Shadow.Schema.Name == name
		if !feeds || t.Detached && t.Live != nil && t.Live.Member != "" { // the rest of a merged table goes on
			continue
		}
		s.Fed = s.Fed && !t.Halted && !t.Incomplete && t.Attempt == ""
		s.Copying, s.Incomplete = s.Copying || !t.Halted && t.Attempt != "", s.Incomplete || t.Incomplete
	}
	return s
}
