package kafkasource_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/tailrace-io/tailrace/internal/source/kafkasource"
	"github.com/tailrace-io/tailrace/internal/test/kafkatest"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

func TestKeysThatMovedBeforeTheTopicWasRead(t *testing.T) {
	s, want := newScene(t, 3), []string{"id v"}
	for id := range 12 {
		s.change(id%2, 1+id, "c", fmt.Sprintf(`{"id":%d,"v":"old"}`, id))
	}
	for id := 11; id >= 0; id-- {
		s.change(id%3, 100-id, "u", fmt.Sprintf(`{"id":%d,"v":"new"}`, id))
		want = append(want, fmt.Sprint(11-id, " new"))
	}
	s.Want(want...)
}

func TestKeysThatMovedWhileTheWriterRepeatedItself(t *testing.T) {
	s := newScene(t, 2)
	put := func(partition, position, second int, row string) {
		key, value := envelope(position, "u", row)
		s.Put(s.Topic, partition, key, fmt.Sprintf(`{"ts_ms":%d,`, 1700000000000+1000*second)+value[1:])
	}
	put(0, 1, 0, `{"id":1,"v":"old"}`)
	put(0, 2, 0, `{"id":1,"v":"new"}`)
	put(0, 3, 0, `{"id":2,"v":"new"}`)
	put(0, 1, 9, `{"id":1,"v":"old"}`)
	put(1, 2, 9, `{"id":1,"v":"new"}`)
	s.Want("id v", "1 new", "2 new")
}

// A message that comes late must start a batch, or a replay would give it a lower version than a crashed run has written.
func TestALateMessageStartsABatch(t *testing.T) {
	s := newScene(t, 2)
	s.change(0, 1, "c", `{"id":1}`)
	s.Want("id", "1")
	source := kafkatest.Must(kafkasource.Open(s.Read))
	defer func() { s.Check(source.Close()) }()
	written := make(chan struct{})
	go func() {
		defer close(written)
		for position := 100; position > 60; position-- {
			s.change(position%2, position, "c", fmt.Sprintf(`{"id":%d}`, position))
		}
	}()
	defer func() { <-written }()
	for seen := 0; seen < 40; {
		b := kafkatest.Must(source.Next(s.Context(), time.Second))
		if b == nil || len(b.Rows) == 0 {
			continue
		}
		// Merged, each partition's falling positions give a run. One that comes back with a lower position was late.
		rows, runs := b.Rows[0], 1
		for row := 1; row < rows.Len(); row++ {
			runs += int(rows.Change(row).Values[0].(int64)+rows.Change(row - 1).Values[0].(int64)) % 2
		}
		if runs > 2 {
			t.Fatalf("a batch has gone back to a partition that it had passed over, in %d runs", runs)
		}
		seen += rows.Len()
	}
}

func TestADeleteThatCompactionHasRemoved(t *testing.T) {
	var settings []kafkago.ConfigEntry
	for name, value := range map[string]string{"cleanup.policy": "compact", "delete.retention.ms": "1", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"} {
		settings = append(settings, kafkago.ConfigEntry{ConfigName: name, ConfigValue: value})
	}
	s := newScene(t, 1, settings...)
	s.change(0, 1, "c", `{"id":1}`)
	s.change(0, 2, "c", `{"id":2}`)
	s.Want("id", "1", "2")
	s.change(0, 3, "d", `{"id":1}`)
	s.Put(s.Topic, 0, `{"id":1}`, "")
	s.Retry(func() error {
		s.change(0, 4, "u", `{"id":3}`)
		response, err := s.Admin.Fetch(s.Context(), &kafkago.FetchRequest{Topic: s.Topic, Offset: 2, MaxBytes: 1 << 20, MaxWait: time.Millisecond})
		if err != nil {
			return err
		}
		record, err := response.Records.ReadRecord()
		if err == nil && record.Offset < 4 {
			return errors.New("the delete is still there")
		}
		return err
	})
	s.Want("id", "2", "3")
	s.change(0, 5, "c", `{"id":4}`)
	s.Want("id", "2", "3", "4")
}

func TestAnotherClusterAndOneThatHasLostMessages(t *testing.T) {
	s := newScene(t, 1)
	s.change(0, 1, "c", `{"id":1}`)
	s.Want("id", "1")

	other := servers.Kafka(t)
	s.Use(other)
	s.Create(s.Topic, 1)
	s.change(0, 2, "c", `{"id":2}`)
	s.change(0, 3, "c", `{"id":3}`)
	s.Contains(s.Load(), "shares no history", "--new-source in", s.Topic+":0:1")
	s.Read.NewServer = kafkatest.Must(s.Client.Cluster(s.Context())).ID
	s.Want("id", "2", "3")

	backup := t.TempDir()
	s.Check(os.CopyFS(backup, os.DirFS(other.DataDir())))
	s.change(0, 4, "c", `{"id":4}`)
	s.Want("id", "2", "3", "4")
	other.Kill()
	s.Check(errors.Join(os.RemoveAll(other.DataDir()), os.CopyFS(other.DataDir(), os.DirFS(backup)), other.Restart(s.Context())))
	s.change(0, 5, "c", `{"id":5}`) // at the offset that the last one had
	s.change(0, 6, "c", `{"id":6}`)
	s.Contains(s.Load(), "has lost messages that had been read", s.Topic+":0:3")
	s.Read.Skip = []string{s.Topic + ":0:3"}
	s.Want("id", "2", "3", "4", "5", "6")

	// A new leader that has lost nothing is followed.
	s.Check(other.Restart(s.Context()))
	s.change(0, 7, "d", `{"id":2}`)
	s.Want("id", "3", "4", "5", "6")
	if copies := kafkatest.Must(kafkasource.Recall(s.Store.Cached(), "in")).Tables.Tables[0].Copies; copies != 1 {
		t.Errorf("the table has been copied %d times", copies)
	}
}

func TestOtherConnectorsAreRefusedByName(t *testing.T) {
	s := newScene(t, 1)
	key, value := envelope(1, "c", `{"id":1}`)
	s.Put(s.Topic, 0, key, strings.Replace(value, `"source":{`, `"source":{"connector":"sqlserver",`, 1))
	s.Contains(s.Load(), `connector "sqlserver"`)
}
