package kafkasource_test

import (
	"testing"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/test/kafkatest"
)

func (s *scene) options(shape rules.Shape) {
	s.Read.Shapes = []rules.PerTable[rules.Shape]{{Pattern: "*.t", Options: shape}}
}

func TestOptionsApplyAndTheirChangesReadAfresh(t *testing.T) {
	s := newScene(t, 2)
	s.options(rules.Shape{ExcludeColumns: []string{"secret"}, Where: "n > 1", Set: []rules.Assignment{{Column: "twice", Expression: "2 * n"}}})
	s.change(0, 1, "c", `{"id":1,"n":1,"secret":"a"}`)
	s.change(1, 2, "c", `{"id":2,"n":2,"secret":"b"}`)
	s.change(1, 3, "c", `{"id":3,"n":3,"secret":"c"}`)
	s.Want("id n twice", "2 2 4", "3 3 6")
	s.change(0, 4, "u", `{"id":1,"n":5,"secret":"a","added":7}`)
	s.change(1, 5, "u", `{"id":2,"n":0,"secret":"b","added":8}`)
	s.Want("id n added twice", "1 5 7 10", `3 3 \N 6`)
	s.options(rules.Shape{Columns: []string{"id", "n"}})
	s.Want("id n", "1 5", "2 0", "3 3")

	s.change(1, 6, "t", "null")
	s.change(0, 7, "c", `{"id":4,"n":4,"secret":"d","added":9}`)
	s.options(rules.Shape{Columns: []string{"id", "added"}}) // so that the TRUNCATE falls into a copy
	s.Want("id added", "4 9")
}

func TestAHiddenColumnThatIsRenamedStopsTheSource(t *testing.T) {
	s := newScene(t, 1)
	s.options(rules.Shape{ExcludeColumns: []string{"secret"}})
	s.declare(formats.Declared{Renamed: map[string]string{"plain": "secret"}})
	s.change(0, 1, "c", `{"id":1,"secret":"a"}`)
	s.change(0, 2, "c", `{"id":2,"plain":"b"}`)
	s.Contains(s.Load(), "hidden column", "plain")
	s.options(rules.Shape{ExcludeColumns: []string{"secret", "plain"}})
	s.Want("id", "1", "2")
}

func TestResyncLosesNoRowThatRetentionHasRemoved(t *testing.T) {
	s := newScene(t, 1)
	resync := func() {
		s.Check(s.Store.Put(s.Context(), progress.Request{Kind: progress.Resync, Origin: tailrace.Name{Database: s.DB, Table: "t"}}.Record("in")))
	}
	s.change(0, 1, "c", `{"id":1,"v":"a","w":1}`)
	s.Want("id v w", "1 a 1")
	kafkatest.Must(kafkatest.ClickHouse.Query(s.Context(), "TRUNCATE TABLE "+s.DB+".`t$rows`"))
	resync()
	s.Want("id v w", "1 a 1")

	s.expire(1)
	s.change(0, 2, "c", `{"id":2,"v":"b","w":2}`)
	resync()
	s.Want("id v w", "1 a 1", "2 b 2")
	s.options(rules.Shape{ExcludeColumns: []string{"w"}}) // which the rows that are there can follow
	s.Want("id v", "1 a", "2 b")
	s.options(rules.Shape{})
	s.Contains(s.Load(), "retention has removed", s.Topic+":copy:2")
	s.Read.Skip = []string{s.Topic + ":copy:2"}
	s.Want("id v w", "2 b 2")

	resync() // loses nothing, since no row is from before the topic's start
	s.Want("id v w", "2 b 2")
	s.expire(2)
	s.change(0, 3, "c", `{"id":3,"v":"c","w":3}`)
	s.options(rules.Shape{Where: "w > 0"})
	s.Contains(s.Load(), "retention has removed", s.Topic+":copy:4")
}

func TestACopyRepeatsEarlierTruncates(t *testing.T) {
	s := newScene(t, 1)
	s.change(0, 1, "c", `{"id":1,"v":"gone"}`)
	s.change(0, 2, "t", "null")
	s.change(0, 3, "c", `{"id":2,"v":"kept"}`)
	s.Want("id v", "2 kept")
	s.options(rules.Shape{Where: "id > 0"})
	s.Want("id v", "2 kept")
}

func TestAnUnavailableValueStaysAsItWas(t *testing.T) {
	s := newScene(t, 2)
	s.change(0, 1, "c", `{"id":1,"n":1,"big":"first"}`)
	s.change(0, 2, "u", `{"id":1,"n":2,"big":"__debezium_unavailable_value"}`)
	s.Want("id n big", "1 2 first")
	s.change(0, 3, "u", `{"id":1,"n":3,"big":"__debezium_unavailable_value"}`)
	s.Want("id n big", "1 3 first")
	s.change(0, 4, "u", `{"id":1,"n":4,"big":"second"}`)
	s.change(0, 5, "u", `{"id":1,"n":5,"big":"__debezium_unavailable_value"}`)
	s.Want("id n big", "1 5 second")

	s.change(1, 6, "u", `{"id":2,"n":1,"big":"__debezium_unavailable_value"}`)
	s.Contains(s.Load(), "id=2", "no earlier row", "REPLICA IDENTITY")
	s.options(rules.Shape{Where: "n > 0"})
	s.Contains(s.Load(), "where and set cannot do without")
	s.options(rules.Shape{ExcludeColumns: []string{"big"}})
	s.Want("id n", "1 5", "2 1")
}

func TestCanalsOwnMessages(t *testing.T) {
	s := newScene(t, 1)
	s.Read.Format = formats.Canal
	put := func(kind, data, old string) {
		s.Put(s.Topic, 0, "", `{"data":`+data+`,"database":"{db}","es":1700000000000,"id":3,"isDdl":`+map[bool]string{true: "true", false: "false"}[data == "null"]+
			`,"mysqlType":{"id":"int(11) unsigned zerofill","e":"enum('a','it''s')","s":"set('x','y')","b":"blob","d":"decimal(6,2)","ts":"timestamp"},"old":`+old+
			`,"pkNames":["id"],"sql":"","table":"t","ts":1700000000100,"type":"`+kind+`"}`)
	}
	row := func(id string) string {
		return `{"id":"` + id + `","e":"1","s":"3","b":"A\u00c3\u00a9","d":"1.5","ts":"2024-01-02 03:04:05"}`
	}
	put("INSERT", "["+row("9")+"]", "null")
	put("TRUNCATE", "null", "null")
	put("ALTER", "null", "null")
	put("INSERT", "["+row("1")+","+row("2")+","+row("7")+"]", "null")
	put("UPDATE", "["+row("3")+","+row("2")+"]", `[{"id":"2"},{"id":"1"}]`)
	put("DELETE", "["+row("7")+"]", "null")
	s.Want("id e s b d ts", "2 a x,y Aé 1.5 2024-01-02 03:04:05", "3 a x,y Aé 1.5 2024-01-02 03:04:05")
}

func TestMaxwellsOwnMessages(t *testing.T) {
	s := newScene(t, 1)
	s.Read.Format = formats.Maxwell
	s.declare(formats.Declared{Types: map[string]string{"tags": "set"}})
	put := func(kind, key, rest string) {
		s.Put(s.Topic, 0, key, `{"database":"{db}","table":"t","type":"`+kind+`","ts":1700000000,`+rest+`}`)
	}
	put("bootstrap-start", "", `"data":{}`)
	put("bootstrap-insert", `{"database":"d","table":"t","pk.id":1}`, `"data":{"ID":1,"price":0.10,"tags":["a","b"]}`)
	put("insert", `["d","t",[{"id":2}]]`, `"data":{"ID":2,"price":2.50,"tags":[]}`)
	put("update", `{"database":"d","table":"t","pk.id":3}`, `"data":{"ID":3,"price":0.10,"tags":["a","b"]},"old":{"ID":1}`)
	put("delete", `{"database":"d","table":"t","pk.id":2}`, `"data":{"ID":2,"price":2.50,"tags":[]}`)
	s.Want("ID price tags", "3 0.10 a,b")
}
