// Package monitor serves a pipeline's health, metrics and status page over HTTP.
//
// It reads only the progress store and the servers, so it is right wherever the pipeline runs. It reads when it is
// asked, and requests share a reading. With nobody asking, it takes one point for the plots every [sampleEvery].
package monitor

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/base/retry"
)

// Options configure [Start].
type Options struct {
	// Address is HOST:PORT, or "" for a default port. Token, where set, is asked of every request.
	Address, Token string
	// Level is that of this process's log.
	Level *slog.LevelVar
	// Own says that the pipeline runs in this process.
	Own bool
	// Standby waits for a named address that is taken, since the run that this one is to replace may have it.
	Standby bool
}

// Monitor is a server that has been started.
type Monitor struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	history history
	watcher atomic.Pointer[watcher]
}

// Start serves until the monitor is stopped.
func Start(p *control.Pipeline, o Options) (*Monitor, error) {
	listener, err := listen(o.Address, defaultAddresses())
	if err != nil && (!o.Standby || !taken(err)) {
		return nil, err
	}
	m := &Monitor{}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.Watch(p)
	m.running.Go(func() {
		if err != nil {
			listener = listenOnceFree(m.ctx, o.Address)
		}
		if listener == nil {
			return
		}
		m.running.Go(m.sample)
		s := &server{read: m.read, define: m.define, wait: m.waitFor(o.Own), level: o.Level, token: o.Token}
		s.serve(m.ctx, listener)
	})
	return m, nil
}

// Watch turns the monitor, which may be nil, to a pipeline that takes the place of the last.
func (m *Monitor) Watch(p *control.Pipeline) {
	if m == nil {
		return
	}
	if last := m.watcher.Swap(newWatcher(m.ctx, p, &m.history)); last != nil {
		last.cancel()
	}
}

// Stop ends the monitor, which may be nil.
func (m *Monitor) Stop() {
	if m != nil {
		m.cancel()
		m.running.Wait()
	}
}

// read asks again where the pipeline has been replaced meanwhile.
func (m *Monitor) read() *reading {
	for {
		w := m.watcher.Load()
		if r := w.read(); w == m.watcher.Load() {
			return r
		}
	}
}

func (m *Monitor) define(layer string) *definition { return m.watcher.Load().define(layer) }

// sample gives the plots a past, until the monitor ends.
func (m *Monitor) sample() {
	for retry.Sleep(m.ctx, sampleEvery) == nil {
		w := m.watcher.Load()
		_, _ = w.recorded.get(w.ctx) // the history has a gap
	}
}

type server struct {
	read   func() *reading
	define func(layer string) *definition
	wait   func(context.Context, control.WaitOptions) error
	level  *slog.LevelVar
	token  string
}

// serve returns once ctx has ended and the requests in progress have been answered.
func (s *server) serve(ctx context.Context, listener net.Listener) {
	web := &http.Server{
		Handler: s.handler(), BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	slog.Info("serving the status page, health and metrics", "url", "http://"+listener.Addr().String())
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	select {
	case err := <-failed:
		slog.Error("the HTTP server has failed, and the pipeline goes on without it", "error", err)
	case <-ctx.Done():
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if web.Shutdown(last) != nil {
		_ = web.Close() // those who are still there see their connection end
	}
}

func (s *server) handler() http.Handler {
	mux, waits := http.NewServeMux(), s.waitHandler()
	mux.HandleFunc("GET /health", s.health)
	mux.Handle("GET /metrics", s.metrics())
	mux.Handle("GET /wait", waits)
	mux.Handle("POST /wait", waits)
	mux.HandleFunc("GET /log-level", s.logLevel)
	mux.HandleFunc("PUT /log-level", s.setLogLevel)
	s.addPage(mux)
	return guard(s.token, mux)
}

func (s *server) logLevel(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, map[string]string{"level": strings.ToLower(s.level.Level().String())})
}

func (s *server) setLogLevel(w http.ResponseWriter, r *http.Request) {
	var level slog.Level
	text, err := io.ReadAll(io.LimitReader(r.Body, 32))
	if err != nil || level.UnmarshalText([]byte(strings.TrimSpace(string(text)))) != nil {
		refuse(w, http.StatusBadRequest, "the body must be one of debug, info, warn and error")
		return
	}
	s.level.Set(level)
	slog.Log(r.Context(), max(level, slog.LevelInfo), "the log level has changed", "to", level)
	s.logLevel(w, r)
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

func refuse(w http.ResponseWriter, status int, format string, args ...any) {
	reply(w, status, map[string]string{"error": fmt.Sprintf(format, args...)})
}
