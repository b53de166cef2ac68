package chaos

import (
	"context"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/outrigger/outrigger/bench/testbed"
)

const (
	// afterglow is how long the load outlasts the faults, so that the last recovery is under load too.
	afterglow = 500 * time.Millisecond
	// quiet is how long the stores must stay unchanged. It also lets every shortExpiry pass.
	quiet     = 5 * shortExpiry
	markerKey = "progress"
)

// A trial is one run of a schedule against a mesh.
type trial struct {
	mesh     *testbed.Mesh
	schedule schedule
	plant    plant
	seed     uint64
	rate     int
	patience time.Duration
	dir      string
	out      *log.Logger
}

// run returns a testbed.Finding if the mesh broke a promise.
func (t *trial) run(ctx context.Context) error {
	var entries []entry
	for _, site := range t.mesh.Sites {
		entries = append(entries, entry{site.Name, site.Sidecar.Addr})
	}
	l := startLoad(ctx, entries, t.seed, t.rate)
	err := t.inject(ctx, l)
	h, stopErr := l.stop(t.patience)
	err = errors.Join(err, stopErr)
	readings, torn := l.auditor.result()
	t.out.Printf("%d readings of the balances under load", readings)
	t.out.Printf("%d writes: %d acknowledged, %d refused, %d of unknown outcome",
		len(h), h.count(acknowledged), h.count(refused), h.count(unknown))
	if err := h.save(filepath.Join(t.dir, "history.jsonl")); err != nil {
		return fmt.Errorf("save the history: %w", err)
	}
	switch {
	case errors.Is(err, errHistoryFull):
		return err
	case err != nil:
		return testbed.Finding{Err: err}
	}

	if t.plant.inMesh != nil {
		t.plant.inMesh(t.mesh)
	}
	stall := t.awaitProgress(ctx, h)
	if stall == nil {
		t.awaitQuiet(ctx)
	}
	e, err := gather(ctx, t.mesh.Stores(), h, t.plant)
	if err != nil {
		return err
	}
	e.stall, e.torn = stall, torn
	return t.report(e)
}

// inject runs the schedule, with the auditor watching every store.
func (t *trial) inject(ctx context.Context, l *load) error {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, store := range t.mesh.Stores() {
		watchers.Go(func() { l.auditor.watch(ctx, store) })
	}
	if t.plant.underLoad != nil {
		ctx, cancel := context.WithTimeout(ctx, t.patience)
		defer cancel()
		if err := t.plant.underLoad(ctx, t.mesh.Stores(), l.auditor); err != nil {
			return err
		}
	}
	if err := t.schedule.run(ctx, t.mesh, l, func(line string) { t.out.Print(line) }); err != nil {
		return err
	}
	return testbed.Sleep(ctx, afterglow)
}

// awaitProgress returns nil once a new write at each site has reached every store, and nothing older is still on its way.
func (t *trial) awaitProgress(ctx context.Context, h history) error {
	ctx, cancel := context.WithTimeout(ctx, t.patience)
	defer cancel()
	for _, site := range t.mesh.Sites {
		// The other checkers would pass a site that took no writes.
		if !h.hasAcknowledged(site.Name) {
			return fmt.Errorf("%s acknowledged none of its clients' writes", site.Name)
		}
		if err := site.Sidecar.CheckRunning(); err != nil {
			return err
		}
		if err := testbed.Until(ctx, func() error { return site.Sidecar.Client.SAdd(ctx, markerKey, site.Name).Err() }); err != nil {
			return fmt.Errorf("%s takes no writes: %w", site.Name, err)
		}
	}
	for _, store := range t.mesh.Stores() {
		err := testbed.Until(ctx, func() error {
			arrived, err := store.Client.SMembers(ctx, markerKey).Result()
			if err == nil && len(arrived) < len(t.mesh.Sites) {
				err = fmt.Errorf("the %s has new writes only from %s", store.Name, strings.Join(arrived, ", "))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return t.mesh.WaitDrained(ctx)
}

// awaitQuiet gives the stores time to become equal. Whether they did is for a checker to say.
func (t *trial) awaitQuiet(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, t.patience)
	defer cancel()
	_, _ = testbed.WaitQuietIn(ctx, forgetLocalIDs, quiet, t.mesh.Stores()...)
}

// gather does the plant's damage, if any, and then reads the stores directly.
func gather(ctx context.Context, stores []*testbed.Store, h history, p plant) (*evidence, error) {
	if p.inStores != nil {
		if err := p.inStores(ctx, stores, h); err != nil {
			return nil, err
		}
	}
	e, l := &evidence{history: h, findings: map[verdict][]finding{}}, newLedger(h)
	for _, store := range stores {
		dump, err := store.Dump(ctx)
		if err != nil {
			return nil, err
		}
		delete(dump, testbed.Key{Name: markerKey})
		e.addStore(store.Name, dump, l)
	}
	return e, nil
}

func (t *trial) report(e *evidence) error {
	var failed []string
	for _, c := range checkers {
		if err := c.check(e); err != nil {
			failed = append(failed, c.title)
			t.out.Printf("FAIL  %s: %s", c.title, strings.ReplaceAll(err.Error(), "\n", "\n      "))
		} else {
			t.out.Printf("ok    %s", c.title)
		}
	}
	if len(failed) > 0 {
		return testbed.Finding{Err: fmt.Errorf("failed: %s", strings.Join(failed, ", "))}
	}
	return nil
}
