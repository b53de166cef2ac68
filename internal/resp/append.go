package resp

import (
	"strconv"
	"strings"
)

// Text is what a bulk string can be made from.
type Text interface{ ~string | ~[]byte }

// AppendArray appends the header of an array of n elements.
func AppendArray(b []byte, n int) []byte { return appendHeader(b, '*', n) }

// AppendBulk appends a bulk string.
func AppendBulk[T Text](b []byte, s T) []byte {
	return append(append(appendHeader(b, '$', len(s)), s...), '\r', '\n')
}

// AppendBulkInt appends a number as a bulk string.
func AppendBulkInt(b []byte, n int64) []byte {
	var digits [20]byte
	return AppendBulk(b, strconv.AppendInt(digits[:0], n, 10))
}

// AppendInt appends an integer reply.
func AppendInt(b []byte, n int64) []byte {
	return append(strconv.AppendInt(append(b, ':'), n, 10), '\r', '\n')
}

// AppendCommand appends a whole command.
func AppendCommand[T Text](b []byte, args ...T) []byte {
	b = AppendArray(b, len(args))
	for _, a := range args {
		b = AppendBulk(b, a)
	}
	return b
}

var oneLine = strings.NewReplacer("\r", " ", "\n", " ")

// AppendError appends an error reply. Line ends in the text become spaces, so
// that a client's words in it cannot start another reply.
func AppendError(b []byte, text string) []byte {
	return append(append(append(b, '-'), oneLine.Replace(text)...), '\r', '\n')
}

func appendHeader(b []byte, kind byte, n int) []byte {
	switch {
	case n < 10:
		return append(b, kind, '0'+byte(n), '\r', '\n')
	case n < 100:
		return append(b, kind, '0'+byte(n/10), '0'+byte(n%10), '\r', '\n')
	case n < 1000:
		return append(b, kind, '0'+byte(n/100), '0'+byte(n/10%10), '0'+byte(n%10), '\r', '\n')
	}
	return append(strconv.AppendInt(append(b, kind), int64(n), 10), '\r', '\n')
}
