// Package proxy_test checks the client port of real sidecars, where it can against a plain store.
package proxy_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
	"github.com/outrigger/outrigger/internal/resp"
)

// patience bounds each read and write. Only a stuck test reaches it.
const patience = time.Minute

// A conn is a client that shows the bytes of each reply.
type conn struct {
	net.Conn
	t  *testing.T
	in []byte
}

func dial(t *testing.T, addr string) *conn {
	t.Helper()
	c, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	return wrap(t, c)
}

func wrap(t *testing.T, c net.Conn) *conn {
	t.Cleanup(func() { _ = c.Close() })
	return &conn{Conn: c, t: t}
}

// encode turns commands, written as for redis-cli and parted by " ; ", into one pipeline.
func encode(commands string) (out []byte, n int) {
	for line := range strings.SplitSeq(commands, " ; ") {
		var parser resp.Parser
		if _, err := parser.Parse([]byte(line + "\n")); err != nil {
			panic(err)
		}
		out, n = append(out, parser.Raw...), n+1
	}
	return out, n
}

func (c *conn) tryWrite(b []byte) error {
	_ = c.SetWriteDeadline(time.Now().Add(patience))
	_, err := c.Write(b)
	return err
}

func (c *conn) tryRead() (resp.Reply, error) {
	var scanner resp.Scanner
	for {
		n, err := scanner.Scan(c.in)
		if n > 0 || err != nil {
			reply := c.in[:n:n]
			c.in = c.in[n:]
			return reply, err
		}
		if cap(c.in)-len(c.in) < 1024 {
			c.in = slices.Grow(c.in, max(len(c.in), 8192))
		}
		_ = c.SetReadDeadline(time.Now().Add(patience))
		if n, err = c.Read(c.in[len(c.in):cap(c.in)]); n == 0 {
			return nil, err
		}
		c.in = c.in[:len(c.in)+n]
	}
}

// try runs a pipeline and returns its replies. Unlike do, it suits any goroutine.
func (c *conn) try(commands string) (string, error) {
	out, n := encode(commands)
	err := c.tryWrite(out)
	var replies []byte
	for ; n > 0 && err == nil; n-- {
		var reply resp.Reply
		reply, err = c.tryRead()
		replies = append(replies, reply...)
	}
	return string(replies), err
}

func (c *conn) write(text string) {
	c.t.Helper()
	require.NoError(c.t, c.tryWrite([]byte(text)))
}

func (c *conn) send(commands string) {
	c.t.Helper()
	out, _ := encode(commands)
	c.write(string(out))
}

func (c *conn) read() string {
	c.t.Helper()
	reply, err := c.tryRead()
	require.NoError(c.t, err)
	return string(reply)
}

func (c *conn) do(commands string) string {
	c.t.Helper()
	replies, err := c.try(commands)
	require.NoError(c.t, err, "%s: after %q", commands, replies)
	return replies
}

// ok runs commands of which none may fail.
func (c *conn) ok(commands string) {
	c.t.Helper()
	for reply := range resp.Items(c.do(commands)).All() {
		require.NoError(c.t, reply.Err(), commands)
	}
}

func (c *conn) expect(commands, want string) {
	c.t.Helper()
	require.Equal(c.t, want, c.do(commands), commands)
}

func (c *conn) text(command string) string {
	c.t.Helper()
	return string(resp.Reply(c.do(command)).Text())
}

// await repeats a command until its reply contains some text.
func (c *conn) await(command, want string) {
	c.t.Helper()
	testbedtest.Eventually(c.t, func() error {
		if got := c.do(command); !strings.Contains(got, want) {
			return fmt.Errorf("%s gave %.500q, not %q", command, got, want)
		}
		return nil
	})
}

func (c *conn) awaitBlocked(n int) {
	c.t.Helper()
	c.await("INFO clients", fmt.Sprintf("\nblocked_clients:%d\r", n))
}

// rest returns what comes until the other end closes.
func (c *conn) rest() string {
	c.t.Helper()
	_ = c.SetReadDeadline(time.Now().Add(patience))
	rest, err := io.ReadAll(c.Conn)
	if !errors.Is(err, syscall.ECONNRESET) {
		require.NoError(c.t, err, "after %.200q", rest)
	}
	return string(c.in) + string(rest)
}

func (c *conn) closeWrite() {
	c.t.Helper()
	require.NoError(c.t, c.Conn.(interface{ CloseWrite() error }).CloseWrite())
}

func bulk(s string) string { return string(resp.AppendBulk(nil, s)) }

func array(items ...string) string { return string(resp.AppendCommand(nil, items...)) }

// pair starts two linked sites.
func pair(t *testing.T, opts testbed.MeshOptions) (mesh *testbed.Mesh, east, west *testbed.Site) {
	t.Helper()
	mesh = testbedtest.Mesh(t, 2, opts)
	require.NoError(t, mesh.WaitLinked(testbedtest.Context(t)))
	return mesh, mesh.Sites[0], mesh.Sites[1]
}

func single(t *testing.T, opts testbed.MeshOptions) *testbed.Site {
	t.Helper()
	return testbedtest.Mesh(t, 1, opts).Sites[0]
}

// awaitLanes waits until a store has no more connections than n, the asking one included.
func awaitLanes(direct *conn, n int) {
	direct.t.Helper()
	testbedtest.Eventually(direct.t, func() error {
		if got := strings.Count(direct.text("CLIENT LIST"), "\n") - strings.Count(direct.text("CLIENT LIST"), " name=__outrigger"); got > n {
			return fmt.Errorf("the store has %d connections besides the sidecar's named ones", got)
		}
		return nil
	})
}
