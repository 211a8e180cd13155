package warehouse

import (
	"testing"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

func FuzzParseType(f *testing.F) {
	for _, text := range []string{
		"Int8", "Nullable(UInt256)", "LowCardinality(Nullable(String))", "Decimal(76, 76)", "Decimal(0,0)", "Date32",
		"DateTime64(6, 'Etc/GMT+1')", "Nullable(String", "String) DEFAULT (1",
	} {
		f.Add(text, "Int64")
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		a, okA := parseType(first)
		if again, ok := parseType(a.String()); okA && (!ok || again != a || !a.holds(a)) {
			t.Fatalf("%q is read as %+v, and its text as %+v", first, a, again)
		}
		if b, okB := parseType(second); okA && okB {
			if common, ok := commonType(a, b); ok && (!common.holds(a) || !common.holds(b)) {
				t.Fatalf("%s does not hold both %s and %s", common, a, b)
			}
		}
	})
}

// FuzzRecorded requires that whatever state is accepted can be acted on.
func FuzzRecorded(f *testing.F) {
	name := tailrace.Name{Database: "shop", Table: "orders"}
	live := &Storage{Table: RowsName(name), ID: "a", Zone: "UTC", Schema: &tailrace.Schema{
		Name: name, Origin: name, Key: []int{0},
		Columns: []tailrace.Column{{Name: "id", Kind: tailrace.Int32}, {Name: "day", Kind: tailrace.Date, Nullable: true}},
	}}
	f.Add(progress.Encode(Counters{Done: 1}), progress.Encode(Tables{
		Tables:  []*Table{{Origin: name, Live: live, Shadow: live.aside(&defaults{}), Attempt: "b"}},
		Journal: []task{{Names: []tailrace.Name{name}, Actions: []action{{Claim: live}, {Make: live}, {View: live}, {Grow: live}}}},
	}))
	f.Add([]byte(`{}`), []byte(`{"tables":[null]}`))
	f.Add([]byte(`{}`), []byte(`{"journal":[{"actions":[{"sql":"SELECT 1"}]}]}`))
	f.Add([]byte(`{}`), []byte(`{"journal":[{"names":[{}],"actions":[{"view":{}}]}]}`))
	f.Add([]byte(`{}`), []byte(`{"tables":[{"shadow":{"schema":{}}}]}`))
	f.Fuzz(func(t *testing.T, counters, tables []byte) {
		var r Recorded
		if r.decode(counters, tables) != nil {
			return
		}
		var storages []*Storage
		for _, table := range r.Tables.Tables {
			if table.target() != nil && table.Attempt == "" && table.Live == nil {
				t.Fatal("a table is neither live nor being copied")
			}
			storages = append(storages, table.Live, table.Shadow)
		}
		for _, st := range r.Journal[r.Done:] {
			if len(st.Names) == 0 {
				t.Fatal("a step concerns nothing")
			}
			for _, a := range st.Actions {
				storages = append(storages, a.Claim, a.Make, a.View, a.Grow)
			}
		}
		for _, s := range storages {
			if s != nil && s.Validate() == nil {
				_, _ = s.definition(s.dataFields(), &defaults{}, Stamp{}), s.viewSQL(cluster.New(endpoint.Endpoint{}, "", ""), true)
			}
		}
	})
}
