// Package storage looks at where ClickHouse keeps a pipeline's tables and at what is going wrong there, and describes
// a cold disk to a server.
package storage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
)

// surveyTimeout bounds a whole survey.
const surveyTimeout = 20 * time.Second

// Report is what a survey found.
type Report struct {
	// Tables is sorted by name. Volumes has their sums, hot volumes first.
	Tables   []Table   `json:"tables"`
	Volumes  []Usage   `json:"volumes"`
	Warnings []Warning `json:"warnings"`
}

// Table is one ClickHouse table that holds rows.
type Table struct {
	// Name is what users call it: shop.orders for a table or layer, and shop.orders$binlog for a part of its changelog.
	// It is not unique, as Stored is.
	Name    string  `json:"name"`
	Stored  string  `json:"stored"`
	Policy  string  `json:"policy"`
	Volumes []Usage `json:"volumes"`

	table tailrace.Name
}

// Usage is what lies on one volume. Rows counts old versions and tombstones too.
type Usage struct {
	Volume string `json:"volume"`
	// Cold says that it is not the first volume of its policy.
	Cold          bool   `json:"cold"`
	Bytes         uint64 `json:"bytes"`
	Rows          uint64 `json:"rows"`
	ActiveParts   uint64 `json:"active_parts"`
	InactiveParts uint64 `json:"inactive_parts"`
	InactiveBytes uint64 `json:"inactive_bytes"`
}

func addUsage(all []Usage, u Usage) []Usage {
	i := slices.IndexFunc(all, func(o Usage) bool { return o.Volume == u.Volume })
	if i < 0 {
		if u.Cold {
			return append(all, u)
		}
		return slices.Insert(all, 0, u)
	}
	sum := &all[i]
	sum.Bytes, sum.Rows, sum.InactiveBytes = sum.Bytes+u.Bytes, sum.Rows+u.Rows, sum.InactiveBytes+u.InactiveBytes
	sum.ActiveParts, sum.InactiveParts = sum.ActiveParts+u.ActiveParts, sum.InactiveParts+u.InactiveParts
	return all
}

// survey is a report in the making.
type survey struct {
	*Report
	cluster *cluster.Cluster
	// pool is that of the shard which is being surveyed.
	pool *chconn.Pool
	// patience is how long a merge or a move may wait.
	patience time.Duration
	tables   map[tailrace.Name]*Table
	// databases is the condition that a row of a system table may be about one of the tables.
	databases string
	piles     []pile
}

// pile is the parts of one table on one disk.
type pile struct {
	*Table
	Usage
	disk string
	// smallest names an active part, if there is one.
	smallest string
	// crumbs counts the small parts that share their partition with another part on the disk.
	crumbs uint64
	// unmerged is the most parts in a partition that are as they were inserted, of those whose oldest has waited long.
	unmerged uint64
	// overdue counts the parts that should have moved some time ago.
	overdue uint64
}

// Survey reports on a pipeline's tables, and on its progress. It reads the server's own lists and one row from each
// disk other than the default, and ends within 20 seconds whatever state those are in.
func Survey(ctx context.Context, c *cluster.Cluster, pipeline string) (*Report, error) {
	return (&survey{cluster: c, patience: usualPatience}).run(ctx, pipeline)
}

func (s *survey) run(ctx context.Context, pipeline string) (*Report, error) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	s.Report = &Report{Tables: []Table{}, Volumes: []Usage{}, Warnings: []Warning{}}
	err := s.listTables(ctx, pipeline)
	if err == nil && len(s.Tables) > 0 {
		err = s.cluster.InTurn(ctx, func(shard *cluster.Shard) error { return s.addShard(ctx, shard) })
	}
	if proto.Error(chconn.Code(err)) == proto.ErrAccessDenied {
		return nil, fmt.Errorf("survey the storage: %w; tailrace check lists the grants", err)
	} else if err != nil {
		return nil, fmt.Errorf("survey the storage: %w", err)
	}
	return s.Report, nil
}

func (s *survey) addShard(ctx context.Context, shard *cluster.Shard) error {
	s.pool, s.piles = shard.Pool, nil
	earlier := len(s.Warnings)
	if err := s.listParts(ctx); err != nil {
		return err
	}
	err := s.diagnose(ctx)
	for i := earlier; i < len(s.Warnings) && s.cluster.Name() != ""; i++ {
		s.Warnings[i].Cause = "at " + shard.Address() + ": " + s.Warnings[i].Cause
	}
	return err
}

// SystemTables are those of the server's lists that a survey reads.
var SystemTables = []string{"parts", "storage_policies", "merges", "moves", "mutations", "detached_parts", "errors"}

func (s *survey) listTables(ctx context.Context, pipeline string) error {
	rows, err := s.cluster.First().Query(ctx, "SELECT database, name, storage_policy, JSONExtractString(comment, 'of') FROM system.tables "+
		"WHERE database NOT IN ('system', 'information_schema', 'INFORMATION_SCHEMA') AND endsWith(engine, 'MergeTree') AND "+
		"(JSONExtractString(comment, 'pipeline') = "+chconn.Literal(pipeline)+" OR (database, name) = ('tailrace', 'progress'))")
	var databases []string
	for _, row := range rows {
		name := tailrace.Name{Database: row[0], Table: row[1]}
		s.Tables = append(s.Tables, Table{
			Name: cmp.Or(row[3], strings.TrimSuffix(name.String(), "$rows")), Stored: name.String(), Policy: row[2], Volumes: []Usage{}, table: name,
		})
		databases = append(databases, row[0])
	}
	slices.SortFunc(s.Tables, func(a, b Table) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Stored, b.Stored)) })
	s.tables = make(map[tailrace.Name]*Table, len(s.Tables))
	for i := range s.Tables {
		s.tables[s.Tables[i].table] = &s.Tables[i]
	}
	slices.Sort(databases)
	s.databases = "database IN (" + chconn.List(slices.Compact(databases), chconn.Literal) + ")"
	return err
}

// each gives the rest of those rows of a query that start with the database and name of one of the tables.
func (s *survey) each(ctx context.Context, query string, take func(t *Table, row []string)) error {
	rows, err := s.pool.Query(ctx, query)
	for _, row := range rows {
		if t := s.tables[tailrace.Name{Database: row[0], Table: row[1]}]; t != nil {
			take(t, row[2:])
		}
	}
	return err
}

func (s *survey) listParts(ctx context.Context) error {
	policies, err := ReadPolicies(ctx, s.pool)
	if err != nil {
		return err
	}
	query := fmt.Sprintf("SELECT database, table, disk_name, toString(sum(size)), toString(sum(held)), toString(sum(parts)), "+
		"toString(sum(inactive)), toString(sum(inactive_size)), argMinIf(smallest, least_size, parts > 0), toString(sumIf(small, parts > 1)), "+
		"toString(maxIf(fresh, first_fresh < now() - %[1]d)), toString(sum(late)) FROM (SELECT database, table, disk_name, "+
		"sumIf(bytes_on_disk, active) AS size, sumIf(rows, active) AS held, countIf(active AND rows > 0) AS parts, countIf(NOT active) AS inactive, "+
		"sumIf(bytes_on_disk, NOT active) AS inactive_size, argMinIf(name, bytes_on_disk, active AND rows > 0) AS smallest, "+
		"minIf(bytes_on_disk, active AND rows > 0) AS least_size, countIf(active AND bytes_on_disk < %[2]d) AS small, "+
		"countIf(active AND level = 0) AS fresh, minIf(modification_time, active AND level = 0) AS first_fresh, "+
		"countIf(active AND rows > 0 AND arrayExists(due -> due > 0 AND greatest(due, modification_time) < now() - %[1]d, move_ttl_info.max)) AS late "+
		"FROM system.parts WHERE %[3]s GROUP BY database, table, disk_name, partition_id) GROUP BY database, table, disk_name "+
		"ORDER BY database, table, disk_name SETTINGS max_threads = 1", s.patience/time.Second, smallPart, s.databases)
	return s.each(ctx, query, func(t *Table, row []string) {
		p := pile{Table: t, disk: row[0], smallest: row[6], crumbs: number(row[7]), unmerged: number(row[8]), overdue: number(row[9])}
		p.Usage = Usage{
			Bytes: number(row[1]), Rows: number(row[2]), ActiveParts: number(row[3]), InactiveParts: number(row[4]), InactiveBytes: number(row[5]),
		}
		p.Volume, p.Cold = policies.Volume(t.Policy, p.disk)
		s.piles, t.Volumes, s.Volumes = append(s.piles, p), addUsage(t.Volumes, p.Usage), addUsage(s.Volumes, p.Usage)
	})
}

func number(text string) uint64 {
	n, _ := strconv.ParseUint(text, 10, 64)
	return n
}
