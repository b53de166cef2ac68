package resp

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// parse feeds a parser one more byte at a time.
func parse(input string) (args []string, err error) {
	var p Parser
	for end := range len(input) + 1 {
		n, err := p.Parse([]byte(input[:end]))
		if err != nil || n > 0 {
			for _, arg := range p.Args {
				args = append(args, string(arg))
			}
			return args, err
		}
	}
	return nil, ProtocolError("incomplete")
}

func TestRequests(t *testing.T) {
	for input, want := range map[string][]string{
		"*3\r\n$3\r\nSET\r\n$0\r\n\r\n$12\r\na\r\n$1\r\nb\r\n*1\r\n": {"SET", "", "a\r\n$1\r\nb\r\n*1"},
		"*0\r\n":                        nil,
		"*-1\r\n":                       nil,
		"\r\n":                          nil,
		"  GET \t k\n":                  {"GET", "k"},
		`SET "a b\n\x41\"" ''` + "\r\n": {"SET", "a b\nA\"", ""},
		`SET k'it\'s \n'` + "\r\n":      {"SET", `kit's \n`},
	} {
		got, err := parse(input)
		require.NoError(t, err, "%q", input)
		assert.Equal(t, want, got, "%q", input)
	}
}

func TestBadRequests(t *testing.T) {
	for input, want := range map[string]string{
		"*x\r\n":               "invalid multibulk length",
		"*01\r\n":              "invalid multibulk length",
		"*2147483648\r\n":      "invalid multibulk length",
		"*1\r\n+OK\r\n":        "expected '$', got '+'",
		"*1\r\n$-1\r\n":        "invalid bulk length",
		"*1\r\n$03\r\nGET\r\n": "invalid bulk length",
		"*1\r\n$536870913\r\n": "invalid bulk length",
		"*1\r\n$1\r\nab\r\n":   "invalid CRLF in request",
		"GET \"k\r\n":          "unbalanced quotes in request",
		"GET \"k\"x\r\n":       "unbalanced quotes in request",
	} {
		_, err := parse(input)
		assert.Equal(t, ProtocolError(want), err, "%q", input)
	}
	_, err := new(Parser).Parse([]byte(strings.Repeat("x", maxInline+1)))
	assert.Equal(t, ProtocolError("too big inline request"), err)
}

func TestRepliesEndWhereTheyShould(t *testing.T) {
	for _, reply := range []string{
		"+OK\r\n", "-ERR no\r\n", ":-5\r\n", "$-1\r\n", "*-1\r\n", "_\r\n", "$0\r\n\r\n", "$4\r\n\r\n\r\n\r\n", ",1.5\r\n", "#t\r\n",
		"=7\r\ntxt:abc\r\n", "*0\r\n", "*2\r\n*1\r\n:1\r\n$1\r\na\r\n", "%1\r\n+k\r\n~1\r\n(12\r\n", "|1\r\n+a\r\n+b\r\n:1\r\n",
	} {
		var s Scanner
		for end := range len(reply) {
			n, err := s.Scan([]byte(reply[:end]))
			require.NoError(t, err)
			require.Zero(t, n, "%q", reply[:end])
		}
		n, err := s.Scan([]byte(reply + "+next\r\n"))
		require.NoError(t, err)
		assert.Len(t, reply, n)
	}
}

func TestAnErrorStaysOneReply(t *testing.T) {
	assert.Equal(t, "-ERR a  +OK\r\n", string(AppendError(nil, "ERR a\r\n+OK")))
}

func FuzzParseInt(f *testing.F) {
	for _, seed := range []string{"0", "-0", "+1", "01", "-9223372036854775808", "9223372036854775807", "9223372036854775808", "1 ", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		want, err := strconv.ParseInt(s, 10, 64)
		got, ok := ParseInt([]byte(s))
		if assert.Equal(t, err == nil && strconv.FormatInt(want, 10) == s, ok); ok {
			assert.Equal(t, want, got)
		}
	})
}

// What goes on to a shared connection must be exactly the arguments, or the store could read it another way.
func FuzzParse(f *testing.F) {
	f.Add([]byte("*2\r\n$3\r\nGET\r\n$1\r\nk\r\n"))
	f.Add([]byte("SET \"a\\x41\" 'b'\r\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		var p Parser
		if n, err := p.Parse(input); err == nil && n > 0 && len(p.Args) > 0 {
			assert.Equal(t, AppendCommand(nil, p.Args...), p.Raw)
			assert.Equal(t, p.Raw, AppendCommand(nil, Split(nil, p.Raw)...))
		}
	})
}
