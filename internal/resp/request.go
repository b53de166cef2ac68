package resp

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
)

// Limits on a request, which are Redis's own defaults.
const (
	MaxBulk    = 512 << 20
	MaxRequest = 1 << 30
	maxInline  = 64 << 10
)

// A ProtocolError is a request that cannot be read. The connection must end.
type ProtocolError string

func (e ProtocolError) Error() string { return "Protocol error: " + string(e) }

// A Request is one command. Its slices alias the input, or the Parser.
type Request struct {
	Args [][]byte
	// Raw is the command as an array of bulk strings.
	Raw []byte
}

// A Parser reads requests. It remembers how far it got, so a large request that
// arrives in pieces is scanned twice at most. The zero Parser is ready.
type Parser struct {
	Request
	// The next argument starts at offset, and owed are still to come.
	offset, owed int
	need         int
}

// Need returns how long the incomplete request is known to be.
func (p *Parser) Need() int { return p.need }

// Parse reads the request that starts b into p.Request, and returns its length,
// or 0 if it is not all there. After 0, the next call must get the same bytes
// and more. An empty request has no Args.
func (p *Parser) Parse(b []byte) (int, error) {
	if len(b) == 0 || len(b) < p.need {
		return 0, nil
	}
	if p.Args = p.Args[:0]; cap(p.Args) > 4096 {
		p.Args = nil
	}
	if b[0] != '*' {
		return p.inline(b)
	}
	at, owed, resumed := p.offset, p.owed, p.owed > 0
	if !resumed {
		n, end, ok := header(b, 0)
		switch {
		case end == 0 && len(b) > maxInline:
			return 0, ProtocolError("too big mbulk count string")
		case end == 0:
			return 0, nil
		case !ok || n > math.MaxInt32:
			return 0, ProtocolError("invalid multibulk length")
		}
		at, owed = end, int(n)
	}
	for ; owed > 0; owed-- {
		n, start, ok := header(b, at)
		end := start + int(n)
		switch {
		case start == 0 && len(b)-at > maxInline:
			return 0, ProtocolError("too big bulk count string")
		case start == 0:
			p.offset, p.owed, p.need = at, owed, 0
			return 0, nil
		case b[at] != '$':
			return 0, ProtocolError(fmt.Sprintf("expected '$', got '%s'", b[at:at+1]))
		case !ok || n < 0 || n > MaxBulk:
			return 0, ProtocolError("invalid bulk length")
		case end > MaxRequest:
			return 0, ProtocolError("the request is larger than 1 GiB")
		case end+2 > len(b):
			p.offset, p.owed, p.need = at, owed, end+2
			return 0, nil
		case b[end] != '\r' || b[end+1] != '\n':
			return 0, ProtocolError("invalid CRLF in request")
		}
		if !resumed {
			p.Args = append(p.Args, b[start:end:end])
		}
		at = end + 2
	}
	p.offset, p.owed, p.need = 0, 0, 0
	if resumed {
		return p.Parse(b)
	}
	p.Raw = b[:at]
	return at, nil
}

// header reads the number on the line at b[at]. end is 0 if the line is incomplete.
func header(b []byte, at int) (n int64, end int, ok bool) {
	// Nearly all are a few digits.
	for i := at + 1; i+1 < len(b) && i < at+8; i++ {
		if digit := b[i] - '0'; digit <= 9 && (n > 0 || i == at+1) {
			n = n*10 + int64(digit)
			continue
		}
		if b[i] == '\r' && b[i+1] == '\n' && i > at+1 {
			return n, i + 2, true
		}
		break
	}
	i := bytes.IndexByte(b[at:], '\r')
	if i < 0 || at+i+1 == len(b) {
		return 0, 0, false
	}
	n, ok = ParseInt(b[min(at+1, at+i) : at+i])
	return n, at + i + 2, ok && b[at+i+1] == '\n'
}

func (p *Parser) inline(b []byte) (int, error) {
	end := bytes.IndexByte(b, '\n')
	if end < 0 {
		if len(b) > maxInline {
			return 0, ProtocolError("too big inline request")
		}
		return 0, nil
	}
	for line := b[:end]; ; {
		if line = bytes.TrimLeft(line, spaces); len(line) == 0 || line[0] == 0 {
			break
		}
		word, rest, ok := cutWord(line)
		if !ok {
			return 0, ProtocolError("unbalanced quotes in request")
		}
		p.Args, line = append(p.Args, word), rest
	}
	p.Raw = AppendCommand(nil, p.Args...)
	return end + 1, nil
}

const spaces = " \t\r\n\v\f"

var escapes = map[byte]byte{'n': '\n', 'r': '\r', 't': '\t', 'b': '\b', 'a': '\a'}

// cutWord takes one word of an inline command, which may end in a quoted part.
func cutWord(line []byte) (word, rest []byte, ok bool) {
	i := bytes.IndexAny(line, " \t\r\x00\"'")
	if i < 0 {
		return line, nil, true
	}
	quote := line[i]
	if quote != '"' && quote != '\'' {
		return line[:i], line[i:], true
	}
	word = append([]byte{}, line[:i]...)
	for rest = line[i+1:]; len(rest) > 0; rest = rest[1:] {
		c := rest[0]
		switch {
		case c == quote:
			return word, rest[1:], len(rest) == 1 || bytes.IndexByte([]byte(spaces), rest[1]) >= 0
		case c != '\\' || len(rest) == 1 || quote == '\'' && rest[1] != quote:
		case rest[1] == 'x' && len(rest) > 3 && isHex(rest[2:4]):
			n, _ := strconv.ParseUint(string(rest[2:4]), 16, 8)
			c, rest = byte(n), rest[3:]
		default:
			if c, rest = rest[1], rest[1:]; escapes[c] != 0 {
				c = escapes[c]
			}
		}
		word = append(word, c)
	}
	return nil, nil, false
}

func isHex(b []byte) bool { return len(bytes.Trim(b, "0123456789abcdefABCDEF")) == 0 }

// Split returns the arguments of a Raw request, reusing args.
func Split(args [][]byte, raw []byte) [][]byte {
	args = args[:0]
	for _, at, _ := header(raw, 0); at < len(raw); {
		n, start, _ := header(raw, at)
		at = start + int(n)
		args = append(args, raw[start:at:at])
		at += 2
	}
	return args
}

// Is reports whether an argument is a word, in any letter case. The word is in lower case.
func Is(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, c := range arg {
		if c-'A' < 26 {
			c += 'a' - 'A'
		}
		if c != word[i] {
			return false
		}
	}
	return true
}

// Find returns the index of the first argument from one on that is any of the words, or 0.
func Find(args [][]byte, from int, words ...string) int {
	for i := from; i < len(args); i++ {
		for _, word := range words {
			if Is(args[i], word) {
				return i
			}
		}
	}
	return 0
}
