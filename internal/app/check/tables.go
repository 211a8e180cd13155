package check

import (
	"maps"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/source"
	"github.com/tailrace-io/tailrace/internal/state/finding"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// table is a selected table of a source, or a layer.
type table struct {
	source.Found
	source string
	layer  bool
	// storage is how it is kept, or nil after a problem.
	storage *warehouse.Storage
}

func (t *table) String() string {
	if t.layer {
		return "the layer " + t.Origin.String()
	}
	return t.Origin.String() + " of source " + t.source
}

// gather returns the tables of all sources, and whether there can be no others.
func gather(surveys []*survey) (tables []*table, listed bool) {
	listed = true
	for _, s := range surveys {
		for _, found := range s.Tables {
			tables = append(tables, &table{Found: *found, source: s.of.Name})
		}
		listed = listed && s.Listed && s.of.Kind.Listing == source.Defined
	}
	return tables, listed
}

// checkTables checks tables against their options and one another.
func checkTables(p *finding.Part, c *config.Config, sink *warehouse.Sink, tables []*table) {
	first := map[tailrace.Name]*table{}
	for _, t := range tables {
		if t.Schema != nil {
			t.storage = sink.Storage(t.source, t.Schema)
			if err := t.storage.Validate(); err != nil && !c.Warehouse.None {
				p.Slips(t.Target, err)
				t.storage = nil
			} else if _, err := warehouse.HistorySchema(t.Schema); err != nil && t.storage.Layout.History != nil {
				p.Add(finding.Problem, t.Target.String(), "it can have no history: %v, or leave it out of that entry of tables", err)
			}
		}
		switch other := first[t.Target]; {
		case other == nil:
			first[t.Target] = t
		case c.Warehouse.None: // nothing would stop the second table later, so a pipeline that resumes is refused too
			p.Problem("both %s and %s go by the name %s, and would overwrite each other's rows; give one another with routes", other, t, t.Target)
		case !t.Merged || !other.Merged:
			p.Add(finding.Problem, t.Target.String(), "both %s and %s go by this name; give one another with routes, or set merge on the routes of both", other, t)
		case t.Schema != nil && other.Schema != nil && keyOf(t.Schema) != keyOf(other.Schema):
			p.Add(finding.Problem, t.Target.String(), "merged tables need the same key, but %s has (%s) and %s has (%s); give one a route of its own",
				other, keyOf(other.Schema), t, keyOf(t.Schema))
		}
	}
	for _, t := range tables {
		if other := first[warehouse.BinlogName(t.Target)]; other != nil && first[t.Target] == t && sink.Changelog(t.Target).Enabled && !c.Warehouse.None {
			p.Add(finding.Problem, other.Target.String(), "both %s and the changelog of %s go by this name; give the table another with routes", other, t.Target)
		}
	}
}

func keyOf(s *tailrace.Schema) string {
	names := make([]string, len(s.Key))
	for i, k := range s.Key {
		names[i] = s.Columns[k].Name
	}
	return strings.Join(names, ", ")
}

// checkEntries finds the options that name nothing. A misspelt one would otherwise let through what it was to keep out.
// Stored has the tables of earlier runs, and listed says that all has every table that is selected.
func checkEntries(p *finding.Part, c *config.Config, all []*table, stored []tailrace.Name, listed bool) {
	left := slices.Clone(all)
	for i, entry := range c.Shapes {
		matches := rules.Matches(entry.Pattern)
		var governed []*table
		left = slices.DeleteFunc(left, func(t *table) bool {
			if matches(t.Target) {
				governed = append(governed, t)
			}
			return matches(t.Target) && i >= c.FileOptions // a layer's file adds to the entry that governs it
		})
		if len(governed) == 0 {
			idleEntry(p, entry.Pattern, all, stored, listed)
			continue
		}
		if !listed && rules.IsOpen(entry.Pattern) || slices.ContainsFunc(governed, func(t *table) bool { return t.Schema == nil }) {
			continue
		}
		for _, column := range entry.Options.ExcludeColumns {
			if !slices.ContainsFunc(governed, func(t *table) bool {
				return t.Unused == nil || !slices.Contains(t.Unused(entry.Options), column)
			}) {
				p.Slip(entry.Pattern, "exclude_columns names %q, which is not a column; correct it or remove it", column)
			}
		}
		for option, byColumn := range map[string]map[string]string{"types": c.Layouts[i].Options.Types, "codecs": c.Layouts[i].Options.Codecs} {
			for _, column := range slices.Sorted(maps.Keys(byColumn)) {
				if !slices.ContainsFunc(governed, func(t *table) bool { return t.Schema.Index(column) >= 0 }) {
					p.Slip(entry.Pattern, "%s names %q, which is not a replicated column; correct it or remove it", option, column)
				}
			}
		}
	}
}

func idleEntry(p *finding.Part, pattern string, tables []*table, stored []tailrace.Name, listed bool) {
	matches := rules.Matches(pattern)
	var (
		names   []string
		targets []tailrace.Name
	)
	for _, t := range tables {
		names, targets = append(names, t.Target.String()), append(targets, t.Target)
		switch {
		case matches(t.Target):
			p.Slip(pattern, "this entry of tables has no effect, since an earlier one matches %s and the first wins; move it up", t.Target)
			return
		case matches(t.Origin):
			p.Slip(pattern, "entries of tables go by the name after routing; write %s", t.Target)
			return
		}
	}
	switch _, near := rules.OneSlipFrom(pattern, targets); {
	case slices.ContainsFunc(stored, matches) && !listed: // its source may still have it
	case slices.ContainsFunc(stored, matches):
		p.Add(finding.Warning, pattern, "this entry of tables is for a table that is not selected now")
	case near || listed && len(names) > 0 && !rules.IsOpen(pattern):
		p.Slip(pattern, "this entry of tables names no selected table (the nearest is %s); correct it or remove it", rules.Nearest(pattern, names))
	case listed:
		p.Add(finding.Warning, pattern, "this entry of tables matches no table yet")
	}
}
