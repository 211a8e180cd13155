package e2e

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace/internal/test/e2etest"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

// statusSite is the HTTP server of a process.
type statusSite struct {
	t              *testing.T
	p              *e2etest.Pipeline
	address, token string
}

var loggedAddress = regexp.MustCompile(`url=http://(127\.0\.0\.1:\d+)`)

func statusSiteOf(t *testing.T, p *e2etest.Pipeline, run *e2etest.Run, token string) statusSite {
	t.Helper()
	run.WaitLog("url=http://127.0.0.1:")
	return statusSite{t, p, loggedAddress.FindStringSubmatch(run.Log())[1], token}
}

func (s statusSite) send(method, path, body string) (int, string) {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.address+s.p.Expand(path), strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	response, err := (&http.Client{Timeout: e2etest.Patience}).Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	return response.StatusCode, string(text)
}

func (s statusSite) has(path string, status int, texts ...string) error {
	s.t.Helper()
	code, body := s.send(http.MethodGet, path, "")
	for _, text := range texts {
		if code != status || !strings.Contains(body, s.p.Expand(text)) {
			return fmt.Errorf("%s: want %d and %s, got %d and %s", path, status, text, code, body)
		}
	}
	return nil
}

func (s statusSite) must(path string, status int, texts ...string) {
	s.t.Helper()
	if err := s.has(path, status, texts...); err != nil {
		s.t.Fatal(err)
	}
}

func (s statusSite) eventually(path string, status int, texts ...string) {
	s.t.Helper()
	e2etest.Eventually(s.t, func() error { return s.has(path, status, texts...) })
}

// metric waits for the first sample of a metric whose labels hold a text to be in a range.
func (s statusSite) metric(name, labels string, least, most float64) {
	s.t.Helper()
	sample := regexp.MustCompile(`(?m)^` + name + `\S*?` + regexp.QuoteMeta(s.p.Expand(labels)) + `\S* (\S+)$`)
	e2etest.Eventually(s.t, func() error {
		_, body := s.send(http.MethodGet, "/metrics", "")
		if found := sample.FindStringSubmatch(body); found != nil {
			if value, err := strconv.ParseFloat(found[1], 64); err == nil && value >= least && value <= most {
				return nil
			}
		}
		return fmt.Errorf("want %s %s from %v to %v in\n%s", name, labels, least, most, body)
	})
}

const (
	waitLong     = "/wait?timeout=3m"
	overallGreen = `"overall":{"status":"GREEN"}`
	overallRed   = `"overall":{"status":"RED"`
)

func TestMonitoring(t *testing.T) {
	t.Parallel()
	const token, hostile = "s3cret-token", `<script>alert("1")</script>`
	p := e2etest.New(t)
	p.Exec("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE `" + hostile + "` (id INT PRIMARY KEY)")
	p.Configure("{http: {token_file: token}, sources: {main: {copy: {again: stop}}}}")
	p.WriteFile("token", token+"\n")
	run := p.Start("--http", "127.0.0.1:0")
	site := statusSiteOf(t, p, run, token)
	statusSite{t, p, site.address, "wrong"}.must("/health", 401, "send the token")

	site.must(waitLong, 200, `{"caught_up":true}`)
	for i := 1; i <= 5; i++ {
		p.Exec(fmt.Sprintf("INSERT INTO t VALUES (%d)", i))
		var gtid string
		if err := p.MySQL.DB().QueryRow("SELECT @@gtid_executed").Scan(&gtid); err != nil {
			t.Fatal(err)
		}
		site.must(waitLong+[]string{"&name={db}.t", "&gtid=" + url.QueryEscape(gtid)}[i%2], 200, "caught_up")
		if got := strings.TrimSpace(p.Query("SELECT count() FROM {db}.t")); got != strconv.Itoa(i) {
			t.Fatalf("after the wait for row %d, there are %s", i, got)
		}
	}
	site.must(waitLong+"&name={db}.nope", 404, "is not a table of this pipeline")
	site.must("/wait?timeout=200ms&gtid=3e11fa47-71ca-11e1-9e33-c80aa9429562:1", 504, "timed out after 200ms, still waiting for")

	site.eventually("/health", 200, overallGreen, `"connection":"`+p.MySQL.Addr())
	const month = 30 * 86400 // MySQL's default
	site.metric("tailrace_source_purge_seconds", `source="main"`, month-600, month)
	site.metric("tailrace_table_changes_total", `table="{db}.t"`, 5, 5)
	site.metric("go_goroutines", "", 1, 1e6)

	chromium, flags := servers.Chromium(t)
	page, err := exec.CommandContext(t.Context(), chromium, append(flags, "--virtual-time-budget=1000", "--dump-dom", "http://me:"+token+"@"+site.address)...).Output()
	asText := ">" + strings.ReplaceAll(html.EscapeString(hostile), "&#34;", `"`) + "</bdi>"
	if err != nil || !strings.Contains(string(page), asText) {
		t.Errorf("want %s in the page: %v\n%s", asText, err, page)
	}

	for _, level := range []string{"error", "info"} {
		if code, body := site.send(http.MethodPut, "/log-level", level); code != 200 {
			t.Fatal(code, body)
		}
		before := len(run.Log())
		p.Must("resync", "{db}.t")
		site.must(waitLong, 200, "caught_up")
		if log := run.Log()[before:]; strings.Contains(log, "copied a table") != (level == "info") {
			t.Errorf("at the level %s, the log has %q", level, log)
		}
	}

	p.Exec("SET SESSION binlog_format = STATEMENT; UPDATE t SET id = id + 10")
	site.must(waitLong, 409, "{db}.t has stopped")
	site.eventually("/health", 500, overallRed, `"filterStatus":{"status":"RED","cause":["table {db}.t: stopped`)
	p.Must("resync", "{db}.t")
	site.must(waitLong, 200, "caught_up")
	p.EqualTable("t")

	refusedWith(t, p.Command("run", "--http", site.address), "address already in use")
	standby := p.Start("--standby", "--http", site.address)
	standby.WaitLog("the HTTP address is taken")
	run.Terminate()
	statusSiteOf(t, p, standby, token).eventually("/health", 200, overallGreen)
	if strings.Contains(p.Logs(), token) {
		t.Error("the token is in the log")
	}
}

func TestMonitoringFromOutsideThroughOutages(t *testing.T) {
	t.Parallel()
	p := e2etest.New(t)
	p.Exec("CREATE TABLE t (id INT PRIMARY KEY)")
	source, warehouse := servers.Proxy(t, p.MySQL.Addr()), servers.Proxy(t, p.ClickHouse.Addr())
	p.Configure(fmt.Sprintf("{http: null, sources: {main: {url: %q}}, warehouse: {url: %q}}",
		strings.Replace(p.MySQL.URL(), p.MySQL.Addr(), source.Addr(), 1), strings.Replace(p.ClickHouse.URL(), p.ClickHouse.Addr(), warehouse.Addr(), 1)))
	if r := p.Command("run", "--http", "0.0.0.0:0"); r.Code != 2 || !strings.Contains(r.Stderr, "needs a token") {
		t.Fatal(r)
	}
	p.Env = append(p.Env, "TAILRACE_HTTP=")
	serve := p.Spawn("serve")
	site := statusSiteOf(t, p, serve, "")
	if !strings.HasPrefix(site.address, "127.0.0.1:4000") {
		t.Errorf("the default address is %s", site.address)
	}
	site.eventually("/health", 500, overallRed, "the pipeline is not running")
	p.Start("--http", "off")
	site.must(waitLong, 200, "caught_up")
	site.eventually("/health", 200, overallGreen)
	site.metric("tailrace_source_purge_seconds", `source="main"`, 1, 30*86400)

	source.Refuse(true)
	source.Cut()
	site.eventually("/health", 500, "source main: its reader has been failing")
	source.Refuse(false)
	site.eventually("/health", 200, overallGreen)
	site.metric("tailrace_retries_total", `name="main"`, 1, 1000)

	warehouse.Freeze(true)
	site.eventually("/health", 500, overallRed, "warehouse: ClickHouse at "+warehouse.Addr()+" has not answered")
	warehouse.Refuse(true)
	warehouse.Cut()
	warehouse.Freeze(false)
	site.eventually("/health", 500, overallRed, "connect to ClickHouse at "+warehouse.Addr())
	site.metric("tailrace_warehouse_up", "", 0, 0)
	warehouse.Refuse(false)
	site.eventually("/health", 200, overallGreen)
	serve.Terminate()
}
