package warehouse

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// format is the version of the layout of the tables and views that are made here.
const format = 1

// Stamp is the comment of an object that Tailrace made.
type Stamp struct {
	Format   int    `json:"tailrace"`
	Pipeline string `json:"pipeline"`
	// Source is empty for what the sources of a pipeline share.
	Source string `json:"source,omitempty"`
	ID     string `json:"id,omitempty"`
	// Of names the view that a segment is shown in.
	Of string `json:"of,omitempty"`
	// Key and Layout sum up what the members of a merged table must agree on.
	Key    string `json:"key,omitempty"`
	Layout string `json:"layout,omitempty"`
	// Definer is the user as whom a view reads, and Settled says that it needs no FINAL.
	Definer string `json:"definer,omitempty"`
	Settled bool   `json:"settled,omitempty"`
}

// StampOf returns the stamp of a source's objects.
func StampOf(pipeline, source string) Stamp {
	return Stamp{Format: format, Pipeline: pipeline, Source: source}
}

func (s Stamp) String() string { return string(progress.Encode(s)) }

func parseStamp(comment string) (s Stamp) {
	if json.Unmarshal([]byte(comment), &s) != nil || s.Format == 0 {
		return Stamp{}
	}
	return s
}

// ErrTaken says that a name belongs to an object that is not this source's to change.
var ErrTaken = errors.New("is taken")

// Claim returns nil if an object with the given stamp is s's to change.
func (s Stamp) Claim(name tailrace.Name, found Stamp) error {
	const remedy = "or give the table another name with routes"
	switch {
	case found.Format == 0:
		return fmt.Errorf("the name %s %w by an object that Tailrace did not make; rename or drop that, %s", name, ErrTaken, remedy)
	case found.Format > format:
		return fmt.Errorf("the name %s %w by an object of a newer Tailrace; upgrade this one", name, ErrTaken)
	case found.Pipeline != s.Pipeline:
		return fmt.Errorf("the name %s %w by the pipeline %q; reset that, %s", name, ErrTaken, found.Pipeline, remedy)
	case found.Source != s.Source:
		return fmt.Errorf("the name %s %w by another table of this pipeline; set merge on the routes of both, %s", name, ErrTaken, remedy)
	}
	return nil
}

// querier is one shard, or all of them.
type querier interface {
	Query(ctx context.Context, query string) ([][]string, error)
}

// Lookup returns the stamps of those of some objects that exist on any of some shards.
func Lookup(ctx context.Context, shards querier, names ...tailrace.Name) (map[tailrace.Name]Stamp, error) {
	if len(names) == 0 {
		return nil, nil
	}
	found, err := stamps(ctx, shards,
		"database IN ("+chconn.List(names, func(n tailrace.Name) string { return chconn.Literal(n.Database) })+
			") AND name IN ("+chconn.List(names, func(n tailrace.Name) string { return chconn.Literal(n.Table) })+")")
	for name := range found {
		if !slices.Contains(names, name) {
			delete(found, name)
		}
	}
	return found, err
}

func stamps(ctx context.Context, shards querier, where string) (map[tailrace.Name]Stamp, error) {
	rows, err := shards.Query(ctx, "SELECT database, name, comment FROM system.tables WHERE "+where)
	found := make(map[tailrace.Name]Stamp, len(rows))
	for _, row := range rows {
		name, stamp := tailrace.Name{Database: row[0], Table: row[1]}, parseStamp(row[2])
		if other, seen := found[name]; seen && other.Pipeline != stamp.Pipeline { // so that no pipeline takes it for its own
			stamp = Stamp{}
		}
		found[name] = stamp
	}
	return found, err
}

// Inventory lists what a pipeline has made: its tables and views, and the databases that hold nothing else.
func Inventory(ctx context.Context, shards querier, pipeline string) (objects []tailrace.Name, databases []string, _ error) {
	found, err := stamps(ctx, shards, "database NOT IN ('system', 'information_schema', 'INFORMATION_SCHEMA')")
	if err != nil {
		return nil, nil, err
	}
	shared := map[string]bool{}
	for name, stamp := range found {
		switch {
		case stamp.Pipeline != pipeline:
			shared[name.Database] = true
		case stamp.Format > format:
			return nil, nil, Stamp{}.Claim(name, stamp)
		default:
			objects = append(objects, name)
		}
	}
	slices.SortFunc(objects, tailrace.Name.Compare)
	rows, err := shards.Query(ctx, "SELECT name, comment FROM system.databases ORDER BY name")
	for _, row := range rows {
		if parseStamp(row[1]).Pipeline == pipeline && !shared[row[0]] {
			databases = append(databases, row[0])
		}
	}
	slices.Sort(databases)
	return objects, slices.Compact(databases), err
}

// storedFields returns the fields of a table that hold its source's values.
func storedFields(ctx context.Context, shard querier, table tailrace.Name) ([]field, error) {
	rows, err := shard.Query(ctx, fmt.Sprintf("SELECT name, type FROM system.columns WHERE database = %s AND table = %s "+
		"ORDER BY position", chconn.Literal(table.Database), chconn.Literal(table.Table)))
	var fields []field
	for _, row := range rows {
		own := slices.Contains(reserved, row[0]) || slices.Contains([]string{chconn.Quote(changeColumn), stateColumn, stampColumn}, chconn.Quote(row[0]))
		if typ, ok := parseType(row[1]); ok && !own {
			fields = append(fields, field{row[0], typ})
		}
	}
	return fields, err
}
