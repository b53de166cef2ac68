package command

import (
	"crypto/sha1" //nolint:gosec // tells entries apart; it is the one digest that the store's Lua has
	"encoding/hex"
	"slices"
	"strconv"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/resp"
)

var (
	// An approximate trim depends on how the store has packed the entries.
	firstEntry = &Probe{Command: readEntries, Form: OfFirstEntry, From: 2, Words: []string{"~"}}

	groupRule  = &Rule{Ships: shipsCommand, keys: keyAt(2), effects: verbatim(change.StreamCommand, 2)}
	streamEdit = &Rule{Ships: shipsCommand, keys: firstKey, effects: verbatim(change.StreamCommand, 1)}
)

var streamRules = map[string]*Rule{
	"xadd":  {Ships: "the entry with its id, and an exact trim", keys: firstKey, Creates: 1, Post: firstEntry, effects: xadd},
	"xtrim": {Ships: "an exact trim", keys: firstKey, Post: firstEntry, effects: ifDid(func(c *Call) { c.trim(2, len(c.Args)) })},

	"xdel": eachEntryRule(2), "xack": eachEntryRule(3), "xdelex": eachEntryRule(2), "xackdel": eachEntryRule(3),

	"xreadgroup": {
		Ships: "the entries that it delivered", keys: streamKeys, effects: xreadgroup,
		Blocks: &Blocking{Timeout: blockOption, Keys: streamKeys, Stream: true},
	},
	"xclaim":     {Ships: "the entries that it claimed", keys: firstKey, effects: xclaim},
	"xautoclaim": {Ships: "the entries that it claimed", keys: firstKey, effects: xautoclaim},

	"xsetid": streamEdit, "xnack": streamEdit, "xcfgset": streamEdit, "xidmprecord": streamEdit,
	"xgroup|create": {Ships: shipsCommand, keys: keyAt(2), Creates: 2, effects: verbatim(change.StreamCommand, 2)},
	"xgroup|setid":  groupRule, "xgroup|destroy": groupRule, "xgroup|createconsumer": groupRule, "xgroup|delconsumer": groupRule,
}

func xadd(c *Call) {
	if c.Reply.IsNull() {
		return
	}
	id, trims := 2, false
options:
	for ; id+1 < len(c.Args); id++ {
		switch word := c.Args[id]; {
		case resp.Is(word, "maxlen") || resp.Is(word, "minid"):
			if trims, id = true, id+1; resp.Is(c.Args[id], "~") || resp.Is(c.Args[id], "=") {
				id++
			}
		case resp.Is(word, "limit"):
			id++
		case resp.Find(c.Args[:id+1], id, "nomkstream", "keepref", "delref", "acked") > 0:
		case word[0] == '*' || word[0]-'0' <= 9:
			break options
		default:
			// An idempotent add, whose reply does not tell a new entry from an old one.
			c.byValue()
			return
		}
	}
	var fields []byte
	for _, arg := range c.Args[id+1:] {
		fields = change.AppendString(fields, arg)
	}
	c.add(1, change.Change{Op: change.XAdd, Cell: c.Reply.Text(), Value: fields})
	if trims {
		c.trim(2, id)
	}
}

// trim emits the trim in a range of the arguments, made exact.
func (c *Call) trim(from, to int) {
	options := c.Args[:to]
	at := resp.Find(options, from, "maxlen", "minid")
	strategy, threshold := options[at], options[at+1]
	if resp.Is(threshold, "=") {
		threshold = options[at+2]
	} else if resp.Is(threshold, "~") {
		r, ok := c.read(c.Post)
		if !ok {
			return
		}
		if first := c.flat(r); len(first) > 0 {
			strategy, threshold = []byte("MINID"), first[0]
		} else {
			threshold = options[at+2]
		}
	}
	command := change.NewCommand(1, "XTRIM").With(strategy, threshold)
	if i := resp.Find(options, from, "delref", "acked"); i > 0 {
		command = command.With(options[i])
	}
	c.add(1, change.Change{Op: change.StreamCommand, Value: command})
}

// guard identifies an entry, given as its id, fields and values. After two sites
// have added to a stream, one id may name a different entry at each.
func guard(id []byte, entry [][]byte) []byte {
	g := append(slices.Clone(id), ' ')
	if len(entry) == 0 {
		return g
	}
	h := sha1.New() //nolint:gosec // see the import
	for _, item := range entry[1:] {
		h.Write(append(strconv.AppendInt(nil, int64(len(item)), 10), ':'))
		h.Write(item)
	}
	return hex.AppendEncode(g, h.Sum(nil)[:8])
}

// eachEntryRule serves commands whose ids come from an index on, or after IDS and a count.
func eachEntryRule(from int) *Rule {
	return &Rule{
		Ships: "the command for each entry, where its id names the same one", keys: firstKey,
		Pre: &Probe{Command: readEntries, Form: OfEachEntry, From: from},
		effects: ifDid(func(c *Call) {
			first, end := from, len(c.Args)
			command := change.NewCommand(1).With(c.Args[0]).With(c.Args[2:from]...)
			if at := resp.Find(c.Args, from, "ids"); at > 0 {
				first, end = at+2, min(at+2+count(c.Args, at+1), end)
				command = command.With(c.Args[from:at]...).With(c.Args[end:]...).With(c.Args[at], one)
			}
			for i := first; i < end; i++ {
				r, ok := c.read(c.Pre[min(i-from, len(c.Pre)):])
				if !ok {
					return
				}
				id := c.Args[i]
				c.add(1, change.Change{Op: change.StreamCommand, Cell: guard(id, c.flat(r)), Value: slices.Clone(command).With(id)})
			}
		}),
	}
}

// groupRead is where the parts of an XREADGROUP are. Zero is absent.
type groupRead struct {
	group, block, streams int
	noack, unknown        bool
}

func parseGroupRead(args [][]byte) (g groupRead) {
	for i := 1; i < len(args) && g.streams == 0; i++ {
		switch word := args[i]; {
		case resp.Is(word, "group"):
			g.group, i = i+1, i+2
		case resp.Is(word, "block") && i+1 < len(args):
			g.block, i = i+1, i+1
		case resp.Is(word, "count"):
			i++
		case resp.Is(word, "noack"):
			g.noack = true
		case resp.Is(word, "streams"):
			g.streams = i + 1
		default:
			g.unknown = true
		}
	}
	return g
}

func blockOption(args [][]byte) int { return parseGroupRead(args).block }

func streamKeys(db uint32, args [][]byte, visit func(uint32, []byte)) {
	if at := parseGroupRead(args).streams; at > 0 {
		for _, key := range args[at:][:(len(args)-at)/2] {
			visit(db, key)
		}
	}
}

func xreadgroup(c *Call) {
	g := parseGroupRead(c.Args)
	if g.unknown {
		if !c.Reply.IsNull() {
			c.byValue()
		}
		return
	}
	// RESP2 has a list of pairs, and RESP3 a map.
	var served []resp.Reply
	for _, item := range c.Reply.List() {
		if c.Reply[0] == '%' {
			served = append(served, item)
		} else {
			served = append(served, item.List()...)
		}
	}
	group, consumer, n := c.Args[g.group], c.Args[g.group+1], (len(c.Args)-g.streams)/2
	for at := g.streams; at < g.streams+n; at++ {
		var entries []resp.Reply
		for i := 0; i+1 < len(served); i += 2 {
			if slices.Equal(served[i].Text(), c.Args[at]) {
				entries, served = served[i+1].List(), slices.Delete(served, i, i+2)
				break
			}
		}
		if id := c.Args[at+n]; !resp.Is(id, ">") && len(entries) > 0 {
			// Reading its history counts as another delivery to the consumer.
			command := change.NewCommand(7, "XREADGROUP", "GROUP", string(group), string(consumer), "COUNT", strconv.Itoa(len(entries)), "STREAMS")
			c.add(at, change.Change{Op: change.StreamCommand, Value: command.With(id)})
			continue
		}
		value := change.AppendString(change.AppendString(nil, consumer), map[bool]string{true: "NOACK"}[g.noack])
		for _, entry := range entries {
			leaves := c.flat(entry)
			value = change.AppendString(value, guard(leaves[0], leaves))
		}
		c.add(at, change.Change{Op: change.XRead, Cell: group, Value: value})
	}
}

// never is an idle time that no entry has. A claim with it only creates the
// consumer and drops pending entries that have been deleted.
const never = "9000000000000000"

func (c *Call) claim(idle string, ids, options [][]byte) {
	if len(ids) > 0 {
		command := change.NewCommand(1, "XCLAIM", string(c.Args[2]), string(c.Args[3]), idle).With(ids...).With(options...)
		c.add(1, change.Change{Op: change.StreamCommand, Value: command})
	}
}

// entryIDs returns the ids in a list of entries, or of ids.
func entryIDs(list resp.Reply) (ids [][]byte) {
	for entry := range list.Items().All() {
		if items := entry.Items(); len(items) > 0 {
			entry = items.Next()
		}
		if !entry.IsNull() {
			ids = append(ids, entry.Text())
		}
	}
	return ids
}

func xclaim(c *Call) {
	end := 5
	for end < len(c.Args) && len(c.Args[end]) > 0 && c.Args[end][0]-'0' <= 9 {
		end++
	}
	var lastID [][]byte
	if at := resp.Find(c.Args, end, "lastid"); at > 0 {
		lastID = c.Args[at : at+2]
	}
	c.claim(never, c.Args[5:end], lastID)
	c.claim("0", entryIDs(c.Reply), c.Args[end:])
}

func xautoclaim(c *Call) {
	reply := c.Reply.List()
	gone := [][]byte{[]byte("0-0")}
	if len(reply) > 2 {
		gone = append(gone, entryIDs(reply[2])...)
	}
	c.claim(never, gone, nil)
	var options [][]byte
	if at := resp.Find(c.Args, 6, "justid"); at > 0 {
		options = c.Args[at : at+1]
	}
	c.claim("0", entryIDs(reply[1]), options)
}
