// Package mongokind is MongoDB as a kind of source.
package mongokind

import (
	"context"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/source"
	"github.com/tailrace-io/tailrace/internal/source/mongosource"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
)

const reader = "mongodb"

// Kind is a replica set, or a sharded cluster.
var Kind = &source.Kind{
	Title: "MongoDB", Schemes: []string{endpoint.MongoDB}, Listing: source.Growing,
	Read: read, Shorthand: shorthand, Refused: mongosource.Refused,
	Readers: map[string]func([]byte) (source.Reader, error){reader: source.Opener(mongosource.OpenSource)},
}

// driver is a [source.Successor] too.
type driver struct{ from *mongosource.Source }

// Of returns what reads a source of this kind.
func Of(s *source.Source) *mongosource.Source { return s.Driver.(driver).from }

func (d driver) Route(origin tailrace.Name) (tailrace.Name, bool) { return d.from.Route(origin) }

func (d driver) Branches() []source.Branch { return Branches(d.from) }

// Branches returns the one that has both the copies and the changes.
func Branches(s *mongosource.Source) []source.Branch {
	return []source.Branch{{Reader: reader, Name: s.Name + " " + reader, Config: progress.Encode(s.Config)}}
}

func (d driver) Recall(view *progress.View, r *source.Recorded) error {
	recorded, err := mongosource.Recall(view, d.from.Name)
	if err != nil {
		return err
	}
	r.Begun, r.Edited = recorded.Digest != "", recorded.Digest != d.from.Digest()
	if recorded.Through != 0 {
		r.Position = recorded.Through.String()
	}
	for _, t := range recorded.Tables {
		table := source.Table{
			Status: t.Status, Partial: d.from.Start.Mode != rules.Initial && t.Attempt == "" && t.Exact.IsZero(),
			Had: func(o rules.Shape) bool { return d.from.Had(t, o) }, Outdated: d.from.Outdated(t),
		}
		if c := recorded.Copies[t.Attempt]; t.State == tablestate.Copying {
			table.Copied = func(*progress.View) (source.Copied, error) {
				return source.Copied{Rows: c.Rows, Estimate: c.Estimate}, nil
			}
		}
		r.Tables = append(r.Tables, table)
	}
	return nil
}

func (d driver) Goal(ctx context.Context, _ string) (*source.Goal, error) {
	server, err := d.from.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer server.Close()
	head, err := server.Head(ctx)
	if err != nil {
		return nil, err
	}
	return &source.Goal{Behind: func(_ context.Context, view *progress.View, _ bool) (string, error) {
		switch recorded, err := mongosource.Recall(view, d.from.Name); {
		case err != nil:
			return "", err
		case recorded.Through < head || !recorded.Listed:
			return "which is at " + recorded.Through.String(), nil
		case len(view.Under(progress.RequestPrefix(d.from.Name))) > 0:
			return "which is changing tables", nil
		}
		return "", nil
	}}, nil
}

func (d driver) Identity(ctx context.Context) (string, error) {
	server, err := d.from.Connect(ctx)
	if err != nil {
		return "", err
	}
	defer server.Close()
	return server.Identity(ctx)
}

func (d driver) CheckHistory(ctx context.Context, view *progress.View) error {
	recorded, err := mongosource.Recall(view, d.from.Name)
	if err != nil {
		return err
	}
	server, err := d.from.Connect(ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	return server.CheckServer(ctx, recorded)
}

// List returns the selected collections of a source's server that have a change stream.
func List(ctx context.Context, s *mongosource.Source) (names []tailrace.Name, _ error) {
	server, err := s.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer server.Close()
	all, err := server.Collections(ctx)
	for _, c := range all {
		if c.Followed() {
			names = append(names, c.Name)
		}
	}
	return names, err
}
