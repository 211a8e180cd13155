// Package elasticout keeps indexes of Elasticsearch or OpenSearch equal to the tables of an output.
//
// Every action carries a version: twice its change's for a delete, and one more for a write. A document takes only a
// higher one than it has, so a replay cannot win, and a conflict means that there is nothing to do. Where a routing
// changes and both copies fall in one shard, the write beats the delete in whichever order they arrive.
//
// The server forgets a delete's version after index.gc_deletes. Nothing rests on it: the changes of one call are netted
// per document, and a replay that repeats a write goes on to repeat the delete.
//
// An upsert has no external version, so its script keeps one in the document, for each owner of fields.
package elasticout

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/output/deliver"
	"github.com/tailrace-io/tailrace/internal/output/inventory"
)

// The default templates.
const (
	DefaultIndex = "{database}.{table}"
	DefaultID    = "{key}"
)

// Spec describes a cluster as an output's destination.
type Spec struct {
	Endpoint endpoint.Endpoint `json:"endpoint"`
	// APIKey and AWS are other ways to sign in than a password.
	APIKey endpoint.Secret `json:"api_key,omitzero"`
	AWS    *AWS            `json:"aws,omitempty"`
	// Index, ID and Routing are templates.
	Index   string `json:"index"`
	ID      string `json:"id"`
	Routing string `json:"routing,omitempty"`
	// Upsert sets a row's fields in a document, and leaves its others alone.
	Upsert bool `json:"upsert,omitempty"`
	Join   Join `json:"join,omitzero"`
	// Foreign has templates for the ids of other writers' documents, which are never taken for stale.
	Foreign []string `json:"foreign,omitempty"`
	// Neighbours names the other outputs whose documents cannot be told from this one's.
	Neighbours []string `json:"-"`
}

// Join places documents in a parent-child relation.
type Join struct {
	Field string `json:"field"`
	// Name is that of these documents in the relation, and Children has those of their children.
	Name     string   `json:"name"`
	Children []string `json:"children,omitempty"`
	// Parent is a template for the parent's id, which is also the default routing.
	Parent string `json:"parent,omitempty"`
}

// Everything is the template in [Spec.Foreign] that any id matches.
const Everything = "{key}"

// CheckIndex returns an error unless a text can be a [Spec.Index].
func CheckIndex(template string) error {
	if err := deliver.CheckTemplate(template); err != nil {
		return err
	}
	return checkName(inventory.Placeholder.ReplaceAllString(template, "x"), true)
}

// checkName goes by the servers' rules. A name that starts with a dot may be the system's.
func checkName(name string, mayHide bool) error {
	if name == "" || len(name) > 255 || strings.Trim(name, ".") == "" || name != strings.ToLower(name) ||
		strings.ContainsAny(name, "\\/*?\"<>| ,#:\x00") || strings.ContainsAny(name[:1], "_-+") || name[0] == '.' && !mayHide {
		return fmt.Errorf(`%.300q cannot name an index: use up to 255 bytes in lower case, with no space or \ / * ? " < > | , # : and no _ - + . at the start`, name)
	}
	return nil
}

// Validate implements [deliver.Spec].
func (s Spec) Validate() error {
	problems := []error{CheckIndex(s.Index), CheckID(s.ID), deliver.CheckTemplate(s.Routing), s.Join.Validate(), s.account().validate()}
	if s.ID == "" {
		problems = append(problems, errors.New("the id is empty: write a template, such as {key}"))
	}
	if strings.ContainsAny(s.Endpoint.Resource, "?") {
		problems = append(problems, errors.New("the URL has a query: remove it"))
	}
	return errors.Join(problems...)
}

// Validate reports what a join lacks. The zero Join is valid.
func (j Join) Validate() error {
	switch {
	case j.Field == "" && j.Name == "" && j.Parent == "" && len(j.Children) == 0:
		return nil
	case j.Field == "" || j.Name == "" || slices.Contains(j.Children, ""):
		return errors.New("a join needs its field and a name, as in {field: relation, name: order, parent: '{customer_id}'}")
	}
	return CheckID(j.Parent)
}

// Endpoints implements [deliver.Spec].
func (s Spec) Endpoints() []endpoint.Endpoint {
	if a := s.account(); a.hasKey() {
		return []endpoint.Endpoint{a.key}
	}
	return []endpoint.Endpoint{s.Endpoint}
}

// Defaults implements [deliver.Spec].
func (Spec) Defaults() deliver.Pace { return deliver.Pace{Lanes: 2, Rows: 5000, Bytes: 4 << 20} }

// Open implements [deliver.Spec].
func (s Spec) Open(env deliver.Env) (deliver.Destination, error) { return s.open(env) }

// Inspect implements [inventory.Inspectable].
func (s Spec) Inspect(env deliver.Env) (inventory.Inspector, error) { return s.open(env) }
