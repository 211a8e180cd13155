package progress

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/cluster"
)

const spreadKey = "spread"

// spread says which servers have a pipeline's rows. The record is missing for one server.
type spread struct {
	Cluster    string          `json:"cluster"`
	Shards     int             `json:"shards"`
	Replicated bool            `json:"replicated,omitempty"`
	Service    cluster.Service `json:"service,omitempty"`
	// Moving says that rows are still on their way to these shards.
	Moving bool `json:"moving,omitempty"`
}

func (s spread) String() string {
	switch {
	case s.Cluster == "":
		return "one server"
	case s.Service != "":
		return string(s.Service)
	case s.Replicated:
		return fmt.Sprintf("the cluster %q (shards: %d, replicated)", s.Cluster, s.Shards)
	}
	return fmt.Sprintf("the cluster %q (shards: %d)", s.Cluster, s.Shards)
}

var (
	// ErrGrown says that the warehouse has new shards, over which a pipeline's rows have yet to be spread.
	ErrGrown = errors.New("its rows have yet to be spread over those, as its run does first")
	// errService says that a warehouse was taken for one server.
	errService = errors.New("has replicas")
	// ErrOtherShards says that a pipeline's rows are on other servers than the warehouse now is.
	ErrOtherShards = errors.New("was written to")
)

// spreads returns where a view says that the rows are, and where they are to be.
func (s *Store) spreads(ctx context.Context, v *View) (was, is spread, _ error) {
	shape, err := s.Cluster.Shape(ctx)
	is = spread{Cluster: s.Cluster.Name(), Shards: len(shape.Shards), Replicated: shape.Replicated, Service: shape.Service}
	if err != nil || !v.HasRun() {
		return is, is, err
	}
	recorded, err := Decode[spread](v.Get(spreadKey))
	if err != nil {
		return is, is, err
	}
	was = *recorded
	was.Shards = max(was.Shards, 1)
	return was, is, nil
}

// checkSpread keeps anyone from taking some of the shards for all.
func (s *Store) checkSpread(ctx context.Context, v *View) error {
	switch was, is, err := s.spreads(ctx, v); {
	case s.mayReset.Load():
		return nil
	case err != nil || was == is:
		return err
	case is.Cluster == "" || is.Shards < was.Shards || is.Replicated || was.Replicated:
		return fmt.Errorf("pipeline %q %w %s, and the warehouse is now %s; undo that change, or else copy everything anew after tailrace reset",
			s.Pipeline, ErrOtherShards, was, is)
	case !s.mayGrow.Load():
		return fmt.Errorf("pipeline %q now has %s, and %w", s.Pipeline, is, ErrGrown)
	}
	return nil
}

// AllowGrowth lets the progress be read although the warehouse has grown. The caller must not read or write a table before [Store.Grow].
func (s *Store) AllowGrowth() { s.mayGrow.Store(true) }

// AllowReset lets the warehouse be reached whatever has become of its servers.
func (s *Store) AllowReset() {
	s.mayReset.Store(true)
	if s.Cluster != nil {
		s.Cluster.Trust()
	}
}

// Grow calls move if the warehouse has grown, and records the new shards before and after. So nothing else happens until
// one call has succeeded. The run must hold the lease.
func (s *Store) Grow(ctx context.Context, move func() error) error {
	if s.Cluster == nil {
		return nil
	}
	v := s.Cached()
	was, is, err := s.spreads(ctx, v)
	if err != nil || was == is {
		return err
	}
	for _, name := range v.Streams() {
		if stream, _, err := v.Stream(name); err != nil {
			return err
		} else if stream.Busy && !was.Moving {
			return fmt.Errorf("%s was in the middle of changing tables; run the pipeline once more on %s, and stop it, before you add shards", name, was)
		}
	}
	slog.Info("spreading the tables over the warehouse's shards", "from", was.String(), "to", is.String())
	revision := clockRevision()
	if old := v.Get(spreadKey); old != nil {
		revision = max(revision, old.Revision+1)
	}
	moving := is
	moving.Moving = true
	if err := s.Put(ctx, NewRecord(spreadKey, revision, moving)); err != nil {
		return err
	}
	if err := move(); err != nil {
		return fmt.Errorf("spread the tables: %w", err)
	}
	return s.Put(ctx, NewRecord(spreadKey, revision+1, is))
}

// prepare comes before a run takes the lease. It makes the tables that progress needs, and returns what a first run records.
func (s *Store) prepare(ctx context.Context, v *View) ([]*Record, error) {
	if v.HasRun() && s.Place.Cluster == "" {
		return nil, nil
	}
	if err := s.backend.create(ctx); err != nil {
		return nil, fmt.Errorf("create the progress table: %w", err)
	}
	if v.HasRun() || s.Cluster == nil || s.mayReset.Load() {
		return nil, nil
	}
	_, is, err := s.spreads(ctx, v)
	if err == nil {
		err = s.checkFirstRun(ctx, is)
	}
	if err != nil || is.Cluster == "" {
		return nil, err
	}
	return []*Record{LatestRecord(spreadKey, is)}, nil
}

// RefuseService returns an error if what is taken for one server is a service, whose next connection may lead to another replica.
func (s *Store) RefuseService(ctx context.Context) error {
	service, err := cluster.FindService(ctx, s.Pool)
	if err != nil || service == "" {
		return err
	}
	name := Database
	if service == cluster.Cloud {
		name = "default"
	}
	return fmt.Errorf("the warehouse %w (%s); set warehouse.cluster to %s", errService, service, name)
}

// checkFirstRun returns an error if the pipeline only seems new because its progress is on another server.
func (s *Store) checkFirstRun(ctx context.Context, is spread) error {
	if is.Cluster == "" {
		if err := s.RefuseService(ctx); err != nil {
			return err
		}
		marked, err := s.Cluster.Marked(ctx)
		if marked {
			return fmt.Errorf("pipeline %q %w a cluster, of which this server is a shard; name that as warehouse.cluster", s.Pipeline, ErrOtherShards)
		}
		return err
	}
	return s.Cluster.InTurn(ctx, func(shard *cluster.Shard) error {
		rows, err := shard.Query(ctx, fmt.Sprintf("SELECT (SELECT count() FROM %s WHERE pipeline = %s AND key = '%s'), startsWith(engine, 'Replicated') "+
			"FROM system.tables WHERE database = '%s' AND name = '%s'", chconn.QuoteName(table), chconn.Literal(s.Pipeline), leaseKey, table.Database, table.Table))
		switch {
		case err != nil:
			return err
		case rows[0][0] != "0":
			return fmt.Errorf("pipeline %q %w %s, which has its progress; list that server as the cluster's first shard", s.Pipeline, ErrOtherShards, shard.Address())
		case is.Replicated && is.Service == "" && rows[0][1] == "0":
			return fmt.Errorf("the table %s %w %s without replicas; reset its pipelines, and then drop it", table, ErrOtherShards, shard.Address())
		}
		return nil
	})
}
