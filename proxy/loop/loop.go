// Package loop serves many sockets from one goroutine, so that their requests can
// be batched with no locks or hand-offs. It uses gnet's poller and not its engine,
// which cannot stop reading from a client that sends faster than the store takes.
package loop

import (
	"errors"
	"sync"
	"sync/atomic"

	gneterrors "github.com/panjf2000/gnet/v2/pkg/errors"
	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"github.com/panjf2000/gnet/v2/pkg/queue"
)

// A Loop runs handlers one at a time. Only Detach, Do and Stop are for other goroutines.
type Loop struct {
	poller  *netpoll.Poller
	sockets []*Socket // by descriptor
	pipes   atomic.Int64
	// piped has the connection behind each pair, by descriptor, from Detach until Add.
	piped sync.Map
}

// New returns a loop that is yet to Run.
func New() (*Loop, error) {
	poller, err := netpoll.OpenPoller()
	return &Loop{poller: poller}, err
}

// Run serves until Stop, and then closes every socket. The poller stays open, so
// that a late Do is harmless.
func (l *Loop) Run() error {
	err := l.poller.Polling(func(fd int, event netpoll.IOEvent, flags netpoll.IOFlags) error {
		if fd < len(l.sockets) && l.sockets[fd] != nil {
			l.sockets[fd].handle(event, flags)
		}
		return nil
	})
	for _, s := range l.sockets {
		if s != nil {
			s.Close()
		}
	}
	l.awaitPipes()
	if errors.Is(err, gneterrors.ErrEngineShutdown) {
		return nil
	}
	return err
}

func call(f any) error {
	f.(func())() //nolint:forcetypeassert // Do is the only caller
	return nil
}

// Do runs f on the loop, after the events that are waiting.
func (l *Loop) Do(f func()) {
	_ = l.poller.Trigger(queue.HighPriority, call, f) // fails only on a closed poller
}

// Stop makes Run return.
func (l *Loop) Stop() {
	_ = l.poller.Trigger(queue.HighPriority, func(any) error { return gneterrors.ErrEngineShutdown }, nil)
}
