package link

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/outrigger/outrigger/internal/wire"
)

// Config describes a sidecar's end of its links.
type Config struct {
	Site  string
	Sites []string // all of them, Site included
	Key   Key
	Join  []string          // addresses to dial while some site has no link
	Via   map[string]string // site to the only address at which it is dialed

	Listener net.Listener // the mesh port, which Run closes
	Dial     func(ctx context.Context, address string) (net.Conn, error)
	Logger   zerolog.Logger
}

// Handler serves a channel that the peer opened. The channel is closed when it returns; ctx ends with the link.
type Handler func(ctx context.Context, l *Link, ch net.Conn)

// Hub keeps a link to every other sidecar that it can reach or be reached by.
type Hub struct {
	config   Config
	hello    wire.Hello
	tls      *tls.Config
	counters map[string]*Counters // by site
	problems *problems
	handlers map[wire.Kind]Handler
	onLink   []func(context.Context, *Link)
	ctx      context.Context // Run's; every link ends with it
	tasks    sync.WaitGroup

	mu         sync.Mutex
	links      map[string]*Link  // by node
	claimed    map[string]bool   // nodes whose link is being started
	advertised map[string]string // by site
	strangers  []*meteredConn    // accepted and not yet authenticated, oldest first
}

// NewHub prepares a hub under a node name that no earlier start has used.
func NewHub(config Config) (*Hub, error) {
	if !slices.Contains(config.Sites, config.Site) {
		return nil, fmt.Errorf("site %q is not one of the sites %v", config.Site, config.Sites)
	}
	secure, err := tlsConfig(config.Key)
	if err != nil {
		return nil, err
	}
	h := &Hub{
		config: config,
		hello: wire.Hello{
			Version: wire.Version,
			Site:    config.Site,
			Node:    config.Site + "-" + strings.ToLower(rand.Text()[:10]),
			Sites:   slices.Compact(slices.Sorted(slices.Values(config.Sites))),
		},
		tls:        secure,
		counters:   map[string]*Counters{},
		problems:   newProblems(config.Logger),
		handlers:   map[wire.Kind]Handler{wire.KindHeartbeat: discardHeartbeats},
		links:      map[string]*Link{},
		claimed:    map[string]bool{},
		advertised: map[string]string{},
	}
	for _, site := range config.Sites {
		h.counters[site] = new(Counters)
	}
	return h, nil
}

// Site returns this sidecar's site.
func (h *Hub) Site() string { return h.hello.Site }

// Node returns this sidecar's name.
func (h *Hub) Node() string { return h.hello.Node }

// Handle sets what serves the channels of one kind. Call it before Run.
func (h *Hub) Handle(kind wire.Kind, handler Handler) { h.handlers[kind] = handler }

// OnLink runs task in a goroutine of its own for each new link; ctx ends with the link. Call it before Run.
func (h *Hub) OnLink(task func(ctx context.Context, l *Link)) { h.onLink = append(h.onLink, task) }

// Run accepts and dials until ctx ends. It returns once every link is closed and every handler and task has returned.
func (h *Hub) Run(ctx context.Context) {
	h.ctx = ctx
	h.tasks.Go(func() { h.accept(ctx) })
	for _, site := range h.hello.Sites {
		h.tasks.Go(func() { h.dialSite(ctx, site) })
	}
	for _, seed := range h.config.Join {
		h.tasks.Go(func() { h.dialSeed(ctx, seed) })
	}
	<-ctx.Done()
	_ = h.config.Listener.Close()
	h.tasks.Wait()
}

// Links returns the live links, oldest first.
func (h *Hub) Links() []*Link {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.SortedFunc(maps.Values(h.links), func(a, b *Link) int { return a.Since.Compare(b.Since) })
}

// Link returns the live link to a node, or nil.
func (h *Hub) Link(node string) *Link {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.links[node]
}

func (h *Hub) linked(site string) bool {
	return slices.ContainsFunc(h.Links(), func(l *Link) bool { return l.Site == site })
}

// start puts a settled connection to work.
func (h *Hub) start(l *Link) error {
	l.Since, l.Counters = time.Now(), h.counters[l.Site]
	l.conn.chargeTo(l.Counters)
	if err := l.multiplex(); err != nil {
		return err
	}
	life, end := context.WithCancelCause(h.ctx)
	l.end = end
	// Tasks are stopped only after the connection is closed, so that the peer sees a link end and not channels fail.
	ctx, stopTasks := context.WithCancel(context.Background())

	h.mu.Lock()
	if stale := h.links[l.Node]; stale != nil {
		stale.end(errors.New("the peer replaced it"))
	}
	h.links[l.Node] = l
	h.mu.Unlock()
	h.config.Logger.Info().Str("peer", l.Site).Str("node", l.Node).Stringer("address", l.conn.RemoteAddr()).Msg("link up")

	h.tasks.Go(func() { l.beat(ctx) })
	h.tasks.Go(func() { l.watch(ctx) })
	h.tasks.Go(func() { h.serveChannels(ctx, l) })
	for _, task := range h.onLink {
		h.tasks.Go(func() { task(ctx, l) })
	}
	h.tasks.Go(func() {
		defer stopTasks()
		<-life.Done()
		h.remove(l, context.Cause(life))
	})
	return nil
}

func (h *Hub) remove(l *Link, cause error) {
	h.mu.Lock()
	if h.links[l.Node] == l {
		delete(h.links, l.Node)
	}
	h.mu.Unlock()
	_ = l.session.Close()
	if h.ctx.Err() == nil {
		h.config.Logger.Warn().Str("peer", l.Site).Str("node", l.Node).Err(cause).Msg("link down")
	}
}

// serveChannels starts a handler for each channel. yamux resets those beyond 1,000 open at once.
func (h *Hub) serveChannels(ctx context.Context, l *Link) {
	for {
		ch, err := l.session.AcceptStream()
		if err != nil {
			l.end(fmt.Errorf("connection lost: %w", err))
			return
		}
		h.tasks.Go(func() {
			defer ch.Close()
			var kind [1]byte
			if _, err := io.ReadFull(ch, kind[:]); err != nil {
				return
			}
			if handler := h.handlers[wire.Kind(kind[0])]; handler != nil {
				handler(ctx, l, ch)
			}
		})
	}
}
