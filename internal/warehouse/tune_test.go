package warehouse

import (
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
)

func TestIndexesAndCodecsOutlastTheirTable(t *testing.T) {
	t.Parallel()
	layout := rules.Layout{Indexes: map[string]string{"by_email": "email TYPE bloom_filter"}, Codecs: map[string]string{"Email": "ZSTD(3)"}}
	r := newRig(t, everyTable(layout))
	email := tailrace.Column{Name: "email", Kind: tailrace.Text}
	s := r.schema("t", 1, idColumn, email, amountColumn)
	expect := func(indexes, codec string) {
		t.Helper()
		r.expect("SELECT name, type FROM system.data_skipping_indices WHERE database = 'DB' AND table = 't$rows' ORDER BY name", indexes)
		r.expect("SELECT compression_codec FROM system.columns WHERE database = 'DB' AND table = 't$rows' AND name = 'email'", codec)
	}
	r.copy(s, "I|1|a|5")
	r.query("ALTER TABLE DB.`t$rows` ADD INDEX own amount + 1 TYPE set(10) GRANULARITY 2")
	r.copy(s, "I|1|a|5", "I|2|b|6")
	expect("by_email|bloom_filter own|set", "CODEC(ZSTD(3))")
	r.expect("SELECT id FROM DB.t WHERE email = 'b' SETTINGS force_data_skipping_indices = 'by_email'", "2")

	layout.OrderBy, layout.Indexes = []string{"email"}, map[string]string{"by_email": "email TYPE minmax"}
	r.reconfigure(everyTable(layout))
	expect("by_email|minmax own|set", "CODEC(ZSTD(3))")
	layout.Codecs, layout.Indexes = nil, map[string]string{"other": "id TYPE minmax", "unfit": "missing TYPE minmax"}
	r.reconfigure(everyTable(layout))
	expect("other|minmax own|set", "CODEC(Default)")

	r.event(tailrace.Event{Kind: tailrace.Alter, Schema: r.schema("t", 1, idColumn, email), Sources: []tailrace.ColumnSource{{From: 0}, {From: 1}}})
	expect("other|minmax", "CODEC(Default)")
	r.expect("SELECT * FROM DB.t ORDER BY id", "1|a 2|b")
	r.expectNoRefusal()
}

func TestIndexesAndCodecsStayText(t *testing.T) {
	for _, layout := range []rules.Layout{
		{Indexes: map[string]string{"i": "a TYPE minmax, DROP COLUMN b"}}, {Indexes: map[string]string{"i": "a"}},
		{Indexes: map[string]string{"$unsettled": "a TYPE minmax"}}, {Codecs: map[string]string{"a": "LZ4), DROP COLUMN b, MODIFY COLUMN a CODEC(LZ4"}},
	} {
		if problems := checkLayout(layout); len(problems) != 1 || !strings.Contains(problems[0].Error(), ", as in ") {
			t.Errorf("%+v has the problems %v", layout, problems)
		}
	}
}
