package redisproxy

import (
	"strings"
	"time"
)

// keepHouse closes own lanes that are no longer needed, and makes the store's
// timeout fall on idle clients in place of idle lanes.
func (p *Proxy) keepHouse() {
	p.refresh()
	p.wakeAfterFence()
	now := time.Now()
	for c := range p.clients {
		// The store spares the same clients.
		if c.active || c.pending > 0 || c.waiter != nil || c.subscribed() || c.monitoring {
			c.activeAt = now
		}
		switch own := c.own; {
		case c.leftBlocked(), p.facts.IdleTimeout > 0 && now.Sub(c.activeAt) > p.facts.IdleTimeout:
			c.closeSoon()
		case own == nil:
		case !own.used && own.idle() && c.shared != nil && !c.keepsOwn():
			own.client, c.own = nil, nil
			own.close(nil)
		case c.sticky && c.command != nil && strings.HasPrefix(c.command.Name, "client"):
			// Any command would use up a CLIENT CACHING.
		case c.active || c.waiter != nil:
			own.keepAlive()
		default:
			own.used = false
		}
		c.active = false
	}
	for _, l := range p.shared {
		l.keepAlive()
	}
	p.pump()
}

// keepAlive sends a lane that was not used a command that every user may run.
func (l *lane) keepAlive() {
	if l.proxy.facts.ClosesIdle && l.idle() && !l.used && !l.inMulti {
		l.flight(nil, false).add(slot{silent: true}, hello)
	}
	l.used = false
}
