package progress

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

// Record is the value of one key.
type Record struct {
	Key      string
	Revision uint64
	// Value is JSON.
	Value []byte
	// Updated is when it was written, by this process's clock however the server's is set.
	Updated time.Time

	// decoded holds its value as each type that it has been decoded into.
	decoded sync.Map
}

// NewRecord returns a record to Put.
func NewRecord(key string, revision uint64, value any) *Record {
	return &Record{Key: key, Revision: revision, Value: Encode(value)}
}

// Removal returns a record that removes this one.
func (r *Record) Removal() *Record { return &Record{Key: r.Key, Revision: r.Revision + 1} }

// Decode returns the value of a record, or the zero T where the record is nil. The value is shared: do not change it.
func Decode[T any](r *Record) (*T, error) {
	if r == nil {
		return new(T), nil
	}
	cached, _ := r.decoded.Load(reflect.TypeFor[T]())
	if known, ok := cached.(*T); ok {
		return known, nil
	}
	value := new(T)
	if err := json.Unmarshal(r.Value, value); err != nil {
		return nil, Damaged(r.Key, err)
	}
	r.decoded.Store(reflect.TypeFor[T](), value)
	return value, nil
}

var errDamaged = errors.New("is damaged")

// Damaged returns the error for a record that cannot be read.
func Damaged(key string, cause error) error {
	return fmt.Errorf("the progress record %q %w: %w; tailrace reset starts the pipeline afresh", key, errDamaged, cause)
}

// View is the records of a pipeline at one time. It never changes.
type View struct {
	read    time.Time
	records map[string]*Record
	// peers has the views of other pipelines that [Store.AddPeers] has added.
	peers []*View
	// derived holds what [Derive] has made of the records, by its type. Views share it for as long as no record changes.
	derived *sync.Map
}

func newView(read time.Time, records map[string]*Record) *View {
	return &View{read: read, records: records, derived: new(sync.Map)}
}

// Derive returns what a function makes of a view's own records. That is worked out once for all who ask for a T, so give
// each function a type of its own, and do not change the value.
func Derive[T any](v *View, derive func(*View) (T, error)) (T, error) {
	if v.derived == nil { // the zero View
		return derive(v)
	}
	cached, _ := v.derived.Load(reflect.TypeFor[T]())
	if known, ok := cached.(T); ok {
		return known, nil
	}
	value, err := derive(v)
	if err == nil {
		v.derived.Store(reflect.TypeFor[T](), value)
	}
	return value, err
}

// Get returns the record of a key, or nil.
func (v *View) Get(key string) *Record {
	if r := v.records[key]; r != nil && len(r.Value) > 0 {
		return r
	}
	return nil
}

type sortedKeys []string

// Under returns the records whose keys have a prefix, in the order of their keys.
func (v *View) Under(prefix string) (found []*Record) {
	keys, _ := Derive(v, func(v *View) (sortedKeys, error) { return slices.Sorted(maps.Keys(v.records)), nil })
	for i, _ := slices.BinarySearch(keys, prefix); i < len(keys) && strings.HasPrefix(keys[i], prefix); i++ {
		if r := v.Get(keys[i]); r != nil {
			found = append(found, r)
		}
	}
	return found
}

// LatestRecord returns a record for a key at which the latest write should simply win.
func LatestRecord(key string, value any) *Record { return NewRecord(key, clockRevision(), value) }

// Digest returns a short sum of plain data. Sums are stored, so it must never change.
func Digest(parts ...any) string { return fmt.Sprintf("%.8x", sha256.Sum256(Encode(parts))) }

// clockRevision is the revision for keys at which the latest write should simply win.
func clockRevision() uint64 { return uint64(time.Now().UnixNano()) }
