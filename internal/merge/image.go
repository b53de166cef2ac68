package merge

import (
	"slices"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
)

// A verdict is what became of an image.
type verdict uint8

const (
	// ignored is an image that a later one supersedes, or that lacks a renewed key.
	ignored verdict = iota
	// restored is an image that needed writes of the window merged into it.
	restored
	// matched is an image that had every write to its key.
	matched
)

// mergeNote plans note i of the batch. Of two images of a key the later stands,
// and its receiver merges in again the writes that it does not include.
func (p *Plan) mergeNote(i int) error {
	image := &p.writes[i]
	p.verdicts = append(p.verdicts, ignored)
	if image.Op == change.Claim && p.Evicts {
		return p.yield(&image.Change)
	}
	if image.Op != change.Image {
		return nil
	}
	key := keyName(&image.Change)
	for _, r := range p.rivals {
		if r.index.find(key).imaged > r.lastBefore(image.at, p.author) {
			return nil
		}
	}
	if !p.contested(key) {
		p.verdicts[i] = matched
		p.replay(&image.Change, nil)
		return nil
	}
	if err := p.indexAll(i); err != nil {
		return err
	}
	writes, err := p.window.gather(&image.Change, key, byKey, func(*stream) clock.Time { return 0 })
	if err != nil {
		return err
	}
	base := &image.Change
	var replaced *write
	for j := len(writes) - 1; j >= 0; j-- {
		x := &writes[j]
		s := p.window.streams[x.rank]
		x.present = s == p.author || x.at <= p.seen[s.id].Time
		if x.Op.Effect() == change.Replaces {
			if !x.present {
				base = &x.Change
			}
			writes, replaced = writes[j+1:], x
			break
		}
	}
	if base.Op == change.Image && slices.ContainsFunc(writes, func(x write) bool { return renewsExpired(&x, image) }) {
		// This site's own image will be later, and so replace that one everywhere.
		p.mark(base)
		return nil
	}
	if base.Op == change.Image && len(base.Value) == 0 {
		base.Deadline = lastDeadline(writes, replaced)
	}
	p.verdicts[i] = restored
	p.replay(base, writes)
	return nil
}

// lastDeadline returns the deadline that a missing key had, as far as the window
// shows. A late write to a key that has expired must not bring it back for ever.
func lastDeadline(writes []write, replaced *write) change.Expiry {
	for _, x := range slices.Backward(writes) {
		if x.present && x.Op == change.Expire {
			return x.Deadline
		}
	}
	if replaced != nil {
		return replaced.Deadline
	}
	if i := slices.IndexFunc(writes, func(x write) bool { return !x.present && x.Before != change.Unchecked }); i >= 0 {
		return max(writes[i].Before, change.None)
	}
	return change.None
}

// renewsExpired reports whether x renews a key that the image's author, not yet
// having x, had let expire.
func renewsExpired(x, image *write) bool {
	return !x.present && x.Op == change.Expire && x.Before.Passed(image.at) && x.Before != image.Deadline
}

// commitNotes takes in the asks and images of a seen block.
func (p *Plan) commitNotes(now clock.Time) {
	w := p.window
	for i := range p.writes {
		x := &p.writes[i]
		key := change.KeyOf(&x.Change)
		grade := w.unsettled[key].wants(w.self.id.Site)
		w.note(p.author.id, &x.Change, x.at, p.seen, now)
		switch u := w.unsettled[key]; {
		case x.Op != change.Image:
		case p.verdicts[i] == ignored && grade != 0:
			// If that was the answer to this site's ask, it has not helped.
			p.ask(&x.Change, grade)
		case p.verdicts[i] == matched && u != nil:
			u.markedAt = 0
			w.tidy(key, u)
		}
	}
}
