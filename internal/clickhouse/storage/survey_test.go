package storage

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

func TestSurvey(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cold := filepath.Join(t.TempDir(), "<a> & b")
	server := servers.ClickHouse(t, servers.ClickHouseStorage(string(Disk{Path: cold}.XML())))
	at, err := endpoint.Parse(tailrace.Server{URL: server.URL()}, endpoint.ClickHouse)
	must(err)
	one := cluster.New(at, "", "p")
	defer one.Close()
	query := func(format string, args ...any) string {
		t.Helper()
		result, err := server.Query(t.Context(), fmt.Sprintf(format, args...))
		must(err)
		return result
	}
	// fill makes a table with parts of one row each, which neither merge nor move by themselves.
	fill := func(table, pipeline string, parts int, ttl string) {
		query("CREATE TABLE d.`%s$rows` (at DateTime, _version UInt64) ENGINE = MergeTree ORDER BY _version %s "+
			`SETTINGS storage_policy = 'tiered' COMMENT '{"pipeline": "%s"}'`, table, ttl, pipeline)
		query("SYSTEM STOP MERGES d.`%s$rows`", table)
		if ttl != "" {
			query("SYSTEM STOP MOVES d.`%s$rows`", table)
		}
		query("INSERT INTO d.`%s$rows` SELECT now() - 7200, number FROM numbers(%d) "+
			"SETTINGS max_block_size = 1, min_insert_block_size_rows = 1", table, parts)
	}
	expect := func(patience time.Duration, want ...string) *Report {
		t.Helper()
		report, err := (&survey{cluster: one, patience: patience}).run(t.Context(), "p")
		must(err)
		var got []string
		for _, w := range report.Warnings {
			got = append(got, strings.TrimSpace(fmt.Sprint(w.Kind, " ", w.Table)))
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Fatalf("got the warnings %q, want %q", report.Warnings, want)
		}
		return report
	}
	expect(time.Hour)

	query("CREATE DATABASE d")
	fill("theirs", "q", manyUnmerged, "")
	fill("stalled", "p", manyUnmerged, "")
	fill("unmoved", "p", 1, "TTL at + 3600 TO VOLUME 'cold'")
	fill("crumbs", "p", manyCrumbs, "")
	fill("broken", "p", 2, "")
	expect(time.Hour)

	query("ALTER TABLE d.`crumbs$rows` MOVE PARTITION tuple() TO VOLUME 'cold'")
	part := query("SELECT any(path) FROM system.parts WHERE table = 'broken$rows'")
	query("DETACH TABLE d.`broken$rows` SYNC")
	must(os.Remove(filepath.Join(part, "data.bin")))
	query("ATTACH TABLE d.`broken$rows`")
	report := expect(-time.Second, "broken_parts d.broken", "failed_moves d.unmoved", "small_cold_parts d.crumbs", "stalled_merges d.stalled")
	var volumes []string
	for _, u := range report.Volumes {
		volumes = append(volumes, fmt.Sprint(u.Volume, " ", u.Cold, " ", u.ActiveParts, " ", u.Bytes))
	}
	const parts = "SELECT concat(count(), ' ', sum(bytes_on_disk)) FROM system.parts WHERE active AND table != 'theirs$rows' AND disk_name = '%s'"
	if want := []string{"hot false " + query(parts, "default"), "cold true " + query(parts, "cold")}; !slices.Equal(volumes, want) || len(report.Tables) != 4 {
		t.Errorf("got the volumes %q, want %q; and the tables %+v", volumes, want, report.Tables)
	}

	must(os.Rename(cold, cold+" unmounted"))
	expect(time.Hour, "small_cold_parts d.crumbs", "unreachable_store")
}
