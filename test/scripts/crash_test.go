package scripts

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

func (w *world) restart(t *testing.T) {
	const source = "return redis.call('INCR','s:n')"
	require.Equal(t, bulk(sha(source)), dial(t, w.east.Sidecar.Addr).do("SCRIPT", "LOAD", source))
	require.NoError(t, w.east.Sidecar.Restart(t.Context()))
	c := dial(t, w.east.Sidecar.Addr)
	require.Equal(t, "*1\r\n:1\r\n", c.do("SCRIPT", "EXISTS", sha(source)))
	require.Equal(t, ":1\r\n", c.do("EVALSHA", sha(source), "0"))
	require.Equal(t, ":2\r\n", c.do("EVALSHA", sha(source), "0"))
	w.eachSiteHas(t, bulk("2"), "GET", "s:n")
}

func TestUndeclaredWritesSurviveKills(t *testing.T) {
	const source = `local n=redis.call('INCR','count') redis.call('SET','item:'..n,n)
		redis.call('SELECT',1) redis.call('RPUSH','list:'..n%7,n) return n`
	const kills, between = 4, 500
	mesh := testbedtest.Mesh(t, 2, testbed.MeshOptions{})
	east := mesh.Sites[0].Sidecar

	var acknowledged, allowed atomic.Int64
	allowed.Store(10 * between)
	ctx, stop := context.WithCancel(testbedtest.Context(t))
	defer stop()
	var writer errgroup.Group
	writer.Go(func() error {
		for ctx.Err() == nil {
			pipe := east.Client.Pipeline()
			for i := 0; i < 50 && acknowledged.Load() < allowed.Load(); i++ {
				pipe.Eval(ctx, source, nil)
			}
			replies, _ := pipe.Exec(ctx) // kills make some fail
			for _, reply := range replies {
				if n, err := reply.(*redis.Cmd).Int64(); err == nil {
					acknowledged.Store(n)
				}
			}
		}
		return nil
	})
	for range kills {
		goal := acknowledged.Load() + between
		allowed.Store(goal + 10*between)
		testbedtest.Eventually(t, func() error {
			if n := acknowledged.Load(); n < goal {
				return fmt.Errorf("only %d of %d scripts have run", n, goal)
			}
			return nil
		})
		require.NoError(t, east.Restart(t.Context()))
	}
	stop()
	require.NoError(t, writer.Wait())

	data := testbedtest.Converged(t, mesh)
	count, err := strconv.Atoi(data.Get("count").Text)
	require.NoError(t, err)
	require.GreaterOrEqual(t, int64(count), acknowledged.Load())
	lists := map[int][]string{}
	for n := 1; n <= count; n++ {
		require.Equal(t, strconv.Itoa(n), data.Get(fmt.Sprint("item:", n)).Text)
		lists[n%7] = append(lists[n%7], strconv.Itoa(n))
	}
	for i, want := range lists {
		require.Equal(t, want, data[testbed.Key{DB: 1, Name: fmt.Sprint("list:", i)}].List)
	}
}
