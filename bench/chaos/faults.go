package chaos

import (
	"context"
	"errors"
	"time"

	"github.com/outrigger/outrigger/bench/testbed"
)

// A fault breaks something, holds it broken, and mends it.
type fault struct {
	name    string
	lane    lane
	between bool          // it strikes a pair of sites, not one
	maxHold time.Duration // a step holds it for between a tenth of this and all of it
	inject  func(context.Context, strike) error

	persistent bool // the stores must have their data on disk
}

// A lane runs its faults one after another. The lanes run at once, so that their faults overlap.
type lane int

const (
	network lane = iota
	processes
	clients
	lanes
)

var faults = []fault{
	{name: "cut", lane: network, between: true, maxHold: 2 * time.Second, inject: cut},
	// Long enough that some outlast the links' heartbeat timeout.
	{name: "cut-silently", lane: network, between: true, maxHold: 7 * time.Second, inject: cutSilently},
	{name: "isolate", lane: network, maxHold: 2 * time.Second, inject: isolate},
	{name: "delay", lane: network, between: true, maxHold: 2 * time.Second, inject: delay},
	{name: "kill-sidecar", lane: processes, maxHold: time.Second, inject: killSidecar},
	{name: "terminate-sidecar", lane: processes, maxHold: time.Second, inject: terminateSidecar},
	{name: "pause-store", lane: processes, maxHold: 2 * time.Second, inject: pauseStore},
	{name: "kill-sidecar-of-paused-store", lane: processes, maxHold: time.Second, inject: killSidecarOfPausedStore},
	{name: "kill-store", lane: processes, maxHold: time.Second, inject: killStore, persistent: true},
	{name: "cut-then-kill", lane: processes, between: true, maxHold: time.Second, inject: cutThenKill},
	{name: "kill-connections", lane: processes, maxHold: 300 * time.Millisecond, inject: killConnections},
	{name: "flush-scripts", lane: processes, maxHold: 300 * time.Millisecond, inject: flushScripts},
	{name: "out-of-memory", lane: processes, maxHold: time.Second, inject: exhaustMemory},
	{name: "leave-mid-pipeline", lane: clients, maxHold: 4 * time.Second, inject: leaveMidPipeline},
	{name: "leave-while-blocked", lane: clients, between: true, maxHold: 4 * time.Second, inject: leaveWhileBlocked},
}

// A strike is what a fault works with.
type strike struct {
	mesh        *testbed.Mesh
	load        *load
	site, other *testbed.Site
	hold        time.Duration
}

// surgeLead is how long the clients write flat out before a blow.
const surgeLead = 15 * time.Millisecond

// underSurge deals a blow while writes are in flight at every stage.
func (s strike) underSurge(blow func()) {
	defer s.load.surge()()
	time.Sleep(surgeLead)
	blow()
}

// kill is kill -9. A process that has already died by itself is a finding, which a restart would hide.
func (s strike) kill(p *testbed.Process) error {
	if err := p.CheckRunning(); err != nil {
		return err
	}
	s.underSurge(p.Kill)
	return nil
}

// killFor kills a process and starts it again after a while.
func (s strike) killFor(ctx context.Context, p *testbed.Process, down time.Duration) error {
	if err := s.kill(p); err != nil {
		return err
	}
	return startAfter(ctx, p, down)
}

func startAfter(ctx context.Context, p *testbed.Process, down time.Duration) error {
	if err := testbed.Sleep(ctx, down); err != nil {
		return err
	}
	return p.Start(ctx)
}

func (s strike) relay() *testbed.Relay { return s.mesh.Relay(s.site, s.other) }

func cut(ctx context.Context, s strike) error {
	s.underSurge(s.relay().Cut)
	defer s.relay().Heal()
	return testbed.Sleep(ctx, s.hold)
}

func cutSilently(ctx context.Context, s strike) error {
	s.underSurge(s.relay().CutSilently)
	defer s.relay().Heal()
	return testbed.Sleep(ctx, s.hold)
}

func isolate(ctx context.Context, s strike) error {
	s.underSurge(func() { s.mesh.Isolate(s.site) })
	defer s.mesh.Heal()
	return testbed.Sleep(ctx, s.hold)
}

func delay(ctx context.Context, s strike) error {
	s.relay().SetDelay(s.hold / 8)
	defer s.relay().SetDelay(0)
	return testbed.Sleep(ctx, s.hold)
}

func killSidecar(ctx context.Context, s strike) error {
	return s.killFor(ctx, s.site.Sidecar.Process, s.hold)
}

func terminateSidecar(ctx context.Context, s strike) error {
	if err := s.site.Sidecar.Terminate(ctx); err != nil {
		return err
	}
	return startAfter(ctx, s.site.Sidecar.Process, s.hold)
}

func killStore(ctx context.Context, s strike) error {
	return s.killFor(ctx, s.site.Store.Process, s.hold)
}

func pauseStore(ctx context.Context, s strike) error {
	return s.whileStorePaused(func() error { return testbed.Sleep(ctx, s.hold) })
}

// killSidecarOfPausedStore leaves the dead sidecar's writes queued at the store, to run after
// its successor has connected.
func killSidecarOfPausedStore(ctx context.Context, s strike) error {
	sidecar := s.site.Sidecar
	err := s.whileStorePaused(func() error {
		if err := s.kill(sidecar.Process); err != nil {
			return err
		}
		if err := sidecar.Launch(); err != nil {
			return err
		}
		return testbed.Sleep(ctx, s.hold)
	})
	if err != nil {
		return err
	}
	return sidecar.WaitReady(ctx)
}

func (s strike) whileStorePaused(during func() error) (err error) {
	if s.underSurge(func() { err = s.site.Store.Pause() }); err != nil {
		return err
	}
	return errors.Join(during(), s.site.Store.Resume())
}

// cutThenKill kills one sidecar while it holds a backlog behind a cut link, and the other just as
// it begins to receive that backlog.
func cutThenKill(ctx context.Context, s strike) error {
	sender, receiver := s.site.Sidecar, s.other.Sidecar
	s.underSurge(s.relay().Cut)
	err := testbed.Sleep(ctx, s.hold)
	if err == nil {
		err = s.killFor(ctx, sender.Process, 0)
	}
	if s.relay().Heal(); err != nil {
		return err
	}
	s.awaitLink(ctx)
	return s.killFor(ctx, receiver.Process, 0)
}

// awaitLink waits a while for the pair's link. It may stay down: the other lane can be cutting it.
func (s strike) awaitLink(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for testbed.Sleep(ctx, 2*time.Millisecond) == nil {
		if report, _ := s.other.Sidecar.Status(ctx); report.Link(s.site.Name).Up {
			return
		}
	}
}
