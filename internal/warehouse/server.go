package warehouse

import (
	"context"
	"fmt"
	"hash/crc32"
	"math"
	"strconv"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// server is the warehouse, as the streams and copies of one writer share it.
type server struct {
	store *progress.Store
	// now dates what no source has dated.
	now func() time.Time
	// calendar and defaults are nil until identify has succeeded.
	calendar *Calendar
	defaults *defaults
	// policed has the tables that the user has put a row policy on.
	policed map[tailrace.Name]bool
}

// identify reads, once, what differs between versions of ClickHouse.
func (s *server) identify(ctx context.Context) (err error) {
	if s.defaults == nil {
		s.defaults, err = readDefaults(ctx, s.store)
	}
	if err == nil && s.calendar == nil {
		s.calendar, err = ReadCalendar(ctx, s.store.Cluster)
	}
	if err == nil && s.policed == nil {
		s.policed, err = readPoliced(ctx, s.store.Cluster)
	}
	return err
}

func readPoliced(ctx context.Context, shards querier) (map[tailrace.Name]bool, error) {
	rows, err := shards.Query(ctx, "SELECT database, table FROM system.row_policies")
	if err != nil && !denied(err) {
		return nil, fmt.Errorf("list the row policies: %w", err)
	}
	policed := map[tailrace.Name]bool{}
	for _, row := range rows {
		policed[tailrace.Name{Database: row[0], Table: row[1]}] = true
	}
	return policed, nil
}

// definer returns the user with whose privileges a view of a table reads it, so that a grant on the view is enough. It
// is "" for the reader's own, where a row policy would otherwise no longer hold.
func (s *server) definer(table tailrace.Name) string {
	if s.policed[table] || s.policed[tailrace.Name{Database: table.Database}] {
		return ""
	}
	return s.defaults.user
}

// mergeWidth is the setting for how many young parts of like size the server waits for before it merges them. Its own
// choice is 5, under which merging a backlog costs more than inserting it. The number falls as parts age, so a quiet
// table still ends with few.
const (
	mergeWidth = "merge_selector_base"
	// mergeWidthSince is the first major version in which every release has the setting.
	mergeWidthSince = 25
)

// exactIndexesSince is the first release, as 100 × major + minor, in which FINAL can use skipping indexes and stay right.
const exactIndexesSince = 2506

// placesSince is a release by which a query can find rows by their place among all parts.
const placesSince = 2508

// statisticsSince is the first release in which each merge can gather statistics on all columns, unasked.
const statisticsSince = 2510

// defaults gives what a new table or view starts from, on the oldest of the servers.
type defaults struct {
	ddl                                                                 chddl.Server
	hasMergeWidth, hasExactIndexes, hasPlaces, hasStatistics, clustered bool
	user                                                                string
	service                                                             cluster.Service
}

func readDefaults(ctx context.Context, store *progress.Store) (*defaults, error) {
	rows, err := store.Cluster.Query(ctx, "SELECT splitByChar('.', version())[1], splitByChar('.', version())[2], currentUser()") // the list of settings would need a grant
	if err != nil {
		return nil, fmt.Errorf("ask for the warehouse's version: %w", err)
	}
	release := uint64(math.MaxUint64)
	for _, row := range rows {
		release = min(release, 100*number(row[0])+number(row[1]))
	}
	shape, err := store.Cluster.Shape(ctx)
	if err != nil {
		return nil, err
	}
	return &defaults{
		ddl: store.DDL, clustered: store.Cluster.Name() != "", user: rows[0][2], service: shape.Service,
		hasMergeWidth: release/100 >= mergeWidthSince, hasExactIndexes: release >= exactIndexesSince,
		hasPlaces: release >= placesSince, hasStatistics: release >= statisticsSince,
	}, nil
}

// sparePrefix starts the name of a spare table outside the warehouse's own database.
const sparePrefix = "$"

// spare returns the name of a table out of readers' sight, which can be exchanged with another. A service may allow
// that only within one database.
func (d *defaults) spare(of tailrace.Name, name string) tailrace.Name {
	if d.service != "" {
		return tailrace.Name{Database: of.Database, Table: sparePrefix + name}
	}
	return tailrace.Name{Database: progress.Database, Table: name}
}

// table merges 8 to 14 parts at once, by the table's name, so that tables which are written together merge at different times.
func (d *defaults) table(name tailrace.Name) chddl.Settings {
	return d.merging(8 + int(crc32.ChecksumIEEE([]byte(name.String()))%7))
}

// segment is [defaults.table] for a changelog, which is read in order, and so needs no statistics for planning joins.
func (d *defaults) segment(name tailrace.Name) chddl.Settings {
	settings := d.table(name)
	if d.hasStatistics {
		settings["auto_statistics_types"] = "''"
	}
	return settings
}

// shortLived hardly merges, for a table that is read only once.
func (d *defaults) shortLived() chddl.Settings { return d.merging(50) }

func (d *defaults) merging(parts int) chddl.Settings {
	settings := d.ddl.Settings()
	if d.hasMergeWidth {
		settings[mergeWidth] = strconv.Itoa(parts)
	}
	return settings
}
