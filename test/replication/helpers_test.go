// Package replication tests whole meshes of real sidecars and stores.
package replication

import (
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
	"github.com/outrigger/outrigger/internal/status"
)

func linked(t *testing.T, n int, store testbed.StoreOptions, flags ...string) *testbed.Mesh {
	t.Helper()
	mesh := testbedtest.Mesh(t, n, testbed.MeshOptions{Relays: true, Store: store, Flags: flags})
	require.NoError(t, mesh.WaitLinked(testbedtest.Context(t)))
	return mesh
}

// do runs a command through a site's sidecar.
func do(t *testing.T, site *testbed.Site, args ...any) any {
	t.Helper()
	reply, err := site.Sidecar.Client.Do(t.Context(), args...).Result()
	require.NoError(t, err, "%v", args)
	return reply
}

// repeat runs n commands through a site's sidecar, in one pipeline.
func repeat(t *testing.T, site *testbed.Site, n int, command func(i int) []any) {
	t.Helper()
	_, err := site.Sidecar.Client.Pipelined(t.Context(), func(p redis.Pipeliner) error {
		for i := range n {
			p.Do(t.Context(), command(i)...)
		}
		return nil
	})
	require.NoError(t, err)
}

// settled returns the data once every site has everything.
func settled(t *testing.T, mesh *testbed.Mesh) testbed.Dump {
	t.Helper()
	require.NoError(t, mesh.WaitDrained(testbedtest.Context(t)))
	return testbedtest.Converged(t, mesh)
}

func report(t *testing.T, site *testbed.Site) status.Report {
	t.Helper()
	r, err := site.Sidecar.Status(t.Context())
	require.NoError(t, err)
	return r
}

// holds waits until a site's store has a string.
func holds(t *testing.T, site *testbed.Site, key, want string) {
	t.Helper()
	testbedtest.Eventually(t, func() error {
		if got := site.Store.Client.Get(t.Context(), key).Val(); got != want {
			return fmt.Errorf("%s has %s = %q, want %q", site.Name, key, got, want)
		}
		return nil
	})
}

func waitUntil(deadline int64) { time.Sleep(time.Until(time.UnixMilli(deadline + 5))) }
