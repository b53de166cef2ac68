package redisapply

import (
	"bytes"
	"slices"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/merge"
	"github.com/outrigger/outrigger/internal/resp"
)

// A layout is which parts of a change follow the key in its command.
type layout uint8

const (
	cellOnly layout = iota + 1
	valueOnly
	cellValue
	valueCell
)

// A form is the command for an op.
type form struct {
	name, option string
	layout       layout
	// joins says that the command takes any number of cells.
	joins   bool
	purpose purpose
}

var forms = [256]form{
	change.IncrBy:       {"INCRBY", "", valueOnly, false, edits},
	change.IncrByFloat:  {"INCRBYFLOAT", "", valueOnly, false, adds},
	change.Append:       {"APPEND", "", valueOnly, false, edits},
	change.SetRange:     {"SETRANGE", "", cellValue, false, edits},
	change.SetBit:       {"SETBIT", "", cellValue, false, edits},
	change.PFAdd:        {"PFADD", "", valueOnly, true, edits},
	change.HSet:         {"HSET", "", cellValue, true, edits},
	change.HDel:         {"HDEL", "", cellOnly, true, edits},
	change.HIncrBy:      {"HINCRBY", "", cellValue, false, edits},
	change.HIncrByFloat: {"HINCRBYFLOAT", "", cellValue, false, adds},
	change.SAdd:         {"SADD", "", cellOnly, true, edits},
	change.SRem:         {"SREM", "", cellOnly, true, edits},
	change.ZAdd:         {"ZADD", "", valueCell, true, edits},
	change.ZAddGT:       {"ZADD", "GT", valueCell, true, edits},
	change.ZAddLT:       {"ZADD", "LT", valueCell, true, edits},
	change.ZRem:         {"ZREM", "", cellOnly, true, edits},
	change.ZIncrBy:      {"ZINCRBY", "", valueCell, false, edits},
	change.ZIncrByFloat: {"ZINCRBY", "", valueCell, false, edits},
	change.LPush:        {"LPUSH", "", valueOnly, true, edits},
	change.RPush:        {"RPUSH", "", valueOnly, true, edits},
	change.LPop:         {"LREM", "1", cellOnly, false, edits},
	change.RPop:         {"LREM", "-1", cellOnly, false, edits},
	change.Publish:      {"PUBLISH", "", valueOnly, false, ignored},
	change.SPublish:     {"SPUBLISH", "", valueOnly, false, ignored},
}

// write queues the first step, and as many after it as one command can hold. It
// returns how many that is.
func (b *batch) write(steps []merge.Step) int {
	s := &steps[0]
	switch s.Op {
	case change.Set:
		return b.set(steps)
	case change.Del:
		b.command(ignored, "UNLINK", s.Key)
	case change.Expire:
		b.expire(s.Key, s.Deadline)
	case change.SetValue:
		b.command(ignored, "SET", s.Key, s.Value, []byte("KEEPTTL"))
	case change.Image, change.Replace:
		b.restore(s.Change)
	case change.HExpire:
		b.expireField(retimes, s.Key, s.Cell, s.Deadline)
	case change.GeoAdd:
		longitude, latitude, _ := bytes.Cut(s.Value, []byte(" "))
		b.command(edits, "GEOADD", s.Key, longitude, latitude, s.Cell)
	case change.StringCommand, change.ListCommand:
		b.verbatim(edits, s.Value, s.Key)
	case change.SPublish:
		// A store with no sharded channels has nobody to deliver to.
		if !b.facts.Before7 {
			return b.edit(steps)
		}
	case change.XAdd, change.XRead, change.StreamCommand:
		return b.stream(steps)
	default:
		if s.Op == change.PFAdd && len(s.Cell) > 0 {
			b.command(edits, "PFADD", s.Key)
			break
		}
		return b.edit(steps)
	}
	return 1
}

// set joins plain SETs into an MSET, which the store runs at a fraction of the cost.
func (b *batch) set(steps []merge.Step) int {
	if s := &steps[0]; s.Deadline.Timed() {
		out := resp.AppendBulk(resp.AppendBulk(b.start(ignored, "SET", 4), s.Key), s.Value)
		b.Out, b.timed = resp.AppendBulkInt(resp.AppendBulk(out, "PXAT"), int64(s.Deadline)), b.timed|1<<(b.db%64)
		return 1
	}
	n := 1
	for n < len(steps) && steps[n].Op == change.Set && steps[n].DB == b.db && !steps[n].Deadline.Timed() {
		n++
	}
	out := b.start(ignored, "MSET", 2*n)
	for i := range steps[:n] {
		out = resp.AppendBulk(resp.AppendBulk(out, steps[i].Key), steps[i].Value)
	}
	b.Out = out
	return n
}

func (b *batch) edit(steps []merge.Step) int {
	f, n := &forms[steps[0].Op], 1
	for f.joins && n < len(steps) && steps[n].Continues {
		n++
	}
	args := 1 + n
	if f.layout >= cellValue {
		args += n
	}
	if f.option != "" {
		args++
	}
	out := resp.AppendBulk(b.start(f.purpose, f.name, args), steps[0].Key)
	if f.option != "" {
		out = resp.AppendBulk(out, f.option)
	}
	for i := range steps[:n] {
		switch s := steps[i].Change; f.layout {
		case cellOnly:
			out = resp.AppendBulk(out, s.Cell)
		case valueOnly:
			out = resp.AppendBulk(out, s.Value)
		case cellValue:
			out = resp.AppendBulk(resp.AppendBulk(out, s.Cell), s.Value)
		case valueCell:
			out = resp.AppendBulk(resp.AppendBulk(out, s.Value), s.Cell)
		}
	}
	b.Out = out
	return n
}

func (b *batch) expire(key []byte, deadline change.Expiry) {
	if !deadline.Timed() {
		b.command(ignored, "PERSIST", key)
		return
	}
	b.Out = resp.AppendBulkInt(resp.AppendBulk(b.start(ignored, "PEXPIREAT", 2), key), int64(deadline))
	b.timed |= 1 << (b.db % 64)
}

func (b *batch) expireField(p purpose, key, field []byte, deadline change.Expiry) {
	// Where fields have no deadlines, there is none to remove.
	if !b.facts.FieldExpiry && (!deadline.Timed() || !b.has([]byte("HPEXPIREAT"))) {
		return
	}
	var out []byte
	if deadline.Timed() {
		out = resp.AppendBulkInt(resp.AppendBulk(b.start(p, "HPEXPIREAT", 5), key), int64(deadline))
		b.timed |= 1 << (b.db % 64)
	} else {
		out = resp.AppendBulk(b.start(p, "HPERSIST", 4), key)
	}
	b.Out = resp.AppendBulk(resp.AppendBulk(resp.AppendBulk(out, "FIELDS"), "1"), field)
}

func (b *batch) verbatim(p purpose, c change.Command, key []byte) {
	args := c.Args(b.args[:0], key)
	if len(args) == 0 || !b.has(args[0]) {
		return
	}
	// A store before 7.0 does not count a stream's entries.
	if b.facts.Before7 && (resp.Is(args[0], "xsetid") || resp.Is(args[0], "xgroup")) {
		if at := resp.Find(args, 3, "entriesadded", "entriesread"); at > 0 {
			args = args[:at]
		}
	}
	b.Out, b.args = resp.AppendCommand(b.Out, args...), args
	b.queue(p)
}

// restore replaces a key with an image.
func (b *batch) restore(c *change.Change) {
	if len(c.Value) == 0 {
		b.command(ignored, "UNLINK", c.Key)
		return
	}
	kind, d := change.ImageItems(c.Value)
	switch kind {
	case change.String:
		b.command(ignored, "SET", c.Key, d.String())
	case change.AnyType:
		b.command(replaces, "RESTORE", c.Key, []byte("0"), d.String(), []byte("REPLACE"))
	default:
		b.command(ignored, "UNLINK", c.Key)
		b.fill(kind, c.Key, change.Strings(nil, d.Rest))
	}
	if c.Deadline.Timed() {
		b.expire(c.Key, c.Deadline)
	}
}

var fills = map[change.Type]string{change.Hash: "HSET", change.SetType: "SADD", change.SortedSet: "ZADD", change.List: "RPUSH"}

func (b *batch) fill(kind change.Type, key []byte, items [][]byte) {
	switch kind {
	case change.StreamType:
		for _, item := range items {
			b.verbatim(replaces, item, key)
		}
	case change.TimedHash:
		for field := range slices.Chunk(items, 3) {
			b.command(replaces, "HSET", key, field[0], field[1])
			if deadline, _ := resp.ParseInt(field[2]); deadline > 0 {
				b.expireField(replaces, key, field[0], change.Expiry(deadline))
			}
		}
	default:
		for some := range slices.Chunk(items, 2*maxRun) {
			b.command(replaces, fills[kind], append([][]byte{key}, some...)...)
		}
	}
}

// library loads or deletes a function library.
func (b *batch) library(s *merge.Step) {
	if !b.has([]byte("FUNCTION")) {
		return
	}
	b.libraries = true
	if len(s.Value) == 0 {
		b.command(ignored, "FUNCTION", []byte("DELETE"), s.Key)
		return
	}
	_, d := change.ImageItems(s.Value)
	b.command(replaces, "FUNCTION", []byte("LOAD"), []byte("REPLACE"), d.String())
}
