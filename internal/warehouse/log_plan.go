package warehouse

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// logAction is a task's action on a changelog.
type logAction struct {
	Name tailrace.Name `json:"name"`
	Log  string        `json:"log"`
	// Segment is the one to make or, with Difference, to write to. With neither, the log's view is replaced.
	Segment string `json:"segment,omitempty"`
	// Running says that the log starts on a table that may be ahead of recorded progress.
	Running bool `json:"running,omitempty"`
	// Paused is a member that takes no more changes for now, which must have no record that is not published.
	Paused string `json:"paused,omitempty"`
	// Difference is a query of records, which make one transaction unless there are none.
	Difference string `json:"difference,omitempty"`
	Version    uint64 `json:"version,omitempty"`
	Cause      int    `json:"cause,omitempty"`
	// Time is when the source committed it, where that is known.
	Time time.Time `json:"time,omitzero"`
	// Reads has the tables that Difference compares. Where it is set, that can be worked out in slices.
	Reads []tailrace.Name `json:"reads,omitempty"`

	// slices is 0 until the server has lacked the memory for the whole.
	slices int
}

func (p *planner) addLog(l *Log, a logAction) {
	a.Name, a.Log = l.Name, l.ID
	p.journal = append(p.journal, task{Names: []tailrace.Name{l.Name}, Actions: []action{{Log: &a}}})
}

// workingLog returns the changelog of a name, if that is being kept.
func (p *planner) workingLog(name tailrace.Name) *Log {
	if l := p.logs[name]; l != nil && l.Broken == "" {
		return l
	}
	return nil
}

// addSegment starts a segment, which is linked with the last if derived says how.
func (p *planner) addSegment(l *Log, s *Storage, sources []tailrace.ColumnSource, derived []derivation, running bool) {
	if sources != nil {
		last := l.Current().Storage
		for _, g := range l.era(len(l.Segments) - 1) {
			g.Show = converted(last, g.Show, derived)
		}
	}
	l.Segments = append(l.Segments, newSegment(s, sources))
	l.Current().Tiers = l.Options.Tiering
	p.addLog(l, logAction{Segment: l.Current().ID, Running: running})
	p.reshaped = append(p.reshaped, l)
}

// logAlter follows a table whose rows stay, whatever became of their columns and of the table that holds them.
func (p *planner) logAlter(before, after *Storage, sources []tailrace.ColumnSource) {
	if before == after || before == nil || after == nil {
		return
	}
	l := p.workingLog(before.Schema.Name)
	if l == nil || l.Rows == nil || l.Rows.ID != before.ID {
		return
	}
	l.Rows = after
	if !before.alike(after) ||
		!slices.EqualFunc(sources, unchanged(after.Schema), func(a, b tailrace.ColumnSource) bool { return a.From == b.From }) {
		derived, _ := p.calendar.derive(before, after, sources)
		p.addSegment(l, after, sources, derived, false)
	}
}

// byName returns how one schema's rows become another's if columns are matched by name, and those that are new are
// empty; or nil where the keys differ.
func byName(before, after *tailrace.Schema) []tailrace.ColumnSource {
	sources := make([]tailrace.ColumnSource, len(after.Columns))
	for i, c := range after.Columns {
		sources[i] = tailrace.ColumnSource{From: before.Index(c.Name), Null: c.Nullable}
		if sources[i].From < 0 && !c.Nullable {
			sources[i].Fill = make([]byte, c.Width())
		}
	}
	if !slices.EqualFunc(before.Key, after.Key, func(old, k int) bool { return sources[k].From == old }) {
		return nil
	}
	return sources
}

// logReplace publishes, as a difference, that a name is about to have the rows of filled, in the table live. Without
// filled it is to have no rows, and without live no table.
func (p *planner) logReplace(name tailrace.Name, filled, live *Storage) {
	l := p.workingLog(name)
	if l == nil {
		return
	}
	cause, before, after := causeTruncate, "", ""
	if filled != nil {
		cause = causeDifference
		after = filled.neutralRows()
	}
	var values []string
	if l.Rows != nil {
		values = l.Rows.storedValues()
	}
	if last := l.Current().Storage; live != nil && !last.alike(live) {
		sources := byName(last.Schema, live.Schema)
		derived, linked := p.calendar.derive(last, live, sources)
		if !linked || filled == nil || l.Rows == nil {
			sources = nil
			if l.Rows != nil {
				p.logDifference(l, l.publishedSQL(values, "1"), "", nil, cause)
			}
			l.Rows = nil
		} else {
			values = converted(last, values, derived)
		}
		p.addSegment(l, live, sources, derived, false)
	}
	if l.Rows != nil {
		before = l.publishedSQL(values, "1")
	}
	p.logDifference(l, before, after, filled, cause)
	l.Rows = live
}

// logDifference publishes the difference between two queries, of which the second is over filled. Each may be empty.
func (p *planner) logDifference(l *Log, before, after string, filled *Storage, cause int) {
	a := logAction{Segment: l.Current().ID, Version: p.version, Cause: cause, Difference: "none"}
	if cause == causeTruncate {
		a.Time = p.time
	}
	if before != "" || after != "" {
		g := l.Current()
		a.Difference = g.differenceSQL(g.sliced(before), g.sliced(after))
		for _, s := range slices.DeleteFunc([]*Storage{l.Rows, filled}, func(s *Storage) bool { return s == nil }) {
			a.Reads = append(a.Reads, s.Table)
		}
	}
	p.addLog(l, a)
}

// syncLogs starts the changelogs that the configuration asks for, and removes those that are broken.
func (p *planner) syncLogs(first bool) {
	for _, l := range p.sortedLogs() {
		if l.Broken != "" {
			slog.Error("a changelog starts anew, so its readers must too", "table", l.Name.String(), "cause", l.Broken)
			p.dropLog(l)
			continue
		}
		p.retierLog(l)
		if first && l.Options.Shards != l.Shards {
			slog.Warn("a changelog keeps the number of shards that it began with", "table", l.Name.String(), "shards", l.Shards)
		}
	}
	seen := map[tailrace.Name]bool{}
	for _, t := range p.sorted() {
		s := t.target()
		if s == nil || t.Attempt != "" || seen[s.Schema.Name] || p.logs[s.Schema.Name] != nil || !p.Changelog(s.Schema.Name).Enabled {
			continue
		}
		seen[s.Schema.Name] = true
		s, err := p.loggedAs(s)
		if err != nil && first {
			slog.Warn("a table gets no changelog", "table", t.Origin.String(), "cause", err)
		}
		if err != nil || s == nil {
			continue
		}
		l := &Log{Name: s.Schema.Name, ID: newID(), Shards: p.Changelog(s.Schema.Name).Shards, Rows: s, Begun: time.Now()}
		p.configureLog(l)
		p.logs[l.Name] = l
		p.heads[l.ID] = &Head{ID: l.ID, Database: l.Name.Database, Table: l.Name.Table, Min: 1, Through: startVersion(s, p.version)}
		p.addSegment(l, s, nil, nil, first || s.Union)
	}
	p.remakeLogViews()
}

// Loggable returns an error if a table cannot have a changelog.
func (s *Storage) Loggable() error {
	switch {
	case s.Schema.Merged && s.Schema.Upserts:
		return fmt.Errorf("%s is merged from tables with no true old images; replicate its members under names of their own", s.Schema.Name)
	case s.Schema.Upserts && s.keyless():
		return fmt.Errorf("%s has neither a key nor true old images; give it a key", s.Schema.Name)
	}
	return nil
}

func (p *planner) dropLog(l *Log) {
	var objects []tailrace.Name
	if !l.Viewless {
		objects = append(objects, BinlogName(l.Name))
	}
	for _, g := range l.Segments {
		objects = append(objects, g.Table)
	}
	p.journal = append(p.journal, task{Names: []tailrace.Name{l.Name}, Actions: []action{{Drop: objects}}})
	delete(p.logs, l.Name)
	delete(p.heads, l.ID)
	p.changed = true
}

func (w *logWriter) run(ctx context.Context, a *logAction) error {
	l := w.state.logs[a.Name]
	if l == nil || l.ID != a.Log || l.Broken != "" {
		return nil
	}
	i := slices.IndexFunc(l.Segments, func(g *Segment) bool { return g.ID == a.Segment })
	switch {
	case a.Paused != "":
		return w.checkPaused(ctx, l, a.Paused)
	case i < 0 && l.Viewless:
		return nil
	case i < 0:
		return w.objects.showBeside(ctx, l.Name, BinlogName(l.Name), l.viewSQL(w.store.Cluster, w.calendar)+w.defaults.logViewSettings())
	case a.Difference == "":
		return w.makeSegment(ctx, l, l.Segments[i], a.Running)
	}
	delete(w.passes, l.ID)
	if a.Difference != "none" {
		if err := w.writeDifference(ctx, l, l.Segments[i], a); err != nil {
			return err
		}
	}
	head := w.state.heads[l.ID]
	head.Through = max(head.Through, a.Version)
	return nil
}

func (w *logWriter) makeSegment(ctx context.Context, l *Log, g *Segment, running bool) error {
	head := w.state.heads[l.ID]
	if err := w.objects.createTable(ctx, g.Storage, w.segmentTable(l, g)); err != nil {
		return err
	}
	if err := w.makeShared(ctx); err != nil {
		return err
	}
	if running && !l.Rows.Schema.Upserts {
		rows, err := w.store.Cluster.Query(ctx, fmt.Sprintf("SELECT toString(max(%s)) FROM %s WHERE %[1]s < %[3]d",
			VersionColumn, chconn.QuoteName(l.Rows.Table), head.Through+progress.Unrecorded))
		if err != nil {
			return err
		}
		for _, row := range rows {
			head.Floor = max(head.Floor, number(row[0]))
		}
	}
	g.First, w.state.changed = head.last()+1, true
	return nil
}

func (w *logWriter) makeShared(ctx context.Context) error {
	if w.sharedMade {
		return nil
	}
	err := w.objects.ddl.Exec(ctx, w.sharedObjects()...)
	w.sharedMade = err == nil
	return err
}
