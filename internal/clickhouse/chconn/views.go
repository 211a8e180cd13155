package chconn

import (
	"context"
	"log/slog"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/tailrace-io/tailrace"
)

// MayBeViews reports whether a materialized view may be why an insert has failed. A shortage on the server passes, so
// that is waited out for the views' sake too.
func MayBeViews(err error) bool {
	switch proto.Error(Code(err)) {
	case 0, proto.ErrTooManyParts, proto.ErrMemoryLimitExceeded, proto.ErrNotEnoughSpace:
		return false
	}
	return true
}

// despiteViews follows an insert. Where that has failed, and the user has put materialized views on the table, it sends
// it again and lets those fail, since a fault of theirs must not cost the table its rows.
func (p *Pool) despiteViews(ctx context.Context, table tailrace.Name, insert ch.Query, failure error) error {
	if !MayBeViews(failure) {
		return failure
	}
	views, _ := p.Query(ctx, "SELECT arrayStringConcat(dependencies_table, ', ') FROM system.tables WHERE database = "+
		Literal(table.Database)+" AND name = "+Literal(table.Table)+" AND notEmpty(dependencies_table)")
	if len(views) == 0 {
		return failure
	}
	insert.Settings = append(insert.Settings, ch.Setting{Key: "materialized_views_ignore_errors", Value: "1"},
		ch.Setting{Key: "ignore_materialized_views_with_dropped_target_table", Value: "1"})
	if err := p.Do(ctx, insert); err != nil {
		return err
	}
	p.viewsFailed.Do(func() {
		slog.Error("a materialized view of yours fails, and misses rows; the table has them all",
			"table", table.String(), "views", views[0][0], "cause", failure)
	})
	return nil
}
