package proxy_test

import (
	"bytes"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

func TestPipelineSplitAtAnyByte(t *testing.T) {
	t.Parallel()
	site := single(t, testbed.MeshOptions{})
	const commands = "DEL n l ; INCR n ; MULTI ; INCR n ; RPUSH l x ; EXEC ; BLPOP l 0 ; SELECT 0 ; GET n"
	pipeline, n := encode(commands)
	pipeline = append(pipeline, "ECHO \"in line\"\r\n"...)
	direct, c, other := dial(t, site.Store.Addr), dial(t, site.Sidecar.Addr), dial(t, site.Sidecar.Addr)
	direct.do(commands)
	want := direct.do(commands) + bulk("in line")
	for at := range pipeline {
		c.write(string(pipeline[:at]))
		other.ok("PING") // by now the sidecar has read the first part
		c.write(string(pipeline[at:]))
		got := ""
		for range n + 1 {
			got += c.read()
		}
		require.Equal(t, want, got, "split at %d", at)
	}
}

func TestClientsThatDoNotRead(t *testing.T) {
	t.Parallel()
	site := single(t, testbed.MeshOptions{})
	other, value := dial(t, site.Sidecar.Addr), strings.Repeat("v", 1000)
	other.ok("SET big " + value)
	const n = 40_000
	round, _ := encode("GET big ; INCR n ; ECHO " + value)
	reads, _ := encode("GET big")

	deaf := dial(t, site.Sidecar.Addr)
	deaf.write(strings.Repeat(string(reads), n))
	late := dial(t, site.Sidecar.Addr)
	late.write(strings.Repeat(string(round), n))
	other.expect("SET k v ; GET k", "+OK\r\n"+bulk("v"))

	for i := 1; i <= n; i++ {
		if got := late.read() + late.read() + late.read(); got != bulk(value)+":"+strconv.Itoa(i)+"\r\n"+bulk(value) {
			require.Failf(t, "wrong replies", "round %d: %q", i, got)
		}
	}
	require.NoError(t, deaf.Close())
	other.expect("GET n", bulk(strconv.Itoa(n)))
}

func TestManyClientsShareFewConnections(t *testing.T) {
	t.Parallel()
	site := single(t, testbed.MeshOptions{})
	clients := make([]*conn, 1000)
	for i := range clients {
		clients[i] = dial(t, site.Sidecar.Addr)
		clients[i].send(fmt.Sprintf("HELLO %d ; SELECT %d ; SET k%d %[3]d", 2+i%2, i%3, i))
	}
	for _, c := range clients {
		c.read()
		require.Equal(t, "+OK\r\n+OK\r\n", c.read()+c.read())
	}
	direct := dial(t, site.Store.Addr)
	awaitLanes(direct, 2)
	for i, c := range clients {
		c.send(fmt.Sprintf("INCR k%d", i))
	}
	for i, c := range clients {
		require.Equal(t, fmt.Sprintf(":%d\r\n", i+1), c.read())
	}
	require.Less(t, strings.Count(direct.text("CLIENT LIST"), "\n"), 12)

	// One that needs a connection again gets it in the right state.
	clients[1].expect("WATCH k1 ; GET k1 ; GET none", "+OK\r\n"+bulk("2")+"_\r\n")
	list := clients[0].text("CLIENT LIST")
	for _, c := range clients {
		require.True(t, strings.Contains(list, " addr="+c.LocalAddr().String()+" ")) //nolint:testifylint // Contains would print the whole list
	}
	require.NotContains(t, list, "__outrigger")
}

func TestStoreTimeoutFallsOnIdleClientsOnly(t *testing.T) {
	t.Parallel()
	site := single(t, testbed.MeshOptions{Store: testbed.StoreOptions{Args: []string{"--timeout", "3"}}})
	idle, blocked, subscriber, busy := dial(t, site.Sidecar.Addr), dial(t, site.Sidecar.Addr), dial(t, site.Sidecar.Addr), dial(t, site.Sidecar.Addr)
	busy.ok("CLIENT SETNAME busy")
	subscriber.ok("GET k ; SUBSCRIBE news")
	blocked.ok("SELECT 1")
	blocked.send("BLPOP k 0")
	idle.ok("GET k")
	// The store has had time to close the others' connections once it has closed a later one.
	later := dial(t, site.Store.Addr)
	later.ok("CLIENT SETNAME later")
	testbedtest.Eventually(t, func() error {
		if list := busy.do("GET k ; CLIENT LIST"); strings.Contains(list, "name=later") || strings.Contains(list, idle.LocalAddr().String()+" ") {
			return fmt.Errorf("idle clients are still there: %s", list)
		}
		return nil
	})
	require.Empty(t, idle.rest())
	busy.expect("CLIENT GETNAME ; PUBLISH news x ; SELECT 1 ; RPUSH k v", bulk("busy")+":1\r\n+OK\r\n:1\r\n")
	require.Equal(t, array("k", "v"), blocked.read())
	require.Equal(t, array("message", "news", "x"), subscriber.read())
}

func TestStoreRestart(t *testing.T) {
	t.Parallel()
	_, east, west := pair(t, testbed.MeshOptions{Store: testbed.StoreOptions{Persistent: true}})
	idle, blocked, queuing := dial(t, east.Sidecar.Addr), dial(t, east.Sidecar.Addr), dial(t, east.Sidecar.Addr)
	idle.ok("INCR n")
	queuing.ok("MULTI ; INCR n")
	blocked.send("BLPOP k 0")
	idle.awaitBlocked(1)

	east.Store.Kill()
	for _, c := range []*conn{idle, blocked, queuing} {
		require.Empty(t, c.rest())
	}
	require.Contains(t, dial(t, east.Sidecar.Addr).rest(), "-ERR Outrigger: cannot reach the store")

	require.NoError(t, east.Store.Start(testbedtest.Context(t)))
	c := dial(t, east.Sidecar.Addr)
	c.await("GET n", bulk("1"))
	c.expect("INCR n", ":2\r\n")
	dial(t, west.Store.Addr).await("GET n", bulk("2"))
}

func TestTerminateAnswersAndShips(t *testing.T) {
	t.Parallel()
	_, east, west := pair(t, testbed.MeshOptions{})
	c, blocked := dial(t, east.Sidecar.Addr), dial(t, east.Sidecar.Addr)
	blocked.send("INCR m ; BLPOP none 0")
	c.awaitBlocked(1)

	// The commands wait in the sidecar, behind a store that does not answer.
	const n = 2000
	other := dial(t, east.Sidecar.Addr)
	other.ok("PING")
	require.NoError(t, east.Store.Pause())
	c.send(strings.Repeat("INCR n ; ", n) + "RPUSH l x ; BLPOP l 0 ; MULTI ; SELECT 1 ; INCR n ; EXEC")
	other.expect("CLIENT REPLY ON", "+OK\r\n") // the sidecar's own answer, so it has seen the above
	var group errgroup.Group
	group.Go(func() error { return east.Sidecar.Terminate(testbedtest.Context(t)) })
	testbedtest.Eventually(t, func() error {
		probe, err := net.Dial("tcp", east.Sidecar.Addr)
		if err == nil {
			return fmt.Errorf("the port is still open (%w)", probe.Close())
		}
		return nil
	})
	require.NoError(t, east.Store.Resume())

	var want bytes.Buffer
	for i := range n {
		fmt.Fprintf(&want, ":%d\r\n", i+1)
	}
	require.Equal(t, want.String()+":1\r\n"+array("l", "x")+"+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n+OK\r\n:1\r\n", c.rest())
	require.Equal(t, ":1\r\n", blocked.rest())
	require.NoError(t, group.Wait())
	dial(t, west.Store.Addr).expect("GET n ; EXISTS l ; SELECT 1 ; GET n", bulk(strconv.Itoa(n))+":0\r\n+OK\r\n"+bulk("1"))
}
