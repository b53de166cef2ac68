package merge

import (
	"maps"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
)

// A store that evicts cannot tell a new key from one that it has dropped: a
// counter of 1000, evicted and then incremented, is 1. Its image would spread that.
// So such a store asks, and sends no image, while the write that created its copy
// is in the window. A site that still has the key claims it as it acknowledges
// that write, so the doubt cannot be forgotten before it is resolved.

// maxBirths bounds births. Past it, they are all assumed to have been here.
const maxBirths = 1 << 18

// A birth is a remote write that found no key at its origin, nor here.
type birth struct {
	stream *stream
	at     clock.Time
	// since is when it ran here, in the order of timestamps.
	since clock.Time
}

func (p *Plan) noteBirth(s *Step) {
	w := p.window
	if len(w.births) >= maxBirths {
		w.AssumeBirths()
	}
	key := keyName(s.Change)
	b := birth{stream: p.author, at: s.at}
	for _, s := range w.streams {
		b.since = max(b.since, s.applied.Time+1)
	}
	w.births[key] = b
}

// AssumeBirths is for when it is not known which of the applied writes created a key here.
func (w *Window) AssumeBirths() {
	clear(w.births)
	for _, s := range w.streams {
		s.unknownBirths = s.applied.Time
	}
}

func (w *Window) forgetBirths() {
	maps.DeleteFunc(w.births, func(_ name, b birth) bool { return b.at <= b.stream.floor })
}

// Distrust returns the grade that a store that evicts must give its image of a key, or 0.
func (w *Window) Distrust(image *change.Change) (change.Grade, error) {
	if len(image.Value) == 0 {
		return change.Evicted, nil
	}
	return w.createdAt(keyName(image))
}

// createdAt grades a copy by the write that created it, if that is in the window.
func (w *Window) createdAt(key name) (change.Grade, error) {
	var born, whole, shrunk clock.Time
	for _, s := range w.streams {
		if err := s.indexApplied(); err != nil {
			return 0, err
		}
		k := s.index.keys.find(key)
		shrunk = max(shrunk, k.shrunk)
		if whole = max(whole, k.overwritten, k.imaged); k.born > s.floor && (s == w.self || k.born <= s.unknownBirths) {
			born = max(born, k.born)
		}
	}
	remote := w.births[key]
	switch {
	case w.self.index.keys.find(key).vanished > max(whole, w.self.floor), remote.since > whole && born >= remote.since && remote.at > shrunk:
		// It was created twice over, so it does lack something.
		return change.Evicted - 1, nil
	case remote.since > max(whole, born):
		return change.Grade(remote.at), nil
	case born > whole:
		return change.Grade(born), nil
	}
	return 0, nil
}

// yield answers another site's claim.
func (p *Plan) yield(claim *change.Change) error {
	grade, err := p.window.createdAt(keyName(claim))
	if grade != 0 {
		p.ask(claim, grade)
	}
	return err
}
