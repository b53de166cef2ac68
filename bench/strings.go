package bench

import (
	"crypto/sha1" //nolint:gosec // the store names a script by its SHA-1
	"errors"
	"fmt"
	"strconv"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/internal/resp"
)

// sets writes a JSON record to a user's key.
type sets struct{ last lastWrites }

func newSets() workload { return sets{lastWrites{}} }

// next returns the key and the value of a write, and remembers them.
func (s sets) next(w write) (key, value string) {
	key, value = w.userKey(), record(w)
	s.last.add(cell{key: key}, w.client, value)
	return key, value
}

func (s sets) appendWrite(commands []byte, w write) []byte {
	key, value := s.next(w)
	return resp.AppendCommand(commands, "SET", key, value)
}

func (s sets) check(dump testbed.Dump) error {
	return s.last.check(dump, func(v testbed.Value, _ string) string { return v.Text })
}

// increments counts the INCRs of each key.
type increments map[string]int

func newIncrements() workload { return increments{} }

func (c increments) appendWrite(commands []byte, w write) []byte {
	key := w.userKey()
	c[key]++
	return resp.AppendCommand(commands, "INCR", key)
}

func (c increments) check(dump testbed.Dump) error {
	for key, count := range c {
		if value := take(dump, key).Text; value != strconv.Itoa(count) {
			return fmt.Errorf("%s holds %q after %d increments", key, value, count)
		}
	}
	return nil
}

// saves write a user's record and count that in a second key, as one unit.
type saves struct {
	records sets
	counts  increments
	encode  func(commands []byte, key, counter, value string) []byte
}

func newTransactions() workload { return saves{sets{lastWrites{}}, increments{}, appendTransaction} }
func newScripts() workload      { return saves{sets{lastWrites{}}, increments{}, appendScript} }

func (s saves) appendWrite(commands []byte, w write) []byte {
	key, value := s.records.next(w)
	counter := key + ":saves"
	s.counts[counter]++
	return s.encode(commands, key, counter, value)
}

func (s saves) check(dump testbed.Dump) error {
	return errors.Join(s.records.check(dump), s.counts.check(dump))
}

const transactionCommands = 4

func appendTransaction(commands []byte, key, counter, value string) []byte {
	commands = resp.AppendCommand(commands, "MULTI")
	commands = resp.AppendCommand(commands, "SET", key, value)
	commands = resp.AppendCommand(commands, "INCR", counter)
	return resp.AppendCommand(commands, "EXEC")
}

// quotaScript saves a record unless the user's quota is used up.
const quotaScript = `local used = tonumber(redis.call('GET', KEYS[2]) or '0')
if used >= tonumber(ARGV[2]) then return 0 end
redis.call('SET', KEYS[1], ARGV[1])
return redis.call('INCR', KEYS[2])`

var quotaSHA = fmt.Sprintf("%x", sha1.Sum([]byte(quotaScript))) //nolint:gosec // as above

func appendScript(commands []byte, key, counter, value string) []byte {
	const quota = "100000000" // more than any round writes
	return resp.AppendCommand(commands, "EVALSHA", quotaSHA, "2", key, counter, value, quota)
}
