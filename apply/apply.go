// Package apply writes the other sites' changes to the store, exactly once.
//
// A stream's position is saved in the store together with each batch, so it
// survives and rolls back with the data.
package apply

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/outrigger/outrigger/capture"
	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/log"
	"github.com/outrigger/outrigger/internal/merge"
	"github.com/outrigger/outrigger/internal/spill"
)

const (
	// tick is how often keys are settled and the report is refreshed.
	tick = 50 * time.Millisecond
	// heartbeat is how often an idle stream says what it has seen.
	heartbeat = time.Second
	// retry is the wait after the store or the disk has failed.
	retry = 250 * time.Millisecond
	// patience is longer than routing around a dead link takes.
	patience = 15 * time.Second
)

// Config is what an Applier needs.
type Config struct {
	Sites   []string
	Store   Store
	Logs    *log.Dir
	Capture *capture.Capture
	// Doubtful are the keys of the intent that capture.Open returned.
	Doubtful []change.Key
	// Spare is how much of each log to keep after every site has it, for
	// refilling a store that rolls back.
	Spare int64
	Space spill.Space
	// Memory is what was last given to Remember.
	Memory   Memory
	Remember func(Memory) error
	// Acknowledged, if set, is told how many of this site's changes each other site has, as that moves.
	Acknowledged func(counts []uint64)
	Wall         func() clock.Time
	Logger       zerolog.Logger
}

// An Applier applies every stream but the site's own. Report is safe for
// concurrent use, and the rest is for one goroutine.
type Applier struct {
	Config
	own     *log.Log
	window  *merge.Window
	cursors []*cursor

	// problem is why the store or the disk is unusable.
	problem    error
	connected  bool
	unreadable map[change.Key]unreadable
	// saved is how many of the site's own changes the store's positions include.
	saved                   uint64
	tended, beaten, retried clock.Time

	report atomic.Pointer[Report]
}

// New rebuilds the window from the logs.
func New(config Config) (*Applier, error) {
	a := &Applier{Config: config, own: config.Logs.Lookup(config.Capture.Stream()), unreadable: map[change.Key]unreadable{}}
	a.window = merge.New(a.own.Stream(), a.own, config.Sites, config.Space)
	a.track()
	if err := a.recall(); err != nil {
		return nil, fmt.Errorf("rebuild the window: %w", err)
	}
	a.publish()
	a.acknowledged()
	return a, nil
}

// Close frees the window.
func (a *Applier) Close() { a.window.Close() }

// Run applies changes as they arrive, until ctx ends.
func (a *Applier) Run(ctx context.Context) {
	arrived := make(chan struct{}, 1)
	a.Logs.Watch(func(l *log.Log) {
		if l != a.own {
			select {
			case arrived <- struct{}{}:
			default:
			}
		}
	})
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for ctx.Err() == nil {
		if a.Step(ctx) {
			continue
		}
		select {
		case <-arrived:
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// Step applies one batch of each stream that has one, and does what else is due.
// It reports whether more may be waiting.
func (a *Applier) Step(ctx context.Context) (busy bool) {
	if !a.connected && a.every(&a.retried, retry) {
		_ = a.Connect(ctx) // the report has the error
	}
	a.track()
	for _, c := range a.cursors {
		if a.connected && (c.problem == nil || a.every(&c.retried, retry)) {
			applied, err := a.advance(ctx, c)
			if err != nil && a.connected && (c.problem == nil || c.problem.Error() != err.Error()) {
				a.Logger.Error().Err(err).Stringer("stream", c.log.Stream()).Msg("cannot apply; retrying")
			}
			if err != nil {
				c.log.SetStale(c.log.Tail().Time)
			}
			c.problem, busy = err, busy || applied
		}
	}
	if a.every(&a.tended, tick*9/10) {
		a.tend(ctx)
	}
	return busy
}

// every reports whether a period has passed since last, and if so starts another.
func (a *Applier) every(last *clock.Time, period time.Duration) bool {
	now := a.Wall()
	if since := now.Sub(*last); since >= 0 && since < period {
		return false
	}
	*last = now
	return true
}

// advance applies a stream's next batch, if it has one that need not wait.
func (a *Applier) advance(ctx context.Context, c *cursor) (bool, error) {
	id := c.log.Stream()
	first, err := c.peek()
	if first == nil {
		return false, err
	}
	if first.End().Time <= a.window.Position(id).Time {
		// The store has it from before a restart.
		return true, a.recallNext(c, first)
	}
	if first.IsSeen() {
		seen, _, err := first.Body()
		if err != nil {
			return false, err
		}
		// A change waits for the changes that its author had seen.
		if awaited, waits := a.window.Awaits(seen); waits {
			return false, a.stuck(c, awaited)
		}
		c.awaited = change.Stream{}
		defer a.acknowledged()
		if first.Count() == 0 {
			return true, a.recallNext(c, first)
		}
	}
	err = a.indexing(func() error {
		batch := c.batch()
		a.window.Forget()
		plan, err := a.window.Plan(id, batch, c.offset())
		if err != nil {
			return err
		}
		return a.inTurn(func() error { return a.apply(ctx, c, plan, len(batch)) })
	})
	return err == nil, err
}

// indexing runs f, and again if the window first has to be indexed. It does that
// between turns, so that local writes do not wait for it.
func (a *Applier) indexing(f func() error) error {
	for {
		if err := f(); !errors.Is(err, merge.ErrUnindexed) {
			return err
		}
		if err := a.window.Index(); err != nil {
			return err
		}
	}
}

// stuck returns an error once a stream has long waited for another that does not move.
func (a *Applier) stuck(c *cursor, awaited change.Stream) error {
	if at := a.window.Position(awaited); c.awaited != awaited || c.awaitedAt != at {
		c.awaited, c.awaitedAt, c.awaitedSince = awaited, at, a.Wall()
	}
	if a.Wall().Sub(c.awaitedSince) < patience {
		return nil
	}
	return fmt.Errorf("its changes depend on changes of %s that have not arrived", awaited.Site)
}

func (a *Applier) apply(ctx context.Context, c *cursor, plan *merge.Plan, size int) error {
	conditions := a.Store.Conditions()
	conditions.LiveAfter, conditions.Adopted = c.log.LiveAfter(), a.Memory.Adopted
	if err := plan.Merge(conditions); err != nil {
		return err
	}
	positions := a.window.Applied()
	positions[c.log.Stream()] = plan.End
	if err := a.save(ctx, plan.Steps, positions); err != nil {
		plan.Abandon()
		return err
	}
	err := a.acknowledge(plan.Commit(a.Wall()))
	c.skip(size)
	return err
}

func (a *Applier) save(ctx context.Context, steps []merge.Step, positions change.Vector) error {
	if err := a.Store.Apply(ctx, steps, positions); err != nil {
		return a.storeError(ctx, err)
	}
	a.saved = positions[a.own.Stream()].Seq
	return nil
}

// inTurn runs f while local writes are held back and the window has them all.
func (a *Applier) inTurn(f func() error) error {
	a.Capture.Gate.Lock()
	defer a.Capture.Gate.Unlock()
	if err := a.Capture.Flush(); err != nil {
		return err
	}
	if err := a.takeSeen(); err != nil {
		return err
	}
	a.window.Advance(a.own.Stream(), a.own.Tail())
	return f()
}

func (a *Applier) acknowledge(notes []change.Change) error {
	seen := a.window.Applied()
	for _, c := range a.cursors {
		// Others wait for the changes that this site has seen. The end of its own
		// earlier epoch may be in no log, so there it counts only what it can supply.
		if id := c.log.Stream(); id.Site == a.own.Stream().Site {
			seen[id] = change.Position{Seq: min(seen[id].Seq, c.supplies()), Time: seen[id].Time}
		}
	}
	if err := a.Capture.Acknowledge(seen, notes); err != nil {
		return err
	}
	return a.takeSeen()
}

func (a *Applier) takeSeen() error {
	for _, b := range a.Capture.TakeSeen() {
		if err := a.window.Recall(a.own.Stream(), b, a.Wall()); err != nil {
			return err
		}
	}
	return nil
}

// storeError gives up the connection, unless the store merely refused.
func (a *Applier) storeError(ctx context.Context, err error) error {
	if !errors.Is(err, ErrRefused) {
		a.fail(ctx, err)
	}
	return err
}

// fail gives up the connection to the store. The next Step makes another.
func (a *Applier) fail(ctx context.Context, err error) {
	a.connected = false
	a.setProblem(ctx, err)
}

func (a *Applier) setProblem(ctx context.Context, err error) {
	switch {
	case ctx.Err() != nil:
	case err == nil && a.problem != nil:
		a.Logger.Info().Msg("replication has resumed")
	case err != nil && (a.problem == nil || a.problem.Error() != err.Error()):
		a.Logger.Error().Err(err).Msg("replication is held up; retrying")
	}
	a.problem = err
}
