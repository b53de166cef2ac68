package change

import (
	"encoding/binary"
	"errors"
)

// A change is encoded as below. Strings have a uvarint length, and a field
// whose flag is clear is left out.
//
//	+----+-------+---------+-----+----+------+-------+--------+----------+--------+
//	| op | flags | slot(2) | key | db | cell | value | result | deadline | before |
//	+----+-------+---------+-----+----+------+-------+--------+----------+--------+
//	             '-- left out when ---'
//	               the change follows
const (
	flagFollows = 1 << iota
	flagDB
	flagCell
	flagValue
	flagResult
	flagDeadline
	flagBefore
	flagEnd
)

// ErrCorrupt reports bytes that are not what an encoder wrote.
var ErrCorrupt = errors.New("corrupt change data")

// Encode appends c, with the slot of its key.
func (c *Change) Encode(b []byte) []byte {
	at := len(b)
	b = append(b, byte(c.Op), 0)
	var flags byte
	if c.Follows {
		flags = flagFollows
	} else {
		b = binary.LittleEndian.AppendUint16(b, SlotOf(c.Key))
		b = AppendString(b, c.Key)
		if c.DB != 0 {
			flags |= flagDB
			b = binary.AppendUvarint(b, uint64(c.DB))
		}
	}
	if len(c.Cell) > 0 {
		flags |= flagCell
		b = AppendString(b, c.Cell)
	}
	if len(c.Value) > 0 {
		flags |= flagValue
		b = AppendString(b, c.Value)
	}
	if len(c.Result) > 0 {
		flags |= flagResult
		b = AppendString(b, c.Result)
	}
	if c.Deadline != None {
		flags |= flagDeadline
		b = binary.AppendVarint(b, int64(c.Deadline))
	}
	if c.Before != None {
		flags |= flagBefore
		b = binary.AppendVarint(b, int64(c.Before))
	}
	b[at+1] = flags
	return b
}

// Decode reads the first change of b into c and returns the rest. A change that
// follows keeps the key that c already has.
func (c *Change) Decode(b []byte) (rest []byte, err error) {
	if len(b) < 2 || b[0] == 0 || Op(b[0]) >= opEnd || b[1] >= flagEnd {
		return nil, ErrCorrupt
	}
	flags := b[1]
	c.Op, c.Follows = Op(b[0]), flags&flagFollows != 0
	c.Cell, c.Value, c.Result, c.Deadline, c.Before = nil, nil, nil, None, None
	d := Decoder{Rest: b[2:]}
	if !c.Follows {
		if len(d.Rest) < 2 {
			return nil, ErrCorrupt
		}
		c.Slot, d.Rest = binary.LittleEndian.Uint16(d.Rest), d.Rest[2:]
		c.Key, c.DB = d.String(), 0
		if flags&flagDB != 0 {
			c.DB = uint32(d.Uvarint())
		}
	}
	if flags&flagCell != 0 {
		c.Cell = d.String()
	}
	if flags&flagValue != 0 {
		c.Value = d.String()
	}
	if flags&flagResult != 0 {
		c.Result = d.String()
	}
	if flags&flagDeadline != 0 {
		c.Deadline = Expiry(d.Varint())
	}
	if flags&flagBefore != 0 {
		c.Before = Expiry(d.Varint())
	}
	return d.Rest, d.Err
}

// AppendString appends s with its length.
func AppendString[S ~string | ~[]byte](b []byte, s S) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

// A Decoder reads varints and strings. After the first failure it has nothing
// left, returns zero values and keeps Err.
type Decoder struct {
	Rest []byte
	Err  error
}

// Uvarint reads an unsigned number.
func (d *Decoder) Uvarint() uint64 {
	v, n := binary.Uvarint(d.Rest)
	d.skip(n)
	return v
}

// Varint reads a signed number.
func (d *Decoder) Varint() int64 {
	v, n := binary.Varint(d.Rest)
	d.skip(n)
	return v
}

// String reads what AppendString wrote, without copying it.
func (d *Decoder) String() []byte {
	n := d.Uvarint()
	if n > uint64(len(d.Rest)) {
		d.skip(0)
		return nil
	}
	s := d.Rest[:n:n]
	d.Rest = d.Rest[n:]
	return s
}

func (d *Decoder) skip(n int) {
	if n <= 0 {
		d.Rest, d.Err = nil, ErrCorrupt
		return
	}
	d.Rest = d.Rest[n:]
}
