package proxy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
	"github.com/outrigger/outrigger/internal/resp"
)

// heardUntilLive publishes markers until the subscriber to "news" gets one, and
// returns the other messages that it got first.
func heardUntilLive(publisher, subscriber *conn) (others []string) {
	t := publisher.t
	t.Helper()
	marker := "marker" + publisher.text("INCR markers")
	testbedtest.Eventually(t, func() error {
		publisher.ok("PUBLISH news " + marker)
		subscriber.send("PING")
		err := fmt.Errorf("%s has not come", marker)
		for reply := subscriber.read(); reply != array("pong", ""); reply = subscriber.read() {
			if text := string(resp.Reply(reply).List()[2].Text()); text == marker {
				err = nil
			} else if !strings.HasPrefix(text, "marker") {
				others = append(others, text)
			}
		}
		return err
	})
	return others
}

func TestMessagesReachEverySiteOnce(t *testing.T) {
	t.Parallel()
	mesh := testbedtest.Mesh(t, 3, testbed.MeshOptions{Relays: true})
	require.NoError(t, mesh.WaitLinked(testbedtest.Context(t)))
	publisher := dial(t, mesh.Sites[0].Sidecar.Addr)
	sharded := !strings.Contains(publisher.do("INFO server"), "redis_version:6.")
	check := func() {
		var subscribers []*conn
		for _, site := range mesh.Sites {
			news, c := dial(t, site.Sidecar.Addr), dial(t, site.Sidecar.Addr)
			news.ok("SUBSCRIBE news")
			require.Empty(t, heardUntilLive(publisher, news))
			if c.ok("SUBSCRIBE a ; PSUBSCRIBE b*"); sharded {
				c.ok("SSUBSCRIBE c")
			}
			subscribers = append(subscribers, c)
		}
		publisher.ok(`PUBLISH a 1 ; MULTI ; PUBLISH bb 2 ; EXEC ; EVAL "return redis.call('publish','a','3')" 0`)
		want := []string{array("message", "a", "1"), array("pmessage", "b*", "bb", "2"), array("message", "a", "3")}
		if sharded {
			publisher.ok("SPUBLISH c 4")
			want = append(want, array("smessage", "c", "4"))
		}
		publisher.ok("PUBLISH a end")
		for _, c := range subscribers {
			for _, message := range append(want, array("message", "a", "end")) {
				require.Equal(t, message, c.read())
			}
		}
	}
	check()
	mesh.Relay(mesh.Sites[0], mesh.Sites[1]).Cut()
	check()
}

func TestMessagesAreNotReplayed(t *testing.T) {
	t.Parallel()
	mesh, east, west := pair(t, testbed.MeshOptions{Relays: true, Store: testbed.StoreOptions{Persistent: true}})
	ctx, publisher := testbedtest.Context(t), dial(t, east.Sidecar.Addr)
	// The subscriber is on the store itself, so that it outlasts the sidecar.
	subscriber := dial(t, west.Store.Addr)
	subscriber.ok("SUBSCRIBE news")
	require.Empty(t, heardUntilLive(publisher, subscriber))

	mesh.Relay(east, west).Cut()
	publisher.ok("PUBLISH news cut ; INCR n")
	mesh.Heal()
	require.Empty(t, heardUntilLive(publisher, subscriber))

	west.Sidecar.Kill()
	publisher.ok("PUBLISH news sidecar ; INCR n")
	require.NoError(t, west.Sidecar.Start(ctx))
	require.Empty(t, heardUntilLive(publisher, subscriber))

	// The sidecar is held still until there is a subscriber to hear a replay.
	west.Store.Kill()
	publisher.ok("PUBLISH news store ; INCR n")
	testbedtest.Eventually(t, func() error {
		if strings.Count(west.Sidecar.Log(), "cannot reach the store") == 0 {
			return fmt.Errorf("%s has yet to miss its store", west.Sidecar.Name)
		}
		return nil
	})
	require.NoError(t, west.Sidecar.Pause())
	require.NoError(t, west.Store.Start(ctx))
	subscriber = dial(t, west.Store.Addr)
	subscriber.ok("SUBSCRIBE news")
	require.NoError(t, west.Sidecar.Resume())
	require.Empty(t, heardUntilLive(publisher, subscriber))
	dial(t, west.Store.Addr).expect("GET n", bulk("3"))
}
