package operate

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
)

const (
	// keyHead is the start of every stored key: two bytes that number its collection, and the length of the prefix that
	// follows. Reads are by prefix, and the bloom filters hold prefixes. One that is longer counts as its first 255 bytes.
	keyHead = 3
	// saveEvery bounds the work that a crash can lose.
	saveEvery = 10 * time.Second
	// batchBytes is the size of the writes within a step.
	batchBytes = 256 << 10
)

// stampKey holds the plan's fingerprint and the stamp, or nothing where the store is dirty.
var stampKey = []byte{0, 0, 0}

var comparer = func() *pebble.Comparer {
	c := *pebble.DefaultComparer
	c.Name = "tailrace.prefixed"
	c.Split = func(key []byte) int {
		if len(key) < keyHead {
			return len(key)
		}
		return min(len(key), keyHead+int(key[keyHead-1]))
	}
	// Pebble cuts a range deletion off at the successor of the prefix that is sought, so that must lie beyond all its keys.
	c.ImmediateSuccessor = func(dst, prefix []byte) []byte {
		if len(prefix) < keyHead || len(prefix) < keyHead+int(prefix[keyHead-1]) {
			return append(append(dst, prefix...), 0)
		}
		return append(dst, after(prefix)...)
	}
	return &c
}()

// store is the Pebble database of one machine, with the memory in front of it.
//
// It has no write-ahead log, so what survives is a prefix of the batches that were written. The first batch after a
// save marks the store dirty, and the last batch of a save replaces that mark with a stamp.
type store struct {
	db     *pebble.DB
	dir    *directory
	disk   *disk
	faults faults
	// writes holds changes that are yet to be stored, caches what was read, and spools what lasts for one step.
	writes, caches, spools pool
	// collections write their changes to the open batch.
	collections []func()
	batch       *pebble.Batch
	// saving keeps the batch whole.
	saving bool
	dirty  bool
	// room is what can be written before Pebble flushes of its own accord, and written is the part that is used.
	room, written int
	saved         time.Time
	// pending is the size of the writes after the last commit.
	pending int
	// urgent asks for a save at the next commit.
	urgent atomic.Bool
	// broken gets errors from Pebble's own goroutines.
	broken chan error
	// idle are iterators that see every write. The busy ones are kept so that a failure leaves none open.
	idle, busy []*pebble.Iterator
	stale      int
	// moves counts those of all cursors, as a measure of work.
	moves int
}

func openStore(dir *directory, memory int) (*store, error) {
	s := &store{dir: dir, disk: &disk{FS: realDisk, dir: dir}, broken: make(chan error, 1), room: max(memory/32, 64<<10)}
	s.writes.limit, s.caches.limit, s.spools.limit = memory/4, memory/4, memory/8
	// Pebble takes its memtables out of its cache. The last eighth is for the batch of a save.
	o := &pebble.Options{
		FS: s.disk, CacheSize: int64(max(memory/4, 4*s.room)), MemTableSize: uint64(s.room), DisableWAL: true,
		Comparer: comparer, FormatMajorVersion: pebble.FormatVirtualSSTables, Logger: logger{}, MaxOpenFiles: 512,
		// Most rows are never read again, so writing them fewer times is worth more sorted runs.
		L0CompactionThreshold: 32, L0StopWritesThreshold: 64, LBaseMaxBytes: 256 << 20, FlushSplitBytes: 16 << 20,
		MaxManifestFileSize: 8 << 20,
		EventListener: &pebble.EventListener{
			FlushBegin:     func(pebble.FlushInfo) { s.urgent.Store(true) },
			DataCorruption: func(pebble.DataCorruptionInfo) { dir.condemn() },
			BackgroundError: func(err error) {
				select {
				case s.broken <- err:
					slog.Warn("the state of a layer has a fault", "dir", dir.path, "error", err.Error())
				default:
				}
			},
		},
	}
	// A file's filter is read whole, so one that the cache cannot keep costs far more than it saves. Only the newest
	// level has filters: its size follows the memory, and its files are kept small.
	o.TargetFileSizes[0], o.TargetFileSizes[1] = int64(max(memory/64, 128<<10)), 16<<20
	// An update is a deletion and an insertion, so Pebble would rewrite the last level for nearly every new file.
	o.Experimental.TombstoneDenseCompactionThreshold = 2
	// The usual scheduler wakes ten times a second, to look for a change in the one compaction that may run at a time.
	o.Experimental.CompactionScheduler = pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest()
	o.Levels[1].FilterPolicy = pebble.NoFilterPolicy
	o.Levels[0] = pebble.LevelOptions{
		FilterPolicy: bloom.FilterPolicy(10),
		Compression:  func() *sstable.CompressionProfile { return sstable.NoCompression },
	}
	o.Levels[1].Compression = func() *sstable.CompressionProfile { return sstable.SnappyCompression }
	var err error
	s.db, err = pebble.Open(dir.state(), o)
	if err != nil {
		return nil, cmp.Or(s.disk.err(), err)
	}
	return s, nil
}

// logger passes on only Pebble's errors.
type logger struct{}

func (logger) Infof(string, ...any) {}

func (logger) Errorf(format string, args ...any) {
	slog.Warn("layer state: " + fmt.Sprintf(format, args...))
}

func (logger) Fatalf(format string, args ...any) {
	panic("layer state: " + fmt.Sprintf(format, args...))
}

// stamp reads what the last save left. It fails unless the store is empty, or clean and of the given plan.
func (s *store) stamp(fingerprint string) ([]byte, error) {
	value, closer, err := s.db.Get(stampKey)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	stamp, ours := bytes.CutPrefix(value, []byte(fingerprint))
	stamp = bytes.Clone(stamp)
	if len(value) == 0 {
		err = errors.New("it was left in the middle of a step")
	} else if !ours {
		err = errors.New("it is that of another plan")
	}
	return stamp, errors.Join(err, closer.Close())
}

// collection returns the head of the keys of a new collection.
func (s *store) collection(write func()) []byte {
	if len(s.collections) == math.MaxUint16-1 {
		check(errors.New("it has as many collections as its keys can number"))
	}
	s.collections = append(s.collections, write)
	return []byte{byte(len(s.collections) >> 8), byte(len(s.collections)), 0}
}

// sealed completes a head that has been followed by a prefix.
func sealed(key []byte) []byte {
	key[keyHead-1] = byte(min(len(key)-keyHead, 255))
	return key
}

func (s *store) relieve() {
	s.writes.relieve()
	s.caches.relieve()
	s.spools.relieve()
}

// open returns the batch to add one write to.
func (s *store) open() *pebble.Batch {
	if s.batch != nil && s.batch.Len() > batchBytes && !s.saving {
		s.apply()
	}
	if s.batch == nil {
		s.batch = s.db.NewBatch()
	}
	return s.batch
}

func (s *store) set(key, value []byte) { check(s.open().Set(key, value, nil)) }

func (s *store) delete(key []byte) { check(s.open().Delete(key, nil)) }

// apply makes the open batch readable.
func (s *store) apply() {
	if s.batch == nil {
		return
	}
	if !s.dirty && !s.saving {
		check(s.batch.Set(stampKey, nil, nil))
	}
	const nodeBytes = 48
	s.dirty, s.written = !s.saving, s.written+s.batch.Len()+nodeBytes*int(s.batch.Count())
	check(s.batch.Commit(pebble.NoSync))
	check(s.batch.Close())
	check(s.disk.err())
	s.batch, s.stale = nil, len(s.busy)
	s.release()
}

// due reports whether a commit should save. It does so before memory would run out within a step, if the writes go on
// growing as they have since the commit before.
func (s *store) due() bool {
	growth := max(s.writes.used-s.pending, s.writes.limit/16)
	s.pending = s.writes.used
	return s.urgent.Load() || s.written > s.room/4 || s.writes.used+growth*3/2 > s.writes.limit || time.Since(s.saved) > saveEvery
}

// save puts everything on disk, under a stamp.
func (s *store) save(fingerprint string, stamp []byte) {
	s.saving, s.batch = true, s.db.NewBatchWithSize(s.writes.used/2)
	s.set(stampKey, append([]byte(fingerprint), stamp...))
	for _, write := range s.collections {
		write()
	}
	s.apply()
	done, err := s.db.AsyncFlush()
	check(err)
	select {
	case <-done:
	case err := <-s.broken:
		check(err)
	}
	s.urgent.Store(false)
	s.saving, s.written, s.pending, s.saved = false, 0, 0, time.Now()
}

// take returns an iterator, which must be given back before any that was taken earlier.
func (s *store) take() (it *pebble.Iterator) {
	if last := len(s.idle) - 1; last >= 0 {
		it, s.idle = s.idle[last], s.idle[:last]
	} else {
		var err error
		it, err = s.db.NewIter(nil)
		check(err)
	}
	s.busy = append(s.busy, it)
	return it
}

func (s *store) give(it *pebble.Iterator) {
	check(it.Error())
	s.busy = s.busy[:len(s.busy)-1]
	if len(s.busy) >= s.stale {
		s.idle = append(s.idle, it)
		return
	}
	s.stale = len(s.busy)
	check(it.Close())
}

// release closes the idle iterators, which would keep memtables and files from being freed.
func (s *store) release() {
	for len(s.idle) > 0 {
		it := s.idle[0]
		s.idle = s.idle[1:]
		check(it.Close())
	}
}

// get returns the value of a key or nil, which lasts until the next read or write.
func (s *store) get(key []byte) (value []byte) {
	it := s.take()
	if it.SeekPrefixGE(key) && bytes.Equal(it.Key(), key) {
		value = valueOf(it)
	}
	s.give(it)
	return value
}

func valueOf(it *pebble.Iterator) []byte {
	value, err := it.ValueAndErr()
	check(err)
	return value
}

func (s *store) close() error {
	for _, it := range slices.Concat(s.idle, s.busy) {
		_ = it.Close() // Its error has been reported by the read that met it.
	}
	s.idle, s.busy = nil, nil
	return errors.Join(s.db.Close(), s.disk.err())
}
