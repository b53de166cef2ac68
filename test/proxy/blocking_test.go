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
	dial(t, east.Sidecar.Addr).ok("ACL SETUSER bare on >pw ~* +@all -multi")
	for i := range waiters {
		c, p := dial(t, east.Sidecar.Addr), dial(t, []string{east.Sidecar.Addr, east.Sidecar.Addr, west.Sidecar.Addr}[i%3])
		c.ok(fmt.Sprint("HELLO ", 2+i/8))
		if i%3 == 0 {
			c.ok("AUTH bare pw")
		}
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

		limited := dial(t, site.Sidecar.Addr)
		limited.ok("ACL SETUSER u on >pw ~* +@all -del ; AUTH u pw")
		limited.expect("SET k 3 ; WAIT 1 0 ; DBSIZE", "+OK\r\n:1\r\n:1\r\n")
		dial(t, site.Store.Addr).expect("EXISTS __outrigger:wait", ":0\r\n")

		listener := dial(t, site.Sidecar.Addr)
		listener.ok("PSUBSCRIBE *")
		c.expect("CONFIG SET maxmemory 1 ; WAIT 1 0", "+OK\r\n:1\r\n")
		require.NoError(t, replica.Pause())
		c.expect("DEL k ; WAIT 1 20", ":1\r\n:0\r\n")
		require.NoError(t, replica.Resume())
		c.expect("WAIT 1 0 ; PUBLISH news first", ":1\r\n:1\r\n")
		require.Equal(t, array("pmessage", "*", "news", "first"), listener.read())
	})
}

// calls returns how often a store has run a command, and how often that failed.
func calls(direct *conn, name string) (all, failed string) {
	found := regexp.MustCompile(`cmdstat_` + name + `:calls=(\d+).*failed_calls=(\d+)`).FindStringSubmatch(direct.text("INFO commandstats"))
	require.NotNil(direct.t, found, name)
	return found[1], found[2]
}

// A pop outside MULTI that did not fail at once has waited at the store.
func TestPopsWithoutMultiDoNotWaitAtTheStore(t *testing.T) {
	t.Parallel()
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		_, east, west := pair(t, testbed.MeshOptions{Store: store})
		c, direct := dial(t, east.Sidecar.Addr), dial(t, east.Store.Addr)
		c.ok("ACL SETUSER w on >pw ~q* +@read +@write +@connection -brpop -lpop")
		workers := make([]*conn, 10)
		for i := range workers {
			workers[i] = dial(t, east.Sidecar.Addr)
			workers[i].ok("AUTH w pw")
			workers[i].send("BLPOP q0 q 0")
			c.awaitBlocked(i + 1)
		}
		all, failed := calls(direct, "blpop")
		require.Equal(t, all, failed)
		c.ok("RPUSH q 0 1 2 3 4 5 6 7 8 9")
		for i, w := range workers {
			require.Equal(t, array("q", fmt.Sprint(i)), w.read())
		}
		w := workers[0]
		w.expect("RPUSH q a b c ; BLPOP q 0.001 ; BLMOVE q q2 LEFT LEFT 0", ":3\r\n"+array("q", "a")+bulk("b"))
		w.expect("ZADD qz 1 m ; BZPOPMIN qz 0 ; BZPOPMIN qz 0.01", ":1\r\n"+array("qz", "m", "1")+"*-1\r\n")
		w.expect("RPUSH q3 x", ":1\r\n")
		w.expect("DEL q3 ; BLPOP q3 0.01", ":1\r\n*-1\r\n")
		for command, want := range map[string]string{
			"BRPOP q 0": "-NOPERM", "BRPOP q0 0": "-NOPERM", "BLPOP other 0": "-NOPERM",
			"BZPOPMIN q 0": "-WRONGTYPE", "BLMOVE q0 q UP LEFT 0": "-ERR syntax", "BLPOP q0 -1": "-ERR timeout is negative",
		} {
			require.Contains(t, w.do(command), want, command)
		}
		awaitData(t, testbed.Dump{
			{Name: "q"}: {Type: "list", List: []string{"c"}}, {Name: "q2"}: {Type: "list", List: []string{"b"}},
		}, east.Store, west.Store)
	})
}

func TestWaiterIsServedPastAKeyOfAnotherType(t *testing.T) {
	t.Parallel()
	_, east, west := pair(t, testbed.MeshOptions{})
	w, c := dial(t, east.Sidecar.Addr), dial(t, east.Sidecar.Addr)
	for pop, want := range map[string]string{
		"BLPOP a b 0": array("b", "x"), "BLMPOP 0 2 a b LEFT COUNT 2": "*2\r\n" + bulk("b") + array("x"),
	} {
		w.send(pop)
		c.awaitBlocked(1)
		c.ok("HSET a f 1 ; RPUSH b x")
		require.Equal(t, want, w.read())
		c.ok("DEL a")
	}
	awaitData(t, testbed.Dump{}, east.Store, west.Store)
}

func TestAnEntryWakesOneReaderOfAGroup(t *testing.T) {
	t.Parallel()
	site := single(t, testbed.MeshOptions{})
	c, direct := dial(t, site.Sidecar.Addr), dial(t, site.Store.Addr)
	c.ok("XGROUP CREATE s g $ MKSTREAM")
	for i := range 20 {
		dial(t, site.Sidecar.Addr).send(fmt.Sprint("XREADGROUP GROUP g c", i, " BLOCK 0 STREAMS s >"))
	}
	c.awaitBlocked(20)
	c.ok("CONFIG RESETSTAT ; XADD s 1-1 f v")
	c.awaitBlocked(19)
	c.expect("XACK s g 1-1", ":1\r\n")
	c.ok("SET behind attempts")
	all, _ := calls(direct, "xreadgroup")
	require.Equal(t, "1", all)
	c.ok("XGROUP DESTROY s g")
	c.awaitBlocked(0)
}

func TestLargePops(t *testing.T) {
	t.Parallel()
	site := single(t, testbed.MeshOptions{Store: testbed.StoreOptions{Args: []string{"--proto-max-bulk-len", "1mb"}}})
	w, c := dial(t, site.Sidecar.Addr), dial(t, site.Sidecar.Addr)
	args := []string{"BLPOP"}
	for i := range 100_000 {
		args = append(args, fmt.Sprint("k", i/2))
	}
	w.write(array(append(args, "0")...))
	c.awaitBlocked(1)
	awaitHousekeeping(t, site, "PING")
	c.ok("RPUSH k49999 x")
	require.Equal(t, array("k49999", "x"), w.read())

	w.write(array("BLPOP", strings.Repeat("k", 2<<20), "0"))
	require.NotContains(t, w.rest(), "*")
	c.expect("PING", "+PONG\r\n")
}
