package warehouse

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace"
)

// The writer places rows in Go, and growth moves them by SQL. A row that the two put apart would be there twice.
func TestServerPlacesRowsAsTheWriterDoes(t *testing.T) {
	const shards = 1009
	r := newRig(t, Config{})
	for i, key := range []struct {
		column tailrace.Column
		values []string
	}{
		{tailrace.Column{Kind: tailrace.Int8}, []string{"-128", "-1", "0", "127"}},
		{tailrace.Column{Kind: tailrace.Int64, Nullable: true}, []string{"-9223372036854775808", "NULL", "0", "9223372036854775807"}},
		{tailrace.Column{Kind: tailrace.Uint64}, []string{"0", "255", "18446744073709551615"}},
		{tailrace.Column{Kind: tailrace.Decimal, Precision: 8, Scale: 2}, []string{"-1.99", "-0.5", "0.5", "999999.99"}},
		{tailrace.Column{Kind: tailrace.Decimal, Precision: 65, Scale: 30}, []string{"-0.5", "-" + strings.Repeat("9", 35) + ".9", "7"}},
		{tailrace.Column{Kind: tailrace.Text, Nullable: true}, []string{"", "NULL", "é", strings.Repeat("long", 100)}},
		{tailrace.Column{Kind: tailrace.Date}, []string{"2024-02-29", "0000-00-00"}},
	} {
		key.column.Name = "k"
		s := r.schema(fmt.Sprint("t", i), 2, idColumn, key.column)
		var changes []string
		for id, value := range key.values {
			changes = append(changes, fmt.Sprint("I|", id, "|", value))
		}
		r.copy(s, changes...)

		stored := r.recorded().Tables.Tables[i].Live
		e := encoder{calendar: &Calendar{years(1900, 2299), years(1900, 2299)}}
		want := strings.Trim(fmt.Sprint(stored.places(e.block(stored, r.rows(s, changes...)), shards)), "[]")
		var placing []field
		for _, at := range stored.placing() {
			placing = append(placing, stored.dataFields()[at])
		}
		if got := r.query(fmt.Sprintf("SELECT %s FROM DB.`t%d$rows` ORDER BY id", placeSQL(placing, shards), i)); got != want {
			t.Errorf("%q: the server places them at %s, and the writer at %s", key.values, got, want)
		}
	}
}

func TestPageEndsWhereAShardHasMore(t *testing.T) {
	r := &rig{T: t}
	s := r.schema("t", 1, tailrace.Column{Name: "k", Kind: tailrace.Text})
	sorted := func(more bool, numbers ...uint64) part {
		var changes []string
		for _, n := range numbers {
			changes = append(changes, fmt.Sprint("I|", n))
		}
		return part{r.rows(s, changes...), [][]uint64{numbers}, more}
	}
	for _, c := range []struct {
		parts []part
		want  []uint64
		more  bool
	}{
		{[]part{sorted(false, 1, 4), sorted(false), sorted(false, 2, 3, 9)}, []uint64{1, 2, 3, 4, 9}, false},
		{[]part{sorted(true, 1, 4), sorted(false, 2, 3, 9)}, []uint64{1, 2, 3, 4}, true},
		{[]part{sorted(false, 1), sorted(true, 5, 8), sorted(true, 2, 7)}, []uint64{1, 2, 5, 7}, true},
	} {
		page := mergeParts(c.parts, 1)
		texts := strings.Join(strings.Fields(strings.Trim(fmt.Sprint(c.want), "[]")), "")
		if !slices.Equal(page.numbers[0], c.want) || string(page.rows.Columns[0].Data) != texts || page.more != c.more {
			t.Errorf("got %v with the rows %q and more %t, want %v and %t", page.numbers[0], page.rows.Columns[0].Data, page.more, c.want, c.more)
		}
	}
}
