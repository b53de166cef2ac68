// Package receive copies a stream from a neighbour into this sidecar's log of it, from where it is applied.
package receive

import (
	"context"
	"fmt"
	"time"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/link"
	"github.com/outrigger/outrigger/internal/log"
	"github.com/outrigger/outrigger/internal/wire"
)

const (
	// Window is how far a log may run ahead of the store. Beyond it the subscription is not read, which stops its
	// sender and nothing else on the link.
	Window = 64 << 20

	windowCheck = 10 * time.Millisecond
)

// Stream subscribes at the end of the local log and appends what comes, until ctx ends or something fails.
func Stream(ctx context.Context, logs *log.Dir, from *link.Link, stream change.Stream) error {
	local, err := logs.Open(stream, change.Position{})
	if err != nil {
		return fmt.Errorf("open the local log: %w", err)
	}
	ch, err := from.Open(ctx, wire.KindSubscription)
	if err != nil {
		return err
	}
	defer ch.Close()
	if err := wire.WriteMessage(ch, wire.Subscription{Stream: stream, After: local.Tail(), Slots: wire.AllSlots}); err != nil {
		return fmt.Errorf("subscribe: %w", err)
	}
	batches, err := wire.NewBatchReader(ch)
	if err != nil {
		return err
	}
	defer batches.Close()

	for {
		if err := waitForRoom(ctx, local); err != nil {
			return err
		}
		blocks, err := batches.Next()
		if err != nil {
			return err
		}
		local.SetStale(batches.Stale)
		duplicates, err := local.Append(blocks)
		if err != nil {
			return fmt.Errorf("append to the local log: %w", err)
		}
		from.Counters.ChangesReceived.Add(wire.CountChanges(blocks)) // Append has checked them
		from.Counters.DuplicatesDropped.Add(uint64(duplicates))
	}
}

func waitForRoom(ctx context.Context, local *log.Log) error {
	for local.Unapplied() > Window {
		select {
		case <-time.After(windowCheck):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
