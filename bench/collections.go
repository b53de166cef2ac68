package bench

import (
	"fmt"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/internal/resp"
)

const (
	boardCount  = 100
	streamCount = 100
)

var devices = []string{"phone", "tablet", "laptop", "tv"}

// fields writes a JSON record to one of four fields of a user's hash.
type fields struct{ last lastWrites }

func newFields() workload { return fields{lastWrites{}} }

func (f fields) appendWrite(commands []byte, w write) []byte {
	c, value := cell{w.userKey(), devices[w.random.IntN(len(devices))]}, record(w)
	f.last.add(c, w.client, value)
	return resp.AppendCommand(commands, "HSET", c.key, c.name, value)
}

func (f fields) check(dump testbed.Dump) error {
	return f.last.check(dump, func(v testbed.Value, name string) string { return v.Hash[name] })
}

// scores gives a user a new score on that user's leaderboard.
type scores struct{ last lastWrites }

func newScores() workload { return scores{lastWrites{}} }

func (s scores) appendWrite(commands []byte, w write) []byte {
	c, score := cell{fmt.Sprintf("board:%02d", w.user%boardCount), w.userKey()}, strconv.Itoa(1+w.random.IntN(1_000_000))
	s.last.add(c, w.client, score)
	return resp.AppendCommand(commands, "ZADD", c.key, score, c.name)
}

func (s scores) check(dump testbed.Dump) error {
	return s.last.check(dump, func(v testbed.Value, name string) string { return strconv.FormatFloat(v.ZSet[name], 'f', -1, 64) })
}

// entries appends a user's record to that user's stream. It holds each stream's writes by their digests.
type entries map[string]map[uint64]write

func newEntries() workload { return entries{} }

func (e entries) appendWrite(commands []byte, w write) []byte {
	key, user, value := fmt.Sprintf("events:%02d", w.user%streamCount), w.userKey(), record(w)
	if e[key] == nil {
		e[key] = map[uint64]write{}
	}
	e[key][digestFields("user", user, "data", value)] = w
	return resp.AppendCommand(commands, "XADD", key, "*", "user", user, "data", value)
}

// check wants each entry once, in its client's order.
func (e entries) check(dump testbed.Dump) error {
	for key, written := range e {
		stream := take(dump, key).Stream
		if len(stream) != len(written) {
			return fmt.Errorf("%s holds %d entries, and %d were added", key, len(stream), len(written))
		}
		next := map[int]int{} // by client, the lowest index that may follow
		for _, entry := range stream {
			w, known := written[digestFields(entry.Fields...)]
			if !known || w.index < next[w.client] {
				return fmt.Errorf("entry %s of %s was never added, or is repeated or out of order", entry.ID, key)
			}
			next[w.client] = w.index + 1
		}
	}
	return nil
}

func digestFields(fields ...string) (digest uint64) {
	for _, field := range fields {
		digest = xxh3.HashStringSeed(field, digest)
	}
	return digest
}
