// Package resp reads and writes the Redis protocol, versions 2 and 3, without
// copying what it reads.
package resp

import (
	"bytes"
	"errors"
)

// ErrReply reports bytes from a store that are not RESP.
var ErrReply = errors.New("the store's reply is not valid RESP")

// A Scanner finds where a reply ends. It remembers how far it got, so a large
// reply that arrives in pieces is scanned once. The zero Scanner is ready.
type Scanner struct {
	offset int
	// owed is the number of values still to be scanned.
	owed int
}

// Scan returns the length of the reply that starts b, or 0 if it is not all
// there. After 0, the next call must get the same bytes and more.
func (s *Scanner) Scan(b []byte) (int, error) {
	at, owed := s.offset, max(s.owed, 1)
	for owed > 0 {
		end := lineEnd(b, at)
		if end < 0 {
			break
		}
		switch kind := b[at]; kind {
		case '+', '-', ':', '_', ',', '#', '(':
		case '$', '!', '=', '*', '~', '>', '%', '|':
			n, ok := ParseInt(b[at+1 : max(end-2, at+1)])
			if !ok || n < -1 || n > 1<<40 {
				return 0, ErrReply
			}
			switch {
			case n < 0:
			case kind == '%':
				owed += 2 * int(n)
			case kind == '|':
				owed += 2*int(n) + 1
			case kind == '*' || kind == '~' || kind == '>':
				owed += int(n)
			default:
				if end += int(n) + 2; end > len(b) {
					s.offset, s.owed = at, owed
					return 0, nil
				}
			}
		default:
			return 0, ErrReply
		}
		at = end
		owed--
	}
	if owed > 0 {
		s.offset, s.owed = at, owed
		return 0, nil
	}
	*s = Scanner{}
	return at, nil
}

// lineEnd returns the index after the next newline, or -1. Most lines are too
// short for IndexByte to pay.
func lineEnd(b []byte, at int) int {
	for near := min(at+8, len(b)); at < near; at++ {
		if b[at] == '\n' {
			return at + 1
		}
	}
	if i := bytes.IndexByte(b[at:], '\n'); i >= 0 {
		return at + i + 1
	}
	return -1
}

// ParseInt reads a number as strictly as Redis does: no plus sign, leading zero or space.
func ParseInt(b []byte) (int64, bool) {
	negative := len(b) > 1 && b[0] == '-'
	if negative {
		b = b[1:]
	}
	if len(b) == 0 || len(b) > 19 || b[0] == '0' && (negative || len(b) > 1) {
		return 0, false
	}
	var n uint64
	for _, c := range b {
		if c -= '0'; c > 9 {
			return 0, false
		}
		n = n*10 + uint64(c)
	}
	if negative {
		return -int64(n), n <= 1<<63
	}
	return int64(n), n < 1<<63
}
