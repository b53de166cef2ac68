package script

import (
	"regexp"
	"slices"
	"strings"
)

var (
	word    = regexp.MustCompile(`^[A-Za-z][\w.-]{0,63}$`)
	lineEnd = regexp.MustCompile(`\r\n|\n\r|\r|\n`)
)

// A source is what the wrapper needs to know of the user's code.
type source struct {
	code     string
	lineEnds int
	// broken code cannot compile, and could close the function that is put around it.
	broken bool
	// reopens says that it closes a block it did not open, and then opens another.
	reopens bool
	// escapes says that it may reach the globals by another way than their names.
	escapes bool
	// metatables says that it names setmetatable.
	metatables bool
	// server says that it uses Valkey's name for the redis table.
	server bool
	// fields are those that it takes from that table. If whole, it may take any.
	fields map[string]bool
	whole  bool
	// commands are those that it calls by a literal name. If dynamic, it may call any.
	commands map[string]bool
	dynamic  bool
	// calls are where it calls those. If aliased, it gives redis.call another name.
	calls   []call
	aliased bool

	tokens []token
	// tailCalls are the offsets of calls to the store that follow a return.
	tailCalls []int
}

// escapeNames are the globals that lead to the others, or let code run after the script's end.
var escapeNames = []string{"_G", "getfenv", "setfenv", "loadstring", "load", "newproxy"}

func scan(code string) source {
	// The line end that the wrapper adds must not join one that the code ends with.
	code += " "
	tokens, closed := lex(code)
	last, least := depths(tokens)
	s := source{
		code: code, tokens: tokens, broken: !closed || last != 0 || least < 0, reopens: least < last && least < 0,
		lineEnds: len(lineEnd.FindAllStringIndex(code, -1)),
		fields:   map[string]bool{}, commands: map[string]bool{},
	}
	aliases := map[string]bool{}
	for i, t := range tokens {
		switch {
		case s.at(i-1) == "." || s.at(i-1) == ":":
		case t.text == "redis" || t.text == "server":
			s.server = s.server || t.text == "server"
			s.noteUse(i, aliases)
		case t.text == "setmetatable":
			s.metatables = true
		case aliases[t.text]:
			s.noteCall(i, i+1)
		case slices.Contains(escapeNames, t.text):
			s.escapes, s.server, s.whole = true, true, true
		}
	}
	s.dynamic, s.aliased = s.dynamic || s.whole, len(aliases) > 0
	return s
}

// withoutTailCalls returns the code with its tail calls to the store made ordinary
// ones. A tail call to the wrapper would drop the frame whose line an error names.
func (s *source) withoutTailCalls() string {
	var text strings.Builder
	copied := 0
	for _, at := range s.tailCalls {
		text.WriteString(s.code[copied:at] + " nil or ")
		copied = at
	}
	return text.String() + s.code[copied:]
}

// at returns the text of a token, or "" past either end.
func (s *source) at(i int) string {
	if i < 0 || i >= len(s.tokens) {
		return ""
	}
	return s.tokens[i].text
}

// noteUse takes in a mention of the redis table.
func (s *source) noteUse(i int, aliases map[string]bool) {
	field := s.at(i + 2)
	if s.at(i+1) != "." || !word.MatchString(field) {
		s.whole = true
		return
	}
	s.fields[field] = true
	switch {
	case field != "call" && field != "pcall":
	case s.at(i-3) == "local" && s.at(i-1) == "=" && !continues(s.at(i+3)):
		aliases[s.at(i-2)] = true
	default:
		s.noteCall(i, i+3)
	}
}

// noteCall takes in a mention of redis.call, or its like, that ends before the token open.
func (s *source) noteCall(start, open int) {
	literal, next := s.at(open+1), s.at(open+2)
	name := strings.Trim(literal, `"'`)
	if s.at(open) == "(" && len(name) == len(literal)-2 && word.MatchString(name) && (next == "," || next == ")") {
		s.commands[name], s.calls = true, append(s.calls, s.readCall(start, open))
	} else {
		s.dynamic = true
	}
	if s.at(start-1) != "return" || s.at(open) != "(" {
		return
	}
	for i, depth := open, 0; i < len(s.tokens); i++ {
		if s.at(i) == "(" {
			depth++
		} else if s.at(i) == ")" {
			depth--
		}
		if depth == 0 {
			if !continues(s.at(i + 1)) {
				s.tailCalls = append(s.tailCalls, s.tokens[start].at)
			}
			return
		}
	}
}

// continues reports whether a token calls or indexes what comes before it.
func continues(token string) bool { return token != "" && strings.ContainsAny(token[:1], `:.([{"'`) }

// depths returns how many blocks are open after the tokens, and the fewest that ever are.
func depths(tokens []token) (last, least int) {
	for _, t := range tokens {
		switch t.text {
		case "function", "do", "if":
			last++
		case "end":
			last--
			least = min(least, last)
		}
	}
	return last, least
}
