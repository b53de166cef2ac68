package commands

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

// entries lists the first value of each entry of a stream.
func entries(v testbed.Value) (values []string) {
	for _, entry := range v.Stream {
		values = append(values, entry.Fields[1])
	}
	return values
}

func TestStreamsAcrossACutLink(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		t.Parallel()
		mesh, clients := partition(t, store)
		east, west := clients[0], clients[1]
		east.run("XGROUP CREATE many g 0 MKSTREAM; XGROUP CREATE clash g 0 MKSTREAM")
		settle(t, mesh)
		mesh.Isolate(mesh.Sites[0])

		east.run(`XADD one 1-1 f a; XADD one 1-2 f b; XADD one 2-0 f c; XADD one 2-1 f d; XGROUP CREATE one g 0;
			XREADGROUP GROUP g ann COUNT 3 STREAMS one >; XACK one g 1-1; XCLAIM one g bob 0 1-2; XDEL one 2`)

		var written [2][]string
		for i := range 40 {
			value := fmt.Sprint(mesh.Sites[i%2].Name, i)
			clients[i%2].run("XADD many * f " + value)
			written[i%2] = append(written[i%2], value)
		}
		// Each site's reader is at the end of its stream before the other's entries come.
		cursor := strings.Fields(west.run("XREVRANGE many + - COUNT 1"))[0]
		west.run("XREADGROUP GROUP g ann STREAMS many >")

		east.run("XADD clash 1-1 f e1; XADD clash 1-2 f e2; XREADGROUP GROUP g ann STREAMS clash >; XDEL clash 1-1; XACK clash g 1-2")
		west.run("XADD clash 1-1 f w1; XADD clash 1-2 f w2; XREADGROUP GROUP g bob STREAMS clash >")

		// More fields than a script can pass to a command.
		large := strings.Repeat(" f large", 5000)
		east.run("XADD large 1-1" + large + "; XADD large 9999999999999-0" + large)
		west.run("XADD large 1-1 f small")

		mesh.Heal()
		settle(t, mesh)
		dumps := []testbed.Dump{testbedtest.Dump(t, mesh.Sites[0].Store), testbedtest.Dump(t, mesh.Sites[1].Store)}

		for i, dump := range dumps {
			one := dump.Get("one")
			require.Equal(t, []string{"a", "b", "d"}, entries(one))
			require.Equal(t, dumps[0].Get("one"), one)
			require.Equal(t, testbed.StreamGroup{
				LastDelivered: "2-0", Consumers: []string{"ann", "bob"},
				Pending: []testbed.PendingEntry{{ID: "1-2", Consumer: "bob", Deliveries: 2}, {ID: "2-0", Consumer: "ann", Deliveries: 1}},
			}, one.Groups["g"])
			require.Equal(t, slices.Concat(written[i], written[1-i]), entries(dump.Get("many")))
		}
		for _, read := range []string{"XREAD STREAMS many " + cursor, "XREADGROUP GROUP g ann STREAMS many >"} {
			values := slices.DeleteFunc(strings.Fields(west.run(read)), func(word string) bool { return !strings.HasPrefix(word, "east") })
			require.Equal(t, written[0], values, read)
		}

		require.Equal(t, []string{"e2", "w1", "w2"}, entries(dumps[0].Get("clash")))
		require.Equal(t, []string{"w1", "w2", "e1", "e2"}, entries(dumps[1].Get("clash")))
		require.Equal(t, []testbed.PendingEntry{{ID: "1-1", Consumer: "bob", Deliveries: 1}, {ID: "1-2", Consumer: "bob", Deliveries: 1}},
			dumps[1].Get("clash").Groups["g"].Pending)

		require.Equal(t, []string{"large", "large", "small"}, entries(dumps[0].Get("large")))
		require.Equal(t, []string{"small", "large", "large"}, entries(dumps[1].Get("large")))
		require.Len(t, dumps[1].Get("large").Stream[1].Fields, 10000)
		require.Equal(t, "9999999999999-0", dumps[1].Get("large").Stream[2].ID)
	})
}

func TestAStreamShipsByValueWithItsGroups(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		t.Parallel()
		mesh := linked(t, 2, testbed.MeshOptions{Store: store})
		// Only some stores have XNACK, or let the last id be set back.
		dial(t, mesh.Sites[0].Sidecar.Addr).exchange(parse(`XADD s 1 f a; XADD s 2 f b; XADD s 3 f c; XADD s 4 f d; XADD s 5 f e;
			XGROUP CREATE s g 0; XGROUP CREATECONSUMER s g idle; XREADGROUP GROUP g ann COUNT 4 STREAMS s >; XCLAIM s g bob 0 2;
			XTRIM s MAXLEN 4; XDEL s 3 5; XNACK s g FAIL IDS 1 4-0; XSETID s 4-1; RENAME s moved`)...)
		settle(t, mesh)

		moved := testbedtest.Converged(t, mesh).Get("moved")
		require.Equal(t, []string{"b", "d"}, entries(moved))
		require.Equal(t, []string{"ann", "bob", "idle"}, moved.Groups["g"].Consumers)
		require.Len(t, moved.Groups["g"].Pending, 4)
		require.Equal(t, testbed.PendingEntry{ID: "2-0", Consumer: "bob", Deliveries: 2}, moved.Groups["g"].Pending[1])
	})
}

func TestAnIdempotentAddTakesEffectOnce(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		t.Parallel()
		mesh, clients := partition(t, store)
		add, want := "XADD s IDMP producer 1 * f a", []string{"a"}
		if tableOf(t, mesh.Sites[0].Store).Named("xidmprecord") == nil {
			add, want = "XADD s * f a", []string{"a", "a", "a"}
		}
		clients[0].run(add + ";" + add)
		settle(t, mesh)
		clients[1].run(add)
		settle(t, mesh)
		require.Equal(t, want, entries(testbedtest.Converged(t, mesh).Get("s")))
	})
}

func TestAnApproximateTrimKeepsToItsThreshold(t *testing.T) {
	const (
		// With two entries to a node, a trim of these to two removes the first two.
		five = "XADD K 1 f a; XADD K 2 f b; XADD K 3 f c; XADD K 4 f d; XADD K 5 f e"
		read = "XRANGE K - + COUNT 1; XLEN K"
	)
	rows := []conflict{
		row("far under the length", "", "XADD K MAXLEN ~ 1000 1 f a; XADD K MAXLEN ~ 1000 2 f b / XADD K MAXLEN ~ 1000 3 f c", "XLEN K", "3"),
		row("far past the id", "", "XADD K 10 f a; XADD K 11 f b / XADD K MINID ~ 5 12 f c", "XLEN K", "3"),
		row("XTRIM stops at the length", five, "XDEL K 4 5 / XTRIM K MAXLEN ~ 2", read, "3-0 f c 1 or 2-0 f b 2"),
		row("one writer, by length", five, "XTRIM K MAXLEN ~ 2", read, "3-0 f c 3"),
		row("one writer, by id", five, "XTRIM K MINID ~ 4", read, "3-0 f c 3"),
		row("one writer, as it adds", five, "XADD K MAXLEN ~ 3 6 f f; XADD K MAXLEN ~ 3 7 f g; XADD K MAXLEN ~ 3 8 f h", read, "5-0 f e 4"),
		row("one writer, to nothing", five, "XTRIM K MAXLEN ~ 0", "XLEN K", "0"),
		row("one writer, many entries", strings.Repeat("XADD K * f v;", 350), "XTRIM K MAXLEN ~ 9 LIMIT 0", "XLEN K", "10"),
	}
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		t.Parallel()
		store.Args = []string{"--stream-node-max-entries", "2", "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"}
		cut := playConflicts(t, store, rows)
		cut.check()
		cut.each(func(r conflict, first int, fill func(string) string) {
			// The site that deleted keeps two entries. The other had trimmed before the deletes came.
			if r.name == "XTRIM stops at the length" {
				require.Equal(t, "2-0 f b 3-0 f c", dial(t, cut.mesh.Sites[first].Store.Addr).run(fill("XRANGE K - +")))
			}
		})

		// A delete straight at the store is what an eviction looks like.
		for i, site := range cut.mesh.Sites {
			key := "evicted:" + site.Name
			cut.clients[i].run("XADD " + key + " 1 f a; XADD " + key + " 2 f b")
			settle(t, cut.mesh)
			dial(t, site.Store.Addr).run("DEL " + key)
			cut.clients[i].run("XADD " + key + " MAXLEN ~ 1000 3 f c")
			settle(t, cut.mesh)
			require.Equal(t, "1-0 f a 2-0 f b 3-0 f c", dial(t, cut.mesh.Sites[1-i].Store.Addr).run("XRANGE "+key+" - +"))
		}
	})
}
