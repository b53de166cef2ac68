package proxy_test

import (
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

func TestOutriggerWait(t *testing.T) {
	t.Parallel()
	mesh := testbedtest.Mesh(t, 3, testbed.MeshOptions{Relays: true})
	c, west, asia := dial(t, mesh.Sites[0].Sidecar.Addr), dial(t, mesh.Sites[1].Store.Addr), dial(t, mesh.Sites[2].Store.Addr)
	c.expect("INCR n ; OUTRIGGER WAIT 2 0", ":1\r\n:2\r\n")
	west.expect("GET n", bulk("1"))
	asia.expect("GET n", bulk("1"))

	mesh.Isolate(mesh.Sites[2])
	c.expect("INCR n ; outrigger wait 1 0 ; OUTRIGGER WAIT 2 20 ; OUTRIGGER WAIT 0 0", ":2\r\n:1\r\n:1\r\n:1\r\n")
	west.expect("GET n", bulk("2"))
	dial(t, mesh.Sites[0].Sidecar.Addr).expect("OUTRIGGER WAIT 2 0", ":2\r\n") // it has written nothing
	c.send("OUTRIGGER WAIT 2 0 ; INCR after")
	mesh.Heal()
	require.Equal(t, ":2\r\n:1\r\n", c.read()+c.read())
	asia.expect("GET n", bulk("2"))

	for _, bad := range []string{"OUTRIGGER", "OUTRIGGER WAIT 1", "OUTRIGGER WAIT -1 0", "OUTRIGGER WAIT 1 x", "OUTRIGGER NOPE"} {
		require.Regexp(t, "^-ERR .*OUTRIGGER WAIT", c.do(bad))
	}
}

func TestOutriggerFromRedisCLI(t *testing.T) {
	t.Parallel()
	_, east, _ := pair(t, testbed.MeshOptions{})
	server, err := testbed.FindStoreBinary("")
	require.NoError(t, err)
	host, port, err := net.SplitHostPort(east.Sidecar.Addr)
	require.NoError(t, err)
	for _, protocol := range [][]string{nil, {"-3"}} {
		cli := exec.CommandContext(testbedtest.Context(t), filepath.Join(filepath.Dir(server), strings.Replace(filepath.Base(server), "server", "cli", 1)),
			append(protocol, "-h", host, "-p", port)...)
		cli.Stdin = strings.NewReader("SET k v\nOUTRIGGER WAIT 1 0\nOUTRIGGER STATUS\n")
		out, err := cli.CombinedOutput()
		require.NoError(t, err, "%s", out)
		require.Regexp(t, `(?s)^OK\n1\n.*east.*\n.*west`, string(out))
	}
}

func TestInternalKeysAreOutOfReach(t *testing.T) {
	t.Parallel()
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		site := single(t, testbed.MeshOptions{Store: store})
		c, direct := dial(t, site.Sidecar.Addr), dial(t, site.Store.Addr)
		c.ok("RPUSH l positions ; SET k __outrigger ; HSET h __outrigger v")
		direct.await("EXISTS __outrigger:positions", ":1")
		for _, command := range []string{
			"GET $", "MGET k $", "DEL k $", "SET $ v", "MSET k v $ v", "EXPIRE $ 1", "RENAME k $", "RENAME $ k", "COPY $ c", "COPY k $ REPLACE",
			"MOVE $ 1", "DUMP $", "TYPE $", "EXISTS $", "WATCH $", "OBJECT ENCODING $", "MEMORY USAGE $", "BLPOP $ 0", "SUNIONSTORE d $",
			"ZUNION 1 $", "ZUNIONSTORE d 1 $", "XREAD STREAMS $ 0", "BITOP OR d $", "SORT l ALPHA STORE $", "SORT l BY nosort GET __outrigger:*",
			`EVAL "return redis.call('get',KEYS[1])" 1 $`, `EVAL "return redis.call('del','$')" 0`, "SET my__outrigger v",
		} {
			require.Regexp(t, "^-.*belong to Outrigger", c.do(strings.ReplaceAll(command, "$", "__outrigger:positions")), command)
		}
		c.expect("GET k ; DBSIZE", bulk("__outrigger")+":3\r\n")
		direct.expect("EXISTS __outrigger:positions", ":1\r\n")
	})
}

func TestMonitorShowsOnlyWhatClientsDid(t *testing.T) {
	t.Parallel()
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		_, east, west := pair(t, testbed.MeshOptions{Store: store})
		monitor, c := dial(t, east.Sidecar.Addr), dial(t, east.Sidecar.Addr)
		monitor.ok("MONITOR")
		c.ok("SET t v EX 1000 ; HSET h f v ; EXPIRE h 1000 ; COPY h g ; DBSIZE ; MULTI ; GET t ; EXEC")
		dial(t, west.Sidecar.Addr).ok("SELECT 1 ; SADD s m ; OUTRIGGER WAIT 1 0")
		c.ok("ECHO end")
		var got []string
		for line := regexp.MustCompile(`^\+\S+ \[(\d+) \S+\] (.*)\r`); len(got) == 0 || !strings.Contains(got[len(got)-1], "ECHO"); {
			got = append(got, strings.ReplaceAll(strings.TrimSpace(line.ReplaceAllString(monitor.read(), "$1 $2")), `"`, ""))
		}
		require.Equal(t, []string{
			"0 SET t v EX 1000", "0 HSET h f v", "0 EXPIRE h 1000", "0 COPY h g", "0 DBSIZE", "0 MULTI", "0 GET t", "0 EXEC", "1 SADD s m", "0 ECHO end",
		}, got)
	})
}

func TestClientListShowsClients(t *testing.T) {
	t.Parallel()
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		site := single(t, testbed.MeshOptions{Store: store})
		named, blocked := dial(t, site.Sidecar.Addr), dial(t, site.Sidecar.Addr)
		id := named.text("CLIENT ID")
		named.ok("CLIENT SETNAME me ; SELECT 2 ; GET k")
		blocked.send("BLPOP k 0")
		named.awaitBlocked(1)
		awaitLanes(dial(t, site.Store.Addr), 3)

		named.expect("CLIENT ID", ":"+id+"\r\n")
		require.Regexp(t, "^id="+id+" addr="+named.LocalAddr().String()+" laddr="+site.Sidecar.Addr+" .* name=me .* db=2 ", named.text("CLIENT INFO"))
		require.Regexp(t, "addr="+blocked.LocalAddr().String()+" .* flags=b .* cmd=blpop ", named.text("CLIENT LIST"))
		named.expect("CLIENT KILL ADDR "+blocked.LocalAddr().String(), ":1\r\n")
		require.Empty(t, blocked.rest())
		named.send("CLIENT KILL " + named.LocalAddr().String())
		require.Equal(t, "+OK\r\n", named.rest())
	})
}
