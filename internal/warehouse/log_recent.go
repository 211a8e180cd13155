package warehouse

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sort"
	"sync"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// A run's writers keep the records that they stored last, and its readers take those without asking the server. A reader
// that is further behind, or in another process, reads the same records from the segment's table.

const (
	recentBytes = 8 << 20
	// A chunk takes about chunkBytes, recordBytes for each record and columnBytes for each column, beside its rows.
	chunkBytes, recordBytes, columnBytes = 512, 24, 128
)

// recent holds the latest records of the segments that have had a reader. It is safe for concurrent use.
type recent struct {
	mu sync.Mutex
	// chunks is by a segment's ID, and order has one of those for each chunk. Both start with the oldest.
	chunks map[string][]*chunk
	order  []string
	size   int
}

func recentOf(store *progress.Store) *recent {
	return progress.Shared(store, func() *recent { return &recent{chunks: map[string][]*chunk{}} })
}

// chunk is the records of one addition. It is never changed.
type chunk struct {
	Records
	pass     uint64
	from, to logPlace
	size     int
}

// keep notes some records that have been stored, unless nobody would take them or they would crowd out all others.
func (r *recent) keep(a *addition, rows *tailrace.Rows, bsns, numbers []uint64, times []byte) {
	id, size := a.segment.ID, chunkBytes+rows.Size()+recordBytes*rows.Len()+columnBytes*len(rows.Columns)
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, read := r.chunks[id]; !read || size > recentBytes/2 || !a.segment.readsAsWritten() {
		return
	}
	s := &chunk{Records{Rows: tailrace.NewRows(a.segment.Schema), BSNs: bsns, Numbers: numbers}, a.pass.number, a.from, a.to, size}
	Extend(s.Rows, rows)
	for micros := range slices.Chunk(times, 8) {
		s.Times = append(s.Times, binary.LittleEndian.Uint64(micros))
	}
	r.chunks[id], r.order, r.size = append(r.chunks[id], s), append(r.order, id), r.size+size
	for ; r.size > recentBytes; r.order = r.order[1:] {
		oldest := r.chunks[r.order[0]]
		r.size -= oldest[0].size
		oldest[0], r.chunks[r.order[0]] = nil, oldest[1:]
	}
}

// readsAsWritten reports whether the table gives back exactly the rows that it was sent. The text of a value need not.
func (g *Segment) readsAsWritten() bool {
	return !g.Union && !slices.ContainsFunc(g.Columns(), func(c Column) bool { return c.AsText })
}

// page returns some columns of up to limit records, or nil unless it has every one of them.
func (r *recent) page(g *Segment, head *Head, only *tailrace.Schema, span RecordRange, limit int) *Records {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := r.chunks[g.ID]
	r.chunks[g.ID] = all // which says that it has a reader
	for i, s := range slices.Backward(all) {
		if from, found := s.find(span.BSN, span.First); found && span.Through <= head.lastOf(s.pass) {
			return gather(all[i:], from, only, span.Through, limit)
		}
	}
	return nil
}

func (s *chunk) find(bsn, number uint64) (int, bool) {
	return sort.Find(s.Len(), func(i int) int { return cmp.Or(cmp.Compare(bsn, s.BSNs[i]), cmp.Compare(number, s.Numbers[i])) })
}

// gather copies records from an index of the first chunk on. It returns nil if the others leave a gap.
func gather(all []*chunk, from int, only *tailrace.Schema, through uint64, limit int) *Records {
	page, pass, next := &Records{Rows: tailrace.NewRows(only)}, all[0].pass, all[0].from
	for _, s := range all {
		if s.pass != pass || s.from != next { // as when an insert was sent twice
			continue
		}
		end, _ := s.find(through+1, 0)
		to := min(end, from+limit-page.Len())
		if from < to {
			page.add(&s.Records, from, to)
		}
		page.More = to < end
		if page.More || s.to.last >= through {
			return page
		}
		from, next = 0, s.to
	}
	return nil
}

// add copies those columns of some other records that it has itself.
func (r *Records) add(other *Records, from, to int) {
	rows := Cut(other.Rows, from, to)
	all := rows.Columns
	rows.Columns = nil
	for _, c := range r.Schema.Columns {
		rows.Columns = append(rows.Columns, all[slices.Index(other.Schema.Columns, c)])
	}
	Extend(r.Rows, rows)
	r.BSNs, r.Numbers, r.Times = append(r.BSNs, other.BSNs[from:to]...), append(r.Numbers, other.Numbers[from:to]...), append(r.Times, other.Times[from:to]...)
}
