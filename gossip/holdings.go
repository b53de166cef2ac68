package gossip

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/outrigger/outrigger/internal/link"
	"github.com/outrigger/outrigger/internal/wire"
)

const (
	// A new stream is announced within lookEvery. Mere progress can wait, since it only matters for a detour.
	lookEvery     = 100 * time.Millisecond
	announceEvery = time.Second
)

// announce keeps a neighbour told of what this sidecar holds.
func (r *Router) announce(ctx context.Context, l *link.Link) {
	ch, err := l.Open(ctx, wire.KindHoldings)
	if err != nil {
		return
	}
	defer ch.Close()
	var (
		told   wire.Holdings
		toldAt time.Time
	)
	for tick := time.Tick(lookEvery); ; {
		held := r.holdings()
		sameStreams := slices.EqualFunc(held, told, func(a, b wire.Holding) bool { return a.Stream == b.Stream })
		if !sameStreams || time.Since(toldAt) >= announceEvery && !slices.Equal(held, told) {
			if wire.WriteMessage(ch, held) != nil {
				return
			}
			told, toldAt = held, time.Now()
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

func (r *Router) holdings() wire.Holdings {
	var held wire.Holdings
	for _, l := range r.logs.Logs() {
		held = append(held, wire.Holding{Stream: l.Stream(), First: l.First(), Tail: l.Tail(), Origin: l.Stream() == r.own})
	}
	return held
}

// listen keeps what a neighbour holds, for as long as its link lasts.
func (r *Router) listen(_ context.Context, l *link.Link, ch net.Conn) {
	defer r.update(func() { delete(r.neighbours, l) })
	for {
		held, err := wire.ReadMessage[wire.Holdings](ch)
		if err != nil {
			return
		}
		r.update(func() { r.neighbours[l] = held })
	}
}
