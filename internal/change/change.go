// Package change defines what a write becomes once it is captured, and its
// bytes. The log and the wire carry the same bytes.
package change

import (
	"cmp"
	"encoding/binary"

	"github.com/outrigger/outrigger/internal/clock"
)

// Format is the version of the block and change encodings.
const Format = 1

// A Change is one effect on one cell of one key. Its slices alias the buffer
// that it was decoded from.
type Change struct {
	Op Op
	// Follows is set on the second and later cells of one command on one key.
	Follows bool
	Slot    uint16
	DB      uint32
	Key     []byte
	// Cell is the field or member, and empty for a string.
	Cell  []byte
	Value []byte
	// Result is what a float increment gave at its origin. Stores on other
	// processors may round differently.
	Result []byte
	// Deadline is the expiry that the change sets. For an increment of a field, it
	// is the one that the field has and keeps.
	Deadline Expiry
	// Before is the expiry that a partial write found at its origin.
	Before Expiry
}

// Expiry is a deadline in Unix milliseconds, or one of the constants below.
type Expiry int64

const (
	// None is no deadline. As a Before it also leaves open whether the key existed.
	None Expiry = 0
	// Lasting is a key that exists and has no deadline.
	Lasting Expiry = -1
	// Missing is a key that does not exist.
	Missing Expiry = -2
	// Unchecked is the Before of a write that cannot create a key, and so need not look.
	Unchecked Expiry = -3
)

// Timed reports whether e is a deadline.
func (e Expiry) Timed() bool { return e > 0 }

// Exists reports whether e is known to describe a key that exists.
func (e Expiry) Exists() bool { return e > 0 || e == Lasting }

// Passed reports whether e is a deadline at or before t.
func (e Expiry) Passed(t clock.Time) bool { return e > 0 && int64(e) <= t.UnixMilli() }

// Libraries is the DB whose keys are the store's function libraries.
const Libraries = 1<<32 - 1

// Key names a key for use in maps.
type Key struct {
	DB   uint32
	Name string
}

// Compare orders keys by database and name.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.DB, other.DB), cmp.Compare(k.Name, other.Name))
}

// KeyOf copies the key out of a change.
func KeyOf(c *Change) Key { return Key{c.DB, string(c.Key)} }

// Note returns a change about k that has only an Op.
func (k Key) Note(op Op) Change { return Change{Op: op, DB: k.DB, Key: []byte(k.Name)} }

// Ask returns a request for an image of k.
func (k Key) Ask(grade Grade) Change {
	c := k.Note(Ask)
	c.Value = binary.AppendUvarint(nil, uint64(grade))
	return c
}

// Grade returns that of an Ask, and 0 for a Mark or Claim.
func (c *Change) Grade() Grade {
	grade, _ := binary.Uvarint(c.Value)
	return Grade(grade)
}

// Doubt returns the note for a key that a local write has changed in an unknown
// way. A store that evicts may have created it anew, so its image will not do.
func (k Key) Doubt(evicts bool) Change {
	if evicts {
		return k.Ask(Unlogged)
	}
	c := k.Note(Mark).Flagged()
	c.Value = []byte{0}
	return c
}

// IsDoubt reports whether c is a Mark that Doubt made.
func (c *Change) IsDoubt() bool { return c.Op == Mark && len(c.Value) > 0 }

// IsFlagged reports whether a note came from Flagged.
func (c *Change) IsFlagged() bool { return len(c.Cell) > 0 }

// Flagged returns a note with a Cell.
func (c Change) Flagged() Change {
	c.Cell = []byte{1}
	return c
}
