// Package link connects sidecars: one mutually authenticated TLS connection for each pair, whichever of the two
// dialed it, on which either opens channels.
package link

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"github.com/outrigger/outrigger/internal/wire"
)

// Link is a live connection to another sidecar.
type Link struct {
	Site     string
	Node     string
	Since    time.Time
	Counters *Counters

	conn    *meteredConn
	secure  *tls.Conn
	dialed  bool
	session *yamux.Session
	end     context.CancelCauseFunc
}

// Open starts a channel, which the peer's Handler for that kind serves. Each channel has its own flow control: one
// that is not read holds up no other. It closes when ctx ends, which interrupts its reads and writes.
func (l *Link) Open(ctx context.Context, kind wire.Kind) (net.Conn, error) {
	stream, err := l.session.OpenStream(ctx)
	if err != nil {
		return nil, fmt.Errorf("open channel to %s: %w", l.Site, err)
	}
	ch := &channel{Conn: stream, detach: context.AfterFunc(ctx, func() { _ = stream.Close() })}
	if _, err := ch.Write([]byte{byte(kind)}); err != nil {
		_ = ch.Close()
		return nil, fmt.Errorf("open channel to %s: %w", l.Site, err)
	}
	return ch, nil
}

// Down reports whether the link has ended, which explains any error on its channels.
func (l *Link) Down() bool { return l.session.IsClosed() }

type channel struct {
	net.Conn
	detach func() bool
}

func (c *channel) Close() error {
	c.detach()
	return c.Conn.Close()
}

// multiplex ends the handshake and starts yamux.
func (l *Link) multiplex() error {
	if err := l.conn.SetDeadline(time.Time{}); err != nil {
		return err
	}
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard // what matters comes back as errors
	config.ReadBufSize = 0        // TLS has buffered it already
	// Link.watch judges whether the peer is there. A ping or write timeout would mistake a slow link for a dead one.
	config.EnableKeepAlive = false
	config.ConnectionWriteTimeout = time.Hour
	// Credit returns when half is used, so this starts at 20 MB/s a channel over a 100 ms round trip, and grows.
	config.InitialStreamWindowSize = 4 << 20
	config.MaxStreamWindowSize = 16 << 20

	open := yamux.Server
	if l.dialed {
		open = yamux.Client
	}
	var err error
	l.session, err = open(abruptConn{l.secure}, config, nil)
	return err
}

// abruptConn closes without TLS's farewell, whose write can block for seconds on a dead link. Everything on a
// channel is framed, so a cut cannot pass for a clean end.
type abruptConn struct{ *tls.Conn }

func (c abruptConn) Close() error { return c.NetConn().Close() }
