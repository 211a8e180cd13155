package layer

import (
	"testing"
	"time"
	_ "time/tzdata"
)

func TestTheClockMovesFromEachMidnight(t *testing.T) {
	for _, c := range []struct {
		zone             string
		tick             time.Duration
		at, shown, until string
	}{
		{"UTC", time.Minute, "2026-02-01T10:20:59Z", "2026-02-01T10:20:00Z", "2026-02-01T10:21:00Z"},
		{"Asia/Kolkata", time.Hour, "2026-02-01T00:59:00+05:30", "2026-02-01T00:00:00+05:30", "2026-02-01T01:00:00+05:30"},
		{"UTC", 7 * time.Hour, "2026-02-01T23:00:00Z", "2026-02-01T21:00:00Z", "2026-02-02T00:00:00Z"},
		// A day of 25 hours, one that has no midnight, and two on which an hour around midnight comes twice.
		{"Europe/Berlin", MaxTick, "2026-10-25T23:30:00+01:00", "2026-10-25T00:00:00+02:00", "2026-10-26T00:00:00+01:00"},
		{"America/Santiago", MaxTick, "2026-09-06T12:00:00-03:00", "2026-09-06T01:00:00-03:00", "2026-09-07T00:00:00-03:00"},
		{"America/Santiago", time.Hour, "2026-04-04T23:30:00-04:00", "2026-04-04T23:00:00-04:00", "2026-04-05T00:00:00-04:00"},
		{"America/Havana", MaxTick, "2023-11-05T00:30:00-04:00", "2023-11-05T00:00:00-04:00", "2023-11-06T00:00:00-05:00"},
		{"Atlantic/Azores", MaxTick, "2026-10-25T00:30:00Z", "2026-10-25T00:00:00Z", "2026-10-26T00:00:00-01:00"},
		{"Asia/Amman", MaxTick, "2021-10-29T00:30:00+03:00", "2021-10-29T00:00:00+03:00", "2021-10-30T00:00:00+02:00"},
	} {
		clocks, err := newClocks(c.zone, []time.Duration{c.tick})
		if err != nil {
			t.Fatal(err)
		}
		at, _ := time.Parse(time.RFC3339, c.at)
		shown, until := clocks[0].at(at)
		if got := shown.In(clocks[0].zone).Format(time.RFC3339) + " " + until.In(clocks[0].zone).Format(time.RFC3339); got != c.shown+" "+c.until {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
