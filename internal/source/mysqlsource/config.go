// Package mysqlsource turns a MySQL binlog into batches, and decides what happens to each table along it.
//
// # Why the result is exact
//
// All that the reader knows (the position, each table's definition and state, prepared XA transactions) travels with
// its batches and is recorded by the sink. After any fault it starts again from that record, at a transaction
// boundary, and since versions are counted from the bytes of the log it repeats the same numbers.
//
// A definition read from the server is today's, while the reader may be far behind. So such a table is muted: the
// transactions up to a mark taken just before the definition are passed over, and its copy, which starts later,
// holds their effect. From the mark on, the definition is carried forward by the DDL in the log. DDL that touches a
// table during its copy starts the copy again, and a copy ends only when the reader has passed a position taken
// after its last range was read; so no row is ever published under a definition that was not its own.
//
// Whatever cannot be followed exactly makes the table be copied again, or stops it.
//
// # Where things are
//
// A [Stream] opens one session after another, and newSession shows a session's parts. Events go from transactions to
// rowEvents and statements, which fill the outbox and change the tableSet; ancestry, cascades and indirection add what
// the log leaves out. Between transactions inbox, copies, pages and repairs act on requests, and watch and audit check
// the log against the server.
//
// go-mysql's canal is not used, since it reads old rows with today's definitions.
package mysqlsource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/mysql/binlog"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/sql/shape"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

const (
	defaultHeartbeat  = 5 * time.Second
	defaultBatchBytes = 8 << 20
	// backlogBytes is shared by a process's sources. Where no size is given, their batches grow to that while a consumer is busy.
	backlogBytes = 32 << 20
)

// Config describes one source. It travels with a job as JSON.
type Config struct {
	Name       string                        `json:"name"`
	Endpoint   endpoint.Endpoint             `json:"endpoint"`
	Progress   tailrace.Progress             `json:"progress"`
	Selection  rules.Selection               `json:"selection"`
	Shapes     []rules.PerTable[rules.Shape] `json:"shapes,omitempty"`
	Zone       string                        `json:"zone,omitempty"`
	Start      rules.Bound                   `json:"start"`
	Stop       rules.Bound                   `json:"stop"`
	Copy       rules.Copy                    `json:"copy"`
	SchemaFile string                        `json:"schema_file,omitempty"`
	Heartbeat  time.Duration                 `json:"heartbeat,omitempty"`
	BatchBytes int                           `json:"batch_bytes,omitempty"`
	// BatchGrows says that no size was given.
	BatchGrows bool   `json:"batch_grows,omitempty"`
	ServerID   uint32 `json:"server_id,omitempty"`
	// IgnoreCascades leaves the rows that foreign keys change as they are.
	IgnoreCascades bool `json:"ignore_cascades,omitempty"`
	// NewServer is the identity of a server that may take the place of an unrelated one.
	NewServer     string `json:"new_server,omitempty"`
	AcceptFilters bool   `json:"accept_filters,omitempty"`
	// Changes says that the reader gives single changes to a user's DoFns, which can take no second copy.
	Changes bool `json:"changes,omitempty"`
	// NeedsTables refuses a first start at which a pattern matches no table.
	NeedsTables bool `json:"needs_tables,omitempty"`
}

// Source is a Config that has been checked, with its defaults filled in.
type Source struct {
	Config
	*rules.Matcher
	Location *time.Location
	// Shape gives the options of a table, by its name at the source.
	Shape func(tailrace.Name) rules.Shape
	// newPager is set where tables are copied inline.
	newPager func(context.Context, *Source) Pager
}

// Compile checks a configuration, and reports all of its problems together.
func (c Config) Compile() (*Source, error) {
	c.Copy, c.Zone = c.Copy.WithDefaults(), cmp.Or(c.Zone, "UTC")
	c.Heartbeat = cmp.Or(c.Heartbeat, defaultHeartbeat)
	if c.BatchBytes == 0 {
		c.BatchBytes, c.BatchGrows = defaultBatchBytes, true
	}
	if c.Start.Mode == "" {
		c.Start.Mode = rules.Initial
		if c.Files() {
			c.Start.Mode = rules.Earliest
		}
	}
	s, problems := &Source{Config: c}, make([]error, 5)
	s.Matcher, problems[0] = c.Selection.Compile()
	s.Shape, problems[1] = s.CompileShapes(c.Shapes)
	s.Location, problems[2] = time.LoadLocation(c.Zone)
	_, problems[3] = binlog.ParseSet(c.Start.GTID)
	_, problems[4] = binlog.ParseSet(c.Stop.GTID)
	for _, entry := range c.Shapes {
		if err := shape.Validate(entry.Options); err != nil {
			problems = append(problems, fmt.Errorf("table %s: %w", entry.Pattern, err))
		}
	}
	if c.Files() && (c.Start.Mode == rules.Initial || c.Start.Mode == rules.Latest) {
		problems = append(problems, fmt.Errorf("binlog files have no start %q; use earliest, a GTID set, a file or a time", c.Start.Mode))
	}
	if c.Heartbeat < 0 || c.BatchBytes < 0 || c.Copy.Parallelism < 0 || c.Copy.RowsPerSecond < 0 || c.Copy.RangeRows < 0 {
		problems = append(problems, errors.New("a limit is negative; leave it 0 for its default"))
	}
	if err := errors.Join(problems...); err != nil {
		return nil, fmt.Errorf("source %s: %w", c.Name, err)
	}
	return s, nil
}

// Files reports whether the source is binlog files, with no server to ask.
func (c Config) Files() bool { return c.Endpoint.Scheme == endpoint.File }

// Selects reports whether a table is replicated.
func (s *Source) Selects(origin tailrace.Name) bool {
	_, _, ok := s.Route(origin)
	return ok
}

// Plan returns how a table's rows are shaped for its destination.
func (s *Source) Plan(def *catalog.Table) (*shape.Plan, error) {
	if def.Problem != "" {
		return nil, errors.New(def.Problem)
	}
	to, merged, _ := s.Route(def.Name)
	return shape.Compile(def, to, merged, s.Shape(def.Name), s.Location)
}

// options sums up all but its name that decides what a table's rows look like at the destination.
func (s *Source) options(origin tailrace.Name) string {
	_, merged, _ := s.Route(origin)
	return optionsDigest(merged, s.Shape(origin), s.Zone)
}

// Outdated reports whether a recorded table now has another route or other options.
func (s *Source) Outdated(t *Table) bool {
	target, _, _ := s.Route(t.Origin)
	return target != t.Target || t.Options != s.options(t.Origin)
}

// Digest sums up which tables are replicated, and how.
func (s *Source) Digest() string { return progress.Digest(s.Selection, s.Shapes, s.Zone) }

// Selected returns those of the tables that are replicated.
func (s *Source) Selected(all []tailrace.Name) []tailrace.Name {
	return slices.DeleteFunc(slices.Clone(all), func(name tailrace.Name) bool { return !s.Selects(name) })
}
