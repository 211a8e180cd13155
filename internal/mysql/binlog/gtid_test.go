package binlog

import (
	"testing"

	"github.com/google/uuid"

	"github.com/tailrace-io/tailrace"
)

const (
	uuidA = "3e11fa47-71ca-11e1-9e33-c80aa9429562"
	uuidB = "9a3b1c00-0000-11e1-9e33-c80aa9429562"
)

func TestReached(t *testing.T) {
	gtid := func(set string) tailrace.Position { return tailrace.Position{ByGTID: true, GTID: set} }
	place := func(server, file string, offset uint64) tailrace.Position {
		return tailrace.Position{Server: server, File: file, Offset: offset}
	}
	for _, c := range []struct {
		at, target tailrace.Position
		want       bool
	}{
		{gtid(""), gtid(""), true},
		{gtid(""), gtid(uuidA + ":1"), false},
		{gtid(uuidA + ":1-5,\n" + uuidB + ":1"), gtid(uuidA + ":2-5"), true},
		{gtid(uuidA + ":1-3:5-9"), gtid(uuidA + ":1-5"), false},
		{gtid(uuidA + ":1-9"), gtid(uuidA + ":tag:1"), false},
		{gtid(uuidA + ":1:tag:1-2"), gtid(uuidA + ":TAG:2"), true},
		{gtid("0-1-7,1-1-2"), gtid("0-2-6"), true},
		{gtid("0-1-7"), gtid("0-2-7"), false},
		{gtid("0-1-7"), gtid("1-1-1"), false},
		{place("a", "binlog.1000000", 4), place("a", "binlog.999999", 5<<30), true},
		{place("a", "binlog.000002", 99), place("a", "binlog.000002", 100), false},
		{place("a", "binlog.000003", 4), place("b", "binlog.000002", 4), false},
	} {
		if got, err := Reached(c.at, c.target); got != c.want || err != nil {
			t.Errorf("Reached(%s, %s) = %t, %v", c.at, c.target, got, err)
		}
	}
}

func TestSetCoversOnceItsLastGapIsFilled(t *testing.T) {
	set, _ := ParseSet(uuidA + ":1-2")
	target, _ := ParseSet(uuidA + ":1-6," + uuidB + ":1")
	a, b := uuid.MustParse(uuidA), uuid.MustParse(uuidB)
	added := []GTID{{uuid: a, number: 3}, {uuid: b, number: 1}, {uuid: a, number: 5}, {uuid: a, number: 6}, {uuid: a, number: 4}, {uuid: b, number: 2}}
	for i, g := range added {
		set.Add(g)
		if got := set.Covers(target); got != (i >= 4) {
			t.Errorf("%s covers %s: %t", set, target, got)
		}
	}
}

func FuzzSet(f *testing.F) {
	for _, text := range []string{"", uuidA + ":1-5:7", uuidA + ":2:tag:1-3," + uuidB + ":9", "0-1-5,7-2-9", uuidA + ":tag", ":", "1-2"} {
		f.Add(text, []byte{1, 2, 3, 9, 8, 4})
	}
	f.Fuzz(func(t *testing.T, text string, numbers []byte) {
		set, err := ParseSet(text)
		if err != nil {
			return
		}
		before, _ := ParseSet(text)
		set.intervals.Encode()
		for _, n := range numbers {
			if len(set.domains) > 0 {
				break
			}
			g := GTID{uuid: [16]byte{1 + n>>7}, number: 1 + uint64(n&15)}
			set.Add(g)
			if !set.Has(g) {
				t.Fatalf("%s lacks %v, which was just added", set, g)
			}
		}
		again, err := ParseSet(set.String())
		if err != nil || !again.Covers(set) || !set.Covers(again) || !again.Covers(before) {
			t.Fatalf("%q grew to %q, which reads as %v: %v", text, set, again, err)
		}
	})
}

func FuzzPosition(f *testing.F) {
	f.Add("binlog.000007", uint64(4), uuidA+":1-5", true)
	f.Add("", uint64(1<<63), "0-1-2", false)
	f.Fuzz(func(t *testing.T, file string, offset uint64, gtid string, byGTID bool) {
		p := tailrace.Position{File: file, Offset: offset, GTID: gtid, ByGTID: byGTID}
		if mark, err := NewMark(p); err == nil {
			if reached, err := Reached(mark.Snapshot(), p); !reached || err != nil {
				t.Fatalf("%s has not reached itself: %v", p, err)
			}
		}
	})
}
