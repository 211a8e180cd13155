package httpout

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/output/deliver"
	"github.com/tailrace-io/tailrace/internal/state/flow"
)

const (
	// longestAnswer is how much of an answer is read so that its connection can be used again.
	longestAnswer = 64 << 10
	mostRedirects = 5
	// conflictPatience is how long a server may still be at work on a request that has failed for us.
	conflictPatience = 2 * time.Minute
)

// bodyRefusals are the statuses with which front ends turn down a DELETE that has a body.
var bodyRefusals = []int{http.StatusBadRequest, http.StatusForbidden, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType}

type destination struct {
	Spec
	env              deliver.Env
	client           *http.Client
	origin, template string
	// common has the headers of all requests. It is read again after an error, since a password may have changed.
	common atomic.Pointer[http.Header]
	// key signs requests, and bodiless says that the server takes a DELETE only with no body.
	key      []byte
	bodiless atomic.Bool
	lanes    []lane
}

// lane is what has become of the attempts at one request.
type lane struct {
	// failed is when one last failed in a way that may have left the server at work on it.
	failed time.Time
	// broke says that the last was answered with 500.
	broke   bool
	renewal uint64
}

// note takes an attempt that has to be made again. A server that stores its answers gives a failure for as long as the
// key is the same, so that changes once an answer looks stored.
func (l *lane) note(response *http.Response, err error) {
	if !errors.Is(err, errOutstanding) {
		l.failed = time.Now()
	}
	broke := response != nil && response.StatusCode == http.StatusInternalServerError
	if broke && l.broke || response != nil && response.Header.Get("Idempotent-Replayed") == "true" {
		l.renewal, broke = uint64(time.Now().UnixNano()), false
	}
	l.broke = broke
}

// Open returns the destination.
func (c Spec) Open(env deliver.Env) (deliver.Destination, error) {
	origin, template, err := c.target()
	if err != nil {
		return nil, err
	}
	tls, err := c.Endpoint.TLSConfig()
	if err != nil {
		return nil, err
	}
	key, err := c.signingKey()
	if err != nil {
		return nil, err
	}
	c.Timeout = cmp.Or(c.Timeout, DefaultTimeout)
	return &destination{Spec: c, env: env, origin: origin, template: template, key: key, lanes: make([]lane, max(env.Lanes, 1)), client: &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: tls, ForceAttemptHTTP2: true, DisableCompression: true,
			MaxIdleConnsPerHost: env.Lanes, IdleConnTimeout: time.Minute,
			// A time-out ends only its stream, so without pings every retry would take the same dead connection.
			HTTP2: &http.HTTP2Config{SendPingTimeout: c.Timeout, PingTimeout: c.Timeout},
		},
		CheckRedirect: checkRedirect,
	}}, nil
}

// checkRedirect follows only a redirect that keeps the method and the body, and the headers' secrets on their server.
func checkRedirect(next *http.Request, via []*http.Request) error {
	if status, first := next.Response.StatusCode, via[0].URL; len(via) > mostRedirects || next.URL.Scheme != first.Scheme || next.URL.Host != first.Host ||
		status != http.StatusTemporaryRedirect && status != http.StatusPermanentRedirect {
		return http.ErrUseLastResponse
	}
	return nil
}

func (d *destination) Close() { d.client.CloseIdleConnections() }

// table sends the rows of one schema.
type table struct {
	*destination
	// resource makes the path and the query. Where it is the same for all rows, fixed has it.
	resource *deliver.Template
	fixed    string
	body     *formats.Plain
	// identity starts what an idempotency key sums up, and names each change of a batch.
	identity, names []byte
	// located says that the URL alone tells which row a change is to.
	located bool
}

func (d *destination) Table(_ context.Context, schema *tailrace.Schema) (deliver.Table, error) {
	resource, err := deliver.NewTemplate(d.template, schema, d.env.Zone, escape)
	if err != nil {
		return nil, fmt.Errorf("%w: the URL: %w", flow.ErrHalt, err)
	}
	t := &table{
		destination: d, resource: resource, body: formats.NewPlain(schema, d.env.Zone),
		identity: fmt.Appendf(nil, "%q %q %q %q ", d.env.Store.Pipeline, d.env.Stream, schema.Name.Database, schema.Name.Table),
	}
	t.names = fmt.Appendf(nil, `{"database":%s,"table":%s,`,
		formats.AppendString(nil, []byte(schema.Name.Database)), formats.AppendString(nil, []byte(schema.Name.Table)))
	t.located = len(schema.Key) > 0 && (strings.Contains(d.template, "{key}") ||
		!slices.ContainsFunc(schema.Key, func(i int) bool { return !strings.Contains(d.template, "{"+schema.Columns[i].Name+"}") }))
	if text, fixed := resource.Fixed(); fixed {
		t.fixed = text
	}
	return t, nil
}

// escape percent-encodes what could mean something in a path or in a query.
func escape(dst, text []byte) []byte {
	return append(dst, strings.ReplaceAll(url.QueryEscape(string(text)), "+", "%20")...)
}

// AppendKey gives the path and the query, or the row's own key where those are the same for all rows.
func (t *table) AppendKey(dst []byte, rows *tailrace.Rows, row int) ([]byte, error) {
	if t.fixed != "" && len(rows.Schema.Key) == 0 {
		return dst, nil
	} else if t.fixed != "" {
		return rows.AppendKey(dst, row), nil
	}
	start := len(dst)
	dst, err := t.resource.Append(dst, rows, row)
	if err == nil && climbs(dst[start:], t.template) {
		err = errors.New(`a value makes a segment of the URL's path empty, "." or "..", which would name another resource: ` +
			"put some text beside its placeholder, or move that to the query")
	}
	return dst, err
}

// climbs reports whether a path has a segment that servers drop or resolve, where its template has none.
func climbs(resource []byte, template string) bool {
	path, _, _ := bytes.Cut(resource, []byte("?"))
	template, _, _ = strings.Cut(template, "?")
	for segment := range bytes.SplitSeq(path, []byte("/")) {
		var written string
		written, template, _ = strings.Cut(template, "/")
		if len(segment) <= 2 && len(bytes.Trim(segment, ".")) == 0 && string(segment) != written {
			return true
		}
	}
	return false
}

func (t *table) Send(ctx context.Context, lane int, changes []deliver.Change) (int, error) {
	if t.Batches {
		refusal, err := t.send(ctx, &t.lanes[lane], changes)
		if refusal != nil {
			err = fmt.Errorf("%w: %w", deliver.ErrRefused, refusal)
		}
		if err != nil {
			return 0, err
		}
		return len(changes), nil
	}
	for i := range changes {
		var err error
		if changes[i].Refusal, err = t.send(ctx, &t.lanes[lane], changes[i:i+1]); err != nil {
			return i, err
		}
	}
	return len(changes), nil
}

// send returns an error if the request is to be made again. A DELETE that is turned down is tried without its body, where
// that says nothing that the URL does not.
func (t *table) send(ctx context.Context, l *lane, changes []deliver.Change) (refusal, err error) {
	dispensable := t.located && changes[0].Op == tailrace.Delete && t.Methods.of(tailrace.Delete) == http.MethodDelete
	a := attempt{changes: changes, renewal: l.renewal, bodiless: dispensable && t.bodiless.Load()}
	response, answer, err := t.exchange(ctx, a)
	if err == nil && dispensable && !a.bodiless && slices.Contains(bodyRefusals, response.StatusCode) {
		a.bodiless = true
		response, answer, err = t.exchange(ctx, a)
		if err == nil && response.StatusCode/100 == 2 {
			t.bodiless.Store(true)
		}
	}
	if err == nil {
		deletes := !t.Batches && changes[0].Op == tailrace.Delete
		refusal, err = t.judge(deletes, time.Since(l.failed) < conflictPatience, response, answer)
	}
	if err != nil {
		t.common.Store(nil)
		l.note(response, err)
		return nil, err
	}
	*l = lane{}
	return refusal, nil
}

// exchange returns a response whose body has been read and closed.
func (t *table) exchange(ctx context.Context, a attempt) (_ *http.Response, answer []byte, _ error) {
	limited, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	request, err := t.request(limited, a)
	if err != nil {
		return nil, nil, err
	}
	response, err := t.client.Do(request)
	if err != nil {
		if limited.Err() != nil && ctx.Err() == nil {
			return nil, nil, fmt.Errorf("%s gave no answer within %s", t.Endpoint, t.Timeout)
		}
		return nil, nil, fmt.Errorf("send to %s: %w", t.Endpoint, withoutURL(err))
	}
	defer func() { _ = response.Body.Close() }()
	if response.ContentLength != 0 {
		answer, _ = io.ReadAll(io.LimitReader(response.Body, longestAnswer)) // the status has settled it
	}
	return response, answer, nil
}

// withoutURL drops the URL that an error quotes, which may hold a token.
func withoutURL(err error) error {
	if quoting, is := errors.AsType[*url.Error](err); is {
		return quoting.Err
	}
	return err
}
