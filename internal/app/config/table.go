package config

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/base/setting"
	"github.com/tailrace-io/tailrace/internal/sql/expr"
)

var settingName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// tableOptions are those of one entry of tables.
type tableOptions struct {
	shape     rules.Shape
	layout    rules.Layout
	changelog rules.Changelog
}

func (c *Config) readTable(key, v setting.Value) {
	var o tableOptions
	pattern := key.Pattern()
	c.checkTable(&o, v.Section(o.keys()))
	c.insertTable(len(c.Shapes), pattern, o)
}

func (o *tableOptions) keys() setting.Keys {
	s, l := &o.shape, &o.layout
	return setting.Keys{
		"columns":         func(v setting.Value) { s.Columns = v.Columns() },
		"exclude_columns": func(v setting.Value) { s.ExcludeColumns = v.Columns() },
		"where":           func(v setting.Value) { s.Where = readExpression(v) },
		"set":             func(v setting.Value) { s.Set = readSet(v) },
		"types":           func(v setting.Value) { l.Types = readByColumn(v) },
		"clamp_dates":     func(v setting.Value) { l.ClampDates = v.Boolean() },
		"order_by":        func(v setting.Value) { l.OrderBy = v.Columns() },
		"partition_by":    func(v setting.Value) { l.PartitionBy = strings.TrimSpace(v.Text()) },
		"settings":        func(v setting.Value) { l.Settings = readSettings(v) },
		"changelog":       func(v setting.Value) { o.changelog = readChangelog(v) },
		"tiering":         func(v setting.Value) { l.Tiering = readTiering(v) },
		"indexes":         func(v setting.Value) { l.Indexes = readIndexes(v) },
		"codecs":          func(v setting.Value) { l.Codecs = readByColumn(v) },
		"final":           func(v setting.Value) { l.Final = new(v.Boolean()) },
		"whole":           func(v setting.Value) { l.Whole = v.Boolean() },
		"history":         func(v setting.Value) { l.History = readHistory(v) },
		"keep_dropped":    func(v setting.Value) { l.KeepDropped = new(v.Duration(0, rules.MaxAge)) },
	}
}

func (c *Config) checkTable(o *tableOptions, found setting.Found) {
	if columns := found["columns"]; columns.Given() && columns.Empty() {
		columns.Fail("it names no column: name some, or remove it to keep all")
	} else if columns.Given() && len(o.shape.ExcludeColumns) > 0 {
		found.Refuse("it cannot stand beside columns: keep one of the two", "exclude_columns")
	}
	c.needWarehouse(found, "no table is stored: remove it", "types", "clamp_dates", "order_by", "partition_by", "settings", "changelog", "tiering",
		"indexes", "codecs", "final", "whole", "history", "keep_dropped")
	checkTiering(found["tiering"], func() error { return o.layout.Tiering.Check(o.layout.Settings) })
}

func (c *Config) insertTable(at int, pattern string, o tableOptions) {
	c.Shapes = slices.Insert(c.Shapes, at, rules.PerTable[rules.Shape]{Pattern: pattern, Options: o.shape})
	c.Layouts = slices.Insert(c.Layouts, at, rules.PerTable[rules.Layout]{Pattern: pattern, Options: o.layout})
	c.Changelogs = slices.Insert(c.Changelogs, at, rules.PerTable[rules.Changelog]{Pattern: pattern, Options: o.changelog})
}

// optionsOf returns the options of the entry of tables that governs a name, and its pattern.
func (c *Config) optionsOf(name tailrace.Name) (_ tableOptions, pattern string) {
	for i := c.FileOptions; i < len(c.Shapes); i++ {
		if rules.Matches(c.Shapes[i].Pattern)(name) {
			return tableOptions{c.Shapes[i].Options, c.Layouts[i].Options, c.Changelogs[i].Options}, c.Shapes[i].Pattern
		}
	}
	return tableOptions{}, ""
}

// readChangelog leaves at 0 what the file does not say.
func readChangelog(v setting.Value) (c rules.Changelog) {
	c.Enabled = v.IsMapping() || v.Boolean()
	if v.IsMapping() {
		found := v.Section(setting.Keys{
			"lifetime":        func(v setting.Value) { c.Lifetime = v.Duration(time.Second, 10*365*24*time.Hour) },
			"shards":          func(v setting.Value) { c.Shards = int(v.Integer(1, rules.MaxShards)) },
			"row_deduplicate": func(v setting.Value) { c.RowDeduplicate = v.Boolean() },
			"tiering":         func(v setting.Value) { c.Tiering = readTiering(v) },
		})
		checkTiering(found["tiering"], func() error { return c.Tiering.CheckChangelog(c.WithDefaults().Lifetime) })
	}
	return c
}

func readHistory(v setting.Value) *rules.History {
	h := &rules.History{}
	if v.IsMapping() {
		v.Section(setting.Keys{
			"keep":    func(v setting.Value) { h.Keep = v.Duration(time.Second, rules.MaxAge) },
			"tiering": func(v setting.Value) { h.Tiering = readTiering(v) },
		})
		v.Check(h.Check())
	} else if !v.Boolean() {
		return nil
	}
	return h
}

// readTiering returns no tiering after a problem, which then causes no others.
func readTiering(v setting.Value) (t rules.Tiering) {
	problems := v.Problems()
	v.Section(setting.Keys{
		"column":       func(v setting.Value) { t.Column = v.Text() },
		"policy":       func(v setting.Value) { t.Policy = v.Text() },
		"cold_volume":  func(v setting.Value) { t.ColdVolume = v.Text() },
		"cold_after":   func(v setting.Value) { t.ColdAfter = v.Duration(time.Second, rules.MaxAge) },
		"delete_after": func(v setting.Value) { t.DeleteAfter = v.Duration(time.Second, rules.MaxAge) },
	})
	if v.Problems() > problems {
		return rules.Tiering{}
	}
	return t
}

func checkTiering(v setting.Value, check func() error) {
	if v.Given() {
		v.Check(check())
	}
}

func readExpression(v setting.Value) string {
	text, ok := v.Scalar()
	if ok {
		_, err := expr.Parse(text)
		v.Check(err)
	}
	return strings.TrimSpace(text)
}

func readSet(v setting.Value) (set []rules.Assignment) {
	seen := setting.ColumnSet{}
	v.Each(func(key, v setting.Value) {
		set = append(set, rules.Assignment{Column: seen.Read(key), Expression: readExpression(v)})
	})
	return set
}

func readByColumn(v setting.Value) map[string]string {
	texts, seen := map[string]string{}, setting.ColumnSet{}
	v.Each(func(key, v setting.Value) { texts[seen.Read(key)] = v.Text() })
	return texts
}

func readIndexes(v setting.Value) map[string]string {
	indexes := map[string]string{}
	v.Each(func(key, v setting.Value) { indexes[key.Text()] = strings.TrimSpace(v.Text()) })
	return indexes
}

func readSettings(v setting.Value) map[string]string {
	settings := map[string]string{}
	v.Each(func(key, v setting.Value) {
		name, ok := key.Scalar()
		if ok && !settingName.MatchString(name) {
			key.Fail("%s is not the name of a MergeTree setting: write name: value, as in index_granularity: 16384", key)
		}
		settings[name] = v.Text()
	})
	return settings
}
