package chaos

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

func TestVerdicts(t *testing.T) {
	field := cell{testbed.Key{Name: "h"}, hashField, "f"}
	// Each write has a client and site of its own. Those at the same second are concurrent.
	type event struct {
		second  int
		outcome outcome
		effect  effect
	}
	set := func(n int64) effect { return effect{field, put, n} }
	incr := func(n int64) effect { return effect{field, add, n} }
	del := removal(field.key)
	absent := reading{}
	holds := func(n int64) reading { return reading{true, n} }

	for name, test := range map[string]struct {
		events []event
		want   map[reading]verdict
	}{
		"the later write wins": {
			[]event{{1, acknowledged, set(1)}, {2, acknowledged, set(2)}},
			map[reading]verdict{holds(2): allowed, holds(1): lost, absent: lost, holds(3): invented, garbled: invented},
		},
		"either concurrent write wins": {
			[]event{{1, acknowledged, set(1)}, {1, acknowledged, set(2)}},
			map[reading]verdict{holds(1): allowed, holds(2): allowed, absent: lost},
		},
		"a deleted key stays deleted": {
			[]event{{1, acknowledged, set(1)}, {2, acknowledged, del}},
			map[reading]verdict{absent: allowed, holds(1): resurrected},
		},
		"an unknown write may run late or never": {
			[]event{{1, unknown, set(1)}, {2, acknowledged, set(2)}},
			map[reading]verdict{holds(1): allowed, holds(2): allowed, absent: lost},
		},
		"a refused write never runs": {
			[]event{{1, acknowledged, set(1)}, {2, refused, set(2)}, {3, refused, del}},
			map[reading]verdict{holds(1): allowed, holds(2): invented, absent: lost},
		},
		"one increment counts once": {
			[]event{{1, acknowledged, incr(5)}},
			map[reading]verdict{holds(5): allowed, holds(10): doubled, absent: lost},
		},
		"an unknown increment counts at most once": {
			[]event{{1, unknown, incr(5)}},
			map[reading]verdict{absent: allowed, holds(5): allowed, holds(10): doubled},
		},
		"unknown increments leave bounds": {
			[]event{{1, acknowledged, incr(5)}, {1, acknowledged, incr(2)}, {1, unknown, incr(1)}},
			map[reading]verdict{holds(7): allowed, holds(8): allowed, holds(6): miscounted, holds(9): miscounted},
		},
		"an unknown set may precede another site's increment": {
			[]event{{1, acknowledged, incr(5)}, {2, unknown, set(100)}},
			map[reading]verdict{holds(5): allowed, holds(100): allowed, holds(105): allowed, holds(110): miscounted},
		},
		"only increments after a set count": {
			[]event{{1, acknowledged, incr(5)}, {2, acknowledged, set(100)}, {3, acknowledged, incr(2)}},
			map[reading]verdict{holds(102): allowed, holds(107): miscounted, holds(100): miscounted},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var h history
			for i, e := range test.events {
				at := time.Duration(e.second) * time.Second
				h = append(h, &op{Site: decimal(int64(i)), Client: i, Sent: at, Ended: at + time.Millisecond, Outcome: e.outcome, effects: []effect{e.effect}})
			}
			for r, want := range test.want {
				require.Equal(t, want, newLedger(h)[field].judge(r), "reading %s", r)
			}
		})
	}
}

// One plain server is the oracle of the contract, so the checkers must accept whatever it does,
// through a crash too.
func TestCheckersAcceptOnePlainStore(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, opts testbed.StoreOptions) {
		opts.Persistent = true
		store := testbedtest.Store(t, opts)
		l := startLoad(t.Context(), []entry{{"east", store.Addr}, {"west", store.Addr}}, 1, 20_000)
		awaitOps(t, l, 5000)
		require.NoError(t, strike{load: l}.killFor(t.Context(), store.Process, 0))
		awaitOps(t, l, 5000)
		h, err := l.stop(time.Minute)
		require.NoError(t, err)
		require.Positive(t, h.count(unknown))

		_, err = testbed.WaitQuiet(testbedtest.Context(t), quiet, store)
		require.NoError(t, err)
		e, err := gather(t.Context(), []*testbed.Store{store}, h, plant{})
		require.NoError(t, err)
		for _, c := range checkers {
			require.NoError(t, c.check(e), c.title)
		}
	})
}

func TestPlantsInAPlainStoreTripOneCheckerEach(t *testing.T) {
	for _, planted := range checkers {
		if planted.plant.inStores == nil {
			continue
		}
		t.Run(planted.name, func(t *testing.T) {
			store := testbedtest.Store(t, testbed.StoreOptions{})
			l := startLoad(t.Context(), []entry{{"east", store.Addr}}, 1, 50_000)
			awaitOps(t, l, 2000)
			h, err := l.stop(time.Minute)
			require.NoError(t, err)
			intact, err := testbed.WaitQuiet(testbedtest.Context(t), quiet, store)
			require.NoError(t, err)

			e, err := gather(t.Context(), []*testbed.Store{store}, h, planted.plant)
			require.NoError(t, err)
			if planted.name == "equal" {
				e.addStore("intact store", intact, newLedger(h))
			}
			for _, c := range checkers {
				if c.name == planted.name {
					require.Error(t, c.check(e))
				} else {
					require.NoError(t, c.check(e), c.title)
				}
			}
		})
	}
}

// awaitOps waits until the clients have sent n more ops.
func awaitOps(t *testing.T, l *load, n int64) {
	t.Helper()
	goal := l.ops.Load() + n
	require.Eventually(t, func() bool { return l.ops.Load() >= goal }, time.Minute, time.Millisecond)
}
