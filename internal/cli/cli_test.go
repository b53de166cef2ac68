package cli

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/internal/admin"
	"github.com/outrigger/outrigger/internal/link"
	"github.com/outrigger/outrigger/internal/node"
	"github.com/outrigger/outrigger/internal/status"
)

type outcome struct {
	code           int
	stdout, stderr string
	config         *node.Config // what the node was run with, if it was
}

func invoke(t *testing.T, line string) outcome {
	t.Helper()
	var o outcome
	var stdout, stderr strings.Builder
	program := Program{Version: "v1.2.3", Stdout: &stdout, Stderr: &stderr, RunNode: func(_ context.Context, c node.Config) error {
		o.config = &c
		return nil
	}}
	o.code = program.Main(t.Context(), strings.Fields(line))
	o.stdout, o.stderr = stdout.String(), stderr.String()
	return o
}

const leastRun = "run --site east --sites east,west --data d "

func TestRunTakesDefaultsFlagsAndEnvironment(t *testing.T) {
	t.Setenv("OUTRIGGER_JOIN", "a.example:1, b.example:2,")
	t.Setenv("OUTRIGGER_MAX_LOG_SIZE", "2GiB")
	t.Setenv("OUTRIGGER_SYNC", "second")
	o := invoke(t, leastRun+"--via west=[::1]:9 --sync always")
	require.Equal(t, exitGood, o.code, o.stderr)
	assert.Equal(t, node.Config{
		Site: "east", Sites: []string{"east", "west"}, Data: "d", Store: "redis://127.0.0.1:6379",
		Listen: "127.0.0.1:6380", Mesh: "127.0.0.1:7946", Admin: "127.0.0.1:9946", KeyFile: "mesh.key",
		Join: []string{"a.example:1", "b.example:2"}, Via: map[string]string{"west": "[::1]:9"},
		MaxLogSize: 2 << 30, SyncAlways: true, Version: "v1.2.3", Logger: o.config.Logger,
	}, *o.config)
}

func TestMistakesAreNamedAndNothingRuns(t *testing.T) {
	for line, want := range map[string]string{
		"":                "expected one of",
		"run --site east": "--sites",
		"run --site asia --sites east,west --data d": `--site "asia": not in --sites east,west`,
		"run --site a --sites a,a --data d":          "a is listed twice",
		"run --site a --sites a,b/c --data d":        `"b/c" is not a site name`,
		leastRun + "--listen 6380":                   `--listen "6380": want HOST:PORT`,
		leastRun + "--mesh host:99999":               `--mesh "host:99999": want a port`,
		leastRun + "--advertise 0.0.0.0:1":           `--advertise "0.0.0.0:1": want a host and a port that can be dialed`,
		leastRun + "--join a:1,b":                    `--join "b"`,
		leastRun + "--via asia=a:1":                  "asia is not one of the other sites",
		leastRun + "--via west=a:1 --via west=b:1":   "west already has the address a:1",
		leastRun + "--admin 0.0.0.0:9946":            "binds loopback only",
		leastRun + "--max-log-size 10":               `--max-log-size "10": want a size such as 10GiB, of at least 1.0 MiB`,
		leastRun + "--sync never":                    "--sync must be one of",
		leastRun + "--store http://:hunter2@host":    "--store must start with",
		leastRun + "--store redis://:hunter2%@host":  "--store is not a valid URL",
		leastRun + "redis://:hunter2@host":           "unexpected argument",
	} {
		o := invoke(t, line)
		assert.Equal(t, exitCannotRun, o.code, line)
		assert.Contains(t, o.stderr, want, line)
		assert.NotContains(t, o.stderr, "hunter2", line)
		assert.Nil(t, o.config, line)
	}
}

func TestHelpRunsNothing(t *testing.T) {
	o := invoke(t, leastRun+"--help")
	assert.Equal(t, exitGood, o.code)
	assert.Contains(t, o.stdout, "OUTRIGGER_KEY_FILE")
	assert.Nil(t, o.config)
}

func TestKeygenPrintsAFreshKey(t *testing.T) {
	text := invoke(t, "keygen").stdout
	_, err := link.ParseKey([]byte(text))
	require.NoError(t, err)
	assert.NotEqual(t, text, invoke(t, "keygen").stdout)
}

func TestVersionNamesTheFormats(t *testing.T) {
	assert.Regexp(t, `^outrigger v1\.2\.3 .*\nlog format \d+\nwire format \d+\n$`, invoke(t, "version").stdout)
}

type fixedSidecar status.Report

func (fixedSidecar) Ready() error            { return errors.New("not asked") }
func (s fixedSidecar) Status() status.Report { return status.Report(s) }

func serveReport(t *testing.T, report status.Report) string {
	t.Helper()
	listener, err := admin.Listen(t.Context(), "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = admin.Serve(t.Context(), listener, fixedSidecar(report)) }()
	return listener.Addr().String()
}

func reportWith(west status.Site) status.Report {
	west.Name = "west"
	return status.Report{
		Site: "east", Version: "v1", Store: status.Store{Address: "127.0.0.1:6379", Product: "valkey", Version: "9.1"},
		Replications: []status.Replication{{Name: "default", Sites: []status.Site{west}}},
	}
}

func TestStatusOfAHealthySidecar(t *testing.T) {
	report := reportWith(status.Site{State: status.Replicating, Route: "via asia", LagSeconds: 0.25, Backlog: 1200})
	address := serveReport(t, report)

	o := invoke(t, "status --admin "+address)
	assert.Equal(t, exitGood, o.code, o.stderr)
	assert.Regexp(t, `west +REPLICATING +via asia +0\.250s +1,200`, o.stdout)

	var printed status.Report
	require.NoError(t, json.Unmarshal([]byte(invoke(t, "status --json --admin "+address).stdout), &printed))
	assert.Equal(t, report, printed)
}

func TestStatusExitsOneOnAFinding(t *testing.T) {
	badStore, badLink := reportWith(status.Site{State: status.Replicating}), reportWith(status.Site{State: status.Replicating})
	badStore.Store.Problem = "out of memory"
	badLink.LinkProblems = []status.LinkProblem{{Peer: "asia", Cause: "wrong mesh key"}}
	for want, report := range map[string]status.Report{
		"west is DISCONNECTED":         reportWith(status.Site{State: status.Disconnected}),
		"west is FAILED: disk full":    reportWith(status.Site{State: status.Failed, Cause: "disk full"}),
		"store: out of memory":         badStore,
		"link to asia: wrong mesh key": badLink,
	} {
		o := invoke(t, "status --admin "+serveReport(t, report))
		assert.Equal(t, exitFinding, o.code, want)
		assert.Contains(t, o.stdout, want)
	}
}

func TestStatusExitsTwoWithoutAReport(t *testing.T) {
	o := invoke(t, "status --admin "+serveReport(t, status.Report{}))
	assert.Equal(t, exitCannotRun, o.code)
	assert.Contains(t, o.stderr, "not a sidecar's report")
}
