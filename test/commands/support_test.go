package commands

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/log"
	"github.com/outrigger/outrigger/internal/redis"
	"github.com/outrigger/outrigger/internal/resp"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the random tests")
	seeds     = flag.Uint64("seeds", 1, "how many seeds each random test runs")
	rounds    = flag.Int("rounds", 300, "pipelines for each seed")
)

// eachSeed runs test for every seed, and says how to repeat one that fails.
func eachSeed(t *testing.T, test func(t *testing.T, seed uint64)) {
	t.Helper()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		if !t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { test(t, seed) }) {
			t.Logf("Replay with: go test ./test/commands -run '%s' -seed %d -rounds %d", t.Name(), seed, *rounds)
		}
	}
}

// A client sees replies byte for byte, which no client library shows.
type client struct {
	t    *testing.T
	conn *redis.Conn
}

func dial(t *testing.T, addr string) *client {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return &client{t, &redis.Conn{Conn: conn}}
}

func (c *client) try(ctx context.Context, requests ...request) ([]resp.Reply, error) {
	for _, r := range requests {
		c.conn.Out = resp.AppendCommand(c.conn.Out, r...)
		c.conn.Sent++
	}
	replies, err := c.conn.Exchange(ctx)
	replies = slices.Clone(replies)
	for i := range replies {
		replies[i] = slices.Clone(replies[i])
	}
	return replies, err
}

func (c *client) exchange(requests ...request) []resp.Reply {
	c.t.Helper()
	replies, err := c.try(testbedtest.Context(c.t), requests...)
	require.NoError(c.t, err, "%v", requests)
	return replies
}

// parse reads commands that are separated by semicolons.
func parse(script string) (requests []request) {
	for line := range strings.SplitSeq(script, ";") {
		if words := strings.Fields(line); len(words) > 0 {
			requests = append(requests, words)
		}
	}
	return requests
}

// run sends commands that must succeed, and returns the words of the last reply.
func (c *client) run(script string) string {
	c.t.Helper()
	var last resp.Reply
	for _, last = range c.exchange(parse(script)...) {
		require.NoError(c.t, last.Err(), script)
	}
	return strings.Join(words(last), " ")
}

func words(r resp.Reply) (texts []string) {
	for _, leaf := range r.Leaves(nil) {
		texts = append(texts, string(leaf))
	}
	return texts
}

var barriers atomic.Int64

const barrierPrefix = "barrier:"

// arrive waits until every site has applied what one site has written so far.
func arrive(t *testing.T, mesh *testbed.Mesh, from *testbed.Site) {
	t.Helper()
	key, value := barrierPrefix+from.Name, strconv.FormatInt(barriers.Add(1), 10)
	require.NoError(t, from.Sidecar.Client.Set(t.Context(), key, value, 0).Err())
	for _, site := range mesh.Peers(from) {
		testbedtest.Eventually(t, func() error {
			if err := site.Sidecar.CheckRunning(); err != nil {
				return testbed.GiveUp(err)
			}
			if site.Store.Client.Get(t.Context(), key).Val() != value {
				return fmt.Errorf("the writes of %s have not reached %s", from.Name, site.Name)
			}
			return nil
		})
	}
}

// notes lists the marks and asks that a site has made. Every image follows from one.
func notes(t *testing.T, site *testbed.Site) (found []change.Change) {
	t.Helper()
	// Opening a log may cut off its end, so this reads a copy.
	copied := filepath.Join(t.TempDir(), "log")
	require.NoError(t, os.CopyFS(copied, os.DirFS(filepath.Join(site.Sidecar.DataDir, "log"))))
	dir, err := log.OpenDir(copied, log.Options{})
	require.NoError(t, err)
	defer dir.Close()
	changes := 0
	for _, l := range dir.Logs() {
		require.NoError(t, l.Scan(0, func(b change.Block, _ int64) (bool, error) {
			return true, b.Each(func(c *change.Change, _ clock.Time) {
				if changes++; l.Stream().Site == site.Name && (c.Op == change.Mark || c.Op == change.Ask) {
					found = append(found, change.KeyOf(c).Note(c.Op))
				}
			})
		}))
	}
	require.Positive(t, changes, "the logs were not read")
	return found
}

func linked(t *testing.T, sites int, options testbed.MeshOptions) *testbed.Mesh {
	t.Helper()
	mesh := testbedtest.Mesh(t, sites, options)
	require.NoError(t, mesh.WaitLinked(t.Context()))
	return mesh
}

// mixed starts a mesh with one site for each server.
func mixed(t *testing.T, options testbed.MeshOptions, binaries ...string) *testbed.Mesh {
	t.Helper()
	// The mesh's own stores stand idle: each site is given another.
	var stores []*testbed.Store
	for _, binary := range binaries {
		stores = append(stores, testbedtest.Store(t, testbed.StoreOptions{Binary: binary, Args: options.Store.Args}))
	}
	options.Prepare = func(site *testbed.Site) error {
		site.Store.Close()
		site.Store, stores = stores[0], stores[1:]
		site.StoreURL = site.Store.URL()
		return nil
	}
	return linked(t, len(binaries), options)
}
