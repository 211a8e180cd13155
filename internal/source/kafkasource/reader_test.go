package kafkasource_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/tidwall/gjson"

	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/kafka"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/source/kafkasource"
	"github.com/tailrace-io/tailrace/internal/test/kafkatest"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

type scene struct{ *kafkatest.Scene }

func newScene(t *testing.T, partitions int, settings ...kafkago.ConfigEntry) *scene {
	return &scene{kafkatest.New(t, partitions, settings...)}
}

// envelope returns a key and a value as Debezium writes them for the table t at a place in the binlog. Each column
// is name:type or name:type:default; with none, there is no schema.
func envelope(position int, op, row string, columns ...string) (key, value string) {
	image := "after"
	if op == "d" {
		image = "before"
	}
	value = fmt.Sprintf(`{"%s":%s,"op":%q,"source":{"db":"{db}","table":"t","ts_ms":1700000000000,"server_id":1,"file":"binlog.000001","pos":%d}}`,
		image, row, op, position)
	if op != "t" {
		key = `{"id":` + gjson.Get(row, "id").Raw + `}`
	}
	if len(columns) == 0 {
		return key, value
	}
	for i, c := range columns {
		part := strings.Split(c+":null", ":")
		columns[i] = fmt.Sprintf(`{"field":%q,"type":%q,"default":%s}`, part[0], part[1], part[2])
	}
	return key, `{"schema":{"fields":[{"field":"after","fields":[` + strings.Join(columns, ",") + `]}]},"payload":` + value + `}`
}

func (s *scene) change(partition, position int, op, row string, columns ...string) {
	s.Helper()
	key, value := envelope(position, op, row, columns...)
	s.Put(s.Topic, partition, key, value)
}

// expire has retention remove the first partition's messages, up to an offset.
func (s *scene) expire(offset int64) {
	retain := func(millis string) {
		kafkatest.Must(s.Admin.IncrementalAlterConfigs(s.Context(), &kafkago.IncrementalAlterConfigsRequest{Resources: []kafkago.IncrementalAlterConfigsRequestResource{{
			ResourceType: kafkago.ResourceTypeTopic, ResourceName: s.Topic,
			Configs: []kafkago.IncrementalAlterConfigsRequestConfig{{Name: "retention.ms", Value: millis}},
		}}}))
	}
	retain("1")
	s.Retry(func() error {
		if first := kafkatest.Must(s.Client.Offsets(s.Context(), s.Topic, 1, kafkago.FirstOffset))[0]; first < offset {
			return fmt.Errorf("the topic starts at %d", first)
		}
		return nil
	})
	retain("-1")
}

func (s *scene) declare(d formats.Declared) {
	s.Read.Declared = []rules.PerTable[formats.Declared]{{Pattern: "*.t", Options: d}}
}

func TestDebeziumsSchemaChangesAcrossPartitions(t *testing.T) {
	s := newScene(t, 2)
	// Partition 0 never shows that c was dropped and added again.
	s.change(0, 1, "r", `{"id":1,"c":1}`, "id:int32", "c:int32")
	s.change(0, 4, "c", `{"id":3,"c":3}`, "id:int32", "c:int32:7")
	s.change(1, 2, "c", `{"id":2,"c":2}`, "id:int32", "c:int32")
	s.change(1, 3, "c", `{"id":4}`, "id:int32")
	s.Want("id c", "1 7", "2 7", "3 3", "4 7")
	s.change(1, 2, "c", `{"id":2,"c":2}`, "id:int32", "c:int32") // a repeat
	s.change(0, 5, "u", `{"id":1,"c":5000000000,"d":"x"}`, "id:int32", "c:int64:7", "d:string")
	s.Want("id c d", "1 5000000000 x", `2 7 \N`, `3 3 \N`, `4 7 \N`)

	s.change(0, 6, "u", `{"id":3,"e":4,"d":"y"}`, "id:int32", "e:int64", "d:string")
	s.Contains(s.Load(), "partition 0, offset 3", "may be a rename", "renamed: {e: c}")
	s.declare(formats.Declared{Renamed: map[string]string{"e": "c"}})
	s.Want("id e d", "1 5000000000 x", `2 7 \N`, "3 4 y", `4 7 \N`)
	s.change(0, 7, "u", `{"id":3,"e":0.5,"d":"y"}`, "id:int32", "e:double", "d:string")
	s.Contains(s.Load(), `column "e" has changed from bigint to double`)
}

func TestTruncatesDeletesAndTombstones(t *testing.T) {
	s := newScene(t, 2)
	for range 2 { // the second time as repeats
		s.change(0, 1, "c", `{"id":1}`)
		s.change(0, 4, "c", `{"id":3}`)
		s.change(1, 2, "c", `{"id":2}`)
		s.change(1, 3, "t", "null")
		s.change(1, 5, "c", `{"id":4}`)
		s.Want("id", "3", "4")
	}
	s.change(0, 6, "c", `{"id":5}`)
	s.change(0, 7, "d", `{"id":3}`)
	s.Put(s.Topic, 0, `{"id":3}`, "")
	s.Put(s.Topic, 1, `{"id":4}`, "") // as after compaction
	s.Put(s.Topic, 1, "", `{"ts_ms":1}`)
	s.Want("id", "5")
	s.change(1, 6, "t", "null")
	s.Contains(s.Load(), "a TRUNCATE has come after changes that follow it")
}

func TestValuesStayAsTheyCameUnlessDeclared(t *testing.T) {
	s := newScene(t, 1)
	s.declare(formats.Declared{Types: map[string]string{"total": "decimal(9,4)", "day": "date", "big": "bigint unsigned"}})
	s.change(0, 1, "c", `{"id":1,"total":"/he4","raw":"/he4","day":19782,"big":-1,"late":null,"n":1}`)
	s.change(0, 2, "c", `{"id":2,"total":null,"raw":null,"day":0,"big":2,"late":0.5,"n":18446744073709551616}`)
	s.Want("id total raw day big late n", `1 -12.5 /he4 2024-02-29 18446744073709551615 \N 1`, `2 \N \N 1970-01-01 2 0.5 18446744073709551616`)
}

func TestNothingIsSkippedUnlessAskedFor(t *testing.T) {
	s := newScene(t, 1)
	s.change(0, 1, "c", `{"id":1}`)
	s.Put(s.Topic, 0, "", "not JSON")
	_, keyless := envelope(2, "c", `{"id":9}`)
	s.Put(s.Topic, 0, "", keyless)
	s.change(0, 3, "c", `{"id":2}`)
	for offset, cause := range []string{"not a JSON object", "has no key"} {
		place := fmt.Sprintf("%s:0:%d", s.Topic, offset+1)
		s.Contains(s.Load(), fmt.Sprintf("topic %s, partition 0, offset %d", s.Topic, offset+1), cause, place)
		s.Read.Skip = append(s.Read.Skip, place)
	}
	s.Want("id", "1", "2")
}

func TestATableThatTheWarehouseRefusesIsStoppedUntilTheNextRun(t *testing.T) {
	s := newScene(t, 1)
	kafkatest.Must(kafkatest.ClickHouse.Query(s.Context(), "CREATE DATABASE "+s.DB))
	kafkatest.Must(kafkatest.ClickHouse.Query(s.Context(), "CREATE TABLE "+s.DB+".t (id Int8) ENGINE = Memory"))
	s.change(0, 1, "c", `{"id":1}`)
	s.Contains(s.Load(), "is taken")
	kafkatest.Must(kafkatest.ClickHouse.Query(s.Context(), "DROP TABLE "+s.DB+".t"))
	s.Want("id", "1")
}

func TestAnOffsetLostToRetentionStopsTheSource(t *testing.T) {
	s := newScene(t, 1)
	s.change(0, 1, "c", `{"id":1}`)
	s.Want("id", "1")
	s.change(0, 2, "c", `{"id":2}`)
	s.expire(2)
	s.Contains(s.Load(), "partition 0, offset 1", "retention has removed the messages up to offset 2", s.Topic+":0:1")
	s.Read.Skip = []string{s.Topic + ":0:1"}
	s.change(0, 3, "c", `{"id":3}`)
	s.Want("id", "1", "3")
}

func TestATopicThatIsMadeAgainStopsTheSource(t *testing.T) {
	s := newScene(t, 2)
	s.change(0, 1, "c", `{"id":1,"v":"old"}`)
	s.change(0, 2, "c", `{"id":2,"v":"old"}`)
	s.Want("id v", "1 old", "2 old")
	s.Check(kafkatest.Must(s.Admin.DeleteTopics(s.Context(), &kafkago.DeleteTopicsRequest{Topics: []string{s.Topic}})).Errors[s.Topic])
	s.Create(s.Topic, 1)
	s.change(0, 3, "u", `{"id":2,"v":"new"}`)
	s.change(0, 4, "c", `{"id":3,"v":"new"}`)
	s.change(0, 5, "c", `{"id":4,"v":"new"}`) // which makes it longer than the old one
	s.Contains(s.Load(), "deleted and made again", s.Topic+":0:2")
	s.Read.Skip = []string{s.Topic + ":0:2"}
	s.Want("id v", "1 old", "2 new", "3 new", "4 new")
}

func TestATableThatIsSelectedLaterGetsItsMessages(t *testing.T) {
	s := newScene(t, 2)
	leaveOut := func() {
		s.Read.Selection.Exclude = []string{"*.t"}
		if cause := s.Load(); cause != "" {
			t.Fatal(cause)
		}
		s.Read.Selection.Exclude = nil
	}
	s.change(0, 1, "c", `{"id":1,"v":"a"}`)
	s.change(1, 2, "c", `{"id":2,"v":"a"}`)
	leaveOut()
	s.Want("id v", "1 a", "2 a")
	s.change(1, 3, "d", `{"id":2,"v":"a"}`)
	s.change(0, 4, "u", `{"id":1,"v":"b"}`)
	leaveOut()
	s.Want("id v", "1 b")
}

func TestLatestRoutesAndNewTopicsAndPartitions(t *testing.T) {
	s := newScene(t, 1)
	s.Read.Latest, s.Read.Selection.Routes = true, []rules.Route{{From: "*.other", To: s.DB + ".routed"}}
	s.change(0, 1, "c", `{"id":1,"v":"before"}`)
	if cause := s.Load(); cause != "" {
		t.Fatal(cause)
	}
	s.change(0, 2, "c", `{"id":2,"v":"old"}`)
	s.Want("id v", "2 old")
	kafkatest.Must(s.Admin.CreatePartitions(s.Context(), &kafkago.CreatePartitionsRequest{Topics: []kafkago.TopicPartitionsConfig{{Name: s.Topic, Count: 2}}}))
	s.change(1, 3, "u", `{"id":2,"v":"moved"}`) // at a lower offset than the row had
	s.Create(s.DB+".new", 1)
	key, value := envelope(4, "c", `{"id":7}`)
	s.Put(s.DB+".new", 0, key, strings.Replace(value, `"t"`, `"other"`, 1))
	s.Want("id v", "2 moved")
	if got := kafkatest.Must(kafkatest.ClickHouse.Query(s.Context(), "SELECT id FROM "+s.DB+".routed")); got != "7" {
		t.Errorf("the new topic's table has %q", got)
	}
}

func TestOnlyCommittedTransactionsAreRead(t *testing.T) {
	s := newScene(t, 1)
	var me *kafkago.ProducerSession
	s.Retry(func() error {
		response, err := s.Admin.InitProducerID(s.Context(), &kafkago.InitProducerIDRequest{TransactionalID: s.DB, TransactionTimeoutMs: 600_000, ProducerID: -1, ProducerEpoch: -1})
		if err != nil {
			return err
		}
		me = response.Producer
		return response.Error
	})
	write := func(id int) {
		s.Retry(func() error {
			response := kafkatest.Must(s.Admin.AddPartitionsToTxn(s.Context(), &kafkago.AddPartitionsToTxnRequest{
				TransactionalID: s.DB, ProducerID: me.ProducerID, ProducerEpoch: me.ProducerEpoch, Topics: map[string][]kafkago.AddPartitionToTxn{s.Topic: {{}}},
			}))
			return response.Topics[s.Topic][0].Error
		})
		key, value := envelope(id, "c", fmt.Sprintf(`{"id":%d}`, id))
		message := formats.Message{Key: []byte(key), Value: []byte(strings.ReplaceAll(value, "{db}", s.DB))}
		chunk, err := kafka.Pack([]kafka.Outgoing{{Message: message}}, 0)
		s.Check(err)
		batch := chunk[4:]
		batch[22] |= byte(protocol.Transactional)
		kafka.Seal(chunk, int64(me.ProducerID), int16(me.ProducerEpoch), int32(id-1))
		s.Retry(func() error {
			return kafkatest.Must(s.Admin.RawProduce(s.Context(), &kafkago.RawProduceRequest{
				Topic: s.Topic, TransactionalID: s.DB, RequiredAcks: kafkago.RequireAll, RawRecords: protocol.RawRecordSet{Reader: bytes.NewReader(chunk)},
			})).Error
		})
	}
	for id, commit := range []bool{false, true, false} {
		write(id + 1)
		s.Check(kafkatest.Must(s.Admin.EndTxn(s.Context(), &kafkago.EndTxnRequest{TransactionalID: s.DB, ProducerID: me.ProducerID, ProducerEpoch: me.ProducerEpoch, Committed: commit})).Error)
	}
	write(4) // and stays open
	s.Want("id", "2")
}

func TestPatternsOfTopics(t *testing.T) {
	reads := kafkatest.Must(kafkasource.CompileTopics([]string{"a.*", `/b\d/`}))
	if !reads("a.x.y") || !reads("b1") || reads("ab") || reads("b12") {
		t.Error("the patterns match other topics than they should")
	}
}
