package proxy_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
	"github.com/outrigger/outrigger/internal/resp"
)

func TestTransactionsAreWholeAtTheFarSite(t *testing.T) {
	t.Parallel()
	_, east, west := pair(t, testbed.MeshOptions{})
	const each = 300
	var group errgroup.Group
	for _, steps := range [][]string{
		{"MULTI ; INCR a ; RPUSH l x ; INCR b ; COPY b c REPLACE ; EXEC"},
		{"MULTI ; INCR a ; RPUSH l x ; INCR b ; INCR c ; EXEC"},
		{"MULTI", "INCR a", "RPUSH l x ; INCR b", "INCR c", "EXEC"},
	} {
		c := dial(t, east.Sidecar.Addr)
		group.Go(func() error {
			for i := range each * len(steps) {
				if _, err := c.try(steps[i%len(steps)]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	reader, ctx := dial(t, west.Store.Addr), testbedtest.Context(t)
	for n := int64(0); n < 3*each; {
		require.NoError(t, ctx.Err())
		reader.ok("MULTI ; MGET a b c ; LLEN l")
		got := resp.Reply(reader.do("EXEC")).List()
		n = got[1].Int()
		for _, value := range got[0].List() {
			require.Equal(t, n, value.Int(), "%q", got)
		}
	}
	require.NoError(t, group.Wait())
	reader.expect("GET c", bulk(strconv.Itoa(3*each)))
}

func TestRefusedCommandAbortsItsTransaction(t *testing.T) {
	t.Parallel()
	site := single(t, testbed.MeshOptions{})
	c := dial(t, site.Sidecar.Addr)
	for refused, why := range map[string]string{
		"FLUSHALL": "--allow-mass-delete", "REPLICAOF NO ONE": "refuses REPLICAOF", "GET __outrigger:positions": "belong to Outrigger",
		"OUTRIGGER STATUS": "inside a transaction", "SUBSCRIBE x": "inside a transaction", "CLIENT REPLY OFF": "inside a transaction",
	} {
		want := fmt.Sprintf(`^\+OK\r\n\+QUEUED\r\n-ERR .*%s.*\n\+QUEUED\r\n-EXECABORT.*\n:0\r\n$`, why)
		require.Regexp(t, want, c.do("MULTI ; SET a 1 ; "+refused+" ; SET b 1 ; EXEC ; DBSIZE"))
		require.Regexp(t, want, c.do("MULTI")+c.do("SET a 1")+c.do(refused)+c.do("SET b 1 ; EXEC ; DBSIZE"))
	}
}

// Some stores put a push in the middle of the reply to EXEC.
func TestPushDuringATransaction(t *testing.T) {
	t.Parallel()
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		_, east, west := pair(t, testbed.MeshOptions{Store: store})
		c := dial(t, east.Sidecar.Addr)
		c.ok("HELLO 3 ; SUBSCRIBE news ; CLIENT TRACKING ON ; GET k ; MULTI ; PUBLISH news x ; SET k 1 ; SADD s m ; SPOP s ; INCR n")
		c.send("EXEC")
		require.ElementsMatch(t, []string{
			">" + array("message", "news", "x")[1:], ">2\r\n" + bulk("invalidate") + array("k"), "*5\r\n:1\r\n+OK\r\n:1\r\n" + bulk("m") + ":1\r\n",
		}, []string{c.read(), c.read(), c.read()})
		awaitData(t, testbed.Dump{{Name: "k"}: {Type: "string", Text: "1"}, {Name: "n"}: {Type: "string", Text: "1"}}, west.Store)
	})
}
