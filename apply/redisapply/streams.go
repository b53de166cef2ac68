package redisapply

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // it is how Redis names scripts
	_ "embed"
	"fmt"
	"strconv"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/merge"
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
	args := append(b.args[:0], streamSHA, []byte("1"), s.Key, []byte(s.Op.String()), s.Cell)
	if s.Op == change.StreamCommand {
		args = change.Command(s.Value).Args(args, s.Key)
	} else {
		args = change.Strings(args, s.Value)
	}
	if b.args = args; s.Op == change.XAdd && len(args) > maxUnpack {
		b.command(edits, "XADD", append([][]byte{s.Key}, args[4:]...)...)
		return 1
	}
	if s.Op != change.XAdd {
		b.command(follows, "EVALSHA", args...)
		return 1
	}
	// Entries go in one call as id, number of strings, strings.
	args, n := args[:4], 0
	for ; n < len(steps) && (n == 0 || joinsEntries(&steps[n-1], &steps[n])); n++ {
		at := len(args)
		args = change.Strings(append(args, steps[n].Cell, nil), steps[n].Value)
		args[at+1] = strconv.AppendInt(nil, int64(len(args)-at-2), 10)
	}
	b.command(edits, "EVALSHA", args...)
	b.args = args
	return n
}

func joinsEntries(before, s *merge.Step) bool {
	return s.Op == change.XAdd && !s.Probe && !before.Pin.Timed() && len(s.Value) < maxUnpack &&
		s.DB == before.DB && bytes.Equal(s.Key, before.Key)
}
