package check

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strconv"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/clickhouse/storage"
	"github.com/tailrace-io/tailrace/internal/state/finding"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// tiered reports whether the configuration names a storage policy.
func (w *warehouseCheck) tiered() bool {
	return slices.ContainsFunc(w.config.Layouts, func(e rules.PerTable[rules.Layout]) bool {
		return e.Options.Tiering.Policy != "" || e.Options.History != nil && e.Options.History.Tiering.Policy != ""
	}) ||
		slices.ContainsFunc(w.config.Changelogs, func(e rules.PerTable[rules.Changelog]) bool { return e.Options.Tiering.Policy != "" })
}

func (w *warehouseCheck) checkPolicies(ctx context.Context, p *control.Pipeline) error {
	ctx, cancel := context.WithTimeout(ctx, finding.Patience)
	defer cancel()
	lacking, err := p.Sink.CheckPolicies(ctx, p.Store.Cluster)
	for _, problem := range lacking {
		if w.config.Warehouse.Embedded {
			w.Problem("%v; the embedded engine gets the policy %q and its volume %q from warehouse.cold_storage, when it next starts",
				problem, storage.PolicyName, storage.ColdVolume)
		} else {
			w.Problem("%v", problem)
		}
	}
	if proto.Error(chconn.Code(err)) == proto.ErrAccessDenied {
		return nil // the check of the grants gives the remedy
	}
	return err
}

// checkLayouts checks storage policies, and has the server judge partition_by, settings, indexes and codecs, on temporary tables that end
// with their session.
func (w *warehouseCheck) checkLayouts(ctx context.Context, tables []*table) (err error) {
	var trials []*table
	seen := map[string]bool{}
	for _, t := range tables {
		if s := t.storage; s != nil && (s.Layout.PartitionBy != "" || len(s.Layout.Settings)+len(s.Layout.Indexes)+len(s.Layout.Codecs) > 0) && !seen[progress.Digest(trialTable(s))] {
			trials, seen[progress.Digest(trialTable(s))] = append(trials, t), true
		}
	}
	if len(trials) == 0 && !w.tiered() {
		return nil
	}
	p := w.pipeline
	if p == nil {
		scratch := *w.config
		scratch.Warehouse.TCPPort, scratch.Warehouse.HTTPPort = 0, 0
		if scratch.DataDir, err = os.MkdirTemp("", "tailrace-check-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(scratch.DataDir)) }()
		if p, err = w.embedded.Open(ctx, &scratch); err != nil {
			return err
		}
		defer p.Close()
	}
	if err := w.checkPolicies(ctx, p); err != nil {
		return err
	}
	pool := p.Store.Cluster.Server(p.Store.Pool.Address())
	defer pool.Close()
	for i, t := range trials {
		attempt, cancel := context.WithTimeout(ctx, finding.Patience)
		err := pool.Exec(attempt, "", "CREATE TEMPORARY TABLE trial_"+strconv.Itoa(i)+" "+trialTable(t.storage).Definition())
		cancel()
		switch code := proto.Error(chconn.Code(err)); {
		case code == proto.ErrAccessDenied:
			w.Warn("partition_by, settings, indexes and codecs were not checked; for that, run GRANT CREATE ARBITRARY TEMPORARY TABLE ON *.* TO %s",
				chconn.Quote(p.Store.Place.Warehouse.User))
			return nil
		case code != 0:
			w.Add(finding.Problem, t.Target.String(), "%v; correct its partition_by, settings, indexes or codecs", err)
		case err != nil:
			return err
		}
	}
	return nil
}

func trialTable(s *warehouse.Storage) chddl.Table {
	columns := chconn.List(s.Columns(), func(c warehouse.Column) string {
		if codec := s.Codec(c.Name); codec != "" {
			return chconn.Quote(c.Stored) + " " + c.Type.String() + " CODEC(" + codec + ")"
		}
		return chconn.Quote(c.Stored) + " " + c.Type.String()
	})
	for _, name := range slices.Sorted(maps.Keys(s.Layout.Indexes)) {
		columns += ", INDEX " + chconn.Quote(name) + " " + s.Layout.Indexes[name]
	}
	settings, partition := map[string]string{"allow_nullable_key": "1"}, "tuple()"
	for name, value := range s.Layout.Settings {
		settings[name] = chconn.Literal(value)
	}
	if s.Layout.PartitionBy != "" {
		partition = s.Layout.PartitionBy
	}
	if s.Member != "" {
		columns += ", " + warehouse.MemberColumn + " String"
	}
	return chddl.Table{
		Columns: columns + ", " + warehouse.VersionColumn + " UInt64", Replacing: true, Version: warehouse.VersionColumn,
		PartitionBy: "(" + partition + ")", OrderBy: warehouse.VersionColumn, Settings: settings,
	}
}
