package testbed

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// MeshOptions describe a mesh in which every site writes everything.
type MeshOptions struct {
	Binary string   // outrigger
	Dir    string   // takes the key, and a folder of data and logs for each site
	Sites  []string // see SiteNames
	Store  StoreOptions
	Flags  []string // further flags for every sidecar
	Relays bool     // put a Relay between each pair of sites; otherwise sidecars dial each other

	// Prepare, if set, is called for each site once its store is up and before its sidecar starts.
	// It may load the store, add flags, or change StoreURL and KeyFile.
	Prepare func(*Site) error
}

// A Site is one store and its sidecar.
type Site struct {
	Name    string
	Store   *Store
	Sidecar *Sidecar

	StoreURL string // the sidecar's --store
	KeyFile  string // the sidecar's --key-file
}

// A Mesh is a set of sites that replicate to each other.
type Mesh struct {
	Sites []*Site

	relays map[[2]*Site]*Relay // under both orders of the pair
}

// SiteNames returns names for n sites: east, west, asia, site4, ...
func SiteNames(n int) []string {
	names := []string{"east", "west", "asia"}
	for len(names) < n {
		names = append(names, fmt.Sprintf("site%d", len(names)+1))
	}
	return names[:n]
}

// StartMesh starts the stores, relays and sidecars, and waits until every sidecar is ready.
// The sidecars may not have found each other yet.
func StartMesh(ctx context.Context, opts MeshOptions) (*Mesh, error) {
	m := &Mesh{relays: map[[2]*Site]*Relay{}}
	if err := m.start(ctx, opts); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *Mesh) start(ctx context.Context, opts MeshOptions) error {
	keyFile := filepath.Join(opts.Dir, "mesh.key")
	for _, name := range opts.Sites {
		if err := m.addSite(ctx, name, keyFile, opts); err != nil {
			return err
		}
	}
	if err := WriteKey(opts.Binary, keyFile); err != nil {
		return err
	}
	for _, site := range m.Sites {
		if opts.Prepare != nil {
			if err := opts.Prepare(site); err != nil {
				return fmt.Errorf("prepare %s: %w", site.Name, err)
			}
		}
		site.Sidecar.AddFlags("--store", site.StoreURL, "--key-file", site.KeyFile, "--sites", strings.Join(opts.Sites, ","))
		site.Sidecar.AddFlags(slices.Concat(m.peerFlags(site), opts.Flags)...)
		if err := site.Sidecar.Launch(); err != nil {
			return err
		}
	}
	for _, site := range m.Sites {
		if err := site.Sidecar.WaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (m *Mesh) addSite(ctx context.Context, name, keyFile string, opts MeshOptions) error {
	dir := filepath.Join(opts.Dir, name)
	store, err := StartStore(ctx, name+" store", dir, opts.Store)
	if err != nil {
		return err
	}
	sidecar, err := NewSidecar(opts.Binary, name, dir, store)
	if err != nil {
		store.Close()
		return err
	}
	site := &Site{Name: name, Store: store, Sidecar: sidecar, StoreURL: store.URL(), KeyFile: keyFile}
	m.Sites = append(m.Sites, site)
	if !opts.Relays {
		return nil
	}
	for _, peer := range m.Peers(site) {
		relay, err := StartRelay(sidecar.MeshAddr, peer.Sidecar.MeshAddr)
		if err != nil {
			return err
		}
		m.relays[[2]*Site{site, peer}], m.relays[[2]*Site{peer, site}] = relay, relay
	}
	return nil
}

// peerFlags tell a sidecar where the others are. With relays it also needs --via, or it
// would dial the addresses that its peers advertise and bypass them.
func (m *Mesh) peerFlags(site *Site) []string {
	var flags, seeds []string
	for _, peer := range m.Peers(site) {
		addr := peer.Sidecar.MeshAddr
		if relay, ok := m.relays[[2]*Site{site, peer}]; ok {
			addr = relay.Via(addr)
			flags = append(flags, "--via", peer.Name+"="+addr)
		}
		seeds = append(seeds, addr)
	}
	if len(seeds) > 0 {
		flags = append(flags, "--join", strings.Join(seeds, ","))
	}
	return flags
}

// Peers are all sites but the given one.
func (m *Mesh) Peers(site *Site) []*Site {
	return slices.DeleteFunc(slices.Clone(m.Sites), func(s *Site) bool { return s == site })
}

// Stores are the sites' stores, in the order of Sites.
func (m *Mesh) Stores() []*Store {
	stores := make([]*Store, len(m.Sites))
	for i, site := range m.Sites {
		stores[i] = site.Store
	}
	return stores
}

// Relay is the network between two sites.
func (m *Mesh) Relay(a, b *Site) *Relay {
	relay, ok := m.relays[[2]*Site{a, b}]
	if !ok {
		panic(fmt.Sprintf("testbed: no relay between %s and %s: set MeshOptions.Relays", a.Name, b.Name))
	}
	return relay
}

// Relays lists each relay once.
func (m *Mesh) Relays() []*Relay {
	var relays []*Relay
	for i, a := range m.Sites {
		for _, b := range m.Sites[i+1:] {
			if relay, ok := m.relays[[2]*Site{a, b}]; ok {
				relays = append(relays, relay)
			}
		}
	}
	return relays
}

// Isolate cuts all of a site's links, with resets.
func (m *Mesh) Isolate(site *Site) {
	for _, peer := range m.Peers(site) {
		m.Relay(site, peer).Cut()
	}
}

// Heal ends every cut. Delays stay.
func (m *Mesh) Heal() {
	for _, relay := range m.Relays() {
		relay.Heal()
	}
}

// SetDelay sets the one-way delay of every link.
func (m *Mesh) SetDelay(d time.Duration) {
	for _, relay := range m.Relays() {
		relay.SetDelay(d)
	}
}

// Close kills every process and stops the relays. The directory stays.
func (m *Mesh) Close() {
	for _, site := range m.Sites {
		site.Sidecar.Close()
		site.Store.Close()
	}
	for _, relay := range m.Relays() {
		relay.Close()
	}
}
