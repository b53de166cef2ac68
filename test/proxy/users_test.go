package proxy_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

func TestPasswords(t *testing.T) {
	t.Parallel()
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		store.Password = "secret"
		site := single(t, testbed.MeshOptions{Store: store})
		dial(t, site.Sidecar.Addr).ok("AUTH secret ; SET k v")
		for _, commands := range []string{
			"GET k ; PING ; SET k x ; SELECT 0 ; MULTI ; GET k ; NOPE ; GET ; BLPOP k 0 ; SUBSCRIBE x ; DBSIZE ; INFO ; CLIENT REPLY OFF",
			"AUTH wrong ; GET k ; AUTH ; HELLO 3 ; RESET x ; GET k ; AUTH secret ; GET k ; RESET ; GET k ; AUTH default secret ; GET k",
		} {
			require.Equal(t, dial(t, site.Store.Addr).do(commands), dial(t, site.Sidecar.Addr).do(commands))
		}
		require.Contains(t, dial(t, site.Sidecar.Addr).do("OUTRIGGER STATUS"), "-NOAUTH")

		// Newer stores leave out the reply to a failed login that is behind other commands.
		c := dial(t, site.Sidecar.Addr)
		c.ok("AUTH secret ; ACL SETUSER weak on >p +@connection +@transaction ; AUTH weak p")
		require.Regexp(t, "-WRONGPASS.*\n-WRONGPASS.*\n-NOPERM", c.do("CLIENT ID ; AUTH wrong ; HELLO 3 AUTH default wrong ; GET k"))
		require.Regexp(t, "-EXECABORT.*\n-NOPERM", c.do("MULTI ; AUTH default wrong ; SELECT 0 ; EXEC ; GET k"))
	})
}

func TestChangesOfPasswordEndNoConnection(t *testing.T) {
	t.Parallel()
	site := single(t, testbed.MeshOptions{})
	direct, anonymous, ann := dial(t, site.Store.Addr), dial(t, site.Sidecar.Addr), dial(t, site.Sidecar.Addr)
	direct.ok("ACL SETUSER ann on >old ~* +@all")
	anonymous.ok("INCR n")
	ann.ok("AUTH ann old ; INCR n")
	awaitLanes(direct, 2)

	direct.ok("ACL SETUSER ann <old >new")
	anonymous.ok("INCR n")
	direct.ok("CONFIG SET requirepass secret")
	anonymous.expect("INCR n", ":4\r\n")
	ann.expect("INCR n", ":5\r\n")

	late := dial(t, site.Sidecar.Addr)
	require.Regexp(t, "^-NOAUTH.*\n-WRONGPASS.*\n-NOAUTH", late.do("GET n ; AUTH ann old ; GET n"))
	late.ok("AUTH ann new ; AUTH secret ; RESET")
	require.Contains(t, late.do("GET n"), "-NOAUTH")

	// These need new connections to the store.
	anonymous.expect("WATCH n ; ACL WHOAMI", "+OK\r\n"+bulk("default"))
	ann.expect("SELECT 1 ; INCR n ; ACL WHOAMI", "+OK\r\n:1\r\n"+bulk("ann"))
}

// A roamer is a client that keeps changing its user, database and protocol.
type roamer struct {
	*conn
	name               string
	user, db, protocol int
	counts             [3][3]int
}

// step returns some commands, and a pattern for their replies.
func (r *roamer) step(random *rand.Rand) (commands, want string) {
	key, null := fmt.Sprintf("u%d:%s", r.user, r.name), `\$-1`
	if r.protocol == 3 {
		null = "_"
	}
	increment := func() int {
		r.counts[r.user][r.db]++
		return r.counts[r.user][r.db]
	}
	switch random.IntN(12) {
	case 0:
		r.user = random.IntN(3)
		return fmt.Sprintf("AUTH u%d p%[1]d", r.user), `\+OK\r\n`
	case 1:
		r.db = random.IntN(3)
		return fmt.Sprintf("SELECT %d", r.db), `\+OK\r\n`
	case 2:
		r.protocol = 2 + random.IntN(2)
		return fmt.Sprintf("HELLO %d", r.protocol), `(?s:[*%].*?modules\r\n\*0\r\n)`
	case 3:
		return fmt.Sprintf("AUTH u%d wrong ; INCR u%[1]d:%s", (r.user+1)%3, r.name), `-WRONGPASS.*\n-NOPERM.*\n`
	case 4:
		return "MULTI ; INCR " + key + " ; EXEC", fmt.Sprintf(`\+OK\r\n\+QUEUED\r\n\*1\r\n:%d\r\n`, increment())
	case 5:
		return "WATCH " + key + " ; MULTI ; INCR " + key + " ; EXEC", fmt.Sprintf(`\+OK\r\n\+OK\r\n\+QUEUED\r\n\*1\r\n:%d\r\n`, increment())
	case 6:
		return fmt.Sprintf("RPUSH %s:l %s ; BLPOP %[1]s:l 0", key, r.name), ":1\r\n" + regexp.QuoteMeta(array(key+":l", r.name))
	case 7:
		return "GET " + key + ":none ; ECHO " + r.name, null + "\r\n" + regexp.QuoteMeta(bulk(r.name))
	}
	return "INCR " + key, fmt.Sprintf(":%d\r\n", increment())
}

func TestNoClientGetsWhatIsAnothers(t *testing.T) {
	t.Parallel()
	_, east, west := pair(t, testbed.MeshOptions{})
	for user := range 3 {
		dial(t, east.Store.Addr).ok(fmt.Sprintf("ACL SETUSER u%d on >p%[1]d ~u%[1]d:* +@all", user))
	}
	var group errgroup.Group
	roamers := make([]*roamer, 24)
	for i := range roamers {
		r := &roamer{conn: dial(t, east.Sidecar.Addr), name: fmt.Sprint("c", i), protocol: 2}
		roamers[i] = r
		r.ok("AUTH u0 p0")
		group.Go(func() error {
			random := rand.New(rand.NewPCG(uint64(i), 0))
			for range 60 {
				commands, want := make([]string, 1+random.IntN(8)), "^"
				for i := range commands {
					var pattern string
					commands[i], pattern = r.step(random)
					want += pattern
				}
				got, err := r.try(strings.Join(commands, " ; "))
				if err != nil || !regexp.MustCompile(want+"$").MatchString(got) {
					return fmt.Errorf("%s: %q gave %q, not %q (%w)", r.name, commands, got, want, err)
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	want := testbed.Dump{}
	for _, r := range roamers {
		for user, counts := range r.counts {
			for db, n := range counts {
				if n > 0 {
					want[testbed.Key{DB: db, Name: fmt.Sprintf("u%d:%s", user, r.name)}] = testbed.Value{Type: "string", Text: fmt.Sprint(n)}
				}
			}
		}
	}
	awaitData(t, want, east.Store, west.Store)
}

// The sidecar's user has only the rights that docs/clients.md gives it.
func TestDocumentedACL(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/clients.md")
	require.NoError(t, err)
	setUser := regexp.MustCompile("(?s)ACL SETUSER outrigger .*?\n```").FindString(string(page))
	setUser = strings.Join(strings.Fields(strings.TrimSuffix(setUser, "```")), " ")
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		mesh, east, west := pair(t, testbed.MeshOptions{Store: store, Flags: []string{"--allow-mass-delete"}, Prepare: func(site *testbed.Site) error {
			dial(t, site.Store.Addr).ok(setUser + " ; ACL SETUSER app on >p ~app:* +@all")
			site.StoreURL = "redis://outrigger:PASSWORD@" + site.Store.Addr
			return nil
		}})
		c, subscriber := dial(t, east.Sidecar.Addr), dial(t, west.Sidecar.Addr)
		subscriber.ok("SUBSCRIBE news")
		c.ok("SET gone v ; FLUSHALL ; PUBLISH news x")
		require.Equal(t, array("message", "news", "x"), subscriber.read())
		if !strings.Contains(c.do("INFO server"), "redis_version:6.") {
			c.ok(`FUNCTION LOAD "#!lua name=l\nredis.register_function('f', function() return redis.call('set','f',1) end)" ; FCALL f 0`)
		}
		require.NoError(t, east.Sidecar.Restart(testbedtest.Context(t)))
		require.NoError(t, west.Sidecar.Restart(testbedtest.Context(t)))
		c = dial(t, east.Sidecar.Addr)
		c.ok("SET s v EX 1000 ; HSET h f v ; SADD t m ; ZADD z 1 m ; RPUSH l x ; XADD x * f v ; XGROUP CREATE x g 0 ; XREADGROUP GROUP g c STREAMS x > ; " +
			"PFADD p x ; COPY s s2 ; COPY h h2 ; COPY t t2 ; COPY z z2 ; COPY l l2 ; COPY x x2 ; COPY p p2 ; AUTH app p ; SELECT 1 ; INCR app:n")
		awaitData(t, testbedtest.Dump(t, east.Store), west.Store)
		for _, store := range mesh.Stores() {
			require.NotContains(t, dial(t, store.Addr).do("ACL LOG"), bulk("username")+bulk("outrigger"))
		}
	})
}
