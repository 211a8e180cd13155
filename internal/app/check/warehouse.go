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
	"syscall"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/source"
	"github.com/tailrace-io/tailrace/internal/source/writtensource"
	"github.com/tailrace-io/tailrace/internal/state/finding"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/warehouse"
)

// The oldest long-term release of ClickHouse with all of the statements and settings that the writer uses.
const oldestMajor, oldestMinor = 24, 3

type warehouseCheck struct {
	*finding.Part
	config   *config.Config
	pipeline *control.Pipeline
	embedded Embedded
	// usable says that the warehouse can be asked about tables, or made.
	usable bool
	// begun names the sources that have progress.
	begun []string
	// servers has the addresses of those that answer.
	servers []string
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
	if store.Place.Cluster == "" {
		w.servers = []string{store.Place.Warehouse.Address}
	} else if !w.checkCluster(ctx) {
		return
	}
	rows, err := store.Pool.Query(ctx, "SELECT version()")
	if err != nil {
		w.Unreachable(store.Place.Warehouse, err)
		return
	}
	w.Summary = "ClickHouse " + rows[0][0] + " at " + store.Place.Warehouse.Address
	if shape, _ := store.Cluster.Shape(ctx); store.Place.Cluster != "" { // which is known by now
		w.Summary = fmt.Sprintf("ClickHouse %s, the cluster %s with the shards %v", rows[0][0], store.Place.Cluster, shape.Shards)
	}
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
	if store.Place.Cluster == "" {
		if err := store.RefuseService(ctx); err != nil {
			w.Problem("%v", err)
			return
		}
	}
	view, err := store.View(ctx, 0)
	if proto.Error(chconn.Code(err)) == proto.ErrAccessDenied {
		w.usable = true // and the check of the grants gives the remedy
		return
	} else if err != nil {
		w.Problem("%v", err)
		return
	}
	if err := warehouse.RefuseLater(ctx, store.Cluster, w.config.Name); err != nil {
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

// checkDatabases finds those that cannot hold the tables.
func (w *warehouseCheck) checkDatabases(ctx context.Context, tables []*table) error {
	shards := w.pipeline.Store.Cluster
	rows, err := shards.Query(ctx, "SELECT name, engine FROM system.databases")
	if err != nil {
		return err
	}
	shape, err := shards.Shape(ctx)
	engines := map[string][]string{progress.Database: nil}
	for _, t := range tables {
		engines[t.Target.Database] = nil
	}
	for _, row := range rows {
		if known, used := engines[row[0]]; used && !slices.Contains(known, row[1]) {
			engines[row[0]] = append(known, row[1])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(engines)) {
		if engines[name] == nil {
			engines[name] = []string{""}
		}
		for _, engine := range engines[name] {
			if err := shape.Service.CheckDatabase(name, engine); err != nil {
				w.Add(finding.Problem, name, "%v", err)
			}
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
	found, err := warehouse.Lookup(ctx, w.pipeline.Store.Cluster, inputs...)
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
	found, err := warehouse.Lookup(ctx, w.pipeline.Store.Cluster, names...)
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
