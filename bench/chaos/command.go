// Package chaos runs a seeded schedule of faults against real sidecars and stores under load, and
// checks the stores against what the clients were told. docs/testing.md describes the faults and checkers.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/outrigger/outrigger/bench/testbed"
)

// Command is `outrigger chaos`.
type Command struct {
	Seed      uint64        `help:"Decides the faults and the writes. Default: a random one."`
	Faults    int           `help:"Number of faults to inject." default:"20"`
	Only      []string      `help:"Inject only these kinds of fault. Default: all." placeholder:"FAULT"`
	SiteCount int           `help:"Number of sites." default:"3"`
	Rate      int           `help:"Writes a second over all sites, apart from a surge at each fault." default:"2000"`
	Patience  time.Duration `help:"How long the healed mesh may take to catch up." default:"1m"`
	Plant     string        `help:"Do damage that this checker must catch: lost, doubled, resurrected, invented, counters, lists, streams, transfers, torn, equal or progress." placeholder:"CHECKER"`
	StoreBin  string        `help:"Redis or Valkey server to run. Default: the one on PATH." placeholder:"FILE"`
	Keep      bool          `help:"Keep the history, logs and data of a run that passes, too."`
}

const maxFaults = 100_000

// Validate checks the flags.
func (c *Command) Validate() error {
	switch {
	case c.Faults < 0 || c.Faults > maxFaults:
		return fmt.Errorf("--faults is %d; it must be from 0 to %d", c.Faults, maxFaults)
	case c.SiteCount < 2 || c.SiteCount > maxSites:
		return fmt.Errorf("--site-count is %d; it must be from 2 to %d", c.SiteCount, maxSites)
	case c.Rate < 1:
		return fmt.Errorf("--rate is %d; it must be at least 1", c.Rate)
	case c.Patience <= 0:
		return fmt.Errorf("--patience is %s; it must be above 0", c.Patience)
	}
	_, faultErr := selectFaults(c.Only)
	_, plantErr := findPlant(c.Plant)
	return errors.Join(faultErr, plantErr)
}

// Run returns a testbed.Finding, whose exit code is 1, if the mesh breaks a promise.
func (c *Command) Run(ctx context.Context) error {
	if c.Seed == 0 {
		c.Seed = 1 + rand.Uint64N(math.MaxUint32)
	}
	dir, err := os.MkdirTemp("", "outrigger-chaos-")
	if err != nil {
		return err
	}
	out := log.New(os.Stdout, "", 0) // both lanes print
	out.Printf("Running: %s", c.replay())

	err = c.runIn(ctx, dir, out)
	if ctx.Err() != nil {
		err = fmt.Errorf("interrupted: %w", ctx.Err()) // whatever it broke is no finding
	}
	failed := errors.As(err, new(testbed.Finding))
	if !failed && !c.Keep {
		return errors.Join(err, os.RemoveAll(dir))
	}
	out.Printf("The history, logs and data are in %s", dir)
	if failed {
		out.Printf("Replay with: %s", c.replay())
	}
	return err
}

func (c *Command) runIn(ctx context.Context, dir string, out *log.Logger) error {
	kinds, faultErr := selectFaults(c.Only)
	plant, plantErr := findPlant(c.Plant)
	binary, err := os.Executable()
	if err := errors.Join(faultErr, plantErr, err); err != nil {
		return err
	}
	schedule := plan(c.Seed, kinds, c.Faults, c.SiteCount)
	mesh, err := testbed.StartMesh(ctx, testbed.MeshOptions{
		Binary: binary, Dir: dir, Sites: testbed.SiteNames(c.SiteCount), Relays: true,
		Store: testbed.StoreOptions{Binary: c.StoreBin, Persistent: schedule.needsPersistence()},
	})
	if err != nil {
		return err
	}
	defer mesh.Close()
	if err := mesh.WaitLinked(ctx); err != nil {
		return err
	}
	t := trial{mesh: mesh, schedule: schedule, plant: plant, seed: c.Seed, rate: c.Rate, patience: c.Patience, dir: dir, out: out}
	return t.run(ctx)
}

// replay is the command line that runs the same schedule again.
func (c *Command) replay() string {
	line := fmt.Sprintf("%s chaos --seed %d --faults %d --site-count %d --rate %d --patience %s",
		os.Args[0], c.Seed, c.Faults, c.SiteCount, c.Rate, c.Patience)
	for _, flag := range [][2]string{{"only", strings.Join(c.Only, ",")}, {"plant", c.Plant}, {"store-bin", c.StoreBin}} {
		if flag[1] != "" {
			line += fmt.Sprintf(" --%s %s", flag[0], flag[1])
		}
	}
	return line
}
