package layer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

var errAltered = errors.New("was altered or replaced while it was being read")

// snapshots reads some tables, each as of a place in its changelog.
type snapshots struct {
	store *progress.Store
	peers []string
	// owner tells its tables in the warehouse from those of any other reader.
	owner  string
	inputs []*tailrace.Schema
	places map[string]warehouse.ReaderPlace

	made   int
	unread []*snapshot
	total  uint64
}

func snapshotName(owner string, table tailrace.Name) string { return owner + "/" + table.String() }

type snapshot struct {
	*warehouse.Snapshot
	input, limit int
	rows         uint64
}

// next returns some rows of one of the inputs, or nil after the last. After an error it can be called again.
func (s *snapshots) next(ctx context.Context) (input int, _ *tailrace.Rows, _ error) {
	for ; s.made < len(s.inputs); s.made++ {
		if err := s.make(ctx, s.made); err != nil {
			return 0, nil, err
		}
	}
	for len(s.unread) > 0 {
		f := s.unread[0]
		rows, rest, err := f.ReadColumns(ctx, s.store.Cluster, s.inputs[f.input], f.limit)
		if chconn.Missing(err) || errors.Is(err, warehouse.ErrNoColumn) {
			return 0, nil, fmt.Errorf("%s %w", s.inputs[f.input].Name, errAltered)
		} else if err != nil {
			return 0, nil, err
		} else if rows.Len() > 0 {
			f.Snapshot, f.limit = rest, pageRows(rows, f.limit)
			return f.input, rows, nil
		}
		if err := warehouse.DropSnapshot(ctx, s.store, f.Storage.Table); err != nil {
			return 0, nil, err
		}
		s.unread = s.unread[1:]
	}
	return 0, nil, nil
}

// settled returns a table's changelog once its writer is not busy.
func (s *snapshots) settled(ctx context.Context, name tailrace.Name) (*warehouse.LogStatus, error) {
	for {
		view, err := s.store.ViewWithPeers(ctx, 0, s.peers)
		if err != nil {
			return nil, err
		}
		logs, err := findLogs(view, name)
		if err != nil {
			return nil, err
		}
		place, log := s.places[name.String()], logs[name]
		if log != nil && log.Busy && !s.store.Stopping() {
			s.store.Await(ctx, view, pollInterval)
			continue
		} else if log == nil || log.Busy || log.ID != place.Log || log.Current().ID != place.Segment || place.BSN+1 < log.Head.Min {
			return nil, fmt.Errorf("%s %w", name, errAltered)
		}
		return log, nil
	}
}

func (s *snapshots) make(ctx context.Context, input int) error {
	name := s.inputs[input].Name
	before, err := s.settled(ctx, name)
	if err != nil {
		return err
	}
	made, failure := before.MakeSnapshot(ctx, s.store, before.Head, s.places[name.String()].BSN, warehouse.RecordFilter{}, snapshotName(s.owner, name))
	f := &snapshot{Snapshot: made, input: input, limit: firstPage}
	if failure == nil {
		s.unread = append(slices.DeleteFunc(s.unread, func(o *snapshot) bool { return o.input == input }), f)
		f.rows, failure = made.Count(ctx, s.store.Cluster)
	}
	after, err := s.settled(ctx, name)
	if err == nil && string(progress.Encode(after.Rows)) != string(progress.Encode(before.Rows)) {
		err = fmt.Errorf("%s %w", name, errAltered)
	}
	if err := cmp.Or(err, failure); err != nil {
		return err
	}
	// Small tables go first, so that the rows of a large one find their partners and are not corrected later.
	s.total += f.rows
	slices.SortStableFunc(s.unread, func(a, b *snapshot) int { return cmp.Compare(a.rows, b.rows) })
	return nil
}

// close drops what has not been read, if the warehouse can be reached.
func (s *snapshots) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	for _, f := range s.unread {
		_ = warehouse.DropSnapshot(ctx, s.store, f.Storage.Table)
	}
}
