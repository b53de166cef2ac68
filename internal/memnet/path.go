package memnet

import (
	"bytes"
	"context"
	"net"
	"time"
)

// Path is how bytes travel from one host to another.
type Path struct {
	Cut            bool // nothing arrives, not even a close, until it is mended
	NoDial         bool // a firewall stops new connections in this direction only
	Latency        time.Duration
	BytesPerSecond int // 0 for no limit
}

const (
	packetSize = 16 << 10
	// inFlight is the packets that a direction holds, like TCP's buffers. Beyond it, writes block.
	inFlight = 256
	cutCheck = 100 * time.Millisecond
)

type packet struct {
	data []byte
	sent time.Time
}

type conn struct {
	net.Conn
	remote addr
	closed context.CancelFunc
}

func (c conn) RemoteAddr() net.Addr { return c.remote }

func (c conn) Close() error {
	c.closed()
	return c.Conn.Close()
}

// connect returns the ends of a connection: two net.Pipes, for their deadlines, with a carrier each way between them.
func (n *Network) connect(dialer string, l *listener) (near, far net.Conn) {
	nearEnd, nearWire := net.Pipe()
	farEnd, farWire := net.Pipe()
	nearOpen, nearClosed := context.WithCancel(context.Background())
	farOpen, farClosed := context.WithCancel(context.Background())
	go carry(farOpen, nearWire, farWire, func() Path { return n.path(dialer, l.host) })
	go carry(nearOpen, farWire, nearWire, func() Path { return n.path(l.host, dialer) })
	return conn{nearEnd, l.address, nearClosed}, conn{farEnd, addr(dialer + ":0"), farClosed}
}

// carry moves bytes and then the close, for as long as the receiving end is open.
func carry(receiver context.Context, from, to net.Conn, path func() Path) {
	packets := make(chan packet, inFlight)
	go func() {
		defer close(packets)
		for buf := make([]byte, packetSize); ; {
			n, err := from.Read(buf)
			if err != nil {
				return
			}
			packets <- packet{bytes.Clone(buf[:n]), time.Now()}
		}
	}()
	wait := func(d time.Duration) {
		select {
		case <-time.After(d):
		case <-receiver.Done():
		}
	}
	waitOutCut := func() {
		for path().Cut && receiver.Err() == nil {
			wait(cutCheck)
		}
	}
	for p := range packets {
		wait(path().Latency - time.Since(p.sent))
		if rate := path().BytesPerSecond; rate > 0 {
			wait(time.Duration(len(p.data)) * time.Second / time.Duration(rate))
		}
		waitOutCut()
		_, _ = to.Write(p.data) // a closed end drops it
	}
	waitOutCut()
	_ = to.Close()
}
