// Package mesh wires links, gossip, shipping and receiving into one job: every log in a directory reaches every
// other site's directory.
package mesh

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/outrigger/outrigger/apply/receive"
	"github.com/outrigger/outrigger/capture/ship"
	"github.com/outrigger/outrigger/gossip"
	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/link"
	"github.com/outrigger/outrigger/internal/log"
	"github.com/outrigger/outrigger/internal/status"
	"github.com/outrigger/outrigger/internal/wire"
)

// Config describes a sidecar's place in the mesh.
type Config struct {
	Site      string
	Sites     []string
	Listen    string // the mesh port
	Advertise string // where peers dial it; by default, where it listens
	Join      []string
	Via       map[string]string // site to the only address at which it is dialed
	Key       link.Key
	// Logs is served to the other sites, and gains a log for each stream of theirs. A stream with no log here is
	// fetched from its start, so open one first to begin elsewhere.
	Logs *log.Dir
	// Own is the stream that this sidecar writes. It is the only one that is never fetched.
	Own    change.Stream
	Logger zerolog.Logger

	Network Network // nil for TCP
}

// Network lets a test replace TCP.
type Network interface {
	Listen(address string) (net.Listener, error)
	Dial(ctx context.Context, address string) (net.Conn, error)
}

// Mesh is a running mesh port.
type Mesh struct {
	hub     *link.Hub
	members *gossip.Members
	router  *gossip.Router
	stop    context.CancelFunc
	tasks   sync.WaitGroup
}

// Start binds the mesh port and returns. It waits for no other site.
func Start(config Config) (_ *Mesh, err error) {
	network := cmp.Or[Network](config.Network, link.TCP{})
	listener, err := network.Listen(config.Listen)
	if err != nil {
		return nil, fmt.Errorf("bind the mesh port: %w", err)
	}
	defer func() {
		if err != nil {
			_ = listener.Close()
		}
	}()

	m := new(Mesh)
	m.hub, err = link.NewHub(link.Config{
		Site: config.Site, Sites: config.Sites, Key: config.Key, Join: config.Join, Via: config.Via,
		Listener: listener, Dial: network.Dial, Logger: config.Logger,
	})
	if err != nil {
		return nil, err
	}
	m.members, err = gossip.StartMembers(m.hub, cmp.Or(config.Advertise, listener.Addr().String()), config.Logger)
	if err != nil {
		return nil, err
	}
	m.router = gossip.NewRouter(m.hub, config.Logs, config.Own, receive.Stream, config.Logger)
	m.hub.Handle(wire.KindSubscription, ship.Handler(config.Logs))

	ctx, stop := context.WithCancel(context.Background())
	m.stop = stop
	m.tasks.Go(func() { m.hub.Run(ctx) })
	m.tasks.Go(func() { m.router.Run(ctx) })
	return m, nil
}

// Status is safe to call from any goroutine.
func (m *Mesh) Status() status.Mesh {
	problems := append(m.hub.Problems(), m.router.Problems()...)
	slices.SortFunc(problems, func(a, b status.LinkProblem) int {
		return cmp.Or(cmp.Compare(a.Peer, b.Peer), cmp.Compare(a.Cause, b.Cause))
	})
	return status.Mesh{Members: m.members.List(), Links: m.hub.Status(), LinkProblems: problems, Routes: m.router.Routes()}
}

// Close leaves the mesh, which takes up to a second. Once it returns, nothing here reads or appends to a log.
// It does not wait for other sites to catch up.
func (m *Mesh) Close() error {
	err := m.members.Close()
	m.stop()
	m.tasks.Wait()
	return err
}
