package testbed

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Until polls check until it returns nil. If ctx ends first, the error says what check last found.
func Until(ctx context.Context, check func() error) error {
	pace := &backoff.ExponentialBackOff{InitialInterval: time.Millisecond, Multiplier: 1.5, MaxInterval: 100 * time.Millisecond}
	var finding error
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := check()
		if finding == nil || !expired(ctx) { // a check that the deadline cut short found nothing
			finding = err
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pace), backoff.WithMaxElapsedTime(0))
	if err != nil && ctx.Err() != nil && !errors.Is(finding, ctx.Err()) {
		return fmt.Errorf("%w: %w", ctx.Err(), finding)
	}
	return err
}

// expired also covers the moment when a socket has met ctx's deadline and ctx's own timer has not.
func expired(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(deadline)
}

// GiveUp wraps an error that makes Until stop polling.
func GiveUp(err error) error { return backoff.Permanent(err) }

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// WaitEqual waits until the stores hold the same data, and returns it. Writes may still be on their way.
func WaitEqual(ctx context.Context, stores ...*Store) (Dump, error) {
	return WaitQuiet(ctx, 0, stores...)
}

// WaitQuiet waits until the stores hold the same data and it has not changed for the quiet period.
func WaitQuiet(ctx context.Context, quiet time.Duration, stores ...*Store) (Dump, error) {
	return WaitQuietIn(ctx, func(d Dump) Dump { return d }, quiet, stores...)
}

// WaitQuietIn is WaitQuiet for a view of the data, which leaves out what the stores need not agree on.
func WaitQuietIn(ctx context.Context, view func(Dump) Dump, quiet time.Duration, stores ...*Store) (Dump, error) {
	var agreed Dump
	var since time.Time
	err := Until(ctx, func() error {
		dump, err := commonDump(ctx, view, stores)
		if err != nil {
			agreed = nil
			return err
		}
		if agreed == nil || len(agreed.Diff(dump)) > 0 {
			agreed, since = dump, time.Now()
		}
		if time.Since(since) < quiet {
			return errors.New("the stores are equal but still changing")
		}
		return nil
	})
	return agreed, err
}

func commonDump(ctx context.Context, view func(Dump) Dump, stores []*Store) (Dump, error) {
	var first Dump
	for i, store := range stores {
		dump, err := store.Dump(ctx)
		if err != nil {
			return nil, err
		}
		if dump = view(dump); i == 0 {
			first = dump
		} else if diff := first.Diff(dump); len(diff) > 0 {
			return nil, fmt.Errorf("%s and %s: %s", stores[0].Name, store.Name, diff)
		}
	}
	return first, nil
}
