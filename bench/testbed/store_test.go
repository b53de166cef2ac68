package testbed_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

func TestDumpReadsEveryTypeAndDatabase(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, opts testbed.StoreOptions) {
		store := testbedtest.Store(t, opts)
		deadline := time.Now().Add(time.Hour).UnixMilli()
		for _, command := range [][]any{
			{"SET", "string", "\x00\xff"},
			{"PEXPIREAT", "string", deadline},
			{"HSET", "hash", "f", "v"},
			{"SADD", "set", "a", "b"},
			{"ZADD", "zset", 1.5, "m"},
			{"RPUSH", "list", "b", "a"},
			{"XADD", "stream", "1-1", "k", "1", "k", "2"},
			{"SET", "{a}__outrigger:position", "1"},
			{"SET", "moved", ""},
			{"MOVE", "moved", 3},
		} {
			require.NoError(t, store.Client.Do(t.Context(), command...).Err())
		}
		require.Equal(t, testbed.Dump{
			{Name: "string"}:       {Type: "string", Text: "\x00\xff", Deadline: deadline},
			{Name: "hash"}:         {Type: "hash", Hash: map[string]string{"f": "v"}},
			{Name: "set"}:          {Type: "set", Set: map[string]struct{}{"a": {}, "b": {}}},
			{Name: "zset"}:         {Type: "zset", ZSet: map[string]float64{"m": 1.5}},
			{Name: "list"}:         {Type: "list", List: []string{"b", "a"}},
			{Name: "stream"}:       {Type: "stream", Stream: []testbed.StreamEntry{{ID: "1-1", Fields: []string{"k", "1", "k", "2"}}}},
			{DB: 3, Name: "moved"}: {Type: "string"},
		}, testbedtest.Dump(t, store))
	})
}

func TestWaitEqualNamesWhatDiffers(t *testing.T) {
	a, b := testbedtest.Store(t, testbed.StoreOptions{}), testbedtest.Store(t, testbed.StoreOptions{})
	require.NoError(t, a.Client.HSet(t.Context(), "h", "same", "1", "other", "x").Err())
	require.NoError(t, b.Client.HSet(t.Context(), "h", "same", "1", "other", "y").Err())
	require.NoError(t, b.Client.Set(t.Context(), "extra", "v", 0).Err())
	require.Equal(t, `keys that differ: 2
  "extra": (type): absent vs string; value: absent vs "v" (1 bytes)
  "h": field "other": "x" vs "y"`, testbedtest.Dump(t, a).Diff(testbedtest.Dump(t, b)).String())

	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := testbed.WaitEqual(brief, a, b)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	require.NoError(t, b.Client.Del(t.Context(), "extra").Err())
	require.NoError(t, b.Client.HSet(t.Context(), "h", "other", "x").Err())
	dump, err := testbed.WaitQuiet(testbedtest.Context(t), 10*time.Millisecond, a, b)
	require.NoError(t, err)
	require.Equal(t, "x", dump.Get("h").Hash["other"])
}

func TestOnlyAPersistentStoreSurvivesAKill(t *testing.T) {
	for persistent, want := range map[bool]error{true: nil, false: redis.Nil} {
		store := testbedtest.Store(t, testbed.StoreOptions{Persistent: persistent, Password: "secret"})
		require.NoError(t, store.Client.Set(t.Context(), "k", "v", 0).Err())
		require.NoError(t, store.Restart(t.Context()))
		require.Equal(t, want, store.Client.Get(t.Context(), "k").Err())
	}
}

func TestAPausedStoreAnswersOnlyAfterResume(t *testing.T) {
	store := testbedtest.Store(t, testbed.StoreOptions{})
	require.NoError(t, store.Pause())
	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	require.Error(t, store.Client.Ping(brief).Err())

	require.NoError(t, store.Resume())
	require.NoError(t, store.Client.Ping(t.Context()).Err())
	require.NoError(t, store.Terminate(t.Context()))
	require.False(t, store.Running())
}

func TestAFailedStartShowsTheServersLog(t *testing.T) {
	_, err := testbed.StartStore(t.Context(), "store", t.TempDir(), testbed.StoreOptions{Args: []string{"--no-such-option", "1"}})
	require.ErrorContains(t, err, "it exited")
	require.ErrorContains(t, err, "no-such-option")
}
