// Package cli is the command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"

	"github.com/alecthomas/kong"

	"github.com/outrigger/outrigger/bench"
	"github.com/outrigger/outrigger/bench/chaos"
	"github.com/outrigger/outrigger/bench/demo"
	"github.com/outrigger/outrigger/internal/node"
)

// Exit codes. A command chooses exitFinding by returning an error with an ExitCode method.
const (
	exitGood      = 0
	exitFinding   = 1
	exitCannotRun = 2
)

// Program is the command line and what it runs with.
type Program struct {
	Version        string
	Stdout, Stderr io.Writer
	RunNode        func(context.Context, node.Config) error
}

type commands struct {
	Run     runCommand     `cmd:"" help:"Run a sidecar beside a store."`
	Keygen  keygenCommand  `cmd:"" help:"Print a new mesh key. Every sidecar of a mesh needs the same one."`
	Status  statusCommand  `cmd:"" help:"Show a sidecar's view of the mesh. Exits 1 if something is wrong."`
	Version versionCommand `cmd:"" help:"Print the build and its format versions."`

	Bench bench.Command `cmd:"" help:"Measure replication against Redis with one ordinary replica."`
	Chaos chaos.Command `cmd:"" help:"Inject faults into real sidecars and stores, and check the data. Exits 1 if it is wrong."`
	Demo  demo.Command  `cmd:"" help:"Start three sites on this machine and give a tour."`
}

// Main runs the command that args name, and returns the exit code.
func (p *Program) Main(ctx context.Context, args []string) int {
	err := p.run(ctx, args)
	if err == nil {
		return exitGood
	}
	_, _ = fmt.Fprintln(p.Stderr, "outrigger:", urlCredentials.ReplaceAllString(err.Error(), "://...@"))
	return exitCode(err)
}

func exitCode(err error) int {
	coded, ok := errors.AsType[codedError](err)
	if _, child := coded.(*exec.ExitError); !ok || child { // a child process's code is not ours
		return exitCannotRun
	}
	return coded.ExitCode()
}

type codedError interface {
	error
	ExitCode() int
}

// urlCredentials finds a password in a usage error, which quotes a store URL that was put in the wrong place.
var urlCredentials = regexp.MustCompile(`://\S*@`)

func (p *Program) run(ctx context.Context, args []string) error {
	helped := false
	parser, err := kong.New(new(commands),
		kong.Name("outrigger"),
		kong.Description("Active-active replication for stock Redis and Valkey."),
		kong.DefaultEnvars("OUTRIGGER"),
		kong.Vars{"admin": "127.0.0.1:9946"},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Writers(p.Stdout, p.Stderr),
		kong.Exit(func(int) { helped = true }),
		kong.Bind(p),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	if err != nil {
		return err
	}
	command, err := parser.Parse(args)
	switch {
	case helped:
		return nil
	case err != nil:
		return fmt.Errorf("%v (see --help)", err) //nolint:errorlint // wrapping would pass on kong's own exit code
	default:
		return command.Run()
	}
}
