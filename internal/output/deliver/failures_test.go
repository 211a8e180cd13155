package deliver

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

func TestARefusedRecordIsLoggedOnceAndRetried(t *testing.T) {
	s := newScene(t, "{key}", Options{})
	s.refusing("bad")
	lines := []string{"I 1 a ok", "I 2 a bad", "I 3 a ok", "I 4 a ok", "I 5 a bad", "U- 5 a bad", "U+ 5 a ok", "U- 4 a ok", "U+ 4 a bad"}
	s.crash(s.batch(lines...))
	s.wantSent("I 1, I 3, I 4, U+ 5")
	s.give(lines...)
	s.wantFailures("insert id=2", "update id=4")
	logged := must(Failures(t.Context(), s.store, out))
	s.equal("the reason", logged[0].Reason, "refused: it is bad")
	s.retry()
	s.wantFailures("insert id=2", "update id=4")

	s.judge, s.sent, s.versions = nil, nil, nil
	s.check(Retry(t.Context(), s.store, out, s.options, s.memory))
	s.wantSent("I 2, U+ 4")
	s.equal("their versions", s.versions, []uint64{logged[0].Version, logged[1].Version})
	s.wantFailures()
	if s.store.Pool == nil {
		return
	}
	objects, _, err := warehouse.Inventory(t.Context(), s.store.Cluster, t.Name())
	s.equal("what reset would drop", fmt.Sprint(objects, err), fmt.Sprint([]tailrace.Name{ownTable("failures", t.Name())}, nil))
}

func TestARetryNeverOverwritesANewerChange(t *testing.T) {
	s := newScene(t, "{key}", Options{})
	s.refusing("bad")
	s.give("I 1 a bad", "I 2 a bad", "I 3 a bad", "I 4 a bad")
	s.options.Rename, s.id = map[string]string{"name": "who"}, "k{key}" // so that the records have other keys
	s.restart()
	s.crash(s.batch("U- 1 a bad", "U+ 1 a new", "D 2 a bad", "U- 3 a bad", "U+ 3 b bad"))
	s.wantFailures("insert id=4", "insert id=3")
	s.judge = nil
	s.retry()
	s.wantSent("I k1, D k2, I k4, I k3")
	s.equal("the rows", s.docs["k1"]+s.docs["k3"], `{"id":1,"who":"a","v":"new"}{"id":3,"who":"b","v":"bad"}`)
}

func TestARetryFollowsAltersAndOptions(t *testing.T) {
	s := newScene(t, "{key}", Options{})
	s.refusing("bad")
	s.give("I 1 a bad", "I 2 a bad")
	before, after := s.schema, *s.schema
	after.Columns = []tailrace.Column{{Name: "id", Kind: tailrace.Int64}, {Name: "added", Kind: tailrace.Text}, {Name: "w", Kind: tailrace.Text}}
	alter := func() *tailrace.Batch {
		return &tailrace.Batch{Events: []tailrace.Event{{
			Kind: tailrace.Alter, Origin: after.Name, Before: before, Schema: &after,
			Sources: []tailrace.ColumnSource{{From: 0}, {From: -1, Fill: []byte("old")}, {From: 2}},
		}}}
	}
	s.crash(alter())
	s.write(alter())
	if len(s.store.Cached().Under(progress.RequestPrefix(out))) == 0 {
		t.Error("the rows that the ALTER has changed were not asked for")
	}
	s.options.Shape = rules.Shape{Where: "id = 1", Set: []rules.Assignment{{Column: "w", Expression: "LEFT(w, 1)"}}}
	s.restart()
	s.retry()
	s.equal("the destination", s.docs, `map[1:{"id":1,"added":"old","w":"b"}]`)
	s.wantFailures()
}

func TestTooManyFailuresStopTheStreamUntilARetry(t *testing.T) {
	s := newScene(t, "{key}", Options{MaxFailures: new(1), Pace: Pace{Rows: 1}})
	s.refusing("bad")
	done := make(chan error, 1)
	go func() {
		done <- s.sink.Write(t.Context(), s.place(s.batch("I 1 a bad", "I 2 a ok", "I 3 a bad", "I 4 a ok")))
	}()
	for deadline := time.Now().Add(time.Minute); !flow.Paused(s.store.Cached(), out); {
		s.store.Await(t.Context(), s.store.Cached(), 100*time.Millisecond)
		if time.Now().After(deadline) {
			t.Fatal("the stream did not stop")
		}
	}
	if cause := must(flow.Halted(s.store.Cached(), out)); !strings.Contains(cause, "max_failures") {
		t.Errorf("it has stopped for %q", cause)
	}
	s.wantSent("I 2")
	s.wantFailures("insert id=1", "insert id=3")
	s.judge = nil
	s.check(s.store.Put(t.Context(), RetryRequest(out)))
	s.check(<-done)
	s.wantSent("I 1, I 3, I 4")
	s.equal("the cause", must(flow.Halted(s.store.Cached(), out)), "")
}

func TestALaterFormatIsRefused(t *testing.T) {
	s := newScene(t, "{key}", Options{})
	s.refusing("bad")
	s.give("I 1 a bad")
	table := chconn.QuoteName(ownTable("failures", t.Name()))
	must(clickHouse.Query(t.Context(), "INSERT INTO "+table+" SELECT * REPLACE (2 AS format, revision + 1 AS revision) FROM "+table))
	s.restart()
	if err := s.sink.Write(t.Context(), s.place(s.batch("I 2 a ok"))); !errors.Is(err, progress.ErrFormat) || slices.Contains(s.sent, "I 2") {
		t.Errorf("got %v, and sent %v", err, s.sent)
	}
}
