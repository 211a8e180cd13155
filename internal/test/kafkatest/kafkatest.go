// Package kafkatest is what the tests of the Kafka source and output share: a broker, and a source that reads it into a warehouse.
package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/kafka"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/source/kafkasource"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/test/servers"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

const (
	// Patience is how long anything is waited for.
	Patience = 2 * time.Minute
	// LargestRequest is the size above which the broker hangs up.
	LargestRequest = 1 << 20
)

// What [Main] starts.
var (
	Broker     *servers.KafkaServer
	ClickHouse *servers.ClickHouseServer
	Certs      servers.Certificates
)

var scenes atomic.Int32

// Main runs the tests of a package, with a broker and a warehouse.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "tailrace-certs")
	if err == nil {
		Certs, err = servers.GenerateCerts(dir)
	}
	if err == nil {
		Broker, err = servers.StartKafka(context.Background(), servers.KafkaSecure(Certs, "app", "s3cret"),
			servers.KafkaSetting("log.retention.check.interval.ms", "200"), servers.KafkaSetting("log.initial.task.delay.ms", "0"),
			servers.KafkaSetting("log.cleaner.backoff.ms", "100"), servers.KafkaSetting("socket.request.max.bytes", fmt.Sprint(LargestRequest)))
	}
	if err == nil {
		ClickHouse, err = servers.StartClickHouse(context.Background())
	}
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := errors.Join(Broker.Close(), ClickHouse.Close(), os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
}

// A Scene is one test's pipeline, with the table db.t in the topic of that name.
type Scene struct {
	*testing.T
	DB, Topic string
	Admin     *kafkago.Client
	Client    *kafka.Client
	Store     *progress.Store
	Read      kafkasource.Config
}

// Must panics at an error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// New returns a scene, whose topic exists unless it is to have 0 partitions.
func New(t *testing.T, partitions int, settings ...kafkago.ConfigEntry) *Scene {
	t.Parallel()
	db, transport := fmt.Sprint("db", scenes.Add(1)), &kafkago.Transport{MetadataTTL: 2 * time.Second}
	at := progress.Describe(db, progress.Place{Warehouse: Must(endpoint.Parse(tailrace.Server{URL: ClickHouse.URL()})), NoFsync: true})
	e := Must(endpoint.Parse(tailrace.Server{URL: Broker.URL()}, endpoint.Kafka))
	s := &Scene{
		T: t, DB: db, Topic: db + ".t", Admin: &kafkago.Client{Addr: kafkago.TCP(Broker.Addr()), Transport: transport},
		Client: &kafka.Client{Endpoint: e}, Store: Must(progress.Open(at)),
		Read: kafkasource.Config{Name: "in", Progress: at, Endpoint: e, Topics: []string{db + ".*"}, Selection: rules.Selection{Tables: []string{"*.*"}}, Format: formats.Debezium},
	}
	t.Cleanup(func() { transport.CloseIdleConnections(); s.Client.Close(); s.Store.Close() })
	if partitions > 0 {
		s.Create(s.Topic, partitions, settings...)
	}
	return s
}

// Use turns the scene to another broker.
func (s *Scene) Use(broker *servers.KafkaServer) {
	s.Client.Close()
	s.Admin.Addr, s.Read.Endpoint = kafkago.TCP(broker.Addr()), Must(endpoint.Parse(tailrace.Server{URL: broker.URL()}, endpoint.Kafka))
	s.Client.Endpoint = s.Read.Endpoint
}

// Check ends the test at an error.
func (s *Scene) Check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// Retry waits out a partition that has no leader yet.
func (s *Scene) Retry(do func() error) {
	s.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(50 * time.Millisecond) {
		if err := do(); err == nil {
			return
		} else if time.Now().After(deadline) {
			s.Fatal(err)
		}
	}
}

// Create makes a topic.
func (s *Scene) Create(topic string, partitions int, settings ...kafkago.ConfigEntry) {
	s.Helper()
	wanted := kafkago.TopicConfig{Topic: topic, NumPartitions: partitions, ReplicationFactor: 1, ConfigEntries: settings}
	s.Check(Must(s.Admin.CreateTopics(s.Context(), &kafkago.CreateTopicsRequest{Topics: []kafkago.TopicConfig{wanted}})).Errors[topic])
}

// Put writes a message as another program would. An empty text stands for none, and {db} for the scene's database.
func (s *Scene) Put(topic string, partition int, key, value string, headers ...kafkago.Header) {
	s.Helper()
	bytes := func(text string) kafkago.Bytes {
		if text == "" {
			return nil
		}
		return kafkago.NewBytes([]byte(strings.ReplaceAll(text, "{db}", s.DB)))
	}
	s.Retry(func() error {
		response, err := s.Admin.Produce(s.Context(), &kafkago.ProduceRequest{
			Topic: topic, Partition: partition, RequiredAcks: kafkago.RequireAll,
			Records: kafkago.NewRecordReader(kafkago.Record{Key: bytes(key), Value: bytes(value), Headers: headers}),
		})
		if err != nil {
			return err
		}
		return response.Error
	})
}

// Load starts the source anew, and writes to the warehouse until it has caught up. It returns why it stopped, or "".
func (s *Scene) Load() string {
	s.Helper()
	var ends *kafkasource.Ends
	s.Retry(func() (err error) { ends, err = Must(s.Read.Compile()).Ends(s.Context()); return err })
	source, sink := Must(kafkasource.Open(s.Read)), Must(warehouse.Open(warehouse.Config{Progress: s.Read.Progress}))
	defer func() { s.Check(errors.Join(source.Close(), sink.Close())) }()
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); {
		if b := Must(source.Next(s.Context(), 20*time.Millisecond)); b != nil {
			s.Check(sink.Write(s.Context(), b))
			recorded := Must(kafkasource.Recall(s.Store.Cached(), "in"))
			if recorded.Behind(ends) != "" || !b.CaughtUp || len(s.Store.Cached().Under(progress.RequestPrefix("in"))) > 0 {
				continue
			}
			for _, t := range recorded.Tables.Tables {
				if t.Stopped {
					return t.Reason
				}
			}
			return ""
		} else if cause := Must(flow.Halted(s.Store.Cached(), "in")); cause != "" {
			s.Check(s.Store.Put(s.Context(), s.Store.Cached().Get(progress.LastErrorPrefix("in")+"halt").Removal()))
			return cause
		}
	}
	s.Fatal("the source did not catch up")
	return ""
}

// Want loads, and compares the table t with a line of names and a line for each row.
func (s *Scene) Want(lines ...string) {
	s.Helper()
	if cause := s.Load(); cause != "" {
		s.Fatal(cause)
	}
	got := Must(ClickHouse.Query(s.Context(), "SELECT * FROM "+s.DB+".t ORDER BY 1 FORMAT TSVWithNames"))
	if got, want := strings.ReplaceAll(got, "\t", " "), strings.Join(lines, "\n"); got != want {
		s.Fatalf("the table is\n%s\nwant\n%s", got, want)
	}
}

// Contains fails the test unless a text has all of some parts.
func (s *Scene) Contains(text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.Errorf("%q lacks %q", text, part)
		}
	}
}
