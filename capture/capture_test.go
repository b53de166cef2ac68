package capture

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/log"
)

func open(t *testing.T, dir string, wall clock.Time) (*Capture, *Intent) {
	t.Helper()
	logs, err := log.OpenDir(filepath.Join(dir, "log"), log.Options{SegmentSize: 1})
	require.NoError(t, err)
	own, err := logs.Open(change.Stream{Replication: "default", Site: "east", Epoch: 1}, change.Position{})
	require.NoError(t, err)
	c, intent, err := Open(Config{Log: own, Limit: 1 << 20, Dir: dir, Wall: func() clock.Time { return wall }, Evicts: func() bool { return false }})
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = c.Close(), logs.Close() })
	return c, intent
}

func record(c *Capture) error {
	var b change.Builder
	b.Add(&change.Change{Op: change.Del, Key: []byte("k")})
	return c.Record(&b, nil)
}

func TestAnIntentSurvivesACrash(t *testing.T) {
	dir := t.TempDir()
	c, _ := open(t, dir, 100)
	for _, key := range []string{"an earlier and longer key", "k"} {
		intent := Intent{Connection: 42}
		intent.Add(3, []byte(key))
		require.NoError(t, c.Intend(&intent))
	}
	c, found := open(t, dir, 100)
	assert.Equal(t, []change.Key{{DB: 3, Name: "k"}}, found.Keys())
	assert.EqualValues(t, 42, found.Connection)
	require.NoError(t, record(c))
	_, found = open(t, dir, 100)
	assert.Empty(t, found.Keys(), "it has its outcome")
}

func TestTimestampsFollowAllThatWasSeen(t *testing.T) {
	dir := t.TempDir()
	c, _ := open(t, dir, 100)
	require.NoError(t, c.Acknowledge(change.Vector{{Site: "west"}: {Seq: 1, Time: 5000}}, nil))
	require.NoError(t, record(c))
	assert.Equal(t, change.Position{Seq: 1, Time: 5002}, c.config.Log.Tail())
	c, _ = open(t, dir, 50)
	require.NoError(t, record(c))
	assert.Equal(t, change.Position{Seq: 2, Time: 5003}, c.config.Log.Tail())
}

func TestWritesThatTheDiskRefusedAreLoggedFirst(t *testing.T) {
	dir := t.TempDir()
	c, _ := open(t, dir, 100)
	require.NoError(t, record(c))
	// Each append needs a new segment, and there is now no folder for one.
	logs := filepath.Join(dir, "log")
	require.NoError(t, os.Rename(logs, logs+".away"))
	require.Error(t, record(c))
	require.ErrorContains(t, c.Intend(&Intent{}), "cannot write the log")
	require.NoError(t, os.Rename(logs+".away", logs))
	require.NoError(t, c.Intend(&Intent{}))
	assert.EqualValues(t, 2, c.config.Log.Tail().Seq)
}

func TestTheGateLetsBothSidesInAndNeverTogether(t *testing.T) {
	var gate Gate
	var inside atomic.Int32
	var done atomic.Bool
	visit := func() {
		assert.EqualValues(t, 1, inside.Add(1))
		inside.Add(-1)
	}
	var applier sync.WaitGroup
	applier.Go(func() {
		defer done.Store(true)
		for range 20_000 {
			gate.Lock()
			visit()
			gate.Unlock()
		}
	})
	// The proxy leaves only when told to.
	woken := make(chan struct{}, 1)
	for turns := 0; turns < 20_000 || !done.Load(); {
		if gate.Enter(func() { woken <- struct{}{} }) {
			visit()
			turns++
		} else {
			gate.Leave()
			<-woken
		}
	}
	gate.Retire()
	applier.Wait()
}
