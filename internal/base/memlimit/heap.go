// Package memlimit keeps the garbage collector's soft limit above what the process is meant to hold.
package memlimit

import (
	"runtime"
	"runtime/debug"
	"sync"
)

var limit struct {
	sync.Mutex
	bytes int64
}

// Limit sets the limit for all that is not reserved. Unless it has been called, the limit is left alone.
func Limit(bytes int64) {
	limit.Lock()
	defer limit.Unlock()
	limit.bytes = bytes
	debug.SetMemoryLimit(bytes)
}

// Reserve raises the limit by the size of a cache, or with a negative size lowers it again.
func Reserve(bytes int) {
	limit.Lock()
	defer limit.Unlock()
	if limit.bytes > 0 {
		limit.bytes += int64(bytes)
		debug.SetMemoryLimit(limit.bytes)
	}
}

// Collect frees large buffers that have just become garbage, so that the next ones take their place. Unless Limit has
// been called, the heap may be someone else's and large, and it does nothing.
func Collect() {
	limit.Lock()
	ours := limit.bytes > 0
	limit.Unlock()
	if ours {
		runtime.GC()
	}
}
