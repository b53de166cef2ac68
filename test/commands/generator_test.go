package commands

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
	"github.com/outrigger/outrigger/internal/redis/command"
)

// A request is one command as it is sent.
type request []string

func (r request) String() string { return fmt.Sprintf("%.60q", []string(r)) }

func (r request) loose() bool {
	return slices.ContainsFunc(r, func(arg string) bool { return strings.HasPrefix(arg, "loose:") })
}

// A generator makes random requests for one store.
type generator struct {
	*rand.Rand
	table    *command.Table
	families [][]string
	pools    map[string][]string
	keys     []string
	// lastID is the highest number in the stream ids so far.
	lastID int
	// edit, if set, may change a command, or drop it by returning nil.
	edit func(request) request
}

// newGenerator uses the commands that all the tables have. It needs a store that it may write to.
func newGenerator(t *testing.T, seed uint64, scratch *testbed.Store, tables ...*command.Table) *generator {
	t.Helper()
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), table: tables[0], pools: maps.Clone(pools)}
	for _, family := range slices.Sorted(maps.Keys(writes)) {
		lines := slices.DeleteFunc(slices.Clone(writes[family]), func(line string) bool {
			return slices.ContainsFunc(tables, func(table *command.Table) bool { return lookup(table, strings.Fields(line)) == nil })
		})
		if len(lines) > 0 {
			g.families = append(g.families, lines)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(keyPools)) {
		g.keys = append(g.keys, keyPools[name]...)
	}
	c := dial(t, scratch.Addr)
	for _, write := range []string{"SET k v", "RPUSH k a b", "HSET k a 1", "ZADD k 1 a", "SADD k a"} {
		replies := c.exchange(strings.Fields(write), request{"DUMP", "k"}, request{"DEL", "k"})
		g.pools["payload"] = append(g.pools["payload"], string(replies[1].Text()))
	}
	replies := c.exchange(request{"FUNCTION", "LOAD", pools["library"][2]}, request{"FUNCTION", "DUMP"}, request{"FUNCTION", "FLUSH"})
	g.pools["libraries"] = []string{string(replies[1].Text())}
	return g
}

func tableOf(t *testing.T, store *testbed.Store) *command.Table {
	t.Helper()
	table, err := command.NewTable(dial(t, store.Addr).exchange(request{"COMMAND"})[0])
	require.NoError(t, err)
	return table
}

func lookup(table *command.Table, r request) *command.Command {
	args := [][]byte{[]byte(r[0])}
	if len(r) > 1 {
		args = append(args, []byte(r[1]))
	}
	return table.Lookup(args)
}

func (g *generator) pick(words []string) string { return words[g.IntN(len(words))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// word draws from a pool. A deadline is long past or hours away, and no two are near each other.
func (g *generator) word(pool string) string {
	const year2100 = 4102444800
	if keys := keyPools[pool]; keys != nil && !g.oneIn(25) {
		return g.pick(keys)
	} else if keys != nil || pool == "key" {
		return g.pick(g.keys)
	}
	later := 10_000 + g.IntN(900_000_000)
	if when, ok := map[string]int{"seconds": later, "millis": later*1000 + 7, "at": year2100 + later, "atMillis": (year2100+later)*1000 + 7}[pool]; ok {
		if !g.oneIn(10) {
			return strconv.Itoa(when)
		}
		return map[bool]string{true: "1000", false: "-5"}[when > year2100 && pool != "millis"]
	}
	switch pool {
	case "unique":
		return strconv.FormatUint(g.Uint64(), 36)
	case "nextID":
		g.lastID++
		return fmt.Sprintf("%d-%d", g.lastID/2, g.lastID%2)
	case "id":
		n := max(g.lastID-g.IntN(6), 0)
		if g.oneIn(5) {
			return strconv.Itoa(n / 2)
		}
		return fmt.Sprintf("%d-%d", n/2, n%2)
	}
	return g.pick(g.pools[pool])
}

var token = regexp.MustCompile(`#\{|[][(){}|]|[^][(){}|\s]+`)

// expand makes a request from a line of syntax.
func (g *generator) expand(line string) request { return g.sequence(token.FindAllString(line, -1)) }

func (g *generator) sequence(tokens []string) (r request) {
	for len(tokens) > 0 {
		first := tokens[0]
		var choices [][]string
		choices, tokens = group(tokens)
		switch first {
		case "[", "(":
			if first == "(" || g.oneIn(2) {
				r = append(r, g.sequence(choices[g.IntN(len(choices))])...)
			}
		case "{", "#{":
			n := 1 + g.IntN(3)
			if first == "#{" {
				r = append(r, strconv.Itoa(n))
			}
			for range n {
				r = append(r, g.sequence(choices[0])...)
			}
		default:
			if pool, ok := strings.CutPrefix(first, "$"); ok {
				r = append(r, g.word(pool))
			} else if g.oneIn(4) && first == strings.ToUpper(first) {
				r = append(r, strings.ToLower(first))
			} else {
				r = append(r, first)
			}
		}
	}
	return r
}

// group takes the first word or bracket, and returns the choices inside a bracket.
func group(tokens []string) (choices [][]string, rest []string) {
	depth, start := 0, 1
	for i, t := range tokens {
		switch t {
		case "[", "(", "{", "#{":
			depth++
		case "]", ")", "}":
			depth--
		}
		if i > 0 && (depth == 0 || depth == 1 && t == "|") {
			choices, start = append(choices, tokens[start:i]), i+1
		}
		if depth == 0 {
			return choices, tokens[i+1:]
		}
	}
	panic(fmt.Sprintf("a bracket is not closed in %q", tokens))
}

// spoil makes a mistake in the arguments.
func (g *generator) spoil(r request) request {
	if len(r) == 1 {
		return append(r, g.pick(junk))
	}
	switch at := 1 + g.IntN(len(r)-1); g.IntN(4) {
	case 0:
		return r[:at]
	case 1:
		return slices.Delete(r, at, at+1)
	case 2:
		return slices.Insert(r, at+1, g.pick(junk))
	default:
		r[at] = g.pick(junk)
		return r
	}
}

const (
	inLua     = "return redis.pcall(unpack(ARGV))"
	inLuaRESP = "redis.setresp(3) return redis.pcall(unpack(ARGV))"
)

// next makes a request from one of some lines. In a transaction none blocks.
func (g *generator) next(lines []string, inMulti bool) request {
	for {
		switch g.IntN(10) {
		case 0:
			lines = g.families[g.IntN(len(g.families))]
		case 1:
			lines = reads
		}
		r := g.expand(g.pick(lines))
		c := lookup(g.table, r)
		if c == nil || c.Rule != nil && c.Rule.Wipes != nil && !g.oneIn(10) {
			continue
		}
		if g.edit != nil {
			if r = g.edit(r); r == nil {
				continue
			}
		}
		scripted := g.oneIn(6) && (c.Rule == nil || c.Rule.Wipes == nil && !strings.HasPrefix(c.Name, "function"))
		mayBlock := c.Rule != nil && c.Rule.Blocks != nil && !inMulti && !scripted
		if g.oneIn(12) && !mayBlock && !r.loose() {
			r = g.spoil(r)
		}
		if scripted {
			return append(request{"EVAL", g.pick([]string{inLua, inLua, inLuaRESP}), "0"}, r...)
		}
		return r
	}
}

// pipeline makes some requests, mostly of one family so that they build on each other.
func (g *generator) pipeline() (requests []request) {
	// A family comes up in proportion to its size.
	line := g.pick(slices.Concat(g.families...))
	lines := g.families[slices.IndexFunc(g.families, func(lines []string) bool { return slices.Contains(lines, line) })]
	for n := 1 + g.IntN(30); len(requests) < n; {
		switch g.IntN(60) {
		case 0:
			requests = append(requests, request{"SELECT", g.word("db")})
		case 1:
			requests = append(requests, request{"HELLO", g.pick([]string{"2", "3"})})
		case 2, 3, 4, 5, 6:
			requests = append(requests, request{"MULTI"})
			for range g.IntN(6) {
				if g.oneIn(30) {
					requests = append(requests, request{"SELECT", g.word("db")})
				}
				requests = append(requests, g.next(lines, true))
			}
			requests = append(requests, request{g.pick([]string{"EXEC", "EXEC", "EXEC", "EXEC", "DISCARD"})})
		default:
			requests = append(requests, g.next(lines, false))
		}
	}
	return requests
}

func TestEveryWriteHasAGenerator(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, options testbed.StoreOptions) {
		table, generated := tableOf(t, testbedtest.Store(t, options)), map[*command.Command]bool{}
		for _, lines := range writes {
			for _, line := range lines {
				generated[lookup(table, strings.Fields(line))] = true
			}
		}
		for _, c := range table.All() {
			require.True(t, c.Kind != command.Write || generated[c], "%s has no line in writes", c.Name)
		}
	})
}
