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
// systems that it measures. No value is sent twice in a round, which would be a gift to compression.
type load struct {
	Row      // with Writes as built
	clients  []client
	workload workload
}

// A client is one connection's share of a load.
type client struct {
	batches [][]byte // of Pipeline writes each
	start   func()   // if set, forgets the last round
	handle  func(resp.Reply) error
}

// buildLoad rounds writes to a whole number of batches for each client. It always builds the same commands.
func buildLoad(row Row, writes, keys int) *load {
	l := &load{Row: row, workload: row.newWorkload()}
	writers := row.Clients
	qs, consumed := l.workload.(queues)
	if consumed {
		writers -= len(qs)
	}
	for i := range writers {
		l.addWriter(i, max(1, writes/(row.Clients*row.Pipeline)), keys)
	}
	l.clients = append(l.clients, qs.consumers(row.Pipeline)...)
	l.Writes = 0
	for _, c := range l.clients {
		l.Writes += len(c.batches) * row.Pipeline
	}
	return l
}

func (l *load) addWriter(number, batches, keys int) {
	c := client{handle: resp.Reply.Err}
	w := write{client: number, random: rand.New(rand.NewPCG(1, uint64(number)))}
	var scratch []byte
	for range batches {
		scratch = scratch[:0]
		for range l.Pipeline {
			w.user = w.random.IntN(keys)
			scratch = l.workload.appendWrite(scratch, w)
			w.index++
		}
		c.batches = append(c.batches, slices.Clone(scratch))
	}
	l.clients = append(l.clients, c)
}

// send runs all clients to their end. An error reply fails the round.
func (l *load) send(ctx context.Context, addr string) error {
	clients, ctx := errgroup.WithContext(ctx)
	for _, c := range l.clients {
		clients.Go(func() error { return l.runClient(ctx, addr, c) })
	}
	return clients.Wait()
}

func (l *load) runClient(ctx context.Context, addr string, c client) error {
	pipeline, err := testbed.DialPipeline(ctx, addr)
	if err != nil {
		return err
	}
	defer pipeline.Close()
	if c.start != nil {
		c.start()
	}
	if l.script != "" {
		err = pipeline.Exchange(resp.AppendCommand(nil, "SCRIPT", "LOAD", l.script), 1, resp.Reply.Err)
	}
	for i := 0; i < len(c.batches) && err == nil; i++ {
		err = pipeline.Exchange(c.batches[i], l.Pipeline*max(1, l.commandsPerWrite), c.handle)
	}
	return err
}

// check judges a store that should hold the whole load and nothing else. It empties the dump.
func (l *load) check(dump testbed.Dump) error {
	if err := l.workload.check(dump); err != nil {
		return err
	}
	for key := range dump {
		return fmt.Errorf("it holds %d keys that were never written, such as %s", len(dump), key)
	}
	return nil
}
