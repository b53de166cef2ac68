package script

import (
	"regexp"
	"strings"
)

// token matches Lua's comments, strings and names, and any other character.
var token = regexp.MustCompile(`(?s)(?:--)?(?:\[\[.*?\]\]|\[=\[.*?\]=\]|\[==\[.*?\]==\]|\[===\[.*?\]===\])` +
	`|--[^\r\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|\S`)

var (
	word    = regexp.MustCompile(`^[A-Za-z][\w.-]{1,31}$`)
	lineEnd = regexp.MustCompile(`\r\n|\n\r|\r|\n`)
)

func isWord(s string) bool { return word.MatchString(s) }

// A source is what the wrapper needs to know of the user's code.
type source struct {
	// text is the code with its tail calls to the store made ordinary ones.
	text     string
	lineEnds int
	names    map[string]bool
	// words are the string literals that could name a command.
	words map[string]bool
}

func scan(code string) source {
	// The line end that the wrapper adds must not join one that the code ends with.
	code += " "
	s := source{names: map[string]bool{}, words: map[string]bool{}, lineEnds: len(lineEnd.FindAllStringIndex(code, -1))}
	var tokens []string
	var starts []int
	for _, at := range token.FindAllStringIndex(code, -1) {
		t := code[at[0]:at[1]]
		if strings.HasPrefix(t, "--") {
			continue
		}
		tokens, starts = append(tokens, t), append(starts, at[0])
		if s.names[t] = true; (t[0] == '"' || t[0] == '\'') && len(t) > 2 && isWord(t[1:len(t)-1]) {
			s.words[t[1:len(t)-1]] = true
		}
	}
	// A tail call to the wrapper would drop the frame whose line an error names.
	var text strings.Builder
	copied, aliases := 0, map[string]bool{}
	for i := 1; i+3 < len(tokens); i++ {
		direct := (tokens[i] == "redis" || tokens[i] == "server") && tokens[i+1] == "." && tokens[i+2] == "call"
		switch {
		case direct && i > 1 && tokens[i-1] == "=" && tokens[i+3] != "(":
			aliases[tokens[i-2]] = true
		case tokens[i-1] == "return" && (direct && isLastCall(tokens[i+3:]) || aliases[tokens[i]] && isLastCall(tokens[i+1:])):
			text.WriteString(code[copied:starts[i]] + "nil or ")
			copied = starts[i]
		}
	}
	s.text = text.String() + code[copied:]
	return s
}

// isLastCall reports whether tokens start with arguments that end an expression.
func isLastCall(tokens []string) bool {
	depth := 0
	for i, t := range tokens {
		if t == "(" {
			depth++
		} else if t == ")" {
			depth--
		}
		if depth == 0 {
			return i > 0 && (i+1 == len(tokens) || !strings.ContainsAny(tokens[i+1][:1], `:.([{"'`))
		}
	}
	return false
}
