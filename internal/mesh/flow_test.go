package mesh

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/apply/receive"
	"github.com/outrigger/outrigger/internal/link"
	"github.com/outrigger/outrigger/internal/memnet"
)

func (w *world) startTwo() (a, b *sidecar) {
	w.t.Helper()
	a, b = w.start("a"), w.start("b")
	time.Sleep(2 * time.Second)
	require.True(w.t, a.takesDirect(b) && b.takesDirect(a))
	return a, b
}

func TestALoneChangeLeavesAtOnce(t *testing.T) {
	simulate(t, "a,b", func(t *testing.T, w *world) {
		a, b := w.startTwo()
		a.write(1)
		time.Sleep(wan.Latency + time.Microsecond)
		assert.True(t, b.hasAllOf(a))
	})
}

func TestALoadedLinkSpendsFewBytesOnEachChange(t *testing.T) {
	simulate(t, "a,b", func(t *testing.T, w *world) {
		a, b := w.startTwo()
		before := traffic(a, b).BytesSent
		for range 2000 {
			a.write(32)
			time.Sleep(80 * time.Microsecond) // 400,000 a second
		}
		time.Sleep(wan.Latency + 6*time.Millisecond)
		require.True(t, b.hasAllOf(a), "the link keeps up")
		perChange := float64(traffic(a, b).BytesSent-before) / 64_000
		t.Logf("%.1f bytes a change", perChange)
		assert.Less(t, perChange, 25.0)
	})
}

func TestASilentLinkDiesInSeconds(t *testing.T) {
	simulate(t, "a,b", func(t *testing.T, w *world) {
		a, b := w.startTwo()
		w.network.SetBoth("a", "b", cut)
		time.Sleep(2900 * time.Millisecond)
		assert.True(t, a.Status().Link("b").Up && b.Status().Link("a").Up)
		time.Sleep(2 * time.Second)
		assert.False(t, a.Status().Link("b").Up || b.Status().Link("a").Up)
	})
}

func TestASaturatedSlowLinkStaysUp(t *testing.T) {
	simulate(t, "a,b", func(t *testing.T, w *world) {
		a, b := w.startTwo()
		since := b.Status().Link("a").Since
		w.network.Set("a", "b", memnet.Path{Latency: 400 * time.Millisecond, BytesPerSecond: 32 << 10})
		a.append(noise(10 << 20))
		time.Sleep(4 * time.Minute)
		require.False(t, b.hasAllOf(a))
		within(t, 2*time.Minute, "the block", func() bool { return b.hasAllOf(a) })
		assert.Equal(t, since, b.Status().Link("a").Since)
	})
}

func TestASlowStoreStopsOnlyItsOwnStream(t *testing.T) {
	simulate(t, "a,b,c", func(t *testing.T, w *world) {
		a, b, c := w.startThree()
		w.network.SetBoth("b", "c", cut) // so that c's stream shares the link from a to b
		since := b.Status().Link("a").Since
		for range receive.Window>>20 + 8 {
			a.append(make([]byte, 1<<20))
		}
		c.keepWriting(20 * time.Second)

		stalled := b.config.Logs.Lookup(a.config.Own)
		assert.InDelta(t, receive.Window, stalled.Unapplied(), 2<<20)
		assert.True(t, b.hasAllOf(c))
		assert.Equal(t, since, b.Status().Link("a").Since)

		stalled.SetApplied(stalled.Size())
		within(t, time.Second, "the rest", func() bool { return b.hasAllOf(a) })
	})
}

// startOverTCP starts a sidecar on loopback, and returns it with a function that starts its peer.
func startOverTCP(tb testing.TB) (a *sidecar, startPeer func() *sidecar) {
	w := &world{t: tb, network: memnet.New(), key: link.NewKey(), sites: []string{"a", "b"}}
	start := func(site string, join ...string) *sidecar {
		return w.start(site, func(c *Config) { c.Network, c.Listen, c.Join = nil, "127.0.0.1:0", join })
	}
	a = start("a")
	return a, func() *sidecar { return start("b", a.Status().Members[0].Address) }
}

func TestOverRealTCP(t *testing.T) {
	a, startPeer := startOverTCP(t)
	b := startPeer()
	a.write(1000)
	b.append()
	within(t, 20*time.Second, "both streams", func() bool { return b.hasAllOf(a) && a.hasAllOf(b) })
}

// BenchmarkShipping times changes from one log to another over loopback TCP, with both ends in this process.
func BenchmarkShipping(b *testing.B) {
	const perBlock = 64
	from, startPeer := startOverTCP(b)
	for range b.N/perBlock + 1 {
		from.write(perBlock)
	}
	b.ResetTimer()
	receiver := startPeer()
	for !receiver.hasAllOf(from) {
		if local := receiver.config.Logs.Lookup(from.config.Own); local != nil {
			local.SetApplied(local.Size())
		}
		time.Sleep(time.Millisecond)
	}
	b.StopTimer()
	b.ReportMetric(float64(traffic(from, receiver).BytesSent)/float64(b.N), "wire-B/op")
}
