package scripts

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

func TestSimpleScript(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		mesh := testbedtest.Mesh(t, 2, testbed.MeshOptions{Store: store})
		c := mesh.Sites[0].Sidecar.Client
		s := redis.NewScript("redis.call('GET',KEYS[1]) redis.call('HSET',KEYS[2],'f',ARGV[1]) return redis.call('INCR',KEYS[1])")
		n, err := s.Eval(t.Context(), c, []string{"n", "h"}, "v").Int()
		require.NoError(t, err)
		require.Equal(t, 1, n)
		n, err = s.EvalSha(t.Context(), c, []string{"n", "h"}, "v").Int()
		require.NoError(t, err)
		require.Equal(t, 2, n)
		require.Equal(t, "2", testbedtest.Converged(t, mesh).Get("n").Text)
	})
}
