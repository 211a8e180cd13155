// Package elasticio keeps indexes of Elasticsearch 7 and later, or of OpenSearch, equal to tables.
//
// A server's URL is http://host:9200 or https://user:password@host:9200. Templates may hold {database}, {table}, {key}
// and the name of any column, as in {id}.
package elasticio

import (
	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/beam/plug"
	"github.com/tailrace-io/tailrace/internal/output/deliver"
	"github.com/tailrace-io/tailrace/internal/output/elasticout"
	"github.com/tailrace-io/tailrace/io/internal/connector"
	"github.com/tailrace-io/tailrace/io/output"
)

var sink = connector.Output{Kind: elasticout.Kind, Transform: "elasticio.Write", Title: "Elasticsearch", Scheme: endpoint.HTTP}

func init() { plug.RegisterOutput(sink.Kind) }

// Write makes a document of each row in some collections of [tailrace.Batch], such as those of changelogio.Read, and
// deletes it when the row goes. Each change has a version, so a replay cannot take a document back. An index that is
// missing is made, and fields that have no mapping get one for their column's type.
//
// It panics on an invalid argument; [TryWrite] returns the error.
func Write(s beam.Scope, to tailrace.Server, at tailrace.Progress, branches []beam.PCollection, opts ...WriteOption) {
	connector.Must(TryWrite(s, to, at, branches, opts...))
}

// TryWrite is [Write], returning an error where that panics.
func TryWrite(s beam.Scope, to tailrace.Server, at tailrace.Progress, branches []beam.PCollection, opts ...WriteOption) error {
	c := writeConfig{To: elasticout.Spec{Index: elasticout.DefaultIndex, ID: elasticout.DefaultID}}
	for _, opt := range opts {
		opt(&c)
	}
	return sink.Write(s, to, at, branches, c.shared, func(server endpoint.Endpoint) (deliver.Spec, error) {
		c.To.Endpoint = server
		return c.To, c.problem
	})
}

type writeConfig struct {
	To      elasticout.Spec
	shared  []output.Option
	problem error
}

// WriteOption configures [Write].
type WriteOption func(*writeConfig)

// WriteWith sets options that all outputs share. The defaults here are 2 lanes, and 5,000 changes or 4 MiB a request.
func WriteWith(opts ...output.Option) WriteOption {
	return func(c *writeConfig) { c.shared = append(c.shared, opts...) }
}

// WriteIndex sets the template of the indexes' names, into which values go in lower case. The default is
// "{database}.{table}".
func WriteIndex(template string) WriteOption { return func(c *writeConfig) { c.To.Index = template } }

// WriteID sets the template of the documents' ids. The default is "{key}". Rows that share an id overwrite one another.
func WriteID(template string) WriteOption { return func(c *writeConfig) { c.To.ID = template } }

// WriteRouting sets the template of the documents' routing. The default is none, or the parent of [WriteParent].
func WriteRouting(template string) WriteOption {
	return func(c *writeConfig) { c.To.Routing = template }
}

// WriteUpsert sets whether a row only sets its own fields in a document, so that several outputs can share one. By
// default it replaces the document. An upsert runs a script, which is slower, and adds the field _tailrace.
func WriteUpsert(on bool) WriteOption { return func(c *writeConfig) { c.To.Upsert = on } }

// WriteJoin gives the documents a name in a join field. Naming their children adds those relations to the mapping.
func WriteJoin(field, name string, children ...string) WriteOption {
	return func(c *writeConfig) { c.To.Join.Field, c.To.Join.Name, c.To.Join.Children = field, name, children }
}

// WriteParent sets the template of the parent's id, for documents that [WriteJoin] makes children.
func WriteParent(template string) WriteOption {
	return func(c *writeConfig) { c.To.Join.Parent = template }
}

// WriteShared sets whether others write to the same indexes, with ids of the given templates, or with any if none is
// given. By default a refill removes every document that it did not write.
func WriteShared(on bool, ids ...string) WriteOption {
	if !on {
		ids = nil
	} else if len(ids) == 0 {
		ids = []string{elasticout.Everything}
	}
	return func(c *writeConfig) { c.To.Foreign = ids }
}

// WriteAPIKey signs in with an API key in its encoded form. ${VAR} in it is read from the environment of the process that
// sends, and for a cluster it must be such a reference.
func WriteAPIKey(key string) WriteOption {
	return func(c *writeConfig) { c.To.APIKey, c.problem = endpoint.ParseSecret(key) }
}

// WriteAWS signs requests for Amazon's OpenSearch Service, with the credentials that AWS's own tools would find. An empty
// region is the environment's.
func WriteAWS(region string) WriteOption {
	return func(c *writeConfig) { c.To.AWS = &elasticout.AWS{Region: region} }
}
