package mongokind

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/source"
	"github.com/tailrace-io/tailrace/internal/source/mongosource"
	"github.com/tailrace-io/tailrace/internal/state/finding"
)

func (d driver) Survey(ctx context.Context, s *source.Survey) {
	ctx, cancel := context.WithTimeout(ctx, 3*finding.Patience)
	defer cancel()
	server, err := d.from.Connect(ctx)
	if err == nil {
		defer server.Close()
		err = checkCollections(ctx, server, s)
	}
	switch {
	case err == nil:
	case errors.Is(err, mongosource.ErrUnfit):
		s.Problem("%v", err)
	case mongosource.Denied(err):
		s.Problem("%v; run db.grantRolesToUser(%q, [%s])", err, d.from.Endpoint.User, d.from.Grant())
	case mongosource.Refused(err):
		s.Problem("%v; %s. An account of the database admin needs ?authSource=admin where the URL names another", err, finding.CheckPassword)
	default: // an election must not keep the other sources from resuming
		s.Add(finding.Problem, "replica set", "%v; check the hosts, the ports and the URL's options, and that the set has a primary. Members are reached by "+
			"their names in rs.conf(); where those do not work from here, name the primary alone and add ?directConnection=true", err)
	}
}

func checkCollections(ctx context.Context, server *mongosource.Server, s *source.Survey) error {
	version, err := server.Version(ctx)
	if err != nil {
		return err
	}
	s.Summary = fmt.Sprintf("MongoDB %s, replica set %s", version, server.Set)
	if server.Sharded() {
		s.Summary = fmt.Sprintf("MongoDB %s, sharded cluster", version)
	}
	if from := server.CopiesFrom(); from != "primary" {
		s.Summary += "; copies by the preference " + from + ", and changes from the primary"
	}
	if err := server.Watch(ctx); err != nil {
		return err
	}
	if _, err := server.First(ctx); err != nil {
		s.FirstStart.Problem("%s", strings.TrimPrefix(err.Error(), "stopped: "))
	}
	all, err := server.AllCollections(ctx)
	if err != nil {
		return err
	}
	var names []tailrace.Name
	for _, c := range all {
		s.Names = append(s.Names, c.Name)
		target, selected := server.Route(c.Name)
		if !selected {
			continue
		}
		names = append(names, c.Name)
		if !c.Followed() {
			s.Add(finding.Warning, c.Name.String(), "it is left out, since a %s has no change stream; add it to exclude to end this warning", c.Kind)
			continue
		}
		t := &source.Found{Origin: c.Name, Target: target, Columns: server.Columns(c.Name)}
		if plan, err := server.Plan(c.Name); err != nil {
			s.Slips(c.Name, err)
		} else {
			t.Schema = plan.Schema
		}
		s.Tables = append(s.Tables, t)
	}
	s.Summary += fmt.Sprintf("; collections selected: %d", len(s.Tables))
	s.Listed = true
	for _, pattern := range server.Unmatched(names) {
		s.Add(finding.Warning, pattern, "no collection matches yet; one that does is read when it appears")
	}
	for _, entry := range server.Declared {
		if !slices.ContainsFunc(names, rules.Matches(entry.Pattern)) {
			s.Add(finding.Warning, entry.Pattern, "this entry of declare matches no collection yet; it goes by the names at the source")
		}
	}
	return nil
}
