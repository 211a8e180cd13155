package warehouse

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// standIns has, by column name, enough of the dates that are stored as another to tell which type they all need: the
// first and last real one, and 0 for any that is zero or impossible.
type standIns struct{ rows, records map[string][]int64 }

// zeroStandInSQL returns the condition that a zero or impossible date is stored as something else than NULL.
func zeroStandInSQL(c Column, date, raw string) string {
	_, possible := c.HiddenSQL(raw)
	return fmt.Sprintf("(%s != 0 AND NOT %s AND isNotNull(%s))", raw, possible, date)
}

// survey looks for stand-ins in a table and, unless that has been done, in the changelog of its name.
func (p *planner) survey(ctx context.Context, s *Storage) (standIns, error) {
	found := standIns{map[string][]int64{}, map[string][]int64{}}
	if err := p.surveyTable(ctx, found.rows, s, s.storedValues(), chconn.QuoteName(s.Table)+" WHERE "+s.Filter()); err != nil {
		return found, err
	}
	l := p.workingLog(s.Schema.Name)
	if l == nil || l.Current().Fitted == s.Fitted {
		return found, nil
	}
	for i, g := range l.Segments {
		era := l.era(i)
		// A segment that is gone is for the changelog's readers to report.
		if err := p.surveyTable(ctx, found.records, era[len(era)-1].Storage, g.Show, chconn.QuoteName(g.Table)); err != nil && !permanent(err) {
			return found, err
		}
	}
	return found, nil
}

// surveyTable adds the stand-ins of a FROM clause, in which values gives the fields of a storage. It reads old versions
// too, since leaving them out would cost a merge of the whole table.
func (p *planner) surveyTable(ctx context.Context, found map[string][]int64, s *Storage, values []string, from string) error {
	fields := s.dataFields()
	for _, c := range s.dateColumns() {
		at := slices.Index(fields, c.fields()[0])
		date, raw := values[at], values[at+1]
		_, possible := c.HiddenSQL("`$raw`")
		rows, err := p.store.Cluster.Query(ctx, fmt.Sprintf("SELECT toString(arrayJoin(if(%s, [min(`$raw`), max(`$raw`)], [1])) - 1) "+
			"FROM (SELECT %s AS `$date`, %s AS `$raw` FROM %s) WHERE `$raw` != 0 AND isNotNull(`$date`) GROUP BY %[1]s", possible, date, raw, from))
		if err != nil {
			return fmt.Errorf("look for dates to mend in %s: %w", s.Schema.Name, err)
		}
		for _, row := range rows {
			value, _ := strconv.ParseInt(row[0], 10, 64)
			found[c.Name] = append(found[c.Name], value)
		}
	}
	return nil
}

// admit widens a storage for the stand-ins, and reports whether any can then be mended. A date that no type holds is an
// error only in a row: a record is history, which no copy would change.
func (f standIns) admit(c *Calendar, s *Storage) (stale bool, _ error) {
	if len(f.rows)+len(f.records) == 0 {
		return false, nil
	}
	for _, column := range s.dateColumns() {
		rows, records := f.rows[column.Name], f.records[column.Name]
		for i, value := range slices.Concat(rows, records) {
			if err := c.admit(s, &column, value); err != nil && i < len(rows) {
				return false, err
			}
			column.Type = s.Wide[column.Name].apply(column.Type)
			_, exact, valid := c.micros(&column, value)
			stale = stale || exact || !valid
		}
	}
	return stale, nil
}
