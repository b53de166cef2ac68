package redisapply

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/outrigger/outrigger/apply"
	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/merge"
	"github.com/outrigger/outrigger/internal/redis"
	"github.com/outrigger/outrigger/internal/resp"
)

// A batch is one MULTI that holds some steps and the positions.
type batch struct {
	*redis.Conn
	facts *redis.Facts
	db    uint32
	// queued says what each command inside the MULTI is for.
	queued []queued
	step   int32
	args   [][]byte
	// unknown are the steps that need a command which this store lacks.
	unknown []unknownCommand

	timed                   uint64
	libraries, scriptLoaded bool
}

type unknownCommand struct {
	step int32
	name string
}

type queued struct {
	step    int32
	purpose purpose
}

// A purpose says what a command's reply means for its step.
type purpose uint8

const (
	// ignored replies mean nothing.
	ignored purpose = iota
	probes
	// edits fail where the value has another type, or is no number.
	edits
	// adds are edits that give a float.
	adds
	// retimes are edits that also fail where the field is gone.
	retimes
	// follows are edits of a stream. With several writers its groups differ by site, so only the type can be wrong.
	follows
	// enters add entries to streams, and list the refused ones by their offset from the step.
	enters
	// replaces cannot fail for any reason that an image would cure.
	replaces
)

// maxRun bounds the steps in one command, which Lua and the store must hold at once.
const maxRun = 1000

func (b *batch) encode(c *redis.Conn, facts *redis.Facts, steps []merge.Step, positions []byte) {
	if cap(b.queued) > 1<<16 {
		b.queued = nil
	}
	*b = batch{Conn: c, facts: facts, db: change.Libraries, queued: b.queued[:0], args: b.args[:0]}
	b.Send("MULTI")
	for i := 0; i < len(steps); {
		b.step = int32(i)
		s := &steps[i]
		if s.DB == change.Libraries {
			b.library(s)
			i++
			continue
		}
		b.use(s.DB)
		if s.Probe {
			b.Out = resp.AppendBulk(append(b.Out, facts.ReadExpiry...), s.Key)
			b.queue(probes)
		}
		i += b.write(steps[i:min(i+maxRun, len(steps))])
		if last := &steps[i-1]; last.Pin.Timed() {
			b.expire(last.Key, last.Pin)
		}
	}
	b.use(0)
	b.Out = resp.AppendBulk(resp.AppendBulk(b.start(ignored, "SET", 2), redis.PositionsKey), positions)
	b.Send("EXEC")
}

func (b *batch) queue(p purpose) {
	b.queued = append(b.queued, queued{b.step, p})
	b.Sent++
}

// start queues a command, and returns the output for its n arguments to be appended to.
func (b *batch) start(p purpose, name string, n int) []byte {
	b.queue(p)
	return resp.AppendBulk(resp.AppendArray(b.Out, n+1), name)
}

func (b *batch) command(p purpose, name string, args ...[]byte) {
	out := b.start(p, name, len(args))
	for _, arg := range args {
		out = resp.AppendBulk(out, arg)
	}
	b.Out = out
}

// has reports whether the store knows a command that only some versions have. An
// unknown one would abort the transaction, and so hold up the stream for good.
func (b *batch) has(name []byte) bool {
	if b.facts.Commands.Lookup([][]byte{name}) != nil {
		return true
	}
	if n := len(b.unknown); n == 0 || b.unknown[n-1].step != b.step {
		b.unknown = append(b.unknown, unknownCommand{b.step, string(bytes.ToUpper(name))})
	}
	return false
}

// quietSelect is spelt as command.Quiet does it, which keeps it out of MONITOR.
const quietSelect = "sELECT"

func (b *batch) use(db uint32) {
	if db != b.db {
		b.db, b.Out = db, resp.AppendBulkInt(b.start(ignored, quietSelect, 1), int64(db))
	}
}

// refusal returns why a transaction did not run, or nil if it did.
func refusal(replies []resp.Reply) error {
	last := replies[len(replies)-1]
	if last.IsList() {
		return nil
	}
	cause := cmp.Or(replies[max(slices.IndexFunc(replies, resp.Reply.IsError), 0)].Err(), resp.ErrReply)
	if replies[0].IsError() {
		// Outside a transaction, each command may have run on its own.
		return fmt.Errorf("the store refused MULTI: %w", cause)
	}
	return fmt.Errorf("%w: %w", apply.ErrRefused, cause)
}

// results fills in the steps from the reply to EXEC.
func (b *batch) results(replies resp.Items, steps []merge.Step, skip func(*merge.Step, error)) {
	for _, u := range b.unknown {
		skip(&steps[u.step], fmt.Errorf("it has no %s, which another site's store has", u.name))
	}
	for _, q := range b.queued {
		r := replies.Next()
		if q.purpose == ignored {
			continue
		}
		switch s := &steps[q.step]; {
		case q.purpose == probes:
			s.Found = change.Expiry(r.Int())
		case q.purpose == enters && !r.IsError():
			for offset := range r.Items().All() {
				steps[int64(q.step)+offset.Int()].Failed = true
			}
		case !r.IsError():
			s.Differs = s.Differs || q.purpose == adds && len(s.Result) > 0 && !bytes.Equal(r.Text(), s.Result)
			s.Failed = s.Failed || q.purpose == retimes && bytes.Contains(r, []byte(":-2"))
		case q.purpose == replaces || q.purpose == enters || q.purpose == follows && bytes.Contains(r, []byte("syntax error")):
			skip(s, r.Err())
		case q.purpose != follows || bytes.Contains(r, []byte("WRONGTYPE")):
			s.Failed = true
		}
	}
}
