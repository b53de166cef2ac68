package command

import (
	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/resp"
)

var (
	fieldDeadlines = &Probe{Command: ReadFieldExpiry, Form: OfFields}
	// An increment keeps its field's deadline. Shipping that keeps a late one from outliving it.
	keptFieldDeadline = &Probe{Command: ReadFieldExpiry, Form: OfFields, Volatile: true}

	hsetRule    = &Rule{Ships: "each field", keys: firstKey, Creates: 1, effects: hset}
	hexpireRule = &Rule{Ships: "each field's absolute deadline, if it was set", keys: firstKey, Post: fieldDeadlines, effects: hexpire}
)

var hashRules = map[string]*Rule{
	"hset": hsetRule, "hmset": hsetRule,
	"hsetnx":       {Ships: "the field, if it was set", keys: firstKey, Creates: 1, effects: ifDid(hset)},
	"hdel":         {Ships: "a delete of each field", keys: firstKey, effects: eachCell(change.HDel)},
	"hincrby":      {Ships: shipsIncrement, keys: firstKey, Creates: 1, Post: keptFieldDeadline, effects: hincr(change.HIncrBy)},
	"hincrbyfloat": {Ships: shipsIncrement, keys: firstKey, Creates: 1, Post: keptFieldDeadline, effects: hincr(change.HIncrByFloat)},

	"hexpire": hexpireRule, "hpexpire": hexpireRule, "hexpireat": hexpireRule, "hpexpireat": hexpireRule, "hpersist": hexpireRule,
	"hgetex": hexpireRule,
	"hsetex": {Ships: "each field and its absolute deadline, if they were set", keys: firstKey, Creates: 1, Post: fieldDeadlines, effects: ifDid(hsetex)},
	"hgetdel": {Ships: "a delete of each field", keys: firstKey, effects: func(c *Call) {
		for _, field := range c.Args[4:] {
			c.add(1, change.Change{Op: change.HDel, Cell: field})
		}
	}},
}

func hset(c *Call) {
	for i := 2; i+1 < len(c.Args); i += 2 {
		c.add(1, change.Change{Op: change.HSet, Cell: c.Args[i], Value: c.Args[i+1]})
	}
}

func hincr(op change.Op) func(*Call) {
	return func(c *Call) {
		x := change.Change{Op: op, Cell: c.Args[2], Value: c.Args[3]}
		if op == change.HIncrByFloat {
			x.Result = c.Reply.Text()
		}
		kept := change.Lasting
		if len(c.Post) > 0 && c.Post[0].IsList() {
			deadlines := c.Post[0].Items()
			kept = change.Expiry(deadlines.Next().Int())
		}
		if x.Deadline = max(kept, change.None); kept == change.Missing {
			x = change.Change{Op: change.HDel, Cell: x.Cell}
		}
		c.add(1, x)
	}
}

// fields returns the index of the first field, and the expiry of each argument
// after the key, taken as a field.
func (c *Call) fields() (first int, deadlines []resp.Reply, ok bool) {
	r, ok := c.read(c.Post)
	if !ok {
		return 0, nil, false
	}
	deadlines = make([]resp.Reply, 2, len(c.Args))
	for items := r.Items(); len(deadlines) < len(c.Args); {
		if len(items) == 0 {
			items = resp.Items(":-2\r\n")
		}
		deadlines = append(deadlines, items.Next())
	}
	return resp.Find(c.Args, 2, "fields") + 2, deadlines, true
}

func (c *Call) retimeField(field []byte, deadline change.Expiry) {
	if deadline == change.Missing {
		c.add(1, change.Change{Op: change.HDel, Cell: field})
	} else {
		c.add(1, change.Change{Op: change.HExpire, Cell: field, Deadline: max(deadline, change.None)})
	}
}

// hexpire serves the commands that reply per field: with a positive code or a
// value where they changed its deadline.
func hexpire(c *Call) {
	first, deadlines, ok := c.fields()
	if !ok || c.Command.Name == "hgetex" && resp.Find(c.Args, 2, timeWords...) == 0 {
		return
	}
	for i, outcomes := first, c.Reply.Items(); i < len(c.Args) && len(outcomes) > 0; i++ {
		if r := outcomes.Next(); !r.IsNull() && (r[0] != ':' || r.Int() > 0) {
			c.retimeField(c.Args[i], change.Expiry(deadlines[i].Int()))
		}
	}
}

func hsetex(c *Call) {
	first, deadlines, ok := c.fields()
	if !ok {
		return
	}
	end := min(first+2*count(c.Args, first-1), len(c.Args))
	for i := first; i+1 < end; i += 2 {
		c.add(1, change.Change{Op: change.HSet, Cell: c.Args[i], Value: c.Args[i+1]})
		if deadline := change.Expiry(deadlines[i].Int()); deadline != change.Lasting {
			c.retimeField(c.Args[i], deadline)
		}
	}
}
