package kafka

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/base/setting"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
)

// ErrNoSchema says that a registry has no schema of Avro under an ID.
var ErrNoSchema = errors.New("has no such schema of Avro; check that it is the writer's registry")

// Registry is one of schemas, with Confluent's interface. The zero Registry is none.
type Registry struct{ endpoint.Endpoint }

// Read reads a registry's section.
func (r *Registry) Read(v setting.Value) {
	var server tailrace.Server
	if url := v.Section(setting.Keys{}.WithServer(&server))["url"]; url.Given() {
		r.Endpoint = url.Endpoint(server, endpoint.HTTP)
	} else {
		v.Missing("url is missing: add one, as in url: 'http://host:8081'")
	}
}

// CheckFormat returns an error unless a format is known, and there is a registry just where it needs one.
func CheckFormat(format string, registry bool) error {
	switch {
	case format == formats.Avro && !registry:
		return errors.New("the format avro needs a registry of schemas: add one, as in registry: {url: 'http://host:8081'}")
	case format != formats.Avro && registry:
		return errors.New("a registry is only for the format avro: choose that, or remove it")
	}
	return formats.Check(format)
}

// ask makes a request over a connection of its own, since few are made.
func (r Registry) ask(request func(*sr.Client) error) error {
	address, err := r.URL()
	if err != nil {
		return err
	}
	secure, err := r.TLSConfig()
	if err != nil {
		return err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure, DisableKeepAlives: true}
	options := []sr.ClientOpt{sr.URLs(strings.TrimRight(address, "/")), sr.HTTPClient(&http.Client{Transport: transport, Timeout: RequestTimeout})}
	if r.User != "" {
		password, err := r.Password()
		if err != nil {
			return err
		}
		options = append(options, sr.BasicAuth(r.User, password))
	}
	client, err := sr.NewClient(options...)
	if err == nil {
		err = request(client)
	}
	if err != nil {
		return fmt.Errorf("the registry at %s: %w", r, err)
	}
	return nil
}

func statusOf(err error) int {
	if answer, ok := errors.AsType[*sr.ResponseError](err); ok {
		return answer.StatusCode
	}
	return 0
}

// Ping returns an error unless the registry answers, and takes the account.
func (r Registry) Ping(ctx context.Context) error {
	switch _, err := r.Schema(ctx, 1); {
	case errors.Is(err, ErrNoSchema):
		return nil
	case statusOf(err) == http.StatusUnauthorized:
		return fmt.Errorf("%w; check the user and the password in its url", err)
	case err != nil && statusOf(err) != http.StatusForbidden: // that schema need not be ours
		return fmt.Errorf("%w; check its url", err)
	}
	return nil
}

// Schema returns the text of one.
func (r Registry) Schema(ctx context.Context, id int) (string, error) {
	var schema sr.Schema
	err := r.ask(func(c *sr.Client) (err error) { schema, err = c.SchemaByID(ctx, id); return err })
	if statusOf(err) == http.StatusNotFound || err == nil && schema.Type != sr.TypeAvro {
		return "", fmt.Errorf("the registry at %s %w", r, ErrNoSchema)
	}
	return schema.Schema, err
}

// Register returns the ID of a schema, which it adds to a subject that lacks it.
func (r Registry) Register(ctx context.Context, subject, text string) (id int, _ error) {
	err := r.ask(func(c *sr.Client) (err error) {
		id, err = c.RegisterSchema(ctx, subject, sr.Schema{Schema: text}, -1, -1)
		return err
	})
	switch status := statusOf(err); {
	case err == nil:
		return id, nil
	case status == http.StatusConflict:
		err = fmt.Errorf("%w; once the topic's consumers can take the change, set that subject's compatibility to NONE, "+
			"or give the table a topic of its own", err)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		err = fmt.Errorf("%w; check the user and the password, and let that user write the subject", err)
	case status == http.StatusUnprocessableEntity:
		err = fmt.Errorf("%w; make the subject writable, or leave out the column that the registry names", err)
	}
	return 0, fmt.Errorf("register a schema under the subject %s: %w", subject, err)
}
