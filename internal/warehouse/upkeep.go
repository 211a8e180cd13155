package warehouse

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/retry"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
)

// Upkeep runs beside a stream's writer, which never waits for it. It merges partitions that are at rest, which drops
// their old versions; moves them to the cold volume as one part; and drops tombstones. Nothing depends on its success.
//
// A tombstone can go once no older version of its row is stored or can still arrive. The first is seen to by merging
// its partition. For the second, its version must have been recorded a grace ago, and any copy must have ended before
// that: a replay starts from later progress, and what a replaced writer or lane had on its way has long arrived. A
// source of upserts may send any old change again, so its tombstones stay.

// timing is the pace of upkeep.
type timing struct {
	// round is the time between two looks at tables that move rows, and slowRound at all tables.
	round, slowRound time.Duration
	// A partition is rewritten when it has had no new part for one of these, and longer the larger it is: to move it, to
	// merge what came later into its cold part, and otherwise.
	moveRest, foldRest, mergeRest time.Duration
	// settleRound is the time between two looks at which tables to settle, and settleRest the least between two
	// settlings of one that is being written.
	settleRound, settleRest time.Duration
	// grace is the one that tombstones wait for, and recount the least time between two counts of a partition's.
	grace, recount time.Duration
	// snapshotLifetime is how long a snapshot is kept that nothing records, since a command may be reading it.
	snapshotLifetime time.Duration
}

var usualTiming = timing{
	round: 5 * time.Second, slowRound: time.Minute,
	moveRest: 10 * time.Second, foldRest: time.Minute, mergeRest: 10 * time.Minute,
	settleRound: time.Second, settleRest: 5 * time.Second,
	grace: time.Hour, recount: time.Hour, snapshotLifetime: 24 * time.Hour,
}

// chore is what upkeep knows of one table. It is never changed.
type chore struct {
	// due gives the second at which a row may move to the volume, where any does.
	due, policy, volume string
	// spent has a condition, for each table of the source that it holds, which only needless tombstones meet.
	spent []string
}

// upkeep lists the chores of a stream's tables, and runs the goroutine that does them.
type upkeep struct {
	*owner
	state   *streamState
	auditor *auditor
	settler *settler
	timing  timing
	// opened is when the writer was opened. A snapshot that was made since may be in use.
	opened time.Time

	chores atomic.Pointer[map[tailrace.Name]*chore]
	// names is the executor's.
	names *sync.Mutex
	stop  func()

	// sample is the version that was recorded at sampledAt, and rested the one that was a grace before. They are the writer's.
	sample, rested uint64
	sampledAt      time.Time
}

// update follows a batch whose tasks have all run. It tells upkeep of the tables if they may have changed.
func (u *upkeep) update(ctx context.Context, changed bool) {
	if time.Since(u.sampledAt) >= u.timing.grace {
		u.rested, u.sample, u.sampledAt, changed = u.sample, u.state.recorded.Stream.Position.Version, time.Now(), true
		if err := u.auditor.sweep(ctx, max(u.timing.snapshotLifetime, time.Since(u.opened))); err != nil {
			slog.Debug("tables that were left behind stay for now", "source", u.name, "error", err)
		}
	}
	if changed {
		chores := u.listChores()
		u.chores.Store(&chores)
		u.settler.follow(u.state.sorted(), true)
	}
	if u.stop == nil {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		var running sync.WaitGroup
		running.Go(func() { // the shards are known, since a batch has been written
			_ = u.store.Cluster.Each(ctx, func(shard *cluster.Shard) error { return u.maintain(ctx, shard) })
		})
		running.Go(func() { u.settler.run(ctx) })
		u.stop = func() { cancel(); running.Wait() }
	}
}

// maintain returns when ctx has ended.
func (u *upkeep) maintain(ctx context.Context, shard *cluster.Shard) error {
	m := &maintainer{owner: u.owner, shard: shard, timing: u.timing, chores: &u.chores, names: u.names, findings: map[partitionKey]*findings{}}
	for retry.Sleep(ctx, u.timing.round) == nil {
		if err := m.round(ctx); err != nil && ctx.Err() == nil {
			slog.Debug("upkeep will try again", "source", u.name, "error", err)
		}
	}
	return ctx.Err()
}

func (u *upkeep) close() {
	if u.stop != nil {
		u.stop()
	}
}

func (u *upkeep) listChores() map[tailrace.Name]*chore {
	all := map[tailrace.Name]*chore{}
	for _, t := range u.state.tables {
		if !t.settled() {
			continue
		}
		live := t.Live
		if all[live.Table] == nil {
			all[live.Table] = &chore{due: live.dueSQL(), policy: live.Tiering().Policy, volume: live.Tiering().ColdVolume}
		}
		through := uint64(math.MaxUint64)
		if l := u.state.logOf(t); l != nil && live.keyless() { // whose tombstones lead back to what is published
			through = u.state.heads[l.ID].Through
		}
		if rested := min(u.rested, through); rested > 0 && rested >= t.copied && !live.Schema.Upserts {
			all[live.Table].spent = append(all[live.Table].spent, fmt.Sprintf("%s AND %s <= %d", live.Filter(), VersionColumn, rested))
		}
	}
	for _, l := range u.state.logs {
		for _, g := range l.Segments {
			if g.Tiers.ColdAfter > 0 {
				all[g.Table] = &chore{due: g.dueSQL(), policy: g.Tiers.Policy, volume: g.Tiers.ColdVolume}
			}
		}
	}
	return all
}

func (c *chore) spentSQL() string {
	return SignColumn + " = -1 AND (" + strings.Join(c.spent, " OR ") + ")"
}
