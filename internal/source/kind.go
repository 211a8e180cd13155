// Package source is what the program asks of a kind of source.
//
// A kind is a package beside this file, which exports a [Kind], and a line in internal/app/config/kinds.go. It reads its
// own keys into [Options], and those compile to a [Driver]. Building the job, check, status, wait, resync and the monitor
// reach a source only through that. It knows neither Beam, nor the warehouse, nor the package config.
//
// Comparing a table with its source takes both sides, so a kind that can be verified also has a line in the package verify.
package source

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/state/hidden"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// Kind is a system that changes can be read from.
type Kind struct {
	// Title names the system in messages.
	Title string
	// Schemes are those of its URLs. A url that starts with the first chooses the kind.
	Schemes []string
	// Read fills a Config, which has its name, from a source's section.
	Read func(v Section, c *Config)
	// Shorthand fills one that has its URL too, for tailrace run --source, or says why that takes a file.
	Shorthand func(c *Config) error
	// Readers opens each [Branch], by the name of its reader, which no other kind may have.
	Readers map[string]func(config []byte) (Reader, error)
	// Refused reports whether a server has turned the account down, which waiting does not cure.
	Refused func(error) bool
	Listing Listing
	// GTIDs says that its sources can be waited for by one.
	GTIDs bool
}

// Listing says how the tables of a kind of source become known.
type Listing int

// The listings.
const (
	// Unlisted tables are known only from their changes. They cannot be compared with their source.
	Unlisted Listing = iota
	// Growing tables are listed by their server, and more appear with their first rows.
	Growing
	// Defined tables are listed by their server, and only DDL adds one.
	Defined
)

// Config is what a file says of a source. With no warehouse, each output has a copy with another Name, Selection, Start
// and Copy.
type Config struct {
	Name string
	Kind *Kind
	// Server's URL keeps its ${VAR} references.
	Server    tailrace.Server
	Selection rules.Selection
	Start     rules.Bound
	Copy      rules.Copy
	// Transforms are applied in turn to what the source gives.
	Transforms []string
	// Logged has the patterns of those of its tables that always have a changelog.
	Logged []string
	// NewServer has no key. It is the identity of the server that run --new-source has accepted.
	NewServer string
	Options   Options
}

// Options are the settings that only one kind has.
type Options interface {
	// Compile reports all problems together, without connecting. It is given all of the Source but its Driver.
	Compile(s *Source) (Driver, error)
	// Hides returns what keeps tables, columns and rows from passing.
	Hides(selection rules.Selection, shapes []rules.PerTable[rules.Shape]) hidden.Rules
}

// Companions are [Options] that name further servers, whose passwords workers must find too.
type Companions interface {
	Endpoints() []endpoint.Endpoint
}

// Env is what the sources of a pipeline share.
type Env struct {
	// Progress is set only for a source that is to be read.
	Progress tailrace.Progress
	Shapes   []rules.PerTable[rules.Shape]
	Zone     string
}

// Source is a [Config] that has been checked.
type Source struct {
	Config
	Env
	Endpoint endpoint.Endpoint
	Driver
}

// Locate returns the source's server.
func (c Config) Locate() (endpoint.Endpoint, error) {
	return endpoint.Parse(c.Server, c.Kind.Schemes...)
}

// Compile checks a source, without connecting to anything.
func (c Config) Compile(env Env) (_ *Source, err error) {
	s := &Source{Config: c, Env: env}
	if s.Endpoint, err = c.Locate(); err != nil {
		return nil, fmt.Errorf("source %s: %w", c.Name, err)
	}
	if s.Driver, err = c.Options.Compile(s); err != nil {
		return nil, err
	}
	return s, nil
}

// Lodge gives the pipeline's store to each of some sources that is a [Lodger].
func Lodge(sources []*Source, store *progress.Store) {
	for _, s := range sources {
		if lodger, ok := s.Driver.(Lodger); ok {
			lodger.Lodge(store)
		}
	}
}

// Driver is the part of a source that knows its system. Its methods may be called side by side.
type Driver interface {
	// Route reports whether a table is selected, and if so its name at the destination.
	Route(origin tailrace.Name) (target tailrace.Name, selected bool)
	// Branches returns those that a job has for the source.
	Branches() []Branch
	// Survey asks the server what would keep the source from running, and which tables it has.
	Survey(ctx context.Context, into *Survey)
	// Recall adds what the source's checkpoint says to what any stream records.
	Recall(view *progress.View, into *Recorded) error
	// Goal asks the server how far it has committed. A GTID, for a kind that has them, takes the place of that.
	Goal(ctx context.Context, gtid string) (*Goal, error)
}

// Successor is a [Driver] whose address may come to lead to another server.
type Successor interface {
	// Identity returns that of the server, for [Config.NewServer].
	Identity(ctx context.Context) (string, error)
	// CheckHistory returns a tablestate.ErrOtherServer if the server has nothing to do with the recorded progress.
	CheckHistory(ctx context.Context, view *progress.View) error
}

// Sizer is a [Driver] whose server can estimate how large its tables are.
type Sizer interface {
	Rows(ctx context.Context, origins []tailrace.Name) (map[tailrace.Name]uint64, error)
}

// Declarer is a [Driver] whose tables can be known without its server.
type Declarer interface {
	// SurveyOffline is [Driver.Survey] from files alone.
	SurveyOffline(ctx context.Context, into *Survey)
}

// Dumper is a [Declarer] that can write the file which it reads.
type Dumper interface {
	// SchemaFile returns that file's path, or "" if the configuration names none.
	SchemaFile() string
	// Dump returns what the file is to hold, and how many tables that defines.
	Dump(ctx context.Context) (text string, tables int, _ error)
}

// Lodger is a [Driver] whose server is the pipeline's own warehouse.
type Lodger interface {
	// Lodge gives it the way there, before it is asked for a survey or a goal.
	Lodge(store *progress.Store)
}

// Purger is a [Driver] whose server purges its log by age.
type Purger interface {
	// Retention returns the seconds for which the server keeps a file of its log after its last write. That is infinite
	// where it purges nothing by age, and 0 where it does not tell.
	Retention(ctx context.Context) (float64, error)
}

// Branch is one ordered stream of batches in a job.
type Branch struct {
	// Reader is a key of [Kind.Readers], which is given Config on a worker. Name is for logs and metrics.
	Reader, Name string
	Config       []byte
	// Ends says that it ends by itself, and needs no other branch for that.
	Ends bool
}

// Reader gives the batches of a branch, as package pump says.
type Reader interface {
	Next(ctx context.Context, wait time.Duration) (*tailrace.Batch, error)
	Close() error
}

// Opener adapts a constructor, whose configuration travels as JSON, for [Kind.Readers].
func Opener[C any, R Reader](open func(C) (R, error)) func(config []byte) (Reader, error) {
	return func(data []byte) (Reader, error) {
		var config C
		if err := json.Unmarshal(data, &config); err != nil {
			return nil, err
		}
		return open(config)
	}
}
