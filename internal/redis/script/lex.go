package script

import "strings"

// A token is a name, number, string or sign of Lua, and where it starts.
type token struct {
	text string
	at   int
}

// lex splits code as Lua 5.1 does, leaving out comments. It reports whether
// every string and comment is closed.
func lex(code string) (tokens []token, closed bool) {
	for at := 0; at < len(code); {
		rest, n := code[at:], 1
		comment := strings.HasPrefix(rest, "--")
		switch c := rest[0]; {
		case comment && opensLong(rest[2:]):
			if n = longLength(rest[2:]); n > 0 {
				n += 2
			}
		case comment:
			if n = strings.IndexAny(rest, "\r\n"); n < 0 {
				n = len(rest)
			}
		case opensLong(rest):
			n = longLength(rest)
		case c == '"' || c == '\'':
			n = quotedLength(rest)
		case inName(c):
			n = wordLength(rest)
		case strings.HasPrefix(rest, "..."):
			n = 3
		case strings.HasPrefix(rest, "..") || strings.HasPrefix(rest, "=="):
			n = 2
		}
		if n == 0 {
			return tokens, false
		}
		if !comment && rest[0] > ' ' {
			tokens = append(tokens, token{rest[:n], at})
		}
		at += n
	}
	return tokens, true
}

func inName(c byte) bool { return c == '_' || c-'0' < 10 || (c|0x20)-'a' < 26 }

// wordLength returns the length of the name or number that s starts with.
func wordLength(s string) (n int) {
	for isNumber := s[0]-'0' < 10; n < len(s) && (inName(s[n]) || isNumber && s[n] == '.'); {
		n++
	}
	return n
}

func opensLong(s string) bool {
	return strings.HasPrefix(s, "[") && strings.HasPrefix(strings.TrimLeft(s[1:], "="), "[")
}

// longLength returns the length of the [==[ string ]==] that s starts with, or 0.
func longLength(s string) int {
	level := strings.IndexByte(s[1:], '[')
	end := strings.Index(s[level+2:], "]"+s[1:1+level]+"]")
	if end < 0 {
		return 0
	}
	return end + 2*(level+2)
}

// quotedLength returns the length of the quoted string that s starts with, or 0.
func quotedLength(s string) int {
	for i := 1; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case s[0]:
			return i + 1
		}
	}
	return 0
}
