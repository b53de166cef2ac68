// Package memnet is an in-memory network for tests. All its waiting is on channels and timers, so it runs in the
// virtual time of testing/synctest.
package memnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
)

// Network is a set of named hosts. Addresses are HOST:PORT.
type Network struct {
	mu        sync.Mutex
	listeners map[string]*listener
	paths     map[[2]string]Path
	dials     map[[2]string]int
}

// New returns a network on which every host reaches every other at once.
func New() *Network {
	return &Network{listeners: map[string]*listener{}, paths: map[[2]string]Path{}, dials: map[[2]string]int{}}
}

// Set changes the path from one host to another, for old connections too.
func (n *Network) Set(from, to string, path Path) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.paths[[2]string{from, to}] = path
}

// SetBoth changes the path between two hosts in both directions.
func (n *Network) SetBoth(a, b string, path Path) {
	n.Set(a, b, path)
	n.Set(b, a, path)
}

func (n *Network) path(from, to string) Path {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.paths[[2]string{from, to}]
}

// Dials counts a host's attempts to connect to an address.
func (n *Network) Dials(from, address string) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.dials[[2]string{from, address}]
}

// Host returns one machine's view of the network.
func (n *Network) Host(name string) Host { return Host{n, name} }

// Host listens and dials as one machine.
type Host struct {
	network *Network
	name    string
}

// Listen binds an address.
func (h Host) Listen(address string) (net.Listener, error) {
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if old := n.listeners[address]; old != nil && old.open.Err() == nil {
		return nil, fmt.Errorf("%s is in use", address)
	}
	l := &listener{host: h.name, address: addr(address), incoming: make(chan net.Conn)}
	l.open, l.close = context.WithCancel(context.Background())
	n.listeners[address] = l
	return l, nil
}

var errRefused = errors.New("connection refused")

// Dial connects to an address. Over a path that is cut or firewalled it hangs until ctx ends.
func (h Host) Dial(ctx context.Context, address string) (net.Conn, error) {
	n := h.network
	n.mu.Lock()
	n.dials[[2]string{h.name, address}]++
	l := n.listeners[address]
	n.mu.Unlock()
	if l == nil {
		return nil, errRefused
	}
	if path := n.path(h.name, l.host); path.Cut || path.NoDial {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	near, far := n.connect(h.name, l)
	select {
	case l.incoming <- far:
		return near, nil
	case <-l.open.Done():
		return nil, errors.Join(errRefused, near.Close(), far.Close())
	}
}

type listener struct {
	host     string
	address  addr
	incoming chan net.Conn
	open     context.Context
	close    context.CancelFunc
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.incoming:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.close()
	return nil
}

func (l *listener) Addr() net.Addr { return l.address }

type addr string

func (addr) Network() string  { return "memnet" }
func (a addr) String() string { return string(a) }
