package kafkaout

import (
	"context"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/base/setting"
	"github.com/tailrace-io/tailrace/internal/kafka"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/output"
	"github.com/tailrace-io/tailrace/internal/state/finding"
)

// Kind is Kafka.
var Kind = &output.Kind{Key: "kafka", New: func() output.Spec { return &Spec{} }}

// Read implements [output.Spec].
func (c *Spec) Read(v setting.Value) {
	c.Topic, c.Format, c.Compression = DefaultTopic, formats.Debezium, "lz4"
	var server tailrace.Server
	var brokers []string
	found := v.Section(setting.Keys{
		"brokers": func(v setting.Value) {
			for _, item := range v.Items() {
				text, _ := item.Raw()
				brokers = append(brokers, text)
			}
		},
		"topic": func(v setting.Value) {
			if text, ok := v.Scalar(); ok && v.CheckText(text, CheckTemplate(text)) {
				c.Topic = text
			}
		},
		"format":      func(v setting.Value) { c.Format = v.OneOf(formats.Names...) },
		"registry":    c.Registry.Read,
		"schema":      func(v setting.Value) { c.Bare = !v.Boolean() },
		"decimals":    func(v setting.Value) { c.DecimalStrings = v.OneOf("precise", "string") == "string" },
		"before":      func(v setting.Value) { c.Before = v.Boolean() },
		"tombstones":  func(v setting.Value) { c.Tombstones = v.Boolean() },
		"compression": func(v setting.Value) { c.Compression = v.OneOf("none", "gzip", "snappy", "lz4", "zstd") },
		"partitions":  func(v setting.Value) { c.Partitions = int(v.Integer(1, 10_000)) },
	}.WithServer(&server))
	if c.Format != formats.Debezium {
		found.Refuse("it is only for the format debezium: remove it", "schema")
	}
	if c.Format != formats.Syncer {
		found.Refuse("it is only for the format syncer, since the others' updates always have the old values: remove it", "before")
	}
	if formats.Enveloped(c.Format) {
		c.Tombstones = c.Tombstones || !found["tombstones"].Given()
	} else {
		found.Refuse("it is only for the formats debezium and avro: remove it", "decimals")
	}
	if c.Format != "" {
		v.Check(kafka.CheckFormat(c.Format, found["registry"].Given()))
	}
	switch {
	case found["url"].Given():
		found.Refuse("it cannot stand beside url: keep one of the two", "brokers")
		c.Endpoint = found["url"].Endpoint(server, endpoint.Kafka)
	case len(brokers) > 0:
		server.URL = endpoint.Kafka + "://" + strings.Join(brokers, ",")
		var err error
		c.Endpoint, err = endpoint.Parse(server, endpoint.Kafka)
		found["brokers"].Check(err)
	default:
		v.Missing("brokers is missing: add some, as in brokers: ['host:9092'], or a url, as in kafka://user:${PASSWORD}@host:9092")
	}
}

// Check implements [output.Spec]. It refuses an output whose messages would come back to it through a source.
func (c Spec) Check(ctx context.Context, r *output.Review) {
	cluster := r.Brokers(ctx, c.Endpoint)
	r.Registry(ctx, c.Registry)
	for _, from := range r.Sources {
		topics, ok := from.Driver.(kafka.Subscriber)
		if !ok || cluster == nil {
			continue
		}
		sent, loops := r.Loop(func(sent tailrace.Name) (tailrace.Name, bool) {
			back, selected := from.Route(sent)
			return back, selected && topics.Subscribes(Topic(c.Topic, sent))
		})
		if !loops {
			continue
		}
		if theirs, err := kafka.Describe(ctx, from.Endpoint, finding.Patience); err == nil && theirs.ID == cluster.ID {
			back, _ := from.Route(sent)
			r.Problem("it would feed its own source: %s goes to topic %s, which source %s reads into %s; "+
				"give the output another topic, or narrow its from", sent, Topic(c.Topic, sent), from.Name, back)
		}
	}
}
