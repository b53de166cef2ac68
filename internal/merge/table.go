package merge

import "github.com/outrigger/outrigger/internal/spill"

// A table maps names to summaries. Unlike a Go map it can spill to disk. It is
// open-addressed, and at most three quarters full.
type table[T any] struct {
	slots spill.Array[slot[T]]
	used  int
	none  T
}

type slot[T any] struct {
	name  name
	value T
}

// find returns a summary for reading, which is zero for an unknown name.
func (t *table[T]) find(n name) *T {
	if t.used == 0 {
		return &t.none
	}
	return &t.slot(n).value
}

// claim returns a summary for writing. There must be room.
func (t *table[T]) claim(n name) *T {
	s := t.slot(n)
	if s.name.Lo == 0 {
		s.name = n
		t.used++
	}
	return &s.value
}

func (t *table[T]) slot(n name) *slot[T] {
	mask := uint64(len(t.slots.Items) - 1)
	for i := (n.Lo>>1 ^ n.Hi) & mask; ; i = (i + 1) & mask {
		if s := &t.slots.Items[i]; s.name == n || s.name.Lo == 0 {
			return s
		}
	}
}

func (t *table[T]) makeRoom(space spill.Space) error {
	if 4*(t.used+1) <= 3*len(t.slots.Items) {
		return nil
	}
	slots, err := spill.Make[slot[T]](space, max(2*len(t.slots.Items), minIndexSize))
	if err != nil {
		return err
	}
	old := t.slots
	t.slots = slots
	for i := range old.Items {
		if s := &old.Items[i]; s.name.Lo != 0 {
			*t.slot(s.name) = *s
		}
	}
	old.Free()
	return nil
}

func (t *table[T]) clear() {
	if t.used > 0 {
		clear(t.slots.Items)
		t.used = 0
	}
}
