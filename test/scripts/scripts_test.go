// Package scripts tests Lua scripts and functions through real sidecars.
package scripts

import (
	"bufio"
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
	"github.com/outrigger/outrigger/internal/resp"
)

// A world is two sites, and a plain store of the same flavour to compare them with.
type world struct {
	mesh       *testbed.Mesh
	east, west *testbed.Site
	plain      *testbed.Store
	before7    bool
}

// TestScripts shares a world among the checks of each flavour. They run in turn, and use different keys.
func TestScripts(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		t.Parallel()
		store.Args = []string{"--lua-time-limit", "50"}
		w := &world{mesh: testbedtest.Mesh(t, 2, testbed.MeshOptions{Store: store, Relays: true}), plain: testbedtest.Store(t, store)}
		w.east, w.west = w.mesh.Sites[0], w.mesh.Sites[1]
		version, err := w.plain.Version(t.Context())
		require.NoError(t, err)
		w.before7 = strings.HasPrefix(version, "Redis 6.")

		t.Run("results", w.results)
		t.Run("errors", w.errors)
		t.Run("script commands", w.scriptCommands)
		t.Run("internal keys", w.internalKeys)
		t.Run("effects", w.effects)
		t.Run("unrepeatable effects", w.unrepeatableEffects)
		t.Run("refusals", w.refusals)
		t.Run("ways around the wrapper", w.waysAround)
		t.Run("metamethods", w.metamethods)
		t.Run("messages", w.messages)
		t.Run("concurrent increments", w.concurrentIncrements)
		t.Run("visible whole", w.visibleWhole)
		t.Run("restricted users", w.restrictedUsers)
		if !w.before7 {
			t.Run("functions", w.functions)
			t.Run("library commands", w.libraryCommands)
		}
		t.Run("kill", w.kill)
		t.Run("restart", w.restart)
	})
}

// A conn gives replies as the bytes that came.
type conn struct {
	t *testing.T
	net.Conn
	in *bufio.Reader
}

func dial(t *testing.T, addr string) *conn {
	t.Helper()
	socket, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { socket.Close() })
	require.NoError(t, socket.SetDeadline(time.Now().Add(2*time.Minute)))
	return &conn{t, socket, bufio.NewReader(socket)}
}

func (c *conn) send(commands ...[]string) {
	c.t.Helper()
	var request []byte
	for _, args := range commands {
		request = resp.AppendCommand(request, args...)
	}
	_, err := c.Write(request)
	require.NoError(c.t, err)
}

func (c *conn) receive() string {
	c.t.Helper()
	var reply []byte
	for scanner := new(resp.Scanner); ; {
		line, err := c.in.ReadBytes('\n')
		require.NoError(c.t, err)
		reply = append(reply, line...)
		n, err := scanner.Scan(reply)
		require.NoError(c.t, err)
		if n > 0 {
			return string(reply)
		}
	}
}

func (c *conn) do(args ...string) string {
	c.t.Helper()
	c.send(args)
	return c.receive()
}

// A twin sends each command through a sidecar and to the plain store.
type twin struct{ proxied, plain *conn }

func (w *world) twin(t *testing.T) twin {
	return twin{dial(t, w.east.Sidecar.Addr), dial(t, w.plain.Addr)}
}

// same fails the test, but goes on, unless both give the same reply.
func (w twin) same(args ...string) string {
	w.plain.t.Helper()
	want, got := w.plain.do(args...), w.proxied.do(args...)
	if got != want {
		w.plain.t.Errorf("%.300q\n sidecar: %.300q\n   plain: %.300q", args, got, want)
	}
	return got
}

func (w twin) hello(protocol string) {
	w.plain.do("HELLO", protocol)
	w.proxied.do("HELLO", protocol)
}

// eachSiteHas waits until both stores, read directly, give a reply.
func (w *world) eachSiteHas(t *testing.T, want string, args ...string) {
	t.Helper()
	for _, site := range w.mesh.Sites {
		c := dial(t, site.Store.Addr)
		testbedtest.Eventually(t, func() error {
			if got := c.do(args...); got != want {
				return fmt.Errorf("%q at %s gives %q, not %q", args, site.Name, got, want)
			}
			return nil
		})
	}
}

// matchesPlain checks that the sites come to hold what the plain store does, under a prefix.
func (w *world) matchesPlain(t *testing.T, prefix string) {
	t.Helper()
	under := func(all testbed.Dump) testbed.Dump {
		some := testbed.Dump{}
		for key, value := range all {
			if strings.HasPrefix(key.Name, prefix) {
				some[key] = value
			}
		}
		return some
	}
	want := under(testbedtest.Dump(t, w.plain))
	require.NotEmpty(t, want)
	require.NoError(t, w.mesh.WaitDrained(testbedtest.Context(t)))
	require.Empty(t, want.Diff(under(testbedtest.Converged(t, w.mesh))))
}

func sha(source string) string {
	sum := sha1.Sum([]byte(source))
	return hex.EncodeToString(sum[:])
}

func bulk(text string) string { return string(resp.AppendBulk(nil, text)) }
