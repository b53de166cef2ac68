package commands

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
	"github.com/outrigger/outrigger/internal/redis/command"
)

// contents spells a dump of strings as db:key=value.
func contents(dump testbed.Dump) string {
	var all []string
	for key, value := range dump {
		if !strings.HasPrefix(key.Name, barrierPrefix) {
			all = append(all, fmt.Sprintf("%d:%s=%s", key.DB, key.Name, value.Text))
		}
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

const threeDatabases = "SELECT 2; SET c 3; SELECT 1; SET b 2; SELECT 0; SET a 1"

func TestRefusals(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		t.Parallel()
		mesh := linked(t, 2, testbed.MeshOptions{Store: store})
		near := mesh.Sites[0]
		c, other := dial(t, near.Sidecar.Addr), strings.Replace(mesh.Sites[1].Store.Addr, ":", " ", 1)
		c.run(threeDatabases)
		for line, reason := range map[string]string{
			"FLUSHALL": "--allow-mass-delete", "FLUSHDB ASYNC": "--allow-mass-delete", "SWAPDB 0 1": "--allow-mass-delete",
			"MIGRATE " + other + " a 5 100": "use DUMP, RESTORE and DEL",
			"REPLICAOF " + other:            "run it on the store itself", "SLAVEOF NO ONE": "run it on the store itself", "FAILOVER": "run it on the store itself",
			"PSYNC ? -1": "a replica must connect to the store", "SYNC": "a replica must connect to the store", "REPLCONF ACK 1": "a replica must connect to the store",
			"RESTORE-ASKING a 0 x": "Redis Cluster", "DEBUG POPULATE 5": "without naming them",
		} {
			r := request(strings.Fields(line))
			replies := c.exchange(r, request{"MULTI"}, request{"SET", "a", "lost"}, r, request{"EXEC"}, append(request{"EVAL", inLua, "0"}, r...))
			require.ErrorContains(t, replies[0].Err(), reason, line)
			require.ErrorContains(t, replies[3].Err(), reason, line)
			require.ErrorContains(t, replies[4].Err(), "EXECABORT", line)
			require.Error(t, replies[5].Err(), line)
		}
		require.Contains(t, c.run("XGROUP HELP"), "CREATECONSUMER")
		arrive(t, mesh, near)
		for _, store := range mesh.Stores() {
			require.Equal(t, "0:a=1 1:b=2 2:c=3", contents(testbedtest.Dump(t, store)))
		}
	})
}

func TestMassDeletesReplicateWhenAllowed(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		t.Parallel()
		mesh := linked(t, 2, testbed.MeshOptions{Store: store, Flags: []string{"--allow-mass-delete"}})
		c := dial(t, mesh.Sites[0].Sidecar.Addr)
		for script, want := range map[string]string{
			"FLUSHALL":                                         "",
			"SELECT 1; FLUSHDB":                                "0:a=1 2:c=3",
			"SWAPDB 0 1":                                       "0:b=2 1:a=1 2:c=3",
			"SET x 1; FLUSHALL ASYNC; INCR a":                  "0:a=1",
			"SET x 1; SWAPDB 0 1; INCR b; INCR a":              "0:a=1 0:b=3 1:a=1 1:x=1 2:c=3",
			"SWAPDB 0 1; SWAPDB 1 2; FLUSHDB":                  "1:c=3 2:a=1",
			"MULTI; SET x 1; SELECT 2; FLUSHDB; SET y 2; EXEC": "0:a=1 0:x=1 1:b=2 2:y=2",
			"MULTI; FLUSHALL; DISCARD":                         "0:a=1 1:b=2 2:c=3",
		} {
			for _, atOnce := range []int{1, 100} {
				c.run("FLUSHALL; " + threeDatabases)
				for some := range slices.Chunk(strings.Split(script, ";"), atOnce) {
					c.run(strings.Join(some, ";"))
				}
				arrive(t, mesh, mesh.Sites[0])
				for _, store := range mesh.Stores() {
					require.Equal(t, want, contents(testbedtest.Dump(t, store)), "%s, in pipelines of %d", script, atOnce)
				}
			}
		}
	})
}

func TestASmallWriteToABigKeyShipsLittle(t *testing.T) {
	const size = 5000
	fills := map[string]string{
		"hash": "HSET hash %[2]x v", "set": "SADD set %[2]x", "zset": "ZADD zset %[1]d %[2]x", "list": "RPUSH list %[2]x",
		"stream": "XADD stream %[1]d-1 f %[2]x", "string": "APPEND string %[2]x", "array": "ARSET array %[1]d %[2]x",
	}
	const small = `HSET hash f 1; HSETNX hash g 1; HINCRBY hash f 1; HINCRBYFLOAT hash f 0.5; HDEL hash g; EXPIRE hash 10000; PERSIST hash;
		HEXPIRE hash 10000 FIELDS 1 f; HSETEX hash EX 10000 FIELDS 1 g v; HGETEX hash PERSIST FIELDS 1 g; HGETDEL hash FIELDS 1 g;
		SADD set a b; SREM set a; SPOP set 2; SMOVE set other b;
		ZADD zset NX 1 a; ZADD zset XX GT 2 a; ZINCRBY zset 0.5 a; ZPOPMIN zset; ZREMRANGEBYRANK zset 0 1; ZREMRANGEBYSCORE zset 10 11; GEOADD zset NX 1 1 g;
		LPUSH list a b; RPOP list; BLPOP list 1; LMOVE list list LEFT RIGHT; LSET list 7 x; LINSERT list BEFORE x y; LREM list 0 x; LTRIM list 1 -2;
		XADD stream MAXLEN ~ 4500 * f v; XADD stream IDMP p i * f v; XTRIM stream MAXLEN 4400; XDEL stream 4000-1; XGROUP CREATE stream g 4900;
		XREADGROUP GROUP g c COUNT 2 STREAMS stream >; XREADGROUP GROUP g d COUNT 2 CLAIM 0 STREAMS stream >;
		XACK stream g 4900-1; XCLAIM stream g e 0 4901-1; XAUTOCLAIM stream g f 0 0;
		APPEND string x; SETRANGE string 9 x; SETBIT string 9 1; BITFIELD string INCRBY u8 0 1; GETEX string EX 10000;
		ARSET array 7 x; ARINSERT array y; ARDEL array 9`
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		t.Parallel()
		mesh, clients := partition(t, store)
		c, relay, random := clients[0], mesh.Relays()[0], rand.New(rand.NewPCG(1, 1))
		for _, key := range slices.Sorted(maps.Keys(fills)) {
			var requests []request
			for i := range size {
				requests = append(requests, strings.Fields(fmt.Sprintf(fills[key], i+1, random.Uint64())))
			}
			c.exchange(requests...)
		}
		settle(t, mesh)
		for _, r := range parse(small) {
			before := relay.Bytes()
			// An older store does not know them all.
			if err := c.exchange(r)[0].Err(); err != nil {
				require.Regexp(t, "unknown command|syntax error|Invalid stream ID", err.Error(), r)
			}
			arrive(t, mesh, mesh.Sites[0])
			// Each key has 8 random bytes for each element, which nothing can compress.
			require.Less(t, relay.Bytes()-before, int64(size*8/2), r)
		}
		require.Empty(t, testbedtest.Dump(t, mesh.Sites[0].Store).Diff(testbedtest.Dump(t, mesh.Sites[1].Store)))
		require.Empty(t, slices.Concat(notes(t, mesh.Sites[0]), notes(t, mesh.Sites[1])))
	})
}

func TestBadArgumentsGetAnAnswer(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		t.Parallel()
		eachSeed(t, func(t *testing.T, seed uint64) {
			options := randomOptions(store)
			mesh, scratch := linked(t, 2, options), testbedtest.Store(t, store)
			g, c := newGenerator(t, seed, scratch, tableOf(t, scratch)), dial(t, mesh.Sites[0].Sidecar.Addr)
			for _, line := range slices.Concat(g.families...) {
				var requests []request
				for i := range 12 {
					r := g.expand(line)
					for range i / 3 {
						r = g.spoil(r)
					}
					// A spoilt timeout may be for ever, except in a transaction.
					if found := lookup(g.table, r); found.Kind == command.Write && found.Rule.Blocks != nil {
						requests = append(requests, request{"MULTI"}, r, request{"EXEC"})
					} else {
						requests = append(requests, r)
					}
				}
				require.Equal(t, "+PONG\r\n", string(c.exchange(append(requests, request{"PING"})...)[len(requests)]), line)
			}
			arrive(t, mesh, mesh.Sites[0])
			testbedtest.Converged(t, mesh)
		})
	})
}
