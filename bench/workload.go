package bench

import (
	"fmt"
	"math/rand/v2"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/internal/resp"
)

// A workload makes one kind of write, and remembers enough to judge a store that has had them all.
type workload interface {
	// appendWrite encodes a write. All of one client's come, in order, before the next client's.
	appendWrite(commands []byte, w write) []byte
	// check returns an error unless the value is one that the key's writes could have left.
	check(key string, value testbed.Value) error
}

// A write is the place of one command in a load.
type write struct {
	client int
	index  int // among that client's writes
	key    string
	random *rand.Rand
}

// sets writes JSON records. A key must end with some client's last write to it.
type sets struct{ last map[string][]lastSet }

type lastSet struct {
	client int
	digest uint64
}

func newSets() workload { return sets{last: map[string][]lastSet{}} }

func (s sets) appendWrite(commands []byte, w write) []byte {
	value := record(w)
	last := s.last[w.key]
	if n := len(last); n > 0 && last[n-1].client == w.client {
		last = last[:n-1]
	}
	s.last[w.key] = append(last, lastSet{w.client, xxh3.HashString(value)})
	return resp.AppendCommand(commands, "SET", w.key, value)
}

func (s sets) check(key string, value testbed.Value) error {
	digest := xxh3.HashString(value.Text)
	for _, last := range s.last[key] {
		if last.digest == digest {
			return nil
		}
	}
	return fmt.Errorf("%s holds %q, which was no client's last write to it", key, value.Text)
}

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

// increments counts the INCRs of each key.
type increments map[string]int

func newIncrements() workload { return increments{} }

func (c increments) appendWrite(commands []byte, w write) []byte {
	c[w.key]++
	return resp.AppendCommand(commands, "INCR", w.key)
}

func (c increments) check(key string, value testbed.Value) error {
	if value.Text != strconv.Itoa(c[key]) {
		return fmt.Errorf("%s holds %q after %d increments", key, value.Text, c[key])
	}
	return nil
}
