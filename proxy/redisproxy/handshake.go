package redisproxy

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strings"

	"github.com/outrigger/outrigger/internal/redis"
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/resp"
)

// open connects a lane on the side, and then calls done on the loop.
func (l *lane) open(handshake func(context.Context, *redis.Conn) error, done func(error)) {
	p := l.proxy
	go func() {
		var fd int
		conn, err := p.Server.Dial(p.ctx)
		if err == nil {
			if err = handshake(p.ctx, conn); err == nil {
				fd, err = p.loop.Detach(conn.Conn)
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

// greet puts a connection in a state, with the first of the logins that the store accepts.
func greet(ctx context.Context, conn *redis.Conn, as identity, logins []redis.Credentials, name string) (err error) {
	for _, login := range logins {
		var refused resp.Error
		if err = conn.Hello(ctx, as.protocol, login, name); !errors.As(err, &refused) {
			break
		}
	}
	if err == nil && as.db != 0 {
		conn.Select(as.db)
		_, err = conn.Must(ctx)
	}
	return err
}

// logins are the ways to open another lane for the client. A change of password
// does not end a connection, so a client that is in may use its user's newest.
func (c *client) logins() []redis.Credentials {
	if newest, ok := c.proxy.newestLogins[c.user]; ok && c.authenticated && newest != c.credentials {
		return []redis.Credentials{c.credentials, newest}
	}
	return []redis.Credentials{c.credentials}
}

// openOwn gives the client a lane of its own, in the state that it has asked for.
func (c *client) openOwn() {
	l := &lane{proxy: c.proxy, client: c, identity: c.identity, used: true}
	first, logins, needsPassword := c.id == 0, c.logins(), false
	c.paused = true
	l.open(func(ctx context.Context, conn *redis.Conn) error {
		err := greet(ctx, conn, l.identity, logins, "")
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
	logins, facts := opener.logins(), p.facts
	var found rights
	l.open(func(ctx context.Context, conn *redis.Conn) (err error) {
		if err = greet(ctx, conn, l.identity, logins, command.Internal+":shared"); err == nil {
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
