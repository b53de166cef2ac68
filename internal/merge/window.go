// Package merge decides what a remote change does to the store, so that every
// site ends as if all writes had run on one server in timestamp order.
//
// A timestamp matters only until no earlier write can still arrive, so nothing
// is kept per key in the store. The window is the end of each log: the changes
// that some site has yet to acknowledge. The package reads no clock, and reaches
// the disk only through the Log and the spill.Space that it is given.
package merge

import (
	"math"
	"slices"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/spill"
)

// Log is one stream's blocks.
type Log interface {
	First() change.Position
	Scan(after clock.Time, visit func(b change.Block, offset int64) (more bool, err error)) error
	ReadAt(p []byte, offset int64) error
}

type stream struct {
	id  change.Stream
	log Log
	// rank breaks timestamp ties.
	rank    int
	applied change.Position
	// seen is what the author had applied, by the seen block at seenAt.
	seen   change.Vector
	seenAt clock.Time
	evicts bool
	// floor is the time up to which the window has forgotten the stream.
	floor clock.Time
	// unknownBirths is the time up to which births has none of the stream's.
	unknownBirths clock.Time
	index         index
	// overBudget says that indexing has been put off once.
	overBudget bool
}

// A Window is one site's merge state for one replication. It is for one goroutine.
type Window struct {
	self        *stream
	sites       []string
	streams     []*stream // by rank
	space       spill.Space
	unsettled   map[change.Key]*unsettled
	births      map[name]birth
	rivalDoubts map[change.Key]clock.Time
	lastDoubt   *doubt
	conflicts   uint64
	plan        Plan
}

// New returns the window of the site that writes the stream self.
func New(self change.Stream, log Log, sites []string, space spill.Space) *Window {
	w := &Window{sites: slices.Sorted(slices.Values(sites)), space: space, unsettled: map[change.Key]*unsettled{}, births: map[name]birth{}}
	w.rivalDoubts = map[change.Key]clock.Time{}
	w.Track(self, log)
	w.self = w.streams[0]
	return w
}

// Track adds a stream, of which nothing has been applied.
func (w *Window) Track(id change.Stream, log Log) {
	w.streams = append(w.streams, &stream{id: id, log: log, index: index{space: w.space}})
	slices.SortFunc(w.streams, func(a, b *stream) int { return a.id.Compare(b.id) })
	for rank, s := range w.streams {
		s.rank = rank
	}
}

// Close frees what the window has spilled.
func (w *Window) Close() {
	for _, s := range w.streams {
		s.index.free()
	}
}

func (w *Window) stream(id change.Stream) *stream {
	for _, s := range w.streams {
		if s.id == id {
			return s
		}
	}
	return nil
}

// Advance records that the store holds a stream up to a position, by some way
// other than a Plan: local writes, or what was applied before a restart.
func (w *Window) Advance(id change.Stream, to change.Position) {
	if s := w.stream(id); to.Time >= s.applied.Time {
		s.applied = change.Position{Seq: max(s.applied.Seq, to.Seq), Time: to.Time}
	}
}

// Position returns how far a stream has been applied.
func (w *Window) Position(id change.Stream) change.Position {
	if s := w.stream(id); s != nil {
		return s.applied
	}
	return change.Position{}
}

// Applied returns how far every stream has been applied.
func (w *Window) Applied() change.Vector {
	v := make(change.Vector, len(w.streams))
	for _, s := range w.streams {
		if s.applied.Time > 0 {
			v[s.id] = s.applied
		}
	}
	return v
}

// Awaits returns a stream with changes that an author had seen and this site
// has not applied. What follows that seen block waits for them.
func (w *Window) Awaits(seen change.Vector) (change.Stream, bool) {
	for id, p := range seen {
		if id != w.self.id && w.Position(id).Seq < p.Seq {
			return id, true
		}
	}
	return change.Stream{}, false
}

// Acknowledged returns how far a site is known to have applied a stream.
func (w *Window) Acknowledged(site string, id change.Stream) change.Position {
	for _, s := range slices.Backward(w.streams) {
		if s.id.Site != site {
			continue
		}
		if s.id == id {
			return s.applied
		}
		// Only the newest epoch speaks for its site.
		return s.seen[id]
	}
	return change.Position{}
}

// Conflicts returns how many remote writes have met a concurrent one.
func (w *Window) Conflicts() uint64 { return w.conflicts }

// Forget drops what no change can be merged against any more. It goes in
// timestamp order: an image may undo an unacknowledged write, and putting that
// back needs every later write.
func (w *Window) Forget() {
	acknowledged := make([]clock.Time, len(w.streams))
	horizon := clock.Time(math.MaxInt64)
	for i, s := range w.streams {
		least := s.applied
		for _, site := range w.sites {
			if p := w.Acknowledged(site, s.id); site != w.self.id.Site && p.Time < least.Time {
				least = p
			}
		}
		acknowledged[i] = least.Time
		if least.Seq < s.applied.Seq {
			horizon = min(horizon, least.Time)
		}
	}
	for i, s := range w.streams {
		s.floor = max(s.floor, min(acknowledged[i], horizon))
		s.index.forget(s.floor)
	}
}

// Disposable returns, for each stream, the time up to which neither this site,
// even after a restart, nor any other needs its log.
func (w *Window) Disposable() map[change.Stream]clock.Time {
	w.forgetBirths()
	w.forgetRivalDoubts()
	times := make(map[change.Stream]clock.Time, len(w.streams))
	for _, s := range w.streams {
		times[s.id] = min(s.floor, s.seenAt-1)
	}
	for _, u := range w.unsettled {
		if u.markedAt != 0 {
			times[u.markedIn] = min(times[u.markedIn], u.markedAt-1)
		}
		for _, a := range u.asks {
			times[a.stream] = min(times[a.stream], a.at-1)
		}
	}
	return times
}
