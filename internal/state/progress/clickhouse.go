package progress

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
)

// Database is where Tailrace keeps its own tables.
const Database = cluster.Database

var table = cluster.ProgressTable

// clickHouse keeps records in a table of the warehouse. Its lock is a query with a fixed id.
type clickHouse struct{ *Store }

func (s clickHouse) close() { s.Cluster.Close() }

func (s clickHouse) create(ctx context.Context) error {
	if err := s.DDL.Exec(ctx, "CREATE DATABASE IF NOT EXISTS "+Database); err != nil {
		return err
	}
	if err := s.Cluster.Prepare(ctx); err != nil {
		return err
	}
	settings := s.DDL.Settings()
	settings["index_granularity"] = "64" // so that a pipeline does not read all others' records with its own
	return s.DDL.Create(ctx, chddl.Keep, table, chddl.Table{
		Columns:   "pipeline String, key String, revision UInt64, format UInt16, value String, updated DateTime64(3, 'UTC') DEFAULT now64(3)",
		Replacing: true, Version: "revision", OrderBy: "(pipeline, key)", Settings: settings, Comment: "The progress of Tailrace pipelines",
	})
}

func (s clickHouse) insert(ctx context.Context, records []*Record) error {
	var (
		pipelines, keys, values []string
		revisions, formats      []uint64
	)
	for _, r := range records {
		pipelines, keys, values = append(pipelines, s.Pipeline), append(keys, r.Key), append(values, string(r.Value))
		revisions, formats = append(revisions, r.Revision), append(formats, Format)
	}
	if err := s.Cluster.Vouch(ctx); err != nil {
		return err
	}
	return s.Pool.Insert(ctx, table, chconn.Strings("pipeline", pipelines...), chconn.Strings("key", keys...),
		chconn.Numbers("revision", revisions...), chconn.Numbers("format", formats...), chconn.Strings("value", values...))
}

// fetch reads every record in one query, leaving out the large values that are known already.
func (s clickHouse) fetch(ctx context.Context, known *View) (map[string]*Record, error) {
	var large []string
	for _, r := range known.records {
		if len(r.Value) > largeValue {
			large = append(large, fmt.Sprint(r.Revision, " ", r.Key))
		}
	}
	value := "value"
	if large != nil {
		value = "if(has([" + chconn.List(large, chconn.Literal) + "], concat(toString(revision), ' ', key)), '', value)"
	}
	// Every part of a pipeline polls this, and each function or step in it adds a tenth to its cost.
	rows, err := s.Pool.Query(ctx, "SELECT key, revision, format, "+value+", dateDiff('millisecond', updated, now64(3)) FROM "+chconn.QuoteName(table)+
		" FINAL WHERE pipeline = "+chconn.Literal(s.Pipeline)+" AND NOT startsWith(key, '"+ArchivePrefix+"') AND value != ''"+
		" SETTINGS max_threads = 1, optimize_move_to_prewhere = 0")
	if err != nil && !chconn.Missing(err) {
		return nil, err
	}
	records := make(map[string]*Record, len(rows))
	for _, row := range rows {
		revision, _ := strconv.ParseUint(row[1], 10, 64)
		if format, _ := strconv.Atoi(row[2]); format > Format {
			return nil, fmt.Errorf("%w (format %d, where this one reads %d)", ErrFormat, format, Format)
		}
		r := known.records[row[0]]
		if r == nil || r.Revision != revision || (row[3] != "" && row[3] != string(r.Value)) {
			age, _ := strconv.Atoi(row[4])
			r = &Record{
				Key: row[0], Revision: revision, Value: []byte(row[3]),
				Updated: time.Now().Add(-time.Duration(age) * time.Millisecond),
			}
		}
		records[row[0]] = r
	}
	if err := s.Cluster.Confirm(ctx); err != nil {
		return nil, err
	}
	return records, s.checkSpread(ctx, &View{records: records})
}

func (s clickHouse) archived(ctx context.Context, key string) ([]byte, error) {
	rows, err := s.Pool.Query(ctx, "SELECT value FROM "+chconn.QuoteName(table)+" FINAL WHERE pipeline = "+
		chconn.Literal(s.Pipeline)+" AND key = "+chconn.Literal(key))
	if len(rows) == 0 {
		return nil, err
	}
	return []byte(rows[0][0]), err
}

func (s clickHouse) erase(ctx context.Context, except []string) error {
	err := s.Pool.Exec(ctx, "", "ALTER TABLE "+chconn.QuoteName(table)+" DELETE WHERE pipeline = "+chconn.Literal(s.Pipeline)+
		" AND NOT has(["+chconn.List(except, chconn.Literal)+"], key)")
	if chconn.Missing(err) {
		return nil
	}
	return err
}

func (s clickHouse) lockID() string { return "tailrace-owner-" + s.Pipeline }

func (s clickHouse) tryLock(ctx context.Context) (lock, error) {
	taken, err := s.Pool.TryLock(ctx, s.lockID())
	if errors.Is(err, chconn.ErrHeld) {
		return nil, ErrRunning
	} else if err != nil {
		return nil, err
	}
	return taken, nil
}

func (s clickHouse) locked(ctx context.Context) (bool, error) { return s.Pool.Running(ctx, s.lockID()) }

// evict tells the lock of a dead run from that of one which is just taking over from it by its age.
func (s clickHouse) evict(ctx context.Context) (err error) {
	rows, _ := s.Pool.Query(ctx, fmt.Sprintf("SELECT query_id FROM system.processes WHERE query_id = %s AND elapsed > %f",
		chconn.Literal(s.lockID()), LeaseTerm.Seconds()))
	if len(rows) > 0 {
		err = s.Pool.Exec(ctx, "", "KILL QUERY WHERE query_id = "+chconn.Literal(s.lockID())+" ASYNC")
	}
	return err
}
