// Outrigger is a sidecar that makes stock Redis and Valkey replicate active-active.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/outrigger/outrigger/internal/cli"
	"github.com/outrigger/outrigger/internal/node"
)

// version can be set with -ldflags "-X main.version=...". Otherwise it is what the Go tool took from git.
var version string

func main() {
	if build, ok := debug.ReadBuildInfo(); ok && version == "" {
		version = build.Main.Version
	}
	program := cli.Program{Version: version, Stdout: os.Stdout, Stderr: os.Stderr, RunNode: node.Run}
	os.Exit(program.Main(untilSignal(), os.Args[1:]))
}

// untilSignal returns a context that SIGINT or SIGTERM ends, which starts an orderly stop. A second signal exits at once.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		<-signals
		os.Exit(2)
	}()
	return ctx
}
