package binlog

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"
)

// GTID identifies a transaction: by UUID, tag and number on MySQL, and by domain, server and number on MariaDB. A
// transaction that has none has the number 0.
type GTID struct {
	uuid           uuid.UUID
	tag            mysql.Tag
	domain, server uint32
	number         uint64
}

func (g GTID) mariaDB() bool { return g.uuid == uuid.Nil }

// Set is a set of transactions. On MariaDB it is the last transaction of each domain, with all before it.
type Set struct {
	intervals mysql.MysqlGTIDSet
	domains   map[uint32]GTID
	// run is the intervals that Add last extended, which the next transaction nearly always extends again.
	run     mysql.IntervalSlice
	runFrom GTID
}

// ParseSet reads a GTID set of MySQL, or a GTID position of MariaDB.
func ParseSet(text string) (*Set, error) {
	s := &Set{intervals: mysql.NewMysqlGTIDSet(), domains: map[uint32]GTID{}}
	text = strings.Join(strings.Fields(text), "")
	invalid := fmt.Errorf("%q is not a GTID set; write it as @@gtid_executed shows it, or on MariaDB @@gtid_binlog_pos", text)
	if strings.Contains(text, ":") {
		parsed, err := mysql.ParseMysqlGTIDSet(text)
		intervals, ok := parsed.(*mysql.MysqlGTIDSet)
		if err != nil || !ok {
			return nil, invalid
		}
		s.intervals = *intervals
		return s, nil
	}
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		g, err := mysql.ParseMariadbGTID(part)
		if err != nil {
			return nil, invalid
		}
		s.Add(GTID{domain: g.DomainID, server: g.ServerID, number: g.SequenceNumber})
	}
	return s, nil
}

// Add puts a transaction into the set.
func (s *Set) Add(g GTID) {
	switch last := len(s.run) - 1; {
	case g.number == 0:
	case g.mariaDB():
		s.domains[g.domain] = g
	case last >= 0 && g.uuid == s.runFrom.uuid && g.tag == s.runFrom.tag && s.run[last].Stop == int64(g.number):
		s.run[last].Stop++
	default:
		s.intervals.AddGTIDWithTag(g.uuid, g.tag, int64(g.number))
		s.run, s.runFrom = s.intervals[g.uuid][g.tag], g
	}
}

// Has reports whether a transaction is in the set.
func (s *Set) Has(g GTID) bool {
	if g.mariaDB() {
		return g.number != 0 && g.number <= s.domains[g.domain].number
	}
	return slices.ContainsFunc(s.intervals[g.uuid][g.tag], func(i mysql.Interval) bool {
		return i.Start <= int64(g.number) && int64(g.number) < i.Stop
	})
}

// Covers reports whether every transaction of another set is in this one.
func (s *Set) Covers(o *Set) bool {
	// A reader asks after each transaction of a backlog, and walking the maps would take a quarter of its time.
	if theirs := o.intervals[s.runFrom.uuid][s.runFrom.tag]; len(theirs) > 0 && len(s.run) > 0 && s.run[len(s.run)-1].Stop < theirs[len(theirs)-1].Stop {
		return false
	}
	for _, g := range o.domains {
		if have := s.domains[g.domain]; have.number < g.number || (have.number == g.number && have.server != g.server) {
			return false
		}
	}
	return s.intervals.Contain(&o.intervals)
}

// String returns the set as the server writes it.
func (s *Set) String() string {
	if len(s.domains) == 0 {
		return s.intervals.String()
	}
	var parts []string
	for _, domain := range slices.Sorted(maps.Keys(s.domains)) {
		g := s.domains[domain]
		parts = append(parts, fmt.Sprint(g.domain, "-", g.server, "-")+strconv.FormatUint(g.number, 10))
	}
	return strings.Join(parts, ",")
}
