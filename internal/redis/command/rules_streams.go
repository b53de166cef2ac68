package command

import (
	"bytes"
	"cmp"
	"crypto/sha1" //nolint:gosec // tells entries apart; it is the one digest that the store's Lua has
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/resp"
)

var (
	// An approximate trim depends on how the store has packed the entries.
	firstEntry = &Probe{Command: readEntries, Form: OfFirstEntry, From: 2, Words: []string{"~"}}
	// The reply to an idempotent add does not tell a new entry from an old one.
	streamBefore = &Probe{Command: readStream, Form: OfStream, From: 2, Words: []string{"idmp", "idmpauto"}}

	groupRule  = &Rule{Ships: shipsCommand, keys: keyAt(2), effects: verbatim(change.StreamCommand, 2)}
	streamEdit = &Rule{Ships: shipsCommand, keys: firstKey, effects: verbatim(change.StreamCommand, 1)}
)

var streamRules = map[string]*Rule{
	"xadd":  {Ships: "the entry with its id, and an exact trim", keys: firstKey, Creates: 1, Pre: streamBefore, Post: firstEntry, effects: xadd},
	"xtrim": {Ships: "an exact trim", keys: firstKey, Creates: 1, Post: firstEntry, effects: ifDid(func(c *Call) { c.trim(2, len(c.Args)) })},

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
	id, trims, producer := 2, false, 0
options:
	for ; id+1 < len(c.Args); id++ {
		switch word := c.Args[id]; {
		case resp.Is(word, "maxlen") || resp.Is(word, "minid"):
			if trims, id = true, id+1; resp.Is(c.Args[id], "~") || resp.Is(c.Args[id], "=") {
				id++
			}
		case resp.Is(word, "limit"):
			id++
		case resp.Is(word, "idmp"):
			producer, id = id+1, id+2
		case resp.Is(word, "idmpauto"):
			producer, id = id+1, id+1
		case resp.Find(c.Args[:id+1], id, "nomkstream", "keepref", "delref", "acked") > 0:
		case word[0] == '*' || word[0]-'0' <= 9:
			break options
		default:
			c.byValue()
			return
		}
	}
	if producer > 0 && !c.addedEntry() {
		return
	}
	var fields []byte
	for _, arg := range c.Args[id+1:] {
		fields = change.AppendString(fields, arg)
	}
	c.add(1, change.Change{Op: change.XAdd, Cell: c.Reply.Text(), Value: fields})
	if producer > 0 && resp.Is(c.Args[producer-1], "idmp") {
		// Then a retry at another site is known there as a repeat.
		record := change.NewCommand(1, "XIDMPRECORD").With(c.Args[producer], c.Args[producer+1], c.Reply.Text())
		c.add(1, change.Change{Op: change.StreamCommand, Cell: guard(c.Reply.Text(), c.Args[id:]), Value: record})
	}
	if trims {
		c.trim(2, id)
	}
}

// addedEntry reports whether an idempotent XADD made a new entry.
func (c *Call) addedEntry() bool {
	if len(c.Pre) > 0 && string(c.Pre[0].Text()) == "ERR no such key" {
		return true
	}
	info, ok := c.read(c.Pre)
	return ok && CompareIDs(c.Reply.Text(), info.Field("last-generated-id").Text()) > 0
}

// CompareIDs orders two stream ids, as the store spells them.
func CompareIDs(a, b []byte) int {
	aTime, aSeq := parseID(a)
	bTime, bSeq := parseID(b)
	return cmp.Or(cmp.Compare(aTime, bTime), cmp.Compare(aSeq, bSeq))
}

// parseID reads an id that the store has accepted. One with no sequence number has 0.
func parseID(id []byte) (ms, seq uint64) {
	number := func(digits []byte) uint64 {
		n, _ := strconv.ParseUint(string(bytes.TrimLeft(digits, "+ \t")), 10, 64)
		return n
	}
	before, after, _ := bytes.Cut(id, []byte("-"))
	return number(before), number(after)
}

// trim emits the trim in a range of the arguments, made exact. An approximate one
// reaches no further than it did here, nor than its threshold allows at the other site.
func (c *Call) trim(from, to int) {
	options := c.Args[:to]
	at := resp.Find(options, from, "maxlen", "minid")
	strategy, threshold := options[at], options[at+1]
	var upTo []byte
	if resp.Is(threshold, "=") {
		threshold = options[at+2]
	} else if resp.Is(threshold, "~") {
		if resp.Find(options, from, "acked") > 0 {
			// It skips entries, so the first that is left does not say how far it went.
			c.byValue()
			return
		}
		r, ok := c.read(c.Post)
		if !ok {
			return
		}
		threshold = options[at+2]
		switch first := c.flat(r); {
		case len(first) == 0:
		case resp.Is(strategy, "maxlen"):
			upTo = first[0]
		case CompareIDs(first[0], threshold) < 0:
			threshold = first[0]
		}
	}
	command := change.NewCommand(1, "XTRIM").With(strategy, threshold)
	if i := resp.Find(options, from, "delref", "acked"); i > 0 {
		command = command.With(options[i])
	}
	c.add(1, change.Change{Op: change.StreamCommand, Cell: upTo, Value: command})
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
				// To the probe, an id with no sequence number stands for all of them.
				ms, seq := parseID(c.Args[i])
				id, entries := fmt.Appendf(nil, "%d-%d", ms, seq), r.Items()
				entry := c.flat(entries.Next())
				if len(entry) > 0 && !bytes.Equal(entry[0], id) {
					entry = nil
				}
				c.add(1, change.Change{Op: change.StreamCommand, Cell: guard(id, entry), Value: slices.Clone(command).With(id)})
			}
		}),
	}
}

// groupRead is where the parts of an XREADGROUP are. Zero is absent.
type groupRead struct {
	group, block, claim, streams int
	noack, unknown               bool
}

func parseGroupRead(args [][]byte) (g groupRead) {
	for i := 1; i < len(args) && g.streams == 0; i++ {
		switch word := args[i]; {
		case resp.Is(word, "group"):
			g.group, i = i+1, i+2
		case resp.Is(word, "block") && i+1 < len(args):
			g.block, i = i+1, i+1
		case resp.Is(word, "claim"):
			g.claim, i = i+1, i+1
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
	n := (len(c.Args) - g.streams) / 2
	// With a stream named twice, the reply does not say which read gave what.
	if !c.Reply.IsNull() && (g.unknown || repeats(c.Args[g.streams:][:n])) {
		c.byValue()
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
	group, consumer := c.Args[g.group], c.Args[g.group+1]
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
		c.delivered(at, g, entries)
	}
}

func repeats(keys [][]byte) bool {
	return len(keys) > 1 && len(slices.CompactFunc(slices.SortedFunc(slices.Values(keys), bytes.Compare), bytes.Equal)) < len(keys)
}

// delivered emits what an XREADGROUP of new entries took from the stream at an index.
func (c *Call) delivered(at int, g groupRead, entries []resp.Reply) {
	group, consumer := c.Args[g.group], c.Args[g.group+1]
	if len(entries) == 0 && !c.Command.eagerConsumers && resp.Is(c.Args[at+(len(c.Args)-g.streams)/2], ">") {
		return
	}
	value := change.AppendString(change.AppendString(nil, consumer), map[bool]string{true: "NOACK"}[g.noack])
	var claimed [][]byte
	for _, entry := range entries {
		leaves := c.flat(entry)
		if n := len(leaves) - 2; g.claim > 0 && len(entry.List()) == 4 {
			// The idle time and the earlier deliveries follow, and are zero for a new
			// entry. One that only looks new is pending, so claiming tells them apart.
			isNew := string(leaves[n]) == "0" && string(leaves[n+1]) == "0"
			if idle, _ := resp.ParseInt(c.Args[g.claim]); !isNew || idle == 0 {
				claimed = append(claimed, leaves[0])
			}
			if leaves = leaves[:n]; !isNew {
				continue
			}
		}
		value = change.AppendString(value, guard(leaves[0], leaves))
	}
	if len(claimed) > 0 {
		command := change.NewCommand(1, "XCLAIM").With(group, consumer, []byte("0")).With(claimed...)
		c.add(at, change.Change{Op: change.StreamCommand, Value: command})
	}
	c.add(at, change.Change{Op: change.XRead, Cell: group, Value: value})
}

func (c *Call) streamCommand(command change.Command) {
	c.add(1, change.Change{Op: change.StreamCommand, Value: command})
}

// claim emits the ids that a claim took, with its options.
func (c *Call) claim(ids, options [][]byte) {
	if c.Command.eagerConsumers {
		c.streamCommand(change.NewCommand(2, "XGROUP", "CREATECONSUMER").With(c.Args[2], c.Args[3]))
	}
	if len(ids) > 0 {
		c.streamCommand(change.NewCommand(1, "XCLAIM").With(c.Args[2], c.Args[3], []byte("0")).With(ids...).With(options...))
	}
}

// passOver emits the ids that a claim did not take: it still drops those whose
// entries are deleted, and moves the group on. No entry is idle for that long.
// Only some stores would create the consumer, so it is one that can be removed.
func (c *Call) passOver(ids, lastID [][]byte) {
	if group := string(c.Args[2]); len(ids) > 0 {
		c.streamCommand(change.NewCommand(1, "XCLAIM", group, Internal, "9000000000000000").With(ids...).With(lastID...))
		c.streamCommand(change.NewCommand(2, "XGROUP", "DELCONSUMER", group, Internal))
	}
}

// entryIDs returns the ids in a list of entries, or of ids. A store before 7.0
// claims deleted entries too, and does not name them: then the stream ships by value.
func (c *Call) entryIDs(list resp.Reply) (ids [][]byte) {
	for entry := range list.Items().All() {
		if items := entry.Items(); len(items) > 0 {
			entry = items.Next()
		}
		if entry.IsNull() {
			c.byValue()
			return nil
		}
		ids = append(ids, entry.Text())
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
	// An entry that XNACK has released is claimed whatever the idle time, and must not be twice.
	claimed := c.entryIDs(c.Reply)
	sorted := slices.SortedFunc(slices.Values(claimed), CompareIDs)
	others := slices.DeleteFunc(slices.Clone(c.Args[5:end]), func(id []byte) bool {
		_, found := slices.BinarySearchFunc(sorted, id, CompareIDs)
		return found
	})
	if len(lastID) > 0 {
		others = append(others, []byte("0-0"))
	}
	c.passOver(others, lastID)
	c.claim(claimed, c.Args[end:])
}

func xautoclaim(c *Call) {
	reply := c.Reply.List()
	if len(reply) > 2 {
		c.passOver(c.entryIDs(reply[2]), nil)
	}
	var options [][]byte
	if at := resp.Find(c.Args, 6, "justid"); at > 0 {
		options = c.Args[at : at+1]
	}
	c.claim(c.entryIDs(reply[1]), options)
}
