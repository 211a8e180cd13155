package kafkaout

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/output/deliver"
	"github.com/tailrace-io/tailrace/internal/test/kafkatest"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

type scene struct {
	*kafkatest.Scene
	write Spec
}

func newScene(t *testing.T, partitions int, settings ...kafkago.ConfigEntry) *scene {
	s := kafkatest.New(t, partitions, settings...)
	return &scene{s, Spec{Endpoint: s.Read.Endpoint, Topic: DefaultTopic, Options: formats.Options{Format: formats.Debezium, Tombstones: true}, Compression: "lz4"}}
}

// messages returns all of a partition's, by the library's own consumer.
func (s *scene) messages(partition int) (all []kafkago.Message) {
	s.Helper()
	conn := kafkatest.Must(kafkago.DialLeader(s.Context(), "tcp", kafkatest.Broker.Addr(), s.Topic, partition))
	defer func() { _ = conn.Close() }()
	s.Check(conn.SetDeadline(time.Now().Add(kafkatest.Patience)))
	for end := kafkatest.Must(conn.ReadLastOffset()); int64(len(all)) < end; {
		batch := conn.ReadBatch(1, 16<<20)
		for m, err := batch.ReadMessage(); err == nil; m, err = batch.ReadMessage() {
			all = append(all, m)
		}
		s.Check(batch.Close())
	}
	return all
}

// schema makes that of the table t from columns such as "id int", the first of which is the key.
func (s *scene) schema(columns ...string) *tailrace.Schema {
	name := tailrace.Name{Database: s.DB, Table: "t"}
	schema := &tailrace.Schema{Name: name, Origin: name, Key: []int{0}}
	for _, text := range columns {
		name, typ, _ := strings.Cut(text, " ")
		c := kafkatest.Must(formats.ParseType(typ))
		c.Name = name
		schema.Columns = append(schema.Columns, c)
	}
	return schema
}

// changes makes a batch from lines such as "7 I 1 a": the version, the operation and the values.
func changes(schema *tailrace.Schema, lines ...string) *tailrace.Batch {
	rows := tailrace.NewRows(schema)
	for _, line := range lines {
		words := strings.Fields(line)
		var version uint64
		kafkatest.Must(fmt.Sscan(words[0], &version))
		op := map[string]tailrace.Op{"I": tailrace.Insert, "U": tailrace.UpdateAfter, "D": tailrace.Delete}[words[1]]
		rows.Ops, rows.Versions = append(rows.Ops, op), append(rows.Versions, version)
		for i, c := range schema.Columns {
			rows.Columns[i].Append(&c, kafkatest.Must(c.Parse(nil, []byte(words[2+i]), time.UTC)), false)
		}
	}
	return &tailrace.Batch{Rows: []*tailrace.Rows{rows}}
}

func asChanges(rows *tailrace.Rows) (changes []deliver.Change) {
	for row, op := range rows.Ops {
		changes = append(changes, deliver.Change{Op: op, Rows: rows, Row: row, Before: -1, Commit: &tailrace.Commit{Time: time.Now()}})
	}
	return changes
}

func event(kind tailrace.EventKind, schema *tailrace.Schema, sources ...tailrace.ColumnSource) *tailrace.Batch {
	return &tailrace.Batch{Events: []tailrace.Event{{Kind: kind, Origin: schema.Origin, Schema: schema, Sources: sources}}}
}

// send gives batches to a new generation of a writer, as the stream "out" from a position on, and retries as the engine
// does. It returns the refusals.
func (s *scene) send(from uint64, batches ...*tailrace.Batch) (_ *writer, refusals error) {
	s.Helper()
	s.Check(s.Store.Acquire(s.Context(), false))
	generation, _, err := s.Store.Claim(s.Context(), "out")
	s.Check(err)
	w := kafkatest.Must(s.write.Open(deliver.Env{Store: s.Store, Stream: "out", Generation: generation, From: from})).(*writer)
	w.client, w.producer.client = s.Client, s.Client
	for i, b := range batches {
		for _, rows := range b.Rows {
			changes := asChanges(rows)
			table := kafkatest.Must(w.Table(s.Context(), rows.Schema))
			s.Retry(func() error { _, err := table.Send(s.Context(), 0, changes); return err })
			for _, c := range changes {
				if c.Refusal != nil {
					refusals = errors.Join(refusals, fmt.Errorf("version %d: %w", rows.Versions[c.Row], c.Refusal))
				}
			}
		}
		s.Check(w.Follow(s.Context(), from+uint64(i), b.Events))
	}
	return w, refusals
}
