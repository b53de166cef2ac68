// Package status defines what a sidecar reports about itself: the JSON of /v1/status, which `outrigger status`
// prints and the harnesses read.
package status

import "time"

// Report is one sidecar's view of the mesh at one moment.
type Report struct {
	Site    string `json:"site"`
	Version string `json:"version"`
	Store   Store  `json:"store"`
	Mesh
	Replications []Replication `json:"replications"`
}

// Store describes the store beside the sidecar.
type Store struct {
	Address string `json:"address"` // never with credentials
	Product string `json:"product"`
	Version string `json:"version"`
	Problem string `json:"problem,omitempty"`
}

// Mesh is the part of a report that the links, gossip and routes supply.
type Mesh struct {
	Members      []Member      `json:"members"`
	Links        []Link        `json:"links"`
	LinkProblems []LinkProblem `json:"link_problems"`
	Routes       []Route       `json:"routes"`
}

// Member is a sidecar that gossip believes to be alive. The reporting sidecar is one.
type Member struct {
	Node    string    `json:"node"` // new at each start
	Site    string    `json:"site"`
	Address string    `json:"address"` // as advertised
	Started time.Time `json:"started"`
}

// Link is the connection to one other site. Its counters run from the sidecar's start, across reconnections.
type Link struct {
	Site    string    `json:"site"`
	Up      bool      `json:"up"`
	Address string    `json:"address,omitempty"` // the far end of the connection
	Since   time.Time `json:"since,omitzero"`    // when it came up

	BytesSent         uint64 `json:"bytes_sent"` // on the wire, TLS included
	BytesReceived     uint64 `json:"bytes_received"`
	ChangesSent       uint64 `json:"changes_sent"`
	ChangesReceived   uint64 `json:"changes_received"`
	DuplicatesDropped uint64 `json:"duplicates_dropped"` // received changes that this site already held
}

// LinkProblem is a present reason why a peer cannot be linked, or a stream cannot be fetched from it.
type LinkProblem struct {
	Peer  string `json:"peer"` // its site where that is known, else its address
	Cause string `json:"cause"`
}

// Route says from which neighbour this site takes a stream.
type Route struct {
	Replication string `json:"replication"`
	Site        string `json:"site"` // that wrote the stream
	Epoch       uint64 `json:"epoch"`
	From        string `json:"from"` // the neighbour's site
}

// Replication is the health of one replication.
type Replication struct {
	Name      string `json:"name"`
	Sites     []Site `json:"sites"` // all but the reporting one
	Conflicts uint64 `json:"conflicts"`
	Unsettled int    `json:"unsettled"` // keys waiting to settle
	LogBytes  int64  `json:"log_bytes"`
}

// State is how a replication stands with one site.
type State string

// The states of a Site.
const (
	Replicating  State = "REPLICATING"
	Disconnected State = "DISCONNECTED"
	Failed       State = "FAILED"
)

// Site is how one replication stands with one other site.
type Site struct {
	Name       string  `json:"name"`
	State      State   `json:"state"`
	Cause      string  `json:"cause,omitempty"` // of a failure
	Route      string  `json:"route,omitempty"` // see Mesh.RouteFrom
	LagSeconds float64 `json:"lag_seconds"`
	Backlog    uint64  `json:"backlog"` // our changes that it has not acknowledged
}

// Direct is the route of changes that come straight from the site that wrote them.
const Direct = "direct"

// RouteFrom says how the newest of a site's streams arrives: Direct, "via SITE", or "" if it does not.
func (m Mesh) RouteFrom(replication, site string) string {
	var newest *Route
	for i, r := range m.Routes {
		if r.Replication == replication && r.Site == site && (newest == nil || r.Epoch > newest.Epoch) {
			newest = &m.Routes[i]
		}
	}
	switch {
	case newest == nil:
		return ""
	case newest.From == site:
		return Direct
	default:
		return "via " + newest.From
	}
}

// Link returns the link to a site, or the zero Link if there is no such site.
func (m Mesh) Link(site string) Link {
	for _, l := range m.Links {
		if l.Site == site {
			return l
		}
	}
	return Link{}
}

// Findings lists what an operator should look at. A healthy report has none.
func (r Report) Findings() []string {
	var found []string
	if r.Store.Problem != "" {
		found = append(found, "store: "+r.Store.Problem)
	}
	for _, p := range r.LinkProblems {
		found = append(found, "link to "+p.Peer+": "+p.Cause)
	}
	for _, rep := range r.Replications {
		for _, s := range rep.Sites {
			if s.State == Replicating {
				continue
			}
			finding := "replication " + rep.Name + ": " + s.Name + " is " + string(s.State)
			if s.Cause != "" {
				finding += ": " + s.Cause
			}
			found = append(found, finding)
		}
	}
	return found
}
