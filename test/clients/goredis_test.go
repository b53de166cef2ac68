package clients

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

func goRedisMix(t *testing.T, prefix string, nearSite, farSite *testbed.Sidecar) {
	ctx := testbedtest.Context(t)
	near, far := redis.NewClient(&redis.Options{Addr: nearSite.Addr}), redis.NewClient(&redis.Options{Addr: farSite.Addr})
	defer near.Close()
	defer far.Close()

	popped := make(chan *redis.StringSliceCmd, 1)
	go func() { popped <- far.BLPop(ctx, 0, prefix+"queue") }()
	subscriber := far.Subscribe(ctx, prefix+"news")
	defer subscriber.Close()
	_, err := subscriber.Receive(ctx)
	require.NoError(t, err)

	_, err = near.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for i := range 100 {
			pipe.RPush(ctx, prefix+"list", i)
			pipe.Incr(ctx, prefix+"count")
		}
		return nil
	})
	require.NoError(t, err)

	require.NoError(t, near.Watch(ctx, func(tx *redis.Tx) error {
		count, err := tx.Get(ctx, prefix+"count").Int()
		require.NoError(t, err)
		_, err = tx.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
			pipe.Set(ctx, prefix+"count", 2*count, 0)
			return pipe.HSet(ctx, prefix+"hash", "f", "v").Err()
		})
		return err
	}, prefix+"count"))

	for i, item := range []string{"tea", "jam"} {
		id, err := redis.NewScript(orderScript+" -- "+prefix).Run(ctx, near, []string{prefix + "order"}, item).Int()
		require.NoError(t, err)
		require.Equal(t, i+1, id)
	}

	require.NoError(t, near.Publish(ctx, prefix+"news", "hello").Err())
	message, err := subscriber.ReceiveMessage(ctx)
	require.NoError(t, err)
	require.Equal(t, "hello", message.Payload)

	require.NoError(t, near.RPush(ctx, prefix+"queue", "first", "second").Err())
	pop, err := (<-popped).Result()
	require.NoError(t, err)
	require.Equal(t, []string{prefix + "queue", "first"}, pop)
}
