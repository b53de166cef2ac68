package mesh

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/internal/memnet"
)

func TestAChangeCrossesOncePerSiteAndAnIdleMeshCarriesNone(t *testing.T) {
	simulate(t, "a,b,c", func(t *testing.T, w *world) {
		a, b, c := w.startThree()
		a.write(1)
		within(t, 200*time.Millisecond, "the change", func() bool { return b.hasAllOf(a) && c.hasAllOf(a) })
		before := traffic(a, b, c)
		time.Sleep(time.Minute)

		after := traffic(a, b, c)
		assert.EqualValues(t, 2, after.ChangesSent)
		assert.EqualValues(t, 2, after.ChangesReceived)
		assert.Zero(t, after.DuplicatesDropped)
		idleRate := (after.BytesSent - before.BytesSent) / 60 / 6
		t.Logf("idle: %d bytes a second, each way on each link", idleRate)
		assert.Less(t, idleRate, uint64(200))
		for _, s := range []*sidecar{a, b, c} {
			assert.Empty(t, s.Status().LinkProblems)
			assert.Len(t, s.Status().Members, 3)
			assert.Equal(t, 2, strings.Count(s.output.String(), "link up"), "one link for each pair, never replaced")
		}
	})
}

func TestACutPairGoesThroughTheThirdSiteAndMovesBack(t *testing.T) {
	simulate(t, "a,b,c", func(t *testing.T, w *world) {
		a, b, c := w.startThree()
		w.network.SetBoth("a", "c", cut)
		a.keepWriting(5 * time.Second)
		assert.False(t, c.Status().Link("a").Up)
		assert.Equal(t, "via b", c.routeFrom(a))

		chosen := strings.Count(c.output.String(), "route chosen")
		a.keepWriting(3 * time.Minute)
		assert.True(t, c.hasAllOf(a))
		assert.Equal(t, chosen, strings.Count(c.output.String(), "route chosen"), "the detour is steady")
		assert.Len(t, c.Status().Members, 3, "b vouches for a")

		w.network.SetBoth("a", "c", wan)
		a.keepWriting(8 * time.Second)
		assert.True(t, c.takesDirect(a))
		relayed := b.Status().Link("c").ChangesSent
		a.keepWriting(5 * time.Second)
		assert.True(t, c.hasAllOf(a))
		assert.Equal(t, relayed, b.Status().Link("c").ChangesSent)
		assert.Empty(t, c.Status().LinkProblems)
	})
}

func TestOneWayDialingIsEnough(t *testing.T) {
	simulate(t, "a,b", func(t *testing.T, w *world) {
		w.network.Set("a", "b", memnet.Path{NoDial: true})
		a := w.start("a", func(c *Config) { c.Join = []string{"b:7946"} })
		b := w.start("b")
		a.write(5)
		b.write(5)
		within(t, time.Second, "both streams", func() bool { return a.hasAllOf(b) && b.hasAllOf(a) })
		time.Sleep(7 * time.Second)
		assert.Len(t, a.Status().Members, 2)
		assert.Empty(t, a.Status().LinkProblems, "its failed dial does not matter")
	})
}

func TestViaReplacesTheAdvertisedAddress(t *testing.T) {
	simulate(t, "a,b", func(t *testing.T, w *world) {
		a := w.start("a", func(c *Config) { c.Join, c.Via = []string{"public:1"}, map[string]string{"b": "b:7946"} })
		b := w.start("b", func(c *Config) { c.Join, c.Advertise = nil, "public:1" })
		within(t, time.Second, "membership", func() bool { return len(a.Status().Members) == 2 })
		w.network.SetBoth("a", "b", cut)
		b.keepWriting(20 * time.Second)
		w.network.SetBoth("a", "b", wan)
		within(t, 8*time.Second, "the stream", func() bool { return a.hasAllOf(b) })
		assert.Zero(t, w.network.Dials("a", "public:1"))
	})
}

func TestACrashedMemberIsDialedAtItsNewAddress(t *testing.T) {
	simulate(t, "a,b,c", func(t *testing.T, w *world) {
		a, b, c := w.startThree()
		c.write(3)
		within(t, time.Second, "the stream", func() bool { return b.hasAllOf(c) })
		w.network.SetBoth("a", "c", cut)
		w.network.SetBoth("b", "c", cut)
		require.NoError(t, c.Close())

		// It cannot dial b, so b has to learn the new address by gossip.
		w.network.Set("moved", "b", memnet.Path{NoDial: true})
		moved := w.start("c", func(config *Config) {
			config.Listen, config.Network, config.Logs = "moved:8000", w.network.Host("moved"), c.config.Logs
		})
		moved.write(3)
		within(t, 6*time.Second, "direct routes", func() bool {
			return b.hasAllOf(moved) && b.takesDirect(moved) && moved.takesDirect(a, b)
		})
		within(t, 5*time.Minute, "the old member to go", func() bool { return len(b.Status().Members) == 3 })
		assert.Equal(t, "moved:8000", b.Status().Members[2].Address)
	})
}

func TestASiteFetchesItsOwnEarlierEpoch(t *testing.T) {
	simulate(t, "a,b", func(t *testing.T, w *world) {
		a, b := w.start("a"), w.start("b")
		b.write(7)
		within(t, time.Second, "the stream", func() bool { return a.hasAllOf(b) })
		require.NoError(t, b.Close())

		emptied := w.start("b", func(c *Config) { c.Own.Epoch = 2 })
		within(t, 2*time.Second, "the old epoch", func() bool { return emptied.hasAllOf(b) })
		emptied.write(1)
		time.Sleep(10 * time.Second)
		assert.EqualValues(t, 7, traffic(emptied).ChangesReceived, "and never the epoch that it writes")
		assert.Len(t, emptied.Status().Routes, 1, "a finished stream keeps no subscription")
		assert.NotContains(t, a.output.String(), "cannot fetch")
	})
}

func TestATenMinutePartitionHeals(t *testing.T) {
	simulate(t, "a,b,c", func(t *testing.T, w *world) {
		a, b, c := w.startThree()
		w.network.SetBoth("a", "c", cut)
		w.network.SetBoth("b", "c", cut)
		a.write(100)
		c.write(100)
		time.Sleep(10 * time.Minute)
		assert.Len(t, a.Status().Members, 2)
		assert.Len(t, c.Status().Members, 1)
		assert.Empty(t, c.Status().Routes)

		w.network.SetBoth("a", "c", wan)
		w.network.SetBoth("b", "c", wan)
		within(t, 8*time.Second, "the streams", func() bool {
			return c.hasAllOf(a) && a.hasAllOf(c) && b.hasAllOf(c) && c.takesDirect(a, b)
		})
		within(t, 10*time.Second, "membership", func() bool {
			return len(a.Status().Members) == 3 && len(b.Status().Members) == 3 && len(c.Status().Members) == 3
		})
	})
}

func TestATrimmedLogIsReportedAndAnotherNeighbourServes(t *testing.T) {
	simulate(t, "a,b,c", func(t *testing.T, w *world) {
		a, b := w.start("a"), w.start("b")
		for range 4 {
			a.append(noise(1 << 20))
		}
		within(t, 3*time.Second, "b's copy", func() bool { return b.hasAllOf(a) })
		require.NoError(t, a.own().Trim(a.own().Tail().Time, 0))

		w.network.SetBoth("b", "c", cut)
		c := w.start("c")
		within(t, 2*time.Second, "the report", func() bool { return strings.Contains(c.problems(), "no longer holds that position") })
		assert.Empty(t, c.routeFrom(a))

		w.network.SetBoth("b", "c", wan)
		within(t, 10*time.Second, "recovery", func() bool { return c.hasAllOf(a) && c.takesDirect(a) && c.problems() == "[]" })
	})
}
