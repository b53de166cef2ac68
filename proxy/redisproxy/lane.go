package redisproxy

import (
	"slices"

	"github.com/outrigger/outrigger/internal/resp"
	"github.com/outrigger/outrigger/proxy/loop"
)

// A lane is one connection to the store.
type lane struct {
	proxy *Proxy
	// socket is nil until the handshake is done.
	socket *loop.Socket
	// id is the store's number for the connection.
	id uint64
	// client is nil for a shared lane.
	client *client
	identity
	rights

	// reads and writes are the flights being filled. A client's commands after a write go with it.
	reads, writes *flight
	sent          []*flight
	// waiting are clients for which the lane is not yet open, or has no room.
	waiting []*client

	// in[taken:] is unhandled input. The next slot's replies so far end at ends.
	in      []byte
	taken   int
	ends    []int
	scanner resp.Scanner
	replies []resp.Reply

	// queued are the slots whose replies will come in that of EXEC.
	queued  []slot
	inMulti bool
	// executing says that the replies being handled are from EXEC.
	executing bool

	used, listed, closed bool
}

func (l *lane) idle() bool {
	return l.socket != nil && l.reads == nil && l.writes == nil && len(l.sent) == 0 && l.proxy.turnLane != l
}

// crowded reports whether a client's next command must wait for room. Writes that
// wait for their turn do not hold up the reads of others.
func (l *lane) crowded(c *client, writes bool) bool {
	if f := l.writes; f != nil && (writes || c.writesIn == f.number) {
		return len(f.buf) > flightSize
	}
	return l.reads != nil && len(l.reads.buf) > flightSize
}

func (l *lane) flight(c *client, writes bool) *flight {
	p := l.proxy
	switch {
	case writes && l.writes == nil:
		p.flights++
		l.writes = p.newFlight()
		l.writes.number, p.queue = p.flights, append(p.queue, l)
	case writes || c != nil && l.writes != nil && c.writesIn == l.writes.number:
	case c != nil && p.preparing && c.writesIn == p.turn.number:
		// Its writes have left the lane but not yet the proxy.
		return l.flight(c, true)
	default:
		if l.reads == nil {
			l.reads = p.newFlight()
			l.list()
		}
		return l.reads
	}
	c.writesIn = l.writes.number
	return l.writes
}

func (l *lane) list() {
	if !l.listed {
		l.listed, l.proxy.unsent = true, append(l.proxy.unsent, l)
	}
}

func (p *Proxy) sendReads() {
	for n := len(p.unsent); n > 0; n = len(p.unsent) {
		l := p.unsent[n-1]
		p.unsent[n-1], p.unsent = nil, p.unsent[:n-1]
		if l.listed = false; len(l.sent) < maxFlights {
			l.sendReads()
		}
	}
}

func (l *lane) sendReads() {
	if f := l.reads; f != nil {
		l.reads = nil
		l.admit()
		l.send(f)
	}
}

// admit resumes the clients that were waiting for the lane.
func (l *lane) admit() {
	for _, c := range l.waiting {
		c.resume()
	}
	l.waiting = nil
}

func (l *lane) send(f *flight) {
	l.sent = append(l.sent, f)
	if err := l.socket.Send(f.buf); err != nil {
		l.close(err)
	}
}

func (l *lane) event() {
	err := l.socket.Flush()
	for err == nil && !l.closed && l.socket.Readable() {
		if waiting := len(l.in) - l.taken; l.taken >= waiting {
			l.in, l.taken = l.in[:copy(l.in, l.in[l.taken:])], 0
		}
		if cap(l.in)-len(l.in) < 1<<10 {
			l.in = slices.Grow(l.in, max(len(l.in), 2<<10))
		}
		var n int
		if n, err = l.socket.Read(l.in[len(l.in):cap(l.in)]); n > 0 {
			filled := len(l.in)+n == cap(l.in)
			l.in = l.in[:len(l.in)+n]
			if err = l.handleAll(); filled && cap(l.in) < readSize {
				l.in = slices.Grow(l.in, cap(l.in))
			}
		}
		if c := l.client; c != nil && !c.closed && c.socket.Unsent() > slowOutput {
			c.flush() // a store that never stops pushing must not fill the memory
		}
	}
	if l.taken == len(l.in) && cap(l.in) > 8*readSize {
		l.in, l.taken = nil, 0
	}
	if err != nil {
		l.close(err)
	}
	l.proxy.pump()
}

// handleAll gives each slot its replies, once it has all of them.
func (l *lane) handleAll() error {
	for !l.closed {
		input, start := l.in[l.taken:], 0
		if len(l.ends) > 0 {
			start = l.ends[len(l.ends)-1]
		}
		n, err := l.scanner.Scan(input[start:])
		if n == 0 {
			return err
		}
		if l.client != nil && l.hoistPush(l.taken+start, n) {
			continue
		}
		if l.client != nil && l.pushed(input[start:start+n]) {
			if start == 0 {
				l.taken += n
			} else {
				l.in = slices.Delete(l.in, l.taken+start, l.taken+start+n)
			}
			continue
		}
		if len(l.sent) == 0 {
			return resp.ErrReply
		}
		f := l.sent[0]
		s := &f.slots[f.answered]
		if len(l.ends)+1 < s.count() {
			l.ends = append(l.ends, start+n)
			continue
		}
		l.replies = l.replies[:0]
		from := 0
		for _, end := range l.ends {
			l.replies, from = append(l.replies, input[from:end]), end
		}
		l.replies = append(l.replies, input[start:start+n])
		l.taken, l.ends = l.taken+start+n, l.ends[:0]
		l.answer(f, s)
	}
	return nil
}

func (l *lane) answer(f *flight, s *slot) {
	c, r := s.client, s.split(l.replies)
	if c != nil && len(l.replies) > 1 {
		c.reviseRights(s, r)
	}
	if c != nil && f.number != 0 && !c.held {
		c.held, l.proxy.held = true, append(l.proxy.held, c)
	}
	switch {
	case c == nil:
	case l.inMulti && string(r.main) == "+QUEUED\r\n":
		l.queued, c.mute = append(l.queued, *s), s.silent || s.attempt
		c.reply(r.main)
	default:
		l.finish(s, r)
	}
	if c != nil {
		c.completed()
	}
	if f.answered++; f.answered < len(f.slots) || l.closed {
		return
	}
	if l.sent = slices.Delete(l.sent, 0, 1); l.reads != nil {
		l.list()
	} else if l.client != nil {
		l.admit()
	}
	if f.number != 0 {
		l.proxy.completeTurn()
	} else if !l.inMulti {
		// Queued slots still point into their flights.
		l.proxy.recycle(f)
	}
}

func (l *lane) finish(s *slot, r replies) {
	if s.client.mute = s.silent; s.finish != nil {
		s.finish(l, s, r)
	} else {
		s.client.reply(r.main)
	}
}

// close ends the lane, and with it the clients that a direct connection's end would affect.
func (l *lane) close(cause error) {
	if l.closed {
		return
	}
	p := l.proxy
	if l.closed = true; l.socket != nil {
		l.socket.Close()
	}
	if cause != nil {
		p.Logger.Debug().Err(cause).Msg("a connection to the store has ended")
	}
	p.queue = slices.DeleteFunc(p.queue, func(queued *lane) bool { return queued == l })
	l.reads, l.writes = nil, nil
	l.admit()
	if p.turnLane == l && len(l.sent) > 0 && slices.Contains(l.sent, p.turn) {
		p.abandonTurn()
	}
	if c := l.client; c != nil {
		c.lose(l)
	} else if p.shared[l.identity] == l {
		delete(p.shared, l.identity)
		for c := range p.clients {
			if c.shared == l || c.at == l {
				c.lose(l)
			}
		}
	}
}

// lose deals with the end of a lane. A client whose own lane is still open lives on.
func (c *client) lose(l *lane) {
	if c.shared == l {
		c.shared = nil
	}
	if c.own == nil || c.own == l || c.at == l && c.pending > 0 || c.waiter != nil {
		// It still gets what the store said last, such as why it closed.
		c.closeSoon()
	}
}
