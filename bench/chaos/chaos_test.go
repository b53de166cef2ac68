package chaos

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

// chaos runs the real command, and returns what it printed and its exit code.
func chaos(t *testing.T, flags ...string) (string, int) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testbedtest.Binary(t), append([]string{"chaos"}, flags...)...)
	cmd.Env = append(os.Environ(), "TMPDIR="+t.TempDir())
	output, err := cmd.CombinedOutput()
	require.NotNil(t, cmd.ProcessState, err)
	return string(output), cmd.ProcessState.ExitCode()
}

func TestShortScheduleOfEveryFault(t *testing.T) {
	output, code := chaos(t, "--seed", "1", "--faults", decimal(int64(2*len(faults))))
	require.Zero(t, code, output)
	for _, f := range faults {
		require.Contains(t, output, ": "+f.name+" ")
	}
}

func TestCutLinkThenKillBothSidecarsTwentyTimes(t *testing.T) {
	output, code := chaos(t, "--seed", "2", "--site-count", "2", "--only", "cut-then-kill", "--faults", "20")
	require.Zero(t, code, output)
	require.Equal(t, 20, strings.Count(output, ": cut-then-kill "))
}

func TestEachCheckerCatchesItsPlant(t *testing.T) {
	for _, c := range checkers {
		t.Run(c.name, func(t *testing.T) {
			flags := []string{"--site-count", "2", "--faults", "0", "--rate", "5000", "--plant", c.name}
			if c.plant.inMesh != nil {
				flags = append(flags, "--patience", "3s") // it will wait in vain
			}
			output, code := chaos(t, flags...)
			require.Equal(t, 1, code, output)
			require.Contains(t, output, "FAIL  "+c.title)
			require.Regexp(t, `Replay with: .* chaos --seed \d+ .*--plant `+c.name, output)
			if c.plant.inMesh == nil {
				require.Equal(t, 1, strings.Count(output, "FAIL  "), output)
			}
			kept := regexp.MustCompile(`data are in (.*)`).FindStringSubmatch(output)
			require.NotNil(t, kept, output)
			require.FileExists(t, kept[1]+"/history.jsonl")
		})
	}
}

func TestScheduleFollowsFromTheSeed(t *testing.T) {
	kinds, err := selectFaults(nil)
	require.NoError(t, err)
	first := plan(7, kinds, 50, 3)
	require.Equal(t, first, plan(7, kinds, 50, 3))
	require.NotEqual(t, first, plan(8, kinds, 50, 3))
}
