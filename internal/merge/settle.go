package merge

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
)

const (
	// A marked key is settled when it has had no conflict for quiet, or after longest.
	quiet   = 100 * time.Millisecond
	longest = 5 * time.Second
	// stagger delays each site after the first, so that one image usually serves all.
	stagger = 400 * time.Millisecond
	// Above crowded unsettled keys none waits, which bounds them.
	crowded = 100_000
)

// unsettled is a key that needs an image. All of it follows from the notes in
// the logs, which are kept until it is settled.
type unsettled struct {
	// markedAt is the time of this site's mark, or zero.
	markedAt clock.Time
	markedIn change.Stream
	// carries says that the mark is for a write that no log has.
	carries bool
	// doubt is set until the first image of such a write is sent.
	doubt *doubt
	// asks has each site's latest that no image includes. A site that is asking
	// may hold the key incompletely, and so sends no image.
	asks []ask
	// first and last are wall times.
	first, last clock.Time
}

type ask struct {
	stream change.Stream
	at     clock.Time
	grade  change.Grade
	// declines says that its author wants no image, and only cannot answer another's
	// ask. It needs no answer in turn, or two such sites would never stop.
	declines bool
}

// wants returns the grade of a site's ask unless that only declines, or zero.
func (u *unsettled) wants(site string) change.Grade {
	if u != nil && slices.ContainsFunc(u.asks, func(a ask) bool { return a.stream.Site == site && a.declines }) {
		return 0
	}
	return u.grade(site)
}

// grade returns that of a site's ask, or zero.
func (u *unsettled) grade(site string) change.Grade {
	if u != nil {
		for _, a := range u.asks {
			if a.stream.Site == site {
				return a.grade
			}
		}
	}
	return 0
}

// Recall takes in a seen block that needs no applying: one of this site's own,
// or one that was applied before a restart. Blocks must come in timestamp order.
func (w *Window) Recall(id change.Stream, b change.Block, now clock.Time) error {
	seen, _, err := b.Body()
	if err != nil {
		return err
	}
	s := w.stream(id)
	s.seen, s.seenAt, s.evicts = seen, b.Time(), b.Evicts()
	w.Advance(id, b.End())
	return b.Each(func(c *change.Change, at clock.Time) { w.note(id, c, at, seen, now) })
}

func (w *Window) note(author change.Stream, c *change.Change, at clock.Time, seen change.Vector, now clock.Time) {
	own := author.Site == w.self.id.Site
	key := change.KeyOf(c)
	u := w.unsettled[key]
	if u == nil {
		u = &unsettled{first: now, last: now}
		w.unsettled[key] = u
	}
	switch {
	case (c.Op == change.Mark || c.Op == change.Claim) && own:
		if c.IsFlagged() || u.markedAt == 0 || !u.carries {
			u.markedAt, u.markedIn, u.carries = at, author, c.IsFlagged()
		}
	case c.Op == change.Ask:
		u.asks = slices.DeleteFunc(u.asks, func(a ask) bool { return a.stream.Site == author.Site })
		u.asks = append(u.asks, ask{author, at, c.Grade(), c.IsFlagged()})
		if own && !c.IsFlagged() {
			// The answer will settle the key everywhere.
			u.markedAt = 0
		}
	case c.Op == change.Image:
		u.asks = slices.DeleteFunc(u.asks, func(a ask) bool { return a.declines || a.stream == author || a.at <= seen[a.stream].Time })
		if own {
			u.markedAt = 0
		}
	}
	w.noteDoubt(key, u, c, own, w.stream(author).seenAt)
	w.tidy(key, u)
}

func (w *Window) tidy(key change.Key, u *unsettled) {
	if !slices.ContainsFunc(u.asks, func(a ask) bool { return !a.declines }) {
		u.asks = nil
	}
	if u.markedAt == 0 {
		u.doubt = nil
	}
	if u.markedAt == 0 && len(u.asks) == 0 {
		delete(w.unsettled, key)
	}
}

// Distinct returns those of this site's new marks and asks that are not already
// in force. It reuses the slice.
func (w *Window) Distinct(notes []change.Change, now clock.Time) []change.Change {
	if len(notes) == 0 {
		return nil
	}
	// Asks go first, since an ask puts an end to a mark.
	slices.SortStableFunc(notes, func(a, b change.Change) int { return cmp.Compare(b.Grade(), a.Grade()) })
	type kind struct {
		key     change.Key
		op      change.Op
		flagged bool
	}
	taken := map[kind]bool{}
	return slices.DeleteFunc(notes, func(c change.Change) bool {
		key := change.KeyOf(&c)
		this := kind{key, c.Op, c.IsFlagged()}
		u, again := w.unsettled[key], taken[this]
		taken[this] = true
		if c.Op == change.Ask {
			return again || u.wants(w.self.id.Site) >= c.Grade()
		}
		if c.Op == change.Claim || c.IsDoubt() {
			return again
		}
		if u != nil {
			u.last = now
		}
		return again || u != nil && u.markedAt != 0 && (u.carries || !c.IsFlagged())
	})
}

// A Due is a key to send an image of.
type Due struct {
	change.Key
	// Asked is the grade of this site's own ask, if every site is asking and that is the best.
	Asked change.Grade
	// Yields says that this site's copy has a write that is to be undone.
	Yields bool
	// wanted says that this site itself needs the key settled.
	wanted bool
}

// Ask returns the note to log in place of an image that this site distrusts.
func (d Due) Ask(grade change.Grade) change.Change {
	if !d.wanted {
		return d.Key.Ask(grade).Flagged()
	}
	return d.Key.Ask(grade)
}

// OpenAsks returns this site's asks that await an image. After a restart they must
// be logged again: the answer to one may be in a part of a log that has been freed.
func (w *Window) OpenAsks() (asks []change.Change) {
	for _, key := range slices.SortedFunc(maps.Keys(w.unsettled), change.Key.Compare) {
		if grade := w.unsettled[key].wants(w.self.id.Site); grade != 0 {
			asks = append(asks, key.Ask(grade))
		}
	}
	return asks
}

// Due returns up to limit keys that this site should now send images of.
func (w *Window) Due(now clock.Time, limit int) []Due {
	var due []Due
	for key, u := range w.unsettled {
		if len(due) == limit {
			break
		}
		if grade := u.grade(w.self.id.Site); grade != 0 {
			if w.unopposed(u) {
				due = append(due, Due{Key: key, Asked: grade, wanted: u.wants(w.self.id.Site) != 0})
			}
			continue
		}
		if u.doubt != nil {
			if w.decided(u, now) {
				due = append(due, Due{Key: key, Yields: u.doubt.yields, wanted: true})
			}
			continue
		}
		var wait time.Duration
		for _, site := range w.sites {
			if site < w.self.id.Site && u.grade(site) == 0 {
				wait += stagger
			}
		}
		if waited := now.Sub(u.first); len(w.unsettled) > crowded || waited < 0 || waited >= wait+longest ||
			len(u.asks) > 0 && waited >= wait || now.Sub(u.last) >= wait+quiet {
			due = append(due, Due{Key: key, wanted: u.markedAt != 0})
		}
	}
	slices.SortFunc(due, func(a, b Due) int { return a.Compare(b.Key) })
	return due
}

func (w *Window) unopposed(u *unsettled) bool {
	best := slices.MinFunc(w.sites, func(a, b string) int { return cmp.Compare(u.grade(a), u.grade(b)) })
	return best == w.self.id.Site
}

// Unsettled returns the number of keys that wait for an image.
func (w *Window) Unsettled() int { return len(w.unsettled) }
