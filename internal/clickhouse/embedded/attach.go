package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
)

const (
	subfolder     = "warehouse"
	watchInterval = 250 * time.Millisecond
	maxBackOff    = 10 * time.Second
	closeTimeout  = 30 * time.Second
)

// An Engine is an attachment to the embedded ClickHouse of a data folder.
type Engine struct {
	folder folder
	access Access
	users  *flock.Flock
	ports  atomic.Pointer[ports]

	stopWatching context.CancelFunc
	watcher      sync.WaitGroup
	closing      sync.Once
}

// Options hold from an engine's next start.
type Options struct {
	// Storage is a server's XML for disks and policies. They stay where it is later nil, since tables on a disk that is
	// gone would not load.
	Storage []byte
	Access
}

// Attach returns the engine whose files are in dataDir/warehouse, starting it if it is not
// running. The engine lives for as long as any process is attached. The context bounds only the
// attaching. If there is no engine to start, the error is [ErrMissing], and nothing is created.
func Attach(ctx context.Context, dataDir string, o Options) (*Engine, error) {
	dir, err := filepath.Abs(filepath.Join(dataDir, subfolder))
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(dir); err != nil {
		if _, err := Find(ctx); err != nil {
			return nil, err
		}
	}
	f := folder(dir)
	e := &Engine{folder: f, access: o.Access, users: flock.New(f.path(usersLockName))}
	if err := e.attach(ctx, o.Storage); err != nil {
		_ = e.users.Close() // an engine that is still starting then ends by itself
		return nil, fmt.Errorf("embedded warehouse: %w", err)
	}
	ctx, e.stopWatching = context.WithCancel(context.WithoutCancel(ctx))
	e.watcher.Go(func() { e.watch(ctx) })
	return e, nil
}

func (e *Engine) attach(ctx context.Context, storage []byte) error {
	if err := os.MkdirAll(string(e.folder), 0o700); err != nil {
		return err
	}
	if err := os.Chmod(string(e.folder), 0o700); err != nil {
		return err
	}
	if err := writeStorage(string(e.folder), storage); err != nil {
		return err
	}
	if _, err := e.users.TryRLockContext(ctx, pollInterval); err != nil {
		return err
	}
	current, err := e.folder.ensure(ctx, ports{e.access.TCPPort, e.access.HTTPPort}, e.access.Readers)
	if err != nil {
		return err
	}
	e.ports.Store(&current)
	return e.folder.checkAccount()
}

// watch starts the engine again whenever it has died, on the ports that its clients know.
func (e *Engine) watch(ctx context.Context) {
	for pause := watchInterval; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		if err := e.revive(ctx); err != nil && ctx.Err() == nil {
			slog.Warn("cannot start the embedded warehouse again", "error", err)
			pause = min(2*pause, maxBackOff)
			continue
		}
		pause = watchInterval
	}
}

func (e *Engine) revive(ctx context.Context) error {
	known := *e.ports.Load()
	var alive bool
	var recorded ports
	err := e.folder.inGate(ctx, func() (err error) {
		alive, err = e.folder.alive()
		recorded, _ = readPorts(string(e.folder)) // a start writes them anew
		return err
	})
	if err != nil || alive && recorded == known {
		return err
	}
	if !alive {
		slog.Warn("the embedded warehouse has died; starting it again", "folder", string(e.folder))
	}
	current, err := e.folder.ensure(ctx, known, e.access.Readers)
	if err != nil {
		return err
	}
	if current != known {
		slog.Warn("the embedded warehouse has moved to other ports", "from", loopback(known.TCP), "to", loopback(current.TCP))
		e.ports.Store(&current)
	}
	return nil
}

// Addr returns the host and port of the native protocol. They change only if the engine dies,
// another program takes a port, and a later Attach then starts the engine elsewhere.
func (e *Engine) Addr() string { return loopback(e.ports.Load().TCP) }

// HTTPAddr returns the host and port of the HTTP interface.
func (e *Engine) HTTPAddr() string { return loopback(e.ports.Load().HTTP) }

// PID returns the id of the engine's latest process.
func (e *Engine) PID() (pid int, err error) {
	status, err := os.ReadFile(e.folder.path("data/status"))
	if err == nil {
		_, err = fmt.Sscanf(string(status), "PID: %d", &pid)
	}
	return pid, err
}

// Close detaches. If nobody else is attached it waits until the engine has ended, after which the
// folder may be deleted. Close the connections first: the engine waits up to two seconds for them.
func (e *Engine) Close() (err error) {
	e.closing.Do(func() {
		e.stopWatching()
		e.watcher.Wait()
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		err = e.folder.inGate(ctx, func() error {
			if err := e.users.Close(); err != nil {
				return err
			}
			return e.folder.awaitEnd(ctx)
		})
		if err = errors.Join(err, e.users.Close()); err != nil {
			err = fmt.Errorf("stop the embedded warehouse: %w", err)
		}
	})
	return err
}
