package kafkaout

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/output/deliver"
	"github.com/tailrace-io/tailrace/internal/state/flow"
)

// patience is how long a Sender waits for brokers that are down.
const patience = time.Minute

// Sender writes the changes of one schema, for a caller that has no progress. Its producer has an ID of its own, so
// nothing that it sends overtakes what it sent before. It is of no use after an error.
type Sender struct{ table *tableWriter }

// NewSender returns a sender, which does not connect yet.
func (c Spec) NewSender(schema *tailrace.Schema) *Sender {
	return &Sender{c.open(deliver.Env{}).newTable(schema, schema.Name.String())}
}

// Close ends its connections.
func (s *Sender) Close() { s.table.w.Close() }

// Send returns nil once the changes are with all in-sync replicas. Each batch has one, as a row or the two of an update.
// One with no version or commit time gets the clock's.
func (s *Sender) Send(ctx context.Context, batches []tailrace.Batch) error {
	changes, now := make([]deliver.Change, len(batches)), time.Now()
	for i, b := range batches {
		rows := b.Rows[0]
		last := rows.Len() - 1
		rows.Versions[last] = cmp.Or(rows.Versions[last], uint64(now.UnixNano())+uint64(i))
		changes[i] = deliver.Change{Op: rows.Ops[last], Rows: rows, Row: last, Before: last - 1, Commit: &tailrace.Commit{Time: now}}
		if len(b.Commits) > 0 {
			changes[i].Commit = &b.Commits[0]
		}
	}
	policy := retry.Policy{
		Permanent: func(err error) bool { return flow.Permanent(err) || time.Since(now) > patience },
		Failed:    func(_ context.Context, err error) { slog.Warn("will try again", "topic", s.table.topic, "error", err) },
	}
	if err := policy.Do(ctx, func() error { _, err := s.table.Send(ctx, 0, changes); return err }); err != nil {
		return err
	}
	for _, c := range changes {
		if c.Refusal != nil {
			return fmt.Errorf("%w: %w", flow.ErrHalt, c.Refusal)
		}
	}
	return nil
}
