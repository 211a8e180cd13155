package warehouse

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

const (
	// leastSettled is the number of stored rows from which FINAL costs a query more than the view's look-ups do.
	leastSettled = 1_000_000
	// backlogRate is the rows a second above which a table is not settled, so that it catches up sooner.
	backlogRate = 20_000
	// settleShare is how many times longer than its last settling a table that is being written rests after it.
	settleShare = 10
	// settledAtOnce is the number of a stream's tables that are settled side by side.
	settledAtOnce = 2
	// longestYield is how long a table goes without settling for the sake of other tables' backlogs.
	longestYield = time.Minute
)

// lastRush is when this process last wrote or read some table at the rate of a backlog, in nanoseconds since 1970.
var lastRush atomic.Int64

func noteRush() { lastRush.Store(time.Now().UnixNano()) }

// settler decides which of a stream's tables are settled and when, and tells the writer which views can do without FINAL.
// Only speed depends on that.
type settler struct {
	*owner
	timing timing
	mu     sync.Mutex
	tables map[tailrace.Name]*settledTable
}

// settledTable is what is known of one table since its last change of schema or options.
type settledTable struct {
	// storages has one for each of the stream's members of a merged table.
	storages []*Storage
	cancel   context.CancelFunc

	// ready says that it has been settled, judged that this is known, and news that the writer has yet to hear of that.
	ready, judged, news bool

	// written counts the rows that the writer has sent.
	written uint64
	// rows is what the table had when written was lookedUpTo. lastRound is written as of the last round.
	rows, lookedUpTo, lastRound uint64
	// rushedAt is the last round in which it was written at the rate of a backlog.
	added, lookedAt, rushedAt time.Time
	// took is the length of the last settling, and failures the number that have failed in a row.
	took     time.Duration
	failures int
}

// settles reports whether a storage's view may ever do without FINAL. A mutation touches every part, which on a cold
// volume is slow and may have to wait. On a cluster, one shard could be handed the list of parts that the view has made on another.
func (s *server) settles(st *Storage) bool {
	final := st.Layout.Final != nil && *st.Layout.Final
	cold := st.Layout.Tiering.Policy != "" || st.Layout.Settings["storage_policy"] != "" || st.Layout.Settings["disk"] != ""
	return s.defaults.hasExactIndexes && !s.defaults.clustered && !final && !cold && !st.hidesParts() && s.definer(st.Table) != "" && st.Table.Database != progress.Database
}

// follow forgets the tables whose storage has changed, and ends their settling. It comes before their tasks run, and
// again afterwards with add, when it takes up all that it lacks.
func (s *settler) follow(all []*Table, add bool) {
	storages := map[tailrace.Name][]*Storage{}
	for _, t := range all {
		if t.settled() && s.settles(t.Live) {
			storages[t.Live.Table] = append(storages[t.Live.Table], t.Live)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.tables, func(name tailrace.Name, t *settledTable) bool {
		changed := !slices.Equal(t.storages, storages[name])
		if changed && t.cancel != nil {
			t.cancel()
		}
		return changed
	})
	for name := range storages {
		if add && s.tables[name] == nil {
			s.tables[name] = &settledTable{storages: storages[name], added: time.Now()}
		}
	}
}

// count notes that some rows were sent to a table.
func (s *settler) count(table tailrace.Name, rows int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tables[table]; t != nil {
		t.written += uint64(rows)
	}
}

// wants reports whether a storage's view should do without FINAL, given whether it does.
func (s *settler) wants(st *Storage, settled bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch t := s.tables[st.Table]; {
	case t == nil:
		return settled && s.settles(st)
	case !t.judged:
		return settled
	default:
		return t.ready
	}
}

// takeNews returns the tables whose view may have to change although they were not written.
func (s *settler) takeNews() map[tailrace.Name]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	news := map[tailrace.Name]bool{}
	for name, t := range s.tables {
		if t.news {
			news[name], t.news = true, false
		}
	}
	return news
}

// run returns when ctx has ended.
func (s *settler) run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for retry.Sleep(ctx, s.timing.settleRound) == nil {
		due := s.due()
		if len(due) == 0 {
			continue
		}
		rows, err := s.store.Pool.Query(ctx, "SELECT database, table, toString(ifNull(total_rows, 0)) FROM system.tables WHERE "+amongTables(slices.Collect(maps.Keys(due))))
		if err != nil {
			slog.Debug("settling will try again", "source", s.name, "error", err)
		}
		for _, row := range rows {
			if t := due[tailrace.Name{Database: row[0], Table: row[1]}]; t != nil {
				s.begin(ctx, t, number(row[2]), &running)
			}
		}
	}
}

// due returns the tables that may need settling now.
func (s *settler) due() map[tailrace.Name]*settledTable {
	s.mu.Lock()
	defer s.mu.Unlock()
	due := map[tailrace.Name]*settledTable{}
	for name, t := range s.tables {
		pace, fresh, rested := t.written-t.lastRound, t.written-t.lookedUpTo, time.Since(t.lookedAt)
		t.lastRound = t.written
		if float64(pace) > backlogRate*s.timing.settleRound.Seconds() {
			t.rushedAt = time.Now()
			noteRush()
		}
		switch {
		case t.cancel != nil || time.Since(t.rushedAt) < s.timing.settleRest: // a backlog comes in bursts
		case time.Since(time.Unix(0, lastRush.Load())) < s.timing.settleRest && min(rested, time.Since(t.added)) < longestYield:
		case t.failures > 0 && rested < s.timing.settleRest<<min(t.failures-1, 7):
		case pace > 0 && rested < max(s.timing.settleRest, settleShare*t.took):
		case !t.judged, t.large(t.rows+fresh) && (fresh > 0 || t.failures > 0 || rested > s.timing.mergeRest):
			due[name] = t
		}
	}
	return due
}

func (t *settledTable) large(rows uint64) bool {
	return rows >= leastSettled || t.storages[0].Layout.Final != nil
}

// begin starts to settle a table that has some rows, if that is worth it and not too many others are being settled.
func (s *settler) begin(ctx context.Context, t *settledTable, rows uint64, running *sync.WaitGroup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	busy := 0
	for _, other := range s.tables {
		if other.cancel != nil {
			busy++
		}
	}
	live := t.storages[0]
	if s.tables[live.Table] != t || t.large(rows) && busy >= settledAtOnce {
		return
	}
	t.rows, t.lookedUpTo, t.lookedAt = rows, t.written, time.Now()
	if !t.large(rows) {
		t.ready, t.judged, t.news = false, true, t.ready
		return
	}
	ctx, t.cancel = context.WithCancel(ctx)
	running.Go(func() {
		err := (&settling{owner: s.owner, Storage: live}).run(ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		t.finish(ctx, err)
	})
}

func (t *settledTable) finish(ctx context.Context, err error) {
	switch {
	case err == nil:
		t.ready, t.judged, t.news, t.failures = true, true, t.news || !t.ready, 0
	case ctx.Err() == nil:
		t.failures++
		level := slog.LevelDebug
		if t.failures == 3 {
			level = slog.LevelWarn
		}
		slog.Log(ctx, level, "a table could not be settled, so its view may read more slowly", "table", t.storages[0].Schema.Name.String(), "error", err)
	}
	t.cancel()
	t.cancel, t.took, t.lookedAt = nil, time.Since(t.lookedAt), time.Now()
}
