package redisproxy

import (
	"slices"
	"sync/atomic"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/merge"
)

// waits has the blocked clients. Each is listed once per key, which bounds it.
type waits struct {
	// waiters are in the order in which they began to wait.
	waiters map[change.Key][]*waiter
	// available is, for keys that have waiters, how many new elements no attempt
	// has been sent for. Too many costs a vain attempt; too few would strand a waiter.
	available map[change.Key]int
	// anyWaiter lets apply skip its report. It changes only during a turn, or to false.
	anyWaiter atomic.Bool
	// cancelled says that a waiting flight may hold attempts of a closed client.
	cancelled bool
	// fences is the store's count when every waiter was last woken.
	fences uint64
}

// plenty stands for a change that may serve any number of waiters.
const plenty = 1 << 30

// adds returns how many more waiters a change may serve.
func adds(op change.Op) int {
	switch op {
	case change.LPush, change.RPush, change.ZAdd, change.ZAddGT, change.ZAddLT, change.ZIncrBy, change.ZIncrByFloat, change.GeoAdd:
		return 1
	case change.Replace, change.Image, change.Del, change.XAdd, change.StreamCommand:
		return plenty
	default:
		return 0
	}
}

func (p *Proxy) list(w *waiter) {
	if p.waiters == nil {
		p.waiters, p.available = map[change.Key][]*waiter{}, map[change.Key]int{}
	}
	w.listed, w.keys = true, w.keys[:0]
	w.request.command.Rule.Blocks.Keys(w.client.db, w.request.Args, func(db uint32, name []byte) {
		if key := (change.Key{DB: db, Name: string(name)}); !slices.Contains(w.keys, key) {
			w.keys, p.waiters[key] = append(w.keys, key), append(p.waiters[key], w)
		}
	})
	p.anyWaiter.Store(true)
}

func (p *Proxy) unlist(w *waiter) {
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
	p.awaitingSites = slices.DeleteFunc(p.awaitingSites, func(other *waiter) bool { return other == w })
	if !w.listed {
		return
	}
	w.listed = false
	for _, key := range w.keys {
		queue := p.waiters[key]
		if at := slices.Index(queue, w); len(queue) == 1 {
			delete(p.waiters, key)
		} else if at == 0 {
			p.waiters[key] = queue[1:]
		} else {
			p.waiters[key] = slices.Delete(queue, at, at+1)
		}
		// It may have been woken for this key, and taken from another or failed.
		if w.served && (len(w.keys) > 1 || w.spurned) {
			p.offer(key, 1)
		}
	}
	p.anyWaiter.Store(len(p.waiters) > 0)
}

// noteChange sees each effect of a turn.
func (p *Proxy) noteChange(c *change.Change) {
	if len(p.waiters) == 0 {
		return
	}
	if n := adds(c.Op); n != 0 && p.waiters[change.Key{DB: c.DB, Name: string(c.Key)}] != nil {
		p.offer(change.KeyOf(c), n)
	}
}

func (p *Proxy) offer(key change.Key, n int) {
	if p.waiters[key] != nil {
		p.available[key] = min(max(p.available[key]+n, 0), plenty)
	}
}

// wakeAvailable has waiters attempt to take what is available. An attempt that is
// at the store may have come too early, so during a turn that is left to its end.
func (p *Proxy) wakeAvailable() {
	if p.turn != nil {
		return
	}
	for key, n := range p.available {
		if p.available[key] = p.wake(key, n); p.available[key] == 0 {
			delete(p.available, key)
		}
	}
}

// wakeAfterFence has every waiter look again if writes may have run unseen.
func (p *Proxy) wakeAfterFence() {
	if fences := p.Server.Fences(); fences != p.fences {
		p.fences = fences
		for key := range p.waiters {
			p.offer(key, plenty)
		}
		p.wakeAvailable()
	}
}

// wake has the first waiters for a key attempt to take n elements. Only one lane
// keeps them in order, so it returns how many are left for a later turn.
func (p *Proxy) wake(key change.Key, n int) (later int) {
	// The key's type is not known here, so its lists' and sorted sets' waiters are counted apart.
	var lanes [2]*lane
	left, queue := [2]int{n, n}, p.waiters[key]
	for i, w := range queue {
		kind := 0
		if w.request.command.Name[1] == 'z' {
			kind = 1
		}
		switch {
		case w.readsStream():
			if w.attempts == 0 && n > 0 {
				w.attempt(1)
			}
		case left[kind] <= 0:
		case lanes[kind] != nil && lanes[kind] != w.lane():
			later, left[kind] = left[kind], 0
		default:
			if lanes[kind] = w.lane(); w.attempts == 0 {
				w.attempt(max(left[kind]/(len(queue)-i), 1))
				left[kind] -= max(w.attempts-1, 1)
			}
		}
	}
	return later
}

// serveAfter puts the attempts of waiters right behind a push, where Redis would
// serve them, so that no later command can take the elements first.
func (p *Proxy) serveAfter(l *lane, r *request) {
	n, name := len(r.Args)-2, r.Args[r.command.Rule.Creates]
	for _, w := range p.waiters[change.Key{DB: l.db, Name: string(name)}] {
		if n == 0 || w.lane() != l {
			return
		}
		if w.attempts == 0 {
			w.follows = &w.keys[slices.IndexFunc(w.keys, func(key change.Key) bool { return key.Name == string(name) })]
			w.attempt(1)
			n--
		}
	}
}

// Applied wakes the clients that wait for what remote changes have brought. It is
// for apply to call, during its turn.
func (p *Proxy) Applied(steps []merge.Step) {
	if !p.anyWaiter.Load() {
		return
	}
	added := map[change.Key]int{}
	for i := range steps {
		if n := adds(steps[i].Op); n > 0 {
			key := change.KeyOf(steps[i].Change)
			added[key] = min(added[key]+n, plenty)
		}
	}
	if len(added) > 0 {
		p.later(func() {
			for key, n := range added {
				p.offer(key, n)
			}
			p.wakeAvailable()
		})
	}
}
