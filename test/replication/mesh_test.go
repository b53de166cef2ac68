package replication

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
	"github.com/outrigger/outrigger/internal/status"
)

func TestKeysWrittenInLockstepAgree(t *testing.T) {
	t.Parallel()
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		mesh := linked(t, 2, store)
		mesh.SetDelay(50 * time.Millisecond)
		for i := range 1000 {
			var both sync.WaitGroup
			for _, site := range mesh.Sites {
				both.Go(func() {
					assert.NoError(t, site.Sidecar.Client.Set(t.Context(), fmt.Sprint("race:", i), site.Name, 0).Err())
				})
			}
			both.Wait()
			// These cross on the link too, but one is known to be the later.
			do(t, mesh.Sites[i%2], "SET", fmt.Sprint("ordered:", i), "earlier")
			do(t, mesh.Sites[1-i%2], "SET", fmt.Sprint("ordered:", i), "later")
		}
		data := settled(t, mesh)
		require.Len(t, data, 2000)
		for i := range 1000 {
			require.Contains(t, []string{"east", "west"}, data.Get(fmt.Sprint("race:", i)).Text)
			require.Equal(t, "later", data.Get(fmt.Sprint("ordered:", i)).Text)
		}
		assert.Greater(t, report(t, mesh.Sites[0]).Replications[0].Conflicts, uint64(1000), "the writes were concurrent")
	})
}

func TestIncrementsAtThreeSitesAddUp(t *testing.T) {
	t.Parallel()
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		mesh := linked(t, 3, store)
		mesh.SetDelay(50 * time.Millisecond)
		var all sync.WaitGroup
		for _, site := range mesh.Sites {
			all.Go(func() {
				for range 200 {
					repeat(t, site, 50, func(int) []any { return []any{"INCR", "n"} })
				}
			})
		}
		all.Wait()
		assert.Equal(t, "30000", settled(t, mesh).Get("n").Text)
	})
}

func changesSent(t *testing.T, mesh *testbed.Mesh) (sent uint64) {
	t.Helper()
	for _, site := range mesh.Sites {
		for _, link := range report(t, site).Links {
			sent += link.ChangesSent
		}
	}
	return sent
}

func relayed(mesh *testbed.Mesh) (bytes int64) {
	for _, relay := range mesh.Relays() {
		bytes += relay.Bytes()
	}
	return bytes
}

func routed(t *testing.T, to, from *testbed.Site, want string) {
	t.Helper()
	testbedtest.Eventually(t, func() error {
		if got := report(t, to).RouteFrom("default", from.Name); got != want {
			return fmt.Errorf("%s takes %s by %q, want %q", to.Name, from.Name, got, want)
		}
		return nil
	})
}

func TestAWriteCrossesOncePerSite(t *testing.T) {
	t.Parallel()
	mesh := linked(t, 3, testbed.StoreOptions{})
	east, west, asia := mesh.Sites[0], mesh.Sites[1], mesh.Sites[2]
	for _, to := range mesh.Sites {
		for _, from := range mesh.Peers(to) {
			routed(t, to, from, status.Direct)
		}
	}
	// The relays count bytes independently of the sidecars, and these do not compress.
	noise := make([]byte, 1<<20)
	_, _ = rand.Read(noise)
	before := relayed(mesh)
	do(t, east, "SET", "direct", noise)
	require.Equal(t, string(noise), settled(t, mesh).Get("direct").Text)
	assert.Equal(t, uint64(2), changesSent(t, mesh))
	assert.InDelta(t, 2<<20, relayed(mesh)-before, 1<<19)

	before, began := relayed(mesh), time.Now()
	time.Sleep(3 * time.Second)
	assert.Equal(t, uint64(2), changesSent(t, mesh), "an idle mesh sends no changes")
	assert.Less(t, float64(relayed(mesh)-before)/time.Since(began).Seconds(), 16e3, "bytes a second over all three links")

	mesh.Relay(east, west).Cut()
	routed(t, west, east, "via "+asia.Name)
	routed(t, east, west, "via "+asia.Name)
	do(t, east, "SET", "from east", "1")
	do(t, west, "SET", "from west", "2")
	holds(t, west, "from east", "1")
	holds(t, east, "from west", "2")
	holds(t, asia, "from east", "1")
	holds(t, asia, "from west", "2")
	assert.Equal(t, uint64(6), changesSent(t, mesh))
}

func TestAnEffectNeverArrivesBeforeItsCause(t *testing.T) {
	t.Parallel()
	mesh := linked(t, 3, testbed.StoreOptions{})
	east, west, asia := mesh.Sites[0], mesh.Sites[1], mesh.Sites[2]
	mesh.Relay(east, asia).SetDelay(700 * time.Millisecond)
	do(t, east, "SET", "question", "asked")
	holds(t, west, "question", "asked")
	do(t, west, "SET", "answer", "given")
	holds(t, asia, "answer", "given")
	assert.Equal(t, "asked", asia.Store.Client.Get(t.Context(), "question").Val())
}

func TestTheWrongKeyGetsNothing(t *testing.T) {
	t.Parallel()
	mesh := testbedtest.Mesh(t, 2, testbed.MeshOptions{Prepare: func(site *testbed.Site) error {
		site.KeyFile = filepath.Join(t.TempDir(), "own.key")
		return testbed.WriteKey(testbedtest.Binary(t), site.KeyFile)
	}})
	do(t, mesh.Sites[0], "SET", "secret", "1")
	for _, site := range mesh.Sites {
		testbedtest.Eventually(t, func() error {
			if findings := strings.Join(report(t, site).Findings(), "\n"); !strings.Contains(findings, "key") || !strings.Contains(site.Sidecar.Log(), "key") {
				return fmt.Errorf("%s does not blame the key: %s", site.Name, findings)
			}
			return nil
		})
	}
	assert.Empty(t, testbedtest.Dump(t, mesh.Sites[1].Store))
	out, err := exec.CommandContext(t.Context(), testbedtest.Binary(t), "status", "--admin", mesh.Sites[0].Sidecar.AdminAddr).Output()
	var exit *exec.ExitError
	require.ErrorAs(t, err, &exit)
	assert.Equal(t, 1, exit.ExitCode())
	assert.Regexp(t, `west +DISCONNECTED .* 1\n`, string(out))
}

func TestAcknowledgedLogIsFreed(t *testing.T) {
	t.Parallel()
	const limit = 4 << 20
	mesh := linked(t, 2, testbed.StoreOptions{}, "--max-log-size", strconv.Itoa(limit))
	value := strings.Repeat("x", 1000)
	for round := range 5 {
		repeat(t, mesh.Sites[0], 1000, func(i int) []any { return []any{"SET", i, fmt.Sprint(round, value)} })
		testbedtest.Eventually(t, func() error {
			if size := report(t, mesh.Sites[0]).Replications[0].LogBytes; size > limit/5 {
				return fmt.Errorf("the log holds %d bytes", size)
			}
			return nil
		})
	}
	assert.Equal(t, "4"+value, settled(t, mesh).Get("999").Text)
	for _, site := range mesh.Sites {
		var size int64
		require.NoError(t, filepath.Walk(site.Sidecar.DataDir, func(_ string, info os.FileInfo, err error) error {
			if err == nil {
				size += info.Size()
				assert.Zero(t, info.Mode().Perm()&0o077, "%s holds users' data", info.Name())
			}
			return nil
		}))
		assert.Less(t, size, int64(limit))
	}
}

func TestOneOverwriteAgainstAHotKeysBacklog(t *testing.T) {
	t.Parallel()
	mesh := linked(t, 2, testbed.StoreOptions{})
	east, west := mesh.Sites[0], mesh.Sites[1]
	mesh.Isolate(east)
	do(t, west, "SET", "n", 1_000_000)
	do(t, west, "DEL", "h")
	for range 10 {
		repeat(t, east, 30_000, func(i int) []any {
			return [][]any{{"INCR", "n"}, {"HINCRBY", "h", i % 2, 2}, {"HSET", "h", "f", i}}[i%3]
		})
	}
	mesh.Heal()
	data := settled(t, mesh)
	assert.Equal(t, "1100000", data.Get("n").Text)
	assert.Equal(t, map[string]string{"0": "100000", "1": "100000", "f": "29999"}, data.Get("h").Hash)
	stats, err := east.Store.Info(t.Context(), "commandstats")
	require.NoError(t, err)
	assert.Contains(t, stats["cmdstat_incrby"], "calls=1,", "the later increments run again as one")
	assert.Contains(t, stats["cmdstat_hincrby"], "calls=100002,")
}
