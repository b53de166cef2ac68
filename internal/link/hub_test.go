package link

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/internal/memnet"
	"github.com/outrigger/outrigger/internal/wire"
)

// runHub runs site a or b at SITE:1, and returns how many links it has started so far.
func runHub(t *testing.T, network *memnet.Network, key Key, site string, join ...string) (*Hub, *atomic.Int32) {
	t.Helper()
	host := network.Host(site)
	listener, err := host.Listen(site + ":1")
	require.NoError(t, err)
	hub, err := NewHub(Config{
		Site: site, Sites: []string{"a", "b"}, Key: key, Join: join, Listener: listener, Dial: host.Dial, Logger: zerolog.Nop(),
	})
	require.NoError(t, err)
	started := new(atomic.Int32)
	hub.OnLink(func(context.Context, *Link) { started.Add(1) })
	go hub.Run(t.Context())
	return hub, started
}

func TestDialingEachOtherAtOnceSettlesOnOneLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, key := memnet.New(), NewKey()
		network.SetBoth("a", "b", memnet.Path{Latency: 50 * time.Millisecond})
		a, startedAtA := runHub(t, network, key, "a", "a:1", "b:1", "b:1")
		b, startedAtB := runHub(t, network, key, "b", "a:1", "b:1")
		time.Sleep(time.Minute)

		assert.NotNil(t, a.Link(b.Node()))
		assert.NotNil(t, b.Link(a.Node()))
		assert.EqualValues(t, 1, startedAtA.Load())
		assert.EqualValues(t, 1, startedAtB.Load())
		assert.Empty(t, append(a.Problems(), b.Problems()...), "nor is dialing oneself a problem")
	})
}

func TestAnUnreachableSeedIsAProblemUntilItAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, key := memnet.New(), NewKey()
		a, _ := runHub(t, network, key, "a", "b:1")
		time.Sleep(time.Minute)
		require.Len(t, a.Problems(), 1)
		assert.Contains(t, a.Problems()[0].Cause, "connection refused")

		runHub(t, network, key, "b")
		time.Sleep(1300 * time.Millisecond)
		assert.Len(t, a.Links(), 1)
		assert.Empty(t, a.Problems())
	})
}

func TestAClientThatChecksNothingStillNeedsTheKey(t *testing.T) {
	wrongKey, err := tlsConfig(NewKey())
	require.NoError(t, err)
	for name, certificates := range map[string][]tls.Certificate{"no certificate": nil, "wrong key": wrongKey.Certificates} {
		synctest.Test(t, func(t *testing.T) {
			network := memnet.New()
			a, _ := runHub(t, network, NewKey(), "a")
			conn, err := network.Host("b").Dial(t.Context(), "a:1")
			require.NoError(t, err)
			defer conn.Close()

			answer, err := io.ReadAll(tls.Client(conn, &tls.Config{InsecureSkipVerify: true, Certificates: certificates}))
			require.ErrorContains(t, err, "certificate", name)
			assert.Empty(t, answer, name)
			assert.Empty(t, a.Links(), name)
		})
	}
}

func TestSilentConnectionsAreBoundedAndKeepNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, key := memnet.New(), NewKey()
		a, _ := runHub(t, network, key, "a")
		var open atomic.Int32
		for range 2 * maxStrangers {
			conn, err := network.Host("idle").Dial(t.Context(), "a:1")
			require.NoError(t, err)
			open.Add(1)
			go func(conn net.Conn) {
				defer conn.Close()
				_, _ = io.ReadAll(conn)
				open.Add(-1)
			}(conn)
		}
		time.Sleep(time.Second)
		assert.EqualValues(t, maxStrangers, open.Load())

		runHub(t, network, key, "b", "a:1")
		time.Sleep(time.Second)
		assert.Len(t, a.Links(), 1)

		time.Sleep(handshakeTimeout)
		assert.Zero(t, open.Load())
		assert.Empty(t, a.Problems())
	})
}

func TestHellosAreRefusedAtBothEnds(t *testing.T) {
	hello := func(version int, site, sites string) wire.Hello {
		return wire.Hello{Version: version, Site: site, Node: site + "-peer", Sites: strings.Split(sites, ",")}
	}
	self := wire.Hello{Version: 1, Site: "a", Node: "a-self", Sites: []string{"a", "b"}}
	require.NoError(t, checkHello(self, hello(1, "b", "a,b")))
	for want, peer := range map[string]wire.Hello{
		"the peer speaks wire format 2 and this sidecar 1": hello(2, "b", "a,b"),
		`site "c" is not in --sites a,b`:                   hello(1, "c", "a,c"),
		"site b has --sites a,b,c":                         hello(1, "b", "a,b,c"),
		"not supported yet":                                hello(1, "a", "a,b"),
	} {
		require.ErrorContains(t, checkHello(self, peer), want)
		assert.True(t, isRefusal(checkHello(peer, self)), want)
	}
}
