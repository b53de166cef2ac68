package link

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	// idleCheck is how soon a dialer with nothing to do notices a lost link or a new address.
	idleCheck = 100 * time.Millisecond
	// reseedEvery paces a seed that led to a sidecar already linked: its name may lead elsewhere next time.
	reseedEvery = 5 * time.Second
)

// Learn takes the address of each site's other sidecar. A site that is left out keeps its last address, since
// gossip forgets members during a long partition. Our own does not: it is dialed only to expose a second sidecar.
func (h *Hub) Learn(advertised map[string]string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.advertised, h.hello.Site)
	maps.Copy(h.advertised, advertised)
}

// addressOf returns where a site is dialed, or "" if that is not known.
func (h *Hub) addressOf(site string) string {
	if via, ok := h.config.Via[site]; ok {
		return via
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.advertised[site]
}

// dialSite dials a site whenever it has an address and no link.
func (h *Hub) dialSite(ctx context.Context, site string) {
	for pace := newPace(); ctx.Err() == nil; {
		address := h.addressOf(site)
		if address == "" || h.linked(site) {
			pace.Reset()
			sleep(ctx, idleCheck)
			continue
		}
		_, err := h.dial(ctx, address)
		h.noteDial(ctx, problem{peer: site, cause: err, matters: func() bool { return site != h.hello.Site && !h.linked(site) }})
		sleep(ctx, pace.NextBackOff())
	}
}

// dialSeed dials a --join address whenever it might lead to a site that has no link. A seed that refused us is
// dialed in any case, which keeps the refusal in the status of both ends until it is mended.
func (h *Hub) dialSeed(ctx context.Context, seed string) {
	var (
		site   string // where it led last
		dialed time.Time
		err    error
	)
	ledToKnown := func() bool { return errors.Is(err, errSelf) || h.linked(site) }
	for pace := newPace(); ctx.Err() == nil; {
		if _, pinned := h.config.Via[site]; pinned {
			return
		}
		if !isRefusal(err) && (!h.seeking() || ledToKnown() && time.Since(dialed) < reseedEvery) {
			pace.Reset()
			sleep(ctx, idleCheck)
			continue
		}
		site, err = h.dial(ctx, seed)
		dialed = time.Now()
		h.noteDial(ctx, problem{peer: seed, cause: err, matters: h.seeking})
		sleep(ctx, pace.NextBackOff())
	}
}

// seeking reports whether a seed could help: some other site has neither a link nor a Via address.
func (h *Hub) seeking() bool {
	return slices.ContainsFunc(h.hello.Sites, func(site string) bool {
		_, pinned := h.config.Via[site]
		return site != h.hello.Site && !pinned && !h.linked(site)
	})
}

// dial tries to link with the sidecar at an address, and returns its site.
func (h *Hub) dial(ctx context.Context, address string) (string, error) {
	dialing, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn, err := h.config.Dial(dialing, address)
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	l, err := h.greet(meter(conn), true)
	if err != nil {
		_ = conn.Close()
		return "", err
	}
	if via, pinned := h.config.Via[l.Site]; pinned && via != address {
		return l.Site, conn.Close()
	}
	return l.Site, h.settle(l)
}

func (h *Hub) noteDial(ctx context.Context, outcome problem) {
	if outcome.cause == nil || errors.Is(outcome.cause, errSelf) || ctx.Err() != nil {
		h.problems.clear(outcome.peer)
	} else {
		h.problems.note(outcome)
	}
}

func newPace() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval:     50 * time.Millisecond,
		Multiplier:          2,
		RandomizationFactor: 0.25,
		MaxInterval:         time.Second,
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
