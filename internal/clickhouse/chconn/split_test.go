package chconn

import (
	"reflect"
	"strings"
	"testing"
)

func TestSplit(t *testing.T) {
	long := strings.Repeat("x", 300)
	block := func(texts []string, numbers []uint64, triples, nulls string) []Column {
		return []Column{Strings("s", texts...), Numbers("n", numbers...), {"f", "Nullable(FixedString(3))", len(texts), []byte(nulls), []byte(triples)}}
	}
	whole := block([]string{"", long, "c"}, []uint64{1, 2, 1 << 60}, "aaabbbccc", "\x00\x01\x00")
	var s Splitter
	s.Split(whole, []int{1, 1, 1}, 3) // whose buffers are used again
	got := s.Split(whole, []int{2, 0, 2}, 3)
	first, last := block([]string{long}, []uint64{2}, "bbb", "\x01"), block([]string{"", "c"}, []uint64{1, 1 << 60}, "aaaccc", "\x00\x00")
	if !reflect.DeepEqual(got[0], first) || got[1][0].Rows != 0 || !reflect.DeepEqual(got[2], last) {
		t.Errorf("got %v", got)
	}
}
