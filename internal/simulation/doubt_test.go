package simulation

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/capture"
	"github.com/outrigger/outrigger/internal/change"
)

// crashDuring runs a transaction that appends the site's name to some keys, and crashes before logging it.
func (s *site) crashDuring(keys ...string) {
	var intent capture.Intent
	for _, key := range keys {
		intent.Add(0, []byte(key))
		s.store.data.run(&change.Change{Op: change.Append, Key: []byte(key), Value: []byte(s.name)}, s.wall())
	}
	require.NoError(s.t, s.capture.Intend(&intent))
	s.crash()
}

func TestOfTwoUnansweredTransactionsOnOneKeyTheEarlierStaysWhole(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 1))
		w := newWorld(t, random, false, make([]time.Duration, 2+seed%2)...)
		order := random.Perm(len(w.sites))
		earlier, later := w.sites[order[0]], w.sites[order[1]]
		earlier.crashDuring("earlier's", "shared")
		w.now = w.now.Add(time.Second)
		earlier.step()
		later.crashDuring("shared", "later's")
		for range 60 {
			w.now = w.now.Add(50 * time.Millisecond)
			w.sites[random.IntN(len(w.sites))].deliver(w.sites[random.IntN(len(w.sites))])
		}
		require.NoError(t, w.heal())
		for _, s := range w.sites {
			d := s.store.data
			require.Equal(t, []string{earlier.name, earlier.name, ""}, []string{d["earlier's"].text(), d["shared"].text(), d["later's"].text()}, "seed %d", seed)
		}
		w.close()
	}
}
