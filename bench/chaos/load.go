package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/internal/resp"
)

const (
	maxSites       = 9
	clientsPerSite = 3 // the last of them uses database 1
	maxClients     = maxSites * clientsPerSite
	maxPipeline    = 32
	maxHistory     = 5_000_000 // ops, all held in memory
	redialPause    = 10 * time.Millisecond
)

// refusals start the error replies that promise that the write did not run.
// Any other error leaves the outcome unknown.
var refusals = []string{"LOADING", "OOM", "READONLY", "MISCONF", "NOAUTH", "NOPERM"}

// An entry is where a site's clients connect.
type entry struct{ site, addr string }

// A load is pipelined clients at every site, each recording its ops.
type load struct {
	began    time.Time
	pause    time.Duration // a client's, for each op that it sends
	surges   atomic.Int32
	stopping atomic.Bool
	ops      atomic.Int64

	clients []*client
	running errgroup.Group
	abort   context.CancelFunc
}

type client struct {
	writer
	addr    string
	history history
}

// startLoad starts clients that together send about rate writes a second.
func startLoad(ctx context.Context, entries []entry, seed uint64, rate int) *load {
	l := &load{began: time.Now(), pause: time.Second * time.Duration(len(entries)*clientsPerSite) / time.Duration(rate)}
	ctx, l.abort = context.WithCancel(ctx)
	for _, e := range entries {
		for i := range clientsPerSite {
			id := len(l.clients)
			c := &client{addr: e.addr, writer: writer{
				site: e.site, client: id, db: i / (clientsPerSite - 1),
				random: rand.New(rand.NewPCG(seed, uint64(1+id))), began: l.began,
			}}
			l.clients = append(l.clients, c)
			l.running.Go(func() error { return l.keepWriting(ctx, c) })
		}
	}
	return l
}

// surge has the clients write flat out until the returned function is called, so that a fault
// meets writes in flight without the whole run having to record that rate.
func (l *load) surge() (end func()) {
	l.surges.Add(1)
	return func() { l.surges.Add(-1) }
}

// stop waits for the replies in flight and returns the history, also with an error.
func (l *load) stop(patience time.Duration) (history, error) {
	defer l.abort()
	l.stopping.Store(true)
	overdue := time.AfterFunc(patience, l.abort)
	err := l.running.Wait()
	if !overdue.Stop() {
		err = errors.Join(err, fmt.Errorf("a client had no reply within %s", patience))
	}
	var all history
	for _, c := range l.clients {
		all = append(all, c.history...)
	}
	slices.SortStableFunc(all, func(a, b *op) int { return cmp.Compare(a.Sent, b.Sent) })
	return all, err
}

func (l *load) active(ctx context.Context) bool { return ctx.Err() == nil && !l.stopping.Load() }

func (l *load) keepWriting(ctx context.Context, c *client) error {
	for l.active(ctx) {
		if l.ops.Load() > maxHistory {
			return errHistoryFull
		}
		l.useConnection(ctx, c)
		time.Sleep(redialPause)
	}
	return nil
}

var errHistoryFull = fmt.Errorf("the history is limited to %d writes: lower --rate or --faults", maxHistory)

// useConnection writes until the connection fails, which faults make it do all the time.
func (l *load) useConnection(ctx context.Context, c *client) {
	pipeline, err := testbed.DialPipeline(ctx, c.addr)
	if err != nil {
		return
	}
	defer pipeline.Close()
	if pipeline.Exchange(resp.AppendCommand(nil, "SELECT", strconv.Itoa(c.db)), 1, resp.Reply.Err) != nil {
		return
	}
	for l.active(ctx) && l.ops.Load() <= maxHistory {
		ops := c.batch(1 + c.random.IntN(maxPipeline))
		c.history = append(c.history, ops...)
		l.ops.Add(int64(len(ops)))
		if l.exchange(pipeline, ops) != nil {
			return
		}
		due := time.Now().Add(l.pause * time.Duration(len(ops)))
		for l.surges.Load() == 0 && l.active(ctx) && time.Now().Before(due) {
			time.Sleep(time.Millisecond)
		}
	}
}

// exchange sends the ops as one pipeline and records their outcomes.
func (l *load) exchange(pipeline *testbed.Pipeline, ops []*op) error {
	var commands []byte
	for _, o := range ops {
		commands = resp.AppendCommand(commands, o.Command...)
		o.Sent = time.Since(l.began)
	}
	unanswered := ops
	err := pipeline.Exchange(commands, len(ops), func(reply resp.Reply) error {
		unanswered[0].end(time.Since(l.began), reply.Err())
		if o := unanswered[0]; o.conditional && o.Outcome == acknowledged && reply.Int() == 0 {
			o.effects = nil
		}
		unanswered = unanswered[1:]
		return nil
	})
	for _, o := range unanswered {
		o.end(time.Since(l.began), err)
	}
	return err
}

func (o *op) end(at time.Duration, err error) {
	o.Ended, o.Outcome = at, acknowledged
	if err == nil {
		return
	}
	o.Outcome, o.Error = unknown, err.Error()
	if code, _, _ := strings.Cut(o.Error, " "); slices.Contains(refusals, code) {
		o.Outcome = refused
	}
}
