package change

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/outrigger/outrigger/internal/clock"
)

// A Block is a run of changes that are logged, shipped and applied together.
// Change i has number Seq+1+i and timestamp Time+i. All numbers are little-endian,
// and the CRC-32C covers everything after it.
//
//	0     4      8     16     24      28     29
//	+-----+------+-----+------+-------+------+------------------+---------+
//	| crc | size | seq | time | count | kind | vector (if seen) | changes |
//	+-----+------+-----+------+-------+------+------------------+---------+
//
// A seen block says what its author had applied. Its changes are notes (marks,
// asks and images), and with none it is a heartbeat. Other blocks hold writes.
// The kind is 0 for writes, 1 for seen, and 3 for seen by a store that evicts.
type Block []byte

const (
	// HeaderSize is the length of a block's header.
	HeaderSize = 29
	// MaxBlock is the greatest length of a block.
	MaxBlock = 1<<31 - 1
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// BlockSize returns the length of the block whose header starts b.
func BlockSize(b []byte) (int, error) {
	size := le.Uint32(b[4:])
	if size < HeaderSize || size > MaxBlock {
		return 0, fmt.Errorf("%w: a block of %d bytes", ErrCorrupt, size)
	}
	return int(size), nil
}

// Cut splits the first block off b and checks it. The block is nil if b does
// not hold all of it.
func Cut(b []byte) (block Block, rest []byte, err error) {
	if len(b) < HeaderSize {
		return nil, b, nil
	}
	size, err := BlockSize(b)
	if err != nil || size > len(b) {
		return nil, b, err
	}
	if crc32.Checksum(b[4:size], castagnoli) != le.Uint32(b) {
		return nil, b, fmt.Errorf("%w: a block fails its checksum", ErrCorrupt)
	}
	return Block(b[:size:size]), b[size:], nil
}

// Seq is the number of changes before the block.
func (b Block) Seq() uint64 { return le.Uint64(b[8:]) }

// Time is the block's first timestamp.
func (b Block) Time() clock.Time { return clock.Time(le.Uint64(b[16:])) }

// Count is the number of changes in the block.
func (b Block) Count() int { return int(le.Uint32(b[24:])) }

// IsSeen reports whether the block has a vector and notes, and not writes.
func (b Block) IsSeen() bool { return b[28] != 0 }

// Evicts reports whether a seen block's author has a store that evicts.
func (b Block) Evicts() bool { return b[28]&2 != 0 }

// End is the position after the block.
func (b Block) End() Position {
	return Position{b.Seq() + uint64(b.Count()), b.Time() + clock.Time(max(b.Count(), 1)-1)}
}

// Body returns the vector of a seen block, and the encoded changes.
func (b Block) Body() (seen Vector, changes []byte, err error) {
	d := Decoder{Rest: b[HeaderSize:]}
	if b.IsSeen() {
		seen = d.Vector()
	}
	return seen, d.Rest, d.Err
}

// Each calls visit with every change and its timestamp. The change is valid
// until visit returns.
func (b Block) Each(visit func(*Change, clock.Time)) error {
	_, rest, err := b.Body()
	var c Change
	for t := b.Time(); err == nil && len(rest) > 0; t++ {
		if rest, err = c.Decode(rest); err == nil {
			visit(&c, t)
		}
	}
	return err
}

// Blocks is whole blocks, already checked, one after another.
type Blocks []byte

// Next splits off the first block. Blocks must not be empty.
func (bs Blocks) Next() (Block, Blocks) {
	size := le.Uint32(bs[4:])
	return Block(bs[:size:size]), bs[size:]
}

// A Builder collects changes for one block. The zero Builder is empty.
type Builder struct {
	// Evicts is for a seen block.
	Evicts bool

	buf   []byte
	count int
}

// keptBuffer is the most memory that a Builder holds on to between blocks.
const keptBuffer = 4 << 20

// Add appends a change.
func (w *Builder) Add(c *Change) {
	w.buf = c.Encode(w.header())
	w.count++
}

// Count is the number of changes added.
func (w *Builder) Count() int { return w.count }

// Size is the number of bytes collected.
func (w *Builder) Size() int { return len(w.buf) }

// Reset empties w, and invalidates the block that it last sealed.
func (w *Builder) Reset() {
	if cap(w.buf) > keptBuffer {
		w.buf = nil
	}
	w.buf, w.count = w.buf[:0], 0
}

// Seal finishes the block that follows seq changes. With a vector it is a seen block.
func (w *Builder) Seal(seq uint64, t clock.Time, seen Vector) Block {
	b := w.header()
	if seen != nil {
		b = append(seen.Encode(make([]byte, HeaderSize)), b[HeaderSize:]...)
		if b[28] = 1; w.Evicts {
			b[28] = 3
		}
	}
	le.PutUint32(b[4:], uint32(len(b)))
	le.PutUint64(b[8:], seq)
	le.PutUint64(b[16:], uint64(t))
	le.PutUint32(b[24:], uint32(w.count))
	le.PutUint32(b, crc32.Checksum(b[4:], castagnoli))
	return b
}

func (w *Builder) header() []byte {
	if len(w.buf) == 0 {
		w.buf = append(w.buf, make([]byte, HeaderSize)...)
	}
	return w.buf
}
