package link

import (
	"context"
	"math/rand/v2"
	"net"
)

// TCP is the real network.
type TCP struct{}

// Listen binds a HOST:PORT.
func (TCP) Listen(address string) (net.Listener, error) { return net.Listen("tcp", address) }

// Dial resolves the name afresh and tries its addresses in random order, so that a name which lists several
// sidecars leads to each of them in time.
func (TCP) Dial(ctx context.Context, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ips, err := net.DefaultResolver.LookupHost(ctx, host)
	for _, i := range rand.Perm(len(ips)) {
		var conn net.Conn
		if conn, err = new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(ips[i], port)); err == nil {
			return conn, nil
		}
	}
	return nil, err
}
