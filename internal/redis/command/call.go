package command

import (
	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/resp"
)

// Effects collects what some writes did.
type Effects struct {
	Changes change.Builder
	// ByValue are keys to read, once no write is in flight, and ship whole.
	ByValue []change.Key
	// Unclear are keys whose changes may not give the same value elsewhere.
	Unclear []change.Key
	// Libraries says that the function libraries may have changed.
	Libraries bool
	// Timed has bit db%64 set if a deadline was set in a database.
	Timed uint64
	// Watch, if set, sees each change.
	Watch func(*change.Change)

	// whole has the keys that a Call has put in ByValue.
	whole map[change.Key]bool
	// wiped says that a database has been emptied or swapped, which only values can follow.
	wiped bool
}

// Add appends a change.
func (e *Effects) Add(c *change.Change) {
	e.Changes.Add(c)
	if c.Deadline.Timed() || c.Op == change.Replace && len(c.Value) > 0 && change.Type(c.Value[0]) == change.TimedHash {
		e.Timed |= 1 << (c.DB % 64)
	}
	if e.Watch != nil {
		e.Watch(c)
	}
}

func (e *Effects) addWhole(db uint32, name []byte) {
	if e.whole == nil {
		e.whole = map[change.Key]bool{}
	}
	if key := (change.Key{DB: db, Name: string(name)}); !e.whole[key] {
		e.whole[key], e.ByValue = true, append(e.ByValue, key)
	}
}

// Reset empties e.
func (e *Effects) Reset() {
	e.Changes.Reset()
	e.whole, e.wiped = nil, false
	e.ByValue, e.Unclear, e.Libraries, e.Timed = nil, nil, false, 0
}

// A Call is one write that the store has run.
type Call struct {
	Command *Command
	DB      uint32
	Args    [][]byte
	Reply   resp.Reply
	// Before is the expiry of the key that the rule Creates.
	Before change.Expiry
	// Pre and Post are the replies to the rule's probes, if those were made.
	Pre, Post []resp.Reply

	out *Effects
	// change is here so that it is not allocated.
	change change.Change
	// last is the key of the change before, so that the next can follow it.
	last   []byte
	begun  bool
	leaves [][]byte
}

// Capture adds the call's effects. A command that failed has none.
func (c *Call) Capture(out *Effects) {
	if c.Reply.IsError() {
		return
	}
	c.out, c.begun = out, false
	c.Command.Rule.effects(c)
}

// add emits a change to the key at an index of the arguments.
func (c *Call) add(at int, x change.Change) {
	if x.Before = change.Unchecked; at == c.Command.Rule.Creates && (x.Op != change.ListCommand || c.Before != change.Missing) {
		x.Before = c.Before
	}
	c.emit(c.Args[at], x)
}

// remove emits a change that cannot create its key.
func (c *Call) remove(key []byte, op change.Op, cell []byte) {
	before := change.Unchecked
	if op.Pops() && c.Command.Rule.Creates == 1 {
		before = c.Before
	}
	c.emit(key, change.Change{Op: op, Cell: cell, Before: before})
}

func (c *Call) emit(key []byte, made change.Change) {
	x := &c.change
	*x = made
	x.DB, x.Key = c.DB, key
	// The key's value, read later, includes this change. Elsewhere the change
	// would come first, and meet a value that it was not made for.
	if e := c.out; (e.wiped || e.whole != nil && e.whole[change.KeyOf(x)]) && x.Op.Effect() != change.Messages {
		e.addWhole(c.DB, key)
		return
	}
	if effect := x.Op.Effect(); effect == change.Replaces || effect == change.Messages {
		x.Before = change.None
	} else {
		// One argument, not merely an equal one: LMOVE may name a key twice.
		x.Follows = c.begun && len(key) == len(c.last) && (len(key) == 0 || &key[0] == &c.last[0])
		c.last, c.begun = key, true
	}
	c.out.Add(x)
}

// verbatim emits a command that gives the same result wherever the key is the same.
func (c *Call) verbatim(op change.Op, keyAt int) {
	command := change.NewCommand(keyAt).With(c.Args[:keyAt]...).With(c.Args[keyAt+1:]...)
	c.add(keyAt, change.Change{Op: op, Value: command})
}

// byValue ships the written keys whole.
func (c *Call) byValue() {
	c.Command.WrittenKeys(c.DB, c.Args, c.out.addWhole)
}

// read returns the reply to a probe. If there is none, because the client's user
// may not read the key, the write ships by value instead.
func (c *Call) read(replies []resp.Reply) (resp.Reply, bool) {
	if len(replies) == 0 || replies[0].IsError() {
		c.byValue()
		return nil, false
	}
	return replies[0], true
}

// flat returns the strings and numbers in a reply. They are valid until the next call.
func (c *Call) flat(r resp.Reply) [][]byte {
	if cap(c.leaves) > 4096 {
		c.leaves = nil
	}
	c.leaves = r.Leaves(c.leaves[:0])
	return c.leaves
}

// did reports whether the reply is other than the zero or null of a write that did nothing.
func (c *Call) did() bool {
	return !c.Reply.IsNull() && string(c.Reply) != ":0\r\n"
}

// ifDid limits effects to calls that did something.
func ifDid(effects func(*Call)) func(*Call) {
	return func(c *Call) {
		if c.did() {
			effects(c)
		}
	}
}

// eachCell emits op for every argument after the key.
func eachCell(op change.Op) func(*Call) {
	return func(c *Call) {
		for _, cell := range c.Args[2:] {
			c.add(1, change.Change{Op: op, Cell: cell})
		}
	}
}

func verbatim(op change.Op, keyAt int) func(*Call) {
	return func(c *Call) { c.verbatim(op, keyAt) }
}
