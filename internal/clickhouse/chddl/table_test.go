package chddl

import "testing"

func TestDefinition(t *testing.T) {
	for want, table := range map[string]Table{
		"(n UInt64) ENGINE = MergeTree ORDER BY n":          {Columns: "n UInt64", OrderBy: "n"},
		"(n UInt64) ENGINE = ReplacingMergeTree ORDER BY n": {Columns: "n UInt64", Replacing: true, OrderBy: "n"},
		`(d Date, v UInt64) ENGINE = ReplacingMergeTree(v) PARTITION BY d ORDER BY (d) TTL d + 1 SETTINGS a = 1, b = 'x' COMMENT 'it\'s'`: {
			Columns: "d Date, v UInt64", Replacing: true, Version: "v", PartitionBy: "d", OrderBy: "(d)", TTL: "d + 1",
			Settings: Settings{"b": "'x'", "a": "1"}, Comment: "it's",
		},
	} {
		if got := table.Definition(); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
