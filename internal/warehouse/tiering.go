package warehouse

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/clickhouse/storage"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// Rows move and expire by the server's TTL rules, so they do while no pipeline runs.
//
// A move rule also counts from when a row was written. So under any policy an insert lands on the first volume, needs
// no cold store, and is merged before it may move.
//
// The server expires one part at a time, and could drop a tombstone before the row that it covers. Two things keep that
// row from coming back. The view hides whatever has expired, whether or not it is still stored. And the date is part
// of the sort key, so that an update which changes it leaves a tombstone with the old one: all that can cover a row
// has the row's own date, and is dropped no sooner than the row is hidden.

const (
	// writtenColumn is when a row was inserted, and changeColumn is 1 where that was not by a copy.
	writtenColumn = "`$written`"
	changeColumn  = "$change"

	// settleFor is how long any part stays hot. A change to a row that is cold already makes a tiny part, which stays for
	// strayFor unless upkeep merges it into its partition first.
	settleFor = time.Minute
	strayFor  = 24 * time.Hour

	// never is the last second that a TTL can name.
	never = math.MaxUint32
)

func seconds(d time.Duration) int64 { return int64(d / time.Second) }

// Tiering returns the tiering that is in force for the table.
func (s *Storage) Tiering() rules.Tiering {
	if s.Staged {
		return rules.Tiering{}
	}
	return s.Layout.Tiering
}

// ageColumn returns the column that ages count from, if there is one.
func (s *Storage) ageColumn() (Column, bool) {
	if name := s.Tiering().Column; name != "" {
		if i := s.Schema.Index(name); i >= 0 {
			c := s.Columns()[i]
			return c, c.Raw != ""
		}
	}
	return Column{}, false
}

func (s *Storage) validateTiering() error {
	name := s.Tiering().Column
	if _, ok := s.ageColumn(); ok || name == "" {
		return nil
	} else if s.Schema.Index(name) < 0 {
		return fmt.Errorf("tiering names %q, which is not a column of %s; mend the option", name, s.Schema.Name)
	}
	return fmt.Errorf("tiering names %q, which is not stored as a DATE, DATETIME or TIMESTAMP; name a column that is, or compute one with set", name)
}

// bornSQL returns the second that a row's age counts from. It is never for NULL, and for a zero or impossible date.
func (s *Storage) bornSQL() string {
	c, _ := s.ageColumn()
	value := "assumeNotNull(" + chconn.Quote(c.Stored) + ")"
	if c.Kind == tailrace.Date {
		value = instantSQL(value)
	}
	value = "toInt64(" + value + ")"
	born := fmt.Sprintf("least(greatest(%s, 0), toInt64(%d))", value, never)
	if c.Kind != tailrace.Timestamp && s.Zone != "UTC" { // it is what a clock in that zone showed
		born = fmt.Sprintf("least(greatest(%s - timeZoneOffset(toDateTime(%s, %s)), 0), toInt64(%d))", value, born, chconn.Literal(s.Zone), never)
	}
	return fmt.Sprintf("if(isNull(%s) OR (%s != 0 AND %s = 0), toInt64(%d), %s)", chconn.Quote(c.Stored), chconn.Quote(c.Raw), value, never, born)
}

// unexpired returns the condition that a row has not expired, after an AND; or nothing where none does.
func (s *Storage) unexpired() string {
	if _, ok := s.ageColumn(); !ok || s.Tiering().DeleteAfter == 0 {
		return ""
	}
	return fmt.Sprintf(" AND %s + %d > toInt64(now())", s.bornSQL(), seconds(s.Tiering().DeleteAfter))
}

// dueSQL returns the second at which a row is old enough to move, or nothing where none does.
func (s *Storage) dueSQL() string {
	if s.Tiering().ColdAfter == 0 {
		return ""
	}
	return fmt.Sprintf("%s + %d", s.bornSQL(), seconds(s.Tiering().ColdAfter))
}

func ttlTime(second string) string {
	return fmt.Sprintf("toDateTime(least(%s, toInt64(%d)), 'UTC')", second, never)
}

// ttlSQL returns the table's TTL rules, or nothing.
func (s *Storage) ttlSQL() string {
	var ttl []string
	t := s.Tiering()
	if due := s.dueSQL(); due != "" {
		ttl = append(ttl, ttlTime(fmt.Sprintf("greatest(%s, toInt64(%s) + if(%s = 1 AND %[1]s <= toInt64(%[2]s), %[4]d, %d))",
			due, writtenColumn, chconn.Quote(changeColumn), seconds(strayFor), seconds(settleFor)))+" TO VOLUME "+chconn.Literal(t.ColdVolume))
	}
	if t.DeleteAfter > 0 {
		ttl = append(ttl, ttlTime(fmt.Sprintf("%s + %d", s.bornSQL(), seconds(t.DeleteAfter)))+" DELETE")
	}
	return strings.Join(ttl, ", ")
}

// addTieringSettings adds the MergeTree settings that a tiering needs.
func addTieringSettings(settings chddl.Settings, t rules.Tiering) {
	if t.Policy != "" {
		settings["storage_policy"] = chconn.Literal(t.Policy)
	}
	if t.ColdAfter > 0 || t.DeleteAfter > 0 {
		settings["materialize_ttl_recalculate_only"] = "1" // a change of ages rewrites no part
	}
	if t.DeleteAfter > 0 { // how often a partition is rewritten without its expired rows
		settings["merge_with_ttl_timeout"] = fmt.Sprint(seconds(min(max(t.DeleteAfter/16, 10*time.Second), 24*time.Hour)))
	}
}

// firstAge returns the age at which something first happens to a row.
func firstAge(t rules.Tiering) time.Duration {
	if t.ColdAfter > 0 {
		return t.ColdAfter
	}
	return t.DeleteAfter
}

// period returns the length of a partition, and the format of its name. A part moves only once all of its rows may.
func period(t rules.Tiering) (time.Duration, string) {
	const day = 24 * time.Hour
	switch age := firstAge(t); {
	case age < day:
		return time.Hour, "intDiv(toYYYYMMDDhhmmss(%s), 10000)"
	case age < 90*day:
		return day, "toYYYYMMDD(%s)"
	}
	return 30 * day, "toYYYYMM(%s) * 100"
}

// partitionSQL returns the partition key of a table that is made at some time, or nothing. Rows that are old by then go
// by the month, so that years of them make few and large parts.
func (s *Storage) partitionSQL(now time.Time) string {
	if _, tiered := s.ageColumn(); !tiered || s.Layout.PartitionBy != "" {
		return s.Layout.PartitionBy
	}
	_, name := period(s.Tiering())
	born := "toDateTime(" + s.bornSQL() + ", 'UTC')"
	return fmt.Sprintf("toUInt64(if(toInt64(%s) < %d, toYYYYMM(%[1]s), %[3]s))", born, now.Add(-firstAge(s.Tiering())).Unix(), fmt.Sprintf(name, born))
}

// markChanges adds to the block of some changes what tells them from copied rows.
func (s *Storage) markChanges(block []chconn.Column) []chconn.Column {
	if s.Tiering().Column == "" {
		return block
	}
	n := block[0].Rows
	return append(block, chconn.Column{Name: changeColumn, Type: "UInt8", Rows: n, Data: []byte(strings.Repeat("\x01", n))})
}

// revives reports whether rows that have expired in one storage would be alive in another.
func revives(before, after *Storage) bool {
	was, is := before.Tiering(), after.Tiering()
	c, _ := before.ageColumn()
	return was.DeleteAfter > 0 && (is.DeleteAfter == 0 || is.DeleteAfter > was.DeleteAfter || !strings.EqualFold(was.Column, is.Column) ||
		(before.Zone != after.Zone && c.Kind != tailrace.Timestamp))
}

// refetch has a table copied again if its new options keep rows that the old have expired, and reports whether it did.
func (p *planner) refetch(t *Table, after *Storage) bool {
	if !revives(t.Live, after) {
		return false
	} else if !t.Whole && !p.binlog {
		slog.Warn("rows that have expired stay gone, since the source cannot give them again", "table", t.Origin.String())
		return false
	}
	p.refuse(t, progress.Again, "its tiering now keeps rows that have expired")
	return true
}

// onlyAges reports whether ALTER TABLE can lead from one storage's tiering to another's.
func onlyAges(before, after *Storage) bool {
	was, is := before.Tiering(), after.Tiering()
	have, _ := period(was)
	need, _ := period(is)
	return after.Member == "" && was.Column == is.Column && was.Policy == is.Policy && (was.DeleteAfter > 0) == (is.DeleteAfter > 0) &&
		!revives(before, after) && (need >= have || after.Layout.PartitionBy != "")
}

// changeAges hides what is to expire before the server may drop any of it.
func (p *planner) changeAges(t *Table, after *Storage) {
	settings := map[string]string{}
	addTieringSettings(settings, after.Tiering())
	for name := range after.Layout.Settings {
		delete(settings, name)
	}
	p.add(t, after.Schema.Name, progress.Again, append([]action{{Claim: after}, {View: after}}, modifyTTL(after.Table, after.ttlSQL(), settings)...)...)
	t.Live = after
}

// modifyTTL leaves it to the server to apply the rules to the parts that exist, which may have to wait for a cold store.
func modifyTTL(table tailrace.Name, ttl string, settings chddl.Settings) (actions []action) {
	alter := "ALTER TABLE " + chconn.QuoteName(table)
	delete(settings, "storage_policy")
	if len(settings) > 0 {
		actions = append(actions, sql("%s MODIFY SETTING %s", alter, settings))
	}
	return append(actions, sql("%s MODIFY TTL %s SETTINGS materialize_ttl_after_modify = 0", alter, ttl),
		sql("%s MATERIALIZE TTL SETTINGS mutations_sync = 0, alter_sync = 0", alter))
}

func (g *Segment) dueSQL() string {
	if g.Tiers.ColdAfter == 0 {
		return ""
	}
	return fmt.Sprintf("toInt64(written) + %d", seconds(g.Tiers.ColdAfter))
}

func (g *Segment) ttlSQL() string {
	if g.Tiers.ColdAfter == 0 {
		return ""
	}
	return fmt.Sprintf("written + %d TO VOLUME %s", seconds(max(g.Tiers.ColdAfter, settleFor)), chconn.Literal(g.Tiers.ColdVolume))
}

// retierLog gives a changelog's segments the tiering of the configuration. The server lets a table keep only the volumes
// that it has, so for another policy the records go into a new table.
func (p *planner) retierLog(l *Log) {
	want := l.Options.Tiering
	for _, g := range l.Segments {
		was := g.Tiers
		if was == want {
			continue
		}
		g.Tiers, p.changed = want, true
		st := task{Names: []tailrace.Name{g.Table}}
		if settings := map[string]string{}; was.Policy == want.Policy && want.ColdAfter > 0 {
			addTieringSettings(settings, want)
			st.Actions = modifyTTL(g.Table, g.ttlSQL(), settings)
		} else {
			spare := tailrace.Name{Database: progress.Database, Table: "copy_" + g.ID}
			from, to := chconn.QuoteName(g.Table), chconn.QuoteName(spare)
			st.Actions = []action{
				{Create: &creation{spare, p.logWriter.segmentTable(l, g)}}, sql("INSERT INTO %s SELECT * FROM %s", to, from),
				{SQL: chddl.Exchange(spare, g.Table)}, {Drop: []tailrace.Name{spare}},
			}
		}
		p.journal = append(p.journal, st)
	}
}

// CheckPolicies returns an error for each policy and volume of the configuration that a shard lacks.
func (s *Sink) CheckPolicies(ctx context.Context, shards *cluster.Cluster) (lacking []error, _ error) {
	err := shards.InTurn(ctx, func(shard *cluster.Shard) error {
		problems, err := s.checkPolicies(ctx, shard.Pool)
		for _, problem := range problems {
			if shards.Name() != "" {
				problem = fmt.Errorf("at %s: %w", shard.Address(), problem)
			}
			lacking = append(lacking, problem)
		}
		return err
	})
	return lacking, err
}

func (s *Sink) checkPolicies(ctx context.Context, pool *chconn.Pool) (lacking []error, _ error) {
	var policies storage.Policies
	check := func(of string, t rules.Tiering) (err error) {
		if t.Policy == "" {
			return nil
		}
		if policies == nil {
			if policies, err = storage.ReadPolicies(ctx, pool); err != nil {
				return fmt.Errorf("list the storage policies: %w", err)
			}
		}
		if err := policies.Check(t.Policy, t.ColdVolume); err != nil {
			lacking = append(lacking, fmt.Errorf("tiering of %s: %w", of, err))
		}
		return nil
	}
	for _, entry := range s.Layouts {
		if err := check(entry.Pattern, entry.Options.Tiering); err != nil {
			return nil, err
		}
	}
	for _, entry := range s.Layouts {
		if h := entry.Options.History; h != nil {
			if err := check("the history of "+entry.Pattern, h.Tiering); err != nil {
				return nil, err
			}
		}
	}
	for _, entry := range s.Changelogs {
		if err := check("the changelog of "+entry.Pattern, entry.Options.Tiering); err != nil {
			return nil, err
		}
	}
	return lacking, nil
}
