package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace/internal/base/fetch"
	"github.com/tailrace-io/tailrace/internal/test/e2etest"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

// TestKafka shares one broker among its parts. The last of them kills it.
func TestKafka(t *testing.T) {
	t.Parallel()
	broker := servers.Kafka(t)
	t.Run("Debezium", func(t *testing.T) { testDebezium(t, broker) })
	t.Run("PostgreSQL", func(t *testing.T) { testPostgres(t, broker) })
	t.Run("Options", func(t *testing.T) { testKafkaOptions(t, broker) })
	t.Run("Commands", func(t *testing.T) { testKafkaCommands(t, broker) })
	t.Run("Stored", func(t *testing.T) { testStoredKafka(t, broker) })
	t.Run("NoWarehouse", func(t *testing.T) { testKafkaWithNoWarehouse(t, broker) })
	t.Run("Collections", func(t *testing.T) { testCollectionsIntoKafka(t, broker) })
	t.Run("Outputs", func(t *testing.T) { testOutputsUnderFaults(t, broker) })
	t.Run("RoundTrip", func(t *testing.T) { testKafkaRoundTrip(t, broker) })
}

const kafkaTypes = `SET sql_mode = 'ALLOW_INVALID_DATES';
CREATE TABLE types (id BIGINT UNSIGNED PRIMARY KEY, i8 TINYINT, u8 TINYINT UNSIGNED, u16 SMALLINT UNSIGNED, i24 MEDIUMINT,
  u32 INT UNSIGNED, i64 BIGINT, f FLOAT, g DOUBLE, de DECIMAL(65,30), b1 BIT(1), b64 BIT(64), y YEAR, da DATE, dn DATE NOT NULL,
  dt DATETIME, dt6 DATETIME(6), ts TIMESTAMP(3) NULL, ti TIME(6), s VARCHAR(20), e ENUM('a','b'), se SET('a','b'), j JSON,
  bl BLOB, ge GEOMETRY);
INSERT INTO types VALUES (18446744073709551615, -128, 255, 65535, -8388608, 4294967295, -9223372036854775808, 16777215, 1e300,
  -99999999999999999999999999999999999.999999999999999999999999999999, 1, 18446744073709551615, 2155, '1000-01-01', '2024-02-29',
  '1969-12-31 23:59:59', '9999-12-31 23:59:59.999999', '2038-01-19 03:14:07.120', '-838:59:59', '<é😀"\\', 'b', 'a,b',
  '{"a": [1, 2.0]}', x'00ff', ST_GeomFromText('LINESTRING(0 0, 1 1)', 4326));
INSERT INTO types (id, f, y, da, dn, dt, ts, s, j) VALUES (1, 1.1, 0, '2023-02-30', '0000-00-00', 0, 0, '', 'null');
CREATE TABLE days (day DATE, name VARCHAR(9), PRIMARY KEY (day, name));
INSERT INTO days VALUES ('0000-00-00', 'x'), ('1970-01-01', 'x');
CREATE TABLE counts (id INT PRIMARY KEY, n INT NOT NULL)`

// testKafkaRoundTrip has one pipeline write MySQL to Kafka, and another read that into the database {db}_back and
// passes one table on.
func testKafkaRoundTrip(t *testing.T, broker *servers.KafkaServer) {
	out, in := e2etest.New(t), e2etest.New(t)
	out.Exec(kafkaTypes)
	out.Configure(fmt.Sprintf("outputs: {events: {from: ['{db}.*'], truncates: true, kafka: {brokers: [%q], partitions: 3}}}", broker.Addr()))
	in.Configure(out.Expand(fmt.Sprintf("sources: {main: {url: %q, tables: ['{db}.*'], routes: [{from: '*.*', to: '{db}_back.{table}'}]}}", broker.URL())),
		out.Expand(fmt.Sprintf("outputs: {relay: {from: ['{db}_back.counts'], kafka: {url: %q, schema: false}}}", broker.URL())))
	writer, reader := out.Start(), in.Start()
	equal := func() {
		t.Helper()
		out.Wait("events")
		in.Wait()
		for _, table := range []string{"types", "days", "counts"} {
			if err := out.CompareTable(t.Context(), out.DB, table, out.DB+"_back", table); err != nil {
				t.Fatal(err)
			}
		}
	}
	out.Exec("INSERT INTO counts VALUES (0, 0)")
	equal()

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	done := make(chan error, 1)
	go func() {
		var err error
		for random := rand.New(rand.NewPCG(1, 2)); ctx.Err() == nil && err == nil; time.Sleep(10 * time.Millisecond) {
			statement := []string{
				"INSERT INTO counts (id, n) VALUES (%d, %d) ON DUPLICATE KEY UPDATE n = n + 1", "REPLACE INTO counts (id, n) VALUES (%d, %d)",
				"UPDATE IGNORE counts SET id = %d WHERE id = %d", "DELETE FROM counts WHERE id = %d AND n > %d", "UPDATE counts SET n = n + 1 WHERE id BETWEEN %d AND %d",
			}[random.IntN(5)]
			err = e2etest.Script(t.Context(), out.MySQL, out.DB, fmt.Sprintf(statement, random.IntN(40), random.IntN(40)))
		}
		done <- err
	}()
	out.Wait()
	writer.Kill()
	out.Exec("ALTER TABLE counts ADD note VARCHAR(9) NOT NULL DEFAULT 'old'; ALTER TABLE types RENAME COLUMN s TO text, DROP i24")
	writer = out.Start()
	out.Wait()
	broker.Kill()
	out.Exec("SET sql_mode = 'ALLOW_INVALID_DATES'; UPDATE types SET i8 = 1 WHERE id = 1; DELETE FROM days WHERE day > '1000-01-01'")
	writer.WaitLog("will try again")
	out.Wait("{db}.types") // the warehouse does not wait for the output
	if err := broker.Restart(t.Context()); err != nil {
		t.Fatal(err)
	}
	out.Wait()
	reader.Kill()
	out.Exec("ALTER TABLE counts MODIFY n BIGINT NOT NULL")
	reader = in.Start()
	out.Wait()
	stop()
	if <-done != nil {
		t.Fatal("the workload failed")
	}
	equal()
	checkWithKcat(t, broker, out.DB+".counts")
	checkLastMessages(t, out, consume(t, broker, out.DB+".counts"))
	checkLastMessages(t, out, consume(t, broker, out.DB+"_back.counts"))
	out.Exec("TRUNCATE counts")
	equal()
	writer.Terminate()
	reader.Terminate()
}

type kcatMessage struct {
	Partition    int
	Headers      []string
	Key, Payload *string
}

func kcat(t *testing.T, broker *servers.KafkaServer, input string, args ...string) string {
	t.Helper()
	dir, err := fetch.Debian(t.Context(), "kcat", "kcat")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), e2etest.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(dir, "usr/bin/kcat"), append([]string{"-q", "-b", broker.Addr()}, args...)...)
	cmd.Env, cmd.Stdin = append(os.Environ(), fetch.DebianEnv(dir)), strings.NewReader(input)
	output, err := fetch.Run(cmd)
	if err != nil {
		t.Fatal(err)
	}
	return output
}

func consume(t *testing.T, broker *servers.KafkaServer, topic string) (messages []kcatMessage) {
	t.Helper()
	for line := range strings.Lines(kcat(t, broker, "", "-C", "-e", "-J", "-X", "fetch.wait.max.ms=50", "-t", topic)) {
		var m kcatMessage
		if err := json.Unmarshal([]byte(line), &m); err != nil {
			t.Fatal(err)
		}
		messages = append(messages, m)
	}
	return messages
}

// checkLastMessages requires that a consumer which knows nothing of versions ends with the table counts.
func checkLastMessages(t *testing.T, p *e2etest.Pipeline, messages []kcatMessage) {
	t.Helper()
	type row struct{ ID, N int }
	last := map[string]*row{}
	for _, m := range messages {
		var e struct {
			After   *row
			Payload struct{ After *row }
		}
		if m.Payload != nil {
			if err := json.Unmarshal([]byte(*m.Payload), &e); err != nil {
				t.Fatal(err)
			}
		}
		last[*m.Key] = cmp.Or(e.After, e.Payload.After)
	}
	var rows []string
	for _, r := range last {
		if r != nil {
			rows = append(rows, fmt.Sprintf("(%d, %d)", r.ID, r.N))
		}
	}
	p.EqualQuery("SELECT id, n FROM {db}.counts", "SELECT * FROM values('id Int32, n Int64', "+strings.Join(rows, ", ")+")")
}

// checkWithKcat reads a topic, and then has librdkafka's own murmur2 place each of its keys.
func checkWithKcat(t *testing.T, broker *servers.KafkaServer, topic string) {
	messages := consume(t, broker, topic)
	placed, used, tombstones, keys := map[string]int{}, map[int]bool{}, 0, ""
	for _, m := range messages {
		if len(m.Headers) < 2 || m.Headers[0] != "tailrace.version" || m.Payload != nil && !json.Valid([]byte(*m.Payload)) {
			t.Fatalf("kcat reads %+v", m)
		}
		if m.Payload == nil {
			tombstones++
		}
		if _, seen := placed[*m.Key]; !seen {
			keys += *m.Key + "|x\n"
		}
		placed[*m.Key], used[m.Partition] = m.Partition, true
	}
	if len(used) != 3 || tombstones == 0 {
		t.Errorf("%d messages are in %d partitions, with %d tombstones", len(messages), len(used), tombstones)
	}
	createTopic(t, broker, "kcat", 3)
	kcat(t, broker, keys, "-P", "-K", "|", "-X", "partitioner=murmur2", "-t", "kcat")
	theirs := consume(t, broker, "kcat")
	for _, m := range theirs {
		if placed[*m.Key] != m.Partition {
			t.Errorf("kcat puts %s into partition %d, and we into %d", *m.Key, m.Partition, placed[*m.Key])
		}
	}
	if len(theirs) != len(placed) {
		t.Errorf("kcat wrote %d of %d keys", len(theirs), len(placed))
	}
}
