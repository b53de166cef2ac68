package apply

import (
	"context"
	"errors"
	"fmt"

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
	// Adopted is the latest position at which a log was started from what the store said.
	Adopted clock.Time `json:"adopted,omitempty"`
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
	if state.Positions[a.own.Stream()].Seq > a.own.Tail().Seq {
		return fmt.Errorf("%w: it is newer than the data directory, which must be an old copy; delete that directory", ErrUnfit)
	}
	if err := a.startLogs(state.Positions); err != nil {
		return err
	}
	notes, err := a.compare(state)
	if err != nil {
		return err
	}
	for _, key := range append(state.Doubtful, a.Doubtful...) {
		notes = append(notes, key.Doubt(a.Store.Conditions().Evicts))
	}
	if err := a.adopt(state.Positions); err != nil {
		return err
	}
	a.window.AssumeBirths()
	if err := a.acknowledge(append(a.window.OpenAsks(), a.window.Distinct(notes, a.Wall())...)); err != nil {
		return err
	}
	a.Doubtful = nil
	if err := a.remember(func(m *Memory) { m.StoreID = state.ID }); err != nil {
		return err
	}
	// If the store refuses this, as a full one does, the heartbeat tries again.
	if err := a.save(ctx, nil, a.window.Applied()); err != nil && !errors.Is(err, ErrRefused) {
		return err
	}
	return nil
}

// startLogs has each stream resume where the store is, after the loss of the data directory.
func (a *Applier) startLogs(positions change.Vector) error {
	for id, p := range positions {
		if a.Logs.Lookup(id) != nil {
			continue
		}
		if err := a.remember(func(m *Memory) { m.Adopted = max(m.Adopted, p.Time) }); err != nil {
			return err
		}
		if _, err := a.Logs.Open(id, p); err != nil {
			return err
		}
	}
	a.track()
	return nil
}

// compare returns asks for the keys changed between the store's positions and the log's.
func (a *Applier) compare(state StoreState) (notes []change.Change, err error) {
	restarted := state.ID != a.Memory.StoreID
	var savedAt clock.Time
	for _, p := range state.Positions {
		savedAt = max(savedAt, p.Time)
	}
	for _, l := range a.Logs.Logs() {
		l.SetStale(l.Tail().Time)
		from, to, grade := state.Positions[l.Stream()], a.window.Position(l.Stream()), change.Doubtful
		switch {
		case l == a.own && !restarted:
			continue
		case state.Positions == nil && !restarted:
			// The store has evicted the positions, so the last batch is in doubt.
			from, to = to, l.Tail()
		case from.Seq < to.Seq:
			grade = change.RolledBack(savedAt)
		default:
			from, to = to, from
		}
		asks, all, err := doubts(l, from, to, grade, maxDoubts-len(notes))
		if err == nil && grade != change.Doubtful && !all {
			err = a.remember(func(m *Memory) {
				m.Incomplete = "the store restarted with older data than the log reaches back to, and must be refilled"
			})
		}
		if err != nil {
			return nil, err
		}
		notes = append(notes, asks...)
	}
	if len(notes) > 0 {
		a.Logger.Warn().Int("keys", len(notes)).Bool("store_restarted", restarted).Msg("asking the other sites for keys that are in doubt")
	}
	return notes, nil
}

// adopt moves each stream on to where the store has it.
func (a *Applier) adopt(positions change.Vector) error {
	delete(positions, a.own.Stream())
	return a.recallUpTo(positions)
}

func (a *Applier) remember(edit func(*Memory)) error {
	m := a.Memory
	if edit(&m); m == a.Memory {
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
