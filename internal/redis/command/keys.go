package command

import (
	"slices"
	"strings"

	"github.com/outrigger/outrigger/internal/resp"
)

// A keySpec is one of a store's descriptions of where a command's keys are.
type keySpec struct {
	written, unknown bool
	// The search begins at index, or after keyword, looked for from index.
	index   int
	keyword string
	// Either the keys run to last, which counts from the end if negative, and
	// take one part in limit of the arguments...
	last, limit int
	// ...or the argument at countAt says how many start at first.
	counted        bool
	countAt, first int
	step           int
}

// keySpecs reads the specs from a command's entry in COMMAND.
func keySpecs(fields []resp.Reply, movable bool) (specs []keySpec) {
	for spec := range fields[8].Items().All() {
		begin, find := spec.Field("begin_search"), spec.Field("find_keys")
		number := func(of resp.Reply, name string) int { return int(of.Field("spec").Field(name).Int()) }
		specs = append(specs, keySpec{
			written: !slices.ContainsFunc(spec.Field("flags").Leaves(nil), func(f []byte) bool { return resp.Is(f, "ro") }),
			unknown: string(begin.Field("type").Text()) == "unknown" || string(find.Field("type").Text()) == "unknown",
			index:   number(begin, "index") + number(begin, "startfrom"),
			keyword: strings.ToLower(string(begin.Field("spec").Field("keyword").Text())),
			last:    number(find, "lastkey"), limit: number(find, "limit"),
			counted: string(find.Field("type").Text()) == "keynum",
			countAt: number(find, "keynumidx"), first: number(find, "firstkey"), step: number(find, "keystep"),
		})
	}
	// Stores before 7.0 give only a range.
	if first, last := int(fields[3].Int()), int(fields[4].Int()); len(specs) == 0 && first > 0 {
		if last > 0 {
			last -= first
		}
		specs = append(specs, keySpec{written: true, unknown: movable, index: first, last: last, step: int(fields[5].Int())})
	}
	return specs
}

func (s *keySpec) each(args [][]byte, visit func(key []byte)) {
	first := s.index
	if s.keyword != "" {
		if first < 0 {
			first = 1
		}
		if first = resp.Find(args, first, s.keyword) + 1; first == 1 {
			return
		}
	}
	last, step := first+s.last, max(s.step, 1)
	switch {
	case first < 1:
		return
	case s.counted:
		first, last = first+s.first, first+s.first+(count(args, first+s.countAt)-1)*step
	case s.last < 0 && s.limit > 1:
		last = first + (len(args)-first)/s.limit + s.last
	case s.last < 0:
		last = len(args) + s.last
	}
	for i := first; i <= min(last, len(args)-1); i += step {
		visit(args[i])
	}
}

// count reads a number of arguments, which may be anything that a client sent.
func count(args [][]byte, at int) int {
	if at >= len(args) {
		return 0
	}
	n, _ := resp.ParseInt(args[at])
	return int(max(min(n, int64(len(args))), 0))
}

// A Keys function calls visit with each key that a command may write.
type Keys func(db uint32, args [][]byte, visit func(db uint32, key []byte))

// WrittenKeys calls visit with each key that a Write may change.
func (c *Command) WrittenKeys(db uint32, args [][]byte, visit func(db uint32, key []byte)) {
	if c.Rule.keys != nil {
		c.Rule.keys(db, args, visit)
		return
	}
	for i := range c.keys {
		if s := &c.keys[i]; s.written {
			s.each(args, func(key []byte) { visit(db, key) })
		}
	}
}

// NamesInternalKey reports whether a request would read or write one of the sidecar's keys.
func (c *Command) NamesInternalKey(args [][]byte) (found bool) {
	for i := range c.keys {
		c.keys[i].each(args, func(key []byte) { found = found || IsInternal(key) })
	}
	if c.Kind == Write && c.Fits(args) {
		c.WrittenKeys(0, args, func(_ uint32, key []byte) { found = found || IsInternal(key) })
	}
	return found
}

func keyAt(at ...int) Keys {
	return func(db uint32, args [][]byte, visit func(uint32, []byte)) {
		for _, i := range at {
			if i < len(args) {
				visit(db, args[i])
			}
		}
	}
}

var (
	firstKey = keyAt(1)
	noKeys   = keyAt()
)

// keysCounted has a number at an index, and then that many keys.
func keysCounted(at int) Keys {
	spec := keySpec{index: at, counted: true, first: 1}
	return func(db uint32, args [][]byte, visit func(uint32, []byte)) {
		spec.each(args, func(key []byte) { visit(db, key) })
	}
}

// keyAfter has the key after one of some words, looked for from an index.
func keyAfter(from int, words []string, operands map[string]int) Keys {
	return func(db uint32, args [][]byte, visit func(uint32, []byte)) {
		var key []byte
		for i := from; i+1 < len(args); i++ {
			word := strings.ToLower(string(args[i]))
			if slices.Contains(words, word) {
				i++
				key = args[i]
			}
			i += operands[word]
		}
		if key != nil {
			visit(db, key)
		}
	}
}

// database reads the number of a database.
func database(arg []byte) uint32 {
	n, _ := resp.ParseInt(arg)
	return uint32(max(min(n, 1<<31), 0))
}

// SingleKey reports whether the command's only key is its first argument.
func (c *Command) SingleKey() bool {
	return len(c.keys) == 1 && c.keys[0].index == 1 && c.keys[0].keyword == "" && !c.keys[0].counted && c.keys[0].last == 0
}
