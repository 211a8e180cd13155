package check

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/storage"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// privileges are those that the writer needs on its own database, and on each that it fills.
var privileges = []string{
	"SELECT", "INSERT", "ALTER TABLE", "CREATE DATABASE", "CREATE TABLE", "CREATE VIEW", "DROP TABLE", "DROP VIEW", "TRUNCATE",
}

func (w *warehouseCheck) checkGrants(ctx context.Context, tables []*table) error {
	if w.config.Warehouse.Embedded {
		return nil
	}
	needs := map[string][]string{
		"system.processes": {"SELECT"}, "system.numbers": {"SELECT"}, chconn.Quote(progress.Database) + ".*": privileges,
		"ReplacingMergeTree": {"TABLE ENGINE"},
	}
	for _, t := range tables {
		if w.pipeline.Sink.Changelog(t.Target).Enabled {
			needs["MergeTree"], needs["Merge"] = []string{"TABLE ENGINE"}, []string{"TABLE ENGINE"}
		}
		needs[chconn.Quote(t.Target.Database)+".*"] = privileges
	}
	if w.tiered() {
		needs["system.storage_policies"] = []string{"SELECT"}
	}
	shards := w.pipeline.Store.Cluster
	if shape, _ := shards.Shape(ctx); shards.Name() != "" { // which is known by now
		addClusterGrants(needs, shape)
	}
	for _, address := range w.servers {
		g := &grantCheck{warehouseCheck: w, server: shards.Server(address)}
		if shards.Name() != "" {
			g.at = " at " + address
		}
		err := g.check(ctx, needs)
		g.server.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *warehouseCheck) user() string { return chconn.Quote(w.pipeline.Store.Place.Warehouse.User) }

// grantCheck asks one server.
type grantCheck struct {
	*warehouseCheck
	server *chconn.Pool
	// at names it, where there are several.
	at string
}

func (w *grantCheck) check(ctx context.Context, needs map[string][]string) error {
	for _, on := range slices.Sorted(maps.Keys(needs)) {
		missing, err := w.lacks(ctx, needs[on], on)
		if proto.Error(chconn.Code(err)) == proto.ErrSyntaxError {
			w.Warn("this version of ClickHouse has no CHECK GRANT, so the user's privileges were not checked")
			return nil
		} else if err != nil {
			return err
		}
		if len(missing) > 0 {
			w.Problem("the user lacks privileges%s; run GRANT %s ON %s TO %s", w.at, strings.Join(missing, ", "), on, w.user())
		}
	}
	return w.checkUpkeepGrants(ctx, needs)
}

// checkUpkeepGrants warns of the privileges that replication can do without, given those that it needs.
func (w *grantCheck) checkUpkeepGrants(ctx context.Context, needs map[string][]string) error {
	var grants []string
	wants := map[string][]string{}
	for _, table := range slices.Concat(storage.SystemTables, []string{"data_skipping_indices", "row_policies"}) {
		wants["system."+table] = []string{"SELECT"}
	}
	for on := range needs {
		delete(wants, on)
		if strings.HasSuffix(on, "`.*") {
			wants[on] = []string{"OPTIMIZE"}
		}
	}
	for _, on := range slices.Sorted(maps.Keys(wants)) {
		missing, err := w.lacks(ctx, wants[on], on)
		if err != nil {
			return err
		} else if len(missing) > 0 {
			grants = append(grants, missing[0]+" ON "+on)
		}
	}
	if len(grants) > 0 {
		w.Warn("the user lacks privileges%s to watch and merge parts, to drop tombstones, or to see your own indexes and row policies; run GRANT %s TO %s",
			w.at, strings.Join(grants, ", "), w.user())
	}
	return nil
}

// lacks returns those of some privileges that the user does not have, asking once where it has them all.
func (w *grantCheck) lacks(ctx context.Context, wanted []string, on string) ([]string, error) {
	var result proto.ColUInt8
	granted := false
	err := w.server.Do(ctx, ch.Query{
		Body: "CHECK GRANT " + strings.Join(wanted, ", ") + " ON " + on, Result: proto.Results{{Data: &result}},
		OnResult: func(context.Context, proto.Block) error {
			granted = granted || slices.Contains(result, 1)
			return nil
		},
	})
	if err != nil || granted {
		return nil, err
	} else if len(wanted) == 1 {
		return wanted, nil
	}
	first, err := w.lacks(ctx, wanted[:1], on)
	if err != nil {
		return nil, err
	}
	rest, err := w.lacks(ctx, wanted[1:], on)
	return slices.Concat(first, rest), err
}
