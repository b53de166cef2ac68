package simulation

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
)

var (
	seeds = flag.Uint64("seeds", 600, "how many seeds to run")
	seed  = flag.Uint64("seed", 0, "run this seed alone, with a trace")
)

// A family is a key, the writes that it gets, and what must hold for it besides
// equal sites.
type family struct {
	key string
	ops []change.Op
	// life is how far off deadlines are, at most. With none the key gets no deadline.
	life time.Duration
	// exact says that the key must end as the oracle has it.
	exact bool
	// existing says that the key is written only where it exists.
	existing bool
	// unlogged says that some writes are cut off by a crash before their outcome is logged.
	unlogged bool
	// evicted says that all sites but the last drop the key now and then. Only the last is judged.
	evicted bool
	check   func(history []written, v *value) error
}

// fragile families depend on what only a site's own directory says about its store.
func (f family) fragile() bool { return f.evicted || f.unlogged }

const day = 24 * time.Hour

var families = []family{
	{key: "string", exact: true, ops: []change.Op{change.Set, change.Del, change.SetValue, change.IncrBy, change.IncrBy}},
	{key: "counter", exact: true, ops: []change.Op{change.IncrBy}},
	{key: "hash", exact: true, ops: []change.Op{change.HSet, change.HDel, change.HIncrBy, change.HIncrBy, change.Del}},
	{key: "fields", exact: true, ops: []change.Op{change.HSet, change.HDel, change.HIncrBy}},
	{key: "set", exact: true, ops: []change.Op{change.SAdd, change.SAdd, change.SRem, change.Del}},
	{key: "highest", exact: true, ops: []change.Op{change.ZAdd, change.ZAddGT, change.ZAddGT, change.ZRem}},
	{key: "scores", exact: true, ops: []change.Op{change.ZAdd, change.ZIncrBy, change.ZIncrBy, change.ZRem, change.Del}},
	{key: "cache", exact: true, life: day, ops: []change.Op{change.Set, change.Del}},
	{key: "retimed", exact: true, life: day, existing: true, ops: []change.Op{change.Set, change.Expire, change.Expire, change.IncrBy}},
	{key: "sliding", exact: true, life: day, ops: []change.Op{change.HSet, change.HIncrBy, change.Expire}},
	{key: "emptied", life: day, ops: []change.Op{change.SAdd, change.SRem, change.SRem, change.Del, change.Expire}},
	{key: "text", ops: []change.Op{change.Append}, check: allAppended},
	{key: "crashed", unlogged: true, ops: []change.Op{change.Append}, check: allAppended},
	{key: "crashed at b", unlogged: true, ops: []change.Op{change.Append}, check: allAppended},
	{key: "mixed scores", ops: []change.Op{change.ZAddGT, change.ZAddLT, change.ZIncrBy, change.ZAdd}},
	{key: "limiter", life: 2 * time.Second, ops: []change.Op{change.IncrBy, change.IncrBy, change.Expire}},
	{key: "session", life: 4 * time.Second, ops: []change.Op{change.HSet, change.HDel, change.Expire, change.Expire}},
	{key: "mortal", life: 2 * time.Second, existing: true, ops: []change.Op{change.Set, change.IncrBy, change.IncrBy, change.Append}, check: mortal},
	{key: "anything", life: 3 * time.Second, unlogged: true, ops: []change.Op{
		change.Set, change.Del, change.Expire, change.SetValue, change.IncrBy, change.Append,
		change.HSet, change.HDel, change.HIncrBy, change.SAdd, change.SRem, change.ZAdd, change.ZIncrBy,
	}},
	{key: "queue", ops: []change.Op{change.LPush, change.RPush, change.RPush, change.LPop, change.LPop}, check: queued},
	{key: "deque", life: 5 * time.Second, ops: []change.Op{change.LPush, change.RPush, change.LPop, change.LPop, change.Expire}},
	{key: "tokens", ops: []change.Op{change.RPush, change.LPush, change.LPop, change.LPop}, check: enoughTokens},
	{key: "evicted counter", evicted: true, exact: true, ops: []change.Op{change.IncrBy}},
	{key: "evicted and deleted", evicted: true, exact: true, ops: []change.Op{change.IncrBy, change.IncrBy, change.Set, change.Del}},
	{key: "evicted text", evicted: true, ops: []change.Op{change.Append}, check: allAppended},
	{key: "evicted and crashed", evicted: true, unlogged: true, ops: []change.Op{change.Append}, check: allAppended},
	{key: "types", ops: []change.Op{change.Del, change.SetValue, change.IncrBy, change.HSet, change.HDel, change.SAdd, change.SRem}},
}

func (v *value) text() string {
	if v == nil {
		return ""
	}
	return v.cells[""]
}

// queued wants each element that no client received exactly once, and no other.
func queued(history []written, v *value) error {
	left := map[string]bool{}
	for _, x := range history {
		if x.Op.Pops() {
			delete(left, string(x.Cell))
		} else {
			left[string(x.Value)] = true
		}
	}
	got := strings.FieldsFunc(v.text(), func(r rune) bool { return r == ',' })
	if want := slices.Sorted(maps.Keys(left)); !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		return fmt.Errorf("want the elements %v", want)
	}
	return nil
}

// enoughTokens lets two sites deliver one token, but no pop take two.
func enoughTokens(history []written, v *value) error {
	pops := len(slices.DeleteFunc(slices.Clone(history), func(x written) bool { return !x.Op.Pops() }))
	if pushes, n := len(history)-pops, strings.Count(v.text(), ","); n < pushes-pops || n > pushes {
		return fmt.Errorf("%d were pushed and %d popped", pushes, pops)
	}
	return nil
}

func allAppended(history []written, v *value) error {
	for _, x := range history {
		if strings.Count(v.text(), string(x.Value)) != 1 {
			return fmt.Errorf("%s is not there exactly once", x.Value)
		}
	}
	return nil
}

func mortal(_ []written, v *value) error {
	if v != nil && !v.deadline.Timed() {
		return fmt.Errorf("a late write made the key immortal")
	}
	return nil
}

func (s *site) randomWrite(f *family) {
	op := f.ops[s.rand.IntN(len(f.ops))]
	if f.existing && op != change.Set && s.store.data.get(f.key, s.wall()) == nil {
		return
	}
	c := change.Change{Op: op, Key: []byte(f.key), Value: []byte(strconv.Itoa(s.rand.IntN(100)))}
	if f.key == "tokens" {
		c.Value = []byte("token")
	} else if op == change.Append || op.Type() == change.List {
		c.Value = fmt.Appendf(nil, "<%d>", s.rand.Uint32())
	}
	if (op == change.Set || op == change.Expire) && f.life > 0 && (f.check != nil || s.rand.IntN(5) > 0) {
		c.Deadline = change.Expiry(s.wall().Add(f.life/20 + time.Duration(s.rand.Int64N(int64(f.life)))).UnixMilli())
	}
	if f.evicted && s != s.sites[len(s.sites)-1] && s.rand.IntN(6) == 0 {
		s.tracef("evicts %s", f.key)
		delete(s.store.data, f.key)
	}
	changes := []change.Change{c}
	if op.Pops() {
		head, _, ok := strings.Cut(s.store.data.get(f.key, s.wall()).text(), ",")
		if changes[0].Cell = []byte(head); !ok {
			return
		}
	} else if op.Type() > change.String && op.Type() != change.List {
		changes[0].Cell = []byte{"xyz"[s.rand.IntN(3)]}
		if overwrite := op.Effect() == change.Overwrites || op.Effect() == change.Removes; overwrite && s.rand.IntN(3) == 0 {
			c.Cell = []byte{"xyz"[s.rand.IntN(3)]}
			changes = append(changes, c)
		}
	}
	if f.unlogged && s.rand.IntN(15) == 0 && (f.key != "crashed at b" || s.name == "b") {
		s.execute(changes)
		s.unlogged = append(s.unlogged, written{Change: c, site: s.name})
		s.crash()
		return
	}
	s.write(changes...)
}

func simulate(t *testing.T, seed uint64, trace bool) error {
	t.Helper()
	random := rand.New(rand.NewPCG(seed, 0))
	skews := make([]time.Duration, 2+random.IntN(3))
	for i := range skews {
		// Whole milliseconds, so that timestamps sometimes tie.
		skews[i] = time.Duration(random.IntN(3)*random.IntN(300)) * time.Millisecond
	}
	w := newWorld(t, random, random.IntN(6) == 0, skews...)
	defer w.close()
	w.trace = trace
	chosen := slices.Clone(families)
	random.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
	chosen = chosen[:1+random.IntN(3)]
	faulty := random.IntN(2) == 0
	if slices.ContainsFunc(chosen, func(f family) bool { return f.evicted }) {
		// After a crash, a store that may evict cannot vouch for a key that it did in fact keep.
		crashes := faulty || slices.ContainsFunc(chosen, func(f family) bool { return f.unlogged })
		for i, s := range w.sites {
			s.store.evicts = i < len(w.sites)-1 || !crashes
		}
	}
	w.faulty = faulty || w.sites[0].store.evicts
	w.disturb(chosen, faulty)
	if err := w.heal(); err != nil {
		return err
	}
	return w.judge(chosen)
}

// disturb writes at random sites while the network and the sites misbehave.
func (w *world) disturb(chosen []family, faulty bool) {
	pace, writes := 1+w.rand.IntN(60), 3+w.rand.IntN(25)
	snapshot, cut := store{data: data{}}, w.sites[0]
	for range 30 + w.rand.IntN(700) {
		w.now = w.now.Add(time.Duration(w.rand.IntN(pace+1)) * time.Millisecond)
		s, other := w.sites[w.rand.IntN(len(w.sites))], w.sites[w.rand.IntN(len(w.sites))]
		switch roll := w.rand.IntN(200); {
		case roll < 2*writes:
			s.randomWrite(&chosen[w.rand.IntN(len(chosen))])
		case roll < 130:
			if s != cut && other != cut {
				logs := other.logs.Logs()
				s.fetch(other, logs[w.rand.IntN(len(logs))].Stream(), 1+w.rand.IntN(1500))
			}
		case roll < 190:
			s.step()
		case roll < 194:
			if cut = nil; w.rand.IntN(3) == 0 {
				cut = s
			}
		case w.losesDirs && roll == 199 && s.name == "b" && s.epoch == 1 && !slices.ContainsFunc(chosen, family.fragile):
			s.step()
			s.loseDir(other)
		case !faulty || w.losesDirs:
		case roll == 194:
			s.crash()
		case roll == 195:
			s.store.failBefore = true
		case roll == 196:
			s.store.failAfter = true
			if s.step(); w.rand.IntN(2) == 0 {
				s.crash()
			}
		case roll == 197 && s.name == "a":
			snapshot = store{data: s.store.data.clone(), positions: maps.Clone(s.store.positions)}
		case roll == 198 && s.name == "a" && w.rand.IntN(2) == 0:
			s.tracef("the store rolls back")
			s.store.data, s.store.positions = snapshot.data.clone(), maps.Clone(snapshot.positions)
			s.store.id++
			s.crash()
		}
	}
}

func (w *world) judge(chosen []family) error {
	var end clock.Time
	for _, s := range w.sites {
		end = max(end, s.wall())
	}
	oracle := w.oracle(end)
	for _, f := range chosen {
		got := w.sites[len(w.sites)-1].store.data.get(f.key, end)
		for _, s := range w.sites {
			if v := s.store.data.get(f.key, end); v.String() != got.String() && !f.evicted {
				return fmt.Errorf("%s differs: the last site has %s, %s has %s", f.key, got, s.name, v)
			}
		}
		if want := oracle[f.key]; f.exact && got.String() != want.String() {
			return fmt.Errorf("%s is not in timestamp order: it is %s, want %s", f.key, got, want)
		}
		if f.check != nil {
			history := slices.DeleteFunc(slices.Clone(w.history), func(x written) bool { return string(x.Key) != f.key })
			if f.key == "crashed at b" && !w.faulty {
				// No other site's image may undo them.
				history = append(history, slices.DeleteFunc(slices.Clone(w.unlogged), func(x written) bool { return string(x.Key) != f.key })...)
			}
			if err := f.check(history, got); err != nil {
				return fmt.Errorf("%s is %s: %w", f.key, got, err)
			}
		}
	}
	return nil
}

// rare are seeds that reach races which the first few hundred do not.
var rare = []uint64{1907, 2116, 8808, 12180, 15277, 39552, 46586}

func TestSitesEndAsOneServerWould(t *testing.T) {
	run := slices.Clone(rare)
	for n := range *seeds {
		run = append(run, n+1)
	}
	if *seed != 0 {
		run = []uint64{*seed}
	}
	for _, n := range run {
		if err := simulate(t, n, *seed != 0); err != nil {
			t.Errorf("%v\nreplay: go test ./internal/simulation -run AsOneServer -seed %d", err, n)
		}
	}
}
