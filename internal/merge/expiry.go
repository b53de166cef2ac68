package merge

import (
	"time"

	"github.com/outrigger/outrigger/internal/change"
)

// A store expires keys by itself, so a late change may find no key, or a new
// one. Each partial write therefore carries the expiry that it found at its
// origin, and the rules here compare that with the time and with this store.

// pinHorizon is how near a deadline must be to pass before a plan has run. If a
// store stalls for longer, the probe notices.
const pinHorizon = time.Minute

// sooner returns the earlier deadline, of those that are one.
func sooner(a, b change.Expiry) change.Expiry {
	if !a.Timed() || b.Timed() && b < a {
		return max(b, change.None)
	}
	return a
}

// keyDeadlines returns the sooner of the deadlines that a write found and set on its key.
func keyDeadlines(x *write) change.Expiry {
	if x.Op.Type() == change.Hash {
		return sooner(x.Before, change.None)
	}
	return sooner(x.Before, x.Deadline)
}

// racesDeadline reports whether the order of x and the writes concurrent with it
// may decide which of them expire with the key. Where they decide only whether it
// was empty, and so lost its deadline, the probe tells.
func (p *Plan) racesDeadline(x *write, c *contest) bool {
	deadline := deadlineFor(x, c)
	if x.Op == change.Expire && !c.retimedLater {
		deadline = sooner(deadline, x.Deadline)
	}
	soon := max(p.Now, x.at, c.latest).Add(time.Second)
	switch {
	case c.latest == 0:
		return false
	case c.set && (c.timed || keyDeadlines(x).Timed()):
		return true
	case c.retimed && c.deadline.Timed() && (c.shrunk || shrinks(x.Op)):
		// The probe cannot tell for a deadline that the write's author had not seen.
		return true
	case reborn(x, c):
		// A stream's image would reorder it, and one that has been created anew needs none.
		return x.Op.Type() != change.StreamType
	}
	return deadline.Passed(soon)
}

// reborn reports whether the key that x wrote expired here and was created anew.
func reborn(x *write, c *contest) bool { return x.Before.Passed(c.born) }

// deadlineFor returns the deadline, as this site has it, of the key that x wrote.
func deadlineFor(x *write, c *contest) change.Expiry {
	if c.retimed {
		return c.deadline
	}
	return x.Before
}

// outlives reports whether the effect of a partial write has not yet expired
// with its key, and returns the deadline to pin.
func (p *Plan) outlives(x *write, c *contest) (pin change.Expiry, alive bool) {
	deadline := deadlineFor(x, c)
	switch {
	case !deadline.Timed() && !x.Before.Timed():
		return change.None, true
	case reborn(x, c):
		return change.None, false
	case deadline.Passed(p.Now):
		// A write made after a deadline that its author never saw starts a new key,
		// which lives as long as the author expected.
		return max(x.Before, change.None), deadline.Passed(x.at) && !x.Before.Passed(p.Now)
	case deadline.Passed(p.Now.Add(pinHorizon)):
		return deadline, true
	}
	return change.None, true
}

// retime plans a change of deadline.
func (p *Plan) retime(x *write, c *contest) {
	if c.retimed {
		p.conflicts++
	}
	if c.shrunk || p.racesDeadline(x, c) {
		p.mark(&x.Change)
	}
	renews := !x.Deadline.Passed(p.Now)
	gone := reborn(x, c) || deadlineFor(x, c).Passed(p.Now)
	if renews && gone {
		p.ask(&x.Change, change.Lost)
	}
	if c.retimedLater || reborn(x, c) {
		return
	}
	if !renews && x.Deadline.Passed(c.latest) {
		// This takes with it writes that were made after the deadline.
		p.ask(&x.Change, change.Lost)
	}
	p.Steps = append(p.Steps, Step{
		Change: &x.Change, Probe: renews,
		at: x.at, concurrent: c.latest != 0, shrunk: c.shrunk, created: c.created(x),
	})
}

// review compares what a step met in the store with what it met at its origin.
func (p *Plan) review(s *Step) {
	switch {
	case s.Failed && s.Op == change.HExpire && s.Deadline.Passed(p.Now):
	case s.Failed && s.Op == change.HExpire && !s.replayed && !s.removed:
		// The field expired here before its renewal came.
		p.ask(s.Change, change.Lost)
	case s.Failed && !s.replayed && !s.concurrent:
		p.ask(s.Change, change.Doubtful)
	case s.Failed || s.Differs && !s.concurrent && !s.replayed:
		p.mark(s.Change)
	}
	if p.Evicts && s.Found == change.Missing {
		p.noteBirth(s)
	}
	timed := s.Found.Timed() || s.Before.Timed()
	switch {
	case !s.Probe || s.Found == s.Before:
	case s.Found == change.Missing && !s.shrunk && (s.Before.Exists() || p.EvictsAny):
		// It expired here before a renewal came, or was evicted.
		p.ask(s.Change, change.Lost)
	case s.Found.Passed(s.at):
		// The write started a new key, and this store's clock kept the old one.
		p.ask(s.Change, change.Lost)
	case s.Before == change.Missing && p.evicts && !s.created:
		p.note(change.Change{Op: change.Claim, DB: s.DB, Key: s.Key})
	case !s.concurrent && (timed || s.Before != change.None), timed && s.shrunk, timed && !s.Before.Exists() && s.Op.Type() != change.StreamType:
		p.mark(s.Change)
	}
}
