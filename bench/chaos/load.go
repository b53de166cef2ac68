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
	writersPerSite = 3                               // the last of them uses database 1
	maxClients     = maxSites * (writersPerSite + 2) // each site also has a consumer and a guest
	maxPipeline    = 32
	maxHistory     = 5_000_000 // ops, all held in memory
	redialPause    = 10 * time.Millisecond
)

// refusals start the error replies that promise that the write did not run.
// Any other error leaves the outcome unknown.
var refusals = []string{"LOADING", "OOM", "READONLY", "MISCONF", "NOAUTH", "NOPERM", "NOSCRIPT", "EXECABORT"}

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
	guests  map[string]*client // by site; they act only in client faults
	auditor *auditor
	running errgroup.Group
	abort   context.CancelFunc
}

type client struct {
	writer
	addr     string
	pipeline int // the most ops that it sends at once
	history  history
}

// startLoad starts clients that together send about rate writes a second.
func startLoad(ctx context.Context, entries []entry, seed uint64, rate int) *load {
	l := &load{
		began: time.Now(), pause: time.Second * time.Duration(len(entries)*writersPerSite) / time.Duration(rate),
		guests: map[string]*client{},
	}
	l.auditor = &auditor{began: l.began}
	ctx, l.abort = context.WithCancel(ctx)
	start := func(c *client) { l.running.Go(func() error { return l.keepWriting(ctx, c) }) }
	for _, e := range entries {
		for i := range writersPerSite {
			c := l.addClient(e, seed, writerMoves, maxPipeline)
			c.db = i / (writersPerSite - 1)
			start(c)
		}
		start(l.addClient(e, seed, consumerMoves, 2))
		l.guests[e.site] = l.addClient(e, seed, writerMoves, maxPipeline)
	}
	return l
}

func (l *load) addClient(e entry, seed uint64, moves []move, pipeline int) *client {
	id := len(l.clients)
	c := &client{addr: e.addr, pipeline: pipeline, writer: writer{
		site: e.site, client: id, moves: moves, random: rand.New(rand.NewPCG(seed, uint64(1+id))), began: l.began,
	}}
	l.clients = append(l.clients, c)
	return c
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
		ops := l.nextOps(c, 1+c.random.IntN(c.pipeline))
		if l.exchange(pipeline, ops) != nil {
			return
		}
		due := time.Now().Add(l.pause * time.Duration(len(ops)))
		for l.surges.Load() == 0 && l.active(ctx) && time.Now().Before(due) {
			time.Sleep(time.Millisecond)
		}
	}
}

// nextOps returns a batch of the client's, and puts it in the history.
func (l *load) nextOps(c *client, n int) []*op {
	ops := c.batch(n)
	c.history = append(c.history, ops...)
	l.ops.Add(int64(len(ops)))
	return ops
}

// exchange sends the ops as one pipeline and records their outcomes.
func (l *load) exchange(pipeline *testbed.Pipeline, ops []*op) error {
	var commands []byte
	replies := 0
	for _, o := range ops {
		commands = o.appendCommands(commands)
		replies += len(o.Queued) + 1
		o.Sent = time.Since(l.began)
	}
	unanswered, queued := ops, 0
	err := pipeline.Exchange(commands, replies, func(reply resp.Reply) error {
		if queued < len(unanswered[0].Queued) { // the reply to EXEC alone gives the outcome
			queued++
			return nil
		}
		unanswered[0].answer(time.Since(l.began), reply)
		unanswered, queued = unanswered[1:], 0
		return nil
	})
	for _, o := range unanswered {
		o.end(time.Since(l.began), err)
	}
	return err
}

func (o *op) answer(at time.Duration, reply resp.Reply) {
	switch o.end(at, reply.Err()); {
	case o.Outcome != acknowledged:
	case o.conditional && reply.Int() == 0:
		o.effects = nil
	case o.popsFrom != nil && !reply.IsNull():
		texts := reply.Leaves(nil) // a blocking pop names the key first
		o.Received = string(texts[len(texts)-1])
	}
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
