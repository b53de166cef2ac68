package bench

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/outrigger/outrigger/bench/testbed"
)

const (
	roundTimeout  = 10 * time.Minute
	markerKey     = "bench:marker"
	markerPoll    = time.Millisecond
	generatorName = "load generator"
)

// A benchmark runs rounds, each on a system started for it alone.
type benchmark struct {
	binary   string
	store    testbed.StoreOptions
	progress io.Writer

	storeVersion string // known after the first round
}

// compare alternates between the systems, so that a change in the machine's speed hits both.
func (b *benchmark) compare(ctx context.Context, l *load, rounds int) (Result, error) {
	var baseline, outrigger []Measurement
	for i := range rounds {
		theirs, err := b.round(ctx, b.startBaseline, l)
		if err != nil {
			return Result{}, fmt.Errorf("baseline: %w", err)
		}
		ours, err := b.round(ctx, b.startOutrigger, l)
		if err != nil {
			return Result{}, fmt.Errorf("outrigger: %w", err)
		}
		baseline, outrigger = append(baseline, theirs), append(outrigger, ours)
		fmt.Fprintf(b.progress, "%s, round %d of %d: baseline %s, Outrigger %s\n",
			l.Name, i+1, rounds, rate(theirs.WritesPerSecond), rate(ours.WritesPerSecond))
	}
	return newResult(l.Row, baseline, outrigger), nil
}

func (b *benchmark) round(ctx context.Context, start startFunc, l *load) (m Measurement, err error) {
	err = b.withSystem(ctx, start, func(ctx context.Context, s *system) error {
		if m, err = measure(ctx, s, l); err != nil {
			return err
		}
		return verify(ctx, s, l)
	})
	return m, err
}

// withSystem calls use on a fresh system that has been seen to replicate.
func (b *benchmark) withSystem(ctx context.Context, start startFunc, use func(context.Context, *system) error) error {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	dir, err := os.MkdirTemp("", "outrigger-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s, err := start(ctx, dir)
	if err != nil {
		return err
	}
	defer s.close()
	if b.storeVersion, err = s.near.Version(ctx); err != nil {
		return err
	}
	if err := sendMarker(ctx, s, "ready"); err != nil {
		return err
	}
	return use(ctx, s)
}

// measure times the load from its first connection until the far store has its last write.
func measure(ctx context.Context, s *system, l *load) (Measurement, error) {
	runtime.GC() // of the last round's dumps, which would otherwise be charged to this one
	before, err := readMeters(ctx, s)
	if err != nil {
		return Measurement{}, err
	}
	began := time.Now()
	if err := l.send(ctx, s.addr); err != nil {
		return Measurement{}, fmt.Errorf("send the load: %w", err)
	}
	if err := sendMarker(ctx, s, "done"); err != nil {
		return Measurement{}, err
	}
	elapsed := time.Since(began)
	after, err := readMeters(ctx, s)
	if err != nil {
		return Measurement{}, err
	}

	writes := float64(l.Writes)
	m := Measurement{
		WritesPerSecond:   writes / elapsed.Seconds(),
		BytesPerWrite:     float64(after.bytes-before.bytes) / writes,
		CPUMicrosPerWrite: map[string]float64{},
	}
	for name, cpu := range after.cpu {
		m.CPUMicrosPerWrite[name] = float64((cpu - before.cpu[name]).Microseconds()) / writes
	}
	return m, nil
}

// sendMarker writes one more key and waits until the far store has it. Both systems keep a site's
// writes in order, so the far store then has all earlier ones; verify holds them to that.
func sendMarker(ctx context.Context, s *system, value string) error {
	if err := s.client.Set(ctx, markerKey, value, 0).Err(); err != nil {
		return fmt.Errorf("write the %s marker: %w", value, err)
	}
	// A fixed, short interval: backing off would add to the time measured.
	for s.far.Client.Get(ctx, markerKey).Val() != value {
		for _, process := range s.processes() {
			if err := process.CheckRunning(); err != nil {
				return err
			}
		}
		if err := testbed.Sleep(ctx, markerPoll); err != nil {
			return fmt.Errorf("wait for the %s marker at the far store: %w", value, err)
		}
	}
	return nil
}

// verify stops replication first, so that writes which were not there in time cannot pass.
func verify(ctx context.Context, s *system, l *load) error {
	if err := s.stopReplicating(ctx); err != nil {
		return err
	}
	var near, far testbed.Dump
	var dumps errgroup.Group
	dumps.Go(func() (err error) { near, err = s.near.Dump(ctx); return err })
	dumps.Go(func() (err error) { far, err = s.far.Dump(ctx); return err })
	if err := dumps.Wait(); err != nil {
		return err
	}
	if diff := near.Diff(far); len(diff) > 0 {
		return testbed.Finding{Err: fmt.Errorf("near and far stores: %s", diff)}
	}
	delete(far, testbed.Key{Name: markerKey})
	if err := l.check(far); err != nil {
		return testbed.Finding{Err: fmt.Errorf("the far store is wrong: %w", err)}
	}
	return nil
}

// meters are running totals.
type meters struct {
	bytes uint64
	cpu   map[string]time.Duration // by process
}

func readMeters(ctx context.Context, s *system) (m meters, err error) {
	pids := map[string]int{generatorName: os.Getpid()}
	for _, process := range s.processes() {
		pids[process.Name] = process.PID()
	}
	m.cpu = map[string]time.Duration{}
	for name, pid := range pids {
		if m.cpu[name], err = testbed.CPUTime(ctx, pid); err != nil {
			return m, err
		}
	}
	m.bytes, err = s.bytesBetweenSites(ctx)
	return m, err
}
