package mesh

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/link"
	"github.com/outrigger/outrigger/internal/log"
	"github.com/outrigger/outrigger/internal/memnet"
	"github.com/outrigger/outrigger/internal/status"
)

// world is a mesh with real TLS and real logs on an in-memory network.
type world struct {
	t       testing.TB
	network *memnet.Network
	key     link.Key
	sites   []string
}

// simulate runs a test in virtual time. Every path starts with a 50 ms round trip.
func simulate(t *testing.T, sites string, test func(*testing.T, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, network: memnet.New(), key: link.NewKey(), sites: strings.Split(sites, ",")}
		for _, a := range w.sites {
			for _, b := range w.sites {
				w.network.Set(a, b, wan)
			}
		}
		t.Cleanup(func() { time.Sleep(time.Minute) }) // memberlist's last probes outlive its shutdown
		test(t, w)
	})
}

var (
	wan = memnet.Path{Latency: 25 * time.Millisecond}
	cut = memnet.Path{Cut: true}
)

type sidecar struct {
	*Mesh
	t      testing.TB
	config Config
	output *lockedBuffer
	clock  clock.Clock
}

// start runs a site's sidecar at SITE:7946, joined to the first site.
func (w *world) start(site string, options ...func(*Config)) *sidecar {
	w.t.Helper()
	logs, err := log.OpenDir(w.t.TempDir(), log.Options{SegmentSize: 1 << 20})
	require.NoError(w.t, err)
	w.t.Cleanup(func() { require.NoError(w.t, logs.Close()) })
	s := &sidecar{t: w.t, output: new(lockedBuffer)}
	s.config = Config{
		Site: site, Sites: w.sites, Listen: site + ":7946", Join: []string{w.sites[0] + ":7946"}, Key: w.key,
		Logs: logs, Own: change.Stream{Replication: "default", Site: site, Epoch: 1},
		Logger: zerolog.New(s.output).Level(zerolog.InfoLevel), Network: w.network.Host(site),
	}
	for _, option := range options {
		option(&s.config)
	}
	_, err = s.config.Logs.Open(s.config.Own, change.Position{})
	require.NoError(w.t, err)
	s.Mesh, err = Start(s.config)
	require.NoError(w.t, err)
	w.t.Cleanup(func() {
		require.NoError(w.t, s.Close())
		if w.t.Failed() {
			w.t.Logf("%s said:\n%s", site, s.output)
		}
	})
	return s
}

// startThree returns the sites a, b and c, fully linked and routed.
func (w *world) startThree() (a, b, c *sidecar) {
	w.t.Helper()
	a, b, c = w.start("a"), w.start("b"), w.start("c")
	within(w.t, 5*time.Second, "a full mesh", func() bool { return a.takesDirect(b, c) && b.takesDirect(a, c) && c.takesDirect(a, b) })
	return a, b, c
}

func (s *sidecar) own() *log.Log { return s.config.Logs.Lookup(s.config.Own) }

// append logs one block with a SET of each value. With none it is a heartbeat.
func (s *sidecar) append(values ...[]byte) {
	s.t.Helper()
	var block change.Builder
	for _, value := range values {
		block.Add(&change.Change{Op: change.Set, Key: fmt.Appendf(nil, "key:%012d", rand.IntN(100_000)), Value: value})
	}
	var seen change.Vector
	if len(values) == 0 {
		seen = change.Vector{}
	}
	_, err := s.own().Append(block.Seal(s.own().Tail().Seq, s.clock.Stamp(clock.Wall(), max(len(values), 1)), seen))
	require.NoError(s.t, err)
}

// write logs n changes in one block, each with 100 bytes of JSON and a random id.
func (s *sidecar) write(n int) {
	s.t.Helper()
	values := make([][]byte, n)
	for i := range values {
		values[i] = fmt.Appendf(nil, `{"id":"%012d","name":"some user","email":"user@example.com","active":true,"roles":["reader"]}`, rand.IntN(100_000))
	}
	s.append(values...)
}

// keepWriting logs a change every 100 ms for a while.
func (s *sidecar) keepWriting(d time.Duration) {
	for range d / (100 * time.Millisecond) {
		s.write(1)
		time.Sleep(100 * time.Millisecond)
	}
}

func noise(size int) []byte {
	value := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(rand.Int()), byte(rand.Int()), byte(rand.Int())}).Read(value)
	return value
}

// hasAllOf reports whether s holds the whole of another sidecar's stream.
func (s *sidecar) hasAllOf(origin *sidecar) bool {
	local := s.config.Logs.Lookup(origin.config.Own)
	return local != nil && local.Tail() == origin.own().Tail() && local.Size() >= origin.own().Size()
}

func (s *sidecar) routeFrom(origin *sidecar) string {
	return s.Status().RouteFrom("default", origin.config.Site)
}

func (s *sidecar) takesDirect(origins ...*sidecar) bool {
	return !slices.ContainsFunc(origins, func(o *sidecar) bool { return s.routeFrom(o) != status.Direct })
}

func (s *sidecar) problems() string { return fmt.Sprint(s.Status().LinkProblems) }

// traffic sums the links of several sidecars.
func traffic(sidecars ...*sidecar) (sum status.Link) {
	for _, s := range sidecars {
		for _, l := range s.Status().Links {
			sum.BytesSent += l.BytesSent
			sum.ChangesSent += l.ChangesSent
			sum.ChangesReceived += l.ChangesReceived
			sum.DuplicatesDropped += l.DuplicatesDropped
		}
	}
	return sum
}

func within(t testing.TB, limit time.Duration, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(limit); !happened(); time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waited %s for %s", limit, what)
	}
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
