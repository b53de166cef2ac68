package redisproxy

import (
	"time"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/resp"
)

// write passes on a command that has a rule.
func (c *client) write(r *request) bool {
	p, rule := c.proxy, r.command.Rule
	if rule.Wipes != nil && !p.AllowMassDelete {
		return c.refuse("ERR Outrigger refuses " + display(r.command) + ", which would change whole databases at every site: " +
			"start the sidecar with --allow-mass-delete to allow it")
	}
	if rule.MayRead || !r.command.HasOwnRule() {
		named := false
		r.command.WrittenKeys(c.db, r.Args, func(uint32, []byte) { named = true })
		if !named && rule.MayRead {
			return c.forward(r)
		} else if !named {
			return c.refuse("ERR Outrigger refuses this " + display(r.command) + ": it names no key to write")
		}
	}
	l := c.lane(r)
	if l == nil {
		return false
	}
	c.addWrite(l, r, slot{silent: c.mute, finish: finishWrite})
	if len(p.lines) > 0 && rule.Creates > 0 {
		c.serveAfter(l, r)
	}
	return true
}

// writesFor returns the flight for a write, and where to note what it may change.
// A queued write changes nothing until its EXEC, which may be flights later.
func (c *client) writesFor(l *lane) (*flight, *writes) {
	if c.tx != nil && l.client != nil {
		c.tx.any = true
		return c.enqueue(l, false), &c.tx.writes
	}
	f := c.enqueue(l, true)
	return f, &f.writes
}

// database returns the one that the client's next command will run in.
func (c *client) database() uint32 {
	if c.tx != nil {
		return c.tx.db
	}
	return c.db
}

// addWrite appends a write, and the probes that its rule needs.
func (c *client) addWrite(l *lane, r *request, s slot) {
	p, rule, db := c.proxy, r.command.Rule, c.database()
	f, w := c.writesFor(l)
	p.intent = &w.intent
	r.command.WrittenKeys(db, r.Args, p.intend)
	if rule.Keyless {
		c.noteKeyless(r, w)
	}
	s.client, s.command, s.writes = c, r.command, true
	probes, pre, post := c.rights().probes, rule.Pre.Applies(r.Args), rule.Post.Applies(r.Args)
	if post && rule.Post.Volatile {
		post = p.facts.FieldExpiry && p.Server.Deadlines.Expected(db)
	} else if post && rule.Post.SetsDeadline() {
		p.Server.Deadlines.Expect(db)
	}
	if probes && rule.Creates > 0 && rule.Creates < len(r.Args) && p.Server.Deadlines.Expected(db) {
		f.buf, s.before = resp.AppendBulk(append(f.buf, p.facts.ReadExpiry...), r.Args[rule.Creates]), 1
	}
	var n int
	if probes && pre {
		f.buf, n = rule.Pre.Append(f.buf, r.Args, p.facts.ReadExpiry)
		s.pre = int32(n)
	}
	f.buf = append(f.buf, r.Raw...)
	s.raw = f.buf[len(f.buf)-len(r.Raw):]
	if probes && post {
		f.buf, n = rule.Post.Append(f.buf, r.Args, p.facts.ReadExpiry)
		s.post = int32(n)
	}
	f.add(s)
}

func (c *client) noteKeyless(r *request, w *writes) {
	switch rule := r.command.Rule; {
	case rule.Wipes != nil:
		w.wipes = append(w.wipes, wipe{rule.Wipes(c.database(), r.Args), r.command.Name == "swapdb"})
	case resp.Is(r.Args[0], "function"):
		// Its next command may call what this one loads.
		w.libraries, c.draining = true, c.tx == nil
	}
}

func finishWrite(l *lane, s *slot, r replies) {
	l.capture(s, r)
	s.client.reply(r.main)
}

// capture turns a write's replies into effects.
func (l *lane) capture(s *slot, r replies) {
	call := &l.proxy.call
	if cap(call.Args) > 4096 {
		call.Args = nil
	}
	call.Command, call.DB, call.Args, call.Before = s.command, l.db, resp.Split(call.Args, s.raw), change.None
	call.Reply, call.Pre, call.Post = r.main, r.pre, r.post
	if len(r.before) > 0 && !r.before[0].IsError() {
		call.Before = change.Expiry(r.before[0].Int())
	}
	l.proxy.captureCall(call)
}

func (p *Proxy) captureCall(call *command.Call) {
	e, creates := &p.effects, call.Command.Rule.Creates
	// The expiry was not read if the database had no deadlines when the command
	// came, or if its user may not read it.
	blind, count := creates > 0 && call.Before == change.None && p.Server.Deadlines.Present(call.DB), e.Changes.Count()
	call.Capture(e)
	// A key whose deadline has come may have expired between that read and the write.
	expiring := call.Before.Timed() && call.Before.Passed(p.Server.Now().Add(time.Millisecond))
	if (blind || expiring) && e.Changes.Count() > count {
		e.Unclear = append(e.Unclear, change.Key{DB: call.DB, Name: string(call.Args[creates])})
	}
	p.Server.Deadlines.Add(e.Timed)
	e.Timed = 0
}
