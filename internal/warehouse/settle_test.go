package warehouse

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
)

var transfers = flag.Int("transfers", 30, "the number of steps in each case of TestSettledViewIsExactAtEveryInstant")

var amountColumn = tailrace.Column{Name: "amount", Kind: tailrace.Int32}

func everyTable(l rules.Layout) Config {
	return Config{Layouts: []rules.PerTable[rules.Layout]{{Pattern: "*.*", Options: l}}}
}

// awaitSettled writes empty batches until a table has no unsettled row, and its view needs no FINAL.
func (r *rig) awaitSettled(table string) {
	r.Helper()
	r.until(table+" is settled", func() bool {
		r.write()
		return r.query("SELECT JSONExtractBool(comment, 'settled') FROM system.tables WHERE database = 'DB' AND name = '"+table+"'") == "1" &&
			r.query("SELECT countIf(`$state` = 2) FROM DB.`"+table+"$rows`") == "0"
	})
}

// hostileProfiles are settings of a reader's under which a careless view would show other rows.
var hostileProfiles = []string{
	"max_threads = 1", "enable_shared_storage_snapshot_in_query = 0", "final = 1", "enable_analyzer = 0", "transform_null_in = 1",
	"apply_mutations_on_fly = 1", "apply_deleted_mask = 0", "aggregate_functions_null_for_empty = 1", "analyzer_inline_views = 1",
	"empty_result_for_aggregation_by_empty_set = 1", "prefer_column_name_to_alias = 1", "max_block_size = 3", "readonly = 1",
	"optimize_move_to_prewhere = 0", "optimize_aggregation_in_order = 1", "enable_scalar_subquery_optimization = 0",
	// These stretch the time between the view's reads.
	"merge_tree_storage_snapshot_sleep_ms = 2", "merge_tree_storage_snapshot_sleep_ms = 10",
}

// bank moves money between accounts, which it also opens and closes, so that the total stays the same.
type bank struct {
	*rig
	*rand.Rand
	accounts map[int]int
	opened   int
	// sent has the batches since the last copy.
	sent []*tailrace.Rows
}

const bankAccounts, bankTotal = 40, 4000

func (b *bank) row(op string, id int) string {
	note := fmt.Sprint(b.accounts[id] % 3)
	if note == "0" {
		note = "NULL"
	}
	return fmt.Sprintf("%s|%d|%d|%s", op, id, b.accounts[id], note)
}

func (b *bank) all() (rows []string) {
	for _, id := range slices.Sorted(maps.Keys(b.accounts)) {
		rows = append(rows, b.row("I", id))
	}
	return rows
}

func (b *bank) transfer() (changes []string) {
	for range 1 + b.IntN(4) {
		ids := slices.Sorted(maps.Keys(b.accounts))
		from, to, amount := ids[b.IntN(len(ids))], ids[b.IntN(len(ids))], b.IntN(50)
		if b.IntN(4) == 0 {
			changes = append(changes, b.row("D", from))
			b.opened++
			b.accounts[b.opened] = b.accounts[from]
			delete(b.accounts, from)
			changes = append(changes, b.row("I", b.opened))
			continue
		}
		for i, id := range []int{from, to} {
			changes = append(changes, b.row("U-", id))
			b.accounts[id] += (2*i - 1) * amount
			changes = append(changes, b.row("U+", id))
		}
	}
	return changes
}

// watch reads the view all the time under each of the profiles, and returns the function that stops it.
func (b *bank) watch() (stop func()) {
	ctx, cancel := context.WithCancel(b.Context())
	var reading sync.WaitGroup
	want := fmt.Sprint(bankAccounts, "\t", bankTotal)
	reading.Go(func() {
		for read := 0; ctx.Err() == nil || read < len(hostileProfiles); read++ {
			query := "SELECT count(), sum(amount) FROM " + b.database + ".t WHERE id > 0 SETTINGS " + hostileProfiles[read%len(hostileProfiles)]
			if got, err := b.server.Query(b.Context(), query); got != want {
				b.Errorf("%s gave %q, %v", query, got, err)
				return
			}
		}
	})
	return func() { cancel(); reading.Wait() }
}

func TestSettledViewIsExactAtEveryInstant(t *testing.T) {
	t.Parallel()
	note := tailrace.Column{Name: "note", Kind: tailrace.Text, Nullable: true}
	for name, c := range map[string]struct {
		layout          rules.Layout
		key             int
		upserts, merged bool
	}{
		"plain":   {key: 1},
		"ordered": {key: 1, layout: rules.Layout{OrderBy: []string{"note"}, PartitionBy: "1 + length(toString(id)) * 0"}},
		"keyless": {},
		"upserts": {key: 1, upserts: true},
		"merged":  {key: 1, merged: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.layout.Final = new(false)
			r := newRig(t, everyTable(c.layout))
			s := r.schema("t", c.key, idColumn, amountColumn, note)
			s.Upserts, s.Merged = c.upserts, c.merged
			b := &bank{rig: r, Rand: rand.New(rand.NewPCG(1, uint64(len(name)))), accounts: map[int]int{}, opened: bankAccounts}
			for id := range bankAccounts {
				b.accounts[id+1] = bankTotal / bankAccounts
			}
			r.copy(s, b.all()...)
			r.awaitSettled("t")
			defer b.watch()()
			for step := range *transfers {
				rows := r.rows(s, b.transfer()...)
				r.write(rows)
				b.sent = append(b.sent, rows)
				switch b.IntN(20) {
				case 0, 1, 2: // a replaced writer's insert arrives
					if table := r.writer.streams["main"].state.tables[s.Origin]; c.key > 0 {
						r.must(r.writer.inserter.insert(r.Context(), table, b.sent[b.IntN(len(b.sent))]))
					}
				case 3:
					r.restart()
				case 4:
					r.copy(s, b.all()...)
					b.sent = nil
				case 5:
					r.query("OPTIMIZE TABLE DB.`t$rows` FINAL")
				}
				if step%15 == 14 {
					r.awaitSettled("t")
				}
				time.Sleep(time.Duration(b.IntN(60)) * time.Millisecond) // to meet a settling at any stage
			}
			r.awaitSettled("t")
			r.expect("SELECT 'I', id, amount, note FROM DB.t ORDER BY id", strings.Join(b.all(), " "))
			r.expectNoRefusal()
		})
	}
}

// A mutation changes one part at a time, and a small part long before a large one.
func TestDeletedRowStaysAwayWhileOnlySomePartsAreMarked(t *testing.T) {
	t.Parallel()
	r := newRig(t, everyTable(rules.Layout{Final: new(false), Settings: map[string]string{"max_bytes_to_merge_at_max_space_in_pool": "1"}}))
	s := r.schema("t", 1, idColumn, amountColumn)
	r.copy(s, "I|1|10", "I|2|20", "I|3|30")
	r.awaitSettled("t")
	r.restartWith(func(timing *timing) { timing.settleRound = time.Hour })
	r.write(r.rows(s, "D|1|10", "U-|2|20", "U+|2|21"))

	stream := r.writer.streams["main"]
	_, err := (&settling{owner: stream.settler.owner, Storage: stream.state.tables[s.Origin].Live}).mark(r.Context())
	r.must(err)
	r.query("ALTER TABLE DB.`t$rows` UPDATE `$state` = 0 WHERE amount IN (10, 20) AND _sign = 1 SETTINGS mutations_sync = 1")
	r.expect("SELECT id, amount FROM DB.t ORDER BY id", "2|21 3|30")
}

// The last statement is refused, and then carried out on the newer part alone.
func TestDeletionUncoversNoOlderVersion(t *testing.T) {
	t.Parallel()
	for _, final := range []bool{true, false} {
		t.Run(fmt.Sprint("final_", final), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, everyTable(rules.Layout{Final: &final, Settings: map[string]string{"max_bytes_to_merge_at_max_space_in_pool": "1"}}))
			s := r.schema("t", 1, idColumn, amountColumn)
			r.copy(s, "I|1|10", "I|2|20", "I|3|30")
			if !final {
				r.awaitSettled("t")
			}
			r.restartWith(func(timing *timing) { timing.settleRound = time.Hour })
			r.write(r.rows(s, "D|1|10", "U-|2|20", "U+|2|21"))

			stream := r.writer.streams["main"]
			r.query("ALTER TABLE DB.`t$rows` MODIFY SETTING deduplicate_merge_projection_mode = 'drop'")
			r.query("ALTER TABLE DB.`t$rows` ADD PROJECTION refusing_deletes (SELECT count())")
			if stream.objects.deleteRows(r.Context(), stream.state.tables[s.Origin].Live.deleteWhere("id < 3").Delete) == nil {
				t.Fatal("the DELETE was not refused")
			}
			r.query("ALTER TABLE DB.`t$rows` DELETE WHERE id < 3 AND _version > " + r.query("SELECT min(_version) FROM DB.`t$rows`") + " SETTINGS mutations_sync = 1")
			r.expect("SELECT id, amount FROM DB.t ORDER BY id", "3|30")
		})
	}
}

// Merges are off, so that each version and each repeat stays stored.
func TestLargeTableIsSettledByItself(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	large, small := r.schema("large", 1, idColumn, amountColumn), r.schema("small", 1, idColumn, amountColumn)
	r.event(tailrace.Event{Kind: tailrace.Create, Schema: large}, tailrace.Event{Kind: tailrace.Create, Schema: small})
	r.query("SYSTEM STOP MERGES DB.`large$rows`")
	insert := func(rows, sign int, version uint64) {
		r.query(fmt.Sprintf("INSERT INTO DB.`large$rows` (id, amount, _sign, _version) SELECT number, %d, %d, %[1]d FROM numbers(%[3]d)", version, sign, rows))
	}
	r.version = 100
	insert(mostLookedUp, 1, 10)
	insert(1000, 1, 20)
	insert(1000, 1, 20)
	insert(500, 1, 15)
	insert(100, -1, 30)
	r.change(small, "I|1|1")
	r.query("ALTER TABLE DB.`large$rows` MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 1")
	r.query("SYSTEM START MERGES DB.`large$rows`")
	r.restart()
	r.awaitSettled("large")
	r.expect("SELECT amount, count() FROM DB.large GROUP BY 1 ORDER BY 1", fmt.Sprintf("10|%d 20|900", mostLookedUp-1000))
	r.expect("SELECT count() FROM system.columns WHERE database = 'DB' AND table = 'small$rows'", "4")

	// The view merges only while too much is unsettled, and under the option.
	merged := func() bool {
		return strings.Contains(r.query("EXPLAIN PIPELINE SELECT count() FROM DB.large"), "Replacing")
	}
	r.restartWith(func(timing *timing) { timing.settleRound = time.Hour })
	r.write(r.rows(large, "U+|1|1"))
	if merged() {
		t.Error("one change has the view merge the table")
	}
	insert(mostUnsettled, 1, 40)
	if !merged() {
		t.Error("the view looks up a whole backlog")
	}
	r.expect("SELECT amount, count() FROM DB.large GROUP BY 1 ORDER BY 1", fmt.Sprintf("1|1 10|%d 40|%d", mostLookedUp-mostUnsettled, mostUnsettled-1))
	r.reconfigure(everyTable(rules.Layout{Final: new(true)}))
	r.write()
	r.expect("SELECT JSONExtractBool(comment, 'settled') FROM system.tables WHERE database = 'DB' AND name = 'large'", "0")
}
