package check

import (
	"context"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/source"
	"github.com/tailrace-io/tailrace/internal/state/finding"
)

const unknownOffline = "its tables are not known without a server, so the layers that read them are checked only for their syntax"

// Offline checks a configuration against the tables that its files declare, with no server.
func Offline(ctx context.Context, c *config.Config) (*Report, error) {
	surveys, err := surveyOffline(ctx, c)
	if err != nil {
		return nil, err
	}
	sink, err := control.CompileSink(c)
	if err != nil {
		return nil, err
	}
	report, options, layers := &Report{}, &finding.Part{Name: "tables"}, &finding.Part{Name: "layers"}
	for _, s := range surveys {
		report.Parts = append(report.Parts, s.Part)
	}
	for _, peer := range c.Peers {
		part := &finding.Part{Name: "source " + peer.Name}
		part.Warn(unknownOffline)
		report.Parts = append(report.Parts, part)
	}
	tables, listed := gather(surveys)
	derived, planned := checkLayers(layers, c, tables, listed, nil)
	tables, report.Layers = append(tables, derived...), planned
	checkTables(options, c, sink, tables)
	checkEntries(options, c, tables, nil, listed)
	for _, o := range newOutputChecks(c, surveys, tables) {
		if listed && len(c.Peers) == 0 {
			o.checkFrom()
		}
		report.Parts = append(report.Parts, o.Part)
	}
	report.addOwn(c, options, layers)
	return report, nil
}

// Declaration has the tables that a configuration's files declare, by their names in the warehouse.
type Declaration struct {
	Schemas map[tailrace.Name]*tailrace.Schema
	Indexes []catalog.Unique
	// Problems says why there are no more.
	Problems []string
}

// Declared reads the files that declare tables.
func Declared(ctx context.Context, c *config.Config) (d Declaration, _ error) {
	surveys, err := surveyOffline(ctx, c)
	for _, s := range surveys {
		for _, f := range s.Findings {
			if f.Severity == finding.Problem {
				d.Problems = append(d.Problems, s.Name+": "+f.String())
			}
		}
	}
	tables, _ := gather(surveys)
	d.Schemas, d.Indexes = inputsOf(tables)
	return d, err
}

func surveyOffline(ctx context.Context, c *config.Config) ([]*survey, error) {
	sources, err := c.CompileSources(tailrace.Progress{})
	if err != nil {
		return nil, err
	}
	surveys := newSurveys(c, sources)
	for _, s := range surveys {
		if declarer, ok := s.of.Driver.(source.Declarer); ok {
			declarer.SurveyOffline(ctx, &s.Survey)
			s.checkExcludes()
		} else {
			s.Warn(unknownOffline)
		}
	}
	return surveys, nil
}
