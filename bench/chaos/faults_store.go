package chaos

import (
	"context"
	"errors"

	"github.com/outrigger/outrigger/bench/testbed"
)

// tellStore runs a command directly at the store, under a surge.
func (s strike) tellStore(ctx context.Context, command ...string) (err error) {
	s.underSurge(func() { err = runDirectly(ctx, []*testbed.Store{s.site.Store}, 0, command) })
	return err
}

// tellStoreTwice strikes again while the sidecar may still be recovering from the first time.
func (s strike) tellStoreTwice(ctx context.Context, command ...string) error {
	return errors.Join(s.tellStore(ctx, command...), testbed.Sleep(ctx, s.hold), s.tellStore(ctx, command...))
}

func killConnections(ctx context.Context, s strike) error {
	return s.tellStoreTwice(ctx, "CLIENT", "KILL", "TYPE", "normal")
}

func flushScripts(ctx context.Context, s strike) error {
	return s.tellStoreTwice(ctx, "SCRIPT", "FLUSH")
}

// exhaustMemory makes the store refuse whatever would grow it. Its policy is noeviction.
func exhaustMemory(ctx context.Context, s strike) error {
	if err := s.tellStore(ctx, "CONFIG", "SET", "maxmemory", "1"); err != nil {
		return err
	}
	if err := testbed.Sleep(ctx, s.hold); err != nil {
		return err
	}
	return s.tellStore(ctx, "CONFIG", "SET", "maxmemory", "0")
}
