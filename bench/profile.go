package bench

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
)

// profile saves each sidecar's CPU profile. It takes a round of its own, since profiling slows the sidecars.
func (b *benchmark) profile(ctx context.Context, l *load, usual Measurement, dir string) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	// A profile's length is fixed in advance. Overshooting is harmless: an idle sidecar adds no samples.
	seconds := int(math.Ceil(1.5 * float64(l.Writes) / usual.WritesPerSecond))
	return b.withSystem(ctx, b.startOutrigger, func(ctx context.Context, s *system) error {
		tasks, ctx := errgroup.WithContext(ctx)
		for _, sidecar := range s.sidecars {
			path := filepath.Join(dir, l.Name+"-"+strings.ReplaceAll(sidecar.Name, " ", "-")+".pprof")
			fmt.Fprintf(b.progress, "%s: profiling into %s\n", l.Name, path)
			tasks.Go(func() error {
				profile, err := sidecar.Admin(ctx, fmt.Sprintf("/debug/pprof/profile?seconds=%d", seconds))
				if err != nil {
					return err
				}
				return os.WriteFile(path, profile, 0o600)
			})
		}
		tasks.Go(func() error { return l.send(ctx, s.addr) })
		return tasks.Wait()
	})
}
