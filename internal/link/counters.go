package link

import (
	"net"
	"sync/atomic"
)

// Counters total the traffic with one site, over all the links that there have been to it.
type Counters struct {
	bytesSent, bytesReceived atomic.Uint64

	ChangesSent, ChangesReceived, DuplicatesDropped atomic.Uint64
}

// meteredConn counts bytes beneath TLS, as the network sees them.
type meteredConn struct {
	net.Conn
	counters *Counters
	heard    atomic.Bool // set by every read, cleared by Link.watch
}

func meter(conn net.Conn) *meteredConn {
	return &meteredConn{Conn: conn, counters: new(Counters)}
}

// chargeTo moves the count to a site's, once the handshake has said which. No read or write may be under way.
func (c *meteredConn) chargeTo(site *Counters) {
	site.bytesSent.Add(c.counters.bytesSent.Load())
	site.bytesReceived.Add(c.counters.bytesReceived.Load())
	c.counters = site
}

func (c *meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.counters.bytesReceived.Add(uint64(n))
	c.heard.Store(true)
	return n, err
}

func (c *meteredConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.counters.bytesSent.Add(uint64(n))
	return n, err
}
