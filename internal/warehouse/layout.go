package warehouse

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
)

// layoutOf returns the options of a table or of a history.
func (s *Sink) layoutOf(schema *tailrace.Schema) rules.Layout {
	if !isHistory(schema) {
		return s.Layout(schema.Name)
	}
	name, _ := HistoryOf(schema.Name)
	of := s.Layout(name)
	layout := rules.Layout{Types: of.Types, ClampDates: of.ClampDates, Codecs: of.Codecs, Final: of.Final}
	if of.History != nil {
		layout.Tiering = of.History.Tiering
	}
	if layout.Tiering.ColdAfter > 0 {
		layout.Tiering.Column = validToColumn
	}
	return layout
}

var settingName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// checkLayout returns what is wrong with some options, whichever table has them.
func checkLayout(l rules.Layout) (problems []error) {
	for name := range l.Settings {
		if !settingName.MatchString(name) {
			problems = append(problems, fmt.Errorf("%q is not the name of a MergeTree setting", name))
		}
	}
	for column, text := range l.Types {
		if _, ok := parseType(text); !ok {
			problems = append(problems, fmt.Errorf("column %q: %w", column, errType(text)))
		}
	}
	for name, text := range l.Indexes {
		if name == "" || name[0] == '$' || !typedIndex.MatchString(text) || !enclosed(text, false) {
			problems = append(problems, fmt.Errorf("the index %q needs a name that does not start with $, one expression and a type, "+
				"as in by_email: 'email TYPE bloom_filter'", name))
		}
	}
	for column, text := range l.Codecs {
		if text == "" || !enclosed(text, true) {
			problems = append(problems, fmt.Errorf("column %q needs a list of codecs, as in 'Delta, ZSTD(3)'", column))
		}
	}
	if err := l.Tiering.Check(l.Settings); err != nil {
		problems = append(problems, fmt.Errorf("tiering: %w", err))
	}
	if err := l.History.Check(); err != nil {
		problems = append(problems, fmt.Errorf("history: %w", err))
	}
	if !enclosed(l.PartitionBy, true) {
		problems = append(problems, errors.New("partition_by must be one expression, with its brackets and quotes closed"))
	}
	return problems
}

var typedIndex = regexp.MustCompile(`(?is)\S\s+TYPE\s+\w`)

// enclosed reports whether SQL closes what it opens, and has no end of a statement and no comment. Unless it may be a
// list, it must have no comma outside brackets.
func enclosed(sql string, list bool) bool {
	depth, quote := 0, byte(0)
	for i := 0; i < len(sql) && depth >= 0; i++ {
		switch c, pair := sql[i], sql[i:min(i+2, len(sql))]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '\'' || c == '"' || c == '`':
			quote = c
		case c == '(' || c == '[':
			depth++
		case c == ')' || c == ']':
			depth--
		case c == ';' || c == '#' || c == '$' || pair == "--" || pair == "/*" || pair == "//", c == ',' && depth == 0 && !list:
			return false
		}
	}
	return depth == 0 && quote == 0
}
