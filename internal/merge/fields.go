package merge

import (
	"time"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/resp"
)

// A hash field's deadline follows the rules for a key's. An increment carries the
// one that it found. A renewal fails where the field has expired, and that site asks.

func isFieldIncrement(op change.Op) bool { return op == change.HIncrBy || op == change.HIncrByFloat }

// fieldDeadline returns the deadline, as this site has it, of the field that x wrote.
func fieldDeadline(x *write, cc *cellContest) change.Expiry {
	if cc.retimed != 0 {
		return cc.deadline
	}
	return x.Deadline
}

// fieldOutlives reports whether a write still has an effect on its field.
func (p *Plan) fieldOutlives(x *write, cc *cellContest) bool {
	if x.Op != change.HExpire && !isFieldIncrement(x.Op) {
		return true
	}
	deadline, soon := fieldDeadline(x, cc), p.Now.Add(time.Second)
	renewed := cc.retimed != 0 && !x.Deadline.Passed(cc.retimed)
	reborn := x.Deadline.Passed(cc.born) && !renewed
	if cc.concurrent && (deadline.Passed(soon) || x.Deadline.Passed(soon) && !renewed) {
		p.mark(&x.Change)
	}
	if x.Op == change.HExpire {
		return !cc.retimedLater
	}
	return !reborn && (!deadline.Passed(p.Now) || deadline.Passed(x.at) && !x.Deadline.Passed(p.Now))
}

// pinField sets a field's deadline again, in case an increment has just created it anew.
func (p *Plan) pinField(x *write, cc *cellContest) {
	if !isFieldIncrement(x.Op) {
		return
	}
	deadline := fieldDeadline(x, cc)
	if deadline.Passed(p.Now) {
		deadline = x.Deadline
	}
	if deadline.Passed(p.Now.Add(pinHorizon)) {
		p.rerun(&change.Change{Op: change.HExpire, DB: x.DB, Key: x.Key, Cell: x.Cell, Deadline: deadline})
	}
}

// lacksTimedField reports whether an image lacks, or is about to lose, a field that
// has been renewed or incremented under a deadline by a write that it does not include.
func (p *Plan) lacksTimedField(image *change.Change, writes []write) bool {
	needed, set := map[string]bool{}, map[string]bool{}
	for i := range writes {
		switch x := &writes[i]; {
		case x.present || set[string(x.Cell)]:
		case x.Op == change.HExpire || isFieldIncrement(x.Op) && x.Deadline.Timed():
			needed[string(x.Cell)] = true
		default:
			set[string(x.Cell)] = true
		}
	}
	if len(needed) == 0 || len(image.Value) == 0 {
		return len(needed) > 0
	}
	for kind, d := change.ImageItems(image.Value); len(d.Rest) > 0 && (kind == change.Hash || kind == change.TimedHash); {
		field, _, deadline := d.String(), d.String(), int64(0)
		if kind == change.TimedHash {
			deadline, _ = resp.ParseInt(d.String())
		}
		if !change.Expiry(deadline).Passed(p.Now.Add(time.Second)) {
			delete(needed, string(field))
		}
	}
	return len(needed) > 0
}
