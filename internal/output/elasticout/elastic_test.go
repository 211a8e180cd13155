package elasticout

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/cell"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/output/deliver"
	"github.com/tailrace-io/tailrace/internal/transform/changetext"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestIDsDoNotCollide(t *testing.T) {
	texts := []string{"", "-", "_", "a", "a-", "-a", "a_", "%2D", "%", "1", "-1", "1-", ",", `\`, "a-1"}
	schema := &tailrace.Schema{Key: []int{0, 1}, Columns: []tailrace.Column{
		{Name: "a", Kind: tailrace.Text}, {Name: "b", Kind: tailrace.Text}, {Name: "m", Kind: tailrace.Int8}, {Name: "n", Kind: tailrace.Int8},
	}}
	rows := tailrace.NewRows(schema)
	for i := range 9 * len(texts) * len(texts) {
		must(t, cell.AddRow(rows, tailrace.Insert, 1, []any{texts[i/9%len(texts)], texts[i/9/len(texts)], i%3 - 1, i/3%3 - 1}))
	}
	for _, template := range []string{"{a}-{b}-{m}-{n}", "{m}-{a}_{n}-{b}", "x{m}-{n}-{key}y", "{b}_x_{m}-{a}-{n}", "{key},{m},{n}"} {
		id, err := newID(template, schema, time.UTC)
		must(t, err)
		seen := map[string]int{}
		for row := range rows.Len() {
			text, err := id.append(nil, rows, row)
			must(t, err)
			if other, taken := seen[string(text)]; taken {
				t.Fatalf("%s gives %s for both %q and %q", template, text, rows.Change(row).Values, rows.Change(other).Values)
			}
			seen[string(text)] = row
		}
	}
	must(t, cell.AddRow(rows, tailrace.Insert, 1, []any{"a-b", "c-d", -5, 7}))
	for template, want := range map[string]string{"{a}-{n}": "a-b-7", "{m}-{a}": "-5-a-b", "{a}-{b}": "a%2Db-c-d", "{a}:{b}": "a-b:c-d", "one": "one"} {
		id, err := newID(template, schema, time.UTC)
		must(t, err)
		if got, err := id.append(nil, rows, rows.Len()-1); string(got) != want || err != nil {
			t.Errorf("%s gives %s, %v; want %s", template, got, err, want)
		}
	}
	if CheckID("{a}{b}") == nil || CheckID("{a}x{b}") == nil {
		t.Error("columns that run together gave no error")
	}
}

func TestLongNumbersAreQuoted(t *testing.T) {
	const (
		text = `{"a\"1":[0.30000000000000004,12.500000000000000000,9223372036854775807,9223372036854775808,-1.000000000000000001],"b":"9223372036854775808"}`
		want = `{"a\"1":[0.30000000000000004,12.500000000000000000,9223372036854775807,"9223372036854775808","-1.000000000000000001"],"b":"9223372036854775808"}`
	)
	if got := string(quoteLongNumbers([]byte(text))); got != want {
		t.Errorf("got %s", got)
	}
}

// TestEachItemIsJudged has a server answer each document with the statuses that it names, one after another.
func TestEachItemIsJudged(t *testing.T) {
	document, tries := regexp.MustCompile(`\{"id":(\d+),"answers":"([^"]*)"`), map[string]int{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if user, password, _ := r.BasicAuth(); user != "u" || password != "s3cret" || !strings.HasPrefix(r.URL.Path, "/behind/") {
			t.Errorf("%s came as %s:%s", r.URL, user, password)
		}
		if len(body) > 700 {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
			return
		}
		var items []object
		for _, m := range document.FindAllStringSubmatch(string(body), -1) {
			answers := strings.Split(m[2], ",")
			status, _ := strconv.Atoi(answers[min(tries[m[1]], len(answers)-1)])
			tries[m[1]]++
			items = append(items, object{"index": object{"status": status, "error": object{"type": "some_exception"}}})
		}
		if r.Method == http.MethodPost {
			_ = json.NewEncoder(w).Encode(object{"items": items})
		} else {
			_, _ = io.WriteString(w, "{}")
		}
	}))
	defer server.Close()
	at, err := endpoint.Parse(tailrace.Server{URL: strings.Replace(server.URL, "//", "//u:s3cret@", 1) + "/behind/"}, endpoint.HTTP)
	must(t, err)
	d, err := Spec{Endpoint: at, Index: "i", ID: DefaultID}.Open(deliver.Env{Zone: time.UTC})
	must(t, err)
	defer d.Close()
	text := "table s.t key=id id:int32 answers:text\n"
	for id, answers := range []string{"201", "409", "400", strings.Repeat("9", 800), "429,200", "429,503,403,404,200", "200", "400"} {
		text += fmt.Sprintf("insert id=%d answers=%s\n", id, answers)
	}
	batches, err := changetext.Parse(text)
	must(t, err)
	rows := batches[len(batches)-1].Rows[0]
	table, err := d.Table(t.Context(), rows.Schema)
	must(t, err)
	changes := make([]deliver.Change, rows.Len())
	for row := range changes {
		key, err := table.AppendKey(nil, rows, row)
		must(t, err)
		changes[row] = deliver.Change{Rows: rows, Row: row, Key: key}
	}
	settled, err := table.Send(t.Context(), 0, changes)
	if settled != 5 || failureOf(err).Status != http.StatusForbidden {
		t.Fatalf("settled %d, with %v", settled, err)
	}
	settled, err = table.Send(t.Context(), 0, changes[5:])
	if settled != 3 || err != nil {
		t.Fatalf("settled %d more, with %v", settled, err)
	}
	for row, c := range changes {
		if want := map[int]int{2: 400, 3: 413, 7: 400}[row]; failureOf(c.Refusal).Status != want || (c.Refusal == nil) != (want == 0) {
			t.Errorf("row %d has the refusal %v", row, c.Refusal)
		}
	}
}

func TestAnAliasMustLeadToOneIndex(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, map[string]string{
			"/rolled/_mapping":             `{"rolled-1": {"mappings": {}}, "rolled-2": {"mappings": {}}}`,
			"/rolled/_settings/index.uuid": "{}", "/shut/_settings/index.uuid": "{}",
			"/shut/_mapping": `{"shut-1": {"mappings": {}}}`,
			"/_bulk": `{"items": [{"index": {"status": 400, "error": {"type": "illegal_argument_exception",
				"reason": "no write index is defined for alias [shut]. The write index may be explicitly disabled"}}}]}`,
		}[r.URL.Path])
	}))
	defer server.Close()
	at, err := endpoint.Parse(tailrace.Server{URL: server.URL}, endpoint.HTTP)
	must(t, err)
	batches, err := changetext.Parse("table s.t key=id id:int32\ninsert id=1")
	must(t, err)
	rows := batches[len(batches)-1].Rows[0]
	for alias, want := range map[string]string{"rolled": "stands for 2 indexes", "shut": "no write index"} {
		d, err := Spec{Endpoint: at, Index: alias, ID: DefaultID}.Open(deliver.Env{Zone: time.UTC})
		must(t, err)
		table, err := d.Table(t.Context(), rows.Schema)
		if err == nil {
			key, _ := table.AppendKey(nil, rows, 0)
			_, err = table.Send(t.Context(), 0, []deliver.Change{{Rows: rows, Key: key}})
		}
		d.Close()
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("the alias %s gives %v, want an error with %q", alias, err, want)
		}
	}
}
