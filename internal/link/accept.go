package link

import (
	"context"
	"net"
	"slices"
	"time"
)

const (
	// maxStrangers bounds the connections that have not proved the key. One more evicts the oldest, so that idle
	// connections cannot keep a real peer out.
	maxStrangers = 64

	acceptRetry = 100 * time.Millisecond
)

func (h *Hub) accept(ctx context.Context) {
	for ctx.Err() == nil {
		conn, err := h.config.Listener.Accept()
		if err == nil {
			stranger := meter(conn)
			h.addStranger(stranger)
			h.tasks.Go(func() { h.answer(ctx, stranger) })
		} else if ctx.Err() == nil { // out of file descriptors, most likely
			h.problems.note(problem{peer: h.config.Listener.Addr().String(), cause: err})
			sleep(ctx, acceptRetry)
		}
	}
}

func (h *Hub) answer(ctx context.Context, conn *meteredConn) {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	l, err := h.greet(conn, false)
	h.removeStranger(conn)
	if err == nil {
		err = h.settle(l)
	}
	if err == nil {
		return
	}
	_ = conn.Close()
	// Other failures are not worth a report: a load balancer's health check connects and says nothing.
	if isRefusal(err) {
		host, _, _ := net.SplitHostPort(conn.RemoteAddr().String()) // the port is new each time
		h.problems.note(problem{peer: host, cause: err})
	}
}

func (h *Hub) addStranger(conn *meteredConn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.strangers) == maxStrangers {
		_ = h.strangers[0].Close()
		h.strangers = h.strangers[1:]
	}
	h.strangers = append(h.strangers, conn)
}

func (h *Hub) removeStranger(conn *meteredConn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.strangers = slices.DeleteFunc(h.strangers, func(c *meteredConn) bool { return c == conn })
}
