package commands

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/internal/redis/command"
)

// A conflict is writes to the key K at two sites that cannot reach each other.
// SOON is a deadline that passes meanwhile, and FAR is one that does not.
type conflict struct {
	name string
	// before has reached both sites. The writes then run in turn, at one site and
	// the other. Those that start with LATER wait until SOON has passed.
	before string
	writes []string
	// After healing, the replies to read are one of want at each site.
	read string
	want []string
}

const (
	later = "LATER "
	far   = "4102444800000"
)

func row(name, before, writes, read, want string) conflict {
	return conflict{name, before, strings.Split(writes, " / "), read, strings.Split(want, " or ")}
}

func (c conflict) script() string {
	return strings.ReplaceAll(c.before+";"+strings.Join(c.writes, ";"), later, "")
}

func supports(table *command.Table, script string) bool {
	return !slices.ContainsFunc(parse(script), func(r request) bool { return lookup(table, r) == nil })
}

// partition starts two linked sites with a relay between them, and a client of each.
func partition(t *testing.T, store testbed.StoreOptions) (*testbed.Mesh, []*client) {
	t.Helper()
	mesh := linked(t, 2, testbed.MeshOptions{Store: store, Relays: true})
	return mesh, []*client{dial(t, mesh.Sites[0].Sidecar.Addr), dial(t, mesh.Sites[1].Sidecar.Addr)}
}

// A cut is one partition that many conflicts share.
type cut struct {
	t       *testing.T
	mesh    *testbed.Mesh
	clients []*client
	rows    []conflict
	attempt int
	soon    time.Time
}

// playConflicts runs the rows whose commands the store has, and lets the sites settle.
func playConflicts(t *testing.T, store testbed.StoreOptions, rows []conflict) *cut {
	t.Helper()
	c := &cut{t: t}
	c.mesh, c.clients = partition(t, store)
	table := tableOf(t, c.mesh.Sites[0].Store)
	c.rows = slices.DeleteFunc(slices.Clone(rows), func(r conflict) bool { return !supports(table, r.script()) })
	// A machine too slow for the deadline starts again, with other keys and more time.
	for !c.play(2 * time.Second << c.attempt) {
		c.attempt++
		require.Less(t, c.attempt, 5, "the writes never ended before their deadline")
	}
	return c
}

// each visits every row twice, so that each site gets to go first.
func (c *cut) each(visit func(r conflict, first int, fill func(string) string)) {
	soon := strconv.FormatInt(c.soon.UnixMilli(), 10)
	for i := range 2 * len(c.rows) {
		visit(c.rows[i/2], i%2, strings.NewReplacer(" K", fmt.Sprintf(" key%d.%d", c.attempt, i), "SOON", soon, "FAR", far, later, "").Replace)
	}
}

func (c *cut) play(lead time.Duration) (inTime bool) {
	timed := slices.ContainsFunc(c.rows, func(r conflict) bool { return strings.Contains(r.script(), "SOON") })
	c.soon = time.Now().Add(lead)
	c.each(func(r conflict, _ int, fill func(string) string) { c.clients[0].run(fill(r.before + "; PING")) })
	settle(c.t, c.mesh)

	c.mesh.Isolate(c.mesh.Sites[0])
	err := c.write(false)
	if inTime = !timed || time.Until(c.soon) > time.Millisecond; inTime {
		if timed {
			time.Sleep(time.Until(c.soon) + 10*time.Millisecond)
		}
		require.NoError(c.t, errors.Join(err, c.write(true)))
	}
	c.mesh.Heal()
	settle(c.t, c.mesh)
	return inTime
}

// write sends the writes from before SOON, or those from after it.
func (c *cut) write(late bool) (err error) {
	c.each(func(r conflict, first int, fill func(string) string) {
		for i, write := range r.writes {
			if strings.HasPrefix(write, later) != late {
				continue
			}
			for _, reply := range c.clients[(first+i)%2].exchange(parse(fill(write))...) {
				if reply.IsError() {
					err = errors.Join(err, fmt.Errorf("%s: %w", r.name, reply.Err()))
				}
			}
		}
	})
	return err
}

// check reads each store directly.
func (c *cut) check() {
	for _, site := range c.mesh.Sites {
		store := dial(c.t, site.Store.Addr)
		c.each(func(r conflict, first int, fill func(string) string) {
			var got []string
			for _, reply := range store.exchange(parse(fill(r.read))...) {
				got = append(got, words(reply)...)
			}
			assert.Contains(c.t, r.want, strings.ReplaceAll(strings.Join(got, " "), far, "FAR"),
				"%s, with %s first, at %s", r.name, c.mesh.Sites[first].Name, site.Name)
		})
	}
}
