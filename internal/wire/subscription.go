package wire

import "github.com/outrigger/outrigger/internal/change"

// Holdings tells a neighbour every stream that it could fetch from the sender. Each replaces the one before.
type Holdings []Holding

// Holding is how much of a stream a sidecar has.
type Holding struct {
	Stream change.Stream   `json:"stream"`
	First  change.Position `json:"first"`
	Tail   change.Position `json:"tail"`
	Origin bool            `json:"origin,omitempty"` // the sidecar is writing this stream
}

// Subscription asks for a stream's blocks after a position, and for later ones as they are logged.
type Subscription struct {
	Stream change.Stream   `json:"stream"`
	After  change.Position `json:"after"`
	Slots  SlotRange       `json:"slots"`
}

// SlotRange is the hash slots from First to Last, both included.
type SlotRange struct {
	First uint16 `json:"first"`
	Last  uint16 `json:"last"`
}

// AllSlots is the only range that is served.
var AllSlots = SlotRange{0, change.Slots - 1}
