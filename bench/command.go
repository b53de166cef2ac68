// Package bench measures Outrigger beside a store with one ordinary replica. docs/benchmarks.md gives the method.
package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"

	"github.com/outrigger/outrigger/bench/testbed"
)

// Command is `outrigger bench`.
type Command struct {
	Rows     []string `help:"Loads to run: set, incr, set-unpipelined, hset, zadd, queue, xadd, multi, evalsha. Default: all." placeholder:"NAME"`
	Rounds   int      `help:"Rounds of each load on each system; the table shows medians." default:"3"`
	Scale    float64  `help:"Multiplies the number of writes in a round." default:"1"`
	Keys     int      `help:"Number of keys that the writes spread over." default:"100000"`
	StoreBin string   `help:"Redis or Valkey server to run. Default: the one on PATH." placeholder:"FILE"`
	Profiles string   `help:"Save CPU profiles of both sidecars here, from one extra round of each load." placeholder:"DIR"`
	JSON     bool     `help:"Print every round as JSON instead of the tables."`
}

// All of a round's commands are built in memory beforehand, and checking it reads every key.
const (
	maxScale = 50
	maxKeys  = 10_000_000
)

// Validate checks the flags.
func (c *Command) Validate() error {
	switch {
	case c.Rounds < 1:
		return fmt.Errorf("--rounds is %d; it must be at least 1", c.Rounds)
	case c.Scale <= 0 || c.Scale > maxScale || math.IsNaN(c.Scale):
		return fmt.Errorf("--scale is %v; it must be above 0 and at most %d", c.Scale, maxScale)
	case c.Keys < 1 || c.Keys > maxKeys:
		return fmt.Errorf("--keys is %d; it must be from 1 to %d", c.Keys, maxKeys)
	}
	_, err := selectRows(c.Rows)
	return err
}

// Run measures the chosen rows and prints the report. Progress goes to standard error.
func (c *Command) Run(ctx context.Context) error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	chosen, err := selectRows(c.Rows)
	if err != nil {
		return err
	}
	b := &benchmark{binary: binary, store: testbed.StoreOptions{Binary: c.StoreBin}, progress: os.Stderr}
	report := Report{Platform: runtime.GOOS + "/" + runtime.GOARCH, CPUs: runtime.NumCPU(), Keys: c.Keys}
	for _, row := range chosen {
		load := buildLoad(row, int(float64(row.Writes)*c.Scale), c.Keys)
		result, err := b.compare(ctx, load, c.Rounds)
		if err == nil && c.Profiles != "" {
			err = b.profile(ctx, load, result.Outrigger.Median, c.Profiles)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", row.Title, err)
		}
		report.Results = append(report.Results, result)
	}
	report.Store = b.storeVersion
	return c.print(os.Stdout, report)
}

func (c *Command) print(out io.Writer, report Report) error {
	if !c.JSON {
		return report.print(out)
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}
