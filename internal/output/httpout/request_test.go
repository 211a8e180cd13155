package httpout

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/output/deliver"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// tableAt serves a handler, and returns its table with some inserts for it.
func tableAt(t *testing.T, c Spec, handler http.HandlerFunc, ids ...string) (deliver.Table, []deliver.Change) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	c.Endpoint = must(endpoint.Parse(tailrace.Server{URL: server.URL + "/{table}"}, endpoint.HTTP))
	d := must(c.Open(deliver.Env{Store: &progress.Store{}, Lanes: 1, Zone: time.UTC}))
	t.Cleanup(d.Close)
	rows, changes := tailrace.NewRows(schema), make([]deliver.Change, len(ids))
	for row, id := range ids {
		rows.Columns[0].Append(&schema.Columns[0], []byte(id), false)
		rows.Columns[1].Append(&schema.Columns[1], []byte("1"), false)
		changes[row] = deliver.Change{Rows: rows, Row: row, Version: uint64(row + 1)}
	}
	return must(d.Table(t.Context(), schema)), changes
}

func TestAStoredAnswerIsNotAskedForAgain(t *testing.T) {
	stored, status := map[string]int{}, 0
	table, changes := tableAt(t, Spec{}, func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get(idempotencyHeader)
		if !regexp.MustCompile(`^"[0-9a-f]{32}"$`).MatchString(key) {
			t.Errorf("the key is %s", key)
		}
		if stored[key] == 0 {
			stored[key] = status
		}
		w.WriteHeader(stored[key])
	}, "a", "b")
	for i, step := range []struct {
		status, change int
		retry          uint64
		want           string
	}{
		{500, 0, 0, "again"}, {200, 0, 0, "again"}, {200, 0, 0, "done"},
		{422, 1, 0, "refused"}, {200, 1, 0, "refused"}, {200, 1, 7, "done"},
	} {
		one := changes[step.change:][:1]
		status, one[0].Retry = step.status, step.retry
		_, err := table.Send(t.Context(), 0, one)
		if got := map[[2]bool]string{{}: "done", {true, false}: "again", {false, true}: "refused"}[[2]bool{err != nil, one[0].Refusal != nil}]; got != step.want {
			t.Errorf("attempt %d is %s (%v), want %s", i, got, err, step.want)
		}
	}
}

func TestADeleteLosesItsBodyOnlyWhereTheURLHasTheKey(t *testing.T) {
	for url, want := range map[string]string{"http://HOST/{key}": "[body none none]", "http://HOST/x/{id}": "[body none none]", "http://HOST/{doc}": "[body body]"} {
		var got []string
		send := sender(t, Spec{}, url, func(w http.ResponseWriter, r *http.Request) {
			if r.ContentLength == 0 {
				got = append(got, "none")
				return
			}
			got = append(got, "body")
			w.WriteHeader(http.StatusBadRequest)
		})
		err := errors.Join(errors.Join(send(tailrace.Delete, "a", 1)), errors.Join(send(tailrace.Delete, "b", 2)))
		if fmt.Sprint(got) != want || (err == nil) != strings.Contains(want, "none") {
			t.Errorf("%s got %v, with %v", url, got, err)
		}
	}
}

func TestMethods(t *testing.T) {
	var got []string
	send := sender(t, Spec{Methods: Methods{Update: "PATCH", Delete: "POST"}}, "http://HOST/{key}", func(_ http.ResponseWriter, r *http.Request) {
		got = append(got, r.Method+" "+r.Header.Get(opHeader))
	})
	for _, op := range []tailrace.Op{tailrace.Insert, tailrace.UpdateAfter, tailrace.Delete} {
		if err := errors.Join(send(op, "a", 1)); err != nil {
			t.Fatal(err)
		}
	}
	if want := "[PUT insert PATCH update POST delete]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestSignedBatches(t *testing.T) {
	t.Setenv("SECRET", "whsec_"+base64.StdEncoding.EncodeToString([]byte("key")))
	var got string
	c := Spec{Batches: true, SigningSecret: must(endpoint.ParseSecret("${SECRET}"))}
	table, changes := tableAt(t, c, func(w http.ResponseWriter, r *http.Request) {
		got = string(must(io.ReadAll(r.Body)))
		mac := hmac.New(sha256.New, []byte("key"))
		mac.Write([]byte(r.Header.Get("Webhook-Id") + "." + r.Header.Get("Webhook-Timestamp") + "." + got))
		if r.Method != http.MethodPost || r.Header.Get("Webhook-Signature") != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
			t.Errorf("a %s came with the headers %v", r.Method, r.Header)
		}
		if strings.Contains(got, "bad") {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
	}, "a", "b", "bad")
	if n, err := table.Send(t.Context(), 0, changes); n != 0 || !errors.Is(err, deliver.ErrRefused) {
		t.Errorf("a batch with a bad row settles %d, with %v", n, err)
	}
	changes[1].Op = tailrace.Delete
	const want = `[{"database":"d","table":"t","op":"insert","version":"1","row":{"id":"a","doc":1}},` +
		`{"database":"d","table":"t","op":"delete","version":"2","row":{"id":"b","doc":1}}]`
	if n, err := table.Send(t.Context(), 0, changes[:2]); n != 2 || err != nil || got != want {
		t.Errorf("settled %d of %s, with %v", n, got, err)
	}
	c.Endpoint = must(endpoint.Parse(tailrace.Server{URL: "http://host/{key}"}, endpoint.HTTP))
	if err := c.Validate(); !strings.Contains(fmt.Sprint(err), "only {database} and {table}") || strings.Contains(string(progress.Encode(c)), "whsec") {
		t.Errorf("%s gives %v", progress.Encode(c), err)
	}
}
