// Package kafkasource reads changes from Kafka, through the protocol of package flow.
//
// Partitions pass a schema change at different times, and a repeat brings an old schema back. Our messages say which
// schema is the newer and which column is which, so any order gives the same table. Others do not, so the reader merges
// the partitions of a topic by the source's own position. That also finds a TRUNCATE its place, and follows a key that
// has moved when partitions were added.
//
// The version of such a message counts the offsets of all its topic's partitions that lie before it in that order. A replay
// must not count fewer, or a later change could lose to what the crashed run wrote. It would if it put a message first that
// had come too late for that, so a batch ends once a partition that it has passed over as empty has more.
//
// A copy reads a topic again from its start, with all of its tables. That is exact only while retention has removed
// nothing that they were read from.
package kafkasource

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/kafka"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/sql/shape"
	"github.com/tailrace-io/tailrace/internal/state/flow"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// Config describes a source.
type Config struct {
	Name      string            `json:"name"`
	Progress  tailrace.Progress `json:"progress"`
	Endpoint  endpoint.Endpoint `json:"endpoint"`
	Topics    []string          `json:"topics"`
	Selection rules.Selection   `json:"selection"`
	Format    string            `json:"format"`
	Registry  kafka.Registry    `json:"registry,omitzero"`
	// DecimalStrings says how declared decimals come where there is no schema.
	DecimalStrings bool `json:"decimal_strings,omitempty"`
	// Latest starts at the end of the topics that exist when the source first runs.
	Latest bool `json:"latest,omitempty"`
	// Declared goes by the names in the messages.
	Declared []rules.PerTable[formats.Declared] `json:"declared,omitempty"`
	// Shapes go by the names after routing.
	Shapes []rules.PerTable[rules.Shape] `json:"shapes,omitempty"`
	Zone   string                        `json:"zone,omitempty"`
	// NewServer is the ID of a cluster that may take the place of another.
	NewServer string `json:"new_server,omitempty"`
	// Skip lists the places, as topic:partition:offset, at which to go on rather than stop.
	Skip []string `json:"skip,omitempty"`
}

// Source is a checked [Config].
type Source struct {
	Config
	*rules.Matcher
	// Reads reports whether a topic is one of the source's.
	Reads    func(topic string) bool
	declared func(tailrace.Name) formats.Declared
	shape    func(tailrace.Name) rules.Shape
}

var place = regexp.MustCompile(`^[\w.-]+:(\d+|copy):\d+$`)

// checkPlace returns an error if text is not topic:partition:offset.
func checkPlace(text string) error {
	if !place.MatchString(text) {
		return errors.New("a place to skip is written as topic:partition:offset, as in shop.orders:0:42")
	}
	return nil
}

// Compile reports all problems together.
func (c Config) Compile() (*Source, error) {
	s, problems := &Source{Config: c}, make([]error, 4)
	s.Reads, problems[0] = CompileTopics(c.Topics)
	s.Matcher, problems[1] = c.Selection.Compile()
	s.declared, problems[2] = rules.CompilePerTable(c.Declared)
	s.shape, problems[3] = rules.CompilePerTable(c.Shapes)
	for _, entry := range c.Shapes {
		problems = append(problems, shape.Validate(entry.Options))
	}
	for _, entry := range c.Declared {
		for _, text := range entry.Options.Types {
			_, err := formats.ParseType(text)
			problems = append(problems, err)
		}
	}
	for _, text := range c.Skip {
		problems = append(problems, checkPlace(text))
	}
	if c.Selection.Merges() {
		problems = append(problems, errMerge)
	}
	if err := errors.Join(append(problems, kafka.CheckFormat(c.Format, c.Registry.Scheme != ""))...); err != nil {
		return nil, fmt.Errorf("source %s: %w", c.Name, err)
	}
	return s, nil
}

// errMerge refuses a route that merges. A merged table gives its rows new versions when it is altered.
var errMerge = errors.New("the tables of a Kafka source cannot be merged: remove merge")

// Open returns a source that reads Kafka.
func Open(c Config) (*flow.Source, error) {
	s, err := c.Compile()
	if err != nil {
		return nil, err
	}
	return flow.NewSource(c.Progress, c.Name, func(_ context.Context, _ *progress.Store, start flow.Start) (flow.Reader, error) {
		return newReader(s, start)
	})
}

// CompileTopics returns a function that reports whether a topic matches one of some globs or /regular expressions/.
func CompileTopics(patterns []string) (func(topic string) bool, error) {
	var (
		matchers []func(string) bool
		problems []error
	)
	if len(patterns) == 0 {
		return nil, errors.New("no topics are selected: name some, as in shop.*")
	}
	for _, pattern := range patterns {
		_, err := path.Match(pattern, "")
		match := func(topic string) bool { matched, _ := path.Match(pattern, topic); return matched }
		if len(pattern) > 2 && pattern[0] == '/' && pattern[len(pattern)-1] == '/' {
			var re *regexp.Regexp
			re, err = regexp.Compile("^(?:" + pattern[1:len(pattern)-1] + ")$")
			match = re.MatchString
		} else if strings.ContainsAny(pattern, " ,/:") {
			err = errors.New("no topic has a space, a comma, a colon or a slash in its name")
		}
		matchers = append(matchers, match)
		if err != nil {
			problems = append(problems, fmt.Errorf("the pattern of topics is neither a glob nor a /regular expression/: %w", err))
		}
	}
	return func(topic string) bool {
		return slices.ContainsFunc(matchers, func(match func(string) bool) bool { return match(topic) })
	}, errors.Join(problems...)
}
