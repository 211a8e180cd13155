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

// grant is a privilege on a table, a database or an engine.
type grant struct{ privilege, on string }

func (g grant) String() string { return g.privilege + " ON " + g.on }

func (w *grantCheck) check(ctx context.Context, needs map[string][]string) error {
	objects := slices.Sorted(maps.Keys(needs))
	var needed []grant
	for _, on := range objects {
		for _, privilege := range needs[on] {
			needed = append(needed, grant{privilege, on})
		}
	}
	lacking, err := w.lacks(ctx, needed)
	if proto.Error(chconn.Code(err)) == proto.ErrSyntaxError {
		w.Warn("this version of ClickHouse has no CHECK GRANT, so the user's privileges were not checked")
		return nil
	} else if err != nil {
		return err
	}
	missing := map[string][]string{}
	for _, g := range lacking {
		missing[g.on] = append(missing[g.on], g.privilege)
	}
	for _, on := range slices.Sorted(maps.Keys(missing)) {
		w.Problem("the user lacks privileges%s; run GRANT %s ON %s TO %s", w.at, strings.Join(missing[on], ", "), on, w.user())
	}
	return w.checkUpkeepGrants(ctx, objects)
}

// checkUpkeepGrants warns of the privileges that replication can do without, given the objects that it needs.
func (w *grantCheck) checkUpkeepGrants(ctx context.Context, objects []string) error {
	var wanted []grant
	for _, on := range objects {
		if strings.HasSuffix(on, "`.*") {
			wanted = append(wanted, grant{"OPTIMIZE", on})
		}
	}
	for _, table := range slices.Sorted(slices.Values(slices.Concat(storage.SystemTables, []string{"data_skipping_indices", "row_policies"}))) {
		if on := "system." + table; !slices.Contains(objects, on) {
			wanted = append(wanted, grant{"SELECT", on})
		}
	}
	lacking, err := w.lacks(ctx, wanted)
	if len(lacking) > 0 {
		w.Warn("the user lacks privileges%s to watch and merge parts, to drop tombstones, or to see your own indexes and row policies; run GRANT %s TO %s",
			w.at, chconn.List(lacking, grant.String), w.user())
	}
	return err
}

// lacks returns those of some grants that the user does not have, asking once where it has them all.
func (w *grantCheck) lacks(ctx context.Context, wanted []grant) ([]grant, error) {
	if granted, err := w.has(ctx, wanted); err != nil || granted {
		return nil, err
	} else if len(wanted) == 1 {
		return wanted, nil
	}
	first, err := w.lacks(ctx, wanted[:len(wanted)/2])
	if err != nil {
		return nil, err
	}
	rest, err := w.lacks(ctx, wanted[len(wanted)/2:])
	return slices.Concat(first, rest), err
}

func (w *grantCheck) has(ctx context.Context, all []grant) (granted bool, _ error) {
	var result proto.ColUInt8
	err := w.server.Do(ctx, ch.Query{
		Body: "CHECK GRANT " + chconn.List(all, grant.String), Result: proto.Results{{Data: &result}},
		OnResult: func(context.Context, proto.Block) error {
			granted = granted || slices.Contains(result, 1)
			return nil
		},
	})
	return granted, err
}
