package command

import (
	"bytes"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/resp"
)

const (
	shipsString    = "the value and absolute deadline, if it was set"
	shipsIncrement = "the increment"
)

var (
	timeWords = []string{"ex", "px", "exat", "pxat", "keepttl", "persist"}
	setPost   = &Probe{Command: ReadExpiry, From: 3, Words: timeWords}
	getexPost = &Probe{Command: ReadExpiry, From: 2, Words: timeWords}
	setexRule = &Rule{Ships: shipsString, keys: firstKey, Post: deadlineAfter, effects: func(c *Call) { setTimed(c, c.Args[3], false) }}

	one, minusOne = []byte("1"), []byte("-1")
)

var stringRules = map[string]*Rule{
	"set":    {Ships: shipsString, keys: firstKey, Post: setPost, effects: set},
	"setex":  setexRule,
	"psetex": setexRule,
	"setnx":  {Ships: shipsString, keys: firstKey, effects: ifDid(setPairs)},
	"getset": {Ships: shipsString, keys: firstKey, effects: setPairs},
	"mset":   {Ships: "each value", effects: setPairs},
	"msetnx": {Ships: "each value, if they were set", effects: ifDid(setPairs)},
	"msetex": {Ships: shipsValue, effects: ifDid((*Call).byValue)},
	"getex":  {Ships: "the absolute deadline, if it was set", keys: firstKey, Creates: 1, Post: getexPost, effects: getex},
	"getdel": {Ships: "a delete", keys: firstKey, effects: deleteFirst},
	"delex":  deleteIfRule, "delifeq": deleteIfRule,

	"incr":   incrementRule(func([][]byte) []byte { return one }),
	"decr":   incrementRule(func([][]byte) []byte { return minusOne }),
	"incrby": incrementRule(func(args [][]byte) []byte { return args[2] }),
	"decrby": incrementRule(func(args [][]byte) []byte {
		n, _ := resp.ParseInt(args[2])
		return strconv.AppendInt(nil, -n, 10)
	}),
	"incrbyfloat": {Ships: shipsIncrement, keys: firstKey, Creates: 1, effects: func(c *Call) {
		c.add(1, change.Change{Op: change.IncrByFloat, Value: c.Args[2], Result: c.Reply.Text()})
	}},
	"increx": {Ships: "the increment that was made, and the deadline", keys: firstKey, Creates: 1, Post: getexPost, effects: increx},
	"append": {Ships: "the appended bytes", keys: firstKey, Creates: 1, effects: func(c *Call) {
		c.add(1, change.Change{Op: change.Append, Value: c.Args[2]})
	}},
	"setrange": {Ships: "the range", keys: firstKey, Creates: 1, effects: func(c *Call) {
		c.add(1, change.Change{Op: change.SetRange, Cell: c.Args[2], Value: c.Args[3]})
	}},

	"setbit": {Ships: "the bit", keys: firstKey, Creates: 1, effects: func(c *Call) {
		c.add(1, change.Change{Op: change.SetBit, Cell: c.Args[2], Value: c.Args[3]})
	}},
	"bitfield": {Ships: shipsCommand, keys: firstKey, Creates: 1, effects: func(c *Call) {
		if resp.Find(c.Args, 2, "set", "incrby") > 0 {
			c.verbatim(change.StringCommand, 1)
		}
	}},
	"bitop": {Ships: shipsValue, keys: keyAt(2), effects: (*Call).byValue},

	"pfadd":   {Ships: "each element", keys: firstKey, Creates: 1, effects: pfadd},
	"pfmerge": firstByValue,
	"pfdebug": {Ships: shipsValue, keys: keyAt(2), effects: (*Call).byValue},
}

func incrementRule(by func(args [][]byte) []byte) *Rule {
	return &Rule{Ships: shipsIncrement, keys: firstKey, Creates: 1, effects: func(c *Call) {
		c.add(1, change.Change{Op: change.IncrBy, Value: by(c.Args)})
	}}
}

func setPairs(c *Call) {
	for i := 1; i+1 < len(c.Args); i += 2 {
		c.add(i, change.Change{Op: change.Set, Value: c.Args[i+1]})
	}
}

func set(c *Call) {
	var get, timed, keep, known, met = false, false, false, true, true
	old := c.Reply
	for i := 3; i < len(c.Args); i++ {
		switch word := c.Args[i]; {
		case resp.Is(word, "get"):
			get = true
		case resp.Is(word, "nx"):
			met = old.IsNull()
		case resp.Is(word, "xx"):
			met = !old.IsNull()
		case resp.Is(word, "keepttl"):
			timed, keep = true, true
		case resp.Find(c.Args[:i+1], i, timeWords...) > 0:
			timed = true
			i++
		case i+1 < len(c.Args) && (resp.Is(word, "ifeq") || resp.Is(word, "ifne")):
			i++
			met = (!old.IsNull() && bytes.Equal(old.Text(), c.Args[i])) == resp.Is(word, "ifeq")
		case i+1 < len(c.Args) && (resp.Is(word, "ifdeq") || resp.Is(word, "ifdne")):
			i++
			digest, err := strconv.ParseUint(string(c.Args[i]), 16, 64)
			met = (!old.IsNull() && err == nil && xxh3.Hash(old.Text()) == digest) == resp.Is(word, "ifdeq")
		default:
			known = false
		}
	}
	// With GET the reply is the old value, and only the condition tells what happened.
	switch {
	case !get && old.IsNull() || get && known && !met:
	case !known:
		c.byValue()
	case timed:
		setTimed(c, c.Args[2], keep)
	default:
		c.add(1, change.Change{Op: change.Set, Value: c.Args[2]})
	}
}

func setTimed(c *Call, value []byte, keep bool) {
	switch deadline, ok := c.deadline(); {
	case !ok:
	case deadline == change.Missing:
		deleteFirst(c)
	case keep:
		// The deadline is as it was, and none leaves open whether there was a key.
		c.emit(c.Args[1], change.Change{Op: change.SetValue, Value: value, Before: max(deadline, change.None)})
	default:
		c.add(1, change.Change{Op: change.Set, Value: value, Deadline: max(deadline, change.None)})
	}
}

func getex(c *Call) {
	if len(c.Args) > 2 && !c.Reply.IsNull() {
		expire(c)
	}
}

// increx replies with the new value and the increment that its bounds allowed.
func increx(c *Call) {
	reply, x := c.flat(c.Reply), change.Change{Op: change.IncrBy, Value: one}
	if len(reply) != 2 || len(c.Args) > WordsWithin && !getexPost.Applies(c.Args) {
		c.byValue()
		return
	}
	if at := resp.Find(c.Args, 2, "byint", "byfloat"); at > 0 {
		if x.Value = c.Args[at+1]; resp.Is(c.Args[at], "byfloat") {
			x.Op = change.IncrByFloat
		}
	}
	// A script that uses RESP3 gets a number, which has lost the store's spelling.
	if items := c.Reply.Items(); x.Op == change.IncrByFloat && items[0] != ':' {
		x.Result = reply[0]
	}
	bounded, saturates := resp.Find(c.Args, 2, "lbound", "ubound") > 0, resp.Find(c.Args, 2, "saturate") > 0
	switch made := reply[1]; {
	case saturates && x.Op == change.IncrBy && len(made) <= exactInLua:
		x.Value = made
	case !saturates && (string(made) != "0" || !bounded && string(x.Value) == "0"):
	case !saturates && x.Op == change.IncrBy && string(x.Value) != "0":
		return // a bound refused it
	default:
		// The reply has rounded the increment, or leaves open whether it was refused.
		c.byValue()
		return
	}
	c.add(1, x)
	if getexPost.Applies(c.Args) {
		c.begun, c.Before = false, max(c.Before, change.Lasting)
		expire(c)
	}
}

// exactInLua is the length up to which a script sees an integer reply unrounded.
const exactInLua = 15

func pfadd(c *Call) {
	if len(c.Args) == 2 {
		c.add(1, change.Change{Op: change.PFAdd, Cell: one})
	}
	for _, element := range c.Args[2:] {
		c.add(1, change.Change{Op: change.PFAdd, Value: element})
	}
}
