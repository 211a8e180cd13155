package deliver

import (
	"maps"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/state/flow"
)

// leap is more than the rows of any batch of a fill.
const leap = 1 << 20

// account is what is recorded with each batch.
type account struct {
	flow.Counters
	// Floor is where each table's count starts, and Counts gives its last version before the source's cursor.
	Floor  uint64            `json:"floor"`
	Counts map[string]uint64 `json:"counts,omitempty"`
	// Refills is the number of the last refill, and Refilling says that it has not ended.
	Refills   uint64 `json:"refills,omitempty"`
	Refilling bool   `json:"refilling,omitempty"`
	// Copying has the origins of the tables that a source is copying among their changes.
	Copying map[string]bool `json:"copying,omitempty"`
	// Targets has the identities that a [Watched] destination has given. With no warehouse, Origins has the tables to
	// ask for again when one changes.
	Targets map[string]string `json:"targets,omitempty"`
	Origins []tailrace.Name   `json:"origins,omitempty"`
}

// numbering gives changes their versions.
type numbering struct {
	account account
	// counts also has the rows of an open transaction, which a replay gives again.
	counts map[string]uint64
	// renewed has the tables of upserts, or with a copy, that this generation has met.
	renewed map[string]bool
}

func clock() uint64 { return uint64(time.Now().UnixNano()) }

func (n *numbering) resume() {
	n.counts, n.renewed = map[string]uint64{}, map[string]bool{}
	maps.Copy(n.counts, n.account.Counts)
	if n.account.Floor == 0 {
		n.account.Floor = clock()
	}
}

// raise starts every table above all that has been sent.
func (n *numbering) raise() {
	floor := max(clock(), n.account.Floor+leap)
	for _, count := range n.counts {
		floor = max(floor, count+leap)
	}
	n.account.Floor, n.account.Counts = floor, nil
	clear(n.counts)
}

// number returns the version of the first row of each of a batch's Rows, and counts them.
func (n *numbering) number(b *tailrace.Batch) (firsts []uint64) {
	if !b.Partial || len(b.Commits) > 0 {
		n.account.Counts = maps.Clone(n.counts)
	}
	for _, rows := range b.Rows {
		name := rows.Schema.Name.String()
		count := max(n.counts[name], n.account.Floor)
		// The order of these may differ in a replay, so the later run has to win.
		if (rows.Schema.Upserts || n.account.Copying[rows.Schema.Origin.String()]) && !n.renewed[name] {
			count, n.renewed[name] = max(count, clock()), true
		}
		firsts, n.counts[name] = append(firsts, count+1), count+uint64(rows.Len())
		for i := 0; b.Partial && len(b.Commits) > 0 && i < rows.Len() && rows.Versions[i] <= b.Commits[len(b.Commits)-1].Version; i++ {
			n.account.Counts[name] = count + uint64(i) + 1
		}
	}
	for _, e := range b.Events {
		if e.Kind == tailrace.Create && e.Schema != nil { // a fill that is made again has its rows in another order
			name := e.Schema.Name.String()
			n.counts[name] = max(n.counts[name], n.account.Floor) + leap
		}
	}
	if !b.Partial {
		n.account.Counts = maps.Clone(n.counts)
	}
	return firsts
}
