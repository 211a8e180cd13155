package warehouse

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/clickhouse/storage"
)

const (
	// rewriteRate is the bytes for which a partition must rest one second longer. It bounds what upkeep rewrites.
	rewriteRate = 100 << 10
	// largestRewrite is the size beyond which a partition is left to the server.
	largestRewrite = 100 << 30
	// Tombstones are dropped once they are one row in this many.
	tombstoneShare = 10
	// retryChoreAfter is how long a partition is left alone after a failure.
	retryChoreAfter = 30 * time.Second
)

// maintainer carries out a stream's chores on one shard, in a goroutine of its own.
type maintainer struct {
	*owner
	shard  *cluster.Shard
	timing timing
	chores *atomic.Pointer[map[tailrace.Name]*chore]
	names  *sync.Mutex

	findings map[partitionKey]*findings
	lookedAt time.Time
}

type partitionKey struct {
	table tailrace.Name
	id    string
}

// partition is the active parts of one.
type partition struct {
	partitionKey
	*chore
	// hot names the parts that are not on the cold volume, and cold counts the others.
	hot   []string
	cold  int
	bytes uint64
	// block is the number of its last insert, and idle the age of its newest part.
	block uint64
	idle  time.Duration
}

// findings is what was found out about a partition, and need not be again while it has no new insert.
type findings struct {
	failedAt time.Time
	// dueRule and dueBlock are what dueAt was found for.
	dueRule  string
	dueBlock uint64
	dueAt    time.Time
	// clean is the block at which it had too few tombstones, of any age, to be worth a rewrite.
	countedAt time.Time
	clean     uint64
}

func (m *maintainer) round(ctx context.Context) error {
	chores, all := *m.chores.Load(), time.Since(m.lookedAt) >= m.timing.slowRound
	var tables []tailrace.Name
	for name, c := range chores {
		if all || c.due != "" {
			tables = append(tables, name)
		}
	}
	if len(tables) == 0 {
		return nil
	}
	partitions, err := m.partitions(ctx, chores, tables)
	if err != nil {
		return err
	}
	known := m.findings
	if all {
		m.lookedAt, m.findings = time.Now(), map[partitionKey]*findings{}
	}
	var failures []error
	for _, p := range partitions {
		n := known[p.partitionKey]
		if n == nil {
			n = &findings{countedAt: time.Now()}
		}
		m.findings[p.partitionKey] = n
		if time.Since(n.failedAt) < retryChoreAfter || p.bytes > largestRewrite || !m.stands(p) {
			continue
		}
		if err := m.tend(ctx, p, n); err != nil {
			n.failedAt, failures = time.Now(), append(failures, fmt.Errorf("%s, partition %s: %w", p.table, p.id, err))
		}
	}
	return errors.Join(failures...)
}

// stands reports whether a partition's chore is still the writer's wish, which a long round may outlast.
func (m *maintainer) stands(p *partition) bool {
	latest := (*m.chores.Load())[p.table]
	return latest != nil && latest.due == p.due && latest.volume == p.volume && latest.spentSQL() == p.spentSQL()
}

func (m *maintainer) partitions(ctx context.Context, chores map[tailrace.Name]*chore, tables []tailrace.Name) (all []*partition, err error) {
	rows, err := m.shard.Query(ctx, "SELECT database, table, partition_id, disk_name, arrayStringConcat(groupArray(name), ' '), "+
		"toString(sum(bytes_on_disk)), toString(max(max_block_number)), toString(greatest(now() - max(modification_time), 0)) FROM system.parts "+
		"WHERE active AND rows > 0 AND "+amongTables(tables)+" GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3 SETTINGS max_threads = 1, enable_positional_arguments = 1")
	var policies storage.Policies
	for _, row := range rows {
		key := partitionKey{tailrace.Name{Database: row[0], Table: row[1]}, row[2]}
		c, parts, idle := chores[key.table], strings.Fields(row[4]), time.Duration(number(row[7]))*time.Second
		if c == nil {
			continue
		}
		if c.due != "" && policies == nil {
			if policies, err = storage.ReadPolicies(ctx, m.shard.Pool); err != nil {
				return nil, err
			}
		}
		if len(all) == 0 || all[len(all)-1].partitionKey != key {
			all = append(all, &partition{partitionKey: key, chore: c, idle: idle})
		}
		p := all[len(all)-1]
		p.bytes, p.block, p.idle = p.bytes+number(row[5]), max(p.block, number(row[6])), min(p.idle, idle)
		if _, cold := policies.Volume(c.policy, row[3]); cold {
			p.cold += len(parts)
		} else {
			p.hot = append(p.hot, parts...)
		}
	}
	return all, err
}

// tend does what a partition is ready for. The server puts a merged part on the coldest volume of those it was made from.
func (m *maintainer) tend(ctx context.Context, p *partition, n *findings) (err error) {
	cost := time.Duration(p.bytes/rewriteRate) * time.Second
	rested := func(rest time.Duration) bool { return p.idle >= rest+cost }
	due, several := len(p.hot) == 0, len(p.hot)+p.cold > 1
	if !due && p.due != "" && rested(m.timing.moveRest) {
		if due, err = m.isDue(ctx, p, n); err != nil {
			return err
		}
	}
	switch {
	case p.cold > 0 && !due:
		return nil
	case p.cold == 0 && due:
		if several {
			if err := m.merge(ctx, p); err != nil {
				return err
			}
		}
		return m.do(ctx, "ALTER TABLE %s MOVE PARTITION ID %s TO VOLUME %s", p, chconn.Literal(p.volume))
	case several && (rested(m.timing.mergeRest) || (p.cold > 0 && rested(m.timing.foldRest))):
		return m.merge(ctx, p)
	case len(p.spent) > 0 && n.clean != p.block && time.Since(n.countedAt) >= max(m.timing.recount, cost):
		return m.dropTombstones(ctx, p, n)
	}
	return nil
}

// isDue reports whether all the rows of a partition's hot parts are old enough to move.
func (m *maintainer) isDue(ctx context.Context, p *partition, n *findings) (bool, error) {
	if n.dueRule != p.due || n.dueBlock != p.block {
		rows, err := m.shard.Query(ctx, fmt.Sprintf("SELECT toString(uniqExact(_part)), toString(greatest(max(%s) - toInt64(now()), 0)) "+
			"FROM %s WHERE _part IN (%s) SETTINGS max_threads = 1, apply_deleted_mask = 0", p.due, chconn.QuoteName(p.table), chconn.List(p.hot, chconn.Literal)))
		if err != nil || number(rows[0][0]) != uint64(len(p.hot)) { // else they were merged meanwhile
			return false, err
		}
		n.dueRule, n.dueBlock, n.dueAt = p.due, p.block, time.Now().Add(time.Duration(number(rows[0][1]))*time.Second)
	}
	return !time.Now().Before(n.dueAt), nil
}

// do runs a statement, whose first two verbs take a partition's table and id.
// All have one query id, so that no more than one waits for a store that is down.
func (m *maintainer) do(ctx context.Context, statement string, p *partition, more ...any) error {
	if err := m.owns(ctx, ownedFor); err != nil {
		return err
	}
	statement = fmt.Sprintf(statement, append([]any{chconn.QuoteName(p.table), chconn.Literal(p.id)}, more...)...)
	return m.store.DDL.On(m.shard).Serial("tailrace-upkeep-"+m.store.Pipeline+"-"+m.name).Exec(ctx, statement)
}

func (m *maintainer) merge(ctx context.Context, p *partition) error {
	return m.do(ctx, "OPTIMIZE TABLE %s PARTITION ID %s FINAL SETTINGS optimize_throw_if_noop = 1, optimize_skip_merged_partitions = 0", p)
}

// dropTombstones merges a partition and then deletes its spent tombstones. In one statement that would not be safe: the
// server deletes from one part at a time.
func (m *maintainer) dropTombstones(ctx context.Context, p *partition, n *findings) error {
	merged, err := m.identity(ctx, p.table)
	if err != nil {
		return err
	}
	rows, err := m.shard.Query(ctx, fmt.Sprintf("SELECT toString(count()), toString(countIf(%s = -1)), toString(countIf(%s)) FROM %s "+
		"WHERE _partition_id = %s SETTINGS max_threads = 1", SignColumn, p.spentSQL(), chconn.QuoteName(p.table), chconn.Literal(p.id)))
	if err != nil {
		return err
	}
	enough := number(rows[0][0])/tombstoneShare + 1
	n.countedAt = time.Now()
	if number(rows[0][1]) < enough {
		n.clean = p.block
	}
	if number(rows[0][2]) < enough {
		return nil
	}
	if err := m.merge(ctx, p); err != nil {
		return err
	}
	m.names.Lock()
	defer m.names.Unlock()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if now, err := m.identity(ctx, p.table); err != nil || now != merged {
		return err
	}
	return m.do(ctx, "ALTER TABLE %s DELETE IN PARTITION ID %s WHERE %s SETTINGS mutations_sync = 0, alter_sync = 0", p, p.spentSQL())
}

// identity returns what tells a table from others that have had its name.
func (m *maintainer) identity(ctx context.Context, table tailrace.Name) (string, error) {
	rows, err := m.shard.Query(ctx, fmt.Sprintf("SELECT toString(any(uuid)) FROM system.tables WHERE database = %s AND name = %s",
		chconn.Literal(table.Database), chconn.Literal(table.Table)))
	if err != nil {
		return "", err
	}
	return rows[0][0], nil
}
