package change

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/outrigger/outrigger/internal/clock"
)

// A Stream is the numbered changes of one replication from one node in one
// epoch. Epochs are start times, so they are never reused and later ones are greater.
type Stream struct {
	Replication string
	Site        string
	Epoch       uint64
}

func (s Stream) String() string { return fmt.Sprintf("%s/%s/%x", s.Replication, s.Site, s.Epoch) }

// Compare orders streams by site name, which is how timestamp ties go.
func (s Stream) Compare(t Stream) int {
	return cmp.Or(cmp.Compare(s.Site, t.Site), cmp.Compare(s.Epoch, t.Epoch), cmp.Compare(s.Replication, t.Replication))
}

// Encode appends s.
func (s Stream) Encode(b []byte) []byte {
	return binary.AppendUvarint(AppendString(AppendString(b, s.Replication), s.Site), s.Epoch)
}

// Stream reads what Stream.Encode wrote.
func (d *Decoder) Stream() Stream {
	return Stream{string(d.String()), string(d.String()), d.Uvarint()}
}

// A Position is the end of a block in a stream. Seq counts changes, so a
// heartbeat moves only Time. The zero Position is the start.
type Position struct {
	Seq  uint64
	Time clock.Time
}

// Encode appends p.
func (p Position) Encode(b []byte) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(b, p.Seq), uint64(p.Time))
}

// Position reads what Position.Encode wrote.
func (d *Decoder) Position() Position { return Position{d.Uvarint(), clock.Time(d.Uvarint())} }

// A Vector is how far a site has applied each stream.
type Vector map[Stream]Position

// Encode appends v.
func (v Vector) Encode(b []byte) []byte {
	b = binary.AppendUvarint(b, uint64(len(v)))
	for _, s := range slices.SortedFunc(maps.Keys(v), Stream.Compare) {
		b = v[s].Encode(s.Encode(b))
	}
	return b
}

// Vector reads what Vector.Encode wrote.
func (d *Decoder) Vector() Vector {
	v := Vector{}
	for n := d.Uvarint(); n > 0 && d.Err == nil; n-- {
		s := d.Stream()
		v[s] = d.Position()
	}
	return v
}
