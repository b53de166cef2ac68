package testbed

import (
	"context"
	"fmt"
	"net"

	"github.com/outrigger/outrigger/internal/resp"
)

// replyBuffer bounds one reply. A Pipeline carries writes, whose replies are short.
const replyBuffer = 64 << 10

// A Pipeline is a bare client connection for generating load. It allocates nothing per command,
// and unlike a client library it tells exactly which commands were answered before a failure.
type Pipeline struct {
	conn    net.Conn
	unwatch func() bool
	buf     []byte
}

// DialPipeline connects to a store or sidecar. The connection closes when ctx ends.
func DialPipeline(ctx context.Context, addr string) (*Pipeline, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	unwatch := context.AfterFunc(ctx, func() { _ = conn.Close() })
	return &Pipeline{conn: conn, unwatch: unwatch, buf: make([]byte, replyBuffer)}, nil
}

// Exchange sends n encoded commands and passes each reply to handle, which must not keep it.
// After an error, from handle or the network, the Pipeline is of no further use.
func (p *Pipeline) Exchange(commands []byte, n int, handle func(resp.Reply) error) error {
	if _, err := p.conn.Write(commands); err != nil {
		return err
	}
	var scanner resp.Scanner
	unread := p.buf[:0]
	for n > 0 {
		size, err := scanner.Scan(unread)
		switch {
		case err != nil:
		case size == 0:
			unread, err = p.readMore(unread)
		default:
			err = handle(resp.Reply(unread[:size]))
			unread = unread[size:]
			n--
		}
		if err != nil {
			return err
		}
	}
	if len(unread) > 0 {
		return fmt.Errorf("a reply that no command asked for: %.80q", unread)
	}
	return nil
}

func (p *Pipeline) readMore(unread []byte) ([]byte, error) {
	kept := copy(p.buf, unread)
	if kept == len(p.buf) {
		return nil, fmt.Errorf("a reply is longer than %d bytes", len(p.buf))
	}
	n, err := p.conn.Read(p.buf[kept:])
	return p.buf[:kept+n], err
}

// Close closes the connection.
func (p *Pipeline) Close() {
	p.unwatch()
	_ = p.conn.Close()
}
