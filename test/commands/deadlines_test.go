package commands

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

const (
	expiringField = "HSET K f 5 o 1; HPEXPIREAT K SOON FIELDS 1 f"
	lastingField  = "HSET K f 5 o 1; HPEXPIREAT K 4000000000000 FIELDS 1 f"
	renewField    = "HPEXPIREAT K FAR FIELDS 1 f"
	persistField  = "HPERSIST K FIELDS 1 f"
	// readField gives the value of f, its deadline, and the number of fields.
	readField = "HGET K f; HPEXPIRETIME K FIELDS 1 f; HLEN K"

	expiringList = "RPUSH K a b c; PEXPIREAT K SOON"
	readNewList  = readList + "; TTL K"
)

var deadlineConflicts = []conflict{
	row("a field's renewal", expiringField, renewField, readField, "5 FAR 2"),
	row("a field's renewal, then another field", expiringField, renewField+" / HSET K x 1", readField, "5 FAR 3"),
	row("another field, then a field's renewal", expiringField, "HSET K x 1 / "+renewField, readField, "5 FAR 3"),
	row("HPERSIST", expiringField, persistField, readField, "5 -1 2"),
	row("HPERSIST, then another field", expiringField, persistField+" / HSET K x 1", readField, "5 -1 3"),
	row("another field, then HPERSIST", expiringField, "HSET K x 1 / "+persistField, readField, "5 -1 3"),
	row("a field's renewal, then HINCRBY", lastingField, renewField+" / HINCRBY K f 1", readField, "6 FAR 2"),
	row("HSET, then HINCRBY", expiringField, "HSET K f 100 / HINCRBY K f 1", readField, "101 -1 2"),
	row("a late HINCRBY of an expired field", expiringField, "HINCRBY K f 1", "HGETALL K", "o 1"),
	row("a late HINCRBY, and a fresh field", expiringField, "HINCRBY K f 10 / LATER HINCRBY K f 1", readField, "1 -1 2"),
	row("a late HINCRBY, and a fresh field with a deadline", expiringField,
		"HINCRBY K f 10 / LATER HINCRBY K f 1; "+renewField, readField, "1 FAR 2"),
	row("the later of a field's deadlines", "HSET K f 5", "HPEXPIREAT K 4200000000000 FIELDS 1 f / "+renewField, readField, "5 FAR 1"),
	row("a field's renewal, then HPERSIST", expiringField, renewField+" / "+persistField, readField, "5 -1 2"),
	row("HPERSIST, then a field's renewal", expiringField, persistField+" / "+renewField, readField, "5 FAR 2"),

	row("a late LPOP, and a new list", expiringList, "LPOP K / LATER RPUSH K a y z", readNewList, "a y z -1"),
	row("a late LTRIM, and a new list", expiringList, "LTRIM K 2 -1 / LATER RPUSH K x y z", readNewList, "x y z -1"),
	row("a late LSET, and a new list", expiringList, "LSET K 0 old / LATER RPUSH K x y z", readNewList, "x y z -1"),
	row("a late XTRIM, and a new stream", "XADD K 1-1 f old; PEXPIREAT K SOON",
		"XTRIM K MAXLEN 0 / LATER XADD K 2-1 f new", "XRANGE K - +; TTL K", "2-1 f new -1"),

	slidingStream,
}

var slidingStream = row("a stream that both sites add to and renew", "XGROUP CREATE K g 0 MKSTREAM; PEXPIREAT K SOON",
	"XADD K 1-1 f first; PEXPIREAT K FAR / XADD K 2-1 f second; PEXPIREAT K FAR; XREADGROUP GROUP g ann STREAMS K >", "XLEN K", "2")

func TestConflictsAcrossADeadline(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		t.Parallel()
		cut := playConflicts(t, store, deadlineConflicts)
		cut.check()
		cut.each(func(r conflict, first int, fill func(string) string) {
			if r.name != slidingStream.name {
				return
			}
			// The reader at the second site had gone past the first site's id.
			site := cut.mesh.Sites[1-first]
			reader := dial(t, site.Store.Addr)
			assert.Equal(t, "1 2-1 2-1 ann 1", reader.run(fill("XPENDING K g")), site.Name)
			assert.Contains(t, reader.run(fill("XREAD STREAMS K 2-1")), "f first", site.Name)
			assert.Contains(t, reader.run(fill("XREADGROUP GROUP g ann STREAMS K >")), "f first", site.Name)
			for _, site := range cut.mesh.Sites {
				assert.NotEqual(t, "-1", dial(t, site.Store.Addr).run(fill("TTL K")), site.Name)
			}
		})
	})
}

// The store may expire a key between the read of its deadline and the write.
func TestAWriteThatLandsOnItsDeadline(t *testing.T) {
	t.Parallel()
	mesh, clients := partition(t, testbed.StoreOptions{})
	var fresh []string
	for round := range 20 {
		deadline := time.Now().Add(100 * time.Millisecond).Truncate(time.Millisecond)
		var sets, increments []request
		for i := range 1000 {
			key := fmt.Sprint("race:", round, ":", i)
			sets = append(sets, request{"SET", key, "5", "PXAT", strconv.FormatInt(deadline.UnixMilli(), 10)})
			increments = append(increments, request{"INCR", key})
		}
		c := clients[round%2]
		c.exchange(sets...)
		time.Sleep(time.Until(deadline) - time.Millisecond)
		for i, reply := range c.exchange(increments...) {
			if reply.Int() == 1 {
				fresh = append(fresh, increments[i][1])
			}
		}
	}
	settle(t, mesh)

	// An increment that found no key made one for good. The others went with their keys.
	dump := testbedtest.Converged(t, mesh)
	var left []string
	for key := range dump {
		if strings.HasPrefix(key.Name, "race:") {
			left = append(left, key.Name)
		}
	}
	require.Len(t, left, len(fresh))
	for keys := range slices.Chunk(fresh, 1000) {
		values := dial(t, mesh.Sites[0].Store.Addr).run("MGET " + strings.Join(keys, " "))
		require.Equal(t, slices.Repeat([]string{"1"}, len(keys)), strings.Fields(values))
	}
}
