package kafkasource

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
)

// Serve implements [flow.Server].
func (r *reader) Serve(_ context.Context, request *progress.Request) error {
	r.requests = append(r.requests, request)
	return nil
}

// attend carries out the requests, and at the start of a run brings the tables under its routes and options.
func (r *reader) attend(ctx context.Context) error {
	changed := func(t *Table) bool {
		name, _, selected := r.Route(t.Schema.Origin)
		return selected && (t.Stopped || t.Due || name != t.Schema.Name || !t.Options.equal(r.optionsOf(name)))
	}
	if len(r.requests) == 0 && (r.configured || !slices.ContainsFunc(r.sorted(), changed)) {
		r.configured = true
		return nil
	}
	if err := r.findFirsts(ctx); err != nil {
		return err
	}
	for _, request := range r.requests {
		r.serve(request)
	}
	r.requests = nil
	for _, t := range r.sorted() {
		if r.configured || !changed(t) {
			continue
		}
		if err := r.reconfigure(t); err != nil {
			return fmt.Errorf("%w: %s: %w", flow.ErrHalt, t.Schema.Origin, err)
		}
	}
	r.configured = true
	return nil
}

// findFirsts learns what retention has left, which decides whether a table can be copied.
func (r *reader) findFirsts(ctx context.Context) error {
	for topic, partitions := range r.topics {
		firsts, err := r.client.Offsets(ctx, topic, len(partitions), kafkago.FirstOffset)
		if err != nil {
			return err
		}
		for i, p := range partitions {
			p.First = firsts[i]
		}
	}
	return nil
}

func (r *reader) serve(request *progress.Request) {
	t := r.tables[request.Origin]
	switch {
	case t == nil, request.Attempt != "" && request.Attempt != t.Attempt, request.Kind == progress.Repair:
	case request.Kind == progress.Halt:
		r.stop(t, request.Reason)
	case request.Kind == progress.Resync && request.Reason == "":
		if err := r.askCopy(t, resyncReason); err != nil {
			slog.Error("resync is passed over", "source", r.Name, "table", request.Origin.String(), "cause", err)
		}
	case r.canResume(t, request.Reason):
		r.announce(t, tailrace.Event{Kind: tailrace.Resume})
	default:
		if err := r.askCopy(t, request.Reason); err != nil {
			r.stop(t, err.Error())
		}
	}
}

// canResume reports whether the rows are still right of a table that the warehouse asks for. They are if its source has
// only been away, or if the values that were erased are those of columns which are about to be dropped.
func (r *reader) canResume(t *Table, reason string) bool {
	next, err := r.underConfig(t)
	switch {
	case err != nil, t.Attempt != "", t.Stopped:
		return false
	case reason == tablestate.ErasedReason && !t.Options.equal(next.Options):
		sources, err := t.alterTo(next, t.unchanged())
		return err == nil && sources != nil
	}
	return reason == tablestate.LeftReason
}

func (r *reader) stop(t *Table, reason string) {
	slog.Error("a table has stopped", "source", r.Name, "table", t.Schema.Origin.String(), "cause", reason)
	t.Stopped, t.Due, t.Attempt, t.Reason = true, false, "", reason
	r.announce(t, tailrace.Event{Kind: tailrace.Stop, Reason: reason})
}

// underConfig returns a table with the name and the options that it has in this run.
func (r *reader) underConfig(t *Table) (*Table, error) {
	next, schema := *t, *t.Schema
	schema.Name, _, _ = r.Route(schema.Origin)
	next.Schema, next.Options = &schema, r.optionsOf(schema.Name)
	return &next, next.prepare()
}

func (t *Table) unchanged() []tailrace.ColumnSource {
	sources := make([]tailrace.ColumnSource, len(t.Columns))
	for i := range sources {
		sources[i].From = i
	}
	return sources
}

// reconfigure also tries a stopped table again.
func (r *reader) reconfigure(t *Table) error {
	next, err := r.underConfig(t)
	switch {
	case err != nil:
		return err
	case t.Due:
		r.markDue(next, t.Reason)
		return nil
	case t.Attempt != "":
		return r.askCopy(next, t.Reason)
	case t.Stopped:
		r.keep(next)
		_ = r.askCopy(next, "it had stopped") // or else it stays so
		return nil
	case next.Schema.Name != t.Schema.Name:
		renamed := *t
		renamed.Schema = next.Schema
		t = &renamed
		if err := t.prepare(); err != nil {
			return err
		}
		r.announce(t, tailrace.Event{Kind: tailrace.Rename, From: t.Schema.Origin, Schema: t.output})
	}
	if t.Options.equal(next.Options) {
		return nil
	}
	return r.alter(t, next, t.unchanged(), 0)
}
