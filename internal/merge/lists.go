package merge

import (
	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
)

// A pop is shipped as the removal of a value. So it commutes with pushes and pops of
// other values, and pushes commute if they are at opposite ends: a queue with its
// producer at one site and its consumer at another needs no image.

func (p *Plan) disordersList(x *write, key name, cc cellContest) bool {
	if cc.later && (x.Op.Pops() || cc.removed) {
		return true
	}
	for _, r := range p.rivals {
		k, before := r.index.keys.find(key), r.lastBefore(x.at, p.author)
		if k.edited > before || x.Op == change.ListCommand && k.written > before ||
			x.Op == change.LPush && k.pushedLeft > before || x.Op == change.RPush && k.pushedRight > before {
			return true
		}
	}
	return false
}

// repeatsPop reports whether a concurrent pop may have delivered the same element.
// Removing another like it would lose that one.
func (p *Plan) repeatsPop(cell name) bool {
	left, known := p.repeats[cell]
	if !known {
		for _, r := range p.rivals {
			left += r.sharedPops(cell, r.seen, r.applied.Time, r.seen)
		}
	}
	if p.repeats == nil {
		p.repeats = map[name]int{}
	}
	p.repeats[cell] = max(left-1, 0)
	return left > 0
}

// sharedPops counts a stream's pops of a value between two times, less those that
// took what it had itself pushed after private, which no one else can have had.
func (s *stream) sharedPops(cell name, after, upTo, private clock.Time) (n int) {
	entries := s.index.entries.Items
	for i := s.index.cells.find(cell).head; i != 0 && entries[i].at > after; i = entries[i].prevCell {
		switch e := &entries[i]; {
		case e.at > upTo:
		case e.op.Pops():
			n++
		case e.at > private:
			n = max(n-1, 0)
		}
	}
	return n
}
