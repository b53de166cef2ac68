package proxy_test

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
	"github.com/outrigger/outrigger/internal/resp"
)

// pairs returns a command that ends in n names and values.
func pairs(n int, start ...string) []byte {
	command := resp.AppendArray(nil, len(start)+2*n)
	for _, arg := range start {
		command = resp.AppendBulk(command, arg)
	}
	for i := range n {
		command = resp.AppendBulkInt(resp.AppendBulk(command, "k"+strconv.Itoa(i)), int64(i))
	}
	return command
}

func TestLargeWrites(t *testing.T) {
	mesh, east, west := pair(t, testbed.MeshOptions{})
	var group errgroup.Group
	done, counts := make(chan struct{}), [2]int{}
	for i, site := range mesh.Sites {
		bystander := dial(t, site.Sidecar.Addr)
		group.Go(func() error {
			for {
				counts[i]++
				got, err := bystander.try(fmt.Sprintf("INCR %s ; GET %[1]s", site.Name))
				if want := fmt.Sprintf(":%d\r\n", counts[i]) + bulk(strconv.Itoa(counts[i])); got != want {
					return fmt.Errorf("%s gave %q, not %q (%w)", site.Name, got, want, err)
				}
				select {
				case <-done:
					return nil
				case <-t.Context().Done():
					return t.Context().Err()
				default:
				}
			}
		})
	}

	noise := make([]byte, 100<<20)
	_, _ = rand.Read(noise)
	c, other, far := dial(t, east.Sidecar.Addr), dial(t, east.Sidecar.Addr), dial(t, west.Sidecar.Addr)
	for _, command := range [][]byte{
		resp.AppendCommand(nil, []byte("SET"), []byte("big"), noise), pairs(100_000, "MSET"), pairs(1_000_000, "HSET", "h"),
	} {
		require.NoError(t, c.tryWrite(command[:len(command)/2]))
		other.ok("INCR between ; GET between")
		require.NoError(t, c.tryWrite(command[len(command)/2:]))
		require.NoError(t, resp.Reply(c.read()).Err())
	}
	c.expect("COPY h copy ; OUTRIGGER WAIT 1 0", ":1\r\n:1\r\n")
	close(done)
	require.NoError(t, group.Wait())

	require.True(t, far.text("GET big") == string(noise), "the value differs") //nolint:testifylint // Equal would print it
	direct := dial(t, west.Store.Addr)
	direct.expect("HLEN h ; HLEN copy ; DBSIZE", ":1000000\r\n:1000000\r\n:100007\r\n")
	for i := 0; i < 1_000_000; i += 9901 {
		direct.expect(fmt.Sprintf("HGET h k%d ; HGET copy k%[1]d ; GET k%d", i, i/10), strings.Repeat(bulk(strconv.Itoa(i)), 2)+bulk(strconv.Itoa(i/10)))
	}
	direct.await("GET east", bulk(strconv.Itoa(counts[0])))
	dial(t, east.Store.Addr).await("GET west", bulk(strconv.Itoa(counts[1])))
}

func TestFullLogRefusesWrites(t *testing.T) {
	t.Parallel()
	mesh, east, west := pair(t, testbed.MeshOptions{Relays: true, Flags: []string{"--max-log-size", "16MiB"}})
	c := dial(t, east.Sidecar.Addr)
	c.ok("RPUSH l x")
	mesh.Relay(east, west).Cut()
	const refusal = `-MISCONF Outrigger refuses writes.*--max-log-size.*\n`
	want := testbed.Dump{{Name: "l"}: {Type: "list", List: []string{"x"}}}
	for i := 0; ; i++ {
		require.Less(t, i, 1000, "the log never filled")
		key, value := fmt.Sprint("k", i), strings.Repeat(rand.Text(), 2000)
		if reply := c.do("SET " + key + " " + value); reply != "+OK\r\n" {
			require.Regexp(t, refusal, reply)
			break
		}
		want[testbed.Key{Name: key}] = testbed.Value{Type: "string", Text: value}
	}
	require.Regexp(t, "^:1\r\n"+refusal+":1\r\n"+refusal+refusal+"$", c.do(`LLEN l ; INCR n ; LLEN l ; BLPOP l 0 ; EVAL "return redis.call('incr','n')" 0`))
	require.Regexp(t, `^\+OK\r\n`+refusal+`\+QUEUED\r\n-EXECABORT`, c.do("MULTI ; INCR n ; LLEN l ; EXEC"))
	require.Regexp(t, `^\+OK\r\n\+QUEUED\r\n`+refusal+":1\r\n$", c.do("MULTI")+c.do("INCR n")+c.do("EXEC ; LLEN l"))
	require.Empty(t, want.Diff(testbedtest.Dump(t, east.Store)))

	mesh.Heal()
	c.await("INCR n", ":1\r\n")
	want[testbed.Key{Name: "n"}] = testbed.Value{Type: "string", Text: "1"}
	awaitData(t, want, east.Store, west.Store)
}
