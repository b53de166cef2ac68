package redisproxy

import (
	"bytes"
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
		c.call(l, r, slot{finish: finishScript}, "fcall", script.ShadowPrefix+string(r.Args[1]))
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

// call sends a script or function with the request's keys and arguments.
func (c *client) call(l *lane, r *request, s slot, name, what string) {
	var f *flight
	if s.writes = s.finish != nil && !strings.HasSuffix(name, "_ro"); s.writes {
		var w *writes
		f, w = c.writesFor(l)
		n, _ := resp.ParseInt(r.Args[2])
		for _, key := range r.Args[3:][:max(min(n, int64(len(r.Args)-3)), 0)] {
			w.intent.Add(c.database(), key)
		}
	} else {
		f = c.enqueue(l, false)
	}
	start := len(f.buf)
	f.buf = resp.AppendBulk(resp.AppendBulk(resp.AppendArray(f.buf, len(r.Args)), name), what)
	for _, arg := range r.Args[2:] {
		f.buf = resp.AppendBulk(f.buf, arg)
	}
	s.client, s.command, s.silent, s.raw = c, r.command, c.mute, f.buf[start:]
	f.add(s)
}

func finishScript(l *lane, s *slot, r replies) {
	p, c := l.proxy, s.client
	wrapped, own := script.ShadowPrefix, ""
	if s.script != nil {
		wrapped, own = s.script.WrappedSHA, s.script.SHA
		s.script.Loaded = s.script.Loaded || !r.main.IsError() || command.IsInternal(r.main)
		if bytes.HasPrefix(r.main, []byte("-NOSCRIPT")) {
			p.scripts.Drop(s.script)
		}
	}
	record, reply := script.Unwrap(r.main, wrapped, own)
	if s.writes {
		if err := p.reader.Each(record, p.facts.Commands, l.db, p.captureCall); err != nil {
			p.Logger.Error().Err(err).Msg("the script's keys will be settled")
			p.effects.Unclear = append(p.effects.Unclear, p.turn.intent.Keys()...)
		}
	}
	if reply == nil {
		c.replyNull("$-1\r\n")
	} else {
		c.reply(reply)
	}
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
	load := resp.AppendCommand(nil, command.Quiet("script"), "LOAD", s.Wrapped)
	return c.forwardWith(r, slot{script: s, post: 1, finish: finishLoad}, r.Raw, load)
}

func finishLoad(l *lane, s *slot, r replies) {
	p := l.proxy
	if r.main.IsError() {
		p.scripts.Drop(s.script)
	} else if s.script.Loaded = !r.post[0].IsError(); !s.script.Loaded {
		r.main = r.post[0]
	} else if err := p.scripts.Save(s.script); err != nil {
		p.Logger.Warn().Err(err).Msg("cannot save a script; after a restart its EVALSHA will get NOSCRIPT")
	}
	s.client.reply(r.main)
}
