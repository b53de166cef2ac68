package link

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/outrigger/outrigger/internal/wire"
)

// handshakeTimeout bounds a dial, and the time from a new connection to its verdict.
const handshakeTimeout = 5 * time.Second

// A refusal is a failure to link that lasts until an operator changes something.
type refusal string

func (r refusal) Error() string { return string(r) }

func isRefusal(err error) bool {
	_, ok := errors.AsType[refusal](err)
	return ok
}

// errSelf is no fault: one --join list is commonly given to every sidecar.
var errSelf = errors.New("reached this sidecar itself")

// greet authenticates a new connection and trades hellos on it.
func (h *Hub) greet(conn *meteredConn, dialed bool) (*Link, error) {
	secure := tls.Server(conn, h.tls)
	if dialed {
		secure = tls.Client(conn, h.tls)
	}
	if err := conn.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return nil, err
	}
	if err := wire.WriteMessage(secure, h.hello); err != nil {
		return nil, explainTLS(err)
	}
	peer, err := wire.ReadMessage[wire.Hello](secure)
	if err != nil {
		return nil, explainTLS(err)
	}
	if err := checkHello(h.hello, peer); err != nil {
		return nil, err
	}
	return &Link{Site: peer.Site, Node: peer.Node, conn: conn, secure: secure, dialed: dialed}, nil
}

// checkHello refuses at one end exactly when it does at the other, so each can name the cause without being told.
func checkHello(self, peer wire.Hello) error {
	ours, theirs := strings.Join(self.Sites, ","), strings.Join(peer.Sites, ",")
	switch {
	case peer.Version != self.Version:
		return refusal(fmt.Sprintf("the peer speaks wire format %d and this sidecar %d: run matching releases", peer.Version, self.Version))
	case peer.Node == self.Node:
		return errSelf
	case !slices.Contains(self.Sites, peer.Site):
		return refusal(fmt.Sprintf("the peer's site %q is not in --sites %s", peer.Site, ours))
	case !slices.Equal(self.Sites, peer.Sites):
		return refusal(fmt.Sprintf("site %s has --sites %s and this sidecar has %s: they must be the same", peer.Site, theirs, ours))
	case peer.Site == self.Site:
		return secondSidecar(self.Site)
	}
	return nil
}

func secondSidecar(site string) refusal {
	return refusal(fmt.Sprintf("two live sidecars claim site %s: several sidecars in one site are not supported yet", site))
}

// settle makes a greeted connection the link to its node, or closes it if there is one already. When both nodes dial
// at once they must keep the same connection, so only one of them decides.
func (h *Hub) settle(l *Link) error {
	var verdict wire.Verdict
	var err error
	if h.hello.Node < l.Node {
		if verdict.Keep = h.claim(l.Node); verdict.Keep {
			defer h.unclaim(l.Node)
		}
		err = wire.WriteMessage(l.secure, verdict)
	} else {
		verdict, err = wire.ReadMessage[wire.Verdict](l.secure)
	}
	if err == nil && verdict.Keep {
		if err = h.start(l); err == nil {
			return nil
		}
	}
	_ = l.conn.Close()
	return err
}

// claim reserves a node for the caller's connection, unless another has it or is about to.
func (h *Hub) claim(node string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.links[node] != nil || h.claimed[node] {
		return false
	}
	h.claimed[node] = true
	return true
}

func (h *Hub) unclaim(node string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.claimed, node)
}
