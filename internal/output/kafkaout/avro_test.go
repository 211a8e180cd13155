package kafkaout

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/base/fetch"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/test/kafkatest"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

const confluentVersion = "2.16.2"

// useAvro turns both ends of a scene to a new registry.
func (s *scene) useAvro() *servers.RegistryServer {
	registry := servers.Registry(s)
	s.write.Registry.Endpoint = kafkatest.Must(endpoint.Parse(tailrace.Server{URL: registry.URL}, endpoint.HTTP))
	s.write.Format, s.Read.Format, s.Read.Registry = formats.Avro, formats.Avro, s.write.Registry
	return registry
}

func (s *scene) confluent(registry *servers.RegistryServer, command, argument string) string {
	s.Helper()
	packages, err := fetch.Python(s.Context(), "confluent-kafka-"+confluentVersion, "confluent-kafka[avro]=="+confluentVersion)
	s.Check(err)
	cmd := exec.CommandContext(s.Context(), "python3", "testdata/confluent.py", kafkatest.Broker.Addr(), registry.URL, command, s.Topic, argument)
	var errors strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), "PYTHONPATH="+packages), &errors
	out, err := cmd.Output()
	if err != nil {
		s.Fatal(err, "\n", errors.String())
	}
	return strings.TrimSpace(string(out))
}

func TestConfluentsClientReadsOurAvroThroughAlters(t *testing.T) {
	s := newScene(t, 1)
	registry := s.useAvro()
	first := s.schema("id int", "a text", "2-price decimal(9,2)")
	second := s.schema("id int", "renamed text", "2-price decimal(12,2)", "n smallint")
	kept := []tailrace.ColumnSource{{From: 0}, {From: 1}, {From: 2}, {From: -1, Fill: []byte{7, 0}}}
	kafkatest.Must(s.send(0, event(tailrace.Create, first), changes(first, "1 I 1 é -0.50", "2 I 2 b 1"),
		event(tailrace.Alter, second, kept...), changes(second, "3 I 3 c 1234567890.12 -8", "4 D 2 b 1 7")))
	const want = `[{"id": 1}, "c", {"_2_price": "-0.50", "a": "\u00e9", "id": 1}]
[{"id": 2}, "c", {"_2_price": "1.00", "a": "b", "id": 2}]
[{"id": 3}, "c", {"_2_price": "1234567890.12", "id": 3, "n": -8, "renamed": "c"}]
[{"id": 2}, "d", {"_2_price": "1.00", "id": 2, "n": 7, "renamed": "b"}]
[{"id": 2}, null, null]`
	if got := s.confluent(registry, "read", "5"); got != want {
		t.Errorf("the client read\n%s\nwant\n%s", got, want)
	}
	s.Want("id renamed 2-price n", "1 é -0.5 7", "3 c 1234567890.12 -8")
}

func TestWeReadWhatConfluentsClientWrites(t *testing.T) {
	s := newScene(t, 1)
	registry := s.useAvro()
	s.confluent(registry, "write", s.DB)
	s.Read.Format, s.Read.Registry.Endpoint = formats.Debezium, endpoint.Endpoint{}
	s.Contains(s.Load(), "looks like Avro")
	s.useAvro()
	s.Contains(s.Load(), "has no such schema")
	s.Read.Registry.Endpoint = kafkatest.Must(endpoint.Parse(tailrace.Server{URL: registry.URL}, endpoint.HTTP))
	s.Want("id total day at tags note", `1 -12.5 2024-02-29 2024-01-02 00:00:00.000000 ["a"] é`)
}

func TestASchemaThatTheRegistryRefuses(t *testing.T) {
	s := newScene(t, 1)
	registry := s.useAvro()
	w := kafkatest.Must(s.send(0, changes(s.schema("id int", "v int"), "1 I 1 5")))
	rows := changes(s.schema("id int", "v text"), "2 I 2 x").Rows[0]
	table := kafkatest.Must(w.Table(s.Context(), rows.Schema))
	_, err := table.Send(s.Context(), 0, asChanges(rows))
	s.Contains(fmt.Sprint(err), s.Topic+"-value", "incompatible", "compatibility to NONE")
	registry.Lenient.Store(true)
	kafkatest.Must(table.Send(s.Context(), 0, asChanges(rows)))
	s.Want("id v", "1 5", "2 x")
}
