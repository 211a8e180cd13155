// Package warehouse writes batches to ClickHouse.
//
// # Why the result is exact
//
// Each table is a ReplacingMergeTree by version, so writing a row twice or late does no harm, and progress is recorded
// only after the rows before it have been acknowledged. DDL cannot be repeated as freely. So the writer first records
// the state that an event leads to, together with a journal of the tasks that lead there, and then carries them out.
// Each task may be repeated as long as no later one has touched its table, and the journal says which have run. After
// a crash the next writer finishes the journal before it writes a row.
//
// Every object that the writer makes says so in its comment, and it alters or drops no other.
package warehouse

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// Config describes a sink. It travels with a job as JSON.
type Config struct {
	Progress tailrace.Progress              `json:"progress"`
	Layouts  []rules.PerTable[rules.Layout] `json:"layouts,omitempty"`
	Zone     string                         `json:"zone,omitempty"`
	// Changelogs has the same patterns as Layouts. Logged has those of further tables that need a changelog.
	Changelogs []rules.PerTable[rules.Changelog] `json:"changelogs,omitempty"`
	Logged     []string                          `json:"logged,omitempty"`
	// Branch tells the sinks of a job apart.
	Branch string `json:"branch,omitempty"`
}

// Sink is a Config that has been checked.
type Sink struct {
	Config
	// Layout gives the options of a table, by its name.
	Layout func(tailrace.Name) rules.Layout
	// Changelog says whether and how a table's changes are kept, by its name.
	Changelog func(tailrace.Name) rules.Changelog
	// ownChangelog is what the table's own entry says of that.
	ownChangelog func(tailrace.Name) rules.Changelog
}

// Compile checks a configuration, and reports all of its problems together.
func (c Config) Compile() (*Sink, error) {
	c.Zone = cmp.Or(c.Zone, "UTC")
	s, problems := &Sink{Config: c}, make([]error, 5)
	s.Layout, problems[0] = rules.CompilePerTable(c.Layouts)
	_, problems[1] = time.LoadLocation(c.Zone)
	_, problems[2] = progress.LocateWarehouse(c.Progress)
	s.ownChangelog, problems[3] = rules.CompilePerTable(c.Changelogs)
	s.Changelog, problems[4] = s.compileChangelogs()
	for _, entry := range c.Layouts {
		for _, problem := range checkLayout(entry.Options) {
			problems = append(problems, fmt.Errorf("table %s: %w", entry.Pattern, problem))
		}
	}
	return s, errors.Join(problems...)
}

func (s *Sink) compileChangelogs() (func(tailrace.Name) rules.Changelog, error) {
	var read []rules.PerTable[bool]
	for _, pattern := range s.Logged {
		read = append(read, rules.PerTable[bool]{Pattern: pattern, Options: true})
	}
	for _, entry := range s.Changelogs {
		if o := entry.Options; o.Lifetime < 0 || o.Shards < 0 || o.Shards > rules.MaxShards {
			return nil, fmt.Errorf("table %s: a changelog needs a lifetime above 0, and 1 to %d shards", entry.Pattern, rules.MaxShards)
		} else if err := o.Tiering.CheckChangelog(o.WithDefaults().Lifetime); err != nil {
			return nil, fmt.Errorf("table %s: tiering of its changelog: %w", entry.Pattern, err)
		}
	}
	isRead, err := rules.CompilePerTable(read)
	return func(name tailrace.Name) rules.Changelog {
		log := s.ownChangelog(name).WithDefaults()
		log.Enabled = log.Enabled || isRead(name)
		if of, named := HistoryOf(name); named && s.Layout(of).History != nil { // which no wildcard stands for
			log.Enabled = slices.Contains(s.Logged, rules.Only(name))
		}
		return log
	}, err
}

// mendings rises when a writer has something to mend in what earlier releases stored. Until it has, nothing counts as current.
const mendings = 1

// Digest sums up how tables are stored.
func (s *Sink) Digest() string {
	return progress.Digest(mendings, s.Layouts, s.Zone, s.Changelogs, s.Logged)
}
