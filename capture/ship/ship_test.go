package ship

import (
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/link"
	"github.com/outrigger/outrigger/internal/log"
	"github.com/outrigger/outrigger/internal/wire"
)

var (
	stream = change.Stream{Replication: "default", Site: "east", Epoch: 1}
	first  = change.Position{Seq: 10, Time: 10}
)

// subscribe sends a request to a sidecar whose only log starts at first.
func subscribe(t *testing.T, request wire.Subscription) (*log.Log, *wire.BatchReader) {
	t.Helper()
	logs, err := log.OpenDir(t.TempDir(), log.Options{})
	require.NoError(t, err)
	source, err := logs.Open(stream, first)
	require.NoError(t, err)

	near, far := net.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		Handler(logs)(t.Context(), &link.Link{Counters: new(link.Counters)}, far)
	}()
	require.NoError(t, wire.WriteMessage(near, request))
	batches, err := wire.NewBatchReader(near)
	require.NoError(t, err)
	t.Cleanup(func() {
		batches.Close()
		require.NoError(t, near.Close())
		<-done
		require.NoError(t, logs.Close())
	})
	return source, batches
}

func TestWhatCannotBeServedIsExplained(t *testing.T) {
	for want, request := range map[string]wire.Subscription{
		"only whole streams":   {Stream: stream, After: first, Slots: wire.SlotRange{Last: 99}},
		"no log of stream":     {Stream: change.Stream{Site: "west"}, Slots: wire.AllSlots},
		log.ErrTrimmed.Error(): {Stream: stream, Slots: wire.AllSlots},
	} {
		_, batches := subscribe(t, request)
		_, err := batches.Next()
		require.ErrorContains(t, err, want)
	}
}

func TestTheFirstChangeLeavesAtOnceAndTheNextGather(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, batches := subscribe(t, wire.Subscription{Stream: stream, After: first, Slots: wire.AllSlots})
		write := func() {
			var block change.Builder
			block.Add(&change.Change{Op: change.Del, Key: []byte("k")})
			_, err := source.Append(block.Seal(source.Tail().Seq, source.Tail().Time+1, nil))
			require.NoError(t, err)
			synctest.Wait()
		}
		began := time.Now()
		expect := func(changes uint64, at time.Duration) {
			batch, err := batches.Next()
			require.NoError(t, err)
			assert.Equal(t, changes, wire.CountChanges(batch))
			assert.Equal(t, at, time.Since(began))
		}

		write()
		expect(1, 0)
		for range 4 {
			time.Sleep(time.Millisecond)
			write()
		}
		expect(4, batchEvery)
	})
}
