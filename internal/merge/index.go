package merge

import (
	"errors"

	"github.com/zeebo/xxh3"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/resp"
	"github.com/outrigger/outrigger/internal/spill"
)

// An index finds one stream's part of the window by key and by cell. It is a
// cache of the log, built only when a remote write is concurrent with the stream,
// so a site that nobody races pays nothing. It may still hold forgotten writes.
type index struct {
	space spill.Space
	// through is the time of the last change indexed.
	through clock.Time
	// entries are in timestamp order. Entry 0 is unused and ends every chain.
	entries spill.Array[entry]
	length  uint32
	keys    table[keySummary]
	cells   table[summary]
}

// An entry locates a write in the log, and links to the one before it on the
// same key and on the same cell.
type entry struct {
	at     clock.Time
	offset int64
	// by is the amount of an integer increment, so that a run of them need not be read back.
	by                int64
	size              uint32
	prevKey, prevCell uint32
	op                change.Op
}

// A summary holds the latest time at which each thing happened to a key or a
// cell, so that judging a write costs the same however hot its key is.
type summary struct {
	head uint32
	// kind is a Type for a key and an Op for a cell.
	kind                 uint8
	ofKind, ofOtherKind  clock.Time
	written, overwritten clock.Time
	// retimed is when the deadline was set or removed, and deadline is to what.
	retimed  clock.Time
	deadline change.Expiry
	// born is a write that found no key, or that left a field with no deadline.
	born clock.Time
	// shrunk is a write that may have removed the key or cell.
	shrunk clock.Time
}

type keySummary struct {
	summary
	vanished   clock.Time    // born, and nothing before it in the stream explains why
	timed      clock.Time    // a write found or set a deadline
	soonest    change.Expiry // of those deadlines
	floated    clock.Time    // a float was added to a string or field
	fieldTimed clock.Time    // a write found or changed a field's deadline
	// These are for lists.
	pushedLeft, pushedRight, edited clock.Time

	imaged  clock.Time
	carried clock.Time // an image carried a write that no log has
}

// A name stands for a key or a cell. At 128 bits, two never share one.
type name = xxh3.Uint128

func keyName(c *change.Change) name {
	n := xxh3.Hash128(c.Key)
	n.Hi ^= uint64(c.DB)
	n.Lo |= 1 // a zero name is a free slot
	return n
}

// cellName names the cell that a partial write touches. A string is one cell,
// and so is a stream. A list's cells are the values of its elements.
func cellName(key name, c *change.Change) name {
	cell, seed := c.Cell, uint64(c.Op.Type())
	if t := c.Op.Type(); t == change.String || t == change.StreamType {
		cell = nil
	} else if c.Op.Pushes() {
		cell = c.Value
	} else if c.Op == change.ListCommand {
		seed <<= 8
	}
	n := xxh3.Hash128Seed(cell, key.Lo+seed)
	n.Hi ^= key.Hi
	n.Lo |= 1
	return n
}

func (s *summary) noteKind(kind uint8, at clock.Time) {
	if kind != s.kind {
		s.kind, s.ofOtherKind = kind, s.ofKind
	}
	s.ofKind = at
}

// unlike returns the latest time of a write of another kind.
func (s *summary) unlike(kind uint8) clock.Time {
	if s.kind == kind {
		return s.ofOtherKind
	}
	return s.ofKind
}

func (x *index) add(w *write) error {
	if w.at <= x.through {
		return nil
	}
	if err := x.makeRoom(); err != nil {
		return err
	}
	x.through = w.at
	effect := w.Op.Effect()
	if effect == change.Messages || effect == change.Notes && w.Op != change.Image {
		return nil
	}
	x.length++
	e := &x.entries.Items[x.length]
	*e = entry{at: w.at, offset: w.offset, size: w.size, op: w.Op}
	if isIncrement(w.Op) {
		e.by, _ = resp.ParseInt(w.Value)
	}
	n := keyName(&w.Change)
	key := x.keys.claim(n)
	if w.Op == change.Image {
		if key.imaged = w.at; w.IsFlagged() {
			key.carried = w.at
		}
		return nil
	}
	e.prevKey, key.head = key.head, x.length
	key.note(w)
	if effect != change.Replaces && effect != change.Times {
		cell := x.cells.claim(cellName(n, &w.Change))
		e.prevCell, cell.head = cell.head, x.length
		cell.noteCell(w)
	}
	return nil
}

// when moves a time to that of w, if something holds.
func (w *write) when(holds bool, t *clock.Time) {
	if holds {
		*t = w.at
	}
}

func (k *keySummary) note(w *write) {
	effect := w.Op.Effect()
	w.when(w.Before == change.Missing && !w.Follows && k.written > max(k.shrunk, k.timed), &k.vanished)
	if t := w.Op.Type(); t != change.AnyType {
		k.noteKind(uint8(t), w.at)
	}
	if deadline := keyDeadlines(w); deadline.Timed() {
		k.timed, k.soonest = w.at, sooner(k.soonest, deadline)
	}
	if effect == change.Replaces || effect == change.Times {
		k.retimed, k.deadline = w.at, w.Deadline
	}
	k.written = w.at
	w.when(effect == change.Replaces, &k.overwritten)
	w.when(w.Before == change.Missing, &k.born)
	w.when(effect == change.Replaces || shrinks(w.Op), &k.shrunk)
	w.when(w.Op == change.IncrByFloat || w.Op == change.HIncrByFloat, &k.floated)
	w.when(w.Op == change.HExpire || w.Op.Type() == change.Hash && w.Deadline.Timed(), &k.fieldTimed)
	w.when(w.Op == change.LPush, &k.pushedLeft)
	w.when(w.Op == change.RPush, &k.pushedRight)
	w.when(w.Op == change.ListCommand, &k.edited)
}

func (s *summary) noteCell(w *write) {
	if w.Op != change.HExpire {
		s.noteKind(uint8(w.Op), w.at)
	}
	if w.Op == change.HExpire || overwritesCell(w.Op) {
		s.retimed, s.deadline = w.at, w.Deadline
	}
	s.written = w.at
	w.when(overwritesCell(w.Op), &s.overwritten)
	w.when(w.Op != change.HExpire && !w.Deadline.Timed(), &s.born)
	w.when(w.Op.Effect() == change.Removes || w.Op.Pops(), &s.shrunk)
}

func isIncrement(op change.Op) bool { return op == change.IncrBy || op == change.HIncrBy }

func overwritesCell(op change.Op) bool {
	return op.Effect() == change.Overwrites || op.Effect() == change.Removes
}

// shrinks reports whether an op can take away a key's last cell, and so the key.
func shrinks(op change.Op) bool {
	return op.Effect() == change.Removes || op.Pops() || op == change.ListCommand
}

const (
	minIndexSize = 16
	// keptIndexSize is the most entries that an emptied index keeps room for.
	keptIndexSize = 1 << 15
)

// makeRoom makes room for one entry and two summaries.
func (x *index) makeRoom() error {
	if int(x.length)+1 >= len(x.entries.Items) {
		entries, err := spill.Make[entry](x.space, max(2*len(x.entries.Items), minIndexSize))
		if err != nil {
			return err
		}
		copy(entries.Items, x.entries.Items)
		x.entries.Free()
		x.entries = entries
	}
	return errors.Join(x.keys.makeRoom(x.space), x.cells.makeRoom(x.space))
}

// forget empties the index once most of it is forgotten. What is left of the
// window is then indexed again, at a cost that the forgotten part has paid for.
func (x *index) forget(floor clock.Time) {
	if x.length == 0 || x.entries.Items[x.length-x.length/4].at > floor {
		return
	}
	if len(x.entries.Items) > max(16*int(x.length), keptIndexSize/16) || len(x.entries.Items) > keptIndexSize {
		x.free()
		return
	}
	x.keys.clear()
	x.cells.clear()
	x.through, x.length = 0, 0
}

func (x *index) free() {
	x.entries.Free()
	x.keys.slots.Free()
	x.cells.slots.Free()
	*x = index{space: x.space}
}
