package merge

import (
	"slices"

	"github.com/outrigger/outrigger/internal/change"
)

// replay replaces a key with base, a write or an image, and brings it up to date
// with writes, which are in timestamp order and do not replace the key. The
// deadline is set last: an early one may have passed that a later write renews.
func (p *Plan) replay(base *change.Change, writes []write) {
	value := *base
	value.Deadline = change.None
	p.rerun(&value)
	key := keyName(base)
	r := replaying{Plan: p, base: base, deadline: base.Deadline, all: base.Op != change.Image}
	if len(writes) > 0 {
		r.undone, r.poppers = map[name]bool{}, map[name]uint16{}
	}
	for _, x := range surviving(key, writes) {
		r.take(x, cellName(key, &x.Change))
	}
	if r.deadline.Timed() {
		p.rerun(&change.Change{Op: change.Expire, DB: base.DB, Key: base.Key, Deadline: r.deadline})
	}
}

type replaying struct {
	*Plan
	base     *change.Change
	deadline change.Expiry
	// undone has the cells whose present writes must run again, unless all must.
	undone map[name]bool
	all    bool
	// poppers has the stream whose pop of each element has been run.
	poppers         map[name]uint16
	retimed, shrunk bool
}

func (r *replaying) take(x *write, cell name) {
	if x.present && !r.all && !r.undone[cell] && (!r.retimed || x.Op != change.Expire && x.Op != change.HExpire) {
		return
	}
	if x.Op.Pops() && !x.present && r.repeatsAnother(x, cell) {
		r.mark(r.base)
		return
	}
	if x.Before != r.deadline && x.Before != change.Unchecked && (x.Before.Timed() || r.deadline.Timed()) {
		r.foundAnother(x)
	}
	if x.Op == change.Expire {
		r.deadline, r.retimed = x.Deadline, true
		return
	}
	r.rerun(&r.asFloat(x, keyName(r.base)).Change)
	r.undone[cell] = r.undone[cell] || overwritesCell(x.Op)
	r.shrunk, r.retimed = r.shrunk || shrinks(x.Op), r.retimed || x.Op == change.HExpire
}

// repeatsAnother reports whether another stream's pop of the same element is in the
// image or has been run. The two may have been concurrent.
func (r *replaying) repeatsAnother(x *write, cell name) bool {
	if first, popped := r.poppers[cell]; popped {
		return first != x.rank
	}
	author := r.window.streams[x.rank]
	for _, s := range r.window.streams {
		if s != author && s.sharedPops(cell, s.floor, r.included(s), r.window.Acknowledged(author.id.Site, s.id).Time) > 0 {
			return true
		}
	}
	r.poppers[cell] = x.rank
	return false
}

// foundAnother deals with a write that, at its origin, found another deadline than the key has here.
func (r *replaying) foundAnother(x *write) {
	if r.base.Op == change.Image {
		r.mark(r.base)
	}
	if r.deadline.Passed(x.at) {
		r.rerun(&change.Change{Op: change.Del, DB: x.DB, Key: x.Key})
		r.deadline, r.all = max(x.Before, change.None), true
	} else if r.shrunk && x.Before == change.Missing {
		r.deadline = change.None
	}
}

// surviving returns the writes whose cell no later one overwrites.
func surviving(key name, writes []write) []*write {
	overwritten := map[name]bool{}
	var left []*write
	for i := len(writes) - 1; i >= 0; i-- {
		x := &writes[i]
		if cell := cellName(key, &x.Change); !overwritten[cell] {
			overwritten[cell] = overwritesCell(x.Op)
			left = append(left, x)
		}
	}
	slices.Reverse(left)
	return left
}

// rerun adds a step that rebuilds a key.
func (p *Plan) rerun(c *change.Change) {
	p.open = false
	p.Steps = append(p.Steps, Step{Change: c, replayed: true})
}
