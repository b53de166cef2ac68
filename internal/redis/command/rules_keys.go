package command

import (
	"bytes"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/resp"
)

const (
	shipsValue   = "the written keys, by value"
	shipsCommand = "the command"
)

var (
	byValue        = &Rule{Ships: shipsValue, effects: (*Call).byValue}
	firstByValue   = &Rule{Ships: shipsValue, keys: firstKey, effects: (*Call).byValue}
	deleteRule     = &Rule{Ships: "a delete of each key", effects: deleteEach}
	expireRule     = &Rule{Ships: "the absolute deadline, if it was set", keys: firstKey, Creates: 1, Post: deadlineAfter, effects: ifDid(expire)}
	deleteIfRule   = &Rule{Ships: "a delete, if there was one", keys: firstKey, effects: ifDid(deleteFirst)}
	geoRadiusStore = []string{"store", "storedist"}
	libraryRule    = &Rule{Ships: "the libraries that changed", keys: libraryKey, Keyless: true, effects: changeLibraries}

	deadlineAfter = &Probe{Command: ReadExpiry}
)

var keyRules = map[string]*Rule{
	"del": deleteRule, "unlink": deleteRule,
	"expire": expireRule, "pexpire": expireRule, "expireat": expireRule, "pexpireat": expireRule, "persist": expireRule,

	"rename":   {Ships: shipsValue, keys: keyAt(1, 2), effects: (*Call).byValue},
	"renamenx": {Ships: shipsValue, keys: keyAt(1, 2), effects: ifDid((*Call).byValue)},
	"copy":     {Ships: shipsValue, keys: copyKey, effects: ifDid((*Call).byValue)},
	"move":     {Ships: shipsValue, keys: moveKeys, effects: ifDid((*Call).byValue)},
	"restore":  firstByValue,
	"sort": {
		Ships: "the STORE key, by value", MayRead: true, effects: (*Call).byValue,
		keys: keyAfter(2, []string{"store"}, map[string]int{"by": 1, "get": 1, "limit": 2}),
	},
	"georadius":         {Ships: "the STORE key, by value", MayRead: true, keys: keyAfter(6, geoRadiusStore, nil), effects: (*Call).byValue},
	"georadiusbymember": {Ships: "the STORE key, by value", MayRead: true, keys: keyAfter(5, geoRadiusStore, nil), effects: (*Call).byValue},

	"flushall": wipeRule(func(uint32, [][]byte) []uint32 { return nil }),
	"flushdb":  wipeRule(func(db uint32, _ [][]byte) []uint32 { return []uint32{db} }),
	"swapdb":   wipeRule(func(_ uint32, args [][]byte) []uint32 { return []uint32{database(args[1]), database(args[2])} }),

	"publish":  {Ships: "the message, live", keys: noKeys, Keyless: true, effects: publish(change.Publish)},
	"spublish": {Ships: "the message, live", keys: noKeys, Keyless: true, effects: publish(change.SPublish)},

	"function|load": libraryRule, "function|delete": libraryRule, "function|flush": libraryRule, "function|restore": libraryRule,
}

func deleteEach(c *Call) {
	for i := 1; i < len(c.Args); i++ {
		c.add(i, change.Change{Op: change.Del})
	}
}

func deleteFirst(c *Call) { c.add(1, change.Change{Op: change.Del}) }

// deadline returns the expiry that the write left on its key.
func (c *Call) deadline() (change.Expiry, bool) {
	r, ok := c.read(c.Post)
	if !ok {
		return 0, false
	}
	return change.Expiry(r.Int()), true
}

func expire(c *Call) {
	if deadline, ok := c.deadline(); ok && deadline == change.Missing {
		deleteFirst(c)
	} else if ok {
		c.add(1, change.Change{Op: change.Expire, Deadline: max(deadline, change.None)})
	}
}

func copyKey(db uint32, args [][]byte, visit func(uint32, []byte)) {
	for i := 3; i+1 < len(args); i++ {
		if resp.Is(args[i], "db") {
			db = database(args[i+1])
		}
	}
	visit(db, args[2])
}

func moveKeys(db uint32, args [][]byte, visit func(uint32, []byte)) {
	visit(db, args[1])
	visit(database(args[2]), args[1])
}

// wipeRule has no effects of its own: the proxy lists the keys of the databases
// (nil is all of them) beforehand, and ships each by value.
func wipeRule(databases func(uint32, [][]byte) []uint32) *Rule {
	return &Rule{
		Ships: "each key that it changed, by value; refused without `--allow-mass-delete`",
		Wipes: databases, keys: noKeys, Keyless: true, effects: func(c *Call) { c.out.wiped = true },
	}
}

func publish(op change.Op) func(*Call) {
	return func(c *Call) { c.add(1, change.Change{Op: op, Value: c.Args[2]}) }
}

// libraryKey names the library that FUNCTION LOAD or DELETE is about.
func libraryKey(_ uint32, args [][]byte, visit func(uint32, []byte)) {
	last := args[len(args)-1]
	if resp.Is(args[1], "delete") {
		visit(change.Libraries, last)
	} else if name := LibraryName(last); name != nil && resp.Is(args[1], "load") {
		visit(change.Libraries, name)
	}
}

// LibraryName returns the name in the first line of a function library, or nil.
func LibraryName(code []byte) []byte {
	shebang, _, _ := bytes.Cut(code, []byte("\n"))
	for word := range bytes.FieldsSeq(shebang) {
		if len(word) > 5 && resp.Is(word[:5], "name=") {
			return bytes.Trim(word[5:], `"'`)
		}
	}
	return nil
}

func changeLibraries(c *Call) {
	c.byValue()
	c.out.Libraries = true
}
