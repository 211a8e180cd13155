package elasticout

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/base/setting"
	"github.com/tailrace-io/tailrace/internal/output"
	"github.com/tailrace-io/tailrace/internal/output/deliver"
	"github.com/tailrace-io/tailrace/internal/state/finding"
)

// Kind is Elasticsearch, or OpenSearch.
var Kind = &output.Kind{Key: "elasticsearch", New: func() output.Spec { return &Spec{} }}

// Read implements [output.Spec].
func (s *Spec) Read(v setting.Value) {
	var server tailrace.Server
	s.Index, s.ID = DefaultIndex, DefaultID
	found := v.Section(setting.Keys{
		"index":   setting.Checked(&s.Index, CheckIndex),
		"id":      setting.Checked(&s.ID, CheckID),
		"routing": setting.Checked(&s.Routing, deliver.CheckTemplate),
		"upsert":  func(v setting.Value) { s.Upsert = v.Boolean() },
		"join":    s.Join.read,
		"api_key": func(v setting.Value) { s.APIKey = v.Secret() },
		"aws": func(v setting.Value) {
			s.AWS = &AWS{}
			v.Section(setting.Keys{"region": func(v setting.Value) { s.AWS.Region = v.Text() }})
		},
		"shared": func(v setting.Value) {
			if v.Boolean() {
				s.Foreign = []string{Everything}
			}
		},
	}.WithServer(&server))
	if !found["url"].Given() {
		v.Missing("url is missing: add one, as in url: 'http://host:9200'")
		return
	}
	s.Endpoint = found["url"].Endpoint(server, endpoint.HTTP)
	v.Check(s.Validate())
}

func (j *Join) read(v setting.Value) {
	v.Section(setting.Keys{
		"field":    func(v setting.Value) { j.Field = v.Text() },
		"name":     func(v setting.Value) { j.Name = v.Text() },
		"parent":   setting.Checked(&j.Parent, CheckID),
		"children": func(v setting.Value) { j.Children = v.Texts() },
	})
}

// Targets implements [output.Keeper].
func (s Spec) Targets() (template string, shared bool) {
	return s.Index, len(s.Neighbours) > 0 || slices.Contains(s.Foreign, Everything)
}

// MakeRoom implements [output.Keeper].
func (s *Spec) MakeRoom(own, other output.Output) {
	theirs, same := other.To.(*Spec)
	if !same || s.Upsert || s.Endpoint.Address != theirs.Endpoint.Address || !own.Overlaps(s.Index, other, theirs.Index) {
		return
	}
	if s.Join.Field == theirs.Join.Field && s.Join.Name != theirs.Join.Name {
		return
	}
	s.Foreign = append(s.Foreign, other.Instances(theirs.ID)...)
	if own.Overlaps(s.ID, other, theirs.ID) {
		s.Neighbours = append(s.Neighbours, other.Name)
	}
}

// Check implements [output.Spec].
func (s Spec) Check(ctx context.Context, r *output.Review) {
	first := map[string]tailrace.Name{}
	for _, schema := range r.Tables {
		if err := s.Fits(schema); err != nil {
			r.TableErrors(schema.Name, err)
			continue
		}
		if !s.CoversKey(schema) {
			r.Add(finding.Warning, schema.Name.String(), "the id leaves out a column of the key, so rows with the same id overwrite and delete one another's document; {key} has all")
		}
		place := strings.NewReplacer("{database}", schema.Name.Database, "{table}", schema.Name.Table).Replace(s.Index + " " + s.ID)
		if other, taken := first[place]; taken && other != schema.Name && !s.Upsert {
			r.Add(finding.Warning, schema.Name.String(), "%s goes to the same index, where rows with the same id overwrite one another; add {database} or {table} to the id", other)
		}
		first[place] = schema.Name
	}
	for _, other := range s.Neighbours {
		r.Warn("output %s may write the same documents, which then overwrite one another, and resync leaves stale ones; "+
			"give each id a prefix of its own, or set upsert on both", other)
	}
	ctx, cancel := context.WithTimeout(ctx, finding.Patience)
	defer cancel()
	version, err := s.Version(ctx)
	switch refusal := failureOf(err); {
	case err == nil:
		r.Summary = version + " at " + s.Endpoint.Address
	// The account need not monitor the cluster, and the module that gives the version is optional.
	case refusal.Type == "security_exception" && refusal.Status == http.StatusForbidden, refusal.Status == http.StatusMethodNotAllowed:
		r.Summary = "a search cluster at " + s.Endpoint.Address
	case Denied(err) && s.Endpoint.User == "":
		r.Add(finding.Problem, "server", "%s: %v; give a user in the URL, api_key with the key in its encoded form, or aws with credentials that the domain's policy allows", s.Endpoint, err)
	case Denied(err):
		r.Add(finding.Problem, "server", "%s: %v; %s", s.Endpoint, err, finding.CheckPassword)
	case errors.Is(err, ErrVersion):
		r.Add(finding.Problem, "server", "%v", err)
	default:
		r.Add(finding.Problem, "server", "%v; %s", err, finding.Remedy(s.Endpoint, err))
	}
}
