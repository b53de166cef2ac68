package link

import (
	"time"

	"github.com/outrigger/outrigger/internal/status"
)

// Status describes the link to each other site, up or not.
func (h *Hub) Status() []status.Link {
	live := h.Links()
	links := []status.Link{}
	for _, site := range h.hello.Sites {
		if site == h.hello.Site {
			continue
		}
		counters := h.counters[site]
		entry := status.Link{
			Site:              site,
			BytesSent:         counters.bytesSent.Load(),
			BytesReceived:     counters.bytesReceived.Load(),
			ChangesSent:       counters.ChangesSent.Load(),
			ChangesReceived:   counters.ChangesReceived.Load(),
			DuplicatesDropped: counters.DuplicatesDropped.Load(),
		}
		for _, l := range live {
			if l.Site == site {
				entry.Up, entry.Address, entry.Since = true, l.conn.RemoteAddr().String(), l.Since
			}
		}
		links = append(links, entry)
	}
	return links
}

// Problems lists what keeps peers from linking now, in no order.
func (h *Hub) Problems() []status.LinkProblem {
	list := h.problems.list()
	seen := map[string]bool{}
	for _, l := range h.Links() {
		// A restarted sidecar has two links for a moment, until the old one is found dead.
		if seen[l.Site] && time.Since(l.Since) > 2*deadAfter {
			list = append(list, status.LinkProblem{Peer: l.Site, Cause: secondSidecar(l.Site).Error()})
		}
		seen[l.Site] = true
	}
	return list
}
