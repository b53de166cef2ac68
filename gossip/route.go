package gossip

import (
	"cmp"
	"time"

	"github.com/outrigger/outrigger/internal/clock"
)

// patience is how long a detour may bring nothing before it is given up. Neighbours report at different moments, so
// each seems to be ahead in turn; switching on that alone would flap. It must exceed a stream's heartbeat interval.
const patience = 3 * time.Second

// offer is how much of one stream a linked neighbour last said it holds. Positions are compared by their times,
// which heartbeats move too.
type offer struct {
	node        string
	origin      bool
	first, tail clock.Time
}

// reaches reports whether the offer continues a copy that ends at have.
func (o offer) reaches(have clock.Time) bool { return o.first <= have }

// route is the one neighbour that a stream is taken from. The zero route is none.
type route struct {
	node  string
	have  clock.Time // where our copy ended when last looked at
	moved time.Time  // when that last changed, or the route was chosen
}

// choose returns the route for a stream of which our copy ends at have. Of equal offers the later wins.
//
//  1. The origin, whenever it is on offer.
//  2. Else the current route, while it has more than we do or has lately brought something.
//  3. Else the neighbour that has the most, if that is more than we do.
func choose(now time.Time, have clock.Time, current route, offers []offer) route {
	if have != current.have {
		current.have, current.moved = have, now
	}
	var origin, kept, richest string
	most := have
	for _, o := range offers {
		if !o.reaches(have) {
			continue
		}
		if o.origin {
			origin = o.node
		}
		if o.node == current.node && (o.tail > have || now.Sub(current.moved) < patience) {
			kept = o.node
		}
		if o.tail > have && o.tail >= most {
			richest, most = o.node, o.tail
		}
	}
	switch node := cmp.Or(origin, kept, richest); node {
	case "":
		return route{}
	case current.node:
		return current
	default:
		return route{node: node, have: have, moved: now}
	}
}
