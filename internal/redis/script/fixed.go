package script

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/outrigger/outrigger/internal/redis/command"
)

// A script is fixed if the arguments of all its writes follow from its source and
// the request, as in redis.call('SET', KEYS[1], ARGV[1]). It then calls the store
// itself, and records only which call was made and its reply. That more than
// halves the wrapper's cost to a small script.

// A call is a place in the source that calls the store by a literal name.
type call struct {
	// start and end are its offsets. The end is known only if it is complete.
	start, end int
	// operands are its arguments up to the first that is computed. If none is, it is complete.
	operands []operand
	complete bool
}

// An operand is a literal, or an element of KEYS or ARGV.
type operand struct {
	literal []byte
	table   string
	index   int
}

// plainInteger is spelled alike by every version of the store.
var plainInteger = regexp.MustCompile(`^(0|[1-9]\d{0,6})$`)

// readCall reads the arguments that follow the token open.
func (s *source) readCall(start, open int) call {
	c := call{start: s.tokens[start].at}
	for i := open + 1; ; i++ {
		var o operand
		switch t := s.at(i); {
		case plainInteger.MatchString(t):
			o.literal = []byte(t)
		case len(t) > 1 && (t[0] == '"' || t[0] == '\'') && !strings.Contains(t, `\`):
			o.literal = []byte(t[1 : len(t)-1])
		case s.isElement(i) && plainInteger.MatchString(s.at(i+2)):
			o.table = t
			o.index, _ = strconv.Atoi(s.at(i + 2))
			i += 3
		default:
			return c
		}
		if i++; s.at(i) != "," && s.at(i) != ")" {
			return c
		}
		if c.operands = append(c.operands, o); s.at(i) == ")" {
			c.end, c.complete = s.tokens[i].at+1, true
			return c
		}
	}
}

func isInput(name string) bool { return name == "KEYS" || name == "ARGV" }

func (s *source) isElement(i int) bool {
	return isInput(s.at(i)) && s.at(i+1) == "[" && s.at(i+3) == "]"
}

// keepsInputs reports whether the code is sure to leave KEYS, ARGV and the wrapper's names alone.
func (s *source) keepsInputs() bool {
	depth := 0
	for i, t := range s.tokens {
		switch {
		case t.text == "(" || t.text == "{":
			depth++
		case t.text == ")" || t.text == "}":
			depth--
		case t.text == "function" || strings.HasPrefix(t.text, "__"):
			// Only a function can put an assignment inside brackets.
			return false
		case !isInput(t.text) || s.at(i-1) == "#":
		case !s.isElement(i) || s.at(i+4) == "=" || s.at(i+4) == "," && depth == 0:
			return false
		}
	}
	return true
}

// fix returns the code with each write noted, if the script is fixed.
func (p *parts) fix(code *source) (text string, ok bool) {
	if code.dynamic || code.aliased || !code.keepsInputs() {
		return "", false
	}
	var out strings.Builder
	copied := 0
	for i, c := range code.calls {
		called := p.Commands.Lookup([][]byte{c.operands[0].literal})
		if called == nil {
			return "", false
		}
		k, declared := kindOf(called), len(c.operands) > 1 && c.operands[1].table == "KEYS"
		if k == readsKey && declared || k == readsAny && c.complete && len(c.operands) == 1 {
			continue
		}
		if k > creates || !declared || !c.complete || p.mayProbe(called.Rule.Pre, c) || p.mayProbe(called.Rule.Post, c) {
			return "", false
		}
		expiry := "false"
		if k == creates {
			expiry = "__timed and " + p.ExpiryOf("redis", fmt.Sprintf("KEYS[%d]", c.operands[1].index))
		}
		fmt.Fprintf(&out, "%s __note(%d,%s,%s)", code.code[copied:c.start], -1-i, expiry, code.code[c.start:c.end])
		copied = c.end
	}
	return out.String() + code.code[copied:], true
}

func (p *parts) mayProbe(probe *command.Probe, c call) bool {
	return p.probe(probe) != "" && (probe.Words == nil || len(c.operands) > probe.From)
}

// appendArgs appends the arguments that a call had in a run of the script.
func (c *call) appendArgs(args, keys, argv [][]byte) (all [][]byte, ok bool) {
	for i := range c.operands {
		o, from := &c.operands[i], argv
		if o.table == "KEYS" {
			from = keys
		}
		switch {
		case o.table == "":
			args = append(args, o.literal)
		case o.index < 1 || o.index > len(from):
			return args, false
		default:
			args = append(args, from[o.index-1])
		}
	}
	return args, c.complete
}
