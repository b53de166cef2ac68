package merge

import (
	"math"
	"slices"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
)

// A Step is one change for the store to run. The store fills in the results.
type Step struct {
	*change.Change
	// Continues says that the step before is the same command on the same key.
	// Then only the first has Probe, and the Pin of the last counts.
	Continues bool
	// Probe asks for Found.
	Probe bool
	// Pin is a deadline to set afterwards, in case the key has just expired and
	// the change creates it anew.
	Pin change.Expiry

	// Found is the key's expiry just before the change.
	Found change.Expiry
	// Failed says that the value refused the change, as another type does.
	Failed bool
	// Differs says that a float increment did not give its Result.
	Differs bool

	at                                             clock.Time
	concurrent, shrunk, created, removed, replayed bool
}

// Conditions are what a plan needs to know about the store.
type Conditions struct {
	// Now is the store's time.
	Now clock.Time
	// Volatile says whether keys may vanish from a database by themselves.
	Volatile func(db uint32) bool
	// Evicts says that the store drops keys when it is full, and EvictsAny that it
	// does so even with keys that have no deadline.
	Evicts, EvictsAny bool
	// Adopted is the time up to which the logs may lack what the store has, since the data directory was lost.
	Adopted clock.Time
	// LiveAfter is the time in the batch's stream up to which messages are stale.
	LiveAfter clock.Time
}

// A Plan is what a batch does to the store. The steps must become visible
// together, and with the new position.
type Plan struct {
	Steps []Step
	// End is the stream's position after the batch.
	End change.Position

	Conditions
	window *Window
	author *stream
	seen   change.Vector
	seenAt clock.Time
	evicts bool
	// unsure is the time up to which the batch's writes may already be in the store.
	unsure clock.Time
	// blind says that the window lacks writes that are concurrent with the batch.
	blind  bool
	rivals []rival
	// writes is the batch. Steps point into it.
	writes []write
	// indexed is how many of writes the author's index has.
	indexed int
	// open says that the last step is of the command that is being planned.
	open bool
	// overwrites maps keys and cells to their last overwrite in the batch.
	overwrites map[name]clock.Time
	// repeats has, by value, how many more of the batch's pops may repeat a rival's.
	repeats   map[name]int
	notes     []change.Change
	verdicts  []verdict
	conflicts uint64
}

// Plan reads a batch, which starts at offset in the stream's log. A batch is any
// number of write blocks, or one seen block for which nothing is awaited.
func (w *Window) Plan(id change.Stream, batch change.Blocks, offset int64) (*Plan, error) {
	p, author := &w.plan, w.stream(id)
	*p = Plan{
		window: w, author: author, seen: author.seen, seenAt: author.seenAt, evicts: author.evicts,
		Steps: p.Steps[:0], writes: p.writes[:0], rivals: p.rivals[:0],
	}
	err := p.read(batch, offset)
	p.Steps = slices.Grow(p.Steps, len(p.writes))
	return p, err
}

// Merge makes the steps. The window must have every local write. Unless the plan
// is committed, it must be abandoned before the window is used again.
func (p *Plan) Merge(conditions Conditions) error {
	w, author, id := p.window, p.author, p.author.id
	p.Conditions = conditions
	for _, s := range w.streams {
		seen := p.seen[s.id]
		if s.id.Site == id.Site && s.id.Epoch > id.Epoch {
			// A later epoch has had these writes in its store, and so in its images.
			if p.unsure = max(p.unsure, s.seen[id].Time); s == w.self {
				p.unsure = math.MaxInt64
			}
		}
		if s != author && s.applied.Seq > seen.Seq && s.applied.Time > seen.Time {
			first := s.log.First()
			p.blind = p.blind || seen.Seq < first.Seq && seen.Time < first.Time && first.Time <= p.Adopted
			p.rivals = append(p.rivals, rival{s, seen.Time})
			if err := s.indexApplied(); err != nil {
				return err
			}
		}
	}
	for i := range p.writes {
		if err := p.merge(i); err != nil {
			p.Abandon()
			return err
		}
	}
	return nil
}

// reuse empties a slice, unless a huge batch made it too large to keep.
func reuse[T any](s []T) []T {
	if cap(s) > 1<<15 {
		return nil
	}
	clear(s)
	return s[:0]
}

func (p *Plan) read(batch change.Blocks, offset int64) error {
	for len(batch) > 0 {
		var b change.Block
		b, batch = batch.Next()
		if b.IsSeen() {
			seen, _, err := b.Body()
			if err != nil {
				return err
			}
			p.seen, p.seenAt, p.evicts = seen, b.Time(), b.Evicts()
		}
		p.writes = slices.Grow(p.writes, min(b.Count(), len(b)))
		err := decode(b, offset, func(x *write) error {
			p.writes = append(p.writes, *x)
			return nil
		})
		if err != nil {
			return err
		}
		offset += int64(len(b))
		p.End = b.End()
	}
	return nil
}

// indexAll indexes every stream, the author's up to write i of the batch.
func (p *Plan) indexAll(i int) error {
	for _, s := range p.window.streams {
		if err := s.indexApplied(); err != nil {
			return err
		}
	}
	for ; p.indexed < i; p.indexed++ {
		if err := p.author.index.add(&p.writes[p.indexed]); err != nil {
			return err
		}
	}
	return nil
}

// Abandon undoes the planning of a batch that the store may not have run.
func (p *Plan) Abandon() {
	if p.indexed > 0 {
		p.author.index.free()
	}
}

// Commit records that the store has run the steps. It returns the notes that
// must be logged with the acknowledgement.
func (p *Plan) Commit(now clock.Time) []change.Change {
	w, author := p.window, p.author
	author.applied, author.seen, author.seenAt, author.evicts = p.End, p.seen, p.seenAt, p.evicts
	w.conflicts += p.conflicts
	for i := range p.Steps {
		if s := &p.Steps[i]; s.Probe || s.Failed || s.Differs {
			p.review(s)
		}
	}
	if len(p.writes) > 0 && p.writes[0].Op.Effect() == change.Notes {
		p.commitNotes(now)
	}
	notes := w.Distinct(p.notes, now)
	*p = Plan{Steps: reuse(p.Steps), writes: reuse(p.writes), rivals: p.rivals}
	return notes
}

// mark notes that the key may differ between sites, and that this copy will do.
func (p *Plan) mark(c *change.Change) {
	p.note(change.Change{Op: change.Mark, DB: c.DB, Key: c.Key})
}

// ask notes that the key may differ between sites, and that this copy won't do.
func (p *Plan) ask(c *change.Change, grade change.Grade) { p.note(change.KeyOf(c).Ask(grade)) }

func (p *Plan) note(c change.Change) { p.notes = append(p.notes, c) }
