// Package wire is the format of everything that sidecars send each other.
//
//	TCP > TLS 1.3 > Hello each way > Verdict > yamux > channels, each starting with one Kind byte
package wire

// Version changes whenever a sidecar of the previous version could misread this one. Peers must agree on it.
const Version = 1

// Hello opens a link. Its framing and its version field never change, so that any two versions can name their mismatch.
type Hello struct {
	Version int      `json:"version"`
	Site    string   `json:"site"`
	Node    string   `json:"node"`  // new at each start
	Sites   []string `json:"sites"` // sorted
}

// Verdict follows the hellos, from the node whose name sorts first. It settles which of several connections
// between two nodes is their link, before any of them has carried data.
type Verdict struct {
	Keep bool `json:"keep"`
}

// Kind is the first byte on a channel, and says what follows it.
type Kind byte

// The kinds of channel.
const (
	KindHeartbeat      Kind = iota + 1 // one byte now and then
	KindGossipPackets                  // a frame for each memberlist packet
	KindGossipExchange                 // one memberlist state exchange, in its own format
	KindHoldings                       // a Holdings message whenever they change
	KindSubscription                   // one Subscription message; batches come back
)
