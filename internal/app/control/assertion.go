package control

import (
	"context"
	"fmt"
	"strconv"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/warehouse/layer"
)

// The rows that an assertion shows, and the characters of each.
const (
	exampleRows   = 3
	exampleLength = 300
)

// The verdicts on an assertion. That it Holds is said only while its layer is live.
const (
	Holds   = "holds"
	Fails   = "fails"
	Unknown = "unknown"
)

// Assertion is the state of a layer that is to stay empty.
type Assertion struct {
	// Claim says in words what is asserted.
	Claim   string `json:"claim"`
	Verdict string `json:"verdict"`
	// Rows counts those that break it, and Examples has the first of them, as JSON that may be cut short.
	Rows     uint64   `json:"rows"`
	Examples []string `json:"examples"`
}

// String describes one that fails.
func (a *Assertion) String() string {
	return fmt.Sprintf("it is not so that %s; rows that break this: %d, such as %s", a.Claim, a.Rows, a.Examples)
}

// breach is what the table of an assertion held after some number of changes and builds.
type breach struct {
	version  [2]uint64
	rows     uint64
	examples []string
}

func (p *Pipeline) addAssertions(ctx context.Context, s *Status) error {
	for i, l := range p.Config.Layers {
		if l.Asserts == "" {
			continue
		}
		status := &s.Layers[i]
		status.Assertion = &Assertion{Claim: l.Asserts, Verdict: Unknown, Examples: []string{}}
		if status.view == (tailrace.Name{}) || status.Step == 0 || status.State == string(layer.Building) {
			continue
		}
		switch found, err := p.breach(ctx, status); {
		case chconn.Missing(err): // a build has just taken the view away
		case err != nil:
			return fmt.Errorf("read the rows of %s: %w", l.Name, err)
		case found.rows > 0:
			status.Assertion = &Assertion{l.Asserts, Fails, found.rows, found.examples}
		case status.State == string(layer.Live):
			status.Assertion.Verdict = Holds
		}
	}
	return nil
}

func (p *Pipeline) breach(ctx context.Context, l *LayerStatus) (breach, error) {
	found := breach{version: [2]uint64{l.Changes, uint64(l.Builds)}}
	if known, ok := p.breaches.Load(l.Name); ok && known.(breach).version == found.version {
		return known.(breach), nil
	}
	rows, err := p.Store.Pool.Query(ctx, fmt.Sprintf("SELECT toString((SELECT count() FROM %s)), "+
		"leftUTF8(toValidUTF8(formatRowNoNewline('JSONEachRow', *)), %d) FROM %[1]s LIMIT %[3]d", chconn.QuoteName(l.view), exampleLength, exampleRows))
	if err != nil {
		return found, err
	}
	for _, row := range rows {
		count, _ := strconv.ParseUint(row[0], 10, 64) // the server wrote it
		found.rows, found.examples = max(count, uint64(len(rows))), append(found.examples, row[1])
	}
	if l.State == string(layer.Live) {
		p.breaches.Store(l.Name, found)
	}
	return found, nil
}
