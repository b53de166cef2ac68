package apply

import (
	"slices"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/log"
)

// batchSize bounds a batch, and with it how long local writes wait for one.
const batchSize = 256 << 10

// A cursor is the next unapplied block of a log.
type cursor struct {
	log     *log.Log
	reader  *log.Reader
	pending change.Blocks

	problem error
	retried clock.Time
	// The next block has waited for awaited, which has stood at awaitedAt, since awaitedSince.
	awaited      change.Stream
	awaitedAt    change.Position
	awaitedSince clock.Time
}

func newCursor(l *log.Log) *cursor { return &cursor{log: l, reader: l.Reader(l.First().Time)} }

// track gives a cursor to each log that has appeared.
func (a *Applier) track() {
	logs := a.Logs.Logs()
	if len(logs) == len(a.cursors)+1 {
		return
	}
	for _, l := range logs {
		if l != a.own && !slices.ContainsFunc(a.cursors, func(c *cursor) bool { return c.log == l }) {
			a.window.Track(l.Stream(), l)
			a.cursors = append(a.cursors, newCursor(l))
		}
	}
}

// newest returns a site's latest stream.
func (a *Applier) newest(site string) (id change.Stream) {
	for _, l := range a.Logs.Logs() {
		if l.Stream().Site == site {
			id = l.Stream()
		}
	}
	return id
}

// supplies returns how many of the stream's changes the log can vouch exist in some log.
func (c *cursor) supplies() uint64 {
	if c.log.Size() == 0 {
		return 0
	}
	return c.log.Tail().Seq
}

// peek returns the next block, or nil.
func (c *cursor) peek() (block change.Block, err error) {
	if len(c.pending) == 0 {
		if c.pending, err = c.reader.Next(batchSize); len(c.pending) == 0 {
			return nil, err
		}
	}
	block, _ = c.pending.Next()
	return block, nil
}

// batch returns the peeked block, and if it has writes, the write blocks after it.
func (c *cursor) batch() change.Blocks {
	first, rest := c.pending.Next()
	for !first.IsSeen() && len(rest) > 0 {
		b, after := rest.Next()
		if b.IsSeen() {
			break
		}
		rest = after
	}
	return c.pending[:len(c.pending)-len(rest)]
}

func (c *cursor) offset() int64 { return c.reader.Offset() - int64(len(c.pending)) }

func (c *cursor) skip(n int) {
	c.pending = c.pending[n:]
	c.log.SetApplied(c.offset())
}
