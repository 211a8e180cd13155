package kafkaio

import (
	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/beam/plug"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/source/kafkasource"
	"github.com/tailrace-io/tailrace/io/internal/connector"
)

func init() { plug.RegisterSource(kafkasource.Kind) }

// Read returns one unbounded collection of [tailrace.Batch], with the committed changes in the topics that match some
// globs or /regular expressions/. Tables have the names that the messages give them, start with a Create event, and
// have Upserts set in their schema. Offsets are kept with the sink's progress, so give the sink the same one.
//
// A message that cannot be read, or an offset that retention has removed, stops the stream until the next run.
//
// It panics on an invalid argument; [TryRead] returns the error.
func Read(s beam.Scope, from tailrace.Server, at tailrace.Progress, topics []string, opts ...ReadOption) []beam.PCollection {
	return beam.MustN(TryRead(s, from, at, topics, opts...))
}

// TryRead is [Read], returning an error where that panics.
func TryRead(s beam.Scope, from tailrace.Server, at tailrace.Progress, topics []string, opts ...ReadOption) (_ []beam.PCollection, err error) {
	c := readConfig{Config: kafkasource.Config{Name: "kafka", Progress: at, Topics: topics, Format: formats.Debezium}}
	c.Selection.Tables = []string{"*.*"}
	for _, opt := range opts {
		opt(&c)
	}
	if c.Endpoint, err = connector.Source(c.Name, from, at, endpoint.Kafka); err != nil {
		return nil, err
	}
	if c.registry != nil {
		if c.Registry.Endpoint, err = connector.Source(c.Name, *c.registry, at, endpoint.HTTP); err != nil {
			return nil, err
		}
	}
	compiled, err := c.Compile()
	if err != nil {
		return nil, err
	}
	return plug.Read(s.Scope("kafkaio.Read "+c.Name), compiled.Branches()), nil
}
