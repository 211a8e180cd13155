// Package kafkaio writes changes to Kafka and reads them from it, in the formats of Debezium, Canal, Maxwell and syncer.
//
// A server's URL is kafka://host:port, with commas between several brokers. For SASL it is
// kafka://user:password@host:port?sasl=MECHANISM, where that is plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam.
package kafkaio

import (
	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/beam/plug"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/output/deliver"
	"github.com/tailrace-io/tailrace/internal/output/kafkaout"
	"github.com/tailrace-io/tailrace/io/internal/connector"
	"github.com/tailrace-io/tailrace/io/output"
)

var sink = connector.Output{Kind: kafkaout.Kind, Transform: "kafkaio.Write", Title: "Kafka", Scheme: endpoint.Kafka}

func init() { plug.RegisterOutput(sink.Kind) }

// Format is the form of messages.
type Format string

// The formats.
const (
	// Debezium is the JSON envelope of Debezium's MySQL connector. That of its PostgreSQL connector is read too.
	Debezium Format = formats.Debezium
	// Avro is the same envelope in Avro, behind the ID of its schema in a registry.
	Avro Format = formats.Avro
	// Canal is the flat JSON of Alibaba's Canal, and Maxwell the JSON of Maxwell's daemon.
	Canal   Format = formats.Canal
	Maxwell Format = formats.Maxwell
	// Syncer is the JSON of zzt93/syncer.
	Syncer Format = formats.Syncer
)

// Write sends each change in some collections of [tailrace.Batch] as a message, keyed by its primary key, and records
// how far it has come once all in-sync replicas have them. The changes to a key stay in order. A restart may repeat
// the last batch; each message has its version in the header tailrace.version, by which consumers can tell.
//
// It waits out brokers that are down, and holds its source back meanwhile. A message that a broker refuses goes to the
// failure log. A table's copy stops the stream: to send existing rows, read a changelog. Truncate and Drop events are
// not sent.
//
// It panics on an invalid argument; [TryWrite] returns the error.
func Write(s beam.Scope, to tailrace.Server, at tailrace.Progress, branches []beam.PCollection, opts ...WriteOption) {
	connector.Must(TryWrite(s, to, at, branches, opts...))
}

// TryWrite is [Write], returning an error where that panics.
func TryWrite(s beam.Scope, to tailrace.Server, at tailrace.Progress, branches []beam.PCollection, opts ...WriteOption) error {
	c := configureWrite(opts)
	return sink.Write(s, to, at, branches, c.shared, func(server endpoint.Endpoint) (deliver.Spec, error) {
		c.Endpoint = server
		return c.Spec, c.problem
	})
}

func configureWrite(opts []WriteOption) writeConfig {
	c := writeConfig{Spec: kafkaout.Spec{Topic: kafkaout.DefaultTopic, Compression: "lz4"}}
	c.Format = formats.Debezium
	for _, opt := range opts {
		opt(&c)
	}
	c.Tombstones = formats.Enveloped(c.Format)
	if c.tombstones != nil {
		c.Tombstones = *c.tombstones
	}
	return c
}

type writeConfig struct {
	kafkaout.Spec
	tombstones *bool
	shared     []output.Option
	problem    error
}

// WriteOption configures [Write] and [Upsert].
type WriteOption func(*writeConfig)

// WriteWith sets options that all outputs share. There is one lane, which sends to all partitions side by side.
func WriteWith(opts ...output.Option) WriteOption {
	return func(c *writeConfig) { c.shared = append(c.shared, opts...) }
}

// WriteTopic sets the template of the topics' names. The default is "{database}.{table}". Tables that share a topic
// share its keys, so such a topic must not be compacted.
func WriteTopic(template string) WriteOption { return func(c *writeConfig) { c.Topic = template } }

// WriteFormat sets the format. The default is [Debezium].
func WriteFormat(f Format) WriteOption { return func(c *writeConfig) { c.Format = string(f) } }

// WriteRegistry names the registry that [Avro] needs. A table's schemas go under the subjects TOPIC-key and TOPIC-value.
func WriteRegistry(registry tailrace.Server) WriteOption {
	return func(c *writeConfig) { c.Registry.Endpoint, c.problem = endpoint.Parse(registry, endpoint.HTTP) }
}

// WriteSchema sets whether Debezium's messages carry their schema, as they do by default. Without it they are several
// times smaller, and readers have to know the types.
func WriteSchema(on bool) WriteOption { return func(c *writeConfig) { c.Bare = !on } }

// WriteDecimalStrings writes Debezium's decimals as text, like its decimal.handling.mode=string. The default is base64.
func WriteDecimalStrings(on bool) WriteOption { return func(c *writeConfig) { c.DecimalStrings = on } }

// WriteBefore adds the old row to syncer's updates. By default only the other formats have old values.
func WriteBefore(on bool) WriteOption { return func(c *writeConfig) { c.Before = on } }

// WriteTombstones sets whether a message with no value follows each delete, so that compaction removes the key. By
// default it does in [Debezium] and [Avro], and not in the others.
func WriteTombstones(on bool) WriteOption { return func(c *writeConfig) { c.tombstones = &on } }

// WriteCompression sets the codec: "none", "gzip", "snappy", "zstd", or "lz4", which is the default.
func WriteCompression(codec string) WriteOption {
	return func(c *writeConfig) { c.Compression = codec }
}

// WritePartitions sets the partitions of the topics that Write creates. The default is the broker's num.partitions.
func WritePartitions(n int) WriteOption { return func(c *writeConfig) { c.Partitions = n } }
