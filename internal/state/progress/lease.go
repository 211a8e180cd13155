package progress

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/tailrace-io/tailrace/internal/base/retry"
)

const (
	leaseKey = "lease"
	// A run renews its lease every renewEvery, and is taken for dead when it has not for LeaseTerm.
	renewEvery = 5 * time.Second
	// LeaseTerm is how long a run may be silent before another can take its place.
	LeaseTerm = 45 * time.Second
	// startTerm is how long a cluster may take to start the workers of a job whose submitter has gone.
	startTerm = 10 * time.Minute
	// lockLinger is how long the server may take to notice that the holder of a lock has died.
	lockLinger = 1500 * time.Millisecond
)

// Lease says which run owns the pipeline.
type Lease struct {
	Run   string    `json:"run"`
	Host  string    `json:"host"`
	PID   int       `json:"pid"`
	Since time.Time `json:"since"`
	// Cluster says that the run outlives any one process, so that only its silence shows that it has died. A local
	// run also holds a lock, whose end shows it at once.
	Cluster bool `json:"cluster,omitempty"`
	// Earlier lists the last runs before it, none of which may come back.
	Earlier []string `json:"earlier,omitempty"`
	Reloading
	// Mute says that the run lives, and can record nothing. [Store.Owner] sets it.
	Mute bool `json:"-"`
}

func beatKey(run string) string  { return "run/" + run + "/beat" }
func stopKey(run string) string  { return "run/" + run + "/stop" }
func endedKey(run string) string { return "run/" + run + "/ended" }

func submittedKey(run string) string { return "run/" + run + "/submitted" }

// ErrRunning says that another run owns the pipeline.
var ErrRunning = errors.New("is already running")

// lock is held by a local run.
type lock interface {
	// Lost reports whether it has gone without being released.
	Lost() bool
	Release()
}

func release(l lock) {
	if l != nil {
		l.Release()
	}
}

// leaseHolder keeps this process's claim alive.
type leaseHolder struct {
	mu     sync.Mutex
	lock   lock
	cancel context.CancelFunc
	done   chan struct{}

	// held has the names of the branches that this worker has started.
	held      sync.Map
	reloading Reloading
}

// heard reports whether the lease's run has been heard from within the term, and has not ended. On a cluster there
// may be nobody left to say so, but for the branches themselves.
func (v *View) heard(lease *Lease) bool {
	if lease.Cluster && v.BranchesFinished(lease.Run) {
		return false
	}
	term := LeaseTerm
	if len(v.Under(branchKey(lease.Run, ""))) == 0 && v.Get(submittedKey(lease.Run)) != nil && v.Get(stopKey(lease.Run)) == nil {
		term = startTerm
	}
	beat := v.Get(beatKey(lease.Run))
	return beat != nil && time.Since(beat.Updated) < term && v.Get(endedKey(lease.Run)) == nil
}

// BranchesFinished reports whether a run on a cluster has started some branches, and all of those have finished for good.
func (v *View) BranchesFinished(run string) bool {
	branches := v.Under(branchKey(run, ""))
	return len(branches) > 0 && !slices.ContainsFunc(branches, func(r *Record) bool { return string(r.Value) == "false" })
}

// HasRun reports whether the pipeline has been started since it was last reset.
func (v *View) HasRun() bool { return v.Get(leaseKey) != nil }

// Submitted records that a cluster has this run's job, so that the lease lasts until the first worker starts.
func (s *Store) Submitted(ctx context.Context) error {
	return s.Put(ctx, NewRecord(submittedKey(s.Run), clockRevision(), true))
}

// StopSilent asks the last run to drain if it is on a cluster, and silent though it has not ended. Its workers may be
// between a failure and their restart.
func (s *Store) StopSilent(ctx context.Context) error {
	v, err := s.View(ctx, 0)
	if err != nil {
		return err
	}
	lease, err := Decode[Lease](v.Get(leaseKey))
	if err != nil || !lease.Cluster || v.heard(lease) || v.Get(endedKey(lease.Run)) != nil || v.Get(stopKey(lease.Run)) != nil {
		return err
	}
	return s.RequestStop(ctx, lease.Run)
}

// Owner returns the lease of the run that is alive, or nil.
func (s *Store) Owner(ctx context.Context) (*Lease, error) {
	v, err := s.View(ctx, 0)
	if err != nil {
		return nil, err
	}
	lease, err := Decode[Lease](v.Get(leaseKey))
	if err != nil {
		return nil, err
	}
	owner := *lease
	owner.Mute, err = s.mute(ctx, v, lease)
	if err != nil || !owner.Mute && !v.heard(lease) {
		return nil, err
	}
	if !lease.Cluster {
		if locked, err := s.backend.locked(ctx); !locked {
			return nil, err
		}
	}
	return &owner, nil
}

// Acquire makes this run the pipeline's owner, if it is not already, and renews its lease until the store is closed.
// It returns ErrRunning while another run lives, and ErrReplaced once one has followed this.
func (s *Store) Acquire(ctx context.Context, cluster bool) error {
	h := &s.lease
	h.mu.Lock()
	defer h.mu.Unlock()
	cluster = cluster || s.onWorker()
	for deadline := time.Now().Add(lockLinger); ; {
		err := s.acquire(ctx, cluster)
		if err == nil {
			break
		}
		if !errors.Is(err, ErrRunning) || time.Now().After(deadline) {
			return err
		}
		if err := retry.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
	if h.cancel == nil {
		ctx, h.cancel = context.WithCancel(context.WithoutCancel(ctx))
		h.done = make(chan struct{})
		go s.renew(ctx, cluster)
	}
	return nil
}

func (s *Store) acquire(ctx context.Context, cluster bool) error {
	v, lease, err := s.currentLease(ctx)
	if err != nil || lease.Run == s.Run {
		return err
	}
	running := fmt.Errorf("pipeline %q %w, as process %d on %s since %s; end that with tailrace stop, "+
		"or wait for it with --standby", s.Pipeline, ErrRunning, lease.PID, lease.Host, lease.Since.Format(time.RFC3339))
	lock, err := s.backend.tryLock(ctx)
	if errors.Is(err, ErrRunning) {
		if beat := v.Get(beatKey(lease.Run)); beat != nil && time.Since(beat.Updated) > LeaseTerm+lockLinger {
			// The holder is frozen, or its host has gone without closing the connection.
			return errors.Join(running, s.backend.evict(ctx))
		}
		return running
	} else if err != nil {
		return err
	}
	defer func() { release(lock) }()
	v, lease, err = s.currentLease(ctx)
	if err != nil || lease.Run == s.Run {
		return err
	}
	if lease.Cluster && v.heard(lease) {
		return running
	}
	records, err := s.prepare(ctx, v)
	if err != nil {
		return err
	}
	host, _ := os.Hostname()
	next := Lease{Run: s.Run, Host: host, PID: os.Getpid(), Since: time.Now(), Cluster: cluster, Reloading: s.lease.reloading}
	revision := uint64(1)
	if old := v.Get(leaseKey); old != nil {
		revision = old.Revision + 1
		next.Earlier = append([]string{lease.Run}, lease.Earlier[:min(len(lease.Earlier), 30)]...)
	}
	records = append(records, NewRecord(leaseKey, revision, next), NewRecord(beatKey(s.Run), clockRevision(), true))
	for _, stale := range append(v.Under("run/"), v.Under("trouble/")...) {
		records = append(records, stale.Removal())
	}
	if err := s.Put(ctx, records...); err != nil || cluster {
		return err
	}
	s.lease.lock, lock = lock, nil
	return nil
}

func (s *Store) currentLease(ctx context.Context) (*View, *Lease, error) {
	v, err := s.View(ctx, 0)
	if err != nil {
		return nil, nil, err
	}
	lease, err := Decode[Lease](v.Get(leaseKey))
	if err == nil && slices.Contains(lease.Earlier, s.Run) {
		err = fmt.Errorf("pipeline %q: %w", s.Pipeline, ErrReplaced)
	}
	return v, lease, err
}

// renew beats, and takes the lock again when it was lost with a connection. Its errors need no report, since the
// branches meet the same ones.
func (s *Store) renew(ctx context.Context, cluster bool) {
	h := &s.lease
	defer close(h.done)
	var mute signaller
	defer mute.stop()
	var pruning sync.WaitGroup
	defer pruning.Wait()
	pruning.Go(func() { s.keepPruned(ctx) })
	for beat := time.Now(); retry.Sleep(ctx, 250*time.Millisecond) == nil; {
		if lease, err := Decode[Lease](s.Cached().Get(leaseKey)); err != nil || lease.Run != s.Run {
			continue
		}
		attempt, cancel := context.WithTimeout(ctx, renewEvery)
		if !cluster && (h.lock == nil || h.lock.Lost()) {
			h.lock, _ = s.backend.tryLock(attempt)
		}
		switch {
		case time.Since(beat) < renewEvery:
		case s.Put(attempt, NewRecord(beatKey(s.Run), clockRevision(), true)) == nil:
			beat = time.Now()
			mute.stop()
		default:
			mute.renew(ctx, s)
		}
		cancel()
	}
}

func (h *leaseHolder) stopRenewing() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.cancel != nil {
		h.cancel()
		<-h.done
		h.cancel = nil
	}
}

func (h *leaseHolder) stop() {
	h.stopRenewing()
	release(h.lock)
}

// End records that this run is over, so that the next need not wait for its lease to run out.
func (s *Store) End(ctx context.Context) error {
	s.lease.stopRenewing()
	return s.Put(ctx, NewRecord(endedKey(s.Run), clockRevision(), true))
}

// RequestStop asks a run to drain. It holds through that run's retries, and means nothing to any other.
func (s *Store) RequestStop(ctx context.Context, run string) error {
	if run == s.Run {
		s.Drain()
	}
	return s.Put(ctx, NewRecord(stopKey(run), clockRevision(), true))
}

// Drain asks the branches in this process to finish, whether or not the warehouse can be reached.
func (s *Store) Drain() {
	s.draining.Store(true)
	s.update(func(v *View) { v.records[stopKey(s.Run)] = NewRecord(stopKey(s.Run), 0, true) })
}

// Stopping reports whether this run is known to have been asked to drain, to have failed or to have been replaced.
func (s *Store) Stopping() bool {
	return s.draining.Load() || s.Cached().Get(stopKey(s.Run)) != nil || s.Failure() != nil
}
