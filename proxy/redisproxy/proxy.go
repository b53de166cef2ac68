// Package redisproxy is the client port of a Redis or Valkey store.
//
// A connection to the store is a lane. Clients with the same user, protocol and
// database share one, and a client has one of its own while it needs state there.
// Commands travel in flights. Flights of reads leave at once; flights with writes
// take turns, with each other and with remote changes, and their replies are held
// until their effects are in the log.
//
// Everything here runs on one loop. What must wait for the store on the side, such
// as a handshake, does so in a goroutine and reports back with Loop.Do.
package redisproxy

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/outrigger/outrigger/capture"
	"github.com/outrigger/outrigger/internal/redis"
	"github.com/outrigger/outrigger/internal/redis/script"
	"github.com/outrigger/outrigger/proxy/loop"
)

const (
	// maxClients is the most that are served. The next gets Redis's error for that.
	maxClients = 50_000
	// housekeeping is how often idle lanes are closed or kept alive.
	housekeeping     = 400 * time.Millisecond
	handshakeTimeout = 10 * time.Second
)

// Config is what a Proxy needs.
type Config struct {
	// Server must have been refreshed once.
	Server  *redis.Server
	Capture *capture.Capture
	// ScriptDir keeps loaded scripts.
	ScriptDir       string
	AllowMassDelete bool
	// Status gives the lines of OUTRIGGER STATUS. It is not called on the loop.
	Status func() []string
	Logger zerolog.Logger
}

// A Proxy serves clients.
type Proxy struct {
	Config
	loop *loop.Loop
	// ctx ends when the proxy does. Goroutines on the side use it.
	ctx    context.Context //nolint:containedctx // handlers are called by the loop, not by a caller with a context
	cancel func()

	facts      *redis.Facts
	treatments []treatment // by command.Command.Index
	scripts    *script.Cache

	clients map[*client]struct{}
	shared  map[identity]*lane
	// newestLogins has what the store last accepted for each user.
	newestLogins map[string]redis.Credentials

	// ready are clients that can go on, and dirty those with output. unsent are
	// lanes with reads to send. Each is listed once, which bounds the lists.
	ready, dirty, spareClients []*client
	unsent                     []*lane
	pumpDue                    bool
	pumpFunc                   func()
	spareFlights               []*flight
	scratch                    []byte

	turns
	waits
	sites

	helperMu sync.Mutex
	helper   *redis.Conn

	draining bool
}

// New returns a proxy that is yet to Serve.
func New(config Config) (*Proxy, error) {
	l, err := loop.New()
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		Config: config, loop: l, scripts: script.NewCache(config.ScriptDir),
		clients: map[*client]struct{}{}, shared: map[identity]*lane{}, scratch: make([]byte, readSize),
		newestLogins: map[string]redis.Credentials{},
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.awaitingSites = map[*waiter]struct{}{}
	p.pumpFunc = p.pump
	p.wakeFunc = func() { p.loop.Do(p.pumpFunc) }
	p.effects.Watch = p.noteChange
	return p, nil
}

// Serve serves until ctx ends. It then answers the commands that it has already
// received, for at most grace, and reports whether every write has its outcome logged.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener, grace time.Duration) (clean bool, err error) {
	defer p.cancel()
	go p.accept(listener)
	go func() {
		ticker := time.NewTicker(housekeeping)
		defer ticker.Stop()
		for stop := ctx.Done(); ; {
			select {
			case <-ticker.C:
				p.loop.Do(p.keepHouse)
			case <-stop:
				stop = nil
				_ = listener.Close() // which ends accept
				p.loop.Do(p.drain)
				time.AfterFunc(grace, p.loop.Stop)
			case <-p.ctx.Done():
				_ = listener.Close() // if the loop has failed
				return
			}
		}
	}()
	err = p.loop.Run()
	if clean = p.turn == nil; !clean {
		p.abandonTurn()
	}
	p.Capture.Gate.Retire()
	return clean, err
}

func (p *Proxy) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			p.Logger.Error().Err(err).Msg("cannot accept a client")
			time.Sleep(housekeeping)
			continue
		}
		go p.admit(conn)
	}
}

func (p *Proxy) admit(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		ctx, cancel := context.WithTimeout(p.ctx, handshakeTimeout)
		defer cancel()
		if err := secure.HandshakeContext(ctx); err != nil {
			p.Logger.Debug().Err(errors.Join(err, conn.Close())).Stringer("client", conn.RemoteAddr()).Msg("TLS handshake failed")
			return
		}
	}
	c := &client{proxy: p, remote: conn.RemoteAddr(), local: conn.LocalAddr(), born: time.Now(), identity: identity{protocol: 2}}
	fd, err := p.loop.Detach(conn)
	if err != nil {
		p.Logger.Error().Err(err).Msg("cannot accept a client")
		return
	}
	p.loop.Do(func() { c.start(fd) })
}

func (p *Proxy) drain() {
	p.draining = true
	for c := range p.clients {
		c.hangUp()
	}
	p.pump()
}

// schedule has pump run once the events that are waiting have been handled.
func (p *Proxy) schedule() {
	if !p.pumpDue {
		p.pumpDue = true
		p.loop.Do(p.pumpFunc)
	}
}

// later runs f on the loop, and then moves on what it has made possible.
func (p *Proxy) later(f func()) {
	p.loop.Do(func() {
		f()
		p.pump()
	})
}

// pump moves everything that can move. The store is fed before clients are
// answered, so that it works while they are.
func (p *Proxy) pump() {
	p.pumpDue = true // what is done here needs no second run
	for range 2 {
		p.each(&p.ready, func(c *client) { c.listed = false; c.serve() })
		p.sendReads()
		p.startTurn()
		p.each(&p.dirty, (*client).flush)
		if len(p.ready) == 0 {
			break
		}
	}
	p.pumpDue = false
	if len(p.ready) > 0 || len(p.dirty) > 0 || len(p.unsent) > 0 {
		// From another goroutine, or a client that always has more would starve the poller.
		go p.wakeFunc()
	}
	if p.draining && len(p.clients) == 0 && p.turn == nil {
		p.loop.Stop()
	}
}

// each empties a list, and visits the clients that it had.
func (p *Proxy) each(list *[]*client, visit func(*client)) {
	clients := *list
	*list = p.spareClients[:0]
	for _, c := range clients {
		visit(c)
	}
	clear(clients)
	p.spareClients = clients
}

// refresh takes up what the store last said about itself.
func (p *Proxy) refresh() {
	facts := p.Server.Facts()
	if p.facts == nil || facts.Commands != p.facts.Commands {
		p.treatments = make([]treatment, len(facts.Commands.All()))
		for _, c := range facts.Commands.All() {
			p.treatments[c.Index] = treatmentOf(c)
		}
		for c := range p.clients {
			c.command = nil
		}
	}
	p.facts = facts
}

// withHelper runs f with a connection that has the sidecar's own rights. It is
// not for the loop.
func (p *Proxy) withHelper(f func(*redis.Conn) error) (err error) {
	p.helperMu.Lock()
	defer p.helperMu.Unlock()
	for {
		// One that was kept may have been closed as idle, so that gets a second try.
		kept := p.helper != nil
		if !kept {
			if p.helper, err = p.Server.DialOwn(p.ctx, "helper"); err != nil {
				return err
			}
		}
		if err = f(p.helper); err == nil {
			return nil
		}
		_ = p.helper.Close() // the first error is the one that matters
		if p.helper = nil; !kept {
			return err
		}
	}
}
