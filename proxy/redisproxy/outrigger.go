package redisproxy

import (
	"sync/atomic"
	"time"

	"github.com/outrigger/outrigger/internal/resp"
)

// sites has how far the other sites have come, and the clients that wait for them.
type sites struct {
	// acknowledged has, for each, how many of this site's changes it holds.
	acknowledged  atomic.Pointer[[]uint64]
	awaitingSites map[*waiter]struct{}
	anyAwaiting   atomic.Bool
}

const outriggerUsage = "ERR try OUTRIGGER STATUS, or OUTRIGGER WAIT <sites> <timeout-ms>"

// outrigger handles the sidecar's own command.
func (c *client) outrigger(r *request) bool {
	switch {
	case !c.authenticated:
		return c.refuse(noAuth)
	case c.tx != nil:
		return c.refuse("ERR OUTRIGGER is not allowed inside a transaction")
	case !c.drained():
		return false
	case len(r.Args) == 2 && resp.Is(r.Args[1], "status"):
		c.status()
		return true
	case len(r.Args) == 4 && resp.Is(r.Args[1], "wait"):
		return c.waitForSites(r.Args[2], r.Args[3])
	}
	return c.refuse(outriggerUsage)
}

// status gives a line to each element, which redis-cli shows readably in either protocol.
func (c *client) status() {
	c.paused = true
	mute := c.mute
	go func() {
		lines := c.proxy.Status()
		c.proxy.later(func() {
			reply := resp.AppendArray(nil, len(lines))
			for _, line := range lines {
				reply = resp.AppendBulk(reply, line)
			}
			c.mute = mute
			c.reply(reply)
			c.resume()
		})
	}()
}

func (c *client) waitForSites(sitesArg, timeoutArg []byte) bool {
	wanted, wantedOK := resp.ParseInt(sitesArg)
	timeout, timeoutOK := resp.ParseInt(timeoutArg)
	if !wantedOK || !timeoutOK || wanted < 0 || timeout < 0 {
		return c.refuse("ERR the sites and the timeout of OUTRIGGER WAIT must be whole numbers, 0 or more")
	}
	if c.held {
		c.paused, c.awaitsTurn = true, true
		return false
	}
	p := c.proxy
	w := &waiter{client: c, sites: int(min(wanted, 1<<20)), silent: c.mute, timeout: time.Duration(min(timeout, 1<<40)) * time.Millisecond}
	c.waiter, p.awaitingSites[w] = w, struct{}{}
	w.startTimer()
	p.anyAwaiting.Store(true)
	p.answerSites(w)
	return true
}

// answerSites ends a wait if enough sites hold the client's writes, or if it is over.
func (p *Proxy) answerSites(w *waiter) {
	c, holding := w.client, 0
	for _, count := range *p.acknowledged.Load() {
		if count >= c.written {
			holding++
		}
	}
	if holding < w.sites && !w.over {
		return
	}
	p.unlist(w)
	p.anyAwaiting.Store(len(p.awaitingSites) > 0)
	c.waiter, c.mute = nil, w.silent
	c.reply(resp.AppendInt(nil, int64(holding)))
	c.revisit()
}

// Acknowledged is told how many of this site's changes each other site holds. It
// must be called before Serve, and is safe for concurrent use.
func (p *Proxy) Acknowledged(counts []uint64) {
	p.acknowledged.Store(&counts)
	if p.anyAwaiting.Load() {
		p.later(func() {
			for w := range p.awaitingSites {
				p.answerSites(w)
			}
		})
	}
}
