package warehouse

import (
	"context"
	"log/slog"
	"maps"
	"sync"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// In a backlog, the large tables of a batch get a head start while the batch before is still being written. Their records
// are stored, and their rows are sent to an insert that is left open. No reader sees either: the records are not
// published, and the server holds the rows until the insert is finished, which is in the batch's turn.
//
// A head start cannot look at the stream's state, which is then the earlier batch's. It goes by a forecast instead, and is
// used only if that has come true. Otherwise its inserts are given up, and its records are those of a pass that was
// broken off. Those take the table back to its published state, and so must be true to it. Hence a table has a forecast
// only if its earlier records are all stored, and none of its rows is in doubt.

// forecast is what a batch will find of a table, as far as that decides its inserts.
type forecast struct {
	to *Storage
	// The rest is of its changelog, if it has one.
	log     *Log
	segment *Segment
	pass    uint64
	from    logPlace
}

// headStart is that of one table.
type headStart struct {
	forecast
	records *addition
	// rows is nil once it has failed or been finished.
	rows dealing
}

// headStarts are those of one batch, by the origin of each table.
type headStarts map[tailrace.Name]*headStart

// mayStartEarly reports whether a batch is only rows, and others are likely to follow it at once.
func mayStartEarly(b *tailrace.Batch) bool {
	return b.Seq > 0 && !b.CaughtUp && !b.Ended && len(b.Events)+len(b.Cascades)+len(b.Omissions)+len(b.Tears) == 0
}

// forecastOf returns how a table stands now. It is empty where the table's inserts depend on what the warehouse holds.
func (s *stream) forecastOf(origin tailrace.Name) forecast {
	t := s.state.tables[origin]
	if !t.settled() || t.doubted() || t.Live.keyless() || t.Live.Schema.Upserts || t.Live.Member != "" ||
		t.Live.Fitted != s.sink.fitted(s.calendar, t.Live.Schema) {
		return forecast{}
	}
	l := s.state.logOf(t)
	if l == nil {
		return forecast{to: t.Live}
	}
	a := s.logWriter.newAddition(l)
	return forecast{t.Live, l, l.Current(), a.pass.number, a.from}
}

// startEarly adds a head start for those of a batch's tables that are large, have a forecast, and have had none.
func (s *stream) startEarly(ctx context.Context, b *tailrace.Batch, all headStarts, forecastOf func(tailrace.Name) forecast) {
	if !mayStartEarly(b) || s.owns(ctx, ownedFor) != nil { // which the batch finds again in its turn
		return
	}
	var running sync.WaitGroup
	for _, rows := range b.Rows {
		if len(all) == parallelInserts || all[rows.Schema.Origin] != nil || rows.Size() < fullBatch {
			continue
		}
		if f := forecastOf(rows.Schema.Origin); f.to != nil && s.takesAsItIs(f.to, rows) {
			h := &headStart{forecast: f}
			all[rows.Schema.Origin] = h
			running.Go(func() {
				if err := s.run(ctx, h, b, rows); err != nil {
					slog.Debug("a table has lost its head start", "table", rows.Schema.Name.String(), "error", err)
					h.abort()
				}
			})
		}
	}
	running.Wait()
}

// takesAsItIs reports whether a table needs no widening for some rows, and would not refuse them.
func (s *stream) takesAsItIs(to *Storage, rows *tailrace.Rows) bool {
	after := *to
	return fits(to, rows) == nil && s.calendar.admitRows(&after, rows) == nil && maps.Equal(to.Wide, after.Wide)
}

func (s *stream) run(ctx context.Context, h *headStart, b *tailrace.Batch, rows *tailrace.Rows) error {
	if h.log != nil {
		h.records = newAddition(h.log, h.segment, &pass{number: h.pass}, h.from)
		if err := s.logWriter.appendRecords(ctx, h.records, h.to, b, rows); err != nil {
			return err
		}
	}
	return s.inserter.sendPieces(ctx, &h.rows, h.to.Table, h.to, rows, h.to.encodeRows)
}

// confirm gives up the head starts whose forecast has not come true.
func (s *stream) confirm(all headStarts) {
	for origin, h := range all {
		if h.forecast == s.forecastOf(origin) {
			continue
		}
		h.abort()
		delete(all, origin)
		if h.log != nil && h.log.Current() != h.segment { // only events bring a segment, and they allow no forecast
			h.log.Broken, s.state.changed = "records were stored under an earlier schema", true
		}
	}
}

// after returns the forecasts for the batch that follows.
func (all headStarts) after() map[tailrace.Name]forecast {
	next := map[tailrace.Name]forecast{}
	for origin, h := range all {
		if h.rows == nil {
			continue
		}
		f := h.forecast
		if h.records != nil {
			f.from = h.records.to
		}
		next[origin] = f
	}
	return next
}

func (all headStarts) abort() {
	for _, h := range all {
		h.abort()
	}
}

func (h *headStart) abort() {
	h.rows.abort()
	h.rows = nil
}

// finish completes the head start of a table, and reports whether that has stored its rows. If not, and there is no error,
// the table is written as usual, with the same records again. Both the head start and the addition may be nil.
func (h *headStart) finish(a *addition) (bool, error) {
	if h == nil {
		return false, nil
	} else if a != nil {
		a.bucket, a.to = h.records.bucket, h.records.to
	}
	if h.rows == nil {
		return false, nil
	}
	err := h.rows.finish()
	h.rows = nil
	if chconn.MayBeViews(err) {
		return false, nil
	}
	return err == nil, err
}
