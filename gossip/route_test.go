package gossip

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/outrigger/outrigger/internal/clock"
)

func TestChoose(t *testing.T) {
	const have = 100
	now := time.Unix(1000, 0)
	relay := func(node string, tail clock.Time) offer { return offer{node: node, tail: tail} }
	origin := offer{node: "origin", origin: true, tail: have}
	var (
		flowing = route{node: "b", have: have - 1, moved: now.Add(-time.Hour)}
		paused  = route{node: "b", have: have, moved: now.Add(-patience / 2)}
		dry     = route{node: "b", have: have, moved: now.Add(-patience)}
	)
	for name, c := range map[string]struct {
		current route
		offers  []offer
		want    string
	}{
		"the origin, even with nothing new":   {route{}, []offer{origin, relay("b", 200)}, "origin"},
		"back to the origin from a detour":    {flowing, []offer{relay("b", 200), origin}, "origin"},
		"the later of two origins":            {route{}, []offer{origin, {node: "restarted", origin: true}}, "restarted"},
		"the neighbour with the most":         {route{}, []offer{relay("b", 150), relay("c", 200), relay("d", 101)}, "c"},
		"nobody who has no more":              {route{}, []offer{relay("b", have), relay("c", 50)}, ""},
		"nobody who has trimmed our place":    {route{}, []offer{{node: "origin", origin: true, first: have + 1, tail: 300}, relay("b", 150)}, "b"},
		"trimmed just up to our place":        {route{}, []offer{{node: "b", first: have, tail: 300}}, "b"},
		"a flowing detour, whoever is ahead":  {flowing, []offer{relay("b", 90), relay("c", 200)}, "b"},
		"a detour between two changes":        {paused, []offer{relay("b", have), relay("c", 200)}, "b"},
		"a detour that we are slow to read":   {dry, []offer{relay("b", 150), relay("c", 200)}, "b"},
		"away from a detour that has run dry": {dry, []offer{relay("b", have), relay("c", 200)}, "c"},
		"away from a lost link at once":       {flowing, []offer{relay("c", 200)}, "c"},
		"no route once the stream has ended":  {dry, []offer{relay("b", have)}, ""},
	} {
		assert.Equal(t, c.want, choose(now, have, c.current, c.offers).node, name)
	}
}
