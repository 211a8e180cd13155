package check

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/storage"
	"github.com/tailrace-io/tailrace/internal/source"
	"github.com/tailrace-io/tailrace/internal/source/writtensource"
	"github.com/tailrace-io/tailrace/internal/state/finding"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// The oldest long-term release of ClickHouse with all of the statements and settings that the writer uses.
const oldestMajor, oldestMinor = 24, 3

// privileges are those that the writer needs on its own database, and on each that it fills.
var privileges = []string{
	"SELECT", "INSERT", "ALTER TABLE", "CREATE DATABASE", "CREATE TABLE", "CREATE VIEW", "DROP TABLE", "DROP VIEW", "TRUNCATE",
}

type warehouseCheck struct {
	*finding.Part
	config   *config.Config
	pipeline *control.Pipeline
	embedded Embedded
	// usable says that the warehouse can be asked about tables, or made.
	usable bool
	// begun names the sources that have progress.
	begun []string
}

func (w *warehouseCheck) checkServer(ctx context.Context) {
	if w.config.Warehouse.None {
		w.checkFolder(ctx)
		return
	}
	if w.pipeline == nil {
		w.checkEngine(ctx)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, finding.Patience)
	defer cancel()
	store := w.pipeline.Store
	rows, err := store.Pool.Query(ctx, "SELECT version(), toString(count()) FROM system.settings WHERE name = 'cloud_mode' AND value = '1'")
	if err != nil {
		w.Unreachable(store.Place.Warehouse, err)
		return
	}
	w.Summary = "ClickHouse " + rows[0][0] + " at " + store.Place.Warehouse.Address
	if w.config.Warehouse.Embedded {
		w.Summary = "ClickHouse " + rows[0][0] + ", embedded in " + w.config.DataDir
	}
	if engine := w.pipeline.Engine; engine != nil {
		if err := engine.CheckAccess(); err != nil {
			w.Problem("%v", err)
			return
		}
	}
	var major, minor int
	if _, err := fmt.Sscanf(rows[0][0], "%d.%d", &major, &minor); err != nil || major*100+minor < oldestMajor*100+oldestMinor {
		w.Problem("the server is too old; upgrade it to ClickHouse %d.%d or later", oldestMajor, oldestMinor)
		return
	}
	if rows[0][1] != "0" {
		w.Problem("ClickHouse Cloud replicates every table, and a replica may not show what was just written; use a single server")
		return
	}
	view, err := store.View(ctx, 0)
	if proto.Error(chconn.Code(err)) == proto.ErrAccessDenied {
		w.usable = true // and the check of the grants gives the remedy
		return
	} else if err != nil {
		w.Problem("%v", err)
		return
	}
	if err := warehouse.RefuseLater(ctx, store.Pool, w.config.Name); err != nil {
		w.Problem("%v", err)
		return
	}
	for _, name := range view.Streams() {
		if stream, _, err := view.Stream(name); err != nil {
			w.Problem("%v", err)
		} else if stream.Position.Version > 0 {
			w.begun = append(w.begun, name)
		}
	}
	w.usable = true
}

// checkEngine checks that the embedded warehouse could be made.
func (w *warehouseCheck) checkEngine(ctx context.Context) {
	w.Summary = "the embedded engine, which the first run sets up in " + w.config.DataDir
	if err := w.embedded.Installed(ctx); err != nil {
		w.Problem("%v", err)
	} else {
		w.usable = true
	}
	w.checkWritable(w.config.DataDir)
}

// checkWritable checks a folder, or the nearest of its parents that exists.
func (w *warehouseCheck) checkWritable(dir string) {
	info, err := os.Stat(dir)
	for errors.Is(err, fs.ErrNotExist) {
		dir = filepath.Dir(dir)
		info, err = os.Stat(dir)
	}
	if err == nil && !info.IsDir() {
		err = syscall.ENOTDIR
	} else if err == nil {
		const writeAndEnter = 0o3
		err = syscall.Access(dir, writeAndEnter)
	}
	if err != nil {
		w.Problem("cannot write to %s: %v; name another folder with data_dir", dir, err)
	}
}

func (w *warehouseCheck) checkTables(ctx context.Context, tables []*table) {
	if !w.usable {
		return
	}
	var err error
	if w.pipeline != nil {
		ctx, cancel := context.WithTimeout(ctx, finding.Patience)
		defer cancel()
		if err = w.checkGrants(ctx, tables); err == nil {
			err = errors.Join(w.checkNames(ctx, tables), w.checkWritten(ctx, tables), w.checkDatabases(ctx, tables), w.checkViews(ctx, tables))
		}
	}
	if err == nil {
		err = w.checkLayouts(ctx, tables)
	}
	if err != nil {
		w.Problem("the tables could not be checked: %v", err)
	}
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
	for _, on := range slices.Sorted(maps.Keys(needs)) {
		missing, err := w.lacks(ctx, needs[on], on)
		if proto.Error(chconn.Code(err)) == proto.ErrSyntaxError {
			w.Warn("this version of ClickHouse has no CHECK GRANT, so the user's privileges were not checked")
			return nil
		} else if err != nil {
			return err
		}
		if len(missing) > 0 {
			w.Problem("the user lacks privileges; run GRANT %s ON %s TO %s", strings.Join(missing, ", "), on,
				chconn.Quote(w.pipeline.Store.Place.Warehouse.User))
		}
	}
	return w.checkUpkeepGrants(ctx, needs)
}

// checkUpkeepGrants warns of the privileges that replication can do without, given those that it needs.
func (w *warehouseCheck) checkUpkeepGrants(ctx context.Context, needs map[string][]string) error {
	var grants []string
	wants := map[string][]string{}
	for _, table := range slices.Concat(storage.SystemTables, []string{"data_skipping_indices", "row_policies"}) {
		wants["system."+table] = []string{"SELECT"}
	}
	for on := range needs {
		delete(wants, on)
		if strings.HasSuffix(on, ".*") {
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
		w.Warn("the user lacks privileges to watch and merge parts, to drop tombstones, or to see your own indexes and row policies; run GRANT %s TO %s", strings.Join(grants, ", "),
			chconn.Quote(w.pipeline.Store.Place.Warehouse.User))
	}
	return nil
}

// lacks returns those of some privileges that the user does not have, asking once where it has them all.
func (w *warehouseCheck) lacks(ctx context.Context, wanted []string, on string) ([]string, error) {
	var result proto.ColUInt8
	granted := false
	err := w.pipeline.Store.Pool.Do(ctx, ch.Query{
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

// checkDatabases finds those in which a new copy could not be exchanged for the old. Overlay is the embedded engine's default.
func (w *warehouseCheck) checkDatabases(ctx context.Context, tables []*table) error {
	rows, err := w.pipeline.Store.Pool.Query(ctx, "SELECT name, engine FROM system.databases WHERE engine NOT IN ('Atomic', 'Overlay') ORDER BY name")
	for _, row := range rows {
		name, kind := row[0], row[1]
		if name == progress.Database || slices.ContainsFunc(tables, func(t *table) bool { return t.Target.Database == name }) {
			w.Add(finding.Problem, name, "the database's engine is %s, which cannot exchange two tables at once as a new copy needs; "+
				"make it anew with ENGINE = Atomic, or give its tables another database with routes", kind)
		}
	}
	return err
}

// checkWritten finds the written tables that a copy would replace, since their source has become one of another kind.
func (w *warehouseCheck) checkWritten(ctx context.Context, tables []*table) error {
	var inputs []tailrace.Name
	for _, t := range tables {
		inputs = append(inputs, writtensource.InputName(t.Target))
	}
	found, err := warehouse.Lookup(ctx, w.pipeline.Store.Pool, inputs...)
	for i, t := range tables {
		written := slices.ContainsFunc(w.config.Sources, func(s source.Config) bool { return s.Name == t.source && s.Kind == writtensource.Kind })
		replicated := slices.ContainsFunc(tables, func(other *table) bool { return other.Target == inputs[i] })
		if stamp := found[inputs[i]]; stamp.Pipeline == w.config.Name && stamp.Source == t.source && !written && !replicated {
			w.Problem("%s is a written table, whose rows are nowhere else, and %s would replace it; "+
				"give that source another name, and then remove the table with tailrace drop", t.Target, t)
		}
	}
	return err
}

func (w *warehouseCheck) checkNames(ctx context.Context, tables []*table) error {
	var names []tailrace.Name
	for _, t := range tables {
		names = append(names, t.Target, warehouse.RowsName(t.Target))
	}
	found, err := warehouse.Lookup(ctx, w.pipeline.Store.Pool, names...)
	for i, name := range names {
		stamp, exists := found[name]
		if !exists {
			continue
		}
		t := tables[i/2]
		ours := warehouse.Stamp{Pipeline: w.config.Name, Source: t.source}
		if stamp.Source == "" || t.Merged && stamp.Source == t.source {
			ours.Source = stamp.Source // merged, or about to change between that and not
		}
		if err := ours.Claim(name, stamp); err != nil {
			w.TableErrors(t.Target, err)
			delete(found, t.Target)
			delete(found, warehouse.RowsName(t.Target))
		}
	}
	return err
}
