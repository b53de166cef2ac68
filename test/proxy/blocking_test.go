package proxy_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
	"github.com/outrigger/outrigger/internal/resp"
)

// Each round pushes as many elements as there are waiters, in every way at once,
// so one waiter left asleep beside an element stops the test.
func TestEveryElementIsDeliveredOnce(t *testing.T) {
	t.Parallel()
	_, east, west := pair(t, testbed.MeshOptions{})
	const waiters = 12
	pops := []string{"BLPOP q 0", "BRPOP none q 0", "BLMOVE q done LEFT LEFT 0", "BLPOP q 1000"}
	pushes := []string{"RPUSH q %s", "MULTI ; LPUSH q %s ; EXEC", `EVAL "return redis.call('rpush','q',ARGV[1])" 0 %s`}
	var consumers, producers []*conn
	for i := range waiters {
		c, p := dial(t, east.Sidecar.Addr), dial(t, []string{east.Sidecar.Addr, east.Sidecar.Addr, west.Sidecar.Addr}[i%3])
		c.ok(fmt.Sprint("HELLO ", 2+i/8))
		p.ok(fmt.Sprint("HELLO ", 2+i%2))
		consumers, producers = append(consumers, c), append(producers, p)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 150 {
		var sent, got []string
		replies := make([]int, waiters)
		for _, i := range random.Perm(2 * waiters) {
			if i >= waiters {
				consumers[i-waiters].send(pops[random.IntN(len(pops))])
				continue
			}
			sent = append(sent, fmt.Sprintf("e%d-%d", round, i))
			push := fmt.Sprintf(pushes[random.IntN(len(pushes))], sent[len(sent)-1])
			producers[i].send(push)
			_, replies[i] = encode(push)
		}
		for i, c := range consumers {
			leaves := resp.Reply(c.read()).Leaves(nil)
			got = append(got, string(leaves[len(leaves)-1]))
			for range replies[i] {
				require.NoError(t, resp.Reply(producers[i].read()).Err())
			}
		}
		require.ElementsMatch(t, sent, got, "round %d", round)
	}
	require.Empty(t, testbedtest.Converged(t, &testbed.Mesh{Sites: []*testbed.Site{east, west}}).Get("q").List)
}

func TestTimeoutsLoseNoElement(t *testing.T) {
	t.Parallel()
	site := single(t, testbed.MeshOptions{})
	consumer, producer := dial(t, site.Sidecar.Addr), dial(t, site.Sidecar.Addr)
	for i := range 200 {
		consumer.send("BLPOP q 0.002")
		time.Sleep(time.Duration(i%8) * 500 * time.Microsecond) // to push before, at and after the timeout
		producer.ok("RPUSH q x")
		require.Contains(t, []string{array("q", "x") + "$-1\r\n", "*-1\r\n" + bulk("x")}, consumer.read()+producer.do("LPOP q"))
	}
}

// A push made on the store stands for one whose reply was lost with its connection.
func TestWaitersLookAgainAfterALostConnection(t *testing.T) {
	t.Parallel()
	site := single(t, testbed.MeshOptions{})
	c, direct := dial(t, site.Sidecar.Addr), dial(t, site.Store.Addr)
	c.send("BLPOP q 0")
	dial(t, site.Sidecar.Addr).awaitBlocked(1)
	apply := regexp.MustCompile(`(?m)^id=(\d+) .* name=__outrigger:apply`).FindStringSubmatch(direct.text("CLIENT LIST"))
	require.NotNil(t, apply)
	direct.ok("RPUSH q x ; CLIENT KILL ID " + apply[1])
	require.Equal(t, array("q", "x"), c.read())
}

func TestFullStoreCanBeDrained(t *testing.T) {
	t.Parallel()
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		_, east, west := pair(t, testbed.MeshOptions{Store: store})
		c := dial(t, east.Sidecar.Addr)
		c.ok("RPUSH q 1 2 3 ; ZADD z 1 m ; SET s v ; CONFIG SET maxmemory 1")
		require.Contains(t, c.do("RPUSH q 4"), "-OOM")
		c.expect("BLPOP q 0 ; BLPOP q 0 ; BZPOPMIN z 0 ; DEL s ; BLPOP none 0.01", array("q", "1")+array("q", "2")+array("z", "m", "1")+":1\r\n*-1\r\n")
		awaitData(t, testbed.Dump{{Name: "q"}: {Type: "list", List: []string{"3"}}}, east.Store, west.Store)
	})
}

func TestWaitCoversTheClientsWrites(t *testing.T) {
	t.Parallel()
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		store.Args = []string{"--repl-diskless-sync", "no"}
		site := single(t, testbed.MeshOptions{Store: store})
		store.Args = append([]string{"--replicaof"}, strings.Split(site.Store.Addr, ":")...)
		replica := testbedtest.Store(t, store)
		c := dial(t, site.Sidecar.Addr)
		c.expect("SET k 1 ; WAIT 1 0", "+OK\r\n:1\r\n")
		require.NoError(t, replica.Pause())
		c.expect("SET k 2 ; WAIT 1 20 ; RPUSH l x ; BLPOP l 0 ; WAIT 1 20", "+OK\r\n:0\r\n:1\r\n"+array("l", "x")+":0\r\n")
		require.NoError(t, replica.Resume())
		c.expect("WAIT 1 0", ":1\r\n")
		dial(t, replica.Addr).expect("GET k", bulk("2"))
	})
}
