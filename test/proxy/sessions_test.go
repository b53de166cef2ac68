package proxy_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
	"github.com/outrigger/outrigger/internal/resp"
)

// awaitHousekeeping waits until the sidecar has closed the own lane of a new idle client.
func awaitHousekeeping(t *testing.T, site *testbed.Site, login string) {
	t.Helper()
	direct, idle := dial(t, site.Store.Addr), dial(t, site.Sidecar.Addr)
	direct.ok(login)
	idle.ok(login)
	id := resp.Reply(idle.do("HELLO 2")).Field("id").Text()
	idle.ok("GET k")
	direct.await("CLIENT LIST ID "+string(id), "$0\r\n")
}

func TestEveryWriteWithTooFewArguments(t *testing.T) {
	t.Parallel()
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		site := single(t, testbed.MeshOptions{Store: store})
		w, c := dial(t, site.Sidecar.Addr), dial(t, site.Sidecar.Addr)
		w.send("BLPOP q 0")
		c.awaitBlocked(1)
		c.ok("SET timed 1 EX 1000") // so that writes have their probes
		names := []string{"eval", "evalsha", "fcall", "publish", "spublish", "script load", "function load", "function delete", "function restore"}
		for _, sub := range []string{"create", "setid", "destroy", "createconsumer", "delconsumer"} {
			names = append(names, "xgroup "+sub)
		}
		for info := range resp.Reply(c.do("COMMAND")).Items().All() {
			if fields := info.List(); slices.ContainsFunc(fields[2].List(), func(flag resp.Reply) bool { return string(flag.Text()) == "write" }) {
				names = append(names, string(fields[0].Text()))
			}
		}
		for _, name := range names {
			for _, args := range []string{"", " k", " k 1", " 1 k", " k 1 1", " k k 1 1", " 1 1 k 1 1"} {
				if name[0] == 'b' && !strings.HasPrefix(name, "bit") {
					c.do("MULTI ; " + name + args + " ; EXEC")
				} else {
					c.do(name + args)
				}
			}
			c.ok("DEL k 1")
		}
		c.ok("RPUSH q x")
		require.Equal(t, array("q", "x"), w.read())
	})
}

func TestLoginLongAfterReset(t *testing.T) {
	t.Parallel()
	site := single(t, testbed.MeshOptions{})
	dial(t, site.Sidecar.Addr).ok("ACL SETUSER default resetpass >pw")
	c := dial(t, site.Sidecar.Addr)
	c.ok("AUTH pw ; GET k ; RESET")
	awaitHousekeeping(t, site, "AUTH pw")
	c.expect("GET k ; AUTH pw ; GET k", "-NOAUTH Authentication required.\r\n+OK\r\n$-1\r\n")
}

func TestFailedHelloKeepsTheUser(t *testing.T) {
	t.Parallel()
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		c := dial(t, single(t, testbed.MeshOptions{Store: store}).Sidecar.Addr)
		c.ok("ACL SETUSER low on >pw ~low* +@all ; SET secret 1")
		for _, rest := range []string{`SETNAME "a b"`, "NOPE", "SETNAME", "AUTH low wrong"} {
			require.Error(t, resp.Reply(c.do("HELLO 2 AUTH low pw "+rest)).Err())
			c.expect("ACL WHOAMI ; GET secret", bulk("default")+bulk("1"))
		}
		c.ok("HELLO 2 SETNAME name AUTH low pw")
		c.expect("ACL WHOAMI ; CLIENT GETNAME", bulk("low")+bulk("name"))
		require.Contains(t, c.do("GET secret"), "-NOPERM")
	})
}

func TestClientCachingIsForTheClientsNextCommand(t *testing.T) {
	t.Parallel()
	site := single(t, testbed.MeshOptions{Store: testbed.StoreOptions{Args: []string{"--timeout", "300"}}})
	c, writer := dial(t, site.Sidecar.Addr), dial(t, site.Sidecar.Addr)
	invalidation := ">2\r\n" + bulk("invalidate") + array("k")
	c.ok("SET k 1 ; HELLO 3 ; CLIENT TRACKING ON OPTIN")
	c.expect(`CLIENT CACHING YES ; EVAL_RO "return redis.call('get',KEYS[1])" 1 k`, "+OK\r\n"+bulk("1"))
	writer.ok("SET k 2")
	require.Equal(t, invalidation, c.read())

	c.ok("CLIENT CACHING YES")
	for _, part := range []string{"GE", "T k"} {
		awaitHousekeeping(t, site, "PING")
		c.write(part)
	}
	c.write("\r\n")
	require.Equal(t, bulk("2"), c.read())
	writer.ok("SET k 3")
	require.Equal(t, invalidation, c.read())
}

func TestSecondMonitorIsIgnored(t *testing.T) {
	t.Parallel()
	c := dial(t, single(t, testbed.MeshOptions{}).Sidecar.Addr)
	c.send("MONITOR ; MONITOR ; PING")
	require.Equal(t, "+OK\r\n", c.read())
	require.Equal(t, "+PONG\r\n", c.read())
}

func TestReadsGoOnDuringAPause(t *testing.T) {
	t.Parallel()
	site := single(t, testbed.MeshOptions{})
	admin, reader := dial(t, site.Sidecar.Addr), dial(t, site.Sidecar.Addr)
	reader.ok("PFADD h a ; SET k 1")
	held := map[string]string{
		"PFCOUNT h": ":1\r\n", "MULTI ; PFCOUNT h ; EXEC": "*1\r\n:1\r\n", "GEORADIUS none 0 0 1 m": "*0\r\n",
		"EVALSHA " + strings.Repeat("1", 40) + " 0": "-NOSCRIPT",
	}
	clients := map[string]*conn{}
	for commands := range held {
		clients[commands] = dial(t, site.Sidecar.Addr)
		clients[commands].ok("GET k")
	}
	admin.ok("CLIENT PAUSE 600000 WRITE")
	for commands, c := range clients {
		c.send(commands)
	}
	for range 20 {
		reader.expect("GET k", bulk("1"))
	}
	admin.ok("CLIENT UNPAUSE")
	for commands, c := range clients {
		var last string
		for range strings.Split(commands, " ; ") {
			last = c.read()
		}
		require.Contains(t, last, held[commands])
	}
}
