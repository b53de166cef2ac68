package merge

import (
	"math"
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
	// since is a time before every write to the key that the image lacks.
	since, unmergeable := clock.Time(math.MaxInt64), false
	for _, r := range p.rivals {
		k := r.index.keys.find(key)
		if k.imaged > r.lastBefore(image.at, p.author) {
			return nil
		}
		if k.written > r.seen {
			since = min(since, r.seen)
		}
		// A site that has lost its data may lack writes that the window has forgotten.
		unmergeable = unmergeable || r.seen < max(r.floor, r.log.First().Time)
	}
	// To refuse an image, a site sends its own, which is later and so replaces it everywhere.
	switch {
	case p.wouldUndo(image, key):
		p.note(change.KeyOf(&image.Change).Note(change.Mark).Flagged())
	case unmergeable:
		p.mark(&image.Change)
	case since == math.MaxInt64:
		p.verdicts[i] = matched
		p.replay(&image.Change, nil)
	default:
		return p.restore(i, key, since)
	}
	return nil
}

// wouldUndo reports whether an image may lack a write that only this site's store
// has, because its outcome was never logged. Undoing it for some keys would leave
// half a transaction. Of two sites that have sent such images, the first by name keeps its own.
func (p *Plan) wouldUndo(image *write, key name) bool {
	self := p.window.self
	u := p.window.unsettled[change.KeyOf(&image.Change)]
	if u != nil && u.doubt != nil {
		return !u.doubt.yields && !image.IsFlagged() && u.wants(self.id.Site) == 0
	}
	carries := u != nil && u.markedAt != 0 && u.carries || self.index.keys.find(key).carried > p.seen[self.id].Time
	return carries && u.wants(self.id.Site) == 0 && (!image.IsFlagged() || self.rank < p.author.rank)
}

// Carries reports whether this site's image of a key must be flagged: it has a write
// that no log has, and that some site may not have taken from an earlier image.
func (w *Window) Carries(image *change.Change) (bool, error) {
	if u := w.unsettled[change.KeyOf(image)]; u != nil && u.markedAt != 0 && u.carries {
		return true, nil
	}
	err := w.self.indexApplied()
	return w.self.index.keys.find(keyName(image)).carried > w.self.floor, err
}

// included returns the time up to which an image of the batch has a stream's writes.
func (p *Plan) included(s *stream) clock.Time {
	if s == p.author {
		return math.MaxInt64
	}
	return p.seen[s.id].Time
}

// restore plans image i, which lacks some of the writes later than since.
func (p *Plan) restore(i int, key name, since clock.Time) error {
	image := &p.writes[i]
	if err := p.indexAll(i); err != nil {
		return err
	}
	writes, err := p.gather(&image.Change, key, byKey, func(*stream) clock.Time { return since }, p.included)
	if err != nil {
		return err
	}
	base := &image.Change
	if len(base.Value) == 0 {
		base.Deadline = p.lastDeadline(key, writes)
	}
	for j, x := range slices.Backward(writes) {
		if x.Op.Effect() == change.Replaces {
			if writes = writes[j+1:]; !x.present {
				base = &x.Change
			}
			break
		}
	}
	if base.Op == change.Image && (p.lacksTimedField(base, writes) || slices.ContainsFunc(writes, func(x write) bool { return renewsExpired(&x, image) })) {
		p.mark(base)
		return nil
	}
	p.verdicts[i] = restored
	p.replay(base, writes)
	return nil
}

// lastDeadline returns the deadline that a key had before it went missing at an
// image's author. A late write to an expired key must not bring it back for ever.
func (p *Plan) lastDeadline(key name, writes []write) change.Expiry {
	for _, x := range slices.Backward(writes) {
		if effect := x.Op.Effect(); x.present && (effect == change.Replaces || effect == change.Times) {
			return x.Deadline
		}
	}
	var latest keySummary
	for _, s := range p.window.streams {
		if k := s.index.keys.find(key); k.retimed > max(latest.retimed, s.floor) && k.retimed <= p.included(s) {
			latest = *k
		}
	}
	if i := slices.IndexFunc(writes, func(x write) bool { return !x.present && x.Before != change.Unchecked }); i >= 0 && latest.retimed == 0 {
		return max(writes[i].Before, change.None)
	}
	return latest.deadline
}

// renewsExpired reports whether x renews a key that the image's author, not yet
// having x, had let expire.
func renewsExpired(x, image *write) bool {
	return !x.present && x.Op == change.Expire && x.Before.Passed(image.at) && (x.Before != image.Deadline || len(image.Value) == 0)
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
