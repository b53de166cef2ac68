package apply

import (
	"context"
	"errors"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/log"
)

// Memory is what an Applier must know after a restart, and no log can tell it.
type Memory struct {
	// StoreID is the ID of the store that the logs agree with.
	StoreID string `json:"store_id"`
	// Incomplete, if set, says why the store lacks data that the logs cannot name.
	Incomplete string `json:"incomplete,omitempty"`
}

// maxDoubts bounds the keys asked for after a rollback. With more, the whole
// store counts as incomplete.
const maxDoubts = 1 << 20

// recall puts the window back as the site's own seen blocks left it.
func (a *Applier) recall() error {
	for _, l := range a.Logs.Logs() {
		if l.Stream().Site != a.own.Stream().Site {
			continue
		}
		err := l.Scan(0, func(b change.Block, _ int64) (bool, error) {
			if !b.IsSeen() {
				return true, nil
			}
			seen, _, err := b.Body()
			if err == nil {
				err = a.recallUpTo(seen)
			}
			if err == nil {
				err = a.window.Recall(l.Stream(), b, a.Wall())
			}
			return true, err
		})
		if err != nil {
			return err
		}
		a.window.Advance(l.Stream(), l.Tail())
		if c := a.cursorOf(l); c != nil {
			c.reader.Seek(l.Tail().Time)
			c.pending = nil
			l.SetApplied(l.Size())
		}
	}
	return nil
}

func (a *Applier) cursorOf(l *log.Log) *cursor {
	for _, c := range a.cursors {
		if c.log == l {
			return c
		}
	}
	return nil
}

// recallUpTo recalls the other streams' blocks up to a vector, in timestamp order.
func (a *Applier) recallUpTo(seen change.Vector) error {
	for id, p := range seen {
		if a.Logs.Lookup(id) != nil {
			a.window.Advance(id, p)
		}
	}
	for {
		var next *cursor
		var earliest change.Block
		for _, c := range a.cursors {
			b, err := c.peek()
			if err != nil {
				return err
			}
			if b != nil && b.End().Time <= seen[c.log.Stream()].Time && (next == nil || b.Time() < earliest.Time()) {
				next, earliest = c, b
			}
		}
		if next == nil {
			return nil
		}
		if err := a.recallNext(next, earliest); err != nil {
			return err
		}
	}
}

// recallNext moves a cursor past a block that has nothing for the store.
func (a *Applier) recallNext(c *cursor, b change.Block) error {
	if b.IsSeen() {
		if err := a.window.Recall(c.log.Stream(), b, a.Wall()); err != nil {
			return err
		}
	}
	c.skip(len(b))
	return nil
}

// Connect opens the store and reconciles it with the logs. It must succeed once
// before any local write is let through.
func (a *Applier) Connect(ctx context.Context) error {
	state, err := a.Store.Open(ctx)
	if err == nil {
		err = a.inTurn(func() error { return a.reconcile(ctx, state) })
	}
	a.connected = err == nil
	a.setProblem(ctx, err)
	a.publish()
	return err
}

// reconcile compares the positions in the store with those in the log. Between
// the two lie changes whose fate is unknown: the store has rolled them back, or
// ran them just before a crash. They are not run again; the site asks for images
// of their keys, which is right either way.
func (a *Applier) reconcile(ctx context.Context, state StoreState) error {
	for id, p := range state.Positions {
		// After the loss of the data directory, each stream resumes where the store is.
		if _, err := a.Logs.Open(id, p); err != nil {
			return err
		}
	}
	a.track()
	memory := Memory{StoreID: state.ID, Incomplete: a.Memory.Incomplete}
	restarted := state.ID != a.Memory.StoreID
	var notes []change.Change
	for _, l := range a.Logs.Logs() {
		l.SetStale(l.Tail().Time)
		from, to := state.Positions[l.Stream()], a.window.Position(l.Stream())
		rolledBack := from.Seq < to.Seq
		switch {
		case l == a.own && !restarted:
			continue
		case state.Positions == nil && !restarted:
			// The store has evicted the positions, so the last batch is in doubt.
			from, to, rolledBack = to, l.Tail(), false
		case !rolledBack:
			from, to = to, from
		}
		grade := change.Doubtful
		if rolledBack {
			grade = change.Lost
		}
		asks, all, err := doubts(l, from, to, grade, maxDoubts-len(notes))
		if err != nil {
			return err
		}
		if rolledBack && !all {
			memory.Incomplete = "the store restarted with older data than the log reaches back to, and must be refilled"
		}
		notes = append(notes, asks...)
	}
	if len(notes) > 0 {
		a.Logger.Warn().Int("keys", len(notes)).Bool("store_restarted", restarted).Msg("asking the other sites for keys that are in doubt")
	}
	for _, key := range append(state.Doubtful, a.Doubtful...) {
		notes = append(notes, key.Doubt(a.Store.Conditions().Evicts))
	}
	if memory.Incomplete != a.Memory.Incomplete {
		if err := a.remember(Memory{a.Memory.StoreID, memory.Incomplete}); err != nil {
			return err
		}
	}
	if err := a.adopt(state.Positions); err != nil {
		return err
	}
	a.window.AssumeBirths()
	if err := a.acknowledge(a.window.Distinct(notes, a.Wall())); err != nil {
		return err
	}
	a.Doubtful = nil
	if err := a.remember(memory); err != nil {
		return err
	}
	// If the store refuses this, as a full one does, the heartbeat tries again.
	if err := a.save(ctx, nil, a.window.Applied()); err != nil && !errors.Is(err, ErrRefused) {
		return err
	}
	return nil
}

// adopt moves each stream on to where the store has it.
func (a *Applier) adopt(positions change.Vector) error {
	delete(positions, a.own.Stream())
	return a.recallUpTo(positions)
}

func (a *Applier) remember(m Memory) error {
	if m == a.Memory {
		return nil
	}
	if err := a.Remember(m); err != nil {
		return err
	}
	a.Memory = m
	return nil
}

// doubts returns asks for at most limit keys changed between two positions, and
// whether those are all.
func doubts(l *log.Log, from, to change.Position, grade change.Grade, limit int) (asks []change.Change, all bool, err error) {
	if from.Seq >= to.Seq {
		return nil, true, nil
	}
	keys := map[change.Key]bool{}
	all = l.First().Seq <= from.Seq && l.Tail().Seq >= to.Seq
	err = l.Scan(from.Time, func(b change.Block, _ int64) (bool, error) {
		if b.Time() > to.Time {
			return false, nil
		}
		return true, b.Each(func(c *change.Change, _ clock.Time) {
			switch key := change.KeyOf(c); {
			case keys[key] || c.Op == change.Ask || c.Op.Effect() == change.Messages:
			case len(asks) >= limit:
				all = false
			default:
				keys[key] = true
				asks = append(asks, key.Ask(grade))
			}
		})
	})
	return asks, all, err
}
