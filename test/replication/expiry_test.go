package replication

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

func TestDeadlinesAreAbsolute(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		mesh := linked(t, 2, store)
		east, west := mesh.Sites[0], mesh.Sites[1]
		do(t, east, "MSET", "shortened", "1", "persisted", "1")
		settled(t, mesh)

		mesh.Isolate(east)
		began := time.Now()
		do(t, east, "SET", "set", "1", "EX", 1000)
		do(t, east, "SET", "float", "1.5", "EX", 1000)
		do(t, east, "INCRBYFLOAT", "float", "0.25")
		do(t, east, "EXPIRE", "shortened", 5000)
		do(t, west, "EXPIRE", "shortened", 1000)
		do(t, west, "EXPIRE", "persisted", 1000)
		do(t, east, "EXPIRE", "persisted", 1000)
		do(t, east, "PERSIST", "persisted")
		ended := time.Now()
		time.Sleep(100 * time.Millisecond) // a relative time would now give another deadline
		mesh.Heal()

		data := settled(t, mesh)
		for _, key := range []string{"set", "float", "shortened"} {
			assert.WithinRange(t, time.UnixMilli(data.Get(key).Deadline).Add(-1000*time.Second), began.Add(-time.Millisecond), ended, key)
		}
		assert.Equal(t, "1.75", data.Get("float").Text)
		assert.Equal(t, testbed.Value{Type: "string", Text: "1"}, data.Get("persisted"))
	})
}

// Every case has its own key, and all race the same deadline across one cut.
func TestWritesThatRaceADeadline(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		mesh := linked(t, 3, store)
		east, west := mesh.Sites[0], mesh.Sites[1]
		hashes, counters := []string{"renewed", "persisted", "reborn", "sliding"}, []string{"late", "fresh", "fresh here", "replaced"}
		for _, key := range hashes {
			do(t, east, "HSET", key, "old", "1")
		}
		for _, key := range counters {
			do(t, east, "SET", key, 100)
		}
		do(t, east, "SET", "timed late", 100)
		settled(t, mesh)
		deadline := time.Now().Add(3 * time.Second).UnixMilli()
		far := deadline + 1_000_000
		for _, key := range append(hashes, counters...) {
			do(t, east, "PEXPIREAT", key, deadline)
		}
		require.EqualValues(t, 2, do(t, east, "OUTRIGGER", "WAIT", 2, 0))

		mesh.Isolate(east)
		do(t, east, "PEXPIREAT", "renewed", far)
		do(t, east, "HSET", "renewed", "new", "2")
		do(t, east, "PERSIST", "persisted")
		do(t, east, "PEXPIREAT", "reborn", far)
		for _, site := range []*testbed.Site{east, west} {
			do(t, site, "HINCRBY", "sliding", "old", 1)
			do(t, site, "PEXPIREAT", "sliding", far)
		}
		for _, key := range []string{"late", "fresh here", "replaced"} {
			do(t, east, "INCR", key)
		}
		do(t, west, "PEXPIREAT", "timed late", deadline)
		do(t, east, "INCR", "timed late")
		require.Less(t, time.Now().UnixMilli(), deadline, "the machine is too slow to write before the deadline")
		waitUntil(deadline)
		do(t, east, "INCRBY", "fresh", 5)
		do(t, west, "INCRBY", "fresh here", 7)
		do(t, west, "SET", "replaced", "new")
		do(t, west, "HSET", "reborn", "new", "2")
		mesh.Heal()

		assert.Equal(t, testbed.Dump{
			{Name: "renewed"}:    {Type: "hash", Hash: map[string]string{"old": "1", "new": "2"}, Deadline: far},
			{Name: "persisted"}:  {Type: "hash", Hash: map[string]string{"old": "1"}},
			{Name: "reborn"}:     {Type: "hash", Hash: map[string]string{"old": "1", "new": "2"}, Deadline: far},
			{Name: "sliding"}:    {Type: "hash", Hash: map[string]string{"old": "3"}, Deadline: far},
			{Name: "fresh"}:      {Type: "string", Text: "5"},
			{Name: "fresh here"}: {Type: "string", Text: "7"},
			{Name: "replaced"}:   {Type: "string", Text: "new"},
		}, settled(t, mesh))
	})
}

// evict makes a store drop every key, the sidecar's included.
func evict(t *testing.T, store *testbed.Store) {
	t.Helper()
	require.NoError(t, store.Client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	testbedtest.Eventually(t, func() error {
		if left := testbedtest.Dump(t, store); len(left) > 0 {
			return fmt.Errorf("%d keys are left", len(left))
		}
		return nil
	})
	require.NoError(t, store.Client.ConfigSet(t.Context(), "maxmemory", "1gb").Err())
}

func TestEvictionIsLocal(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		store.Args = []string{"--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru"}
		mesh := linked(t, 2, store)
		east, west := mesh.Sites[0], mesh.Sites[1]
		do(t, west, "MSET", "untouched", 1000, "here", 1000, "there", 1000, "both", 1000, "float", 1000, "timed", 1000)
		do(t, west, "EXPIRE", "timed", 1000)
		do(t, west, "RPUSH", "list", "a")
		settled(t, mesh)

		mesh.Isolate(east)
		evict(t, east.Store)
		do(t, east, "INCR", "here")
		do(t, west, "INCR", "there")
		for _, site := range []*testbed.Site{west, east} {
			do(t, site, "INCR", "both")
			do(t, site, "INCR", "timed")
			do(t, site, "INCRBYFLOAT", "float", 0.5)
			do(t, site, "RPUSH", "list", site.Name)
		}
		mesh.Heal()

		for key, want := range map[string]string{"here": "1001", "there": "1001", "both": "1002", "timed": "1002", "float": "1001"} {
			holds(t, east, key, want)
			holds(t, west, key, want)
		}
		require.NoError(t, mesh.WaitDrained(testbedtest.Context(t)))
		data := testbedtest.Dump(t, west.Store)
		assert.Equal(t, "1000", data.Get("untouched").Text)
		assert.Equal(t, []string{"a", "west", "east"}, data.Get("list").List)
		assert.NotZero(t, data.Get("timed").Deadline)
	})
}
