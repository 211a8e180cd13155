package kafkasource

import (
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/state/flow"
)

// errLater says that a message has to wait for the next batch, since a batch's events happen after its rows.
var errLater = errors.New("it has to wait for an event")

// offsetBits is the part of a version that counts offsets. Above it is an epoch.
const offsetBits = 44

func hashKey(key []byte) uint64 {
	h := fnv.New64a()
	_, _ = h.Write(key) // it never fails
	return h.Sum64()
}

// apply adds what the first message of a partition does to the batch.
func (r *reader) apply(p *partition, c *formats.Change) error {
	seen := r.origins[p.topic]
	switch {
	case c.Tombstone && (p.Deleted == hashKey(p.queue[0].Key) || len(seen) == 0):
		return nil // it follows its delete, or else there is no row yet
	case c.Origin != tailrace.Name{}:
		if len(seen) < 2 && !slices.Contains(seen, c.Origin) {
			r.origins[p.topic], r.tablesDiffer = append(seen, cloneName(c.Origin)), true
		}
	case len(seen) > 1:
		return fmt.Errorf("a tombstone has outlived its delete, and could belong to %s or to %s", seen[0], seen[1])
	default:
		c.Origin = seen[0]
	}
	if earlier := r.tables[tailrace.Name{Database: c.Database, Table: c.Origin.Table}]; c.Database != c.Origin.Database && earlier != nil && earlier.Topic == p.topic {
		return fmt.Errorf("%s was read as if it were MySQL's, and is called %s in PostgreSQL: read the topics afresh after tailrace reset", earlier.Schema.Origin, c.Origin)
	}
	name, _, selected := r.Route(c.Origin)
	t := r.tables[c.Origin]
	switch {
	case !selected:
		r.noteUnselected(p.topic, c.Origin)
		return nil
	case t == nil && (c.Truncate || c.Op == tailrace.Delete), t != nil && t.Stopped:
		return nil
	case r.altered[c.Origin]:
		return errLater
	case t == nil:
		t = &Table{
			Schema: &tailrace.Schema{Name: cloneName(name), Origin: cloneName(c.Origin), Upserts: true},
			Topic:  p.topic, Versioned: c.Versioned, Described: c.Described, Options: r.optionsOf(name),
		}
	}
	if err := r.applyTo(t, p, c); err != nil {
		return fmt.Errorf("%s: %w", c.Origin, err)
	}
	return nil
}

func cloneName(n tailrace.Name) tailrace.Name {
	return tailrace.Name{Database: strings.Clone(n.Database), Table: strings.Clone(n.Table)}
}

func (r *reader) applyTo(t *Table, p *partition, c *formats.Change) error {
	version, err := r.version(t, p, c)
	switch {
	case err != nil:
		return err
	case c.Truncate:
		return r.truncate(t, c, version)
	case !c.Tombstone && c.Stamp.Before(t.Truncated) && (c.Stamp.Place != 0 || len(r.topics[p.topic]) > 1):
		return nil
	}
	row, err := r.decoder.Row(c, t.keyNames())
	if err != nil {
		return err
	}
	fit, err := t.fit(row.Shape, c)
	if err != nil {
		return err
	}
	if fit.next != nil {
		if err := r.evolve(t, fit, version-1); err != nil {
			return err
		}
		return r.applyTo(fit.next, p, c)
	}
	if err := r.addRow(t, row, fit.fields, c, version, p.next() < p.Thinned); err != nil {
		return err
	}
	r.commit.Version = max(r.commit.Version, version)
	if c.Time.After(r.commit.Time) {
		r.commit.Time = c.Time
	}
	if !c.Versioned && len(r.topics[p.topic]) > 1 && r.Newest[c.Origin.String()].Before(c.Stamp) {
		r.Newest[c.Origin.String()] = c.Stamp
	}
	return nil
}

// evolve makes a table what a message needs. It returns errLater where that takes an event.
func (r *reader) evolve(t *Table, f *fit, version uint64) error {
	if err := f.next.prepare(); err != nil {
		return err
	}
	switch {
	case len(t.Columns) == 0: // whichever partition is read first, no row may lie below the table's start
		r.announce(f.next, tailrace.Event{Kind: tailrace.Create, Schema: f.next.output})
	case f.sources == nil:
		r.keep(f.next)
		return nil
	default:
		if err := r.alter(t, f.next, f.sources, version); err != nil {
			return err
		}
	}
	return errLater
}

// alter makes a table next by an event, or has it copied if its rows cannot be brought there.
func (r *reader) alter(t, next *Table, sources []tailrace.ColumnSource, version uint64) error {
	shaped, err := t.alterTo(next, sources)
	if err != nil {
		return err
	}
	if shaped != nil && t.Attempt == "" {
		r.announce(next, tailrace.Event{Kind: tailrace.Alter, Version: version, Schema: next.output, Before: t.output, Sources: shaped})
		return nil
	}
	return r.askCopy(next, "its columns or its options have changed")
}

// addRow adds a change to the batch, or nothing if it fails. Thinned says that the change before it may be gone.
func (r *reader) addRow(t *Table, row *formats.Row, fields []int, c *formats.Change, version uint64, thinned bool) error {
	rows := r.rows[c.Origin]
	if rows == nil {
		rows = tailrace.NewRows(t.output)
		r.rows[t.Schema.Origin], r.batch.Rows = rows, append(r.batch.Rows, rows)
	}
	read, before := rows, rows.Len()
	if t.plan != nil {
		read = tailrace.NewRows(t.Schema)
	}
	size, omitted, err := t.append(read, row, fields, c, version)
	if err != nil {
		return err
	}
	o := tailrace.Omission{Origin: t.Schema.Origin, Version: version}
	o.Columns, err = t.keptOf(omitted, c.Op)
	if o.Columns != nil && thinned && c.Op != tailrace.Delete {
		err = fmt.Errorf("the message lacks the unchanged value of %q, and compaction may have removed the one that had it: %s", o.Columns, flow.OmittedRemedy)
	} else if o.Columns != nil {
		o.OldKey, err = r.oldKey(t, c)
	}
	if err == nil && t.plan != nil {
		err = t.appendShaped(rows, read)
	}
	if err != nil {
		rows.Truncate(before)
		return err
	}
	if o.Columns != nil {
		r.batch.Omissions = append(r.batch.Omissions, o)
	}
	r.size += size
	return nil
}

// oldKey returns the cells of the key that a change has moved its row from, or nil.
func (r *reader) oldKey(t *Table, c *formats.Change) (cells [][]byte, _ error) {
	gone := c.OldKey()
	if gone == nil {
		return nil, nil
	}
	row, err := r.decoder.Row(gone, t.keyNames())
	if err != nil {
		return nil, err
	}
	one := tailrace.NewRows(t.Schema)
	if _, _, err := t.append(one, row, t.match(row.Shape), gone, 0); err != nil {
		return nil, err
	}
	for _, i := range t.Schema.Key {
		cells = append(cells, one.Columns[i].Cell(t.Schema.Columns[i].Width(), 0))
	}
	return cells, nil
}

func (r *reader) keep(t *Table) { r.tables[t.Schema.Origin], r.tablesDiffer = t, true }

// announce makes next the table's state, by an event. Its further messages wait for the next batch.
func (r *reader) announce(next *Table, e tailrace.Event) {
	r.keep(next)
	e.Origin = next.Schema.Origin
	r.batch.Events, r.altered[e.Origin] = append(r.batch.Events, e), true
}

// version returns ours where the message has it, and otherwise the one of its place.
func (r *reader) version(t *Table, p *partition, c *formats.Change) (uint64, error) {
	const remedy = "select only the topics of one writer, or read them afresh after tailrace reset"
	switch {
	case c.Versioned != t.Versioned || c.Described != t.Described && !c.Tombstone:
		return 0, fmt.Errorf("its messages are now written in another way than before, so that they cannot be put in order: %s", remedy)
	case c.Versioned:
		if p.topic != t.Topic && !t.Scattered {
			t.Scattered, r.tablesDiffer = true, true
		}
		return c.Version, nil
	case p.topic != t.Topic:
		return 0, fmt.Errorf("it is in topic %s too, and the offsets of two topics give no order: %s", t.Topic, remedy)
	}
	return r.placeVersion(t)
}

// placeVersion counts the offsets that have been read of a table's topic, two apart so as to leave room for an old image.
// Above them is an epoch, which rises with whatever makes offsets incomparable.
func (r *reader) placeVersion(t *Table) (uint64, error) {
	epoch, count := uint64(len(r.Offsets[t.Topic]))+t.Truncates+r.Rewinds, uint64(2)
	for _, p := range r.topics[t.Topic] {
		count += 2 * uint64(p.next())
	}
	if (epoch+1)>>(64-offsetBits) != 0 || count>>offsetBits != 0 {
		return 0, errors.New("its offsets, or its number of TRUNCATEs, have outgrown the versions: use a new topic, after tailrace reset")
	}
	return epoch<<offsetBits | count, nil
}

func (r *reader) truncate(t *Table, c *formats.Change, version uint64) error {
	switch {
	case c.Stamp.Before(t.Truncated), c.Stamp == t.Truncated && c.Stamp.Place != 0:
		return nil // a repeat
	case c.Versioned || c.Stamp.Before(r.Newest[c.Origin.String()]):
		return errors.New("a TRUNCATE has come after changes that follow it, and would remove them: read the topics afresh after tailrace reset")
	}
	next := *t
	next.Truncated, next.Truncates = c.Stamp, t.Truncates+1
	if t.Attempt != "" {
		r.beginCopy(&next, t.Reason)
	} else {
		r.announce(&next, tailrace.Event{Kind: tailrace.Truncate, Version: (version>>offsetBits + 1) << offsetBits})
	}
	return nil
}
