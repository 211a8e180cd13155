// Package httpout is the destination that sends changes as HTTP requests.
package httpout

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/output/deliver"
)

// The limits of the time for one request.
const (
	DefaultTimeout = 30 * time.Second
	LongestTimeout = time.Hour
)

// Spec describes the destination.
type Spec struct {
	Endpoint endpoint.Endpoint `json:"endpoint"`
	Headers  []Header          `json:"headers,omitempty"`
	Timeout  time.Duration     `json:"timeout,omitempty"`
	Methods  Methods           `json:"methods,omitzero"`
	// Batches sends several changes in each request.
	Batches bool `json:"batches,omitempty"`
	// SigningSecret, where set, signs each request.
	SigningSecret endpoint.Secret `json:"signing_secret,omitzero"`
}

// Methods has that of each kind of change. An empty one is the default.
type Methods struct {
	Insert string `json:"insert,omitempty"`
	Update string `json:"update,omitempty"`
	Delete string `json:"delete,omitempty"`
}

var allowedMethods = []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}

func (m Methods) of(op tailrace.Op) string {
	switch op {
	case tailrace.Insert:
		return cmp.Or(m.Insert, http.MethodPut)
	case tailrace.Delete:
		return cmp.Or(m.Delete, http.MethodDelete)
	default:
		return cmp.Or(m.Update, http.MethodPost)
	}
}

// Header is sent with every request.
type Header struct {
	Name  string          `json:"name"`
	Value endpoint.Secret `json:"value"`
}

var (
	credential = regexp.MustCompile(`(?i)auth|cookie|token|secret|key|password|signature`)
	variable   = regexp.MustCompile(`\$\{[A-Za-z_]\w*\}`)
	// ownHeaders are set for each request.
	ownHeaders = []string{idempotencyHeader, versionHeader, opHeader, "Content-Length", "Transfer-Encoding", "Connection"}
)

// NewHeader returns a header whose value may have ${VAR} in it. A credential that is written out stays in this process.
func NewHeader(name, value string) (Header, error) {
	h := Header{Name: http.CanonicalHeaderKey(name), Value: endpoint.Secret{Reference: value}}
	text, err := endpoint.Expand(value)
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		return h, errors.New("a header's name may have only letters, digits and dashes")
	case slices.Contains(ownHeaders, h.Name):
		return h, fmt.Errorf("the header %s is set for each request: remove it", h.Name)
	case err != nil:
		return h, fmt.Errorf("the header %s: %w", h.Name, err)
	case !httpguts.ValidHeaderFieldValue(text):
		return h, fmt.Errorf("the header %s has a line break or another control character: remove it", h.Name)
	case credential.MatchString(name) && !variable.MatchString(value):
		h.Value = endpoint.Literal(text)
	}
	return h, nil
}

// Validate reports all problems together.
func (c Spec) Validate() error {
	_, _, err := c.target()
	return errors.Join(err, c.checkRequests())
}

// checkRequests checks all but the URL's form.
func (c Spec) checkRequests() error {
	var problems []error
	if c.Timeout < 0 || c.Timeout > LongestTimeout {
		problems = append(problems, fmt.Errorf("the time-out cannot be %s: use up to %s", c.Timeout, LongestTimeout))
	}
	for _, method := range []string{c.Methods.Insert, c.Methods.Update, c.Methods.Delete} {
		if method != "" && !slices.Contains(allowedMethods, method) {
			problems = append(problems, fmt.Errorf("the method %q cannot be used: use one of %s", method, strings.Join(allowedMethods, ", ")))
		}
	}
	if c.Batches && c.Methods != (Methods{}) {
		problems = append(problems, errors.New("a batch has changes of all kinds, and is always a POST: remove methods, or batches"))
	}
	_, template, _ := c.target()
	if c.Batches && strings.Contains(strings.NewReplacer("{database}", "", "{table}", "").Replace(template), "{") {
		problems = append(problems, errors.New("a batch has several rows, so its URL can hold only {database} and {table}: remove the others, or batches"))
	}
	_, err := c.signingKey()
	return errors.Join(append(problems, err)...)
}

// target returns the URL up to its host, and the template of the rest.
func (c Spec) target() (origin, template string, _ error) {
	url, err := c.Endpoint.URL()
	if err != nil {
		return "", "", err
	}
	host := len(c.Endpoint.Scheme + "://")
	end := host + strings.IndexAny(url[host:]+"/", "/?")
	origin, template = url[:end], "/"+strings.TrimPrefix(url[end:], "/")
	if strings.ContainsAny(origin, "{}") {
		return "", "", errors.New("the URL has a placeholder in its host: use them in the path and the query")
	}
	if err := deliver.CheckTemplate(template); err != nil {
		return "", "", fmt.Errorf("the URL: %w", err)
	}
	if strings.Count(template, "%") != len(percentEncoded.FindAllStringIndex(template, -1)) {
		return "", "", errors.New("the URL has a % that starts no code: write %25 for the sign itself")
	}
	return origin, template, nil
}

var percentEncoded = regexp.MustCompile(`%[[:xdigit:]]{2}`)

// Fits returns an error if the URL cannot be made for the rows of a schema.
func (c Spec) Fits(schema *tailrace.Schema) error {
	_, template, err := c.target()
	if err == nil {
		_, err = deliver.NewTemplate(template, schema, time.UTC, nil)
	}
	return err
}

// withSecret returns the server with another secret in the place of its password.
func (c Spec) withSecret(secret endpoint.Secret) endpoint.Endpoint {
	e := c.Endpoint
	e.Secret = secret
	return e
}

// Endpoints returns the server with each of its secrets.
func (c Spec) Endpoints() []endpoint.Endpoint {
	all := []endpoint.Endpoint{c.Endpoint}
	for _, h := range c.Headers {
		all = append(all, c.withSecret(h.Value))
	}
	if c.SigningSecret != (endpoint.Secret{}) {
		all = append(all, c.withSecret(c.SigningSecret))
	}
	return all
}

// Defaults has a request for each change, unless there are batches.
func (c Spec) Defaults() deliver.Pace {
	if c.Batches {
		return deliver.Pace{Lanes: 4, Rows: 500, Bytes: 512 << 10}
	}
	return deliver.Pace{Lanes: 8, Rows: 1}
}

// header reads the secrets of this process.
func (c Spec) header() (http.Header, error) {
	header := http.Header{"Content-Type": {"application/json"}, "User-Agent": {"Tailrace"}}
	if c.Endpoint.User != "" {
		password, err := c.Endpoint.Password()
		if err != nil {
			return nil, err
		}
		(&http.Request{Header: header}).SetBasicAuth(c.Endpoint.User, password)
	}
	for _, h := range c.Headers {
		text, err := c.withSecret(h.Value).Password()
		if err != nil {
			return nil, err
		}
		header.Set(h.Name, text)
	}
	return header, nil
}
