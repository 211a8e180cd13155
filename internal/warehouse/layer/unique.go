package layer

import (
	"encoding/json"
	"slices"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// sourceRecord is what layers need of a stream's [progress.Tables].
type sourceRecord struct {
	Source recordedDetails `json:"source"`
}

type details struct {
	Unique []catalog.Unique `json:"unique"`
	Labels []catalog.Labels `json:"labels"`
}

type recordedDetails details

// UnmarshalJSON finds none in what is not a MySQL source's record, which may have any form.
func (x *recordedDetails) UnmarshalJSON(data []byte) error {
	var source details
	if json.Unmarshal(data, &source) == nil {
		*x = recordedDetails(source)
	}
	return nil
}

// Details returns the unique indexes that some tables have beside their keys, and the labels of their ENUM and SET columns,
// as their sources last recorded them.
func Details(all *progress.View, tables []tailrace.Name) (indexes []catalog.Unique, labels []catalog.Labels, _ error) {
	for _, view := range all.Pipelines() {
		own, err := progress.Derive(view, ownDetails)
		if err != nil {
			return nil, nil, err
		}
		indexes, labels = append(indexes, own.Unique...), append(labels, own.Labels...)
	}
	return slices.DeleteFunc(indexes, func(x catalog.Unique) bool { return !slices.Contains(tables, x.Table) }),
		slices.DeleteFunc(labels, func(x catalog.Labels) bool { return !slices.Contains(tables, x.Table) }), nil
}

// ownDetails returns those of all the tables of one pipeline.
func ownDetails(view *progress.View) (all details, _ error) {
	for _, stream := range view.Streams() {
		record, err := progress.Decode[sourceRecord](view.Get(progress.TablesKey(stream)))
		if err != nil {
			return all, err
		}
		all.Unique, all.Labels = append(all.Unique, record.Source.Unique...), append(all.Labels, record.Source.Labels...)
	}
	return all, nil
}

// noteDetails brings the cursor's indexes and labels up to date. A table that is away keeps those that it had.
func (r *reader) noteDetails(view *progress.View) error {
	indexes, labels, err := Details(view, r.names)
	away := func(table tailrace.Name) bool { return r.logs[table] == nil || !r.logs[table].Fed }
	indexes = keeping(indexes, r.cursor.Indexes, func(x catalog.Unique) bool { return away(x.Table) })
	labels = keeping(labels, r.cursor.Labels, func(x catalog.Labels) bool { return away(x.Table) })
	if err == nil && (!slices.EqualFunc(indexes, r.cursor.Indexes, catalog.Unique.Equal) || !slices.Equal(labels, r.cursor.Labels)) {
		r.cursor.Indexes, r.cursor.Labels, r.reindexed = indexes, labels, true
	}
	return err
}

// keeping returns what holds now, but what held before for that which is away.
func keeping[T any](now, before []T, away func(T) bool) []T {
	return append(slices.DeleteFunc(now, away), slices.DeleteFunc(slices.Clone(before), func(x T) bool { return !away(x) })...)
}

// rebind plans a live unit again. One that was built with no key goes on without, even if an index has come since.
func (c *cursor) rebind(bind func(keyByIndex bool) (*Bound, error)) (*Bound, error) {
	b, err := bind(false)
	if err == nil && b.fingerprint() != c.Plan {
		return bind(c.KeyByIndex)
	}
	return b, err
}

// lacksLabels reports whether a unit has yet to learn of new labels in an input that is being written. They bring no step.
func (u *Unit) lacksLabels(view *progress.View, c *cursor) (bool, error) {
	var names []tailrace.Name
	for _, input := range u.Inputs {
		names = append(names, input.Name)
	}
	_, labels, err := Details(view, names)
	labels = slices.DeleteFunc(labels, func(x catalog.Labels) bool { return slices.Contains(c.Labels, x) })
	if err != nil || len(labels) == 0 {
		return false, err
	}
	logs, err := findLogs(view, names...)
	return slices.ContainsFunc(labels, func(x catalog.Labels) bool { return logs[x.Table] != nil && logs[x.Table].Fed }), err
}
