package chaos

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/internal/resp"
)

// These faults are played by a site's guest. One that cannot connect does nothing: another lane
// has the sidecar down.

const (
	leavesPerFault = 4
	hangUpTimeout  = 10 * time.Second
)

var errNotSent = errors.New("the client left before it had sent all of this")

func (c *client) dial(ctx context.Context) (*net.TCPConn, bool) {
	conn, _ := new(net.Dialer).DialContext(ctx, "tcp", c.addr)
	tcp, ok := conn.(*net.TCPConn)
	return tcp, ok
}

// leaveMidPipeline sends pipelines up to a random byte and hangs up without reading. What was not
// sent whole must not run, which includes a transaction without its EXEC.
func leaveMidPipeline(ctx context.Context, s strike) error {
	guest := s.load.guests[s.site.Name]
	for range leavesPerFault {
		if conn, ok := guest.dial(ctx); ok {
			s.load.sendPart(conn, guest)
		}
		if err := testbed.Sleep(ctx, s.hold/leavesPerFault); err != nil {
			return err
		}
	}
	return nil
}

func (l *load) sendPart(conn *net.TCPConn, guest *client) {
	defer conn.Close()
	ops := l.nextOps(guest, maxPipeline)
	var commands []byte
	ends := make([]int, len(ops))
	for i, o := range ops {
		commands = o.appendCommands(commands)
		o.Sent, ends[i] = time.Since(l.began), len(commands)
	}
	sent, _ := conn.Write(commands[:guest.random.IntN(len(commands))])
	if guest.oneIn(2) {
		_ = conn.SetLinger(0) // a reset, not an orderly close
	}
	for i, o := range ops {
		if o.end(time.Since(l.began), net.ErrClosed); ends[i] > sent {
			o.Outcome, o.Error = refused, errNotSent.Error()
		}
	}
}

// leaveWhileBlocked blocks on a new list and hangs up. Elements are then pushed there from this site
// and another. The pop is left out of the history, so it excuses no missing element.
func leaveWhileBlocked(ctx context.Context, s strike) error {
	guest := s.load.guests[s.site.Name]
	key := guest.key("abandoned:"+guest.uniqueName(), guest.generation())
	conn, ok := guest.dial(ctx)
	if !ok {
		return nil
	}
	defer conn.Close()
	_, _ = conn.Write(resp.AppendCommand(nil, "BRPOP", key.Name, "0"))
	if err := testbed.Sleep(ctx, s.hold); err != nil {
		return err
	}
	// The sidecar closing its end shows that it knows that the client has gone.
	_ = conn.CloseWrite()
	_ = conn.SetReadDeadline(time.Now().Add(hangUpTimeout))
	var failure net.Error
	if _, err := io.Copy(io.Discard, conn); errors.As(err, &failure) && failure.Timeout() {
		return errors.New("the sidecar kept the connection of a blocked client that had left")
	}
	for _, pusher := range []*client{s.load.guests[s.other.Name], guest} {
		if pipeline, err := testbed.DialPipeline(ctx, pusher.addr); err == nil {
			pusher.push(key)
			_ = s.load.exchange(pipeline, s.load.nextOps(pusher, 0)) // the history has the outcome
			pipeline.Close()
		}
	}
	return nil
}
