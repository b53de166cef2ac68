package bench

import (
	"fmt"
	"math/rand/v2"

	"github.com/zeebo/xxh3"

	"github.com/outrigger/outrigger/bench/testbed"
)

// A workload makes one kind of write, and remembers enough to judge a store that has had them all.
type workload interface {
	// appendWrite encodes a write. All of one client's come, in order, before the next client's.
	appendWrite(commands []byte, w write) []byte
	// check returns an error unless the writes could have left these keys, and removes them from the dump.
	check(testbed.Dump) error
}

// A write is the place of one command, transaction or script in a load.
type write struct {
	client int
	index  int // among that client's writes
	user   int // the number in its key
	random *rand.Rand
}

func (w write) userKey() string { return fmt.Sprintf("user:%07d", w.user) }

var (
	plans   = []string{"free", "plus", "team", "corp"}
	regions = []string{"us-east", "us-west", "eu-west", "ap-east"}
)

// record is a JSON value of exactly 100 bytes. Its shape decides the bytes per write, so changing
// it makes figures incomparable with earlier ones.
func record(w write) string {
	const firstSeen = 1_767_225_600_000 // Unix milliseconds
	return fmt.Sprintf(`{"user_id":"%016x","plan":"%s","region":"%s","visits":%d,"seen_at":%d}`,
		w.random.Uint64(), plans[w.random.IntN(len(plans))], regions[w.random.IntN(len(regions))],
		100+w.random.IntN(900), firstSeen+int64(w.index))
}

// take removes a key from the dump and returns its value.
func take(dump testbed.Dump, key string) testbed.Value {
	value := dump.Get(key)
	delete(dump, testbed.Key{Name: key})
	return value
}

// A cell is a string, or a field or member of a key.
type cell struct{ key, name string }

// lastWrites holds each client's last write to each cell. The cell must end with one of them.
type lastWrites map[cell][]lastWrite

type lastWrite struct {
	client int
	digest uint64
}

func (l lastWrites) add(c cell, client int, value string) {
	last := l[c]
	if n := len(last); n > 0 && last[n-1].client == client {
		last = last[:n-1]
	}
	l[c] = append(last, lastWrite{client, xxh3.HashString(value)})
}

// check is workload.check, given the way to read one cell of a value.
func (l lastWrites) check(dump testbed.Dump, read func(v testbed.Value, name string) string) error {
	for c := range l {
		if value := read(dump.Get(c.key), c.name); !l.allows(c, value) {
			return fmt.Errorf("%s %s holds %q, which was no client's last write to it", c.key, c.name, value)
		}
	}
	held := 0
	for c := range l {
		value := take(dump, c.key)
		held += len(value.Hash) + len(value.ZSet)
	}
	if held > len(l) {
		return fmt.Errorf("it holds %d fields or members, and %d were written", held, len(l))
	}
	return nil
}

func (l lastWrites) allows(c cell, value string) bool {
	digest := xxh3.HashString(value)
	for _, last := range l[c] {
		if last.digest == digest {
			return true
		}
	}
	return false
}
