// Package ship serves logs to other sites: this sidecar's own stream, and its copies of other streams alike.
package ship

import (
	"context"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/link"
	"github.com/outrigger/outrigger/internal/log"
	"github.com/outrigger/outrigger/internal/wire"
)

// batchEvery is the least time between two sends. A change after a quiet spell leaves at once. Under load, changes
// gather for this long: they compress better, and both ends wake once for all of them.
const batchEvery = 5 * time.Millisecond

// Handler serves the subscriptions to a directory's logs.
func Handler(logs *log.Dir) link.Handler {
	return func(ctx context.Context, l *link.Link, ch net.Conn) {
		request, err := wire.ReadMessage[wire.Subscription](ch)
		if err != nil {
			return
		}
		out, err := wire.NewBatchWriter(ch)
		if err != nil {
			return
		}
		// The subscriber says nothing more, so the read ends when it leaves. The close interrupts a write to it.
		ctx, left := context.WithCancel(ctx)
		defer left()
		go func() {
			_, _ = io.Copy(io.Discard, ch)
			left()
			_ = ch.Close()
		}()
		// The subscriber's site is the one that goes without, so it is the one that reports the cause.
		_ = out.Stop(serve(ctx, logs, request, out, l.Counters))
	}
}

// serve sends batches until it cannot, and returns why. A subscriber that does not read blocks the write, and the
// backlog stays in the log.
func serve(ctx context.Context, logs *log.Dir, request wire.Subscription, out *wire.BatchWriter, counters *link.Counters) error {
	if request.Slots != wire.AllSlots {
		return fmt.Errorf("slots %d to %d were asked for, but only whole streams are served", request.Slots.First, request.Slots.Last)
	}
	source := logs.Lookup(request.Stream)
	if source == nil {
		return fmt.Errorf("it has no log of stream %s", request.Stream)
	}
	reader := source.Reader(request.After.Time)
	// What was logged before the subscriber came is a backlog, and so is what this site itself got late.
	backlog, told := source.Tail().Time, clock.Time(0)
	for {
		select {
		case <-source.Grown(reader.After()):
		case <-ctx.Done():
			return ctx.Err()
		}
		began := time.Now()
		for tail := source.Tail(); reader.After() < tail.Time; {
			blocks, err := reader.Next(wire.BatchSize)
			if err != nil {
				return err
			}
			if stale := max(backlog, source.LiveAfter()); stale > told {
				if told, err = stale, out.Stale(stale); err != nil {
					return err
				}
			}
			counters.ChangesSent.Add(wire.CountChanges(blocks))
			if err := out.Write(blocks); err != nil {
				return err
			}
		}
		if err := out.Flush(); err != nil {
			return err
		}
		time.Sleep(batchEvery - time.Since(began))
	}
}
