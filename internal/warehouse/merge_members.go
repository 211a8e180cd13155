package warehouse

import (
	"context"
	"fmt"
	"slices"

	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chddl"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// members returns the members of a merged table in every stream, and whether another stream is about to change it.
func (m *merger) members(ctx context.Context, of *Storage) (members []*Storage, changing bool, _ error) {
	view, err := m.store.View(ctx, 0)
	if err != nil {
		return nil, false, err
	}
	for _, name := range view.Streams() {
		tables := m.state.sorted()
		if name != m.name {
			theirs, err := Recall(view, name)
			if err != nil {
				return nil, false, err
			}
			tables = theirs.Tables.Tables
			changing = changing || slices.ContainsFunc(theirs.Journal[theirs.Done:], func(st task) bool {
				return slices.Contains(st.Names, of.Schema.Name)
			})
		}
		for _, t := range tables {
			if t.Live != nil && t.Live.Member != "" && t.Live.Table == of.Table {
				members = append(members, t.Live)
			}
		}
	}
	return members, changing, nil
}

// membership is a table that is merged into another, and the record of its stream.
type membership struct {
	*Table
	stream   string
	recorded *Recorded
}

// otherMembers returns the tables of any stream that share a member's table, but for those being copied.
func (m *merger) otherMembers(ctx context.Context, member *Storage) (others []membership, _ error) {
	view, err := m.store.View(ctx, 0)
	if err != nil {
		return nil, err
	}
	for _, name := range view.Streams() {
		r := m.state.recorded
		if name != m.name {
			if r, err = Recall(view, name); err != nil {
				return nil, err
			}
		}
		for _, t := range r.Tables.Tables {
			if t.Live != nil && t.Attempt == "" && t.Live.Table == member.Table && t.Live.Member != member.Member {
				others = append(others, membership{t, name, r})
			}
		}
	}
	return others, nil
}

func (m *merger) copyAgain(ctx context.Context, members []membership, reason string) error {
	var requests []*progress.Record
	for _, other := range members {
		m.state.breakUnion(other.Live, reason)
		requests = append(requests, progress.Request{Kind: progress.Again, Origin: other.Origin, Reason: reason}.Record(other.stream))
	}
	if len(requests) == 0 {
		return nil
	}
	return m.store.Put(ctx, requests...)
}

// recopyMembers comes before a merged table is created for one member. Any other member that has been written to it
// has lost its rows, and would not notice once the table is there again.
func (m *merger) recopyMembers(ctx context.Context, first *Storage) error {
	others, err := m.otherMembers(ctx, first)
	if err != nil {
		return err
	}
	return m.copyAgain(ctx, slices.DeleteFunc(others, func(other membership) bool {
		pending := other.recorded.Journal[other.recorded.Done:]
		return other.Halted || slices.ContainsFunc(pending, func(st task) bool { return slices.Contains(st.Origins, other.Origin) })
	}), gone(first))
}

// dropOutgrown drops a merged table that cannot take a member's key or types, and has the other members copied again.
// It returns the conflict instead while a member that is still written disagrees too. So a rolling ALTER that the table
// cannot follow stops each member that it reaches, and they can be copied again once it has reached the last.
func (m *merger) dropOutgrown(ctx context.Context, shard chddl.Server, member *Storage, conflict error) error {
	others, err := m.otherMembers(ctx, member)
	if err != nil {
		return err
	}
	for _, other := range others {
		if _, err := union(other.Live.dataFields(), member); !other.Halted && (err != nil || other.Live.keyDigest() != member.keyDigest()) {
			return conflict
		}
	}
	if err := m.copyAgain(ctx, others, fmt.Sprintf("%s is made anew, for its members' new key or types", member.Schema.Name)); err != nil {
		return err
	}
	return shard.Exec(ctx, "DROP TABLE "+chconn.QuoteName(member.Table))
}

func (s *Storage) keyDigest() string {
	return progress.Digest(chconn.List(s.keyFields(), field.quoted))
}
