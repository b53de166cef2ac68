package redisproxy

import (
	"bytes"
	"slices"
	"strings"

	"github.com/outrigger/outrigger/internal/redis"
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/redis/script"
	"github.com/outrigger/outrigger/internal/resp"
)

// noScript names no script. A SHA that the proxy does not know is replaced by it,
// since the store might have that script unwrapped.
var noScript = strings.Repeat("0", 40)

// eval sends the wrapped form of a script.
func (c *client) eval(r *request) bool {
	// Stores before 7.0 do not say where a script's keys are.
	if keys, _ := declaredKeys(r.Args); c.proxy.facts.Before7 && slices.ContainsFunc(keys, command.IsInternal) {
		return c.refuse("ERR keys that contain " + command.Internal + " belong to Outrigger")
	}
	l := c.lane(r)
	if l == nil {
		return false
	}
	p, name := c.proxy, r.command.Name
	var s *script.Script
	bySHA := strings.HasPrefix(name, "evalsha")
	if bySHA {
		s = p.scripts.Find(p.facts.Dialect(), r.Args[1])
	} else {
		s = p.scripts.Add(p.facts.Dialect(), r.Args[1])
	}
	if s != nil && s.SetsDeadlines {
		p.Server.Deadlines.Expect(c.database())
	}
	switch {
	case s == nil:
		c.call(l, r, slot{}, name, noScript)
	case bySHA && s.Loaded:
		c.call(l, r, slot{script: s, finish: finishScript}, name, s.WrappedSHA)
	default:
		c.call(l, r, slot{script: s, finish: finishScript}, strings.Replace(name, "sha", "", 1), s.Wrapped)
	}
	return true
}

// fcall calls a function's shadow.
func (c *client) fcall(r *request) bool {
	if (c.tx == nil || c.tx.lane.client != nil) && !c.shadowsReady() {
		return false
	}
	l := c.lane(r)
	if l != nil {
		c.call(l, r, slot{finish: finishScript}, r.command.Name, script.ShadowPrefix+string(r.Args[1]))
	}
	return l != nil
}

// shadowsReady reports whether functions can be called. If not, the client waits.
func (c *client) shadowsReady() bool {
	p := c.proxy
	switch {
	case c.held:
		// Its last write may have been a library.
		c.paused, c.awaitsTurn = true, true
	case p.Server.ShadowsFresh() || c.shadowsTried:
		c.shadowsTried = false
		return true
	default:
		c.paused = true
		p.aside(func(conn *redis.Conn) error {
			if p.Server.ShadowsFresh() {
				return nil
			}
			return p.Server.ShadowLibraries(p.ctx, conn)
		}, func(err error) {
			if err != nil {
				p.Logger.Error().Err(err).Msg("functions may be missing or out of date")
			}
			c.shadowsTried = true
			c.resume()
		})
	}
	return false
}

// declaredKeys returns a script's keys, and whether the store will accept their number.
func declaredKeys(args [][]byte) (keys [][]byte, valid bool) {
	n, ok := resp.ParseInt(args[2])
	if !ok || n < 0 || n > int64(len(args)-3) {
		return nil, false
	}
	return args[3:][:n], true
}

// call sends a script or function with the request's keys and arguments.
func (c *client) call(l *lane, r *request, s slot, name, what string) {
	var f *flight
	keys, valid := declaredKeys(r.Args)
	if s.writes = s.finish != nil && !strings.HasSuffix(name, "_ro"); s.writes {
		var w *writes
		f, w = c.writesFor(l)
		for _, key := range keys {
			w.intent.Add(c.database(), key)
			c.givesWay = c.givesWay || c.proxy.linesFor(c.database(), key) != nil
		}
	} else {
		f = c.enqueue(l, c.tx == nil && c.proxy.heldByPause(r.command))
	}
	count, wrapped := len(r.Args), s.script != nil && valid
	if wrapped {
		count++
	}
	start := len(f.buf)
	f.buf = resp.AppendBulk(resp.AppendBulk(resp.AppendArray(f.buf, count), name), what)
	for _, arg := range r.Args[2:] {
		f.buf = resp.AppendBulk(f.buf, arg)
	}
	if wrapped && c.proxy.Server.Deadlines.Expected(c.database()) {
		f.buf = resp.AppendBulk(f.buf, script.Timed)
	} else if wrapped {
		f.buf = resp.AppendBulk(f.buf, script.Untimed)
	}
	s.client, s.command, s.silent, s.raw = c, r.command, c.mute, f.buf[start:]
	if wrapped && !s.script.Loaded {
		// The wrapper would change the words of a syntax error. This comes second, or it would use up a CLIENT CACHING.
		f.buf, s.post = resp.AppendCommand(f.buf, command.Quiet(name), s.script.Inert(), "0"), 1
	}
	f.add(s)
}

func finishScript(l *lane, s *slot, r replies) {
	p, c := l.proxy, s.client
	wrapped, own := script.ShadowPrefix, ""
	if s.script != nil {
		wrapped, own = s.script.WrappedSHA, s.script.SHA
		ran := !r.main.IsError() || script.CarriesRecord(r.main)
		s.script.Loaded = s.script.Loaded || ran
		broken := !ran && len(r.post) > 0 && rejectsSource(r.post[0])
		if broken {
			r.main = r.post[0]
		}
		if broken || bytes.HasPrefix(r.main, []byte("-NOSCRIPT")) {
			p.scripts.Drop(s.script)
		}
	}
	record, reply := p.reader.Unwrap(r.main, wrapped, own)
	if s.writes {
		if err := p.reader.Each(record, p.facts.Commands, l.runOf(s), p.captureCall); err != nil {
			p.Logger.Error().Err(err).Msg("the script's keys will be settled")
			p.effects.Unclear = append(p.effects.Unclear, p.turn.intent.Keys()...)
		}
	}
	if len(reply) == 0 {
		c.replyNull("$-1\r\n")
	} else {
		c.reply(reply)
	}
}

// runOf describes the script or function in a slot. It is valid until the next write is captured.
func (l *lane) runOf(s *slot) script.Run {
	args := resp.Split(l.proxy.call.Args, s.raw)
	if cap(args) <= 4096 {
		l.proxy.call.Args = args
	}
	keys, _ := declaredKeys(args)
	return script.Run{DB: l.db, Script: s.script, Keys: keys, Args: args[3+len(keys):]}
}

// script handles SCRIPT LOAD, EXISTS and FLUSH.
func (c *client) script(r *request) bool {
	p := c.proxy
	switch name := r.command.Name; {
	case name == "script|flush":
		return c.forwardWith(r, slot{finish: func(_ *lane, _ *slot, r replies) {
			if !r.main.IsError() {
				if err := p.scripts.Flush(); err != nil {
					p.Logger.Warn().Err(err).Msg("cannot remove the saved scripts")
				}
			}
			c.reply(r.main)
		}}, r.Raw)
	case name == "script|exists":
		args := []string{"SCRIPT", "EXISTS"}
		for _, sha := range r.Args[2:] {
			if s := p.scripts.Find(p.facts.Dialect(), sha); s != nil {
				args = append(args, s.WrappedSHA)
			} else {
				args = append(args, noScript)
			}
		}
		return c.forwardWith(r, slot{}, resp.AppendCommand(nil, args...))
	case len(r.Args) != 3:
		return c.forward(r)
	}
	s := p.scripts.Add(p.facts.Dialect(), r.Args[2])
	if s.Wrapped == s.Inert() {
		// It cannot compile, and the store says why.
		p.scripts.Drop(s)
		return c.forwardWith(r, slot{}, resp.AppendCommand(nil, "SCRIPT", "LOAD", s.Wrapped))
	}
	load := resp.AppendCommand(nil, command.Quiet("script"), "LOAD", s.Wrapped)
	return c.forwardWith(r, slot{script: s, post: 1, finish: finishLoad}, r.Raw, load)
}

// rejectsSource tells a fault in a script from NOPERM, BUSY and the like, which say nothing about it.
func rejectsSource(r resp.Reply) bool { return bytes.HasPrefix(r, []byte("-ERR ")) }

func finishLoad(l *lane, s *slot, r replies) {
	p := l.proxy
	switch {
	case rejectsSource(r.main):
		p.scripts.Drop(s.script)
	case r.main.IsError():
	case r.post[0].IsError():
		r.main = r.post[0]
	default:
		s.script.Loaded = true
		if err := p.scripts.Save(s.script); err != nil {
			p.Logger.Warn().Err(err).Msg("cannot save a script; after a restart its EVALSHA will get NOSCRIPT")
		}
	}
	s.client.reply(r.main)
}

// dumpLibraries handles FUNCTION DUMP.
func (c *client) dumpLibraries(r *request) bool {
	return c.forwardWith(r, slot{finish: func(_ *lane, _ *slot, r replies) {
		if !r.main.IsError() {
			r.main = resp.AppendBulk(nil, script.WithoutShadows(r.main.Text()))
		}
		c.reply(r.main)
	}}, r.Raw)
}
