package merge

import (
	"slices"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
)

// merge plans write i of the batch:
//
//  1. A write that a later one overwrote is dropped.
//  2. Otherwise it runs, and if it overwrites, the later writes to what it
//     overwrote run again.
//  3. Where order matters and neither rule can restore it, the key is marked.
func (p *Plan) merge(i int) error {
	x := &p.writes[i]
	p.open = p.open && x.Follows
	effect := x.Op.Effect()
	if effect == change.Notes {
		return p.mergeNote(i)
	}
	if effect == change.Messages {
		if x.at > p.LiveAfter {
			p.Steps = append(p.Steps, Step{Change: &x.Change})
		}
		return nil
	}
	if p.blind || x.at <= p.unsure {
		if p.ask(&x.Change, change.Doubtful); x.at <= p.unsure {
			return nil
		}
	}
	var c contest
	var key name
	if len(p.rivals) > 0 {
		if key = keyName(&x.Change); p.contested(key) {
			if p.needsHistory(x, key) {
				if err := p.indexAll(i); err != nil {
					return err
				}
			}
			c = p.contest(x, key)
		}
	}
	switch {
	case c.replaced:
		p.conflicts++
	case effect == change.Replaces:
		return p.replace(x, key, &c)
	case effect == change.Times:
		p.retime(x, &c)
	default:
		return p.edit(x, key, &c)
	}
	return nil
}

func (p *Plan) replace(x *write, key name, c *contest) error {
	if c.latest != 0 {
		p.conflicts++
	}
	if !c.later {
		p.Steps = append(p.Steps, Step{Change: &x.Change})
		return nil
	}
	if p.overwrittenInBatch(x, key) {
		return nil
	}
	later, err := p.gather(&x.Change, key, byKey, p.after(x), nil)
	if err != nil {
		return err
	}
	p.replay(&x.Change, later)
	return nil
}

// edit plans a write to one cell.
func (p *Plan) edit(x *write, key name, c *contest) error {
	var cell name
	var cc cellContest
	pin, alive := p.outlives(x, c)
	if c.latest != 0 {
		cell = cellName(key, &x.Change)
		if cc = p.cellContest(x, cell); cc.concurrent || c.otherType {
			p.conflicts++
		}
		repeated := x.Op.Pops() && cc.removed && p.repeatsPop(cell)
		// An empty key loses its deadline, and a removal may empty it for a moment here alone.
		empties := x.Op.Effect() == change.Removes && cc.later && !cc.overwritten && c.timed
		if repeated || empties || c.otherType || p.disordered(x, key, cc) || p.racesDeadline(x, c) {
			p.mark(&x.Change)
		}
		alive = alive && !repeated && !cc.overwritten
		x = p.asFloat(x, key)
	}
	redo := overwritesCell(x.Op) && cc.later
	if !alive || !p.fieldOutlives(x, &cc) || redo && p.overwrittenInBatch(x, cell) {
		return nil
	}
	p.run(x, c, pin)
	p.Steps[len(p.Steps)-1].removed = cc.removed
	p.pinField(x, &cc)
	if !redo {
		return nil
	}
	later, err := p.gather(&x.Change, cell, byCell, p.after(x), nil)
	for i := range later {
		p.rerun(&p.asFloat(&later[i], key).Change)
	}
	p.Steps[len(p.Steps)-1].Pin = pin
	return err
}

// disordered reports whether running a write after later ones may give another
// value than running it before them.
func (p *Plan) disordered(x *write, key name, cc cellContest) bool {
	switch {
	case x.Op.Type() == change.List:
		return p.disordersList(x, key, cc)
	case x.Op.Type() == change.StreamType:
		// Each site keeps its own order: a reader there must not have entries moved behind it.
		return false
	case x.Op == change.HExpire:
		// It does nothing where the field is gone, and a later increment may have brought that back.
		return cc.removed && cc.later && !cc.overwritten
	}
	return cc.later && !cc.overwritten && !overwritesCell(x.Op) && (x.Op.Effect() == change.Ordered || cc.otherOp)
}

// asFloat keeps an integer increment from failing on a float that its author had not seen.
func (p *Plan) asFloat(x *write, key name) *write {
	floated := func(s *stream) bool {
		return s.index.keys.find(key).floated > s.floor && s.index.cells.find(cellName(key, &x.Change)).unlike(uint8(x.Op)) > s.floor
	}
	if !isIncrement(x.Op) || !slices.ContainsFunc(p.window.streams, floated) {
		return x
	}
	float := *x
	if float.Op = change.IncrByFloat; x.Op == change.HIncrBy {
		float.Op = change.HIncrByFloat
	}
	return &float
}

// run adds the step for a partial write.
func (p *Plan) run(x *write, c *contest, pin change.Expiry) {
	continues := p.open && p.Steps[len(p.Steps)-1].Op == x.Op
	p.Steps = append(p.Steps, Step{
		Change: &x.Change, Continues: continues, Pin: pin,
		Probe: !p.open && x.Before != change.Unchecked && (x.Before.Timed() || x.Before == change.Missing && p.evicts || c.timed || p.Volatile(x.DB)),
		at:    x.at, concurrent: c.latest != 0, shrunk: c.shrunk, created: c.created(x),
	})
	p.open = true
}

func (p *Plan) after(x *write) func(*stream) clock.Time {
	return func(s *stream) clock.Time { return s.lastBefore(x.at, p.author) }
}

// overwrittenInBatch reports whether the batch overwrites a key or cell again
// after x. Only the last needs the later writes run again, which keeps a hot
// key from costing the product of the two sides' writes.
func (p *Plan) overwrittenInBatch(x *write, n name) bool {
	if p.overwrites == nil {
		p.overwrites = map[name]clock.Time{}
		for i := range p.writes {
			if y := &p.writes[i]; y.Op.Effect() == change.Replaces {
				p.overwrites[keyName(&y.Change)] = y.at
			} else if overwritesCell(y.Op) {
				p.overwrites[cellName(keyName(&y.Change), &y.Change)] = y.at
			}
		}
	}
	return p.overwrites[n] > x.at
}
