package clients

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

func newRueidis(t *testing.T, site *testbed.Sidecar) rueidis.Client {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{site.Addr}})
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func rueidisMix(t *testing.T, prefix string, nearSite, farSite *testbed.Sidecar) {
	ctx := testbedtest.Context(t)
	near, far := newRueidis(t, nearSite), newRueidis(t, farSite)

	popped := make(chan rueidis.RedisResult, 1)
	go func() { popped <- far.Do(ctx, far.B().Blpop().Key(prefix+"queue").Timeout(0).Build()) }()
	subscriber, release := far.Dedicate()
	defer release()
	messages := make(chan string, 1)
	subscriber.SetPubSubHooks(rueidis.PubSubHooks{OnMessage: func(m rueidis.PubSubMessage) { messages <- m.Message }})
	require.NoError(t, subscriber.Do(ctx, far.B().Subscribe().Channel(prefix+"news").Build()).Error())

	var pipeline rueidis.Commands
	for i := range 100 {
		pipeline = append(pipeline, near.B().Rpush().Key(prefix+"list").Element(strconv.Itoa(i)).Build(), near.B().Incr().Key(prefix+"count").Build())
	}
	for _, result := range near.DoMulti(ctx, pipeline...) {
		require.NoError(t, result.Error())
	}

	require.NoError(t, near.Dedicated(func(c rueidis.DedicatedClient) error {
		require.NoError(t, c.Do(ctx, c.B().Watch().Key(prefix+"count").Build()).Error())
		count, err := c.Do(ctx, c.B().Get().Key(prefix+"count").Build()).AsInt64()
		require.NoError(t, err)
		return c.DoMulti(ctx, c.B().Multi().Build(),
			c.B().Set().Key(prefix+"count").Value(strconv.FormatInt(2*count, 10)).Build(),
			c.B().Hset().Key(prefix+"hash").FieldValue().FieldValue("f", "v").Build(),
			c.B().Exec().Build())[3].Error()
	}))

	for i, item := range []string{"tea", "jam"} {
		id, err := rueidis.NewLuaScript(orderScript+" -- "+prefix).Exec(ctx, near, []string{prefix + "order"}, []string{item}).AsInt64()
		require.NoError(t, err)
		require.Equal(t, int64(i+1), id)
	}

	require.NoError(t, near.Do(ctx, near.B().Publish().Channel(prefix+"news").Message("hello").Build()).Error())
	select {
	case message := <-messages:
		require.Equal(t, "hello", message)
	case <-ctx.Done():
		require.Fail(t, "no message came")
	}

	require.NoError(t, near.Do(ctx, near.B().Rpush().Key(prefix+"queue").Element("first", "second").Build()).Error())
	pop, err := (<-popped).AsStrSlice()
	require.NoError(t, err)
	require.Equal(t, []string{prefix + "queue", "first"}, pop)
}

// rueidisCache checks that a write at either site, or in a script, drops a cached value.
func rueidisCache(t *testing.T, near, far *testbed.Sidecar) {
	ctx, client := testbedtest.Context(t), newRueidis(t, near)
	becomesCached := func(want string) {
		testbedtest.Eventually(t, func() error {
			result := client.DoCache(ctx, client.B().Get().Key("cached").Cache(), time.Hour)
			if got, err := result.ToString(); got != want || !result.IsCacheHit() {
				return fmt.Errorf("want %q from the cache; got %q, hit %t, error %w", want, got, result.IsCacheHit(), err)
			}
			return nil
		})
	}
	for i, site := range []*testbed.Sidecar{near, far, near, far} {
		value := strconv.Itoa(i)
		if i < 2 {
			require.NoError(t, site.Client.Set(ctx, "cached", value, 0).Err())
		} else {
			require.NoError(t, site.Client.Eval(ctx, "return redis.call('SET','cached',ARGV[1])", nil, value).Err())
		}
		becomesCached(value)
	}
}
