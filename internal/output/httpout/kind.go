package httpout

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/base/setting"
	"github.com/tailrace-io/tailrace/internal/output"
	"github.com/tailrace-io/tailrace/internal/state/finding"
)

// Kind is any HTTP server.
var Kind = &output.Kind{Key: "http", New: func() output.Spec { return &Spec{} }}

// Read implements [output.Spec].
func (c *Spec) Read(v setting.Value) {
	var server tailrace.Server
	found := v.Section(setting.Keys{
		"headers":        func(v setting.Value) { v.Each(c.readHeader) },
		"timeout":        func(v setting.Value) { c.Timeout = v.Duration(time.Millisecond, LongestTimeout) },
		"methods":        c.Methods.read,
		"batches":        func(v setting.Value) { c.Batches = v.Boolean() },
		"signing_secret": func(v setting.Value) { c.SigningSecret = v.Secret() },
	}.WithServer(&server))
	if !found["url"].Given() {
		v.Missing("url is missing: add one, as in url: 'http://host/{table}/{key}'")
		return
	}
	c.Endpoint = found["url"].Endpoint(server, endpoint.HTTP)
	if c.Endpoint.Scheme != "" {
		_, _, err := c.target()
		found["url"].Check(err)
		v.Check(c.checkRequests())
	}
}

func (m *Methods) read(v setting.Value) {
	into := func(method *string) func(setting.Value) {
		return func(v setting.Value) { *method = v.OneOf(allowedMethods...) }
	}
	v.Section(setting.Keys{"insert": into(&m.Insert), "update": into(&m.Update), "delete": into(&m.Delete)})
}

// readHeader leaves the variables in a value, for the process that sends it.
func (c *Spec) readHeader(key, v setting.Value) {
	name, named := key.Scalar()
	if text, ok := v.Raw(); ok && named {
		header, err := NewHeader(name, text)
		c.Headers = append(c.Headers, header)
		v.Check(err)
	}
}

// Check implements [output.Spec]. It only connects, since any request could change something.
func (c Spec) Check(ctx context.Context, r *output.Review) {
	for _, schema := range r.Tables {
		if err := c.Fits(schema); err != nil {
			r.Add(finding.Problem, schema.Name.String(), "the URL: %v", err)
		}
	}
	if proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: c.Endpoint.Scheme, Host: c.Endpoint.Address}}); proxy != nil {
		r.Summary = "HTTP at " + c.Endpoint.Address + ", through a proxy"
		return
	}
	ctx, cancel := context.WithTimeout(ctx, finding.Patience)
	defer cancel()
	var conn net.Conn
	secure, err := c.Endpoint.TLSConfig()
	if err == nil && secure != nil {
		conn, err = (&tls.Dialer{Config: secure}).DialContext(ctx, "tcp", c.Endpoint.Address)
	} else if err == nil {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", c.Endpoint.Address)
	}
	if err != nil {
		r.Add(finding.Problem, "server", "connect to %s: %v; %s", c.Endpoint, err, finding.Remedy(c.Endpoint, err))
		return
	}
	_ = conn.Close()
	r.Summary = "HTTP at " + c.Endpoint.Address
}
