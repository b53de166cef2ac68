package merge

import (
	"maps"
	"time"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
)

// A crash leaves writes that only the site's store has, and their images carry them
// to the others. If two sites have such writes to one key, only one image can stand,
// and the loser must not keep the other half of a transaction. So the keys of one
// crash share a fate. They wait until the other sites have acknowledged their marks,
// which shows any rival marks. Then the earlier crash sends images of all its keys,
// and the later one asks for all of its own, which undoes its unanswered writes.

// A doubt is the keys that were marked together.
type doubt struct {
	at     clock.Time
	yields bool
}

// rivalDoubtLife is how long another site's mark is remembered if its image never comes.
const rivalDoubtLife = time.Hour

// noteDoubt takes in a note, after its effect on u. The note's block is at blockAt.
func (w *Window) noteDoubt(key change.Key, u *unsettled, c *change.Change, own bool, blockAt clock.Time) {
	switch {
	case c.IsDoubt() && own:
		if w.lastDoubt == nil || w.lastDoubt.at != blockAt {
			w.lastDoubt = &doubt{at: blockAt}
		}
		if u.doubt == nil {
			u.doubt = w.lastDoubt
		}
	case c.IsDoubt():
		w.rivalDoubts[key] = blockAt
	case !own && (c.Op == change.Image || c.Op == change.Ask):
		delete(w.rivalDoubts, key)
	}
	// A site that has already sent its images cannot take them back, and one that is asking will take another's.
	published := !own && c.Op == change.Image && c.IsFlagged()
	if rival, ok := w.rivalDoubts[key]; u.doubt != nil && (published || ok && rival < u.doubt.at || u.wants(w.self.id.Site) != 0) {
		u.doubt.yields = true
	}
}

// decided reports whether a doubtful key's fate is known. A site that is down is not waited for for long.
func (w *Window) decided(u *unsettled, now clock.Time) bool {
	missing := 0
	for _, site := range w.sites {
		if site != w.self.id.Site && w.Acknowledged(site, u.markedIn).Time < u.doubt.at {
			missing++
		}
	}
	return u.doubt.yields || missing == 0 || missing < len(w.sites)-1 && now.Sub(u.doubt.at).Abs() >= longest
}

func (w *Window) forgetRivalDoubts() {
	maps.DeleteFunc(w.rivalDoubts, func(_ change.Key, at clock.Time) bool { return w.self.applied.Time.Sub(at) > rivalDoubtLife })
}
