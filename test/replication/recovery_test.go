package replication

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
	"github.com/outrigger/outrigger/internal/status"
)

// count has every site add 100 to a counter and to a list.
func count(t *testing.T, mesh *testbed.Mesh) {
	t.Helper()
	for _, site := range mesh.Sites {
		// A connection from before a restart fails once.
		testbedtest.Eventually(t, func() error { return site.Sidecar.Client.Ping(t.Context()).Err() })
		repeat(t, site, 200, func(i int) []any { return [][]any{{"INCR", "n"}, {"RPUSH", "list", i}}[i%2] })
	}
}

func counted(t *testing.T, mesh *testbed.Mesh, want int) {
	t.Helper()
	data := settled(t, mesh)
	assert.Equal(t, fmt.Sprint(want), data.Get("n").Text)
	assert.Len(t, data.Get("list").List, want)
}

func TestAStoreThatRollsBackIsRefilled(t *testing.T) {
	t.Parallel()
	for _, snapshot := range []bool{true, false} {
		t.Run(fmt.Sprint("snapshot ", snapshot), func(t *testing.T) {
			t.Parallel()
			mesh := linked(t, 2, testbed.StoreOptions{})
			east := mesh.Sites[0]
			do(t, east, "SET", "deleted", "1")
			count(t, mesh)
			counted(t, mesh, 200)
			if snapshot {
				require.NoError(t, east.Store.Client.Save(t.Context()).Err())
			}
			do(t, mesh.Sites[1], "DEL", "deleted")
			holds(t, east, "deleted", "")
			// The other site has not got these when the store loses them.
			mesh.Isolate(east)
			count(t, mesh)
			require.NoError(t, east.Store.Restart(testbedtest.Context(t)))
			count(t, mesh)
			mesh.Heal()
			holds(t, east, "n", "600")
			counted(t, mesh, 600)
			assert.Len(t, settled(t, mesh), 2)
		})
	}
}

func TestAStoreBeyondTheLogsReachSpreadsNothing(t *testing.T) {
	t.Parallel()
	mesh := linked(t, 2, testbed.StoreOptions{}, "--max-log-size", "2MiB")
	east, west := mesh.Sites[0], mesh.Sites[1]
	do(t, west, "RPUSH", "old", "a", "b")
	outrunLog(t, mesh, west)
	require.NoError(t, east.Store.Restart(testbedtest.Context(t)))
	holds(t, east, "filler", strings.Repeat("x", 1000))
	assert.Contains(t, report(t, east).Store.Problem, "must be refilled")

	// A conflict has the key settled, and only the site that has it whole may do that.
	mesh.Isolate(east)
	testbedtest.Eventually(t, func() error { return east.Sidecar.Client.Ping(t.Context()).Err() })
	do(t, west, "RPUSH", "old", "c")
	do(t, east, "RPUSH", "old", "d")
	mesh.Heal()
	testbedtest.Eventually(t, func() error {
		if got := east.Store.Client.LLen(t.Context(), "old").Val(); got != 4 {
			return fmt.Errorf("the list has %d elements", got)
		}
		return nil
	})
	assert.Equal(t, []string{"a", "b", "c", "d"}, testbedtest.Converged(t, mesh).Get("old").List)
}

func TestANewEpochLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	damages := map[string]func(t *testing.T, dir string){
		"lost data directory": func(t *testing.T, dir string) { t.Helper(); require.NoError(t, os.RemoveAll(dir)) },
		"power loss": func(t *testing.T, dir string) {
			t.Helper()
			edit(t, filepath.Join(dir, "state.json"), func(b []byte) []byte {
				return regexp.MustCompile(`"boot": "[^"]+"`).ReplaceAll(b, []byte(`"boot": "earlier"`))
			})
			edit(t, filepath.Join(dir, "log", "*", "*.log"), func(b []byte) []byte { return b[:len(b)/2] })
		},
		"damaged log": func(t *testing.T, dir string) {
			t.Helper()
			edit(t, filepath.Join(dir, "log", "*@east@*", "*.log"), func(b []byte) []byte { b[len(b)/2]++; return b })
		},
	}
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mesh := linked(t, 3, testbed.StoreOptions{})
			east := mesh.Sites[0]
			count(t, mesh)
			counted(t, mesh, 300)
			epoch := epochOf(t, mesh.Sites[1], east)
			east.Sidecar.Kill()
			damage(t, east.Sidecar.DataDir)
			require.NoError(t, east.Sidecar.Start(testbedtest.Context(t)))
			count(t, mesh)
			holds(t, east, "n", "600")
			counted(t, mesh, 600)
			assert.Greater(t, epochOf(t, mesh.Sites[1], east), epoch)
		})
	}
}

func edit(t *testing.T, pattern string, change func([]byte) []byte) {
	t.Helper()
	names, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.NotEmpty(t, names)
	for _, name := range names {
		content, err := os.ReadFile(name)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(name, change(content), 0o600))
	}
}

func epochOf(t *testing.T, at, of *testbed.Site) (newest uint64) {
	t.Helper()
	for _, route := range report(t, at).Routes {
		if route.Site == of.Name {
			newest = max(newest, route.Epoch)
		}
	}
	require.NotZero(t, newest)
	return newest
}

func TestMissingPositionsAreNotAnEmptyStore(t *testing.T) {
	t.Parallel()
	mesh := linked(t, 2, testbed.StoreOptions{})
	east := mesh.Sites[0]
	count(t, mesh)
	counted(t, mesh, 200)
	east.Sidecar.Kill()
	require.EqualValues(t, 1, east.Store.Client.Del(t.Context(), "__outrigger:positions").Val())
	do(t, mesh.Sites[1], "INCR", "other")
	require.NoError(t, east.Sidecar.Start(testbedtest.Context(t)))
	count(t, mesh)
	counted(t, mesh, 400)
	holds(t, east, "other", "1")
	assert.Empty(t, report(t, east).Findings())
}

func TestAFullStoreHoldsChangesBack(t *testing.T) {
	t.Parallel()
	mesh := linked(t, 2, testbed.StoreOptions{})
	east, west := mesh.Sites[0], mesh.Sites[1]
	require.NoError(t, west.Store.Client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	repeat(t, east, 100, func(int) []any { return []any{"INCR", "n"} })
	testbedtest.Eventually(t, func() error {
		if site := report(t, west).Replications[0].Sites[0]; site.State != status.Failed || !strings.Contains(site.Cause, "OOM") {
			return fmt.Errorf("status has %+v", site)
		}
		return nil
	})
	require.NoError(t, west.Store.Client.ConfigSet(t.Context(), "maxmemory", "0").Err())
	assert.Equal(t, "100", settled(t, mesh).Get("n").Text)
}

func TestADatabaseThatOneSiteLacksIsNotTakenForAnother(t *testing.T) {
	t.Parallel()
	mesh := testbedtest.Mesh(t, 2, testbed.MeshOptions{Prepare: func(site *testbed.Site) error {
		if site.Name != "west" {
			return nil
		}
		site.Store = testbedtest.Store(t, testbed.StoreOptions{Args: []string{"--databases", "2"}})
		site.StoreURL = site.Store.URL()
		return nil
	}})
	client := mesh.Sites[0].Sidecar.NewClient(5)
	defer client.Close()
	require.NoError(t, client.Set(t.Context(), "k", "v", 0).Err())
	testbedtest.Eventually(t, func() error {
		if findings := report(t, mesh.Sites[1]).Findings(); !strings.Contains(fmt.Sprint(findings), "database 5") {
			return fmt.Errorf("status has %q", findings)
		}
		return nil
	})
	assert.Empty(t, testbedtest.Dump(t, mesh.Sites[1].Store))
}

func TestWritesLostWithTheLogStallNothingAndAreReported(t *testing.T) {
	t.Parallel()
	mesh := linked(t, 2, testbed.StoreOptions{})
	east, west := mesh.Sites[0], mesh.Sites[1]
	mesh.Isolate(east)
	saved := east.Store.Client.Get(t.Context(), "__outrigger:positions").Val()
	do(t, east, "SET", "unshipped", "1")
	testbedtest.Eventually(t, func() error {
		if east.Store.Client.Get(t.Context(), "__outrigger:positions").Val() == saved {
			return errors.New("the store does not know of the write yet")
		}
		return nil
	})
	east.Sidecar.Kill()
	require.NoError(t, os.RemoveAll(east.Sidecar.DataDir))
	require.NoError(t, east.Sidecar.Start(testbedtest.Context(t)))
	mesh.Heal()
	do(t, east, "SET", "after", "1")
	holds(t, west, "after", "1")
	testbedtest.Eventually(t, func() error {
		if problem := report(t, east).Store.Problem; !strings.Contains(problem, "1 changes that west has not") {
			return fmt.Errorf("status has %q", problem)
		}
		return nil
	})
}

// outrunLog has a site write until the start of its stream is freed everywhere.
func outrunLog(t *testing.T, mesh *testbed.Mesh, site *testbed.Site) {
	t.Helper()
	for range 3 {
		repeat(t, site, 300, func(int) []any { return []any{"SET", "filler", strings.Repeat("x", 1000)} })
		settled(t, mesh)
	}
	for _, site := range mesh.Sites {
		testbedtest.Eventually(t, func() error {
			if size := report(t, site).Replications[0].LogBytes; size > 400_000 {
				return fmt.Errorf("the log still holds %d bytes", size)
			}
			return nil
		})
	}
}

func TestAnAnsweredAskStaysAnswered(t *testing.T) {
	t.Parallel()
	mesh := linked(t, 2, testbed.StoreOptions{}, "--max-log-size", "2MiB")
	east := mesh.Sites[0]
	do(t, mesh.Sites[1], "SET", "k", "v")
	settled(t, mesh)
	require.NoError(t, east.Store.Restart(testbedtest.Context(t)))
	holds(t, east, "k", "v")
	outrunLog(t, mesh, mesh.Sites[1])
	require.NoError(t, east.Sidecar.Restart(testbedtest.Context(t)))
	assert.Equal(t, "v", settled(t, mesh).Get("k").Text)
}

func TestAReplacedSiteSpreadsNoneOfItsGaps(t *testing.T) {
	t.Parallel()
	mesh := linked(t, 2, testbed.StoreOptions{}, "--max-log-size", "2MiB")
	east, west := mesh.Sites[0], mesh.Sites[1]
	do(t, west, "SADD", "s", "a", "b")
	outrunLog(t, mesh, west)
	east.Sidecar.Kill()
	require.NoError(t, os.RemoveAll(east.Sidecar.DataDir))
	require.NoError(t, east.Store.Restart(testbedtest.Context(t)))
	require.NoError(t, east.Sidecar.Start(testbedtest.Context(t)))
	// This is what a crash during a script leaves, and it has the key settled.
	east.Sidecar.Kill()
	require.NoError(t, east.Store.Client.SAdd(t.Context(), "s", "c").Err())
	require.NoError(t, east.Store.Client.SAdd(t.Context(), "__outrigger:touched", "s").Err())
	require.NoError(t, east.Sidecar.Start(testbedtest.Context(t)))
	testbedtest.Eventually(t, func() error {
		if got := report(t, west).Link(east.Name).ChangesReceived; got < 1 {
			return errors.New("the mark has not come")
		}
		return nil
	})
	time.Sleep(time.Second) // several times what a marked key waits for its image
	do(t, east, "SET", "end", "1")
	holds(t, west, "end", "1")
	assert.Subset(t, west.Store.Client.SMembers(t.Context(), "s").Val(), []string{"a", "b"})
	testbedtest.Eventually(t, func() error {
		if findings := fmt.Sprint(report(t, east).Findings()); !strings.Contains(findings, "no longer holds") {
			return fmt.Errorf("status has %s", findings)
		}
		return nil
	})
}

func TestARollbackResurrectsNothingWhereStoresMayEvict(t *testing.T) {
	t.Parallel()
	mesh := linked(t, 2, testbed.StoreOptions{Args: []string{"--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru"}})
	east := mesh.Sites[0]
	do(t, east, "MSET", "deleted", "1", "kept", "1")
	require.NoError(t, east.Store.Client.Save(t.Context()).Err())
	do(t, east, "DEL", "deleted")
	settled(t, mesh)
	require.NoError(t, east.Store.Restart(testbedtest.Context(t)))
	assert.Equal(t, testbed.Dump{{Name: "kept"}: {Type: "string", Text: "1"}}, settled(t, mesh))
}

func TestAWriteLargerThanTheLogIsFreed(t *testing.T) {
	t.Parallel()
	mesh := linked(t, 2, testbed.StoreOptions{}, "--max-log-size", "2MiB")
	do(t, mesh.Sites[0], "SET", "large", strings.Repeat("x", 3<<20))
	testbedtest.Eventually(t, func() error { return mesh.Sites[0].Sidecar.Client.Set(t.Context(), "next", "1", 0).Err() })
	assert.Len(t, settled(t, mesh), 2)
}
