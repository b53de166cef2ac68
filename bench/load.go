package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/internal/resp"
)

// A load is every command of a round, encoded beforehand: the generator shares its cores with the
// systems that it measures. No buffer is sent twice in a round, which would be a gift to compression.
type load struct {
	Row                 // with Writes as built
	batches  [][][]byte // for each client, its batches of Pipeline commands
	keys     map[string]struct{}
	workload workload
}

// buildLoad rounds writes to a whole number of batches for each client. It always builds the same commands.
func buildLoad(row Row, writes, keys int) *load {
	l := &load{Row: row, keys: map[string]struct{}{}, workload: row.newWorkload()}
	batchesEach := max(1, writes/(row.Clients*row.Pipeline))
	l.Writes = batchesEach * row.Clients * row.Pipeline
	var scratch []byte
	for client := range row.Clients {
		w := write{client: client, random: rand.New(rand.NewPCG(1, uint64(client)))}
		batches := make([][]byte, batchesEach)
		for i := range batches {
			scratch = scratch[:0]
			for range row.Pipeline {
				w.key = fmt.Sprintf("user:%07d", w.random.IntN(keys))
				l.keys[w.key] = struct{}{}
				scratch = l.workload.appendWrite(scratch, w)
				w.index++
			}
			batches[i] = slices.Clone(scratch)
		}
		l.batches = append(l.batches, batches)
	}
	return l
}

// send runs all clients to their end. An error reply fails the round.
func (l *load) send(ctx context.Context, addr string) error {
	clients, ctx := errgroup.WithContext(ctx)
	for _, batches := range l.batches {
		clients.Go(func() error {
			pipeline, err := testbed.DialPipeline(ctx, addr)
			if err != nil {
				return err
			}
			defer pipeline.Close()
			for _, batch := range batches {
				if err := pipeline.Exchange(batch, l.Pipeline, resp.Reply.Err); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return clients.Wait()
}

// check judges a store that should hold the whole load and nothing else.
func (l *load) check(dump testbed.Dump) error {
	for key := range l.keys {
		if err := l.workload.check(key, dump.Get(key)); err != nil {
			return err
		}
	}
	if len(dump) != len(l.keys) {
		return fmt.Errorf("it holds %d keys, and %d were written", len(dump), len(l.keys))
	}
	return nil
}
