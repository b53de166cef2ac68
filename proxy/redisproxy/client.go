package redisproxy

import (
	"net"
	"time"

	"github.com/panjf2000/gnet/v2/pkg/pool/byteslice"

	"github.com/outrigger/outrigger/internal/redis"
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/resp"
	"github.com/outrigger/outrigger/proxy/loop"
)

const (
	readSize = 128 << 10
	// Past readAhead of waiting input, a client that is held up is not read from.
	readAhead = 256 << 10
	// Past maxPending commands at the store, or slowOutput of unread replies, a client's next command waits.
	maxPending = 1024
	slowOutput = 4 << 20
	// Past maxOutput of unread replies, or resp.MaxRequest of input, a client is closed.
	maxOutput = 2 << 30
	// lastReads empty a socket's buffer at shutdown, and bound what a client can add meanwhile.
	lastReads = 64
	// maxAnonymous bounds a request from a client that has yet to authenticate.
	maxAnonymous = 160 << 10
)

// An identity is the state that clients must have in common to share a lane.
type identity struct {
	user     string
	protocol int
	db       uint32
}

type client struct {
	proxy         *Proxy
	socket        *loop.Socket
	remote, local net.Addr
	born          time.Time

	// in[taken:] is input that has not been handled.
	in     []byte
	taken  int
	parser resp.Parser
	// command is the last one looked up, and most likely the next.
	command *command.Command

	identity
	credentials   redis.Credentials
	authenticated bool
	session

	shared, own *lane
	// pending commands are all on the lane at, which keeps their replies in order.
	pending int
	at      *lane
	// writesIn is the number of the last flight of writes that it has a command in.
	writesIn uint64
	// written is the length of the site's stream after its last write.
	written uint64
	tx      *transaction
	whole   transaction
	waiter  *waiter

	// paused is waiting to be resumed, and draining for its pending commands.
	paused, draining bool
	// awaitsTurn is paused until its last writes are logged.
	awaitsTurn bool
	// givesWay may have woken waiters, whose attempts come before its next command.
	// It is then paused until the flight numbered behind has had its turn.
	givesWay bool
	behind   uint64
	// held has replies that must not leave until the turn's effects are logged.
	held bool
	// mute drops the reply that is being made.
	mute bool
	// ended has sent its last command. It is closed once that is answered.
	ended, closed bool
	listed, dirty bool
	// active has sent or received something since the last housekeeping, and activeAt is when it last had.
	active   bool
	activeAt time.Time
}

func (c *client) start(fd int) {
	p := c.proxy
	var err error
	if c.socket, err = p.loop.Add(fd, c.event); err != nil {
		p.Logger.Error().Err(err).Msg("cannot accept a client")
		return
	}
	p.clients[c], c.active = struct{}{}, true
	switch {
	case p.draining:
		c.close()
	case len(p.clients) > maxClients:
		c.fail("ERR max number of clients reached")
	default:
		// Only the store can say whether a new connection needs a password.
		c.openOwn()
	}
	p.pump()
}

func (c *client) event() {
	if c.socket.Unsent() > 0 {
		c.markDirty()
	}
	c.serve()
	if p := c.proxy; len(p.ready) > 0 || len(p.dirty) > 0 || len(p.unsent) > 0 || p.turn == nil && len(p.queue) > 0 || p.draining {
		p.schedule()
	}
}

// resume ends a pause.
func (c *client) resume() {
	c.paused = false
	c.revisit()
}

// revisit has a client served at the next pump.
func (c *client) revisit() {
	if !c.listed && !c.closed {
		c.listed = true
		c.proxy.ready = append(c.proxy.ready, c)
	}
}

func (c *client) stalled() bool {
	return c.closed || c.paused || c.waiter != nil || c.draining && c.pending > 0 || c.pending >= maxPending || c.socket.Unsent() > slowOutput
}

// serve reads once, and handles commands until one has to wait.
func (c *client) serve() {
	if c.closed {
		return
	}
	c.proxy.refresh()
	if len(c.in) > 0 {
		c.taken += c.handleAll(c.in[c.taken:])
	}
	if c.mayRead() {
		c.read()
	}
	if c.taken == len(c.in) && c.in != nil {
		c.keep(nil, 0)
	}
	switch {
	case c.closed:
	case c.leaving() && c.waiter != nil:
		c.waiter.leave()
	case c.leftBlocked():
		c.closeSoon()
	case c.mayRead():
		c.revisit()
	case c.ended:
		c.markDirty()
	}
}

// leaving reports whether the client is to wait for nothing more.
func (c *client) leaving() bool { return c.ended || c.socket.HungUp() }

// mayRead keeps reading from a client that does not read its replies: it may be
// writing a whole pipeline first, and would never finish.
func (c *client) mayRead() bool {
	return !c.ended && c.socket.Readable() && (len(c.in)-c.taken < readAhead || !c.stalled() || c.socket.Unsent() > slowOutput)
}

func (c *client) read() {
	waiting := len(c.in) - c.taken
	buffer := c.proxy.scratch
	if waiting > 0 {
		// Room grows with what has come, not with what a header promises.
		owed := c.parser.Need() - waiting
		if free := cap(c.in) - len(c.in); free < readSize/4 && (owed <= 0 || free < owed) {
			c.keep(c.in[c.taken:], max(min(owed, 8*waiting), waiting/2, readSize/4))
		}
		buffer = c.in[len(c.in):min(cap(c.in), len(c.in)+8*readSize)]
	}
	n, err := c.socket.Read(buffer)
	switch c.active = c.active || n > 0; {
	case err != nil:
		c.ended = true
	case waiting == 0:
		if taken := c.handleAll(buffer[:n]); taken < n {
			c.keep(buffer[taken:n], 0)
		}
	case waiting+n > resp.MaxRequest+readSize:
		c.close()
	default:
		c.in = c.in[:len(c.in)+n]
		c.taken += c.handleAll(c.in[c.taken:])
	}
}

// pooledInput is the size up to which input buffers are used again.
const pooledInput = 4 << 20

// keep makes some input all that is waiting, with room for more.
func (c *client) keep(input []byte, room int) {
	old := c.in
	if size := len(input) + room; size > pooledInput {
		c.in = make([]byte, 0, size)
	} else {
		c.in = byteslice.Get(size)[:0]
	}
	if c.in, c.taken = append(c.in, input...), 0; cap(old) <= pooledInput {
		byteslice.Put(old)
	}
}

// handleAll handles commands until one is incomplete or has to wait, and returns their length.
func (c *client) handleAll(input []byte) (taken int) {
	for taken < len(input) && !c.stalled() {
		c.draining = false
		if c.quit {
			return len(input)
		}
		n, err := c.parser.Parse(input[taken:])
		if err == nil && !c.authenticated && max(n, c.parser.Need()) > maxAnonymous || n == 0 && !c.authenticated && len(input)-taken > maxAnonymous {
			err = resp.ProtocolError("unauthenticated request is too large")
		}
		if err != nil {
			if c.parser = (resp.Parser{}); c.drained() {
				c.fail("ERR " + err.Error())
				return len(input)
			}
			break
		}
		if n == 0 {
			break
		}
		r := &c.proxy.requests[0]
		if *r = (request{Request: c.parser.Request, after: input[taken+n:]}); len(r.Args) > 0 && !c.handle(r) {
			break
		}
		taken = len(input) - len(r.after)
	}
	return taken
}

// drained reports whether no command is pending. If some are, the client waits for them.
func (c *client) drained() bool {
	c.draining = c.pending > 0
	return !c.draining
}

// completed is called when a pending command has had its reply.
func (c *client) completed() {
	if c.pending--; c.pending == 0 && (c.draining || c.ended) || c.pending == maxPending/2 && len(c.in) > 0 {
		c.revisit()
	}
}

func (c *client) reply(r []byte) {
	if !c.mute && !c.closed {
		c.socket.Out = append(c.socket.Out, r...)
		c.markDirty()
	}
}

func (c *client) replyError(text string) { c.reply(resp.AppendError(nil, text)) }

func (c *client) replyNull(inRESP2 string) {
	if c.protocol == 3 {
		inRESP2 = "_\r\n"
	}
	c.reply([]byte(inRESP2))
}

func (c *client) markDirty() {
	if !c.dirty {
		c.dirty = true
		c.proxy.dirty = append(c.proxy.dirty, c)
	}
}

func (c *client) flush() {
	if c.dirty = false; c.closed || c.held {
		return
	}
	c.active = true
	slow := c.socket.Unsent() > slowOutput
	switch err := c.socket.Flush(); {
	case err != nil || c.socket.Unsent() > maxOutput || c.socket.Unsent() > maxPushed && (c.subscribed() || c.monitoring):
		c.close()
	case slow && c.socket.Unsent() <= slowOutput:
		c.revisit()
	case c.ended && c.pending == 0 && c.socket.Unsent() == 0 && !c.paused && !c.listed && c.waiter == nil:
		c.close()
	}
}

// fail ends the connection with an error.
func (c *client) fail(text string) {
	c.mute, c.paused = false, false
	c.replyError(text)
	c.quit, c.ended = true, true
}

// hangUp takes no more commands than have already come.
func (c *client) hangUp() {
	for i := 0; i < lastReads && !c.closed && !c.ended && c.socket.Readable(); i++ {
		c.read()
	}
	c.ended = true
	c.revisit()
}

// closeSoon sends the replies that can leave at once, and closes.
func (c *client) closeSoon() {
	c.flush()
	c.close()
}

func (c *client) close() {
	if c.closed {
		return
	}
	c.closed = true
	c.socket.Close()
	delete(c.proxy.clients, c)
	if c.waiter != nil {
		c.waiter.cancel()
	}
	// A lane with writes in flight stays until they have their outcome.
	if c.own != nil && c.proxy.turnLane != c.own {
		c.own.close(nil)
	}
}
