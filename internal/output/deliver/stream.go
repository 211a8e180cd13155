package deliver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// Open returns a sink that delivers to a destination.
func Open(c Config) (*flow.Sink, error) {
	store, err := progress.Open(c.Progress)
	if err != nil {
		return nil, err
	}
	e := &engine{store: store, options: c.Options, spec: c.To, streams: map[string]*stream{}}
	sink, err := flow.NewSink(c.Progress, e)
	if err != nil {
		e.Close()
	}
	return sink, err
}

// engine keeps a stream for each that it is given batches of.
type engine struct {
	store   *progress.Store
	options Options
	spec    Spec
	streams map[string]*stream
}

func (e *engine) Close() {
	for _, s := range e.streams {
		s.close()
	}
	e.store.Close()
}

func (e *engine) Account(name string) any { return e.streams[name].account }

// Deliver repeats whatever fails once the stream is open, so that it is never given a batch that it has begun.
func (e *engine) Deliver(ctx context.Context, b *tailrace.Batch) error {
	if err := deliverable(b, e.store.Place.Dir != ""); err != nil {
		return err
	}
	s := e.streams[b.Stream]
	if s != nil && s.Generation != b.Generation {
		s.close()
		delete(e.streams, b.Stream)
		s = nil
	}
	if s == nil {
		var err error
		if s, err = openStream(ctx, e.store, b.Stream, b.Generation, e.options, e.spec); err != nil {
			return err
		}
		e.streams[b.Stream] = s
	}
	return s.deliver(ctx, b)
}

// deliverable refuses what cannot be put in order of key.
func deliverable(b *tailrace.Batch, direct bool) error {
	const remedy = "write it to a warehouse and read its changelog, which has every change in order"
	for _, e := range b.Events {
		switch {
		case e.Kind == tailrace.Repair, e.Kind == tailrace.BeginCopy && !direct:
			return fmt.Errorf("%w: %s is being copied, and an output cannot take a copy beside its changes; %s", flow.ErrHalt, e.Origin, remedy)
		case e.Kind == tailrace.Stop && !direct:
			return fmt.Errorf("%w: the source has stopped %s: %s", flow.ErrHalt, e.Origin, e.Reason)
		}
	}
	for _, rows := range b.Rows {
		if err := rows.Validate(); err != nil {
			return halting(err)
		} else if b.Copy != nil || rows.Schema.Merged {
			return fmt.Errorf("%w: an output cannot take the rows of %s from a copy or a merge; %s", flow.ErrHalt, rows.Schema.Name, remedy)
		}
	}
	if b.Copy != nil {
		return fmt.Errorf("%w: an output cannot take a copy; %s", flow.ErrHalt, remedy)
	}
	return nil
}

func halting(cause error) error { return fmt.Errorf("%w: %w", flow.ErrHalt, cause) }

// stream is one generation of one stream.
type stream struct {
	Env
	options Options
	pace    Pace
	to      Destination
	tables  map[tailrace.Name]*table
	outage  outage
	numbering
	failures *failureLog
	// resent has the Retry with which records were accepted, until the stream has caught up. A run that was killed may have
	// logged changes without recording their batch, and their repeats are to be known as such.
	resent  map[failureID]uint64
	blocked unblocking
	// noted has the tables whose schema the refill has been told in this generation.
	noted  map[*table]bool
	ledger ledger
	// direct says that there is no warehouse, so that the batches come straight from a source, copies and all.
	direct    bool
	watchedAt time.Time
}

func (s *stream) close() {
	s.to.Close()
	s.failures.shelf.close()
	s.ledger.close()
}

// table is one schema, as the destination has been prepared for it.
type table struct {
	*Shaper
	Table
}

func openStream(ctx context.Context, store *progress.Store, name string, generation uint64, o Options, spec Spec) (*stream, error) {
	view, err := store.View(ctx, 0)
	if err != nil {
		return nil, err
	}
	recorded, _, err := view.Stream(name)
	if err != nil {
		return nil, err
	}
	s := &stream{
		Env:     Env{Store: store, Stream: name, Generation: generation, From: recorded.Position.Version},
		options: o, pace: o.or(spec.Defaults()), tables: map[tailrace.Name]*table{}, noted: map[*table]bool{},
		resent: map[failureID]uint64{},
	}
	if len(recorded.Sink) > 0 {
		if err := json.Unmarshal(recorded.Sink, &s.account); err != nil {
			return nil, progress.Damaged(progress.StreamKey(name), err)
		}
	}
	restored, err := view.Restored()
	if err != nil {
		return nil, err
	}
	s.resume()
	if s.account.Floor < restored { // more has been sent than the account knows
		s.raise()
	}
	s.direct, s.ledger = store.Place.Dir != "", newLedger(store, name, s.account.Refills)
	s.Lanes, s.outage.reporter, s.failures = s.pace.Lanes, store.Reporter(name, "destination"), newFailureLog(s.Env)
	if s.Zone, err = time.LoadLocation(o.TimeZone); err != nil {
		return nil, halting(err)
	}
	if s.to, err = spec.Open(s.Env); err != nil {
		return nil, err
	}
	if err := s.loadFailures(ctx); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *stream) deliver(ctx context.Context, b *tailrace.Batch) error {
	if err := s.attend(ctx); err != nil {
		return err
	}
	if !s.direct {
		if err := s.followRefill(ctx, b); err != nil {
			return err
		}
	}
	for i, first := range s.number(b) {
		if err := s.deliverRows(ctx, b, b.Rows[i], first); err != nil {
			return err
		}
	}
	if b.CaughtUp {
		clear(s.resent)
	}
	if len(b.Rows) > 0 {
		if err := s.blocked.afterRows(ctx, s); err != nil {
			return err
		}
	}
	if s.direct { // a source's refill begins and ends with its events, which come after its rows
		if err := s.followRefill(ctx, b); err != nil {
			return err
		}
		s.followCopies(b.Events)
	}
	if err := s.follow(ctx, b); err != nil {
		return err
	}
	return s.watch(ctx, b)
}

func (s *stream) deliverRows(ctx context.Context, b *tailrace.Batch, rows *tailrace.Rows, first uint64) error {
	if rows.Len() == 0 {
		return nil
	}
	t, err := s.table(ctx, rows.Schema)
	if err != nil {
		return err
	}
	p, err := t.page(s.options, b, rows, first)
	if err != nil {
		return fmt.Errorf("%w: %w; mend the expression, and start the pipeline again", flow.ErrHalt, err)
	}
	if s.account.Copying[rows.Schema.Origin.String()] {
		p.updatesAsInserts()
	}
	for i := 0; i < len(p.changes) && len(s.resent) > 0; i++ {
		p.changes[i].Retry = s.resent[failureID{p.Input.Name.String(), p.changes[i].Version}]
	}
	if err := s.supersede(ctx, p); err != nil {
		return err
	}
	if err := s.noteSent(ctx, t, p.changes); err != nil {
		return err
	}
	return s.send(ctx, p)
}

// table returns the table for a schema, which it prepares if that is new.
func (s *stream) table(ctx context.Context, schema *tailrace.Schema) (*table, error) {
	if t := s.tables[schema.Name]; t != nil && t.Input.Equal(schema) {
		return t, nil
	}
	shaper, err := NewShaper(s.options, schema)
	if err != nil {
		return nil, halting(err)
	}
	t := &table{Shaper: shaper}
	if err := s.retry(ctx, func() (err error) { t.Table, err = s.to.Table(ctx, shaper.Output); return err }); err != nil {
		return nil, err
	}
	if s.direct && schema.Upserts {
		if err := t.fitUpserts(s.options); err != nil {
			return nil, halting(fmt.Errorf("%s: %w", schema.Name, err))
		}
	}
	if _, watched := s.to.(Watched); watched && s.direct && !slices.Contains(s.account.Origins, schema.Origin) {
		s.account.Origins = append(s.account.Origins, schema.Origin)
	}
	s.tables[schema.Name] = t
	return t, nil
}

func (s *stream) follow(ctx context.Context, b *tailrace.Batch) error {
	if len(b.Events) == 0 {
		return nil
	}
	events := make([]tailrace.Event, len(b.Events))
	for i, e := range b.Events {
		var err error
		if events[i], err = shapeEvent(s.options, e); err != nil {
			return halting(err)
		}
	}
	if follower, follows := s.to.(Follower); follows {
		if err := s.retry(ctx, func() error { return follower.Follow(ctx, b.From.Version, events) }); err != nil {
			return err
		}
	}
	for i, e := range b.Events {
		if e.Kind == tailrace.Truncate || e.Kind == tailrace.Drop {
			slog.Warn("an output is not told of this, and keeps the rows; a changelog gives it as deletes", "table", e.Origin.String(), "event", e.Kind)
		}
		if err := s.noteLeft(ctx, e); err != nil {
			return err
		} else if e.Schema == nil {
			continue
		}
		delete(s.tables, e.Schema.Name)
		t, err := s.table(ctx, e.Schema)
		if err == nil {
			err = s.noteSent(ctx, t, nil)
		}
		if err == nil && e.Kind == tailrace.Alter {
			err = errors.Join(s.alterFailures(ctx, e), s.alterRows(ctx, b, events[i]))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
