package command

import (
	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/resp"
)

const (
	shipsPopped = "the elements that it removed"
	shipsMoved  = "the element that it moved"
)

var (
	listEdit     = &Rule{Ships: shipsCommand, keys: firstKey, Creates: 1, effects: verbatim(change.ListCommand, 1)}
	timeoutFirst = &Blocking{Timeout: func([][]byte) int { return 1 }, Keys: keysCounted(2)}
)

var listRules = map[string]*Rule{
	"lpush": pushRule(change.LPush), "lpushx": pushRule(change.LPush),
	"rpush": pushRule(change.RPush), "rpushx": pushRule(change.RPush),

	"lpop":  {Ships: shipsPopped, keys: firstKey, Creates: 1, effects: func(c *Call) { c.popped(change.LPop, c.Args[1], c.flat(c.Reply)) }},
	"rpop":  {Ships: shipsPopped, keys: firstKey, Creates: 1, effects: func(c *Call) { c.popped(change.RPop, c.Args[1], c.flat(c.Reply)) }},
	"blpop": {Ships: shipsPopped, keys: allButLast, Blocks: timeoutLast(allButLast), effects: func(c *Call) { c.poppedFromAny(change.LPop) }},
	"brpop": {Ships: shipsPopped, keys: allButLast, Blocks: timeoutLast(allButLast), effects: func(c *Call) { c.poppedFromAny(change.RPop) }},

	"lmpop":  {Ships: shipsPopped, keys: keysCounted(1), effects: mpop(1)},
	"blmpop": {Ships: shipsPopped, keys: keysCounted(2), Blocks: timeoutFirst, effects: mpop(2)},

	"rpoplpush":  {Ships: shipsMoved, keys: keyAt(1, 2), Creates: 2, effects: move},
	"lmove":      {Ships: shipsMoved, keys: keyAt(1, 2), Creates: 2, effects: move},
	"brpoplpush": {Ships: shipsMoved, keys: keyAt(1, 2), Creates: 2, Blocks: timeoutLast(firstKey), effects: move},
	"blmove":     {Ships: shipsMoved, keys: keyAt(1, 2), Creates: 2, Blocks: timeoutLast(firstKey), effects: move},

	"lset": listEdit, "ltrim": listEdit,
	"lrem": {Ships: "the command, for as many elements as it removed", keys: firstKey, Creates: 1, effects: ifDid(lrem)},
	"linsert": {Ships: "the command, if it found its place", keys: firstKey, Creates: 1, effects: func(c *Call) {
		if c.Reply.Int() > 0 {
			c.verbatim(change.ListCommand, 1)
		}
	}},
}

func allButLast(db uint32, args [][]byte, visit func(uint32, []byte)) {
	for _, key := range args[1 : len(args)-1] {
		visit(db, key)
	}
}

func timeoutLast(keys Keys) *Blocking {
	return &Blocking{Timeout: func(args [][]byte) int { return len(args) - 1 }, Keys: keys}
}

func pushRule(op change.Op) *Rule {
	return &Rule{Ships: "each element", keys: firstKey, Creates: 1, effects: ifDid(func(c *Call) {
		for _, element := range c.Args[2:] {
			c.add(1, change.Change{Op: op, Value: element})
		}
	})}
}

func (c *Call) popped(op change.Op, key []byte, elements [][]byte) {
	for _, element := range elements {
		c.remove(key, op, element)
	}
}

func (c *Call) poppedFromAny(op change.Op) {
	if reply := c.flat(c.Reply); len(reply) > 0 {
		c.popped(op, reply[0], reply[1:])
	}
}

func mpop(countAt int) func(*Call) {
	return func(c *Call) {
		if resp.Is(c.Args[countAt+count(c.Args, countAt)+1], "left") {
			c.poppedFromAny(change.LPop)
		} else {
			c.poppedFromAny(change.RPop)
		}
	}
}

func move(c *Call) {
	if c.Reply.IsNull() {
		return
	}
	pop, push := change.RPop, change.LPush
	if len(c.Args) > 4 && resp.Is(c.Args[3], "left") {
		pop = change.LPop
	}
	if len(c.Args) > 4 && resp.Is(c.Args[4], "right") {
		push = change.RPush
	}
	// The push goes first, so that rotating a list of one never empties it and drops its deadline.
	c.add(2, change.Change{Op: push, Value: c.Reply.Text()})
	c.remove(c.Args[1], pop, c.Reply.Text())
}

// lrem removes no more elements elsewhere than it did here.
func lrem(c *Call) {
	op := change.LPop
	if c.Args[2][0] == '-' {
		op = change.RPop
	}
	if n := c.Reply.Int(); n > 1 {
		count := c.Reply.Text()
		if op == change.RPop {
			count = append([]byte("-"), count...)
		}
		c.add(1, change.Change{Op: change.ListCommand, Value: change.NewCommand(1, "LREM").With(count, c.Args[3])})
		return
	}
	c.remove(c.Args[1], op, c.Args[3])
}
