package mysqlsource

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/mysql/catalog"
	"github.com/tailrace-io/tailrace/internal/mysql/mysqlconn"
	"github.com/tailrace-io/tailrace/internal/state/progress"
	"github.com/tailrace-io/tailrace/internal/state/tablestate"
)

// copies begins the copies that have been requested, and ends those that have been read. The reading is the lanes'
// work, or with no warehouse that of [pages].
type copies struct {
	core
	stop    *stopPoint
	keyless versionIndex
	// active says that some table is unfinished, so that news should be looked for often.
	active bool
	// stale says that the lanes' records must be looked at again, even if they have not changed.
	stale bool
	// recopied says that the batch begins an inline copy of a table which has given rows before.
	recopied bool
	// endedAt is when some copies were last ended.
	endedAt time.Time
}

// endingPerTable spaces the ends of copies while others go on. Each end has the state of all tables recorded again.
const endingPerTable = 3 * time.Millisecond

// beginRequested comes at a transaction boundary.
func (c *copies) beginRequested() error {
	if len(c.tables.requests) == 0 {
		return nil
	}
	requests := c.tables.requests
	c.tables.requests = map[tailrace.Name]copyRequest{}
	obstacle, err := c.obstacle()
	if err != nil {
		return err
	}
	var names []tailrace.Name
	for _, origin := range slices.SortedFunc(maps.Keys(requests), tailrace.Name.Compare) {
		t, w := c.tables.byName[origin], requests[origin]
		switch {
		case obstacle != "":
			c.tables.stop(c.tables.renew(origin, tablestate.Stopped, ""), w.reason+", and "+obstacle, false)
		case c.Changes && t != nil && t.Published:
			c.tables.stop(t, w.reason, true)
		case !w.asked && c.Copy.Again == rules.AgainStop && t != nil && t.Published && (t.State != tablestate.Copying || c.inline()):
			c.tables.stop(t, fmt.Sprintf("%s; copy it again with tailrace resync %s%s", w.reason, t.Target, tablestate.Caveat(c.Copy.Apart)), true)
		default:
			names = append(names, origin)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return c.beginAll(names, requests)
}

// obstacle says why no table can be copied, if that is so.
func (c *copies) obstacle() (string, error) {
	if c.server == nil {
		return "binlog files cannot be copied from; give schema_file, a dump of the definitions at the start, " +
			"or point url at a server", nil
	}
	if passed, err := c.stop.serverPast(); err != nil || !passed {
		return "", err
	}
	return "a copy would hold changes from after stop; give schema_file, a dump of the definitions at the start, or remove stop", nil
}

func (c *copies) beginAll(names []tailrace.Name, requests map[tailrace.Name]copyRequest) error {
	mark, err := c.server.Visible(c.ctx)
	if err != nil {
		return err
	}
	defs, err := catalog.Load(c.ctx, c.server, names)
	if err != nil {
		return err
	}
	sizes, err := c.sizes(names)
	if err != nil {
		return err
	}
	var tables []*table
	for _, origin := range names {
		secret := c.renamedSecret(c.tables.byName[origin], defs[origin])
		whole := requests[origin].onlyAsked && c.unbroken(c.tables.byName[origin], defs[origin])
		t := c.tables.renew(origin, tablestate.Dropping, requests[origin].reason)
		if !whole {
			tables = append(tables, t)
		}
		if def := defs[origin]; secret != "" && !requests[origin].asked {
			c.tables.holdExposing(t, fmt.Sprintf("the column %q, which was left out or masked, is gone, and a new one may hold its "+
				"values; name that in the table's options", secret))
		} else if def != nil {
			c.begin(t, def, sizes[origin], !whole)
		} else if err := c.server.Exec(c.ctx, "SELECT 1 FROM "+catalog.QuoteName(origin)+" LIMIT 0"); mysqlconn.Denied(err) {
			c.tables.stop(t, fmt.Sprintf("the account may not read it; GRANT SELECT ON %s, or exclude it", catalog.QuoteName(origin)), false)
		} else if err != nil && mysqlconn.Code(err) == 0 {
			return err
		} else if t.Missing {
			c.tables.keepMissing(t)
		}
	}
	return c.tables.mute(tables, mark)
}

// unbroken reports whether a table, which may be nil, can go on taking its changes into a copy under some definition.
// They are then not passed over up to the server's position, so that its history misses none.
func (c *copies) unbroken(t *table, def *catalog.Table) bool {
	return t != nil && t.State == tablestate.Live && t.mute == nil && !c.inline() && def != nil && t.Def.SameRows(def) && t.Def.SameCascades(def)
}

// renamedSecret returns a column that a table's options hide, if a copy under a new definition might show it by
// another name.
func (c *copies) renamedSecret(t *table, def *catalog.Table) string {
	if t == nil || cmp.Or(t.Def, t.Last) == nil || def == nil || t.Options != c.options(t.Origin) {
		return ""
	}
	options, was := c.Shape(t.Origin), cmp.Or(t.Def, t.Last)
	if len(options.Columns) > 0 || !slices.ContainsFunc(def.Columns, func(c catalog.Column) bool { return was.Column(c.Name) < 0 }) {
		return ""
	}
	hidden := slices.Clone(options.ExcludeColumns)
	for _, a := range options.Set {
		hidden = append(hidden, a.Column)
	}
	for _, name := range hidden {
		if was.Column(name) >= 0 && def.Column(name) < 0 {
			return name
		}
	}
	return ""
}

func (c *copies) begin(t *table, def *catalog.Table, size Copy, missed bool) {
	plan := c.tables.prepare(t, def)
	if plan == nil {
		return
	}
	if why := Unpageable(def); c.inline() && why != "" {
		c.tables.stop(t, why, false)
		return
	}
	size.Attempt, size.Version, size.Server = strings.ToLower(rand.Text()[:12]), c.pos.version, c.server.Identity()
	t.Def, t.plan, t.Copy = def, plan, &size
	c.active = true
	if t.Published {
		c.log.Warn("copying a table again", "table", t.Origin.String(), "position", c.pos.at.Snapshot().String(), "cause", t.Reason)
	}
	if c.inline() { // its rows are seen at once
		c.recopied, t.Published = c.recopied || t.Published, true
	}
	e := t.BeginCopy(plan.Output, size.Attempt, t.Reason)
	e.Missed = missed
	c.tables.emit(e)
}

// watch finds the copies that the lanes have finished, and ends them once the reader has caught up with that.
func (c *copies) watch(view *progress.View) error {
	var (
		finished []*table
		endings  []func() error
		reading  bool
	)
	for _, t := range c.tables.sorted() {
		if t.Copy == nil || t.finishing {
			continue
		}
		attempt := t.Copy
		p, err := attempt.Progress(view, c.Name)
		if err != nil {
			return err
		}
		reading = reading || !p.Done && p.Failure == ""
		if slice := p.Slices[0]; slice.Snapshot != nil && slice.Read != attempt.Read {
			if err := c.awaitSnapshot(t, slice); err != nil {
				return err
			}
		} else if p.Done || p.Failure != "" {
			finished, endings = append(finished, t), append(endings, func() error { return c.end(t, attempt, p) })
		}
	}
	if len(endings) == 0 {
		return nil
	} else if reading && time.Since(c.endedAt) < time.Duration(len(c.tables.byName))*endingPerTable {
		c.stale = true
		return nil
	}
	c.endedAt = time.Now()
	for _, t := range finished {
		t.finishing = true
	}
	return c.pos.afterRead(func() error {
		for _, end := range endings {
			if err := end(); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *copies) end(t *table, attempt *Copy, p *CopyProgress) error {
	if t.Copy != attempt || t.requested || c.tables.byName[t.Origin] != t {
		return nil
	}
	if p.Failure != "" {
		defs, err := catalog.Load(c.ctx, c.server, []tailrace.Name{t.Origin})
		if now := defs[t.Origin]; err == nil && (now == nil || !now.SameRows(t.Def)) {
			c.tables.requestCopy(t.Origin, "its definition changed during its copy")
		} else if err == nil {
			c.tables.stop(t, p.Failure, false)
		}
		return err
	}
	c.pos.version += eventVersions
	t.Copy, t.finishing = nil, false
	c.log.Info("copied a table", "table", t.Origin.String(), "rows", p.Rows)
	ended := t.EndCopy()
	ended.Attempt, ended.Read, ended.Since = attempt.Attempt, attempt.Read, attempt.Since
	c.tables.emit(ended)
	return nil
}

// spentParts returns the removals for the records of copies whose end has been recorded. A copy that was resumed after
// its records had been removed could never record a range again.
func (c *copies) spentParts(view *progress.View) (removals []*progress.Record) {
	parts := view.Under(progress.CopyPrefix(c.Name))
	unspent := map[string]bool{}
	keep := func(t *Table) {
		if t.Copy != nil {
			unspent[progress.CopyKey(c.Name, t.Copy.Attempt, "")] = true
		}
	}
	isKept := func(r *progress.Record) bool { return unspent[r.Key[:strings.LastIndexByte(r.Key, '/')+1]] }
	for _, t := range c.tables.byName {
		keep(&t.Table)
	}
	parts = slices.DeleteFunc(parts, isKept)
	if len(parts) == 0 {
		return nil
	}
	recorded, err := Recall(view, c.Name)
	if err != nil {
		return nil // the next session reports it
	}
	for _, t := range recorded.Tables.Tables {
		keep(t)
	}
	for _, part := range slices.DeleteFunc(parts, isKept) {
		removals = append(removals, part.Removal())
	}
	return removals
}
