package commands

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

func TestConcurrentEditsDoNotShipALargeCollection(t *testing.T) {
	const (
		elements = 30000
		// Each element has 16 random bytes. The rest is room for reconnecting and for heartbeats.
		limit = elements * 16 / 4
	)
	type edit struct{ fill, each, before, first, second, read, want string }
	edits := []edit{
		{"RPUSH K", " %s", "RPUSH K last", "LPUSH K new", "RPOP K", "LLEN K", "30001"},
		{"HSET K", " %s v", "HSET K f 1", "HPEXPIREAT K " + far + " FIELDS 1 f", "HSET K other 1", "HPEXPIRETIME K FIELDS 1 f", far},
		{"ZADD K", " 1 %s", "ZADD K 1 old; EXPIRE K 86400", "ZADD K 2 new", "ZREM K old", "ZMSCORE K new old", "2"},
	}
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		t.Parallel()
		mesh, clients := partition(t, store)
		table := tableOf(t, mesh.Sites[0].Store)
		rows := slices.DeleteFunc(slices.Clone(edits), func(e edit) bool { return !supports(table, e.first) })
		each := func(visit func(e edit, first int, keyed func(string) string)) {
			for i := range 2 * len(rows) {
				visit(rows[i/2], i%2, strings.NewReplacer(" K", fmt.Sprint(" key", i)).Replace)
			}
		}
		each(func(e edit, _ int, keyed func(string) string) {
			var fill strings.Builder
			for i := range elements {
				if i%1000 == 0 {
					fill.WriteString(";" + keyed(e.fill))
				}
				fmt.Fprintf(&fill, e.each, rand.Text())
			}
			clients[0].run(fill.String() + ";" + keyed(e.before))
		})
		settle(t, mesh)

		relay := mesh.Relays()[0]
		start := relay.Bytes()
		mesh.Isolate(mesh.Sites[0])
		each(func(e edit, first int, keyed func(string) string) {
			clients[first].run(keyed(e.first))
			clients[1-first].run(keyed(e.second))
		})
		mesh.Heal()
		settle(t, mesh)

		assert.Less(t, relay.Bytes()-start, int64(limit))
		for _, site := range mesh.Sites {
			c := dial(t, site.Store.Addr)
			each(func(e edit, _ int, keyed func(string) string) {
				assert.Equal(t, e.want, strings.TrimSpace(c.run(keyed(e.read))), "%s at %s", e.first, site.Name)
			})
		}
	})
}
