package proxy_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

// TestDialogues plays each dialogue in testdata to a plain store and to a sidecar.
// The replies must be the same bytes, and the far site must end with the plain store's data.
//
//	== NAME        starts a dialogue on empty stores; "7+" in the name leaves out Redis 6
//	a: X ; Y       client a sends a pipeline, and reads a reply for each command
//	a> X           sends only
//	a< N           reads N replies
//	a" "BYTES"     sends a Go string as it is
//	a/             closes its sending half
//	a.             reads until the connection ends
//	a!             leaves
//	a= X           runs X, whose reply may differ and stands in for $a from then on
//	blocked N      waits until N clients are blocked
//	synced         waits until both sites have all writes
//
// The client named far connects to the other site.
func TestDialogues(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		t.Parallel()
		plain := testbedtest.Store(t, store)
		_, east, west := pair(t, testbed.MeshOptions{Store: store, Flags: []string{"--allow-mass-delete"}})
		old := strings.Contains(dial(t, plain.Addr).do("INFO server"), "redis_version:6.")
		for _, file := range files {
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			for _, dialogue := range strings.Split("\n"+string(text), "\n== ")[1:] {
				name, script, _ := strings.Cut(dialogue, "\n")
				if old && strings.Contains(name, "7+") {
					continue
				}
				t.Run(name, func(t *testing.T) {
					want := play(t, script, plain.Addr, plain.Addr)
					require.Equal(t, want, play(t, script, east.Sidecar.Addr, west.Sidecar.Addr))
					awaitData(t, testbedtest.Dump(t, plain), east.Store, west.Store)
				})
			}
		}
	})
}

func awaitData(t *testing.T, want testbed.Dump, stores ...*testbed.Store) {
	t.Helper()
	for _, store := range stores {
		testbedtest.Eventually(t, func() error {
			if diff := want.Diff(testbedtest.Dump(t, store)); len(diff) > 0 {
				return errors.New(store.Name + ": " + diff.String())
			}
			return nil
		})
	}
}

// incidental is what differs between any two servers.
var incidental = regexp.MustCompile(`(\$2\r\nid\r\n:|avg_ttl=)\d+`)

// A stage is the clients of one playing of a dialogue.
type stage struct {
	t          *testing.T
	near, far  string
	clients    map[string]*conn
	variables  []string
	transcript strings.Builder
}

func play(t *testing.T, script, near, far string) string {
	t.Helper()
	s := &stage{t: t, near: near, far: far, clients: map[string]*conn{}}
	s.client("director").awaitBlocked(0)
	s.sync()
	s.client("director").ok(`FLUSHALL ; CONFIG SET notify-keyspace-events ""`)
	s.sync()
	defer func() {
		if t.Failed() {
			t.Logf("so far:\n%s", &s.transcript)
		}
	}()
	for line := range strings.Lines(script) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			fmt.Fprintf(&s.transcript, "%s\n", line)
			if got := s.step(strings.NewReplacer(s.variables...).Replace(line)); got != "" {
				fmt.Fprintf(&s.transcript, "    %q\n", incidental.ReplaceAllString(got, "$1"))
			}
		}
	}
	for _, c := range s.clients {
		_ = c.Close()
	}
	return s.transcript.String()
}

func (s *stage) client(name string) *conn {
	if s.clients[name] == nil {
		addr := s.near
		if strings.HasPrefix(name, "far") {
			addr = s.far
		}
		s.clients[name] = dial(s.t, addr)
	}
	return s.clients[name]
}

// sync sends a message each way, behind the writes so far.
func (s *stage) sync() {
	for _, way := range [][2]string{{"director", "farlistener"}, {"fardirector", "listener"}} {
		speaker, listener := s.client(way[0]), s.client(way[1])
		listener.ok("SUBSCRIBE " + way[1])
		speaker.ok("PUBLISH " + way[1] + " now")
		require.Equal(s.t, array("message", way[1], "now"), listener.read())
	}
}

func (s *stage) step(line string) (got string) {
	head, rest, _ := strings.Cut(line, " ")
	count, _ := strconv.Atoi(rest)
	switch head {
	case "blocked":
		s.client("director").awaitBlocked(count)
		return ""
	case "synced":
		s.sync()
		return ""
	}
	name := head[:len(head)-1]
	switch c := s.client(name); head[len(name)] {
	case ':':
		return c.do(rest)
	case '>':
		c.send(rest)
	case '<':
		for range count {
			got += c.read()
		}
	case '"':
		raw, err := strconv.Unquote(rest)
		require.NoError(s.t, err, line)
		c.write(raw)
	case '/':
		c.closeWrite()
	case '.':
		return c.rest()
	case '!':
		require.NoError(s.t, c.Close())
	case '=':
		s.variables = append(s.variables, "$"+name, c.text(rest))
	default:
		require.Fail(s.t, "no such step", line)
	}
	return got
}
