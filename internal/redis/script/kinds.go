package script

import (
	"fmt"
	"slices"
	"strings"

	"github.com/outrigger/outrigger/internal/redis/command"
)

// A kind is how the wrapper treats a command. The wrapper compares kinds, so their order matters.
type kind int

const (
	// These have one key, their first argument. creates may create it while writing part of it.
	readsKey kind = iota
	writesKey
	creates

	// These may have a key in any argument, or for pairs in every other. writesAny is safe for every command.
	readsAny
	pairs
	createsSecond
	writesAny

	// These have no keys.
	publishes
	selects
	lists
	refused

	// A command's code is its kind, plus a multiple of kinds that names its probes.
	kinds
)

var kindsByName = map[string]kind{
	"keys": lists, "scan": lists, "dbsize": lists, "randomkey": lists,
	"select": selects, "publish": publishes, "spublish": publishes, "mset": pairs, "msetnx": pairs,
	"xgroup": createsSecond,
}

func kindOf(c *command.Command) kind {
	if k, ok := kindsByName[c.Name]; ok {
		return k
	}
	switch {
	case c.Kind == command.Refused && c.StoreWrites, c.Kind == command.Write && c.Rule.Wipes != nil:
		return refused
	case c.Kind == command.Read && c.SingleKey():
		return readsKey
	case c.Kind == command.Read:
		return readsAny
	case c.Kind != command.Write:
		return writesAny
	case c.Rule.Creates == 2:
		return createsSecond
	case !c.SingleKey():
		return writesAny
	case c.Rule.Creates == 1:
		return creates
	}
	return writesKey
}

// A spec gives the code of a command that the source spells out, as a Lua expression.
type spec struct{ Spelling, Lua string }

// probes are the arguments of the wrapper's probe function, before and after a command.
type probes struct {
	Code      int
	Pre, Post string
}

// Has reports whether the script may call a command of a kind.
func (p *parts) Has(k kind) bool { return p.has[k] }

// code returns a command's code, and notes what the wrapper needs for it.
func (p *parts) code(c *command.Command) int {
	k := kindOf(c)
	if c.Kind != command.Write && k == writesAny && !p.mayWrite(c) {
		k = readsAny
	}
	if p.has[k] = true; c.Kind != command.Write {
		return int(k)
	}
	wanted := probes{Pre: p.probe(c.Rule.Pre), Post: p.probe(c.Rule.Post)}
	if wanted == (probes{}) {
		return int(k)
	}
	i := slices.IndexFunc(p.Probes, func(have probes) bool { return have.Pre == wanted.Pre && have.Post == wanted.Post })
	if i < 0 {
		i = len(p.Probes)
		wanted.Code = (i + 1) * int(kinds)
		p.Probes = append(p.Probes, wanted)
	}
	return int(k) + p.Probes[i].Code
}

// mayWrite reports whether a command, or one of its subcommands, writes.
func (p *parts) mayWrite(c *command.Command) bool {
	return c.StoreWrites || slices.ContainsFunc(p.Commands.All(), func(sub *command.Command) bool {
		return sub.Kind == command.Write && strings.HasPrefix(sub.Name, c.Name) && strings.HasPrefix(sub.Name[len(c.Name):], "|")
	})
}

func (p *parts) addSpec(spelling string, c *command.Command) {
	code := p.code(c)
	lua := fmt.Sprint(code)
	if code >= int(kinds) && c.Rule.Pre == nil {
		// Leave the short way open to the calls that need no probe. In the wrapper, b is argument 3.
		switch post := c.Rule.Post; {
		case post.Volatile:
			lua = fmt.Sprintf("(timed and %d or %d)", code, code%int(kinds))
		case post.Words != nil && post.From >= 3:
			lua = fmt.Sprintf("(b and %d or %d)", code, code%int(kinds))
		case post.Words == nil && post.SetsDeadline():
			p.setsDeadlines = true
		}
	}
	p.Specs = append(p.Specs, spec{spelling, lua})
}

// catalogue lists the code of every command, for a script that computes their names.
func (p *parts) catalogue() string {
	var text strings.Builder
	for _, c := range p.Commands.All() {
		if word.MatchString(c.Name) {
			fmt.Fprintf(&text, " %s=%d", c.Name, p.code(c))
		}
	}
	return text.String()
}

func (p *parts) probe(probe *command.Probe) string {
	if probe == nil || probe.Command == command.ReadFieldExpiry && p.Commands.Named("hpexpiretime") == nil {
		return ""
	}
	words := "false"
	if probe.Words != nil {
		words = "' " + strings.Join(probe.Words, " ") + " '"
	}
	return fmt.Sprintf("'%s',%d,%d,%s,%t", probe.Command, probe.Form, probe.From, words, probe.Volatile)
}
