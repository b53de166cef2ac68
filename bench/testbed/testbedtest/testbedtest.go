// Package testbedtest starts stores and meshes that last for one test. A missing server fails the test.
package testbedtest

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
)

const (
	// patience bounds every wait. It is generous so that a busy machine never fails a correct test.
	patience = 2 * time.Minute
	// quiet is long enough for a batch in flight to land on a healthy loopback link.
	quiet        = 300 * time.Millisecond
	logTailLines = 60
)

// Store starts a store with no sidecar.
func Store(t testing.TB, opts testbed.StoreOptions) *testbed.Store {
	t.Helper()
	store, err := testbed.StartStore(t.Context(), "store", t.TempDir(), opts)
	require.NoError(t, err)
	t.Cleanup(store.Close)
	return store
}

// Mesh starts n sites, named by testbed.SiteNames unless opts names them. If the test fails, it prints their logs.
func Mesh(t testing.TB, n int, opts testbed.MeshOptions) *testbed.Mesh {
	t.Helper()
	opts.Binary, opts.Dir = Binary(t), t.TempDir()
	if opts.Sites == nil {
		opts.Sites = testbed.SiteNames(n)
	}
	require.Len(t, opts.Sites, n)
	mesh, err := testbed.StartMesh(t.Context(), opts)
	require.NoError(t, err)
	t.Cleanup(func() {
		mesh.Close()
		if t.Failed() {
			for _, site := range mesh.Sites {
				t.Logf("log of the %s:\n%s", site.Sidecar.Name, site.Sidecar.LogTail(logTailLines))
			}
		}
	})
	return mesh
}

// Context ends with the test, or after a time that only a stuck test reaches.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// Eventually fails the test with check's last error unless check comes to return nil.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	require.NoError(t, testbed.Until(Context(t), check))
}

// Dump reads a store directly.
func Dump(t testing.TB, store *testbed.Store) testbed.Dump {
	t.Helper()
	dump, err := store.Dump(Context(t))
	require.NoError(t, err)
	return dump
}

// Converged waits until all sites hold the same data and it has stopped changing, and returns that data.
func Converged(t testing.TB, mesh *testbed.Mesh) testbed.Dump {
	t.Helper()
	dump, err := testbed.WaitQuiet(Context(t), quiet, mesh.Stores()...)
	require.NoError(t, err)
	return dump
}
