package merge

import (
	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
)

// A rival is a stream with applied changes that a batch's author had not seen.
type rival struct {
	*stream
	seen clock.Time
}

// A contest is what the window knows about the writes to a key that are
// concurrent with one remote write. The zero contest is none.
type contest struct {
	// latest is the time of the last of them.
	latest clock.Time
	// later says that one of them comes after the remote write.
	later bool
	// replaced says that a later one replaced the key.
	replaced bool
	// retimed says that the key's deadline was last set by one of them, and
	// retimedLater that it was a later one.
	retimed, retimedLater bool
	deadline              change.Expiry
	born                  clock.Time
	// timed says that one of them found or set a deadline.
	timed bool
	// set says that an earlier one replaced the key, and shrunk that one may have removed it.
	set, shrunk bool
	otherType   bool
}

// created reports whether one of the writes is why the key exists here, if x found none. A concurrent
// creation may hide an eviction. But a needless image of a stream would reorder it under its readers.
func (c *contest) created(x *write) bool {
	return c.set || c.born != 0 && x.Op.Type() == change.StreamType
}

// contested reports whether any write to a key is concurrent with the batch.
func (p *Plan) contested(key name) bool {
	for _, r := range p.rivals {
		if r.index.keys.find(key).written > r.seen {
			return true
		}
	}
	return false
}

// needsHistory reports whether judging x takes the writes that its author had seen,
// and not only those of the rivals. Only the lifetimes of keys and fields do.
func (p *Plan) needsHistory(x *write, key name) bool {
	if x.Op.Effect() == change.Replaces {
		return false
	}
	for _, r := range p.rivals {
		if k := r.index.keys.find(key); max(k.timed, k.fieldTimed) > r.seen {
			return true
		}
	}
	return x.Before.Timed() || x.Deadline.Timed() || x.Op == change.Expire || x.Op == change.HExpire
}

// contest sums up the window for x.
func (p *Plan) contest(x *write, key name) (c contest) {
	// Whatever came before the key was last replaced has left no trace.
	var replacedAt, retimedAt clock.Time
	for _, s := range p.window.streams {
		k := s.index.keys.find(key)
		replacedAt = max(replacedAt, k.overwritten)
		if k.retimed != 0 && k.retimed >= retimedAt {
			retimedAt, c.deadline = k.retimed, k.deadline
			c.retimed = s != p.author && k.retimed > p.seen[s.id].Time
			c.retimedLater = c.retimed && k.retimed > s.lastBefore(x.at, p.author)
		}
	}
	for _, r := range p.rivals {
		k, since, before := r.index.keys.find(key), max(r.seen, replacedAt-1), r.lastBefore(x.at, p.author)
		if k.written <= since {
			continue
		}
		c.latest = max(c.latest, k.written)
		c.later = c.later || k.written > before
		c.replaced = c.replaced || k.overwritten > before
		c.shrunk = c.shrunk || k.shrunk > since
		c.set, c.timed = c.set || k.overwritten > since, c.timed || k.timed > since
		if k.born > since {
			c.born = max(c.born, k.born)
		}
		if t := x.Op.Type(); t != change.AnyType {
			c.otherType = c.otherType || k.unlike(uint8(t)) > since
		}
	}
	return c
}

// A cellContest is a contest for one cell.
type cellContest struct {
	concurrent, later, overwritten, otherOp bool
	removed                                 bool
	// retimed is the time of the last that set or removed the cell's deadline, and born as in a summary.
	retimed, born clock.Time
	retimedLater  bool
	deadline      change.Expiry
}

func (p *Plan) cellContest(x *write, cell name) (c cellContest) {
	own := p.author.index.cells.find(cell)
	for _, r := range p.rivals {
		s, before := r.index.cells.find(cell), r.lastBefore(x.at, p.author)
		c.concurrent = c.concurrent || s.written > r.seen
		c.later = c.later || s.written > before
		c.overwritten = c.overwritten || s.overwritten > before
		c.otherOp = c.otherOp || s.unlike(uint8(x.Op)) > r.seen
		c.removed = c.removed || s.shrunk > r.seen
		if s.retimed > max(r.seen, own.retimed, c.retimed-1) {
			c.retimed, c.deadline, c.retimedLater = s.retimed, s.deadline, s.retimed > before
		}
		if s.born > r.seen {
			c.born = max(c.born, s.born)
		}
	}
	return c
}
