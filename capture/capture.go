// Package capture stamps a site's writes and logs them as its own stream.
//
// A write's intent is on disk before the store sees it, and its outcome before
// the client sees the reply. So a crash loses no acknowledged write, and leaves
// a list of the keys that unacknowledged ones may have changed.
package capture

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/log"
)

// Config is what a Capture needs.
type Config struct {
	// Log is the site's own stream.
	Log *log.Log
	// Limit is the size of Log past which writes are refused.
	Limit int64
	// Dir holds the intent.
	Dir        string
	SyncAlways bool
	// Evicts reports whether the store drops keys when it is full.
	Evicts func() bool
	Wall   func() clock.Time
}

// A Capture writes one stream. Its methods are for the holder of its Gate.
type Capture struct {
	Gate Gate

	config Config
	intent *os.File
	clock  clock.Clock
	tail   change.Position
	seen   change.Vector
	// unlogged is what the disk has refused. Nothing more is let through to the
	// store until it is logged, which bounds it.
	unlogged []byte
	// notes are the seen blocks that TakeSeen has yet to return.
	notes []change.Block
}

// Open continues a stream. It returns the intent that may have been in flight at
// a crash, which stays on disk until the next one or ClearIntent.
func Open(config Config) (*Capture, *Intent, error) {
	c := &Capture{config: config, tail: config.Log.Tail(), seen: change.Vector{}}
	c.clock.Adopt(c.tail.Time)
	var err error
	if c.intent, err = os.OpenFile(filepath.Join(config.Dir, "intent"), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return nil, nil, err
	}
	last, err := readIntent(c.intent, config.Log)
	if err != nil {
		return nil, nil, errors.Join(err, c.Close())
	}
	return c, last, nil
}

// Close closes the intent's file.
func (c *Capture) Close() error { return c.intent.Close() }

// Stream returns the stream that c writes.
func (c *Capture) Stream() change.Stream { return c.config.Log.Stream() }

// Count returns how many changes the stream has.
func (c *Capture) Count() uint64 { return c.tail.Seq }

// Intend records the keys of writes that are about to go to the store. After an
// error they must not go. Their Record must come before the next.
func (c *Capture) Intend(intent *Intent) error {
	if err := c.Flush(); err != nil {
		return err
	}
	if c.config.Log.Size() >= c.config.Limit {
		return fmt.Errorf("the log has filled its %s share of --max-log-size with writes that another site has not taken",
			humanize.IBytes(uint64(c.config.Limit)))
	}
	_, err := c.intent.WriteAt(intent.seal(c.tail.Time), 0)
	if err == nil && c.config.SyncAlways {
		err = c.intent.Sync()
	}
	if err != nil {
		return fmt.Errorf("cannot write the log: %w", err)
	}
	return nil
}

// ClearIntent forgets the last intent, once it has an outcome or marks.
func (c *Capture) ClearIntent() error {
	if err := c.Flush(); err != nil {
		return err
	}
	return c.intent.Truncate(0)
}

// Record stamps and logs writes that the store has run, and marks the keys whose
// outcome is unclear. After an error the writes must not be acknowledged, though
// they are kept and logged when the disk allows.
func (c *Capture) Record(writes *change.Builder, unclear []change.Key) error {
	var err error
	if len(unclear) > 0 {
		marks := make([]change.Change, len(unclear))
		for i, key := range unclear {
			marks[i] = key.Doubt(c.config.Evicts())
		}
		err = c.Acknowledge(c.seen, marks)
	}
	if writes.Count() > 0 {
		err = c.append(c.seal(writes, nil))
	}
	return err
}

// Acknowledge logs how far the other streams have been applied, with notes. It
// must come before the next write, which then depends on all of that.
func (c *Capture) Acknowledge(seen change.Vector, notes []change.Change) error {
	delete(seen, c.Stream())
	for _, p := range seen {
		c.clock.Adopt(p.Time)
	}
	c.seen = seen
	builder := change.Builder{Evicts: c.config.Evicts()}
	for i := range notes {
		builder.Add(&notes[i])
	}
	block := c.seal(&builder, seen)
	if n := len(c.notes); n > 0 && c.notes[n-1].Count() == 0 {
		c.notes = c.notes[:n-1]
	}
	c.notes = append(c.notes, block)
	return c.append(block)
}

// TakeSeen returns the seen blocks logged since the last call.
func (c *Capture) TakeSeen() []change.Block {
	notes := c.notes
	c.notes = nil
	return notes
}

// Flush logs what the disk refused earlier.
func (c *Capture) Flush() error {
	if len(c.unlogged) == 0 {
		return nil
	}
	if _, err := c.config.Log.Append(c.unlogged); err != nil {
		return fmt.Errorf("cannot write the log: %w", err)
	}
	c.unlogged = nil
	return nil
}

func (c *Capture) seal(b *change.Builder, seen change.Vector) change.Block {
	block := b.Seal(c.tail.Seq, c.clock.Stamp(c.config.Wall(), max(b.Count(), 1)), seen)
	c.tail = block.End()
	return block
}

func (c *Capture) append(block change.Block) error {
	if len(c.unlogged) == 0 {
		if _, err := c.config.Log.Append(block); err == nil {
			return nil
		}
	}
	c.unlogged = slices.Concat(c.unlogged, block)
	return c.Flush()
}
