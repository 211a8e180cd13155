// Package httpio sends changes to an HTTP server.
package httpio

import (
	"errors"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/beam/plug"
	"github.com/tailrace-io/tailrace/internal/output/deliver"
	"github.com/tailrace-io/tailrace/internal/output/httpout"
	"github.com/tailrace-io/tailrace/io/internal/connector"
	"github.com/tailrace-io/tailrace/io/output"
)

var sink = connector.Output{Kind: httpout.Kind, Transform: "httpio.Write", Title: "HTTP", Scheme: endpoint.HTTP}

func init() { plug.RegisterOutput(sink.Kind) }

// Write sends each change in some collections of [tailrace.Batch] as a request, with the row as its JSON body: PUT for
// an insert, POST for an update and DELETE for a delete. The URL's path and query may have the placeholders {database},
// {table}, {key} and {column}, whose values are escaped. A user and a password in it are sent as basic authentication.
//
// The requests to one URL stay in order, and an update that changes the URL is a DELETE and a PUT. A restart may repeat
// the last batch. The header Idempotency-Key is then the same, and Tailrace-Version rises with a table's changes.
//
// A server that is down or busy, or that turns the account down, is waited out, for as long as its Retry-After says.
// Other statuses of 400 to 499 put the change into the failure log. A table's copy stops the stream: to send existing
// rows, read a changelog.
//
// It panics on an invalid argument; [TryWrite] returns the error.
func Write(s beam.Scope, to tailrace.Server, at tailrace.Progress, branches []beam.PCollection, opts ...WriteOption) {
	connector.Must(TryWrite(s, to, at, branches, opts...))
}

// TryWrite is [Write], returning an error where that panics.
func TryWrite(s beam.Scope, to tailrace.Server, at tailrace.Progress, branches []beam.PCollection, opts ...WriteOption) error {
	var c writeConfig
	for _, opt := range opts {
		opt(&c)
	}
	return sink.Write(s, to, at, branches, c.shared, func(server endpoint.Endpoint) (deliver.Spec, error) {
		c.To.Endpoint = server
		return c.To, c.problems
	})
}

type writeConfig struct {
	To       httpout.Spec
	shared   []output.Option
	problems error
}

// WriteOption configures [Write].
type WriteOption func(*writeConfig)

// WriteWith sets options that all outputs share. By default there are 8 lanes.
func WriteWith(opts ...output.Option) WriteOption {
	return func(c *writeConfig) { c.shared = append(c.shared, opts...) }
}

// WriteHeader adds a header to every request. ${VAR} in its value is read from the environment of the process that
// sends. For a cluster, a credential must be such a reference.
func WriteHeader(name, value string) WriteOption {
	return func(c *writeConfig) {
		header, err := httpout.NewHeader(name, value)
		c.To.Headers, c.problems = append(c.To.Headers, header), errors.Join(c.problems, err)
	}
}

// WriteTimeout sets how long a request may take before it is sent again. The default is 30s.
func WriteTimeout(d time.Duration) WriteOption { return func(c *writeConfig) { c.To.Timeout = d } }

// WriteMethods sets those of an insert, an update and a delete: POST, PUT, PATCH or DELETE. The header Tailrace-Op tells
// the three apart.
func WriteMethods(insert, update, remove string) WriteOption {
	return func(c *writeConfig) { c.To.Methods = httpout.Methods{Insert: insert, Update: update, Delete: remove} }
}

// WriteBatches sends a POST with a JSON array of up to 500 changes, on 4 lanes, in place of a request for each.
func WriteBatches(on bool) WriteOption { return func(c *writeConfig) { c.To.Batches = on } }

// WriteSigningSecret signs each request as Standard Webhooks says. The secret is given as for [WriteHeader].
func WriteSigningSecret(secret string) WriteOption {
	return func(c *writeConfig) {
		parsed, err := endpoint.ParseSecret(secret)
		c.To.SigningSecret, c.problems = parsed, errors.Join(c.problems, err)
	}
}
