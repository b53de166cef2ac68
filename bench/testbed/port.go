package testbed

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

const (
	loopback = "127.0.0.1"

	// The range lies below the ephemeral ports of Linux and macOS, so no outgoing connection
	// takes a port while its server is down.
	firstPort    = 20000
	lastPort     = 32767
	portAttempts = 200
)

// A Port is a loopback TCP port that no other testbed on this machine uses until it is closed.
// The claim is a UDP socket on the same number: it outlasts restarts of the server, and the
// kernel drops it if this process dies.
type Port struct {
	Number int
	claim  io.Closer
}

// ReservePort claims a free port.
func ReservePort() (*Port, error) {
	var err error
	for range portAttempts {
		p := &Port{Number: firstPort + rand.IntN(lastPort-firstPort+1)}
		if p.claim, err = net.ListenPacket("udp", p.Addr()); err != nil {
			continue
		}
		if err = probe(p.Addr()); err == nil {
			return p, nil
		}
		p.Close()
	}
	return nil, fmt.Errorf("no free port in %d-%d: %w", firstPort, lastPort, err)
}

// forking is held while a child is being started.
var forking sync.Mutex

// probe fails if some other program listens on addr.
func probe(addr string) error {
	// A child forked meanwhile would hold the listener until its exec, and the server's own bind could fail.
	forking.Lock()
	defer forking.Unlock()
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	return listener.Close()
}

// Addr is the port as HOST:PORT.
func (p *Port) Addr() string { return net.JoinHostPort(loopback, strconv.Itoa(p.Number)) }

// Close gives up the claim.
func (p *Port) Close() { _ = p.claim.Close() }
