package demo_test

import (
	"bufio"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

// A run is the real command, with a temporary directory of its own.
type run struct {
	cmd    *exec.Cmd
	tmp    string
	output *bufio.Scanner
}

func start(t *testing.T, flags ...string) run {
	t.Helper()
	binary := testbedtest.Binary(t)
	r := run{cmd: exec.CommandContext(testbedtest.Context(t), binary, append([]string{"demo"}, flags...)...), tmp: t.TempDir()}
	r.cmd.Env, r.cmd.Stderr = append(os.Environ(), "TMPDIR="+r.tmp), t.Output()
	stdout, err := r.cmd.StdoutPipe()
	require.NoError(t, err)
	r.output = bufio.NewScanner(stdout)
	require.NoError(t, r.cmd.Start())
	t.Cleanup(func() { _ = r.cmd.Wait() }) // a failed test's demo is killed by its context
	return r
}

// readUntil returns the output up to the line that contains text.
func (r run) readUntil(t *testing.T, text string) string {
	t.Helper()
	var seen strings.Builder
	for !strings.Contains(seen.String(), text) {
		require.True(t, r.output.Scan(), "the demo ended without printing %q:\n%s", text, &seen)
		seen.WriteString(r.output.Text() + "\n")
	}
	return seen.String()
}

func (r run) requireCleanExit(t *testing.T) {
	t.Helper()
	require.NoError(t, r.cmd.Wait())
	files, err := os.ReadDir(r.tmp)
	require.NoError(t, err)
	require.Empty(t, files)
}

func (r run) interrupt(t *testing.T) {
	t.Helper()
	children, err := (&process.Process{Pid: int32(r.cmd.Process.Pid)}).Children()
	require.NoError(t, err)
	require.Len(t, children, 6, "three stores and three sidecars")
	require.NoError(t, r.cmd.Process.Signal(os.Interrupt))
	r.requireCleanExit(t)
	for _, child := range children {
		exists, err := process.PidExists(child.Pid)
		require.NoError(t, err)
		require.False(t, exists, "process %d was left behind", child.Pid)
	}
}

func TestTourThenServeUntilCtrlC(t *testing.T) {
	r := start(t)
	output := r.readUntil(t, "Ctrl-C")
	broken, healed, _ := strings.Cut(output, "\n5. ")
	require.Regexp(t, `west +123 +by-way-of-asia`, broken)
	require.Regexp(t, `east +1123 .*\n +west +5123 `, broken)
	for _, site := range []string{"east", "west", "asia"} {
		require.Regexp(t, site+` +6123 +\(none\) +book,pen,tea +city=Kyoto,name=Ada,plan=team`, healed)
	}

	ports := regexp.MustCompile(`(?m)^\w+ +redis-cli -p (\d+)`).FindAllStringSubmatch(output, -1)
	require.Len(t, ports, 3, output)
	for _, port := range ports {
		client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + port[1]})
		require.Equal(t, "6123", client.Get(t.Context(), "visits").Val())
		require.NoError(t, client.Close())
	}
	r.interrupt(t)
}

func TestCtrlCDuringTheTour(t *testing.T) {
	r := start(t)
	r.readUntil(t, "Three sites")
	r.interrupt(t)
}

func TestExitAfterTheTour(t *testing.T) {
	r := start(t, "--exit")
	r.readUntil(t, "redis-cli")
	r.requireCleanExit(t)
}
