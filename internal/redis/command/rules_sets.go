package command

import "github.com/outrigger/outrigger/internal/change"

const shipsRemoved = "a delete of each member that it removed"

var setRules = map[string]*Rule{
	"sadd": {Ships: "each member", keys: firstKey, Creates: 1, effects: eachCell(change.SAdd)},
	"srem": {Ships: "a delete of each member", keys: firstKey, effects: eachCell(change.SRem)},
	"spop": {Ships: shipsRemoved, keys: firstKey, effects: func(c *Call) {
		for _, member := range c.flat(c.Reply) {
			c.remove(c.Args[1], change.SRem, member)
		}
	}},
	"smove": {Ships: "the member, if it moved", keys: keyAt(1, 2), Creates: 2, effects: ifDid(func(c *Call) {
		// Removing first would take the deadline of a set that it empties.
		if string(c.Args[1]) != string(c.Args[2]) {
			c.remove(c.Args[1], change.SRem, c.Args[3])
		}
		c.add(2, change.Change{Op: change.SAdd, Cell: c.Args[3]})
	})},
	"sdiffstore": firstByValue, "sinterstore": firstByValue, "sunionstore": firstByValue,
}
