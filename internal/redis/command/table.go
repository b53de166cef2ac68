// Package command is the one table of Redis commands: how the proxy treats each,
// and how a write and its reply become changes. Which commands exist, which write
// and where their keys are comes from the store, so that a new or module command
// is never taken for a read.
package command

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/outrigger/outrigger/internal/resp"
)

// Internal is in the name of every key and connection that the sidecar owns.
const Internal = "__outrigger"

// IsInternal reports whether a name is one of the sidecar's own.
func IsInternal(name []byte) bool { return bytes.Contains(name, []byte(Internal)) }

// A Kind is how the proxy treats a command.
type Kind uint8

const (
	// Own commands run on a connection of the client's own. It is the safe default.
	Own Kind = iota
	// Read commands leave no trace in a connection, and so can share one.
	Read
	// Write commands become changes by their Rule.
	Write
	// Refused commands never reach the store.
	Refused
)

// A Command is one command or subcommand of a store.
type Command struct {
	// Name is in lower case, as "get" or "xgroup|create".
	Name string
	Kind Kind
	// Rule is set for a Write, and Reason for one that is Refused.
	Rule   *Rule
	Reason string
	// Index numbers the table's commands from 0.
	Index int
	// StoreWrites says that the store flags the command as a write.
	StoreWrites bool
	// Waits says that the command may block its connection.
	Waits bool

	// eagerConsumers says that a read or claim creates its consumer even if it gets no entry.
	eagerConsumers bool

	arity int
	keys  []keySpec
	subs  map[string]*Command
}

// Fits reports whether the store accepts that many arguments.
func (c *Command) Fits(args [][]byte) bool {
	return len(args) == c.arity || c.arity < 0 && len(args) >= -c.arity
}

// A Table is the commands of one store.
type Table struct {
	byName map[string]*Command
	all    []*Command
}

// NewTable reads a store's reply to COMMAND.
func NewTable(reply resp.Reply) (*Table, error) {
	t := &Table{byName: map[string]*Command{}}
	for info := range reply.Items().All() {
		c := t.add(info)
		t.byName[c.Name] = c
	}
	if t.byName["get"] == nil {
		return nil, fmt.Errorf("COMMAND did not list the store's commands: %.200q", reply.Text())
	}
	for _, c := range t.all {
		c.eagerConsumers = t.byName["waitaof"] != nil // both came with 7.2
	}
	// Stores before 7.0 list no subcommands.
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(rules)), slices.Sorted(maps.Keys(refusals)), scriptCommands) {
		t.addSub(name)
	}
	return t, nil
}

func (t *Table) add(info resp.Reply) *Command {
	fields := info.List()
	for len(fields) < 10 {
		fields = append(fields, resp.Reply("*0\r\n"))
	}
	c := &Command{Name: strings.ToLower(string(fields[0].Text())), arity: int(fields[1].Int())}
	flags := fields[2].Leaves(nil)
	has := func(flag string) bool {
		return slices.ContainsFunc(flags, func(f []byte) bool { return string(f) == flag })
	}
	c.keys = keySpecs(fields, has("movablekeys"))
	c.StoreWrites = has("write")
	c.Waits = has("blocking") || c.Name == "xread" || c.Name == "wait" // stores before 7.2 flag fewer
	c.classify(has("readonly"))
	t.register(c)
	for info := range fields[9].Items().All() {
		c.adopt(t.add(info))
	}
	return c
}

func (t *Table) addSub(name string) {
	parent, sub, ok := strings.Cut(name, "|")
	if p := t.byName[parent]; ok && p != nil && p.subs[sub] == nil {
		c := &Command{Name: name, arity: p.arity, keys: p.keys, StoreWrites: p.StoreWrites || rules[name] != nil}
		c.classify(false)
		t.register(c)
		p.adopt(c)
		if c.Kind == Write && p.Rule == byValue {
			// Each subcommand that writes has a rule, which leaves HELP.
			p.Kind, p.Rule, p.StoreWrites = Own, nil, false
		}
	}
}

func (t *Table) register(c *Command) {
	c.Index = len(t.all)
	t.all = append(t.all, c)
}

func (c *Command) adopt(sub *Command) {
	if c.subs == nil {
		c.subs = map[string]*Command{}
	}
	_, name, _ := strings.Cut(sub.Name, "|")
	c.subs[name] = sub
}

func (c *Command) classify(readonly bool) {
	c.Rule, c.Reason = rules[c.Name], refusals[c.Name]
	parent, _, _ := strings.Cut(c.Name, "|")
	switch {
	case c.Reason != "":
		c.Kind = Refused
	case c.Rule != nil:
		c.Kind = Write
	case !c.StoreWrites:
		if readonly && !c.Waits || slices.Contains(stateless, parent) {
			c.Kind = Read
		}
	case c.Waits:
		c.Kind, c.Reason = Refused, "it writes and blocks, and the sidecar has no rule for it"
	case len(c.keys) == 0 || slices.ContainsFunc(c.keys, func(s keySpec) bool { return s.unknown }):
		c.Kind, c.Reason = Refused, "the store does not say which keys it writes"
	default:
		c.Kind, c.Rule = Write, byValue
	}
}

var scriptCommands = []string{"script|load", "script|exists", "script|flush", "script|kill"}

// stateless are the commands that are safe to share though the store does not flag them as reads.
var stateless = []string{"ping", "echo", "time", "info", "command", "lastsave", "role", "pubsub", "script"}

// All returns every command and subcommand.
func (t *Table) All() []*Command { return t.all }

// Named returns the command with a Name, or nil.
func (t *Table) Named(name string) *Command {
	parent, sub, ok := strings.Cut(name, "|")
	c := t.byName[parent]
	if ok && c != nil {
		return c.subs[sub]
	}
	return c
}

// Lookup returns the command that args call, or nil.
func (t *Table) Lookup(args [][]byte) *Command {
	c := lookup(t.byName, args[0])
	if c != nil && c.subs != nil && len(args) > 1 {
		if sub := lookup(c.subs, args[1]); sub != nil {
			return sub
		}
	}
	return c
}

// Is reports whether args call c. It is quicker than Lookup.
func (c *Command) Is(args [][]byte) bool { return c.subs == nil && resp.Is(args[0], c.Name) }

func lookup(commands map[string]*Command, name []byte) *Command {
	var lower [64]byte
	if len(name) > len(lower) {
		return nil
	}
	for i, c := range name {
		if lower[i] = c; c-'A' < 26 {
			lower[i] += 'a' - 'A'
		}
	}
	return commands[string(lower[:len(name)])]
}
