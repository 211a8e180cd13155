package elasticout

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace/internal/output/inventory"
)

// identity returns the UUIDs of the indexes behind a name, which are none if it is missing. An account may not be told.
func (c *client) identity(ctx context.Context, name string) (_ string, told bool, _ error) {
	var answer map[string]struct {
		Settings struct{ Index struct{ UUID string } }
	}
	err := c.call(ctx, http.MethodGet, "/"+url.PathEscape(name)+"/_settings/index.uuid", nil, &answer)
	switch status := failureOf(err).Status; {
	case status == http.StatusForbidden && Denied(err):
		return "", false, nil
	case err != nil && status != http.StatusNotFound:
		return "", false, fmt.Errorf("look at the index %s: %w", name, err)
	}
	var uuids []string
	for _, index := range answer {
		uuids = append(uuids, index.Settings.Index.UUID)
	}
	slices.Sort(uuids)
	return strings.Join(uuids, ","), true, nil
}

// Identities implements [deliver.Watched]. An index that is named after values may be deleted once it is old, so it
// counts only when it is written to again.
func (d *destination) Identities(ctx context.Context, others []string) (map[string]string, error) {
	if inventory.Placeholder.MatchString(strings.NewReplacer("{database}", "", "{table}", "").Replace(d.Index)) {
		others = nil
	}
	for _, name := range others {
		identity, told, err := d.identity(ctx, name)
		if err != nil {
			return nil, err
		} else if told {
			d.seen[name] = identity
		}
	}
	seen := d.seen
	d.seen = map[string]string{}
	return seen, nil
}
