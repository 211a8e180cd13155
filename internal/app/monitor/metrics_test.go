package monitor

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
)

func scrape(r *reading) string { return ask(showing(r).handler(), "GET /metrics", "").Body.String() }

func TestMetrics(t *testing.T) {
	r := shop()
	merged, odd := table("shop.orders"), table("a.\"\n\xff")
	merged.Origin, merged.State, merged.CopiedRows, merged.EstimatedRows = "eu.orders", "copying", 5, 50
	merged.Verify.EqualAt = new(time.Unix(1000, 0))
	r.Tables = append(r.Tables, merged, odd)
	got := scrape(r)
	for line := range strings.Lines(`tailrace_health{pipeline="shop"} 1
tailrace_part_health{kind="table",name="shop.orders",pipeline="shop"} 1
tailrace_table_changes_total{pipeline="shop",table="shop.orders"} 20
tailrace_table_changes_total{pipeline="shop",table="a.\"\n` + "\uFFFD" + `"} 10
tailrace_table_verified_timestamp_seconds{pipeline="shop",table="shop.orders"} 1000
tailrace_table_repaired_rows_total{pipeline="shop",table="shop.orders"} 6
tailrace_copy_estimated_rows{pipeline="shop",table="shop.orders"} 50
tailrace_retries_total{kind="source",name="main",pipeline="shop"} 3
tailrace_retries_total{kind="output",name="search",pipeline="shop"} 0
tailrace_storage_parts{pipeline="shop",table="shop.orders",volume="hot"} 4
# TYPE tailrace_retries_total counter
`) {
		if !strings.Contains(got, line) {
			t.Errorf("there is no %s", line)
		}
	}
	r.down = errors.New("refused")
	if got := scrape(r); !strings.Contains(got, `tailrace_warehouse_up{pipeline="shop"} 0`) || strings.Contains(got, "tailrace_lag_seconds") {
		t.Errorf("with the warehouse down:\n%s", got)
	}
}

func TestTheManualTheAlertsAndTheDashboardNameWhatIsServed(t *testing.T) {
	r := shop()
	r.Tables[0].State = "copying"
	served := scrape(r)
	for _, path := range []string{"docs/monitoring.md", "packaging/prometheus-alerts.yml", "packaging/grafana-dashboard.json"} {
		data, err := os.ReadFile("../../../" + path)
		if err != nil {
			t.Fatal(err)
		}
		names := regexp.MustCompile(`\btailrace_\w+`).FindAllString(string(data), -1)
		for _, name := range names {
			if !strings.Contains(served, "\n"+name+"{") {
				t.Errorf("%s names %s, which is not served", path, name)
			}
		}
		if !strings.HasSuffix(path, ".md") {
			if err := yaml.Unmarshal(data, new(map[string]any)); err != nil || len(names) == 0 {
				t.Errorf("%s names %d metrics, and reading it gives %v", path, len(names), err)
			}
			continue
		}
		for _, m := range allMetrics {
			if !slices.Contains(names, m.name) {
				t.Errorf("the manual lacks %s", m.name)
			}
		}
	}
}
