package merge

import (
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
			if err := p.indexAll(i); err != nil {
				return err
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
	if c.latest == 0 {
		if pin, alive := p.outlives(x, c); alive {
			p.run(x, c, pin)
		}
		return nil
	}
	cell := cellName(key, &x.Change)
	cc := p.cellContest(x, cell)
	if cc.concurrent || c.otherType {
		p.conflicts++
	}
	overwrites := overwritesCell(x.Op)
	// Both sites delivered the element. Removing another like it would lose that one.
	repeated := x.Op.Pops() && cc.concurrent
	if repeated || disordered(x.Op, c, cc) || c.otherType || p.racesDeadline(x, c) {
		p.mark(&x.Change)
	}
	pin, alive := p.outlives(x, c)
	redo := overwrites && cc.later
	if !alive || repeated || cc.overwritten || redo && p.overwrittenInBatch(x, cell) {
		return nil
	}
	p.run(x, c, pin)
	if !redo {
		return nil
	}
	later, err := p.gather(&x.Change, cell, byCell, p.after(x), nil)
	for i := range later {
		p.rerun(&later[i].Change)
	}
	p.Steps[len(p.Steps)-1].Pin = pin
	return err
}

// disordered reports whether running an op after later writes may give another
// value than running it before them.
func disordered(op change.Op, c *contest, cc cellContest) bool {
	switch {
	case op.Type() == change.List:
		return c.later
	case op.Type() == change.StreamType:
		// Each site keeps its own order: a reader there must not have entries moved behind it.
		return false
	}
	return cc.later && !cc.overwritten && !overwritesCell(op) && (op.Effect() == change.Ordered || cc.otherOp)
}

// run adds the step for a partial write.
func (p *Plan) run(x *write, c *contest, pin change.Expiry) {
	continues := p.open && p.Steps[len(p.Steps)-1].Op == x.Op
	p.Steps = append(p.Steps, Step{
		Change: &x.Change, Continues: continues, Pin: pin,
		Probe: !p.open && x.Before != change.Unchecked && (x.Before.Timed() || x.Before == change.Missing && p.evicts || c.soonest.Timed() || p.Volatile(x.DB)),
		at:    x.at, concurrent: c.latest != 0, shrunk: c.shrunk, created: c.created,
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
