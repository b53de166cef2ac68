// Package clients runs real client libraries, with their default settings, through sidecars.
package clients

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

// A mix is what every client does, with keys and a channel that start with a
// prefix. It connects to both sites, and checks its own replies.
//
//   - A pipeline pushes 0 to 99 on "list" and increments "count" for each.
//   - A transaction that watches "count" doubles it, and sets f to v in "hash".
//   - orderScript runs twice, by its SHA.
//   - A subscriber at the far site gets a message.
//   - A pop that blocks at the far site gets the first of two elements pushed on "queue".
type mix func(t *testing.T, prefix string, near, far *testbed.Sidecar)

const orderScript = `local id=redis.call('INCR',KEYS[1]) redis.call('HSET',KEYS[1]..':'..id,'item',ARGV[1]) return id`

func TestClients(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		t.Parallel()
		mesh := testbedtest.Mesh(t, 2, testbed.MeshOptions{Store: store})
		// Messages are live: one sent before the sites are linked is dropped.
		require.NoError(t, mesh.WaitLinked(t.Context()))
		near, far := mesh.Sites[0].Sidecar, mesh.Sites[1].Sidecar
		for name, run := range map[string]mix{
			"go-redis": goRedisMix, "rueidis": rueidisMix,
			"redis-py": externalMix("python", "mix.py"), "ioredis": externalMix("node", "mix.js"),
		} {
			t.Run(name, func(t *testing.T) {
				run(t, name+":", near, far)
				checkMix(t, name+":", testbedtest.Converged(t, mesh))
			})
		}
		t.Run("rueidis cache", func(t *testing.T) { rueidisCache(t, near, far) })
	})
}

func checkMix(t *testing.T, prefix string, data testbed.Dump) {
	var list []string
	for i := range 100 {
		list = append(list, strconv.Itoa(i))
	}
	require.Equal(t, list, data.Get(prefix+"list").List)
	require.Equal(t, "200", data.Get(prefix+"count").Text)
	require.Equal(t, map[string]string{"f": "v"}, data.Get(prefix+"hash").Hash)
	require.Equal(t, "2", data.Get(prefix+"order").Text)
	require.Equal(t, map[string]string{"item": "tea"}, data.Get(prefix+"order:1").Hash)
	require.Equal(t, map[string]string{"item": "jam"}, data.Get(prefix+"order:2").Hash)
	require.Equal(t, []string{"second"}, data.Get(prefix+"queue").List)
}

func externalMix(interpreter, program string) mix {
	return func(t *testing.T, prefix string, near, far *testbed.Sidecar) {
		runProgram(t, interpreter, program, near.Addr, far.Addr, prefix, orderScript)
	}
}

// runProgram runs a program of testdata with an interpreter that `make clients` installed.
func runProgram(t *testing.T, interpreter, program string, args ...string) {
	t.Helper()
	tools, err := filepath.Abs(filepath.Join("..", "..", ".tools", "clients"))
	require.NoError(t, err)
	require.FileExists(t, filepath.Join(tools, interpreter), "run `make clients`")
	command := exec.CommandContext(testbedtest.Context(t), filepath.Join(tools, interpreter), append([]string{filepath.Join("testdata", program)}, args...)...)
	command.Env = append(os.Environ(), "NODE_PATH="+filepath.Join(tools, "node_modules"))
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
}
