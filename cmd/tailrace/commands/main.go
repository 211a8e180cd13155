// Package commands is the tailrace program, for builds of it that register transforms of their own.
//
// Each subcommand has a file, and adds itself from its init.
package commands

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/tailrace-io/tailrace/internal/base/memlimit"
	"github.com/tailrace-io/tailrace/pipelines"
)

// The garbage collector's settings, where GOMEMLIMIT and GOGC do not give them. The limit is soft: a heap that needs
// more gets it, at the price of more frequent collections.
const (
	memoryLimit = 320 << 20
	gcPercent   = 70
)

// Main runs the command line, and exits.
func Main() {
	if os.Getenv("GOMEMLIMIT") == "" {
		memlimit.Limit(memoryLimit)
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	pipelines.Init() // a cluster's worker goes no further

	ctx, interrupt := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		interrupt()
		<-signals
		os.Exit(exitFailure)
	}()
	os.Exit(execute(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
