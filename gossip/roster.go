package gossip

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/memberlist"
	"github.com/rs/zerolog"

	"github.com/outrigger/outrigger/internal/link"
	"github.com/outrigger/outrigger/internal/status"
)

// roster follows memberlist's events. They arrive under memberlist's lock, so it never calls memberlist or waits.
type roster struct {
	hub     *link.Hub
	logger  zerolog.Logger
	address string // our own

	mu      sync.Mutex
	members map[string]status.Member // by node
}

func (r *roster) NotifyJoin(node *memberlist.Node) {
	var meta metadata
	if err := json.Unmarshal(node.Meta, &meta); err != nil {
		r.logger.Warn().Str("node", node.Name).Err(err).Msg("member has unreadable metadata")
		return
	}
	r.mu.Lock()
	r.members[node.Name] = status.Member{Node: node.Name, Site: meta.Site, Address: meta.Address, Started: meta.Started}
	r.mu.Unlock()
	r.logger.Info().Str("node", node.Name).Str("address", meta.Address).Msg("member joined")
	r.tellHub()
}

func (r *roster) NotifyUpdate(node *memberlist.Node) { r.NotifyJoin(node) }

func (r *roster) NotifyLeave(node *memberlist.Node) {
	r.mu.Lock()
	delete(r.members, node.Name)
	r.mu.Unlock()
	r.logger.Info().Str("node", node.Name).Msg("member left")
	r.tellHub()
}

// tellHub passes on the address of each site's newest member. A crashed one stays a member for a minute or so.
func (r *roster) tellHub() {
	advertised := map[string]string{}
	for _, member := range r.list() {
		if self := member.Site == r.hub.Site() && member.Address == r.address; !self { // or a former self
			advertised[member.Site] = member.Address
		}
	}
	r.hub.Learn(advertised)
}

func (r *roster) has(node string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, ok := r.members[node]
	return ok
}

func (r *roster) list() []status.Member {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.members), func(a, b status.Member) int {
		return cmp.Or(cmp.Compare(a.Site, b.Site), a.Started.Compare(b.Started))
	})
}
