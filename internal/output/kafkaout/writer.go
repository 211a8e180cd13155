// Package kafkaout sends changes to Kafka.
//
// A write that has timed out may still be delivered, after its repetition and after later changes to its keys. So the
// writer is an idempotent producer: it numbers what it sends to each partition, and the broker takes each number once
// and in turn. The producer's ID is kept with the pipeline's progress, and each start records a higher epoch before it
// sends, so the broker also refuses what a dead process left on its way, once its successor has written there. A
// restart repeats the last batch, in order and with the same versions.
package kafkaout

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/createtopics"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/kafka"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/output/deliver"
	"github.com/tailrace-io/tailrace/internal/state/flow"
)

// Spec describes a cluster as an output's destination.
type Spec struct {
	Endpoint endpoint.Endpoint `json:"endpoint"`
	Registry kafka.Registry    `json:"registry,omitzero"`
	Topic    string            `json:"topic"`
	formats.Options
	Compression string `json:"compression"`
	// Partitions is for the topics that the writer creates. 0 leaves it to the broker.
	Partitions int `json:"partitions,omitempty"`
}

var compressions = map[string]kafkago.Compression{"none": 0, "gzip": kafkago.Gzip, "snappy": kafkago.Snappy, "lz4": kafkago.Lz4, "zstd": kafkago.Zstd}

// Validate reports all problems together.
func (c Spec) Validate() error {
	problems := []error{CheckTemplate(c.Topic), kafka.CheckFormat(c.Format, c.Registry.Scheme != "")}
	if _, known := compressions[c.Compression]; !known {
		problems = append(problems, fmt.Errorf("the compression %q is unknown: use none, gzip, snappy, lz4 or zstd", c.Compression))
	}
	if c.Partitions < 0 || c.Partitions > 10_000 {
		problems = append(problems, fmt.Errorf("a topic cannot have %d partitions: use 1 to 10000", c.Partitions))
	}
	return errors.Join(problems...)
}

// Endpoints returns the brokers, and any registry.
func (c Spec) Endpoints() []endpoint.Endpoint {
	if c.Registry.Scheme == "" {
		return []endpoint.Endpoint{c.Endpoint}
	}
	return []endpoint.Endpoint{c.Endpoint, c.Registry.Endpoint}
}

// Defaults has batches that the producer cuts further.
func (Spec) Defaults() deliver.Pace { return deliver.Pace{Lanes: 1, Rows: deliver.MaxBatchRows} }

// NoLanes implements [deliver.SingleLane].
func (Spec) NoLanes() error {
	return errors.New("a Kafka output has one producer, which fences late writes and sends to all partitions side by side: " +
		"remove lanes, or use parallelism")
}

// Open returns a writer.
func (c Spec) Open(env deliver.Env) (deliver.Destination, error) { return c.open(env), nil }

func (c Spec) open(env deliver.Env) *writer {
	c.Zone = env.Zone
	w := &writer{Spec: c, env: env, client: &kafka.Client{Endpoint: c.Endpoint}}
	w.producer = producer{
		client: w.client, store: env.Store, stream: env.Stream, generation: env.Generation,
		compression: compressions[c.Compression], queues: map[partitionKey]*queue{}, limit: requestBytes,
	}
	w.history = histories{store: env.Store, stream: env.Stream, generation: env.Generation}
	return w
}

// writer is the destination of one generation of one stream.
type writer struct {
	Spec
	env      deliver.Env
	client   *kafka.Client
	producer producer
	history  histories
	// queued is how many changes of the Send in hand the producer has been given.
	queued int
	// The producer sends the messages of held while those of next are made.
	held, next window
}

func (w *writer) Close() { w.client.Close() }

func (w *writer) recall(ctx context.Context) error {
	if w.history.tables != nil {
		return nil
	}
	return w.history.load(ctx, w.env.From)
}

func (w *writer) Follow(ctx context.Context, from uint64, events []tailrace.Event) error {
	if err := w.recall(ctx); err != nil {
		return err
	}
	return w.history.follow(ctx, from, events)
}

func (w *writer) Table(ctx context.Context, schema *tailrace.Schema) (deliver.Table, error) {
	if err := w.recall(ctx); err != nil {
		return nil, err
	}
	return w.newTable(schema, w.env.Store.Pipeline), nil
}

func (w *writer) newTable(schema *tailrace.Schema, pipeline string) *tableWriter {
	topic := Topic(w.Topic, schema.Name)
	encoder := formats.NewEncoder(w.Options, schema, pipeline, topic, w.history.tables[schema.Name])
	return &tableWriter{w: w, encoder: encoder, name: schema.Name, topic: topic, registered: w.Format != formats.Avro}
}

// tableWriter writes the rows of one schema.
type tableWriter struct {
	w       *writer
	encoder *formats.Encoder
	name    tailrace.Name
	topic   string
	// registered says that the encoder has the IDs of any schemas.
	registered bool
}

// register names the subjects as Confluent's clients do by default.
func (t *tableWriter) register(ctx context.Context) (err error) {
	if t.registered {
		return nil
	}
	var keyID, valueID int
	key, value := t.encoder.AvroSchemas()
	if key != "" {
		if keyID, err = t.w.Registry.Register(ctx, t.topic+"-key", key); err != nil {
			return err
		}
	}
	if valueID, err = t.w.Registry.Register(ctx, t.topic+"-value", value); err != nil {
		return err
	}
	t.encoder.Registered(keyID, valueID)
	t.registered = true
	return nil
}

func (t *tableWriter) Serial() bool { return true }

func (t *tableWriter) AppendKey(dst []byte, rows *tailrace.Rows, row int) ([]byte, error) {
	if len(rows.Schema.Key) == 0 {
		return dst, nil
	}
	return rows.AppendKey(dst, row), nil
}

// Send settles all changes or none. After an error it goes on with what the producer holds, which a broker may have.
func (t *tableWriter) Send(ctx context.Context, _ int, changes []deliver.Change) (int, error) {
	if err := t.send(ctx, changes); err != nil {
		t.w.client.Close() // leaders may have moved, and a password changed
		return 0, err
	}
	t.w.queued = 0
	return len(changes), nil
}

func (t *tableWriter) send(ctx context.Context, changes []deliver.Change) error {
	if err := t.register(ctx); err != nil {
		return err
	}
	w, keyless := t.w, []byte(t.name.String())
	partitions, err := w.partitions(ctx, t.topic, t.name)
	if err != nil {
		return err
	}
	queues := make([]*queue, len(partitions))
	for i := range queues {
		queues[i] = w.producer.queue(partitionKey{t.topic, int32(i)})
	}
	for w.queued < len(changes) {
		var encoding sync.WaitGroup
		encoding.Go(func() { w.next.encode(t.encoder, changes[w.queued:]) })
		err := w.producer.flush(ctx)
		encoding.Wait()
		if err != nil {
			return err
		}
		for _, m := range w.next.messages {
			key := m.Key
			if key == nil { // the rows of a table with no key stay in order by staying together
				key = keyless
			}
			w.producer.add(queues[kafkago.Murmur2Balancer{}.Balance(kafkago.Message{Key: key}, partitions...)], m)
		}
		w.queued, w.held, w.next = w.queued+w.next.changes, w.next, w.held
	}
	return w.producer.flush(ctx)
}

// partitions lists those of a topic, which it creates if need be.
func (w *writer) partitions(ctx context.Context, topic string, table tailrace.Name) ([]int, error) {
	cluster, err := w.client.Cluster(ctx)
	if err == nil && len(cluster.Leaders[topic]) == 0 {
		if err = w.create(ctx, topic, table); err == nil {
			cluster, err = w.client.Cluster(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	partitions := make([]int, len(cluster.Leaders[topic]))
	for i := range partitions {
		partitions[i] = i
	}
	if len(partitions) == 0 {
		return nil, fmt.Errorf("topic %s has no partitions yet", topic)
	}
	return partitions, nil
}

func (w *writer) create(ctx context.Context, topic string, table tailrace.Name) error {
	wanted := createtopics.RequestTopic{Name: topic, NumPartitions: -1, ReplicationFactor: -1}
	if w.Partitions > 0 {
		wanted.NumPartitions = int32(w.Partitions)
	}
	request := &createtopics.Request{Topics: []createtopics.RequestTopic{wanted}, TimeoutMs: int32(kafka.RequestTimeout / 2 / time.Millisecond)}
	response, err := kafka.Ask[*createtopics.Response](ctx, w.client, request)
	if err != nil {
		return err
	}
	for _, t := range response.Topics {
		switch code := kafkago.Error(t.ErrorCode); code {
		case 0:
		case kafkago.TopicAlreadyExists:
			w.client.Close() // so as to hear of it
		case kafkago.InvalidTopic:
			return fmt.Errorf("%w: %s cannot have the topic %s: %s; change the template or the table's name", flow.ErrHalt, table, topic, t.ErrorMessage)
		default:
			return fmt.Errorf("create topic %s for %s: %w (%s); create it, or let this user do so", topic, table, code, t.ErrorMessage)
		}
	}
	return nil
}
