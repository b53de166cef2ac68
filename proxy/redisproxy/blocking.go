package redisproxy

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/resp"
)

// A blocked pop cannot wait at the store, where it would run outside any turn.
// The client waits here instead, and the proxy, which sees every write, attempts
// the pop whenever it may succeed. An attempt is the client's own command, inside
// MULTI so that it returns at once: its errors and its rights are then the store's.

// maxRepeats bounds how many equal commands of a pipeline are attempted together.
const maxRepeats = 256

// A waiter is a client in a blocking command.
type waiter struct {
	client *client
	// request is the command, made unable to wait for long.
	request request
	lines   []*line
	timeout time.Duration
	timer   *time.Timer
	// count is how many times in a row the client sent the command.
	count  int
	silent bool
	// sites is set in place of the above for OUTRIGGER WAIT.
	sites int

	// attempts is how many are on their way.
	attempts int
	// follows is the line of the push that the attempt is right behind, if any.
	follows *line
	// bare has its attempts checked first and sent without MULTI, which a full store refuses.
	bare bool
	// again says that the attempt got nothing, although there may be something.
	again bool
	// listed is in the lines of its keys. served has had a reply since it was listed.
	listed, served bool
	// spurned says that the reply was an error, which left the element where it was.
	spurned bool
	// over has timed out or been unblocked, and failed gets an error for it.
	over, failed bool
}

var (
	multi = resp.AppendCommand(nil, command.Quiet("multi"))
	exec  = resp.AppendCommand(nil, command.Quiet("exec"))
)

func (c *client) block(r *request) bool {
	at := r.command.Rule.Blocks.Timeout(r.Args)
	if at == 0 {
		return c.write(r)
	}
	brief, timeout, valid := withoutWait(r, at)
	if !valid || c.tx != nil || c.subscribed() && c.protocol == 2 {
		return c.write(&brief)
	}
	if !c.joinShared() {
		return false
	}
	w := &waiter{client: c, request: brief, timeout: timeout, count: 1, silent: c.mute}
	if l := w.lane(); l == nil && c.ownLane() == nil || l != nil && c.moveTo(l, true) == nil {
		return false
	}
	for w.count < maxRepeats && !c.mute && bytes.HasPrefix(r.after, r.Raw) {
		w.count, r.after = w.count+1, r.after[len(r.Raw):]
	}
	c.waiter = w
	w.attempt(w.count)
	return true
}

// withoutWait returns a copy of a request that cannot hold up its lane, and the
// timeout that it had. A bad timeout stays bad, for the store to complain of.
func withoutWait(r *request, at int) (brief request, timeout time.Duration, valid bool) {
	args := slices.Clone(r.Args)
	var milliseconds float64
	if r.command.Rule.Blocks.Stream {
		n, ok := resp.ParseInt(args[at])
		if milliseconds, valid = float64(n), ok && n >= 0; valid {
			for ; at > 0; at = r.command.Rule.Blocks.Timeout(args) {
				args = slices.Delete(args, at-1, at+1)
			}
		}
	} else {
		seconds, err := strconv.ParseFloat(string(args[at]), 64)
		switch milliseconds, valid = math.Ceil(seconds*1000), false; {
		case err != nil || math.IsNaN(seconds):
			args[at] = []byte("x")
		case milliseconds < 0:
			args[at] = []byte("-1")
		default:
			args[at], valid = []byte("0.002"), true // some stores round 0.001 down to 0, which is forever
		}
	}
	brief.command, brief.Raw = r.command, resp.AppendCommand(nil, args...)
	brief.Args = resp.Split(args, brief.Raw)
	const century = 100 * 365 * 24 * 3600 * 1000
	return brief, time.Duration(min(milliseconds, century)) * time.Millisecond, valid
}

// lane is the shared one if possible: an EXEC on the client's own would end its WATCH.
func (w *waiter) lane() *lane {
	if c := w.client; c.shared != nil && (!c.sticky || c.watching) && len(w.request.Raw) <= largeRequest {
		return c.shared
	}
	return w.client.own
}

func (w *waiter) readsStream() bool { return w.request.command.Rule.Blocks.Stream }

func (w *waiter) wants() change.Type {
	switch {
	case w.readsStream():
		return change.StreamType
	case w.request.command.Name[1] == 'z':
		return change.SortedSet
	}
	return change.List
}

// group is equal only for waiters that read a stream as the same group.
func (w *waiter) group() string {
	switch args := w.request.Args; {
	case !w.readsStream():
		return ""
	case resp.Is(args[1], "group") && resp.Find(args, 4, "group") <= 0:
		return "=" + string(args[2])
	}
	return string(w.request.Raw)
}

func (w *waiter) eachKey(visit func(change.Key)) {
	w.request.command.Rule.Blocks.Keys(w.client.db, w.request.Args, func(db uint32, name []byte) {
		visit(change.Key{DB: db, Name: string(name)})
	})
}

// attempt tries up to n of the commands.
func (w *waiter) attempt(n int) {
	c, l := w.client, w.lane()
	wrapped := !w.bare && c.rights().multi && (l != c.own || !c.watching) && !w.readsStream()
	if n = min(n, w.count); !wrapped {
		n = 1
	}
	if w.attempts = n; wrapped {
		w.attempts++
		c.enqueue(l, true).add(slot{client: c, attempt: true, silent: true, finish: finishMulti}, multi)
	}
	// One that is right behind a push needs no check.
	bare := !wrapped && !w.readsStream()
	checked := bare && w.follows == nil
	for range n {
		c.addWrite(l, &w.request, slot{attempt: true, checked: checked, silent: w.silent, finish: finishAttempt})
	}
	f := l.writes
	f.bare, f.checked, c.proxy.lastAttempt = f.bare || bare, f.checked || checked, max(c.proxy.lastAttempt, f.number)
	if wrapped {
		c.enqueue(l, true).add(slot{client: c, attempt: true, finish: finishAttempts}, exec)
	}
}

func finishAttempt(l *lane, s *slot, r replies) {
	c, w := s.client, s.client.waiter
	if l.inMulti && r.main.IsError() && !l.executing {
		return // it could not be queued, so EXEC will fail
	}
	l.capture(s, r)
	if w == nil {
		return
	}
	if w.follows != nil {
		// The element that the push added needs no other waiter.
		l.proxy.offer(w.follows, -1)
		w.follows = nil
	}
	switch {
	case foundNothing(s, r.main):
		w.eachKey(func(key change.Key) { w.again = w.again || !l.proxy.absent[key] })
	case w.listed && wrongType(r.main) && !w.readsStream() && (!s.checked || s.command.Rule.Creates == 0):
		// A client that is already blocked is not disturbed by a source of another
		// type. A check tells that from a bad destination, and finds its other keys.
		w.bare, w.again = true, true
	case !r.main.IsNull():
		c.mute = w.silent
		c.reply(r.main)
		w.count, w.served, w.spurned = w.count-1, true, r.main.IsError()
	case w.listed:
		// What was available has gone.
		for _, q := range w.lines {
			delete(l.proxy.available, q)
		}
	}
	if w.attempts--; w.attempts == 0 {
		w.attempted()
	}
}

func finishAttempts(l *lane, s *slot, r replies) {
	wasQueued := l.inMulti
	l.executing = true
	l.finishQueued(r.main, false)
	l.executing = false
	w := s.client.waiter
	if w == nil {
		return
	}
	if w.attempts, w.follows = 0, nil; r.main.IsError() {
		if w.bare = true; wasQueued {
			w.attempt(1)
			return
		}
	}
	w.attempted()
}

// attempted decides what a waiter does once its attempts have their replies.
func (w *waiter) attempted() {
	p, c := w.client.proxy, w.client
	served := w.served
	if w.over && !served {
		c.mute, w.count, served = w.silent, w.count-1, true
		if w.failed {
			c.replyError("UNBLOCKED client unblocked via CLIENT UNBLOCK")
		} else {
			c.replyNull("*-1\r\n")
		}
	}
	if served {
		// The next command of the pipeline starts to wait only now, behind everyone else.
		p.unlist(w)
		w.served, w.over, w.failed, w.again = false, false, false, false
	}
	switch {
	case w.count == 0:
		c.waiter = nil
		c.revisit()
	case served:
		w.attempt(w.count)
	case !w.listed:
		p.list(w)
		w.startTimer()
	}
	if w.again {
		w.again = false
		w.attempt(1)
	}
	if c.leaving() {
		c.revisit()
	}
}

// leave ends the connection of a client that will send no more. As in Redis, it
// still gets the replies that need no wait.
func (w *waiter) leave() {
	switch c := w.client; {
	case w.attempts == 0:
		w.cancel()
		c.quit, c.ended = true, true
		c.markDirty()
	case w.listed && c.socket.HungUp():
		c.closeSoon()
	}
}

func (w *waiter) startTimer() {
	if w.timeout > 0 {
		var timer *time.Timer
		timer = time.AfterFunc(w.timeout, func() {
			w.client.proxy.later(func() {
				if w.timer == timer {
					w.unblock(false)
				}
			})
		})
		w.timer = timer
	}
}

// unblock ends the wait, unless an attempt that is on its way succeeds.
func (w *waiter) unblock(failed bool) {
	if w.over, w.failed = true, failed; w.sites > 0 {
		w.client.proxy.answerSites(w)
	} else if w.attempts == 0 {
		w.attempted()
	}
}

// cancel is for a client that has left. Its attempts that have yet to be sent never are.
func (w *waiter) cancel() {
	p := w.client.proxy
	w.client.waiter, p.cancelled = nil, p.cancelled || w.attempts > 0
	p.unlist(w)
	if w.attempts > 0 {
		// What it was woken for is someone else's now.
		for _, q := range w.lines {
			p.offer(q, w.attempts)
		}
		p.wakeAvailable()
	}
}

func withoutCancelled(s *slot, commands []byte) []byte {
	if s.attempt && s.client.closed {
		return nil
	}
	return commands
}
