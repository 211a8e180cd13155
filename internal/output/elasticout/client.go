package elasticout

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace/internal/base/endpoint"
)

const (
	connectTimeout = 6 * time.Second
	// requestTimeout is above the minute for which a server holds a request whose shard is unavailable.
	requestTimeout = 90 * time.Second
	maxErrorBytes  = 64 << 10
)

// Failure is an error that the server sent, for a request or for one of its items.
type Failure struct {
	Status int
	cause
}

type cause struct {
	Type     string `json:"type"`
	Reason   string `json:"reason"`
	CausedBy *cause `json:"caused_by"`
}

func (f *Failure) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", f.Status, f.Type))
	for c := &f.cause; c != nil; c = c.CausedBy {
		if c.Reason != "" {
			text += fmt.Sprintf(": %.500s", c.Reason)
		}
	}
	return text
}

// failureOf returns the zero Failure for any other error.
func failureOf(err error) *Failure {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f
	}
	return &Failure{}
}

// Denied reports whether the server has turned the account down.
func Denied(err error) bool {
	f := failureOf(err)
	return f.Status == http.StatusUnauthorized || f.Status == http.StatusForbidden && f.Type != "cluster_block_exception"
}

// client speaks the part of the REST API that Elasticsearch and OpenSearch share.
type client struct {
	to   endpoint.Endpoint
	as   *account
	base string
	http *http.Client
}

func newClient(s Spec, lanes int) (*client, error) {
	to := s.Endpoint
	base, err := to.URL()
	if err != nil {
		return nil, err
	}
	secure, err := to.TLSConfig()
	if err != nil {
		return nil, err
	}
	return &client{to, s.account(), strings.TrimRight(base, "/"), &http.Client{
		Timeout:       requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }, // a POST would become a GET
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSClientConfig: secure, TLSHandshakeTimeout: connectTimeout,
			MaxIdleConnsPerHost: lanes + 1, IdleConnTimeout: 30 * time.Second, DisableCompression: true,
		},
	}}, nil
}

func (c *client) Close() { c.http.CloseIdleConnections() }

// call sends a body, which is encoded as JSON unless it is the bytes of a bulk request, and decodes the answer.
func (c *client) call(ctx context.Context, method, path string, body, answer any) (err error) {
	data, raw := body.([]byte)
	contentType := "application/x-ndjson"
	if !raw && body != nil {
		if data, err = json.Marshal(body); err != nil {
			return err
		}
		contentType = "application/json"
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(data))
	if err != nil {
		return fmt.Errorf("the URL of %s is malformed", c.to)
	}
	if body != nil {
		request.Header.Set("Content-Type", contentType)
	}
	if err := c.as.sign(ctx, request, data); err != nil {
		return err
	}
	response, err := c.http.Do(request)
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		err = quoting.Err
	}
	if err != nil {
		return fmt.Errorf("reach %s: %w", c.to, err)
	}
	defer func() {
		_, _ = io.CopyN(io.Discard, response.Body, maxErrorBytes) // so that the connection is kept
		_ = response.Body.Close()
	}()
	if response.StatusCode/100 != 2 {
		var refusal struct{ Error cause }
		_ = json.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(&refusal) // a proxy's has another form
		return &Failure{response.StatusCode, refusal.Error}
	}
	if answer == nil {
		return nil
	}
	if err := json.NewDecoder(response.Body).Decode(answer); err != nil {
		return fmt.Errorf("read the answer of %s: %w", c.to, err)
	}
	return nil
}

// ErrVersion says that a server is not one that can be written to.
var ErrVersion = errors.New("use Elasticsearch 7 or later, or OpenSearch")

// Version returns the name and version of the server's product.
func (s Spec) Version(ctx context.Context) (string, error) {
	c, err := newClient(s, 1)
	if err != nil {
		return "", err
	}
	defer c.Close()
	var about struct {
		Version struct{ Distribution, Number string }
	}
	err = c.call(ctx, http.MethodGet, "/", nil, &about)
	if _, garbled := errors.AsType[*json.SyntaxError](err); err != nil && !garbled && failureOf(err).Status != http.StatusNotFound {
		return "", err
	}
	first, _, _ := strings.Cut(about.Version.Number, ".")
	switch major, _ := strconv.Atoi(first); {
	case about.Version.Distribution == "opensearch":
		return "OpenSearch " + about.Version.Number, nil
	case major >= 7:
		return "Elasticsearch " + about.Version.Number, nil
	case major > 0:
		return "", fmt.Errorf("the version %s is too old: %w", about.Version.Number, ErrVersion)
	}
	return "", fmt.Errorf("%s does not answer as a search cluster: %w, at its HTTP port, which is usually 9200", s.Endpoint, ErrVersion)
}
