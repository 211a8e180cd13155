package chddl

import (
	"maps"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// Table describes a table of the MergeTree family. Its texts are SQL, but for Comment, and an empty one is left out.
type Table struct {
	Columns string
	// Replacing keeps one row for each sort key: that with the highest Version, or with none the last.
	Replacing bool
	Version   string

	PartitionBy, OrderBy, TTL string
	Settings                  Settings
	Comment                   string
	// As, in the place of Columns, is a query that gives both those and the rows.
	As string
	// Like, in the place of all but Comment, is a table whose definition it takes.
	Like tailrace.Name
	// Scratch says that it is not worth replicating, since whoever misses it makes it again.
	Scratch bool
}

// Definition returns what follows the name in a CREATE TABLE, on one server.
func (t Table) Definition() string { return t.definition("") }

func (t Table) replicatedDefinition(engine string, arguments ...string) string {
	settings := Settings{"replicated_deduplication_window": "0"} // since two equal inserts may both count
	maps.Copy(settings, t.Settings)
	t.Settings = settings
	return t.definition(engine, arguments...)
}

func (t Table) definition(engine string, arguments ...string) string {
	if t.Like != (tailrace.Name{}) {
		return "AS " + chconn.QuoteName(t.Like) + " COMMENT " + chconn.Literal(t.Comment)
	}
	if t.Replacing {
		engine += "Replacing"
	}
	engine += "MergeTree"
	if t.Version != "" {
		arguments = append(arguments, t.Version)
	}
	if len(arguments) > 0 {
		engine += "(" + strings.Join(arguments, ", ") + ")"
	}
	definition := "ENGINE = " + engine
	if t.Columns != "" {
		definition = "(" + t.Columns + ") " + definition
	}
	for _, clause := range [][2]string{{"PARTITION BY", t.PartitionBy}, {"ORDER BY", t.OrderBy}, {"TTL", t.TTL}, {"SETTINGS", t.Settings.String()}} {
		if clause[1] != "" {
			definition += " " + clause[0] + " " + clause[1]
		}
	}
	if t.As != "" {
		definition += " AS (" + t.As + ")"
	}
	if t.Comment != "" {
		definition += " COMMENT " + chconn.Literal(t.Comment)
	}
	return definition
}

// Settings are those of a table. Their values are SQL.
type Settings map[string]string

// String returns them as they stand after the word SETTINGS.
func (s Settings) String() string {
	return chconn.List(slices.Sorted(maps.Keys(s)), func(name string) string { return name + " = " + s[name] })
}

// Settings returns those that every table of ours needs. Without syncing, progress could outlive its data in a power
// cut; without the clean-up periods, inactive parts pile up by the thousand.
func (s Server) Settings() Settings {
	settings := Settings{"cleanup_delay_period": "5", "max_cleanup_delay_period": "10", "cleanup_delay_period_random_add": "5"}
	if !s.noFsync {
		settings["fsync_after_insert"], settings["fsync_part_directory"] = "1", "1"
		settings["min_rows_to_fsync_after_merge"], settings["old_parts_lifetime"] = "1", "10"
	}
	return settings
}

// Alter returns the statement that gives a table some commands at once.
func Alter(table tailrace.Name, commands ...string) string {
	return "ALTER TABLE " + chconn.QuoteName(table) + " " + strings.Join(commands, ", ")
}

// Exchange returns the statement that swaps the names of two tables, with no moment at which either is missing.
func Exchange(a, b tailrace.Name) string {
	return "EXCHANGE TABLES " + chconn.QuoteName(a) + " AND " + chconn.QuoteName(b)
}
