package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace/internal/base/daemon"
)

const debeziumVersion = "3.7.1.Final"

// debeziumRelay is what Kafka Connect does for a connector, in one file. It converts each record twice.
const debeziumRelay = `import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.nio.file.*;
import java.util.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.storage.SimpleHeaderConverter;

public class Relay {
    public static void main(String[] args) throws Exception {
        var properties = new Properties();
        properties.load(Files.newBufferedReader(Path.of("debezium.properties")));
        // With several requests in flight, the second can overtake a first that a new topic was not ready for.
        var producer = new KafkaProducer<>(Map.<String, Object>of("bootstrap.servers", args[0], "enable.metrics.push", false,
            "max.in.flight.requests.per.connection", 1), new ByteArraySerializer(), new ByteArraySerializer());
        var converters = Map.of("", new JsonConverter(), "bare-", new JsonConverter());
        converters.forEach((prefix, converter) -> converter.configure(
            Map.of("schemas.enable", prefix.isEmpty(), "replace.null.with.default", false), false));
        DebeziumEngine.create(Connect.class).using(properties).using((ok, message, error) -> {
            System.err.println(message);
            Runtime.getRuntime().halt(1);
        }).notifying(event -> converters.forEach((prefix, converter) -> {
            var r = event.value();
            var message = new ProducerRecord<>(prefix + r.topic(),
                converter.fromConnectData(r.topic(), r.keySchema(), r.key()),
                converter.fromConnectData(r.topic(), r.valueSchema(), r.value()));
            r.headers().forEach(h -> message.headers().add(h.key(),
                new SimpleHeaderConverter().fromConnectHeader(r.topic(), h.key(), h.schema(), h.value())));
            producer.send(message);
        })).build().run();
    }
}
`

const debeziumConfig = `name=relay
connector.class=io.debezium.connector.mysql.MySqlConnector
offset.storage=org.apache.kafka.connect.storage.MemoryOffsetBackingStore
schema.history.internal=io.debezium.relational.history.MemorySchemaHistory
database.server.id=184054
database.ssl.mode=disabled
database.allowPublicKeyRetrieval=true
poll.interval.ms=50
`

// A DebeziumEngine is one of Debezium's own connectors, by default MySQL's, writing JSON to a broker. Each of its records goes to its topic
// with the schema, and without it to that topic's name behind "bare-".
type DebeziumEngine struct{ daemon daemon.Daemon }

// Debezium starts an engine that lasts until the test ends, and does not wait for it to connect. Each property is
// name=value; they must include topic.prefix, database.hostname, database.port and database.user.
func Debezium(t testing.TB, to *KafkaServer, properties ...string) *DebeziumEngine {
	t.Helper()
	e := &DebeziumEngine{}
	err := e.start(t.Context(), to, properties)
	if err != nil {
		err = errors.Join(fmt.Errorf("start Debezium: %w", err), e.Close())
	}
	return untilTestEnds(t, e, err)
}

func (e *DebeziumEngine) start(ctx context.Context, to *KafkaServer, properties []string) error {
	java, jars, err := InstallJars(ctx, "debezium-connectors-"+debeziumVersion, "io.debezium:debezium-api:"+debeziumVersion,
		"io.debezium:debezium-embedded:"+debeziumVersion, "io.debezium:debezium-connector-mysql:"+debeziumVersion,
		"io.debezium:debezium-connector-postgres:"+debeziumVersion)
	if err != nil {
		return err
	}
	if err := e.daemon.UseDir(""); err != nil {
		return err
	}
	for name, text := range map[string]string{"Relay.java": debeziumRelay, "debezium.properties": debeziumConfig + strings.Join(properties, "\n")} {
		if err := os.WriteFile(filepath.Join(e.daemon.Dir(), name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	_, err = e.daemon.Spawn(javaCommand(context.WithoutCancel(ctx), java, jars, e.daemon.Dir(), "Relay.java", to.Addr()))
	return err
}

// Log returns the engine's warnings and errors so far.
func (e *DebeziumEngine) Log() (string, error) { return e.daemon.Log() }

// Close ends the engine and removes its folder.
func (e *DebeziumEngine) Close() error { return e.daemon.Close() }
