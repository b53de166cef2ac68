package chaos

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/outrigger/outrigger/bench/testbed"
)

const auditPause = 5 * time.Millisecond

// An auditor reads the stores directly while the load runs, looking for half a transfer.
// After a crash keys are settled one by one, so it judges only generations that no process
// fault has touched. Network and client faults are no excuse.
type auditor struct {
	began     time.Time
	calmSince atomic.Int64 // a time.Duration from began

	mu       sync.Mutex
	readings int
	found    problems
}

// excuse covers a process fault, until the returned function is called.
func (a *auditor) excuse() (end func()) {
	a.calmSince.Store(math.MaxInt64)
	return func() { a.calmSince.Store(int64(time.Since(a.began))) }
}

// watch reads one store until ctx ends. Faults make reads fail all the time.
func (a *auditor) watch(ctx context.Context, store *testbed.Store) {
	for turn := 0; testbed.Sleep(ctx, auditPause) == nil; turn++ {
		// The generation before this one may still be arriving from other sites.
		if g := generationSince(a.began) - turn%2; a.calmFor(g) {
			a.read(ctx, store, g)
		}
	}
}

func (a *auditor) calmFor(g int) bool {
	return a.calmSince.Load() <= int64(time.Duration(g)*generation)
}

func (a *auditor) read(ctx context.Context, store *testbed.Store, g int) {
	snapshot := store.Client.TxPipeline()
	receipts, balances := snapshot.HGetAll(ctx, receiptsKey(g)), map[string]*redis.StringCmd{}
	for i := range balancesInUse {
		balances[balanceKey(g, i)] = snapshot.Get(ctx, balanceKey(g, i))
	}
	if _, err := snapshot.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) || !a.calmFor(g) {
		return
	}
	err := audit(g, receipts.Val(), func(key string) string { return balances[key].Val() })

	a.mu.Lock()
	defer a.mu.Unlock()
	a.readings++
	if err != nil {
		a.found.add("%s, at %.3fs: %v", store.Name, time.Since(a.began).Seconds(), err)
	}
}

// result returns how many readings were judged, and an error if one showed half a transfer.
func (a *auditor) result() (readings int, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.readings, a.found.err()
}

// showHalfTransfer takes from a balance and gives back a little later, until the auditor has seen it.
func showHalfTransfer(ctx context.Context, stores []*testbed.Store, a *auditor) error {
	return testbed.Until(ctx, func() error {
		key := balanceKey(generationSince(a.began), 0)
		err := errors.Join(
			runDirectly(ctx, stores, 0, []string{"DECR", key}),
			testbed.Sleep(ctx, 10*auditPause),
			runDirectly(ctx, stores, 0, []string{"INCR", key}),
		)
		if err != nil {
			return testbed.GiveUp(err)
		}
		if _, seen := a.result(); seen == nil {
			return errors.New("the auditor has not seen the planted half of a transfer")
		}
		return nil
	})
}
