package bench

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

func TestRecordsAre100BytesOfJSON(t *testing.T) {
	w := write{random: rand.New(rand.NewPCG(1, 2))}
	for ; w.index < 1000; w.index++ {
		value := record(w)
		require.Len(t, value, 100)
		require.True(t, json.Valid([]byte(value)), value)
	}
}

func TestBaselineSendsWhatTheClientsSent(t *testing.T) {
	for _, row := range rows[:3] { // the store rewrites the others' commands for its replica
		t.Run(row.Name, func(t *testing.T) {
			b, l := new(benchmark), buildLoad(row, 10_000, 1000)
			m, err := b.round(t.Context(), b.startBaseline, l)
			require.NoError(t, err)
			require.InDelta(t, len(l.clients[0].batches[0])/row.Pipeline, m.BytesPerWrite, 1)
		})
	}
}

func TestVerifyCatchesWrongStores(t *testing.T) {
	const key = "user:0000001"
	for name, test := range map[string]struct {
		row     string
		damage  []any
		finding string
	}{
		"lost key":          {"set", []any{"DEL", key}, "no client's last write"},
		"doubled increment": {"incr", []any{"INCR", key}, "increments"},
		"stray key":         {"incr", []any{"SET", "stray", "1"}, "never written"},
		"lost field":        {"hset", []any{"HDEL", key, "tv"}, "no client's last write"},
		"stray field":       {"hset", []any{"HSET", key, "stray", "1"}, "were written"},
		"wrong score":       {"zadd", []any{"ZINCRBY", "board:01", 1, key}, "no client's last write"},
		"lost element":      {"queue", []any{"RPOP", "jobs:1"}, "pushed"},
		"changed element":   {"queue", []any{"LSET", "jobs:1", 0, "other"}, "pushed"},
		"lost entry":        {"xadd", []any{"XTRIM", "events:01", "MAXLEN", 5}, "were added"},
		"half transaction":  {"multi", []any{"DECR", key + ":saves"}, "increments"},
		"half script":       {"evalsha", []any{"DEL", key}, "no client's last write"},
	} {
		t.Run(name, func(t *testing.T) {
			chosen, err := selectRows([]string{test.row})
			require.NoError(t, err)
			b, l := new(benchmark), buildLoad(chosen[0], 2000, 10)
			err = b.withSystem(t.Context(), b.startBaseline, func(ctx context.Context, s *system) error {
				require.NoError(t, l.send(ctx, s.addr))
				require.NoError(t, s.client.Do(ctx, test.damage...).Err())
				require.NoError(t, sendMarker(ctx, s, "done"))
				return verify(ctx, s, l)
			})
			require.ErrorAs(t, err, new(testbed.Finding))
			require.ErrorContains(t, err, test.finding)
		})
	}
}

func TestAnErrorReplyFailsTheLoad(t *testing.T) {
	store := testbedtest.Store(t, testbed.StoreOptions{Args: []string{"--maxmemory", "1"}})
	require.ErrorContains(t, buildLoad(rows[0], 1, 10).send(t.Context(), store.Addr), "OOM")
}

func TestTableShowsMediansAgainstTargets(t *testing.T) {
	rounds := func(bytes float64, rates ...float64) (ms []Measurement) {
		for _, rate := range rates {
			ms = append(ms, Measurement{WritesPerSecond: rate, BytesPerWrite: bytes})
		}
		return ms
	}
	row := Row{Name: "set", Title: "SET", MinRatio: 0.5, MaxBytesPerWrite: 30}
	var out strings.Builder
	report := Report{Results: []Result{newResult(row, rounds(100, 9000, 1000, 2000), rounds(40, 1200, 1, 1300))}}
	require.NoError(t, report.print(&out))
	words := strings.Join(strings.Fields(out.String()), " ")
	require.Contains(t, words, "SET 2,000/s 1,200/s 0.60x 0.50x, met")
	require.Contains(t, words, "100.0 40.0 0.40x 30 or fewer, MISSED")
}

func TestBenchCommandMeasuresEveryRow(t *testing.T) {
	report := runBench(t)
	require.Len(t, report.Results, len(rows))
	for _, result := range report.Results {
		require.Positive(t, result.Ratio)
		require.Positive(t, result.Outrigger.Median.BytesPerWrite)
		require.Contains(t, result.Outrigger.Median.CPUMicrosPerWrite, "far sidecar")
	}
}

func TestBenchCommandSavesProfiles(t *testing.T) {
	profiles := t.TempDir()
	runBench(t, "--rows", "set", "--profiles", profiles)
	require.FileExists(t, filepath.Join(profiles, "set-far-sidecar.pprof"))
}

func runBench(t *testing.T, flags ...string) (report Report) {
	t.Helper()
	cmd := exec.CommandContext(testbedtest.Context(t), testbedtest.Binary(t),
		append([]string{"bench", "--rounds", "1", "--scale", "0.01", "--json"}, flags...)...)
	cmd.Stderr = t.Output()
	output, err := cmd.Output()
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(output, &report))
	return report
}
