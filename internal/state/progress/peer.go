package progress

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// A peer is another pipeline in the same warehouse, whose tables this one reads in place. Neither writes to the other's
// progress. The reader declares in its own what it reads, and the peer looks for such declarations. So whatever removes a
// reader's progress also takes back all that it has asked for.

const readsPrefix = "reads/"

// Reads gives the tables that are read, by the name of the peer that has them.
type Reads map[string][]tailrace.Name

// Peers returns the names of the peers, in order.
func (r Reads) Peers() []string { return slices.Sorted(maps.Keys(r)) }

// Peer returns the store of another pipeline in the warehouse, only to be read. It is closed with this one.
func (s *Store) Peer(pipeline string) *Store {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.peers[pipeline] == nil {
		at := s.Progress
		at.Pipeline = pipeline
		peer := newStore(at, s.Place)
		peer.Cluster, peer.Pool, peer.backend = s.Cluster, s.Pool, clickHouse{peer}
		s.peers[pipeline] = peer
	}
	return s.peers[pipeline]
}

// ViewWithPeers is [Store.View], together with the views of some peers.
func (s *Store) ViewWithPeers(ctx context.Context, maxAge time.Duration, peers []string) (*View, error) {
	v, err := s.View(ctx, maxAge)
	if err != nil {
		return nil, err
	}
	return s.AddPeers(ctx, v, maxAge, peers)
}

// AddPeers returns a view that also has those of some peers, as they were at most maxAge ago.
func (s *Store) AddPeers(ctx context.Context, v *View, maxAge time.Duration, peers []string) (*View, error) {
	joined := &View{read: v.read, records: v.records, derived: v.derived}
	for _, name := range peers {
		peer, err := s.Peer(name).View(ctx, maxAge)
		if err != nil {
			return nil, fmt.Errorf("pipeline %q: %w", name, err)
		}
		joined.peers = append(joined.peers, peer)
	}
	return joined, nil
}

// Pipelines returns the views of the peers that were added to this one, and last itself.
func (v *View) Pipelines() []*View { return append(slices.Clip(v.peers), v) }

// DeclareReads records what one part of the pipeline reads of its peers, in place of what that has declared before.
func (s *Store) DeclareReads(ctx context.Context, part string, reads Reads) error {
	old, record := s.Cached().Get(readsPrefix+part), LatestRecord(readsPrefix+part, reads)
	if len(reads) == 0 {
		record.Value = nil
	}
	switch {
	case old == nil && len(reads) == 0, old != nil && string(old.Value) == string(record.Value):
		return nil
	case old != nil: // the clocks of two hosts may differ
		record.Revision = max(record.Revision, old.Revision+1)
	}
	return s.Put(ctx, record)
}

// Peers returns the pipelines that this one has declared that it reads.
func (v *View) Peers() ([]string, error) {
	all := Reads{}
	for _, record := range v.Under(readsPrefix) {
		reads, err := Decode[Reads](record)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, *reads)
	}
	return all.Peers(), nil
}

// Readers returns the pipelines that have declared this one their peer, each with the tables that it has named.
func (s *Store) Readers(ctx context.Context) (map[string][]tailrace.Name, error) {
	rows, err := s.Pool.Query(ctx, "SELECT pipeline, value FROM "+chconn.QuoteName(table)+" FINAL WHERE startsWith(key, '"+readsPrefix+
		"') AND JSONHas(value, "+chconn.Literal(s.Pipeline)+") SETTINGS max_threads = 1")
	if err != nil && !chconn.Missing(err) {
		return nil, fmt.Errorf("look for pipelines that read this one: %w", err)
	}
	readers := map[string][]tailrace.Name{}
	for _, row := range rows {
		var reads Reads
		_ = json.Unmarshal([]byte(row[1]), &reads) // its own pipeline reports a damaged record
		readers[row[0]] = append(readers[row[0]], reads[s.Pipeline]...)
	}
	return readers, nil
}
