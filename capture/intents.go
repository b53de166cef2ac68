package capture

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"github.com/outrigger/outrigger/internal/change"
)

// MaxIntents is how many batches of writes may be at the store at once.
const MaxIntents = 2

// Keys lists the keys of a batch of writes, in the form that an intent file has.
// The CRC-32C covers the keys. The zero Keys is empty.
//
//	+--------+--------+---------+----+-----+----+-----+-----+
//	| format | crc(4) | size(4) | db | key | db | key | ... |
//	+--------+--------+---------+----+-----+----+-----+-----+
type Keys struct{ buf []byte }

const intentHeader = 9

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Add appends a key.
func (k *Keys) Add(db uint32, key []byte) {
	if len(k.buf) == 0 {
		k.buf = append(k.buf, make([]byte, intentHeader)...)
	}
	k.buf = change.AppendString(binary.AppendUvarint(k.buf, uint64(db)), key)
}

// Reset empties k.
func (k *Keys) Reset() { k.buf = k.buf[:0] }

// All returns the keys.
func (k *Keys) All() []change.Key {
	var keys []change.Key
	for d := (change.Decoder{Rest: k.buf[min(intentHeader, len(k.buf)):]}); len(d.Rest) > 0; {
		keys = append(keys, change.Key{DB: uint32(d.Uvarint()), Name: string(d.String())})
	}
	return keys
}

// intents is a ring of files, each overwritten by a later batch. One that is
// stale at a crash costs a needless image; one that is torn was never sent.
type intents struct {
	files [MaxIntents]*os.File
	next  int
	sync  bool
}

func (in *intents) open(dir string, sync bool) (keys []change.Key, err error) {
	in.sync = sync
	for i := range in.files {
		if in.files[i], err = os.OpenFile(filepath.Join(dir, fmt.Sprint("intent-", i)), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
			return nil, err
		}
		b, err := io.ReadAll(in.files[i])
		if err != nil {
			return nil, err
		}
		if len(b) < intentHeader || b[0] == 0 {
			continue
		}
		if b[0] != change.Format {
			return nil, fmt.Errorf("%s has format %d, which is unknown to this build", in.files[i].Name(), b[0])
		}
		b = b[:min(len(b), intentHeader+int(binary.LittleEndian.Uint32(b[5:])))]
		if crc32.Checksum(b[intentHeader:], castagnoli) == binary.LittleEndian.Uint32(b[1:]) {
			keys = append(keys, (&Keys{b}).All()...)
		}
	}
	return keys, nil
}

func (in *intents) write(keys *Keys) error {
	b, file := keys.buf, in.files[in.next]
	if len(b) == 0 {
		return nil
	}
	b[0] = change.Format
	binary.LittleEndian.PutUint32(b[1:], crc32.Checksum(b[intentHeader:], castagnoli))
	binary.LittleEndian.PutUint32(b[5:], uint32(len(b)-intentHeader))
	_, err := file.WriteAt(b, 0)
	if err == nil && in.sync {
		err = file.Sync()
	}
	if err == nil {
		in.next = (in.next + 1) % MaxIntents
	}
	return err
}

func (in *intents) clear() (err error) {
	for _, f := range in.files {
		err = errors.Join(err, f.Truncate(0))
	}
	return err
}

func (in *intents) close() (err error) {
	for _, f := range in.files {
		err = errors.Join(err, f.Close())
	}
	return err
}
