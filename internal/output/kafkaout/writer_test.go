package kafkaout

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/kafka"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/test/kafkatest"
)

func (s *scene) versions(partition int) string {
	var all []string
	for _, m := range s.messages(partition) {
		all = append(all, string(m.Headers[0].Value))
	}
	return strings.Join(all, " ")
}

func TestAWriteThatArrivesLateChangesNothing(t *testing.T) {
	s := newScene(t, 1)
	schema := s.schema("id int", "v text")
	lines := []*tailrace.Batch{changes(schema, "1 I 1 a")}
	for version := 2; version <= 8; version++ { // more than the five chunks that a broker remembers
		lines = append(lines, changes(schema, fmt.Sprint(version, " U 1 b")))
	}
	old := &kafkatest.Must(s.send(0, lines...)).producer
	q := old.queues[partitionKey{s.Topic, 0}]
	late := func(sequence int32) error {
		q.sequence, q.chunk = sequence, nil
		q.messages = []kafka.Outgoing{{Message: formats.Message{Value: []byte("{}"), Version: []byte("late")}}}
		old.send(s.Context(), []*queue{q})
		return q.err
	}
	if err := late(7); err != nil {
		t.Errorf("the repeat of the last chunk got %v, want its acknowledgement", err)
	}
	if err := late(1); !errors.Is(err, kafkago.OutOfOrderSequenceNumber) {
		t.Errorf("an old chunk got %v", err)
	}
	kafkatest.Must(s.send(8, changes(schema, "9 U 1 c")))
	if err := late(8); !errors.Is(err, kafkago.InvalidProducerEpoch) {
		t.Errorf("the next chunk of a writer that was replaced got %v", err)
	}
	_ = old.settle(q)
	if !errors.Is(old.begin(s.Context(), ""), progress.ErrReplaced) {
		t.Error("a writer that was replaced took a new epoch")
	}
	if got := s.versions(0); got != "1 2 3 4 5 6 7 8 9" {
		t.Errorf("the topic has the versions %s", got)
	}
}

func TestARefusedMessageIsLeftOut(t *testing.T) {
	s := newScene(t, 1, kafkago.ConfigEntry{ConfigName: "max.message.bytes", ConfigValue: "1000"})
	s.write.Bare, s.write.Compression = true, "none"
	_, err := s.send(0, changes(s.schema("id int", "v text"), "1 I 1 a", "2 I 2 a", "3 I 3 a", "4 I 4 a", "5 I 5 "+strings.Repeat("x", 2000), "6 I 6 a"))
	s.Contains(fmt.Sprint(err), "version 5: topic "+s.Topic, "Too Large", "raise the topic's max.message.bytes")
	if got := s.versions(0); got != "1 2 3 4 6" {
		t.Errorf("the topic has the versions %s", got)
	}
}

func TestAMessageAtWhichTheBrokerHangsUpIsLeftOut(t *testing.T) {
	s := newScene(t, 1)
	s.write.Bare, s.write.Compression = true, "none"
	_, err := s.send(0, changes(s.schema("id int", "v text"), "1 I 1 a", "2 I 2 "+strings.Repeat("x", kafkatest.LargestRequest), "3 I 3 a"))
	s.Contains(fmt.Sprint(err), "version 2: topic "+s.Topic, "raise the topic's max.message.bytes")
	if got := s.versions(0); got != "1 3" {
		t.Errorf("the topic has the versions %s", got)
	}
}

func TestARequestStaysBelowAMegabyte(t *testing.T) {
	s := newScene(t, 8)
	s.write.Bare, s.write.Compression = true, "none"
	var lines []string
	for id := 1; id <= 300; id++ {
		lines = append(lines, fmt.Sprint(id, " I ", id, " ", strings.Repeat("x", 10_000)))
	}
	b := changes(s.schema("id int", "v text"), lines...)
	w := kafkatest.Must(s.send(0))
	table := kafkatest.Must(w.Table(s.Context(), b.Rows[0].Schema))
	s.Retry(func() error { // a new partition may have no leader yet, but the broker must never hang up
		_, err := table.Send(s.Context(), 0, asChanges(b.Rows[0]))
		if _, answered := errors.AsType[kafkago.Error](err); err != nil && !answered {
			t.Fatal(err)
		}
		return err
	})
	if got := s.Load() + kafkatest.Must(kafkatest.ClickHouse.Query(s.Context(), "SELECT count() FROM "+s.Topic)); got != "300" {
		t.Errorf("the topic gives %s rows", got)
	}
}

func TestACompactedTopicRefusesATableWithNoKey(t *testing.T) {
	s := newScene(t, 1, kafkago.ConfigEntry{ConfigName: "cleanup.policy", ConfigValue: "compact"})
	schema := s.schema("id int")
	schema.Key = nil
	_, err := s.send(0, changes(schema, "1 I 1"))
	s.Contains(fmt.Sprint(err), "Compacted topic", "give the table a key")
}

func TestEveryCodecAndFormatComesBack(t *testing.T) {
	for codec, options := range map[string]formats.Options{
		"none": {Format: formats.Debezium}, "gzip": {Format: formats.Debezium, Bare: true, Tombstones: true},
		"snappy": {Format: formats.Syncer, Tombstones: true}, "zstd": {Format: formats.Syncer, Before: true},
		"lz4 canal": {Format: formats.Canal, Tombstones: true}, "lz4 maxwell": {Format: formats.Maxwell, Tombstones: true},
	} {
		t.Run(codec, func(t *testing.T) {
			s := newScene(t, 0)
			s.write.Compression, s.write.Options, s.write.Partitions, s.Read.Format = strings.Fields(codec)[0], options, 3, options.Format
			kafkatest.Must(s.send(0, changes(s.schema("id int", "v text"), "1 I 1 a", "2 I 2 b", "3 I 3 c", "4 U 1 d", "5 D 2 b")))
			s.Want("id v", "1 d", "3 c")
			if got := len(kafkatest.Must(s.Client.Cluster(s.Context())).Leaders[s.Topic]); got != 3 {
				t.Errorf("the topic was made with %d partitions", got)
			}
		})
	}
}

func TestABatchLargerThanTheWindowStaysInOrder(t *testing.T) {
	s := newScene(t, 1)
	var lines, want []string
	for version := 1; version <= 60; version++ {
		lines, want = append(lines, fmt.Sprint(version, " U 1 ", strings.Repeat("x", windowBytes/25))), append(want, fmt.Sprint(version))
	}
	kafkatest.Must(s.send(0, changes(s.schema("id int", "v text"), lines...)))
	if got := s.versions(0); got != strings.Join(want, " ") {
		t.Errorf("the topic has the versions %s", got)
	}
}

func TestOurAltersAreExactInAnyOrder(t *testing.T) {
	for _, order := range []string{"012", "210", "102", "0212010"} {
		t.Run(order, func(t *testing.T) {
			s := newScene(t, 1)
			first, second, third := s.schema("id int", "a text", "b text"), s.schema("id int", "renamed text"), s.schema("id bigint", "b text", "renamed text")
			kafkatest.Must(s.send(0, event(tailrace.Create, first), changes(first, "1 I 1 one gone", "2 I 2 old gone"),
				event(tailrace.Alter, second, tailrace.ColumnSource{From: 0}, tailrace.ColumnSource{From: 1})))
			// The Alter comes again, as it does when the writer dies before its batch is recorded.
			kafkatest.Must(s.send(2, event(tailrace.Alter, second, tailrace.ColumnSource{From: 0}, tailrace.ColumnSource{From: 1}), changes(second, "3 U 2 two"),
				event(tailrace.Alter, third, tailrace.ColumnSource{From: 0}, tailrace.ColumnSource{From: -1, Fill: []byte("fill")}, tailrace.ColumnSource{From: 1}),
				changes(third, "4 I 5000000000 new three")))
			all, topic := s.messages(0), s.DB+".shuffled"
			s.Create(topic, 1)
			s.Read.Topics = []string{topic}
			for _, digit := range order {
				for _, m := range [][]kafkago.Message{all[:2], all[2:3], all[3:]}[digit-'0'] {
					s.Put(topic, 0, string(m.Key), string(m.Value), m.Headers...)
				}
			}
			s.Want("id b renamed", "1 fill one", "2 fill two", "5000000000 new three")
		})
	}
}

func TestTLSAndSASL(t *testing.T) {
	s := newScene(t, 1)
	for i, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		connect := func(password string, tls tailrace.TLS) error {
			s.Client.Close()
			url := "kafka://app:" + password + "@" + kafkatest.Broker.SecureAddr() + "?sasl=" + mechanism
			s.Client.Endpoint = kafkatest.Must(endpoint.Parse(tailrace.Server{URL: url, TLS: tls}, endpoint.Kafka))
			_, err := s.Client.Cluster(s.Context())
			return err
		}
		if err := connect("wr0ng", tailrace.TLS{CAFile: kafkatest.Certs.CA}); !kafka.Refused(err) || strings.Contains(err.Error(), "wr0ng") {
			t.Errorf("%s with a wrong password: %v", mechanism, err)
		}
		s.Contains(fmt.Sprint(connect("s3cret", tailrace.TLS{Mode: "verify"})), "unknown authority")
		s.Check(connect("s3cret", tailrace.TLS{CAFile: kafkatest.Certs.CA}))
		kafkatest.Must(s.send(0, changes(s.schema("id int"), fmt.Sprint(i+1, " I ", i+1))))
	}
	s.Read.Endpoint = s.Client.Endpoint
	if strings.Contains(string(progress.Encode(s.Read)), "s3cret") {
		t.Error("the configuration holds the password")
	}
	s.Want("id", "1", "2", "3")
}

func TestOAuthBearer(t *testing.T) {
	s := newScene(t, 1)
	token := func(lifetime time.Duration) string {
		encode, now := base64.RawURLEncoding.EncodeToString, time.Now()
		return encode([]byte(`{"alg":"none"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":"app","iat":%d,"exp":%d}`, now.Unix()-7200, now.Add(lifetime).Unix())) + "."
	}
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if client, secret, _ := r.BasicAuth(); client != "app" || secret != "s3cret" || r.FormValue("scope") != "read write" {
			http.Error(w, "invalid_client", http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer"}`, token(time.Hour))
	}))
	defer issuer.Close()
	connect := func(account, query string) error {
		s.Client.Close()
		url := "kafka://" + account + "@" + kafkatest.Broker.SecureAddr() + "?sasl=OAUTHBEARER" + query
		s.Client.Endpoint = kafkatest.Must(endpoint.Parse(tailrace.Server{URL: url, TLS: tailrace.TLS{CAFile: kafkatest.Certs.CA}}, endpoint.Kafka))
		_, err := s.Client.Cluster(s.Context())
		return err
	}
	issued := "&token_url=" + issuer.URL + "/token&scope=read%20write"
	for _, err := range []error{connect(":"+token(-time.Hour), ""), connect("app:wr0ng", issued)} {
		if !kafka.Refused(err) || strings.Contains(err.Error(), "wr0ng") {
			t.Errorf("an expired token or a wrong secret gives %v", err)
		}
	}
	s.Check(connect(":"+token(time.Hour), ""))
	s.Check(connect("app:s3cret", issued))
	kafkatest.Must(s.send(0, changes(s.schema("id int"), "1 I 1")))
	s.Read.Endpoint = s.Client.Endpoint
	s.Want("id", "1")
}

func TestTopicNames(t *testing.T) {
	if got := Topic("x.{database}-{table}", tailrace.Name{Database: "a$b", Table: "订{table}"}); got != "x.a_b-_u8ba2_table_" {
		t.Errorf("the topic is %s", got)
	}
}
