package redisproxy

import (
	"slices"
	"sync/atomic"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/merge"
	"github.com/outrigger/outrigger/internal/resp"
)

// waits has the blocked clients. Each is listed once per key, which bounds it.
type waits struct {
	lines map[change.Key][]*line
	// available is, for each line, how many new elements no attempt has been sent
	// for. Too many costs a vain attempt; too few would strand a waiter.
	available map[*line]int
	// anyWaiter lets apply skip its report. It changes only during a turn, or to false.
	anyWaiter atomic.Bool
	// cancelled says that a waiting flight may hold attempts of a closed client.
	cancelled bool
	// fences is the store's count when every waiter was last woken.
	fences uint64
	// absent are the keys that the turn's check found empty, and that nothing has added to since.
	absent map[change.Key]bool
	// lastAttempt is the number of the newest flight with an attempt.
	lastAttempt uint64
	// givingWay are the clients that wait for attempts to go first.
	givingWay []*client
}

// A line is the waiters that compete for the same elements of a key, in the order
// in which they began to wait. Each group of a stream has its own.
type line struct {
	key     change.Key
	wants   change.Type
	group   string
	waiters []*waiter
}

// plenty stands for a change that may serve any number of waiters.
const plenty = 1 << 30

// adds returns how many more waiters for a type a change may serve. The end of a
// stream or of a group serves its readers too, with an error.
func adds(c *change.Change, wants change.Type) int {
	switch c.Op {
	case change.LPush, change.RPush, change.ZAdd, change.ZAddGT, change.ZAddLT, change.ZIncrBy, change.ZIncrByFloat, change.GeoAdd, change.XAdd:
		if c.Op.Type() == wants {
			return 1
		}
	case change.Replace, change.Image, change.Del:
		if wants == change.StreamType {
			return plenty
		} else if len(c.Value) > 0 {
			if is, _ := change.ImageItems(c.Value); is == wants || is == change.AnyType {
				return plenty
			}
		}
	case change.StreamCommand:
		if wants == change.StreamType && movesGroup(c.Value) {
			return plenty
		}
	default:
	}
	return 0
}

func movesGroup(c change.Command) bool {
	var room [8][]byte
	args := c.Args(room[:0], nil)
	return len(args) > 1 && resp.Is(args[0], "xgroup") && (resp.Is(args[1], "setid") || resp.Is(args[1], "destroy"))
}

// pushes returns the type of a plain push, and at most how many elements it adds.
func (r *request) pushes() (change.Type, int) {
	switch r.command.Name {
	case "lpush", "rpush", "lpushx", "rpushx":
		return change.List, len(r.Args) - 2
	case "lmove", "rpoplpush", "blmove", "brpoplpush":
		return change.List, 1
	case "zadd", "zincrby", "geoadd":
		return change.SortedSet, (len(r.Args) - 2) / 2
	case "xadd":
		return change.StreamType, 1
	}
	return change.AnyType, 0
}

func (p *Proxy) list(w *waiter) {
	if p.lines == nil {
		p.lines, p.available = map[change.Key][]*line{}, map[*line]int{}
	}
	w.listed, w.lines = true, w.lines[:0]
	wants, group := w.wants(), w.group()
	w.eachKey(func(key change.Key) {
		lines := p.lines[key]
		at := slices.IndexFunc(lines, func(q *line) bool { return q.wants == wants && q.group == group })
		if at < 0 {
			at, lines = len(lines), append(lines, &line{key: key, wants: wants, group: group})
			p.lines[key] = lines
		}
		// A key may be named twice.
		if q := lines[at]; len(q.waiters) == 0 || q.waiters[len(q.waiters)-1] != w {
			q.waiters, w.lines = append(q.waiters, w), append(w.lines, q)
		}
	})
	p.anyWaiter.Store(true)
}

func (p *Proxy) unlist(w *waiter) {
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
	delete(p.awaitingSites, w)
	if !w.listed {
		return
	}
	w.listed = false
	for _, q := range w.lines {
		if at := slices.Index(q.waiters, w); at == 0 {
			q.waiters[0], q.waiters = nil, q.waiters[1:]
		} else {
			q.waiters = slices.Delete(q.waiters, at, at+1)
		}
		if len(q.waiters) == 0 {
			p.dropLine(q)
		} else if w.again || w.served && (len(w.lines) > 1 || w.spurned) {
			// It may have been woken for this key, and taken from another or nothing.
			p.offer(q, 1)
		}
	}
	p.anyWaiter.Store(len(p.lines) > 0)
}

func (p *Proxy) dropLine(q *line) {
	delete(p.available, q)
	if lines := p.lines[q.key]; len(lines) == 1 {
		delete(p.lines, q.key)
	} else {
		p.lines[q.key] = slices.DeleteFunc(lines, func(other *line) bool { return other == q })
	}
}

// linesFor returns those of a key.
func (p *Proxy) linesFor(db uint32, name []byte) []*line {
	return p.lines[change.Key{DB: db, Name: string(name)}]
}

// noteChange sees each effect of a turn.
func (p *Proxy) noteChange(c *change.Change) {
	if len(p.absent) > 0 && adds(c, change.List)+adds(c, change.SortedSet) > 0 {
		delete(p.absent, change.KeyOf(c))
	}
	if len(p.lines) > 0 {
		for _, q := range p.linesFor(c.DB, c.Key) {
			p.offer(q, adds(c, q.wants))
		}
	}
}

func (p *Proxy) offer(q *line, n int) {
	if n != 0 && len(q.waiters) > 0 {
		p.available[q] = min(max(p.available[q]+n, 0), plenty)
	}
}

// wakeAvailable has waiters attempt to take what is available. An attempt that is
// at the store may have come too early, so during a turn that is left to its end.
func (p *Proxy) wakeAvailable() {
	if p.turn != nil {
		return
	}
	for q, n := range p.available {
		if p.available[q] = q.wake(n); p.available[q] == 0 {
			delete(p.available, q)
		}
	}
}

// wakeAfterFence has every waiter look again if writes may have run unseen.
func (p *Proxy) wakeAfterFence() {
	if fences := p.Server.Fences(); fences != p.fences {
		p.fences = fences
		for _, lines := range p.lines {
			for _, q := range lines {
				p.offer(q, plenty)
			}
		}
		p.wakeAvailable()
	}
}

// wake has the first waiters attempt to take n elements. Only one lane keeps them
// in order, so it returns how many are left for a later turn.
func (q *line) wake(n int) (later int) {
	for i, w := range q.waiters {
		switch {
		case n <= 0:
			return 0
		case w.lane() != q.waiters[0].lane():
			return n
		case w.attempts == 0:
			w.attempt(max(n/(len(q.waiters)-i), 1))
			n -= max(w.attempts-1, 1)
		}
	}
	return 0
}

// serveAfter puts the attempts of waiters right behind a push, where Redis would
// serve them, so that no later command can take the elements first. Where it
// cannot, the client gives way.
func (c *client) serveAfter(l *lane, r *request) {
	pushed, n := r.pushes()
	if n == 0 {
		return
	}
	for _, q := range c.proxy.linesFor(c.database(), r.Args[r.command.Rule.Creates]) {
		if q.wants == pushed && (c.tx != nil || !q.follow(l, n)) {
			c.givesWay = true
		}
	}
}

// follow has up to n waiters attempt on a lane, and reports whether all whose turn it was could.
func (q *line) follow(l *lane, n int) bool {
	for _, w := range q.waiters {
		switch {
		case n == 0:
			return true
		case w.lane() != l || w.bare:
			return false
		case w.attempts == 0:
			w.follows = q
			w.attempt(1)
			n--
		}
	}
	return true
}

// gaveWay reports whether the waiters that the client's writes may have woken have
// made their attempts. If not, it waits. A further push need not: it takes nothing.
func (c *client) gaveWay(r *request) bool {
	p := c.proxy
	if c.tx != nil || r.command == nil {
		return true
	}
	if _, n := r.pushes(); n > 0 && r.command.Rule.Creates == 1 {
		return true
	}
	switch {
	case !c.drained():
		return false
	case c.held:
		c.paused, c.awaitsTurn = true, true
		return false
	}
	if c.givesWay = false; !p.flown(p.lastAttempt) {
		c.paused, c.behind, p.givingWay = true, p.lastAttempt, append(p.givingWay, c)
	}
	return !c.paused
}

// flown reports whether the flights of writes up to a number have had their turns.
func (p *Proxy) flown(number uint64) bool {
	return (p.turn == nil || p.turn.number > number) && (len(p.queue) == 0 || p.queue[0].writes.number > number)
}

func (p *Proxy) resumeGivingWay() {
	for len(p.givingWay) > 0 && p.flown(p.givingWay[0].behind) {
		p.givingWay[0].resume()
		p.givingWay[0], p.givingWay = nil, p.givingWay[1:]
	}
}

// Applied wakes the clients that wait for what remote changes have brought. It is
// for apply to call, during its turn.
func (p *Proxy) Applied(steps []merge.Step) {
	if !p.anyWaiter.Load() {
		return
	}
	type elements struct {
		key change.Key
		of  change.Type
	}
	added := map[elements]int{}
	for i := range steps {
		for _, of := range [...]change.Type{change.List, change.SortedSet, change.StreamType} {
			if n := adds(steps[i].Change, of); n > 0 {
				e := elements{change.KeyOf(steps[i].Change), of}
				added[e] = min(added[e]+n, plenty)
			}
		}
	}
	if len(added) > 0 {
		p.later(func() {
			for e, n := range added {
				for _, q := range p.lines[e.key] {
					if q.wants == e.of {
						p.offer(q, n)
					}
				}
			}
			p.wakeAvailable()
		})
	}
}
