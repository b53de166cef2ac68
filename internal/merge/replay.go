package merge

import (
	"slices"
	"strconv"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/resp"
)

// replay replaces a key with base, a write or an image, and brings it up to date
// with writes, which are in timestamp order and do not replace the key. The
// deadline is set last: an early one may have passed that a later write renews.
func (p *Plan) replay(base *change.Change, writes []write) {
	value := *base
	value.Deadline = change.None
	p.rerun(&value)
	deadline := base.Deadline
	// The cells whose present writes have been undone, or all of them.
	undone, all := map[name]bool{}, base.Op != change.Image
	key := keyName(base)
	retimed, shrunk := false, false
	// poppers has a stream that popped each element. Another's pop of it may be a repeat.
	poppers := map[name]uint16{}
	for i := range writes {
		if x := &writes[i]; x.Op.Pops() && x.present {
			poppers[cellName(key, &x.Change)] = x.rank
		}
	}
	for _, x := range surviving(key, writes) {
		cell := cellName(key, &x.Change)
		if x.present && !all && !undone[cell] && (!retimed || x.Op != change.Expire) {
			continue
		}
		if x.Op.Pops() {
			first, popped := poppers[cell]
			if !popped {
				poppers[cell] = x.rank
			} else if first != x.rank && !x.present {
				p.mark(base)
				continue
			}
		}
		if x.Before != deadline && x.Before != change.Unchecked && (x.Before.Timed() || deadline.Timed()) {
			if base.Op == change.Image {
				p.mark(base)
			}
			if deadline.Passed(x.at) {
				p.rerun(&change.Change{Op: change.Del, DB: base.DB, Key: base.Key})
				deadline, all = max(x.Before, change.None), true
			} else if shrunk && x.Before == change.Missing {
				deadline = change.None
			}
		}
		if x.Op == change.Expire {
			deadline, retimed = x.Deadline, true
			continue
		}
		p.rerun(&x.Change)
		undone[cell] = undone[cell] || overwritesCell(x.Op)
		shrunk = shrunk || shrinks(x.Op)
	}
	if deadline.Timed() {
		p.rerun(&change.Change{Op: change.Expire, DB: base.DB, Key: base.Key, Deadline: deadline})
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

// rerun adds a step that rebuilds a key. It may change c.
func (p *Plan) rerun(c *change.Change) {
	p.open = false
	if n := len(p.Steps); n > 0 && p.Steps[n-1].replayed && addUp(p.Steps[n-1].Change, c) {
		return
	}
	p.Steps = append(p.Steps, Step{Change: c, replayed: true})
}

// addUp folds b into a if both increment one integer.
func addUp(a, b *change.Change) bool {
	if a.Op != b.Op || a.Op != change.IncrBy && a.Op != change.HIncrBy ||
		a.DB != b.DB || !slices.Equal(a.Key, b.Key) || !slices.Equal(a.Cell, b.Cell) {
		return false
	}
	x, _ := resp.ParseInt(a.Value)
	y, _ := resp.ParseInt(b.Value)
	if overflows := (x+y > x) != (y > 0); overflows {
		return false
	}
	a.Value = strconv.AppendInt(nil, x+y, 10)
	return true
}
