package gossip

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/outrigger/outrigger/internal/link"
	"github.com/outrigger/outrigger/internal/wire"
)

// outboxSize bounds the packets waiting for one link. Further ones are dropped, as UDP would drop them.
const outboxSize = 64

// nowhere stands in for the IP address that memberlist wants of each member. Nothing is sent to it: the transport
// finds a link by the member's name, and the real address, which may be a hostname, is in the member's metadata.
var nowhere = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1}

var errUnnamed = errors.New("members are reached by name, not by address")

// transport carries memberlist over the links, so gossip needs no port, UDP or key of its own.
type transport struct {
	hub       *link.Hub
	packets   chan *memberlist.Packet
	exchanges chan net.Conn
	life      context.Context
	shutdown  context.CancelFunc

	mu       sync.Mutex
	outboxes map[*link.Link]chan []byte
}

var _ memberlist.NodeAwareTransport = (*transport)(nil)

func newTransport(hub *link.Hub) *transport {
	t := &transport{
		hub:       hub,
		packets:   make(chan *memberlist.Packet),
		exchanges: make(chan net.Conn),
		outboxes:  map[*link.Link]chan []byte{},
	}
	t.life, t.shutdown = context.WithCancel(context.Background())
	hub.OnLink(t.sendPackets)
	hub.Handle(wire.KindGossipPackets, t.receivePackets)
	hub.Handle(wire.KindGossipExchange, t.receiveExchange)
	return t
}

// WriteToAddress never fails: on an error memberlist would skip asking others to probe the member for us.
func (t *transport) WriteToAddress(packet []byte, to memberlist.Address) (time.Time, error) {
	l := t.hub.Link(to.Name)
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case t.outboxes[l] <- append([]byte(nil), packet...):
	default:
	}
	return time.Now(), nil
}

func (t *transport) sendPackets(ctx context.Context, l *link.Link) {
	outbox := make(chan []byte, outboxSize)
	t.mu.Lock()
	t.outboxes[l] = outbox
	t.mu.Unlock()
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.outboxes, l)
	}()

	ch, err := l.Open(ctx, wire.KindGossipPackets)
	if err != nil {
		return
	}
	defer ch.Close()
	for err == nil {
		select {
		case packet := <-outbox:
			err = wire.WriteFrame(ch, packet)
		case <-ctx.Done():
			return
		}
	}
}

func (t *transport) receivePackets(ctx context.Context, _ *link.Link, ch net.Conn) {
	for {
		packet, err := wire.ReadFrame(ch)
		if err != nil {
			return
		}
		select {
		case t.packets <- &memberlist.Packet{Buf: packet, From: ch.RemoteAddr(), Timestamp: time.Now()}:
		case <-ctx.Done():
			return
		}
	}
}

// DialAddressTimeout has no use for the timeout: the link is there or not, and memberlist sets its own deadlines.
func (t *transport) DialAddressTimeout(to memberlist.Address, _ time.Duration) (net.Conn, error) {
	l := t.hub.Link(to.Name)
	if l == nil {
		return nil, fmt.Errorf("no link to %s", to.Name)
	}
	return l.Open(t.life, wire.KindGossipExchange)
}

// receiveExchange lends the channel to memberlist until memberlist closes it.
func (t *transport) receiveExchange(ctx context.Context, _ *link.Link, ch net.Conn) {
	ctx, giveBack := context.WithCancel(ctx)
	defer giveBack()
	select {
	case t.exchanges <- lentConn{ch, giveBack}:
		<-ctx.Done()
	case <-ctx.Done():
	}
}

type lentConn struct {
	net.Conn
	giveBack func()
}

func (c lentConn) Close() error {
	c.giveBack()
	return nil
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }

func (t *transport) StreamCh() <-chan net.Conn { return t.exchanges }

func (t *transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return nowhere.IP, nowhere.Port, nil
}

func (t *transport) WriteTo([]byte, string) (time.Time, error) { return time.Time{}, errUnnamed }

func (t *transport) DialTimeout(string, time.Duration) (net.Conn, error) { return nil, errUnnamed }

func (t *transport) Shutdown() error {
	t.shutdown()
	return nil
}
