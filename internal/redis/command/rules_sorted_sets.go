package command

import (
	"math"
	"slices"
	"strconv"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/resp"
)

var (
	// The reply to a conditional add does not say which members it was for.
	scoresBefore = &Probe{Command: readScores, Form: OfArguments, From: 2, Words: []string{"nx", "xx"}}

	zpopRule = &Rule{Ships: shipsRemoved, keys: firstKey, effects: func(c *Call) { c.zpopped(c.Args[1], c.flat(c.Reply)) }}
	bzpop    = &Rule{Ships: shipsRemoved, keys: allButLast, Blocks: timeoutLast(allButLast), effects: zpoppedFromAny}
)

var sortedSetRules = map[string]*Rule{
	"zadd":    {Ships: "each member that its condition allowed, or the increment", keys: firstKey, Creates: 1, Pre: scoresBefore, effects: zadd},
	"geoadd":  {Ships: "each member that its condition allowed", keys: firstKey, Creates: 1, Pre: scoresBefore, effects: geoadd},
	"zincrby": {Ships: shipsIncrement, keys: firstKey, Creates: 1, effects: func(c *Call) { c.zincr(c.Args[2], c.Args[3]) }},
	"zrem":    {Ships: "a delete of each member", keys: firstKey, effects: eachCell(change.ZRem)},

	"zremrangebyrank": zremRangeRule(readByRank), "zremrangebyscore": zremRangeRule(readByScore), "zremrangebylex": zremRangeRule(readByLex),

	"zpopmin": zpopRule, "zpopmax": zpopRule, "bzpopmin": bzpop, "bzpopmax": bzpop,
	"zmpop":  {Ships: shipsRemoved, keys: keysCounted(1), effects: zpoppedFromAny},
	"bzmpop": {Ships: shipsRemoved, keys: keysCounted(2), Blocks: timeoutFirst, effects: zpoppedFromAny},

	"zdiffstore": firstByValue, "zinterstore": firstByValue, "zunionstore": firstByValue, "zrangestore": firstByValue,
	"geosearchstore": firstByValue,
}

// addOptions are the words between the key and the members of ZADD and GEOADD.
type addOptions struct {
	nx, xx, incr bool
	op           change.Op
	// first is the index after them.
	first int
}

func (c *Call) addOptions(op change.Op) addOptions {
	o := addOptions{op: op, first: 2}
	for ; o.first < len(c.Args); o.first++ {
		switch word := c.Args[o.first]; {
		case resp.Is(word, "nx"):
			o.nx = true
		case resp.Is(word, "xx"):
			o.xx = true
		case resp.Is(word, "incr"):
			o.incr = true
		case resp.Is(word, "gt"):
			o.op = change.ZAddGT
		case resp.Is(word, "lt"):
			o.op = change.ZAddLT
		case !resp.Is(word, "ch"):
			return o
		}
	}
	return o
}

// addMembers emits the members that the condition allowed. Each takes width arguments.
func (c *Call) addMembers(o addOptions, width int, value func(at int) []byte) {
	var scores []resp.Reply
	var added map[string]bool
	if o.nx || o.xx {
		r, ok := c.read(c.Pre)
		if !ok {
			return
		}
		scores, added = r.List(), map[string]bool{}
	}
	for i := o.first; i+width <= len(c.Args); i += width {
		member := c.Args[i+width-1]
		if added != nil {
			at := i + width - 3
			if existed := added[string(member)] || at < len(scores) && !scores[at].IsNull(); existed == o.nx {
				continue
			}
			added[string(member)] = true
		}
		c.add(1, change.Change{Op: o.op, Cell: member, Value: value(i)})
	}
}

func zadd(c *Call) {
	o := c.addOptions(change.ZAdd)
	switch {
	case !o.incr:
		c.addMembers(o, 2, func(at int) []byte { return c.Args[at] })
	case !c.Reply.IsNull():
		c.zincr(c.Args[o.first], c.Args[o.first+1])
	}
}

func geoadd(c *Call) {
	c.addMembers(c.addOptions(change.GeoAdd), 3, func(at int) []byte { return slices.Concat(c.Args[at], []byte(" "), c.Args[at+1]) })
}

func (c *Call) zincr(by, member []byte) {
	op := change.ZIncrByFloat
	if smallInteger(by) && smallInteger(c.Reply.Text()) {
		op = change.ZIncrBy
	}
	c.add(1, change.Change{Op: op, Cell: member, Value: by})
}

// smallInteger reports whether many such scores can be summed with no rounding.
func smallInteger(score []byte) bool {
	f, err := strconv.ParseFloat(string(score), 64)
	return err == nil && f == math.Trunc(f) && math.Abs(f) < 1<<48
}

func zremRangeRule(read string) *Rule {
	return &Rule{Ships: shipsRemoved, keys: firstKey, Pre: &Probe{Command: read, Form: OfArguments}, effects: ifDid(func(c *Call) {
		if members, ok := c.read(c.Pre); ok {
			for member := range members.Items().All() {
				c.remove(c.Args[1], change.ZRem, member.Text())
			}
		}
	})}
}

// zpopped emits the members among members and scores.
func (c *Call) zpopped(key []byte, pairs [][]byte) {
	for i := 0; i < len(pairs); i += 2 {
		c.remove(key, change.ZRem, pairs[i])
	}
}

func zpoppedFromAny(c *Call) {
	if reply := c.flat(c.Reply); len(reply) > 0 {
		c.zpopped(reply[0], reply[1:])
	}
}
