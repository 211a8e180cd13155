package warehouse

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// sweep drops what a crash or a replaced writer has left behind: the stream's shadow tables,
// repairs, lists, dropped rows and segments that its state does not name, and the snapshots older than minAge that no record does. No task
// may be left to run.
func (a *auditor) sweep(ctx context.Context, minAge time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	left := "database = '" + progress.Database + "' AND match(name, '^(copy|repair|log|fill|superseded|dropped)_')"
	if a.defaults.service != "" {
		left += " OR " + cluster.OurDatabases + " AND match(name, '^[" + sparePrefix + "]copy_[0-9a-z]{12,}$') AND engine != 'View'"
	}
	rows, err := a.store.Cluster.Query(ctx, "SELECT name, comment, toString(greatest(now() - metadata_modification_time, 0)), database FROM system.tables WHERE "+left)
	if err != nil {
		return err
	}
	used := map[tailrace.Name]bool{}
	for _, t := range a.state.tables {
		if t.Shadow != nil {
			used[t.Shadow.Table] = true
		}
	}
	for _, d := range a.state.recorded.Dropped {
		used[d.Storage.Table] = true
	}
	for _, l := range a.state.logs {
		for _, g := range l.Segments {
			used[g.Table] = true
		}
	}
	for _, row := range rows {
		name, stamp := tailrace.Name{Database: row[3], Table: row[0]}, parseStamp(row[1])
		if used[name] || stamp.Pipeline != a.store.Pipeline || stamp.Format > format || (stamp.Source != a.name && stamp.Source != "") {
			continue
		}
		// After the list was made, so that nothing in it is a successor's.
		if err := a.owns(ctx, 0); err != nil {
			return err
		}
		age := time.Duration(number(row[2])) * time.Second
		if stamp.Source == "" && (age < minAge || isBeingRead(a.store.Cached(), name)) {
			continue
		}
		slog.Info("dropping a table that was left behind", "source", a.name, "table", name.String())
		if strings.HasPrefix(name.Table, supersededPrefix) { // without which its mutation would fail for ever
			if err := a.objects.ddl.EndMutations(ctx, "position(command, "+chconn.Literal(name.Table)+") > 0"); err != nil && !denied(err) {
				return err
			}
		}
		if err := a.objects.ddl.Drop(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// isBeingRead reports whether a table is a snapshot that the cursor of some stream names.
func isBeingRead(view *progress.View, table tailrace.Name) bool {
	for _, stream := range view.Streams() {
		recorded, err := progress.Decode[progress.Stream](view.Get(progress.StreamKey(stream)))
		if err != nil {
			return true // for all that is known
		}
		var cursor ReaderCursor
		_ = json.Unmarshal(recorded.Source, &cursor) // that of another kind of source has no places
		for _, place := range cursor.Logs {
			if place.Snapshot != nil && place.Snapshot.Storage != nil &&
				(place.Snapshot.Storage.Table == table || cloneOf(place.Snapshot.Storage.Table) == table) {
				return true
			}
		}
	}
	return false
}
