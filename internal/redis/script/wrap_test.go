package script_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
	"github.com/outrigger/outrigger/internal/redis"
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/redis/script"
)

// These do the same. The wrapper can tell the arguments of the first from its source.
const (
	fixed    = "redis.call('GET',KEYS[1]) local n=redis.call('INCR',KEYS[1]) redis.call('HSET',KEYS[2],'f',ARGV[1]) return n"
	computed = "local k=KEYS[1] redis.call('GET',k) local n=redis.call('INCR',k) redis.call('HSET',KEYS[2],'f',ARGV[1]) return n"
)

func connect(t testing.TB, store *testbed.Store) (*redis.Conn, script.Dialect) {
	server, err := redis.NewServer(store.URL(), nil)
	require.NoError(t, err)
	conn, err := server.DialOwn(t.Context(), "test")
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	facts, err := server.Refresh(t.Context(), conn)
	require.NoError(t, err)
	return conn, facts.Dialect()
}

func TestCallAllocatesNothing(t *testing.T) {
	t.Run("fixed", func(t *testing.T) { testCall(t, fixed) })
	t.Run("computed", func(t *testing.T) { testCall(t, computed) })
}

func testCall(t *testing.T, source string) {
	conn, dialect := connect(t, testbedtest.Store(t, testbed.StoreOptions{}))
	cache := script.NewCache(t.TempDir())
	s := cache.Add(dialect, []byte(source))
	whole, err := conn.Do(t.Context(), "EVAL", s.Wrapped, "2", "n", "h", "v", script.Timed)
	require.NoError(t, err)

	var reader script.Reader
	var calls []string
	run := script.Run{Script: s, Keys: [][]byte{[]byte("n"), []byte("h")}, Args: [][]byte{[]byte("v")}}
	record, reply := reader.Unwrap(whole, s.WrappedSHA, s.SHA)
	require.Equal(t, ":1\r\n", string(reply))
	require.NoError(t, reader.Each(record, dialect.Commands, run, func(c *command.Call) {
		calls = append(calls, fmt.Sprintf("%s %d %d", c.Args, c.Before, c.Reply.Int()))
	}))
	require.Equal(t, []string{"[INCR n] -2 1", "[HSET h f v] -2 1"}, calls)

	sha := []byte(s.SHA)
	require.Zero(t, testing.AllocsPerRun(100, func() {
		s := cache.Find(dialect, sha)
		record, _ := reader.Unwrap(whole, s.WrappedSHA, s.SHA)
		err = reader.Each(record, dialect.Commands, run, func(*command.Call) {})
	}))
	require.NoError(t, err)
}

// BenchmarkWrapper reports the store's CPU time for one pipelined EVALSHA.
func BenchmarkWrapper(b *testing.B) {
	store := testbedtest.Store(b, testbed.StoreOptions{})
	conn, dialect := connect(b, store)
	wrap := func(source string) string { return script.NewCache(b.TempDir()).Add(dialect, []byte(source)).Wrapped }
	cpuSeconds := func() (sum float64) {
		info, err := store.Info(b.Context(), "cpu")
		require.NoError(b, err)
		for _, field := range []string{"used_cpu_user", "used_cpu_sys"} {
			seconds, err := strconv.ParseFloat(info[field], 64)
			require.NoError(b, err)
			sum += seconds
		}
		return sum
	}
	for _, form := range []struct{ name, source, last string }{
		{"plain", fixed, ""},
		{"fixed", wrap(fixed), script.Untimed}, {"fixed-with-deadlines", wrap(fixed), script.Timed},
		{"computed", wrap(computed), script.Untimed}, {"computed-with-deadlines", wrap(computed), script.Timed},
	} {
		b.Run(form.name, func(b *testing.B) {
			const pipeline = 256
			sha, err := store.Client.ScriptLoad(b.Context(), form.source).Result()
			require.NoError(b, err)
			start := cpuSeconds()
			for n := 0; b.Loop(); {
				for range pipeline {
					n++
					id := strconv.Itoa(n % 10_000)
					args := []string{"EVALSHA", sha, "2", "n:" + id, "h:" + id, fmt.Sprintf("%0100d", n), form.last}
					if form.last == "" {
						args = args[:len(args)-1]
					}
					conn.Send(args...)
				}
				_, err := conn.Must(b.Context())
				require.NoError(b, err)
			}
			b.ReportMetric((cpuSeconds()-start)*1e6/float64(b.N*pipeline), "store-µs/call")
		})
	}
}
