package redisproxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net"
	"strings"

	"github.com/outrigger/outrigger/internal/redis"
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/resp"
	"github.com/outrigger/outrigger/proxy/loop"
)

// rights are what the proxy may add to a user's commands. Without them it falls
// back on its own connection, which costs more.
type rights struct {
	// probes are reads of the keys that the user writes.
	probes bool
	// internal is access to the sidecar's keys.
	internal bool
	// multi is MULTI and EXEC.
	multi bool
}

// rights returns those of the client's user.
func (c *client) rights() rights {
	if c.shared == nil {
		return rights{}
	}
	return c.shared.rights
}

// open connects a lane on the side, and then calls done on the loop.
func (l *lane) open(handshake func(context.Context, *redis.Conn) error, done func(error)) {
	p := l.proxy
	go func() {
		var fd int
		conn, err := p.Server.Dial(p.ctx)
		if err == nil {
			if err = handshake(p.ctx, conn); err == nil {
				fd, err = loop.Detach(conn.Conn)
			} else {
				_ = conn.Close() // the handshake's error is the one that matters
			}
		}
		p.later(func() {
			if err == nil {
				l.id = conn.ID
				l.socket, err = p.loop.Add(fd, l.event)
			}
			done(err)
		})
	}()
}

func greet(ctx context.Context, conn *redis.Conn, as identity, credentials redis.Credentials, name string) error {
	err := conn.Hello(ctx, as.protocol, credentials, name)
	if err == nil && as.db != 0 {
		conn.Select(as.db)
		_, err = conn.Must(ctx)
	}
	return err
}

// openOwn gives the client a lane of its own, in the state that it has asked for.
func (c *client) openOwn() {
	l := &lane{proxy: c.proxy, client: c, identity: c.identity, used: true}
	first, credentials, needsPassword := c.id == 0, c.credentials, false
	c.paused = true
	l.open(func(ctx context.Context, conn *redis.Conn) error {
		err := greet(ctx, conn, l.identity, credentials, "")
		if needsPassword = first && err != nil && strings.HasPrefix(err.Error(), "NOAUTH"); needsPassword {
			return nil
		}
		return err
	}, func(err error) {
		var refused resp.Error
		switch c.proxy.refresh(); {
		case c.closed:
			l.close(nil)
		case errors.As(err, &refused):
			c.fail(string(refused))
		case err != nil:
			c.fail("ERR Outrigger: " + err.Error())
		default:
			c.own, c.id, c.authenticated = l, l.id, !needsPassword
			c.resume()
			if first && !needsPassword && c.proxy.facts.Protected && !isLoopback(c.remote) {
				// The store sees only the sidecar's address, so its own check cannot work.
				c.fail("DENIED the store is in protected mode and has no password, so it serves loopback clients only")
			}
		}
	})
}

func isLoopback(addr net.Addr) bool {
	tcp, ok := addr.(*net.TCPAddr)
	return !ok || tcp.IP.IsLoopback()
}

// joinShared reports whether the client has its shared lane, or is known to be
// unable to have one. If not, it waits.
func (c *client) joinShared() bool {
	if c.shared != nil && c.shared.socket != nil || c.unshared {
		return true
	}
	p := c.proxy
	l := p.shared[c.identity]
	if l == nil {
		l = &lane{proxy: p, identity: c.identity}
		p.shared[c.identity] = l
		p.openShared(l, c)
	}
	if l.socket == nil {
		c.paused, l.waiting = true, append(l.waiting, c)
		return false
	}
	c.shared = l
	return true
}

func (p *Proxy) openShared(l *lane, opener *client) {
	credentials, facts := opener.credentials, p.facts
	var found rights
	l.open(func(ctx context.Context, conn *redis.Conn) (err error) {
		if err = greet(ctx, conn, l.identity, credentials, command.Internal+":shared"); err == nil {
			found, err = p.tryRights(ctx, conn, facts, cmp.Or(l.user, "default"))
		}
		return err
	}, func(err error) {
		if l.rights = found; err != nil {
			// Its password may have been changed, which does not end a connection.
			opener.unshared = true
			l.close(err)
		}
		l.admit()
	})
}

// tryRights runs each command that the proxy adds, on a key that does not exist.
func (p *Proxy) tryRights(ctx context.Context, conn *redis.Conn, facts *redis.Facts, user string) (rights, error) {
	const key = command.Internal + ":none"
	conn.Send("MULTI")
	conn.Send("EXEC")
	conn.Send("EXISTS", key)
	conn.Send("SCAN", "0", "COUNT", "1")
	conn.Out, conn.Sent = resp.AppendBulk(append(conn.Out, facts.ReadExpiry...), key), conn.Sent+1
	for _, probe := range command.ProbeCommands {
		conn.Send(append([]string{probe.Name, key}, probe.Sample...)...)
	}
	replies, err := conn.Exchange(ctx)
	if err != nil {
		return rights{}, err
	}
	r := rights{probes: true, multi: !replies[0].IsError() && !replies[1].IsError(), internal: !replies[2].IsError() && !replies[3].IsError()}
	for i, reply := range replies[4:] {
		// A user may well be denied this key and still read its own.
		denied := bytes.HasPrefix(reply, []byte("-NOPERM")) && !bytes.Contains(reply, []byte("to access"))
		r.probes = r.probes && !denied && (i > 0 || !facts.Before7 || !reply.IsError() || bytes.Contains(reply, []byte("to access")))
	}
	if !r.internal {
		// The same goes for keys that it may write and not read, so ask.
		err = p.withHelper(func(own *redis.Conn) error {
			own.Send("ACL", "GETUSER", user)
			replies, err := own.Exchange(ctx)
			r.probes = r.probes && err == nil && !bytes.Contains(replies[0], []byte("%W~"))
			return err
		})
	}
	return r, err
}
