// Package gossip knows who is where, and by which route each stream reaches this site. Members come from
// memberlist and tell the hub whom to dial. Routes depend only on live links, so they never wait for memberlist.
package gossip

import (
	"context"
	"encoding/json"
	"fmt"
	stdlog "log"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"github.com/rs/zerolog"

	"github.com/outrigger/outrigger/internal/link"
	"github.com/outrigger/outrigger/internal/status"
)

const (
	rejoinEvery  = 5 * time.Second
	leaveTimeout = time.Second
)

// Members is this sidecar's part in memberlist.
type Members struct {
	list   *memberlist.Memberlist
	roster *roster
	leave  sync.Once
}

// StartMembers gossips over the hub's links, and has the hub dial the members that it learns of. Call it before the
// hub runs.
func StartMembers(hub *link.Hub, advertise string, logger zerolog.Logger) (*Members, error) {
	meta, err := json.Marshal(metadata{Site: hub.Site(), Address: advertise, Started: time.Now()})
	if err != nil {
		return nil, err
	}
	if len(meta) > memberlist.MetaMaxSize { // memberlist would panic
		return nil, fmt.Errorf("site %q and address %q are too long to gossip: %d bytes, of at most %d",
			hub.Site(), advertise, len(meta), memberlist.MetaMaxSize)
	}
	m := &Members{roster: &roster{hub: hub, logger: logger, address: advertise, members: map[string]status.Member{}}}

	config := memberlist.DefaultWANConfig()
	config.Name = hub.Node()
	config.RequireNodeNames = true
	config.Transport = newTransport(hub)
	config.DisableTcpPings = true // they would take the same link as the ping that failed
	config.Delegate = metadataDelegate(meta)
	config.Events = m.roster
	config.Logger = stdlog.New(debugWriter{logger}, "", 0)
	if m.list, err = memberlist.Create(config); err != nil {
		return nil, fmt.Errorf("start gossip: %w", err)
	}
	hub.OnLink(m.keepJoined)
	return m, nil
}

// keepJoined joins a linked peer whenever it is not a member. memberlist gives up on a member after some minutes of
// partition and never looks for it again; the hub does not give up, so its links are what heals membership.
func (m *Members) keepJoined(ctx context.Context, l *link.Link) {
	for tick := time.Tick(rejoinEvery); ; {
		if !m.roster.has(l.Node) {
			_, _ = m.list.Join([]string{l.Node + "/" + nowhere.String()}) // it logs a failure, and we try again
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

// List returns the live members by site, each site's oldest first.
func (m *Members) List() []status.Member { return m.roster.list() }

// Close says goodbye, so it belongs before the hub stops. Members that miss it notice within a minute or so.
func (m *Members) Close() error {
	m.leave.Do(func() { // a second Leave would panic
		if len(m.roster.hub.Links()) > 0 {
			_ = m.list.Leave(leaveTimeout)
		}
	})
	return m.list.Shutdown()
}

// metadata is what a member says of itself.
type metadata struct {
	Site    string    `json:"site"`
	Address string    `json:"address"`
	Started time.Time `json:"started"`
}

// metadataDelegate is a memberlist.Delegate that has metadata and gossips nothing else.
type metadataDelegate []byte

func (d metadataDelegate) NodeMeta(int) []byte           { return d }
func (metadataDelegate) NotifyMsg([]byte)                {}
func (metadataDelegate) GetBroadcasts(int, int) [][]byte { return nil }
func (metadataDelegate) LocalState(bool) []byte          { return nil }
func (metadataDelegate) MergeRemoteState([]byte, bool)   {}

// debugWriter demotes memberlist's log. What it calls errors are the echoes of a lost link, which the hub reports.
type debugWriter struct{ logger zerolog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.logger.Debug().Msg(strings.TrimSpace(string(line)))
	return len(line), nil
}
