package clients

import (
	"fmt"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/log"
)

func TestBullMQ(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		jobs := 500
		if filepath.Base(t.Name()) == "default" {
			jobs = 10_000
		}
		mesh := testbedtest.Mesh(t, 2, testbed.MeshOptions{Store: store})
		runProgram(t, "node", "jobs.js", mesh.Sites[0].Sidecar.Addr, strconv.Itoa(jobs))
		require.NoError(t, mesh.WaitDrained(testbedtest.Context(t)))

		data := testbedtest.Converged(t, mesh)
		require.Len(t, data.Get("bull:jobs:completed").ZSet, jobs-jobs/100)
		require.Len(t, data.Get("bull:jobs:failed").ZSet, jobs/100)
		for _, state := range []string{"wait", "active", "delayed", "prioritized"} {
			require.Empty(t, data.Get("bull:jobs:"+state).Type, state)
		}
		for n := 1; n <= jobs; n++ {
			job := data.Get(fmt.Sprint("bull:jobs:", n)).Hash
			result, attempts := strconv.Itoa(2*n), "1"
			if n%100 == 4 {
				result, attempts = "", "2"
			} else if n%10 == 3 {
				attempts = "2"
			}
			require.Equal(t, []string{fmt.Sprintf(`{"n":%d}`, n), result, attempts}, []string{job["data"], job["returnvalue"], job["atm"]})
		}
		for _, site := range mesh.Sites {
			require.Empty(t, imagesLogged(t, site.Sidecar), "with one writer, no key should need settling")
		}
	})
}

// imagesLogged stops a sidecar, and counts the images in its logs by key.
func imagesLogged(t *testing.T, sidecar *testbed.Sidecar) map[string]int {
	sidecar.Kill()
	dir, err := log.OpenDir(filepath.Join(sidecar.DataDir, "log"), log.Options{})
	require.NoError(t, err)
	defer dir.Close()
	images, changes := map[string]int{}, 0
	for _, l := range dir.Logs() {
		require.NoError(t, l.Scan(0, func(b change.Block, _ int64) (bool, error) {
			return true, b.Each(func(c *change.Change, _ clock.Time) {
				if changes++; c.Op == change.Image {
					images[string(c.Key)]++
				}
			})
		}))
	}
	require.Positive(t, changes)
	return images
}
