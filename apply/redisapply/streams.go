package redisapply

import (
	"crypto/sha1" //nolint:gosec // it is how Redis names scripts
	_ "embed"
	"fmt"
	"slices"
	"strconv"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/merge"
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/resp"
)

// What a change does to a stream depends on what the stream holds, and must be
// decided inside the transaction.
//
//go:embed streams.lua
var streamScript []byte

var streamSHA = fmt.Appendf(nil, "%x", sha1.Sum(streamScript)) //nolint:gosec // see the import

// maxUnpack is fewer values than Lua can pass to a function.
const maxUnpack = 7000

func (b *batch) stream(steps []merge.Step) int {
	s := &steps[0]
	if s.Op == change.StreamCommand && len(s.Cell) == 0 {
		b.verbatim(follows, s.Value, s.Key)
		return 1
	}
	if !b.scriptLoaded {
		b.scriptLoaded = true
		b.command(ignored, "SCRIPT", []byte("LOAD"), streamScript)
	}
	if s.Op == change.XAdd || boundedTrim(s) != nil {
		return b.addEntries(steps)
	}
	args := b.args[:0]
	args = append(args, streamSHA, []byte("1"), s.Key, []byte(s.Op.String()), s.Cell)
	if s.Op != change.StreamCommand {
		args = change.Strings(args, s.Value)
	} else if args = change.Command(s.Value).Args(args, s.Key); !b.runsGuarded(args[5]) {
		return 1
	}
	b.command(follows, "EVALSHA", args...)
	b.args = args
	return 1
}

// boundedTrim returns the length and any option of an XTRIM MAXLEN that stops at
// the id in its Cell, as strings. For any other step it returns nil.
func boundedTrim(s *merge.Step) []byte {
	if s.Op == change.StreamCommand && len(s.Cell) > 0 && len(s.Value) > 0 {
		if d := (change.Decoder{Rest: s.Value[1:]}); resp.Is(d.String(), "xtrim") && resp.Is(d.String(), "maxlen") {
			return d.Rest
		}
	}
	return nil
}

// addEntries runs entries and bounded trims, of any streams, in one call of the script.
// Each goes as its id, a number of strings, and the strings. A trim's number is negative.
func (b *batch) addEntries(steps []merge.Step) int {
	if s := &steps[0]; len(s.Value) >= maxUnpack {
		if fields := change.Strings(nil, s.Value); len(fields) > maxUnpack {
			b.addLarge(s.Key, s.Cell, fields)
			return 1
		}
	}
	n := 1
	for n < len(steps) && joinsEntries(&steps[n-1], &steps[n]) {
		n++
	}
	args := b.args[:0]
	args = append(args, streamSHA, strconv.AppendInt(nil, int64(n), 10))
	for i := range steps[:n] {
		args = append(args, steps[i].Key)
	}
	args = append(args, []byte(change.XAdd.String()))
	counts := make([]byte, 0, 4*n)
	for i := range steps[:n] {
		at, start := len(args), len(counts)
		strings := steps[i].Value
		if trim := boundedTrim(&steps[i]); trim != nil {
			strings, counts = trim, append(counts, '-')
		}
		args = change.Strings(append(args, steps[i].Cell, nil), strings)
		counts = strconv.AppendInt(counts, int64(len(args)-at-2), 10)
		args[at+1] = counts[start:]
	}
	b.command(enters, "EVALSHA", args...)
	b.args = args
	return n
}

// runsGuarded reports whether to run a command. A store that has no idempotent
// producers loses nothing by not recording one.
func (b *batch) runsGuarded(name []byte) bool {
	if resp.Is(name, "xidmprecord") {
		return b.facts.Commands.Named("xidmprecord") != nil
	}
	return b.has(name)
}

// asideKey exists only within a transaction.
var asideKey = []byte(command.Internal + ":stream")

// addLarge adds an entry that has too many fields for Lua to pass on. Of its two
// XADDs exactly one takes effect: if the id is too late, the script moves the
// stream to where the first finds it, and the second then fails.
func (b *batch) addLarge(key, id []byte, fields [][]byte) {
	b.command(ignored, "EVALSHA", streamSHA, []byte("2"), key, asideKey, []byte("aside"), id)
	b.command(ignored, "XADD", slices.Concat([][]byte{asideKey, []byte("NOMKSTREAM"), []byte("*")}, fields)...)
	b.command(ignored, "EVALSHA", streamSHA, []byte("2"), key, asideKey, []byte("back"))
	b.command(follows, "XADD", slices.Concat([][]byte{key, id}, fields)...)
}

func joinsEntries(before, s *merge.Step) bool {
	return sharesCall(before) && sharesCall(s) && !s.Probe && !before.Pin.Timed() && s.DB == before.DB
}

// sharesCall leaves out a trim with an option: a store that lacks it ends the script there.
func sharesCall(s *merge.Step) bool {
	if d := (change.Decoder{Rest: boundedTrim(s)}); d.Rest != nil {
		d.String()
		return len(d.Rest) == 0
	}
	return s.Op == change.XAdd && len(s.Value) < maxUnpack
}
