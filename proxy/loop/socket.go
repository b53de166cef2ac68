package loop

import (
	"errors"
	"io"
	"net"
	"time"

	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"golang.org/x/sys/unix"
)

// keptBuffer is the most memory that a socket holds on to for its output.
const keptBuffer = 64 << 10

// A Socket is a connection on a loop. Events are edge-triggered, so its owner
// pauses it simply by not reading.
type Socket struct {
	// Out is what is to be written. Append to it, and Flush.
	Out []byte

	loop    *Loop
	fd      int
	handler func()
	// piped is the connection that fd is a pipe to, if any.
	piped net.Conn
	// sent is how much of Out has been written.
	sent int
	// full says that the kernel has taken no more, and will say when it can.
	full             bool
	readable, hangup bool
}

// Add puts a descriptor from Detach on the loop. The handler is called when the
// socket has input, has hung up, or can take output that it had refused.
func (l *Loop) Add(fd int, handler func()) (*Socket, error) {
	behind, _ := l.piped.LoadAndDelete(fd)
	piped, _ := behind.(net.Conn)
	if err := l.poller.AddReadWrite(&netpoll.PollAttachment{FD: fd}, true); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	for len(l.sockets) <= fd {
		l.sockets = append(l.sockets, nil)
	}
	l.sockets[fd] = &Socket{loop: l, fd: fd, handler: handler, piped: piped}
	return l.sockets[fd], nil
}

func (s *Socket) handle(event netpoll.IOEvent, flags netpoll.IOFlags) {
	wasFull, hangup := s.full, isHangup(event, flags)
	s.hangup = s.hangup || hangup
	s.full = s.full && !netpoll.IsWriteEvent(event) && !hangup
	input := netpoll.IsReadEvent(event) || hangup
	if s.readable = s.readable || input; input || wasFull != s.full {
		s.handler()
	}
}

// Readable reports whether Read may have something.
func (s *Socket) Readable() bool { return s.readable }

// HungUp reports whether the other end has sent all that it ever will.
func (s *Socket) HungUp() bool { return s.hangup }

// Read returns 0 and no error if there is nothing yet.
func (s *Socket) Read(p []byte) (int, error) {
	for s.readable {
		n, err := unix.Read(s.fd, p)
		switch {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EAGAIN):
			s.readable = false
		case err != nil:
			return 0, err
		case n == 0:
			return 0, io.EOF
		default:
			// A short read has emptied the socket, which saves asking again.
			s.readable = n == len(p) || s.hangup
			return n, nil
		}
	}
	return 0, nil
}

// Unsent returns how much output is waiting.
func (s *Socket) Unsent() int { return len(s.Out) - s.sent }

// Send writes p after Out, and copies only what the kernel does not take at once.
func (s *Socket) Send(p []byte) (err error) {
	if s.Unsent() == 0 {
		if p, err = s.write(p); len(p) == 0 || err != nil {
			return err
		}
	}
	s.Out = append(s.Out, p...)
	return s.Flush()
}

// Flush writes as much of Out as the kernel takes.
func (s *Socket) Flush() error {
	rest, err := s.write(s.Out[s.sent:])
	switch s.sent = len(s.Out) - len(rest); {
	case len(rest) == 0 && cap(s.Out) > max(keptBuffer, 4*len(s.Out)) || len(rest) == 0 && cap(s.Out) > 16*keptBuffer:
		s.Out, s.sent = nil, 0
	case s.sent >= len(rest):
		s.Out, s.sent = s.Out[:copy(s.Out, rest)], 0
	}
	return err
}

func (s *Socket) write(p []byte) (rest []byte, err error) {
	for len(p) > 0 && !s.full {
		n, err := unix.Write(s.fd, p)
		switch {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EAGAIN):
			s.full = true
		case err != nil:
			return p, err
		default:
			p = p[n:]
		}
	}
	return p, nil
}

// Close closes the socket, and drops its output.
func (s *Socket) Close() {
	if s.fd < 0 {
		return
	}
	s.loop.sockets[s.fd] = nil
	if s.piped != nil {
		_ = s.piped.SetWriteDeadline(time.Now().Add(pipeLinger)) // fails only if it has ended already
	}
	_ = errors.Join(s.loop.poller.Delete(s.fd), unix.Close(s.fd)) // there is nothing left to lose
	s.fd, s.readable, s.full, s.Out, s.sent = -1, false, true, nil, 0
}
