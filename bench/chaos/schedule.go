package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/outrigger/outrigger/bench/testbed"
)

// maxGap is the longest calm before a step. It is short, so that most faults hit a mesh that is still recovering.
const maxGap = 600 * time.Millisecond

// A step is one planned fault.
type step struct {
	number      int
	fault       *fault
	site, other int // indexes of two different sites
	gap, hold   time.Duration
}

// A schedule follows from its seed alone.
type schedule []step

// selectFaults returns the named faults, or all of them for no names.
func selectFaults(names []string) ([]*fault, error) {
	var known []string
	var chosen []*fault
	for i, f := range faults {
		known = append(known, f.name)
		if len(names) == 0 || slices.Contains(names, f.name) {
			chosen = append(chosen, &faults[i])
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("--only has %q; the faults are %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}

// plan deals the faults like cards, so that even a short schedule has every kind.
func plan(seed uint64, kinds []*fault, steps, sites int) schedule {
	random := rand.New(rand.NewPCG(seed, 0))
	within := func(limit time.Duration) time.Duration {
		return (limit/10 + time.Duration(random.Int64N(int64(limit-limit/10)))).Round(time.Millisecond)
	}
	var s schedule
	for len(s) < steps {
		for _, i := range random.Perm(len(kinds)) {
			pair := random.Perm(sites)
			s = append(s, step{len(s) + 1, kinds[i], pair[0], pair[1], within(maxGap), within(kinds[i].maxHold)})
		}
	}
	return s[:steps]
}

func (s schedule) needsPersistence() bool {
	return slices.ContainsFunc(s, func(st step) bool { return st.fault.persistent })
}

// run injects every fault. It stops at the first that the mesh does not come back from.
func (s schedule) run(ctx context.Context, mesh *testbed.Mesh, l *load, announce func(string)) error {
	running, ctx := errgroup.WithContext(ctx)
	for lane := range lanes {
		running.Go(func() error {
			for _, st := range s {
				if st.fault.lane != lane {
					continue
				}
				if err := st.run(ctx, mesh, l, announce); err != nil {
					return fmt.Errorf("fault %d, %s: %w", st.number, st.fault.name, err)
				}
			}
			return nil
		})
	}
	return running.Wait()
}

func (st step) run(ctx context.Context, mesh *testbed.Mesh, l *load, announce func(string)) error {
	if err := testbed.Sleep(ctx, st.gap); err != nil {
		return err
	}
	s := strike{mesh: mesh, load: l, site: mesh.Sites[st.site], other: mesh.Sites[st.other], hold: st.hold}
	target := s.site.Name
	if st.fault.between {
		target += "-" + s.other.Name
	}
	announce(fmt.Sprintf("%8.3fs  fault %d: %s %s for %s", time.Since(l.began).Seconds(), st.number, st.fault.name, target, st.hold))
	if st.fault.lane == processes {
		defer l.auditor.excuse()()
	}
	return st.fault.inject(ctx, s)
}
