package gossip

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/link"
	"github.com/outrigger/outrigger/internal/log"
	"github.com/outrigger/outrigger/internal/status"
	"github.com/outrigger/outrigger/internal/wire"
)

const (
	rerouteEvery = 250 * time.Millisecond
	// A neighbour whose subscription failed is passed over for retryAfter. The failure stays in the status for
	// longer, so that one which recurs is never out of sight.
	retryAfter  = 2 * time.Second
	failureLife = 10 * time.Second
)

// Fetch copies a stream from a neighbour into logs. It returns only when ctx ends or it fails.
type Fetch func(ctx context.Context, logs *log.Dir, from *link.Link, stream change.Stream) error

// Router keeps one Fetch running for each stream that has a route.
type Router struct {
	hub    *link.Hub
	logs   *log.Dir
	own    change.Stream
	fetch  Fetch
	logger zerolog.Logger
	wake   chan struct{} // holds one wake-up, which stands for any number
	tasks  sync.WaitGroup

	mu         sync.Mutex
	neighbours map[*link.Link]wire.Holdings
	fetching   map[change.Stream]*fetching
	failures   map[source]failure
	trimmed    map[source]bool // offers that begin after our copy ends
}

type fetching struct {
	route route
	from  *link.Link
	stop  context.CancelFunc
}

type source struct {
	stream change.Stream
	from   *link.Link
}

type failure struct {
	cause error
	at    time.Time
}

// NewRouter routes every stream but own, the one that this sidecar writes. Call it before the hub runs.
func NewRouter(hub *link.Hub, logs *log.Dir, own change.Stream, fetch Fetch, logger zerolog.Logger) *Router {
	r := &Router{
		hub: hub, logs: logs, own: own, fetch: fetch, logger: logger,
		wake:       make(chan struct{}, 1),
		neighbours: map[*link.Link]wire.Holdings{},
		fetching:   map[change.Stream]*fetching{},
		failures:   map[source]failure{},
	}
	hub.OnLink(r.announce)
	hub.Handle(wire.KindHoldings, r.listen)
	return r
}

// Run routes until ctx ends, and returns once every Fetch has.
func (r *Router) Run(ctx context.Context) {
	defer r.tasks.Wait()
	for tick := time.Tick(rerouteEvery); ; {
		select {
		case <-tick:
		case <-r.wake:
		case <-ctx.Done():
			return
		}
		r.reroute(ctx)
	}
}

// update changes what routes are chosen from, and has them chosen again.
func (r *Router) update(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *Router) reroute(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.failures, func(s source, f failure) bool { return s.from.Down() || time.Since(f.at) > failureLife })
	for stream, offers := range r.gatherOffers() {
		var current route
		f := r.fetching[stream]
		if f != nil {
			current = f.route
		}
		next := choose(time.Now(), r.have(stream), current, offers)
		from := r.hub.Link(next.node)
		if f != nil && f.from == from {
			f.route = next
			continue
		}
		if f != nil {
			f.stop()
			delete(r.fetching, stream)
		}
		if from != nil {
			r.start(ctx, source{stream, from}, next)
		}
	}
}

// gatherOffers has an entry for each stream that is on offer or being fetched. Newer links come later, so a restarted
// sidecar wins over its former self, whose link may not have been found dead yet.
func (r *Router) gatherOffers() map[change.Stream][]offer {
	offers := map[change.Stream][]offer{}
	for stream := range r.fetching {
		offers[stream] = nil
	}
	trimmed := map[source]bool{}
	for _, l := range r.hub.Links() {
		for _, held := range r.neighbours[l] {
			if held.Stream == r.own || l.Down() {
				continue
			}
			s := source{held.Stream, l}
			o := offer{node: l.Node, origin: held.Origin, first: held.First.Time, tail: held.Tail.Time}
			if !o.reaches(r.have(held.Stream)) {
				if trimmed[s] = true; !r.trimmed[s] {
					r.warn(s, log.ErrTrimmed)
				}
			}
			if time.Since(r.failures[s].at) >= retryAfter {
				offers[held.Stream] = append(offers[held.Stream], o)
			}
		}
	}
	r.trimmed = trimmed
	return offers
}

func (r *Router) have(stream change.Stream) clock.Time {
	if local := r.logs.Lookup(stream); local != nil {
		return local.Tail().Time
	}
	return 0
}

func (r *Router) start(ctx context.Context, s source, chosen route) {
	ctx, stop := context.WithCancel(ctx)
	f := &fetching{route: chosen, from: s.from, stop: stop}
	r.fetching[s.stream] = f
	if _, retry := r.failures[s]; !retry {
		r.logger.Info().Stringer("stream", s.stream).Str("from", s.from.Site).Msg("route chosen")
	}
	r.tasks.Go(func() {
		defer stop()
		err := r.fetch(ctx, r.logs, s.from, s.stream)
		r.update(func() {
			if r.fetching[s.stream] == f {
				delete(r.fetching, s.stream)
			}
			if ctx.Err() != nil || s.from.Down() {
				return
			}
			if _, again := r.failures[s]; !again {
				r.warn(s, err)
			}
			r.failures[s] = failure{err, time.Now()}
		})
	})
}

func (r *Router) warn(s source, cause error) {
	r.logger.Warn().Stringer("stream", s.stream).Str("from", s.from.Site).Err(cause).Msg("cannot fetch")
}

// Routes returns the present routes, ordered by stream.
func (r *Router) Routes() []status.Route {
	r.mu.Lock()
	defer r.mu.Unlock()
	routes := []status.Route{}
	for _, s := range slices.SortedFunc(maps.Keys(r.fetching), change.Stream.Compare) {
		routes = append(routes, status.Route{Replication: s.Replication, Site: s.Site, Epoch: s.Epoch, From: r.fetching[s].from.Site})
	}
	return routes
}

// Problems lists the neighbours that cannot supply a stream, in no order.
func (r *Router) Problems() []status.LinkProblem {
	r.mu.Lock()
	defer r.mu.Unlock()
	causes := map[source]error{}
	for s, f := range r.failures {
		causes[s] = f.cause
	}
	for s := range r.trimmed {
		causes[s] = log.ErrTrimmed
	}
	var problems []status.LinkProblem
	for s, cause := range causes {
		problems = append(problems, status.LinkProblem{Peer: s.from.Site, Cause: fmt.Sprintf("cannot fetch %s: %v", s.stream, cause)})
	}
	return problems
}
