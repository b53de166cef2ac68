package capture

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/log"
)

// An Intent is the keys that a batch of writes may change. Each overwrites the
// last in one file. One that is torn was never sent. The time is that of the
// log's last block, and the CRC-32C covers everything after it.
//
//	+--------+--------+---------+---------------+---------+----+-----+----+-----+-----+
//	| format | crc(4) | size(4) | connection(8) | time(8) | db | key | db | key | ... |
//	+--------+--------+---------+---------------+---------+----+-----+----+-----+-----+
type Intent struct {
	// Connection is the store's name for the connection that carries the writes.
	// It must be closed before the keys are read, or they could still run.
	Connection uint64
	buf        []byte
}

const intentHeader = 25

// PartSize is the size past which the outcome of one intent may be recorded in several parts.
const PartSize = 256 << 20

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Add appends a key.
func (in *Intent) Add(db uint32, key []byte) {
	in.buf = change.AppendString(binary.AppendUvarint(in.header(), uint64(db)), key)
}

// Join appends the keys of another.
func (in *Intent) Join(other *Intent) { in.buf = append(in.header(), other.header()[intentHeader:]...) }

// Reset removes the keys.
func (in *Intent) Reset() { in.buf = in.buf[:0] }

// Keys returns the keys.
func (in *Intent) Keys() []change.Key {
	var keys []change.Key
	for d := (change.Decoder{Rest: in.header()[intentHeader:]}); len(d.Rest) > 0; {
		keys = append(keys, change.Key{DB: uint32(d.Uvarint()), Name: string(d.String())})
	}
	return keys
}

func (in *Intent) header() []byte {
	if len(in.buf) == 0 {
		in.buf = append(in.buf, make([]byte, intentHeader)...)
	}
	return in.buf
}

func (in *Intent) seal(after clock.Time) []byte {
	b := in.header()
	b[0] = change.Format
	le.PutUint32(b[5:], uint32(len(b)))
	le.PutUint64(b[9:], in.Connection)
	le.PutUint64(b[17:], uint64(after))
	le.PutUint32(b[1:], crc32.Checksum(b[5:], castagnoli))
	return b
}

// readIntent leaves out the keys if the log has their outcome.
func readIntent(file *os.File, own *log.Log) (*Intent, error) {
	b, err := io.ReadAll(file)
	if err != nil || len(b) < intentHeader || b[0] == 0 {
		return &Intent{}, err
	}
	if b[0] != change.Format {
		return nil, fmt.Errorf("%s has format %d, which is unknown to this build", file.Name(), b[0])
	}
	b = b[:max(intentHeader, min(len(b), int(le.Uint32(b[5:]))))]
	if crc32.Checksum(b[5:], castagnoli) != le.Uint32(b[1:]) {
		return &Intent{}, nil
	}
	in := &Intent{Connection: le.Uint64(b[9:]), buf: b}
	err = own.Scan(clock.Time(le.Uint64(b[17:])), func(next change.Block, _ int64) (bool, error) {
		// Nothing is logged between an intent and its outcome, which may begin with marks and large parts.
		begins := next.IsSeen() && next.Count() > 0 || len(next) > PartSize
		if !begins {
			in.Reset()
		}
		return begins, nil
	})
	return in, err
}
