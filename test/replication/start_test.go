package replication

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

func TestAStartThatWouldHarmDataIsRefused(t *testing.T) {
	t.Parallel()
	mesh := linked(t, 2, testbed.StoreOptions{})
	east, west := mesh.Sites[0], mesh.Sites[1]
	require.NoError(t, west.Sidecar.Terminate(testbedtest.Context(t)))
	unused, err := testbed.ReservePort()
	require.NoError(t, err)
	defer unused.Close()
	replica := testbedtest.Store(t, testbed.StoreOptions{})
	require.NoError(t, replica.Client.Do(t.Context(), "REPLICAOF", "127.0.0.1", unused.Number).Err())
	bus, err := testbed.ReservePort()
	require.NoError(t, err)
	defer bus.Close()
	cluster := testbedtest.Store(t, testbed.StoreOptions{Args: []string{"--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(bus.Number)}})

	for want, c := range map[string]struct{ site, store, data string }{
		"another sidecar is using it":   {"east", east.StoreURL, east.Sidecar.DataDir},
		`belongs to site "west"`:        {"east", east.StoreURL, west.Sidecar.DataDir},
		`holds the data of site "east"`: {"west", east.StoreURL, west.Sidecar.DataDir},
		"it is a replica":               {"west", replica.URL(), filepath.Join(t.TempDir(), "new")},
		"it is part of a cluster":       {"west", cluster.URL(), filepath.Join(t.TempDir(), "new")},
	} {
		out, err := exec.CommandContext(testbedtest.Context(t), testbedtest.Binary(t), "run", "--site", c.site, "--sites", "east,west",
			"--store", c.store, "--data", c.data, "--key-file", east.KeyFile,
			"--listen", "127.0.0.1:0", "--mesh", "127.0.0.1:0", "--admin", "127.0.0.1:0").CombinedOutput()
		var exit *exec.ExitError
		require.ErrorAs(t, err, &exit)
		assert.Equal(t, 2, exit.ExitCode())
		assert.Contains(t, string(out), want)
	}
	require.NoError(t, west.Sidecar.Start(testbedtest.Context(t)))
	do(t, east, "INCR", "n")
	assert.Equal(t, "1", settled(t, mesh).Get("n").Text)
}

func TestASidecarWaitsForItsStore(t *testing.T) {
	t.Parallel()
	mesh := linked(t, 2, testbed.StoreOptions{Persistent: true})
	east := mesh.Sites[0]
	east.Sidecar.Kill()
	east.Store.Kill()
	do(t, mesh.Sites[1], "SET", "k", "v")
	require.NoError(t, east.Sidecar.Launch())
	testbedtest.Eventually(t, func() error {
		_, err := east.Sidecar.Admin(t.Context(), "/healthz")
		return err
	})
	_, err := east.Sidecar.Admin(t.Context(), "/readyz")
	require.ErrorContains(t, err, "503")
	require.NoError(t, east.Store.Start(testbedtest.Context(t)))
	require.NoError(t, east.Sidecar.WaitReady(testbedtest.Context(t)))
	holds(t, east, "k", "v")
}

func TestASecondSidecarLeavesTheStoreAlone(t *testing.T) {
	t.Parallel()
	mesh := linked(t, 2, testbed.StoreOptions{})
	east := mesh.Sites[0]
	second, err := testbed.NewSidecar(testbedtest.Binary(t), east.Name, t.TempDir(), east.Store)
	require.NoError(t, err)
	defer second.Close()
	second.AddFlags("--store", east.StoreURL, "--key-file", east.KeyFile, "--sites", "east,west")
	require.NoError(t, second.Launch())
	testbedtest.Eventually(t, func() error {
		if _, err := second.Admin(t.Context(), "/readyz"); !strings.Contains(fmt.Sprint(err), "already has a sidecar") {
			return fmt.Errorf("the second sidecar says: %w", err)
		}
		return nil
	})
	do(t, mesh.Sites[1], "INCR", "n")
	assert.Equal(t, "1", settled(t, mesh).Get("n").Text)
	assert.NotContains(t, east.Sidecar.Log(), "held up")
}
