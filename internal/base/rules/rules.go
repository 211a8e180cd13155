// Package rules decides which source tables are replicated, under which names and with which options. Its types are
// plain data, and travel with a job as JSON.
package rules

import "time"

// Selection picks the tables of one source and names their destinations. A pattern is database.table as a glob, or a
// /regular expression/ that must match the whole name.
type Selection struct {
	Tables  []string `json:"tables"`
	Exclude []string `json:"exclude,omitempty"`
	Routes  []Route  `json:"routes,omitempty"`
	// Only, where it is set, narrows the selection to the tables whose name after routing matches one of its patterns.
	Only []string `json:"only,omitempty"`
}

// Route renames the tables that match From. To may use {database}, {table} and $1.
type Route struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Merge bool   `json:"merge,omitempty"`
}

// Shape says which rows and columns of a table leave the source.
type Shape struct {
	Columns        []string `json:"columns,omitempty"`
	ExcludeColumns []string `json:"exclude_columns,omitempty"`
	// Where and Set are MySQL expressions over the source's columns.
	Where string       `json:"where,omitempty"`
	Set   []Assignment `json:"set,omitempty"`
}

// Assignment computes a column: a new one, which comes last, or one of the source's in its place.
type Assignment struct {
	Column     string `json:"column"`
	Expression string `json:"expression"`
}

// Layout says how ClickHouse stores a table.
type Layout struct {
	Types       map[string]string `json:"types,omitempty"`
	OrderBy     []string          `json:"order_by,omitempty"`
	PartitionBy string            `json:"partition_by,omitempty"`
	Settings    map[string]string `json:"settings,omitempty"`
	Tiering     Tiering           `json:"tiering,omitzero"`
	// ClampDates stores a real date that its column's type lacks as the nearest that it has.
	ClampDates bool `json:"clamp_dates,omitempty"`
	// Indexes gives, by name, what follows that in ClickHouse's INDEX. Codecs gives, by column, what stands in its CODEC.
	Indexes map[string]string `json:"indexes,omitempty"`
	Codecs  map[string]string `json:"codecs,omitempty"`
	// Final says whether the view reads with FINAL. Where it is nil, that of a small table does.
	Final   *bool    `json:"final,omitempty"`
	History *History `json:"history,omitempty"`
	// Whole keeps all rows on each shard too, as TABLE$whole.
	Whole bool `json:"whole,omitempty"`
	// KeepDropped is how long the rows that a DROP or TRUNCATE removes stay readable. Nil stands for a day.
	KeepDropped *time.Duration `json:"keep_dropped,omitempty"`
}

// PerTable gives options to the tables whose name after routing matches Pattern.
type PerTable[T any] struct {
	Pattern string `json:"pattern"`
	Options T      `json:"options"`
}
