package redisproxy

import (
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/resp"
)

// A transaction is a client's commands between MULTI and EXEC. One that has
// arrived whole goes down the shared lane in one piece. Any other needs the
// client's own lane.
type transaction struct {
	lane *lane
	// db is the database that the next command will run in.
	db uint32
	// writes are for EXEC to take, on an own lane.
	writes
	any bool
}

// An outlook is what the input holds after a MULTI.
type outlook struct {
	whole, incomplete bool
	writes, functions bool
}

func (c *client) lookAhead(input []byte) (o outlook) {
	p := c.proxy
	parser := &p.lookahead
	*parser = resp.Parser{Request: parser.Request}
	for size := 0; size < largeRequest; {
		n, err := parser.Parse(input[size:])
		if n == 0 {
			o.incomplete = err == nil
			return o
		}
		if size += n; len(parser.Args) == 0 {
			continue
		}
		next := p.facts.Commands.Lookup(parser.Args)
		if next == nil || !p.treatments[next.Index].shareable {
			o.whole = next != nil && next.Name == "exec" && size < largeRequest
			return o
		}
		o.writes = o.writes || next.Kind != command.Read || p.heldByPause(next)
		o.functions = o.functions || next.Name == "fcall" || next.Name == "fcall_ro"
	}
	return o
}

func (c *client) multi(r *request) bool {
	if c.tx != nil {
		return c.forward(r)
	}
	if !c.joinShared() {
		return false
	}
	o := c.lookAhead(r.after)
	if !o.whole || c.pinned() {
		// Waiting for earlier replies also gives the rest time to come.
		return c.drained() && c.alone(r, slot{finish: finishMulti}, r.Raw)
	}
	if o.functions && !c.shadowsReady() {
		return false
	}
	l := c.moveTo(c.shared, o.writes)
	if l == nil {
		return false
	}
	c.enqueue(l, o.writes).add(slot{client: c, command: r.command, silent: c.mute, finish: finishMulti}, r.Raw)
	// Nothing may come between its commands, so none of them may wait.
	c.whole = transaction{lane: l, db: c.db}
	for c.tx = &c.whole; c.tx != nil && !c.closed; {
		n, _ := c.parser.Parse(r.after)
		next := &c.proxy.requests[1]
		*next = request{Request: c.parser.Request, after: r.after[n:]}
		if r.after = next.after; len(next.Args) > 0 {
			c.handle(next)
		}
	}
	return true
}

func finishMulti(l *lane, s *slot, r replies) {
	if !r.main.IsError() {
		if l.inMulti = true; l.client != nil {
			l.client.tx = &transaction{lane: l, db: l.db}
		}
	}
	s.client.reply(r.main)
}

// endTransaction handles EXEC and DISCARD.
func (c *client) endTransaction(r *request) bool {
	s := slot{client: c, command: r.command, silent: c.mute, finish: finishTransaction}
	tx := c.tx
	switch {
	case tx == nil:
		return c.forwardAlone(r)
	case tx.lane.client == nil:
		c.tx = nil
		c.enqueue(tx.lane, false).add(s, r.Raw)
	case !tx.any || r.command.Name != "exec":
		return c.alone(r, s, r.Raw)
	default:
		f := c.enqueue(tx.lane, true)
		f.intent.Join(&tx.intent)
		f.wipes, f.libraries, s.writes = append(f.wipes, tx.wipes...), f.libraries || tx.libraries, true
		f.add(s, r.Raw)
		// Waiters may have come since its commands were queued.
		c.draining, c.givesWay = true, len(c.proxy.lines) > 0
	}
	return true
}

func finishTransaction(l *lane, s *slot, r replies) {
	c := s.client
	if r.main.IsError() && s.command.Name == "discard" {
		c.reply(r.main)
		return
	}
	if r.main.IsList() {
		var header [24]byte
		c.reply(resp.AppendArray(header[:0], len(l.queued)))
	} else {
		c.reply(r.main)
	}
	l.finishQueued(r.main, s.silent)
	if l.client != nil {
		c.tx, c.watching = nil, false
	}
}

// finishQueued gives each queued slot its part of the reply to EXEC.
func (l *lane) finishQueued(exec resp.Reply, silent bool) {
	all := l.proxy.execReplies[:0]
	for i, items := 0, exec.Items(); i < len(l.queued) && len(items) > 0; i++ {
		s := &l.queued[i]
		for all = all[:0]; len(all) < s.count(); {
			all = append(all, items.Next())
		}
		s.silent = silent
		l.finish(s, s.split(all))
	}
	clear(l.queued)
	l.queued, l.inMulti, l.proxy.execReplies = l.queued[:0], false, all
}

// watch handles WATCH and UNWATCH. The store trips the watch, also for a remote write.
func (c *client) watch(r *request) bool {
	if r.command.Name == "unwatch" && !c.watching && c.tx == nil {
		return c.forward(r)
	}
	return c.alone(r, slot{finish: func(_ *lane, s *slot, r replies) {
		if !r.main.IsError() {
			c.watching = s.command.Name == "watch"
		}
		c.reply(r.main)
	}}, r.Raw)
}
